// Opening a plugin's devices.
#include "pjrt/backend.h"

#include "pjrt/plugin_name.h"
#include "runtime/cache/executable_cache.h"
#include "tpu/discovery.h"

#include <stdlib.h>
#include <sys/stat.h>

bool makes_room(sy_client *client, sy_status failure) {
  if (sy_status_code(failure) != SY_RESOURCE_EXHAUSTED || !executable_cache_shed(client->cache))
    return false;
  sy_status_free(failure);
  return true;
}

sy_status connection_check_devices(const Connection *connection) {
  if (connection->client) return NULL;
  return sy_status_make(SY_FAILED_PRECONDITION,
                        "this client stands for a topology: it compiles, but has no devices to "
                        "hold arrays or run programs");
}

// Devices

typedef struct {
  PluginDevice device;
  sy_device_info info;
} Found;

typedef LIST(Found) Findings;

static int attribute_or(NamedValues attributes, const char *name, int otherwise) {
  Ints ints = named_ints(attributes, name);
  return ints.count ? (int)ints.at[0] : otherwise;
}

static Found describe_device(Arena *arena, const PJRT_Api *api, PJRT_DeviceDescription *which) {
  PJRT_DeviceDescription_Id_Args id = {sizeof id, NULL, which};
  PJRT_DeviceDescription_ProcessIndex_Args process = {sizeof process, NULL, which};
  PJRT_DeviceDescription_Kind_Args kind = {sizeof kind, NULL, which};
  PJRT_DeviceDescription_Attributes_Args listed = {sizeof listed, NULL, which};
  arena_require(arena, CALL(api, DeviceDescription_Id, &id));
  arena_require(arena, CALL(api, DeviceDescription_ProcessIndex, &process));
  arena_require(arena, CALL(api, DeviceDescription_Kind, &kind));
  sy_status_free(CALL(api, DeviceDescription_Attributes, &listed));
  NamedValues attributes = {listed.attributes, listed.num_attributes};
  sy_device_info info = {.kind = arena_string(arena, kind.device_kind, kind.device_kind_size),
                         .isa = "",
                         .process = process.process_index,
                         .slice = attribute_or(attributes, "slice_index", 0),
                         .core_on_chip = attribute_or(attributes, "core_on_chip", 0),
                         .core_count = attribute_or(attributes, "num_cores", 0)};
  Ints coords = named_ints(attributes, "coords");
  for (int i = 0; i < min64(coords.count, COUNT_OF(info.coords)); i++)
    info.coords[i] = (int)coords.at[i];
  return (Found){{id.id}, info};
}

static Findings find_devices(Arena *arena, const Connection *c) {
  PJRT_Client_Devices_Args all = {sizeof all, NULL, c->client};
  arena_require(arena, CALL(c->api, Client_Devices, &all));
  Findings found = LIST_NEW(arena, Findings, (int)all.num_devices);
  for (int i = 0; i < found.count; i++) {
    PJRT_Device_GetDescription_Args which = {sizeof which, NULL, all.devices[i]};
    PJRT_Device_IsAddressable_Args local = {sizeof local, NULL, all.devices[i]};
    arena_require(arena, CALL(c->api, Device_GetDescription, &which));
    arena_require(arena, CALL(c->api, Device_IsAddressable, &local));
    found.at[i] = describe_device(arena, c->api, which.device_description);
    found.at[i].device.handle = all.devices[i];
    found.at[i].info.is_local = local.is_addressable;
  }
  return found;
}

// Nothing runs on these, so one process may stand for all.
static Findings find_topology_devices(Arena *arena, const Connection *c) {
  PJRT_TopologyDescription_GetDeviceDescriptions_Args all = {sizeof all, NULL, c->topology};
  arena_require(arena, CALL(c->api, TopologyDescription_GetDeviceDescriptions, &all));
  Findings found = LIST_NEW(arena, Findings, (int)all.num_descriptions);
  for (int i = 0; i < found.count; i++) {
    found.at[i] = describe_device(arena, c->api, all.descriptions[i]);
    found.at[i].info.process = 0;
    found.at[i].info.is_local = true;
  }
  return found;
}

