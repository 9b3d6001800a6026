// Cholesky and triangular solves. The routines are column-major, so they see each matrix
// transposed: its triangles change places, and so do left and right.
#include "passes/expand_families.h"

#include <math.h>

char lapack_precision(Dtype dtype) {
  switch (dtype) {
  case DTYPE_F32: return 's';
  case DTYPE_F64: return 'd';
  case DTYPE_C64: return 'c';
  case DTYPE_C128: return 'z';
  default: return 0;
  }
}

Nodes build_triangular(Builder *b, RoutineId id, TriangularJob job, Nodes operands,
                       Shapes results) {
  Shape matrices = results.at[0];
  if (max64(job.rows, job.columns) > INT32_MAX)
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED, "the matrices of %s are too large for LAPACK",
            shape_text(b->arena, matrices));
  job.batch = shape_elements(matrices) / (job.rows * job.columns);
  job.precision = lapack_precision(matrices.dtype);
  return build_routine(b, id, &job, sizeof job, operands, results);
}

static Node *widened(Builder *b, Node *x) {
  return build_convert(b, x, working_dtype(x->shape.dtype));
}

// The other triangle is zero, and a matrix that is not positive definite gives NaN throughout.
Nodes expand_cholesky(Builder *b, const Node *draft) {
  Node *a = widened(b, node_operand(draft, 0));
  int rank = node_rank(a);
  int64_t n = node_dim(a, rank - 1);
  bool lower = node_int(draft, ATTR_LOWER);
  TriangularJob job = {.rows = n, .columns = n, .uplo = lower ? 'U' : 'L'};
  Shape info = {DTYPE_S32, {a->shape.dims.at, rank - 2}};
  Nodes done = build_triangular(b, ROUTINE_CHOLESKY, job, NODES(a), SHAPES(a->shape, info));
  Node *factor = keep_triangle(b, done.at[0], lower);
  Node *valid = build_compare_int(b, COMPARE_EQ, done.at[1], 0);
  Node *nan = build_full(b, shape_as(a, dtype_real(a->shape.dtype)), NAN);
  if (dtype_is_complex(a->shape.dtype)) nan = build_binary(b, OP_COMPLEX, nan, nan);
  factor = choose_by_matrix(b, valid, factor, nan);
  return nodes_of_one(b->arena, build_convert(b, factor, result_shape(draft, 0).dtype));
}

Nodes expand_triangular_solve(Builder *b, const Node *draft) {
  Node *a = widened(b, node_operand(draft, 0)), *x = widened(b, node_operand(draft, 1));
  int rank = node_rank(x);
  Transposition transposition = (Transposition)node_int(draft, ATTR_TRANSPOSE);
  static const char letters[] = {
      [TRANSPOSE_NONE] = 'N', [TRANSPOSE_PLAIN] = 'T', [TRANSPOSE_ADJOINT] = 'C'};
  TriangularJob job = {.rows = node_dim(x, rank - 1),
                       .columns = node_dim(x, rank - 2),
                       .side = node_int(draft, ATTR_LEFT_SIDE) ? 'R' : 'L',
                       .uplo = node_int(draft, ATTR_LOWER) ? 'U' : 'L',
                       .transpose = letters[transposition],
                       .diagonal = node_int(draft, ATTR_UNIT_DIAGONAL) ? 'U' : 'N'};
  x = build_triangular(b, ROUTINE_SOLVE, job, NODES(a, x), SHAPES(x->shape)).at[0];
  return nodes_of_one(b->arena, build_convert(b, x, result_shape(draft, 0).dtype));
}

Node *keep_triangle(Builder *b, Node *x, bool lower) {
  Shape positions = shape_as(x, DTYPE_S32);
  int rank = node_rank(x);
  Node *inside =
      build_compare(b, lower ? COMPARE_GE : COMPARE_LE, build_iota(b, positions, rank - 2),
                    build_iota(b, positions, rank - 1));
  return build_select(b, inside, x, build_full(b, x->shape, 0));
}

Node *choose_by_matrix(Builder *b, Node *condition, Node *if_true, Node *if_false) {
  Ints batch = ints_range(b->arena, 0, node_rank(condition));
  return build_select(b, build_broadcast(b, condition, if_true->shape.dims, batch), if_true,
                      if_false);
}
