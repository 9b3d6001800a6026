#include "plan/reorder.h"

bool action_writes(const Action *action, int array) {
  return action->kind == STEP_KERNEL ? array < action->written
                                     : array >= action->arrays.count - action->written;
}

static Storage *storage_at(const Action *action, int array) {
  return storage_find(action->arrays.at[array].storage);
}

bool actions_conflict(const Action *a, const Action *b) {
  for (int i = 0; i < a->arrays.count; i++)
    for (int j = 0; j < b->arrays.count; j++)
      if (storage_at(a, i) == storage_at(b, j) && (action_writes(a, i) || action_writes(b, j)))
        return true;
  return false;
}

bool draft_can_move(const PlanDraft *draft, int position) {
  const Action *action = &draft->actions.at[position];
  return action->nest ||
         (action->kind == STEP_ROUTINE && (!position || action[-1].kind != STEP_SLIDE));
}

static bool touches(const Action *action, const Storage *storage) {
  for (int i = 0; i < action->arrays.count; i++)
    if (storage_at(action, i) == storage) return true;
  return false;
}

// Follows an action from one position to the next, which `other` had.
static void move_lifetimes(const Action *action, int from, int to, const Action *other) {
  for (int i = 0; i < action->arrays.count; i++) {
    Storage *storage = storage_at(action, i);
    storage_keep(storage, to, to);
    if (storage->spans_loop || touches(other, storage)) continue;
    if (storage->first == from) storage->first = to;
    if (storage->last == from) storage->last = to;
  }
}

void draft_move_back(PlanDraft *draft, int from, int to) {
  Action *actions = draft->actions.at, moving = actions[from];
  for (int i = from; i > to; i--) {
    move_lifetimes(&moving, i, i - 1, &actions[i - 1]);
    move_lifetimes(&actions[i - 1], i - 1, i, &moving);
    actions[i] = actions[i - 1];
  }
  actions[to] = moving;
}
