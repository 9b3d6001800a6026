// Activations, normalisations, attention and embedding. Floats narrower than f32 are computed in
// f32 and rounded once.
#include "builder/operation.h"

#include <math.h>

static Node *narrow(const Use *use, Node *wide) {
  return build_convert(use->b, wide, operand(use, 0)->shape.dtype);
}

Node *apply_relu(const Use *use) { return with_number(use->b, OP_MAXIMUM, operand(use, 0), 0); }

// erfc keeps the digits that 1 + erf would lose for negative x.
Node *apply_gelu(const Use *use) {
  Builder *b = use->b;
  Node *x = widen(use, operand(use, 0));
  Node *tail = build_unary(b, OP_ERFC, with_number(b, OP_MULTIPLY, x, -M_SQRT1_2));
  return narrow(use, build_binary(b, OP_MULTIPLY, with_number(b, OP_MULTIPLY, x, 0.5), tail));
}

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
Node *apply_gelu_tanh(const Use *use) {
  Builder *b = use->b;
  Node *x = widen(use, operand(use, 0));
  Node *cube = build_binary(b, OP_MULTIPLY, build_binary(b, OP_MULTIPLY, x, x), x);
  Node *inner = build_binary(b, OP_ADD, x, with_number(b, OP_MULTIPLY, cube, 0.044715));
  Node *curve = build_unary(b, OP_TANH, with_number(b, OP_MULTIPLY, inner, sqrt(M_2_PI)));
  Node *gate = with_number(b, OP_MULTIPLY, with_number(b, OP_ADD, curve, 1), 0.5);
  return narrow(use, build_binary(b, OP_MULTIPLY, x, gate));
}

Node *apply_swish(const Use *use) {
  Node *x = widen(use, operand(use, 0));
  return narrow(use, build_binary(use->b, OP_MULTIPLY, x, build_unary(use->b, OP_LOGISTIC, x)));
}

// op(x, reduced), where `reduced` lacks `axes`.
static Node *with_reduced(Builder *b, Op op, Node *x, Node *reduced, Ints axes) {
  Ints kept = ints_complement(b->arena, axes, node_rank(x));
  return build_binary(b, op, x, build_broadcast(b, reduced, x->shape.dims, kept));
}

static Node *below_maximum(Builder *b, Node *x, Ints axes) {
  return with_reduced(b, OP_SUBTRACT, x, build_reduce(b, OP_MAXIMUM, x, axes), axes);
}

static Node *softmax(Builder *b, Node *x, Ints axes) {
  Node *weights = build_unary(b, OP_EXP, below_maximum(b, x, axes));
  return with_reduced(b, OP_DIVIDE, weights, build_reduce(b, OP_ADD, weights, axes), axes);
}

Node *apply_softmax(const Use *use) {
  return narrow(use, softmax(use->b, widen(use, operand(use, 0)), asked_axes(use, INTS(-1))));
}

Node *apply_log_softmax(const Use *use) {
  Builder *b = use->b;
  Ints axes = asked_axes(use, INTS(-1));
  Node *x = below_maximum(b, widen(use, operand(use, 0)), axes);
  Node *sum = build_reduce(b, OP_ADD, build_unary(b, OP_EXP, x), axes);
  return narrow(use, with_reduced(b, OP_SUBTRACT, x, build_unary(b, OP_LOG, sum), axes));
}

// A further operand, in the type and the dimensions of `x`.
static Node *beside(const Use *use, int index, const Node *x) {
  Node *converted = build_convert(use->b, widen(use, operand(use, index)), x->shape.dtype);
  return stretch(use, converted, x->shape.dims);
}

// Divides by the root of the mean square, then applies the scale and the offset.
static Node *normalise(const Use *use, Node *x, Ints axes) {
  Builder *b = use->b;
  Node *power = mean_over(b, build_binary(b, OP_MULTIPLY, x, x), axes);
  Node *factor = build_unary(b, OP_RSQRT, with_number(b, OP_ADD, power, use->asked->epsilon));
  x = with_reduced(b, OP_MULTIPLY, x, factor, axes);
  if (use->operands.count > 1) x = build_binary(b, OP_MULTIPLY, x, beside(use, 1, x));
  if (use->operands.count > 2) x = build_binary(b, OP_ADD, x, beside(use, 2, x));
  return narrow(use, x);
}

