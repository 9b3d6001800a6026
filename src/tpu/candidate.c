#include "tpu/candidate.h"

#include "tpu/annotate.h"

#include <string.h>

enum { BATCH_ROLES = 1 << MESH_DATA | 1 << MESH_FSDP };

static const char *const mesh_names[MESH_RANK] = {"data", "fsdp", "tensor"};

typedef struct {
  Arena *arena;
  const Module *module;
  const ProgramAxes *axes;
  const Candidate *candidate;
  Constraints constraints;
} Cutter;

static bool is_beside(const ProgramAxes *axes, const Axis *axis, const Axis *batch) {
  for (int i = 0; i < axes->entry->parameters.count; i++)
    if (axes_contain(axes->parameters[i], axis) && axes_contain(axes->parameters[i], batch))
      return true;
  return false;
}

// A product can be cut along only one axis by the same devices.
Axes choose_tensor_axes(Arena *arena, const ProgramAxes *axes, const Axis *batch, int shards) {
  Axes chosen = {0};
  bool *is_cut = NEW(arena, bool, axes->products.count);
  EACH (item, axes->by_merit) {
    Axis *axis = *item;
    bool is_free =
        !axis->is_repeated && !is_beside(axes, axis, batch) && axis->divisor % shards == 0;
    for (int i = 0; is_free && i < axes->products.count; i++)
      is_free = !is_cut[i] || !axes_contain(axes->products.at[i].all, axis);
    if (!is_free) continue;
    PUSH(arena, &chosen, axis);
    for (int i = 0; i < axes->products.count; i++)
      is_cut[i] |= axes_contain(axes->products.at[i].all, axis);
  }
  return chosen;
}

// `roles` has, for each dimension, a bit for each MeshRole.
static const Sharding *make_sharding(const Cutter *c, Ints roles, const char **out_spec) {
  Arena *arena = c->arena;
  const int *mesh = c->candidate->mesh;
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
  *out_spec = arena_format(arena, "P(%s)", text_string(&text));
  return sharding;
}

// A weight's longest other dimension takes FSDP.
static Ints cut_port(const Cutter *c, Axes axes, Ints dims) {
  Ints roles = ints_filled(c->arena, dims.count, 0);
  int stored = -1;
  bool has_batch = false, has_tensor = false;
  for (int i = 0; i < dims.count; i++) {
    if (axes.at[i] == c->candidate->batch && !has_batch) {
      roles.at[i] = BATCH_ROLES;
      has_batch = true;
    } else if (axes_contain(c->candidate->tensor_axes, axes.at[i]) && !has_tensor) {
      roles.at[i] = 1 << MESH_TENSOR;
      has_tensor = true;
    } else if (axes.at[i]->flops > 0 && dims.at[i] % c->candidate->mesh[MESH_FSDP] == 0 &&
               (stored < 0 || dims.at[i] > dims.at[stored])) {
      stored = i;
    }
  }
  if (!has_batch && stored >= 0) roles.at[stored] = 1 << MESH_FSDP;
  return roles;
}

// The ports of a program that is already for several devices are the caller's to choose.
static const char **shard_ports(Cutter *c, Nodes values, const Axes *axes, Port **ports) {
  const char **specs = NEW(c->arena, const char *, values.count);
  Port *copy = *ports = arena_copy(c->arena, *ports, (size_t)values.count * sizeof **ports);
  for (int i = 0; i < values.count; i++) {
    Ints roles = cut_port(c, axes[i], values.at[i]->shape.dims);
    const Sharding *sharding = make_sharding(c, roles, &specs[i]);
    if (c->module->partition_count > 1)
      constraints_add(c->arena, &c->constraints, values.at[i], sharding);
    else
      copy[i].sharding = sharding;
  }
  return specs;
}

static bool axes_equal(Axes a, Axes b) {
  return a.count == b.count &&
         !memcmp((void *)a.at, (void *)b.at, (size_t)a.count * sizeof(Axis *));
}

static bool has_tensor_axis(const Cutter *c, Axes axes) {
  EACH (axis, axes)
    if (axes_contain(c->candidate->tensor_axes, *axis)) return true;
  return false;
}

// NO_INTS if it has no such dimension that divides.
static Ints cut_activation(const Cutter *c, Axes axes) {
  Ints roles = ints_filled(c->arena, axes.count, 0);
  bool is_cut = false;
  for (int i = 0, other = 0; i < axes.count; i++) {
    if (axes.at[i] == c->candidate->batch && !ints_contain(roles, BATCH_ROLES)) {
      roles.at[i] = BATCH_ROLES;
    } else if (other++ == c->candidate->scattered_dim) {
      roles.at[i] = 1 << MESH_TENSOR;
      is_cut = axes.at[i]->divisor % c->candidate->mesh[MESH_TENSOR] == 0;
    }
  }
  return is_cut ? roles : NO_INTS;
}

// Constrains every loop's carry that has these axes, or else the first sum, and leaves the rest to
// propagation: a constraint on each partial sum would keep them from being added up first.
static void scatter_activation(Cutter *c, Axes axes, ShardingPlan *plan) {
  Ints roles = cut_activation(c, axes);
  if (!roles.count) return;
  ActivationSpec activation = {0};
  const Sharding *sharding = make_sharding(c, roles, &activation.spec);
  const Passage *first = NULL;
  EACH (passage, c->axes->passages) {
    if (!axes_equal(passage->axes, axes) || (first && passage->node->op != OP_PARAMETER)) continue;
    constraints_add(c->arena, &c->constraints, passage->node, sharding);
    if (!first) first = passage;
  }
  if (!first) return;
  activation.shape = first->node->shape;
  activation.source = first->source;
  PUSH(c->arena, &plan->activations, activation);
}

// The activations between layers are like the results of products that sum over a tensor axis.
static void scatter_activations(Cutter *c, ShardingPlan *plan) {
  LIST(Axes) seen = {0};
  EACH (product, c->axes->products) {
    Axes axes = product->result;
    bool is_wanted = has_tensor_axis(c, product->all) && !has_tensor_axis(c, axes) &&
                     axes_contain(axes, c->candidate->batch);
    EACH (other, seen) is_wanted = is_wanted && !axes_equal(*other, axes);
    if (!is_wanted) continue;
    PUSH(c->arena, &seen, axes);
    scatter_activation(c, axes, plan);
  }
}

bool candidate_apply(const Module *module, const ProgramAxes *axes, const Candidate *candidate,
                     ShardingPlan *out_plan) {
  Cutter c = {module->arena, module, axes, candidate};
  const int *mesh = candidate->mesh;
  ShardingPlan plan = {{mesh[MESH_DATA], mesh[MESH_FSDP], mesh[MESH_TENSOR]}, .module = *module};
  if (candidate->scattered_dim != KEEP_WHOLE) {
    scatter_activations(&c, &plan);
    if (!plan.activations.count) return false;
  }
  plan.module.partition_count = mesh[MESH_DATA] * mesh[MESH_FSDP] * mesh[MESH_TENSOR];
  plan.parameter_specs =
      shard_ports(&c, axes->entry->parameters, axes->parameters, &plan.module.parameters);
  plan.result_specs = shard_ports(&c, axes->entry->results, axes->results, &plan.module.results);
  if (c.constraints.count)
    plan.module.entry = constrain_function(c.arena, axes->entry, &c.constraints);
  *out_plan = plan;
  return true;
}
