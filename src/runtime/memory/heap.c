// A region is a chain of spans, each used or free. No two free spans are neighbours, unless they
// are in a buddy region and are not each other's halves. Each span knows how long a prefix of it
// may have pages; that is all the heap knows of what is resident.
//
// Without a home region, a very large block has a region to itself, and only a block of nearly the
// same size reuses it. Otherwise one small, long-lived array could split the space of a program's
// temporaries, which would then be mapped a second time.
#include "runtime/memory/heap.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  HUGE_PAGE = 2 << 20,
  SHARED_REGION_BYTES = 64 << 20,
  MOST_SHARING_BYTES = SHARED_REGION_BYTES / 4,
  // Blocks lie a little apart, and regions start at staggered offsets. If all began on a huge page,
  // the streams of one kernel would compete for the same cache sets.
  SHORT_GAP = 5 * CACHE_LINE,
  LONG_GAP = 4096 + SHORT_GAP,
  LEAST_FOR_LONG_GAP = 1 << 20,
  STAGGER_COUNT = 13,
};

typedef enum { REGION_SHARED, REGION_LONE, REGION_BUDDY } RegionKind;

struct Region {
  char *mapping, *start;
  size_t mapped_bytes;
  RegionKind kind;
  bool has_huge_pages;
};

struct Span {
  Ring in_bin, by_age;
  Span *before, *after;
  Region *region;
  char *start;
  size_t size, touched;
  bool is_free;
};

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static size_t align_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static size_t lesser(size_t a, size_t b) { return a < b ? a : b; }
static int bin_of(size_t size) { return 63 - __builtin_clzll(size); }
static size_t power_of_two_above(size_t size) { return (size_t)2 << bin_of((size - 1) | 1); }

// ---- Free lists ---------------------------------------------------------------------------------

static bool is_whole_region(const Span *span) { return !span->before && !span->after; }

static bool can_unmap(const Heap *heap, const Span *span) {
  return is_whole_region(span) && span->region != heap->home;
}

static void list(Heap *heap, Span *span) {
  span->is_free = true;
  ring_push(&heap->bins[bin_of(span->size)], &span->in_bin);
  heap->filled_bins |= UINT64_C(1) << bin_of(span->size);
  ring_init(&span->by_age);
  if (span->touched || can_unmap(heap, span)) ring_push(&heap->by_age, &span->by_age);
  heap->idle_bytes += span->touched;
}

static void unlist(Heap *heap, Span *span) {
  span->is_free = false;
  ring_remove(&span->in_bin);
  int bin = bin_of(span->size);
  if (ring_is_empty(&heap->bins[bin])) heap->filled_bins &= ~(UINT64_C(1) << bin);
  ring_remove(&span->by_age);
  heap->idle_bytes -= span->touched;
}

static void set_touched(Heap *heap, Span *span, size_t touched) {
  heap->touched_bytes += touched - span->touched;
  span->touched = touched;
}

// ---- Regions ------------------------------------------------------------------------------------

static char *map_aligned(size_t length) {
  char *mapping = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
  if (lead) munmap(mapping, lead);
  munmap(mapping + lead + length, HUGE_PAGE - lead);
  return mapping + lead;
}

// Returns the region's one span, which is free.
static Span *map_region(Heap *heap, RegionKind kind, size_t size) {
  size_t stagger = heap->is_pinned ? 0 : (size_t)(heap->region_count % STAGGER_COUNT) * LONG_GAP;
  size_t length = align_up(stagger + size, page_bytes());
  Region *region = malloc(sizeof *region);
  Span *span = malloc(sizeof *span);
  char *mapping = region && span ? map_aligned(length) : NULL;
  if (!mapping) {
    free(region);
    free(span);
    return NULL;
  }
  *region = (Region){mapping, mapping + stagger, length, kind};
  *span = (Span){.region = region, .start = region->start, .size = size};
  heap->region_count++;
  list(heap, span);
  return span;
}

static void unmap_region(Heap *heap, Span *span) {
  set_touched(heap, span, 0);
  munmap(span->region->mapping, span->region->mapped_bytes);
  heap->region_count--;
  free(span->region);
  free(span);
}

