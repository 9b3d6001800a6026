// Dots and convolutions, as the matrix unit sees them.
#pragma once

#include "graph/graph.h"
#include "tpu/chip.h"

// `batch` products of an m x k matrix by a k x n one.
typedef struct {
  double batch, m, k, n;
  int passes;
  double rate; // Peak operations per second, for its types.
} Product;

Product product_of(const Chip *chip, const Node *node);

// Only its sizes. A ragged dot does the work of a plain one with one group.
Product dot_sizes(const Node *node);

static inline double product_flops(Product p) { return 2 * p.batch * p.m * p.k * p.n; }
// A product with a side of 1 is multiplied and summed on the vector unit.
static inline bool product_uses_matrix_unit(Product p) { return p.m > 1 && p.k > 1 && p.n > 1; }
// With the zeros that fill the matrix unit, for one pass.
double product_padded_flops(const Chip *chip, Product p);

// The share of its time that the unit spends on rows, rather than on loading the standing operand.
double product_streaming_share(const Chip *chip, Product p);

// The VMEM that the compiler lets one kernel use.
int64_t kernel_vmem_bytes(const Chip *chip);
// How often an operand is read, when the product is cut into blocks that fit there.
double product_rereads(const Chip *chip, Product p, int operand);
