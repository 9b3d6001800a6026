// From public options to the compiler's, and from a program to an executable.
#include "api/checks.h"
#include "api/program.h"
#include "passes/lift_constants.h"
#include "passes/pipeline.h"
#include "runtime/executable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const sy_program *program;
  sy_compile_options asked;
  // What `prepare` makes of those:
  Module module;
  CompileOptions options;
  Executor executor;
} Compilation;

_Static_assert(SY_COMPRESS_BF16 == (int)COMPRESS_BF16 && SY_COMPRESS_INT8 == (int)COMPRESS_INT8,
               "the public compressions are the internal ones");

const char *sy_pass_name(int index) {
  static const char *const names[] = {
#define X(NAME, name) name,
      PASSES(X)
#undef X
  };
  return index >= 0 && index < PASS_COUNT ? names[index] : NULL;
}

static Pass find_pass(Arena *arena, const char *name) {
  Text known = {.arena = arena};
  for (int pass = 0; pass < PASS_COUNT; pass++) {
    if (strcmp(name, sy_pass_name(pass)) == 0) return (Pass)pass;
    text_format(&known, "%s%s", pass ? ", " : "", sy_pass_name(pass));
  }
  fail(arena, SY_INVALID_ARGUMENT, "unknown pass \"%s\"; the passes are %s", name,
       text_string(&known));
}

static unsigned disabled_passes(Arena *arena, const sy_compile_options *asked) {
  unsigned passes = asked->unoptimized ? (1U << PASS_COUNT) - 1 : 0;
  for (const char *list = asked->disabled_passes; list && *list;) {
    size_t length = strcspn(list, ",");
    passes |= 1U << find_pass(arena, arena_string(arena, list, length));
    list += length + (list[length] == ',');
  }
  return passes;
}

static Executor choose_executor(Arena *arena, sy_executor asked) {
  switch (asked) {
  case SY_EXECUTOR_AUTO: return EXECUTOR_AUTO;
  case SY_EXECUTOR_INTERPRETER: return EXECUTOR_INTERPRETER;
  case SY_EXECUTOR_NATIVE: return EXECUTOR_NATIVE;
  case SY_EXECUTOR_DEFAULT: break;
  default: fail(arena, SY_INVALID_ARGUMENT, "%d is not an executor", (int)asked);
  }
  const char *name = getenv("SYSTOLIC_EXECUTOR");
  if (!name || !*name || strcmp(name, "auto") == 0) return EXECUTOR_AUTO;
  if (strcmp(name, "interpreter") == 0) return EXECUTOR_INTERPRETER;
  if (strcmp(name, "native") == 0) return EXECUTOR_NATIVE;
  fail(arena, SY_INVALID_ARGUMENT,
       "SYSTOLIC_EXECUTOR is \"%s\"; expected auto, interpreter or native", name);
}

static void make_directories(Arena *arena, const char *directory) {
  char *path = arena_format(arena, "%s/", directory);
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
      fail(arena, SY_FAILED_PRECONDITION, "cannot create %s: %s", path, strerror(errno));
  }
}

static void dump(void *context, const char *file_name, const char *text) {
  const Compilation *compilation = context;
  Arena *arena = compilation->module.arena;
  const char *path = arena_format(arena, "%s/%s", compilation->asked.dump_directory, file_name);
  FILE *file = fopen(path, "we");
  bool written = file && fputs(text, file) >= 0;
  if (file && fclose(file) != 0) written = false;
  if (!written) fail(arena, SY_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

static void prepare(void *context) {
  Compilation *compilation = context;
  const sy_compile_options *asked = &compilation->asked;
  Arena *arena = compilation->module.arena;
  if (asked->fusion_limit < 0)
    fail(arena, SY_INVALID_ARGUMENT, "the fusion limit is %d; expected a positive number",
         asked->fusion_limit);
  if ((unsigned)asked->gradient_compression > SY_COMPRESS_INT8)
    fail(arena, SY_INVALID_ARGUMENT, "%d is not a compression", (int)asked->gradient_compression);
  compilation->options.gradient_compression = (Compression)asked->gradient_compression;
  compilation->options.fusion_limit = asked->fusion_limit;
  compilation->options.disabled_passes = disabled_passes(arena, asked);
  compilation->executor = choose_executor(arena, asked->executor);
  if (asked->dump_directory && *asked->dump_directory) {
    make_directories(arena, asked->dump_directory);
    compilation->options.dump = dump;
    compilation->options.dump_context = compilation;
  }
}

static Compilation begin(const sy_program *program, const sy_compile_options *asked, Isa isa) {
  return (Compilation){program, asked ? *asked : (sy_compile_options){0}, .options.isa = isa};
}

// The shapes of a partitioned program are those of shards, which must not be cut again.
static Port *without_shardings(Arena *arena, const Port *ports, int count) {
  Port *copy = arena_copy(arena, ports, (size_t)count * sizeof *ports);
  for (int i = 0; i < count; i++) copy[i].sharding = NULL;
  return copy;
}

static Module optimize(Arena *arena, void *context) {
  Compilation *compilation = context;
  compilation->module = module_in(arena, compilation->program);
  prepare(compilation);
  Module local = partition_module(&compilation->module, &compilation->asked, &compilation->options);
  Nodes constants;
  if (compilation->asked.lift_constants) local = lift_constants(&local, &constants);
  local = passes_run(&local, &compilation->options);
  local.parameters = without_shardings(arena, local.parameters, local.entry->parameters.count);
  local.results = without_shardings(arena, local.results, local.entry->results.count);
  return local;
}

sy_status sy_program_optimize(sy_program *program, const sy_compile_options *options,
                              sy_program **out_program) {
  Compilation compilation = begin(program, options, cpu_host()->isa);
  TRY(program_make(optimize, &compilation, out_program));
  references_add(&program->references);
  (*out_program)->source = program;
  return NULL;
}

static sy_status bind_call(void *context, const sy_call *call, sy_handler *out_handler) {
  const Compilation *compilation = context;
  const sy_compile_options *asked = &compilation->asked;
  const sy_program *origin = compilation->program;
  while (origin->source) origin = origin->source;
  const sy_handler *own = custom_op_find(origin->custom_ops, call->target);
  if (own) {
    *out_handler = *own;
    return NULL;
  }
  if (asked->bind) TRY(asked->bind(asked->bind_context, call, out_handler));
  return out_handler->run ? NULL : bind_check(call, out_handler);
}

sy_status sy_compile(sy_client *client, const sy_program *program,
                     const sy_compile_options *options, sy_executable **out_executable) {
  Arena arena = {0};
  Compilation compilation = begin(program, options, client->isa);
  compilation.module = module_in(&arena, program);
  sy_status status = arena_guard(&arena, prepare, &compilation);
  ExecutableRecipe recipe = {.module = &compilation.module,
                             .asked = &compilation.asked,
                             .options = &compilation.options,
                             .executor = compilation.executor,
                             .bind = bind_call,
                             .bind_context = &compilation};
  if (!status) status = executable_create(client, &recipe, out_executable);
  arena_release(&arena);
  return status;
}

sy_status sy_compile_file(sy_client *client, const char *path, const sy_compile_options *options,
                          sy_executable **out_executable) {
  sy_program *program;
  TRY(sy_program_load(path, NULL, &program));
  sy_status status = sy_compile(client, program, options, out_executable);
  sy_program_release(program);
  return status;
}
