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

void draft_reorder(PlanDraft *draft, int first, int count, const int *places) {
  Action *actions = draft->actions.at + first;
  const Action *old = arena_copy(draft->arena, actions, (size_t)count * sizeof *old);
  for (int i = 0; i < count; i++) {
    actions[places[i]] = old[i];
    EACH (array, old[i].arrays) {
      Storage *storage = storage_find(array->storage);
      if (storage->spans_loop) continue;
      if (storage->first >= first) storage->first = first + count - 1;
      if (storage->last < first + count) storage->last = first;
    }
  }
  for (int i = 0; i < count; i++)
    EACH (array, actions[i].arrays) storage_keep(array->storage, first + i, first + i);
}

static bool has_target(const Action *action) {
  StepKind kind = action->kind;
  return kind == STEP_JUMP || kind == STEP_JUMP_UNLESS || kind == STEP_SWAP ||
         kind == STEP_UNSWAP || action_is_head(action);
}

const bool *draft_landings(const PlanDraft *draft) {
  bool *landings = NEW(draft->arena, bool, draft->actions.count + 1);
  EACH (action, draft->actions)
    if (has_target(action)) landings[action->target] = true;
  return landings;
}

void draft_insert_heads(PlanDraft *draft, Action *const *heads) {
  int count = draft->actions.count;
  const Action *old = draft->actions.at;
  int *moved = NEW(draft->arena, int, count + 1); // To the head, where there is one.
  draft->actions.count = draft->actions.capacity = 0;
  for (int i = 0; i < count; i++) {
    moved[i] = draft->actions.count;
    if (heads[i]) PUSH(draft->arena, &draft->actions, *heads[i]);
    PUSH(draft->arena, &draft->actions, old[i]);
  }
  moved[count] = draft->actions.count;
  EACH (action, draft->actions)
    if (has_target(action)) action->target = moved[action->target];
  EACH (it, draft->storages) {
    if ((*it)->first < 0) continue;
    (*it)->first = moved[(*it)->first];
    (*it)->last = moved[(*it)->last + 1] - 1;
  }
}
