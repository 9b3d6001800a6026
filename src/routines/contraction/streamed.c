// Skinny and small products, which read the right operand once and in place. A task is some
// rows and columns of one entry.
#include "routines/contraction/pack.h"
#include "routines/contraction/tuning.h"

typedef struct {
  const Product *product;
  int64_t row_parts, column_parts;
} Tasks;

typedef struct {
  char *left, *right, *sums;
  int64_t left_stride, sums_stride;
} Workspace;

// Threads that add to neighbouring sums block after block would take cache lines from each other.
static bool keeps_sums_in_output(const Contraction *job) {
  bool is_contested = job->is_parallel && job->rows.size > 1 && job->split_units > job->block_units;
  return sums_fit_output(job) && !is_contested;
}

static size_t carve_workspace(const Contraction *job, Workspace *space, char *base) {
  size_t used = 0;
  int64_t unit = job_unit_bytes(job), rows = min64(job->rows.size, STREAMED_TASK_ROWS);
  space->left_stride = round_up(job->split_units * unit, CACHE_LINE) + CACHE_LINE;
  space->sums_stride = job->block_columns * unit + CACHE_LINE;
  space->left = carve(base, &used, job->packs_left ? rows * space->left_stride : 0);
  space->right = carve(base, &used, job->packs_right ? job->depth_units * space->sums_stride : 0);
  space->sums = carve(base, &used, keeps_sums_in_output(job) ? 0 : rows * space->sums_stride);
  return used;
}

size_t streamed_worker_bytes(const Contraction *job) {
  return carve_workspace(job, &(Workspace){0}, NULL);
}

static void pack_left(const Product *product, const Workspace *space, Stream *stream) {
  int64_t offsets[STREAMED_TASK_ROWS];
  for (int64_t r = 0; r < stream->rows; r++) offsets[r] = r * stream->left_stride;
  Lines rows = {.kernels = product->kernels,
                .format = product->job->left_format,
                .base = stream->left,
                .offsets = offsets,
                .count = stream->rows,
                .step = stream->left_step,
                .runs = &(Run){.units = stream->depth, .elements = stream->depth},
                .run_count = 1};
  pack_lines(&rows, space->left, space->left_stride);
  stream->left = space->left;
  stream->left_stride = space->left_stride;
  stream->left_step = job_unit_bytes(product->job);
}

static void pack_right(const Product *product, const Workspace *space, Stream *stream) {
  const Contraction *job = product->job;
  int64_t unit = job_unit_bytes(job), line_bytes = round_up(stream->columns * unit, CACHE_LINE);
  Packing packing = {stream->right, job->columns.axes[0].right, stream->columns, stream->depth,
                     space->right,  line_bytes / unit};
  product->kernels->packers[job->right_format].pack_along(&packing);
  stream->right = space->right;
  stream->right_stride = line_bytes;
}

static Format streamed_format(const Contraction *job) {
  return job->packs_right && job->right_format != FORMAT_COPY_64 ? FORMAT_COPY_32
                                                                 : job->right_format;
}

// Streams `entries` neighbours along the innermost batch axis.
static void stream_entries(const Product *product, const Workspace *space, const Entry *entry,
                           int64_t entries, Range rows, Range columns) {
  const Contraction *job = product->job;
  const Axis *row = job->rows.axes, *column = job->columns.axes, *depth = job->depth.axes;
  bool is_across = job->method == METHOD_ACROSS, fits = keeps_sums_in_output(job);
  int64_t unit = job_unit_bytes(job), depth_size = range_size(entry->depth);
  Axis batch = space_inner(&job->batch);
  Stream stream = {
      .rows = range_size(rows),
      .columns = range_size(columns),
      .depth = depth_size,
      .left = entry->left + entry->depth.begin * depth->left + rows.begin * row->left,
      .left_stride = row->left,
      .left_step = depth->left,
      .right = entry->right + entry->depth.begin * depth->right + columns.begin * column->right,
      .right_stride = is_across ? depth->right : column->right,
      .sums =
          fits ? entry->output.at + (rows.begin * row->result + columns.begin) * unit : space->sums,
      .sums_stride = fits ? row->result * unit : space->sums_stride,
      // An odd number spreads rows that are far apart over more cache sets.
      .blocks = depth_size <= job->block_units
                    ? 1
                    : ceil_div(depth_size, job->block_units) | !job->prefetches,
      .adjacent_rows = job->prefetches ? job->block_units : 0,
      .entries = entries,
      .entry_strides = {batch.left, batch.right, batch.result * unit}};
  if (job->packs_left) pack_left(product, space, &stream);
  if (job->packs_right) pack_right(product, space, &stream);
  const Streamers *streamers = &product->kernels->streamers[streamed_format(job)];
  (is_across ? streamers->across : streamers->along)(&stream);
  for (int64_t r = 0; !fits && r < stream.rows; r++)
    unpack_sums(product->kernels, entry->output,
                (rows.begin + r) * row->result + columns.begin * column->result, NULL,
                column->result, stream.sums + r * stream.sums_stride, stream.columns);
}

static void run_tasks(void *context, int64_t begin, int64_t end, int worker) {
  const Tasks *tasks = context;
  const Product *product = tasks->product;
  const Contraction *job = product->job;
  Workspace space;
  carve_workspace(job, &space, product->workers + worker * product->worker_stride);
  int64_t parts = tasks->row_parts * tasks->column_parts;
  bool goes_in_bulk = parts == 1 && job->split_count == 1 && !job->packs_left &&
                      !job->packs_right && keeps_sums_in_output(job);
  for (int64_t task = begin, count = 1; task < end; task += count) {
    int64_t index = parts == 1 ? task : task / parts, line = space_inner(&job->batch).extent;
    if (goes_in_bulk) count = min64(end - task, line - (task < line ? task : task % line));
    Entry entry = product_entry(product, index);
    int64_t part = task - index * parts, row_part = parts == 1 ? 0 : part / tasks->column_parts;
    stream_entries(product, &space, &entry, count,
                   range_part(job->rows.size, TILE_ROWS, tasks->row_parts, row_part),
                   range_part(job->columns.size, STREAMED_COLUMN_GRAIN, tasks->column_parts,
                              part - row_part * tasks->column_parts));
  }
}

void streamed_run(const Product *product) {
  const Contraction *job = product->job;
  int64_t row_parts = ceil_div(job->rows.size, STREAMED_TASK_ROWS), columns = job->columns.size;
  int64_t entries = job->batch.size * job->split_count * row_parts;
  Tasks tasks = {product, row_parts,
                 columns <= job->block_columns ? 1 : ceil_div(columns, job->block_columns)};
  if (product->threads > 1 && entries % product->threads && entries < 4L * product->threads) {
    int64_t even = round_up(tasks.column_parts, product->threads);
    tasks.column_parts = min64(even, ceil_div(columns, STREAMED_COLUMN_GRAIN));
  }
  product_spread(product, entries * tasks.column_parts, run_tasks, &tasks);
}
