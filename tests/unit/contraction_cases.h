// Seeded random dots and convolutions, run by the engine and by their definitions.
//
// Elements are small integers, so every order of summation gives the same result, and it must be
// matched exactly. Each array ends at an unmapped page.
#pragma once

#include "graph/builder.h"
#include "plan/contraction.h"
#include "routines/contraction/engine.h"
#include "routines/routine.h"
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

typedef struct {
  Shape shape;
  Ints strides;
  char *at; // Element zero.
  char *storage;
  int64_t bytes;
} Array;

typedef struct {
  char *at;
  size_t bytes;
} Mapping;

typedef struct {
  Arena arena;
  Isa isa;
  int seed;
  uint64_t random;
  LIST(Mapping) mappings;
  Node *node;
  Array arrays[3];
} Case;

static int64_t between(Case *c, int64_t low, int64_t high) {
  c->random = c->random * 6364136223846793005 + 1442695040888963407;
  return low + (int64_t)(c->random >> 33) % (high - low + 1);
}

static bool one_in(Case *c, int count) { return between(c, 1, count) == 1; }

static Ints shuffled(Case *c, int count) {
  Ints order = ints_range(&c->arena, 0, count);
  for (int i = count - 1; i > 0; i--) {
    int64_t other = between(c, 0, i), kept = order.at[i];
    order.at[i] = order.at[other];
    order.at[other] = kept;
  }
  return order;
}

static char *guarded(Case *c, size_t bytes) {
  int64_t page = sysconf(_SC_PAGESIZE), room = round_up((int64_t)bytes, page);
  char *at = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_ptr_not_equal(at, MAP_FAILED);
  assert_int_equal(mprotect(at + room, page, PROT_NONE), 0);
  PUSH(&c->arena, &c->mappings, (Mapping){at, room + page});
  return memset(at + room - bytes, 0xff, bytes);
}

// An array whose axes are laid out in `order`. With gaps, some are also spaced out or reversed.
static Array laid_out(Case *c, Shape shape, Ints order, bool has_gaps) {
  Array array = {shape, ints_filled(&c->arena, shape.dims.count, 0)};
  int64_t size = 1, origin = 0, bytes = dtype_bytes(shape.dtype);
  for (int i = order.count - 1; i >= 0; i--) {
    int64_t axis = order.at[i], last = shape.dims.at[axis] - 1;
    int64_t stride = size + (has_gaps ? between(c, 0, 1) : 0);
    bool is_reversed = has_gaps && one_in(c, 4);
    array.strides.at[axis] = has_gaps && one_in(c, 8) ? 0 : is_reversed ? -stride : stride;
    origin += is_reversed ? last * stride : 0;
    size += last * stride;
  }
  array.bytes = size * bytes;
  array.storage = guarded(c, array.bytes);
  array.at = array.storage + origin * bytes;
  return array;
}

static void fill(Case *c, Array *array, double scale) {
  Dtype dtype = array->shape.dtype;
  for (int64_t at = 0; at < array->bytes; at += dtype_bytes(dtype)) {
    if (dtype_is_integer(c->node->shape.dtype))
      element_from_int(dtype, between(c, -128, 127), array->storage + at);
    else if (dtype_is_integer(dtype))
      element_from_int(dtype, between(c, -9, 9), array->storage + at);
    else
      element_from_double(dtype, (double)between(c, -3, 3) * scale, array->storage + at);
  }
}

static void make_arrays(Case *c, bool keeps_result_order) {
  for (int i = 0; i < 3; i++) {
    Shape shape = (i < 2 ? node_operand(c->node, i) : c->node)->shape;
    bool is_shuffled = one_in(c, 4) && (i < 2 || !keeps_result_order);
    Ints order =
        is_shuffled ? shuffled(c, shape.dims.count) : ints_range(&c->arena, 0, shape.dims.count);
    c->arrays[i] = laid_out(c, shape, order, i < 2 && one_in(c, 6));
    if (i < 2) fill(c, &c->arrays[i], 1);
  }
}

