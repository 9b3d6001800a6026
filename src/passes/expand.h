// Expansion: compound ops become ordinary ops and calls of routines.
#pragma once

#include "graph/builder.h"

// A Rewrite for a stage (rebuild.h). It replaces every TRAIT_COMPOUND op but those with dynamic
// sizes, collectives (by plainer ones), bitcasts that change width, and the custom calls that are
// not the host's to run. It leaves other nodes alone.
bool expand_rewrite(Builder *b, const Node *draft, Nodes *values);

// Whether a node is a custom call that returns its operands; or one that returns unset memory.
bool call_only_annotates(const Node *node);
bool call_only_allocates(const Node *node);
// A call of the second kind.
Node *build_allocation(Builder *b, Shape shape);
