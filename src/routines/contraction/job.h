// A job of the contraction engine:
//
//   result[batch, row, column] = sum of left[batch, row, depth] * right[batch, depth, column]
//
// Each of the four indices runs over a space of strided axes. In a convolution the rows are output
// positions and the depth is taps and channels. Its rows are cut into pieces, within each of which
// the same taps miss the padding and the dilation, so a piece is again a plain strided product.
//
// Everything that affects rounding is settled here: the order of the depth axes, and where the sum
// is cut into splits and blocks. Within a block, terms are added in order.
#pragma once

#include "base/cpu.h"
#include "graph/dtype.h"

enum { MOST_AXES = 6 };

// Operands' strides are in bytes, and the result's in elements.
typedef struct {
  int64_t extent, left, right, result;
} Axis;

typedef struct {
  int64_t left, right, result;
} Offsets;

// At least one axis, the outermost first.
typedef struct {
  int64_t size;
  int count;
  Axis axes[MOST_AXES];
} Space;

// How microkernels multiply. Each lane multiplies two units, of 8 bytes for F64 and otherwise 4. A
// unit holds one element, or a group of neighbours along the innermost depth axis, padded with
// zeros at that axis's end. Positions in the depth space count units.
#define ARITHMETICS(X)                                                                             \
  X(F32, f32)                                                                                      \
  X(F64, f64)                                                                                      \
  X(S32, s32)                                                                                      \
  X(S16_PAIRS, s16_pairs)                                                                          \
  X(BF16_PAIRS, bf16_pairs)                                                                        \
  X(S8_BY_U8, s8_by_u8)                                                                            \
  X(U8_BY_S8, u8_by_s8)

typedef enum {
#define X(NAME, name) ARITHMETIC_##NAME,
  ARITHMETICS(X)
#undef X
      ARITHMETIC_COUNT
} Arithmetic;

// How an operand's elements become units.
// Name, function, bytes in an element, elements in a unit, whether the bits stay as they are.
#define UNGROUPED_FORMATS(X)                                                                       \
  X(COPY_32, copy_32, 4, 1, true)                                                                  \
  X(COPY_64, copy_64, 8, 1, true)                                                                  \
  X(BF16_TO_F32, bf16_to_f32, 2, 1, false)                                                         \
  X(F16_TO_F32, f16_to_f32, 2, 1, false)                                                           \
  X(S8_TO_F32, s8_to_f32, 1, 1, false)                                                             \
  X(U8_TO_F32, u8_to_f32, 1, 1, false)                                                             \
  X(S8_TO_S32, s8_to_s32, 1, 1, false)                                                             \
  X(U8_TO_S32, u8_to_s32, 1, 1, false)
#define FORMATS(X)                                                                                 \
  UNGROUPED_FORMATS(X)                                                                             \
  X(S8_TO_PAIRS, s8_to_pairs, 1, 2, false)                                                         \
  X(U8_TO_PAIRS, u8_to_pairs, 1, 2, false)                                                         \
  X(PAIRS, pairs, 2, 2, true)                                                                      \
  X(QUADS, quads, 1, 4, true)                                                                      \
  X(FLIPPED_QUADS, flipped_quads, 1, 4, false) /* Moves s8 up to u8, or u8 down to s8, by 128. */

typedef enum {
#define X(NAME, ...) FORMAT_##NAME,
  FORMATS(X)
#undef X
      FORMAT_COUNT
} Format;

typedef struct {
  int element_bytes, group;
  bool is_verbatim;
} FormatInfo;

static const FormatInfo format_table[] = {
#define X(NAME, name, ...) {__VA_ARGS__},
    FORMATS(X)
#undef X
};

static inline int format_bytes(Format format) { return format_table[format].element_bytes; }
static inline int format_group(Format format) { return format_table[format].group; }
static inline int format_unit_bytes(Format format) { return format == FORMAT_COPY_64 ? 8 : 4; }

// A box of rows, and the taps of each depth axis that they use: `count` of them from `first`, in
// steps of the job's `tap_steps`. A depth axis's left stride spans one such step.
typedef struct {
  int64_t left, result; // Offsets of the first row and tap.
  int64_t row_count;
  int64_t extents[MOST_AXES];
  int64_t first[MOST_AXES], count[MOST_AXES];
} Piece;

typedef enum {
  METHOD_BLOCKED, // Packs blocks of the right operand into panels.
  // Blocked too, for 3 x 3 convolutions (winograd.c). There is one piece, and one axis in each
  // space.
  METHOD_WINOGRAD,          // The rows are tiles, and the depth is channels.
  METHOD_WINOGRAD_GRADIENT, // Of the filter. The rows are channels, and the depth is tiles.
  // These read the right operand in place, and need one piece and one axis in each space but batch.
  METHOD_ACROSS, // Its columns are adjacent.
  METHOD_ALONG,  // It is contiguous in depth.
} Method;

// For Winograd's methods: the images, which are cut into tiles of 2 x 2 outputs. The strides of
// pixels and of taps are each those of the arrays that have them.
typedef struct {
  Axis images;
  Axis pixels[2], taps[2]; // Down and across. The extent of `pixels` is that of the outputs.
  int64_t inputs[2], padding[2];
} Tiling;

typedef struct {
  Isa isa;
  int64_t l2_bytes; // That the blocks are sized for.
  Method method;
  Arithmetic arithmetic;
  Format left_format, right_format;
  Dtype result_dtype;
  int result_bytes; // Of an element.
  bool is_swapped;  // Whether `left` is the second array.
  bool packs_left;  // If not, microkernels read it in place.
  bool packs_right; // For METHOD_ACROSS: the operand is small, and is transposed first.
  bool prefetches;  // For METHOD_ACROSS: a block is adjacent rows, and fetches the next.
  bool is_parallel; // Whether it is worth waking other threads.
  int64_t right;    // The offset of the right operand's first element.
  Space batch, rows, columns, depth;
  int64_t tap_steps[MOST_AXES]; // The innermost is 1.
  int64_t depth_units;
  int64_t split_units; // Splits are summed apart, perhaps by different threads, and then added.
  int64_t split_count;
  int64_t block_units, block_columns;
  double flops;
  int64_t result_elements;
  Tiling tiling;
  int64_t fallback; // The offset from this job of one to run if a result is not finite, or 0.
  int piece_count;
  Piece pieces[];
} Contraction;

static inline Axis space_inner(const Space *space) { return space->axes[space->count - 1]; }
static inline bool left_is_contiguous(const Contraction *job) {
  return space_inner(&job->depth).left == format_bytes(job->left_format);
}
static inline int job_unit_bytes(const Contraction *job) {
  return format_unit_bytes(job->right_format);
}

// Whether microkernels can keep their sums in the output.
static inline bool sums_fit_output(const Contraction *job) {
  int64_t stride = 1;
  for (int i = job->columns.count - 1; i >= 0; i--) {
    if (job->columns.axes[i].result != stride) return false;
    stride *= job->columns.axes[i].extent;
  }
  return job->split_count > 1 || job->result_bytes == job_unit_bytes(job);
}
