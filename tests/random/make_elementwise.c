#include "generator.h"

static Value product(Node *node, Value x, Value y) {
  double error = x.bound * y.error + y.bound * x.error + x.error * y.error;
  return rounded((Value){node, x.bound * y.bound, error, x.is_whole && y.is_whole}, 2);
}

static Value sum(Node *node, Value x, Value y) {
  return rounded((Value){node, x.bound + y.bound, x.error + y.error, x.is_whole && y.is_whole}, 1);
}

Value make_arithmetic(Maker *m, Value x) {
  if (dtype_in(x) == DTYPE_PRED) x = converted(m, x, any_dtype(m));
  Dtype dtype = dtype_in(x);
  Op op = ONE_OF(Op, OP_ADD, OP_MULTIPLY, OP_SUBTRACT);
  if (dtype == DTYPE_PRED) return x;
  int factors = op == OP_MULTIPLY ? 2 : 1;
  x = summable(m, x, dtype, 2, factors);
  Value y = summable(m, value_of(m, x.node->shape), dtype, 2, factors);
  Node *node =
      one_in(2) ? build_binary(&m->b, op, y.node, x.node) : build_binary(&m->b, op, x.node, y.node);
  return op == OP_MULTIPLY ? product(node, x, y) : sum(node, x, y);
}

static Value make_integer_op(Maker *m, Value x) {
  Op op = ONE_OF(Op, OP_AND, OP_OR, OP_XOR, OP_NOT, OP_MAXIMUM, OP_MINIMUM);
  if (dtype_in(x) != DTYPE_PRED && !one_in(3))
    op = ONE_OF(Op, OP_NEGATE, OP_DIVIDE, OP_REMAINDER, OP_SHIFT_LEFT, OP_SHIFT_RIGHT,
                OP_SHIFT_SIGNED, OP_CLZ, OP_POPCNT, OP_POWER, OP_MULHI, OP_ABS, OP_SIGN);
  if ((op == OP_ABS || op == OP_SIGN) && dtype_kind(dtype_in(x)) != KIND_SIGNED) op = OP_NEGATE;
  if (op_table[op].operand_count == 1) return opaque(build_unary(&m->b, op, x.node));
  Node *y = one_in(3) && dtype_in(x) != DTYPE_PRED
                ? build_full_int(&m->b, x.node->shape, between(-4, 33))
                : value_of(m, x.node->shape).node;
  return opaque(build_binary(&m->b, op, x.node, y));
}

// Those that jump.
static Value make_step(Maker *m, Value x) {
  Builder *b = &m->b;
  x = exact(m, x);
  Op op = ONE_OF(Op, OP_FLOOR, OP_CEIL, OP_ROUND_EVEN, OP_ROUND_AWAY, OP_SIGN, OP_IS_FINITE,
                 OP_REMAINDER, OP_REDUCE_PRECISION);
  if (op == OP_REMAINDER)
    return opaque(build_binary(b, op, x.node, exact_value_of(m, x.node->shape).node));
  if (op == OP_REDUCE_PRECISION) {
    int64_t exponent = between(2, 8), mantissa = between(1, 10);
    return opaque(build(b, (Draft){op, NODES(x.node),
                                   ATTRS({ATTR_EXPONENT_BITS, .integer = exponent},
                                         {ATTR_MANTISSA_BITS, .integer = mantissa})}));
  }
  Node *node = build_unary(b, op, x.node);
  bool stays_whole = op != OP_IS_FINITE && x.bound + 1 <= whole_limit(dtype_in(x));
  return stays_whole ? (Value){node, x.bound + 1, 0, true} : opaque(node);
}

// Ops that round nothing.
Value make_exact_op(Maker *m, Value x) {
  Builder *b = &m->b;
  if (!is_inexact(dtype_in(x))) return make_integer_op(m, x);
  if (one_in(8)) return moved(build_unary(b, OP_NEGATE, x.node), x);
  x = as_real(m, x);
  if (one_in(3)) return make_step(m, x);
  if (one_in(4)) return moved(build_unary(b, OP_ABS, x.node), x);
  Value y = value_of(m, x.node->shape);
  if (!one_in(4))
    return taken_from(build_binary(b, one_in(2) ? OP_MINIMUM : OP_MAXIMUM, x.node, y.node), x, y);
  Value z = value_of(m, one_in(2) ? (Shape){dtype_in(x)} : x.node->shape);
  Node *clamped = build(b, (Draft){OP_CLAMP, NODES(y.node, x.node, z.node)});
  return taken_from(clamped, taken_from(clamped, x, y), z);
}

