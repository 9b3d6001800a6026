// Large blocks, cut from regions that are mapped from the system. Fresh pages cost more than most
// kernels, so free blocks keep theirs until heap_trim.
#pragma once

#include "base/macros.h"
#include "base/ring.h"
#include "systolic_memory.h"

enum {
  HEAP_BIN_COUNT = 64,
  HEAP_GAP_SHARE = 32, // Gaps add less than one part in so many to blocks of 16 KiB and more.
};

typedef struct Span Span;
typedef struct Region Region;

// For one thread at a time. It must not move once initialised.
typedef struct {
  Ring bins[HEAP_BIN_COUNT]; // Free spans by the highest bit of their size, the latest first.
  Ring by_age;               // Those of them that have something to give back, the latest first.
  uint64_t filled_bins;
  Region *home; // Or NULL.
  sy_fit fit;
  bool is_pinned;
  int region_count;
  size_t touched_bytes; // No less than what is resident.
  size_t idle_bytes;    // The part of that in free spans.
} Heap;

void heap_init(Heap *heap, bool is_pinned);
// Sets the policy, and maps one region in which blocks of `home_bytes` in all can lie side by side.
// With 0 for that, the heap is left with no memory but that of its live blocks.
void heap_configure(Heap *heap, sy_fit fit, size_t home_bytes);

// NULL if the system refuses, or if `touched_bytes` would grow by more than `most_growth`.
Span *heap_take(Heap *heap, size_t size, size_t most_growth);
// Aligned to CACHE_LINE.
void *span_data(const Span *span);
void heap_give(Heap *heap, Span *span);

// Gives back the pages of the spans that have been free longest, until at most so much is idle.
void heap_trim(Heap *heap, size_t most_idle_bytes);
// The total and the largest of the free spans.
void heap_measure(const Heap *heap, size_t *out_free_bytes, size_t *out_largest);
