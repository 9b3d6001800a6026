// A program that a plugin has compiled.
#pragma once

#include "pjrt/backend.h"
#include "pjrt/boundary.h"

#include <pthread.h>

typedef struct Loaded {
  Boundary boundary;
  bool has_aliases;
  PJRT_Executable *compiled;
  PJRT_LoadedExecutable *handle; // NULL for a topology.
  // For each device that the plugin lists, its place among the signature's.
  const int *order;
  // The program's last parameters, which the signature leaves out, for each device in turn.
  Buffers constants;

  // A program for one device is compiled again for any other that it is run on.
  Bytes text;
  pthread_mutex_t lock;
  _Atomic(PJRT_LoadedExecutable *) *moved; // By device id.
} Loaded;

// The plugin's executable for a run whose first device is this one.
MUST_USE sy_status loaded_on(sy_executable *executable, const sy_device *device,
                             PJRT_LoadedExecutable **out_handle);
