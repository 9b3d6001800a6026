// Control flow, calls to the world outside, and collectives.
#include "graph/check.h"
#include "graph/sharding.h"

static const Shape token = {DTYPE_TOKEN};

static Shapes operand_shapes(Check *c) { return nodes_shapes(c->arena, c->node->operands); }
static Shapes given_shapes(Check *c) { return c->given; }

// Every region takes the operands from `first` on, and gives what the first region does.
static Shapes expect_callees(const Check *c, int first) {
  Nodes arguments = nodes_range(c->node->operands, first, c->node->operands.count);
  Shapes parameters = nodes_shapes(c->arena, arguments);
  Shapes results = nodes_shapes(c->arena, c->node->regions.at[0]->results);
  for (int i = 0; i < c->node->regions.count; i++) expect_region(c, i, parameters, results);
  return results;
}

static Shapes check_call(Check *c) { return expect_callees(c, 0); }

static Shapes check_parts(Check *c) {
  const Function *callee = c->node->regions.at[0];
  Ints count = INTS(expect_int(c, ATTR_COUNT, 1, INT32_MAX));
  expect_operands(c, callee->parameters.count);
  for (int i = 0; i < callee->parameters.count; i++) {
    Shape shape = callee->parameters.at[i]->shape;
    if (operand_shape(c, i).dims.count > shape.dims.count)
      shape.dims = ints_join(c->arena, count, shape.dims);
    expect_operand(c, i, shape);
  }
  Shapes results = nodes_shapes(c->arena, callee->results);
  EACH (result, results) result->dims = ints_join(c->arena, count, result->dims);
  return results;
}

static Shapes check_case(Check *c) {
  expect_operands(c, 1);
  expect_operand(c, 0, (Shape){DTYPE_S32});
  if (!c->node->regions.count) reject(c, "expected a branch, found none");
  return expect_callees(c, 1);
}

static Shapes check_while(Check *c) {
  Shapes carried = operand_shapes(c);
  expect_region(c, 0, carried, SHAPES({DTYPE_PRED}));
  expect_region(c, 1, carried, carried);
  return carried;
}

static Shape check_after_all(Check *c) {
  for (int i = 0; i < c->node->operands.count; i++) expect_operand(c, i, token);
  return token;
}

static void check_aliases(const Check *c) {
  Ints pairs = node_ints(c->node, ATTR_ALIASES);
  expect_ints(c, ATTR_ALIASES, pairs.count / 2 * 2, 0);
  for (int i = 0; i < pairs.count; i += 2) {
    int64_t result = pairs.at[i], operand = pairs.at[i + 1];
    if (result >= c->given.count || operand >= c->node->operands.count)
      reject(c,
             "expected an alias among %d results and %d operands, found result %" PRId64
             " and operand %" PRId64,
             c->given.count, c->node->operands.count, result, operand);
    expect_operand(c, (int)operand, c->given.at[result]);
  }
}

static void check_layouts(Check *c) {
  if (!node_ints(c->node, ATTR_LAYOUTS).count) return;
  Shapes shapes = operand_shapes(c);
  EACH (shape, c->given) PUSH(c->arena, &shapes, *shape);
  int total = 0;
  EACH (shape, shapes) total += shape->dims.count;
  int64_t *next = expect_ints(c, ATTR_LAYOUTS, total, 0).at;
  EACH (shape, shapes) {
    expect_distinct_axes(c, "a layout", (Ints){next, shape->dims.count, 0}, shape->dims.count);
    next += shape->dims.count;
  }
}

static Shapes check_custom_call(Check *c) {
  if (!node_bytes(c->node, ATTR_NAME).size) reject(c, "expected the name of a target, found none");
  check_aliases(c);
  check_layouts(c);
  return c->given;
}

// Returns the size of a group, or 0 if the op does not say.
static int64_t check_groups(const Check *c) {
  expect_operands(c, 1);
  int count = node_ints(c->node, ATTR_GROUPS).count;
  expect_ints(c, ATTR_GROUPS, count, -1); // Groups of unequal size are padded with -1.
  int64_t size = expect_int(c, ATTR_GROUP_SIZE, 0, INT32_MAX);
  if (size && count % size)
    reject(c, "expected whole groups of %" PRId64 " devices, found %d devices", size, count);
  return size;
}

static Shape check_send(Check *c) {
  check_groups(c);
  expect_operand(c, c->node->operands.count - 1, token);
  return token;
}

static Shapes check_receive(Check *c) {
  check_groups(c);
  expect_operand(c, 0, token);
  if (!c->given.count || !shape_equal(c->given.at[c->given.count - 1], token))
    reject(c, "expected a token as the last result, found %s", shapes_text(c, c->given));
  return c->given;
}

static Shape check_device_id(Check *c) {
  (void)c;
  return (Shape){DTYPE_U32};
}

static Shapes check_exchange(Check *c) {
  check_groups(c);
  return operand_shapes(c);
}

static Shapes check_all_reduce(Check *c) {
  for (int i = 0; i < c->node->operands.count; i++)
    expect_combiner(c, 0, nodes_range(c->node->operands, i, i + 1), (Nodes){0});
  return check_exchange(c);
}

