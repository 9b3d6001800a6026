// How long a task will run: as earlier ones of its executable did, or else by the plan's counts.
#include "tasks/task.h"

#include "runtime/native/native.h"

#include <math.h>

// Per nanosecond and thread. Few cores do better, so that the time is a lower bound.
static const double FLOPS = 400, BYTES = 100;

enum {
  LEAST_NANOSECONDS = 1000,
  ASSUMED_TRIPS = 1000000, // Of a loop whose count depends on the data.
  // A measured estimate follows a shorter run at once, since the first runs also compile, and moves
  // by this fraction towards a longer one.
  RISE_DIVISOR = 4,
  NEGLIGIBLE_DIVISOR = 8, // A smaller change is not worth taking the cache line from submitters.
};

int64_t estimate_nanoseconds(const sy_executable *executable, bool is_lower_bound) {
  int64_t measured =
      atomic_load_explicit(&executable->record->task_nanoseconds, memory_order_relaxed);
  if (measured) return measured;
  if (is_lower_bound && executable->client->backend != &native_backend) return 0;
  const sy_cost *cost = &executable->cost;
  double trips = is_lower_bound ? 1 : isinf(cost->most_trips) ? ASSUMED_TRIPS : cost->most_trips;
  double once = fmax(cost->flops / FLOPS, cost->bytes_moved / BYTES) *
                executable->signature.device_count / cpu_host()->threads;
  return max64(to_nanoseconds(fmax(once, 1) * trips / 1e9), LEAST_NANOSECONDS);
}

void estimate_learn(sy_executable *executable, int64_t measured) {
  int64_t old = atomic_load_explicit(&executable->record->task_nanoseconds, memory_order_relaxed);
  measured = max64(measured, LEAST_NANOSECONDS);
  int64_t new = old &&measured > old ? old + (measured - old) / RISE_DIVISOR : measured;
  if (max64(new - old, old - new) > old / NEGLIGIBLE_DIVISOR)
    atomic_store_explicit(&executable->record->task_nanoseconds, new, memory_order_relaxed);
}

void estimate_doubt(sy_executable *executable) {
  int64_t old = atomic_load_explicit(&executable->record->task_nanoseconds, memory_order_relaxed);
  atomic_store_explicit(&executable->record->task_nanoseconds, old - old / NEGLIGIBLE_DIVISOR,
                        memory_order_relaxed);
}
