// Clients and their devices.
#pragma once

#include "base/arena.h"
#include "base/cpu.h"
#include "base/references.h"
#include "pod/ranks.h"
#include "runtime/backend.h"
#include "runtime/health.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/hbm.h"
#include "tpu/clock.h"

enum { MEMORY_SPACE_COUNT = SY_MEMORY_SMEM + 1 };

struct sy_device {
  sy_client *client;
  sy_device_info info;
  Hbm *hbm;               // Of a virtual TPU.
  const Backend *backend; // Of its buffers.
  // Set by runtime/memory/memory.h, once the backend has opened the device:
  sy_memory_space space;
  sy_device *owner; // The one whose memory this is: itself, unless it is a twin.
  sy_device *host;  // The twin for the host's memory, which is native.
  sy_device *_Atomic spaces[MEMORY_SPACE_COUNT]; // Of an owner; each is made at first need.
  Allocator allocator;
  _Atomic size_t asked_limit; // By sy_device_set_allocator, or 0. Reading it takes no lock.
};

// The latest large array to be copied from the caller. It is not a reference.
typedef struct {
  pthread_mutex_t lock;
  ForkGuard guard;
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
  Ranks ranks; // That share the devices out, in equal runs of ids.
  Upload upload;
  Health *health;
  const Slice *slice; // NULL unless the devices are virtual TPUs.
  Clocks *clocks;     // Likewise.
  struct ExecutableCache *cache;
  struct Records *records;
  int device_count;
  sy_device *devices;
};

// Fails with SY_NOT_FOUND if the name stands for no devices.
MUST_USE sy_status client_create(const Backend *backend, const DeviceRequest *request,
                                 sy_client **out_client);
void client_release(sy_client *client);
