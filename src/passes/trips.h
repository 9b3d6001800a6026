// How often a program's loops go round, where the program itself says so.
#pragma once

#include "graph/graph.h"

// An integer that is `first` on a loop's first trip, and moves by `step` on each after it.
typedef struct {
  int64_t first, step;
} Progression;

// The carry that a loop counts by ones, from a constant to a constant.
typedef struct {
  int carry;
  int64_t first, trips;
} Counter;

// Whether `next` is the integer `node` plus a constant 1.
bool node_increments(const Node *next, const Node *node);
// False if the loop has none.
bool loop_counter(const Node *loop, Counter *out_counter);
// Whether a dynamic slice or update in the loop's body takes one whole row, and on each trip the
// next one up or down.
bool counter_walks_rows(Counter counter, const Node *node, Progression *out_row);

// At least 1; infinity unless the loop has a counter.
double loop_trips(const Node *loop);

// The most times that any one node runs in a call of `function`: 1 if it has no loop, and infinity
// unless every loop has a counter. May fail (base/arena.h).
double most_trips(Arena *arena, Function *function);
