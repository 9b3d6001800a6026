// The expansions, a file for each family, and what they share. Each takes a checked draft and
// returns the values that replace it.
#pragma once

#include "graph/builder.h"
#include "routines/routine.h"
#include "routines/triangular.h"

typedef Nodes Expansion(Builder *b, const Node *draft);

Expansion expand_reduce_window, expand_select_and_scatter;
Expansion expand_sort, expand_top_k;
Expansion expand_fft;
Expansion expand_cholesky, expand_triangular_solve;
Expansion expand_batch_norm_inference, expand_batch_norm_training, expand_batch_norm_grad;
Expansion expand_eigh, expand_lu, expand_qr, expand_householder_product;
Expansion expand_ragged_dot;
Expansion expand_rng, expand_rng_bits;
Expansion expand_bitcast, expand_bitcast_to_shifts; // Only the first may call a routine.
Expansion expand_ragged_all_to_all_call;
Expansion expand_to_zeros;

// These return false for a call that they leave to the host.
Rewrite expand_custom_call, expand_lapack_call;
// Returns false for the ids of several devices, and for a transfer to or from the host.
Rewrite expand_collective;

// The first `kept` entries along `axis` of the operands, stably sorted by `comparator`.
Nodes build_sorted(Builder *b, Nodes operands, int64_t axis, Function *comparator, int64_t kept);
// The `kept` greatest (or least) elements of each row, and their positions.
Nodes build_top_k(Builder *b, Node *x, int64_t kept, bool smallest);

// LAPACK's letter for a type, or 0.
char lapack_precision(Dtype dtype);
// Calls one of the routines of triangular.h, filling in the job's batch and precision.
Nodes build_triangular(Builder *b, RoutineId id, TriangularJob job, Nodes operands, Shapes results);
// Zeroes what lies outside a triangle of each matrix.
Node *keep_triangle(Builder *b, Node *x, bool lower);
// A select whose condition has only the leading dimensions.
Node *choose_by_matrix(Builder *b, Node *condition, Node *if_true, Node *if_false);

// An integer or boolean entry of a custom call's dictionary. Fails if there is none.
int64_t call_setting(Builder *b, const Node *call, const char *name);

static inline Shape result_shape(const Node *draft, int index) {
  return draft->results.at[index]->shape;
}
static inline int64_t node_dim(const Node *node, int64_t axis) { return node->shape.dims.at[axis]; }
static inline Shape shape_as(const Node *node, Dtype dtype) {
  return (Shape){dtype, node->shape.dims};
}

// A copy of `dims` with one entry changed.
Ints dims_with(Builder *b, Ints dims, int64_t axis, int64_t size);
// f32 for a narrower float; any other type is returned as it is.
Dtype working_dtype(Dtype dtype);

Nodes build_routine(Builder *b, RoutineId id, const void *job, size_t job_size, Nodes operands,
                    Shapes results);
