// Brings collectives to the form that the planner takes: one array each, groups of flattened ids,
// and no combiner but the sum of f32. Any other is applied by ordinary kernels, after an exchange.
#include "formats/mlir/mlir.h"
#include "passes/expand_families.h"
#include "passes/rebuild.h"

#include <inttypes.h>

// Up to here, every device of an all-reduce does all the combining and saves an exchange.
enum { MOST_GATHERED_ELEMENTS = 4096 };

typedef struct {
  Builder *b;
  const Node *draft;
  DeviceGroups groups;
} Collective;

static Nodes build_with_groups(const Collective *c, Draft draft) {
  Builder *b = c->b;
  bool is_message = !op_has(draft.op, TRAIT_COLLECTIVE);
  int64_t channel = is_message ? node_int(c->draft, ATTR_CHANNEL) : 1;
  PUSH(b->arena, &draft.attrs, (Attr){ATTR_CHANNEL, .integer = channel});
  PUSH(b->arena, &draft.attrs, (Attr){ATTR_GROUPS, .ints = c->groups.members});
  PUSH(b->arena, &draft.attrs, (Attr){ATTR_GROUP_SIZE, .integer = c->groups.width});
  PUSH(b->arena, &draft.attrs, (Attr){ATTR_GLOBAL_IDS, .integer = 1});
  return build_final(b, draft);
}

static Node *exchange(const Collective *c, Op op, Node *x, Attrs attrs) {
  return build_with_groups(c, (Draft){op, NODES(x), attrs}).at[0];
}

// The arrays of all members, along a new first axis.
static Node *gather_stacked(const Collective *c, Node *x) {
  Node *slab = build_reshape(c->b, x, ints_join(c->b->arena, INTS(1), x->shape.dims));
  return exchange(c, OP_ALL_GATHER, slab, ATTRS({ATTR_AXIS, .integer = 0}));
}

static bool are_uneven(DeviceGroups groups) { return ints_contain(groups.members, -1); }

// Combines the slabs along `axis`, one from each member, in order.
static Node *combine(const Collective *c, Node *slabs, int64_t axis) {
  Builder *b = c->b;
  Function *combiner = c->draft->regions.at[0];
  Op monoid = function_monoid(combiner);
  if (monoid != OP_COUNT && !are_uneven(c->groups))
    return build_reduce(b, monoid, slabs, INTS(axis));
  Node *is_member =
      are_uneven(c->groups) ? gather_stacked(c, build_full(b, (Shape){DTYPE_PRED}, 1)) : NULL;
  Node *total = build_pick(b, slabs, axis, 0);
  Ints dims = total->shape.dims, axes = ints_range(b->arena, 0, dims.count);
  for (int64_t rank = 1; rank < c->groups.width; rank++) {
    Node *more = build(b, (Draft){OP_MAP, NODES(total, build_pick(b, slabs, axis, rank)),
                                  ATTRS({ATTR_AXES, .ints = axes}), FUNCTIONS(combiner)});
    total = is_member ? build_select(b, build_repeat(b, build_pick(b, is_member, 0, rank), dims),
                                     more, total)
                      : more;
  }
  return total;
}

static bool is_f32_sum(const Collective *c, const Node *x) {
  return working_dtype(x->shape.dtype) == DTYPE_F32 &&
         function_monoid(c->draft->regions.at[0]) == OP_ADD;
}

static Node *sum_in_f32(const Collective *c, Op op, Node *x, Attrs attrs) {
  Builder *b = c->b;
  Draft sum = {op, NODES(build_convert(b, x, DTYPE_F32)), attrs,
               FUNCTIONS(build_combiner(b, OP_ADD, DTYPE_F32))};
  return build_convert(b, build_with_groups(c, sum).at[0], x->shape.dtype);
}

static Node *reduce_scatter(const Collective *c, Node *x, int64_t axis) {
  if (is_f32_sum(c, x))
    return sum_in_f32(c, OP_REDUCE_SCATTER, x, ATTRS({ATTR_AXIS, .integer = axis}));
  Builder *b = c->b;
  Ints dims = dims_with(b, x->shape.dims, axis, node_dim(x, axis) / c->groups.width);
  Node *slab = build_reshape(b, x, ints_join(b->arena, INTS(1), x->shape.dims));
  Node *slabs = exchange(c, OP_ALL_TO_ALL, slab,
                         ATTRS({ATTR_AXIS, .integer = axis + 1}, {ATTR_CONCAT_AXIS, .integer = 0}));
  return build_reshape(b, combine(c, slabs, 0), dims);
}

