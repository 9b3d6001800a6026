// What the parts of the contraction engine share.
#pragma once

#include "base/pool.h"
#include "routines/contraction/contraction.h"
#include "routines/contraction/microkernels.h"

// Where sums go, laid out as the result: the result itself, or one split's share of it.
typedef struct {
  char *at;
  Dtype dtype;
  int bytes; // Of an element.
} Output;

// One call of the routine.
typedef struct {
  const Contraction *job;
  const Microkernels *kernels;
  const char *left, *right;
  Output output;       // That of the first split.
  int64_t split_bytes; // From one split's output to the next.
  char *workers;
  size_t worker_stride;
  int threads; // How many the job is worth.
} Product;

// One batch entry and split of a product.
typedef struct {
  const char *left, *right;
  Output output;
  Range depth; // In units.
} Entry;

// A product for one thread, without scratch memory.
Product product_begin(const Contraction *job, const void *left, const void *right, void *result);
// The entries are numbered by batch, and within that by split.
Entry product_entry(const Product *product, int64_t index);
// Calls `task` on [0, count), on the pool if the product is worth it.
void product_spread(const Product *product, int64_t count, PoolTask *task, void *context);

size_t blocked_worker_bytes(const Contraction *job);
// Returns false if the job's fallback must run.
bool blocked_run(const Product *product);
size_t streamed_worker_bytes(const Contraction *job);
void streamed_run(const Product *product);

static inline int64_t range_size(Range range) { return range.end - range.begin; }

// Part `index` of `parts` nearly equal ones that cover [0, size), cut at multiples of `grain`.
static inline Range range_part(int64_t size, int64_t grain, int64_t parts, int64_t index) {
  if (parts == 1) return (Range){0, size};
  int64_t grains = ceil_div(size, grain);
  return (Range){grains * index / parts * grain, min64(size, grains * (index + 1) / parts * grain)};
}

// Takes `bytes` from the scratch memory at `base`, of which `*used` is taken. Without a base, it
// only counts.
static inline void *carve(char *base, size_t *used, int64_t bytes) {
  char *part = base ? base + *used : NULL;
  *used += (size_t)round_up(bytes, CACHE_LINE);
  return part;
}
