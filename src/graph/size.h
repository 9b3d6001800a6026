// How large a program is once every call stands for a copy of its callee.
#pragma once

#include "graph/graph.h"

enum { MOST_EXPANDED_OPS = 4000000 };

// Fails if `count` is past the limit.
void check_op_count(Arena *arena, int64_t count);
// The same for a function, in time that is linear in its text.
void check_expanded_size(Arena *arena, const Function *function);
