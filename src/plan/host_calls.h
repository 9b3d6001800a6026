// From an op that calls the host to what its handler is told.
#pragma once

#include "exec/host_call.h"
#include "graph/graph.h"

// Keeps nothing of the node. May fail (base/arena.h).
HostCall describe_host_call(Arena *arena, const Node *node);
