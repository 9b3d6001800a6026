// Chains of data movement.
//
// In their simplest form, a broadcast repeats something, has ascending axes and an operand with no
// axis of size 1; whatever only adds, drops or moves such axes is a reshape; and a constant that is
// the same everywhere is a broadcast scalar.
#include "passes/rules.h"

#include <string.h>

// Each slice of a concatenation looks through its pieces, so this keeps the time linear.
enum { MOST_SEARCHED_PIECES = 256 };

// The axes that have more than one element.
static Ints long_axes(Arena *arena, Ints dims) {
  Ints axes = {0};
  for (int i = 0; i < dims.count; i++)
    if (dims.at[i] != 1) PUSH(arena, &axes, i);
  return axes;
}

static Ints long_dims(Arena *arena, Ints dims) {
  return ints_pick(arena, dims, long_axes(arena, dims));
}

static bool have_same_long_dims(Arena *arena, const Node *x, const Node *y) {
  return ints_equal(long_dims(arena, x->shape.dims), long_dims(arena, y->shape.dims));
}

// Where each of `values` is in `list`.
static Ints positions_in(Arena *arena, Ints list, Ints values) {
  Ints positions = LIST_NEW(arena, Ints, values.count);
  for (int i = 0; i < values.count; i++) positions.at[i] = ints_find(list, values.at[i]);
  return positions;
}

static Node *simplify_constant(Builder *b, const Node *draft) {
  Bytes literal = node_bytes(draft, ATTR_LITERAL);
  size_t size = (size_t)dtype_bytes(draft->shape.dtype);
  if (literal.size <= size || memcmp(literal.at, literal.at + size, literal.size - size) != 0)
    return NULL;
  return build_splat(b, draft->shape, literal.at);
}

static Node *simplify_reshape(Builder *b, const Node *draft, Node *x) {
  Ints dims = draft->shape.dims;
  if (ints_equal(x->shape.dims, dims)) return x;
  if (x->op == OP_RESHAPE) return build_reshape(b, node_operand(x, 0), dims);
  if (x->op == OP_CONSTANT)
    return build_variant(b, x, (Nodes){0}, (Attrs){0}, SHAPES(draft->shape)).at[0];
  if (x->op != OP_BROADCAST || !have_same_long_dims(b->arena, x, draft)) return NULL;
  Ints order = positions_in(b->arena, long_axes(b->arena, x->shape.dims), node_ints(x, ATTR_AXES));
  if (ints_contain(order, -1)) return NULL;
  Ints axes = ints_pick(b->arena, long_axes(b->arena, dims), order);
  return build_broadcast(b, node_operand(x, 0), dims, axes);
}

static Node *simplify_broadcast(Builder *b, const Node *draft, Node *x) {
  Arena *arena = b->arena;
  Ints dims = draft->shape.dims, axes = node_ints(draft, ATTR_AXES);
  if (x->op == OP_BROADCAST)
    return build_broadcast(b, node_operand(x, 0), dims,
                           ints_pick(arena, axes, node_ints(x, ATTR_AXES)));
  if (!ints_ascend(axes)) {
    Ints sorted = ints_complement(arena, ints_complement(arena, axes, dims.count), dims.count);
    return build_broadcast(b, build_transpose(b, x, positions_in(arena, axes, sorted)), dims,
                           sorted);
  }
  if (node_elements(x) == node_elements(draft)) return build_reshape(b, x, dims);
  if (!ints_contain(x->shape.dims, 1)) return NULL;
  axes = ints_pick(arena, axes, long_axes(arena, x->shape.dims));
  return build_broadcast(b, build_reshape(b, x, long_dims(arena, x->shape.dims)), dims, axes);
}

static Node *simplify_transpose(Builder *b, const Node *draft, Node *x) {
  Arena *arena = b->arena;
  Ints dims = draft->shape.dims, order = node_ints(draft, ATTR_AXES);
  if (ints_ascend(ints_pick(arena, order, long_axes(arena, dims))))
    return build_reshape(b, x, dims);
  if (x->op == OP_TRANSPOSE)
    return build_transpose(b, node_operand(x, 0), ints_pick(arena, node_ints(x, ATTR_AXES), order));
  if (x->op != OP_BROADCAST) return NULL;
  return build_broadcast(b, node_operand(x, 0), dims,
                         positions_in(arena, order, node_ints(x, ATTR_AXES)));
}

static Node *simplify_reverse(const Node *draft, Node *x) {
  Ints axes = node_ints(draft, ATTR_AXES);
  if (x->op == OP_REVERSE && ints_equal(axes, node_ints(x, ATTR_AXES))) return node_operand(x, 0);
  EACH (axis, axes)
    if (x->shape.dims.at[*axis] > 1) return NULL;
  return x;
}

