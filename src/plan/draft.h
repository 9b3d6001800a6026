// A plan in the making: its steps in order, on blocks of memory that have no offsets yet.
#pragma once

#include "exec/plan.h"
#include "exec/row_mask.h"
#include "kernel/nest.h"
#include "passes/options.h"
#include "plan/notes.h"

// What one core does in a nanosecond, roughly: operations, and bytes from memory and from its
// cache. They only decide how cores are shared.
enum { CORE_FLOPS = 64, CORE_BYTES = 16, CACHE_BYTES = 48 };

typedef struct Storage Storage;
typedef struct Repetition Repetition;

struct Storage {
  Area area;
  int index; // Of a parameter or a result.
  int64_t bytes;
  const void *literal; // For a constant.
  int first, last;     // The actions that touch it; `first` is -1 until one does.
  int number;          // In order of making.
  bool is_swapped;     // It is the second buffer of a loop's value.
  bool spans_loop;     // It lives through a whole loop, whichever of its actions touch it.
  Storage *merged;     // If set, this is that memory.
  Storage *whole;      // If set, this is the current part's slice of that memory (STEP_PARTS).
  int64_t offset;
  int64_t row_bytes; // As in a Location.
};

typedef struct {
  Storage *storage;
  int64_t offset; // In bytes.
} Value;

typedef struct {
  StepKind kind;
  const Node *node; // That it is for.
  LIST(Value) arrays;
  int written; // How many arrays it writes: the first ones for a kernel, otherwise the last.
  int64_t count, grain, span;

  int target;
  double flops, bytes_moved;
  double runs; // In one run of the program, as far as the loops around it say.

  Nest *nest;                   // Of a kernel. Its buffers are the arrays.
  const Repetition *repetition; // Instead, of the kernel of a whole loop.
  RoutineId routine;
  Bytes job;
  const Ints *strides; // Of a contraction's three arrays.
  const RowMask *mask; // Of a dot in a chain, whose last array is then the preds.
} Action;

typedef struct {
  Arena *arena;
  const CompileOptions *options;
  LIST(Action) actions;
  LIST(Storage *) storages;
  const int *result_aliases;
  int parameter_count, result_count;
  int drafted_nodes;
  double runs; // Of the actions being added.
} PlanDraft;

// Whether the action heads those before its `target`, which run as one step.
static inline bool action_is_head(const Action *action) {
  return action->kind == STEP_ROWS || action->kind == STEP_WAVE || action->kind == STEP_PARTS;
}

Storage *storage_new(PlanDraft *draft, Area area, int64_t bytes);
// The storage that this one was merged into, or itself.
Storage *storage_find(Storage *storage);
// Keeps it alive through the actions from `first` to `last`.
void storage_keep(Storage *storage, int first, int last);
// Appends an action and returns its position.
int draft_add(PlanDraft *draft, Action action);

// The place of a storage among a kernel's arrays, where it is added if it is new.
int action_buffer(Arena *arena, Action *action, Storage *storage);
// If the actions from `first` on, which are the body of `loop`, are all small kernels, replaces
// them with one that makes many trips, for as long as `proceed` holds.
void draft_repeat(PlanDraft *draft, const Node *loop, int first, int first_inner_storage,
                  Value proceed);

// The times are those of one trip.
LoweredNest repetition_lower(Arena *arena, const Repetition *repetition);

// The stages, in order.

// Rewrites the graph in ways that only suit this planner: wide sums, blocked reductions, loops that
// test at the bottom.
Module plan_prepare(const Module *module, const CompileOptions *options);
PlanDraft plan_draft(const Module *module, const CompileOptions *options);
// Makes runs of steps that pass rows to each other work a block of rows at a time.
void plan_chain_rows(PlanDraft *draft);
// Lets the dots of chains skip what a mask removes.
void plan_skip_masked(PlanDraft *draft);
// Makes small steps that do not depend on each other run at the same time.
void plan_form_waves(PlanDraft *draft);
// Gives the storages of one area their offsets, and returns the area's size.
int64_t plan_assign_offsets(PlanDraft *draft, Area area);
// Once every action has its work counted. The result lives in `out`.
StepNotes plan_note_steps(Arena *out, const PlanDraft *draft);
