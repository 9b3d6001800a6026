// Plain blocks.
#include "routines/contraction/block.h"
#include "base/interrupt.h"
#include "routines/contraction/pack.h"
#include "routines/contraction/space.h"
#include "routines/contraction/tuning.h"

Block block_begin(const Contraction *job) {
  const Microkernels *kernels = microkernels_for(job->isa);
  return (Block){.job = job,
                 .kernels = kernels,
                 .panel_columns = panel_row_bytes(kernels) / job_unit_bytes(job),
                 .panel_stride = padded_stride(job->block_units * panel_row_bytes(kernels))};
}

static int64_t packed_row_stride(const Contraction *job) {
  return padded_stride(job->block_units * job_unit_bytes(job));
}

static int64_t sums_stride(const Contraction *job) {
  return job->block_columns * job_unit_bytes(job);
}

static void carve_block(Block *block, char *base, size_t *used, int64_t rows) {
  const Contraction *job = block->job;
  block->runs = carve(base, used, 2 * job->block_units * (int64_t)sizeof(Run));
  block->column_offsets = carve(base, used, job->block_columns * (int64_t)sizeof(int64_t));
  block->packed_left = carve(base, used, job->packs_left ? GROUP_ROWS * packed_row_stride(job) : 0);
  block->sums =
      carve(base, used, sums_fit_output(job) ? 0 : max64(rows, TILE_ROWS) * sums_stride(job));
}

// The right operand

static void pack_block(Block *block) {
  const Contraction *job = block->job;
  Walk walk;
  walk_begin(&walk, &job->columns, NULL, block->columns.begin);
  walk_list(&walk, range_size(block->columns), block->column_offsets, NULL);
  Lines columns = {.kernels = block->kernels,
                   .format = job->right_format,
                   .base = block->entry.right,
                   .offsets = block->column_offsets,
                   .count = range_size(block->columns),
                   .step = space_inner(&job->depth).right,
                   .runs = block->runs,
                   .run_count = right_runs(job, block->depth, block->runs)};
  pack_panels(&columns, block->panels, block->panel_columns, block->panel_stride);
}

// It takes the innermost strides to hold throughout. Where they do not, prefetches are wasted.
static Lookahead plain_block_source(const Contraction *job, const char *right, Range columns,
                                    Range depth) {
  int bytes = format_bytes(job->right_format), group = format_group(job->right_format);
  int64_t across = space_inner(&job->columns).right, along = space_inner(&job->depth).right;
  int64_t first = min64(depth.begin * group, job->depth.size - 1);
  int64_t elements = min64(range_size(depth) * group, job->depth.size - first);
  right +=
      space_offsets(&job->columns, columns.begin).right + space_offsets(&job->depth, first).right;
  if (across == bytes) return lookahead_of(right, elements, along, range_size(columns) * bytes);
  if (along == bytes) return lookahead_of(right, range_size(columns), across, elements * bytes);
  return (Lookahead){0};
}

// The left operand

// Some rows of a piece on their way past a block, a group at a time. A group is packed together.
typedef struct {
  Block *block;
  const char *left;
  Output output;
  int64_t run_count; // Of the left operand as it is stored.
  int64_t steps;     // How many positions the tiles of one strip pass.
  // Offsets of the group's rows, and of those in the next.
  int64_t left_rows[2 * GROUP_ROWS], result_rows[2 * GROUP_ROWS];
  int64_t listed;
  Lookahead next_group;
  const char *chunks[2 * MOST_CHUNKS];
  Strip strip;
} Pass;

// A left operand that is contiguous in depth is packed row by row, and any other in panels.
static bool left_is_in_panels(const Contraction *job) {
  return job->packs_left && !left_is_contiguous(job);
}

static int64_t left_step(const Contraction *job) {
  if (!job->packs_left) return space_inner(&job->depth).left * format_group(job->left_format);
  return (int64_t)job_unit_bytes(job) * (left_is_in_panels(job) ? TILE_ROWS : 1);
}

// The runs that microkernels follow in a packed left operand, where offsets follow positions.
static int64_t list_packed_runs(const Run *runs, int64_t count, int64_t step, Run *packed) {
  int64_t packed_count = 0;
  for (const Run *run = runs; run != runs + count; run++) {
    Run *last = packed_count ? &packed[packed_count - 1] : NULL;
    if (last && last->position + last->units == run->position)
      last->units += run->units;
    else
      packed[packed_count++] = (Run){run->position * step, run->position, run->units};
  }
  return packed_count;
}