// A slice, by its first element, its steps and its size.
typedef struct {
  Ints starts, strides, dims;
} Cut;

static int64_t cut_last(Cut cut, int64_t axis) {
  return cut.starts.at[axis] + (cut.dims.at[axis] - 1) * cut.strides.at[axis];
}

static Node *build_cut(Builder *b, Node *x, Cut cut) {
  Ints limits = LIST_NEW(b->arena, Ints, cut.dims.count);
  for (int i = 0; i < limits.count; i++) limits.at[i] = cut_last(cut, i) + 1;
  return build_slice(b, x, cut.starts, limits, cut.strides);
}

static Node *cut_slice(Builder *b, const Node *slice, Cut cut) {
  Ints starts = node_ints(slice, ATTR_STARTS), strides = node_ints(slice, ATTR_STRIDES);
  for (int i = 0; i < starts.count; i++) {
    cut.starts.at[i] = starts.at[i] + cut.starts.at[i] * strides.at[i];
    cut.strides.at[i] = cut.dims.at[i] == 1 ? 1 : cut.strides.at[i] * strides.at[i];
  }
  return build_cut(b, node_operand(slice, 0), cut);
}

static Node *cut_broadcast(Builder *b, const Node *broadcast, Cut cut) {
  Node *source = node_operand(broadcast, 0);
  if (ints_contain(source->shape.dims, 1)) return NULL;
  Ints axes = node_ints(broadcast, ATTR_AXES);
  Cut part = {ints_pick(b->arena, cut.starts, axes), ints_pick(b->arena, cut.strides, axes),
              ints_pick(b->arena, cut.dims, axes)};
  return build_broadcast(b, build_cut(b, source, part), cut.dims, axes);
}

// For a cut that lies within one piece.
static Node *cut_concatenation(Builder *b, const Node *whole, Cut cut) {
  if (whole->operands.count > MOST_SEARCHED_PIECES) return NULL;
  int64_t axis = node_int(whole, ATTR_AXIS);
  EACH (piece, whole->operands) {
    int64_t size = (*piece)->shape.dims.at[axis];
    if (cut.starts.at[axis] < size)
      return cut_last(cut, axis) < size ? build_cut(b, *piece, cut) : NULL;
    cut.starts.at[axis] -= size;
  }
  return NULL;
}

// For a cut that takes only padding, or none.
static Node *cut_pad(Builder *b, const Node *pad, Cut cut) {
  Node *source = node_operand(pad, 0);
  Ints low = node_ints(pad, ATTR_PAD_LOW), interior = node_ints(pad, ATTR_PAD_INTERIOR);
  bool is_inside = true;
  for (int i = 0; i < low.count; i++) {
    int64_t step = interior.at[i] + 1, end = (source->shape.dims.at[i] - 1) * step;
    int64_t first = cut.starts.at[i] - low.at[i], last = cut_last(cut, i) - low.at[i];
    if (last < 0 || first > end) return build_broadcast(b, node_operand(pad, 1), cut.dims, NO_INTS);
    is_inside &= first >= 0 && last <= end && first % step == 0 && cut.strides.at[i] % step == 0;
    cut.starts.at[i] = first / step;
    cut.strides.at[i] /= step;
  }
  return is_inside ? build_cut(b, source, cut) : NULL;
}

static Node *simplify_slice(Builder *b, const Node *draft, Node *x) {
  if (ints_equal(draft->shape.dims, x->shape.dims)) return x;
  Cut cut = {ints_copy(b->arena, node_ints(draft, ATTR_STARTS)),
             ints_copy(b->arena, node_ints(draft, ATTR_STRIDES)), draft->shape.dims};
  switch (x->op) {
  case OP_SLICE: return cut_slice(b, x, cut);
  case OP_BROADCAST: return cut_broadcast(b, x, cut);
  case OP_CONCATENATE: return cut_concatenation(b, x, cut);
  case OP_PAD: return cut_pad(b, x, cut);
  default: return NULL;
  }
}

// A pad that adds nothing is a slice.
static Node *simplify_pad(Builder *b, const Node *draft, Node *x) {
  Ints low = node_ints(draft, ATTR_PAD_LOW), high = node_ints(draft, ATTR_PAD_HIGH);
  if (!ints_all_equal(node_ints(draft, ATTR_PAD_INTERIOR), 0)) return NULL;
  Cut cut = {LIST_NEW(b->arena, Ints, low.count), ints_filled(b->arena, low.count, 1),
             draft->shape.dims};
  for (int i = 0; i < low.count; i++) {
    if (low.at[i] > 0 || high.at[i] > 0) return NULL;
    cut.starts.at[i] = -low.at[i];
  }
  return build_cut(b, x, cut);
}

