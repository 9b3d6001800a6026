// The generator of random valid programs.
//
// Two correct compilers may round differently, and a comparison or a conversion can turn a last bit
// into anything. So each value carries a bound on its size and on how far two correct evaluations
// can be apart. Ops that magnify errors get only exact operands, and most arithmetic is on whole
// numbers small enough to be exact in any order. No op is let see the sign of a zero or of a NaN.
#pragma once

#include "choices.h"
#include "graph/builder.h"
#include "systolic.h"

#include <math.h>

typedef struct {
  Node *node;
  double bound;  // Of |real| + |imaginary|. If it is infinite, there may be NaNs, and no error.
  double error;  // From the true value; 0 if every evaluation gives the same.
  bool is_whole; // The true value, that is.
} Value;

typedef LIST(Value) Values;
typedef LIST(const void *) Arrays;
typedef struct Maker Maker;

// What holds for a whole program.
typedef struct {
  int64_t most_elements;
  LIST(Dtype) dtypes; // Those that it favours.
  bool has_one_dtype; // In its parameters, its results and the value of each step.
  bool has_empty_arrays;
  // Nothing is bounded, so only runs that must give the same bits can be compared.
  bool is_unruly;
  // Optional. Sees each new value, and gives one to keep in its place.
  Value (*then)(Maker *m, Value x);
  Arrays inputs; // The data of the parameters made so far.
} Style;

struct Maker {
  Builder b;
  Style *style;
  Values values;
  int nesting;
};

typedef struct {
  Module module;
  Arrays inputs;
  double *errors; // For each result.
  bool is_unruly;
} RandomProgram;

// program.c. Call choices_begin first. They may fail (base/arena.h), which is the generator's
// fault.
Style random_style(Arena *arena);
RandomProgram random_program(Arena *arena, Style *style);
// Past the caches, since the module dies with its arena.
sy_status compile_module(sy_client *client, const Module *module, sy_compile_options options,
                         sy_executable **out_executable);
void make_values(Maker *m, int count);

// values.c
static inline Dtype dtype_in(Value x) { return x.node->shape.dtype; }
static inline Ints dims_of(Value x) { return x.node->shape.dims; }
static inline bool is_inexact(Dtype dtype) { return dtype_is_float(dtype_real(dtype)); }
// A node that every evaluation agrees on, and of which nothing else is known.
Value opaque(Node *node);
// A node whose elements come from these values.
Value taken_from(Node *node, Value x, Value y);
static inline Value moved(Node *node, Value x) { return taken_from(node, x, x); }
// Adds the error of this many roundings to the node's type, unless it is exact.
Value rounded(Value x, double roundings);
// The largest whole number up to which the type holds them all.
double whole_limit(Dtype dtype);

Dtype any_dtype(const Maker *m);
// One that makes an array of `others` elements no larger than the style allows.
int64_t any_extent(const Maker *m, int64_t others);
Ints any_dims(const Maker *m, int rank);
// Recent values are likelier, so that chains form.
Value any_value(const Maker *m);
// A parameter, or in a region a constant, with no more than the bound of `like`.
Value fresh(Maker *m, Shape shape, Value like);
Value any_fresh(Maker *m, Shape shape);
// Earlier values or new ones, made to fit. The second has no error.
Value value_of(Maker *m, Shape shape);
Value exact_value_of(Maker *m, Shape shape);

// Each returns `x` if it will do, and else something of its shape that will.
Value exact(Maker *m, Value x);
Value bounded(Maker *m, Value x, double limit);
Value whole(Maker *m, Value x, double limit);
// Exact, with no NaN and no -0.
Value ordered(Maker *m, Value x);
Value converted(Maker *m, Value x, Dtype dtype);
// As a real float, or else as one of f32 and f64.
Value as_float(Maker *m, Value x);
Value as_wide_float(Maker *m, Value x);
// A real array.
Value as_real(Maker *m, Value x);
// An operand for a sum of `terms` products of `factors` such operands, in `dtype`.
Value summable(Maker *m, Value x, Dtype dtype, int64_t terms, int factors);
// That sum, of the elements of `x`.
Value summed(Node *node, Value x, int64_t terms);
Node *apply_number(Maker *m, Op op, Node *x, double number);

// Each makes a value from `x`, or returns `x` if it cannot.
typedef Value Make(Maker *m, Value x);
// make_elementwise.c
Make make_arithmetic, make_exact_op, make_select, make_convert, make_bitcast, make_smooth,
    make_quotient, make_complex, make_map;
// make_movement.c
Make make_reshape, make_broadcast, make_transpose, make_reverse, make_slice, make_pad,
    make_concatenate, make_dynamic_slice, make_update, make_gather, make_scatter;
// make_reductions.c
Make make_reduce, make_double_reduce, make_centred, make_window, make_cumulative,
    make_select_and_scatter, make_sort, make_top_k;
// make_numerical.c
Make make_dot, make_ragged_dot, make_convolution, make_image_convolution, make_attention, make_fft,
    make_triangular, make_batch_norm, make_random_bits;
// make_control.c
Make make_loop, make_branch, make_barrier;

// Strides, padding and dilations for this many axes.
Attrs any_window(Arena *arena, int count);
// A monoid for the type of `*x`, which it makes safe to combine `terms` at a time.
Op any_monoid(Maker *m, Value *x, int64_t terms);
Value combined(Node *node, Op op, Value x, int64_t terms);
