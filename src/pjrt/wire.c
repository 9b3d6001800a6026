#include "pjrt/wire.h"

#include <messages.pb-c.h>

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

Bytes write_compile_options(Arena *arena, const int *devices, int count, bool is_tupled) {
  Wire__DeviceAssignment assignment = assign(arena, count, 1, devices);
  Wire__BuildOptions build = WIRE__BUILD_OPTIONS__INIT;
  build.device_ordinal = -1; // None: the assignment decides.
  build.replica_count = count;
  build.partition_count = 1;
  build.assignment = &assignment;
  Wire__CompileOptions options = WIRE__COMPILE_OPTIONS__INIT;
  options.build = &build;
  options.parameters_are_tupled = is_tupled;
  return wire_pack(arena, &options.base);
}