static const Dtype *random_dtypes(Case *c) {
  static const Dtype dtypes[][3] = {
      {DTYPE_F32, DTYPE_F32, DTYPE_F32},   {DTYPE_F32, DTYPE_F32, DTYPE_F32},
      {DTYPE_F64, DTYPE_F64, DTYPE_F64},   {DTYPE_BF16, DTYPE_BF16, DTYPE_BF16},
      {DTYPE_BF16, DTYPE_BF16, DTYPE_F32}, {DTYPE_F16, DTYPE_F16, DTYPE_F16},
      {DTYPE_F32, DTYPE_BF16, DTYPE_F32},  {DTYPE_F16, DTYPE_S8, DTYPE_F32},
      {DTYPE_U8, DTYPE_F32, DTYPE_BF16},   {DTYPE_S8, DTYPE_S8, DTYPE_S32},
      {DTYPE_U8, DTYPE_S8, DTYPE_S32},     {DTYPE_U8, DTYPE_U8, DTYPE_S32},
      {DTYPE_S32, DTYPE_S32, DTYPE_S32},   {DTYPE_S32, DTYPE_U8, DTYPE_S32}};
  return dtypes[between(c, 0, COUNT_OF(dtypes) - 1)];
}

static void build_node(Case *c, Op op, const Dtype dtype[3], Ints left, Ints right, Ints result,
                       Attrs attrs) {
  Builder b = builder_begin(&c->arena, "case");
  Node *x = build_parameter(&b, (Shape){dtype[0], left});
  Node *y = build_parameter(&b, (Shape){dtype[1], right});
  c->node = build(&b, (Draft){op, NODES(x, y), attrs, .shapes = SHAPES({dtype[2], result})});
}

// The offsets, in elements, of all positions along some axes.
static Ints offsets_along(Case *c, const Array *array, Ints axes) {
  Ints offsets = ints_filled(&c->arena, 1, 0);
  EACH (axis, axes) {
    Ints longer = {0};
    EACH (offset, offsets)
      for (int64_t i = 0; i < array->shape.dims.at[*axis]; i++)
        PUSH(&c->arena, &longer, *offset + i * array->strides.at[*axis]);
    offsets = longer;
  }
  return offsets;
}

// An operand's elements as doubles, at the same offsets.
static const double *values_of(Case *c, const Array *array) {
  int64_t bytes = dtype_bytes(array->shape.dtype);
  double *values = NEW(&c->arena, double, array->bytes / bytes);
  for (int64_t i = 0; i < array->bytes / bytes; i++)
    values[i] = element_to_double(array->shape.dtype, array->storage + i * bytes);
  return values + (array->at - array->storage) / bytes;
}

static void expect_element(const Case *c, int64_t offset, double sum) {
  Dtype dtype = c->node->shape.dtype;
  char rounded[8];
  element_from_double(dtype, sum, rounded);
  double expected = element_to_double(dtype, rounded);
  double found = element_to_double(dtype, c->arrays[2].at + offset * dtype_bytes(dtype));
  if (found == expected || (isnan(found) && isnan(expected))) return;
  print_error("%s, seed %d: element %ld is %g, not %g\n", isa_name(c->isa), c->seed, (long)offset,
              found, expected);
  assert_true(found == expected);
}

static Bytes describe(Case *c, Bytes (*how)(Arena *, const Node *, const Ints[3], Core)) {
  const Ints strides[] = {c->arrays[0].strides, c->arrays[1].strides, c->arrays[2].strides};
  return how(&c->arena, c->node, strides, (Core){c->isa});
}

static void run_job(Case *c, const void *job) {
  const Routine *routine = routine_get(ROUTINE_CONTRACTION);
  Scratch scratch = routine->scratch(job);
  RoutineCall call = {job, (void *[]){c->arrays[0].at, c->arrays[1].at, c->arrays[2].at},
                      guarded(c, scratch.shared_bytes),
                      guarded(c, scratch.worker_bytes * pool_size()), scratch.worker_bytes};
  memset(c->arrays[2].storage, 0xff, c->arrays[2].bytes);
  assert_null(routine->run(&call));
}

