#include "plugin/options.h"

#include "base/ints.h"
#include "pjrt/wire.h"

#include <limits.h>
#include <messages.pb-c.h>
#include <string.h>

static void *allocate(void *arena, size_t size) { return arena_alloc(arena, 1, size); }
static void leave_to_arena(void *arena, void *block) { (void)arena, (void)block; }

static const Wire__OverrideValue *value_of(Arena *arena, const Wire__Override *option,
                                           Wire__OverrideValue__KindCase kind, const char *what) {
  if (option->value && option->value->kind_case == kind) return option->value;
  fail(arena, SY_INVALID_ARGUMENT, "the compile option '%s' takes %s", option->name, what);
}

static const char *text_of(Arena *arena, const Wire__Override *option) {
  return value_of(arena, option, WIRE__OVERRIDE_VALUE__KIND_TEXT, "a string")->text;
}

static bool flag_of(Arena *arena, const Wire__Override *option) {
  return value_of(arena, option, WIRE__OVERRIDE_VALUE__KIND_FLAG, "a bool")->flag;
}

static int integer_of(Arena *arena, const Wire__Override *option) {
  int64_t value = value_of(arena, option, WIRE__OVERRIDE_VALUE__KIND_INTEGER, "an int")->integer;
  return (int)max64(INT_MIN, min64(value, INT_MAX));
}

// Programs written for XLA pass these, and must still run.
static bool tunes_xla(const char *name) {
  static const char *const prefixes[] = {"xla_", "exec_time_optimization_effort", "memory_fitting_",
                                         "optimization_level"};
  for (int i = 0; i < COUNT_OF(prefixes); i++)
    if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return true;
  return false;
}

static sy_compression compression_of(Arena *arena, const Wire__Override *option) {
  static const char *const names[] = {"none", "bf16", "int8"};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (strcmp(text_of(arena, option), names[i]) == 0) return (sy_compression)i;
  fail(arena, SY_INVALID_ARGUMENT, "the compile option '%s' takes none, bf16 or int8",
       option->name);
}

static void apply_override(Arena *arena, const Wire__Override *option,
                           sy_compile_options *options) {
  if (strcmp(option->name, "systolic_optimize") == 0)
    options->unoptimized = !flag_of(arena, option);
  else if (strcmp(option->name, "systolic_disable_passes") == 0)
    options->disabled_passes = text_of(arena, option);
  else if (strcmp(option->name, "systolic_fusion_limit") == 0)
    options->fusion_limit = integer_of(arena, option);
  else if (strcmp(option->name, "systolic_dump") == 0)
    options->dump_directory = text_of(arena, option);
  else if (strcmp(option->name, "systolic_gradient_compression") == 0)
    options->gradient_compression = compression_of(arena, option);
  else if (strcmp(option->name, "systolic_auto_shard") == 0)
    options->auto_shard = flag_of(arena, option);
  else if (strcmp(option->name, "systolic_bf16_products") == 0)
    options->bf16_products = flag_of(arena, option);
  else if (!tunes_xla(option->name))
    fail(arena, SY_INVALID_ARGUMENT, "No such compile option: '%s'", option->name);
}

static void read_assignment(Arena *arena, const Wire__DeviceAssignment *assignment,
                            sy_compile_options *options) {
  LIST(int) devices = {0};
  size_t replicas = assignment->partitions[0]->n_device_of_replica;
  for (size_t replica = 0; replica < replicas; replica++) {
    for (size_t i = 0; i < assignment->n_partitions; i++) {
      const Wire__Partition *partition = assignment->partitions[i];
      if (partition->n_device_of_replica != replicas)
        fail(arena, SY_INVALID_ARGUMENT, "the device assignment is not a matrix");
      PUSH(arena, &devices, (int)max64(-1, min64(partition->device_of_replica[replica], INT_MAX)));
    }
  }
  options->devices = devices.at;
  options->device_count = devices.count;
}

static bool none_is_set(const protobuf_c_boolean *flags, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (flags[i]) return false;
  return true;
}

sy_compile_options read_plugin_options(Arena *arena, Bytes message) {
  ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
  const Wire__CompileOptions *wire =
      wire__compile_options__unpack(&allocator, message.size, (const uint8_t *)message.at);
  if (!wire) fail(arena, SY_INVALID_ARGUMENT, "the compile options are not a CompileOptionsProto");
  sy_compile_options options = {0};
  for (size_t i = 0; i < wire->n_overrides; i++)
    apply_override(arena, wire->overrides[i], &options);
  const Wire__BuildOptions *build = wire->build;
  if (!build) return options;
  if (build->assignment && build->assignment->n_partitions)
    read_assignment(arena, build->assignment, &options);
  options.replicate_parameters = none_is_set(build->open_parameters, build->n_open_parameters);
  options.replicate_results = none_is_set(build->open_results, build->n_open_results);
  return options;
}

Bytes write_sharding(Arena *arena, const sy_port *port) {
  const sy_sharding *sharding = &port->sharding;
  Ints grid = {(int64_t *)sharding->tiles, port->shape.rank};
  Wire__Sharding wire = WIRE__SHARDING__INIT;
  if (ints_all_equal(grid, 1) && (sharding->unreduced == 1 || sharding->replicated == 1)) {
    if (sharding->unreduced > 1) wire.kind = WIRE__SHARDING__KIND__UNREDUCED;
    return wire_pack(arena, &wire.base);
  }
  Wire__Sharding__Kind last_axes[] = {WIRE__SHARDING__KIND__UNREDUCED,
                                      WIRE__SHARDING__KIND__REPLICATED};
  if (sharding->unreduced > 1) {
    PUSH(arena, &grid, sharding->unreduced);
    wire.last_axes = last_axes;
    wire.n_last_axes = sharding->replicated > 1 ? 2 : 1;
  }
  if (sharding->replicated > 1) PUSH(arena, &grid, sharding->replicated);
  wire.last_axis_is_replicated = sharding->replicated > 1 && sharding->unreduced == 1;
  wire.kind = WIRE__SHARDING__KIND__TILED;
  wire.grid = grid.at;
  wire.n_grid = (size_t)grid.count;
  wire.partitions = (int64_t *)sharding->partitions;
  wire.n_partitions = (size_t)ints_product(grid);
  return wire_pack(arena, &wire.base);
}