// Address space may be scarce too, so the last resort is a region with none to spare.
static Span *grow(Heap *heap, size_t size) {
  bool is_buddy = heap->fit == SY_FIT_BUDDY;
  Span *span = NULL;
  if (size <= MOST_SHARING_BYTES)
    span = map_region(heap, is_buddy ? REGION_BUDDY : REGION_SHARED, SHARED_REGION_BYTES);
  return span ? span : map_region(heap, is_buddy ? REGION_BUDDY : REGION_LONE, size);
}

// Not before a heap holds as much as one, so that hundreds of little-used devices stay small.
static void ask_for_huge_pages(const Heap *heap, Region *region) {
  if (region->has_huge_pages || heap->is_pinned || heap->touched_bytes < HUGE_PAGE) return;
  madvise(region->mapping, region->mapped_bytes, MADV_HUGEPAGE);
  region->has_huge_pages = true;
}

static void drop_pages(Heap *heap, Span *span) {
  size_t page = page_bytes(), lead = -(uintptr_t)span->start % page;
  size_t length = span->size > lead ? (span->size - lead) / page * page : 0;
  if (heap->is_pinned) munlock(span->start + lead, length);
  madvise(span->start + lead, length, MADV_DONTNEED);
  set_touched(heap, span, 0);
}

// ---- Taking -------------------------------------------------------------------------------------

// Pinned blocks share no page, since pages are locked whole.
static size_t span_size(const Heap *heap, size_t size) {
  if (heap->is_pinned) size = align_up(size, page_bytes());
  if (heap->fit == SY_FIT_BUDDY) return power_of_two_above(size);
  if (heap->is_pinned) return size;
  return align_up(size, CACHE_LINE) + (size < LEAST_FOR_LONG_GAP ? SHORT_GAP : LONG_GAP);
}

static bool can_serve(const Heap *heap, const Span *span, size_t size) {
  RegionKind kind = span->region->kind;
  if (span->size < size || (kind == REGION_BUDDY) != (heap->fit == SY_FIT_BUDDY)) return false;
  return kind != REGION_LONE || size >= span->size - span->size / 4;
}

static bool is_better(sy_fit fit, const Span *span, const Span *best) {
  if (fit == SY_FIT_FIRST) return (uintptr_t)span->start < (uintptr_t)best->start;
  return fit == SY_FIT_WORST ? span->size > best->size : span->size < best->size;
}

// Among equals, the span freed last wins: it is the likeliest to be in cache.
static Span *find(const Heap *heap, size_t size) {
  bool wants_smallest = heap->fit == SY_FIT_BEST || heap->fit == SY_FIT_BUDDY;
  Span *best = NULL;
  uint64_t bins = heap->filled_bins >> bin_of(size) << bin_of(size);
  for (; bins && !(best && wants_smallest); bins &= bins - 1) {
    RING_EACH (Span, span, &heap->bins[__builtin_ctzll(bins)], in_bin) {
      if (can_serve(heap, span, size) && (!best || is_better(heap->fit, span, best))) best = span;
      if (best && wants_smallest && best->size == size) break;
    }
  }
  return best;
}

// Frees all but the first `size` bytes of a used span. Without memory for that, it stays whole.
static bool split(Heap *heap, Span *span, size_t size) {
  Span *rest = malloc(sizeof *rest);
  if (!rest) return false;
  size_t touched = lesser(span->touched, size);
  *rest = (Span){.before = span,
                 .after = span->after,
                 .region = span->region,
                 .start = span->start + size,
                 .size = span->size - size,
                 .touched = span->touched - touched};
  if (rest->after) rest->after->before = rest;
  span->after = rest;
  span->size = size;
  span->touched = touched;
  list(heap, rest);
  return true;
}

static void shrink(Heap *heap, Span *span, size_t size) {
  RegionKind kind = span->region->kind;
  while (kind != REGION_LONE && span->size > size)
    if (!split(heap, span, kind == REGION_BUDDY ? span->size / 2 : size)) return;
}

