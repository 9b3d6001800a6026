// Describing a dot or a convolution to the contraction engine.
#pragma once

#include "base/cpu.h"
#include "graph/graph.h"

// What a job is made for.
typedef struct {
  Isa isa;
  int64_t l2_bytes; // Or 0 for this processor's.
} Core;

// The job of ROUTINE_CONTRACTION for a node that passes/contractions.h left in the graph. `strides`
// are those of the left operand, the right operand and the result, in elements, one per axis. An
// operand's may be anything, zero and negative included; the result's are a permutation of a dense
// layout. No array is empty.
Bytes contraction_describe(Arena *arena, const Node *node, const Ints strides[3], Core core);
// The job for computing a dot with a row-major result a few rows at a time
// (routines/contraction/contraction.h). It also runs whole, with the same bits; those may differ
// from the bits of contraction_describe's job, which is free to cut up the sum in other ways.
Bytes contraction_describe_rows(Arena *arena, const Node *node, const Ints strides[3], Core core);
// The job for a row sum (plan/row_sums.h) that is given up to `block_rows` rows at a time.
Bytes contraction_describe_row_sum(Arena *arena, const Node *node, const Ints strides[3], Core core,
                                   int64_t block_rows);
