// The planner's stages, and writing a finished draft down as a plan.
#include "plan/planner.h"

#include "base/table.h"
#include "plan/contraction.h"
#include "plan/draft.h"
#include "plan/exchange.h"
#include "plan/host_calls.h"
#include "routines/contraction/contraction.h"

#include <string.h>

// What a step costs before it does anything, and a guess at a loop.
enum { STEP_NANOSECONDS = 20, LOOP_NANOSECONDS = 20000 };

// The positions of a head, and of the first action after those that it heads.
typedef struct {
  int head, end;
} Span;

typedef struct {
  Arena *out;
  const Module *module;
  PlanDraft *draft;
  Plan plan;
  LIST(PlannedKernel) kernels;
  Table kernel_numbers;
  Text jobs;
  LIST(HostCall) host_calls;
  Span chain, wave, parts; // The latest of each.
} Writer;

static void write_kernel(Writer *w, const Action *action, Step *step) {
  Arena *arena = w->draft->arena;
  ArenaMark temporaries = arena_mark(arena), unshared = arena_mark(w->out);
  LoweredNest lowered = action->repetition ? repetition_lower(arena, action->repetition)
                                           : nest_lower(arena, action->nest);
  size_t size = (size_t)lowered.kernel.count * sizeof(KInstruction);
  lowered.kernel.code = arena_copy(w->out, lowered.kernel.code, size);
  arena_rewind(arena, temporaries);

  int **number = (int **)table_slot(arena, &w->kernel_numbers, lowered.kernel.code, size);
  if (*number) {
    arena_rewind(w->out, unshared);
  } else {
    *number = arena_copy(arena, &w->kernels.count, sizeof(int));
    PUSH(w->out, &w->kernels, (PlannedKernel){lowered.kernel});
  }
  w->kernels.at[**number].native_nanoseconds += action->runs * lowered.native_nanoseconds;
  w->kernels.at[**number].interpreted_nanoseconds += action->runs * lowered.interpreted_nanoseconds;
  w->kernels.at[**number].is_shared |= lowered.tasks > lowered.grain;
  step->index = **number;
  step->count = lowered.tasks;
  step->grain = lowered.grain;
}

static int64_t write_job(Writer *w, const void *job, size_t size) {
  static const char padding[sizeof(int64_t)];
  text_append(&w->jobs, padding, -w->jobs.size % sizeof padding);
  text_append(&w->jobs, job, size);
  return (int64_t)(w->jobs.size - size);
}

// Memory for the action at `position`, which lives through `span` if the action is in that.
static void add_scratch(Writer *w, int position, Span span, Area area, size_t bytes) {
  if (position >= span.end) span = (Span){position, position + 1};
  Storage *scratch = storage_new(w->draft, area, (int64_t)bytes);
  storage_keep(scratch, span.head, span.end - 1);
  PUSH(w->draft->arena, &w->draft->actions.at[position].arrays, (Value){scratch});
}

static Bytes describe_contraction(const Writer *w, const Action *action, bool by_rows) {
  Arena *arena = w->draft->arena;
  Core core = {w->draft->options->isa, w->draft->options->l2_bytes};
  if (action->grain)
    return contraction_describe_row_sum(arena, action->node, action->strides, core, action->grain);
  return (by_rows ? contraction_describe_rows : contraction_describe)(arena, action->node,
                                                                      action->strides, core);
}

// A routine's scratch follows its arrays, so that it shares memory with what is dead by then.
static double write_routine(Writer *w, Action *action, Step *step, int position) {
  bool by_rows = position < w->chain.end;
  if (action->strides) action->job = describe_contraction(w, action, by_rows);
  step->index = (int32_t)action->routine;
  step->job = write_job(w, action->job.at, action->job.size);
  if (action->mask) step->count = write_job(w, action->mask, sizeof *action->mask);

  const Routine *routine = routine_get(action->routine);
  const void *job = w->jobs.at + step->job;
  if (by_rows) {
    add_scratch(w, position, w->chain, AREA_WORKER, contraction_rows_scratch(job));
  } else {
    Scratch scratch = routine->scratch(job);
    Area shared = position < w->parts.end ? AREA_WORKER : AREA_WORKSPACE;
    add_scratch(w, position, w->wave, shared, scratch.shared_bytes);
    add_scratch(w, position, (Span){0}, AREA_WORKER, scratch.worker_bytes);
  }
  return routine->flops ? routine->flops(job) : 0;
}

static void write_head(Writer *w, const Action *head, Step *step, int position) {
  Span span = {position, head->target};
  *(head->kind == STEP_ROWS ? &w->chain : head->kind == STEP_WAVE ? &w->wave : &w->parts) = span;
  step->span = head->span;
  if (head->kind != STEP_PARTS) return;
  // A part's table of addresses has room for the arrays of its steps, and for routines' scratch.
  size_t arrays = 0;
  for (int i = position + 1; i < span.end; i++)
    arrays += (size_t)w->draft->actions.at[i].arrays.count + 2;
  add_scratch(w, position, span, AREA_WORKER, arrays * sizeof(void *));
}

static void write_host_call(Writer *w, const Node *node, Step *step) {
  step->index = w->host_calls.count;
  PUSH(w->out, &w->host_calls, describe_host_call(w->out, node));
}

