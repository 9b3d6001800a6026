#include "tpu/costs.h"

#include "tpu/network.h"
#include "tpu/overlap.h"
#include "tpu/phrases.h"
#include "tpu/products.h"
#include "tpu/tiles.h"
#include "tpu/tuning.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void note_unknown(Costing *costing, const Node *node, const char *text) {
  Arena *arena = costing->module->arena;
  const char *note = with_source(arena, node->source, text);
  if (table_add(arena, &costing->noted, note, strlen(note))) PUSH(arena, &costing->unknowns, note);
}

const char *node_name(const Node *node) {
  if (node->op == OP_RESULT) node = node_operand(node, 0);
  return node->op == OP_CUSTOM_CALL ? node_bytes(node, ATTR_NAME).at : op_name(node->op);
}

const char *step_name(const Step *step) {
  return step->kind == STEP_COPY ? "copy" : node_name(step->node);
}

void cost_add(Cost *sum, Cost cost, double times) {
  sum->seconds += times * cost.seconds;
  sum->matrix += times * cost.matrix;
  sum->vector += times * cost.vector;
  sum->hbm += times * cost.hbm;
  sum->link += times * cost.link;
  sum->launch += times * cost.launch;
  sum->network += times * cost.network;
  sum->host += times * cost.host;
  sum->flops += times * cost.flops;
  sum->padded_flops += times * cost.padded_flops;
  sum->hbm_bytes += times * cost.hbm_bytes;
  sum->link_bytes += times * cost.link_bytes;
}

double cost_overlap(Cost cost) {
  double busy = cost.matrix + cost.vector + cost.hbm + cost.link + cost.host + cost.launch;
  return fmax(busy - cost.seconds, 0);
}

typedef struct {
  double flops, padded_flops, matrix_rate;
  double vector_ops, hbm_reads, hbm_writes, vmem_bytes;
} Work;

// Adds what stays on the chip to `work`, and returns the rest.
static double hbm_traffic(Work *work, Accesses accesses) {
  double bytes = 0;
  EACH (access, accesses)
    if (store_is_real(access->store))
      *(access->store->is_on_chip ? &work->vmem_bytes : &bytes) +=
          (double)access->store->bytes * access->share;
  return bytes;
}

static Work step_work(const Chip *chip, const Step *step) {
  Work work = {.matrix_rate = chip->bf16_rate, .vector_ops = step->vector_ops};
  work.hbm_reads = hbm_traffic(&work, step->reads);
  work.hbm_writes = hbm_traffic(&work, step->writes);
  if (step->kind != STEP_KERNEL || !op_is_product(step->node->op)) return work;
  Product product = product_of(chip, step->node);
  work.flops = product_flops(product);
  if (!product_uses_matrix_unit(product)) return work;
  work.padded_flops = product_padded_flops(chip, product) * product.passes;
  work.matrix_rate = product.rate * product_streaming_share(chip, product);
  return work;
}

static double hbm_seconds(const Chip *chip, Work work) {
  double bytes = work.hbm_reads + work.hbm_writes, fill = chip->calibration.fill_bytes;
  double filling = work.flops > 0 ? bytes * fill / (bytes + fill) : 0;
  double turning = HBM_TURNAROUND * fmin(work.hbm_reads, work.hbm_writes);
  return (bytes + filling + turning) / (chip->hbm_rate * chip->calibration.hbm_share);
}

// A kernel is a pipeline of blocks: all but one block's worth of the shorter stage is hidden.
static Cost kernel_cost(Costing *costing, Work work) {
  const Chip *chip = &costing->slice->chip;
  Calibration achieved = chip->calibration;
  double share = achieved.matrix_share * (work.vector_ops > 0 ? achieved.fused_share : 1);
  Cost cost = {
      .matrix = work.padded_flops / (work.matrix_rate * share),
      .vector = fmax(work.vector_ops / achieved.vector_rate, work.vmem_bytes / achieved.vmem_rate),
      .hbm = hbm_seconds(chip, work),
      .launch = costing->has_launched ? achieved.gap_seconds : achieved.launch_seconds,
      .flops = work.flops,
      .padded_flops = work.padded_flops,
      .hbm_bytes = work.hbm_reads + work.hbm_writes};
  costing->has_launched = true;
  double blocks = LEAST_BLOCKS + cost.hbm_bytes / (double)kernel_vmem_bytes(chip);
  double computing = side_by_side(cost.matrix, cost.vector, EXPOSED_UNIT_SHARE);
  cost.seconds = cost.launch + side_by_side(computing, cost.hbm, 1 / blocks);
  return cost;
}

