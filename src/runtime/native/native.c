#include "runtime/native/native.h"

#include "base/trace.h"
#include "runtime/memory/buffer.h"
#include "runtime/memory/copy.h"
#include "runtime/memory/memory.h"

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
  device->hbm = NEW(arena, Hbm, 1);
  hbm_init(device->hbm, &slice->chip, SY_MEMORY_DEVICE);
}

// One device is every rank's own, so that mpirun can also start runs that are independent.
static Ranks join_ranks(Arena *arena, int device_count) {
  Ranks ranks = ranks_of_job();
  if (device_count == 1 || ranks.count == 1) return (Ranks){0, 1};
  if (device_count % ranks.count)
    fail(arena, SY_INVALID_ARGUMENT, "%d ranks cannot share %d devices equally", ranks.count,
         device_count);
  arena_require(arena, ranks_connect());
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
                          .backend = &native_backend};
    device->info.process = id / (count / client->ranks.count);
    device->info.is_local = device->info.process == client->ranks.rank;
    if (client->slice) make_virtual(device, client->slice);
  }
}

static sy_status fill_buffer(sy_device *device, Shape shape, const void *data,
                             const int64_t *strides, sy_buffer **out_buffer) {
  if (data && !strides) return buffer_upload(device, shape, data, out_buffer);
  TRY(buffer_allocate(device, shape, out_buffer));
  if (data)
    copy_strided(shape, (*out_buffer)->data, NULL, data, strides);
  else
    memset((*out_buffer)->data, 0, (size_t)shape_bytes(shape));
  return NULL;
}

static sy_status create_buffer(sy_device *device, Shape shape, const void *data,
                               const int64_t *strides, sy_buffer **out_buffer) {
  int64_t start = trace_begin();
  TRY(fill_buffer(device, shape, data, strides, out_buffer));
  if (data) buffer_trace(start, "to device", *out_buffer);
  return NULL;
}

static sy_status copy_buffer(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  if (buffer->device->backend != &native_backend)
    return buffer_convert(buffer, device, NULL, out_buffer);
  int64_t start = trace_begin();
  TRY(buffer_copy(buffer, device, out_buffer));
  buffer_trace(start, "copy", *out_buffer);
  return NULL;
}

static sy_status read_buffer(const sy_buffer *buffer, void *data, const int64_t *strides) {
  int64_t start = trace_begin();
  TRY(buffer_read(buffer, data, strides));
  buffer_trace(start, "from device", buffer);
  return NULL;
}

const Backend native_backend = {
    .open = open_devices,
    .memory_stats = memory_stats,
    .create = create_buffer,
    .borrow = buffer_borrow,
    .copy = copy_buffer,
    .read = read_buffer,
    .view = buffer_view_native,
    .compile = native_compile,
    .unload = native_unload,
    .save = native_save,
    .restore = native_restore,
    .run = native_run,
};
