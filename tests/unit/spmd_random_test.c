// Random programs with random shardings give what they give on one device.
#include "formats/annotation.h"
#include "formats/hlo_writer.h"
#include "generator.h"

#include <assert.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { PROGRAMS = 200, MOST_VALUE_ELEMENTS = 400 };

// A seed makes the same program with and without shardings, but for its manual code.
static bool is_sharded;
static int partition_count;
static MeshAxes usual_mesh;

static MeshAxes random_mesh(Arena *arena) {
  MeshAxes mesh = {0};
  for (int64_t stride = 1; stride < partition_count; stride *= mesh.at[mesh.count - 1].size) {
    int64_t rest = partition_count / stride, size = 2 + below(min64(rest, 4) - 1);
    while (rest % size) size++;
    PUSH(arena, &mesh, (MeshAxis){stride, size});
  }
  return mesh;
}

static Sharding *sharding_on(Arena *arena, MeshAxes mesh, int rank) {
  Sharding *sharding = NEW(arena, Sharding, 1);
  for (int i = 0; i < rank; i++)
    PUSH(arena, &sharding->dims, (DimSharding){.is_open = !below(4), .priority = !below(8)});
  Ints order = shuffled(arena, mesh.count);
  assert(mesh.at);
  EACH (axis, order) {
    if (rank && below(4)) {
      DimSharding *dim = &sharding->dims.at[below(rank)];
      PUSH(arena, &dim->axes, mesh.at[*axis]);
    } else if (!below(4)) {
      MeshAxes *others = below(2) ? &sharding->replicated : &sharding->unreduced;
      PUSH(arena, others, mesh.at[*axis]);
    }
  }
  return sharding;
}

static Sharding *random_sharding(Arena *arena, int rank) {
  Sharding *sharding = sharding_on(arena, below(8) ? usual_mesh : random_mesh(arena), rank);
  if (!below(12)) sharding->partitions = shuffled(arena, partition_count);
  return sharding;
}

static Node *constrained(Maker *m, Node *x, const Sharding *sharding) {
  return build_annotated(&m->b, NODES(x), (Annotations){&(Annotation){sharding}, 1}).at[0];
}

// The generator must see a new node either way.
static Node *make_constraint(Maker *m, Node *x) {
  const Sharding *sharding = random_sharding(m->b.arena, node_rank(x));
  return is_sharded ? constrained(m, x, sharding) : build_unary(&m->b, OP_BARRIER, x);
}

// Reverses each block of a dimension, in code that is manual on one axis, and maybe sums them.
static Node *make_manual(Maker *m, Node *x) {
  Builder *b = &m->b;
  if (!node_rank(x)) return x;
  MeshAxis axis = usual_mesh.at[below(usual_mesh.count)];
  int dim = (int)below(node_rank(x));
  bool sums = below(2);
  Ints high = ints_filled(b->arena, node_rank(x), 0);
  high.at[dim] = round_up(x->shape.dims.at[dim], axis.size) - x->shape.dims.at[dim];
  x = build_pad(b, x, build_full_int(b, (Shape){DTYPE_S32}, 1), NO_INTS, high, NO_INTS);
  if (!is_sharded) {
    Ints dims = x->shape.dims, blocks = NO_INTS;
    for (int i = 0; i < dims.count; i++) {
      if (i == dim) PUSH(b->arena, &blocks, axis.size);
      PUSH(b->arena, &blocks, dims.at[i] / (i == dim ? axis.size : 1));
    }
    x = build_reverse(b, build_reshape(b, x, blocks), INTS(dim + 1));
    return sums ? build_reduce(b, OP_ADD, x, INTS(dim)) : build_reshape(b, x, dims);
  }
  Sharding boundary = {{NEW(b->arena, DimSharding, node_rank(x)), node_rank(x)}, {&axis, 1}};
  boundary.dims.at[dim].axes = boundary.replicated;
  x = build_reverse(b, build_boundary(b, OP_TO_LOCAL, x, &boundary), INTS(dim));
  if (sums) boundary = (Sharding){.replicated = {&axis, 1}, .unreduced = {&axis, 1}};
  return build_boundary(b, OP_TO_GLOBAL, x, &boundary);
}