static const char *copy_of_result(Case *c) {
  return arena_copy(&c->arena, c->arrays[2].storage, c->arrays[2].bytes);
}

// With elements that do round, one thread must give the bits that all do.
static void check_threads(Case *c, Bytes description) {
  Contraction *job = arena_copy(&c->arena, description.at, description.size);
  for (int i = 0; i < 2; i++) fill(c, &c->arrays[i], 0.37);
  job->is_parallel = true;
  run_job(c, job);
  const char *parallel = copy_of_result(c);
  job->is_parallel = false;
  run_job(c, job);
  assert_true(!memcmp(parallel, c->arrays[2].storage, c->arrays[2].bytes));
}

// Dots

// Up to three axes with about `most` elements in all.
static Ints random_extents(Case *c, int64_t most) {
  Ints extents = {0};
  for (int64_t more = one_in(c, 4) ? between(c, 1, 2) : 0; more > 0; more--) {
    PUSH(&c->arena, &extents, between(c, 1, min64(5, most)));
    most /= extents.at[extents.count - 1];
  }
  PUSH(&c->arena, &extents, between(c, 1, most));
  return ints_pick(&c->arena, extents, shuffled(c, extents.count));
}

static void make_dot(Case *c) {
  // The most batch entries, rows, columns and depth, to reach each method and each kind of block.
  static const int64_t sizes[][4] = {
      {6, 14, 14, 14},    {2, 60, 150, 70}, {1, 8, 500, 400},   {1, 300, 8, 300}, {1, 30, 90, 2500},
      {1, 20, 1500, 100}, {1, 3, 9, 40000}, {1, 1700, 4, 1100}, {3, 1, 90, 90},   {2, 900, 14, 14}};
  const int64_t *most = sizes[between(c, 0, COUNT_OF(sizes) - 1)];
  Arena *arena = &c->arena;
  Ints batch = random_extents(c, most[0]), depth = random_extents(c, most[3]), result = batch;
  Ints dims[2], batch_axes[2], depth_axes[2];
  for (int i = 0; i < 2; i++) {
    Ints all = ints_join(arena, ints_join(arena, batch, depth), random_extents(c, most[1 + i]));
    Ints order = shuffled(c, all.count), places = ints_inverse(arena, order);
    dims[i] = ints_pick(arena, all, order);
    batch_axes[i] = (Ints){places.at, batch.count};
    depth_axes[i] = (Ints){places.at + batch.count, depth.count};
    Ints free = ints_complement(arena, (Ints){places.at, batch.count + depth.count}, all.count);
    result = ints_join(arena, result, ints_pick(arena, dims[i], free));
  }
  build_node(c, OP_DOT, random_dtypes(c), dims[0], dims[1], result,
             ATTRS({ATTR_LHS_BATCH, .ints = batch_axes[0]}, {ATTR_RHS_BATCH, .ints = batch_axes[1]},
                   {ATTR_LHS_CONTRACTING, .ints = depth_axes[0]},
                   {ATTR_RHS_CONTRACTING, .ints = depth_axes[1]}));
}

typedef struct {
  Ints batch, free, depth;
  const double *values;
} Factor;

static Factor factor_of(Case *c, int side) {
  const Array *array = &c->arrays[side];
  Ints batch = node_ints(c->node, side ? ATTR_RHS_BATCH : ATTR_LHS_BATCH);
  Ints depth = node_ints(c->node, side ? ATTR_RHS_CONTRACTING : ATTR_LHS_CONTRACTING);
  Ints free = ints_complement(&c->arena, ints_join(&c->arena, batch, depth), array->strides.count);
  return (Factor){offsets_along(c, array, batch), offsets_along(c, array, free),
                  offsets_along(c, array, depth), values_of(c, array)};
}