static Node *all_reduce(const Collective *c, Node *x) {
  if (is_f32_sum(c, x)) return sum_in_f32(c, OP_ALL_REDUCE, x, (Attrs){0});
  int64_t count = node_elements(x), width = c->groups.width;
  if (count <= MOST_GATHERED_ELEMENTS / width || are_uneven(c->groups))
    return combine(c, gather_stacked(c, x), 0);
  Builder *b = c->b;
  Node *padded =
      build_pad(b, build_reshape(b, x, INTS(count)), build_full(b, (Shape){x->shape.dtype}, 0),
                NO_INTS, INTS(round_up(count, width) - count), NO_INTS);
  Node *all =
      exchange(c, OP_ALL_GATHER, reduce_scatter(c, padded, 0), ATTRS({ATTR_AXIS, .integer = 0}));
  return build_reshape(b, build_slice_axis(b, all, 0, 0, count), x->shape.dims);
}

// An op that does not list its groups has had its shapes checked against a guess at their size.
static void check_width(const Collective *c, const Node *x, Shape result) {
  const Node *draft = c->draft;
  if (draft->op == OP_ALL_REDUCE || draft->op == OP_PERMUTE || draft->op == OP_BROADCAST_FROM)
    return;
  int64_t width = c->groups.width, axis = node_int(draft, ATTR_AXIS);
  Ints dims = ints_copy(c->b->arena, x->shape.dims);
  // Uneven gathers are how `combine` is printed.
  bool fits = draft->op == OP_ALL_GATHER
                  ? !are_uneven(c->groups) || node_int(draft, ATTR_GLOBAL_IDS)
                  : !are_uneven(c->groups) && dims.at[axis] % width == 0;
  if (draft->op != OP_ALL_GATHER) dims.at[axis] /= width;
  if (draft->op == OP_ALL_TO_ALL) axis = node_int(draft, ATTR_CONCAT_AXIS);
  if (draft->op != OP_REDUCE_SCATTER)
    fits &= !__builtin_mul_overflow(dims.at[axis], width, &dims.at[axis]);
  if (!fits || !ints_equal(dims, result.dims))
    fail_node(c->b->arena, draft, SY_INVALID_ARGUMENT,
              "cannot turn %s into %s with %sgroups of %" PRId64 " device%s",
              shape_text(c->b->arena, x->shape), shape_text(c->b->arena, result),
              are_uneven(c->groups) ? "uneven " : "", width, width == 1 ? "" : "s");
}

static Node *expand_array(const Collective *c, Node *x, Shape result) {
  const Node *draft = c->draft;
  check_width(c, x, result);
  if (!shape_elements(result) || !c->groups.members.count) return build_full(c->b, result, 0);
  DeviceGrid grid = builder_stage(c->b)->grid;
  int devices = grid.replicas * grid.partitions;
  if (devices == 1 || (c->groups.width == 1 && c->groups.members.count == devices)) return x;
  Attr axes[] = {{ATTR_AXIS, .integer = node_int(draft, ATTR_AXIS)},
                 {ATTR_CONCAT_AXIS, .integer = node_int(draft, ATTR_CONCAT_AXIS)}};
  switch (draft->op) {
  case OP_ALL_REDUCE: return all_reduce(c, x);
  case OP_REDUCE_SCATTER: return reduce_scatter(c, x, axes[0].integer);
  case OP_ALL_GATHER: return exchange(c, draft->op, x, (Attrs){axes, 1});
  case OP_ALL_TO_ALL: return exchange(c, draft->op, x, (Attrs){axes, 2});
  default: return exchange(c, draft->op, x, (Attrs){0});
  }
}

static bool is_worth_packing(const Node *draft) {
  if (draft->op != OP_ALL_REDUCE || draft->operands.count < 2) return false;
  EACH (x, draft->operands)
    if ((*x)->shape.dtype != node_operand(draft, 0)->shape.dtype ||
        shape_bytes((*x)->shape) > MOST_PACKED_BYTES)
      return false;
  return true;
}