static int by_process(const void *left, const void *right) {
  const Found *a = left, *b = right;
  if (a->info.process != b->info.process) return a->info.process < b->info.process ? -1 : 1;
  return (a->device.id > b->device.id) - (a->device.id < b->device.id);
}

// Our ids count from 0, process by process, whatever the plugin's are.
static void add_devices(sy_client *client, Findings found) {
  Arena *arena = &client->arena;
  if (!found.count) fail(arena, SY_NOT_FOUND, "the plugin has no devices");
  qsort(found.at, (size_t)found.count, sizeof *found.at, by_process);
  client->connection->devices = NEW(arena, PluginDevice, found.count);
  client->devices = NEW(arena, sy_device, found.count);
  client->device_count = found.count;
  for (int id = 0; id < found.count; id++) {
    sy_device_info info = found.at[id].info;
    client->ranks.count += !id || info.process != found.at[id - 1].info.process;
    info.id = id;
    info.process = client->ranks.count - 1;
    if (info.is_local) client->ranks.rank = info.process;
    client->devices[id] = (sy_device){client, info, .backend = &pjrt_backend};
    client->connection->devices[id] = found.at[id].device;
  }
}

// The client

// Our own plugin opens $SYSTOLIC_DEVICE unless told otherwise, and that may name the plugin.
static sy_status create_client(Connection *c, const PluginChoice *choice) {
  static _Thread_local bool is_creating;
  if (is_creating)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "Systolic's own plugin needs other devices to run on: add ?device=host");
  PJRT_Client_Create_Args args = {sizeof args, NULL, choice->options.at,
                                  (size_t)choice->options.count};
  is_creating = true;
  sy_status status = CALL(c->api, Client_Create, &args);
  is_creating = false;
  if (!status) c->client = args.client;
  return status;
}

static sy_status create_topology(Connection *c, const PluginChoice *choice) {
  PJRT_TopologyDescription_Create_Args args = {sizeof args, .topology_name = choice->topology,
                                               .topology_name_size = strlen(choice->topology),
                                               .create_options = choice->options.at,
                                               .num_options = (size_t)choice->options.count};
  TRY(CALL(c->api, TopologyDescription_Create, &args));
  c->topology = args.topology;
  return NULL;
}

// Sets the platform, and returns its version.
static Bytes ask_platform(Arena *arena, Connection *c) {
  if (c->client) {
    PJRT_Client_PlatformName_Args name = {sizeof name, NULL, c->client};
    PJRT_Client_PlatformVersion_Args version = {sizeof version, NULL, c->client};
    arena_require(arena, CALL(c->api, Client_PlatformName, &name));
    arena_require(arena, CALL(c->api, Client_PlatformVersion, &version));
    c->platform = arena_string(arena, name.platform_name, name.platform_name_size);
    return (Bytes){version.platform_version, version.platform_version_size};
  }
  PJRT_TopologyDescription_PlatformName_Args name = {sizeof name, NULL, c->topology};
  PJRT_TopologyDescription_PlatformVersion_Args version = {sizeof version, NULL, c->topology};
  arena_require(arena, CALL(c->api, TopologyDescription_PlatformName, &name));
  arena_require(arena, CALL(c->api, TopologyDescription_PlatformVersion, &version));
  c->platform = arena_string(arena, name.platform_name, name.platform_name_size);
  return (Bytes){version.platform_version, version.platform_version_size};
}

static void describe_plugin(Arena *arena, Connection *c) {
  PJRT_Plugin_Attributes_Args listed = {sizeof listed};
  sy_status_free(CALL(c->api, Plugin_Attributes, &listed));
  Ints stablehlo = named_ints((NamedValues){listed.attributes, listed.num_attributes},
                              "stablehlo_current_version");
  Bytes version = ask_platform(arena, c);
  Text text = {arena};
  text_format(&text, "%s (%.*s), PJRT 0.%d", c->platform, (int)version.size, version.at,
              c->api->pjrt_api_version.minor_version);
  for (int i = 0; i < stablehlo.count; i++)
    text_format(&text, "%s%d", i ? "." : ", StableHLO ", (int)stablehlo.at[i]);
  for (char *line = text.at; (line = strchr(line, '\n'));) *line = ' ';
  c->description = text_string(&text);
}

