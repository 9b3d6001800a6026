// Changing the order of a draft's kernels and routines.
#pragma once

#include "plan/draft.h"

bool action_writes(const Action *action, int array);
// Whether one writes a storage that the other touches.
bool actions_conflict(const Action *a, const Action *b);
// Whether the action is a kernel or a routine that needs nothing of its neighbours but their
// arrays.
bool draft_can_move(const PlanDraft *draft, int position);
// Moves an action back past others that it does not conflict with. Control may jump to none of
// them but the first.
void draft_move_back(PlanDraft *draft, int from, int to);
