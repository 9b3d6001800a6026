// What an exported object file holds, as the exporter writes it and the runtime library reads it.
#pragma once

#include "base/cpu.h"
#include "exec/run.h"
#include "systolic_runtime.h"

typedef struct {
  sy_model described;
  Isa isa;
  Bytes image; // Of the plan (exec/image.h).
  Kernels kernels;
  size_t workspace_bytes, thread_bytes;
} Model;

// The library's internal symbols get this prefix (cmake/runtime.sh).
#define RUNTIME_PREFIX "sy_runtime_"

// A hash of the runtime's sources. A plan means something only to the code that it was made for.
extern const char runtime_stamp[];

// A workspace holds padding up to a cache line, the parameters' addresses, and the run's memory.
static inline size_t model_addresses_bytes(const Plan *plan) {
  return (size_t)round_up(plan->parameter_count * (int64_t)sizeof(void *), CACHE_LINE);
}
