// reduce_window and select_and_scatter, as reductions over views of sliding windows.
#include "passes/expand_families.h"

// The axes on which windows are more than single neighbouring elements, and their geometry there.
typedef struct {
  Ints axes, sizes, strides, dilations;
} Windows;

static Windows windows_of(Builder *b, const Node *draft) {
  Ints sizes = node_ints(draft, ATTR_SIZES), strides = node_ints(draft, ATTR_STRIDES);
  Ints dilations = node_ints(draft, ATTR_WINDOW_DILATIONS);
  Windows windows = {0};
  for (int axis = 0; axis < sizes.count; axis++) {
    if (sizes.at[axis] == 1 && strides.at[axis] == 1) continue;
    PUSH(b->arena, &windows.axes, axis);
    PUSH(b->arena, &windows.sizes, sizes.at[axis]);
    PUSH(b->arena, &windows.strides, strides.at[axis]);
    PUSH(b->arena, &windows.dilations, dilations.count ? dilations.at[axis] : 1);
  }
  return windows;
}

static Node *view_windows(Builder *b, Node *x, Windows windows) {
  return build_windows(b, x, windows.axes, windows.sizes, windows.strides, windows.dilations);
}

static Node *pad_operand(Builder *b, const Node *draft, Node *x, Node *padding) {
  Ints interior = ints_copy(b->arena, node_ints(draft, ATTR_BASE_DILATIONS));
  EACH (gap, interior) *gap -= 1;
  return build_pad(b, x, padding, node_ints(draft, ATTR_PAD_LOW), node_ints(draft, ATTR_PAD_HIGH),
                   interior);
}

// Reduces the axes from `rank` on.
static Nodes reduce_views(Builder *b, Nodes operands, int rank, Function *reducer) {
  Ints axes = ints_range(b->arena, rank, node_rank(operands.at[0]));
  return build_values(
      b, (Draft){OP_REDUCE, operands, ATTRS({ATTR_AXES, .ints = axes}), FUNCTIONS(reducer)});
}

// A plain sum or product of narrow floats would accumulate wide, but a window rounds at each step.
static Function *rounding_each_step(Builder *b, Function *reducer) {
  Op op = function_monoid(reducer);
  Shape scalar = reducer->results.at[0]->shape;
  Dtype wide = working_dtype(scalar.dtype);
  if ((op != OP_ADD && op != OP_MULTIPLY) || wide == scalar.dtype) return reducer;
  Builder region = builder_begin_region(b, "rounded_step");
  Node *x = build_parameter(&region, scalar), *y = build_parameter(&region, scalar);
  Node *exact =
      build_binary(&region, op, build_convert(&region, x, wide), build_convert(&region, y, wide));
  return builder_finish(&region, NODES(build_convert(&region, exact, scalar.dtype)));
}

// A scan from the end meets elements in the opposite order to a window.
static Function *with_sides_swapped(Builder *b, Function *reducer) {
  if (function_monoid(reducer) != OP_COUNT) return reducer;
  Builder region = builder_begin_region(b, "swapped");
  int count = reducer->parameters.count;
  Nodes arguments = LIST_NEW(b->arena, Nodes, count);
  for (int i = 0; i < count; i++)
    arguments.at[(i + count / 2) % count] =
        build_parameter(&region, reducer->parameters.at[i]->shape);
  return builder_finish(&region, build_inline(&region, reducer, arguments));
}

// Whether each window holds all elements up to its own, or all from its own on, along one axis.
static bool is_cumulative(Builder *b, const Node *draft, Windows windows) {
  if (windows.axes.count != 1 || windows.strides.at[0] != 1 || windows.dilations.at[0] != 1 ||
      !ints_all_equal(node_ints(draft, ATTR_BASE_DILATIONS), 1))
    return false;
  int64_t axis = windows.axes.at[0], size = windows.sizes.at[0];
  Ints low = node_ints(draft, ATTR_PAD_LOW), high = node_ints(draft, ATTR_PAD_HIGH);
  Ints none = ints_filled(b->arena, low.count, 0), full = dims_with(b, none, axis, size - 1);
  return size >= node_dim(node_operand(draft, 0), axis) &&
         ((ints_equal(low, full) && ints_equal(high, none)) ||
          (ints_equal(low, none) && ints_equal(high, full)));
}

