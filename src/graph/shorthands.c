#include "graph/builder.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

typedef struct {
  char bytes[16];
} Element;

Node *build_parameter(Builder *b, Shape shape) {
  return build(b, (Draft){OP_PARAMETER, .shapes = SHAPES(shape)});
}

Nodes build_parameters_like(Builder *b, Nodes values) {
  Nodes parameters = LIST_NEW(b->arena, Nodes, values.count);
  for (int i = 0; i < values.count; i++) parameters.at[i] = build_parameter(b, values.at[i]->shape);
  return parameters;
}

Node *build_constant(Builder *b, Shape shape, const void *elements) {
  shape_check(b->arena, b->source, shape);
  Bytes literal = {elements, (size_t)shape_bytes(shape)};
  return build(b, (Draft){OP_CONSTANT, .attrs = ATTRS({ATTR_LITERAL, .bytes = literal}),
                          .shapes = SHAPES(shape)});
}

Node *build_splat(Builder *b, Shape shape, const void *element) {
  return build_broadcast(b, build_constant(b, (Shape){shape.dtype}, element), shape.dims, NO_INTS);
}

Node *build_full(Builder *b, Shape shape, double value) {
  Element element;
  element_from_double(shape.dtype, value, &element);
  return build_splat(b, shape, &element);
}

Node *build_full_int(Builder *b, Shape shape, int64_t value) {
  Element element;
  element_from_int(shape.dtype, value, &element);
  return build_splat(b, shape, &element);
}

Node *build_iota(Builder *b, Shape shape, int64_t axis) {
  return build(
      b, (Draft){OP_IOTA, .attrs = ATTRS({ATTR_AXIS, .integer = axis}), .shapes = SHAPES(shape)});
}

Node *build_unary(Builder *b, Op op, Node *x) { return build(b, (Draft){op, NODES(x)}); }

Node *build_binary(Builder *b, Op op, Node *x, Node *y) {
  return build(b, (Draft){op, NODES(x, y)});
}

Node *build_compare(Builder *b, Direction direction, Node *x, Node *y) {
  return build(b, (Draft){OP_COMPARE, NODES(x, y), ATTRS({ATTR_DIRECTION, .integer = direction})});
}

Node *build_with_int(Builder *b, Op op, Node *x, int64_t value) {
  return build_binary(b, op, x, build_full_int(b, x->shape, value));
}

Node *build_with_real(Builder *b, Op op, Node *x, double value) {
  return build_binary(b, op, x, build_full(b, x->shape, value));
}

Node *build_compare_int(Builder *b, Direction direction, Node *x, int64_t value) {
  return build_compare(b, direction, x, build_full_int(b, x->shape, value));
}

Node *build_select(Builder *b, Node *condition, Node *if_true, Node *if_false) {
  return build(b, (Draft){OP_SELECT, NODES(condition, if_true, if_false)});
}

Node *build_convert(Builder *b, Node *x, Dtype dtype) {
  if (x->shape.dtype == dtype) return x;
  return build(b, (Draft){OP_CONVERT, NODES(x), .shapes = SHAPES({dtype, x->shape.dims})});
}

Node *build_bitcast(Builder *b, Node *x, Dtype dtype) {
  if (x->shape.dtype == dtype) return x;
  Shape shape = {dtype, bitcast_dims(b->arena, x->shape, dtype)};
  return build(b, (Draft){OP_BITCAST, NODES(x), .shapes = SHAPES(shape)});
}

Node *build_reshape(Builder *b, Node *x, Ints dims) {
  if (ints_equal(x->shape.dims, dims)) return x;
  return build(b, (Draft){OP_RESHAPE, NODES(x), .shapes = SHAPES({x->shape.dtype, dims})});
}

static bool is_each_axis(const Node *x, Ints axes) {
  return axes.count == node_rank(x) && ints_are_identity(axes);
}

Node *build_broadcast(Builder *b, Node *x, Ints dims, Ints axes) {
  if (ints_equal(x->shape.dims, dims) && is_each_axis(x, axes)) return x;
  return build(b, (Draft){OP_BROADCAST, NODES(x), ATTRS({ATTR_AXES, .ints = axes}),
                          .shapes = SHAPES({x->shape.dtype, dims})});
}

