// Stopping or pausing a run from outside.
//
// The threads of a run pass checkpoints: between steps, and between the tiles of a step. At one,
// they sleep while the run is paused. Once it is cancelled they skip the rest of the step, whose
// results are then garbage, and the run fails before anyone sees them.
#pragma once

#include "base/macros.h"

#include <stdatomic.h>

// Whoever schedules a run, and so may pause it.
typedef struct Supervisor {
  atomic_bool is_cancelled;
  atomic_uint is_paused;
  // Told, on the run's own thread, before and after each call to the host.
  void (*enter_call)(struct Supervisor *supervisor);
  void (*leave_call)(struct Supervisor *supervisor);
} Supervisor;

void supervisor_pause(Supervisor *supervisor, bool is_paused);
// Returns once the run is not paused.
void supervisor_await_turn(Supervisor *supervisor);
// From now on it is in charge of this thread's runs that watch its `is_cancelled`. Or NULL.
void supervisor_install(Supervisor *supervisor);

typedef struct {
  const atomic_bool *cancelled;
  Supervisor *supervisor; // Or NULL.
} Interrupt;

// For a run that this thread is about to start.
Interrupt interrupt_for(const atomic_bool *cancelled);

// A checkpoint. Returns whether to go on, which is always so for NULL.
static inline bool interrupt_allows(const Interrupt *interrupt) {
  if (!interrupt) return true;
  Supervisor *supervisor = interrupt->supervisor;
  if (supervisor && atomic_load_explicit(&supervisor->is_paused, memory_order_relaxed))
    supervisor_await_turn(supervisor);
  return !atomic_load_explicit(interrupt->cancelled, memory_order_relaxed);
}

// Of the run that this thread works for, or NULL.
extern _Thread_local const Interrupt *current_interrupt;

// For a loop in one item of a pool's job, if the item can take much over 100 us.
static inline bool checkpoint(void) { return interrupt_allows(current_interrupt); }
