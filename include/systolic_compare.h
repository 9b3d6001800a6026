// Running one program in two ways, and finding where they part. The conventions are those of
// systolic.h.
#ifndef SYSTOLIC_COMPARE_H
#define SYSTOLIC_COMPARE_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// How an array of the second side differs from the first side's. The error of an element is
// |a - b| / (|a| + the root mean square of the first array), so that one near zero is judged by the
// size of its neighbours. Two NaNs are equal; a NaN or an infinity on one side alone is an infinite
// error.
typedef struct sy_difference {
  sy_shape shape;
  int64_t unequal_count;
  int64_t diverging_count; // Beyond the tolerance. Integers and preds have none.
  double tolerance, largest_error, largest_distance;
  int64_t worst_index;      // Of the largest error, in row-major order.
  char worst_values[2][64]; // That element on each side, as text.
} sy_difference;

// The first op, in the program's order, whose value diverges.
typedef struct sy_divergence {
  const char *op;     // "dot(f32[8,64], f32[64,4])"
  const char *place;  // "file:line:column", or "".
  const char *within; // The calls, branches and trips around it, a line each, outermost first.
  sy_difference difference;
  // With the first side's operands on both sides. If nothing diverges here, the op only magnifies
  // smaller differences from before it. NULL where the op cannot be run alone.
  const sy_difference *alone;
} sy_divergence;

typedef struct sy_comparison {
  bool agrees;
  int result_count;
  const sy_difference *results;
  const sy_divergence *divergence; // If it was asked for and found; otherwise NULL.
} sy_comparison;

typedef struct sy_compare_options {
  const sy_compile_options *compile[2]; // For each side.
  // The largest error of a float that counts as agreement. By default 1e-10 for f64, 1e-4 for f32,
  // and two steps of a narrower type.
  double tolerance;
  bool exact; // A tolerance of 0.
  // If results diverge, looks for the first op that does. Parts of the program then run many times,
  // with their effects.
  bool bisect;
} sy_compare_options;

// `inputs` are whole arrays, on any device.
SY_FALLIBLE sy_compare(const sy_program *program, sy_client *const clients[2],
                       sy_buffer *const *inputs, int input_count, const sy_compare_options *options,
                       sy_comparison **out_comparison);
SY_API void sy_comparison_release(sy_comparison *comparison);

#ifdef __cplusplus
}
#endif
#endif
