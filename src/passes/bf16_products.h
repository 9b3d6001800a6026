#pragma once

#include "graph/graph.h"

// Rounds the f32 operands of dots and convolutions to bf16; their sums stay in f32. A product that
// asks for a higher precision than the default is left alone. May fail (base/arena.h).
Module round_products_to_bf16(const Module *module);
