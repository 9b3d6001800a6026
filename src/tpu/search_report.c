#include "tpu/json.h"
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

static void put_specs(Text *json, const char *key, const char **specs, int count) {
  put_open(json, key, '[');
  for (int i = 0; i < count; i++) put_string(json, NULL, specs[i]);
  put_close(json, ']');
}

static void put_activations(Text *json, const ShardingPlan *plan) {
  put_open(json, "activation_specs", '[');
  EACH (activation, plan->activations) {
    put_open(json, NULL, '{');
    put_ints(json, "shape", activation->shape.dims);
    put_string(json, "spec", activation->spec);
    put_string(json, "source", source_phrase(json->arena, activation->source));
    put_close(json, '}');
  }
  put_close(json, ']');
}

const char *plans_json(Arena *arena, ShardingPlans plans, const Slice *slice) {
  Text json = {arena};
  put_open(&json, NULL, '{');
  put_bool(&json, "modelled", true);
  put_string(&json, "device", slice->name);
  put_open(&json, "plans", '[');
  EACH (plan, plans) {
    put_open(&json, NULL, '{');
    put_open(&json, "mesh", '{');
    put_number(&json, "data", plan->mesh[MESH_DATA]);
    put_number(&json, "fsdp", plan->mesh[MESH_FSDP]);
    put_number(&json, "tensor", plan->mesh[MESH_TENSOR]);
    put_close(&json, '}');
    put_number(&json, "seconds", plan->seconds);
    put_number(&json, "hbm_bytes", (double)plan->hbm_bytes);
    put_bool(&json, "fits", plan->fits);
    put_number(&json, "unknown_count", plan->unknown_count);
    put_specs(&json, "in_specs", plan->parameter_specs, plan->module.entry->parameters.count);
    put_specs(&json, "out_specs", plan->result_specs, plan->module.entry->results.count);
    put_activations(&json, plan);
    put_close(&json, '}');
  }
  put_close(&json, ']');
  put_close(&json, '}');
  return text_string(&json);
}
