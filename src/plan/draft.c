#include "plan/draft.h"

Storage *storage_new(PlanDraft *draft, Area area, int64_t bytes) {
  Storage *storage = NEW(draft->arena, Storage, 1);
  *storage =
      (Storage){area, .bytes = bytes, .first = -1, .last = -1, .number = draft->storages.count};
  PUSH(draft->arena, &draft->storages, storage);
  return storage;
}

Storage *storage_find(Storage *storage) {
  while (storage->merged) storage = storage->merged;
  return storage;
}

void storage_keep(Storage *storage, int first, int last) {
  storage = storage_find(storage);
  if (storage->first < 0 || first < storage->first) storage->first = first;
  if (last > storage->last) storage->last = last;
}

int draft_add(PlanDraft *draft, Action action) {
  int position = draft->actions.count;
  action.runs = draft->runs;
  EACH (array, action.arrays) storage_keep(array->storage, position, position);
  PUSH(draft->arena, &draft->actions, action);
  return position;
}

int action_buffer(Arena *arena, Action *action, Storage *storage) {
  storage = storage_find(storage);
  for (int i = 0; i < action->arrays.count; i++)
    if (action->arrays.at[i].storage == storage) return i;
  PUSH(arena, &action->arrays, (Value){storage});
  return action->arrays.count - 1;
}