static void expect_dot(Case *c) {
  Factor x = factor_of(c, 0), y = factor_of(c, 1);
  const int64_t *result =
      offsets_along(c, &c->arrays[2], ints_range(&c->arena, 0, node_rank(c->node))).at;
  for (int batch = 0; batch < x.batch.count; batch++)
    EACH (row, x.free)
      EACH (column, y.free) {
        const double *left = x.values + x.batch.at[batch] + *row;
        const double *right = y.values + y.batch.at[batch] + *column;
        double sum = 0;
        for (int k = 0; k < x.depth.count; k++) sum += left[x.depth.at[k]] * right[y.depth.at[k]];
        expect_element(c, *result++, sum);
      }
}

static void check_dot(void *context) {
  Case *c = context;
  make_dot(c);
  make_arrays(c, false);
  Bytes job = describe(c, contraction_describe);
  run_job(c, job.at);
  expect_dot(c);
  check_threads(c, job);
}

// Zeroes the left operand outside a random range of its one contracted axis.
static Range mask_depth(Case *c) {
  Factor x = factor_of(c, 0);
  Array *array = &c->arrays[0];
  int64_t begin = between(c, 0, x.depth.count), bytes = dtype_bytes(array->shape.dtype);
  Range kept = {begin, between(c, begin, x.depth.count)};
  EACH (batch, x.batch)
    EACH (row, x.free)
      for (int k = 0; k < x.depth.count; k++)
        if (k < kept.begin || k >= kept.end)
          memset(array->at + (*batch + *row + x.depth.at[k]) * bytes, 0, bytes);
  return kept;
}

// Rows and columns cut at random must give the bits of the whole product.
static void check_rows(void *context) {
  Case *c = context;
  make_dot(c);
  make_arrays(c, true);
  for (int i = 0; i < 2; i++) fill(c, &c->arrays[i], 0.37);
  ContractionRows part = {c->arrays[0].at, c->arrays[1].at, c->arrays[2].at,
                          .depth = {0, INT64_MAX}};
  if (node_ints(c->node, ATTR_LHS_CONTRACTING).count == 1 && one_in(c, 2))
    part.depth = mask_depth(c);
  const Contraction *job = (const Contraction *)describe(c, contraction_describe_rows).at;
  run_job(c, job);
  const char *whole = copy_of_result(c);
  memset(c->arrays[2].storage, 0xff, c->arrays[2].bytes);

  void *scratch = guarded(c, contraction_rows_scratch(job));
  contraction_rows_reset(scratch);
  for (int64_t rows = job->batch.size * job->rows.size; part.rows.end < rows;) {
    part.rows = (Range){part.rows.end, between(c, part.rows.end + 1, rows)};
    part.columns = (Range){between(c, 0, job->columns.size), INT64_MAX};
    contraction_rows(job, &part, scratch);
    part.columns = (Range){0, part.columns.begin};
    contraction_rows(job, &part, scratch);
  }
  assert_true(!memcmp(whole, c->arrays[2].storage, c->arrays[2].bytes));
}

// Blocks of rows are added up, and the columns in which the left operand is zero are skipped.
static void check_row_sum(void *context) {
  Case *c = context;
  const Dtype *given = random_dtypes(c);
  const Dtype dtypes[] = {given[0], given[1], given[2] == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32};
  if (dtype_is_integer(given[2])) return;
  int64_t entries = between(c, 1, 3), rows = between(c, 2, 150), columns = between(c, 2, 140);
  int64_t features = between(c, 2, 140), block = 2 * between(c, 1, 30);
  build_node(c, OP_DOT, dtypes, INTS(entries, rows, columns), INTS(entries, rows, features),
             INTS(entries, columns, features),
             ATTRS({ATTR_LHS_BATCH, .ints = INTS(0)}, {ATTR_RHS_BATCH, .ints = INTS(0)},
                   {ATTR_LHS_CONTRACTING, .ints = INTS(1)},
                   {ATTR_RHS_CONTRACTING, .ints = INTS(1)}));
  make_arrays(c, true);
  Array *left = &c->arrays[0];
  *left = laid_out(c, left->shape, INTS(0, 1, 2), false);
  fill(c, left, 1);
  const Ints strides[] = {left->strides, c->arrays[1].strides, c->arrays[2].strides};
  const void *job =
      contraction_describe_row_sum(&c->arena, c->node, strides, (Core){c->isa}, block).at;
  void *scratch = guarded(c, contraction_rows_scratch(job));
  ContractionRows part = {left->at, c->arrays[1].at, c->arrays[2].at};
  for (int64_t bytes = dtype_bytes(dtypes[0]); part.rows.end < entries * rows;) {
    int64_t first = part.rows.end, live = between(c, 0, columns - 1);
    part.rows = (Range){first, min64(first + block, round_up(first + 1, rows))};
    part.depth = (Range){live, one_in(c, 2) ? INT64_MAX : live + 1};
    for (int64_t i = first * columns; i < part.rows.end * columns; i++)
      if (i % columns < live || i % columns >= part.depth.end)
        memset(left->at + i * bytes, 0, bytes);
    contraction_rows_add(job, &part, scratch);
  }
  expect_dot(c);
}

