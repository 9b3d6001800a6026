// The local rewrites that every stage applies to each node as it is built.
#pragma once

#include "graph/builder.h"

// These two run whatever the options.
// Replaces the ops that make or read arrays without elements.
bool empty_rewrite(Builder *b, const Node *draft, Nodes *values);
// Replaces a TRAIT_SIZED op with its static form, or fails. Returns NULL for other ops.
Node *resolve_sizes(Builder *b, const Node *draft);

// The others take a draft with one result, and return a simpler equal of it or NULL. None changes
// what becomes of a NaN, an infinity or the sign of a zero. Each only moves toward a simpler form,
// so rewriting ends.
Node *simplify_arithmetic(Builder *b, const Node *draft);
Node *simplify_movement(Builder *b, const Node *draft);
Node *simplify_indexing(Builder *b, const Node *draft);
// Applies an elementwise op before the broadcasts of its operands.
Node *sink_broadcasts(Builder *b, const Node *draft);
Node *fold_constants(Builder *b, const Node *draft);

// `node` as a constant that is in no function, however it is computed; or NULL if it cannot be had.
const Node *evaluate_constant(Arena *arena, const Node *node);

// For a Rewrite: makes `value` the only one of `values`, unless it is NULL.
static inline bool replace_with(Builder *b, Node *value, Nodes *values) {
  if (value) *values = nodes_of_one(b->arena, value);
  return value;
}
