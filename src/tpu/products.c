#include "tpu/products.h"

#include "tpu/lower.h"
#include "tpu/tiles.h"
#include "tpu/tuning.h"

#include <math.h>

enum { SCOPED_VMEM_BYTES = 32 << 20 }; // The compiler's default limit on v6e.

static double extent(const Node *node, Ints axes) {
  double product = 1;
  EACH (axis, axes) product *= (double)node->shape.dims.at[*axis];
  return product;
}

Product dot_sizes(const Node *node) {
  const Node *lhs = node_operand(node, 0), *rhs = node_operand(node, 1);
  Product p = {extent(lhs, node_ints(node, ATTR_LHS_BATCH)),
               .k = extent(lhs, node_ints(node, ATTR_LHS_CONTRACTING))};
  p.m = (double)node_elements(lhs) / (p.batch * p.k);
  p.n = (double)node_elements(rhs) / (p.batch * p.k * extent(rhs, node_ints(node, ATTR_RHS_GROUP)));
  return p;
}

// Windows meet the zeros of a dilated input, but the compiler skips those products.
static Product convolution_sizes(const Node *node) {
  const Node *kernel = node_operand(node, 1);
  double features = (double)kernel->shape.dims.at[node_ints(node, ATTR_KERNEL_AXES).at[0]];
  double groups = (double)(node_int(node, ATTR_FEATURE_GROUPS) * node_int(node, ATTR_BATCH_GROUPS));
  double taps = (double)node_elements(kernel) / features;
  EACH (dilation, node_ints(node, ATTR_BASE_DILATIONS)) taps /= (double)*dilation;
  return (Product){groups, (double)node_elements(node) / features, ceil(taps), features / groups};
}

static int pass_count(const Node *node, Dtype dtype) {
  enum { HIGHEST_PASSES = 6, COMPLEX_PRODUCTS = 4 };
  if (dtype_is_integer(dtype)) return dtype_bytes(dtype) * (dtype_bytes(dtype) + 1) / 2;
  if (dtype == DTYPE_F64) return 3 * HIGHEST_PASSES; // As pairs of f32.
  return matrix_passes(node) * (dtype_is_complex(dtype) ? COMPLEX_PRODUCTS : 1);
}

Product product_of(const Chip *chip, const Node *node) {
  Product p = node->op == OP_CONVOLUTION ? convolution_sizes(node) : dot_sizes(node);
  Dtype lhs = node_operand(node, 0)->shape.dtype, rhs = node_operand(node, 1)->shape.dtype;
  p.passes = pass_count(node, dtype_bits(lhs) > dtype_bits(rhs) ? lhs : rhs);
  p.rate = fmin(chip_matrix_rate(chip, lhs), chip_matrix_rate(chip, rhs));
  if (p.rate == 0) p.rate = chip->bf16_rate;
  return p;
}

static double padded(double length, int tile) { return ceil(length / tile) * tile; }

// One operand stands in the unit, a square at a time, while the other's rows stream past.
double product_padded_flops(const Chip *chip, Product p) {
  int side = chip->matrix_side;
  double face =
      fmin(padded(p.m, TILE_ROWS) * padded(p.n, side), padded(p.n, TILE_ROWS) * padded(p.m, side));
  return 2 * p.batch * face * padded(p.k, side);
}

double product_streaming_share(const Chip *chip, Product p) {
  double side = chip->matrix_side;
  double squares = p.batch * ceil(p.k / side) * ceil(fmin(p.m, p.n) / side);
  double rows = product_padded_flops(chip, p) / (2 * side * side);
  return rows / (rows + squares * side * EXPOSED_LOAD_SHARE);
}

int64_t kernel_vmem_bytes(const Chip *chip) { return min64(chip->vmem_bytes, SCOPED_VMEM_BYTES); }

// Half of the VMEM holds the smaller operand whole, or else a square of f32 sums.
double product_rereads(const Chip *chip, Product p, int operand) {
  double room = (double)kernel_vmem_bytes(chip) / 2;
  if (p.k * fmin(p.m, p.n) * dtype_bytes(DTYPE_BF16) <= room) return 1;
  return ceil((operand ? p.m : p.n) / sqrt(room / dtype_bytes(DTYPE_F32)));
}
