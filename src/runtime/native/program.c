// Kernels start on the interpreter. One is compiled once the time that it has taken there, or is
// about to, matches the cost of compiling it; so no program pays much more than the better choice.
// A program that is run again will likely be run many times, and compiles sooner.
#include "runtime/native/program.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/pool.h"
#include "base/trace.h"
#include "passes/pipeline.h"
#include "plan/planner.h"
#include "routines/math_library.h"
#include "runtime/native/kernel_cache.h"
#include "runtime/native/planned_image.h"

#include <math.h>
#include <stdlib.h>

enum { EXPECTED_REPEATS = 16, MOST_MISJUDGEMENT = 3 };

struct Program {
  Arena arena;
  Planned planned;
  ProgramInfo info;
  Executor executor;
  Kernels kernels;
  CachedKernel **cached;
  int cached_count;
  atomic_int runs; // Counted only as far as the policy needs.
  atomic_bool has_news;
};

static sy_status compile_kernel(Program *program, CachedKernel *cached) {
  if (cached->claimed) return NULL;
  int64_t start = trace_begin();
  TRY(kernel_cache_compile(cached));
  trace_span(start, TRACE_COMPILE, "machine code", NO_DEVICE, 0);
  program->has_news = true;
  return NULL;
}

// How many cores the time of interpreting a kernel is spread over. Compiling it takes one.
static int cores_for(const Program *program, int kernel) {
  return program->planned.kernels[kernel].is_shared ? pool_size() : 1;
}

// How long a kernel may be interpreted. A first run that goes as foreseen has been judged already.
static double patience(const Program *program, int kernel) {
  double cost = (double)program->cached[kernel]->compile_nanoseconds * cores_for(program, kernel);
  if (program->runs > 1) return cost / EXPECTED_REPEATS;
  return fmax(cost, MOST_MISJUDGEMENT * program->planned.kernels[kernel].interpreted_nanoseconds);
}

static void interpret(void *context, int kernel, void *const *arrays, int64_t begin, int64_t end,
                      void *scratch) {
  Program *program = context;
  CachedKernel *cached = program->cached[kernel];
  int64_t start = clock_nanoseconds();
  interpreter_run(cached->interpreter, arrays, begin, end, scratch);
  if (program->executor != EXECUTOR_AUTO) return;
  int64_t spent = atomic_fetch_add(&cached->interpreted_nanoseconds, clock_nanoseconds() - start);
  // The interpreter is always right, so a kernel that fails to compile stays there.
  if ((double)spent > patience(program, kernel)) sy_status_free(compile_kernel(program, cached));
}

typedef struct {
  Program *program;
  CachedKernel **kernels;
  int count;
  atomic_int next;
  _Atomic(sy_status) failure;
} Batch;

static int by_size_descending(const void *left, const void *right) {
  return (*(CachedKernel *const *)right)->kernel.count -
         (*(CachedKernel *const *)left)->kernel.count;
}

static void compile_task(void *context, int64_t begin, int64_t end, int worker) {
  (void)begin, (void)end, (void)worker;
  Batch *batch = context;
  for (int i; checkpoint() && (i = atomic_fetch_add(&batch->next, 1)) < batch->count;) {
    sy_status status = compile_kernel(batch->program, batch->kernels[i]), none = NULL;
    if (!atomic_compare_exchange_strong(&batch->failure, &none, status)) sy_status_free(status);
  }
}

// Compiles, on all cores, the kernels that `repeats` runs would pay for; all of them if that is 0.
static sy_status compile_kernels(Program *program, int repeats) {
  if (!program->cached_count) return NULL;
  Batch batch = {program,
                 (CachedKernel **)calloc((size_t)program->cached_count, sizeof(CachedKernel *))};
  if (!batch.kernels) return status_out_of_memory();
  double time_saved = 0, work = 0, longest = 0;
  for (int i = 0; i < program->cached_count; i++) {
    CachedKernel *cached = program->cached[i];
    const PlannedKernel *planned = &program->planned.kernels[i];
    double saving = repeats * (planned->interpreted_nanoseconds - planned->native_nanoseconds);
    double cost = (double)cached->compile_nanoseconds;
    if (cached->claimed || (repeats && saving <= cost)) continue;
    batch.kernels[batch.count++] = cached;
    time_saved += saving / cores_for(program, i);
    work += cost;
    longest = fmax(longest, cost);
  }
  if (repeats == 1 && time_saved <= fmax(longest, work / pool_size())) batch.count = 0;
  qsort((void *)batch.kernels, (size_t)batch.count, sizeof(CachedKernel *), by_size_descending);
  pool_run(min64(batch.count, pool_size()), 1, compile_task, &batch);
  free((void *)batch.kernels);
  return batch.failure;
}

typedef struct {
  Program *program;
  const Module *module;
  const CompileOptions *options;
} Compilation;

