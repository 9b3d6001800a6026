#include "runtime/memory/memory.h"

#include "base/trace.h"
#include "runtime/cache/executable_cache.h"
#include "runtime/memory/host_memory.h"
#include "runtime/native/native.h"

#include <stdlib.h>
#include <sys/resource.h>

static const struct {
  const char *name, *level;
} spaces[MEMORY_SPACE_COUNT] = {
    [SY_MEMORY_DEVICE] = {"memory", "bytes in use"},
    [SY_MEMORY_HOST] = {"host memory", "host bytes in use"},
    [SY_MEMORY_PINNED] = {"pinned memory", "pinned bytes in use"},
    [SY_MEMORY_VMEM] = {"VMEM", "VMEM bytes in use"},
    [SY_MEMORY_SMEM] = {"SMEM", "SMEM bytes in use"},
};

// ---- Spaces -------------------------------------------------------------------------------------

typedef struct {
  sy_device device;
  Hbm account;
} Twin;

static bool is_on_chip(sy_memory_space space) {
  return space == SY_MEMORY_VMEM || space == SY_MEMORY_SMEM;
}

static void free_twin(sy_device *twin) {
  hbm_finish(twin->hbm);
  allocator_finish(&twin->allocator);
  free(twin);
}

// Another thread may make the same one meanwhile.
static sy_status add_twin(sy_device *device, sy_memory_space space) {
  Twin *twin = malloc(sizeof *twin);
  if (!twin) return status_out_of_memory();
  twin->device = (sy_device){.client = device->client,
                             .info = device->info,
                             .host = space == SY_MEMORY_HOST ? &twin->device : device->host,
                             .backend = &native_backend,
                             .space = space,
                             .owner = device};
  allocator_init(&twin->device.allocator, space == SY_MEMORY_PINNED);
  if (is_on_chip(space)) {
    twin->device.hbm = &twin->account;
    hbm_init(&twin->account, device->hbm->chip, space);
  }
  sy_device *none = NULL;
  if (!atomic_compare_exchange_strong(&device->spaces[space], &none, &twin->device))
    free_twin(&twin->device);
  return NULL;
}

sy_status memory_open(sy_device *device) {
  device->owner = device->spaces[SY_MEMORY_DEVICE] = device;
  allocator_init(&device->allocator, false);
  return memory_find(device, SY_MEMORY_HOST, &device->host);
}

void memory_close(sy_device *device) {
  hbm_finish(device->hbm);
  if (!device->owner) return;
  allocator_finish(&device->allocator);
  for (int space = SY_MEMORY_HOST; space < MEMORY_SPACE_COUNT; space++)
    if (device->spaces[space]) free_twin(device->spaces[space]);
}

sy_status memory_find(sy_device *device, sy_memory_space space, sy_device **out_memory) {
  device = device->owner;
  if ((unsigned)space >= MEMORY_SPACE_COUNT)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a memory space", (int)space);
  if (is_on_chip(space) && !device->hbm)
    return sy_status_make(SY_NOT_FOUND,
                          "%s:%d has no %s for buffers; a virtual TPU such as v5e-1 has",
                          device->info.kind, device->info.id, spaces[space].name);
  if (!device->spaces[space]) TRY(add_twin(device, space));
  *out_memory = device->spaces[space];
  return NULL;
}

// The limit of a virtual TPU is on its account, which counts padding.
sy_status memory_configure(sy_device *device, sy_allocator_options options) {
  if (device->backend != &native_backend)
    return sy_status_make(SY_UNIMPLEMENTED, "the memory of %s:%d is managed by its PJRT plugin",
                          device->info.kind, device->info.id);
  if ((unsigned)options.fit > SY_FIT_BUDDY)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not an sy_fit", (int)options.fit);
  if (device->hbm) TRY(hbm_set_limit(device->hbm, options.bytes_limit));
  size_t limit = device->hbm ? 0 : options.bytes_limit;
  Verdict verdict = allocator_configure(&device->allocator, limit, options.fit);
  if (verdict == HOST_REFUSED) return status_out_of_memory();
  if (verdict == OVER_LIMIT)
    return limit_too_low(limit, allocator_counts(&device->allocator).bytes_in_use);
  device->asked_limit = options.bytes_limit;
  return NULL;
}

sy_memory_stats memory_stats(sy_device *device) {
  sy_memory_stats measured = allocator_stats(&device->allocator);
  if (!device->hbm) return measured;
  sy_memory_stats stats = hbm_stats(device->hbm);
  stats.failure_count += measured.failure_count;
  stats.bytes_cached = measured.bytes_cached;
  return stats;
}