Node *apply_rms_norm(const Use *use) {
  return normalise(use, widen(use, operand(use, 0)), asked_axes(use, INTS(-1)));
}

Node *apply_layer_norm(const Use *use) {
  Node *x = widen(use, operand(use, 0));
  Ints axes = asked_axes(use, INTS(-1));
  return normalise(use, with_reduced(use->b, OP_SUBTRACT, x, mean_over(use->b, x, axes), axes),
                   axes);
}

Node *apply_batch_norm(const Use *use) {
  Ints axes = asked_axes(use, INTS(-1));
  if (axes.count != 1) misuse(use, "expected one axis of features, found %d", axes.count);
  if (use->operands.count == 4) misuse(use, "expected a variance with the mean");
  Nodes wide = {0};
  EACH (x, use->operands) PUSH(use->arena, &wide, widen(use, *x));
  Op op = wide.count == 3 ? OP_BATCH_NORM_TRAINING : OP_BATCH_NORM_INFERENCE;
  Attrs attrs =
      ATTRS({ATTR_AXIS, .integer = axes.at[0]}, {ATTR_EPSILON, .real = use->asked->epsilon});
  return narrow(use, build_values(use->b, (Draft){op, wide, attrs}).at[0]);
}

static int64_t from_end(const Node *x, int back) { return x->shape.dims.at[node_rank(x) - back]; }

static Ints leading_dims(const Node *x, int count) { return (Ints){x->shape.dims.at, count, 0}; }

// How many of the query's heads share each of the key's.
static int64_t check_attention(const Use *use) {
  const Node *q = operand(use, 0), *k = operand(use, 1), *v = operand(use, 2);
  expect_same_dtype(use, q, k);
  expect_same_dtype(use, q, v);
  int rank = node_rank(q), outer = (int)max64(rank - 3, 0);
  bool fits = rank >= 2 && node_rank(k) == rank && node_rank(v) == rank &&
              from_end(q, 1) == from_end(k, 1) &&
              ints_equal(leading_dims(k, rank - 1), leading_dims(v, rank - 1)) &&
              ints_equal(leading_dims(q, outer), leading_dims(k, outer));
  if (fits && (rank == 2 || from_end(q, 3) == from_end(k, 3))) return 1;
  if (fits && from_end(k, 3) && from_end(q, 3) % from_end(k, 3) == 0)
    return from_end(q, 3) / from_end(k, 3);
  misuse(use, "expected [..,heads,T,d], [..,heads,S,d] and [..,heads,S,e], found %s, %s and %s",
         shape_of(use, q), shape_of(use, k), shape_of(use, v));
}

// Sums over the last axis of `x` and axis `summed` of `y`, for each of the heads of `y`.
static Node *by_head(Builder *b, Node *x, Node *y, int64_t summed, Dtype dtype) {
  Ints batch = ints_range(b->arena, 0, node_rank(y) - 2);
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = batch}, {ATTR_RHS_BATCH, .ints = batch},
                      {ATTR_LHS_CONTRACTING, .ints = INTS(node_rank(x) - 1)},
                      {ATTR_RHS_CONTRACTING, .ints = INTS(summed)});
  return build_typed(b, (Draft){OP_DOT, NODES(x, y), attrs}, dtype);
}

