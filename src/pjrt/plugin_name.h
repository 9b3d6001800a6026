// From the name of a device to a plugin and its create options.
#pragma once

#include "pjrt/library.h"
#include "runtime/backend.h"

typedef struct {
  const char *path;
  LIST(PJRT_NamedValue) options;
  const char *topology; // As the plugin spells it, or NULL.
} PluginChoice;

// Whether it is "tpu" or "pjrt:...", with or without options.
bool names_a_plugin(const char *name);

// Takes "tpu", "pjrt:lib.so" or "pjrt:plugin.json", each perhaps followed by "?name=value&...".
// May fail (base/arena.h).
PluginChoice choose_plugin(Arena *arena, const DeviceRequest *request);
