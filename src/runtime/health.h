// Whether a client's devices can run programs, and how that has gone.
#pragma once

#include "base/arena.h"
#include "base/fork.h"
#include "systolic_tasks.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
  _Atomic sy_device_state state; // As it was set: never SY_DEVICE_BUSY.
  int host;
  sy_fault fault;
  int runs; // In progress.
  int64_t busy_since, busy_nanoseconds;
  _Atomic int64_t brief_nanoseconds; // Of runs too short to be counted in those.
  int64_t failures, resets;
} DeviceHealth;

typedef struct HealthWatcher {
  Ring link;
  // Follows each change of a device's or a host's state, with the lock held.
  void (*notice)(struct HealthWatcher *watcher);
} HealthWatcher;

// The lock guards all but the atomic fields, which it orders too but anyone may read.
typedef struct {
  atomic_bool is_troubled; // Whether any state has ever been set, or any fault injected.
  pthread_mutex_t lock;
  ForkGuard guard;
  DeviceHealth *devices;   // By id.
  atomic_bool *is_offline; // By host.
  int host_count;
  _Atomic int64_t errors[SY_CODE_COUNT];
  Ring watchers;             // The client's queues,
  sy_task_stats past_queues; // and the sum of those that are gone.
} Health;

// For a client whose devices are open. May fail (base/arena.h).
Health *health_new(sy_client *client);
// Accepts NULL.
void health_finish(Health *health);

// Available, failed or in maintenance.
static inline sy_device_state health_state(const Health *health, int device) {
  const DeviceHealth *it = &health->devices[device];
  return health->is_offline[it->host] ? SY_DEVICE_FAILED : it->state;
}

// Why the device runs nothing; NULL if it does.
MUST_USE sy_status health_complaint(const Health *health, int device);

// Lets a run start, unless a device cannot take it or has a fault due. It may be skipped while
// there is no trouble.
MUST_USE sy_status health_admit(Health *health, sy_device *const *devices, int count);
// Marks the devices busy with one more run, or one fewer.
void health_occupy(Health *health, sy_device *const *devices, int count, int change);

// Where a status is counted. A handler may have made up its code.
static inline sy_code code_kind(sy_status status) {
  sy_code code = sy_status_code(status);
  return (unsigned)code >= SY_CODE_COUNT || (status && !code) ? SY_INTERNAL : code;
}

// Once for each execution that fails, with the status that its caller is given.
static inline void health_count_error(Health *health, sy_status status) {
  health->errors[code_kind(status)]++;
}

// With the lock held.
void health_set_state(Health *health, int device, sy_device_state state);
void health_set_online(Health *health, int host, bool is_online);
