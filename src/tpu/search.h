// Shardings for a program that has none, ranked by the model.
#pragma once

#include "tpu/model.h"

// The axes of every mesh, from major to minor. The batch is cut along the first two.
typedef enum { MESH_DATA, MESH_FSDP, MESH_TENSOR, MESH_RANK } MeshRole;

typedef struct {
  int mesh[MESH_RANK];
  Module module; // With a sharding on each port.
  // For each port, as Python: "P(None, 'fsdp', 'tensor')".
  const char **parameter_specs, **result_specs;
  double seconds;
  int64_t hbm_bytes;
  bool fits;
  int unknown_count;
} ShardingPlan;

typedef LIST(ShardingPlan) ShardingPlans;

// The best few that fit, fastest first; or, if none does, the one that needs the least HBM. May
// fail (base/arena.h).
ShardingPlans search_shardings(const Module *module, const Slice *slice);

// The module with the best plan for `device_count` devices of the slice applied. Devices that are
// not TPUs have no slice, and get the plan of a ring of TPUs without a limit on HBM. May fail.
const Module *shard_automatically(const Module *module, const Slice *slice, int device_count);

const char *plans_text(Arena *arena, ShardingPlans plans, const Slice *slice);
const char *plans_json(Arena *arena, ShardingPlans plans, const Slice *slice);
