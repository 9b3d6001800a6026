// Meshes, shardings and replicas.
#include "builder/state.h"
#include "formats/hlo_scanner.h"

#include <string.h>

static HloScanner scan(sy_builder *b, const char *what, const char *text) {
  if (!text) refuse(builder_graph(b), "expected a %s, found NULL", what);
  return hlo_scanner(&b->arena, (Bytes){text, strlen(text)},
                     arena_format(&b->arena, "the %s \"%s\"", what, text));
}

// A name ends at a '+', which HLO's words may hold.
static Bytes read_name(HloScanner *s) {
  hlo_peek(s);
  const char *start = s->at;
  while (s->at < s->end && *s->at != '+' && hlo_is_word_character(*s->at)) s->at++;
  if (s->at == start) hlo_unexpected(s, "the name of an axis");
  return (Bytes){start, (size_t)(s->at - start)};
}

static const NamedAxis *find_axis(const sy_builder *b, Bytes name) {
  EACH (named, b->mesh)
    if (bytes_spell(name, named->name)) return named;
  return NULL;
}

static Nodes set_mesh(sy_builder *b, Nodes none, const void *text) {
  if (b->mesh.count) refuse(builder_graph(b), "the program has a mesh already");
  if (b->custom_ops.count)
    refuse(builder_graph(b), "the mesh must be named before any custom operation");
  HloScanner s = scan(b, "mesh", text);
  do {
    HloScanner start = s;
    Bytes name = read_name(&s);
    if (find_axis(b, name) || bytes_spell(name, "_")) hlo_unexpected(&start, "a new name");
    hlo_expect(&s, "=");
    start = s;
    int64_t size = hlo_integer(&s);
    if (size < 1 || size > MOST_PARTITIONS / b->partition_count)
      hlo_unexpected(&start, arena_format(&b->arena, "a size from 1 to %d",
                                          MOST_PARTITIONS / b->partition_count));
    b->partition_count *= (int)size;
    EACH (major, b->mesh) major->axis.stride *= size;
    PUSH(&b->arena, &b->mesh, (NamedAxis){arena_string(&b->arena, name.at, name.size), {1, size}});
  } while (hlo_accept(&s, ","));
  if (hlo_peek(&s)) hlo_unexpected(&s, "a comma");
  return none;
}

void sy_builder_mesh(sy_builder *b, const char *axes) {
  builder_make(b, (Operands){0}, set_mesh, axes);
}

static DimSharding read_dimension(sy_builder *b, HloScanner *s) {
  DimSharding dim = {.is_open = hlo_accept(s, "?")};
  if (dim.is_open || hlo_accept_word(s, "_")) return dim;
  do {
    HloScanner start = *s;
    const NamedAxis *named = find_axis(b, read_name(s));
    if (!named) hlo_unexpected(&start, "an axis of the mesh");
    if (named->axis.size > 1) PUSH(&b->arena, &dim.axes, named->axis);
  } while (hlo_accept(s, "+"));
  return dim;
}

static Nodes make_sharded(sy_builder *b, Nodes operands, const void *text) {
  Builder *graph = builder_graph(b);
  Node *x = operands.at[0];
  if (!b->mesh.count) refuse(graph, "shard: the program has no mesh; call sy_builder_mesh first");
  HloScanner s = scan(b, "sharding", text);
  Sharding *sharding = NEW(&b->arena, Sharding, 1);
  while (hlo_peek(&s)) {
    if (sharding->dims.count) hlo_expect(&s, ",");
    PUSH(&b->arena, &sharding->dims, read_dimension(b, &s));
  }
  const char *fault = sharding_fault(&b->arena, sharding, node_rank(x));
  if (fault) refuse(graph, "shard: %s", fault);
  Port *port = builder_port(b, x);
  if (port && !port->sharding) {
    port->sharding = sharding;
    return operands;
  }
  Attrs attrs = ATTRS({ATTR_SHARDING, .ints = sharding_encode(&b->arena, sharding)});
  return build_values(graph, (Draft){OP_CONSTRAIN, operands, attrs});
}

sy_value *sy_shard(sy_builder *b, sy_value *x, const char *axes) {
  return builder_make_one(b, x, make_sharded, axes);
}

static Nodes set_replicas(sy_builder *b, Nodes none, const void *context) {
  int count = *(const int *)context;
  if (count < 1 || count > MOST_PARTITIONS)
    refuse(builder_graph(b), "expected from 1 to %d replicas, found %d", MOST_PARTITIONS, count);
  if (b->current != b->entry || builder_graph(b)->function->nodes.count)
    refuse(builder_graph(b), "the replicas must be set before anything is built");
  b->replica_count = count;
  return none;
}

void sy_builder_replicas(sy_builder *b, int count) {
  builder_make(b, (Operands){0}, set_replicas, &count);
}

sy_value *sy_replica_id(sy_builder *b) {
  return sy_item(sy_emit(b, &(sy_instruction){"replica-id"}), 0);
}

sy_value *sy_all_reduce(sy_builder *b, sy_opcode opcode, sy_value *x) {
  sy_region *combiner = sy_combiner(b, opcode, sy_value_shape(x).dtype);
  return sy_item(
      sy_emit(b, &(sy_instruction){"all-reduce", NULL, SY_VALUES(x), SY_REGIONS(combiner)}), 0);
}

static Nodes make_all_gather(sy_builder *b, Nodes operands, const void *axis) {
  Attrs attrs = ATTRS({ATTR_GROUPS, .ints = ints_range(&b->arena, 0, b->replica_count)},
                      {ATTR_GROUP_SIZE, .integer = b->replica_count},
                      {ATTR_AXIS, .integer = *(const int *)axis});
  return build_values(builder_graph(b), (Draft){OP_ALL_GATHER, operands, attrs});
}

sy_value *sy_all_gather(sy_builder *b, sy_value *x, int axis) {
  return builder_make_one(b, x, make_all_gather, &axis);
}
