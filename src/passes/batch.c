#include "passes/batch.h"

typedef struct {
  Builder *b;
  Arena *arena;
  const Node *node;
  Nodes operands;
  int64_t size;
  Shape shape; // Of the batched result.
} Batch;

Ints batched_dims(Arena *arena, Ints dims, int64_t size) {
  return ints_join(arena, INTS(size), dims);
}

Ints batched_axes(Arena *arena, Ints axes) {
  Ints moved = ints_copy(arena, axes);
  EACH (axis, moved) ++*axis;
  return moved;
}

// The starts become the indices of one gather.
static bool has_starts_of_one_type(const Node *dynamic_slice) {
  Nodes operands = dynamic_slice->operands;
  for (int i = 2; i < operands.count; i++)
    if (operands.at[i]->shape.dtype != operands.at[1]->shape.dtype) return false;
  return true;
}

bool can_batch(const Node *node, const bool *is_batched) {
  if (node->results.count != 1 || node_rank(node) >= MOST_RANK / 2) return false;
  EACH (operand, node->operands)
    if (node_rank(*operand) >= MOST_RANK / 2) return false;
  switch (node->op) {
  case OP_RESHAPE:
  case OP_BROADCAST:
  case OP_TRANSPOSE:
  case OP_REVERSE:
  case OP_SLICE:
  case OP_CONCATENATE: return true;
  case OP_PAD:
  case OP_REDUCE: return !is_batched[node_operand(node, 1)->id];
  case OP_DOT:
    return is_batched[node_operand(node, 0)->id] != is_batched[node_operand(node, 1)->id];
  case OP_GATHER:
    if (node_ints(node, ATTR_OPERAND_BATCH).count) return false;
    return !is_batched[node_operand(node, 0)->id];
  case OP_DYNAMIC_SLICE:
    return !is_batched[node_operand(node, 0)->id] && has_starts_of_one_type(node);
  default: return op_has(node->op, TRAIT_ELEMENTWISE);
  }
}

static bool has_batch(const Batch *batch, int operand) {
  return node_rank(batch->operands.at[operand]) > node_rank(node_operand(batch->node, operand));
}

// The operands from `first` on, each with the new axis.
static Nodes all_batched(const Batch *batch, int first) {
  Nodes all = {0};
  for (int i = first; i < batch->operands.count; i++) {
    Ints dims = batched_dims(batch->arena, node_operand(batch->node, i)->shape.dims, batch->size);
    PUSH(batch->arena, &all, build_repeat(batch->b, batch->operands.at[i], dims));
  }
  return all;
}

static Node *vary(const Batch *batch, Nodes operands, Attrs changes) {
  return build_variant(batch->b, batch->node, operands, changes, SHAPES(batch->shape)).at[0];
}

static Attr moved(const Batch *batch, AttrKey key) {
  return (Attr){key, .ints = batched_axes(batch->arena, node_ints(batch->node, key))};
}

static Attr led_by(const Batch *batch, int64_t first, AttrKey key) {
  return (Attr){key, .ints = batched_dims(batch->arena, node_ints(batch->node, key), first)};
}

// The new axis is one more free axis of its operand.
static Node *batch_dot(const Batch *batch) {
  const Node *dot = batch->node;
  bool is_left = has_batch(batch, 0);
  int axis = node_ints(dot, ATTR_LHS_BATCH).count;
  if (!is_left) axis = node_rank(node_operand(dot, 0)) - node_ints(dot, ATTR_LHS_CONTRACTING).count;
  Shape shape = {dot->shape.dtype};
  for (int i = 0; i <= node_rank(dot); i++)
    PUSH(batch->arena, &shape.dims, i == axis ? batch->size : dot->shape.dims.at[i - (i > axis)]);
  Attrs changes = ATTRS(moved(batch, is_left ? ATTR_LHS_BATCH : ATTR_RHS_BATCH),
                        moved(batch, is_left ? ATTR_LHS_CONTRACTING : ATTR_RHS_CONTRACTING));
  Node *product = build_variant(batch->b, dot, batch->operands, changes, SHAPES(shape)).at[0];
  return build_move_axis(batch->b, product, axis, 0);
}

static Node *batch_gather(const Batch *batch) {
  int64_t vector_axis = node_int(batch->node, ATTR_INDEX_VECTOR_AXIS);
  return vary(batch, batch->operands,
              ATTRS(moved(batch, ATTR_WINDOW_AXES), {ATTR_SORTED_INDICES},
                    {ATTR_INDEX_VECTOR_AXIS, .integer = vector_axis + 1}));
}

static Node *batch_dynamic_slice(const Batch *batch) {
  Arena *arena = batch->arena;
  int rank = node_rank(batch->node);
  Node *starts = build_stack(batch->b, all_batched(batch, 1), 1);
  Attrs attrs =
      ATTRS({ATTR_WINDOW_AXES, .ints = ints_range(arena, 1, rank + 1)},
            {ATTR_INDEX_MAP, .ints = ints_range(arena, 0, rank)},
            {ATTR_INDEX_VECTOR_AXIS, .integer = 1}, {ATTR_SIZES, .ints = batch->node->shape.dims});
  return build(batch->b, (Draft){OP_GATHER, NODES(batch->operands.at[0], starts), attrs});
}

Node *build_batched(Builder *b, const Node *node, Nodes operands, int64_t size) {
  Shape shape = {node->shape.dtype, batched_dims(b->arena, node->shape.dims, size)};
  const Batch *batch = &(Batch){b, b->arena, node, operands, size, shape};
  switch (node->op) {
  case OP_BROADCAST:
  case OP_TRANSPOSE:
    return vary(
        batch, operands,
        ATTRS({ATTR_AXES, .ints = batched_dims(b->arena, moved(batch, ATTR_AXES).ints, 0)}));
  case OP_REVERSE:
  case OP_REDUCE: return vary(batch, operands, ATTRS(moved(batch, ATTR_AXES)));
  case OP_SLICE:
    return vary(batch, operands,
                ATTRS(led_by(batch, 0, ATTR_STARTS), led_by(batch, size, ATTR_LIMITS),
                      led_by(batch, 1, ATTR_STRIDES)));
  case OP_PAD:
    return vary(batch, operands,
                ATTRS(led_by(batch, 0, ATTR_PAD_LOW), led_by(batch, 0, ATTR_PAD_HIGH),
                      led_by(batch, 0, ATTR_PAD_INTERIOR)));
  case OP_CONCATENATE:
    return build_concatenate(b, all_batched(batch, 0), node_int(node, ATTR_AXIS) + 1);
  case OP_DOT: return batch_dot(batch);
  case OP_GATHER: return batch_gather(batch);
  case OP_DYNAMIC_SLICE: return batch_dynamic_slice(batch);
  default: return vary(batch, all_batched(batch, 0), (Attrs){0});
  }
}
