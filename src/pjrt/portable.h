// Bringing a program to the ops that every plugin's compiler takes.
#pragma once

#include "graph/graph.h"

// Takes the program of one device (spmd/spmd.h), and leaves all optimisation to the plugin. In the
// result each device is a replica, so that the plugin has nothing to partition, whichever
// partitioner it has. May fail (base/arena.h).
Module make_portable(const Module *module);
