// The backend that hands arrays and programs to a PJRT plugin, such as libtpu.
#pragma once

#include "pjrt/library.h"
#include "runtime/executable.h"

extern const Backend pjrt_backend;

// The rest is shared among its files.

typedef struct {
  int id;
  PJRT_Device *handle; // NULL in a topology.
} PluginDevice;

// A client has one of the plugin's clients, or if it only compiles, one of its topologies.
typedef struct Connection {
  const PJRT_Api *api;
  PJRT_Client *client;
  PJRT_TopologyDescription *topology;
  const char *platform; // "tpu"
  const char *description;
  PluginDevice *devices; // Parallel to the client's.
} Connection;

// Fails for a client that only compiles.
MUST_USE sy_status connection_check_devices(const Connection *connection);

// If `failure` is for want of memory and the client had idle executables, whose code and constants
// are on the devices, gives those up, frees `failure` and returns true.
bool makes_room(sy_client *client, sy_status failure);

// transfer.c

MUST_USE sy_status pjrt_create(sy_device *device, Shape shape, const void *data,
                               const int64_t *strides, sy_buffer **out_buffer);
MUST_USE sy_status pjrt_borrow(sy_device *device, Shape shape, const void *data,
                               void (*release)(void *context), void *context,
                               sy_buffer **out_buffer);
MUST_USE sy_status pjrt_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer);
MUST_USE sy_status pjrt_read(const sy_buffer *buffer, void *data, const int64_t *strides);
MUST_USE sy_status pjrt_view(const sy_buffer *buffer, const void **out_data);

// Starts to copy the elements of a buffer of any backend, as an array of `shape`.
MUST_USE sy_status pjrt_upload(sy_buffer *buffer, Shape shape, sy_device *device,
                               sy_buffer **out_buffer);
// Takes over `handle` even if it fails. A token has none.
MUST_USE sy_status pjrt_adopt(sy_device *device, Shape shape, PJRT_Buffer *handle,
                              sy_buffer **out_buffer);
PJRT_Buffer *pjrt_handle(const sy_buffer *buffer);
// Copies an array out, dense and row-major.
MUST_USE sy_status pjrt_download(const sy_device *device, PJRT_Buffer *handle, Shape shape,
                                 void *data);

// compile.c and execute.c

MUST_USE sy_status pjrt_compile(sy_executable *executable, const ExecutableRecipe *recipe);
void pjrt_unload(sy_executable *executable);
Bytes pjrt_save(const sy_executable *executable, Arena *arena);
MUST_USE sy_status pjrt_run(sy_executable *executable, sy_buffer *const *inputs,
                            const sy_execute_options *options, sy_buffer **out_results);
