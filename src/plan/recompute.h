// Attention's weights are computed again for the backward pass, rather than kept from the forward
// one. Each pass is then a chain (plan/chains.c), and no whole matrix of scores exists.
#pragma once

#include "graph/builder.h"

// By node id: the nodes, in order, that are to be built once more just before that one.
const Nodes *recompute_scores(Arena *arena, const Function *function);