// Shares out each shape's axis `key` among a group, or joins it from one.
static Shapes regroup(const Check *c, Shapes shapes, AttrKey key, bool joins) {
  int64_t group = check_groups(c);
  // Such a group of replicas takes in all their partitions, whose number only the module knows.
  if (c->node->op != OP_ALL_TO_ALL && node_int(c->node, ATTR_CHANNEL) > 0 &&
      !node_int(c->node, ATTR_GLOBAL_IDS) && c->given.count)
    group = 0;
  for (int i = 0; i < shapes.count; i++) {
    Ints dims = shapes.at[i].dims = ints_copy(c->arena, shapes.at[i].dims);
    int64_t axis = expect_int(c, key, 0, dims.count - 1), size = dims.at[axis], parts = group;
    if (!parts && i < c->given.count && axis < c->given.at[i].dims.count) {
      int64_t given = c->given.at[i].dims.at[axis];
      parts = joins ? given / max64(size, 1) : size / max64(given, 1);
    }
    parts = max64(parts, 1);
    if (!joins && size % parts)
      reject(c, "expected axis %" PRId64 " to split in %" PRId64 ", found %s", axis, parts,
             shape_text(c->arena, shapes.at[i]));
    dims.at[axis] = joins ? checked_product(c, size, parts) : size / parts;
  }
  return shapes;
}

static Shapes check_all_gather(Check *c) { return regroup(c, operand_shapes(c), ATTR_AXIS, true); }

static Shapes check_reduce_scatter(Check *c) {
  return regroup(c, check_all_reduce(c), ATTR_AXIS, false);
}

static Shapes check_all_to_all(Check *c) {
  return regroup(c, regroup(c, operand_shapes(c), ATTR_AXIS, false), ATTR_CONCAT_AXIS, true);
}

static Shape check_ragged_all_to_all(Check *c) {
  check_groups(c);
  expect_operands(c, 5);
  Shape rows = operand_shape(c, 0), result = operand_shape(c, 1);
  if (!rows.dims.count || !result.dims.count)
    reject(c, "expected arrays of rows, found %s", shapes_text(c, SHAPES(rows, result)));
  result.dims = ints_copy(c->arena, result.dims);
  result.dims.at[0] = rows.dims.at[0];
  expect_operand(c, 0, result);
  for (int i = 2; i < c->node->operands.count; i++) expect_integers(c, i);
  expect_equal_dims(c, 2, c->node->operands.count - 2);
  return operand_shape(c, 1);
}

static Shape check_sharded(Check *c) {
  Shape x = operand_shape(c, 0);
  const Sharding *sharding = node_sharding(c->arena, c->node);
  const char *fault = sharding ? sharding_fault(c->arena, sharding, x.dims.count)
                               : "expected a sharding, found other numbers";
  if (fault) reject(c, "%s", fault);
  if (c->node->op == OP_CONSTRAIN) return x;
  x.dims = ints_copy(c->arena, x.dims);
  for (int i = 0; i < sharding->dims.count; i++) {
    int64_t shards = mesh_axes_size(sharding->dims.at[i].axes), size = x.dims.at[i];
    if (c->node->op == OP_TO_LOCAL && size % shards)
      reject(c, "expected axis %d to split in %" PRId64 ", found %s", i, shards,
             shape_text(c->arena, operand_shape(c, 0)));
    x.dims.at[i] = c->node->op == OP_TO_LOCAL ? size / shards : checked_product(c, size, shards);
  }
  return x;
}

const Rule control_rules[OP_COUNT] = {
    [OP_CALL] = {.many = check_call, .regions = 1, .allows_tokens = true},
    [OP_PARTS] = {.many = check_parts, .regions = 1},
    [OP_WHILE] = {.many = check_while, .regions = 2, .allows_tokens = true},
    [OP_CASE] = {.many = check_case, .regions = OP_MANY, .allows_tokens = true},
    [OP_BARRIER] = {.many = operand_shapes, .allows_tokens = true},
    [OP_AFTER_ALL] = {check_after_all, .allows_tokens = true},
    [OP_ROUTINE] = {.many = given_shapes, .allows_tokens = true},
    [OP_CUSTOM_CALL] = {.many = check_custom_call, .regions = OP_MANY, .allows_tokens = true},
    [OP_INFEED] = {.many = check_receive, .allows_tokens = true},
    [OP_RECV] = {.many = check_receive, .allows_tokens = true},
    [OP_OUTFEED] = {check_send, .allows_tokens = true},
    [OP_SEND] = {check_send, .allows_tokens = true},
    [OP_CONSTRAIN] = {check_sharded, .allows_tokens = true},
    [OP_TO_LOCAL] = {check_sharded, .allows_tokens = true},
    [OP_TO_GLOBAL] = {check_sharded, .allows_tokens = true},
    [OP_REPLICA_ID] = {check_device_id},
    [OP_PARTITION_ID] = {check_device_id},
    [OP_ALL_REDUCE] = {.many = check_all_reduce, .regions = 1},
    [OP_ALL_GATHER] = {.many = check_all_gather},
    [OP_REDUCE_SCATTER] = {.many = check_reduce_scatter, .regions = 1},
    [OP_ALL_TO_ALL] = {.many = check_all_to_all},
    [OP_RAGGED_ALL_TO_ALL] = {check_ragged_all_to_all},
    [OP_PERMUTE] = {.many = check_exchange},
    [OP_BROADCAST_FROM] = {.many = check_exchange},
};