static void pack_group(const Pass *pass, int64_t count) {
  const Block *block = pass->block;
  const Contraction *job = block->job;
  Lines rows = {.kernels = block->kernels,
                .format = job->left_format,
                .base = pass->left,
                .offsets = pass->left_rows,
                .count = count,
                .step = space_inner(&job->depth).left,
                .runs = block->runs,
                .run_count = pass->run_count};
  if (left_is_in_panels(job))
    pack_panels(&rows, block->packed_left, TILE_ROWS, TILE_ROWS * packed_row_stride(job));
  else
    pack_lines(&rows, block->packed_left, packed_row_stride(job));
}

// Prefetching

// Lists the last run of a strip's worth of contiguous rows. A convolution's other runs are mostly
// in the cache, and its rows overlap.
static const char **list_row_chunks(const Pass *pass, int64_t first, const char **list) {
  const Run *run = &pass->block->runs[pass->run_count - 1];
  int64_t bytes = run->elements * format_bytes(pass->block->job->left_format), at = INT64_MIN;
  for (int64_t row = first; row < min64(first + TILE_ROWS, pass->listed); row++) {
    int64_t start = pass->left_rows[row] + run->offset;
    if (at < start || at >= start + bytes + CHUNK_BYTES) at = start;
    for (; at < start + bytes && list < pass->chunks + MOST_CHUNKS; at += CHUNK_BYTES)
      *list++ = pass->left + at;
  }
  return list;
}

// The next group, if its rows are adjacent.
static Lookahead adjacent_group(const Pass *pass) {
  const Contraction *job = pass->block->job;
  const Run *run = pass->block->runs;
  int64_t bytes = format_bytes(job->left_format);
  if (pass->run_count != 1 || pass->listed <= GROUP_ROWS || space_inner(&job->rows).left != bytes)
    return (Lookahead){0};
  return lookahead_of(pass->left + pass->left_rows[GROUP_ROWS] + run->offset, run->elements,
                      space_inner(&job->depth).left, GROUP_ROWS * bytes);
}

// What the strip at row `first` of the group prefetches: left rows, and its share of the next
// block.
static Chunks plan_chunks(Pass *pass, int64_t first) {
  Block *block = pass->block;
  const Contraction *job = block->job;
  int64_t most = min64(MOST_CHUNKS, pass->steps / LEAST_CHUNK_INTERVAL);
  const char **end = pass->chunks;
  if (pass->steps >= LEAST_PREFETCHING_STEPS && left_is_contiguous(job))
    end = list_row_chunks(pass, first + (job->packs_left ? GROUP_ROWS : pass->strip.rows), end);
  else
    end = lookahead_take(&pass->next_group,
                         min64(most, job->block_units * 2 * TILE_ROWS / GROUP_ROWS), end);
  end = lookahead_take(&block->next_right, min64(most, block->chunks_per_strip), end);
  return chunks_over(pass->chunks, end, pass->steps);
}

// Multiplying

// Points the strip at its rows, from row `first` of the group, and at their sums.
static void aim_strip(Pass *pass, int64_t first, int64_t sums_row) {
  const Block *block = pass->block;
  const Contraction *job = block->job;
  Strip *strip = &pass->strip;
  int64_t unit = job_unit_bytes(job), stride = packed_row_stride(job);
  int64_t spacing = left_is_in_panels(job) ? unit : stride;
  bool is_packed = job->packs_left, fits = sums_fit_output(job);
  if (block->is_first && block->is_last) sums_row = 0;
  for (int r = 0; r < strip->rows; r++) {
    strip->left[r] = is_packed ? block->packed_left + first * stride + r * spacing
                               : pass->left + pass->left_rows[first + r];
    strip->sums[r] =
        fits ? pass->output.at + (pass->result_rows[first + r] + block->columns.begin) * unit
             : block->sums + (sums_row + r) * sums_stride(job);
  }
}

