#include "runtime/client.h"

#include <stdlib.h>

typedef struct {
  sy_client *client;
  const DeviceRequest *request;
} Opening;

static void open_devices(void *context) {
  const Opening *opening = context;
  opening->client->backend->open(opening->client, opening->request);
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
  allocator_init(&client->allocator);
  sy_status status = arena_guard(&client->arena, open_devices, &(Opening){client, request});
  if (status)
    client_release(client);
  else
    *out_client = client;
  return status;
}

void client_release(sy_client *client) {
  if (!references_drop(&client->references)) return;
  if (client->backend->close) client->backend->close(client);
  allocator_finish(&client->allocator);
  arena_release(&client->arena);
  free(client);
}

sy_status device_allocate(sy_device *device, size_t size, void **out_block) {
  Allocator *allocator = &device->client->allocator;
  *out_block = allocator_take(allocator, size, &device->account);
  if (*out_block) return NULL;
  return sy_status_make(SY_RESOURCE_EXHAUSTED,
                        "out of memory allocating %zu bytes on %s:%d: the host has %zu, and its "
                        "devices have %zu in use",
                        size, device->info.kind, device->info.id, allocator->physical_bytes,
                        allocator_stats(allocator, &allocator->stats).bytes_in_use);
}

void device_free(sy_device *device, void *block, size_t size) {
  allocator_give(&device->client->allocator, block, size, &device->account);
}
