// A convolution as a job of the engine: its rows in pieces, or in Winograd's tiles.
#include "plan/contraction_job.h"
#include "routines/contraction/tuning.h"
#include <stdlib.h>

// Evenly spaced outputs along one axis that use the same taps.
typedef struct {
  int64_t first_output, outputs;
  int64_t first_tap, taps;
  int64_t first_input;
} Span;

// One axis of a convolution's rows together with one of its depth: a spatial axis and its taps, or
// the batch and the input features, where every row uses every tap.
typedef struct {
  Axis row, depth;
  int64_t tap_step;
  int64_t input_stride, output_stride;
  LIST(Span) spans;
  int row_position, depth_position; // In the job's spaces.
} Dimension;

typedef struct {
  int64_t inputs, outputs, taps;
  int64_t stride, padding, base_dilation, tap_dilation;
} Window;

// The taps of one output that fall on elements of the input, which are `tap_step` apart.
static Span span_at(Window w, int64_t output, int64_t tap_step) {
  int64_t start = output * w.stride - w.padding, room = (w.inputs - 1) * w.base_dilation - start;
  int64_t first = start >= 0 ? 0 : ceil_div(-start, w.tap_dilation);
  int64_t last = room < 0 ? -1 : min64(w.taps - 1, room / w.tap_dilation);
  for (int64_t tap = first; tap <= last && tap < first + tap_step; tap++) {
    int64_t position = start + tap * w.tap_dilation;
    if (position % w.base_dilation == 0)
      return (Span){output, 1, tap, (last - tap) / tap_step + 1, position / w.base_dilation};
  }
  return (Span){output, 1};
}

// With base dilation, outputs fall into phases, each of which meets the input with other taps.
static Dimension spatial_dimension(Arena *arena, Window w, Axis strides) {
  int64_t output_step = w.base_dilation / gcd64(w.stride, w.base_dilation);
  int64_t tap_step = w.base_dilation / gcd64(w.tap_dilation, w.base_dilation);
  // A step that would leave its array is never taken, and clamping it keeps strides in range.
  int64_t inputs_per_output = min64(w.stride / gcd64(w.stride, w.base_dilation), w.inputs);
  int64_t inputs_per_tap = min64(w.tap_dilation / gcd64(w.tap_dilation, w.base_dilation), w.inputs);
  Dimension dimension = {.row = {w.outputs, inputs_per_output * strides.left, 0,
                                 min64(output_step, w.outputs) * strides.result},
                         .depth = {w.taps, inputs_per_tap * strides.left, strides.right},
                         .tap_step = tap_step,
                         .input_stride = strides.left,
                         .output_stride = strides.result};
  for (int64_t phase = 0; phase < min64(output_step, w.outputs); phase++) {
    Span *last = NULL;
    for (int64_t output = phase; output < w.outputs; output += output_step) {
      Span span = span_at(w, output, tap_step);
      if (last && last->first_tap == span.first_tap && last->taps == span.taps) {
        last->outputs++;
      } else {
        PUSH(arena, &dimension.spans, span);
        last = &dimension.spans.at[dimension.spans.count - 1];
      }
    }
  }
  return dimension;
}

typedef LIST(Dimension) Dimensions;

// A convolution's three arrays, with their axes in the order of its dimension numbers.
typedef struct {
  const Node *node;
  const int64_t *dims[3], *strides[3];
} Convolution;

static Convolution convolution_of(Arena *arena, const Node *node, Strides strides) {
  const AttrKey orders[] = {ATTR_INPUT_AXES, ATTR_KERNEL_AXES, ATTR_OUTPUT_AXES};
  Convolution c = {node};
  for (int side = LEFT; side <= RESULT; side++) {
    const Node *array = side == RESULT ? node : node_operand(node, side);
    c.dims[side] = ints_pick(arena, array->shape.dims, node_ints(node, orders[side])).at;
    c.strides[side] = ints_pick(arena, strides.of[side], node_ints(node, orders[side])).at;
  }
  return c;
}