// A large window is best reduced an axis at a time, where that cannot change the result: if the
// reducer ignores repeats, or if it adds from zero, in an order that is free anyway at this size.
static bool is_separable(Function *reducer, const Node *init, Windows windows) {
  enum { MOST_UNSEPARATED = 49 }; // Kernels unroll windows up to this size.
  if (windows.axes.count < 2 || ints_product(windows.sizes) <= MOST_UNSEPARATED) return false;
  Op op = function_monoid(reducer);
  Dtype dtype = init->shape.dtype;
  if (op != OP_ADD) return op == OP_MAXIMUM || op == OP_MINIMUM || op == OP_AND || op == OP_OR;
  return node_splat(init) && element_to_double(dtype, node_splat(init)) == 0 &&
         working_dtype(dtype) == dtype && !dtype_is_complex(dtype);
}

static Node *reduce_by_axes(Builder *b, Node *x, Node *init, Function *reducer, Windows windows) {
  for (int i = 0; i < windows.axes.count; i++) {
    Node *view = build_windows(b, x, INTS(windows.axes.at[i]), INTS(windows.sizes.at[i]),
                               INTS(windows.strides.at[i]), INTS(windows.dilations.at[i]));
    x = reduce_views(b, NODES(view, init), node_rank(x), reducer).at[0];
  }
  return x;
}

Nodes expand_reduce_window(Builder *b, const Node *draft) {
  Function *reducer = draft->regions.at[0];
  int count = draft->results.count;
  Nodes operands = nodes_copy(b->arena, draft->operands);
  for (int i = 0; i < 2 * count; i++)
    operands.at[i] = build_convert(b, operands.at[i], result_shape(draft, i % count).dtype);

  Windows windows = windows_of(b, draft);
  if (is_cumulative(b, draft, windows)) {
    int64_t axis = windows.axes.at[0];
    bool reverse = node_ints(draft, ATTR_PAD_HIGH).at[axis] > 0;
    Attrs attrs = ATTRS({ATTR_AXIS, .integer = axis}, {ATTR_REVERSE, .integer = reverse});
    if (reverse) reducer = with_sides_swapped(b, reducer);
    return build_values(b, (Draft){OP_SCAN, operands, attrs, FUNCTIONS(reducer)});
  }
  for (int i = 0; i < count; i++)
    operands.at[i] = pad_operand(b, draft, operands.at[i], operands.at[count + i]);
  if (is_separable(reducer, operands.at[count], windows))
    return nodes_of_one(b->arena,
                        reduce_by_axes(b, operands.at[0], operands.at[1], reducer, windows));
  for (int i = 0; i < count; i++) operands.at[i] = view_windows(b, operands.at[i], windows);
  return reduce_views(b, operands, node_rank(node_operand(draft, 0)),
                      rounding_each_step(b, reducer));
}

// select_and_scatter takes two steps, and neither scatters. First each window names the place
// within it of the element that it selects. Then each element of the result looks at the few
// windows that cover it, and takes the source values of those that named it.
//
// A place is numbered by its offsets, in a radix for each axis that is the window's size rounded
// up to whole strides. So an offset that lies between windows matches no selection.

enum { NO_PLACE = -1 };

static Node *scalar_s32(Builder *b, int64_t value) {
  return build_full_int(b, (Shape){DTYPE_S32}, value);
}

static Node *append_offset(Builder *b, Node *place, Windows windows, int i, Node *offset) {
  if (!place) return offset;
  int64_t radix = round_up(windows.sizes.at[i], windows.strides.at[i]);
  return build_binary(b, OP_ADD, build_with_int(b, OP_MULTIPLY, place, radix), offset);
}

