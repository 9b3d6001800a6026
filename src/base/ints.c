#include "base/ints.h"

#include "base/text.h"

#include <inttypes.h>

Ints ints_copy(Arena *arena, Ints ints) {
  return (Ints){arena_copy(arena, ints.at, (size_t)ints.count * sizeof *ints.at), ints.count, 0};
}

Ints ints_filled(Arena *arena, int count, int64_t value) {
  Ints filled = LIST_NEW(arena, Ints, count);
  for (int i = 0; i < count; i++) filled.at[i] = value;
  return filled;
}

Ints ints_range(Arena *arena, int64_t first, int64_t end) {
  Ints range = LIST_NEW(arena, Ints, (int)max64(end - first, 0));
  for (int i = 0; i < range.count; i++) range.at[i] = first + i;
  return range;
}

Ints ints_join(Arena *arena, Ints front, Ints back) {
  Ints joined = LIST_NEW(arena, Ints, front.count + back.count);
  for (int i = 0; i < front.count; i++) joined.at[i] = front.at[i];
  for (int i = 0; i < back.count; i++) joined.at[front.count + i] = back.at[i];
  return joined;
}

Ints ints_pick(Arena *arena, Ints ints, Ints positions) {
  Ints picked = LIST_NEW(arena, Ints, positions.count);
  for (int i = 0; i < positions.count; i++) picked.at[i] = ints.at[positions.at[i]];
  return picked;
}

Ints ints_complement(Arena *arena, Ints ints, int count) {
  Ints rest = {0};
  for (int i = 0; i < count; i++)
    if (!ints_contain(ints, i)) PUSH(arena, &rest, i);
  return rest;
}

Ints ints_inverse(Arena *arena, Ints permutation) {
  Ints inverse = LIST_NEW(arena, Ints, permutation.count);
  for (int i = 0; i < permutation.count; i++) inverse.at[permutation.at[i]] = i;
  return inverse;
}

Ints ints_strides(Arena *arena, Ints dims) {
  Ints strides = ints_filled(arena, dims.count, 1);
  for (int i = dims.count - 1; i > 0; i--) strides.at[i - 1] = strides.at[i] * dims.at[i];
  return strides;
}

bool ints_equal(Ints a, Ints b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++)
    if (a.at[i] != b.at[i]) return false;
  return true;
}

bool ints_all_equal(Ints ints, int64_t value) {
  for (int i = 0; i < ints.count; i++)
    if (ints.at[i] != value) return false;
  return true;
}

bool ints_are_identity(Ints ints) {
  for (int i = 0; i < ints.count; i++)
    if (ints.at[i] != i) return false;
  return true;
}

bool ints_ascend(Ints ints) {
  for (int i = 1; i < ints.count; i++)
    if (ints.at[i] < ints.at[i - 1]) return false;
  return true;
}

int last_long_axis(Ints dims) {
  int axis = dims.count - 1;
  while (axis >= 0 && dims.at[axis] == 1) axis--;
  return axis;
}

int ints_find(Ints ints, int64_t value) {
  for (int i = 0; i < ints.count; i++)
    if (ints.at[i] == value) return i;
  return -1;
}

int64_t ints_product(Ints ints) {
  int64_t product = 1;
  for (int i = 0; i < ints.count; i++) product *= ints.at[i];
  return product;
}

const char *ints_text(Arena *arena, Ints ints) {
  Text text = {.arena = arena};
  for (int i = 0; i < ints.count; i++) text_format(&text, "%s%" PRId64, i ? "," : "", ints.at[i]);
  return text_string(&text);
}
