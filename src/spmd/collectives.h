// Building blocks of a partition's program: its place in the mesh, and talking along digits.
// Each does nothing when there are no digits.
#pragma once

#include "graph/builder.h"
#include "spmd/mesh.h"

// A function that every partition runs, being built.
typedef struct {
  Builder *b;
  const Mesh *mesh;
} Spmd;

// A type for positions along a dimension of this size.
Dtype index_dtype(int64_t size);
// The scalar `step` times this partition's digits, read as one number.
Node *build_offset(Spmd s, Digits digits, int64_t step, Dtype dtype);
// `x` on the first partition of each group along `set`, and the scalar `otherwise` on the others.
Node *build_on_first(Spmd s, Node *x, DigitSet set, Node *otherwise);
// Replaces with the scalar `fill` what lies outside [0, size), if `x` starts at `start` along
// `dim`.
Node *build_mask(Builder *b, Node *x, int dim, Node *start, int64_t size, Node *fill);
// Starts for a dynamic slice of `x`, that are zero but for `dim`.
Nodes starts_along(Builder *b, const Node *x, int dim, Node *start);
Node *build_dynamic_slice_axis(Builder *b, Node *x, int dim, Node *start, int64_t size);

Node *build_all_reduce(Spmd s, Node *x, Digits digits, Op op);
Node *build_reduce_scatter(Spmd s, Node *x, Digits digits, int dim);
Node *build_all_gather(Spmd s, Node *x, Digits digits, int dim);
Node *build_all_to_all(Spmd s, Node *x, Digits digits, int split_dim, int concat_dim);
// `sources` has, for each partition, the one whose `x` it takes, or -1 for zeros.
Node *build_permute(Spmd s, Node *x, Ints sources);
// Every partition takes the `x` of the first in its group along `digits`.
Node *build_broadcast_of_first(Spmd s, Node *x, Digits digits);
// Every partition takes the `x` of `source`.
Node *build_broadcast_from(Spmd s, Node *x, int64_t source);
