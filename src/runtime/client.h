// Clients and their devices.
#pragma once

#include "base/arena.h"
#include "base/cpu.h"
#include "base/references.h"
#include "pod/ranks.h"
#include "runtime/allocator.h"
#include "runtime/backend.h"
#include "runtime/hbm.h"
#include "tpu/clock.h"

struct sy_device {
  sy_client *client;
  sy_device_info info;
  sy_memory_stats account; // Its share of the client's allocator, which guards it.
  Hbm *hbm;                // Of a virtual TPU.
  sy_device *host;         // Itself, or for any but a host device a native twin without HBM.
  const Backend *backend;  // Of its buffers.
};

// The latest large array to be copied from the caller. It is not a reference.
typedef struct {
  pthread_mutex_t lock;
  const void *source;
  sy_buffer *buffer;
} Upload;

// Every buffer and executable holds a reference.
struct sy_client {
  References references;
  Arena arena;
  const Backend *backend;
  struct Connection *connection; // The PJRT backend's.
  const char *target; // Names what its executables are compiled for, as a key for caches.
  Isa isa;
  Allocator allocator;
  Ranks ranks; // That share the devices out, in equal runs of ids.
  Upload upload;
  const Slice *slice; // NULL unless the devices are virtual TPUs.
  Clocks *clocks;     // Likewise.
  int device_count;
  sy_device *devices;
};

// Fails with SY_NOT_FOUND if the name stands for no devices.
MUST_USE sy_status client_create(const Backend *backend, const DeviceRequest *request,
                                 sy_client **out_client);
void client_release(sy_client *client);

// Takes a block of host memory, or says why it cannot.
MUST_USE sy_status device_allocate(sy_device *device, size_t size, void **out_block);
void device_free(sy_device *device, void *block, size_t size);
