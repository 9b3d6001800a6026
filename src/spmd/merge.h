// Letting small all-reduces travel together.
#pragma once

#include "graph/graph.h"

// A copy of a partition's function in which a small all-reduce waits until its result is needed.
// Those that are then waiting with the same type, groups and combiner become one, of several
// arrays. Nothing else moves, so no large array lives longer.
Function *merge_all_reduces(Arena *arena, Function *function);
