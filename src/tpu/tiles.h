// How arrays lie in a TPU's memory: in tiles of a few rows by 128 lanes.
#pragma once

#include "graph/graph.h"
#include "tpu/chip.h"

enum { TILE_LANES = 128, TILE_ROWS = 8 };

// Sizes stop growing here, so that adding two cannot overflow.
#define MOST_HBM_BYTES 0x1p60

typedef struct {
  int lane_axis, row_axis; // The most minor axis and the next; -1 if the rank is too low.
  int rows, lanes;         // Of a tile.
  int element_bits;
} Tiling;

// The tiling of an array with these two axes most minor.
Tiling tiling_along(const Chip *chip, Shape shape, int lane_axis, int row_axis);

int64_t tiled_bytes(Shape shape, Tiling tiling);

// The HBM that an array takes in the tiling that the compiler picks: row-major, unless another
// order saves padding.
int64_t padded_bytes(const Chip *chip, Shape shape);
// The bytes of its elements alone.
int64_t unpadded_bytes(Shape shape);