static void write_exchange(Writer *w, const Node *node, Step *step) {
  Bytes job = exchange_describe(w->draft->arena, node, w->plan.device_count);
  step->job = write_job(w, job.at, job.size);
  w->plan.has_exchanges = true;
}

static void write_device_id(const Writer *w, const Node *node, Step *step) {
  step->grain = node->op == OP_REPLICA_ID ? w->module->partition_count : 1;
  step->count = node->op == OP_REPLICA_ID ? w->module->replica_count : w->module->partition_count;
}

static void estimate_stretches(Writer *w, Step *steps) {
  double ahead = 0;
  for (int i = w->draft->actions.count - 1; i >= -1; i--) {
    const Action *action = i < 0 ? NULL : &w->draft->actions.at[i];
    if (!action || action->kind == STEP_HOST || action->kind == STEP_EXCHANGE) {
      *(action ? &steps[i].count : &w->plan.first_stretch) =
          ahead < INT32_MAX ? (int64_t)ahead : INT32_MAX;
      ahead = 0;
      continue;
    }
    ahead += STEP_NANOSECONDS + action->flops / CORE_FLOPS + action->bytes_moved / CORE_BYTES;
    if (action->kind == STEP_JUMP && action->target <= i) ahead += LOOP_NANOSECONDS;
  }
}

static void write_steps(Writer *w, Planned *planned) {
  Step *steps = NEW(w->out, Step, w->draft->actions.count);
  for (int i = 0; i < w->draft->actions.count; i++) {
    Action *action = &w->draft->actions.at[i];
    Step *step = &steps[i];
    *step = (Step){action->kind, .first_array = w->plan.array_count, .target = action->target,
                   .count = action->count, .grain = action->grain};
    if (action_is_head(action)) write_head(w, action, step, i);
    if (action->kind == STEP_KERNEL) write_kernel(w, action, step);
    if (action->kind == STEP_ROUTINE) action->flops += write_routine(w, action, step, i);
    if (action->kind == STEP_HOST) write_host_call(w, action->node, step);
    if (action->kind == STEP_EXCHANGE) write_exchange(w, action->node, step);
    if (action->kind == STEP_DEVICE_ID) write_device_id(w, action->node, step);
    step->array_count = action->arrays.count;
    w->plan.array_count += action->arrays.count;
    w->plan.has_loops |= action->kind == STEP_JUMP && action->target <= i;
    double copies = i < w->parts.end ? (double)steps[w->parts.head].count : 1;
    planned->flops += copies * action->flops;
    planned->bytes_moved += copies * action->bytes_moved;
  }
  estimate_stretches(w, steps);
  w->plan.steps = steps;
  w->plan.step_count = w->draft->actions.count;
}

static void write_memory(Writer *w) {
  Plan *plan = &w->plan;
  plan->workspace_bytes = plan_assign_offsets(w->draft, AREA_WORKSPACE);
  plan->worker_bytes = plan_assign_offsets(w->draft, AREA_WORKER);
  plan->constant_bytes = plan_assign_offsets(w->draft, AREA_CONSTANTS);
  char *constants = NEW(w->out, char, plan->constant_bytes + CACHE_LINE);
  constants += -(uintptr_t)constants % CACHE_LINE;
  EACH (it, w->draft->storages)
    if ((*it)->literal && (*it)->first >= 0)
      memcpy(constants + (*it)->offset, (*it)->literal, (size_t)(*it)->bytes);
  plan->constants = constants;

  Location *location = NEW(w->out, Location, plan->array_count);
  plan->arrays = location;
  EACH (action, w->draft->actions) {
    EACH (array, action->arrays) {
      const Storage *storage = storage_find(array->storage);
      const Storage *home = storage->whole ? storage_find(storage->whole) : storage;
      int64_t offset = array->offset + storage->offset + (storage->whole ? home->offset : 0);
      *location++ = (Location){home->area, home->index, offset, storage->row_bytes};
    }
  }
}

Planned plan_module(Arena *out, const Module *module, const CompileOptions *options) {
  Module prepared = plan_prepare(module, options);
  PlanDraft draft = plan_draft(&prepared, options);
  if (pass_is_on(options, PASS_FUSION)) plan_chain_rows(&draft);
  plan_skip_masked(&draft);
  if (pass_is_on(options, PASS_FUSION)) plan_form_waves(&draft);

  Writer w = {out, module, &draft, .jobs = {module->arena}};
  w.plan.device_count = module_device_count(module);
  w.plan.parameter_count = draft.parameter_count;
  w.plan.result_count = draft.result_count;
  Planned planned = {0};
  write_steps(&w, &planned);
  write_memory(&w);
  w.plan.jobs = arena_copy(out, w.jobs.at, w.jobs.size);
  w.plan.job_bytes = (int64_t)w.jobs.size;
  w.plan.host_calls = w.host_calls.at;
  w.plan.host_call_count = w.host_calls.count;
  w.plan.kernel_count = w.kernels.count;
  w.plan.result_aliases =
      arena_copy(out, draft.result_aliases, (size_t)draft.result_count * sizeof(int));
  planned.notes = plan_note_steps(out, &draft);
  planned.plan = w.plan;
  planned.kernels = w.kernels.at;
  if (options->dump) {
    Text listing = {module->arena};
    planned_print(&listing, &planned);
    options->dump(options->dump_context, "plan.txt", text_string(&listing));
  }
  return planned;
}
