// Making functions, one checked node at a time. Every call may fail (base/arena.h).
#pragma once

#include "base/table.h"
#include "graph/graph.h"

typedef struct Builder Builder;

// Sees each checked node before it is added; `draft->results` holds only shapes, and its id is -1.
// Returns true after setting `*values` to replace it with nodes of the same shapes.
typedef bool Rewrite(Builder *b, const Node *draft, Nodes *values);

struct Builder {
  Arena *arena;
  Function *function;
  Source source;    // Given to new nodes, and named by errors.
  Rewrite *rewrite; // Optional.
  void *context;    // For `rewrite`.
  bool share;       // Whether a node without effects that equals an earlier one is that one.
  Table shared;
};

// What to build. Lists are copied, so they may be temporaries; BYTES attributes are copied too.
typedef struct {
  Op op;
  Nodes operands;
  Attrs attrs;
  Functions regions;
  // The results' shapes. Needed where they do not follow from the rest (a reshape, the dtype of a
  // convert or a dot); where they do, and are given, they must agree.
  Shapes shapes;
} Draft;

Builder builder_begin(Arena *arena, const char *name);
// Begins a region for a node of `outer`, with the same source, rewriting and sharing.
Builder builder_begin_region(const Builder *outer, const char *name);
Function *builder_finish(Builder *b, Nodes results);
// Finishes a builder that has no nodes yet with a copy of `function`, as its rewrite makes it.
Function *builder_finish_copy(Builder *b, const Function *function);

// Checks a draft, adds its node and returns its values.
Nodes build_values(Builder *b, Draft draft);
// The same, for a draft with one result.
Node *build(Builder *b, Draft draft);
// Like build_values, for a draft that the builder's rewrite should not see.
Nodes build_final(Builder *b, Draft draft);
// Builds `node` again, on other operands and regions. It shares the attributes of `node`.
Nodes build_like(Builder *b, const Node *node, Nodes operands, Functions regions);
// Builds the op of `node` on other operands, for results of other `shapes` (none, if they follow),
// with `changes` in place of its own attributes of those keys.
Nodes build_variant(Builder *b, const Node *node, Nodes operands, Attrs changes, Shapes shapes);
// Builds the nodes of `function` here, on `arguments`, and returns its results.
Nodes build_inline(Builder *b, const Function *function, Nodes arguments);

// Shorthands. Those that would change nothing (a reshape to the same dimensions) add no node.
Node *build_parameter(Builder *b, Shape shape);
// One for each of `values`, which may be of any function.
Nodes build_parameters_like(Builder *b, Nodes values);
Node *build_constant(Builder *b, Shape shape, const void *elements);
// An array with `value` everywhere.
Node *build_full(Builder *b, Shape shape, double value);
Node *build_full_int(Builder *b, Shape shape, int64_t value);
Node *build_splat(Builder *b, Shape shape, const void *element);
Node *build_iota(Builder *b, Shape shape, int64_t axis);
Node *build_unary(Builder *b, Op op, Node *x);
Node *build_binary(Builder *b, Op op, Node *x, Node *y);
Node *build_compare(Builder *b, Direction direction, Node *x, Node *y);
// op(x, value), with `value` of x's type.
Node *build_with_int(Builder *b, Op op, Node *x, int64_t value);
Node *build_with_real(Builder *b, Op op, Node *x, double value);
Node *build_compare_int(Builder *b, Direction direction, Node *x, int64_t value);
Node *build_select(Builder *b, Node *condition, Node *if_true, Node *if_false);
Node *build_convert(Builder *b, Node *x, Dtype dtype);
Node *build_bitcast(Builder *b, Node *x, Dtype dtype);
Node *build_reshape(Builder *b, Node *x, Ints dims);
Node *build_broadcast(Builder *b, Node *x, Ints dims, Ints axes);
Node *build_transpose(Builder *b, Node *x, Ints permutation);
// The same array, which the plan keeps in memory with its axes in `order`.
Node *build_held_in_order(Builder *b, Node *x, Ints order);
Node *build_reverse(Builder *b, Node *x, Ints axes);
// NO_INTS stands for strides of 1, or no padding.
Node *build_slice(Builder *b, Node *x, Ints starts, Ints limits, Ints strides);
Node *build_slice_axis(Builder *b, Node *x, int64_t axis, int64_t start, int64_t limit);
Node *build_dynamic_slice(Builder *b, Node *x, Nodes starts, Ints sizes);
Node *build_update_slice(Builder *b, Node *x, Node *update, Nodes starts);
Node *build_pad(Builder *b, Node *x, Node *padding, Ints low, Ints high, Ints interior);
Node *build_concatenate(Builder *b, Nodes pieces, int64_t axis);
Node *build_windows(Builder *b, Node *x, Ints axes, Ints sizes, Ints strides, Ints dilations);
// Broadcasts `x`, whose dimensions are the last of `dims`.
Node *build_repeat(Builder *b, Node *x, Ints dims);
// Joins arrays of one shape along a new axis.
Node *build_stack(Builder *b, Nodes pieces, int64_t axis);
// x[.., index, ..], without the axis.
Node *build_pick(Builder *b, Node *x, int64_t axis, int64_t index);
Node *build_move_axis(Builder *b, Node *x, int64_t from, int64_t to);
// result[.., i, ..] = x[.., positions[.., i, ..], ..]
Node *build_take(Builder *b, Node *x, Node *positions, int64_t axis);
// The function (x, y) -> op(x, y) on scalars.
Function *build_combiner(const Builder *outer, Op op, Dtype dtype);
// The scalar that a TRAIT_MONOID op leaves others unchanged by.
Node *build_identity(Builder *b, Op op, Dtype dtype);
// Reduces with a TRAIT_MONOID op, from its identity; but a sum starts from +0.
Node *build_reduce(Builder *b, Op op, Node *x, Ints axes);
