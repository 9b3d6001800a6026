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

typedef struct {
  PlanDraft *draft;
  Action action;
  KernelLoop loop;
  LoweredNest total;
} Merged;

static int buffer_of(Merged *m, Storage *storage) {
  return action_buffer(m->draft->arena, &m->action, storage);
}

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

static void add_part(Merged *m, const Action *action) {
  Arena *arena = m->draft->arena;
  Nest nest = action->nest ? *action->nest : nest_of_copy(m->draft, action);
  LoweredNest lowered = nest_lower(arena, &nest);
  int *buffers = NEW(arena, int, action->arrays.count);
  for (int i = 0; i < action->arrays.count; i++)
    buffers[i] = buffer_of(m, action->arrays.at[i].storage);
  PUSH(arena, &m->loop.parts, (LoopPart){lowered.kernel, lowered.tasks, buffers});
  m->total.kernel.count += lowered.kernel.count;
  m->total.native_nanoseconds += lowered.native_nanoseconds;
  m->total.interpreted_nanoseconds += lowered.interpreted_nanoseconds;
  m->action.flops += action->flops;
  m->action.bytes_moved += action->bytes_moved;
}

static bool is_small_kernel(const Action *action) {
  bool has_named_elements = action->kind == STEP_COPY && action->node->op != OP_CONSTANT;
  return (action->nest || has_named_elements) && action->bytes_moved <= MOST_STEP_BYTES;
}

static bool add_parts(Merged *m, int first) {
  int count = m->draft->actions.count - first;
  const Action *body = m->draft->actions.at + first;
  for (int i = 0; i < count; i++)
    if (!is_small_kernel(&body[i])) return false;
  for (int i = 0; i < count; i++) {
    add_part(m, &body[i]);
    if (m->total.kernel.count > MOST_INSTRUCTIONS ||
        m->total.native_nanoseconds > count * MOST_STEP_NANOSECONDS)
      return false;
  }
  return count > 0;
}

void draft_repeat(PlanDraft *draft, const Node *loop, int first, int first_inner_storage,
                  Value proceed) {
  Merged m = {draft, {STEP_KERNEL, loop}};
  if (!add_parts(&m, first)) return;
  m.loop.proceed_buffer = buffer_of(&m, proceed.storage);
  m.loop.proceed_offset = proceed.offset;
  m.loop.buffer_count = m.action.written = m.action.arrays.count;
  m.loop.most_trips = (int64_t)ceil(RUN_NANOSECONDS / fmax(m.total.native_nanoseconds, 1));
  bool *is_temporary = NEW(draft->arena, bool, m.loop.buffer_count);
  m.loop.is_temporary = is_temporary;
  for (int i = 0; i < m.loop.buffer_count; i++)
    is_temporary[i] = m.action.arrays.at[i].storage->number >= first_inner_storage;
  // The body's positions go, also from storages that were merged or that no part touches.
  EACH (storage, draft->storages) {
    (*storage)->first = (int)min64((*storage)->first, first);
    (*storage)->last = (int)min64((*storage)->last, first);
  }
  m.total.kernel = kernel_repeat(draft->arena, &m.loop);
  m.total.tasks = m.total.grain = 1;
  m.action.lowered = arena_copy(draft->arena, &m.total, sizeof m.total);
  draft->actions.count = first;
  draft_add(draft, m.action);
}
