// NumPy's arithmetic, reductions and matrix product.
#include "builder/operation.h"

#include <inttypes.h>

void expect_same_dtype(const Use *use, const Node *x, const Node *y) {
  if (x->shape.dtype != y->shape.dtype)
    misuse(use, "expected operands of one type, found %s and %s; convert one of them",
           shape_of(use, x), shape_of(use, y));
}

Dtype product_dtype(const Use *use) {
  if (!use->asked->dtype) expect_same_dtype(use, operand(use, 0), operand(use, 1));
  return (Dtype)use->asked->dtype;
}

Ints asked_axes(const Use *use, Ints usual) {
  const Node *x = operand(use, 0);
  Ints asked = use->asked->axes.count ? to_ints(use->asked->axes) : usual, axes = {0};
  for (int i = 0; i < asked.count; i++) {
    int64_t axis = asked.at[i] < 0 ? asked.at[i] + node_rank(x) : asked.at[i];
    if (axis < 0 || axis >= node_rank(x) || ints_contain(axes, axis))
      misuse(use, "expected distinct axes of %s, found [%s]", shape_of(use, x),
             ints_text(use->arena, asked));
    PUSH(use->arena, &axes, axis);
  }
  return axes;
}

static Ints joint_dims(const Use *use, Ints a, Ints b) {
  Ints shorter = a.count < b.count ? a : b;
  Ints joint = ints_copy(use->arena, a.count < b.count ? b : a);
  for (int i = 0; i < shorter.count; i++) {
    int64_t *dim = &joint.at[joint.count - shorter.count + i];
    if (*dim == 1) *dim = shorter.at[i];
    if (shorter.at[i] != 1 && shorter.at[i] != *dim)
      misuse(use, "cannot broadcast [%s] and [%s] together", ints_text(use->arena, a),
             ints_text(use->arena, b));
  }
  return joint;
}

Node *stretch(const Use *use, Node *x, Ints dims) {
  if (!ints_equal(joint_dims(use, x->shape.dims, dims), dims))
    misuse(use, "cannot broadcast %s to [%s]", shape_of(use, x), ints_text(use->arena, dims));
  return build_broadcast(use->b, x, dims,
                         ints_range(use->arena, dims.count - node_rank(x), dims.count));
}

Node *with_number(Builder *b, Op op, Node *x, double value) {
  return build_binary(b, op, x, build_full(b, x->shape, value));
}

Node *widen(const Use *use, Node *x) {
  if (!dtype_is_float(x->shape.dtype)) misuse(use, "expected floats, found %s", shape_of(use, x));
  return dtype_bits(x->shape.dtype) < 32 ? build_convert(use->b, x, DTYPE_F32) : x;
}

// The operands from `first_typed` on must have one type.
static Nodes broadcast_operands(const Use *use, int first_typed) {
  Ints dims = NO_INTS;
  EACH (x, use->operands) dims = joint_dims(use, dims, (*x)->shape.dims);
  Nodes stretched = LIST_NEW(use->arena, Nodes, use->operands.count);
  for (int i = 0; i < use->operands.count; i++) {
    if (i > first_typed) expect_same_dtype(use, operand(use, first_typed), operand(use, i));
    stretched.at[i] = stretch(use, operand(use, i), dims);
  }
  return stretched;
}

Node *apply_elementwise(const Use *use) {
  Op op = (Op)use->variant;
  return build(use->b, (Draft){op, broadcast_operands(use, op == OP_SELECT)});
}

Node *apply_compare(const Use *use) {
  Nodes operands = broadcast_operands(use, 0);
  return build_compare(use->b, (Direction)use->variant, operands.at[0], operands.at[1]);
}

Node *apply_convert(const Use *use) {
  return build_convert(use->b, operand(use, 0), (Dtype)use->asked->dtype);
}

Node *apply_transpose(const Use *use) {
  Node *x = operand(use, 0);
  Ints reversed = {0};
  for (int axis = node_rank(x); axis--;) PUSH(use->arena, &reversed, axis);
  return build_transpose(use->b, x, asked_axes(use, reversed));
}

// Ascending.
static Ints reduced_axes(const Use *use) {
  int rank = node_rank(operand(use, 0));
  Ints axes = asked_axes(use, ints_range(use->arena, 0, rank));
  return ints_complement(use->arena, ints_complement(use->arena, axes, rank), rank);
}

static int64_t count_along(Arena *arena, const Node *x, Ints axes) {
  return ints_product(ints_pick(arena, x->shape.dims, axes));
}

static Node *keep_dims(const Use *use, Node *reduced, Ints axes) {
  if (!use->asked->keep_dims) return reduced;
  Ints dims = ints_copy(use->arena, operand(use, 0)->shape.dims);
  EACH (axis, axes) dims.at[*axis] = 1;
  return build_reshape(use->b, reduced, dims);
}

static void expect_elements(const Use *use, Ints axes) {
  if (!count_along(use->arena, operand(use, 0), axes))
    misuse(use, "expected elements to choose among, found none along [%s] of %s",
           ints_text(use->arena, axes), shape_of(use, operand(use, 0)));
}

Node *apply_reduction(const Use *use) {
  Op op = (Op)use->variant;
  Node *x = operand(use, 0);
  Ints axes = reduced_axes(use);
  if (op == OP_MAXIMUM || op == OP_MINIMUM)
    expect_elements(use, axes);
  else if (x->shape.dtype == DTYPE_PRED)
    x = build_convert(use->b, x, DTYPE_S32);
  Node *wide = op == OP_MULTIPLY && dtype_is_float(x->shape.dtype) ? widen(use, x) : x;
  Node *reduced = build_convert(use->b, build_reduce(use->b, op, wide, axes), x->shape.dtype);
  return keep_dims(use, reduced, axes);
}

