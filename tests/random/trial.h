// Running one random program in two ways.
#pragma once

#include "generator.h"

typedef enum {
  FINDING_SKIPPED, // The comparison says nothing of this program.
  FINDING_AGREES,
  FINDING_XLA_REFUSES,
  FINDING_XLA_IS_WRONG, // NumPy agrees with us.
  FINDING_FAULT,
  FINDING_COUNT,
} Finding;

typedef struct {
  Arena *arena;
  uint64_t seed;
  RandomProgram program;
  bool is_large;   // Enough for the pool to share its work out.
  Arrays usual;    // The results of the default options on the interpreter, once known.
  char fault[512]; // What went wrong.
} Trial;

typedef struct {
  const char *name;
  Finding (*judge)(Trial *trial); // May fail (base/arena.h), which is a fault too.
  bool needs_peer;
} Comparison;

// The last has no name.
extern const Comparison comparisons[];

// Makes the program of a seed. May fail.
Trial trial_begin(Arena *arena, uint64_t seed, Choices overrides);
