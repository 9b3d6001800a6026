// Turning the body of a small loop into one kernel that makes many trips (kernel/repeat.h). The
// loop's jumps stay, so between those runs it can still be cancelled or change executor.
#include "kernel/repeat.h"
#include "plan/draft.h"

#include <math.h>

enum {
  // With more to do in each step, the few nanoseconds that a step costs no longer show.
  MOST_STEP_BYTES = 16 << 10,
  MOST_STEP_NANOSECONDS = 200,
  MOST_INSTRUCTIONS = 4000, // Kernels that are merged are not shared, and compile on one core.
  RUN_NANOSECONDS = 20000,
};

struct Repetition {
  LIST(Nest) nests;
  KernelLoop loop; // Its parts have only their buffers.
};

static Nest nest_of_copy(PlanDraft *draft, const Action *copy) {
  const Node *node = copy->node;
  Nest nest = {.buffer_count = 2, .unrolled = node_elements(node) <= TINY_ELEMENTS};
  nest.isa = draft->options->isa;
  Place *places = NEW(draft->arena, Place, 2);
  for (int i = 0; i < 2; i++)
    places[i] = (Place){i, copy->arrays.at[i].offset / dtype_bytes(node->shape.dtype),
                        ints_strides(draft->arena, node->shape.dims)};
  PUSH(draft->arena, &nest.inputs, (NestInput){node, places[0]});
  PUSH(draft->arena, &nest.statements, (Statement){STATEMENT_STORE, node, &places[1]});
  return nest;
}

static bool is_small_kernel(const Action *action) {
  bool has_named_elements = action->kind == STEP_COPY && action->node->op != OP_CONSTANT;
  return (action->nest || has_named_elements) && action->bytes_moved <= MOST_STEP_BYTES;
}

// Fills in the parts. Their sizes and times are added up, as far as the limit on size.
static LoweredNest lower_parts(Arena *arena, const Repetition *repetition, LoopPart *parts) {
  LoweredNest total = {.tasks = 1, .grain = 1};
  for (int i = 0; i < repetition->nests.count && total.kernel.count <= MOST_INSTRUCTIONS; i++) {
    LoweredNest lowered = nest_lower(arena, &repetition->nests.at[i]);
    parts[i].kernel = lowered.kernel;
    parts[i].tasks = lowered.tasks;
    total.kernel.count += lowered.kernel.count;
    total.native_nanoseconds += lowered.native_nanoseconds;
    total.interpreted_nanoseconds += lowered.interpreted_nanoseconds;
  }
  return total;
}

LoweredNest repetition_lower(Arena *arena, const Repetition *repetition) {
  KernelLoop loop = repetition->loop;
  loop.parts.at = arena_copy(arena, loop.parts.at, (size_t)loop.parts.count * sizeof(LoopPart));
  LoweredNest lowered = lower_parts(arena, repetition, loop.parts.at);
  loop.most_trips = (int64_t)ceil(RUN_NANOSECONDS / fmax(lowered.native_nanoseconds, 1));
  lowered.kernel = kernel_repeat(arena, &loop);
  return lowered;
}

static bool is_worth_merging(Arena *arena, const Repetition *repetition) {
  int count = repetition->nests.count;
  ArenaMark mark = arena_mark(arena);
  LoweredNest total = lower_parts(arena, repetition, NEW(arena, LoopPart, count));
  arena_rewind(arena, mark);
  return count && total.kernel.count <= MOST_INSTRUCTIONS &&
         total.native_nanoseconds <= count * MOST_STEP_NANOSECONDS;
}

static void add_part(PlanDraft *draft, Action *merged, Repetition *repetition, const Action *part) {
  Arena *arena = draft->arena;
  int *buffers = NEW(arena, int, part->arrays.count);
  for (int i = 0; i < part->arrays.count; i++)
    buffers[i] = action_buffer(arena, merged, part->arrays.at[i].storage);
  PUSH(arena, &repetition->nests, part->nest ? *part->nest : nest_of_copy(draft, part));
  PUSH(arena, &repetition->loop.parts, (LoopPart){.buffers = buffers});
  merged->flops += part->flops;
  merged->bytes_moved += part->bytes_moved;
}

static void end_by(Storage *storage, int position) {
  storage->first = (int)min64(storage->first, position);
  storage->last = (int)min64(storage->last, position);
}

void draft_repeat(PlanDraft *draft, const Node *loop, int first, int first_inner_storage,
                  Value proceed) {
  Arena *arena = draft->arena;
  Repetition *repetition = NEW(arena, Repetition, 1);
  Action merged = {STEP_KERNEL, loop, .repetition = repetition};
  for (int i = first; i < draft->actions.count; i++) {
    if (!is_small_kernel(&draft->actions.at[i])) return;
    add_part(draft, &merged, repetition, &draft->actions.at[i]);
  }
  if (!is_worth_merging(arena, repetition)) return;
  repetition->loop.proceed_buffer = action_buffer(arena, &merged, proceed.storage);
  repetition->loop.proceed_offset = proceed.offset;
  repetition->loop.buffer_count = merged.written = merged.arrays.count;
  bool *is_temporary = NEW(arena, bool, merged.arrays.count);
  for (int i = 0; i < merged.arrays.count; i++)
    is_temporary[i] = merged.arrays.at[i].storage->number >= first_inner_storage;
  repetition->loop.is_temporary = is_temporary;

  // The body's positions go, also from those of its storages that were merged into others.
  EACH (array, merged.arrays) end_by(array->storage, first);
  for (int i = first_inner_storage; i < draft->storages.count; i++)
    end_by(draft->storages.at[i], first);
  draft->actions.count = first;
  draft_add(draft, merged);
}