Node *mean_over(Builder *b, Node *x, Ints axes) {
  double count = (double)count_along(b->arena, x, axes);
  return with_number(b, OP_DIVIDE, build_reduce(b, OP_ADD, x, axes), count);
}

Node *apply_mean(const Use *use) {
  Node *x = operand(use, 0);
  if (!dtype_is_float(dtype_real(x->shape.dtype))) x = build_convert(use->b, x, DTYPE_F32);
  Ints axes = reduced_axes(use);
  Node *mean = mean_over(use->b, dtype_is_float(x->shape.dtype) ? widen(use, x) : x, axes);
  return keep_dims(use, build_convert(use->b, mean, x->shape.dtype), axes);
}

// Of two pairs of a value and its position, the one with the better value, or else the earlier.
static Function *build_chooser(const Builder *outer, Direction better, Dtype dtype) {
  Builder b = builder_begin_region(outer, "choose");
  Node *x = build_parameter(&b, (Shape){dtype}), *i = build_parameter(&b, (Shape){DTYPE_S32});
  Node *y = build_parameter(&b, (Shape){dtype}), *j = build_parameter(&b, (Shape){DTYPE_S32});
  Node *wins = build_compare(&b, better, x, y), *ties = build_compare(&b, COMPARE_EQ, x, y);
  if (dtype_is_float(dtype)) {
    Node *x_is_nan = build_compare(&b, COMPARE_NE, x, x);
    Node *y_is_number = build_compare(&b, COMPARE_EQ, y, y);
    wins = build_binary(&b, OP_OR, wins, build_binary(&b, OP_AND, x_is_nan, y_is_number));
    ties = build_binary(&b, OP_OR, ties, x_is_nan);
  }
  Node *is_earlier = build_binary(&b, OP_AND, ties, build_compare(&b, COMPARE_LT, i, j));
  Node *first = build_binary(&b, OP_OR, wins, is_earlier);
  Node *value = build_select(&b, first, x, y);
  return builder_finish(&b, NODES(value, build_select(&b, first, i, j)));
}

Node *apply_position(const Use *use) {
  Builder *b = use->b;
  Node *x = operand(use, 0);
  Dtype dtype = x->shape.dtype;
  Ints axes = reduced_axes(use), dims = ints_pick(use->arena, x->shape.dims, axes);
  expect_elements(use, axes);
  if (ints_product(dims) > INT32_MAX || dtype_is_complex(dtype))
    misuse(use, "expected real numbers that an s32 can count, found %s", shape_of(use, x));
  Node *positions = build_iota(b, (Shape){DTYPE_S32, INTS(ints_product(dims))}, 0);
  positions = build_broadcast(b, build_reshape(b, positions, dims), x->shape.dims, axes);
  Node *worst = build_identity(b, (Op)use->variant, dtype);
  Node *latest = build_identity(b, OP_MINIMUM, DTYPE_S32);
  Function *chooser = build_chooser(b, use->variant == OP_MAXIMUM ? COMPARE_GT : COMPARE_LT, dtype);
  Nodes best = build_values(b, (Draft){OP_REDUCE, NODES(x, positions, worst, latest),
                                       ATTRS({ATTR_AXES, .ints = axes}), FUNCTIONS(chooser)});
  return keep_dims(use, best.at[1], axes);
}

static Ints batch_dims(const Node *x) {
  return (Ints){x->shape.dims.at, (int)max64(node_rank(x) - 2, 0), 0};
}

static Node *with_batch(const Use *use, Node *x, Ints batch) {
  Ints matrix = {x->shape.dims.at + node_rank(x) - 2, 2, 0};
  return stretch(use, x, ints_join(use->arena, batch, matrix));
}

// Batch axes that only the left operand has are more of its rows, so one matrix is never copied.
Node *apply_matmul(const Use *use) {
  Node *x = operand(use, 0), *y = operand(use, 1);
  Dtype dtype = product_dtype(use);
  if (!node_rank(x) || !node_rank(y)) misuse(use, "expected arrays with axes, found a scalar");
  // The summed axes, counted from the end.
  int x_back = node_rank(x) > 1 && use->asked->transpose_x ? 2 : 1;
  int y_back = node_rank(y) > 1 && !use->asked->transpose_y ? 2 : 1;
  int64_t x_depth = x->shape.dims.at[node_rank(x) - x_back];
  int64_t y_depth = y->shape.dims.at[node_rank(y) - y_back];
  if (x_depth != y_depth)
    misuse(use, "expected equal inner dimensions, found %" PRId64 " in %s and %" PRId64 " in %s",
           x_depth, shape_of(use, x), y_depth, shape_of(use, y));
  Ints batch = NO_INTS;
  if (node_rank(x) > 1 && node_rank(y) > 2) {
    batch = joint_dims(use, batch_dims(x), batch_dims(y));
    x = with_batch(use, x, batch);
    y = with_batch(use, y, batch);
  }
  Ints batch_axes = ints_range(use->arena, 0, batch.count);
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = batch_axes}, {ATTR_RHS_BATCH, .ints = batch_axes},
                      {ATTR_LHS_CONTRACTING, .ints = INTS(node_rank(x) - x_back)},
                      {ATTR_RHS_CONTRACTING, .ints = INTS(node_rank(y) - y_back)});
  return build_typed(use->b, (Draft){OP_DOT, NODES(x, y), attrs}, dtype);
}
