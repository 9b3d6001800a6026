// Convolutions and pools.
#include "builder/operation.h"

#include <string.h>

// The axes of an input as the graph lists them: batch, feature, then the spatial ones.
typedef struct {
  Ints axes;
  const char *letters; // In that order.
} Layout;

static int spatial_count(const Use *use) { return node_rank(operand(use, 0)) - 2; }
static Ints spatial_axes(Ints axes) { return (Ints){axes.at + 2, axes.count - 2, 0}; }

static Ints find_letters(const Use *use, const char *layout, const char *letters) {
  int rank = node_rank(operand(use, 0));
  Ints axes = {0};
  for (const char *letter = letters; *letter; letter++) {
    const char *found = strchr(layout, *letter);
    if (found && !ints_contain(axes, found - layout)) PUSH(use->arena, &axes, found - layout);
  }
  if (axes.count != rank || strlen(layout) != (size_t)rank)
    misuse(use, "expected a layout of %d different letters, with each of %s, found \"%s\"", rank,
           letters, layout);
  return axes;
}

static Layout input_layout(const Use *use) {
  const char *layout = use->asked->window.layout;
  int rank = node_rank(operand(use, 0));
  if (rank < 2)
    misuse(use, "expected a batch and features, found %s", shape_of(use, operand(use, 0)));
  if (!layout)
    return (Layout){ints_join(use->arena, INTS(0, rank - 1), ints_range(use->arena, 1, rank - 1)),
                    rank <= 5 ? arena_format(use->arena, "NC%s", &"DHW"[5 - rank]) : "NC"};
  Text letters = {.arena = use->arena};
  text_format(&letters, "NC");
  for (const char *letter = layout; *letter; letter++)
    if (*letter != 'N' && *letter != 'C') text_append(&letters, letter, 1);
  return (Layout){find_letters(use, layout, text_string(&letters)), text_string(&letters)};
}

static Ints kernel_axes(const Use *use, Layout input) {
  const char *layout = use->asked->window.kernel_layout;
  int rank = input.axes.count;
  if (layout) return find_letters(use, layout, arena_format(use->arena, "OI%s", input.letters + 2));
  if (use->asked->window.layout && ints_are_identity(input.axes)) return input.axes;
  return ints_join(use->arena, INTS(rank - 1, rank - 2), ints_range(use->arena, 0, rank - 2));
}

// A list with an entry for each spatial axis.
static Ints per_axis(const Use *use, const char *what, sy_ints list, int64_t usual) {
  if (!list.count) return ints_filled(use->arena, spatial_count(use), usual);
  if (list.count != spatial_count(use))
    misuse(use, "expected %d %s, one for each spatial axis, found %d", spatial_count(use), what,
           list.count);
  Ints ints = ints_copy(use->arena, to_ints(list));
  EACH (value, ints)
    if (*value > INT32_MAX || *value < (usual ? 1 : INT32_MIN))
      misuse(use, "the %s [%s] are out of range", what, ints_text(use->arena, ints));
  return ints;
}

typedef struct {
  Ints strides, dilations, input_dilations, low, high;
} Sliding;

static Sliding read_sliding(const Use *use, Layout layout, Ints sizes) {
  const sy_window *window = &use->asked->window;
  Sliding s = {per_axis(use, "strides", window->strides, 1),
               per_axis(use, "dilations", window->dilations, 1),
               per_axis(use, "input dilations", window->input_dilations, 1),
               per_axis(use, "low paddings", window->pad_low, 0),
               per_axis(use, "high paddings", window->pad_high, 0)};
  if (!window->pad_same) return s;
  if (window->pad_low.count || window->pad_high.count || !ints_all_equal(s.input_dilations, 1))
    misuse(use, "pad_same goes with neither other padding nor input dilations");
  for (int i = 0; i < sizes.count; i++) {
    int64_t size = operand(use, 0)->shape.dims.at[layout.axes.at[2 + i]];
    int64_t last_start = (ceil_div(size, s.strides.at[i]) - 1) * s.strides.at[i];
    int64_t extent = (min64(sizes.at[i], INT32_MAX) - 1) * s.dilations.at[i] + 1;
    int64_t total = max64(last_start + extent - size, 0);
    s.low.at[i] = total / 2;
    s.high.at[i] = total - total / 2;
  }
  return s;
}

