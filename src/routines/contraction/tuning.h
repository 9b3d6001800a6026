// The engine's tuning constants. Figures are shares of the multiply-add peak on one core of a
// Zen 3 (AVX2, 32 KB L1, 512 KB L2), in f32, with weights that are not in any cache.
#pragma once

#include "routines/contraction/microkernels.h"

// Blocks
enum {
  // A block takes this many eighths of L2, leaving room for the next to arrive. On the product
  // 256 x 768 x 2304, 2 eighths gave 89%, 3 gave 90% and 4 gave 87%.
  BLOCK_EIGHTHS = 3,
  // The depth of a block. On 1024^3, 512 gave 91% and 256 gave 88%. It is halved where the left
  // operand is packed for each block, which makes blocks wider: bf16 went from 80% to 85%.
  BLOCK_UNITS = 512,
  // A right operand up to this deep and large is one block: 3 x 3 x 64 x 64 is.
  ONE_BLOCK_UNITS = 768,
  ONE_BLOCK_BYTES = 256 << 10,
  MOST_BLOCK_COLUMNS = 1024,
  // Rows that are packed together: three cache lines of a transposed operand.
  GROUP_ROWS = 8 * TILE_ROWS,
  // A left operand that is strided in depth is read in place by up to this many panels. With 4
  // that gave 84% against 80% when packed; with 8, at a stride of 512 bytes, 71% against 82%.
  UNPACKED_PANELS = 5,
  UNPACKED_ALIASED_PANELS = 2,
  ALIASING_STRIDE = 512,
  // Taps along a row make runs of their own from this length on.
  LONG_RUN = 12,
};

// Prefetching. It took 1536^3 from 85% to 89%, and a 7 x 7 image of 512 channels from 50% to 66%.
enum {
  MOST_CHUNKS = 256,
  LEAST_CHUNK_INTERVAL = 8, // 4 and 16 did no better.
  LEAST_PREFETCHING_STEPS = 256,
  LOOKAHEAD_LEAST_BYTES = 8 << 10,
  LOOKAHEAD_MOST_ROWS = 2048, // With more, packing is under 1% of the time.
};

// Tasks
enum {
  // Below these, about 10 us of multiply-adds or of memory, other threads gained nothing.
  PARALLEL_VECTORS = 1 << 16,
  PARALLEL_BYTES = 128 << 10,
  TASKS_PER_THREAD = 8,
  // Packing a cold block takes about as long as multiplying these rows by it.
  PACKING_COST_ROWS = 24,
  LEAST_TASK_ROWS = 32 * TILE_ROWS,
  // These bound the scratch memory for sums: of a task, and of a call of contraction_rows.
  TASK_ROWS = 128 * TILE_ROWS,
  CALL_ROWS = 32 * TILE_ROWS,
  // A sum is split until there are this many parts of about PART_ROWS x PART_COLUMNS to share.
  WANTED_PARTS = 8,
  PART_ROWS = 384,
  PART_COLUMNS = 128,
  LEAST_SPLIT_UNITS = 1024, // Adding a split then costs about 1% of making it.
  SPLIT_SUM_ELEMENTS = 1024,
};

// Streamed products
enum {
  ENTRY_CYCLES = 30, // To start on a batch entry.
  SKINNY_ROWS = 8,
  // More rows are streamed past a right operand that fits L1: 64^3 reached 95% so, and 81% in
  // blocks. Any number are streamed past a tiny one: 100000 x 16 x 5 took half the time so.
  STREAMED_MOST_ROWS = 64,
  STREAMED_TASK_ROWS = 32 * TILE_ROWS,
  SMALL_BYTES = 32 << 10,
  TINY_BYTES = 1 << 10,
  CACHED_BYTES = 256 << 10,
  STREAMED_COLUMN_GRAIN = 64,
  // Rows swept together. From memory, 4 and 8 gave 28 GB/s; in L2, 8 x 128 x 256 did best with 32.
  STREAMED_BLOCK_UNITS = 8,
  CACHED_BLOCK_UNITS = 32,
  // With 8 rows, prefetching took 768 x 3072 from 65 to 105 GFLOP/s on two cores. With 32, blocks
  // that are packed do better.
  PREFETCHING_LEAST_ROWS = 5,
  PREFETCHING_MOST_ROWS = 20,
  PREFETCHED_BLOCK_UNITS = 16,
  STREAMED_SUMS_BYTES = 256 << 10,
  STREAMED_SPLITS = 16,
  STREAMED_SPLIT_UNITS = 64, // For each row,
  STREAMED_SPLIT_ROWS = 4,   // up to this many.

  // Summing a vector's lanes costs several steps, so each row needs this much depth to pay for it.
  ALONG_DEPTH_PER_ROW = 8,
  ALONG_COLUMNS_PER_TASK = 1024,
  ALONG_SPLIT_UNITS = 8192,
};

// Winograd's methods. Against the direct sum's products, 8 x 56 x 56 x 64 runs at 165% of the peak.
enum {
  // Sums are reduced after each block, so depth matters more than staying in L2: a filter's
  // gradient reached 121% with these, and 109% with 48 units and 192 KB.
  WINOGRAD_BLOCK_UNITS = 128,
  WINOGRAD_BLOCK_BYTES = 512 << 10,
  WINOGRAD_SPLIT_UNITS = 512,
  GRADIENT_GROUP_ROWS = 48,
  WINOGRAD_TERM_CHUNKS = 64,
  // Packing a filter costs about as much as this many more tiles, and transforming tiles as this
  // many more columns. 16 channels, or a 7 x 7 image, then come out level with the direct sum.
  WINOGRAD_COST_TILES = 10,
  WINOGRAD_COST_COLUMNS = 12,
  WINOGRAD_LEAST_CHANNELS = 16,
};
