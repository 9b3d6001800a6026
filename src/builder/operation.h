// The operations on whole arrays (sy_opcode), written with the graph's ops.
#pragma once

#include "builder/state.h"

// One use of an operation, with a number of operands that it allows.
typedef struct {
  Builder *b;
  Arena *arena;
  const sy_operation *asked;
  const char *name;
  int variant; // An Op or a Direction, for a recipe that serves several opcodes.
  Nodes operands;
} Use;

typedef Node *Recipe(const Use *use);

// arrays.c
Recipe apply_elementwise, apply_compare, apply_convert, apply_transpose, apply_reduction,
    apply_mean, apply_position, apply_matmul;
// neural.c
Recipe apply_relu, apply_gelu, apply_gelu_tanh, apply_swish, apply_softmax, apply_log_softmax,
    apply_layer_norm, apply_rms_norm, apply_batch_norm, apply_attention, apply_embedding;
// windows.c
Recipe apply_convolution, apply_max_pool, apply_average_pool;

static inline Node *operand(const Use *use, int index) { return use->operands.at[index]; }
static inline const char *shape_of(const Use *use, const Node *x) {
  return shape_text(use->arena, x->shape);
}
// Fails, with the operation's name first.
_Noreturn void misuse(const Use *use, const char *format, ...) PRINTF_LIKE(2);
void expect_same_dtype(const Use *use, const Node *x, const Node *y);
// The type that the user asked of a product, or none.
Dtype product_dtype(const Use *use);

// The axes that were asked for, counted from 0, in their order; or else `usual`.
Ints asked_axes(const Use *use, Ints usual);
// By NumPy's rule.
Node *stretch(const Use *use, Node *x, Ints dims);
// op(x, value)
Node *with_number(Builder *b, Op op, Node *x, double value);
// Floats narrower than f32 become f32. Fails for what is not a float.
Node *widen(const Use *use, Node *x);
Node *mean_over(Builder *b, Node *x, Ints axes);
