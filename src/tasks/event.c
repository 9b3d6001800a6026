#include "tasks/event.h"

#include "base/fork.h"
#include "base/futex.h"

#include <math.h>
#include <stdlib.h>

enum { PENDING, AWAITED, HAPPENED };

// A short task ends sooner than a sleeping thread wakes.
enum { SPIN_NANOSECONDS = 20000 };

int64_t to_nanoseconds(double seconds) {
  static const double MOST_SECONDS = 1e8;
  return seconds > 0 ? (int64_t)ceil(fmin(seconds, MOST_SECONDS) * 1e9) : 0;
}

void event_init(sy_event *event) {
  *event = (sy_event){1, PENDING, fork_generation(), .lock = PTHREAD_MUTEX_INITIALIZER};
  ring_init(&event->listeners);
}

bool event_has_happened(sy_event *event) { return event->phase == HAPPENED; }

bool event_signal(sy_event *event, sy_status status) {
  pthread_mutex_lock(&event->lock);
  bool is_first = !event_has_happened(event);
  if (is_first) {
    event->status = status;
    if (atomic_exchange(&event->phase, HAPPENED) == AWAITED) futex_wake(&event->phase, EVERY_BAND);
  }
  while (is_first && !ring_is_empty(&event->listeners)) {
    Listener *listener = RING_ITEM(Listener, link, event->listeners.next);
    ring_remove(&listener->link);
    listener->is_attached = false;
    pthread_mutex_unlock(&event->lock);
    listener->notify(listener, status);
    pthread_mutex_lock(&event->lock);
  }
  pthread_mutex_unlock(&event->lock);
  return is_first;
}

bool event_attach(sy_event *event, Listener *listener) {
  pthread_mutex_lock(&event->lock);
  bool is_pending = listener->is_attached = !event_has_happened(event);
  if (is_pending) ring_append(&event->listeners, &listener->link);
  pthread_mutex_unlock(&event->lock);
  return is_pending;
}

bool event_detach(sy_event *event, Listener *listener) {
  pthread_mutex_lock(&event->lock);
  bool was_attached = listener->is_attached;
  if (was_attached) ring_remove(&listener->link);
  listener->is_attached = false;
  pthread_mutex_unlock(&event->lock);
  return was_attached;
}

static bool is_orphaned(const sy_event *event) {
  return event->finalize && event->generation != fork_generation();
}

// `deadline` is as for futex_wait.
static bool wait_until(sy_event *event, int64_t deadline) {
  Spin spin = {SPIN_NANOSECONDS};
  for (bool spins = true; !event_has_happened(event);) {
    if (is_orphaned(event) || (deadline && clock_nanoseconds() >= deadline)) return false;
    if (spins && (spins = spin_again(&spin))) continue;
    atomic_compare_exchange_strong(&event->phase, &(unsigned){PENDING}, AWAITED);
    futex_wait(&event->phase, AWAITED, EVERY_BAND, deadline);
  }
  return true;
}

sy_status event_await(sy_event *event) {
  if (wait_until(event, 0)) return NULL;
  return sy_status_make(SY_FAILED_PRECONDITION,
                        "the task was submitted before a fork, and runs only in the parent");
}

sy_status sy_event_create(sy_event **out_event) {
  sy_event *event = malloc(sizeof *event);
  if (!event) return status_out_of_memory();
  event_init(event);
  *out_event = event;
  return NULL;
}

sy_event *sy_event_retain(sy_event *event) {
  references_add(&event->references);
  return event;
}

void sy_event_release(sy_event *event) {
  if (!event || !references_drop(&event->references)) return;
  if (event->finalize) event->finalize(event);
  sy_status_free(event->status);
  free(event);
}

// A thread that it wakes may drop the reference that the caller relies on.
bool sy_event_signal(sy_event *event, sy_status status) {
  sy_event_retain(event);
  bool is_first = !event->finalize && event_signal(event, status);
  if (!is_first) sy_status_free(status);
  sy_event_release(event);
  return is_first;
}

sy_status sy_event_wait(sy_event *event) {
  TRY(event_await(event));
  return status_copy(event->status);
}

bool sy_event_wait_for(sy_event *event, double seconds) {
  return wait_until(event, clock_nanoseconds() + to_nanoseconds(seconds));
}
