#include "passes/convolutions.h"

#include "passes/products.h"
#include "routines/contraction/microkernels.h"

enum {
  // The engine needs a piece for each combination of taps that padding leaves.
  MOST_PIECES = 4096,
  MOST_PADDED_GROWTH = 3,
  MOST_UNROLLED_FEATURES = 4,
  LEAST_PLANAR_WIDTH = 24,
};

static int64_t kernel_dim(const Node *draft, int position) {
  return node_operand(draft, 1)->shape.dims.at[node_ints(draft, ATTR_KERNEL_AXES).at[position]];
}

static int64_t output_dim(const Node *draft, int position) {
  return draft->shape.dims.at[node_ints(draft, ATTR_OUTPUT_AXES).at[position]];
}

static int64_t count_groups(const Node *draft) {
  return node_int(draft, ATTR_FEATURE_GROUPS) * node_int(draft, ATTR_BATCH_GROUPS);
}

static bool is_padded(const Node *draft) {
  return !ints_all_equal(node_ints(draft, ATTR_PAD_LOW), 0) ||
         !ints_all_equal(node_ints(draft, ATTR_PAD_HIGH), 0);
}

static bool is_dilated(const Node *draft) {
  return !ints_all_equal(node_ints(draft, ATTR_BASE_DILATIONS), 1);
}

// By its shape: it has more taps than positions.
static bool is_filter_gradient(const Node *draft) {
  return node_elements(node_operand(draft, 1)) / kernel_dim(draft, 0) / kernel_dim(draft, 1) >
         node_elements(draft) / output_dim(draft, 0) / output_dim(draft, 1);
}

// Whether a padded copy of the input is not much larger than the input.
static bool pads_little(const Node *draft) {
  double growth = 1;
  for (int i = 0; i < node_rank(draft) - 2; i++) {
    int64_t extent =
        node_operand(draft, 0)->shape.dims.at[node_ints(draft, ATTR_INPUT_AXES).at[i + 2]];
    int64_t padding = node_ints(draft, ATTR_PAD_LOW).at[i] + node_ints(draft, ATTR_PAD_HIGH).at[i];
    growth *= 1 + (double)padding / (double)extent;
  }
  return growth <= MOST_PADDED_GROWTH && !is_dilated(draft);
}

// The engine's lanes are the output features of one group, so it needs several. A kernel's run
// along the groups, or in a filter's gradient along the input's features, which are its batch.
static int64_t most_kernel_features(const Node *draft) {
  if (count_groups(draft) == 1)
    return is_filter_gradient(draft) && output_dim(draft, 0) >= LEAST_LANES ? MOST_UNROLLED_FEATURES
                                                                            : 1;
  int64_t inputs =
      node_int(draft, ATTR_BATCH_GROUPS) > 1 ? output_dim(draft, 0) : kernel_dim(draft, 1);
  return inputs == 1 ? LEAST_LANES - 1 : 2;
}

bool convolution_suits_kernel(const Node *draft) {
  int64_t depth = node_elements(node_operand(draft, 1)) / kernel_dim(draft, 0);
  return node_rank(draft) - 1 > MOST_AXES ||
         kernel_dim(draft, 0) / count_groups(draft) <= most_kernel_features(draft) ||
         (double)node_elements(draft) * (double)depth <= TINY_PRODUCTS;
}

// An upper bound: along each axis, each phase changes taps only where it overlaps the padding.
static double count_pieces(const Node *draft) {
  double pieces = 1;
  for (int i = 0; i < node_rank(draft) - 2; i++) {
    int64_t outputs = output_dim(draft, i + 2);
    int64_t stride = node_ints(draft, ATTR_STRIDES).at[i];
    int64_t edges = ceil_div(max64(0, node_ints(draft, ATTR_PAD_LOW).at[i]), stride) +
                    ceil_div(max64(0, node_ints(draft, ATTR_PAD_HIGH).at[i]), stride);
    double phases = (double)node_ints(draft, ATTR_BASE_DILATIONS).at[i];
    double spans = phases + (double)min64(edges, 2 * kernel_dim(draft, i + 2));
    pieces *= spans < (double)outputs ? spans : (double)outputs;
  }
  return pieces;
}

