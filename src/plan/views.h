// Data movement that strides can express.
#pragma once

#include "plan/fusion.h"

// Sets each home's base, offset and strides to where the node would be found if every base were in
// memory. `users` counts the uses of each node.
void views_find(Arena *arena, const Function *function, const int *users, bool choose_layouts,
                Home *homes);

// Turns the view of the operand of `node` into that of `node`. False if strides cannot express it.
bool view_derive(Arena *arena, const Node *node, Home *view);

// The one axis along which a dynamic slice moves, if its start is an s32; otherwise -1.
int slide_axis(const Node *dynamic_slice);
static inline const Node *slide_start(const Node *slide) {
  return node_operand(slide, 1 + slide_axis(slide));
}

// Whether operand `side` of a dot is rows that a kernel has just computed, and is summed along
// them.
bool dot_takes_fresh_rows(const Node *dot, int side);

// Whether these strides lay out `dims` row-major with no gaps.
bool strides_are_dense(Ints dims, Ints strides);
