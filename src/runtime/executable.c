#include "runtime/executable.h"

#include "graph/sharding.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(SY_CALL_CUSTOM == (int)HOST_CUSTOM_CALL && SY_CALL_SEND == (int)HOST_SEND &&
                   SY_CALL_RECV == (int)HOST_RECV && SY_CALL_INFEED == (int)HOST_INFEED &&
                   SY_CALL_OUTFEED == (int)HOST_OUTFEED,
               "the public kinds of call are the internal ones");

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
  sy_signature *signature = &executable->signature;
  signature->replica_count = placement->local.replica_count;
  signature->partition_count = placement->local.partition_count;
  signature->device_count = local;
  signature->devices = devices;
  signature->positions = positions;
}

void executable_describe(sy_executable *executable, const Placement *placement, int hidden,
                         const int *result_aliases) {
  Arena *arena = &executable->arena;
  const Module *module = &placement->local;
  const Function *whole = placement->whole->entry;
  sy_cost *cost = &executable->cost;
  Nodes inputs = module->entry->parameters, outputs = module->entry->results;
  inputs.count -= hidden;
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
    int parameter = result_aliases[i];
    if (parameter == NO_ALIAS) continue;
    results[i].alias = parameter;
    parameters[parameter].alias = i;
    cost->aliased_bytes += (size_t)shape_bytes(outputs.at[i]->shape);
  }
  executable->signature = (sy_signature){copy_name(arena, module->name ? module->name : "main"),
                                         inputs.count, outputs.count, parameters, results};
  describe_devices(executable, placement);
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

void executable_bind(sy_executable *executable, const ExecutableRecipe *recipe,
                     const HostCall *calls, int count) {
  Arena *arena = &executable->arena;
  executable->calls.at = NEW(arena, BoundCall, count);
  for (int i = 0; i < count; i++) {
    BoundCall *bound = &executable->calls.at[i];
    bound->call = describe_call(arena, &calls[i]);
    sy_status status = recipe->bind(recipe->bind_context, &bound->call, &bound->handler);
    if (!status && !bound->handler.run) status = refuse_call(&bound->call);
    if (status) arena_raise(arena, at_place(status, &bound->call));
    executable->calls.count++;
  }
}

sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                            sy_executable **out_executable) {
  sy_executable *executable = calloc(1, sizeof *executable);
  if (!executable) return status_out_of_memory();
  executable->client = client;
  references_add(&client->references);
  sy_status status = client->backend->compile(executable, recipe);
  if (status)
    executable_free(executable);
  else
    *out_executable = executable;
  return status;
}

void executable_free(sy_executable *executable) {
  executable->client->backend->unload(executable);
  EACH (bound, executable->calls)
    if (bound->handler.release) bound->handler.release(bound->handler.state);
  client_release(executable->client);
  arena_release(&executable->arena);
  free(executable);
}

void release_donated(sy_buffer *const *inputs, int count, const sy_execute_options *options) {
  for (int i = 0; options->donate && i < count; i++)
    if (options->donate[i] && inputs[i]) buffer_release(inputs[i]);
}
