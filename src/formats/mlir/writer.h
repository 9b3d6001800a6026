// Writing StableHLO text.
#pragma once

#include "graph/graph.h"

// Appends the module, in MLIR's generic syntax and without its ports' annotations. Fails
// (base/arena.h) on an op that StableHLO lacks, such as those that the passes make.
void write_stablehlo(Text *text, const Module *module);
// The same for a PJRT plugin's compiler, which reads CHLO, and needs to know about donation.
void write_stablehlo_to_compile(Text *text, const Module *module);
