// Changing the order of a draft's kernels and routines.
#pragma once

#include "plan/draft.h"

bool action_writes(const Action *action, int array);
// Whether one writes a storage that the other touches.
bool actions_conflict(const Action *a, const Action *b);
// Whether the action is a kernel or a routine that needs nothing of its neighbours but their
// arrays.
bool draft_can_move(const PlanDraft *draft, int position);
// By position: whether control can arrive there from elsewhere than the action before.
const bool *draft_landings(const PlanDraft *draft);
// Moves the action at `first + i` to `first + places[i]`. Those that conflict must keep their
// order, and only `first` may be a landing.
void draft_reorder(PlanDraft *draft, int first, int count, const int *places);
// Puts `heads[i]`, where there is one, before action i, and renumbers what refers to positions.
void draft_insert_heads(PlanDraft *draft, Action *const *heads);
