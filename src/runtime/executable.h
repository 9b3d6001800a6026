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
  sy_signature signature;
  const Shape *result_shapes; // The signature's, converted once.
  sy_cost cost;
  Ownership ownership;
  Ints device_ids;       // Of all its devices, those of other ranks too.
  LIST(BoundCall) calls; // Parallel to the program's host calls.

  // The native backend's:
  Program *program;
  size_t workspace_bytes; // For all its devices in this process.
  HbmUse hbm;
  RunTime time;
  Buffers constants; // The program's last parameters, which the signature leaves out.
  // The PJRT backend's:
  struct Loaded *loaded;
};

struct ExecutableRecipe {
  const Module *module; // On whole arrays. Its arena serves the compilation.
  const sy_compile_options *asked;
  const CompileOptions *options;
  Executor executor;
  sy_binder *bind;
  void *bind_context;
  Bytes saved; // What the backend's `save` gave, or nothing.
};

// Call it outside any guard of the module's arena.
MUST_USE sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                                     sy_executable **out_executable);
void executable_free(sy_executable *executable);

// For backends, in a guard of the executable's arena. The first sets the signature, which leaves
// out the last `hidden` parameters, and the bytes of the ports. `result_aliases` is as in
// ProgramInfo.
void executable_describe(sy_executable *executable, const Placement *placement, int hidden,
                         const int *result_aliases);
void executable_bind(sy_executable *executable, const ExecutableRecipe *recipe,
                     const HostCall *calls, int count);

// Where the array of a port is kept: on `device`, or in its host memory.
static inline sy_device *port_device(const sy_port *port, sy_device *device) {
  bool is_offloaded = port->memory_kind && strstr(port->memory_kind, "host");
  return is_offloaded ? device->host : device;
}

// Drops the references that `options` donates.
void release_donated(sy_buffer *const *inputs, int count, const sy_execute_options *options);
