#include "plan/contraction_job.h"
#include "routines/contraction/tuning.h"
#include <assert.h>
#include <stdlib.h>

void append_axis(Space *space, Axis axis) {
  assert(space->count < MOST_AXES);
  space->axes[space->count++] = axis;
  space->size = (space->count == 1 ? 1 : space->size) * axis.extent;
}

Contraction *new_job(Arena *arena, const Node *node, Core core, int piece_count) {
  Contraction *job = arena_alloc(arena, 1, sizeof *job + piece_count * sizeof(Piece));
  job->isa = core.isa;
  job->l2_bytes = core.l2_bytes ? core.l2_bytes : cpu_host()->l2_bytes;
  job->result_dtype = node->shape.dtype;
  job->result_bytes = dtype_bytes(node->shape.dtype);
  job->result_elements = node_elements(node);
  job->piece_count = piece_count;
  for (int i = 0; i < MOST_AXES; i++) job->tap_steps[i] = 1;
  return job;
}

Bytes job_bytes(const Contraction *job) {
  return (Bytes){(const char *)job, sizeof *job + job->piece_count * sizeof(Piece)};
}

Strides job_strides(Arena *arena, const Node *node, const Ints strides[3]) {
  Strides scaled = {.of[RESULT] = strides[RESULT]};
  for (int side = LEFT; side <= RIGHT; side++) {
    scaled.of[side] = ints_copy(arena, strides[side]);
    EACH (stride, scaled.of[side]) *stride *= dtype_bytes(node_operand(node, side)->shape.dtype);
  }
  return scaled;
}

Operands operand_dtypes(const Node *node, int left) {
  return (Operands){node_operand(node, left)->shape.dtype,
                    node_operand(node, 1 - left)->shape.dtype};
}

// Types

static bool is_byte(Dtype dtype) { return dtype == DTYPE_S8 || dtype == DTYPE_U8; }

// The arithmetic with one element to a unit.
static Arithmetic plain_arithmetic(const Contraction *job) {
  if (job->result_dtype == DTYPE_F64) return ARITHMETIC_F64;
  return dtype_is_integer(job->result_dtype) ? ARITHMETIC_S32 : ARITHMETIC_F32;
}

static Arithmetic fastest_arithmetic(const Contraction *job, Operands dtypes) {
  Arithmetic plain = plain_arithmetic(job);
  bool has_bf16 = job->isa == ISA_AVX512_BF16, has_vnni = has_bf16 || job->isa == ISA_AVX512_VNNI;
  if (has_bf16 && dtypes.left == DTYPE_BF16 && dtypes.right == DTYPE_BF16)
    return ARITHMETIC_BF16_PAIRS;
  if (plain != ARITHMETIC_S32 || !is_byte(dtypes.left) || !is_byte(dtypes.right)) return plain;
  if (!has_vnni) return ARITHMETIC_S16_PAIRS;
  return dtypes.left == DTYPE_S8 ? ARITHMETIC_S8_BY_U8 : ARITHMETIC_U8_BY_S8;
}

static Format format_for(Arithmetic arithmetic, Dtype dtype) {
  bool is_signed = dtype == DTYPE_S8;
  switch (arithmetic) {
  case ARITHMETIC_F32:
    if (is_byte(dtype)) return is_signed ? FORMAT_S8_TO_F32 : FORMAT_U8_TO_F32;
    if (dtype == DTYPE_F32) return FORMAT_COPY_32;
    return dtype == DTYPE_BF16 ? FORMAT_BF16_TO_F32 : FORMAT_F16_TO_F32;
  case ARITHMETIC_S32:
    if (is_byte(dtype)) return is_signed ? FORMAT_S8_TO_S32 : FORMAT_U8_TO_S32;
    return FORMAT_COPY_32;
  case ARITHMETIC_F64: return FORMAT_COPY_64;
  case ARITHMETIC_S16_PAIRS: return is_signed ? FORMAT_S8_TO_PAIRS : FORMAT_U8_TO_PAIRS;
  case ARITHMETIC_BF16_PAIRS: return FORMAT_PAIRS;
  default: return FORMAT_QUADS;
  }
}

