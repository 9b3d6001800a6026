#include "runtime/client.h"
#include "api/profile.h"
#include "pjrt/backend.h"
#include "pjrt/plugin_name.h"
#include "runtime/cache/executable_cache.h"
#include "runtime/native/native.h"

#include <stdlib.h>

const char *sy_version(void) { return SYSTOLIC_VERSION; }

static sy_status open_named(const char *name, sy_client **out_client) {
  const Backend *backend = names_a_plugin(name) ? &pjrt_backend : &native_backend;
  return client_create(backend, &(DeviceRequest){name}, out_client);
}

sy_status sy_client_create(const char *name, sy_client **out_client) {
  TRY(profile_from_environment());
  if (name) return open_named(*name ? name : "host", out_client);
  name = getenv("SYSTOLIC_DEVICE");
  if (!name || !*name) return open_named("host", out_client);
  return status_prefix(open_named(name, out_client), "SYSTOLIC_DEVICE");
}

void sy_client_release(sy_client *client) {
  if (!client) return;
  executable_cache_close(client->cache);
  client_release(client);
}

int sy_client_device_count(const sy_client *client) { return client->device_count; }

int sy_client_process(const sy_client *client) { return client->ranks.rank; }

sy_device *sy_client_device(sy_client *client, int index) {
  return index >= 0 && index < client->device_count ? &client->devices[index] : NULL;
}

const sy_device_info *sy_device_describe(const sy_device *device) { return &device->info; }

sy_device *sy_device_host_memory(sy_device *device) { return device->host; }

sy_memory_stats sy_device_memory_stats(sy_device *device) {
  return device->backend->memory_stats(device);
}

double sy_device_modelled_clock(sy_device *device) {
  return device->hbm ? clocks_read(device->client->clocks, device->info.id) : 0;
}
