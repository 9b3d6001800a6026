// Identities of elementwise ops.
#include "passes/rules.h"

#include <math.h>

// The value of a real constant that is the same everywhere; otherwise NaN, which equals nothing.
static double splat_value(const Node *node) {
  const void *element = dtype_is_complex(node->shape.dtype) ? NULL : node_splat(node);
  return element ? element_to_double(node->shape.dtype, element) : NAN;
}

static bool is_exact(const Node *node) {
  return dtype_is_integer(node->shape.dtype) || node->shape.dtype == DTYPE_PRED;
}

static bool is_all_ones(const Node *node) {
  const void *element = node_splat(node);
  uint64_t mask = UINT64_MAX >> (64 - dtype_bits(node->shape.dtype));
  return element && ((uint64_t)element_to_int(node->shape.dtype, element) & mask) == mask;
}

// Whether op(x, y) is x for every x.
static bool is_neutral(Op op, const Node *y) {
  double value = splat_value(y);
  switch (op) {
  case OP_ADD: return value == 0 && (is_exact(y) || signbit(value));
  case OP_SUBTRACT: return value == 0 && !signbit(value);
  case OP_MULTIPLY:
  case OP_DIVIDE:
  case OP_POWER: return value == 1;
  case OP_MAXIMUM: return value == -INFINITY;
  case OP_MINIMUM: return value == INFINITY;
  case OP_AND: return is_all_ones(y);
  case OP_OR:
  case OP_XOR:
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT:
  case OP_SHIFT_SIGNED: return value == 0;
  default: return false;
  }
}

// Whether op(x, y) is y for every x.
static bool is_absorbing(Op op, const Node *y) {
  if (op == OP_OR) return is_all_ones(y);
  return (op == OP_AND || op == OP_MULTIPLY) && is_exact(y) && splat_value(y) == 0;
}

static Node *simplify_binary(Op op, Node *x, Node *y) {
  if (is_neutral(op, y)) return x;
  if (!op_has(op, TRAIT_MONOID)) return NULL;
  if (is_neutral(op, x) || is_absorbing(op, y)) return y;
  if (is_absorbing(op, x)) return x;
  bool is_idempotent = op == OP_MAXIMUM || op == OP_MINIMUM || op == OP_AND || op == OP_OR;
  return is_idempotent && x == y ? x : NULL;
}

// A power of two has an exact reciprocal, if both are normal numbers.
static Node *simplify_divide(Builder *b, Node *x, const Node *y) {
  double divisor = splat_value(y);
  const DtypeInfo *format = &dtype_table[x->shape.dtype];
  int exponent;
  if (format->specials != SPECIALS_IEEE || fabs(frexp(divisor, &exponent)) != 0.5) return NULL;
  if (exponent - 1 <= -format->bias || exponent - 1 >= format->bias) return NULL;
  return build_binary(b, OP_MULTIPLY, x, build_full(b, x->shape, 1 / divisor));
}

// x to the power of -3/2, in one division. With the factor, the divisor leaves the normal range
// only where the result does.
static Node *build_inverse_cube_of_root(Builder *b, Node *x) {
  Node *factor = build_full(b, x->shape, 4);
  Node *root = build_binary(b, OP_MULTIPLY, build_unary(b, OP_SQRT, x), factor);
  return build_binary(b, OP_DIVIDE, factor, build_binary(b, OP_MULTIPLY, root, x));
}

// x to the power of 1/2, 3/2 or their negatives. Unlike a root, pow takes -0 and -infinity for
// their absolute values.
static Node *build_half_power(Builder *b, Node *x, double exponent) {
  Node *power = exponent < -1 ? build_inverse_cube_of_root(b, x)
                              : build_unary(b, exponent > 0 ? OP_SQRT : OP_RSQRT, x);
  if (exponent > 1) power = build_binary(b, OP_MULTIPLY, power, x);
  Node *is_lowest = build_compare(b, COMPARE_EQ, x, build_full(b, x->shape, -INFINITY));
  Node *limit = build_full(b, x->shape, exponent > 0 ? INFINITY : 0);
  return build_select(b, is_lowest, limit, build_unary(b, OP_ABS, power));
}

