#pragma once

#include "graph/graph.h"
#include "systolic_compare.h"

// Of two dense arrays. The result refers to the dimensions of `shape`.
sy_difference measure_difference(Shape shape, const void *first, const void *second,
                                 const sy_compare_options *options);
