// From a program to the plugin's executable, by way of StableHLO text. Text has no version: the
// plugin reads it as its own, so it holds only what every StableHLO since 1.0 can read.
#include "formats/mlir/writer.h"
#include "passes/lift_constants.h"
#include "passes/trips.h"
#include "pjrt/loaded.h"
#include "pjrt/portable.h"
#include "pjrt/wire.h"

static bool can_alias(const Function *entry, const int *aliases, int parameter, int result) {
  Shape shape = entry->parameters.at[parameter]->shape;
  return aliases[result] == NO_ALIAS && shape_bytes(shape) &&
         shape_equal(shape, entry->results.at[result]->shape);
}

// For each result, the parameter that it takes over. Those that name their result come first.
static int *choose_aliases(const Module *module) {
  const Function *entry = module->entry;
  int *aliases = NEW(module->arena, int, entry->results.count);
  for (int i = 0; i < entry->results.count; i++) aliases[i] = NO_ALIAS;
  for (int i = 0; i < entry->parameters.count; i++) {
    int result = module->parameters[i].alias;
    if (result >= 0 && can_alias(entry, aliases, i, result)) aliases[result] = i;
  }
  for (int i = 0; i < entry->parameters.count; i++) {
    if (module->parameters[i].alias != ANY_ALIAS) continue;
    int result = 0;
    while (result < entry->results.count && !can_alias(entry, aliases, i, result)) result++;
    if (result < entry->results.count) aliases[result] = i;
  }
  return aliases;
}

// Asking the plugin

static Bytes options_for(Arena *arena, const sy_executable *executable, Ints device_ids) {
  const Connection *c = executable->client->connection;
  int *ids = NEW(arena, int, device_ids.count);
  for (int i = 0; i < device_ids.count; i++) ids[i] = c->devices[device_ids.at[i]].id;
  return write_compile_options(arena, c->platform, ids, device_ids.count,
                               executable->loaded->boundary.parameters.count);
}

static PJRT_Program as_program(Bytes text) {
  return (PJRT_Program){sizeof(PJRT_Program), NULL, (char *)text.at, text.size, "mlir",
                        strlen("mlir")};
}

static sy_status compile_on_devices(const Connection *c, Bytes text, Bytes options,
                                    PJRT_LoadedExecutable **out_handle) {
  PJRT_Program program = as_program(text);
  PJRT_Client_Compile_Args args = {sizeof args, NULL,       c->client,
                                   &program,    options.at, options.size};
  TRY(CALL(c->api, Client_Compile, &args));
  *out_handle = args.executable;
  return NULL;
}

// NULL if the plugin no longer accepts the bytes.
static PJRT_LoadedExecutable *restore(const Connection *c, Bytes saved) {
  PJRT_Executable_DeserializeAndLoad_Args args = {sizeof args, NULL, c->client, saved.at,
                                                  saved.size};
  sy_status status = CALL(c->api, Executable_DeserializeAndLoad, &args);
  sy_status_free(status);
  return status ? NULL : args.loaded_executable;
}

static sy_status compile_text(const Connection *c, Loaded *loaded, Bytes text, Bytes options) {
  if (c->topology) {
    PJRT_Program program = as_program(text);
    PJRT_Compile_Args args = {sizeof args, NULL, c->topology, &program, options.at, options.size};
    TRY(CALL(c->api, Compile, &args));
    loaded->compiled = args.executable;
    return NULL;
  }
  if (!loaded->handle) TRY(compile_on_devices(c, text, options, &loaded->handle));
  PJRT_LoadedExecutable_GetExecutable_Args args = {sizeof args, NULL, loaded->handle};
  TRY(CALL(c->api, LoadedExecutable_GetExecutable, &args));
  loaded->compiled = args.executable;
  return NULL;
}

