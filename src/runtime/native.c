#include "runtime/native.h"

#include "runtime/buffer.h"
#include "runtime/copy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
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

static void open_devices(sy_client *client, const DeviceRequest *request) {
  Arena *arena = &client->arena;
  if (names_a_slice(request->name)) client->slice = slice_from_name(arena, request->name);
  if (client->slice) client->clocks = clocks_new(arena, client->slice);
  int count =
      client->slice ? client->slice->device_count : count_host_devices(arena, request->name);
  client->target = client->slice ? client->slice->chip.kind : "host";
  client->devices = NEW(arena, sy_device, count);
  client->device_count = count;
  client->ranks = join_ranks(arena, count);
  for (int id = 0; id < count; id++) {
    sy_device *device = &client->devices[id];
    *device = (sy_device){client,
                          {id, "host", isa_name(client->isa), cpu_host()->threads},
                          .host = device,
                          .backend = &native_backend};
    device->info.process = id / (count / client->ranks.count);
    device->info.is_local = device->info.process == client->ranks.rank;
    if (client->slice) make_virtual(device, client->slice);
  }
}

static sy_memory_stats memory_stats(sy_device *device) {
  if (device->hbm) return hbm_stats(device->hbm);
  return allocator_stats(&device->client->allocator, &device->account);
}

static sy_status create_buffer(sy_device *device, Shape shape, const void *data,
                               const int64_t *strides, sy_buffer **out_buffer) {
  if (data && !strides) return buffer_upload(device, shape, data, out_buffer);
  TRY(buffer_allocate(device, shape, out_buffer));
  if (data)
    copy_strided(shape, (*out_buffer)->data, NULL, data, strides);
  else
    memset((*out_buffer)->data, 0, (size_t)shape_bytes(shape));
  return NULL;
}

static sy_status copy_buffer(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  if (buffer->device->backend == &native_backend) return buffer_copy(buffer, device, out_buffer);
  sy_buffer *copy;
  TRY(buffer_allocate(device, buffer->shape, &copy));
  sy_status status = buffer->device->backend->read(buffer, copy->data, NULL);
  if (status)
    buffer_release(copy);
  else
    *out_buffer = copy;
  return status;
}

static sy_status read_buffer(const sy_buffer *buffer, void *data, const int64_t *strides) {
  if (strides)
    copy_strided(buffer->shape, data, strides, buffer->data, NULL);
  else
    copy_bytes(data, buffer->data, (size_t)shape_bytes(buffer->shape));
  return NULL;
}

static sy_status view_buffer(const sy_buffer *buffer, const void **out_data) {
  *out_data = buffer->data;
  return NULL;
}

const Backend native_backend = {
    .open = open_devices,
    .memory_stats = memory_stats,
    .create = create_buffer,
    .borrow = buffer_borrow,
    .copy = copy_buffer,
    .read = read_buffer,
    .view = view_buffer,
    .compile = native_compile,
    .unload = native_unload,
    .run = native_run,
};
