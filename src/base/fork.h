// Surviving fork, whose child has only the thread that called it.
#pragma once

#include "base/ring.h"

#include <pthread.h>

// Differs between a process and each of its descendants.
unsigned fork_generation(void);

// A mutex that fork takes first, so that the child finds it free and what it guards whole.
typedef struct {
  Ring link;
  pthread_mutex_t *mutex;
} ForkGuard;

void fork_guard_add(ForkGuard *guard, pthread_mutex_t *mutex);
// Accepts a zeroed guard.
void fork_guard_remove(ForkGuard *guard);