bool multiplies_groups(const Contraction *job, Operands dtypes) {
  return fastest_arithmetic(job, dtypes) != plain_arithmetic(job);
}

static double count_products(const Contraction *job) {
  double products = 0;
  for (const Piece *piece = job->pieces; piece != job->pieces + job->piece_count; piece++) {
    double terms = (double)piece->row_count;
    for (int i = 0; i < job->depth.count; i++) terms *= (double)piece->count[i];
    products += terms;
  }
  return products * (double)job->batch.size * (double)job->columns.size;
}

static int64_t right_entry_bytes(const Contraction *job) {
  return job->depth.size * job->columns.size * format_bytes(job->right_format);
}

// Sets all that follows from the arithmetic, with the sum in one split.
static void set_arithmetic(Contraction *job, Arithmetic arithmetic, Operands dtypes) {
  job->arithmetic = arithmetic;
  job->left_format = format_for(arithmetic, dtypes.left);
  job->right_format = format_for(arithmetic, dtypes.right);
  if (job->right_format == FORMAT_QUADS && dtypes.left == dtypes.right)
    job->right_format = FORMAT_FLIPPED_QUADS;
  int64_t line = space_inner(&job->depth).extent;
  job->depth_units = job->depth.size / line * ceil_div(line, format_group(job->right_format));
  job->split_units = job->depth_units;
  job->split_count = 1;
  job->flops = 2 * count_products(job);
  int64_t lanes = isa_vector_bytes(job->isa) / job_unit_bytes(job);
  double vectors =
      job->flops / 2 / (double)job->columns.size * (double)ceil_div(job->columns.size, lanes);
  job->is_parallel = vectors >= PARALLEL_VECTORS ||
                     (double)job->batch.size * (double)right_entry_bytes(job) > CACHED_BYTES;
}

// Blocks

static int64_t panel_columns(const Contraction *job) {
  return panel_row_bytes(microkernels_for(job->isa)) / job_unit_bytes(job);
}

// Rows that are strided in depth bring in a cache line for each unit. That is worth avoiding once
// several panels would pay for it.
static bool needs_packed_left(const Contraction *job) {
  int group = format_group(job->left_format);
  if (!format_table[job->left_format].is_verbatim) return true;
  if (group > 1) return !left_is_contiguous(job) || space_inner(&job->depth).extent % group;
  int64_t step = llabs(space_inner(&job->depth).left);
  int64_t panels = step % ALIASING_STRIDE ? UNPACKED_PANELS : UNPACKED_ALIASED_PANELS;
  return step > CACHE_LINE && job->columns.size > panels * panel_columns(job);
}

// The depth of equal blocks of at most about `most` units.
static int64_t even_block_units(const Contraction *job, int64_t most) {
  int64_t blocks = ceil_div(job->split_units, most), units = ceil_div(job->split_units, blocks);
  return blocks == 1 ? units : round_up(units, CACHE_LINE / job_unit_bytes(job));
}

// As many columns as make a block about `bytes` large, in whole panels.
static int64_t fitting_columns(const Contraction *job, int64_t bytes) {
  int64_t width = panel_columns(job), columns = bytes / (job->block_units * job_unit_bytes(job));
  columns = min64(min64(columns, MOST_BLOCK_COLUMNS) + width / 2, job->columns.size + width - 1);
  return max64(1, columns / width) * width;
}

// Deep blocks pass over the sums less often, and wide ones over the left operand. Sums that are
// then narrowed need no memory of their own if there is one block.
static void size_blocks(Contraction *job) {
  int64_t unit = job_unit_bytes(job);
  int64_t most = BLOCK_UNITS * 4 / unit;
  if (job->packs_left || !left_is_contiguous(job))
    most /= 2;
  else if (job->result_bytes < unit && job->split_units <= ONE_BLOCK_UNITS)
    most = ONE_BLOCK_UNITS;
  bool is_one_block = job->split_units <= ONE_BLOCK_UNITS &&
                      job->split_units * job->columns.size * unit <= ONE_BLOCK_BYTES;
  job->block_units = is_one_block ? job->split_units : even_block_units(job, most);
  job->block_columns =
      fitting_columns(job, is_one_block ? 2L * ONE_BLOCK_BYTES : job->l2_bytes * BLOCK_EIGHTHS / 8);
}

