// Questions about an executable.
#include "base/table.h"
#include "pjrt/types.h"
#include "plugin/executable.h"
#include "plugin/options.h"

#include <inttypes.h>

static PortTable tabulate(PJRT_Executable *executable, const sy_port *ports, int count) {
  Arena *arena = &executable->arena;
  PortTable table = {.count = (size_t)count,
                     .types = NEW(arena, int, count),
                     .ranks = NEW(arena, size_t, count),
                     .layouts = NEW(arena, PJRT_Layouts_MemoryLayout *, count),
                     .memory_kind_ids = NEW(arena, int, count),
                     .memory_kinds = NEW(arena, const char *, count),
                     .memory_kind_sizes = NEW(arena, size_t, count)};
  for (int i = 0; i < count; i++) {
    sy_shape shape = ports[i].shape;
    table.types[i] = dtype_to_pjrt(shape.dtype);
    table.ranks[i] = (size_t)shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) PUSH(arena, &table.dims, shape.dims[axis]);
    table.layouts[i] = port_layout(arena, &ports[i]);
    PJRT_Memory *memory;
    arena_require(arena,
                  device_find_memory(executable->client->devices, ports[i].memory_kind, &memory));
    table.memory_kind_ids[i] = memory->kind_id;
    answer_text(memory->kind, &table.memory_kinds[i], &table.memory_kind_sizes[i]);
  }
  return table;
}

static void tabulate_shardings(Arena *arena, PortTable *table, const sy_port *ports) {
  table->shardings = NEW(arena, const char *, table->count);
  table->sharding_sizes = NEW(arena, size_t, table->count);
  for (size_t i = 0; i < table->count; i++) {
    Bytes sharding = write_sharding(arena, &ports[i]);
    table->shardings[i] = sharding.at;
    table->sharding_sizes[i] = sharding.size;
  }
}

static void list_devices(PJRT_Executable *executable, const sy_signature *signature) {
  int count = signature->device_count, partitions = signature->partition_count;
  executable->device_count = (size_t)count;
  executable->devices = NEW(&executable->arena, PJRT_Device *, count);
  executable->logical_ids = NEW(&executable->arena, PJRT_LogicalDeviceIds, count);
  for (int i = 0; i < count; i++) {
    executable->devices[i] =
        &executable->client->devices[sy_device_describe(signature->devices[i])->id];
    int position = signature->positions[i];
    executable->logical_ids[i] =
        (PJRT_LogicalDeviceIds){position / partitions, position % partitions};
  }
}

static PJRT_NamedValue cost_property(const char *name, double value) {
  return (PJRT_NamedValue){sizeof(PJRT_NamedValue),     .name = name,
                           .name_size = strlen(name),   .type = PJRT_NamedValue_kFloat,
                           .float_value = (float)value, .value_size = 1};
}

void compiled_describe(PJRT_Executable *executable) {
  const sy_signature *signature = sy_executable_signature(executable->compiled);
  executable->parameters = tabulate(executable, signature->parameters, signature->parameter_count);
  executable->results = tabulate(executable, signature->results, signature->result_count);
  if (signature->partition_count > 1) {
    tabulate_shardings(&executable->arena, &executable->parameters, signature->parameters);
    tabulate_shardings(&executable->arena, &executable->results, signature->results);
  }
  list_devices(executable, signature);

  const sy_cost *cost = sy_executable_cost(executable->compiled);
  executable->costs[0] = cost_property("flops", cost->flops);
  executable->costs[1] = cost_property("bytes accessed", cost->bytes_moved);

  uint64_t hash = 0;
  const Bytes *sections = executable->source.sections;
  for (int tag = 0; tag < SECTION_COUNT; tag++)
    hash = hash_bytes(sections[tag].at, sections[tag].size, hash);
  executable->fingerprint = arena_format(&executable->arena, "%016" PRIx64, hash);
}

static PJRT_Error *get_name(PJRT_Executable_Name_Args *args) {
  return answer_text(sy_executable_signature(args->executable->compiled)->name,
                     &args->executable_name, &args->executable_name_size);
}

static PJRT_Error *get_fingerprint(PJRT_Executable_Fingerprint_Args *args) {
  return answer_text(args->executable->fingerprint, &args->executable_fingerprint,
                     &args->executable_fingerprint_size);
}

static PJRT_Error *get_loaded_fingerprint(PJRT_LoadedExecutable_Fingerprint_Args *args) {
  return answer_text(args->executable->executable->fingerprint, &args->executable_fingerprint,
                     &args->executable_fingerprint_size);
}

static PJRT_Error *count_replicas(PJRT_Executable_NumReplicas_Args *args) {
  args->num_replicas = (size_t)sy_executable_signature(args->executable->compiled)->replica_count;
  return NULL;
}

static PJRT_Error *count_partitions(PJRT_Executable_NumPartitions_Args *args) {
  args->num_partitions =
      (size_t)sy_executable_signature(args->executable->compiled)->partition_count;
  return NULL;
}

static PJRT_Error *get_devices(PJRT_LoadedExecutable_AddressableDevices_Args *args) {
  args->addressable_devices = args->executable->executable->devices;
  args->num_addressable_devices = args->executable->executable->device_count;
  return NULL;
}

static PJRT_Error *get_logical_ids(PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args *args) {
  args->addressable_device_logical_ids = args->executable->executable->logical_ids;
  args->num_addressable_device_logical_ids = args->executable->executable->device_count;
  return NULL;
}

