// One way to shard a program: data parallelism, with or without sharded weights (FSDP), times some
// degree of tensor parallelism.
#pragma once

#include "tpu/axes.h"
#include "tpu/search.h"

enum { KEEP_WHOLE = -1 };

typedef struct {
  int mesh[MESH_RANK];
  const Axis *batch; // Or what is cut in its place.
  Axes tensor_axes;
  // Between the layers, activations are whole along the tensor axis, or else are cut along this
  // one of their dimensions, not counting the batch.
  int scattered_dim;
} Candidate;

// What to cut into so many shards for tensor parallelism. Empty if nothing divides.
Axes choose_tensor_axes(Arena *arena, const ProgramAxes *axes, const Axis *batch, int shards);

// Fills in the plan's mesh, module and specs. False if no activation can be cut as asked.
bool candidate_apply(const Module *module, const ProgramAxes *axes, const Candidate *candidate,
                     ShardingPlan *out_plan);
