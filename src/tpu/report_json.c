#include "formats/json.h"
#include "graph/sharding.h"
#include "tpu/costs.h"
#include "tpu/phrases.h"
#include "tpu/report.h"
#include "tpu/tiles.h"

// Neighbouring ops share an entry of the timeline, so that it has no more than this.
enum { MOST_SPANS = 2000, LISTED_BUFFERS = 20 };

static void put_cost(Json json, Cost cost) {
  put_number(json, "seconds", cost.seconds);
  put_number(json, "matrix_seconds", cost.matrix);
  put_number(json, "vector_seconds", cost.vector);
  put_number(json, "hbm_seconds", cost.hbm);
  put_number(json, "interconnect_seconds", cost.link);
  put_number(json, "host_link_seconds", cost.host);
  put_number(json, "launch_seconds", cost.launch);
  put_number(json, "overlap_seconds", cost_overlap(cost));
  put_number(json, "flops", cost.flops);
  put_number(json, "hbm_traffic_bytes", cost.hbm_bytes);
  put_number(json, "interconnect_bytes", cost.link_bytes);
}

static void put_op(Json json, const OpCost *op) {
  Json entry = put_object(json, NULL);
  put_string(entry, "op", op->name);
  put_string(entry, "shape", op_shape_text(json.arena, op));
  put_string(entry, "source", source_phrase(json.arena, op->node->source));
  put_string(entry, "bound", cost_bound(op->cost));
  put_number(entry, "runs", op->runs);
  put_cost(entry, op->cost);
  if (op->hbm_in_use) put_number(entry, "hbm_bytes", (double)op->hbm_in_use);
}

// A span goes by the name of its costliest op.
static OpCost join_ops(const OpCost *ops, int count) {
  OpCost span = ops[0];
  Cost sum = {0};
  int64_t in_use = 0;
  for (int i = 0; i < count; i++) {
    if (ops[i].cost.seconds > span.cost.seconds) span = ops[i];
    cost_add(&sum, ops[i].cost, 1);
    in_use = max64(in_use, ops[i].hbm_in_use);
  }
  return (OpCost){span.name, span.node, span.runs, sum, in_use};
}

static void put_ops(Json json, const char *key, OpCosts ops) {
  int width = (int)ceil_div(ops.count, MOST_SPANS);
  Json list = put_array(json, key);
  for (int i = 0; i < ops.count; i += width) {
    OpCost span = join_ops(ops.at + i, (int)min64(width, ops.count - i));
    put_op(list, &span);
  }
}

static void put_buffers(Json json, HbmBuffers buffers) {
  Json list = put_array(json, "largest_buffers");
  for (int i = 0; i < min64(buffers.count, LISTED_BUFFERS); i++) {
    const HbmBuffer *buffer = &buffers.at[i];
    Json entry = put_object(list, NULL);
    put_string(entry, "role", role_name(buffer->role));
    put_string(entry, "name", buffer->name);
    put_string(entry, "shape", shape_text(json.arena, buffer->shape));
    put_string(entry, "source", source_phrase(json.arena, buffer->source));
    put_number(entry, "bytes", (double)buffer->bytes);
    put_number(entry, "unpadded_bytes", (double)unpadded_bytes(buffer->shape));
  }
}

static void put_arguments(Json json, const Report *r) {
  Json list = put_array(json, "arguments");
  for (int i = 0; i < r->whole->entry->parameters.count; i++) {
    const Port *port = &r->local->parameters[i];
    Shape shape = r->whole->entry->parameters.at[i]->shape;
    Ints cuts = ints_filled(r->arena, shape.dims.count, 1);
    for (int dim = 0; port->sharding && dim < port->sharding->dims.count; dim++)
      cuts.at[dim] = mesh_axes_size(port->sharding->dims.at[dim].axes);
    Json entry = put_object(list, NULL);
    put_string(entry, "name", port->name ? port->name : arena_format(r->arena, "%d", i));
    put_string(entry, "shape", shape_text(r->arena, shape));
    put_string(entry, "shard", shape_text(r->arena, r->local->entry->parameters.at[i]->shape));
    put_ints(entry, "shards", cuts);
    put_number(entry, "copies", (double)r->device_count / (double)ints_product(cuts));
  }
}

static void put_notes(Json json, const char *key, Notes notes) {
  Json list = put_array(json, key);
  EACH (note, notes) put_string(list, NULL, *note);
}

static void put_memory(Json json, const Report *r) {
  put_number(json, "hbm_bytes", (double)r->estimate.hbm.peak);
  put_bool(json, "fits", r->fits);
  put_number(json, "hbm_limit", (double)r->slice->chip.usable_hbm_bytes);
  put_number(json, "argument_bytes", (double)r->unpadded[ROLE_ARGUMENT]);
  put_number(json, "output_bytes", (double)r->unpadded[ROLE_OUTPUT]);
  put_number(json, "temporary_bytes", (double)r->unpadded[ROLE_TEMPORARY]);
  put_number(json, "padding_bytes", (double)r->estimate.hbm.padding);
  put_number(json, "vmem_bytes", (double)r->estimate.vmem_bytes);
  put_number(json, "smem_bytes", (double)r->estimate.smem_bytes);
}

static void put_report(Json json, const void *context) {
  const Report *r = context;
  put_bool(json, "modelled", true);
  put_string(json, "program", r->whole->name);
  put_string(json, "device", r->slice->name);
  put_number(json, "device_count", r->device_count);
  put_cost(json, r->estimate.cost);
  put_number(json, "flop_utilization", r->flop_utilization);
  if (r->slice->chip.watts > 0) put_number(json, "joules", r->joules);
  put_memory(json, r);
  put_number(json, "peak_flop_rate", r->slice->chip.bf16_rate);
  put_number(json, "peak_hbm_rate", r->slice->chip.hbm_rate);
  put_notes(json, "unknowns", r->estimate.unknowns);
  put_notes(json, "advice", r->advice);
  put_ops(json, "costliest_ops", r->costliest);
  put_buffers(json, r->estimate.hbm.buffers);
  put_arguments(json, r);
  put_ops(json, "timeline", r->estimate.ops);
}

const char *report_json(const Report *r) { return write_json(r->arena, put_report, r).at; }