// All that decides what the plugin's compiler makes of a program.
static const char *name_target(sy_client *client, const PluginChoice *choice) {
  static const char *const flags[] = {"XLA_FLAGS", "LIBTPU_INIT_ARGS", "SYSTOLIC_PLUGIN_CALLS"};
  struct stat file = {0};
  stat(choice->path, &file);
  Text text = {&client->arena};
  text_format(&text, "%s, file of %lld bytes from %lld, %d x %s, process %d",
              client->connection->description, (long long)file.st_size, (long long)file.st_mtime,
              client->device_count, client->devices[0].info.kind, client->ranks.rank);
  for (int i = 0; i < COUNT_OF(flags); i++)
    if (getenv(flags[i])) text_format(&text, ", %s=%s", flags[i], getenv(flags[i]));
  EACH (option, choice->options) {
    text_format(&text, ", %s=", option->name);
    if (option->type == PJRT_NamedValue_kString)
      text_format(&text, "%s", option->string_value);
    else if (option->type == PJRT_NamedValue_kFloat)
      text_format(&text, "%a", option->float_value);
    else if (option->type == PJRT_NamedValue_kBool)
      text_format(&text, "%d", option->bool_value);
    else
      text_format(&text, "%s",
                  ints_text(text.arena, named_ints((NamedValues){option, 1}, option->name)));
  }
  if (choice->topology) text_format(&text, ", topology %s", choice->topology);
  return text_string(&text);
}

static void open_plugin(sy_client *client, const DeviceRequest *request) {
  Arena *arena = &client->arena;
  PluginChoice choice = choose_plugin(arena, request);
  Connection *c = client->connection = NEW(arena, Connection, 1);
  keep_libtpu_offline(arena); // Any path may turn out to be libtpu.
  arena_require(arena, library_load(choice.path, &c->api));
  sy_status status = choice.topology ? create_topology(c, &choice) : create_client(c, &choice);
  arena_require(arena, status_prefix(status, "%s", choice.path));
  describe_plugin(arena, c);
  add_devices(client, c->client ? find_devices(arena, c) : find_topology_devices(arena, c));
  client->target = name_target(client, &choice);
}

static void close_plugin(sy_client *client) {
  const Connection *c = client->connection;
  if (c && c->client) sy_status_free(CALL_WITH(c->api, Client_Destroy, c->client));
  if (c && c->topology) sy_status_free(CALL_WITH(c->api, TopologyDescription_Destroy, c->topology));
}

// What the plugin does not report stays 0.
static sy_memory_stats memory_stats(sy_device *device) {
  const Connection *c = device->client->connection;
  PJRT_Device_MemoryStats_Args args = {sizeof args, NULL, c->devices[device->info.id].handle};
  if (!args.device || !device->info.is_local) return (sy_memory_stats){0};
  sy_status status = CALL(c->api, Device_MemoryStats, &args);
  if (status) args = (PJRT_Device_MemoryStats_Args){0};
  sy_status_free(status);
  int64_t pooled = args.pool_bytes_is_set ? args.pool_bytes : 0;
  return (sy_memory_stats){
      .bytes_in_use = (size_t)args.bytes_in_use,
      .peak_bytes_in_use = args.peak_bytes_in_use_is_set ? (size_t)args.peak_bytes_in_use : 0,
      .bytes_cached = (size_t)max64(0, pooled - args.bytes_in_use),
      .largest_allocation = args.largest_alloc_size_is_set ? (size_t)args.largest_alloc_size : 0,
      .allocation_count = args.num_allocs_is_set ? args.num_allocs : 0,
      .largest_free_block =
          args.largest_free_block_bytes_is_set ? (size_t)args.largest_free_block_bytes : 0,
      .bytes_limit = args.bytes_limit_is_set ? (size_t)args.bytes_limit : 0,
  };
}

const Backend pjrt_backend = {
    .open = open_plugin,
    .close = close_plugin,
    .memory_stats = memory_stats,
    .create = pjrt_create,
    .borrow = pjrt_borrow,
    .copy = pjrt_copy,
    .read = pjrt_read,
    .view = pjrt_view,
    .compile = pjrt_compile,
    .unload = pjrt_unload,
    .save = pjrt_save,
    .run = pjrt_run,
};
