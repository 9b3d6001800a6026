// From a program on whole arrays to the program of each of its devices, and which those are.
#pragma once

#include "passes/options.h"
#include "runtime/memory/buffer.h"

typedef struct {
  const Module *whole;
  Module local;        // What each device runs. Its ports have shardings if it was partitioned.
  sy_device **devices; // For each replica, those of its partitions.
  HbmUse hbm;          // Of each device, if they are virtual TPUs.
  RunTime time;        // Likewise.
} Placement;

// These may fail (base/arena.h). The first leaves a program of one partition as it is.
Module partition_module(const Module *module, const sy_compile_options *asked,
                        const CompileOptions *options);
sy_device **choose_devices(Arena *arena, sy_client *client, int replicas, int partitions,
                           const sy_compile_options *asked);
Placement place_module(sy_client *client, const Module *module, const sy_compile_options *asked,
                       const CompileOptions *options);