static Value maybe_shard(Maker *m, Value x) {
  if (one_in(2)) x.node = make_constraint(m, x.node);
  return one_in(20) ? opaque(make_manual(m, x.node)) : x;
}

static Port *random_ports(Arena *arena, Nodes values) {
  Port *ports = NEW(arena, Port, values.count);
  for (int i = 0; i < values.count; i++) {
    const Sharding *sharding = random_sharding(arena, node_rank(values.at[i]));
    ports[i] = (Port){.alias = NO_ALIAS, .sharding = below(4) && is_sharded ? sharding : NULL};
  }
  return ports;
}

static void make_program(void *context) {
  RandomProgram *program = context;
  Module *module = &program->module;
  Arena *arena = module->arena;
  partition_count = ONE_OF(int, 2, 3, 4, 4, 6, 6, 8, 8);
  usual_mesh = random_mesh(arena);
  Style style = {MOST_VALUE_ELEMENTS, .has_one_dtype = true, .then = maybe_shard};
  PUSH(arena, &style.dtypes, DTYPE_S32);
  *program = random_program(arena, &style);
  module->parameters = random_ports(arena, module->entry->parameters);
  module->results = random_ports(arena, module->entry->results);
  module->partition_count = is_sharded ? partition_count : 1;
}

static void report(const Module *module, const char *fault) {
  Text text = {.arena = module->arena};
  write_hlo(&text, module);
  fputs(text_string(&text), stderr);
  fail_msg("%s: %s", module->name, fault);
}

static RandomProgram program_of(Arena *arena, long seed, bool with_shardings) {
  choices_begin(arena, (uint64_t)seed, (Choices){0});
  is_sharded = with_shardings;
  RandomProgram program = {{arena}};
  sy_status status = arena_guard(arena, make_program, &program);
  if (status) fail_msg("seed %ld: %s", seed, sy_status_message(status));
  program.module.name = arena_format(arena, "seed_%ld", seed);
  return program;
}

// Compiles a module through the C API, so that its devices really exchange their shards.
static sy_executable *compile(sy_client *client, const Module *module) {
  sy_executable *executable;
  sy_status status = compile_module(client, module, (sy_compile_options){0}, &executable);
  if (status) report(module, sy_status_message(status));
  return executable;
}

// The place of a partition in its port's grid.
static int64_t place_of(const sy_port *port, int partition) {
  int64_t place = 0;
  while (port->sharding.partitions[place] != partition) place++;
  return place;
}

// For each element of a partition's shard, its position in the whole array, or -1 for padding.
static Ints positions_of(Arena *arena, const sy_port *port, int partition) {
  Ints positions = ints_filled(arena, (int)(sy_shape_bytes(port->shape) / sizeof(int32_t)), 0);
  for (int i = 0; i < positions.count; i++) {
    int64_t tile = place_of(port, partition) / port->sharding.replicated / port->sharding.unreduced;
    int64_t rest = i, stride = 1;
    for (int dim = port->shape.rank - 1; dim >= 0 && positions.at[i] >= 0; dim--) {
      int64_t size = port->shape.dims[dim],
              at = tile % port->sharding.tiles[dim] * size + rest % size;
      positions.at[i] = at < port->whole_shape.dims[dim] ? positions.at[i] + at * stride : -1;
      tile /= port->sharding.tiles[dim];
      rest /= size;
      stride *= port->whole_shape.dims[dim];
    }
  }
  return positions;
}

