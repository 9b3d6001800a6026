// Writing a plan's shardings into a program.
#pragma once

#include "base/table.h"
#include "graph/sharding.h"

// From nodes to the shardings that they should have. A zeroed one is empty.
typedef Table Constraints;

void constraints_add(Arena *arena, Constraints *constraints, const Node *node,
                     const Sharding *sharding);
// A copy of a flattened function (spmd/flatten.h), with a constraint after each of those nodes.
Function *constrain_function(Arena *arena, const Function *function,
                             const Constraints *constraints);