static Window window_along(const Convolution *c, int spatial) {
  return (Window){c->dims[LEFT][spatial + 2],
                  c->dims[RESULT][spatial + 2],
                  c->dims[RIGHT][spatial + 2],
                  node_ints(c->node, ATTR_STRIDES).at[spatial],
                  node_ints(c->node, ATTR_PAD_LOW).at[spatial],
                  node_ints(c->node, ATTR_BASE_DILATIONS).at[spatial],
                  node_ints(c->node, ATTR_WINDOW_DILATIONS).at[spatial]};
}

// The batch and features first, then each spatial axis. Also sets the job's groups and columns.
static Dimensions convolution_dimensions(Arena *arena, const Convolution *c, Contraction *job) {
  const Node *node = c->node;
  const int64_t *const *dims = c->dims, *const *step = c->strides;
  int64_t batch = dims[RESULT][0], features = dims[RIGHT][1];
  int64_t groups = node_int(node, ATTR_FEATURE_GROUPS) * node_int(node, ATTR_BATCH_GROUPS);
  int64_t columns = dims[RIGHT][0] / groups;
  int64_t group_stride =
      node_int(node, ATTR_BATCH_GROUPS) > 1 ? batch * step[LEFT][0] : features * step[LEFT][1];
  append_axis(&job->batch,
              (Axis){groups, group_stride, columns * step[RIGHT][0], columns * step[RESULT][1]});
  append_axis(&job->columns, (Axis){columns, 0, step[RIGHT][0], step[RESULT][1]});

  Dimensions all = {0};
  PUSH(arena, &all,
       (Dimension){.row = {batch, step[LEFT][0], 0, step[RESULT][0]},
                   .depth = {features, step[LEFT][1], step[RIGHT][1]},
                   .tap_step = 1});
  PUSH(arena, &all.at[0].spans, (Span){.outputs = batch, .taps = features});
  for (int axis = 2, i = 0; axis < node_rank(node); axis++, i++) {
    Window window = window_along(c, i);
    Axis spatial = {0, step[LEFT][axis], step[RIGHT][axis], step[RESULT][axis]};
    Ints reversal = node_ints(node, ATTR_WINDOW_REVERSAL);
    if (reversal.count && reversal.at[i]) {
      job->right += (window.taps - 1) * spatial.right;
      spatial.right = -spatial.right;
    }
    PUSH(arena, &all, spatial_dimension(arena, window, spatial));
  }
  return all;
}

// Whether the features should be the innermost depth axis. They must be where units are groups or
// taps are skipped, since runs are whole and dense. Otherwise it is a matter of having long runs.
static bool features_go_inside(Dimensions all, bool is_grouped) {
  Axis features = all.at[0].depth;
  if (is_grouped || all.count == 1) return true;
  Axis taps = all.at[all.count - 1].depth;
  if (all.at[all.count - 1].tap_step > 1) return true;
  if (features.extent > 1 && llabs(features.left) < llabs(taps.left)) return true;
  return taps.extent < LONG_RUN && features.extent >= taps.extent;
}

static void order_dimensions(Dimensions all, Contraction *job, bool is_grouped) {
  bool inside = features_go_inside(all, is_grouped);
  job->rows = (Space){.size = 1, .count = all.count};
  job->depth = job->rows;
  for (int i = 0; i < all.count; i++) {
    Dimension *dimension = &all.at[i];
    for (int j = 0; j < all.count; j++) {
      int64_t other = llabs(all.at[j].row.left), own = llabs(dimension->row.left);
      dimension->row_position += other > own || (other == own && j < i);
    }
    dimension->depth_position = inside ? (i + all.count - 1) % all.count : i;
    job->rows.axes[dimension->row_position] = dimension->row;
    job->depth.axes[dimension->depth_position] = dimension->depth;
    job->tap_steps[dimension->depth_position] = dimension->tap_step;
    job->rows.size *= dimension->row.extent;
    job->depth.size *= dimension->depth.extent;
  }
}

// Piece `index` takes one span from each dimension.
static Piece piece_at(Dimensions all, int index) {
  Piece piece = {.row_count = 1};
  for (int i = all.count - 1; i >= 0; i--) {
    const Dimension *dimension = &all.at[i];
    Span span = dimension->spans.at[index % dimension->spans.count];
    index /= dimension->spans.count;
    piece.left += span.first_input * dimension->input_stride;
    piece.result += span.first_output * dimension->output_stride;
    piece.row_count *= span.outputs;
    piece.extents[dimension->row_position] = span.outputs;
    piece.first[dimension->depth_position] = span.first_tap;
    piece.count[dimension->depth_position] = span.taps;
  }
  return piece;
}

