// From a program to an executable for this machine's CPU.
#include "passes/lift_constants.h"
#include "passes/trips.h"
#include "runtime/executable.h"
#include "runtime/memory/copy.h"
#include "runtime/native/native.h"
#include "tpu/tiles.h"

typedef struct {
  sy_executable *executable;
  const ExecutableRecipe *recipe;
  Placement placement;
  Nodes constants; // The values of the placed module's last parameters.
} Assembly;

// What a virtual TPU reports is the chip's need, not the host's.
static void describe_virtual(sy_executable *executable, const Placement *placement) {
  const HbmUse *use = &placement->hbm;
  executable->time = placement->time;
  executable->hbm = hbm_use_keep(&executable->arena, use);
  sy_cost *cost = &executable->cost;
  cost->modelled_seconds = placement->time.seconds;
  cost->aliased_bytes = 0;
  for (int i = 0; i < executable->signature.result_count; i++) {
    const sy_port *port = &executable->signature.results[i];
    if (port->alias != NO_ALIAS)
      cost->aliased_bytes +=
          (size_t)padded_bytes(&executable->client->slice->chip, shape_from_public(port->shape));
  }
  cost->parameter_bytes = (size_t)use->arguments;
  cost->result_bytes = (size_t)use->outputs + cost->aliased_bytes;
  cost->temporary_bytes = (size_t)use->temporaries;
}

static void store_constants(sy_executable *executable, Literals constants) {
  Arena *arena = &executable->arena;
  executable->constants = LIST_NEW(arena, Buffers, constants.count);
  for (int i = 0; i < constants.count; i++) {
    Literal literal = constants.at[i];
    sy_buffer **buffer = &executable->constants.at[i];
    arena_require(arena,
                  buffer_allocate(executable->signature.devices[0]->host, literal.shape, buffer));
    copy_bytes((*buffer)->data, literal.data, (size_t)shape_bytes(literal.shape));
  }
}

void native_complete(sy_executable *executable, Literals constants) {
  const ProgramInfo *info = program_info(executable->program);
  executable->workspace_bytes =
      program_workspace_bytes(executable->program, executable->signature.device_count);
  if (!executable->client->slice) executable->cost.temporary_bytes = info->workspace_bytes;
  executable->bytes += info->plan_bytes;
  store_constants(executable, constants);
  executable_list_calls(executable, info->host_calls, info->host_call_count);
}

static void place(void *context) {
  Assembly *assembly = context;
  const ExecutableRecipe *recipe = assembly->recipe;
  Placement *placement = &assembly->placement;
  *placement =
      place_module(assembly->executable->client, recipe->module, recipe->asked, recipe->options);
  if (recipe->asked->lift_constants)
    placement->local = lift_constants(&placement->local, &assembly->constants);
}

static void assemble(void *context) {
  const Assembly *assembly = context;
  sy_executable *executable = assembly->executable;
  const Placement *placement = &assembly->placement;
  const ProgramInfo *info = program_info(executable->program);
  executable->cost = (sy_cost){
      .flops = info->flops,
      .bytes_moved = info->bytes_moved,
      .has_loops = info->has_loops,
      .most_trips = info->has_loops ? most_trips(&executable->arena, placement->local.entry) : 1,
      .host_call_count = info->host_call_count,
      .constant_bytes = info->constant_bytes};
  executable_describe(executable, placement, assembly->constants.count, info->result_aliases);
  if (executable->client->slice) describe_virtual(executable, placement);
  Literals constants = {0};
  EACH (node, assembly->constants) {
    Bytes literal = node_bytes(*node, ATTR_LITERAL);
    PUSH(&executable->arena, &constants, (Literal){(*node)->shape, literal.at});
    executable->cost.constant_bytes += literal.size;
  }
  native_complete(executable, constants);
}

sy_status native_compile(sy_executable *executable, const ExecutableRecipe *recipe) {
  Assembly assembly = {executable, recipe};
  TRY(arena_guard(recipe->module->arena, place, &assembly));
  TRY(program_compile(&assembly.placement.local, recipe->options, recipe->executor,
                      &executable->program));
  return arena_guard(&executable->arena, assemble, &assembly);
}

void native_unload(sy_executable *executable) {
  EACH (constant, executable->constants)
    if (*constant) buffer_release(*constant);
  if (executable->program) program_free(executable->program);
}