static Attrs attrs_without(Arena *arena, const Node *draft, const AttrKey keys[3]) {
  Attrs all = draft->attrs, kept = {0};
  EACH (attr, all)
    if (attr->key != keys[0] && attr->key != keys[1] && attr->key != keys[2])
      PUSH(arena, &kept, *attr);
  return kept;
}

// The convolution of an input that has been padded and dilated in memory.
static Node *pad_ahead(Builder *b, const Node *draft) {
  Attrs attrs =
      attrs_without(b->arena, draft, (AttrKey[]){ATTR_PAD_LOW, ATTR_PAD_HIGH, ATTR_BASE_DILATIONS});
  Node *input = build_padded_input(b, draft, node_operand(draft, 0));
  return build(b, (Draft){OP_CONVOLUTION, NODES(input, node_operand(draft, 1)), attrs,
                          .shapes = SHAPES(draft->shape)});
}

// The order that puts a convolution's axis `wanted` last, if a spatial one is there now.
static Ints order_channels_last(Arena *arena, Ints dims, Ints axes, int64_t wanted) {
  int last = dims.count - 1;
  if (ints_find(axes, last) < 2 || dims.at[wanted] < LEAST_LANES)
    return ints_range(arena, 0, dims.count);
  return ints_join(arena, ints_complement(arena, INTS(wanted), dims.count), INTS(wanted));
}

// The engine wants channels adjacent. Transposes fuse into the kernels between convolutions, where
// they cancel, so a whole network in NCHW runs as if it were in NHWC.
static Node *move_channels_last(Builder *b, const Node *draft) {
  const AttrKey keys[] = {ATTR_INPUT_AXES, ATTR_KERNEL_AXES, ATTR_OUTPUT_AXES};
  Attrs attrs = attrs_without(b->arena, draft, keys);
  Ints orders[3];
  bool moves = false;
  for (int i = 0; i < 3; i++) {
    Ints axes = node_ints(draft, keys[i]);
    // The input's channels are its convolution's batch in a filter's gradient.
    int64_t wanted = i == 0 ? max64(axes.at[0], axes.at[1]) : axes.at[i - 1];
    orders[i] = order_channels_last(b->arena, (i < 2 ? node_operand(draft, i) : draft)->shape.dims,
                                    axes, wanted);
    moves |= !ints_are_identity(orders[i]);
    PUSH(b->arena, &attrs,
         (Attr){keys[i], .ints = ints_pick(b->arena, ints_inverse(b->arena, orders[i]), axes)});
  }
  if (!moves) return NULL;
  Node *input = build_transpose(b, node_operand(draft, 0), orders[0]);
  Node *kernel = build_transpose(b, node_operand(draft, 1), orders[1]);
  Shape shape = {draft->shape.dtype, ints_pick(b->arena, draft->shape.dims, orders[2])};
  Node *output =
      build(b, (Draft){OP_CONVOLUTION, NODES(input, kernel), attrs, .shapes = SHAPES(shape)});
  return build_transpose(b, output, ints_inverse(b->arena, orders[2]));
}

// In a filter's gradient each tap has a piece of its own, with a row for each input feature.
static bool has_thin_pieces(const Node *draft) {
  return is_filter_gradient(draft) && output_dim(draft, 0) < TILE_ROWS && is_padded(draft) &&
         pads_little(draft);
}

Node *convolution_for_engine(Builder *b, const Node *draft) {
  if (count_pieces(draft) > MOST_PIECES || has_thin_pieces(draft)) return pad_ahead(b, draft);
  return move_channels_last(b, draft);
}

