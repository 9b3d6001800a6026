// The rules here are read from the sizes and layouts that the TPU compiler prints.
#include "tpu/tiles.h"

#include <math.h>

enum { WORD_BITS = 32, LONGEST_VECTOR_TILE = 1024 };

static int element_bits(const Chip *chip, Dtype dtype) {
  if (dtype == DTYPE_PRED) return chip->generation < 4 ? WORD_BITS : 8;
  int bits = 2;
  while (bits < dtype_bits(dtype)) bits *= 2;
  return bits;
}

// Narrow elements are packed along rows into words.
static int least_rows(const Chip *chip, int bits) {
  return (int)max64(WORD_BITS / bits, 1) * (chip->generation < 4 ? 2 : 1);
}

static int most_rows(const Chip *chip, Dtype dtype, int bits, int64_t length) {
  int whole_register = TILE_ROWS * (int)max64(WORD_BITS / bits, 1);
  bool is_tall = bits == 16 ? chip->generation >= 7 : dtype != DTYPE_PRED;
  return is_tall && length >= whole_register ? whole_register : TILE_ROWS;
}

static int covering(int64_t length, int least, int most) {
  while (least < length && least < most) least *= 2;
  return least;
}

Tiling tiling_along(const Chip *chip, Shape shape, int lane_axis, int row_axis) {
  int bits = element_bits(chip, shape.dtype), least = least_rows(chip, bits);
  Tiling tiling = {lane_axis, row_axis, 1, TILE_LANES, bits};
  if (row_axis >= 0) {
    int64_t length = shape.dims.at[row_axis];
    tiling.rows = covering(length, least, most_rows(chip, shape.dtype, bits, length));
  } else {
    tiling.lanes = covering(shape_elements(shape), least * TILE_LANES, LONGEST_VECTOR_TILE);
  }
  return tiling;
}

static void consider(const Chip *chip, Shape shape, int lane_axis, Tiling *best) {
  for (int row_axis = shape.dims.count - 1; row_axis >= 0; row_axis--) {
    if (row_axis == lane_axis) continue;
    Tiling tiling = tiling_along(chip, shape, lane_axis, row_axis);
    if (tiled_bytes(shape, tiling) < tiled_bytes(shape, *best)) *best = tiling;
  }
}

// Only orders that the compiler has been seen to pick are tried: any axis along rows; along lanes
// the last, or the batch of an image; and, after v3, the last but one, if the array is a matrix or
// that axis fills the lanes.
static Tiling tiling_choose(const Chip *chip, Shape shape) {
  int last = shape.dims.count - 1;
  Tiling best = tiling_along(chip, shape, last, last > 0 ? last - 1 : -1);
  if (last < 1 ||
      (shape.dims.at[last] % TILE_LANES == 0 && shape.dims.at[last - 1] % best.rows == 0))
    return best;
  consider(chip, shape, last, &best);
  if (last == 3) consider(chip, shape, 0, &best);
  bool fills_lanes = shape.dims.at[last - 1] % TILE_LANES == 0;
  if (chip->generation >= 4 && (last == 1 || shape.dims.at[last] == 1 || fills_lanes))
    consider(chip, shape, last - 1, &best);
  return best;
}

static int64_t bounded_bytes(double bits) { return (int64_t)fmin(ceil(bits / 8), MOST_HBM_BYTES); }

int64_t tiled_bytes(Shape shape, Tiling tiling) {
  if (shape.dtype == DTYPE_TOKEN) return 0;
  double elements = shape.dims.count ? 1 : tiling.lanes;
  for (int axis = 0; axis < shape.dims.count; axis++) {
    int tile = axis == tiling.lane_axis ? tiling.lanes : axis == tiling.row_axis ? tiling.rows : 1;
    elements *= (double)round_up(shape.dims.at[axis], tile);
  }
  return bounded_bytes(elements * tiling.element_bits);
}

int64_t padded_bytes(const Chip *chip, Shape shape) {
  return tiled_bytes(shape, tiling_choose(chip, shape));
}

int64_t unpadded_bytes(Shape shape) {
  int bits = shape.dtype == DTYPE_PRED ? 8 : dtype_bits(shape.dtype);
  return bounded_bytes((double)shape_elements(shape) * bits);
}