// Convolutions

typedef struct {
  int64_t inputs, taps, outputs, stride, low, high, base, dilation;
} Window;

static Window random_window(Case *c, int64_t most, bool has_wide_kernel) {
  for (;;) {
    Window w = {.inputs = between(c, 1, most)};
    w.taps = has_wide_kernel ? between(c, max64(1, w.inputs - 3), w.inputs) : between(c, 1, 4);
    w.low = between(c, -1, 3);
    w.high = between(c, -1, 3);
    w.stride = one_in(c, 3) ? between(c, 2, 4) : 1;
    w.base = one_in(c, 4) ? between(c, 2, 4) : 1;
    w.dilation = one_in(c, 4) ? between(c, 2, 4) : 1;
    int64_t room = (w.inputs - 1) * w.base + w.low + w.high - (w.taps - 1) * w.dilation;
    w.outputs = room / w.stride + 1;
    if (room >= 0) return w;
  }
}

static void make_convolution(Case *c) {
  Arena *arena = &c->arena;
  int spatial = (int)between(c, 0, 3), rank = spatial + 2;
  int64_t groups = one_in(c, 3) ? between(c, 2, 3) : 1, batch_groups = one_in(c, 2) ? groups : 1;
  int64_t batch = between(c, 1, 4), columns = between(c, 1, one_in(c, 4) ? 70 : 10) * groups;
  int64_t features = between(c, 1, one_in(c, 4) && spatial < 3 ? 100 : 6);
  Ints dims[] = {ints_copy(arena, INTS(batch * batch_groups, features * groups / batch_groups)),
                 ints_copy(arena, INTS(columns, features)), ints_copy(arena, INTS(batch, columns))};
  Ints strides = {0}, low = {0}, high = {0}, base = {0}, dilation = {0}, reversal = {0}, axes[3];
  bool has_wide_kernel = one_in(c, 4);
  for (int i = 0; i < spatial; i++) {
    Window w = random_window(c, spatial == 1 ? 60 : spatial == 2 ? 14 : 4, has_wide_kernel);
    PUSH(arena, &dims[0], w.inputs);
    PUSH(arena, &dims[1], w.taps);
    PUSH(arena, &dims[2], w.outputs);
    PUSH(arena, &strides, w.stride);
    PUSH(arena, &low, w.low);
    PUSH(arena, &high, w.high);
    PUSH(arena, &base, w.base);
    PUSH(arena, &dilation, w.dilation);
    PUSH(arena, &reversal, one_in(c, 4));
  }
  Ints middle = ints_range(arena, 2, rank);
  Ints channels_last = ints_join(arena, INTS(0), ints_join(arena, middle, INTS(1)));
  Ints usual[] = {channels_last, ints_join(arena, middle, INTS(1, 0)), channels_last};
  for (int i = 0; i < 3; i++) {
    Ints order = one_in(c, 3) ? shuffled(c, rank) : usual[i];
    dims[i] = ints_pick(arena, dims[i], order);
    axes[i] = ints_inverse(arena, order);
  }
  build_node(c, OP_CONVOLUTION, random_dtypes(c), dims[0], dims[1], dims[2],
             ATTRS({ATTR_INPUT_AXES, .ints = axes[0]}, {ATTR_KERNEL_AXES, .ints = axes[1]},
                   {ATTR_OUTPUT_AXES, .ints = axes[2]}, {ATTR_STRIDES, .ints = strides},
                   {ATTR_PAD_LOW, .ints = low}, {ATTR_PAD_HIGH, .ints = high},
                   {ATTR_BASE_DILATIONS, .ints = base}, {ATTR_WINDOW_DILATIONS, .ints = dilation},
                   {ATTR_WINDOW_REVERSAL, .ints = reversal},
                   {ATTR_FEATURE_GROUPS, .integer = groups / batch_groups},
                   {ATTR_BATCH_GROUPS, .integer = batch_groups}));
}

