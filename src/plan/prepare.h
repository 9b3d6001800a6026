// The rewrites of plan_prepare, besides those of orient.h.
#pragma once

#include "graph/builder.h"

// Widens a sum of narrow floats, or cuts a long reduction into blocks.
Rewrite prepare_reduction;
// Cuts a long scatter of sums or extremes into parts that cores can share.
Rewrite prepare_scatter;
// Moves a loop's test to the end of its body, where it fuses with the work: the loop carries the
// answer as one more value.
Rewrite rotate_loop;
// The new `operands` of a node, changed in place. If it is a loop, the arrays that it writes whole,
// a row on each trip, and never reads, start as unset memory.
Nodes with_unset_outputs(Builder *b, const Node *loop, Nodes operands);