static Attrs sliding_attrs(Arena *arena, Sliding s, Attrs others) {
  Attrs attrs =
      ATTRS({ATTR_STRIDES, .ints = s.strides}, {ATTR_WINDOW_DILATIONS, .ints = s.dilations},
            {ATTR_BASE_DILATIONS, .ints = s.input_dilations}, {ATTR_PAD_LOW, .ints = s.low},
            {ATTR_PAD_HIGH, .ints = s.high});
  EACH (attr, attrs) PUSH(arena, &others, *attr);
  return others;
}

Node *apply_convolution(const Use *use) {
  const Node *kernel = operand(use, 1);
  Layout input = input_layout(use);
  if (node_rank(kernel) != input.axes.count)
    misuse(use, "expected operands of one rank, found %s and %s", shape_of(use, operand(use, 0)),
           shape_of(use, kernel));
  Ints axes = kernel_axes(use, input);
  Sliding s =
      read_sliding(use, input, ints_pick(use->arena, kernel->shape.dims, spatial_axes(axes)));
  Attrs attrs = ATTRS({ATTR_INPUT_AXES, .ints = input.axes}, {ATTR_KERNEL_AXES, .ints = axes},
                      {ATTR_OUTPUT_AXES, .ints = input.axes},
                      {ATTR_FEATURE_GROUPS, .integer = use->asked->window.groups});
  Draft draft = {OP_CONVOLUTION, use->operands, sliding_attrs(use->arena, s, attrs)};
  return build_typed(use->b, draft, product_dtype(use));
}

// A list for the spatial axes, as one for all.
static Ints spread(const Use *use, Layout layout, Ints spatial, int64_t usual) {
  Ints listed = ints_join(use->arena, INTS(usual, usual), spatial);
  return ints_pick(use->arena, listed, ints_inverse(use->arena, layout.axes));
}

static Node *pool(const Use *use, Op op, Node *x) {
  Layout layout = input_layout(use);
  if (!use->asked->window.sizes.count) misuse(use, "expected the sizes of the window");
  Ints sizes = per_axis(use, "sizes", use->asked->window.sizes, 1);
  Sliding s = read_sliding(use, layout, sizes);
  s = (Sliding){spread(use, layout, s.strides, 1), spread(use, layout, s.dilations, 1),
                spread(use, layout, s.input_dilations, 1), spread(use, layout, s.low, 0),
                spread(use, layout, s.high, 0)};
  Attrs attrs = ATTRS({ATTR_SIZES, .ints = spread(use, layout, sizes, 1)});
  Dtype dtype = x->shape.dtype;
  return build(use->b, (Draft){OP_REDUCE_WINDOW, NODES(x, build_identity(use->b, op, dtype)),
                               sliding_attrs(use->arena, s, attrs),
                               FUNCTIONS(build_combiner(use->b, op, dtype))});
}

Node *apply_max_pool(const Use *use) { return pool(use, OP_MAXIMUM, operand(use, 0)); }

Node *apply_average_pool(const Use *use) {
  Node *x = widen(use, operand(use, 0));
  Node *sums = pool(use, OP_ADD, x);
  Ints plane = ints_copy(use->arena, x->shape.dims), axes = input_layout(use).axes;
  plane.at[axes.at[0]] = plane.at[axes.at[1]] = 1;
  Node *counts = pool(use, OP_ADD, build_full(use->b, (Shape){x->shape.dtype, plane}, 1));
  Node *means = build_binary(use->b, OP_DIVIDE, sums, stretch(use, counts, sums->shape.dims));
  return build_convert(use->b, means, operand(use, 0)->shape.dtype);
}
