#include "runtime/executable.h"

#include "graph/sharding.h"
#include "passes/trips.h"
#include "runtime/copy.h"
#include "tpu/tiles.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(SY_CALL_CUSTOM == (int)HOST_CUSTOM_CALL && SY_CALL_SEND == (int)HOST_SEND &&
                   SY_CALL_RECV == (int)HOST_RECV && SY_CALL_INFEED == (int)HOST_INFEED &&
                   SY_CALL_OUTFEED == (int)HOST_OUTFEED,
               "the public kinds of call are the internal ones");

typedef struct {
  sy_executable *executable;
  const ExecutableRecipe *recipe;
} Assembly;

static const char *copy_name(Arena *arena, const char *name) {
  return name ? arena_string(arena, name, strlen(name)) : NULL;
}

static sy_shape copy_shape(Arena *arena, Shape shape) {
  return shape_to_public((Shape){shape.dtype, ints_copy(arena, shape.dims)});
}

static sy_sharding describe_sharding(Arena *arena, const Port *port, int rank, int partitions) {
  TileGrid grid =
      sharding_to_grid(arena, partitions > 1 ? port->sharding : &(Sharding){0}, rank, partitions);
  return (sy_sharding){grid.dims.at, grid.unreduced, grid.replicated, grid.partitions.at};
}

static sy_port *describe_ports(Arena *arena, const Port *ports, Nodes nodes, Nodes wholes,
                               int partitions, size_t *bytes) {
  sy_port *described = NEW(arena, sy_port, nodes.count);
  for (int i = 0; i < nodes.count; i++) {
    described[i] = (sy_port){
        .name = copy_name(arena, ports[i].name),
        .shape = copy_shape(arena, nodes.at[i]->shape),
        .whole_shape = copy_shape(arena, wholes.at[i]->shape),
        .sharding = describe_sharding(arena, &ports[i], node_rank(nodes.at[i]), partitions),
        .memory_kind = copy_name(arena, ports[i].memory_kind),
        .alias = NO_ALIAS};
    *bytes += (size_t)shape_bytes(nodes.at[i]->shape);
  }
  return described;
}

static void describe_devices(sy_executable *executable, const Placement *placement) {
  Arena *arena = &executable->arena;
  int count = module_device_count(&placement->local), local = 0;
  int *positions = NEW(arena, int, count), *owners = NEW(arena, int, count);
  sy_device **devices = NEW(arena, sy_device *, count);
  executable->device_ids = LIST_NEW(arena, Ints, count);
  for (int i = 0; i < count; i++) {
    executable->device_ids.at[i] = placement->devices[i]->info.id;
    owners[i] = placement->devices[i]->info.process;
    if (!placement->devices[i]->info.is_local) continue;
    positions[local] = i;
    devices[local++] = placement->devices[i];
  }
  if (!local)
    fail(arena, SY_INVALID_ARGUMENT, "none of the program's %d devices belongs to rank %d", count,
         executable->client->ranks.rank);
  if (local < count) executable->ownership = (Ownership){executable->client->ranks.rank, owners};
  executable->workspace_bytes = program_workspace_bytes(executable->program, local);
  sy_signature *signature = &executable->signature;
  signature->replica_count = placement->local.replica_count;
  signature->partition_count = placement->local.partition_count;
  signature->device_count = local;
  signature->devices = devices;
  signature->positions = positions;
}

static void describe(sy_executable *executable, const ExecutableRecipe *recipe) {
  Arena *arena = &executable->arena;
  const Module *module = &recipe->placement.local;
  const Function *whole = recipe->placement.whole->entry;
  const ProgramInfo *info = program_info(executable->program);
  sy_cost *cost = &executable->cost;
  *cost = (sy_cost){.flops = info->flops,
                    .bytes_moved = info->bytes_moved,
                    .has_loops = info->has_loops,
                    .most_trips = info->has_loops ? most_trips(arena, module->entry) : 1,
                    .host_call_count = info->host_call_count,
                    .temporary_bytes = info->workspace_bytes,
                    .constant_bytes = info->constant_bytes};

  Nodes inputs = module->entry->parameters, outputs = module->entry->results;
  inputs.count -= recipe->constants.count;
  sy_port *parameters = describe_ports(arena, module->parameters, inputs, whole->parameters,
                                       module->partition_count, &cost->parameter_bytes);
  sy_port *results = describe_ports(arena, module->results, outputs, whole->results,
                                    module->partition_count, &cost->result_bytes);
  for (int i = 0; i < inputs.count; i++)
    parameters[i].donatable = module->parameters[i].alias != NO_ALIAS;
  Shape *result_shapes = NEW(arena, Shape, outputs.count);
  executable->result_shapes = result_shapes;
  for (int i = 0; i < outputs.count; i++) {
    result_shapes[i] = shape_from_public(results[i].shape);
    int parameter = info->result_aliases[i];
    if (parameter == NO_ALIAS) continue;
    results[i].alias = parameter;
    parameters[parameter].alias = i;
    cost->aliased_bytes += (size_t)shape_bytes(outputs.at[i]->shape);
  }
  executable->signature = (sy_signature){copy_name(arena, module->name ? module->name : "main"),
                                         inputs.count, outputs.count, parameters, results};
}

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