// The number after `key`, as in JSON ("key": 1) or in a dictionary (key = 1); or 0.
static double stated_figure(const char *text, const char *key) {
  const char *at = strstr(text, key);
  if (!at) return 0;
  at += strlen(key);
  double figure = (double)strtoll(at + strspn(at, "\":= "), NULL, 10);
  return fmax(figure, 0);
}

static Cost custom_call_cost(Costing *costing, const Step *step, const char *statement) {
  const Chip *chip = &costing->slice->chip;
  Work work = step_work(chip, step);
  work.flops = work.padded_flops = stated_figure(statement, "flops");
  work.vector_ops = stated_figure(statement, "transcendentals") * COSTLY_OPS;
  double bytes = stated_figure(statement, "bytes_accessed");
  if (bytes > 0) work.hbm_reads = fmax(bytes - work.hbm_writes, 0);
  Cost cost = kernel_cost(costing, work);
  cost.link_bytes = stated_figure(statement, "remote_bytes_transferred");
  cost.link = cost.link_bytes / (chip->link_rate * chip->calibration.link_share);
  cost.seconds = side_by_side(cost.seconds, cost.link, EXPOSED_TRANSFER_SHARE);
  return cost;
}

static Cost opaque_cost(Costing *costing, const Step *step) {
  const Chip *chip = &costing->slice->chip;
  const Node *node = step->node;
  const char *statement =
      node->op == OP_CUSTOM_CALL ? strstr(node_bytes(node, ATTR_CONFIG).at, "cost_estimate") : NULL;
  if (statement) return custom_call_cost(costing, step, statement);
  bool is_transfer = op_has(node->op, TRAIT_EFFECT) && node->op != OP_RNG;
  const char *assumed = is_transfer ? "waits for its other end; only the transfer is counted"
                                    : "has no cost estimate; only its memory traffic is counted";
  note_unknown(costing, node,
               arena_format(costing->module->arena, "%s %s", step_name(step), assumed));
  Work work = step_work(chip, step);
  Cost cost = kernel_cost(costing, work);
  if (is_transfer) cost.seconds += (cost.hbm_bytes + work.vmem_bytes) / chip->host_rate;
  return cost;
}

static Cost collective_cost(Costing *costing, const Step *step) {
  const Chip *chip = &costing->slice->chip;
  Transfer transfer = collective_transfer(costing->module, costing->slice, step->node);
  if (transfer.network_seconds > 0 && chip->network_rate == 0)
    note_unknown(
        costing, &(Node){0},
        arena_format(costing->module->arena,
                     "the rate between slices is not published; %g Gbit/s a chip is assumed",
                     ASSUMED_NETWORK_RATE * 8e-9));
  double launch = COLLECTIVE_LAUNCHES * chip->calibration.launch_seconds;
  return (Cost){launch + transfer.seconds, .link = transfer.seconds, .launch = launch,
                .network = transfer.network_seconds, .link_bytes = transfer.bytes};
}

static Cost offload_cost(const Chip *chip, const Step *step) {
  double seconds = (double)unpadded_bytes(step->node->shape) / chip->host_rate;
  return (Cost){seconds, .host = seconds};
}

// The scalar unit does a loop's counting between kernels.
static bool is_scalar(const Step *step) {
  const Accesses lists[] = {step->reads, step->writes};
  for (int i = 0; i < COUNT_OF(lists); i++)
    EACH (access, lists[i])
      if (node_rank(access->store->node)) return false;
  return true;
}

Cost step_cost(Costing *costing, const Step *step) {
  const Chip *chip = &costing->slice->chip;
  if (step->kind == STEP_COLLECTIVE) return collective_cost(costing, step);
  if (step->kind == STEP_OPAQUE) return opaque_cost(costing, step);
  if (step->kind == STEP_OFFLOAD) return offload_cost(chip, step);
  if (step->kind == STEP_FREE) return (Cost){0};
  if (!is_scalar(step)) return kernel_cost(costing, step_work(chip, step));
  double seconds = step->vector_ops / chip->calibration.vector_rate;
  return (Cost){seconds, .vector = seconds};
}
