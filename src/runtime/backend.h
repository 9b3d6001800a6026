// What a kind of device must do. There are two: the native one computes on this machine's CPU
// (host and virtual devices), and the PJRT one hands the work to a plugin (pjrt/backend.h).
//
// Callers have checked shapes and counts. Every function may be called from any thread.
#pragma once

#include "graph/graph.h"
#include "systolic.h"

typedef struct ExecutableRecipe ExecutableRecipe;

typedef struct {
  const char *name;     // As sy_client_create takes it.
  const char *topology; // Of devices that are only compiled for; or NULL.
} DeviceRequest;

typedef struct {
  // Makes the client's devices in its arena, and may fail (base/arena.h). `close` is optional, and
  // follows even an `open` that failed.
  void (*open)(sy_client *client, const DeviceRequest *request);
  void (*close)(sy_client *client);
  sy_memory_stats (*memory_stats)(sy_device *device);

  // As the sy_buffer_ functions of like names. `copy` is the destination's, and takes a buffer of
  // any backend.
  sy_status (*create)(sy_device *device, Shape shape, const void *data, const int64_t *strides,
                      sy_buffer **out_buffer);
  sy_status (*borrow)(sy_device *device, Shape shape, const void *data,
                      void (*release)(void *context), void *context, sy_buffer **out_buffer);
  sy_status (*copy)(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer);
  sy_status (*read)(const sy_buffer *buffer, void *data, const int64_t *strides);
  // The elements in this process's memory, dense and row-major, for as long as the buffer lives.
  sy_status (*view)(const sy_buffer *buffer, const void **out_data);

  // Completes an executable that has only its client. `unload` follows even if it fails.
  sy_status (*compile)(sy_executable *executable, const ExecutableRecipe *recipe);
  void (*unload)(sy_executable *executable);
  // Bytes that spare a later `compile` its work, given as the recipe's `saved` with the
  // same program and options, on a client with the same `target`. May fail (base/arena.h).
  Bytes (*save)(const sy_executable *executable, Arena *arena);
  // Optional. As `compile`, from `saved` alone and for any of the client's devices.
  sy_status (*restore)(sy_executable *executable, const ExecutableRecipe *recipe);
  // As sy_execute.
  sy_status (*run)(sy_executable *executable, sy_buffer *const *inputs,
                   const sy_execute_options *options, sy_buffer **out_results);
} Backend;