// Padding is noise, and the terms of a sum are the element and ones that cancel.
static int32_t *cut_shard(Arena *arena, const sy_port *port, int partition,
                          const int32_t *expected) {
  Ints positions = positions_of(arena, port, partition);
  int32_t terms = (int32_t)port->sharding.unreduced, *shard = NEW(arena, int32_t, positions.count);
  bool is_first = place_of(port, partition) / port->sharding.replicated % terms == 0;
  for (int i = 0; i < positions.count; i++)
    shard[i] = positions.at[i] < 0 ? 12345
               : is_first          ? (int32_t)((int64_t)expected[positions.at[i]] - (terms - 1))
                                   : 1;
  return shard;
}

// Gives the buffers of each device's results in turn.
static sy_buffer **run(Arena *arena, sy_executable *executable, Arrays inputs) {
  const sy_signature *signature = sy_executable_signature(executable);
  int count = signature->device_count, takes = inputs.count, gives = signature->result_count;
  sy_buffer **shards = NEW(arena, sy_buffer *, count * takes);
  sy_buffer **results = NEW(arena, sy_buffer *, count * gives);
  for (int i = 0; i < count * takes; i++) {
    const sy_port *port = &signature->parameters[i % takes];
    int32_t *shard = cut_shard(arena, port, i / takes, inputs.at[i % takes]);
    assert_null(sy_buffer_create(signature->devices[i / takes], port->shape, shard, &shards[i]));
  }
  assert_null(sy_execute(executable, shards, count * takes, NULL, results, count * gives));
  for (int i = 0; i < count * takes; i++) sy_buffer_release(shards[i]);
  return results;
}

// Whether every copy of a result that the partitions hold is `expected`. Theirs are `stride` apart.
static bool shards_make(Arena *arena, const sy_port *port, sy_buffer **results, ptrdiff_t stride,
                        const void *expected) {
  size_t size = sy_shape_bytes(port->whole_shape);
  for (int copy = 0; copy < port->sharding.replicated; copy++) {
    uint32_t *sum = arena_alloc(arena, 1, size);
    for (int64_t place = copy; place < partition_count; place += port->sharding.replicated) {
      int partition = (int)port->sharding.partitions[place];
      const uint32_t *shard = sy_buffer_data(results[partition * stride]);
      Ints positions = positions_of(arena, port, partition);
      for (int i = 0; i < positions.count; i++)
        if (positions.at[i] >= 0) sum[positions.at[i]] += shard[i];
    }
    if (size && memcmp(sum, expected, size) != 0) return false;
  }
  return true;
}

static void compare_runs(Arena *arena, sy_client *client, long seed) {
  RandomProgram plain = program_of(arena, seed, false), sharded = program_of(arena, seed, true);
  int gives = plain.module.entry->results.count;
  sy_executable *one = compile(client, &plain.module), *many = compile(client, &sharded.module);
  sy_buffer **expected = run(arena, one, plain.inputs), **found = run(arena, many, sharded.inputs);
  for (int i = 0; i < gives; i++) {
    const sy_port *port = &sy_executable_signature(many)->results[i];
    if (!shards_make(arena, port, found + i, gives, sy_buffer_data(expected[i])))
      report(&sharded.module, arena_format(arena, "result %d differs", i));
    sy_buffer_release(expected[i]);
  }
  for (int i = 0; i < partition_count * gives; i++) sy_buffer_release(found[i]);
  sy_executable_release(one);
  sy_executable_release(many);
}

static void sharding_changes_no_result(void **state) {
  const long *seeds = *state;
  sy_client *client;
  assert_null(sy_client_create("host-8", &client));
  for (long seed = seeds[0]; seed < seeds[1]; seed++) {
    Arena arena = {0};
    compare_runs(&arena, client, seed);
    arena_release(&arena);
  }
  sy_client_release(client);
}

// Two arguments give another range of seeds.
int main(int argc, char **argv) {
  long seeds[2] = {0, PROGRAMS};
  for (int i = 0; i < 2 && argc == 3; i++) seeds[i] = strtol(argv[i + 1], NULL, 10);
  const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(sharding_changes_no_result, seeds)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
