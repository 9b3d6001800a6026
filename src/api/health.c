#include "runtime/health.h"

#include "api/message.h"
#include "base/trace.h"
#include "runtime/client.h"
#include "runtime/features.h"

static Health *lock_health(sy_client *client) {
  pthread_mutex_lock(&client->health->lock);
  return client->health;
}

sy_device_health sy_device_describe_health(sy_device *device) {
  Health *health = lock_health(device->client);
  const DeviceHealth *it = &health->devices[device->info.id];
  sy_device_state state = health_state(health, device->info.id);
  int64_t busy = it->busy_nanoseconds + it->brief_nanoseconds +
                 (it->runs ? clock_nanoseconds() - it->busy_since : 0);
  sy_device_health found = {state == SY_DEVICE_AVAILABLE && it->runs ? SY_DEVICE_BUSY : state,
                            it->host, (double)busy / 1e9, it->failures, it->resets};
  pthread_mutex_unlock(&health->lock);
  return found;
}

sy_status sy_device_set_state(sy_device *device, sy_device_state state) {
  if (state == SY_DEVICE_BUSY || (unsigned)state > SY_DEVICE_MAINTENANCE)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "a device can be set to available, failed or maintenance, not to %d",
                          (int)state);
  Health *health = lock_health(device->client);
  health_set_state(health, device->info.id, state);
  pthread_mutex_unlock(&health->lock);
  return NULL;
}

void sy_device_reset(sy_device *device) {
  Health *health = lock_health(device->client);
  DeviceHealth *it = &health->devices[device->info.id];
  if (it->state == SY_DEVICE_FAILED) {
    it->resets++;
    trace_mark("device reset", device->info.id);
    health_set_state(health, device->info.id, SY_DEVICE_AVAILABLE);
  }
  pthread_mutex_unlock(&health->lock);
}

sy_status sy_device_check_features(const sy_device *device, const char *names) {
  return device_check_features(device, names);
}

sy_status sy_device_inject_fault(sy_device *device, sy_fault fault) {
  if (fault.after < 0 || fault.count < 0)
    return sy_status_make(SY_INVALID_ARGUMENT, "a fault cannot come %d times after %d executions",
                          fault.count, fault.after);
  if ((unsigned)fault.code >= SY_CODE_COUNT)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a status code", (int)fault.code);
  if (!fault.count && !fault.is_lasting && (fault.after || fault.code))
    return sy_status_make(SY_INVALID_ARGUMENT, "a fault needs a count, or must be lasting");
  Health *health = lock_health(device->client);
  health->devices[device->info.id].fault = fault;
  health->is_troubled = true;
  pthread_mutex_unlock(&health->lock);
  return NULL;
}

int sy_client_host_count(const sy_client *client) { return client->health->host_count; }

bool sy_host_is_online(const sy_client *client, int host) {
  return host >= 0 && host < client->health->host_count && !client->health->is_offline[host];
}

sy_status sy_host_set_online(sy_client *client, int host, bool is_online) {
  TRY(check_index("host", host, sy_client_host_count(client)));
  Health *health = lock_health(client);
  health_set_online(health, host, is_online);
  pthread_mutex_unlock(&health->lock);
  return NULL;
}

int sy_client_link_count(const sy_client *client) {
  return client->clocks ? slice_link_count(client->slice) : 0;
}

sy_status sy_link_describe(sy_client *client, int link, sy_link *out_link) {
  TRY(check_index("link", link, sy_client_link_count(client)));
  Link chips = slice_link(client->slice, link);
  int each = client->slice->chip.devices_per_chip;
  double share = clocks_link_share(client->clocks, link);
  sy_link_state state = share == 1 ? SY_LINK_UP : share == 0 ? SY_LINK_DOWN : SY_LINK_DEGRADED;
  *out_link = (sy_link){{chips.from * each, chips.to * each}, state, share};
  return NULL;
}

sy_status sy_link_set_state(sy_client *client, int link, sy_link_state state, double share) {
  TRY(check_index("link", link, sy_client_link_count(client)));
  if ((unsigned)state > SY_LINK_DOWN)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a state of a link", (int)state);
  if (state == SY_LINK_DEGRADED && !(share > 0 && share < 1))
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "a degraded link needs a share of its rate between 0 and 1, not %g",
                          share);
  clocks_set_link(client->clocks, link, state == SY_LINK_DEGRADED ? share : state == SY_LINK_UP);
  return NULL;
}

int64_t sy_client_error_count(const sy_client *client, sy_code code) {
  return (unsigned)code < SY_CODE_COUNT ? client->health->errors[code] : 0;
}
