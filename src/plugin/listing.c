// Questions about the program that each device runs. An executable keeps only its source, so that
// is partitioned again for them.
#include "api/options.h"
#include "formats/mlir/writer.h"
#include "formats/read.h"
#include "graph/sharding.h"
#include "passes/pipeline.h"
#include "plugin/executable.h"
#include "plugin/options.h"
#include "runtime/client.h"
#include "runtime/placement.h"
#include "spmd/spmd.h"
#include "tpu/search.h"

typedef struct {
  Arena arena;
  const PJRT_Executable *executable;
  CompileOptions options;
  Bytes code;
} Listing;

static Module read_local(Listing *listing) {
  Arena *arena = &listing->arena;
  const PJRT_Executable *executable = listing->executable;
  const Bytes *sections = executable->source.sections;
  sy_compile_options asked = read_plugin_options(arena, sections[SECTION_PJRT_OPTIONS]);
  listing->options =
      (CompileOptions){disabled_passes(arena, &asked),
                       .gradient_compression = (Compression)asked.gradient_compression};
  Module module = read_program(arena, sections[SECTION_PROGRAM], &(ReadOptions){0});
  const Module *whole = &module;
  if (asked.auto_shard)
    whole = shard_automatically(whole, executable->client->client->slice,
                                sy_executable_signature(executable->compiled)->partition_count);
  return partition_module(whole, &asked, &listing->options);
}

// The caller parses the answer and knows nothing of our own ops, so only the first passes are run.
static void list_simplified(void *context) {
  Listing *listing = context;
  Module module = read_local(listing);
  module = passes_rewrite(&module, &listing->options, NULL);
  Text text = {&listing->arena};
  write_stablehlo(&text, &module);
  listing->code = (Bytes){text.at, text.size};
}

static PJRT_Error *answer_program(Bytes code, PJRT_Program *program) {
  if (program->code && program->code_size < code.size)
    return error_from_status(sy_status_make(SY_INVALID_ARGUMENT,
                                            "the program takes %zu bytes, not %zu", code.size,
                                            program->code_size));
  if (program->code) memcpy(program->code, code.at, code.size);
  program->code_size = code.size;
  return answer_text("mlir", &program->format, &program->format_size);
}

// Is asked once for the size, and again with room for the code.
static PJRT_Error *get_program(PJRT_Executable_OptimizedProgram_Args *args) {
  Listing listing = {.executable = args->executable,
                     .code = args->executable->source.sections[SECTION_PROGRAM]};
  // What cannot be written as StableHLO again is shown as it was given.
  sy_status_free(arena_guard(&listing.arena, list_simplified, &listing));
  PJRT_Error *error = answer_program(listing.code, args->program);
  arena_release(&listing.arena);
  return error;
}

void add_listing_functions(PJRT_Api *api) { api->PJRT_Executable_OptimizedProgram = get_program; }

// As xla/python/inspect_sharding.h lays them out. An Inspector is the configuration of the call.
typedef struct Inspection {
  const char *sharding;
  size_t sharding_size;
  const char *error;
  void *error_storage;
  void (*free_error)(struct Inspection *inspection);
} Inspection;

typedef struct {
  void (*call)(void *data, Inspection *inspection);
  void *data;
} Inspector;

static void report_sharding(Arena *arena, const Node *call, int partitions) {
  Bytes config = node_bytes(call, ATTR_CONFIG);
  Inspector inspector;
  if (config.size != sizeof inspector)
    fail_node(arena, call, SY_INVALID_ARGUMENT, "expected a callback as the configuration");
  memcpy(&inspector, config.at, sizeof inspector);
  const Node *x = node_operand(call, 0);
  TileGrid grid = sharding_to_grid(arena, node_sharding(arena, x), node_rank(x), partitions);
  sy_port port = {.shape.rank = node_rank(x),
                  .sharding = {grid.dims.at, grid.unreduced, grid.replicated, grid.partitions.at}};
  Bytes sharding = write_sharding(arena, &port);
  Inspection inspection = {sharding.at, sharding.size};
  inspector.call(inspector.data, &inspection);
  if (!inspection.error) return;
  sy_status status = sy_status_make(SY_INTERNAL, "inspecting a sharding: %s", inspection.error);
  inspection.free_error(&inspection);
  arena_raise(arena, status);
}

static void report_within(Arena *arena, const Function *function, int partitions, Table *seen) {
  void **slot = table_slot_by_address(arena, seen, function);
  if (*slot) return;
  *slot = seen;
  EACH (node, function->nodes) {
    EACH (region, (*node)->regions) report_within(arena, *region, partitions, seen);
    if (call_inspects_sharding(*node) && node_operand(*node, 0)->op == OP_CONSTRAIN)
      report_sharding(arena, *node, partitions);
  }
}

static void report_all(void *context) {
  Listing *listing = context;
  Module module = read_local(listing);
  report_within(&listing->arena, module.entry, module.partition_count, &(Table){0});
}

sy_status report_shardings(const PJRT_Executable *executable) {
  Bytes code = executable->source.sections[SECTION_PROGRAM];
  if (sy_executable_signature(executable->compiled)->partition_count == 1 ||
      !memmem(code.at, code.size, INSPECT_SHARDING, strlen(INSPECT_SHARDING)))
    return NULL;
  Listing listing = {.executable = executable};
  sy_status status = arena_guard(&listing.arena, report_all, &listing);
  arena_release(&listing.arena);
  return status;
}
