#include "tpu/report.h"

#include "tpu/costs.h"
#include "tpu/phrases.h"
#include "tpu/tiles.h"

#include <stdlib.h>
#include <string.h>

enum { LISTED_OPS = 10 };

const char *op_shape_text(Arena *arena, const OpCost *op) {
  return op->node->results.count ? shape_text(arena, op->node->results.at[0]->shape) : "";
}

const char *cost_bound(Cost cost) {
  static const char *const units[] = {"launch", "matrix unit",  "vector unit",
                                      "HBM",    "interconnect", "host link"};
  const double seconds[] = {cost.launch, cost.matrix, cost.vector, cost.hbm, cost.link, cost.host};
  int longest = 0;
  for (int i = 1; i < COUNT_OF(units); i++)
    if (seconds[i] > seconds[longest]) longest = i;
  return units[longest];
}

static int by_time(const void *left, const void *right) {
  const OpCost *a = left, *b = right;
  if (a->cost.seconds != b->cost.seconds) return a->cost.seconds > b->cost.seconds ? -1 : 1;
  return a->node->id - b->node->id;
}

static OpCosts find_costliest(Arena *arena, OpCosts ops) {
  OpCosts kinds = {NEW(arena, OpCost, ops.count)};
  Table known = {0};
  EACH (op, ops) {
    const char *key = arena_format(arena, "%s %s %s", op->name, op_shape_text(arena, op),
                                   source_phrase(arena, op->node->source));
    void **slot = table_slot(arena, &known, key, strlen(key));
    if (!*slot) {
      kinds.at[kinds.count] = (OpCost){op->name, op->node};
      *slot = &kinds.at[kinds.count++];
    }
    OpCost *kind = *slot;
    kind->runs += op->runs;
    cost_add(&kind->cost, op->cost, 1);
  }
  qsort(kinds.at, (size_t)kinds.count, sizeof *kinds.at, by_time);
  kinds.count = (int)min64(kinds.count, LISTED_OPS);
  return kinds;
}

Report report_make(const Module *whole, const Module *local, const Slice *slice) {
  const Chip *chip = &slice->chip;
  Report r = {local->arena,
              whole,
              local,
              slice,
              tpu_estimate(local, slice),
              local->partition_count * local->replica_count};
  Cost cost = r.estimate.cost;
  r.fits = r.estimate.hbm.peak <= chip->usable_hbm_bytes;
  EACH (buffer, r.estimate.hbm.buffers)
    r.unpadded[buffer->role] =
        min64(r.unpadded[buffer->role] + unpadded_bytes(buffer->shape), (int64_t)MOST_HBM_BYTES);
  r.flop_utilization = cost.seconds > 0 ? cost.flops / (cost.seconds * chip->bf16_rate) : 0;
  r.joules = chip->watts / chip->devices_per_chip * r.device_count * cost.seconds;
  r.costliest = find_costliest(r.arena, r.estimate.ops);
  r.advice = report_advice(&r);
  return r;
}

static void write_bytes(Text *text, const char *label, int64_t bytes) {
  text_format(text, "  %-14s%11s\n", label, bytes_phrase(text->arena, (double)bytes));
}

static void write_memory(Text *text, const Report *r) {
  const Chip *chip = &r->slice->chip;
  text_format(text, "Peak HBM        %11s of %s a device: %s\n",
              bytes_phrase(r->arena, (double)r->estimate.hbm.peak),
              bytes_phrase(r->arena, (double)chip->usable_hbm_bytes),
              r->fits ? "fits" : "DOES NOT FIT");
  write_bytes(text, "arguments", r->unpadded[ROLE_ARGUMENT]);
  write_bytes(text, "outputs", r->unpadded[ROLE_OUTPUT]);
  write_bytes(text, "temporaries", r->unpadded[ROLE_TEMPORARY]);
  write_bytes(text, "padding", r->estimate.hbm.padding);
  text_format(text, "VMEM            %11s of %s\nSMEM            %11s of %s\n",
              bytes_phrase(r->arena, (double)r->estimate.vmem_bytes),
              bytes_phrase(r->arena, (double)(chip->vmem_bytes + chip->cmem_bytes)),
              bytes_phrase(r->arena, (double)r->estimate.smem_bytes),
              bytes_phrase(r->arena, (double)chip->smem_bytes));
}

static void write_seconds(Text *text, const char *label, double seconds) {
  text_format(text, "  %-14s%11s\n", label, seconds_phrase(text->arena, seconds));
}

static void write_time(Text *text, const Report *r) {
  Cost cost = r->estimate.cost;
  text_format(text, "\nStep time       %11s at %.1f%% of the peak FLOP rate%s\n",
              seconds_phrase(r->arena, cost.seconds), 100 * r->flop_utilization,
              r->estimate.unknowns.count ? ", given the assumptions below" : "");
  write_seconds(text, "matrix unit", cost.matrix);
  write_seconds(text, "vector unit", cost.vector);
  write_seconds(text, "HBM", cost.hbm);
  write_seconds(text, "interconnect", cost.link);
  if (cost.host > 0) write_seconds(text, "host link", cost.host);
  write_seconds(text, "launches", cost.launch);
  write_seconds(text, "less overlap", cost_overlap(cost));
  if (r->joules > 0) text_format(text, "Energy          %9.3g J\n", r->joules);
}

static void write_notes(Text *text, const char *heading, Notes notes) {
  if (notes.count) text_format(text, "\n%s:\n", heading);
  EACH (note, notes) text_format(text, "  %s\n", *note);
}

const char *report_text(const Report *r) {
  Text text = {r->arena};
  text_format(&text, "%s on %s: %d of %s (%s, %s)\nEvery figure is modelled, not measured.\n\n",
              r->whole->name, r->slice->name, r->device_count,
              count_phrase(r->arena, r->slice->device_count, "device"), r->slice->chip.kind,
              r->slice->topology);
  write_memory(&text, r);
  write_time(&text, r);
  if (r->costliest.count) text_format(&text, "\nCostliest ops, with what is fused into them:\n");
  EACH (op, r->costliest)
    text_format(&text, "  %11s  %.0f x %s %s, bound by %s%s%s\n",
                seconds_phrase(r->arena, op->cost.seconds), op->runs, op->name,
                op_shape_text(r->arena, op), cost_bound(op->cost),
                op->node->source.file ? ", at " : "", source_phrase(r->arena, op->node->source));
  if (r->estimate.hbm.buffers.count) {
    text_format(&text, "\nLargest buffers at the peak:");
    write_largest_buffers(&text, r->estimate.hbm.buffers);
    text_format(&text, "\n");
  }
  write_notes(&text, "Unknown", r->estimate.unknowns);
  write_notes(&text, "Advice", r->advice);
  return text_string(&text);
}
