// Rewrites that choose the order of an array's axes, for the planner's later stages.
#pragma once

#include "graph/builder.h"

// Each returns an equal of the node, or NULL.

// A chain passes rows along through the left operands of its dots (plan/chains.c). So a large
// operand that was just computed, and whose rows are what is summed, goes on the left, in its
// order.
Node *orient_dot(Builder *b, const Node *draft);
// Makes a dot give its rows in the order that they are then transposed to, so that it can start a
// chain. `transpose` is from the function being rebuilt, for which `users` and `values` are by id.
Node *orient_rows(Builder *b, const Node *transpose, const int *users, Node *const *values);
// Between two links of a chain, rows must keep their order. These move a transposition that changes
// it past an elementwise op, and then into the axes of the dot whose left operand it makes.
Node *orient_elementwise(Builder *b, const Node *draft);
Node *orient_operand(Builder *b, const Node *draft);
// Where an elementwise op pairs all points with all others, and a point has few coordinates, they
// are first stored a coordinate at a time, so that lanes need no shuffles. `copies` remembers them.
Node *orient_points(Builder *b, const Node *draft, Table *copies);
