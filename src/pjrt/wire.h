// Writing XLA's protocol buffers (messages.proto). All of these may fail (base/arena.h).
#pragma once

#include "base/text.h"

struct ProtobufCMessage;

Bytes wire_pack(Arena *arena, const struct ProtobufCMessage *message);

// `devices` lists, for each replica, those of its partitions. NULL stands for 0, 1, 2...
Bytes write_assignment(Arena *arena, int replicas, int partitions, const int *devices);

// For a program that has a replica on each of `devices`.
Bytes write_compile_options(Arena *arena, const char *platform, const int *devices, int count,
                            int parameter_count);
