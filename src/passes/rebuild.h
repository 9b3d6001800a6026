// The walk that every stage of the pipeline makes: it builds each function again, through a builder
// whose Rewrite does the local work. The walk itself does what depends on a node's users or on its
// regions: it leaves out dead code, inlines, narrows (narrow.h) and reshapes control flow
// (control.h).
#pragma once

#include "graph/builder.h"
#include "passes/device_groups.h"
#include "passes/options.h"

// A builder of a stage has the stage as its `context`.
typedef struct {
  const CompileOptions *options;
  Rewrite *lower; // What this stage does besides simplifying, or NULL.
  Table rebuilt;  // From a function and its kind of region to its new version.
  Table copied;   // The functions that have been inlined or specialised.
  int64_t growth; // The nodes added by copying a function more than once, in all stages so far.
  int rule_depth; // How many simplifications are waiting for the nodes that they build.
  DeviceGrid grid;
} Stage;

static inline Stage *builder_stage(const Builder *b) { return b->context; }
static inline bool builder_runs(const Builder *b, Pass pass) {
  return pass_is_on(builder_stage(b)->options, pass);
}

// Whether the regions of `op` are applied to each element, inside a kernel or a routine.
bool op_has_scalar_regions(Op op);

// Whether running a node once too often, or not at all if nothing uses it, only changes the time.
bool node_can_be_speculated(const Node *node);

// The new version of a function. One that is shared is rebuilt once.
Function *rebuild_function(const Builder *outer, const Function *function, bool is_scalar);

typedef enum { KEEP_ROOTS, KEEP_EFFECTS, KEEP_ALL } Keep;

// By id: the nodes that `roots` depend on, and the others that `keep` names. The search ends at
// nodes that have an entry in `known`, which may be NULL.
bool *find_needed(Arena *arena, const Function *function, Nodes roots, Node *const *known,
                  Keep keep);

// Builds those nodes here, and returns the new roots. `values` holds by id the stand-ins for the
// parameters that are needed, and for any other nodes that should not be built. It is used up.
Nodes rebuild_part(Builder *b, const Function *function, Nodes roots, Node **values, Keep keep);
// Builds a whole function here, on `arguments`.
Nodes rebuild_inline(Builder *b, const Function *function, Nodes arguments);

// Whether the program may grow by another copy of `function`; if so, the copy is counted.
bool may_copy(const Builder *b, const Function *function);
