// A compiled program, with what it takes to run it on buffers.
#pragma once

#include "runtime/placement.h"
#include "runtime/program.h"

#include <string.h>

typedef LIST(sy_buffer *) Buffers;

typedef struct {
  sy_call call;
  sy_handler handler;
} BoundCall;

// Does not change once made.
struct sy_executable {
  Arena arena;
  sy_client *client;
  Program *program;
  sy_signature signature;
  const Shape *result_shapes; // The signature's, converted once.
  sy_cost cost;
  size_t workspace_bytes; // For all its devices in this process.
  Ownership ownership;
  HbmUse hbm;
  RunTime time;
  Ints device_ids;       // Of all its devices, those of other ranks too.
  Buffers constants;     // The program's last parameters, which the signature leaves out.
  LIST(BoundCall) calls; // Parallel to the program's host calls.
};

typedef struct {
  Placement placement;
  Nodes constants; // The values of the module's last parameters.
  const CompileOptions *options;
  Executor executor;
  sy_binder *bind;
  void *bind_context;
} ExecutableRecipe;

// Call it outside any guard of the module's arena.
MUST_USE sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                                     sy_executable **out_executable);
void executable_free(sy_executable *executable);

// Where the array of a port is kept: on `device`, or in its host memory.
static inline sy_device *port_device(const sy_port *port, sy_device *device) {
  bool is_offloaded = device->hbm && port->memory_kind && strstr(port->memory_kind, "host");
  return is_offloaded ? device->host : device;
}

// Drops the references that `options` donates.
void release_donated(sy_buffer *const *inputs, int count, const sy_execute_options *options);

// As sy_execute, for inputs known to fit the signature.
MUST_USE sy_status executable_run(sy_executable *executable, sy_buffer *const *inputs,
                                  const sy_execute_options *options, sy_buffer **out_results);
