// A small request is rounded up to one of four classes per octave, and served by the most recently
// freed block of its class, which is the likeliest to be in cache. The rest go to the heap.
//
// The limit is on the bytes asked for, so neither rounding nor fragmentation fails a request. What
// lies idle is given up as far as it would take the whole past the limit.
#include "runtime/memory/allocator.h"

#include "runtime/memory/host_memory.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

enum {
  CLASSES_PER_OCTAVE = 4,
  SMALLEST_BLOCK = CLASSES_PER_OCTAVE * CACHE_LINE,
  SMALLEST_STEP_SHIFT = 5,
  LEAST_POOL_ALLOWANCE = 1 << 20,
  LEAST_HEAP_ALLOWANCE = 64 << 20,
};

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static Ring all = {&all, &all};

__attribute__((constructor)) static void guard_all(void) {
  static ForkGuard guard;
  fork_guard_add(&guard, &all_lock);
}

// ---- Size classes -------------------------------------------------------------------------------

static int pool_of(size_t size) {
  size_t last = (size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size) - 1;
  int shift = 63 - __builtin_clzll(last / CLASSES_PER_OCTAVE);
  int steps = (int)(last >> shift) - CLASSES_PER_OCTAVE;
  return (shift - SMALLEST_STEP_SHIFT - 1) * CLASSES_PER_OCTAVE + steps + 1;
}

static size_t pool_block_bytes(int pool) {
  size_t steps = CLASSES_PER_OCTAVE + pool % CLASSES_PER_OCTAVE;
  return steps * CACHE_LINE << pool / CLASSES_PER_OCTAVE;
}

static void *pop(Allocator *allocator, int pool) {
  void **block = allocator->pools[pool];
  allocator->pools[pool] = *block;
  ASAN_POISON_MEMORY_REGION(block, sizeof *block);
  allocator->pooled_bytes -= pool_block_bytes(pool);
  return block;
}

static void push(Allocator *allocator, int pool, void **block) {
  ASAN_POISON_MEMORY_REGION(block, pool_block_bytes(pool));
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
  *block = allocator->pools[pool];
  allocator->pools[pool] = block;
  allocator->pooled_bytes += pool_block_bytes(pool);
}

static void drain_pools(Allocator *allocator) {
  host_record(allocator->pooled_bytes, 0);
  for (int pool = 0; pool < POOL_COUNT; pool++)
    while (allocator->pools[pool]) free(pop(allocator, pool));
}

// ---- Idle memory --------------------------------------------------------------------------------

static void trim_heap(Heap *heap, size_t most_idle_bytes) {
  if (!heap) return;
  size_t before = heap->touched_bytes;
  heap_trim(heap, most_idle_bytes);
  host_record(before, heap->touched_bytes);
}

// Twice the peak lets programs of different sizes alternate without a trip to the system.
static size_t allowance(const Allocator *allocator, int64_t least) {
  return (size_t)max64(least, 2 * (int64_t)allocator->stats.peak_bytes_in_use);
}

// Locked pages are scarce, so none stays locked without use.
static size_t heap_allowance(const Allocator *allocator) {
  if (allocator->is_pinned) return 0;
  return (size_t)min64((int64_t)allowance(allocator, LEAST_HEAP_ALLOWANCE),
                       (int64_t)host_capacity() / 4);
}

static void keep_within_limit(Allocator *allocator) {
  if (!allocator->stats.bytes_limit) return;
  size_t limit = allocator->stats.bytes_limit;
  size_t room = limit - allocator->stats.bytes_in_use + limit / HEAP_GAP_SHARE;
  size_t heap_idle = allocator->heap ? allocator->heap->idle_bytes : 0;
  if (allocator->pooled_bytes + heap_idle <= room) return;
  drain_pools(allocator);
  if (heap_idle > room) trim_heap(allocator->heap, room);
}

void allocator_trim(Allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  drain_pools(allocator);
  trim_heap(allocator->heap, 0);
  pthread_mutex_unlock(&allocator->lock);
}

void allocators_trim(void) {
  pthread_mutex_lock(&all_lock);
  RING_EACH (Allocator, allocator, &all, in_process) allocator_trim(allocator);
  pthread_mutex_unlock(&all_lock);
}

// ---- Taking and giving --------------------------------------------------------------------------

static bool make_heap(Allocator *allocator) {
  if (allocator->heap) return true;
  allocator->heap = malloc(sizeof *allocator->heap);
  if (allocator->heap) heap_init(allocator->heap, allocator->is_pinned);
  return allocator->heap;
}

static Block take_pooled(Allocator *allocator, size_t size) {
  int pool = pool_of(size);
  size_t bytes = pool_block_bytes(pool);
  if (allocator->pools[pool]) return (Block){pop(allocator, pool), size};
  void *data = host_credit(bytes) >= bytes ? aligned_alloc(CACHE_LINE, bytes) : NULL;
  if (!data) return (Block){0};
  host_record(0, bytes);
  ASAN_POISON_MEMORY_REGION(data, bytes);
  return (Block){data, size};
}

static Block take_span(Allocator *allocator, size_t size) {
  if (size > host_capacity() || !make_heap(allocator)) return (Block){0};
  Heap *heap = allocator->heap;
  size_t before = heap->touched_bytes, wanted = size ? size : 1;
  Span *span = heap_take(heap, wanted, host_credit(0));
  if (!span) span = heap_take(heap, wanted, host_credit(wanted));
  host_record(before, heap->touched_bytes);
  return (Block){span ? span_data(span) : NULL, size, span};
}

