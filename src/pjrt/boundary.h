// What crosses between a plugin's program and the host: its arrays, and its calls to handlers.
//
// PJRT has no custom calls to the host and no feeds, so each such call is rewritten. If none of
// them gives the program anything back, and none is in a loop or a branch, their operands become
// extra results and the handlers run afterwards; that works on any plugin. Otherwise each sends its
// operands and receives its results, which needs a plugin with host callbacks.
#pragma once

#include "runtime/executable.h"

// One occurrence of a call. Its arrays that have bytes use consecutive slots from `first`: extra
// results if it is deferred, or else channels. A call that would send nothing sends a signal.
typedef struct {
  int call;     // Among the executable's.
  Ints aliases; // Pairs: result, operand.
  int first;
} Crossing;

typedef struct {
  // Which of the module's own these are. Tokens stay behind, since PJRT's buffers cannot hold them.
  Ints parameters, results;
  int output_count; // With the extra results.
  LIST(Crossing) crossings;
  bool are_deferred;
} Boundary;

// Lists the module's calls in `executable`, in whose arena the boundary lives, and returns the
// module for the plugin, which keeps the custom calls that XLA knows. `aliases` gives for each
// result the parameter that it takes over, or NO_ALIAS. Both arenas may fail (base/arena.h).
Module draw_boundary(sy_executable *executable, const Module *module, const int *aliases,
                     Boundary *out_boundary);

// Whether the call must send a signal, which is one f32.
bool call_needs_signal(const sy_call *call);
