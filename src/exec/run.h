// Running a plan.
#pragma once

#include "exec/code.h"
#include "exec/plan.h"
#include "pod/across.h"

#include <stdatomic.h>

typedef _Atomic(KernelFunction *) KernelEntry;

// What runs a plan's kernels.
typedef struct {
  KernelEntry *const *entries; // One for each kernel. It may go from NULL to code at any time.
  const void *library;
  // Stands in, on any thread, for a kernel that has no code. `scratch` is that thread's own.
  void (*interpret)(void *context, int kernel, void *const *arrays, int64_t begin, int64_t end,
                    void *scratch);
  void *context;
  size_t scratch_bytes;
} Kernels;

// Told of each step as it ends, on the thread that ran it. `device` is one of the plan's, or -1 for
// an exchange among several. `start` is by clock_nanoseconds.
typedef struct StepObserver {
  void (*step_done)(const struct StepObserver *observer, const Plan *plan, int device,
                    const Step *step, int64_t start);
} StepObserver;

// Arrays are dense, row-major and aligned to their elements. A parameter that a result aliases is
// overwritten and must be at that result's address; the others are only read. There is a
// list of parameters and one of results for each of this process's devices, joined.
typedef struct {
  void *const *parameters;
  void *const *results;
  void *workspace; // Aligned to CACHE_LINE.
  HostHandler *host;
  void *host_context;
  const atomic_bool *cancelled; // Optional. Polled at checkpoints (base/interrupt.h).
  Ownership ownership;          // Zeroed if all the devices are this process's.
  const StepObserver *observer; // Optional.
} ProgramRun;

// The size of ProgramRun.workspace, with `local_count` of the devices in this process.
size_t plan_workspace_bytes(const Plan *plan, const Kernels *kernels, int local_count);
// Allocates only what passes between ranks, and messages between devices. Any number of threads may
// run one plan at once, each with its own workspace.
MUST_USE sy_status plan_run(const Plan *plan, const Kernels *kernels, const ProgramRun *run);
