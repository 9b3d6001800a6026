#include "base/fork.h"

#include <sched.h>

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static Ring guards = {&guards, &guards};
static unsigned generation;

unsigned fork_generation(void) { return generation; }

void fork_guard_add(ForkGuard *guard, pthread_mutex_t *mutex) {
  guard->mutex = mutex;
  pthread_mutex_lock(&registry);
  ring_push(&guards, &guard->link);
  pthread_mutex_unlock(&registry);
}

void fork_guard_remove(ForkGuard *guard) {
  if (!guard->mutex) return;
  pthread_mutex_lock(&registry);
  ring_remove(&guard->link);
  pthread_mutex_unlock(&registry);
}

static void unlock_before(const ForkGuard *end) {
  RING_EACH (ForkGuard, guard, &guards, link) {
    if (guard == end) break;
    pthread_mutex_unlock(guard->mutex);
  }
  pthread_mutex_unlock(&registry);
}

// Returns the first that is busy, or NULL if it took them all.
static const ForkGuard *try_to_lock(void) {
  pthread_mutex_lock(&registry);
  RING_EACH (ForkGuard, guard, &guards, link)
    if (pthread_mutex_trylock(guard->mutex)) return guard;
  return NULL;
}

// It never waits while it holds one, so the order in which others take them does not matter.
static void lock_all(void) {
  for (const ForkGuard *busy; (busy = try_to_lock()); sched_yield()) unlock_before(busy);
}

static void resume_parent(void) { unlock_before(NULL); }

static void resume_child(void) {
  generation++;
  unlock_before(NULL);
}

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(lock_all, resume_parent, resume_child);
}
