// One device's run of a plan: a position, and the addresses of its arrays.
#pragma once

#include "base/clock.h"
#include "base/interrupt.h"
#include "exec/run.h"

typedef struct {
  const Plan *plan;
  const Kernels *kernels;
  const Interrupt *interrupt; // Or NULL.
  int device;
  // The areas of pool_size() workers. Between calls it may be changed for another such block, since
  // nothing there outlives a step.
  char *workers;
  size_t worker_stride;
  void **addresses; // For each of the plan's arrays. NULL for one in AREA_WORKER.
  const Step *next;
  const Step *step;             // Being run.
  const StepObserver *observer; // Or NULL.
} Machine;

// Puts a machine, whose other fields are set, at the plan's start.
void machine_start(Machine *m, void *workspace, void *const *parameters, void *const *results);

// Runs up to the end, or to a STEP_HOST or STEP_EXCHANGE, which is left for the caller to do and to
// step over. Fails if the run has been cancelled by then. The thread must be in the mode of
// float_mode_enter.
MUST_USE sy_status machine_advance(Machine *m);

MUST_USE sy_status run_cancelled(void);

static inline bool machine_is_done(const Machine *m) {
  return m->next == m->plan->steps + m->plan->step_count;
}
// Of the step where it stopped.
static inline void *const *machine_arrays(const Machine *m) {
  return m->addresses + m->next->first_array;
}

// These two stand around a step.
static inline int64_t machine_begin_step(const Machine *m) {
  return __builtin_expect(m->observer != NULL, false) ? clock_nanoseconds() : 0;
}
static inline void machine_end_step(const Machine *m, int device, const Step *step, int64_t start) {
  if (__builtin_expect(start != 0, false))
    m->observer->step_done(m->observer, m->plan, device, step, start);
}
