#include "export/export.h"

#include "base/pool.h"
#include "codegen/codegen.h"
#include "model/model.h"
#include "passes/pipeline.h"
#include "plan/planner.h"
#include "routines/math/tables.h"

#include <stdlib.h>

// x86 programs reach their data by 32-bit distances, and the user's own must fit as well.
static const int64_t MOST_CONSTANT_BYTES = 3L << 29;

static void refuse_devices(const Module *module) {
  if (module->replica_count == 1 && module->partition_count == 1) return;
  fail(module->arena, SY_UNIMPLEMENTED,
       "an exported model is one device that uses all its threads, but this program has %d "
       "replicas x %d partitions; lower it for one device",
       module->replica_count, module->partition_count);
}

static void refuse_host_calls(Arena *arena, const Plan *plan) {
  if (!plan->host_call_count) return;
  const HostCall *call = plan->host_calls;
  fail(
      arena, SY_UNIMPLEMENTED,
      "%s%san exported model has no host to call, but this program has %s; run it with libsystolic",
      call->place, *call->place ? ": " : "",
      call->kind == HOST_CUSTOM_CALL ? arena_format(arena, "the custom call \"%s\"", call->target)
                                     : "a transfer to or from the host");
}

typedef struct {
  Bytes code;
  sy_status status;
} Outcome;

typedef struct {
  Arena *arena;
  const Planned *planned;
  Exported *exported;
  Outcome *outcomes;
} Batch;

static void compile_task(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Batch *batch = context;
  for (int64_t i = begin; i < end; i++)
    batch->outcomes[i].status =
        codegen_compile(&batch->planned->kernels[i].kernel, batch->exported->processor.isa,
                        &batch->outcomes[i].code);
}

static void keep_code(void *context) {
  const Batch *batch = context;
  for (int i = 0; i < batch->planned->plan.kernel_count; i++) {
    Bytes code = batch->outcomes[i].code;
    if (batch->outcomes[i].status)
      arena_raise(batch->arena, status_copy(batch->outcomes[i].status));
    PUSH(batch->arena, &batch->exported->code,
         (Bytes){arena_copy(batch->arena, code.at, code.size), code.size});
  }
}

static void compile_kernels(Arena *arena, const Planned *planned, Exported *exported) {
  int count = planned->plan.kernel_count;
  Batch batch = {arena, planned, exported, NEW(arena, Outcome, count)};
  pool_run(count, 1, compile_task, &batch);
  sy_status status = arena_guard(arena, keep_code, &batch);
  for (int i = 0; i < count; i++) {
    free((void *)batch.outcomes[i].code.at);
    sy_status_free(batch.outcomes[i].status);
  }
  arena_require(arena, status);
}

static bool calls_sleef(const Planned *planned) {
  for (int k = 0; k < planned->plan.kernel_count; k++) {
    const Kernel *kernel = &planned->kernels[k].kernel;
    for (const KInstruction *it = kernel->code; it < kernel->code + kernel->count; it++)
      if (it->op == K_CALL && !math_table_scalar[it->n]) return true;
  }
  return false;
}

static bool needs_openblas(const Plan *plan) {
  for (const Step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    const Routine *routine = step->kind == STEP_ROUTINE ? routine_get(step->index) : NULL;
    if (routine && routine->needs_lapack && routine->needs_lapack(plan->jobs + step->job))
      return true;
  }
  return false;
}

static ExportedArrays describe_arrays(Arena *arena, const Port *ports, Nodes nodes) {
  ExportedArrays arrays = LIST_NEW(arena, ExportedArrays, nodes.count);
  for (int i = 0; i < nodes.count; i++)
    arrays.at[i] =
        (ExportedArray){ports[i].name ? ports[i].name : "", nodes.at[i]->shape, NO_ALIAS};
  return arrays;
}

static void describe_signature(const Module *module, Exported *exported) {
  exported->inputs = describe_arrays(module->arena, module->parameters, module->entry->parameters);
  exported->outputs = describe_arrays(module->arena, module->results, module->entry->results);
  for (int i = 0; i < exported->outputs.count; i++) {
    int input = exported->outputs.at[i].alias = exported->plan.result_aliases[i];
    if (input != NO_ALIAS) exported->inputs.at[input].alias = i;
  }
}

static void size_workspace(Exported *exported) {
  const Plan *plan = &exported->plan;
  int callers_limit = pool_limit_threads(1);
  size_t alone = plan_workspace_bytes(plan, &(Kernels){0}, 1);
  pool_limit_threads(callers_limit);
  exported->thread_bytes = (size_t)plan->worker_bytes;
  exported->workspace_bytes =
      CACHE_LINE + model_addresses_bytes(plan) + alone - exported->thread_bytes;
}

Exported export_compile(Arena *plan_arena, const Module *module, const char *name,
                        Processor processor, CompileOptions options) {
  Arena *arena = module->arena;
  refuse_devices(module);
  options.isa = processor.isa;
  options.l2_bytes = processor.l2_bytes;
  Module optimised = passes_run(module, &options);
  Planned planned = plan_module(plan_arena, &optimised, &options);
  refuse_host_calls(arena, &planned.plan);
  if (planned.plan.constant_bytes > MOST_CONSTANT_BYTES)
    fail(arena, SY_RESOURCE_EXHAUSTED,
         "the program's %lld bytes of constants are too many to link; make the weights parameters",
         (long long)planned.plan.constant_bytes);

  Exported exported = {exported_name(arena, name), processor, .plan = planned.plan,
                       .needs_sleef = calls_sleef(&planned),
                       .needs_openblas = needs_openblas(&planned.plan)};
  describe_signature(module, &exported);
  size_workspace(&exported);
  compile_kernels(arena, &planned, &exported);
  return exported;
}