static bool has_room(const Allocator *allocator, size_t size) {
  const sy_memory_stats *stats = &allocator->stats;
  return !stats->bytes_limit || size <= stats->bytes_limit - stats->bytes_in_use;
}

void stats_count_allocation(sy_memory_stats *stats, size_t size) {
  stats->allocation_count++;
  stats->bytes_in_use += size;
  if (stats->bytes_in_use > stats->peak_bytes_in_use)
    stats->peak_bytes_in_use = stats->bytes_in_use;
  if (size > stats->largest_allocation) stats->largest_allocation = size;
}

static Verdict take(Allocator *allocator, size_t size, Block *out_block) {
  if (!has_room(allocator, size)) return OVER_LIMIT;
  bool is_pooled = size <= MOST_POOLED_BYTES && !allocator->is_pinned;
  Block block = is_pooled ? take_pooled(allocator, size) : take_span(allocator, size);
  if (!block.data) return HOST_REFUSED;
  ASAN_UNPOISON_MEMORY_REGION(block.data, size);
  stats_count_allocation(&allocator->stats, size);
  keep_within_limit(allocator);
  *out_block = block;
  return GRANTED;
}

Verdict allocator_take(Allocator *allocator, size_t size, Block *out_block) {
  pthread_mutex_lock(&allocator->lock);
  Verdict verdict = take(allocator, size, out_block);
  pthread_mutex_unlock(&allocator->lock);
  return verdict;
}

Verdict allocator_charge(Allocator *allocator, size_t size) {
  pthread_mutex_lock(&allocator->lock);
  bool fits = has_room(allocator, size);
  if (fits) stats_count_allocation(&allocator->stats, size);
  pthread_mutex_unlock(&allocator->lock);
  return fits ? GRANTED : OVER_LIMIT;
}

static void give_span(Allocator *allocator, Span *span) {
  Heap *heap = allocator->heap;
  size_t before = heap->touched_bytes;
  heap_give(heap, span);
  heap_trim(heap, heap_allowance(allocator));
  host_record(before, heap->touched_bytes);
}

void allocator_give(Allocator *allocator, Block block) {
  pthread_mutex_lock(&allocator->lock);
  allocator->stats.bytes_in_use -= block.size;
  if (block.span) {
    give_span(allocator, block.span);
  } else if (block.data) {
    if (allocator->pooled_bytes > allowance(allocator, LEAST_POOL_ALLOWANCE))
      drain_pools(allocator);
    push(allocator, pool_of(block.size), block.data);
  }
  pthread_mutex_unlock(&allocator->lock);
}

void allocator_count_failure(Allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  allocator->stats.failure_count++;
  pthread_mutex_unlock(&allocator->lock);
}

// ---- The whole ----------------------------------------------------------------------------------

void allocator_init(Allocator *allocator, bool is_pinned) {
  *allocator = (Allocator){.lock = PTHREAD_MUTEX_INITIALIZER, .is_pinned = is_pinned};
  fork_guard_add(&allocator->guard, &allocator->lock);
  pthread_mutex_lock(&all_lock);
  ring_push(&all, &allocator->in_process);
  pthread_mutex_unlock(&all_lock);
}

static void reset(Allocator *allocator, size_t limit, sy_fit fit) {
  allocator->stats.bytes_limit = limit;
  drain_pools(allocator);
  Heap *heap = allocator->heap;
  if (!heap) return;
  size_t before = heap->touched_bytes;
  heap_configure(heap, fit, limit < host_capacity() ? limit : host_capacity());
  host_record(before, heap->touched_bytes);
}

void allocator_finish(Allocator *allocator) {
  pthread_mutex_lock(&all_lock);
  ring_remove(&allocator->in_process);
  pthread_mutex_unlock(&all_lock);
  reset(allocator, 0, SY_FIT_BEST);
  free(allocator->heap);
  fork_guard_remove(&allocator->guard);
}

sy_status limit_too_low(size_t limit, size_t in_use) {
  return sy_status_make(SY_FAILED_PRECONDITION, "cannot set a limit of %zu bytes: %zu are in use",
                        limit, in_use);
}

Verdict allocator_configure(Allocator *allocator, size_t limit, sy_fit fit) {
  pthread_mutex_lock(&allocator->lock);
  Verdict verdict = make_heap(allocator) ? GRANTED : HOST_REFUSED;
  if (limit && limit < allocator->stats.bytes_in_use) verdict = OVER_LIMIT;
  if (verdict == GRANTED) reset(allocator, limit, fit);
  pthread_mutex_unlock(&allocator->lock);
  return verdict;
}

sy_memory_stats allocator_counts(Allocator *allocator) {
  pthread_mutex_lock(&allocator->lock);
  sy_memory_stats stats = allocator->stats;
  pthread_mutex_unlock(&allocator->lock);
  return stats;
}

sy_memory_stats allocator_stats(Allocator *allocator) {
  size_t free_bytes = 0, largest = 0;
  pthread_mutex_lock(&allocator->lock);
  sy_memory_stats stats = allocator->stats;
  stats.bytes_cached = allocator->pooled_bytes;
  if (allocator->heap) {
    stats.bytes_cached += allocator->heap->idle_bytes;
    heap_measure(allocator->heap, &free_bytes, &largest);
  }
  pthread_mutex_unlock(&allocator->lock);
  size_t room = stats.bytes_limit ? stats.bytes_limit - stats.bytes_in_use : SIZE_MAX;
  if (free_bytes > room) free_bytes = room;
  stats.largest_free_block = largest < room ? largest : room;
  if (free_bytes) stats.fragmentation = 1 - (double)stats.largest_free_block / (double)free_bytes;
  return stats;
}
