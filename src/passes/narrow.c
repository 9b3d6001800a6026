#include "passes/narrow.h"

#include "passes/products.h"

// Narrowing may cost a copy of a sliced operand, so it must drop at least half of the work.
enum { LEAST_NARROWING = 2 };
enum { NO_AXIS = -1 };

static Box whole_box(Arena *arena, const Node *node) {
  return (Box){ints_filled(arena, node_rank(node), 0), ints_copy(arena, node->shape.dims)};
}

static Ints box_dims(Arena *arena, Box box) {
  Ints dims = ints_copy(arena, box.limits);
  for (int i = 0; i < dims.count; i++) dims.at[i] -= box.starts.at[i];
  return dims;
}

// Pairs the axes that a reshape neither splits nor joins.
static void match_reshaped_axes(Ints from, Ints to, Ints axes) {
  int64_t from_outer = 1, to_outer = 1;
  for (int i = 0, j = 0; i < from.count; from_outer *= from.at[i++]) {
    while (j < to.count && (to_outer < from_outer || to.at[j] == 1)) to_outer *= to.at[j++];
    if (j < to.count && to_outer == from_outer && to.at[j] == from.at[i]) axes.at[i] = j;
  }
}

static void match_dot_axes(Arena *arena, const Node *dot, int side, Ints axes) {
  DotAxes all = dot_axes(arena, dot);
  Ints batch = all.batch[side], own = all.free[side];
  int first = side ? node_rank(dot) - own.count : batch.count;
  for (int i = 0; i < batch.count; i++) axes.at[batch.at[i]] = i;
  for (int i = 0; i < own.count; i++) axes.at[own.at[i]] = first + i;
}

// For each axis of an operand, the axis of the result that runs along with it, or NO_AXIS.
static Ints matching_axes(Arena *arena, const Node *node, int index) {
  Ints dims = node_operand(node, index)->shape.dims, listed = node_ints(node, ATTR_AXES);
  Ints axes = ints_filled(arena, dims.count, NO_AXIS);
  switch (node->op) {
  case OP_TRANSPOSE: return ints_inverse(arena, listed);
  case OP_RESHAPE: match_reshaped_axes(dims, node->shape.dims, axes); return axes;
  case OP_DOT: match_dot_axes(arena, node, index, axes); return axes;
  case OP_BROADCAST:
    for (int i = 0; i < dims.count; i++)
      if (dims.at[i] != 1) axes.at[i] = listed.at[i];
    return axes;
  case OP_REDUCE:
    for (int i = 0, kept = 0; i < dims.count; i++)
      if (!ints_contain(listed, i)) axes.at[i] = kept++;
    return axes;
  default: return ints_range(arena, 0, dims.count);
  }
}

static bool can_narrow(const Node *node) {
  if (node->results.count != 1 || !node_elements(node) || node_has_effects(node)) return false;
  switch (node->op) {
  case OP_TRANSPOSE:
  case OP_RESHAPE:
  case OP_BROADCAST:
  case OP_DOT: return true;
  case OP_REDUCE: return !node_int(node, ATTR_BLOCK);
  case OP_BITCAST: return node_rank(node) == node_rank(node_operand(node, 0));
  default: return op_has(node->op, TRAIT_ELEMENTWISE);
  }
}

// The part to build of a node whose users read `wanted`.
static Box choose_box(Arena *arena, const Node *node, Box wanted) {
  if (!wanted.starts.count || !can_narrow(node)) return (Box){0};
  if (node->op == OP_RESHAPE) {
    Ints matched = matching_axes(arena, node, 0);
    for (int i = 0; i < node_rank(node); i++) {
      if (ints_contain(matched, i)) continue;
      wanted.starts.at[i] = 0;
      wanted.limits.at[i] = node->shape.dims.at[i];
    }
  }
  int64_t elements = ints_product(box_dims(arena, wanted));
  return elements && elements * LEAST_NARROWING <= node_elements(node) ? wanted : (Box){0};
}

// What a slice, or `box` of another node, reads of an operand.
static Box operand_box(Arena *arena, const Node *node, int index, Box box) {
  if (node->op == OP_SLICE)
    return (Box){ints_copy(arena, node_ints(node, ATTR_STARTS)),
                 ints_copy(arena, node_ints(node, ATTR_LIMITS))};
  Box read = whole_box(arena, node_operand(node, index));
  Ints axes = matching_axes(arena, node, index);
  for (int i = 0; i < axes.count; i++) {
    if (axes.at[i] == NO_AXIS) continue;
    read.starts.at[i] = box.starts.at[axes.at[i]];
    read.limits.at[i] = box.limits.at[axes.at[i]];
  }
  return read;
}

static void enclose(Box *box, Box other) {
  if (!box->starts.count) *box = other;
  for (int i = 0; i < other.starts.count; i++) {
    box->starts.at[i] = min64(box->starts.at[i], other.starts.at[i]);
    box->limits.at[i] = max64(box->limits.at[i], other.limits.at[i]);
  }
}

static bool has_slice(const Function *function) {
  EACH (node, function->nodes)
    if ((*node)->op == OP_SLICE) return true;
  return false;
}

const Box *find_boxes(Arena *arena, const Function *function, Nodes roots, const bool *needed,
                      Node *const *known) {
  if (!has_slice(function)) return NULL;
  Box *boxes = NEW(arena, Box, function->nodes.count);
  bool *is_whole = NEW(arena, bool, function->nodes.count), narrows = false;
  EACH (root, roots) is_whole[(*root)->id] = true;
  for (int id = function->nodes.count - 1; id >= 0; id--) {
    const Node *node = function->nodes.at[id];
    Box box = boxes[id] = is_whole[id] || known[id] ? (Box){0} : choose_box(arena, node, boxes[id]);
    if (!needed[id] || known[id]) continue;
    narrows |= box.starts.count > 0;
    for (int i = 0; i < node->operands.count; i++) {
      int operand = node_operand(node, i)->id;
      if (node->op != OP_SLICE && !box.starts.count) is_whole[operand] = true;
      if (!is_whole[operand]) enclose(&boxes[operand], operand_box(arena, node, i, box));
    }
  }
  return narrows ? boxes : NULL;
}

bool is_narrowed(const Node *node, const Box *boxes) {
  return boxes[(node->op == OP_SLICE ? node_operand(node, 0) : node)->id].starts.count;
}

Node *build_narrowed(Builder *b, const Node *node, Nodes operands, Functions regions,
                     const Box *boxes) {
  Nodes parts = LIST_NEW(b->arena, Nodes, operands.count);
  for (int i = 0; i < operands.count; i++) {
    Box read = operand_box(b->arena, node, i, boxes[node->id]);
    Ints origin = boxes[node_operand(node, i)->id].starts;
    for (int axis = 0; axis < origin.count; axis++) {
      read.starts.at[axis] -= origin.at[axis];
      read.limits.at[axis] -= origin.at[axis];
    }
    Ints strides = node_ints(node, ATTR_STRIDES);
    parts.at[i] = build_slice(b, operands.at[i], read.starts, read.limits, strides);
  }
  if (node->op == OP_SLICE) return parts.at[0];
  Shape shape = {node->shape.dtype, box_dims(b->arena, boxes[node->id])};
  return build(b, (Draft){node->op, parts, node->attrs, regions, SHAPES(shape)});
}