// Few output features

// Each feature of the input is held as a padded image, so that a kernel's lanes run along its rows.
// The output's features go last, where they are unrolled.
static Node *convolve_planes(Builder *b, const Node *draft, Dtype sums) {
  Arena *arena = b->arena;
  int last = node_rank(draft) - 1;
  Node *input = build_padded_input(b, draft, build_convert(b, node_operand(draft, 0), sums));
  input = build_held_in_order(b, input, node_ints(draft, ATTR_INPUT_AXES));
  Ints places = ints_join(arena, INTS(0, last), ints_range(arena, 1, last));
  Ints order = ints_pick(arena, node_ints(draft, ATTR_OUTPUT_AXES), ints_inverse(arena, places));
  Node planar = *draft;
  planar.operands = NODES(input, node_operand(draft, 1));
  planar.shape.dims = ints_pick(arena, draft->shape.dims, order);
  planar.attrs.at = arena_copy(arena, draft->attrs.at, (size_t)draft->attrs.count * sizeof(Attr));
  EACH (attr, planar.attrs) {
    if (attr->key == ATTR_OUTPUT_AXES) attr->ints = places;
    if (attr->key == ATTR_PAD_LOW || attr->key == ATTR_PAD_HIGH)
      attr->ints = ints_filled(arena, last - 1, 0);
  }
  Node *output = build(b, (Draft){OP_BARRIER, NODES(build_convolution_products(b, &planar, sums))});
  return build_transpose(b, output, ints_inverse(arena, order));
}

// A single output feature can have its lanes along the input's features, and a single tap reads
// each input only once.
static bool planes_repay(const Node *draft) {
  bool has_rows =
      node_ints(draft, ATTR_INPUT_AXES).at[node_rank(draft) - 1] == node_rank(draft) - 1;
  int64_t outputs = kernel_dim(draft, 0), inputs = kernel_dim(draft, 1);
  if (outputs == 1) return inputs > 1 && inputs < LEAST_LANES;
  return has_rows || node_elements(node_operand(draft, 1)) > outputs * inputs;
}

// Whether each phase of a dilated input meets as many taps.
static bool has_even_phases(const Node *draft) {
  for (int i = 0; i < node_rank(draft) - 2; i++)
    if (kernel_dim(draft, i + 2) % node_ints(draft, ATTR_BASE_DILATIONS).at[i]) return false;
  return is_dilated(draft) && ints_all_equal(node_ints(draft, ATTR_STRIDES), 1) &&
         ints_all_equal(node_ints(draft, ATTR_WINDOW_DILATIONS), 1) &&
         ints_all_equal(node_ints(draft, ATTR_WINDOW_REVERSAL), 0);
}

// From [output, input, taps...] to [input, taps of a phase..., phases and output].
static Node *kernel_of_phases(Builder *b, const Node *draft) {
  Arena *arena = b->arena;
  Node *kernel = build_transpose(b, node_operand(draft, 1), node_ints(draft, ATTR_KERNEL_AXES));
  Ints dilations = node_ints(draft, ATTR_BASE_DILATIONS);
  Ints split = ints_copy(arena, INTS(kernel_dim(draft, 0), kernel_dim(draft, 1)));
  Ints outer = ints_copy(arena, INTS(1)), phases = {0};
  for (int i = 0; i < dilations.count; i++) {
    PUSH(arena, &outer, split.count);
    PUSH(arena, &split, kernel_dim(draft, i + 2) / dilations.at[i]);
    PUSH(arena, &phases, split.count);
    PUSH(arena, &split, dilations.at[i]);
  }
  kernel = build_reverse(b, build_reshape(b, kernel, split), phases);
  kernel = build_transpose(b, kernel, ints_join(arena, ints_join(arena, outer, phases), INTS(0)));
  return build_reshape(b, kernel,
                       ints_join(arena, ints_pick(arena, split, outer),
                                 INTS(ints_product(dilations) * split.at[0])));
}