// Combining one element with the initial value.
static Node *simplify_reduce(Builder *b, const Node *draft, Node *x) {
  Op monoid = function_monoid(draft->regions.at[0]);
  if (monoid == OP_COUNT || node_elements(x) != node_elements(draft)) return NULL;
  Ints dims = draft->shape.dims;
  Node *start = build_broadcast(b, node_operand(draft, 1), dims, NO_INTS);
  return build_binary(b, monoid, start, build_reshape(b, x, dims));
}

// The scalar that `node` repeats, or NULL.
static Node *repeated_scalar(const Node *node) {
  if (node->op != OP_BROADCAST) return NULL;
  return node_rank(node_operand(node, 0)) ? NULL : node_operand(node, 0);
}

// The one scalar that a data movement can give, or NULL.
static Node *moved_scalar(const Node *draft) {
  Node *scalar = repeated_scalar(node_operand(draft, 0));
  switch (draft->op) {
  case OP_PAD: return scalar == node_operand(draft, 1) ? scalar : NULL;
  case OP_UPDATE_SLICE: return scalar == repeated_scalar(node_operand(draft, 1)) ? scalar : NULL;
  case OP_CONCATENATE:
    EACH (piece, draft->operands)
      if (repeated_scalar(*piece) != scalar) return NULL;
    return scalar;
  default: return scalar;
  }
}

Node *simplify_movement(Builder *b, const Node *draft) {
  if (draft->op == OP_CONSTANT) return simplify_constant(b, draft);
  if (draft->op == OP_IOTA && draft->shape.dims.at[node_int(draft, ATTR_AXIS)] == 1)
    return build_full_int(b, draft->shape, 0);
  if (draft->op == OP_REDUCE) return simplify_reduce(b, draft, node_operand(draft, 0));
  if (!op_has(draft->op, TRAIT_MOVES)) return NULL;
  Node *x = node_operand(draft, 0), *scalar = moved_scalar(draft);
  if (scalar) return build_broadcast(b, scalar, draft->shape.dims, NO_INTS);
  switch (draft->op) {
  case OP_RESHAPE: return simplify_reshape(b, draft, x);
  case OP_BROADCAST: return simplify_broadcast(b, draft, x);
  case OP_TRANSPOSE: return simplify_transpose(b, draft, x);
  case OP_REVERSE: return simplify_reverse(draft, x);
  case OP_SLICE: return simplify_slice(b, draft, x);
  case OP_PAD: return simplify_pad(b, draft, x);
  case OP_CONCATENATE: return draft->operands.count == 1 ? x : NULL;
  default: return NULL;
  }
}

// An array seen as a broadcast of `source` without its axes of size 1.
typedef struct {
  Node *source; // Or NULL if it is no such thing.
  Ints axes;
} Spread;

static Spread as_spread(Arena *arena, Node *node) {
  if (node->op == OP_CONSTANT && ints_contain(node->shape.dims, 1))
    return (Spread){node, long_axes(arena, node->shape.dims)};
  if (node->op != OP_BROADCAST && node->op != OP_RESHAPE) return (Spread){0};
  Node *source = node_operand(node, 0);
  Ints dims = source->shape.dims;
  if (node->op == OP_BROADCAST)
    return ints_contain(dims, 1) ? (Spread){0} : (Spread){source, node_ints(node, ATTR_AXES)};
  if (!have_same_long_dims(arena, source, node)) return (Spread){0};
  return (Spread){source, long_axes(arena, node->shape.dims)};
}

Node *sink_broadcasts(Builder *b, const Node *draft) {
  Arena *arena = b->arena;
  int rank = node_rank(draft), count = draft->operands.count;
  if (!rank || rank != node_rank(node_operand(draft, 0))) return NULL;
  Spread spreads[3];
  Ints varying = NO_INTS;
  for (int i = 0; i < count; i++) {
    spreads[i] = as_spread(arena, node_operand(draft, i));
    if (!spreads[i].source) return NULL;
    varying = ints_join(arena, varying, spreads[i].axes);
  }
  Ints repeated = ints_complement(arena, varying, rank);
  if (!repeated.count) return NULL;

  Ints axes = ints_complement(arena, repeated, rank);
  Shape shape = {draft->shape.dtype, ints_pick(arena, draft->shape.dims, axes)};
  Nodes operands = LIST_NEW(arena, Nodes, count);
  for (int i = 0; i < count; i++) {
    Node *source = spreads[i].source;
    source = build_reshape(b, source, long_dims(arena, source->shape.dims));
    operands.at[i] =
        build_broadcast(b, source, shape.dims, positions_in(arena, axes, spreads[i].axes));
  }
  Node *small = build_variant(b, draft, operands, (Attrs){0}, SHAPES(shape)).at[0];
  return build_broadcast(b, small, draft->shape.dims, axes);
}
