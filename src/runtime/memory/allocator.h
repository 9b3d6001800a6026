// The blocks of one memory space of one device, with its limit and its statistics.
#pragma once

#include "base/fork.h"
#include "base/status.h"
#include "runtime/memory/heap.h"

#include <pthread.h>

enum { MOST_POOLED_BYTES = 16 << 10, POOL_COUNT = 25 };

typedef struct {
  void *data;  // Aligned to CACHE_LINE. NULL for bytes that are only counted.
  size_t size; // As asked for.
  Span *span;  // NULL for a block of a size class.
} Block;

// Safe from any thread. It must not move once initialised.
typedef struct {
  Ring in_process; // Among all allocators, under a lock of their own.
  pthread_mutex_t lock;
  ForkGuard guard;
  sy_memory_stats stats;
  void *pools[POOL_COUNT]; // For each size class, free blocks that each point to the next.
  size_t pooled_bytes;
  Heap *heap; // NULL until it is needed.
  bool is_pinned;
} Allocator;

void allocator_init(Allocator *allocator, bool is_pinned);
// Every block must have been given back.
void allocator_finish(Allocator *allocator);

typedef enum { GRANTED, OVER_LIMIT, HOST_REFUSED } Verdict;

// Uninitialised memory.
MUST_USE Verdict allocator_take(Allocator *allocator, size_t size, Block *out_block);
// Counts bytes that lie elsewhere, until a Block of that size and no data is given back.
MUST_USE Verdict allocator_charge(Allocator *allocator, size_t size);
void allocator_give(Allocator *allocator, Block block);
void allocator_count_failure(Allocator *allocator);

// OVER_LIMIT if more than the new limit is in use.
MUST_USE Verdict allocator_configure(Allocator *allocator, size_t limit, sy_fit fit);
// Return idle memory to the system: that of one allocator, and that of all.
void allocator_trim(Allocator *allocator);
void allocators_trim(void);

sy_memory_stats allocator_stats(Allocator *allocator);
// The same, quickly, without what describes free memory.
sy_memory_stats allocator_counts(Allocator *allocator);

// For other accounts too.
MUST_USE sy_status limit_too_low(size_t limit, size_t in_use);
void stats_count_allocation(sy_memory_stats *stats, size_t size);