// (value, place), (value, place) -> the pair that `select` prefers. Padding never wins.
static Function *selecting_reducer(Builder *b, const Function *select) {
  Builder region = builder_begin_region(b, "select_place");
  Builder *r = &region;
  Shape value = select->parameters.at[0]->shape, place = {DTYPE_S32};
  Node *best = build_parameter(r, value), *best_place = build_parameter(r, place);
  Node *next = build_parameter(r, value), *next_place = build_parameter(r, place);
  Node *wins = build_binary(r, OP_AND, build_compare_int(r, COMPARE_NE, best_place, NO_PLACE),
                            build_inline(r, select, NODES(best, next)).at[0]);
  Node *stays =
      build_binary(r, OP_OR, wins, build_compare_int(r, COMPARE_EQ, next_place, NO_PLACE));
  return builder_finish(
      r, NODES(build_select(r, stays, best, next), build_select(r, stays, best_place, next_place)));
}

static Node *select_places(Builder *b, const Node *draft, Windows windows) {
  Node *x = node_operand(draft, 0);
  Node *zero = build_full(b, (Shape){x->shape.dtype}, 0), *nowhere = scalar_s32(b, NO_PLACE);
  Node *values = view_windows(b, pad_operand(b, draft, x, zero), windows);
  Node *inside = build_full_int(b, shape_as(x, DTYPE_S32), 0);
  Node *padding_mask = view_windows(b, pad_operand(b, draft, inside, nowhere), windows);
  Node *places = NULL;
  for (int i = 0; i < windows.axes.count; i++)
    places =
        append_offset(b, places, windows, i, build_iota(b, padding_mask->shape, node_rank(x) + i));
  places = places ? build_binary(b, OP_OR, places, padding_mask) : padding_mask;
  Function *reducer = selecting_reducer(b, draft->regions.at[0]);
  return reduce_views(b, NODES(values, places, zero, nowhere), node_rank(x), reducer).at[1];
}

// The space in which elements meet their windows. It has the axes of the padded operand, but with
// each windowed one split into the last window to start and the offset from that start; and then,
// for each windowed axis, the windows that might reach the element, in their order.
typedef struct {
  Windows windows;
  Ints starts;  // The source's dimensions, with windows added until their strides span the operand.
  Ints reaches; // For each windowed axis, how many windows might cover one element.
  Ints offset_axes;
  Ints dims;
} Cover;

static Cover cover_of(Builder *b, const Node *draft, Windows windows) {
  Cover cover = {windows, ints_copy(b->arena, node_operand(draft, 1)->shape.dims),
                 LIST_NEW(b->arena, Ints, windows.axes.count),
                 LIST_NEW(b->arena, Ints, windows.axes.count)};
  Ints lows = node_ints(draft, ATTR_PAD_LOW);
  for (int i = 0; i < windows.axes.count; i++) {
    int64_t axis = windows.axes.at[i], stride = windows.strides.at[i];
    int64_t end = lows.at[axis] + node_dim(node_operand(draft, 0), axis);
    cover.starts.at[axis] = max64(ceil_div(end, stride), 1);
    cover.reaches.at[i] = ceil_div(windows.sizes.at[i], stride);
    cover.offset_axes.at[i] = axis + i + 1;
  }
  for (int axis = 0, i = 0; axis < lows.count; axis++) {
    PUSH(b->arena, &cover.dims, cover.starts.at[axis]);
    if (i < windows.axes.count && windows.axes.at[i] == axis)
      PUSH(b->arena, &cover.dims, windows.strides.at[i++]);
  }
  cover.dims = ints_join(b->arena, cover.dims, cover.reaches);
  return cover;
}

// Pads or trims `x`, so that it starts `low` entries earlier and has these dimensions.
static Node *reframe(Builder *b, Node *x, Node *padding, Ints low, Ints dims) {
  Ints high = ints_copy(b->arena, dims);
  for (int axis = 0; axis < dims.count; axis++) high.at[axis] -= low.at[axis] + node_dim(x, axis);
  return build_pad(b, x, padding, low, high, NO_INTS);
}

