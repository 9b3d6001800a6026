// Writing HLO text.
#pragma once

#include "graph/graph.h"

// Appends text that read_hlo turns back into the same graph, at any stage of compilation.
void write_hlo(Text *text, const Module *module);
// The same with all that the module says of its ports, in attributes that only we read.
void write_hlo_with_ports(Text *text, const Module *module);
