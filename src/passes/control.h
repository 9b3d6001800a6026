// Giving loops and conditionals regions of their own, with fewer operands, results and nodes.
#pragma once

#include "graph/builder.h"

// Each takes a node of the function being rebuilt (rebuild.h), its new operands, and which nodes of
// that function are needed. If there is something to gain, it builds the better version and returns
// true; results that are not needed may then be NULL in `values`.
bool rebuild_loop(Builder *b, const Node *node, Nodes operands, const bool *needed, Nodes *values);
bool rebuild_case(Builder *b, const Node *node, Nodes operands, const bool *needed, Nodes *values);

// Whether computing every branch costs less than the jumps, and the kernels that they keep apart.
bool case_is_cheap(const Node *node);

// Whether an operand of `user` is better made again inside its regions than passed to them.
bool should_sink(const Builder *b, const Node *user, const Node *operand);
// Makes such an operand in a region.
Node *build_sunk(Builder *region, const Node *operand);
