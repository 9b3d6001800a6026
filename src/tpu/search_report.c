#include "formats/json.h"
#include "tpu/phrases.h"
#include "tpu/search.h"

#include <string.h>

// A name stays within its comment.
static void write_spec(Text *text, const char *spec, const char *name, Shape shape) {
  int length = name ? (int)strcspn(name, "\r\n") : 0;
  text_format(text, "    %s,  # %.*s%s%s\n", spec, length, length ? name : "", length ? " " : "",
              shape_text(text->arena, shape));
}

static void write_specs(Text *text, const char *variable, const char **specs, const Port *ports,
                        Nodes values) {
  text_format(text, "%s = [\n", variable);
  for (int i = 0; i < values.count; i++)
    write_spec(text, specs[i], ports[i].name, values.at[i]->shape);
  text_format(text, "]\n");
}

static void write_mesh(Text *text, const ShardingPlan *plan, int slices) {
  text_format(text, "devices = mesh_utils.create_%sdevice_mesh((%d, %d, %d)",
              slices > 1 ? "hybrid_" : "", plan->mesh[MESH_DATA] / slices, plan->mesh[MESH_FSDP],
              plan->mesh[MESH_TENSOR]);
  if (slices > 1) text_format(text, ", (%d, 1, 1)", slices);
  text_format(text, "%s)\n", plan->splits_an_axis ? ", allow_split_physical_axes=True" : "");
  text_format(text, "mesh = Mesh(devices, ('data', 'fsdp', 'tensor'))\n");
}

static void write_activations(Text *text, const ShardingPlan *plan) {
  if (!plan->activations.count) return;
  text_format(text,
              "activation_specs = [  # For with_sharding_constraint, as each layer starts.\n");
  EACH (activation, plan->activations)
    write_spec(text, activation->spec, source_phrase(text->arena, activation->source),
               activation->shape);
  text_format(text, "]\n");
}

const char *plans_text(Arena *arena, ShardingPlans plans, const Slice *slice) {
  Text text = {arena};
  text_format(&text, "# Plans for %s. Every figure is modelled, not measured.\n", slice->name);
  text_format(&text, "from jax.experimental import mesh_utils\n"
                     "from jax.sharding import Mesh, PartitionSpec as P\n");
  EACH (plan, plans) {
    const Module *module = &plan->module;
    text_format(&text, "\n# %d: %s a step; %s of HBM a device, which %s\n",
                (int)(plan - plans.at) + 1, seconds_phrase(arena, plan->seconds),
                bytes_phrase(arena, (double)plan->hbm_bytes), plan->fits ? "fits" : "DOES NOT FIT");
    if (plan->unknown_count)
      text_format(&text, "# This rests on %s, which an estimate lists.\n",
                  count_phrase(arena, plan->unknown_count, "assumption"));
    write_mesh(&text, plan, slice->slice_count);
    write_specs(&text, "in_specs", plan->parameter_specs, module->parameters,
                module->entry->parameters);
    write_specs(&text, "out_specs", plan->result_specs, module->results, module->entry->results);
    write_activations(&text, plan);
  }
  return text_string(&text);
}

static void put_specs(Json json, const char *key, const char **specs, int count) {
  Json list = put_array(json, key);
  for (int i = 0; i < count; i++) put_string(list, NULL, specs[i]);
}

static void put_activations(Json json, const ShardingPlan *plan) {
  Json list = put_array(json, "activation_specs");
  EACH (activation, plan->activations) {
    Json entry = put_object(list, NULL);
    put_ints(entry, "shape", activation->shape.dims);
    put_string(entry, "spec", activation->spec);
    put_string(entry, "source", source_phrase(json.arena, activation->source));
  }
}

static void put_plan(Json json, const ShardingPlan *plan) {
  Json mesh = put_object(json, "mesh");
  put_number(mesh, "data", plan->mesh[MESH_DATA]);
  put_number(mesh, "fsdp", plan->mesh[MESH_FSDP]);
  put_number(mesh, "tensor", plan->mesh[MESH_TENSOR]);
  put_number(json, "seconds", plan->seconds);
  put_number(json, "hbm_bytes", (double)plan->hbm_bytes);
  put_bool(json, "fits", plan->fits);
  put_number(json, "unknown_count", plan->unknown_count);
  put_specs(json, "in_specs", plan->parameter_specs, plan->module.entry->parameters.count);
  put_specs(json, "out_specs", plan->result_specs, plan->module.entry->results.count);
  put_activations(json, plan);
}

typedef struct {
  ShardingPlans plans;
  const Slice *slice;
} Findings;

static void put_findings(Json json, const void *context) {
  const Findings *found = context;
  put_bool(json, "modelled", true);
  put_string(json, "device", found->slice->name);
  Json list = put_array(json, "plans");
  EACH (plan, found->plans) put_plan(put_object(list, NULL), plan);
}

const char *plans_json(Arena *arena, ShardingPlans plans, const Slice *slice) {
  return write_json(arena, put_findings, &(Findings){plans, slice}).at;
}
