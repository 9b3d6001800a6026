// The random choices that make a program.
//
// A choice is a function of the seed, of the step that makes it and of its number in that step. So
// when the shrinker overrides one, those of other steps stay as they were. Lower means simpler.
#pragma once

#include "base/ints.h"
#include "base/table.h"

typedef struct {
  uint64_t key;
  int64_t value;
} Choice;

typedef LIST(Choice) Choices;

// Starts a program. Later overrides win. Every choice is logged in `arena`.
void choices_begin(Arena *arena, uint64_t seed, Choices overrides);
Choices choices_made(void);

typedef struct {
  uint64_t key, count;
} Step;

// Returns the step to go back to.
Step step_begin(void);
void step_end(Step outer);

// From 0 up to but not including `bound`; 0 if that is not positive.
int64_t below(int64_t bound);
static inline int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
// True once in so many times.
static inline bool one_in(int64_t times) { return below(times) == times - 1; }
// True unless the shrinker says otherwise.
bool is_kept(void);
#define ONE_OF(Type, ...)                                                                          \
  ((Type[]){__VA_ARGS__}[below(sizeof((Type[]){__VA_ARGS__}) / sizeof(Type))])

Ints shuffled(Arena *arena, int count);
Ints some_axes(Arena *arena, int rank);
Ints ints_between(Arena *arena, int count, int64_t low, int64_t high);

// For data, which is not shrunk: the next number of a sequence.
uint64_t next_bits(uint64_t *state);
