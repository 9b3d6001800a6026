// From one program on global arrays to the program that each of its partitions runs.
#pragma once

#include "graph/graph.h"
#include "graph/sharding.h"
#include "passes/options.h"

// Partitions a module, in its arena, before passes_run. A port without a sharding gets one from
// the compiler. May fail (base/arena.h).
//
// The result has the same ports, each with its final sharding (never NULL) and the shape of one
// shard; graph/sharding.h says where a partition's shard lies. Partitions tell themselves apart by
// OP_PARTITION_ID. The collectives that are added have a channel, so by StableHLO's rules the
// groups of an all-reduce, all-gather or reduce-scatter hold flattened ids (GLOBAL_IDS is set), and
// those of an all-to-all, permute or broadcast hold partitions. The program's own keep their
// groups. An effect that the program placed on one device is inside a case on the partition's id.
Module spmd_partition(const Module *module, const CompileOptions *options);

// The custom call by which JAX asks how its operand is sharded. In a partitioned program the answer
// is there as a constraint on the operand.
#define INSPECT_SHARDING "InspectSharding"
bool call_inspects_sharding(const Node *node);
