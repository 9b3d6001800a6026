// Events: what happens once, and who waits for it.
#pragma once

#include "base/references.h"
#include "base/ring.h"
#include "base/status.h"
#include "systolic_tasks.h"

#include <pthread.h>

typedef struct Listener {
  Ring link;
  // Called once, with no lock held. `status` is only lent.
  void (*notify)(struct Listener *listener, sy_status status);
  bool is_attached;
} Listener;

struct sy_event {
  References references;
  atomic_uint phase;
  unsigned generation; // Of the process that made it (base/fork.h).
  sy_status status;    // Once it has happened.
  pthread_mutex_t lock;
  Ring listeners;
  // Of an event that begins a larger object, which signals it: releases the rest.
  void (*finalize)(sy_event *event);
};

// For the start of a block from malloc. It has one reference.
void event_init(sy_event *event);
// Takes over `status`, unless it returns false because the event has happened already.
bool event_signal(sy_event *event, sy_status status);
bool event_has_happened(sy_event *event);
// Fails only if the event belongs to a task from before a fork, and so will never happen.
MUST_USE sy_status event_await(sy_event *event);

// Returns false, and does nothing, if the event has happened.
bool event_attach(sy_event *event, Listener *listener);
// Returns false if it is too late to prevent the notification.
bool event_detach(sy_event *event, Listener *listener);

// A time that the user gave, within what can be added to the clock. Positive stays positive.
int64_t to_nanoseconds(double seconds);
static inline double to_seconds(int64_t nanoseconds) { return (double)nanoseconds / 1e9; }
