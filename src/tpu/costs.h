// What one step of a schedule costs.
#pragma once

#include "base/table.h"
#include "tpu/model.h"
#include "tpu/schedule.h"

typedef struct {
  const Module *module;
  const Slice *slice;
  Notes unknowns;
  Table noted;
  bool has_launched; // Whether a kernel has been costed yet.
} Costing;

// Adds "file:line: <text>" to the unknowns, once.
void note_unknown(Costing *costing, const Node *node, const char *text);

// For any step but a STEP_CONTROL. Its stores must have been placed.
Cost step_cost(Costing *costing, const Step *step);
// "dot", "copy", or the target of a custom call.
const char *step_name(const Step *step);
const char *node_name(const Node *node);

void cost_add(Cost *sum, Cost cost, double times);
// The time saved by units working side by side.
double cost_overlap(Cost cost);
