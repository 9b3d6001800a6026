// Making one kernel of a small loop's kernels, so that its scalars stay in registers between trips.
#pragma once

#include "base/list.h"
#include "kernel/ir.h"

typedef struct {
  Kernel kernel;
  int64_t tasks;
  const int *buffers; // For each of its buffers, the loop's.
} LoopPart;

typedef struct {
  LIST(LoopPart) parts; // In the order of one trip.
  int buffer_count;
  const bool *is_temporary; // By buffer: whether each trip's values are dead after it.
  // The pred that says whether another trip follows.
  int proceed_buffer;
  int64_t proceed_offset;
  int64_t most_trips;
} KernelLoop;

// A kernel of one task that makes from one to `most_trips` trips. May fail (base/arena.h).
Kernel kernel_repeat(Arena *arena, const KernelLoop *loop);