Span *heap_take(Heap *heap, size_t size, size_t most_growth) {
  size_t wanted = span_size(heap, size);
  Span *span = find(heap, wanted);
  size_t touched = span ? span->touched : 0;
  if (size > touched && size - touched > most_growth) return NULL;
  if (!span) span = grow(heap, wanted);
  if (!span) return NULL;
  unlist(heap, span);
  shrink(heap, span, wanted);
  if (heap->is_pinned && mlock(span->start, size) != 0) {
    heap_give(heap, span);
    return NULL;
  }
  if (span->touched < size) set_touched(heap, span, size);
  ask_for_huge_pages(heap, span->region);
  return span;
}

void *span_data(const Span *span) { return span->start; }

// ---- Giving -------------------------------------------------------------------------------------

static bool can_merge(const Span *first, const Span *second) {
  if (first->region->kind != REGION_BUDDY) return true;
  size_t offset = (size_t)(first->start - first->region->start);
  return first->size == second->size && offset % (2 * first->size) == 0;
}

// Neither is listed.
static Span *merge(Heap *heap, Span *first, Span *second) {
  if (second->touched) set_touched(heap, first, first->size);
  first->touched += second->touched;
  first->size += second->size;
  first->after = second->after;
  if (first->after) first->after->before = first;
  free(second);
  return first;
}

void heap_give(Heap *heap, Span *span) {
  for (;;) {
    Span *before = span->before, *after = span->after;
    if (after && after->is_free && can_merge(span, after)) {
      unlist(heap, after);
      span = merge(heap, span, after);
    } else if (before && before->is_free && can_merge(before, span)) {
      unlist(heap, before);
      span = merge(heap, before, span);
    } else {
      break;
    }
  }
  list(heap, span);
}

void heap_trim(Heap *heap, size_t most_idle_bytes) {
  while (!ring_is_empty(&heap->by_age) &&
         (heap->idle_bytes > most_idle_bytes || !most_idle_bytes)) {
    Span *oldest = RING_ITEM(Span, by_age, heap->by_age.previous);
    unlist(heap, oldest);
    if (can_unmap(heap, oldest)) {
      unmap_region(heap, oldest);
    } else {
      drop_pages(heap, oldest);
      list(heap, oldest);
    }
  }
}

// ---- The whole ----------------------------------------------------------------------------------

void heap_init(Heap *heap, bool is_pinned) {
  *heap = (Heap){.is_pinned = is_pinned};
  for (int i = 0; i < HEAP_BIN_COUNT; i++) ring_init(&heap->bins[i]);
  ring_init(&heap->by_age);
}

// Listing a span again records whether it can now be unmapped.
static void set_home(Heap *heap, Region *home) {
  Region *changed = home ? home : heap->home;
  heap->home = home;
  for (const Ring *bin = heap->bins; bin < heap->bins + HEAP_BIN_COUNT; bin++)
    RING_EACH (Span, span, bin, in_bin) {
      if (span->region != changed || !is_whole_region(span)) continue;
      unlist(heap, span);
      list(heap, span);
      return;
    }
}

void heap_configure(Heap *heap, sy_fit fit, size_t home_bytes) {
  heap->fit = fit;
  set_home(heap, NULL);
  heap_trim(heap, 0);
  if (!home_bytes) return;
  Span *span = fit == SY_FIT_BUDDY
                   ? map_region(heap, REGION_BUDDY, span_size(heap, home_bytes))
                   : map_region(heap, REGION_SHARED,
                                align_up(home_bytes + home_bytes / HEAP_GAP_SHARE, page_bytes()));
  if (span) set_home(heap, span->region);
}

void heap_measure(const Heap *heap, size_t *out_free_bytes, size_t *out_largest) {
  *out_free_bytes = *out_largest = 0;
  for (const Ring *bin = heap->bins; bin < heap->bins + HEAP_BIN_COUNT; bin++)
    RING_EACH (Span, span, bin, in_bin) {
      *out_free_bytes += span->size;
      if (span->size > *out_largest) *out_largest = span->size;
    }
}