static PJRT_Error *get_assignment(PJRT_LoadedExecutable_GetDeviceAssignment_Args *args) {
  Bytes assignment = args->executable->executable->device_assignment;
  args->serialized_bytes = assignment.at;
  args->serialized_bytes_size = assignment.size;
  args->serialized_device_assignment = NULL;
  args->serialized_device_assignment_deleter = delete_nothing;
  return NULL;
}

static PJRT_Error *get_options(PJRT_Executable_GetCompileOptions_Args *args) {
  Bytes options = args->executable->source.sections[SECTION_PJRT_OPTIONS];
  args->serialized_bytes = options.at;
  args->serialized_bytes_size = options.size;
  args->serialized_compile_options = NULL;
  args->serialized_compile_options_deleter = delete_nothing;
  return NULL;
}

static PJRT_Error *count_results(PJRT_Executable_NumOutputs_Args *args) {
  args->num_outputs = args->executable->results.count;
  return NULL;
}

static PJRT_Error *get_result_types(PJRT_Executable_OutputElementTypes_Args *args) {
  args->num_output_types = args->executable->results.count;
  args->output_types = args->executable->results.types;
  return NULL;
}

static PJRT_Error *get_result_dims(PJRT_Executable_OutputDimensions_Args *args) {
  args->num_outputs = args->executable->results.count;
  args->dims = args->executable->results.dims.at;
  args->dim_sizes = args->executable->results.ranks;
  return NULL;
}

static PJRT_Error *get_result_kinds(PJRT_Executable_OutputMemoryKinds_Args *args) {
  args->num_outputs = args->executable->results.count;
  args->memory_kinds = args->executable->results.memory_kinds;
  args->memory_kind_sizes = args->executable->results.memory_kind_sizes;
  return NULL;
}

static PJRT_Error *get_parameter_kinds(PJRT_Executable_ParameterMemoryKinds_Args *args) {
  args->num_parameters = args->executable->parameters.count;
  args->memory_kinds = args->executable->parameters.memory_kinds;
  args->memory_kind_sizes = args->executable->parameters.memory_kind_sizes;
  return NULL;
}

static PJRT_Error *get_costs(PJRT_Executable_GetCostAnalysis_Args *args) {
  args->num_properties = COST_PROPERTY_COUNT;
  args->properties = args->executable->costs;
  return NULL;
}

// Machine code is made as the program runs, so only its constants count as generated code.
static PJRT_Error *get_memory_needs(PJRT_Executable_GetCompiledMemoryStats_Args *args) {
  const sy_cost *cost = sy_executable_cost(args->executable->compiled);
  int64_t total = (int64_t)(cost->parameter_bytes + cost->result_bytes - cost->aliased_bytes +
                            cost->temporary_bytes + cost->constant_bytes);
  PJRT_Executable_GetCompiledMemoryStats_Args answer = {
      args->struct_size,
      args->extension_start,
      args->executable,
      .generated_code_size_in_bytes = (int64_t)cost->constant_bytes,
      .argument_size_in_bytes = (int64_t)cost->parameter_bytes,
      .output_size_in_bytes = (int64_t)cost->result_bytes,
      .alias_size_in_bytes = (int64_t)cost->aliased_bytes,
      .temp_size_in_bytes = (int64_t)cost->temporary_bytes,
      .peak_memory_in_bytes = total,
      .total_size_in_bytes = total,
      .total_allocation_bytes = total,
  };
  memcpy(args, &answer, (size_t)min64((int64_t)args->struct_size, sizeof answer));
  return NULL;
}

static PJRT_Error *
get_parameter_shardings(PJRT_Shardings_PJRT_Executable_ParameterShardings_Args *args) {
  const PortTable *table = &args->executable->parameters;
  args->num_parameters = table->shardings ? table->count : 0;
  args->shardings = table->shardings;
  args->sharding_sizes = table->sharding_sizes;
  return NULL;
}

static PJRT_Error *get_result_shardings(PJRT_Shardings_PJRT_Executable_OutputShardings_Args *args) {
  const PortTable *table = &args->executable->results;
  args->num_outputs = table->shardings ? table->count : 0;
  args->shardings = table->count ? table->shardings : NULL; // jaxlib refuses an empty list.
  args->sharding_sizes = table->sharding_sizes;
  return NULL;
}

void add_inspection_functions(PJRT_Api *api) {
  static PJRT_Shardings_Extension shardings = {{sizeof shardings, PJRT_Extension_Type_Shardings},
                                               get_parameter_shardings,
                                               get_result_shardings};
  add_extension(api, &shardings.base);
  api->PJRT_Executable_Name = get_name;
  api->PJRT_Executable_Fingerprint = get_fingerprint;
  api->PJRT_Executable_NumReplicas = count_replicas;
  api->PJRT_Executable_NumPartitions = count_partitions;
  api->PJRT_Executable_GetCompileOptions = get_options;
  api->PJRT_Executable_NumOutputs = count_results;
  api->PJRT_Executable_OutputElementTypes = get_result_types;
  api->PJRT_Executable_OutputDimensions = get_result_dims;
  api->PJRT_Executable_OutputMemoryKinds = get_result_kinds;
  api->PJRT_Executable_ParameterMemoryKinds = get_parameter_kinds;
  api->PJRT_Executable_GetCostAnalysis = get_costs;
  api->PJRT_Executable_GetCompiledMemoryStats = get_memory_needs;
  api->PJRT_LoadedExecutable_Fingerprint = get_loaded_fingerprint;
  api->PJRT_LoadedExecutable_AddressableDevices = get_devices;
  api->PJRT_LoadedExecutable_AddressableDeviceLogicalIds = get_logical_ids;
  api->PJRT_LoadedExecutable_GetDeviceAssignment = get_assignment;
}
