// Tries each candidate (tpu/candidate.h) on each mesh, through the partitioner and the model.
#include "tpu/search.h"

#include "spmd/spmd.h"
#include "tpu/candidate.h"

#include <stdlib.h>

enum { MOST_PLANS = 5, MOST_TENSOR_SHARDS = 64 };
enum { MOST_SCATTERED_DIMS = 2 }; // The sequence and the width.

// What a constraint inside the model, or a split axis, must save to be worth asking for.
static const double WORTHWHILE = 0.02;

typedef struct {
  const Module *module;
  const Slice *slice;
  ProgramAxes axes;
  ShardingPlans plans;
} Search;

static int by_preference(const void *left, const void *right) {
  const ShardingPlan *a = left, *b = right;
  if (a->fits != b->fits) return b->fits - a->fits;
  if (a->fits && a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
  return (a->hbm_bytes > b->hbm_bytes) - (a->hbm_bytes < b->hbm_bytes);
}

// Returns whether the arguments alone fit.
static bool evaluate(const Search *s, ShardingPlan *plan) {
  Arena *arena = s->module->arena;
  ArenaMark mark = arena_mark(arena);
  Module local = spmd_partition(&plan->module, &(CompileOptions){0});
  Estimate estimate = tpu_estimate(&local, s->slice);
  arena_rewind(arena, mark);
  plan->seconds = estimate.cost.seconds;
  plan->hbm_bytes = estimate.hbm.peak;
  plan->fits = plan->hbm_bytes <= s->slice->chip.usable_hbm_bytes;
  plan->unknown_count = estimate.unknowns.count;
  return estimate.hbm.arguments <= s->slice->chip.usable_hbm_bytes;
}

static bool improves(const ShardingPlan *plan, const ShardingPlan *best) {
  if (plan->fits && best->fits) return plan->seconds < best->seconds * (1 - WORTHWHILE);
  return by_preference(plan, best) < 0;
}

// Whether some of the slice's axes, a chip's cores among them, multiply to `size`.
static bool is_of_whole_axes(const Slice *slice, int size) {
  const int lengths[] = {slice->dims[0], slice->dims[1], slice->dims[2],
                         slice->chip.devices_per_chip};
  for (int set = 0; set < 1 << COUNT_OF(lengths); set++) {
    int product = 1;
    for (int i = 0; i < COUNT_OF(lengths); i++) product *= set >> i & 1 ? lengths[i] : 1;
    if (product == size) return true;
  }
  return false;
}

static void try_mesh(Search *s, Candidate candidate) {
  ShardingPlan best, plan;
  candidate.scattered_dim = KEEP_WHOLE;
  candidate_apply(s->module, &s->axes, &candidate, &best);
  bool has_hope = evaluate(s, &best) && candidate.mesh[MESH_TENSOR] > 1;
  while (has_hope && ++candidate.scattered_dim < MOST_SCATTERED_DIMS) {
    if (!candidate_apply(s->module, &s->axes, &candidate, &plan)) continue;
    evaluate(s, &plan);
    if (improves(&plan, &best)) best = plan;
  }
  best.splits_an_axis = !is_of_whole_axes(s->slice, candidate.mesh[MESH_TENSOR]);
  EACH (known, s->plans)
    if (known->seconds == best.seconds && known->hbm_bytes == best.hbm_bytes) return;
  PUSH(s->module->arena, &s->plans, best);
}

// A mesh that splits an axis loses its wraparound, and JAX makes it only on request. So it is
// listed only if it is clearly the best of all.
static ShardingPlans best_few(Arena *arena, ShardingPlans plans) {
  qsort(plans.at, (size_t)plans.count, sizeof *plans.at, by_preference);
  const ShardingPlan *whole = NULL;
  EACH (plan, plans)
    if (!whole && !plan->splits_an_axis) whole = plan;
  ShardingPlans best = {0};
  if (!whole || improves(plans.at, whole)) PUSH(arena, &best, plans.at[0]);
  EACH (plan, plans)
    if (!plan->splits_an_axis && plan->fits == plans.at[0].fits && best.count < MOST_PLANS)
      PUSH(arena, &best, *plan);
  return best;
}

static void try_meshes(Search *s, const Axis *batch, int devices) {
  int slices = devices == s->slice->device_count ? s->slice->slice_count : 1;
  for (int tensor = 1; tensor <= MOST_TENSOR_SHARDS; tensor++) {
    int rest = devices / tensor;
    if (devices / slices % tensor || (rest > 1 && (!batch || batch->divisor % rest))) continue;
    Axes tensor_axes = {0};
    if (tensor > 1) tensor_axes = choose_tensor_axes(s->module->arena, &s->axes, batch, tensor);
    if (tensor > 1 && !tensor_axes.count) continue;
    try_mesh(s, (Candidate){{rest, 1, tensor}, batch, tensor_axes});
    // Weights are never gathered between slices.
    if (rest > slices)
      try_mesh(s, (Candidate){{slices, rest / slices, tensor}, batch, tensor_axes});
  }
}

// The sequence is tried in place of a batch that is missing or too small. Empty if nothing divides.
static ShardingPlans search(const Module *module, const Slice *slice, int devices) {
  Search s = {module, slice, find_axes(module)};
  try_meshes(&s, s.axes.batch, devices);
  if (s.axes.sequence && (!s.axes.has_true_batch || s.axes.batch->divisor % devices))
    try_meshes(&s, s.axes.sequence, devices);
  return s.plans.count ? best_few(module->arena, s.plans) : s.plans;
}

ShardingPlans search_shardings(const Module *module, const Slice *slice) {
  if (module->partition_count > 1 || module->replica_count > 1)
    fail(module->arena, SY_INVALID_ARGUMENT,
         "the program is already for several devices; plan takes one without shardings");
  ShardingPlans plans = search(module, slice, slice->device_count);
  if (!plans.count)
    fail(module->arena, SY_INVALID_ARGUMENT,
         "no batch or hidden dimension of the arguments divides among the %d devices of %s",
         slice->device_count, slice->name);
  return plans;
}

// If nothing divides among all the devices, fewer are used.
const Module *shard_automatically(const Module *module, const Slice *slice, int device_count) {
  bool is_fixed = module->partition_count > 1;
  if (module->replica_count > 1) return module;
  for (int count = is_fixed ? module->partition_count : device_count; count > 1; count /= 2) {
    const Slice *target = slice ? slice : slice_stand_in(module->arena, count);
    ShardingPlans plans = search(module, target, count);
    if (plans.count) return &plans.at[0].module;
    if (is_fixed) break;
  }
  return module;
}
