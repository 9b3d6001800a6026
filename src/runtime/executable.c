#include "runtime/executable.h"

#include "graph/sharding.h"
#include "runtime/cache/write_back.h"
#include "runtime/memory/layout.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(SY_CALL_CUSTOM == (int)HOST_CUSTOM_CALL && SY_CALL_SEND == (int)HOST_SEND &&
                   SY_CALL_RECV == (int)HOST_RECV && SY_CALL_INFEED == (int)HOST_INFEED &&
                   SY_CALL_OUTFEED == (int)HOST_OUTFEED,
               "the public kinds of call are the internal ones");

// The pages that any executable touches.
enum { LEAST_BYTES = 16 << 10 };

static sy_shape copy_shape(Arena *arena, Shape shape) {
  return shape_to_public((Shape){shape.dtype, ints_copy(arena, shape.dims)});
}

static sy_sharding describe_sharding(Arena *arena, const Port *port, int rank, int partitions) {
  TileGrid grid =
      sharding_to_grid(arena, partitions > 1 ? port->sharding : &(Sharding){0}, rank, partitions);
  return (sy_sharding){grid.dims.at, grid.unreduced, grid.replicated, grid.partitions.at};
}

static const int64_t *describe_order(Arena *arena, Ints order) {
  if (layout_is_row_major(&(sy_layout){order.at}, order.count)) return NULL;
  return ints_copy(arena, order).at;
}

static sy_port *describe_ports(Arena *arena, const Port *ports, Nodes nodes, Nodes wholes,
                               int partitions, size_t *bytes) {
  sy_port *described = NEW(arena, sy_port, nodes.count);
  for (int i = 0; i < nodes.count; i++) {
    described[i] = (sy_port){
        .name = arena_text(arena, ports[i].name),
        .shape = copy_shape(arena, nodes.at[i]->shape),
        .whole_shape = copy_shape(arena, wholes.at[i]->shape),
        .sharding = describe_sharding(arena, &ports[i], node_rank(nodes.at[i]), partitions),
        .memory_kind = arena_text(arena, ports[i].memory_kind),
        .minor_to_major = describe_order(arena, ports[i].layout),
        .alias = NO_ALIAS};
    *bytes += (size_t)shape_bytes(nodes.at[i]->shape);
  }
  return described;
}

static void describe_devices(sy_executable *executable, sy_device *const *all) {
  Arena *arena = &executable->arena;
  sy_signature *signature = &executable->signature;
  int count = signature->replica_count * signature->partition_count, local = 0;
  int *positions = NEW(arena, int, count), *owners = NEW(arena, int, count);
  sy_device **devices = NEW(arena, sy_device *, count);
  executable->device_ids = LIST_NEW(arena, Ints, count);
  for (int i = 0; i < count; i++) {
    executable->device_ids.at[i] = all[i]->info.id;
    owners[i] = all[i]->info.process;
    if (!all[i]->info.is_local) continue;
    positions[local] = i;
    devices[local++] = all[i];
  }
  if (!local)
    fail(arena, SY_INVALID_ARGUMENT, "none of the program's %d devices belongs to rank %d", count,
         executable->client->ranks.rank);
  if (local < count) executable->ownership = (Ownership){executable->client->ranks.rank, owners};
  signature->device_count = local;
  signature->devices = devices;
  signature->positions = positions;
}