static Node *any_condition(Maker *m, Value x) {
  Shape shape = {dtype_in(x), one_in(8) ? NO_INTS : dims_of(x)};
  Value left = shape.dims.count && x.error == 0 ? x : exact_value_of(m, shape);
  Value right = exact_value_of(m, shape);
  Direction direction = (Direction)below(dtype_is_complex(shape.dtype) ? 2 : COMPARE_LT + 1);
  bool is_total = dtype_is_float(shape.dtype) && one_in(8);
  if (is_total) {
    left = ordered(m, left);
    right = ordered(m, right);
  }
  return build(&m->b, (Draft){OP_COMPARE, NODES(left.node, right.node),
                              ATTRS({ATTR_DIRECTION, .integer = direction},
                                    {ATTR_TOTAL_ORDER, .integer = is_total})});
}

Value make_select(Maker *m, Value x) {
  Node *condition = any_condition(m, x);
  if (one_in(5)) return opaque(condition);
  if (one_in(4)) condition = build_unary(&m->b, OP_NOT, condition);
  Value y = value_of(m, x.node->shape);
  return taken_from(build_select(&m->b, condition, x.node, y.node), x, y);
}

Value make_convert(Maker *m, Value x) {
  Dtype back = dtype_in(x), other = (Dtype)between(DTYPE_PRED, DTYPE_C128);
  if (!one_in(3)) return converted(m, x, any_dtype(m));
  if (other != DTYPE_F8E8M0FNU) return converted(m, converted(m, x, other), back);
  // It has no zero and no sign, so it is only passed through.
  Node *scale = build_convert(&m->b, whole(m, as_wide_float(m, x), 64).node, other);
  return opaque(build_convert(&m->b, scale, DTYPE_F32));
}

Value make_bitcast(Maker *m, Value x) {
  x = ordered(m, x);
  Dtype to = dtype_of(one_in(2) ? KIND_UNSIGNED : KIND_SIGNED, 8 << below(4));
  int bits = dtype_bits(dtype_in(x)), rank = node_rank(x.node);
  if (bits < 8) return x;
  if (dtype_bits(to) > bits && (!rank || dims_of(x).at[rank - 1] * bits != dtype_bits(to)))
    to = dtype_of(dtype_kind(to), bits);
  Node *integers = build_bitcast(&m->b, x.node, to);
  return one_in(3) ? moved(build_bitcast(&m->b, integers, dtype_in(x)), x) : opaque(integers);
}

// On its domain, a function is no larger than `bound` and no steeper than `slope`.
typedef struct {
  Op op;
  double low, high, bound, slope;
} Smooth;

// clang-format off
static const Smooth smooth_functions[] = {
  {OP_TANH, -8, 8, 1, 1},      {OP_EXP, -8, 2, 7.5, 7.5},  {OP_LOGISTIC, -8, 8, 1, 1},
  {OP_SQRT, 0.25, 8, 3, 1},    {OP_RSQRT, 0.25, 8, 2, 4},  {OP_LOG, 0.25, 8, 2.1, 4},
  {OP_SIN, -8, 8, 1, 1},       {OP_COS, -8, 8, 1, 1},      {OP_TAN, -1, 1, 1.6, 3.5},
  {OP_EXPM1, -8, 2, 7.5, 7.5}, {OP_LOG1P, -0.5, 8, 2.2, 2}, {OP_CBRT, 0.25, 8, 2, 1},
  {OP_ERF, -8, 8, 1, 1.2},     {OP_ERFC, -8, 8, 2, 1.2},   {OP_ERF_INV, -0.75, 0.75, 1, 2},
  {OP_SINH, -2, 2, 4, 4},      {OP_COSH, -2, 2, 4, 4},     {OP_ATAN, -8, 8, 1.6, 1},
  {OP_ASIN, -0.75, 0.75, 1, 2}, {OP_ACOS, -0.75, 0.75, 2.5, 2}, {OP_ATANH, -0.75, 0.75, 1, 2.5},
  {OP_ASINH, -8, 8, 3, 1},     {OP_ACOSH, 1.5, 8, 3, 1},   {OP_LGAMMA, 0.5, 4, 4, 2},
  {OP_DIGAMMA, 0.5, 8, 4, 5},  {OP_BESSEL_I1E, -8, 8, 1, 1},
};
// clang-format on

