// The contraction engine, a few rows at a time, for chains of dots that stay in the cache.
// The whole product is ROUTINE_CONTRACTION (routines/routine.h).
#pragma once

#include "base/macros.h"

typedef struct {
  int64_t begin, end;
} Range;

// Bounds of the contracted axis are rounded outwards to multiples of this.
enum { CONTRACTION_DEPTH_GRAIN = 4 };

typedef struct {
  // Where the arrays start, or would if they were whole: only the rows asked for are touched.
  const void *left, *right;
  void *result;
  Range rows; // Counts through the batch and the left operand's free axes, in row-major order.
  // The columns to compute. Up to 63 on either side may be written too, with their right values.
  Range columns;
  // The left operand is zero elsewhere, so the engine may skip it. Several contracted axes are
  // always summed whole. Bounds beyond either axis are clamped.
  Range depth;
} ContractionRows;

// `description` is from contraction_describe_rows (plan/contraction.h). Each thread needs scratch
// memory of its own, aligned to CACHE_LINE, which keeps the packed right operand of one batch
// entry.
size_t contraction_rows_scratch(const void *description);
// Must be called before the first rows, and whenever the right operand has changed.
void contraction_rows_reset(void *scratch);
// Computes on the calling thread. The bits do not depend on how rows are cut into calls; multiples
// of 6 are fastest.
void contraction_rows(const void *description, const ContractionRows *part, void *scratch);
// For a job from contraction_describe_row_sum, whose sum runs over the left operand's rows: adds
// those given, which lie in one batch entry, or starts the sum if they are its first. They are zero
// outside `depth`.
void contraction_rows_add(const void *description, const ContractionRows *part, void *scratch);
