// A native executable as bytes, and back, with no need of its graph: a program's image
// (runtime/native/program.h) with a description attached. It suits only the build that wrote it.
#include "base/members.h"
#include "runtime/executable.h"
#include "runtime/native/native.h"

// Each `pass_` function writes its values or reads them, so that their order is stated once.
typedef struct {
  Arena *arena;
  Text *written;      // Or NULL, to read:
  const char *unread; // Aligned to FIELD_ALIGNMENT.
} Stream;

enum { FIELD_ALIGNMENT = 8 };

// Returns where the bytes now are.
static void *pass_block(Stream *s, const void *block, size_t size) {
  static const char padding[FIELD_ALIGNMENT];
  if (s->written) {
    text_append(s->written, block, size);
    text_append(s->written, padding, -size % FIELD_ALIGNMENT);
    return (void *)block;
  }
  block = s->unread;
  s->unread += round_up((int64_t)size, FIELD_ALIGNMENT);
  return (void *)block;
}

static void pass_value(Stream *s, void *value, size_t size) {
  memmove(value, pass_block(s, value, size), size);
}

#define PASS(s, value) pass_value(s, &(value), sizeof(value))

static void pass_ints(Stream *s, const int64_t **ints, int64_t count) {
  *ints = pass_block(s, *ints, (size_t)count * sizeof **ints);
}

static void pass_string(Stream *s, const char **text) {
  size_t size = s->written && *text ? strlen(*text) + 1 : 0;
  PASS(s, size);
  *text = size ? pass_block(s, *text, size) : NULL;
}

static void pass_shape(Stream *s, sy_shape *shape) {
  PASS(s, shape->dtype);
  PASS(s, shape->rank);
  pass_ints(s, &shape->dims, shape->rank);
}

// Items to pass one by one: a copy, or new ones. The executable that is written is in use.
static void *own_items(Stream *s, const void *items, int *count, size_t size) {
  PASS(s, *count);
  return s->written ? arena_copy(s->arena, items, (size_t)*count * size)
                    : arena_alloc(s->arena, (size_t)*count, size);
}

static void pass_port(Stream *s, sy_port *port, int partition_count) {
  ASSERT_ALL_MEMBERS(sy_port, port->name, port->shape, port->whole_shape, port->sharding,
                     port->memory_kind, port->minor_to_major, port->donatable, port->alias);
  pass_string(s, &port->name);
  pass_shape(s, &port->shape);
  pass_shape(s, &port->whole_shape);
  pass_ints(s, &port->sharding.tiles, port->shape.rank);
  PASS(s, port->sharding.unreduced);
  PASS(s, port->sharding.replicated);
  pass_ints(s, &port->sharding.partitions, partition_count);
  pass_string(s, &port->memory_kind);
  bool is_ordered = port->minor_to_major;
  PASS(s, is_ordered);
  if (is_ordered) pass_ints(s, &port->minor_to_major, port->shape.rank);
  PASS(s, port->donatable);
  PASS(s, port->alias);
}

static void pass_ports(Stream *s, const sy_port **ports, int *count, int partition_count) {
  sy_port *own = own_items(s, *ports, count, sizeof *own);
  for (int i = 0; i < *count; i++) pass_port(s, &own[i], partition_count);
  *ports = own;
}

static void pass_signature(Stream *s, sy_signature *signature) {
  pass_string(s, &signature->name);
  PASS(s, signature->replica_count);
  PASS(s, signature->partition_count);
  pass_ports(s, &signature->parameters, &signature->parameter_count, signature->partition_count);
  pass_ports(s, &signature->results, &signature->result_count, signature->partition_count);
}

static void pass_array_shape(Stream *s, Shape *shape) {
  sy_shape passed = shape_to_public(*shape);
  pass_shape(s, &passed);
  *shape = shape_from_public(passed);
}

static void pass_hbm(Stream *s, HbmUse *use) {
  pass_value(s, use, offsetof(HbmUse, buffers));
  use->buffers.at = own_items(s, use->buffers.at, &use->buffers.count, sizeof(HbmBuffer));
  EACH (buffer, use->buffers) {
    ASSERT_ALL_MEMBERS(HbmBuffer, buffer->role, buffer->name, buffer->shape, buffer->source,
                       buffer->bytes);
    PASS(s, buffer->role);
    pass_string(s, &buffer->name);
    pass_array_shape(s, &buffer->shape);
    pass_string(s, &buffer->source.file);
    PASS(s, buffer->source.line);
    PASS(s, buffer->source.column);
    PASS(s, buffer->bytes);
  }
}

typedef struct {
  sy_signature signature; // Without its devices.
  sy_cost cost;
  HbmUse hbm;
  RunTime time;
  Literals constants;
} Description;

static void pass_description(Stream *s, Description *d) {
  pass_signature(s, &d->signature);
  PASS(s, d->cost);
  pass_hbm(s, &d->hbm);
  PASS(s, d->time);
  d->constants.at = own_items(s, d->constants.at, &d->constants.count, sizeof(Literal));
  EACH (constant, d->constants) {
    pass_array_shape(s, &constant->shape);
    constant->data = pass_block(s, constant->data, (size_t)shape_bytes(constant->shape));
  }
}

Bytes native_save(const sy_executable *executable, Arena *arena) {
  Description d = {executable->signature, executable->cost, executable->hbm, executable->time};
  EACH (constant, executable->constants)
    PUSH(arena, &d.constants, (Literal){(*constant)->shape, (*constant)->data});
  Text description = {arena};
  pass_description(&(Stream){arena, &description}, &d);
  return program_save(executable->program, arena, (Bytes){description.at, description.size});
}

typedef struct {
  sy_executable *executable;
  const ExecutableRecipe *recipe;
  Bytes description;
} Restoring;

static void restore(void *context) {
  const Restoring *r = context;
  sy_executable *executable = r->executable;
  Arena *arena = &executable->arena;
  Description d = {0};
  pass_description(&(Stream){arena, .unread = r->description.at}, &d);
  executable->signature = d.signature;
  executable->cost = d.cost;
  executable->hbm = d.hbm;
  executable->time = d.time;
  executable_place(executable, choose_devices(arena, executable->client, d.signature.replica_count,
                                              d.signature.partition_count, r->recipe->asked));
  native_complete(executable, d.constants);
}

sy_status native_restore(sy_executable *executable, const ExecutableRecipe *recipe) {
  Restoring restoring = {executable, recipe};
  TRY(program_restore(recipe->saved, recipe->options->isa, recipe->executor, &executable->program,
                      &restoring.description));
  return arena_guard(&executable->arena, restore, &restoring);
}
