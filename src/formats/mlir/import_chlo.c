// CHLO's conveniences, built from the graph's ops.
#include "formats/mlir/importer.h"

#include <math.h>

// An operand of lower rank lines up with the result's last axes, unless the op says otherwise.
Nodes import_broadcasting(Import *im) {
  Ints dims = import_result(im).dims;
  const MlirAttr *stated = import_attr(im, "broadcast_dimensions");
  EACH (operand, im->operands) {
    int rank = node_rank(*operand);
    Ints axes = stated && rank < dims.count ? import_ints(im, "broadcast_dimensions", stated)
                                            : ints_range(im->arena, dims.count - rank, dims.count);
    *operand = build_broadcast(im->b, *operand, dims, axes);
  }
  return import_plain(im);
}

Nodes import_constant_like(Import *im) {
  Shape shape = {import_result(im).dtype, import_operand(im, 0, 1)->shape.dims};
  if (import_required(im, "value")->kind == MLIR_INTEGER)
    return import_value(im, build_full_int(im->b, shape, import_int(im, "value", 0)));
  return import_value(im, build_full(im->b, shape, import_real(im, "value", 0)));
}

Nodes import_conjugate(Import *im) {
  Builder *b = im->b;
  Node *z = import_operand(im, 0, 1);
  if (!dtype_is_complex(z->shape.dtype)) return im->operands;
  Node *real = build_unary(b, OP_REAL, z);
  Node *imaginary = build_unary(b, OP_NEGATE, build_unary(b, OP_IMAG, z));
  return import_value(im, build_binary(b, OP_COMPLEX, real, imaginary));
}

// (x + iy)^2 has the real part (x - y)(x + y), which neither cancels nor overflows early, and is
// zero when x and y are equally large even if their sum overflows.
Nodes import_square(Import *im) {
  Builder *b = im->b;
  Node *z = import_operand(im, 0, 1);
  if (!dtype_is_complex(z->shape.dtype))
    return import_value(im, build_binary(b, OP_MULTIPLY, z, z));
  Node *x = build_unary(b, OP_REAL, z), *y = build_unary(b, OP_IMAG, z);
  Node *difference = build_binary(b, OP_SUBTRACT, x, y), *sum = build_binary(b, OP_ADD, x, y);
  Node *x_size = build_unary(b, OP_ABS, x), *y_size = build_unary(b, OP_ABS, y);
  Node *is_finite = build_unary(b, OP_IS_FINITE, x);
  Node *is_zero = build_binary(b, OP_AND, is_finite, build_compare(b, COMPARE_EQ, x_size, y_size));
  Node *zero = build_full(b, x->shape, 0);
  Node *real = build_select(b, is_zero, zero, build_binary(b, OP_MULTIPLY, difference, sum));
  Node *half = build_binary(b, OP_MULTIPLY, x, y);
  return import_value(im, build_binary(b, OP_COMPLEX, real, build_binary(b, OP_ADD, half, half)));
}

static Nodes compare_with_infinity(Import *im, Node *x, double infinity) {
  if (!dtype_is_float(x->shape.dtype))
    import_fail(im, SY_INVALID_ARGUMENT, "expected floats, found %s",
                shape_text(im->arena, x->shape));
  if (dtype_table[x->shape.dtype].specials != SPECIALS_IEEE)
    return import_value(im, build_full_int(im->b, (Shape){DTYPE_PRED, x->shape.dims}, 0));
  return import_value(im,
                      build_compare(im->b, COMPARE_EQ, x, build_full(im->b, x->shape, infinity)));
}

Nodes import_is_inf(Import *im) {
  return compare_with_infinity(im, build_unary(im->b, OP_ABS, import_operand(im, 0, 1)), INFINITY);
}

Nodes import_is_positive_inf(Import *im) {
  return compare_with_infinity(im, import_operand(im, 0, 1), INFINITY);
}

Nodes import_is_negative_inf(Import *im) {
  return compare_with_infinity(im, import_operand(im, 0, 1), -INFINITY);
}

Nodes import_exp2(Import *im) {
  Node *x = import_operand(im, 0, 1);
  return import_value(im, build_binary(im->b, OP_POWER, build_full(im->b, x->shape, 2), x));
}

static Node *build_log2(Builder *b, Node *x) {
  return build_binary(b, OP_DIVIDE, build_unary(b, OP_LOG, x), build_full(b, x->shape, M_LN2));
}

// The logarithm of a power of two is exact.
Nodes import_log2(Import *im) {
  Builder *b = im->b;
  Node *x = import_operand(im, 0, 1);
  if (!dtype_is_float(x->shape.dtype)) return import_value(im, build_log2(b, x));
  Dtype wide = x->shape.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
  Node *widened = build_convert(b, x, wide), *log = build_log2(b, widened);
  Node *bits = build_bitcast(b, widened, dtype_of(KIND_UNSIGNED, dtype_bits(wide)));
  Node *mask = build_full_int(b, bits->shape, (1LL << dtype_table[wide].mantissa_bits) - 1);
  Node *is_power = build_compare(b, COMPARE_EQ, build_binary(b, OP_AND, bits, mask),
                                 build_full_int(b, bits->shape, 0));
  log = build_select(b, is_power, build_unary(b, OP_ROUND_EVEN, log), log);
  return import_value(im, build_convert(b, log, x->shape.dtype));
}

// jaxlib's own kernel, unlike CHLO's op, is infinite at zero.
Nodes import_signed_digamma(Import *im) {
  Builder *b = im->b;
  Node *x = import_operand(im, 0, 1);
  Node *is_zero = build_compare(b, COMPARE_EQ, x, build_full(b, x->shape, 0));
  Node *pole = build_binary(b, OP_DIVIDE, build_full(b, x->shape, -1), x);
  return import_value(im, build_select(b, is_zero, pole, build_unary(b, OP_DIGAMMA, x)));
}