// ---- Blocks -------------------------------------------------------------------------------------

static void trace_use(sy_device *device) {
  if (!trace_is_on()) return;
  sy_memory_stats stats =
      device->hbm ? hbm_stats(device->hbm) : allocator_counts(&device->allocator);
  trace_level(spaces[device->space].level, device->info.id, (int64_t)stats.bytes_in_use);
}

static sy_status explain(sy_device *device, Verdict verdict) {
  sy_memory_stats stats = allocator_counts(&device->allocator);
  if (verdict == OVER_LIMIT)
    return sy_status_make(SY_RESOURCE_EXHAUSTED, "its limit is %zu, and %zu are in use",
                          stats.bytes_limit, stats.bytes_in_use);
  struct rlimit lockable;
  if (device->space == SY_MEMORY_PINNED && getrlimit(RLIMIT_MEMLOCK, &lockable) == 0 &&
      lockable.rlim_cur != RLIM_INFINITY)
    return sy_status_make(SY_RESOURCE_EXHAUSTED,
                          "%zu are in use, and the process may lock %llu (ulimit -l)",
                          stats.bytes_in_use, (unsigned long long)lockable.rlim_cur);
  return sy_status_make(SY_RESOURCE_EXHAUSTED,
                        "%zu are in use there, and the host has %zu free of %zu",
                        stats.bytes_in_use, host_room(), host_capacity());
}

typedef Verdict Attempt(Allocator *allocator, size_t size, Block *out_block);

static Verdict charge(Allocator *allocator, size_t size, Block *out_block) {
  Verdict verdict = allocator_charge(allocator, size);
  if (verdict == GRANTED) *out_block = (Block){.size = size};
  return verdict;
}

// What could not fit in any case is refused without the cost of giving anything up.
static Verdict retry(sy_device *device, Attempt *attempt, Verdict verdict, size_t size,
                     Block *out_block) {
  Allocator *allocator = &device->allocator;
  size_t limit = allocator_counts(allocator).bytes_limit;
  if (size > host_capacity() || (limit && size > limit)) return verdict;
  if (verdict == HOST_REFUSED) {
    allocators_trim();
    verdict = attempt(allocator, size, out_block);
  }
  if (verdict == GRANTED || !executable_cache_shed(device->client->cache)) return verdict;
  if (verdict == HOST_REFUSED) allocators_trim();
  return attempt(allocator, size, out_block);
}

static sy_status request(sy_device *device, Attempt *attempt, size_t size, Block *out_block) {
  Allocator *allocator = &device->allocator;
  Verdict verdict = attempt(allocator, size, out_block);
  if (verdict != GRANTED) verdict = retry(device, attempt, verdict, size, out_block);
  if (verdict == GRANTED) {
    trace_use(device);
    return NULL;
  }
  allocator_count_failure(allocator);
  trace_mark("out of memory", device->info.id);
  return status_prefix(explain(device, verdict), "out of %s allocating %zu bytes on %s:%d",
                       spaces[device->space].name, size, device->info.kind, device->info.id);
}

sy_status device_allocate(sy_device *device, size_t size, Block *out_block) {
  return request(device, allocator_take, size, out_block);
}

sy_status device_charge(sy_device *device, size_t size, Block *out_block) {
  return request(device, charge, size, out_block);
}

void device_free(sy_device *device, Block block) {
  allocator_give(&device->allocator, block);
  trace_use(device);
}

static void discharge(sy_device *const *devices, int count, size_t part) {
  for (int i = 0; i < count; i++) device_free(devices[i], (Block){.size = part});
}

sy_status devices_allocate(sy_device *const *devices, int count, size_t size, Block *out_block) {
  if (count == 1) return device_allocate(devices[0], size, out_block);
  size_t part = size / (size_t)count;
  sy_status status = NULL;
  int charged = 0;
  for (Block share; charged < count; charged++) {
    status = device_charge(devices[charged], part, &share);
    if (status) break;
  }
  if (!status) status = device_allocate(devices[0]->host, size, out_block);
  if (status) discharge(devices, charged, part);
  return status;
}

void devices_free(sy_device *const *devices, int count, Block block) {
  device_free(count == 1 ? devices[0] : devices[0]->host, block);
  if (count > 1) discharge(devices, count, block.size / (size_t)count);
}