// An array with its axes in the order of a convolution's dimension numbers.
static Array in_order(Case *c, int index, AttrKey key) {
  Array array = c->arrays[index];
  array.shape.dims = ints_pick(&c->arena, array.shape.dims, node_ints(c->node, key));
  array.strides = ints_pick(&c->arena, array.strides, node_ints(c->node, key));
  return array;
}

// Finds the input's offset under one tap at one output position, both counted in row-major order.
static bool find_input(const Node *node, const Array arrays[3], int64_t position, int64_t tap,
                       int64_t *offset) {
  *offset = 0;
  for (int axis = node_rank(node) - 1, i = axis - 2; i >= 0; axis--, i--) {
    int64_t taps = arrays[1].shape.dims.at[axis], outputs = arrays[2].shape.dims.at[axis];
    int64_t place =
        node_ints(node, ATTR_WINDOW_REVERSAL).at[i] ? taps - 1 - tap % taps : tap % taps;
    int64_t at = position % outputs * node_ints(node, ATTR_STRIDES).at[i] +
                 place * node_ints(node, ATTR_WINDOW_DILATIONS).at[i] -
                 node_ints(node, ATTR_PAD_LOW).at[i];
    int64_t base = node_ints(node, ATTR_BASE_DILATIONS).at[i];
    if (at < 0 || at % base || at / base >= arrays[0].shape.dims.at[axis]) return false;
    *offset += at / base * arrays[0].strides.at[axis];
    position /= outputs;
    tap /= taps;
  }
  return true;
}

static void expect_convolution(Case *c) {
  const Array arrays[] = {in_order(c, 0, ATTR_INPUT_AXES), in_order(c, 1, ATTR_KERNEL_AXES),
                          in_order(c, 2, ATTR_OUTPUT_AXES)};
  const int64_t *xs = arrays[0].strides.at, *ws = arrays[1].strides.at, *ys = arrays[2].strides.at;
  const double *x = values_of(c, &arrays[0]), *w = values_of(c, &arrays[1]);
  Ints spatial = ints_range(&c->arena, 2, node_rank(c->node));
  Ints taps = offsets_along(c, &arrays[1], spatial),
       outputs = offsets_along(c, &arrays[2], spatial);
  int64_t batch = arrays[2].shape.dims.at[0], columns = arrays[2].shape.dims.at[1];
  int64_t features = arrays[1].shape.dims.at[1];
  int64_t per_batch_group = columns / node_int(c->node, ATTR_BATCH_GROUPS);
  int64_t per_feature_group = columns / node_int(c->node, ATTR_FEATURE_GROUPS);
  double *sums = NEW(&c->arena, double, batch *columns);
  for (int position = 0; position < outputs.count; position++) {
    memset(sums, 0, batch * columns * sizeof *sums);
    for (int64_t tap = 0, offset; tap < taps.count; tap++) {
      if (!find_input(c->node, arrays, position, tap, &offset)) continue;
      for (int64_t i = 0; i < batch * columns; i++) {
        int64_t n = i / columns, o = i % columns;
        const double *input = x + offset + (o / per_batch_group * batch + n) * xs[0] +
                              o / per_feature_group * features * xs[1];
        for (int64_t f = 0; f < features; f++)
          sums[i] += input[f * xs[1]] * w[taps.at[tap] + o * ws[0] + f * ws[1]];
      }
    }
    for (int64_t i = 0; i < batch * columns; i++)
      expect_element(c, outputs.at[position] + i / columns * ys[0] + i % columns * ys[1], sums[i]);
  }
}

