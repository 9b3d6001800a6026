// Short lists of integers: dimensions, axes, strides.
#pragma once

#include "base/list.h"

typedef LIST(int64_t) Ints;

#define INTS(...) LIST_OF(Ints, int64_t, __VA_ARGS__)
#define NO_INTS ((Ints){0})

Ints ints_copy(Arena *arena, Ints ints);
Ints ints_filled(Arena *arena, int count, int64_t value);
// first, first + 1, ... up to but not including `end`.
Ints ints_range(Arena *arena, int64_t first, int64_t end);
Ints ints_join(Arena *arena, Ints front, Ints back);
// ints[positions[0]], ints[positions[1]], ...
Ints ints_pick(Arena *arena, Ints ints, Ints positions);
// The numbers below `count` that are not in `ints`, ascending.
Ints ints_complement(Arena *arena, Ints ints, int count);
// The permutation that undoes `permutation`.
Ints ints_inverse(Arena *arena, Ints permutation);
// Row-major strides, in elements, of an array with these dimensions.
Ints ints_strides(Arena *arena, Ints dims);

bool ints_equal(Ints a, Ints b);
bool ints_all_equal(Ints ints, int64_t value);
// Whether the list is 0, 1, 2, ...
bool ints_are_identity(Ints ints);
bool ints_ascend(Ints ints);
// The last axis whose extent is not 1, or -1.
int last_long_axis(Ints dims);
// The position of `value`, or -1.
int ints_find(Ints ints, int64_t value);
static inline bool ints_contain(Ints ints, int64_t value) { return ints_find(ints, value) >= 0; }
int64_t ints_product(Ints ints);
static inline int64_t gcd64(int64_t a, int64_t b) { return b ? gcd64(b, a % b) : a; }
// "1,2,3"
const char *ints_text(Arena *arena, Ints ints);
