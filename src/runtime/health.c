#include "runtime/health.h"

#include "base/trace.h"
#include "runtime/client.h"

static int host_of(const sy_client *client, int device) {
  if (!client->slice) return client->devices[device].info.process;
  const Slice *slice = client->slice;
  int each = slice->chip.chips_per_host * slice->chip.devices_per_chip;
  int in_slice = slice->device_count / slice->slice_count;
  return device / in_slice * (int)ceil_div(in_slice, each) + device % in_slice / each;
}

Health *health_new(sy_client *client) {
  Health *health = NEW(&client->arena, Health, 1);
  pthread_mutex_init(&health->lock, NULL);
  ring_init(&health->watchers);
  health->devices = NEW(&client->arena, DeviceHealth, client->device_count);
  for (int id = 0; id < client->device_count; id++) {
    health->devices[id].host = host_of(client, id);
    health->host_count = (int)max64(health->host_count, health->devices[id].host + 1);
  }
  health->is_offline = NEW(&client->arena, atomic_bool, health->host_count);
  fork_guard_add(&health->guard, &health->lock);
  return health;
}

void health_finish(Health *health) {
  if (health) fork_guard_remove(&health->guard);
}

static void announce(Health *health) {
  health->is_troubled = true;
  RING_EACH (HealthWatcher, watcher, &health->watchers, link) watcher->notice(watcher);
}

void health_set_state(Health *health, int device, sy_device_state state) {
  DeviceHealth *it = &health->devices[device];
  if (state == it->state) return;
  if (state == SY_DEVICE_FAILED) {
    it->failures++;
    trace_mark("device failed", device);
  }
  it->state = state;
  announce(health);
}

void health_set_online(Health *health, int host, bool is_online) {
  health->is_offline[host] = !is_online;
  announce(health);
}

sy_status health_complaint(const Health *health, int device) {
  const DeviceHealth *it = &health->devices[device];
  if (health->is_offline[it->host])
    return sy_status_make(SY_UNAVAILABLE, "device %d is on host %d, which is offline", device,
                          it->host);
  sy_device_state state = it->state;
  if (state == SY_DEVICE_AVAILABLE) return NULL;
  return sy_status_make(SY_UNAVAILABLE, "device %d %s", device,
                        state == SY_DEVICE_FAILED ? "has failed" : "is in maintenance");
}

static sy_status spring_fault(Health *health, int device) {
  sy_fault *fault = &health->devices[device].fault;
  if (!fault->count && !fault->is_lasting) return NULL;
  if (fault->after) {
    fault->after--;
    return NULL;
  }
  sy_code code = fault->code ? fault->code : SY_UNAVAILABLE;
  if (fault->is_lasting) {
    *fault = (sy_fault){0};
    health_set_state(health, device, SY_DEVICE_FAILED);
    return sy_status_make(code, "device %d has failed (an injected fault)", device);
  }
  fault->count--;
  trace_mark("fault", device);
  return sy_status_make(code, "device %d could not run the program (an injected fault)", device);
}

sy_status health_admit(Health *health, sy_device *const *devices, int count) {
  sy_status status = NULL;
  pthread_mutex_lock(&health->lock);
  for (int i = 0; i < count && !status; i++) status = health_complaint(health, devices[i]->info.id);
  for (int i = 0; i < count && !status; i++) status = spring_fault(health, devices[i]->info.id);
  pthread_mutex_unlock(&health->lock);
  return status;
}

void health_occupy(Health *health, sy_device *const *devices, int count, int change) {
  pthread_mutex_lock(&health->lock);
  int64_t now = clock_nanoseconds();
  for (int i = 0; i < count; i++) {
    DeviceHealth *it = &health->devices[devices[i]->info.id];
    if (it->runs) it->busy_nanoseconds += now - it->busy_since;
    it->busy_since = now;
    it->runs += change;
  }
  pthread_mutex_unlock(&health->lock);
}
