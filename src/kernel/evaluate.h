// Computing one node at compile time, on the interpreter.
#pragma once

#include "graph/graph.h"

// Whether a kernel can compute `node`: an iota, an elementwise op or a data movement.
bool node_can_evaluate(const Node *node);
// The row-major elements of such a node, whose operands are all OP_CONSTANT. It may be a draft.
void *node_evaluate(Arena *arena, const Node *node);
