#include "runtime/memory/copy.h"

#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

enum {
  PARALLEL_GRAIN = 256 << 10, // Bytes that take several times as long as waking a worker.
  LEAST_COLUMNS = 4,
  TILE = 32, // Both sides of a transposed tile stay in L1.
};

typedef struct {
  int64_t count, to_stride, from_stride;
} Axis;

// The last two axes make a plane, and the others count planes.
typedef struct {
  char *to;
  const char *from;
  size_t element;
  int rank;
  Axis axes[MOST_RANK + 2];
} Copy;

typedef struct {
  char *to;
  const char *from;
} Ends;

static void copy_range(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Ends *ends = context;
  memcpy(ends->to + begin, ends->from + begin, (size_t)(end - begin));
}

void copy_bytes(void *to, const void *from, size_t size) {
  if (size >= (size_t)2 * PARALLEL_GRAIN)
    pool_run((int64_t)size, PARALLEL_GRAIN, copy_range, &(Ends){to, from});
  else if (size)
    memcpy(to, from, size);
}

static inline __attribute__((always_inline)) void copy_elements(char *to, const char *from,
                                                                Axis axis, size_t element) {
  for (int64_t i = 0; i < axis.count; i++)
    memcpy(to + i * axis.to_stride, from + i * axis.from_stride, element);
}

static bool is_dense(Axis axis, size_t element) {
  return axis.to_stride == (int64_t)element && axis.from_stride == (int64_t)element;
}

static void copy_row(char *to, const char *from, Axis axis, size_t element) {
  if (is_dense(axis, element)) {
    copy_bytes(to, from, (size_t)axis.count * element);
    return;
  }
  switch (element) {
  case 1: copy_elements(to, from, axis, 1); break;
  case 2: copy_elements(to, from, axis, 2); break;
  case 4: copy_elements(to, from, axis, 4); break;
  case 8: copy_elements(to, from, axis, 8); break;
  default: copy_elements(to, from, axis, element);
  }
}

static void copy_band(char *to, const char *from, Axis rows, Axis columns, size_t element) {
  int64_t width = is_dense(columns, element) ? columns.count : TILE;
  for (int64_t left = 0; left < columns.count; left += width) {
    Axis part = {min64(width, columns.count - left), columns.to_stride, columns.from_stride};
    for (int64_t row = 0; row < rows.count; row++)
      copy_row(to + row * rows.to_stride + left * part.to_stride,
               from + row * rows.from_stride + left * part.from_stride, part, element);
  }
}

// A band is TILE rows of a plane.
static void copy_bands(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Copy *copy = context;
  int outer = copy->rank - 2;
  Axis rows = copy->axes[outer];
  int64_t bands = ceil_div(rows.count, TILE);
  for (int64_t band = begin; band < end; band++) {
    int64_t top = band % bands * TILE, plane = band / bands;
    int64_t to = top * rows.to_stride, from = top * rows.from_stride;
    for (int i = outer - 1; i >= 0 && plane; i--) {
      Axis axis = copy->axes[i];
      to += plane % axis.count * axis.to_stride;
      from += plane % axis.count * axis.from_stride;
      plane /= axis.count;
    }
    Axis part = {min64(TILE, rows.count - top), rows.to_stride, rows.from_stride};
    copy_band(copy->to + to, copy->from + from, part, copy->axes[outer + 1], copy->element);
  }
}

static void copy_planes(Copy *copy, int64_t bytes) {
  int outer = copy->rank - 2;
  int64_t count = ceil_div(copy->axes[outer].count, TILE);
  for (int i = 0; i < outer; i++) count *= copy->axes[i].count;
  if (count > 1 && bytes >= (int64_t)2 * PARALLEL_GRAIN)
    pool_run(count, ceil_div(count, bytes / PARALLEL_GRAIN), copy_bands, copy);
  else
    copy_bands(copy, 0, count, 0);
}

// Joins the axis to the one before it if together they step evenly.
static void append_axis(Copy *copy, Axis axis) {
  if (axis.count == 1) return;
  Axis *last = &copy->axes[copy->rank - 1];
  if (last->to_stride == axis.count * axis.to_stride &&
      last->from_stride == axis.count * axis.from_stride)
    *last = (Axis){last->count * axis.count, axis.to_stride, axis.from_stride};
  else
    copy->axes[copy->rank++] = axis;
}

static int64_t shorter_stride(Axis axis) {
  return axis.count == 1 ? INT64_MAX : min64(labs(axis.to_stride), labs(axis.from_stride));
}

// Puts in the plane the axis along which the other side of a transposition is contiguous. Very
// short rows are walked the other way.
static void choose_rows(Copy *copy) {
  Axis *rows = &copy->axes[copy->rank - 2], *best = rows;
  for (Axis *axis = copy->axes; axis < rows; axis++)
    if (shorter_stride(*axis) < shorter_stride(*best)) best = axis;
  Axis chosen = *best;
  *best = *rows;
  *rows = chosen;
  Axis *columns = rows + 1;
  if (columns->count >= LEAST_COLUMNS || columns->count >= rows->count) return;
  *rows = *columns;
  *columns = chosen;
}

void copy_strided(Shape shape, void *to, const int64_t *to_strides, const void *from,
                  const int64_t *from_strides) {
  int64_t dense = shape_bytes(shape);
  if (dense == 0) return;
  Copy copy = {to, from, (size_t)dtype_bytes(shape.dtype), 2, {{.count = 1}, {.count = 1}}};
  for (int i = 0; i < shape.dims.count; i++) {
    dense /= shape.dims.at[i];
    append_axis(&copy, (Axis){shape.dims.at[i], to_strides ? to_strides[i] : dense,
                              from_strides ? from_strides[i] : dense});
  }
  choose_rows(&copy);
  copy_planes(&copy, shape_bytes(shape));
}
