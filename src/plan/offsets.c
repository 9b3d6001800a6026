// Buffer assignment. Storages are placed in the order that they come alive, each in the tightest
// gap that the dead have left; so memory that was just freed, and is still cached, is used next.
#include "plan/draft.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  int64_t begin, end;
} Gap;

typedef struct {
  Arena *arena;
  LIST(Gap) gaps; // By address; none touch.
  int64_t size;
} Heap;

static int64_t padded_bytes(const Storage *storage) { return round_up(storage->bytes, CACHE_LINE); }

static void remove_gap(Heap *heap, Gap *gap) {
  heap->gaps.count--;
  memmove(gap, gap + 1, (size_t)(heap->gaps.at + heap->gaps.count - gap) * sizeof *gap);
}

static int64_t allocate(Heap *heap, int64_t bytes) {
  Gap *best = NULL;
  EACH (gap, heap->gaps) {
    int64_t room = gap->end - gap->begin;
    bool is_last_resort = !best && gap->end == heap->size;
    if (is_last_resort || (room >= bytes && (!best || room < best->end - best->begin))) best = gap;
    if (room == bytes) break;
  }
  int64_t offset = best ? best->begin : heap->size;
  if (offset > INT64_MAX / 2 - bytes)
    fail(heap->arena, SY_RESOURCE_EXHAUSTED, "the program's temporaries exceed any memory");
  heap->size = max64(heap->size, offset + bytes);
  if (best && (best->begin += bytes) >= best->end) remove_gap(heap, best);
  return offset;
}

static void release(Heap *heap, Gap freed) {
  PUSH(heap->arena, &heap->gaps, freed);
  Gap *first = heap->gaps.at, *gap = first + heap->gaps.count - 1, *last = gap;
  for (; gap > first && gap[-1].begin > freed.begin; gap--) *gap = gap[-1];
  *gap = freed;
  if (gap < last && gap[1].begin == gap->end) {
    gap->end = gap[1].end;
    remove_gap(heap, gap + 1);
  }
  if (gap > first && gap[-1].end == gap->begin) {
    gap[-1].end = gap->end;
    remove_gap(heap, gap);
  }
}

static int compare_births(const void *left, const void *right) {
  const Storage *a = *(Storage *const *)left, *b = *(Storage *const *)right;
  return a->first != b->first ? a->first - b->first : a->number - b->number;
}

static int compare_deaths(const void *left, const void *right) {
  const Storage *a = *(Storage *const *)left, *b = *(Storage *const *)right;
  return a->last != b->last ? a->last - b->last : a->number - b->number;
}

int64_t plan_assign_offsets(PlanDraft *draft, Area area) {
  LIST(Storage *) born = {0};
  EACH (it, draft->storages)
    if ((*it)->area == area && !(*it)->merged && (*it)->first >= 0 && (*it)->bytes)
      PUSH(draft->arena, &born, *it);
  if (!born.count) return 0;
  Storage **dying = (Storage **)arena_copy(draft->arena, (const void *)born.at,
                                           (size_t)born.count * sizeof(Storage *));
  qsort((void *)born.at, (size_t)born.count, sizeof(Storage *), compare_births);
  qsort((void *)dying, (size_t)born.count, sizeof(Storage *), compare_deaths);
  bool reuse = area != AREA_CONSTANTS && pass_is_on(draft->options, PASS_REUSE);
  Heap heap = {draft->arena};
  EACH (storage, born) {
    for (; reuse && (*dying)->last < (*storage)->first; dying++)
      release(&heap, (Gap){(*dying)->offset, (*dying)->offset + padded_bytes(*dying)});
    (*storage)->offset = allocate(&heap, padded_bytes(*storage));
  }
  return heap.size;
}
