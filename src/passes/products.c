#include "passes/products.h"

DotAxes dot_axes(Arena *arena, const Node *dot) {
  DotAxes axes = {
      .batch = {node_ints(dot, ATTR_LHS_BATCH), node_ints(dot, ATTR_RHS_BATCH)},
      .summed = {node_ints(dot, ATTR_LHS_CONTRACTING), node_ints(dot, ATTR_RHS_CONTRACTING)}};
  for (int i = 0; i < 2; i++)
    axes.free[i] = ints_complement(arena, ints_join(arena, axes.batch[i], axes.summed[i]),
                                   node_rank(node_operand(dot, i)));
  return axes;
}

static int64_t free_size(const Node *dot, int side) {
  Ints batch = node_ints(dot, side ? ATTR_RHS_BATCH : ATTR_LHS_BATCH);
  Ints summed = node_ints(dot, side ? ATTR_RHS_CONTRACTING : ATTR_LHS_CONTRACTING);
  Ints dims = node_operand(dot, side)->shape.dims;
  int64_t size = 1;
  for (int i = 0; i < dims.count; i++)
    if (!ints_contain(batch, i) && !ints_contain(summed, i)) size *= dims.at[i];
  return size;
}

DotExtents dot_extents(const Node *dot) {
  DotExtents sizes = {1, free_size(dot, 0), free_size(dot, 1), 1};
  const int64_t *dims = node_operand(dot, 0)->shape.dims.at;
  EACH (axis, node_ints(dot, ATTR_LHS_BATCH)) sizes.batch *= dims[*axis];
  EACH (axis, node_ints(dot, ATTR_LHS_CONTRACTING)) sizes.depth *= dims[*axis];
  return sizes;
}

// Broadcasts `x` to `dims`, where its axes are at `places`.
static Node *spread(Builder *b, Node *x, Ints dims, Ints places) {
  Ints order = {0};
  for (int place = 0; place < dims.count; place++)
    if (ints_contain(places, place)) PUSH(b->arena, &order, ints_find(places, place));
  return build_broadcast(b, build_transpose(b, x, order), dims, ints_pick(b->arena, places, order));
}

// Multiplies two arrays within a space that has their axes at `places`, and sums over the axes of
// that space from `kept` on.
static Node *sum_products(Builder *b, Node *const factors[2], const Ints places[2], int kept) {
  int rank = kept;
  for (int i = 0; i < 2; i++)
    for (int axis = 0; axis < places[i].count; axis++)
      rank = (int)max64(rank, places[i].at[axis] + 1);
  Ints dims = ints_filled(b->arena, rank, 1);
  for (int i = 0; i < 2; i++)
    for (int axis = 0; axis < places[i].count; axis++)
      dims.at[places[i].at[axis]] = factors[i]->shape.dims.at[axis];
  Node *left = spread(b, factors[0], dims, places[0]);
  Node *products = build_binary(b, OP_MULTIPLY, left, spread(b, factors[1], dims, places[1]));
  if (rank == kept) return products;
  return build_reduce(b, OP_ADD, products, ints_range(b->arena, kept, rank));
}

static void place_from(Ints places, Ints axes, int first) {
  for (int i = 0; i < axes.count; i++) places.at[axes.at[i]] = first + i;
}

bool dot_ends_in_batch(const Node *dot) {
  for (int i = 0; i < 2; i++) {
    Ints batch = node_ints(dot, i ? ATTR_RHS_BATCH : ATTR_LHS_BATCH);
    if (!ints_contain(batch, node_rank(node_operand(dot, i)) - 1)) return false;
  }
  return true;
}

// Batch axes that are innermost in the operands stay so until the sums are made.
Node *build_dot_products(Builder *b, const Node *dot, Dtype sums) {
  DotAxes axes = dot_axes(b->arena, dot);
  int rank = node_rank(dot), batch_count = axes.batch[0].count;
  int batch_place = dot_ends_in_batch(dot) ? rank - batch_count : 0,
      free_place = batch_place ? 0 : batch_count;
  Node *factors[2];
  Ints places[2];
  for (int i = 0; i < 2; i++) {
    factors[i] = build_convert(b, node_operand(dot, i), sums);
    places[i] = ints_filled(b->arena, node_rank(factors[i]), 0);
    place_from(places[i], axes.batch[i], batch_place);
    place_from(places[i], axes.free[i], free_place + i * axes.free[0].count);
    place_from(places[i], axes.summed[i], rank);
  }
  Ints order = ints_join(b->arena, ints_range(b->arena, batch_place, rank),
                         ints_range(b->arena, 0, batch_place));
  return build_transpose(
      b, build_convert(b, sum_products(b, factors, places, rank), dot->shape.dtype), order);
}