static void store_constants(sy_executable *executable, Nodes constants) {
  Arena *arena = &executable->arena;
  executable->constants = LIST_NEW(arena, Buffers, constants.count);
  for (int i = 0; i < constants.count; i++) {
    Bytes literal = node_bytes(constants.at[i], ATTR_LITERAL);
    sy_buffer **buffer = &executable->constants.at[i];
    sy_status status =
        buffer_allocate(executable->signature.devices[0]->host, constants.at[i]->shape, buffer);
    if (status) arena_raise(arena, status);
    copy_bytes((*buffer)->data, literal.at, literal.size);
    executable->cost.constant_bytes += literal.size;
  }
}

static sy_call describe_call(Arena *arena, const HostCall *call) {
  int count = call->operand_count + call->result_count;
  sy_shape *shapes = NEW(arena, sy_shape, count);
  for (int i = 0; i < count; i++)
    shapes[i] = shape_to_public((Shape){(Dtype)call->arrays[i].dtype, call->arrays[i].dims});
  const char *config = call->config.size ? call->config.at : "";
  return (sy_call){.kind = (sy_call_kind)call->kind,
                   .target = call->target ? call->target : "",
                   .config = arena_string(arena, config, call->config.size),
                   .config_size = call->config.size,
                   .api_version = call->api_version,
                   .channel = call->channel,
                   .place = call->place,
                   .operand_count = call->operand_count,
                   .result_count = call->result_count,
                   .shapes = shapes};
}

static sy_status at_place(sy_status status, const sy_call *call) {
  return *call->place ? status_prefix(status, "%s", call->place) : status;
}

static sy_status refuse_call(const sy_call *call) {
  static const char *const names[] = {[SY_CALL_SEND] = "send",
                                      [SY_CALL_RECV] = "recv",
                                      [SY_CALL_INFEED] = "infeed",
                                      [SY_CALL_OUTFEED] = "outfeed"};
  if (call->kind == SY_CALL_CUSTOM)
    return sy_status_make(SY_NOT_FOUND, "no handler is registered for the custom call \"%s\"",
                          call->target);
  return sy_status_make(SY_NOT_FOUND, "no handler is registered for this %s", names[call->kind]);
}

static void bind_calls(sy_executable *executable, const ExecutableRecipe *recipe) {
  Arena *arena = &executable->arena;
  const ProgramInfo *info = program_info(executable->program);
  executable->calls.at = NEW(arena, BoundCall, info->host_call_count);
  for (int i = 0; i < info->host_call_count; i++) {
    BoundCall *bound = &executable->calls.at[i];
    bound->call = describe_call(arena, &info->host_calls[i]);
    sy_status status = recipe->bind(recipe->bind_context, &bound->call, &bound->handler);
    if (!status && !bound->handler.run) status = refuse_call(&bound->call);
    if (status) arena_raise(arena, at_place(status, &bound->call));
    executable->calls.count++;
  }
}

static void assemble(void *context) {
  const Assembly *assembly = context;
  describe(assembly->executable, assembly->recipe);
  describe_devices(assembly->executable, &assembly->recipe->placement);
  if (assembly->executable->client->slice)
    describe_virtual(assembly->executable, &assembly->recipe->placement);
  store_constants(assembly->executable, assembly->recipe->constants);
  bind_calls(assembly->executable, assembly->recipe);
}

sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                            sy_executable **out_executable) {
  sy_executable *executable = calloc(1, sizeof *executable);
  if (!executable) return status_out_of_memory();
  executable->client = client;
  references_add(&client->references);
  sy_status status = program_compile(&recipe->placement.local, recipe->options, recipe->executor,
                                     &executable->program);
  if (!status) status = arena_guard(&executable->arena, assemble, &(Assembly){executable, recipe});
  if (status)
    executable_free(executable);
  else
    *out_executable = executable;
  return status;
}

void executable_free(sy_executable *executable) {
  EACH (bound, executable->calls)
    if (bound->handler.release) bound->handler.release(bound->handler.state);
  EACH (constant, executable->constants)
    if (*constant) buffer_release(*constant);
  if (executable->program) program_free(executable->program);
  client_release(executable->client);
  arena_release(&executable->arena);
  free(executable);
}