Node *build_transpose(Builder *b, Node *x, Ints permutation) {
  if (is_each_axis(x, permutation)) return x;
  return build(b, (Draft){OP_TRANSPOSE, NODES(x), ATTRS({ATTR_AXES, .ints = permutation})});
}

Node *build_held_in_order(Builder *b, Node *x, Ints order) {
  Node *held = build(b, (Draft){OP_BARRIER, NODES(build_transpose(b, x, order))});
  return build_transpose(b, held, ints_inverse(b->arena, order));
}

Node *build_reverse(Builder *b, Node *x, Ints axes) {
  if (!axes.count) return x;
  return build(b, (Draft){OP_REVERSE, NODES(x), ATTRS({ATTR_AXES, .ints = axes})});
}

Node *build_slice(Builder *b, Node *x, Ints starts, Ints limits, Ints strides) {
  if (starts.count == limits.count && ints_all_equal(starts, 0) &&
      ints_equal(limits, x->shape.dims) && ints_all_equal(strides, 1))
    return x;
  return build(b, (Draft){OP_SLICE, NODES(x),
                          ATTRS({ATTR_STARTS, .ints = starts}, {ATTR_LIMITS, .ints = limits},
                                {ATTR_STRIDES, .ints = strides})});
}

Node *build_slice_axis(Builder *b, Node *x, int64_t axis, int64_t start, int64_t limit) {
  if (axis < 0 || axis >= node_rank(x))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "slice: expected an axis of %s, found %" PRId64, shape_text(b->arena, x->shape), axis);
  Ints starts = ints_filled(b->arena, node_rank(x), 0), limits = ints_copy(b->arena, x->shape.dims);
  starts.at[axis] = start;
  limits.at[axis] = limit;
  return build_slice(b, x, starts, limits, NO_INTS);
}

Node *build_dynamic_slice(Builder *b, Node *x, Nodes starts, Ints sizes) {
  return build(b, (Draft){OP_DYNAMIC_SLICE, nodes_join(b->arena, NODES(x), starts),
                          ATTRS({ATTR_SIZES, .ints = sizes})});
}

Node *build_update_slice(Builder *b, Node *x, Node *update, Nodes starts) {
  return build(b, (Draft){OP_UPDATE_SLICE, nodes_join(b->arena, NODES(x, update), starts)});
}

Node *build_pad(Builder *b, Node *x, Node *padding, Ints low, Ints high, Ints interior) {
  if (ints_all_equal(low, 0) && ints_all_equal(high, 0) && ints_all_equal(interior, 0)) return x;
  return build(b, (Draft){OP_PAD, NODES(x, padding),
                          ATTRS({ATTR_PAD_LOW, .ints = low}, {ATTR_PAD_HIGH, .ints = high},
                                {ATTR_PAD_INTERIOR, .ints = interior})});
}

Node *build_concatenate(Builder *b, Nodes pieces, int64_t axis) {
  if (pieces.count == 1) return pieces.at[0];
  return build(b, (Draft){OP_CONCATENATE, pieces, ATTRS({ATTR_AXIS, .integer = axis})});
}

Node *build_windows(Builder *b, Node *x, Ints axes, Ints sizes, Ints strides, Ints dilations) {
  if (!axes.count) return x;
  return build(b, (Draft){OP_WINDOWS, NODES(x),
                          ATTRS({ATTR_AXES, .ints = axes}, {ATTR_SIZES, .ints = sizes},
                                {ATTR_STRIDES, .ints = strides},
                                {ATTR_WINDOW_DILATIONS, .ints = dilations})});
}

Node *build_repeat(Builder *b, Node *x, Ints dims) {
  return build_broadcast(b, x, dims, ints_range(b->arena, dims.count - node_rank(x), dims.count));
}

Node *build_stack(Builder *b, Nodes pieces, int64_t axis) {
  Ints old = pieces.at[0]->shape.dims;
  Ints dims = ints_filled(b->arena, old.count + 1, 1);
  for (int i = 0; i < old.count; i++) dims.at[i + (i >= axis)] = old.at[i];
  Nodes slabs = {0};
  EACH (piece, pieces) PUSH(b->arena, &slabs, build_reshape(b, *piece, dims));
  return build_concatenate(b, slabs, axis);
}

