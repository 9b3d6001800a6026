// A ragged dot, as a dense one whose operands have a copy for each group, zero outside that group.
#include "passes/batch.h"
#include "passes/expand_families.h"

typedef struct {
  Node *array;
  Ints batch, contracting;
} Side;

// The axes that index the group sizes: the batch, then those of `peers` before the ragged one.
static Ints prefix_axes(Builder *b, Side side, Ints peers, int64_t ragged) {
  return ints_join(b->arena, side.batch, (Ints){peers.at, ints_find(peers, ragged)});
}

// Puts an axis of groups first. `ragged` is one of `peers`.
static Side split_groups(Builder *b, Side side, Node *group_sizes, Ints peers, int64_t ragged) {
  Node *sizes = build_convert(b, group_sizes, DTYPE_S32);
  int last = node_rank(sizes) - 1;
  Node *ends = build(b, (Draft){OP_SCAN, NODES(sizes, build_identity(b, OP_ADD, DTYPE_S32)),
                                ATTRS({ATTR_AXIS, .integer = last}),
                                FUNCTIONS(build_combiner(b, OP_ADD, DTYPE_S32))});
  Node *starts = build_binary(b, OP_SUBTRACT, ends, sizes);

  Ints dims = ints_join(b->arena, INTS(node_dim(sizes, last)), side.array->shape.dims);
  Ints prefix = last ? batched_axes(b->arena, prefix_axes(b, side, peers, ragged)) : NO_INTS;
  Ints axes = ints_join(b->arena, prefix, INTS(0));
  Node *position = build_iota(b, (Shape){DTYPE_S32, dims}, ragged + 1);
  Node *inside = build_binary(
      b, OP_AND, build_compare(b, COMPARE_GE, position, build_broadcast(b, starts, dims, axes)),
      build_compare(b, COMPARE_LT, position, build_broadcast(b, ends, dims, axes)));
  Node *copies = build_repeat(b, side.array, dims);
  return (Side){build_select(b, inside, copies, build_full(b, copies->shape, 0)),
                batched_axes(b->arena, side.batch), batched_axes(b->arena, side.contracting)};
}

Nodes expand_ragged_dot(Builder *b, const Node *draft) {
  Side lhs = {node_operand(draft, 0), node_ints(draft, ATTR_LHS_BATCH),
              node_ints(draft, ATTR_LHS_CONTRACTING)};
  Side rhs = {node_operand(draft, 1), node_ints(draft, ATTR_RHS_BATCH),
              node_ints(draft, ATTR_RHS_CONTRACTING)};
  Node *sizes = node_operand(draft, 2);
  int64_t ragged = node_ints(draft, ATTR_LHS_RAGGED).at[0];
  int contracted = ints_find(lhs.contracting, ragged);
  if (contracted >= 0) {
    lhs = split_groups(b, lhs, sizes, lhs.contracting, ragged);
    rhs = split_groups(b, rhs, sizes, rhs.contracting, rhs.contracting.at[contracted]);
    lhs.batch = ints_join(b->arena, INTS(0), lhs.batch);
    rhs.batch = ints_join(b->arena, INTS(0), rhs.batch);
  } else if (!ints_contain(lhs.batch, ragged)) {
    Ints bound = ints_join(b->arena, lhs.batch, lhs.contracting);
    Ints free_axes = ints_complement(b->arena, bound, node_rank(lhs.array));
    lhs = split_groups(b, lhs, sizes, free_axes, ragged);
    lhs.contracting = ints_join(b->arena, INTS(0), lhs.contracting);
    rhs.contracting = ints_join(b->arena, node_ints(draft, ATTR_RHS_GROUP), rhs.contracting);
  }
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = lhs.batch}, {ATTR_RHS_BATCH, .ints = rhs.batch},
                      {ATTR_LHS_CONTRACTING, .ints = lhs.contracting},
                      {ATTR_RHS_CONTRACTING, .ints = rhs.contracting},
                      {ATTR_PRECISION, .ints = node_ints(draft, ATTR_PRECISION)});
  return build_values(b, (Draft){OP_DOT, NODES(lhs.array, rhs.array), attrs,
                                 .shapes = nodes_shapes(b->arena, draft->results)});
}