static Node *simplify_power(Builder *b, Node *x, const Node *y) {
  double exponent = splat_value(y);
  Dtype dtype = x->shape.dtype;
  if (exponent == 0) return build_full(b, x->shape, 1);
  if (exponent == 2) return build_binary(b, OP_MULTIPLY, x, x);
  if (exponent == -1 && dtype_is_float(dtype))
    return build_binary(b, OP_DIVIDE, build_full(b, x->shape, 1), x);
  // The rest round twice, which narrow floats cannot afford.
  if (dtype != DTYPE_F32 && dtype != DTYPE_F64) return NULL;
  if (exponent == 3) return build_binary(b, OP_MULTIPLY, build_binary(b, OP_MULTIPLY, x, x), x);
  return fabs(exponent) == 0.5 || fabs(exponent) == 1.5 ? build_half_power(b, x, exponent) : NULL;
}

// Whether converting from `to` gives what converting from `from` would. An integer that has become
// a float would saturate where it used to wrap.
static bool is_transparent(Dtype from, Dtype to) {
  const DtypeInfo *narrow = &dtype_table[from], *wide = &dtype_table[to];
  if (from == DTYPE_PRED) return dtype_is_integer(to) || wide->specials == SPECIALS_IEEE;
  if (dtype_is_integer(from))
    return wide->bits > narrow->bits && (wide->kind == KIND_SIGNED || wide->kind == narrow->kind);
  return narrow->specials == SPECIALS_IEEE && wide->specials == SPECIALS_IEEE &&
         wide->exponent_bits >= narrow->exponent_bits &&
         wide->mantissa_bits >= narrow->mantissa_bits;
}

static Node *simplify_convert(Builder *b, Node *x, Dtype dtype) {
  if (x->shape.dtype == dtype) return x;
  if (x->op != OP_CONVERT) return NULL;
  Node *source = node_operand(x, 0);
  return is_transparent(source->shape.dtype, x->shape.dtype) ? build_convert(b, source, dtype)
                                                             : NULL;
}

static Node *simplify_select(Builder *b, Node *condition, Node *if_true, Node *if_false) {
  double known = splat_value(condition);
  if (known == 1 || if_true == if_false) return if_true;
  if (known == 0) return if_false;
  if (condition->op != OP_NOT) return NULL;
  return build_select(b, node_operand(condition, 0), if_false, if_true);
}

static Node *simplify_unary(Builder *b, const Node *draft, Node *x) {
  switch (draft->op) {
  case OP_CONVERT: return simplify_convert(b, x, draft->shape.dtype);
  case OP_BITCAST:
    if (x->shape.dtype == draft->shape.dtype) return x;
    if (x->op != OP_BITCAST) return NULL;
    return shape_equal(node_operand(x, 0)->shape, draft->shape) ? node_operand(x, 0) : NULL;
  case OP_NOT:
  case OP_NEGATE: return x->op == draft->op ? node_operand(x, 0) : NULL;
  case OP_REAL:
    if (dtype_is_float(x->shape.dtype)) return x;
    return x->op == OP_COMPLEX ? node_operand(x, 0) : NULL;
  case OP_IMAG: return x->op == OP_COMPLEX ? node_operand(x, 1) : NULL;
  default: return NULL;
  }
}

Node *simplify_arithmetic(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  if (draft->operands.count == 1) return simplify_unary(b, draft, x);
  Node *y = node_operand(draft, 1);
  if (draft->op == OP_SELECT) return simplify_select(b, x, y, node_operand(draft, 2));
  Node *simpler = simplify_binary(draft->op, x, y);
  if (!simpler && draft->op == OP_DIVIDE) return simplify_divide(b, x, y);
  if (!simpler && draft->op == OP_POWER) return simplify_power(b, x, y);
  return simpler;
}