// More than the error of any of our functions, or of XLA's.
static double function_roundings(Dtype dtype) { return dtype_bits(dtype) >= 32 ? 160 : 4; }

static Value within(Maker *m, Value x, double low, double high) {
  x = bounded(m, x, 1e6);
  if (m->style->is_unruly) return x;
  if (-x.bound < low) x.node = apply_number(m, OP_MAXIMUM, x.node, low);
  if (x.bound > high) x.node = apply_number(m, OP_MINIMUM, x.node, high);
  return (Value){x.node, fmax(-low, high), x.error};
}

static Value as_computed_float(Maker *m, Value x) {
  x = as_float(m, x);
  return dtype_bits(dtype_in(x)) < 16 && !m->style->is_unruly ? as_wide_float(m, x) : x;
}

Value make_smooth(Maker *m, Value x) {
  Smooth f = smooth_functions[below(one_in(2) ? COUNT_OF(smooth_functions) : 6)];
  x = within(m, as_computed_float(m, x), f.low, f.high);
  Value y = {build_unary(&m->b, f.op, x.node), f.bound, x.error * f.slope};
  return rounded(y, function_roundings(dtype_in(x)));
}

// Functions of two, of which the second is from 1 to 4.
Value make_quotient(Maker *m, Value x) {
  Op op = ONE_OF(Op, OP_DIVIDE, OP_DIVIDE, OP_DIVIDE, OP_ATAN2, OP_POWER);
  x = within(m, as_computed_float(m, x), op == OP_POWER ? 0.5 : -8, op == OP_POWER ? 1.5 : 8);
  Value y = within(m, value_of(m, x.node->shape), 1, 4);
  Value z = {build_binary(&m->b, op, x.node, y.node), 8, 16 * (x.error + y.error)};
  return rounded(z, op == OP_DIVIDE ? 4 : function_roundings(dtype_in(x)));
}

Value make_complex(Maker *m, Value x) {
  if (dtype_is_complex(dtype_in(x))) {
    x = bounded(m, x, 3);
    Op op = ONE_OF(Op, OP_ABS, OP_EXP, OP_SIN);
    double size = op == OP_ABS ? x.bound : 2 * exp(x.bound);
    return rounded((Value){build_unary(&m->b, op, x.node), size, x.error * (size + 1)}, 32);
  }
  x = bounded(m, as_wide_float(m, x), 1e6);
  Value y = bounded(m, value_of(m, x.node->shape), 1e6);
  return (Value){build_binary(&m->b, OP_COMPLEX, x.node, y.node), x.bound + y.bound,
                 x.error + y.error, x.is_whole && y.is_whole};
}

Value make_map(Maker *m, Value x) {
  Value y = value_of(m, x.node->shape), z = {0};
  Maker inner = {builder_begin_region(&m->b, "element"), m->style, .nesting = m->nesting + 1};
  Shape scalar = {dtype_in(x)};
  PUSH(m->b.arena, &inner.values, moved(build_parameter(&inner.b, scalar), x));
  PUSH(m->b.arena, &inner.values, moved(build_parameter(&inner.b, scalar), y));
  for (int i = 0; i < 2; i++) {
    Make *make = ONE_OF(Make *, make_arithmetic, make_select, make_exact_op);
    z = make(&inner, inner.values.at[inner.values.count - 1]);
    if (isinf(z.error)) return x;
    PUSH(m->b.arena, &inner.values, z);
  }
  Attrs attrs = ATTRS({ATTR_AXES, .ints = ints_range(m->b.arena, 0, node_rank(x.node))});
  Function *function = builder_finish(&inner.b, NODES(z.node));
  return moved(build(&m->b, (Draft){OP_MAP, NODES(x.node, y.node), attrs, FUNCTIONS(function)}), z);
}
