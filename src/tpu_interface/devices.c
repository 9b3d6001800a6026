// Runtimes, devices and their memory.
#include "systolic_estimate.h"
#include "systolic_hardware.h"
#include "tpu_interface/handles.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static Hub *hubs;
static _Thread_local char last_error[1024];

const char *sy_tpu_last_error(void) { return last_error; }

int32_t report(sy_status status) {
  if (!status) return 0;
  int32_t code = sy_status_code(status);
  snprintf(last_error, sizeof last_error, "%s", sy_status_message(status));
  sy_status_free(status);
  return code;
}

sy_status missing(const char *what) {
  return sy_status_make(SY_INVALID_ARGUMENT, "expected %s, found NULL", what);
}

sy_status no_memory(void) { return sy_status_make(SY_RESOURCE_EXHAUSTED, "out of memory"); }

static void hub_free(Hub *hub) {
  programs_free(hub->programs);
  sy_client_release(hub->client);
  free(hub->name);
  free(hub);
}

static Hub *hub_create(const char *name) {
  Hub *hub = calloc(1, sizeof *hub);
  if (!hub) {
    report(no_memory());
    return NULL;
  }
  hub->name = strdup(name);
  if (report(hub->name ? sy_client_create(name, &hub->client) : no_memory())) {
    hub_free(hub);
    return NULL;
  }
  hub->next = hubs;
  return hubs = hub;
}

static tpu_device *handle_open(const char *name) {
  tpu_device *handle = calloc(1, sizeof *handle);
  if (!handle) {
    report(no_memory());
    return NULL;
  }
  pthread_mutex_lock(&hubs_lock);
  Hub *hub = hubs;
  while (hub && strcmp(hub->name, name) != 0) hub = hub->next;
  if (!hub) hub = hub_create(name);
  if (hub) hub->handle_count++;
  pthread_mutex_unlock(&hubs_lock);
  if (!hub) {
    free(handle);
    return NULL;
  }
  handle->hub = hub;
  handle->programs = &handle->own_programs;
  return handle;
}

void tpu_device_close(tpu_device *device) {
  if (!device) return;
  programs_free(device->own_programs);
  pthread_mutex_lock(&hubs_lock);
  if (!--device->hub->handle_count) {
    Hub **link = &hubs;
    while (*link != device->hub) link = &(*link)->next;
    *link = device->hub->next;
    hub_free(device->hub);
  }
  pthread_mutex_unlock(&hubs_lock);
  free(device);
}

// NULL if the environment names no devices.
static const char *named_devices(void) {
  const char *name = getenv("SYSTOLIC_DEVICE");
  return name && *name ? name : NULL;
}

// If that cannot be told, opening "tpu" will say why.
static bool has_real_tpu(void) {
  sy_tpu_host *host = NULL;
  bool has_one = report(sy_tpu_host_describe(&host)) || host->chip_count;
  sy_tpu_host_release(host);
  return has_one;
}

// A TPU that is present but cannot be opened is an error, not a reason to use the host.
tpu_runtime *tpu_runtime_create(void) {
  if (named_devices()) return handle_open(named_devices());
  return handle_open(has_real_tpu() ? "tpu" : "host");
}

void tpu_runtime_destroy(tpu_runtime *runtime) { tpu_device_close(runtime); }

// A name too long for the id is left out, and then stands for $SYSTOLIC_DEVICE.
static void write_id(const char *name, int index, tpu_device_info *info) {
  if (snprintf(info->id, sizeof info->id, "%s:%d", name, index) >= (int)sizeof info->id)
    snprintf(info->id, sizeof info->id, ":%d", index);
}

// A slice of the chip that JAX calls `kind`, or NULL.
static sy_slice_info *find_chip(const char *kind, int generation) {
  static const char *const suffixes[] = {"-8", "e-8", "p-8", "x-8"};
  for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
    char name[32];
    sy_slice_info *slice = NULL;
    snprintf(name, sizeof name, "v%d%s", generation, suffixes[i]);
    sy_status_free(sy_slice_describe(name, &slice));
    if (slice && strcmp(slice->kind, kind) == 0) return slice;
    sy_slice_release(slice);
  }
  return NULL;
}

