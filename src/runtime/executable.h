// A compiled program, with what it takes to run it on buffers.
#pragma once

#include "runtime/cache/origin.h"
#include "runtime/native/program.h"
#include "runtime/placement.h"
#include "runtime/records.h"

#include <string.h>

typedef LIST(sy_buffer *) Buffers;

typedef struct {
  sy_call call;
  sy_handler handler;
} BoundCall;

// Does not change once made, so that the cache can give it to many callers. Handlers are each
// caller's own: one that calls the host is never run itself, but through a bound copy, which shares
// all with it but `calls`.
struct sy_executable {
  References references;
  Arena arena;
  sy_executable *unbound; // Of a bound copy, which holds it.
  sy_client *client;
  ExecutableRecord *record;
  Origin origin;
  sy_compile_options asked; // To compile it again; without its devices and its binder.
  Digest key;               // In the disk cache.
  size_t bytes;             // Roughly what it takes of the host's memory.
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
  const Module *module; // On whole arrays. Its arena serves the compilation. NULL to restore.
  const sy_compile_options *asked;
  const CompileOptions *options;
  Executor executor;
  Bytes saved; // What the backend's `save` gave, or nothing.
};

// Call it outside any guard of the module's arena.
MUST_USE sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                                     sy_executable **out_executable);
MUST_USE sy_status executable_bind(sy_executable *unbound, sy_binder *bind, void *context,
                                   sy_executable **out_bound);
void executable_release(sy_executable *executable);

// Whether it can run on other devices than its signature's.
bool executable_is_movable(const sy_executable *executable);
// Whether its plan shows that a run takes only microseconds, and waits for nothing.
bool executable_is_brief(const sy_executable *executable);

static inline sy_device *const *run_devices(const sy_executable *executable,
                                            const sy_execute_options *options) {
  return options->devices ? options->devices : executable->signature.devices;
}

// As sy_execute, for inputs known to fit the signature, and whatever the devices' health. Counts
// the run, but not its error. A native executable may be given the devices' host memories instead.
MUST_USE sy_status executable_run(sy_executable *executable, sy_buffer *const *inputs,
                                  const sy_execute_options *options, sy_buffer **out_results);
// Has the disk cache's entry renewed, if the executable has made machine code since it was.
void executable_write_back_news(const sy_executable *executable);

// For backends, in a guard of the executable's arena. The first sets the signature, which leaves
// out the last `hidden` parameters, and the bytes of the ports. `result_aliases` is as in
// ProgramInfo.
void executable_describe(sy_executable *executable, const Placement *placement, int hidden,
                         const int *result_aliases);
// The last part of that, for a signature that has all but its devices.
void executable_place(sy_executable *executable, sy_device *const *devices);
void executable_list_calls(sy_executable *executable, const HostCall *calls, int count);

// Where the array of a port is kept: on `device`, or in its host memory.
static inline sy_device *port_device(const sy_port *port, sy_device *device) {
  bool is_offloaded = port->memory_kind && strstr(port->memory_kind, "host");
  return is_offloaded ? device->host : device;
}

// Drops the references that `options` donates.
void release_donated(sy_buffer *const *inputs, int count, const sy_execute_options *options);