void choose_blocks(Contraction *job, Operands dtypes) {
  job->method = METHOD_BLOCKED;
  set_arithmetic(job, fastest_arithmetic(job, dtypes), dtypes);
  job->packs_left = needs_packed_left(job);
  size_blocks(job);
}

void choose_row_sum_blocks(Contraction *job, Operands dtypes, int64_t depth) {
  choose_blocks(job, dtypes);
  job->block_units = ceil_div(depth, format_group(job->right_format));
  job->block_columns = round_up(job->columns.size, panel_columns(job));
}

// Cuts the sum into a power of two of splits, up to `most`, of at least `least_units` each.
static void split_depth(Contraction *job, int64_t most, int64_t least_units) {
  int64_t count = 1;
  while (2 * count <= most && 2 * count * least_units <= job->depth_units) count *= 2;
  if (count == 1) return;
  job->split_units = round_up(ceil_div(job->depth_units, count), 8);
  job->split_count = ceil_div(job->depth_units, job->split_units);
}

static int64_t count_parts(const Contraction *job) {
  return job->batch.size * ceil_div(job->rows.size, PART_ROWS) *
         ceil_div(job->columns.size, PART_COLUMNS);
}

void choose_splits(Contraction *job) {
  split_depth(job, WANTED_PARTS / count_parts(job), LEAST_SPLIT_UNITS);
  size_blocks(job);
}

void choose_winograd_blocks(Contraction *job) {
  job->depth_units = job->split_units = job->depth.size;
  job->split_count = 1;
  if (job->method == METHOD_WINOGRAD_GRADIENT)
    split_depth(job, WANTED_PARTS / count_parts(job), WINOGRAD_SPLIT_UNITS);
  job->block_units = even_block_units(job, WINOGRAD_BLOCK_UNITS);
  job->block_columns = fitting_columns(job, WINOGRAD_BLOCK_BYTES / TERMS);
}

bool winograd_is_faster(const Contraction *job) {
  bool is_forward = job->method == METHOD_WINOGRAD;
  double tiles = (double)(is_forward ? job->rows.size : job->depth.size);
  double channels = (double)((is_forward ? job->depth.size : job->rows.size) * job->batch.size);
  double columns = (double)job->columns.size;
  double direct = job->flops / 2 + 9 * WINOGRAD_COST_TILES * channels * columns;
  return TERMS * (tiles + WINOGRAD_COST_TILES) * channels * (columns + WINOGRAD_COST_COLUMNS) <
         direct;
}

// Streams

static Method fitting_method(const Contraction *job, Operands dtypes) {
  if (job->rows.count > 1 || job->columns.count > 1 || job->depth.count > 1) return METHOD_BLOCKED;
  if (job->result_bytes == 4 && dtype_is_integer(job->result_dtype) && !is_byte(dtypes.right))
    return METHOD_BLOCKED;
  int bytes = dtype_bytes(dtypes.right);
  bool is_skinny = job->rows.size <= SKINNY_ROWS;
  int64_t room = job->depth.axes[0].left == dtype_bytes(dtypes.left) ? TINY_BYTES : 0;
  if (job->rows.size <= STREAMED_MOST_ROWS) room = SMALL_BYTES;
  bool is_small =
      !multiplies_groups(job, dtypes) && job->depth.size * job->columns.size * bytes <= room;
  bool is_few = job->rows.size <=
                (dtype_is_float(dtypes.right) && bytes >= 4 ? PREFETCHING_MOST_ROWS : SKINNY_ROWS);
  if (job->columns.axes[0].right == bytes && (is_few || is_small)) return METHOD_ACROSS;
  if (job->depth.axes[0].right != bytes) return METHOD_BLOCKED;
  if (is_skinny && job->depth.size >= ALONG_DEPTH_PER_ROW * job->rows.size) return METHOD_ALONG;
  return is_small && dtype_is_float(job->result_dtype) ? METHOD_ACROSS : METHOD_BLOCKED;
}