static void describe(const Hub *hub, int index, tpu_device_info *info) {
  sy_device *device = sy_client_device(hub->client, index);
  const sy_device_info *about = sy_device_describe(device);
  *info = (tpu_device_info){.memory_bytes = sy_device_memory_stats(device).bytes_limit};
  write_id(hub->name, index, info);
  if (strcmp(about->kind, "host") == 0) {
    info->cores = (uint32_t)about->threads;
    if (!info->memory_bytes)
      info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  }
  if (strncmp(about->kind, "TPU", 3) != 0) return;
  info->generation = (int32_t)strtol(about->kind + strcspn(about->kind, "0123456789"), NULL, 10);
  sy_slice_info *chip = NULL;
  if (about->is_virtual) sy_status_free(sy_slice_describe(hub->name, &chip));
  if (!chip) chip = find_chip(about->kind, info->generation);
  if (!chip) return;
  info->cores = (uint32_t)(chip->core_count / chip->device_count);
  info->memory_bytes = (uint64_t)chip->hbm_bytes;
  info->peak_ops_per_second = chip->matrix_rate[SY_BF16];
  info->memory_bytes_per_second = chip->hbm_rate;
  sy_slice_release(chip);
}

int32_t tpu_device_enumerate(tpu_device_info *devices, size_t capacity) {
  tpu_runtime *runtime =
      devices && (named_devices() || has_real_tpu()) ? tpu_runtime_create() : NULL;
  if (!runtime) return 0;
  int count = 0;
  for (; (size_t)count < capacity && count < sy_client_device_count(runtime->hub->client); count++)
    describe(runtime->hub, count, &devices[count]);
  tpu_runtime_destroy(runtime);
  return count;
}

static tpu_device *open_indexed(const char *name, long index) {
  tpu_device *device = *name ? handle_open(name) : tpu_runtime_create();
  if (!device) return NULL;
  int count = sy_client_device_count(device->hub->client);
  if (index >= count) {
    report(sy_status_make(SY_NOT_FOUND, "there is no device %ld among the %d of %s", index, count,
                          device->hub->name));
    tpu_device_close(device);
    return NULL;
  }
  device->index = (int)index;
  device->programs = &device->hub->programs;
  return device;
}

tpu_device *tpu_device_open(const char *id) {
  const char *colon = id ? strrchr(id, ':') : NULL;
  char *end = NULL;
  long index = colon && isdigit((unsigned char)colon[1]) ? strtol(colon + 1, &end, 10) : 0;
  if (!end || *end) {
    report(sy_status_make(SY_INVALID_ARGUMENT, "expected an id such as \"v5e-8:0\", found \"%s\"",
                          id ? id : ""));
    return NULL;
  }
  char *name = strndup(id, (size_t)(colon - id));
  if (!name) report(no_memory());
  tpu_device *device = name ? open_indexed(name, index) : NULL;
  free(name);
  return device;
}

int32_t tpu_get_device_info(tpu_device *device, tpu_device_info *info) {
  if (!device || !info) return report(missing(device ? "room for the info" : "a device"));
  describe(device->hub, device->index, info);
  return 0;
}

int32_t tpu_synchronize(tpu_device *device) { return device ? 0 : report(missing("a device")); }

tpu_memory *tpu_memory_allocate(tpu_device *device, size_t size) {
  sy_buffer *buffer = NULL;
  sy_shape shape = {SY_U8, 1, (int64_t[]){size > INT64_MAX ? INT64_MAX : (int64_t)size}};
  report(device ? sy_buffer_create(sy_client_device(device->hub->client, device->index), shape,
                                   NULL, &buffer)
                : missing("a device"));
  return (tpu_memory *)buffer;
}

void tpu_memory_deallocate(tpu_memory *memory) { sy_buffer_release((sy_buffer *)memory); }