static int *match_devices(sy_executable *executable) {
  Arena *arena = &executable->arena;
  const Connection *c = executable->client->connection;
  const sy_signature *signature = &executable->signature;
  PJRT_LoadedExecutable_AddressableDevices_Args args = {sizeof args, NULL,
                                                        executable->loaded->handle};
  arena_require(arena, CALL(c->api, LoadedExecutable_AddressableDevices, &args));
  int count = signature->device_count, *order = NEW(arena, int, count), matched = 0;
  for (int i = 0; i < count && args.num_addressable_devices == (size_t)count; i++)
    for (int ours = 0; ours < count; ours++)
      if (c->devices[signature->devices[ours]->info.id].handle == args.addressable_devices[i]) {
        order[i] = ours;
        matched++;
      }
  if (matched != count)
    fail(arena, SY_INTERNAL, "the plugin loaded the program on other devices than it was asked to");
  return order;
}

static double figure(NamedValues figures, const char *name) {
  const PJRT_NamedValue *value = named_value(figures, name, PJRT_NamedValue_kFloat);
  return value && value->float_value > 0 ? value->float_value : 0;
}

// Figures that the plugin does not give stay as they are.
static void ask_costs(const PJRT_Api *api, PJRT_Executable *compiled, sy_cost *cost) {
  PJRT_Executable_GetCostAnalysis_Args work = {sizeof work, NULL, compiled};
  sy_status_free(CALL(api, Executable_GetCostAnalysis, &work));
  cost->flops = figure((NamedValues){work.properties, work.num_properties}, "flops");
  cost->bytes_moved = figure((NamedValues){work.properties, work.num_properties}, "bytes accessed");

  PJRT_Executable_GetCompiledMemoryStats_Args memory = {sizeof memory, NULL, compiled};
  sy_status status = CALL(api, Executable_GetCompiledMemoryStats, &memory);
  sy_status_free(status);
  if (status) return;
  cost->parameter_bytes = (size_t)memory.argument_size_in_bytes;
  cost->result_bytes = (size_t)memory.output_size_in_bytes;
  cost->aliased_bytes = (size_t)memory.alias_size_in_bytes;
  cost->temporary_bytes = (size_t)memory.temp_size_in_bytes;
  cost->constant_bytes = (size_t)memory.generated_code_size_in_bytes;
}

// Compiling

static void store_constants(sy_executable *executable, Nodes constants) {
  Arena *arena = &executable->arena;
  Buffers *stored = &executable->loaded->constants;
  *stored = LIST_NEW(arena, Buffers, constants.count * executable->signature.device_count);
  for (int i = 0; i < stored->count; i++) {
    const Node *constant = constants.at[i % constants.count];
    arena_require(arena,
                  pjrt_create(executable->signature.devices[i / constants.count], constant->shape,
                              node_bytes(constant, ATTR_LITERAL).at, NULL, &stored->at[i]));
  }
}

static Bytes write_program(const Module *module, const CompileOptions *options) {
  Text text = {module->arena};
  write_stablehlo_to_compile(&text, module);
  if (options->dump) options->dump(options->dump_context, "plugin.mlir", text_string(&text));
  return (Bytes){text.at, text.size};
}

static void allow_moves(sy_executable *executable, Bytes text) {
  const sy_client *client = executable->client;
  if (executable->device_ids.count > 1 || client->device_count == 1) return;
  Loaded *loaded = executable->loaded;
  loaded->text = (Bytes){arena_copy(&executable->arena, text.at, text.size), text.size};
  loaded->moved = arena_alloc(&executable->arena, (size_t)client->device_count, sizeof(void *));
}

typedef struct {
  sy_executable *executable;
  const ExecutableRecipe *recipe;
} Compilation;

