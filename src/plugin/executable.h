// A compiled program, with the answers to the questions that PJRT can ask about it.
#pragma once

#include "base/ints.h"
#include "base/references.h"
#include "plugin/client.h"
#include "runtime/cache/container.h"

enum { COST_PROPERTY_COUNT = 2 };

// Parameters or results, as parallel arrays.
typedef struct {
  size_t count;
  int *types;
  size_t *ranks;
  Ints dims; // Joined.
  PJRT_Layouts_MemoryLayout **layouts;
  int *memory_kind_ids;
  const char **memory_kinds;
  size_t *memory_kind_sizes;
  const char **shardings; // NULL for a program of one partition.
  size_t *sharding_sizes;
} PortTable;

// Does not change once made.
struct PJRT_Executable {
  References references;
  Arena arena;
  sy_executable *compiled;
  PJRT_Client *client;
  size_t device_count;
  PJRT_Device **devices;
  PJRT_LogicalDeviceIds *logical_ids;
  Container source;
  Bytes device_assignment;
  const char *fingerprint;
  PortTable parameters, results;
  PJRT_NamedValue costs[COST_PROPERTY_COUNT];
  bool calls_back; // Whether it sends to the caller or receives from it.
};

struct PJRT_LoadedExecutable {
  PJRT_Executable *executable;
  atomic_bool is_deleted;
};

PJRT_Executable *compiled_retain(PJRT_Executable *executable);
void compiled_release(PJRT_Executable *executable);

// Fills in the answers. May fail (base/arena.h).
void compiled_describe(PJRT_Executable *executable);

// Calls back for each `jax.debug.inspect_array_sharding`. The program holds the callbacks'
// addresses, so it must come from this process, and never from a saved executable.
MUST_USE sy_status report_shardings(const PJRT_Executable *executable);

// A layout that lasts as long as the arena.
PJRT_Layouts_MemoryLayout *port_layout(Arena *arena, const sy_port *port);