// From [batch, positions..., phases and features] to [batch, positions and phases..., features].
static Node *interleave_phases(Builder *b, Node *x, Ints dilations) {
  Arena *arena = b->arena;
  int count = dilations.count;
  Ints dims = ints_copy(arena, x->shape.dims), order = ints_copy(arena, INTS(0));
  dims.at[count + 1] /= ints_product(dilations);
  Ints split = ints_join(arena, ints_join(arena, (Ints){x->shape.dims.at, count + 1}, dilations),
                         INTS(dims.at[count + 1]));
  for (int i = 1; i <= count; i++) {
    order = ints_join(arena, order, INTS(i, count + i));
    dims.at[i] *= dilations.at[i - 1];
  }
  PUSH(arena, &order, 2 * count + 1);
  return build_reshape(b, build_transpose(b, build_reshape(b, x, split), order), dims);
}

// A transposed convolution is a plain one that makes each phase's outputs as features of its own.
static Node *convolve_phases(Builder *b, const Node *draft) {
  Arena *arena = b->arena;
  Ints dilations = node_ints(draft, ATTR_BASE_DILATIONS),
       inputs = node_ints(draft, ATTR_INPUT_AXES);
  Node *input = node_operand(draft, 0), *kernel = kernel_of_phases(b, draft);
  int count = dilations.count;
  Ints overlaps = {0}, dims = ints_copy(arena, kernel->shape.dims),
       middle = ints_range(arena, 1, count + 1);
  Ints low = ints_filled(arena, count + 2, 0), high = ints_copy(arena, low);
  dims.at[0] = output_dim(draft, 0);
  for (int i = 0; i < count; i++) {
    PUSH(arena, &overlaps, dims.at[i + 1] - 1);
    dims.at[i + 1] = input->shape.dims.at[inputs.at[i + 2]] + overlaps.at[i];
    low.at[i + 1] = node_ints(draft, ATTR_PAD_LOW).at[i] - (kernel_dim(draft, i + 2) - 1);
    high.at[i + 1] = output_dim(draft, i + 2) - low.at[i + 1] - dims.at[i + 1] * dilations.at[i];
  }
  Ints places = ints_join(arena, INTS(0, count + 1), middle);
  Attrs attrs = ATTRS({ATTR_KERNEL_AXES, .ints = ints_join(arena, INTS(count + 1, 0), middle)},
                      {ATTR_OUTPUT_AXES, .ints = places}, {ATTR_PAD_LOW, .ints = overlaps},
                      {ATTR_PAD_HIGH, .ints = overlaps},
                      {ATTR_BASE_DILATIONS, .ints = ints_filled(arena, count, 1)});
  Shape shape = {draft->shape.dtype, dims};
  Node *x = build_variant(b, draft, NODES(input, kernel), attrs, SHAPES(shape)).at[0];
  x = build_pad(b, interleave_phases(b, x, dilations), build_full(b, (Shape){shape.dtype}, 0), low,
                high, NO_INTS);
  return build_transpose(
      b, x, ints_pick(arena, places, ints_inverse(arena, node_ints(draft, ATTR_OUTPUT_AXES))));
}

Node *convolution_widen(Builder *b, const Node *draft, Dtype sums) {
  int last = node_rank(draft) - 1;
  if (count_groups(draft) > 1 || last < 2 || last >= MOST_AXES || is_filter_gradient(draft))
    return NULL;
  if (kernel_dim(draft, 0) < LEAST_LANES && has_even_phases(draft))
    return convolve_phases(b, draft);
  if (kernel_dim(draft, 0) > MOST_UNROLLED_FEATURES ||
      output_dim(draft, last) < LEAST_PLANAR_WIDTH || !pads_little(draft) || !planes_repay(draft))
    return NULL;
  return convolve_planes(b, draft, sums);
}
