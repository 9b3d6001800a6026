// A program as the graph passes leave it.
#include "api/options.h"
#include "api/program.h"
#include "passes/lift_constants.h"
#include "passes/pipeline.h"
#include "runtime/placement.h"

typedef struct {
  const sy_program *program;
  Settings settings;
} Optimizing;

// The shapes of a partitioned program are those of shards, which must not be cut again.
static Port *without_shardings(Arena *arena, const Port *ports, int count) {
  Port *copy = arena_copy(arena, ports, (size_t)count * sizeof *ports);
  for (int i = 0; i < count; i++) copy[i].sharding = NULL;
  return copy;
}

static Module optimize(Arena *arena, void *context) {
  Optimizing *optimizing = context;
  Settings *settings = &optimizing->settings;
  settings->arena = arena;
  settings_resolve(settings, cpu_host()->isa);
  Module whole = module_as_asked(module_in(arena, optimizing->program), &settings->asked);
  Module local = partition_module(&whole, &settings->asked, &settings->compiler);
  Nodes constants;
  if (settings->asked.lift_constants) local = lift_constants(&local, &constants);
  local = passes_run(&local, &settings->compiler);
  local.parameters = without_shardings(arena, local.parameters, local.entry->parameters.count);
  local.results = without_shardings(arena, local.results, local.entry->results.count);
  return local;
}

sy_status sy_program_optimize(sy_program *program, const sy_compile_options *options,
                              sy_program **out_program) {
  Optimizing optimizing = {program, {.asked = options ? *options : (sy_compile_options){0}}};
  TRY(program_make(optimize, &optimizing, out_program));
  (*out_program)->source = program_retain(program);
  return NULL;
}