static void compile(void *context) {
  sy_executable *executable = ((Compilation *)context)->executable;
  const ExecutableRecipe *recipe = ((Compilation *)context)->recipe;
  const Connection *c = executable->client->connection;
  Arena *arena = recipe->module->arena;
  executable->arena.guard = arena->guard; // One boundary serves both arenas.
  Loaded *loaded = executable->loaded = NEW(&executable->arena, Loaded, 1);
  pthread_mutex_init(&loaded->lock, NULL);

  Placement placement =
      place_module(executable->client, recipe->module, recipe->asked, recipe->options);
  Nodes constants = {0};
  if (recipe->asked->lift_constants) placement.local = lift_constants(&placement.local, &constants);
  const int *aliases = choose_aliases(&placement.local);
  executable_describe(executable, &placement, constants.count, aliases);
  loaded->has_aliases = executable->cost.aliased_bytes > 0;
  Module module = make_portable(&placement.local);
  module = draw_boundary(executable, &module, aliases, &loaded->boundary);
  Bytes text = write_program(&module, recipe->options);

  if (c->client && recipe->saved.size) loaded->handle = restore(c, recipe->saved);
  sy_status status =
      compile_text(c, loaded, text, options_for(arena, executable, executable->device_ids));
  arena_require(arena,
                status_prefix(status, "the %s plugin cannot compile %s%s", c->platform,
                              executable->signature.name,
                              loaded->boundary.are_deferred ? "" : ", which needs host callbacks"));
  sy_cost *cost = &executable->cost;
  cost->most_trips = most_trips(arena, module.entry);
  cost->has_loops = cost->most_trips > 1;
  cost->host_call_count = loaded->boundary.crossings.count;
  ask_costs(c->api, loaded->compiled, cost);
  if (c->topology) return;
  loaded->order = match_devices(executable);
  store_constants(executable, constants);
  allow_moves(executable, text);
}

sy_status pjrt_compile(sy_executable *executable, const ExecutableRecipe *recipe) {
  sy_status status =
      arena_guard(recipe->module->arena, compile, &(Compilation){executable, recipe});
  executable->arena.guard = NULL;
  return status;
}

typedef struct {
  Arena arena;
  const sy_executable *executable;
  int device;
} Move;

static void compile_moved(void *context) {
  Move *move = context;
  Loaded *loaded = move->executable->loaded;
  Bytes options = options_for(&move->arena, move->executable, INTS(move->device));
  PJRT_LoadedExecutable *handle = NULL;
  arena_require(&move->arena, compile_on_devices(move->executable->client->connection, loaded->text,
                                                 options, &handle));
  loaded->moved[move->device] = handle;
}

sy_status loaded_on(sy_executable *executable, const sy_device *device,
                    PJRT_LoadedExecutable **out_handle) {
  Loaded *loaded = executable->loaded;
  int id = device->info.id;
  *out_handle =
      id == executable->signature.devices[0]->info.id ? loaded->handle : loaded->moved[id];
  if (*out_handle) return NULL;
  Move move = {.executable = executable, .device = id};
  pthread_mutex_lock(&loaded->lock);
  sy_status status = loaded->moved[id] ? NULL : arena_guard(&move.arena, compile_moved, &move);
  pthread_mutex_unlock(&loaded->lock);
  arena_release(&move.arena);
  *out_handle = loaded->moved[id];
  return status;
}

typedef struct {
  Arena *arena;
  Bytes bytes;
} Saving;

static void keep_bytes(void *context) {
  Saving *saving = context;
  saving->bytes.at = arena_copy(saving->arena, saving->bytes.at, saving->bytes.size);
}

Bytes pjrt_save(const sy_executable *executable, Arena *arena) {
  const PJRT_Api *api = executable->client->connection->api;
  PJRT_Executable_Serialize_Args args = {sizeof args, NULL, executable->loaded->compiled};
  arena_require(arena, CALL(api, Executable_Serialize, &args));
  Saving saving = {arena, {args.serialized_bytes, args.serialized_bytes_size}};
  sy_status status = arena_guard(arena, keep_bytes, &saving);
  if (args.serialized_executable_deleter)
    args.serialized_executable_deleter(args.serialized_executable);
  arena_require(arena, status);
  return saving.bytes;
}

static void destroy_loaded(const PJRT_Api *api, PJRT_LoadedExecutable *handle) {
  if (handle) sy_status_free(CALL_WITH(api, LoadedExecutable_Destroy, handle));
}

void pjrt_unload(sy_executable *executable) {
  Loaded *loaded = executable->loaded;
  if (!loaded) return;
  const PJRT_Api *api = executable->client->connection->api;
  EACH (constant, loaded->constants)
    if (*constant) buffer_release(*constant);
  if (loaded->compiled) sy_status_free(CALL_WITH(api, Executable_Destroy, loaded->compiled));
  destroy_loaded(api, loaded->handle);
  for (int id = 0; loaded->moved && id < executable->client->device_count; id++)
    destroy_loaded(api, loaded->moved[id]);
  pthread_mutex_destroy(&loaded->lock);
}
