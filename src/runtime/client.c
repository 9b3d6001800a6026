#include "runtime/client.h"

#include "runtime/cache/executable_cache.h"
#include "runtime/memory/memory.h"
#include "runtime/records.h"

#include <stdlib.h>

typedef struct {
  sy_client *client;
  const DeviceRequest *request;
} Opening;

static void open_devices(void *context) {
  const Opening *opening = context;
  sy_client *client = opening->client;
  client->backend->open(client, opening->request);
  client->health = health_new(client);
  fork_guard_add(&client->upload.guard, &client->upload.lock);
  client->cache = executable_cache_new(&client->arena, client->slice);
  client->records = records_new(&client->arena);
}

sy_status client_create(const Backend *backend, const DeviceRequest *request,
                        sy_client **out_client) {
  TRY(cpu_check_environment());
  sy_client *client = malloc(sizeof *client);
  if (!client) return status_out_of_memory();
  *client = (sy_client){.references = 1,
                        .backend = backend,
                        .isa = cpu_host()->isa,
                        .upload.lock = PTHREAD_MUTEX_INITIALIZER};
  sy_status status = arena_guard(&client->arena, open_devices, &(Opening){client, request});
  for (int id = 0; !status && id < client->device_count; id++)
    status = memory_open(&client->devices[id]);
  if (status)
    client_release(client);
  else
    *out_client = client;
  return status;
}

void client_release(sy_client *client) {
  if (!references_drop(&client->references)) return;
  if (client->backend->close) client->backend->close(client);
  for (int id = 0; client->devices && id < client->device_count; id++)
    memory_close(&client->devices[id]);
  clocks_finish(client->clocks);
  health_finish(client->health);
  fork_guard_remove(&client->upload.guard);
  executable_cache_finish(client->cache);
  records_finish(client->records);
  arena_release(&client->arena);
  free(client);
}
