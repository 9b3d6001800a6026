// What the user could change, where that would save a noticeable share of memory or time.
#include "tpu/phrases.h"
#include "tpu/products.h"
#include "tpu/report.h"
#include "tpu/tiles.h"

#include <string.h>

static const double NOTICEABLE = 0.1;
enum { LEAST_BYTES = 16 << 20 }; // Less is not worth a word, whatever its share.

static bool matters(const Report *r, int64_t bytes) {
  return bytes >= LEAST_BYTES && (double)bytes >= NOTICEABLE * (double)r->estimate.hbm.peak;
}

static void add(const Report *r, Notes *advice, Source source, const char *text) {
  text = with_source(r->arena, source, text);
  EACH (known, *advice)
    if (!strcmp(*known, text)) return;
  PUSH(r->arena, advice, text);
}

static void advise_on_padding(const Report *r, Notes *advice, const HbmBuffer *buffer) {
  int64_t waste = buffer->bytes - unpadded_bytes(buffer->shape);
  if (!matters(r, waste)) return;
  int64_t last = buffer->shape.dims.at[buffer->shape.dims.count - 1];
  const char *cause = "its rows are padded to whole tiles";
  if (last % TILE_LANES)
    cause = arena_format(r->arena, "a last dimension of %lld pads to %lld", (long long)last,
                         (long long)round_up(last, TILE_LANES));
  add(r, advice, buffer->source,
      arena_format(r->arena, "in %s, %s: %s wasted", shape_text(r->arena, buffer->shape), cause,
                   bytes_phrase(r->arena, (double)waste)));
}

// The bytes of the outputs that an argument of the same shape could house.
static int64_t donatable_bytes(const Report *r) {
  Table spare = {0};
  const Function *entry = r->local->entry;
  for (int i = 0; i < entry->parameters.count; i++)
    if (r->local->parameters[i].alias == NO_ALIAS)
      ++*shape_counter(r->arena, &spare, entry->parameters.at[i]->shape);
  int64_t bytes = 0;
  EACH (buffer, r->estimate.hbm.buffers)
    if (buffer->role == ROLE_OUTPUT && (*shape_counter(r->arena, &spare, buffer->shape))-- > 0)
      bytes = min64(bytes + buffer->bytes, (int64_t)MOST_HBM_BYTES);
  return bytes;
}

static void advise_on_memory(const Report *r, Notes *advice) {
  const HbmUse *hbm = &r->estimate.hbm;
  EACH (buffer, hbm->buffers) advise_on_padding(r, advice, buffer);
  int64_t donatable = donatable_bytes(r);
  if (matters(r, donatable))
    add(r, advice, (Source){0},
        arena_format(r->arena, "donating the arguments that outputs replace would save %s",
                     bytes_phrase(r->arena, (double)donatable)));
  if (r->fits) return;
  const char *cure = hbm->temporaries > hbm->arguments + hbm->outputs
                         ? "mostly temporaries: use a smaller batch, or rematerialise"
                         : "mostly arguments and outputs: shard them over more devices";
  add(r, advice, (Source){0},
      arena_format(r->arena, "it is %s over, and holds %s",
                   bytes_phrase(r->arena, (double)(hbm->peak - r->slice->chip.usable_hbm_bytes)),
                   cure));
}

static void advise_on_product(const Report *r, Notes *advice, const OpCost *op) {
  const Chip *chip = &r->slice->chip;
  if (!op_is_product(op->node->op) || op->cost.matrix < NOTICEABLE * r->estimate.cost.seconds)
    return;
  Product p = product_of(chip, op->node);
  double filled = product_flops(p) / product_padded_flops(chip, p);
  if (filled <= 2.0 / 3)
    add(r, advice, op->node->source,
        arena_format(r->arena,
                     "a %.0fx%.0f by %.0fx%.0f product fills %.0f%% of the %d-wide matrix unit",
                     p.m, p.k, p.k, p.n, 100 * filled, chip->matrix_side));
  if (p.passes > 1)
    add(r, advice, op->node->source,
        arena_format(r->arena, "this %s takes %d passes; bf16 or the default precision takes one",
                     op->name, p.passes));
}

Notes report_advice(const Report *r) {
  Notes advice = {0};
  advise_on_memory(r, &advice);
  EACH (op, r->costliest) advise_on_product(r, &advice, op);
  Cost cost = r->estimate.cost;
  if (cost.link > cost.seconds / 2)
    add(r, &advice, (Source){0},
        "the links are busy for most of the step: give each device more work, or shard less");
  if (r->device_count < r->slice->device_count)
    add(r, &advice, (Source){0},
        arena_format(r->arena, "the program uses %d of the %d devices: shard it", r->device_count,
                     r->slice->device_count));
  return advice;
}