static Ints spatial(Ints axes) { return (Ints){axes.at + 2, axes.count - 2}; }

Node *build_padded_input(Builder *b, const Node *convolution, Node *input) {
  Ints axes = spatial(node_ints(convolution, ATTR_INPUT_AXES));
  Ints low = ints_filled(b->arena, node_rank(input), 0);
  Ints high = ints_copy(b->arena, low), interior = ints_copy(b->arena, low);
  for (int i = 0; i < axes.count; i++) {
    low.at[axes.at[i]] = node_ints(convolution, ATTR_PAD_LOW).at[i];
    high.at[axes.at[i]] = node_ints(convolution, ATTR_PAD_HIGH).at[i];
    interior.at[axes.at[i]] = node_ints(convolution, ATTR_BASE_DILATIONS).at[i] - 1;
  }
  return build_pad(b, input, build_full(b, (Shape){input->shape.dtype}, 0), low, high, interior);
}

// Splits an axis into `groups` and the rest, and moves the groups to the front.
static Node *split_groups(Builder *b, Node *x, int axis, int64_t groups) {
  Ints dims = {0};
  for (int i = 0; i < node_rank(x); i++) {
    if (i == axis) PUSH(b->arena, &dims, groups);
    PUSH(b->arena, &dims, x->shape.dims.at[i] / (i == axis ? groups : 1));
  }
  Ints order = ints_join(b->arena, INTS(axis), ints_complement(b->arena, INTS(axis), dims.count));
  return build_transpose(b, build_reshape(b, x, dims), order);
}

// [group, batch, feature, positions..., taps...]
static Node *input_windows(Builder *b, const Node *convolution, Dtype sums, Ints taps) {
  Node *input = build_convert(b, node_operand(convolution, 0), sums);
  input = build_transpose(b, build_padded_input(b, convolution, input),
                          node_ints(convolution, ATTR_INPUT_AXES));
  int64_t batch_groups = node_int(convolution, ATTR_BATCH_GROUPS);
  input = batch_groups > 1 ? split_groups(b, input, 0, batch_groups)
                           : split_groups(b, input, 1, node_int(convolution, ATTR_FEATURE_GROUPS));
  if (!taps.count) return input;
  return build_windows(b, input, ints_range(b->arena, 3, node_rank(input)), taps,
                       node_ints(convolution, ATTR_STRIDES),
                       node_ints(convolution, ATTR_WINDOW_DILATIONS));
}

// [group, output feature, input feature, taps...]
static Node *grouped_kernel(Builder *b, const Node *convolution, Dtype sums) {
  Node *kernel = build_transpose(b, build_convert(b, node_operand(convolution, 1), sums),
                                 node_ints(convolution, ATTR_KERNEL_AXES));
  Ints reversal = node_ints(convolution, ATTR_WINDOW_REVERSAL), reversed = {0};
  for (int i = 0; i < reversal.count; i++)
    if (reversal.at[i]) PUSH(b->arena, &reversed, i + 2);
  int64_t groups =
      node_int(convolution, ATTR_FEATURE_GROUPS) * node_int(convolution, ATTR_BATCH_GROUPS);
  return split_groups(b, build_reverse(b, kernel, reversed), 0, groups);
}

// The products' space is the result's axes, with its features split into groups and the rest,
// followed by the input features and the taps.
Node *build_convolution_products(Builder *b, const Node *convolution, Dtype sums) {
  Arena *arena = b->arena;
  Node *kernel = grouped_kernel(b, convolution, sums);
  Ints taps = {kernel->shape.dims.at + 3, node_rank(kernel) - 3};
  Node *factors[] = {input_windows(b, convolution, sums, taps), kernel};

  Ints output = ints_copy(arena, node_ints(convolution, ATTR_OUTPUT_AXES));
  int64_t group = output.at[1];
  EACH (axis, output) *axis += *axis > group;
  int kept = output.count + 1;
  Ints tap_places = ints_range(arena, kept + 1, kept + 1 + taps.count);
  Ints places[] = {ints_join(arena, INTS(group, output.at[0], kept),
                             ints_join(arena, spatial(output), tap_places)),
                   ints_join(arena, INTS(group, group + 1, kept), tap_places)};
  Node *sum = build_reshape(b, sum_products(b, factors, places, kept), convolution->shape.dims);
  return build_convert(b, sum, convolution->shape.dtype);
}
