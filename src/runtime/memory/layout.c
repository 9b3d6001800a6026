// Tiling a dimension writes its positions with two digits instead of one, so a stored array is a
// dense one of higher rank. Where tiles overhang the edge, the elements that exist form a few boxes
// of digits, and each box is one strided copy.
#include "runtime/memory/layout.h"

#include "runtime/memory/copy.h"

#include <string.h>

// One dimension of the array as it is stored. It is one digit of a position along `axis`, worth
// `weight` elements.
typedef struct {
  int axis;
  int64_t count, weight, byte_stride;
} Digit;

typedef struct {
  int digit_count;
  Digit digits[MOST_RANK]; // From major to minor.
  size_t bytes;
} Storage;

int layout_axis(const sy_layout *layout, int rank, int position) {
  return layout->minor_to_major ? (int)layout->minor_to_major[position] : rank - 1 - position;
}

bool layout_is_row_major(const sy_layout *layout, int rank) {
  for (int i = 0; layout->minor_to_major && i < rank; i++)
    if (layout->minor_to_major[i] != rank - 1 - i) return false;
  return !layout->tiles[0][0];
}

static sy_status order_digits(Shape shape, const sy_layout *layout, Storage *storage) {
  int rank = storage->digit_count = shape.dims.count;
  uint64_t seen = 0;
  for (int i = 0; i < rank; i++) {
    int64_t axis = layout->minor_to_major ? layout->minor_to_major[i] : rank - 1 - i;
    if (axis < 0 || axis >= rank || seen >> axis & 1)
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "a layout must name each of the %d dimensions once; entry %d is %lld",
                            rank, i, (long long)axis);
    seen |= UINT64_C(1) << axis;
    storage->digits[rank - 1 - i] = (Digit){(int)axis, shape.dims.at[axis], 1};
  }
  return NULL;
}

static bool is_leading(const Storage *storage, const Digit *digit) {
  for (const Digit *other = storage->digits; other < digit; other++)
    if (other->axis == digit->axis) return false;
  return true;
}

static sy_status apply_tile(Storage *storage, const int *sizes) {
  int rank = 0, count = storage->digit_count;
  while (rank < SY_MOST_TILE_RANK && sizes[rank]) rank++;
  if (rank > count)
    return sy_status_make(SY_INVALID_ARGUMENT, "a tile has %d dimensions, but the array has %d",
                          rank, count);
  if (count + rank > MOST_RANK)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "an array and its tiles may have %d dimensions in all", MOST_RANK);
  for (int i = 0; i < rank; i++) {
    Digit *outer = &storage->digits[count - rank + i];
    if (sizes[i] < 0)
      return sy_status_make(SY_INVALID_ARGUMENT, "a tile has the size %d", sizes[i]);
    if (outer->count % sizes[i] && !is_leading(storage, outer))
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "a tile's size of %d does not divide the %lld "
                            "of the tile before it",
                            sizes[i], (long long)outer->count);
    storage->digits[count + i] = (Digit){outer->axis, sizes[i], outer->weight};
    outer->count = ceil_div(outer->count, sizes[i]);
    if (__builtin_mul_overflow(outer->weight, sizes[i], &outer->weight))
      return sy_status_make(SY_INVALID_ARGUMENT, "the layout's tiles are too large");
  }
  storage->digit_count += rank;
  return NULL;
}

static sy_status plan_storage(Shape shape, const sy_layout *layout, Storage *out_storage) {
  TRY(order_digits(shape, layout, out_storage));
  for (int i = 0; i < SY_MOST_TILES && layout->tiles[i][0]; i++)
    TRY(apply_tile(out_storage, layout->tiles[i]));
  int64_t bytes = dtype_bytes(shape.dtype);
  for (int i = out_storage->digit_count - 1; i >= 0; i--) {
    out_storage->digits[i].byte_stride = bytes;
    if (__builtin_mul_overflow(bytes, out_storage->digits[i].count, &bytes))
      return sy_status_make(SY_INVALID_ARGUMENT, "the layout's tiles are too large");
  }
  out_storage->bytes = (size_t)bytes;
  return NULL;
}