void executable_place(sy_executable *executable, sy_device *const *devices) {
  const sy_signature *signature = &executable->signature;
  Shape *shapes = NEW(&executable->arena, Shape, signature->result_count);
  for (int i = 0; i < signature->result_count; i++)
    shapes[i] = shape_from_public(signature->results[i].shape);
  executable->result_shapes = shapes;
  describe_devices(executable, devices);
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
  for (int i = 0; i < outputs.count; i++) {
    int parameter = result_aliases[i];
    if (parameter == NO_ALIAS) continue;
    results[i].alias = parameter;
    parameters[parameter].alias = i;
    cost->aliased_bytes += (size_t)shape_bytes(outputs.at[i]->shape);
  }
  executable->signature = (sy_signature){arena_text(arena, module->name ? module->name : "main"),
                                         inputs.count,
                                         outputs.count,
                                         parameters,
                                         results,
                                         module->replica_count,
                                         module->partition_count};
  executable_place(executable, placement->devices);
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

void executable_list_calls(sy_executable *executable, const HostCall *calls, int count) {
  Arena *arena = &executable->arena;
  for (int i = 0; i < count; i++)
    PUSH(arena, &executable->calls, (BoundCall){describe_call(arena, &calls[i])});
}

typedef struct {
  sy_executable *bound;
  sy_binder *bind;
  void *context;
} Binding;

static void bind_calls(void *context) {
  const Binding *binding = context;
  sy_executable *bound = binding->bound;
  size_t size = (size_t)bound->calls.count * sizeof(BoundCall);
  bound->calls.at = arena_copy(&bound->arena, bound->calls.at, size);
  EACH (call, bound->calls) {
    sy_handler handler = {0};
    sy_status status = binding->bind(binding->context, &call->call, &handler);
    if (!status && !handler.run) status = refuse_call(&call->call);
    if (status) arena_raise(&bound->arena, at_place(status, &call->call));
    call->handler = handler;
  }
}

static sy_status hand_over(sy_executable *executable, sy_status status, sy_executable **out) {
  if (status)
    executable_release(executable);
  else
    *out = executable;
  return status;
}

sy_status executable_bind(sy_executable *unbound, sy_binder *bind, void *context,
                          sy_executable **out_bound) {
  sy_executable *bound = malloc(sizeof *bound);
  if (!bound) return status_out_of_memory();
  *bound = (sy_executable){.references = 1, .unbound = unbound};
  size_t shared = offsetof(sy_executable, client);
  memcpy((char *)bound + shared, (char *)unbound + shared, sizeof *bound - shared);
  references_add(&unbound->references);
  sy_status status = arena_guard(&bound->arena, bind_calls, &(Binding){bound, bind, context});
  return hand_over(bound, status, out_bound);
}

sy_status executable_create(sy_client *client, const ExecutableRecipe *recipe,
                            sy_executable **out_executable) {
  sy_executable *executable = calloc(1, sizeof *executable + sizeof(ExecutableRecord));
  if (!executable) return status_out_of_memory();
  *executable = (sy_executable){.references = 1, .client = client, .bytes = LEAST_BYTES};
  executable->record = (ExecutableRecord *)(executable + 1);
  references_add(&client->references);
  sy_status status =
      (recipe->module ? client->backend->compile : client->backend->restore)(executable, recipe);
  executable->bytes += executable->cost.constant_bytes;
  if (!status) records_add(client->records, executable);
  return hand_over(executable, status, out_executable);
}

static void free_own_parts(sy_executable *executable) {
  EACH (bound, executable->calls)
    if (bound->handler.release) bound->handler.release(bound->handler.state);
  sy_program_release(executable->origin.program);
  arena_release(&executable->arena);
  free(executable);
}

void executable_release(sy_executable *executable) {
  if (!references_drop(&executable->references)) return;
  sy_executable *unbound = executable->unbound;
  if (unbound) {
    free_own_parts(executable);
    executable_release(unbound);
    return;
  }
  sy_client *client = executable->client;
  if (executable->record->executable) records_remove(client->records, executable->record);
  client->backend->unload(executable);
  free_own_parts(executable);
  client_release(client);
}

void executable_write_back_news(const sy_executable *executable) {
  const ExecutableRecord *record = executable->record;
  if (record->goes_to_disk && executable->program && program_take_news(executable->program))
    write_back_later(record->executable);
}

bool executable_is_movable(const sy_executable *executable) {
  return !executable->ownership.owners &&
         (executable->program || executable->signature.device_count == 1);
}

bool executable_is_brief(const sy_executable *executable) {
  // On the interpreter, in nanoseconds.
  static const double FLOP = 0.05, BYTE = 0.5, TRIP = 20;
  const sy_cost *cost = &executable->cost;
  double trip = cost->flops * FLOP + cost->bytes_moved * BYTE + TRIP;
  return executable->program && !cost->host_call_count &&
         trip * cost->most_trips * executable->signature.device_count < BRIEF_NANOSECONDS;
}

// A brief run does not make its devices busy, but it adds to their time if it was timed.
static sy_status run_timed(sy_executable *executable, sy_buffer *const *inputs,
                           const sy_execute_options *options, sy_buffer **out_results,
                           int64_t start) {
  Health *health = executable->client->health;
  sy_device *const *devices = run_devices(executable, options);
  int count = executable->signature.device_count;
  int occupied = devices[0] == devices[0]->owner ? count : 0;
  bool is_brief = executable_is_brief(executable);
  bool is_sample = executable->record->is_brief && !trace_is_on();
  if (!is_brief) health_occupy(health, devices, occupied, 1);
  sy_status status = executable->client->backend->run(executable, inputs, options, out_results);
  if (!is_brief) health_occupy(health, devices, occupied, -1);
  if (!start) return status;
  int64_t spent = record_end_timed_run(executable->record, start);
  if (is_sample && spent < BRIEF_NANOSECONDS) spent *= BRIEF_RUNS_PER_TIMING;
  for (int i = 0; is_brief && i < occupied; i++)
    health->devices[devices[i]->info.id].brief_nanoseconds += spent;
  trace_span(start, TRACE_RUN, executable->signature.name,
             count == 1 ? devices[0]->info.id : NO_DEVICE, 0);
  return status;
}

sy_status executable_run(sy_executable *executable, sy_buffer *const *inputs,
                         const sy_execute_options *options, sy_buffer **out_results) {
  ExecutableRecord *record = executable->record;
  int64_t start = record_begin_run(record);
  sy_status status =
      !start && executable_is_brief(executable)
          ? executable->client->backend->run(executable, inputs, options, out_results)
          : run_timed(executable, inputs, options, out_results, start);
  if (status) record->failures++;
  executable_write_back_news(executable);
  return status;
}

void release_donated(sy_buffer *const *inputs, int count, const sy_execute_options *options) {
  for (int i = 0; options->donate && i < count; i++)
    if (options->donate[i] && inputs[i]) buffer_release(inputs[i]);
}