Node *build_pick(Builder *b, Node *x, int64_t axis, int64_t index) {
  Ints others = ints_complement(b->arena, INTS(axis), node_rank(x));
  return build_reshape(b, build_slice_axis(b, x, axis, index, index + 1),
                       ints_pick(b->arena, x->shape.dims, others));
}

Node *build_move_axis(Builder *b, Node *x, int64_t from, int64_t to) {
  Ints others = ints_complement(b->arena, INTS(from), node_rank(x));
  Ints order = ints_filled(b->arena, node_rank(x), from);
  for (int i = 0; i < others.count; i++) order.at[i + (i >= to)] = others.at[i];
  return build_transpose(b, x, order);
}

Node *build_take(Builder *b, Node *x, Node *positions, int64_t axis) {
  int rank = node_rank(x);
  Ints others = ints_complement(b->arena, INTS(axis), rank);
  Attrs attrs =
      ATTRS({ATTR_COLLAPSED_AXES, .ints = INTS(axis)}, {ATTR_INDEX_MAP, .ints = INTS(axis)},
            {ATTR_OPERAND_BATCH, .ints = others}, {ATTR_INDICES_BATCH, .ints = others},
            {ATTR_INDEX_VECTOR_AXIS, .integer = rank},
            {ATTR_SIZES, .ints = ints_filled(b->arena, rank, 1)});
  return build(b, (Draft){OP_GATHER, NODES(x, positions), attrs});
}

Function *build_combiner(const Builder *outer, Op op, Dtype dtype) {
  Builder b = builder_begin_region(outer, op_name(op));
  Node *x = build_parameter(&b, (Shape){dtype});
  Node *y = build_parameter(&b, (Shape){dtype});
  return builder_finish(&b, NODES(build_binary(&b, op, x, y)));
}

// The highest or lowest value of a type. Complex numbers are ordered by their parts.
static Node *build_extreme(Builder *b, Dtype dtype, bool highest) {
  Shape scalar = {dtype};
  if (dtype_kind(dtype) == KIND_SIGNED) {
    int64_t largest = INT64_MAX >> (64 - dtype_bits(dtype));
    return build_full_int(b, scalar, highest ? largest : ~largest);
  }
  Dtype real = dtype_real(dtype);
  if (!dtype_is_float(real)) return build_full_int(b, scalar, highest ? -1 : 0);
  const DtypeInfo *format = &dtype_table[real];
  double value = format->specials == SPECIALS_IEEE ? INFINITY : dtype_largest(real);
  if (!highest) value = format->specials == SPECIALS_SCALE ? ldexp(1, -format->bias) : -value;
  Element element;
  for (int at = 0; at < dtype_bytes(dtype); at += dtype_bytes(real))
    element_from_double(real, value, element.bytes + at);
  return build_constant(b, scalar, &element);
}

static Node *build_negative_zero(Builder *b, Dtype dtype) {
  Element element;
  for (int at = 0; at < dtype_bytes(dtype); at += dtype_bytes(dtype_real(dtype)))
    element_from_double(dtype_real(dtype), -0.0, element.bytes + at);
  return build_constant(b, (Shape){dtype}, &element);
}

Node *build_identity(Builder *b, Op op, Dtype dtype) {
  assert(op_has(op, TRAIT_MONOID));
  switch (op) {
  case OP_ADD: return build_negative_zero(b, dtype);
  case OP_MAXIMUM: return build_extreme(b, dtype, false);
  case OP_MINIMUM: return build_extreme(b, dtype, true);
  case OP_MULTIPLY: return build_full_int(b, (Shape){dtype}, 1);
  case OP_AND: return build_full_int(b, (Shape){dtype}, -1);
  default: return build_full_int(b, (Shape){dtype}, 0);
  }
}

Node *build_reduce(Builder *b, Op op, Node *x, Ints axes) {
  if (!axes.count) return x;
  Dtype dtype = x->shape.dtype;
  Node *start = op == OP_ADD ? build_full_int(b, (Shape){dtype}, 0) : build_identity(b, op, dtype);
  return build(b, (Draft){OP_REDUCE, NODES(x, start), ATTRS({ATTR_AXES, .ints = axes}),
                          FUNCTIONS(build_combiner(b, op, dtype))});
}
