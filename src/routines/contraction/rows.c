// The engine's second way in. The scratch memory has room for every block of one batch entry, and
// each is packed when first needed.
#include "routines/contraction/block.h"
#include "routines/contraction/tuning.h"
#include <string.h>

typedef struct {
  int64_t *entry;  // Which one the blocks belong to, or -1.
  bool *is_packed; // For each block, by depth and then by columns.
  char *panels;    // Likewise.
  int64_t column_blocks, block_count, block_bytes;
} Kept;

static size_t carve_kept(Block *block, Kept *kept, char *base) {
  const Contraction *job = block->job;
  size_t used = 0;
  kept->column_blocks = ceil_div(job->columns.size, job->block_columns);
  kept->block_count = kept->column_blocks * ceil_div(job->depth_units, job->block_units);
  kept->block_bytes = block_bytes(block);
  kept->entry = carve(base, &used, sizeof(int64_t));
  kept->is_packed = carve(base, &used, kept->block_count);
  kept->panels = carve(base, &used, kept->block_count * kept->block_bytes);
  plain_blocks.carve(block, base, &used, CALL_ROWS);
  return used;
}

size_t contraction_rows_scratch(const void *description) {
  Block block = block_begin(description);
  return carve_kept(&block, &(Kept){0}, NULL);
}

void contraction_rows_reset(void *scratch) { *(int64_t *)scratch = -1; }

static Range overlap(Range a, Range b) {
  return (Range){max64(a.begin, b.begin), min64(a.end, b.end)};
}

// An empty range is moved to the start, so that it still lies in a block.
static Range depth_in_units(const Contraction *job, Range elements) {
  if (job->depth.count > 1) return (Range){0, job->depth_units};
  elements = overlap(elements, (Range){0, job->depth.size});
  if (range_size(elements) <= 0) return (Range){0, 0};
  int group = format_group(job->right_format);
  return (Range){elements.begin / group, ceil_div(elements.end, group)};
}

// Multiplies rows by the part of the kept block at (`unit`, `column`) that is wanted.
static void multiply_kept(Block *block, const Kept *kept, int64_t unit, int64_t column, Range rows,
                          Range columns, Range depth) {
  const Contraction *job = block->job;
  int64_t index = unit / job->block_units * kept->column_blocks + column / job->block_columns;
  block->panels = kept->panels + index * kept->block_bytes;
  block->origin = unit;
  block->depth = (Range){unit, min64(unit + job->block_units, job->depth_units)};
  block->columns = (Range){column, min64(column + job->block_columns, job->columns.size)};
  if (!kept->is_packed[index]) plain_blocks.pack(block);
  kept->is_packed[index] = true;

  int64_t width = block->panel_columns;
  block->is_first = unit <= depth.begin;
  block->is_last = block->depth.end >= depth.end;
  block->depth = overlap(block->depth, depth);
  block->columns = overlap(block->columns, (Range){columns.begin / width * width, columns.end});
  block->panels += (block->columns.begin - column) / width * block->panel_stride;
  plain_blocks.multiply(block, &job->pieces[0], rows, 0);
}

static void multiply_entry(Block *block, const Kept *kept, Range rows, Range columns, Range depth) {
  const Contraction *job = block->job;
  for (int64_t column = columns.begin / job->block_columns * job->block_columns;
       column < columns.end; column += job->block_columns) {
    int64_t unit = depth.begin / job->block_units * job->block_units;
    do {
      multiply_kept(block, kept, unit, column, rows, columns, depth);
      unit += job->block_units;
    } while (unit < depth.end);
  }
}

void contraction_rows(const void *description, const ContractionRows *part, void *scratch) {
  const Contraction *job = description;
  Product product = product_begin(job, part->left, part->right, part->result);
  Block block = block_begin(job);
  Kept kept;
  carve_kept(&block, &kept, scratch);
  Range columns = overlap(part->columns, (Range){0, job->columns.size});
  Range depth = depth_in_units(job, part->depth);
  if (range_size(columns) <= 0) return;
  for (int64_t row = part->rows.begin; row < part->rows.end;) {
    int64_t entry = row / job->rows.size, first = row % job->rows.size;
    int64_t count = min64(min64(part->rows.end - row, job->rows.size - first), CALL_ROWS);
    if (*kept.entry != entry) memset(kept.is_packed, 0, kept.block_count);
    *kept.entry = entry;
    block.entry = product_entry(&product, entry);
    multiply_entry(&block, &kept, (Range){first, first + count}, columns, depth);
    row += count;
  }
}

// To the engine, the operand's rows are the depth and its columns are the rows.
void contraction_rows_add(const void *description, const ContractionRows *part, void *scratch) {
  const Contraction *job = description;
  Product product = product_begin(job, part->left, part->right, part->result);
  Block block = block_begin(job);
  Kept kept;
  carve_kept(&block, &kept, scratch);
  int64_t first = part->rows.begin % job->depth.size;
  block.entry = product_entry(&product, part->rows.begin / job->depth.size);
  block.panels = kept.panels;
  block.columns = (Range){0, job->columns.size};
  block.depth = depth_in_units(job, (Range){first, first + range_size(part->rows)});
  block.origin = block.depth.begin;
  if (!first)
    memset(block.entry.output.at, 0,
           (size_t)(job->rows.size * job->columns.size * job->result_bytes));
  plain_blocks.pack(&block);
  plain_blocks.multiply(&block, &job->pieces[0], overlap(part->depth, (Range){0, job->rows.size}),
                        0);
}
