// Every candidate is data parallelism, with or without sharded weights (FSDP), times some degree of
// tensor parallelism. Only ports are annotated, so a plan that is pasted is the plan that was
// timed.
#include "tpu/search.h"

#include "graph/sharding.h"
#include "spmd/spmd.h"
#include "tpu/axes.h"

#include <stdlib.h>

enum { MOST_PLANS = 5, MOST_TENSOR_SHARDS = 64 };

static const char *const mesh_names[MESH_RANK] = {"data", "fsdp", "tensor"};

typedef struct {
  const Module *module;
  const Slice *slice;
  ProgramAxes axes;
  ShardingPlans plans;
} Search;

// A product can be cut along only one axis by the same devices.
static Axes choose_tensor_axes(const Search *s, int shards) {
  Arena *arena = s->module->arena;
  Axes chosen = {0};
  bool *is_cut = NEW(arena, bool, s->axes.products.count);
  EACH (item, s->axes.by_merit) {
    Axis *axis = *item;
    bool is_free = !axis->is_repeated && !axis->is_beside_batch && axis->divisor % shards == 0;
    for (int i = 0; is_free && i < s->axes.products.count; i++)
      is_free = !is_cut[i] || !axes_contain(s->axes.products.at[i], axis);
    if (!is_free) continue;
    PUSH(arena, &chosen, axis);
    for (int i = 0; i < s->axes.products.count; i++)
      is_cut[i] |= axes_contain(s->axes.products.at[i], axis);
  }
  return chosen;
}

// For each dimension, a bit for each MeshRole. A weight's longest other dimension takes FSDP.
static Ints cut_port(const Search *s, const int *mesh, Axes tensor_axes, Axes axes, Ints dims) {
  Ints roles = ints_filled(s->module->arena, dims.count, 0);
  int stored = -1;
  bool has_batch = false, has_tensor = false;
  for (int i = 0; i < dims.count; i++) {
    if (axes.at[i] == s->axes.batch && !has_batch) {
      roles.at[i] = 1 << MESH_DATA | 1 << MESH_FSDP;
      has_batch = true;
    } else if (axes_contain(tensor_axes, axes.at[i]) && !has_tensor) {
      roles.at[i] = 1 << MESH_TENSOR;
      has_tensor = true;
    } else if (axes.at[i]->flops > 0 && dims.at[i] % mesh[MESH_FSDP] == 0 &&
               (stored < 0 || dims.at[i] > dims.at[stored])) {
      stored = i;
    }
  }
  if (!has_batch && stored >= 0) roles.at[stored] = 1 << MESH_FSDP;
  return roles;
}

static const Sharding *make_sharding(Arena *arena, const int *mesh, Ints roles, const char **spec) {
  Sharding *sharding = NEW(arena, Sharding, 1);
  Text text = {arena};
  for (int i = 0; i < roles.count; i++) {
    DimSharding dim = {0};
    Text names = {arena};
    int64_t stride = (int64_t)mesh[MESH_DATA] * mesh[MESH_FSDP] * mesh[MESH_TENSOR];
    for (int role = 0; role < MESH_RANK; role++) {
      stride /= mesh[role];
      if (!(roles.at[i] >> role & 1) || mesh[role] == 1) continue;
      text_format(&names, "%s'%s'", names.size ? ", " : "", mesh_names[role]);
      PUSH(arena, &dim.axes, (MeshAxis){stride, mesh[role]});
    }
    PUSH(arena, &sharding->dims, dim);
    bool is_tuple = dim.axes.count > 1;
    text_format(&text, "%s%s%s%s", i ? ", " : "", is_tuple ? "(" : "",
                names.size ? text_string(&names) : "None", is_tuple ? ")" : "");
  }
  *spec = arena_format(arena, "P(%s)", text_string(&text));
  return sharding;
}

