// Running handlers for a plugin's program (boundary.h).
#pragma once

#include "pjrt/loaded.h"

// For deferred calls, once the program has finished on the signature's device number `device`.
MUST_USE sy_status run_deferred_calls(const sy_executable *executable, int device,
                                      PJRT_Buffer *const *outputs, void *context);

typedef struct Callbacks Callbacks;

// For the others: serves one run, and lists its callbacks in `options`.
MUST_USE sy_status callbacks_open(const sy_executable *executable, void *context,
                                  PJRT_ExecuteOptions *options, Callbacks **out_callbacks);
// After the run. Returns the first failure of a handler.
MUST_USE sy_status callbacks_close(Callbacks *callbacks);
