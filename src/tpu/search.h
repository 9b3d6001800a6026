// Shardings for a program that has none, ranked by the model.
#pragma once

#include "graph/sharding.h"
#include "tpu/model.h"

// The axes of every mesh, from major to minor. The batch is cut along the first two.
typedef enum { MESH_DATA, MESH_FSDP, MESH_TENSOR, MESH_RANK } MeshRole;

// An array that passes from layer to layer, and is cut along the tensor axis meanwhile.
typedef struct {
  Shape shape;
  Source source; // Of the first loop that carries it, or the first sum that makes it.
  const char *spec;
} ActivationSpec;

typedef struct {
  int mesh[MESH_RANK];
  bool splits_an_axis; // Whether an axis of the mesh is only a part of one of the slice's.
  Module module;       // With the plan's shardings.
  // For each port, as Python: "P(None, 'fsdp', 'tensor')".
  const char **parameter_specs, **result_specs;
  LIST(ActivationSpec) activations;
  double seconds;
  int64_t hbm_bytes;
  bool fits;
  int unknown_count;
} ShardingPlan;

typedef LIST(ShardingPlan) ShardingPlans;

// The best few that fit, fastest first; or, if none does, those that need the least HBM. May
// fail (base/arena.h).
ShardingPlans search_shardings(const Module *module, const Slice *slice);

// The module with the best plan for `device_count` devices of the slice applied. One that has
// several partitions keeps their number and its ports, and takes the plan's shardings inside.
// Devices that are not TPUs have no slice, and get the plan of a ring of TPUs without a limit on
// HBM. May fail.
const Module *shard_automatically(const Module *module, const Slice *slice, int device_count);

const char *plans_text(Arena *arena, ShardingPlans plans, const Slice *slice);
const char *plans_json(Arena *arena, ShardingPlans plans, const Slice *slice);
