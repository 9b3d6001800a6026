// Arrays that are not row-major in memory.
#pragma once

#include "graph/graph.h"
#include "systolic_memory.h"

// Whether it says nothing that a zeroed layout does not.
bool layout_is_row_major(const sy_layout *layout, int rank);
// The dimension that is `position` places from the most minor.
int layout_axis(const sy_layout *layout, int rank, int position);

// The size with padding. This and the next two fail for a layout that does not suit the shape.
MUST_USE sy_status layout_bytes(Shape shape, const sy_layout *layout, size_t *out_bytes);
// Copies a row-major array in, and zeroes the padding.
MUST_USE sy_status layout_store(Shape shape, const sy_layout *layout, void *stored,
                                const void *array);
// Copies out to an array with these strides in bytes; NULL stands for dense and row-major.
MUST_USE sy_status layout_load(Shape shape, const sy_layout *layout, const void *stored,
                               void *array, const int64_t *strides);
