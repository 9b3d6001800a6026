// Routines: the work that is written in C rather than generated.
//
// The compiler describes each job in a struct without pointers, which is kept in the plan. A
// routine spreads its own work over the pool, allocates nothing, and gives the same bits on any
// number of threads.
#pragma once

#include "base/status.h"

typedef struct {
  size_t shared_bytes;
  size_t worker_bytes; // For each of pool_size() workers.
} Scratch;

typedef struct {
  const void *job;     // Aligned to 8 bytes.
  void *const *arrays; // The operands, then the results, which overlap nothing.
  char *shared;        // Scratch, aligned to CACHE_LINE.
  char *workers;       // Worker w's scratch starts at w * worker_stride, aligned likewise.
  size_t worker_stride;
} RoutineCall;

typedef struct {
  const char *name;
  Scratch (*scratch)(const void *job);
  // The caller is in the mode of float_mode_enter. No routine is called with only empty results.
  sy_status (*run)(const RoutineCall *call);
  double (*flops)(const void *job);      // Optional.
  bool (*needs_lapack)(const void *job); // Optional.
} Routine;

typedef enum {
#define ROUTINE(NAME, name) ROUTINE_##NAME,
#include "routines/routines.def"
  ROUTINE_COUNT
} RoutineId;

const Routine *routine_get(RoutineId id);
// The `scratch` of a routine that needs none.
Scratch no_scratch(const void *job);