static void bind_kernels(Program *program, Isa isa) {
  static KernelEntry no_code;
  Arena *arena = &program->arena;
  int count = program->planned.plan.kernel_count;
  KernelEntry **entries = NEW(arena, KernelEntry *, count);
  program->cached = NEW(arena, CachedKernel *, count);
  program->kernels = (Kernels){entries, math_library(isa), interpret, program};
  for (int i = 0; i < count; i++) {
    arena_require(
        arena, kernel_cache_acquire(&program->planned.kernels[i].kernel, isa, &program->cached[i]));
    CachedKernel *cached = program->cached[program->cached_count++];
    entries[i] = program->executor == EXECUTOR_INTERPRETER ? &no_code : &cached->entry;
    size_t scratch = interpreter_scratch_bytes(cached->interpreter);
    if (scratch > program->kernels.scratch_bytes) program->kernels.scratch_bytes = scratch;
  }
}

static void complete(Program *program, Isa isa) {
  bind_kernels(program, isa);
  const Plan *plan = &program->planned.plan;
  program->info = (ProgramInfo){.workspace_bytes = program_workspace_bytes(program, 1),
                                .constant_bytes = (size_t)plan->constant_bytes,
                                .plan_bytes = planned_bytes(&program->planned),
                                .notes = program->planned.notes,
                                .flops = program->planned.flops,
                                .bytes_moved = program->planned.bytes_moved,
                                .has_loops = plan->has_loops,
                                .result_aliases = plan->result_aliases,
                                .host_calls = plan->host_calls,
                                .host_call_count = plan->host_call_count};
}

static void compile(void *context) {
  const Compilation *c = context;
  Program *program = c->program;
  program->arena.guard = c->module->arena->guard; // One boundary serves both arenas.
  Module optimised = passes_run(c->module, c->options);
  program->planned = plan_module(&program->arena, &optimised, c->options);
  complete(program, c->options->isa);
}

static sy_status hand_over(Program *program, sy_status status, Program **out_program) {
  if (!status && program->executor == EXECUTOR_NATIVE) status = compile_kernels(program, 0);
  if (status)
    program_free(program);
  else
    *out_program = program;
  return status;
}

sy_status program_compile(const Module *module, const CompileOptions *options, Executor executor,
                          Program **out_program) {
  Program *program = calloc(1, sizeof *program);
  if (!program) return status_out_of_memory();
  program->executor = executor;
  sy_status status = arena_guard(module->arena, compile, &(Compilation){program, module, options});
  program->arena.guard = NULL;
  return hand_over(program, status, out_program);
}

Bytes program_save(const Program *program, Arena *arena, Bytes extra) {
  PlannedImage image = {program->planned, NEW(arena, Bytes, program->cached_count), extra};
  for (int i = 0; i < program->cached_count; i++)
    image.code[i] = kernel_cache_code(program->cached[i]);
  return planned_image_write(arena, &image);
}

typedef struct {
  Program *program;
  Bytes image, extra;
  Isa isa;
} Restoring;

static void restore(void *context) {
  Restoring *r = context;
  Program *program = r->program;
  PlannedImage image = planned_image_read(&program->arena, r->image);
  program->planned = image.planned;
  r->extra = image.extra;
  complete(program, r->isa);
  for (int i = 0; program->executor != EXECUTOR_INTERPRETER && i < program->cached_count; i++) {
    if (!image.code[i].size) continue;
    arena_require(&program->arena, kernel_cache_install(program->cached[i], image.code[i]));
  }
}

sy_status program_restore(Bytes image, Isa isa, Executor executor, Program **out_program,
                          Bytes *out_extra) {
  Program *program = calloc(1, sizeof *program);
  if (!program) return status_out_of_memory();
  program->executor = executor;
  Restoring restoring = {program, image, .isa = isa};
  TRY(hand_over(program, arena_guard(&program->arena, restore, &restoring), out_program));
  *out_extra = restoring.extra;
  return NULL;
}

sy_status program_compile_kernels(Program *program) {
  return program->executor == EXECUTOR_INTERPRETER ? NULL : compile_kernels(program, 0);
}

bool program_take_news(Program *program) {
  return atomic_load_explicit(&program->has_news, memory_order_relaxed) &&
         atomic_exchange(&program->has_news, false);
}

void program_free(Program *program) {
  for (int i = 0; i < program->cached_count; i++) kernel_cache_release(program->cached[i]);
  arena_release(&program->arena);
  free(program);
}

const ProgramInfo *program_info(const Program *program) { return &program->info; }

size_t program_workspace_bytes(const Program *program, int local_count) {
  return plan_workspace_bytes(&program->planned.plan, &program->kernels, local_count);
}

// Kernels that a cancellation leaves out are compiled once they have been interpreted for long.
static void compile_for_run(Program *program, const ProgramRun *run) {
  Interrupt interrupt = interrupt_for(run->cancelled);
  current_interrupt = run->cancelled ? &interrupt : NULL;
  sy_status_free(compile_kernels(program, program->runs++ ? EXPECTED_REPEATS : 1));
  current_interrupt = NULL;
}

sy_status program_run(Program *program, const ProgramRun *run) {
  if (program->executor == EXECUTOR_AUTO && program->runs < 2) compile_for_run(program, run);
  return plan_run(&program->planned.plan, &program->kernels, run);
}
