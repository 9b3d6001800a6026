// The factorisations that XLA itself provides, which JAX calls on a TPU. Their matrices are
// row-major; each becomes the LAPACK call that JAX makes on a CPU.
#include "passes/expand_families.h"

#include <math.h>
#include <string.h>

static Node *swap_last_axes(Builder *b, Node *x) {
  return build_move_axis(b, x, node_rank(x) - 1, node_rank(x) - 2);
}

static Ints batch_of(const Node *matrix) {
  return (Ints){matrix->shape.dims.at, node_rank(matrix) - 2};
}

static Node *matrix_operand(Builder *b, const Node *call, int operand_count, int result_count) {
  if (call->operands.count != operand_count || call->results.count != result_count ||
      node_rank(node_operand(call, 0)) < 2 ||
      !lapack_precision(working_dtype(node_operand(call, 0)->shape.dtype)))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "the custom call %s must take %d arrays, real or complex matrices first, and return %d",
            node_bytes(call, ATTR_NAME).at, operand_count, result_count);
  return node_operand(call, 0);
}

// The first operand and the first of `shapes` are the matrices. Narrow floats are computed in f32.
static Nodes call_lapack(Builder *b, const Node *call, const char *name, const char *config,
                         Shapes shapes) {
  Node *matrix = node_operand(call, 0);
  const char *target = arena_format(b->arena, "lapack_%c%s_ffi",
                                    lapack_precision(working_dtype(matrix->shape.dtype)), name);
  Draft draft = {OP_CUSTOM_CALL, .attrs = ATTRS({ATTR_NAME, .bytes = {target, strlen(target)}},
                                                {ATTR_CONFIG, .bytes = {config, strlen(config)}})};
  EACH (operand, call->operands)
    PUSH(b->arena, &draft.operands,
         build_convert(b, *operand, working_dtype((*operand)->shape.dtype)));
  EACH (shape, shapes)
    PUSH(b->arena, &draft.shapes, (Shape){working_dtype(shape->dtype), shape->dims});
  Node *columns = swap_last_axes(b, draft.operands.at[0]);
  draft.operands.at[0] = build_reshape(b, columns, matrix->shape.dims);
  Nodes values = nodes_copy(b->arena, build_values(b, draft));
  values.at[0] = swap_last_axes(b, build_reshape(b, values.at[0], columns->shape.dims));
  for (int i = 0; i < values.count; i++)
    values.at[i] = build_convert(b, values.at[i], shapes.at[i].dtype);
  return values;
}

Nodes expand_qr(Builder *b, const Node *call) {
  matrix_operand(b, call, 1, 2);
  return call_lapack(b, call, "geqrf", "{}", nodes_shapes(b->arena, call->results));
}

Nodes expand_householder_product(Builder *b, const Node *call) {
  bool is_complex = dtype_is_complex(matrix_operand(b, call, 2, 1)->shape.dtype);
  return call_lapack(b, call, is_complex ? "ungqr" : "orgqr", "{}", SHAPES(result_shape(call, 0)));
}

// The configuration is "lower,sort,iterations,tolerance". Sorted eigenvalues are always right.
Nodes expand_eigh(Builder *b, const Node *call) {
  Shape info = {DTYPE_S32, batch_of(matrix_operand(b, call, 1, 2))};
  bool lower = node_bytes(call, ATTR_CONFIG).at[0] != '0';
  const char *config =
      arena_format(b->arena, "{mode = %d : ui8, uplo = %d : ui8}", 'V', lower ? 'L' : 'U');
  Shapes shapes = SHAPES(result_shape(call, 0), result_shape(call, 1), info);
  Nodes values = call_lapack(b, call, dtype_is_complex(shapes.at[0].dtype) ? "heevd" : "syevd",
                             config, shapes);
  Node *converged = build_compare_int(b, COMPARE_EQ, values.at[--values.count], 0);
  EACH (value, values)
    *value = choose_by_matrix(b, converged, *value, build_full(b, (*value)->shape, NAN));
  return values;
}

// Exchanges entries i and pivots[i] of each row of `order`.
static Node *apply_pivot(Builder *b, Node *order, Node *pivots, Node *i) {
  int last = node_rank(order) - 1;
  Ints dims = order->shape.dims;
  Node *here = build_broadcast(b, i, dims, NO_INTS), *positions = build_iota(b, order->shape, last);
  Node *there = build_take(b, pivots, here, last);
  Node *from = build_select(b, build_compare(b, COMPARE_EQ, positions, there), here, positions);
  from = build_select(b, build_compare(b, COMPARE_EQ, positions, here), there, from);
  return build_take(b, order, from, last);
}

static Node *pivots_to_permutation(Builder *b, Node *pivots, int64_t rows) {
  int last = node_rank(pivots) - 1;
  Shape shape = {DTYPE_S32, dims_with(b, pivots->shape.dims, last, rows)};
  Nodes state = NODES(build_full_int(b, (Shape){DTYPE_S32}, 0), build_iota(b, shape, last), pivots);
  if (node_elements(pivots) == 0) return state.at[1];
  Builder test = builder_begin_region(b, "has_pivot"), body = builder_begin_region(b, "pivot");
  Node *count = build_parameters_like(&test, state).at[0];
  Node *goes_on = build_compare_int(&test, COMPARE_LT, count, node_dim(pivots, last));
  Node **carried = build_parameters_like(&body, state).at;
  Nodes next = NODES(build_with_int(&body, OP_ADD, carried[0], 1),
                     apply_pivot(&body, carried[1], carried[2], carried[0]), carried[2]);
  Functions regions = FUNCTIONS(builder_finish(&test, NODES(goes_on)), builder_finish(&body, next));
  return build_values(b, (Draft){OP_WHILE, state, .regions = regions}).at[1];
}

Nodes expand_lu(Builder *b, const Node *call) {
  Node *matrix = matrix_operand(b, call, 1, 3);
  Shape info = {DTYPE_S32, batch_of(matrix)};
  Nodes values = call_lapack(b, call, "getrf", "{}",
                             SHAPES(result_shape(call, 0), result_shape(call, 1), info));
  values.at[1] = build_with_int(b, OP_SUBTRACT, values.at[1], 1); // LAPACK counts from 1.
  values.at[2] = pivots_to_permutation(b, values.at[1], node_dim(matrix, node_rank(matrix) - 2));
  return values;
}
