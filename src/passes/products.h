// Dots and convolutions written out as products and sums, for fused kernels.
#pragma once

#include "graph/builder.h"

enum {
  TINY_PRODUCTS = 512, // A call of the engine costs about as much as these in a kernel.
  LEAST_LANES = 8,     // A shorter axis is not worth vectorising along.
};

// A dot's axes, for each operand.
typedef struct {
  Ints batch[2], free[2], summed[2];
} DotAxes;

DotAxes dot_axes(Arena *arena, const Node *dot);

// The products of those axes' extents.
typedef struct {
  int64_t batch, rows, columns, depth;
} DotExtents;

DotExtents dot_extents(const Node *dot);

// Whether the last axis of each operand is a batch axis.
bool dot_ends_in_batch(const Node *dot);

// These multiply and add in the type `sums`, and convert to the type of the result at the end.
Node *build_dot_products(Builder *b, const Node *dot, Dtype sums);
Node *build_convolution_products(Builder *b, const Node *convolution, Dtype sums);

// Applies a convolution's padding and base dilation to its input.
Node *build_padded_input(Builder *b, const Node *convolution, Node *input);