// The arrays of an all-reduce lie end to end, and take one exchange.
static Nodes expand_packed(const Collective *c) {
  Builder *b = c->b;
  Nodes flat = {0}, values = {0};
  EACH (x, c->draft->operands) PUSH(b->arena, &flat, build_reshape(b, *x, INTS(node_elements(*x))));
  Node *packed = build_concatenate(b, flat, 0);
  packed = expand_array(c, packed, packed->shape);
  int64_t start = 0;
  EACH (x, c->draft->operands) {
    Node *own = build_slice_axis(b, packed, 0, start, start + node_elements(*x));
    PUSH(b->arena, &values, build_reshape(b, own, (*x)->shape.dims));
    start += node_elements(*x);
  }
  return values;
}

static Nodes expand_ragged(const Collective *c) {
  Nodes operands = nodes_copy(c->b->arena, nodes_range(c->draft->operands, 0, 5));
  if (are_uneven(c->groups) || node_elements(operands.at[2]) % c->groups.width)
    fail_node(c->b->arena, c->draft, SY_INVALID_ARGUMENT,
              "cannot share %" PRId64 " slices evenly among groups of up to %" PRId64 " devices",
              node_elements(operands.at[2]), c->groups.width);
  for (int i = 2; i < operands.count; i++)
    operands.at[i] = build_convert(c->b, operands.at[i], DTYPE_S64);
  return build_with_groups(c, (Draft){OP_RAGGED_ALL_TO_ALL, operands});
}

// Each array becomes a message of its own.
static Nodes expand_message(const Collective *c) {
  const Node *draft = c->draft;
  Node *token = node_operand(draft, draft->operands.count - 1);
  Nodes values = {0};
  for (int i = 0; i < draft->operands.count - 1; i++)
    token = build_with_groups(c, (Draft){OP_SEND, NODES(node_operand(draft, i), token)}).at[0];
  for (int i = 0; i < draft->results.count - 1; i++) {
    Shapes shapes = SHAPES(result_shape(draft, i), token->shape);
    Nodes received = build_with_groups(c, (Draft){OP_RECV, NODES(token), .shapes = shapes});
    PUSH(c->b->arena, &values, received.at[0]);
    token = received.at[1];
  }
  PUSH(c->b->arena, &values, token);
  return values;
}

bool expand_collective(Builder *b, const Node *draft, Nodes *values) {
  DeviceGrid grid = builder_stage(b)->grid;
  if (!draft->operands.count) {
    if ((draft->op == OP_REPLICA_ID ? grid.replicas : grid.partitions) > 1) return false;
    *values = expand_to_zeros(b, draft);
    return true;
  }
  bool is_message = draft->op == OP_SEND || draft->op == OP_RECV;
  if (is_message && (node_int(draft, ATTR_HOST_TRANSFER) || (grid.replicas * grid.partitions == 1 &&
                                                             !node_ints(draft, ATTR_GROUPS).count)))
    return false;
  Collective c = {b, draft, device_groups(b->arena, draft, grid)};
  if (is_message || draft->op == OP_RAGGED_ALL_TO_ALL) {
    *values = is_message ? expand_message(&c) : expand_ragged(&c);
    return true;
  }
  if (is_worth_packing(draft)) {
    *values = expand_packed(&c);
    return true;
  }
  *values = LIST_NEW(b->arena, Nodes, draft->results.count);
  for (int i = 0; i < values->count; i++)
    values->at[i] = expand_array(&c, node_operand(draft, i), result_shape(draft, i));
  return true;
}

Nodes expand_ragged_all_to_all_call(Builder *b, const Node *call) {
  Bytes config = node_bytes(call, ATTR_CONFIG);
  const MlirAttr *settings = config.at[0] == '{' ? mlir_parse_attr(b->arena, config) : NULL;
  const MlirAttr *groups = mlir_field(settings, "replica_groups");
  Ints members;
  if (!groups || groups->kind != MLIR_ELEMENTS || groups->type->shape.dims.count != 2 ||
      !mlir_to_ints(b->arena, groups, &members))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "the custom call ragged_all_to_all needs a matrix of replica_groups");
  Attrs attrs = ATTRS({ATTR_CHANNEL, .integer = mlir_field(settings, "channel_id") != NULL},
                      {ATTR_GROUPS, .ints = members},
                      {ATTR_GROUP_SIZE, .integer = groups->type->shape.dims.at[1]});
  return build_values(b, (Draft){OP_RAGGED_ALL_TO_ALL, call->operands, attrs,
                                 .shapes = nodes_shapes(b->arena, call->results)});
}