typedef struct {
  const Storage *storage;
  Dtype dtype;
  bool is_store;
  int order[MOST_RANK], order_count; // The digits that can be other than 0, the weightiest first.
  int64_t stored_strides[MOST_RANK], array_strides[MOST_RANK]; // For each digit.
  int64_t counts[MOST_RANK];                                   // Of the box.
  int64_t left[MOST_RANK]; // For each axis: the elements that its lesser digits are to cover.
} Walk;

// Chooses the range of each digit in turn: its values that are wholly inside the array, and then
// the one that straddles the edge.
static void copy_boxes(Walk *walk, int turn, char *stored, char *array) {
  if (turn == walk->order_count) {
    Shape box = {walk->dtype, {walk->counts, walk->storage->digit_count}};
    if (walk->is_store)
      copy_strided(box, stored, walk->stored_strides, array, walk->array_strides);
    else
      copy_strided(box, array, walk->array_strides, stored, walk->stored_strides);
    return;
  }
  int index = walk->order[turn];
  const Digit *digit = &walk->storage->digits[index];
  int64_t *left = &walk->left[digit->axis], before = *left, whole = before / digit->weight;
  if (whole) {
    walk->counts[index] = whole;
    *left = digit->weight;
    copy_boxes(walk, turn + 1, stored, array);
  }
  if (before % digit->weight) {
    walk->counts[index] = 1;
    *left = before % digit->weight;
    copy_boxes(walk, turn + 1, stored + whole * walk->stored_strides[index],
               array + whole * walk->array_strides[index]);
  }
  *left = before;
}

static void insert_by_weight(Walk *walk, int index) {
  const Digit *digits = walk->storage->digits;
  int at = walk->order_count++;
  for (; at && digits[walk->order[at - 1]].weight < digits[index].weight; at--)
    walk->order[at] = walk->order[at - 1];
  walk->order[at] = index;
}

static void transfer(const Storage *storage, Shape shape, char *stored, char *array,
                     const int64_t *strides, bool is_store) {
  if (shape_bytes(shape) == 0) return;
  Walk walk = {storage, shape.dtype, is_store};
  int64_t dense[MOST_RANK], stride = dtype_bytes(shape.dtype);
  for (int axis = shape.dims.count - 1; axis >= 0; stride *= shape.dims.at[axis--]) {
    dense[axis] = stride;
    walk.left[axis] = shape.dims.at[axis];
  }
  for (int i = 0; i < storage->digit_count; i++) {
    const Digit *digit = &storage->digits[i];
    walk.counts[i] = 1;
    if (digit->count == 1 || digit->weight >= shape.dims.at[digit->axis]) continue;
    walk.stored_strides[i] = digit->byte_stride;
    walk.array_strides[i] = digit->weight * (strides ? strides : dense)[digit->axis];
    insert_by_weight(&walk, i);
  }
  copy_boxes(&walk, 0, stored, array);
}

sy_status layout_bytes(Shape shape, const sy_layout *layout, size_t *out_bytes) {
  Storage storage = {0};
  TRY(plan_storage(shape, layout, &storage));
  *out_bytes = storage.bytes;
  return NULL;
}

sy_status layout_store(Shape shape, const sy_layout *layout, void *stored, const void *array) {
  Storage storage = {0};
  TRY(plan_storage(shape, layout, &storage));
  if (storage.bytes > (size_t)shape_bytes(shape)) memset(stored, 0, storage.bytes);
  transfer(&storage, shape, stored, (char *)array, NULL, true);
  return NULL;
}

sy_status layout_load(Shape shape, const sy_layout *layout, const void *stored, void *array,
                      const int64_t *strides) {
  Storage storage = {0};
  TRY(plan_storage(shape, layout, &storage));
  transfer(&storage, shape, (char *)stored, array, strides, false);
  return NULL;
}