static const char **shard_ports(const Search *s, const int *mesh, Axes tensor_axes, Nodes values,
                                const Axes *axes, Port **ports) {
  Arena *arena = s->module->arena;
  const char **specs = NEW(arena, const char *, values.count);
  Port *copy = NEW(arena, Port, values.count);
  for (int i = 0; i < values.count; i++) {
    copy[i] = (*ports)[i];
    Ints roles = cut_port(s, mesh, tensor_axes, axes[i], values.at[i]->shape.dims);
    copy[i].sharding = make_sharding(arena, mesh, roles, &specs[i]);
  }
  *ports = copy;
  return specs;
}

static void try_mesh(Search *s, int data, int fsdp, int tensor, Axes tensor_axes) {
  Arena *arena = s->module->arena;
  const Function *entry = s->module->entry;
  ShardingPlan plan = {{data, fsdp, tensor}, *s->module};
  plan.module.partition_count = data * fsdp * tensor;
  plan.parameter_specs = shard_ports(s, plan.mesh, tensor_axes, entry->parameters,
                                     s->axes.parameters, &plan.module.parameters);
  plan.result_specs =
      shard_ports(s, plan.mesh, tensor_axes, entry->results, s->axes.results, &plan.module.results);
  ArenaMark mark = arena_mark(arena);
  Module local = spmd_partition(&plan.module, &(CompileOptions){0});
  Estimate estimate = tpu_estimate(&local, s->slice);
  arena_rewind(arena, mark);
  plan.seconds = estimate.cost.seconds;
  plan.hbm_bytes = estimate.hbm.peak;
  plan.fits = plan.hbm_bytes <= s->slice->chip.usable_hbm_bytes;
  plan.unknown_count = estimate.unknowns.count;
  PUSH(arena, &s->plans, plan);
}

static int by_preference(const void *left, const void *right) {
  const ShardingPlan *a = left, *b = right;
  if (a->fits != b->fits) return b->fits - a->fits;
  if (a->fits && a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
  return (a->hbm_bytes > b->hbm_bytes) - (a->hbm_bytes < b->hbm_bytes);
}

static ShardingPlans search(const Module *module, const Slice *slice, int devices) {
  if (module->partition_count > 1 || module->replica_count > 1)
    fail(module->arena, SY_INVALID_ARGUMENT,
         "the program is already for several devices; plan takes one without shardings");
  Search s = {module, slice, find_axes(module)};
  int slices = devices == slice->device_count ? slice->slice_count : 1;
  for (int tensor = 1; tensor <= MOST_TENSOR_SHARDS; tensor++) {
    int rest = devices / tensor;
    if (devices / slices % tensor || (rest > 1 && (!s.axes.batch || s.axes.batch->divisor % rest)))
      continue;
    Axes tensor_axes = tensor > 1 ? choose_tensor_axes(&s, tensor) : (Axes){0};
    if (tensor > 1 && !tensor_axes.count) continue;
    try_mesh(&s, rest, 1, tensor, tensor_axes);
    // Weights are never gathered between slices.
    if (rest > slices) try_mesh(&s, slices, rest / slices, tensor, tensor_axes);
  }
  if (!s.plans.count)
    fail(module->arena, SY_INVALID_ARGUMENT,
         "no batch or hidden dimension of the arguments divides among the %d devices of %s",
         devices, slice->name);
  qsort(s.plans.at, (size_t)s.plans.count, sizeof *s.plans.at, by_preference);
  int count = 1;
  while (count < min64(s.plans.count, MOST_PLANS) && s.plans.at[count].fits) count++;
  s.plans.count = count;
  return s.plans;
}

ShardingPlans search_shardings(const Module *module, const Slice *slice) {
  return search(module, slice, slice->device_count);
}

const Module *shard_automatically(const Module *module, const Slice *slice, int device_count) {
  if (device_count <= 1) return module;
  if (!slice) slice = slice_stand_in(module->arena, device_count);
  return &search(module, slice, device_count).at[0].module;
}
