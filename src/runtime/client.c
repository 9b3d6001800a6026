#include "runtime/client.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_HOST_DEVICES = 1 << 16 };

static int count_host_devices(Arena *arena, const char *name) {
  static const char prefix[] = "host-";
  if (strcasecmp(name, "host") == 0) return 1;
  if (strncasecmp(name, prefix, sizeof prefix - 1) != 0)
    fail(arena, SY_NOT_FOUND, "unknown device \"%s\"; expected a name like host, host-8 or v5e-8",
         name);
  char *end;
  long count = strtol(name + sizeof prefix - 1, &end, 10);
  if (!isdigit((unsigned char)name[sizeof prefix - 1]) || *end || count < 1 ||
      count > MOST_HOST_DEVICES)
    fail(arena, SY_INVALID_ARGUMENT, "the device \"%s\" needs a count from 1 to %d", name,
         MOST_HOST_DEVICES);
  return (int)count;
}

typedef struct {
  sy_client *client;
  const char *name;
} Opening;

static void make_virtual(sy_device *device, const Slice *slice) {
  Arena *arena = &device->client->arena;
  sy_device_info *info = &device->info;
  Place place = slice_place(slice, info->id);
  info->kind = slice->chip.kind;
  info->is_virtual = true;
  for (int axis = 0; axis < COUNT_OF(place.coords); axis++) info->coords[axis] = place.coords[axis];
  info->core_on_chip = place.core_on_chip;
  info->core_count = slice->chip.cores_per_chip / slice->chip.devices_per_chip;
  info->slice = place.slice;
  device->host = arena_copy(arena, device, sizeof *device);
  device->host->host = device->host;
  device->hbm = NEW(arena, Hbm, 1);
  hbm_init(device->hbm, &slice->chip);
}

// One device is every rank's own, so that mpirun can also start runs that are independent.
static Ranks join_ranks(Arena *arena, int device_count) {
  Ranks ranks = ranks_of_job();
  if (device_count == 1 || ranks.count == 1) return (Ranks){0, 1};
  if (device_count % ranks.count)
    fail(arena, SY_INVALID_ARGUMENT, "%d ranks cannot share %d devices equally", ranks.count,
         device_count);
  sy_status status = ranks_connect();
  if (status) arena_raise(arena, status);
  return ranks;
}

static void open_devices(void *context) {
  const Opening *opening = context;
  sy_client *client = opening->client;
  Arena *arena = &client->arena;
  if (names_a_slice(opening->name)) client->slice = slice_from_name(arena, opening->name);
  if (client->slice) client->clocks = clocks_new(arena, client->slice);
  int count =
      client->slice ? client->slice->device_count : count_host_devices(arena, opening->name);
  client->devices = NEW(arena, sy_device, count);
  client->device_count = count;
  client->ranks = join_ranks(arena, count);
  for (int id = 0; id < count; id++) {
    sy_device *device = &client->devices[id];
    *device = (sy_device){
        client, {id, "host", isa_name(client->isa), cpu_host()->threads}, .host = device};
    device->info.process = id / (count / client->ranks.count);
    device->info.is_local = device->info.process == client->ranks.rank;
    if (client->slice) make_virtual(device, client->slice);
  }
}

sy_status client_create(const char *name, sy_client **out_client) {
  TRY(cpu_check_environment());
  sy_client *client = malloc(sizeof *client);
  if (!client) return status_out_of_memory();
  *client = (sy_client){
      .references = 1, .isa = cpu_host()->isa, .upload.lock = PTHREAD_MUTEX_INITIALIZER};
  allocator_init(&client->allocator);
  sy_status status = arena_guard(&client->arena, open_devices, &(Opening){client, name});
  if (status)
    client_release(client);
  else
    *out_client = client;
  return status;
}

void client_release(sy_client *client) {
  if (!references_drop(&client->references)) return;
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
