// From a graph to a plan and its kernels.
#pragma once

#include "exec/plan.h"
#include "graph/graph.h"
#include "kernel/ir.h"
#include "passes/options.h"
#include "plan/notes.h"

typedef struct {
  Kernel kernel;
  double native_nanoseconds, interpreted_nanoseconds; // Estimated, for one run of the program.
  bool is_shared;                                     // Whether all cores work on it.
} PlannedKernel;

typedef struct {
  Plan plan;
  const PlannedKernel *kernels; // No two alike; plan.kernel_count of them.
  double flops, bytes_moved;    // Counting each step once.
  StepNotes notes;
} Planned;

// Plans a module that passes_run returned. The result lives in `out`, and the module's arena holds
// only temporaries. Either may fail (base/arena.h).
Planned plan_module(Arena *out, const Module *module, const CompileOptions *options);

// A listing for people.
void planned_print(Text *text, const Planned *planned);
