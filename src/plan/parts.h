// A loop of small steps over a batch of independent things, such as a recurrent network or a mapped
// simulation, is cut into parts of the batch. Each core then runs a part from first trip to last.
#pragma once

#include "graph/builder.h"

enum { NOT_CUT = -1 };

typedef struct {
  int count;
  Function *function; // Runs the loop for one part.
  // The loop's operands that it takes and results that it gives, and the axis that is cut in each.
  Ints operands, operand_axes;
  Ints results, result_axes;
} LoopParts;

// False if the loop has no such batch, or would gain nothing. `users` is by id.
bool loop_find_parts(Arena *arena, const Node *loop, const int *users, LoopParts *out_parts);
// Builds the OP_PARTS, and sets the results of `loop` that are used in `values`, which is by id.
// `joined` remembers them, so that a later loop finds its operands already cut.
void loop_build_parts(Builder *b, const Node *loop, LoopParts parts, Node **values, Table *joined);
