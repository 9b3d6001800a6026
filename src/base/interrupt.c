#include "base/interrupt.h"

#include "base/futex.h"

_Thread_local const Interrupt *current_interrupt;
static _Thread_local Supervisor *installed;

void supervisor_pause(Supervisor *supervisor, bool is_paused) {
  supervisor->is_paused = is_paused;
  if (!is_paused) futex_wake(&supervisor->is_paused, EVERY_BAND);
}

void supervisor_await_turn(Supervisor *supervisor) {
  while (supervisor->is_paused) futex_wait(&supervisor->is_paused, true, EVERY_BAND, 0);
}

void supervisor_install(Supervisor *supervisor) { installed = supervisor; }

Interrupt interrupt_for(const atomic_bool *cancelled) {
  return (Interrupt){cancelled,
                     installed && cancelled == &installed->is_cancelled ? installed : NULL};
}
