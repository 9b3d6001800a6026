// What each instruction set contributes to the engine. template/ writes all of it once, over the
// few vector operations in each set's folder. No microkernel touches memory beyond its operands.
#pragma once

#include "routines/contraction/job.h"

enum { TILE_ROWS = 6 };

// A tile's width in vectors. They are here because plans are also made for other architectures.
#define AVX2_TILE_VECTORS 2
#define AVX512_TILE_VECTORS 4
#define NEON_TILE_VECTORS 4

// How many of the remaining rows the next tile takes. The last two share what is left: one or two
// rows cannot hide the latency of a multiply-add.
static inline int strip_rows(int64_t remaining) {
  if (remaining <= TILE_ROWS) return (int)remaining;
  return remaining < TILE_ROWS + 4 ? (int)(remaining + 1) / 2 : TILE_ROWS;
}

// A stretch of a block's depth that is evenly strided in an operand.
typedef struct {
  int64_t offset;   // In the operand.
  int64_t position; // In the block, in units.
  int64_t units, elements;
} Run;

// Memory that is needed soon. Tiles prefetch one chunk after every few positions: in a burst, the
// requests would fill the cache's queue of misses and stall the multiplications.
enum { CHUNK_BYTES = 4 * CACHE_LINE };

typedef struct {
  const char *const *next, *const *end;
  int64_t interval;
} Chunks;

// Up to TILE_ROWS rows times a packed block. A panel is [position][tile_vectors vectors].
typedef struct {
  int rows;
  const char *left[TILE_ROWS];
  int64_t left_step; // From one unit to the next.
  const Run *runs;
  int64_t run_count;
  const char *panels;
  int64_t panel_stride;
  char *sums[TILE_ROWS];
  int64_t row_bytes; // Of `sums`.
  bool adds;         // Whether `sums` holds earlier blocks.
  bool is_flipped;   // Whether the panels are FORMAT_FLIPPED_QUADS.
  Chunks chunks;
} Strip;

// A product whose right operand is read in place. The left one is in the type of the sums.
typedef struct {
  int64_t rows, columns, depth;
  const char *left;
  int64_t left_stride, left_step; // To the next row, and the next element in depth.
  const char *right;
  int64_t right_stride; // Along whichever axis is not contiguous.
  char *sums;
  int64_t sums_stride;
  int64_t blocks;        // That the depth is dealt into, when columns are adjacent.
  int64_t adjacent_rows; // Of the right operand in one block; 0 if they are dealt out in turn.
  int64_t entries;
  Offsets entry_strides; // All in bytes.
} Stream;

// Copies `lines` rows or columns of an operand into panels of `width` lines, [position][line]. It
// may overwrite a vector's worth of bytes after each position.
typedef struct {
  const char *source;
  int64_t stride; // Along whichever axis is not contiguous.
  int64_t lines, elements;
  char *panels;
  int64_t width, panel_stride;
} Packing;

// Winograd's transforms (winograd.c) between a square of vectors of f32 and its 4 x 4 terms.
// Name, function, the square's side.
#define EXPANSIONS(X) X(INPUT, input, 4) X(FILTER, filter, 3) X(GRADIENT, gradient, 2)
#define REDUCTIONS(X) X(OUTPUT, output, 2) X(FILTER_GRADIENT, filter_gradient, 3)

typedef enum {
#define X(NAME, name, side) TRANSFORM_##NAME,
  EXPANSIONS(X) REDUCTIONS(X)
#undef X
      TRANSFORM_COUNT
} Transform;

enum { TERMS = 16 };

typedef struct {
  char *pixels[TERMS]; // Row by row. Each is `bytes` long.
  int64_t bytes;
  char *terms;
  int64_t term_stride;
  int64_t panel_stride; // Each term is cut into panels, unless this is the bytes of a panel's row.
  bool adds;            // Whether a reduction adds to the pixels.
} Square;

typedef struct {
  void (*pack_across)(const Packing *packing); // The lines are adjacent.
  void (*pack_along)(const Packing *packing);  // Each line is contiguous; `width` is whole vectors.
  // Makes units of contiguous elements. It may overwrite a vector's worth of bytes after them.
  void (*convert)(char *units, const char *source, int64_t elements);
} Packers;

typedef struct {
  void (*across)(const Stream *stream);
  void (*along)(const Stream *stream); // Needs a contiguous left operand.
} Streamers;

typedef struct {
  int vector_bytes, tile_vectors;
  void (*multiply[ARITHMETIC_COUNT])(const Strip *strip);
  Packers packers[FORMAT_COUNT];
  // For formats that have one element in a unit. FORMAT_COPY_32 is f32.
  Streamers streamers[FORMAT_COUNT];
  // These return whether all pixels that they wrote are finite. The terms are whole vectors.
  bool (*transform[TRANSFORM_COUNT])(const Square *square);
  // Adds `terms` to `sums`.
  void (*add)(Arithmetic arithmetic, char *sums, const char *terms, int64_t bytes);
  // Rounds f32 to bf16 or f16.
  void (*narrow)(Dtype dtype, char *result, const char *sums, int64_t count);
} Microkernels;

extern const Microkernels generic_microkernels, avx2_microkernels, avx512_microkernels,
    neon_microkernels;

// For another architecture, only the sizes are set.
const Microkernels *microkernels_for(Isa isa);

static inline int64_t panel_row_bytes(const Microkernels *kernels) {
  return (int64_t)kernels->vector_bytes * kernels->tile_vectors;
}
