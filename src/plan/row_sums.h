// Dots that sum over the rows of a large array, as the gradients of attention's keys and values do.
// In one plain form, f32[entry, row, column] by f32[entry, row, feature], a chain can add each
// block of rows to the sums while it is in the cache (plan/chains.c).
#pragma once

#include "graph/builder.h"

// Whether operand `side` is a large computed array whose rows the dot sums, to a narrow result.
bool dot_sums_rows(const Node *dot, int side);
// Whether the dot has the plain form, with enough entries to share among threads.
bool dot_is_row_sum(const Node *dot);
// An equal of the dot that is made of a row sum, or NULL.
Node *build_row_sum(Builder *b, const Node *dot);
