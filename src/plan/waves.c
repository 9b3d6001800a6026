// Waves: steps that are each too small to share among cores, and that do not depend on each other,
// run at the same time. In a run of such steps, each goes into the earliest wave that it can.
#include "base/table.h"
#include "passes/products.h"
#include "plan/reorder.h"

#include <math.h>

enum {
  MOST_STEP_NANOSECONDS = 12000, // A longer step is shared by itself.
  // What a wave must overlap to pay for waking a core and moving arrays to its cache.
  LEAST_SAVED_NANOSECONDS = 8000,
  LEAST_LOWERED_BYTES = 8 << 10, // Smaller kernels are not worth a closer estimate.
  MOST_RUN_BYTES = 4 << 20,      // Its arrays may all be live at once.
};

typedef struct {
  int count;
  double nanoseconds, longest;
} Wave;

// The earliest waves in which a storage may be read and written.
typedef struct {
  int read, write;
} Turns;

// Infinite for a step that cannot be in a wave.
static double nanoseconds_of(const PlanDraft *draft, int position) {
  const Action *action = &draft->actions.at[position];
  double moving = action->bytes_moved / CACHE_BYTES;
  if (!draft_can_move(draft, position) || moving > MOST_STEP_NANOSECONDS) return INFINITY;
  if (action->nest) {
    if (action->bytes_moved < LEAST_LOWERED_BYTES) return moving;
    ArenaMark mark = arena_mark(draft->arena);
    double computing = nest_lower(draft->arena, action->nest).native_nanoseconds;
    arena_rewind(draft->arena, mark);
    return fmax(moving, computing);
  }
  if (action->node->op != OP_DOT) return INFINITY;
  double flops = 2 * (double)node_elements(action->node) * (double)dot_extents(action->node).depth;
  return fmax(moving, flops / CORE_FLOPS);
}

static Turns *turns_of(Arena *arena, Table *table, Value array) {
  Turns **turns = (Turns **)table_slot_by_address(arena, table, storage_find(array.storage));
  return *turns ? *turns : (*turns = NEW(arena, Turns, 1));
}

static int take_turn(Arena *arena, Table *table, const Action *action) {
  int64_t wave = 0;
  for (int i = 0; i < action->arrays.count; i++) {
    const Turns *turns = turns_of(arena, table, action->arrays.at[i]);
    wave = max64(wave, action_writes(action, i) ? turns->write : turns->read);
  }
  for (int i = 0; i < action->arrays.count; i++) {
    Turns *turns = turns_of(arena, table, action->arrays.at[i]);
    turns->write = (int)max64(turns->write, wave + 1);
    if (action_writes(action, i)) turns->read = (int)wave + 1;
  }
  return (int)wave;
}

static bool is_worthwhile(Wave wave) {
  return wave.nanoseconds - wave.longest >= LEAST_SAVED_NANOSECONDS;
}

static void form_waves(PlanDraft *draft, int first, int count, const double *times,
                       Action **heads) {
  Arena *arena = draft->arena;
  Wave *waves = NEW(arena, Wave, count);
  int *places = NEW(arena, int, count); // For now, each action's wave.
  Table turns = {0};
  bool gains = false;
  for (int i = 0; i < count; i++) {
    const Action *action = &draft->actions.at[first + i];
    Wave *wave = &waves[places[i] = take_turn(arena, &turns, action)];
    *wave = (Wave){wave->count + 1, wave->nanoseconds + times[first + i],
                   fmax(wave->longest, times[first + i])};
    gains |= is_worthwhile(*wave);
  }
  if (!gains) return;
  int *ends = NEW(arena, int, count);
  for (int i = 1; i < count; i++) ends[i] = ends[i - 1] + waves[i - 1].count;
  for (int i = 0; i < count; i++) places[i] = ends[places[i]]++;
  draft_reorder(draft, first, count, places);
  for (int i = 0; i < count; i++) {
    if (!is_worthwhile(waves[i])) continue;
    int end = first + ends[i], begin = end - waves[i].count;
    for (int member = begin; member < end; member++)
      EACH (array, draft->actions.at[member].arrays) storage_keep(array->storage, begin, end - 1);
    heads[begin] = NEW(arena, Action, 1);
    *heads[begin] = (Action){STEP_WAVE, draft->actions.at[begin].node, .target = end};
  }
}

void plan_form_waves(PlanDraft *draft) {
  int count = draft->actions.count;
  const bool *landings = draft_landings(draft);
  Action **heads = NEW(draft->arena, Action *, count);
  double *times = NEW(draft->arena, double, count);
  for (int i = 0, chain_end = 0; i < count; i++) {
    if (draft->actions.at[i].kind == STEP_ROWS) chain_end = draft->actions.at[i].target;
    times[i] = i < chain_end ? INFINITY : nanoseconds_of(draft, i);
  }
  for (int first = 0, end; first < count; first = end) {
    end = first + 1;
    if (times[first] > MOST_STEP_NANOSECONDS) continue;
    for (double bytes = 0; end < count && !landings[end] && times[end] <= MOST_STEP_NANOSECONDS &&
                           bytes < MOST_RUN_BYTES;
         end++)
      bytes += draft->actions.at[end].bytes_moved;
    form_waves(draft, first, end - first, times, heads);
  }
  draft_insert_heads(draft, heads);
}