static void check_convolution(void *context) {
  Case *c = context;
  make_convolution(c);
  make_arrays(c, false);
  Bytes job = describe(c, contraction_describe);
  run_job(c, job.at);
  expect_convolution(c);
  check_threads(c, job);
}

// A 3 x 3 convolution of many channels, or the gradient of its filter.
static void make_3x3(Case *c, bool is_gradient) {
  int64_t many = between(c, 0, 5), low[2], high[2], inputs[2], outputs[2];
  int64_t images = many == 0 ? between(c, 20, 50) : between(c, 2, 3);
  int64_t groups = many == 1 ? 2 : 1, channels = between(c, 16, many == 2 ? 150 : 40);
  int64_t columns = between(c, 32, many == 3 ? 150 : 50) * groups;
  for (int i = 0; i < 2; i++) {
    low[i] = between(c, -1, 2);
    high[i] = between(c, 0, 1);
    outputs[i] = between(c, 6, 11);
    inputs[i] = outputs[i] + 2 - low[i] - high[i];
  }
  Ints image = INTS(images, outputs[0], outputs[1], columns),
       filter = INTS(3, 3, channels, columns);
  build_node(c, OP_CONVOLUTION, (Dtype[]){DTYPE_F32, DTYPE_F32, DTYPE_F32},
             INTS(images, inputs[0], inputs[1], channels * groups), is_gradient ? image : filter,
             is_gradient ? filter : image,
             ATTRS({ATTR_INPUT_AXES, .ints = is_gradient ? INTS(3, 0, 1, 2) : INTS(0, 3, 1, 2)},
                   {ATTR_KERNEL_AXES, .ints = is_gradient ? INTS(3, 0, 1, 2) : INTS(3, 2, 0, 1)},
                   {ATTR_OUTPUT_AXES, .ints = is_gradient ? INTS(2, 3, 0, 1) : INTS(0, 3, 1, 2)},
                   {ATTR_PAD_LOW, .ints = INTS(low[0], low[1])},
                   {ATTR_PAD_HIGH, .ints = INTS(high[0], high[1])},
                   {ATTR_WINDOW_REVERSAL, .ints = INTS(one_in(c, 3), one_in(c, 3))},
                   {is_gradient ? ATTR_BATCH_GROUPS : ATTR_FEATURE_GROUPS, .integer = groups}));
}

// Draws cases until the plan picks Winograd's method. Some hold an infinity, which must stay one.
static void check_winograd(void *context) {
  Case *c = context;
  Method method = c->seed % 2 ? METHOD_WINOGRAD_GRADIENT : METHOD_WINOGRAD;
  for (int tries = 0;; tries++) {
    assert_in_range(tries, 0, 50);
    make_3x3(c, method == METHOD_WINOGRAD_GRADIENT);
    make_arrays(c, false);
    if (((const Contraction *)describe(c, contraction_describe).at)->method == method) break;
  }
  if (one_in(c, 4)) {
    Array *array = &c->arrays[between(c, 0, 1)];
    element_from_double(DTYPE_F32, INFINITY, array->storage + array->bytes / 8 * 4);
  }
  Bytes job = describe(c, contraction_describe);
  run_job(c, job.at);
  expect_convolution(c);
  check_threads(c, job);
}

static void check_cases(void (*check)(void *), Isa isa, int count) {
  for (int seed = 0; seed < count; seed++) {
    Case c = {.isa = isa,
              .seed = seed,
              .random = (uint64_t)(seed * ISA_COUNT + isa) * 0x9e3779b97f4a7c15};
    sy_status status = arena_guard(&c.arena, check, &c);
    if (status) print_error("seed %d: %s\n", seed, sy_status_message(status));
    assert_null(status);
    EACH (mapping, c.mappings) munmap(mapping->at, mapping->bytes);
    arena_release(&c.arena);
  }
}