// `dims` are those of the scores before their heads were grouped. A hidden score is very low but
// finite, so that a row with nothing to see gives an average and not NaN.
static Node *mask_scores(const Use *use, Node *scores, Ints dims) {
  Builder *b = use->b;
  Node *mask = use->operands.count > 3 ? operand(use, 3) : NULL;
  if (mask && mask->shape.dtype != DTYPE_PRED) {
    Node *bias = stretch(use, build_convert(b, widen(use, mask), scores->shape.dtype), dims);
    scores = build_binary(b, OP_ADD, scores, build_reshape(b, bias, scores->shape.dims));
    mask = NULL;
  }
  if (mask) mask = stretch(use, mask, dims);
  if (use->asked->causal) {
    Shape square = {DTYPE_S32, {dims.at + dims.count - 2, 2, 0}};
    Node *rows = build_iota(b, square, 0);
    Node *lower = stretch(use, build_compare(b, COMPARE_GE, rows, build_iota(b, square, 1)), dims);
    mask = mask ? build_binary(b, OP_AND, mask, lower) : lower;
  }
  if (!mask) return scores;
  Node *hidden = build_full(b, scores->shape, -dtype_largest(scores->shape.dtype) / 2);
  return build_select(b, build_reshape(b, mask, scores->shape.dims), scores, hidden);
}

Node *apply_attention(const Use *use) {
  Builder *b = use->b;
  Arena *arena = use->arena;
  int64_t group = check_attention(use);
  Node *q = operand(use, 0), *k = operand(use, 1), *v = operand(use, 2);
  Dtype dtype = q->shape.dtype;
  if (!dtype_is_float(dtype)) misuse(use, "expected floats, found %s", shape_of(use, q));
  int rank = node_rank(q);
  Ints rows = leading_dims(q, rank - 1);
  int64_t depth = from_end(q, 1);
  if (group != 1)
    q = build_reshape(
        b, q, ints_join(arena, leading_dims(k, rank - 2), INTS(group, from_end(q, 2), depth)));
  Node *scores = by_head(b, q, k, rank - 1, dtype == DTYPE_F64 ? dtype : DTYPE_F32);
  double scale = use->asked->scale != 0 ? use->asked->scale : 1 / sqrt((double)max64(depth, 1));
  scores = with_number(b, OP_MULTIPLY, scores, scale);
  scores = mask_scores(use, scores, ints_join(arena, rows, INTS(from_end(k, 2))));
  Node *weights = narrow(use, softmax(b, scores, INTS(node_rank(scores) - 1)));
  return build_reshape(b, by_head(b, weights, v, rank - 2, dtype),
                       ints_join(arena, rows, INTS(from_end(v, 1))));
}

Node *apply_embedding(const Use *use) {
  Builder *b = use->b;
  Node *table = operand(use, 0), *ids = operand(use, 1);
  if (!node_rank(table) || !table->shape.dims.at[0] || !dtype_is_integer(ids->shape.dtype))
    misuse(use, "expected a table with rows, and integers, found %s and %s", shape_of(use, table),
           shape_of(use, ids));
  int rank = node_rank(ids);
  Ints sizes = ints_copy(use->arena, table->shape.dims);
  sizes.at[0] = 1;
  Attrs attrs =
      ATTRS({ATTR_WINDOW_AXES, .ints = ints_range(use->arena, rank, rank + sizes.count - 1)},
            {ATTR_COLLAPSED_AXES, .ints = INTS(0)}, {ATTR_INDEX_MAP, .ints = INTS(0)},
            {ATTR_INDEX_VECTOR_AXIS, .integer = rank}, {ATTR_SIZES, .ints = sizes});
  Node *rows = build(b, (Draft){OP_GATHER, NODES(table, ids), attrs});
  // As an unsigned number, a negative id is too large.
  int64_t count = table->shape.dims.at[0];
  bool is_wide = dtype_bits(ids->shape.dtype) == 64 || count > INT32_MAX;
  Node *id = build_convert(b, ids, is_wide ? DTYPE_U64 : DTYPE_U32);
  Node *is_row = build_compare(b, COMPARE_LT, id, build_full_int(b, id->shape, count));
  is_row = build_broadcast(b, is_row, rows->shape.dims, ints_range(use->arena, 0, rank));
  double missing = dtype_is_float(dtype_real(table->shape.dtype)) ? NAN : 0;
  return build_select(b, is_row, rows, build_full(b, rows->shape, missing));
}
