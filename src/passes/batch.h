// Computing a node for many values of its operands at once, along a new first axis.
#pragma once

#include "graph/builder.h"

// `is_batched` is by id in the node's function, and holds for at least one operand.
bool can_batch(const Node *node, const bool *is_batched);
// Each of `operands` is as the node's own, or has a first axis of `size` more.
Node *build_batched(Builder *b, const Node *node, Nodes operands, int64_t size);

// `dims` after an axis of `size`.
Ints batched_dims(Arena *arena, Ints dims, int64_t size);
// Where axes are once another has been put before them.
Ints batched_axes(Arena *arena, Ints axes);