// A large matrix is swept a few whole rows at a time, and threads take splits, so that each reads
// one stretch of memory.
static void choose_across(Contraction *job) {
  int64_t rows = min64(job->rows.size, STREAMED_TASK_ROWS), bytes = right_entry_bytes(job);
  bool is_cached = rows > 2 && bytes <= CACHED_BYTES;
  job->packs_left = !format_table[job->left_format].is_verbatim;
  job->packs_right = job->columns.axes[0].right != format_bytes(job->right_format);
  job->block_units = is_cached ? CACHED_BLOCK_UNITS : STREAMED_BLOCK_UNITS;
  job->prefetches = !is_cached && rows >= PREFETCHING_LEAST_ROWS;
  if (job->prefetches) job->block_units = PREFETCHED_BLOCK_UNITS;
  if (bytes <= SMALL_BYTES) job->block_units = BLOCK_UNITS;
  job->block_columns =
      round_up(STREAMED_SUMS_BYTES / job_unit_bytes(job) / rows, STREAMED_COLUMN_GRAIN);
  if (is_cached) return;
  split_depth(job, min64(STREAMED_SPLITS / job->batch.size, bytes / PARALLEL_BYTES),
              STREAMED_SPLIT_UNITS * min64(rows, STREAMED_SPLIT_ROWS));
}

static void choose_along(Contraction *job) {
  job->packs_left = !format_table[job->left_format].is_verbatim || !left_is_contiguous(job);
  job->block_columns = ALONG_COLUMNS_PER_TASK;
  split_depth(job, job->depth_units, ALONG_SPLIT_UNITS);
  job->block_units = job->split_units;
}

void choose_method(Contraction *job, Operands dtypes) {
  Method method = fitting_method(job, dtypes);
  if (method == METHOD_BLOCKED) {
    choose_blocks(job, dtypes);
    choose_splits(job);
    return;
  }
  job->method = method;
  set_arithmetic(job, plain_arithmetic(job), dtypes);
  (method == METHOD_ACROSS ? choose_across : choose_along)(job);
  job->block_columns =
      min64(job->block_columns, round_up(job->columns.size, STREAMED_COLUMN_GRAIN));
}

// In cycles for each batch entry, at two vector operations or one scalar move to the cycle.
static double entry_cost(const Contraction *job) {
  int64_t lanes = isa_vector_bytes(job->isa) / job_unit_bytes(job);
  double rows = (double)job->rows.size, columns = (double)job->columns.size;
  double depth = (double)job->depth_units, vectors = (double)ceil_div(job->columns.size, lanes);
  Axis inner = space_inner(&job->columns);
  bool is_broken = job->columns.count > 1;
  bool scatters =
      inner.result != 1 || (is_broken && inner.extent < LONG_RUN && !sums_fit_output(job));
  double cost = ENTRY_CYCLES + (scatters ? 2 * rows * columns : 0);
  if (job->packs_left) cost += rows * depth / (left_is_contiguous(job) ? (double)lanes : 2);
  if (job->method == METHOD_ALONG)
    return cost + rows * columns * ((double)ceil_div(job->depth_units, lanes) * 0.6 + 4);
  cost += rows * depth * (vectors + 0.5) / 2;
  if (job->method == METHOD_ACROSS && !job->packs_right) return cost;
  int bytes = format_bytes(job->right_format);
  // A panel that spans two stretches of columns is gathered.
  bool straddles =
      is_broken && inner.extent % panel_columns(job) && inner.extent < 4 * panel_columns(job);
  bool is_across = inner.right == bytes && !straddles;
  bool is_along = space_inner(&job->depth).right == bytes;
  return cost + depth * (is_across ? 2 * vectors : is_along ? 4 * vectors : 2 * columns);
}

double method_cost(const Contraction *job) { return (double)job->batch.size * entry_cost(job); }