// Each stretch of columns that is adjacent in the result goes in one piece.
static void unpack_stretches(const Pass *pass, int64_t first) {
  const Block *block = pass->block;
  int64_t line = space_inner(&block->job->columns).extent, size = range_size(block->columns);
  int64_t count = line - block->columns.begin % line, unit = job_unit_bytes(block->job);
  for (int64_t done = 0; done < size; done += count, count = line)
    for (int r = 0; r < pass->strip.rows; r++)
      unpack_sums(block->kernels, pass->output,
                  pass->result_rows[first + r] + block->column_offsets[done], NULL, 1,
                  pass->strip.sums[r] + done * unit, min64(count, size - done));
}

static void unpack_strip(const Pass *pass, int64_t first) {
  const Block *block = pass->block;
  const Space *columns = &block->job->columns;
  Axis inner = space_inner(columns);
  if (columns->count > 1 && inner.result == 1 && inner.extent >= LONG_RUN) {
    unpack_stretches(pass, first);
    return;
  }
  const int64_t *offsets = columns->count > 1 ? block->column_offsets : NULL;
  int64_t stride = columns->axes[0].result, start = offsets ? 0 : block->columns.begin * stride;
  for (int r = 0; r < pass->strip.rows; r++)
    unpack_sums(block->kernels, pass->output, pass->result_rows[first + r] + start, offsets, stride,
                pass->strip.sums[r], range_size(block->columns));
}

static void multiply_group(Pass *pass, int64_t sums_row) {
  const Block *block = pass->block;
  const Contraction *job = block->job;
  Strip *strip = &pass->strip;
  int64_t count = min64(GROUP_ROWS, pass->listed);
  if (job->packs_left) pack_group(pass, count);
  pass->next_group = adjacent_group(pass);
  for (int64_t first = 0; first < count; first += strip->rows) {
    strip->rows =
        left_is_in_panels(job) ? (int)min64(TILE_ROWS, count - first) : strip_rows(count - first);
    aim_strip(pass, first, sums_row + first);
    strip->chunks = plan_chunks(pass, first);
    block->kernels->multiply[job->arithmetic](strip);
    if (block->is_last && !sums_fit_output(job)) unpack_strip(pass, first);
  }
}

static void begin_pass(Pass *pass, Block *block, const Piece *piece) {
  const Contraction *job = block->job;
  pass->block = block;
  pass->left = block->entry.left + piece->left;
  pass->output = block->entry.output;
  pass->output.at += piece->result * pass->output.bytes;
  pass->run_count = left_runs(job, piece, block->depth, block->origin, block->runs);
  pass->listed = pass->steps = 0;
  for (int64_t i = 0; i < pass->run_count; i++) pass->steps += block->runs[i].units;
  pass->steps *= ceil_div(range_size(block->columns), block->panel_columns);

  Strip *strip = &pass->strip;
  *strip = block_strip(block);
  strip->adds = !block->is_first;
  strip->left_step = left_step(job);
  strip->runs = block->runs;
  strip->run_count = pass->run_count;
  if (!job->packs_left) return;
  Run *packed = block->runs + pass->run_count;
  strip->runs = packed;
  strip->run_count = list_packed_runs(block->runs, pass->run_count, strip->left_step, packed);
}

static void multiply_block(Block *block, const Piece *piece, Range rows, int64_t sums_row) {
  const Contraction *job = block->job;
  Pass pass;
  begin_pass(&pass, block, piece);
  if (!pass.run_count && !block->is_first && (!block->is_last || sums_fit_output(job))) return;
  Walk walk;
  if (job->columns.count > 1 && block->is_last && !sums_fit_output(job)) {
    walk_begin(&walk, &job->columns, NULL, block->columns.begin);
    walk_list(&walk, range_size(block->columns), NULL, block->column_offsets);
  }
  walk_begin(&walk, &job->rows, piece->extents, rows.begin);
  for (int64_t done = 0; done < range_size(rows) && checkpoint(); done += GROUP_ROWS) {
    int64_t kept = max64(0, pass.listed - GROUP_ROWS);
    for (int64_t i = 0; i < kept; i++) {
      pass.left_rows[i] = pass.left_rows[GROUP_ROWS + i];
      pass.result_rows[i] = pass.result_rows[GROUP_ROWS + i];
    }
    pass.listed = min64(2L * GROUP_ROWS, range_size(rows) - done);
    walk_list(&walk, pass.listed - kept, pass.left_rows + kept, pass.result_rows + kept);
    multiply_group(&pass, sums_row + done);
  }
}

const BlockKind plain_blocks = {1, carve_block, pack_block, multiply_block, plain_block_source};