// Spreads a value per window over the space.
static Node *spread(Builder *b, const Cover *cover, Node *x, Node *padding) {
  Ints axes = cover->windows.axes, ones = ints_filled(b->arena, axes.count, 1);
  Ints low = ints_filled(b->arena, node_rank(x), 0), dims = ints_copy(b->arena, cover->starts);
  for (int i = 0; i < axes.count; i++) {
    low.at[axes.at[i]] = cover->reaches.at[i] - 1;
    dims.at[axes.at[i]] += cover->reaches.at[i] - 1;
  }
  x = view_windows(b, reframe(b, x, padding, low, dims),
                   (Windows){axes, cover->reaches, ones, ones});
  return build_broadcast(b, x, cover->dims,
                         ints_complement(b->arena, cover->offset_axes, cover->dims.count));
}

// The place of each element within each of the windows that it meets.
static Node *own_places(Builder *b, const Cover *cover) {
  Shape shape = {DTYPE_S32, cover->dims};
  int count = cover->reaches.count;
  Node *places = NULL;
  for (int i = 0; i < count; i++) {
    int64_t stride = cover->windows.strides.at[i];
    Node *in_first = build_with_int(b, OP_ADD, build_iota(b, shape, cover->offset_axes.at[i]),
                                    (cover->reaches.at[i] - 1) * stride);
    Node *window = build_iota(b, shape, cover->dims.count - count + i);
    Node *offset =
        build_binary(b, OP_SUBTRACT, in_first, build_with_int(b, OP_MULTIPLY, window, stride));
    places = append_offset(b, places, cover->windows, i, offset);
  }
  return places ? places : build_full_int(b, shape, 0);
}

// (total, _), (value, chosen) -> the total, combined with the value if that was chosen.
static Function *scattering_reducer(Builder *b, const Function *scatter) {
  Builder region = builder_begin_region(b, "scatter_chosen");
  Builder *r = &region;
  Shape value = scatter->parameters.at[0]->shape, flag = {DTYPE_PRED};
  Node *total = build_parameter(r, value), *unused = build_parameter(r, flag);
  Node *next = build_parameter(r, value), *chosen = build_parameter(r, flag);
  Node *combined = build_inline(r, scatter, NODES(total, next)).at[0];
  return builder_finish(r, NODES(build_select(r, chosen, combined, total), unused));
}

static Node *combine_chosen(Builder *b, Function *scatter, Node *values, Node *chosen, Node *init,
                            int rank) {
  Op monoid = function_monoid(scatter);
  if (monoid == OP_COUNT) {
    Nodes operands = NODES(values, chosen, init, build_full(b, (Shape){DTYPE_PRED}, 0));
    return reduce_views(b, operands, rank, scattering_reducer(b, scatter)).at[0];
  }
  Node *nothing = build_repeat(b, build_identity(b, monoid, init->shape.dtype), values->shape.dims);
  Nodes operands = NODES(build_select(b, chosen, values, nothing), init);
  return reduce_views(b, operands, rank, rounding_each_step(b, scatter)).at[0];
}

Nodes expand_select_and_scatter(Builder *b, const Node *draft) {
  Shape result = result_shape(draft, 0);
  Node *source = build_convert(b, node_operand(draft, 1), result.dtype);
  Node *init = build_convert(b, node_operand(draft, 2), result.dtype);
  if (node_elements(source) == 0) return nodes_of_one(b->arena, build_repeat(b, init, result.dims));

  Windows windows = windows_of(b, draft);
  Cover cover = cover_of(b, draft, windows);
  Node *places = spread(b, &cover, select_places(b, draft, windows), scalar_s32(b, NO_PLACE));
  Node *chosen = build_compare(b, COMPARE_EQ, places, own_places(b, &cover));
  Node *totals = combine_chosen(b, draft->regions.at[1], spread(b, &cover, source, init), chosen,
                                init, cover.dims.count - cover.reaches.count);

  Ints padded = ints_copy(b->arena, cover.starts);
  for (int i = 0; i < windows.axes.count; i++)
    padded.at[windows.axes.at[i]] *= windows.strides.at[i];
  Ints low = ints_copy(b->arena, node_ints(draft, ATTR_PAD_LOW));
  EACH (amount, low) *amount = -*amount;
  return nodes_of_one(b->arena,
                      reframe(b, build_reshape(b, totals, padded), init, low, result.dims));
}
