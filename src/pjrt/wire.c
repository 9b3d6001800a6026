#include "pjrt/wire.h"

#include <messages.pb-c.h>
#include <string.h>

// Past this, libtpu wants the parameters in a tuple.
enum { MOST_FLAT_TPU_PARAMETERS = 2000 };

Bytes wire_pack(Arena *arena, const ProtobufCMessage *message) {
  uint8_t *bytes = NEW(arena, uint8_t, protobuf_c_message_get_packed_size(message));
  return (Bytes){(char *)bytes, protobuf_c_message_pack(message, bytes)};
}

static Wire__DeviceAssignment assign(Arena *arena, int replicas, int partitions,
                                     const int *devices) {
  Wire__DeviceAssignment assignment = WIRE__DEVICE_ASSIGNMENT__INIT;
  assignment.replica_count = replicas;
  assignment.partition_count = partitions;
  assignment.n_partitions = (size_t)partitions;
  assignment.partitions = NEW(arena, Wire__Partition *, partitions);
  for (int i = 0; i < partitions; i++) {
    Wire__Partition *partition = assignment.partitions[i] = NEW(arena, Wire__Partition, 1);
    wire__partition__init(partition);
    partition->n_device_of_replica = (size_t)replicas;
    partition->device_of_replica = NEW(arena, int64_t, replicas);
    for (int replica = 0, at = i; replica < replicas; replica++, at += partitions)
      partition->device_of_replica[replica] = devices ? devices[at] : at;
  }
  return assignment;
}

Bytes write_assignment(Arena *arena, int replicas, int partitions, const int *devices) {
  Wire__DeviceAssignment assignment = assign(arena, replicas, partitions, devices);
  return wire_pack(arena, &assignment.base);
}

Bytes write_compile_options(Arena *arena, const char *platform, const int *devices, int count,
                            int parameter_count) {
  Wire__DeviceAssignment assignment = assign(arena, count, 1, devices);
  Wire__BuildOptions build = WIRE__BUILD_OPTIONS__INIT;
  build.device_ordinal = -1; // None: the assignment decides.
  build.replica_count = count;
  build.partition_count = 1;
  build.assignment = &assignment;
  Wire__CompileOptions options = WIRE__COMPILE_OPTIONS__INIT;
  options.build = &build;
  options.parameters_are_tupled =
      !strcmp(platform, "tpu") && parameter_count > MOST_FLAT_TPU_PARAMETERS;

  // Unless told otherwise, XLA's CPU compiler lets minimum and maximum lose a NaN.
  Wire__OverrideValue off = WIRE__OVERRIDE_VALUE__INIT;
  off.kind_case = WIRE__OVERRIDE_VALUE__KIND_FLAG;
  Wire__Override keeps_nan = WIRE__OVERRIDE__INIT;
  keeps_nan.name = "xla_cpu_enable_fast_min_max";
  keeps_nan.value = &off;
  options.overrides = (Wire__Override *[]){&keeps_nan};
  options.n_overrides = !strcmp(platform, "cpu");
  return wire_pack(arena, &options.base);
}