// Winograd's methods

static bool allows_winograd(const Convolution *c) {
  const Node *node = c->node;
  if (node_rank(node) != 4 || ints_contain(node_ints(node, ATTR_PRECISION), PRECISION_HIGHEST))
    return false;
  for (int i = 0; i < 2; i++) {
    Window w = window_along(c, i);
    if (w.stride != 1 || w.base_dilation != 1 || w.tap_dilation != 1) return false;
    if (node_operand(node, i)->shape.dtype != DTYPE_F32) return false;
  }
  return node->shape.dtype == DTYPE_F32 && c->strides[RESULT][1] == 1;
}

static Space space_along(Axis axis) { return (Space){axis.extent, 1, {axis}}; }

// Turns a copy of the direct job into Winograd's, if its channels are contiguous and many. In a
// filter's gradient, outputs and taps trade places, and so do the batch and the features.
static bool tile_convolution(const Convolution *c, Dimensions all, Contraction *job) {
  bool is_forward = all.at[1].depth.extent == 3 && all.at[2].depth.extent == 3;
  bool is_gradient =
      all.at[1].row.extent == 3 && all.at[2].row.extent == 3 && job->columns.axes[0].right == 4;
  if (!is_forward && !is_gradient) return false;
  Axis channels = is_forward ? all.at[0].depth : all.at[0].row;
  if (channels.left != 4 || min64(channels.extent, job->columns.size) < WINOGRAD_LEAST_CHANNELS)
    return false;
  Tiling *tiling = &job->tiling;
  tiling->images = is_forward ? all.at[0].row : all.at[0].depth;
  Axis tiles = {tiling->images.extent};
  for (int i = 0; i < 2; i++) {
    tiling->pixels[i] = is_forward ? all.at[i + 1].row : all.at[i + 1].depth;
    tiling->taps[i] = is_forward ? all.at[i + 1].depth : all.at[i + 1].row;
    tiling->inputs[i] = window_along(c, i).inputs;
    tiling->padding[i] = window_along(c, i).padding;
    tiles.extent *= ceil_div(tiling->pixels[i].extent, 2);
  }
  job->method = is_forward ? METHOD_WINOGRAD : METHOD_WINOGRAD_GRADIENT;
  job->rows = space_along(is_forward ? tiles : channels);
  job->depth = space_along(is_forward ? channels : tiles);
  job->pieces[0].row_count = job->rows.size;
  choose_winograd_blocks(job);
  return true;
}

// Winograd's job followed by the direct one, where that saves enough products; or the direct one.
static Bytes with_winograd(Arena *arena, const Convolution *c, Dimensions all,
                           const Contraction *direct) {
  Contraction *job = new_job(arena, c->node, (Core){direct->isa, direct->l2_bytes}, 1);
  *job = *direct;
  job->piece_count = 1;
  if (!allows_winograd(c) || !tile_convolution(c, all, job) || !winograd_is_faster(job))
    return job_bytes(direct);
  job->fallback = (int64_t)job_bytes(job).size;
  Text both = {.arena = arena};
  text_append(&both, job, job_bytes(job).size);
  text_append(&both, direct, job_bytes(direct).size);
  return (Bytes){both.at, both.size};
}

Bytes describe_convolution(Arena *arena, const Node *node, const Ints strides[3], Core core) {
  Contraction *header = new_job(arena, node, core, 0);
  Convolution convolution = convolution_of(arena, node, job_strides(arena, node, strides));
  Dimensions all = convolution_dimensions(arena, &convolution, header);
  Operands dtypes = operand_dtypes(node, LEFT);
  order_dimensions(all, header, multiplies_groups(header, dtypes));
  header->piece_count = 1;
  EACH (dimension, all) header->piece_count *= dimension->spans.count;

  Contraction *job = new_job(arena, node, core, header->piece_count);
  *job = *header;
  for (int i = 0; i < job->piece_count; i++) job->pieces[i] = piece_at(all, i);
  choose_blocks(job, dtypes);
  choose_splits(job);
  return with_winograd(arena, &convolution, all, job);
}
