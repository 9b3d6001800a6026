#include "generator.h"

enum { MOST_WORK_PER_ELEMENT = 64 }; // Of the largest array; it keeps -O0 quick.

static Dtype accumulator_for(Dtype dtype) {
  if (dtype_bits(dtype) >= 32 || one_in(3)) return dtype;
  return is_inexact(dtype) ? DTYPE_F32 : DTYPE_S32;
}

// Builds a sum of `depth` products of `x` with a new array. The draft has any further operands.
static Value contract(Maker *m, Value x, Ints y_dims, int64_t depth, Draft draft) {
  Dtype dtype = accumulator_for(dtype_in(x));
  Value y = summable(m, value_of(m, (Shape){dtype_in(x), y_dims}), dtype, depth, 2);
  x = summable(m, x, dtype, depth, 2);
  Nodes operands = NODES(x.node, y.node);
  EACH (more, draft.operands) PUSH(m->b.arena, &operands, *more);
  draft.operands = operands;
  Node *node = build(&m->b, draft);
  if (dtype != dtype_in(x))
    node =
        build_variant(&m->b, node, operands, (Attrs){0}, SHAPES({dtype, node->shape.dims})).at[0];
  double error = x.bound * y.error + y.bound * x.error + x.error * y.error;
  return summed(node, (Value){node, x.bound * y.bound, error, x.is_whole && y.is_whole}, depth);
}

Value make_dot(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  if (dtype_in(x) == DTYPE_PRED) return x;
  int rank = node_rank(x.node);
  Ints order = one_in(2) ? shuffled(arena, rank) : ints_range(arena, 0, rank);
  int summed_count = (int)min64(rank, ONE_OF(int, 1, 1, 1, 1, 2, 0));
  Ints batch = {order.at, one_in(2) ? (int)below(rank - summed_count + 1) : 0};
  Ints contracting = {order.at + rank - summed_count, summed_count};
  Ints dims = ints_pick(arena, dims_of(x), ints_join(arena, batch, contracting));
  int64_t depth = ints_product(ints_pick(arena, dims_of(x), contracting));
  int64_t rows = node_elements(x.node) / max64(depth, 1), work = node_elements(x.node);
  for (int more = ONE_OF(int, 1, 1, 1, 0, 2); more > 0; more--) {
    int64_t others = max64(max64(rows, ints_product(dims)), work / MOST_WORK_PER_ELEMENT);
    int64_t columns = any_extent(m, others);
    PUSH(arena, &dims, columns);
    rows *= columns;
    work *= columns;
  }
  Ints layout = one_in(2) ? shuffled(arena, dims.count) : ints_range(arena, 0, dims.count);
  Ints places = ints_inverse(arena, layout);
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = batch}, {ATTR_LHS_CONTRACTING, .ints = contracting},
                      {ATTR_RHS_BATCH, .ints = {places.at, batch.count}},
                      {ATTR_RHS_CONTRACTING, .ints = {places.at + batch.count, summed_count}});
  return contract(m, x, ints_pick(arena, dims, layout), depth, (Draft){OP_DOT, .attrs = attrs});
}

// Ragged in its rows, or in what it sums over.
Value make_ragged_dot(Maker *m, Value x) {
  if (node_rank(x.node) != 2 || dtype_in(x) == DTYPE_PRED) return x;
  bool is_summed = one_in(2);
  int32_t length = (int32_t)dims_of(x).at[is_summed], first = (int32_t)below(length + 1);
  Node *sizes =
      build_constant(&m->b, (Shape){DTYPE_S32, INTS(2)}, (int32_t[]){first, length - first});
  Ints dims = INTS(dims_of(x).at[1], between(1, 6), 2);
  Attrs attrs =
      ATTRS({ATTR_LHS_CONTRACTING, .ints = INTS(1)}, {ATTR_RHS_CONTRACTING, .ints = INTS(0)},
            {ATTR_LHS_RAGGED, .ints = INTS(is_summed)},
            {ATTR_RHS_GROUP, .ints = is_summed ? NO_INTS : INTS(2)});
  return contract(m, x, (Ints){dims.at, 3 - is_summed}, dims.at[0],
                  (Draft){OP_RAGGED_DOT, NODES(sizes), attrs});
}

// `kernel` lists the output features, the input features and the window.
static Value convolve(Maker *m, Value x, Ints input_axes, Ints kernel, Attrs attrs) {
  Arena *arena = m->b.arena;
  Ints kernel_axes = shuffled(arena, kernel.count);
  PUSH(arena, &attrs, (Attr){ATTR_INPUT_AXES, .ints = input_axes});
  PUSH(arena, &attrs, (Attr){ATTR_KERNEL_AXES, .ints = kernel_axes});
  PUSH(arena, &attrs,
       (Attr){ATTR_OUTPUT_AXES, .ints = one_in(2) ? shuffled(arena, kernel.count) : input_axes});
  int64_t depth = ints_product((Ints){kernel.at + 1, kernel.count - 1});
  return contract(m, x, ints_pick(arena, kernel, ints_inverse(arena, kernel_axes)), depth,
                  (Draft){OP_CONVOLUTION, .attrs = attrs});
}

Value make_convolution(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  int rank = node_rank(x.node);
  if (rank < 3 || !node_elements(x.node) || dtype_in(x) == DTYPE_PRED) return x;
  Ints axes = shuffled(arena, rank), dims = ints_pick(arena, dims_of(x), axes);
  bool of_features = !one_in(4);
  int64_t grouped = dims.at[of_features], groups = ONE_OF(int64_t, 1, 1, 2, 3, grouped);
  if (grouped % groups) groups = 1;
  Ints kernel = ints_between(arena, rank, 1, 3);
  kernel.at[1] = dims.at[1] / (of_features ? groups : 1);
  int64_t others = max64(node_elements(x.node) / dims.at[1] * groups, node_elements(x.node) / 4);
  kernel.at[0] = groups * max64(any_extent(m, others), 1);
  Attrs attrs = any_window(arena, rank - 2);
  PUSH(arena, &attrs,
       (Attr){of_features ? ATTR_FEATURE_GROUPS : ATTR_BATCH_GROUPS, .integer = groups});
  PUSH(arena, &attrs,
       (Attr){ATTR_WINDOW_REVERSAL, .ints = ints_between(arena, rank - 2, 0, one_in(4))});
  return convolve(m, x, axes, kernel, attrs);
}

// With enough channels for the engine's own methods. Winograd's halves whole numbers, exactly.
Value make_image_convolution(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  if (m->style->most_elements < 2000 || dtype_in(x) == DTYPE_PRED) return x;
  int64_t side = m->style->most_elements < 20000 ? 8 : 20, window = ONE_OF(int64_t, 3, 3, 1, 2, 5);
  Ints dims = ints_between(arena, 4, 1, side), kernel = ints_between(arena, 4, 14, 40);
  dims.at[0] = between(1, 3);
  dims.at[1] = kernel.at[1];
  kernel.at[2] = kernel.at[3] = window;
  Ints axes = one_in(3) ? INTS(0, 1, 2, 3) : INTS(0, 3, 1, 2), half = INTS(window / 2, window / 2);
  x = value_of(m, (Shape){dtype_in(x), ints_pick(arena, dims, ints_inverse(arena, axes))});
  Attrs same = ATTRS({ATTR_PAD_LOW, .ints = half}, {ATTR_PAD_HIGH, .ints = half});
  return convolve(m, whole(m, x, 7), axes, kernel, one_in(3) ? any_window(arena, 2) : same);
}

static Node *by_head(Maker *m, Node *x, Node *y, int64_t summed_axis) {
  return build(&m->b,
               (Draft){OP_DOT, NODES(x, y),
                       ATTRS({ATTR_LHS_BATCH, .ints = INTS(0)}, {ATTR_RHS_BATCH, .ints = INTS(0)},
                             {ATTR_LHS_CONTRACTING, .ints = INTS(2)},
                             {ATTR_RHS_CONTRACTING, .ints = INTS(summed_axis)})});
}

static Node *by_row(Maker *m, Op op, Node *x, Op reduction) {
  Node *rows = build_reduce(&m->b, reduction, x, INTS(2));
  return build_binary(&m->b, op, x, build_broadcast(&m->b, rows, x->shape.dims, INTS(0, 1)));
}

static Node *any_mask(Maker *m, Ints dims) {
  Builder *b = &m->b;
  Shape square = {DTYPE_S32, INTS(dims.at[1], dims.at[2])};
  if (one_in(3)) return value_of(m, (Shape){DTYPE_PRED, dims}).node;
  Node *rows = apply_number(m, OP_ADD, build_iota(b, square, 0), (double)ONE_OF(int, 0, 0, 9, -5));
  Node *seen =
      build_compare(b, one_in(4) ? COMPARE_LE : COMPARE_GE, rows, build_iota(b, square, 1));
  return build_broadcast(b, seen, dims, INTS(1, 2));
}

// The scores are exact, so only the softmax and the last sum round.
Value make_attention(Maker *m, Value x) {
  Dtype dtype = dtype_in(x) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
  int64_t heads = between(1, 3),
          side = (int64_t)sqrt((double)m->style->most_elements / (double)heads);
  int64_t rows = between(side / 2, side), keys = between(side / 2, side);
  int64_t depth = between(1, min64(side, 40));
  Value q = whole(m, value_of(m, (Shape){dtype, INTS(heads, rows, depth)}), 7);
  Value k = whole(m, value_of(m, (Shape){dtype, INTS(heads, keys, depth)}), 7);
  Value v = bounded(m, value_of(m, (Shape){dtype, INTS(heads, keys, depth)}), 7);
  Node *scores = apply_number(m, OP_MULTIPLY, by_head(m, q.node, k.node, 2), 1.0 / 32);
  if (!one_in(3))
    scores = build_select(&m->b, any_mask(m, scores->shape.dims), scores,
                          build_full(&m->b, scores->shape, -0x1p100));
  Node *weights = build_unary(&m->b, OP_EXP, by_row(m, OP_SUBTRACT, scores, OP_MAXIMUM));
  weights = by_row(m, OP_DIVIDE, weights, OP_ADD);
  return rounded((Value){by_head(m, weights, v.node, 1), v.bound, v.error}, 200);
}

Value make_fft(Maker *m, Value x) {
  int rank = node_rank(x.node), count = (int)between(1, min64(rank, 2));
  if (!rank || !node_elements(x.node)) return x;
  x = bounded(m, dtype_is_complex(dtype_in(x)) ? x : as_wide_float(m, x), 7);
  FftType type = !dtype_is_complex(dtype_in(x)) ? FFT_REAL_FORWARD
                 : one_in(2)                    ? FFT_INVERSE
                                                : FFT_FORWARD;
  Ints lengths = {dims_of(x).at + rank - count, count};
  Attrs attrs = ATTRS({ATTR_FFT_TYPE, .integer = type}, {ATTR_SIZES, .ints = lengths});
  Node *node = build(&m->b, (Draft){OP_FFT, NODES(x.node), attrs});
  double gain = 2 * (type == FFT_INVERSE ? 1 : (double)ints_product(lengths));
  if (type != FFT_REAL_FORWARD || !one_in(3))
    return rounded((Value){node, gain * x.bound, gain * x.error}, 32);
  attrs.at[0].integer = FFT_REAL_INVERSE;
  node = build(&m->b, (Draft){OP_FFT, NODES(node), attrs});
  return rounded((Value){node, x.bound, x.error}, 256);
}

// Symmetric, with a diagonal from 1 to 3 and other entries whose sum along a row is at most 1/2.
static Node *dominant_matrices(Maker *m, Shape shape) {
  Builder *b = &m->b;
  int rank = shape.dims.count;
  Ints swapped = ints_range(b->arena, 0, rank);
  swapped.at[rank - 1] = rank - 2;
  swapped.at[rank - 2] = rank - 1;
  Node *noise = whole(m, value_of(m, shape), 7).node;
  noise = build_binary(b, OP_ADD, noise, build_transpose(b, noise, swapped));
  noise =
      apply_number(m, OP_MULTIPLY, noise, exp2(-5 - ceil(log2((double)shape.dims.at[rank - 1]))));
  Shape positions = {DTYPE_S32, shape.dims};
  Node *rows = build_iota(b, positions, rank - 2);
  Node *is_diagonal = build_compare(b, COMPARE_EQ, rows, build_iota(b, positions, rank - 1));
  return build_select(b, is_diagonal, apply_number(m, OP_ADD, noise, 2), noise);
}

Value make_triangular(Maker *m, Value x) {
  int rank = node_rank(x.node);
  bool is_left = !one_in(2), is_lower = !one_in(2);
  if (rank < 2 || !node_elements(x.node)) return x;
  Ints dims = ints_copy(m->b.arena, dims_of(x));
  dims.at[rank - 1] = dims.at[rank - 2] = dims.at[rank - 1 - is_left];
  if (ints_product(dims) > m->style->most_elements) return x;
  x = bounded(m, as_wide_float(m, x), 7);
  Node *a = dominant_matrices(m, (Shape){dtype_in(x), dims});
  if (one_in(2))
    a = build(&m->b, (Draft){OP_CHOLESKY, NODES(a), ATTRS({ATTR_LOWER, .integer = is_lower})});
  bool is_unit = one_in(4), is_transposed = one_in(2);
  Attrs attrs =
      ATTRS({ATTR_LEFT_SIDE, .integer = is_left}, {ATTR_LOWER, .integer = is_lower},
            {ATTR_UNIT_DIAGONAL, .integer = is_unit}, {ATTR_TRANSPOSE, .integer = is_transposed});
  Node *solution = build(&m->b, (Draft){OP_TRIANGULAR_SOLVE, NODES(a, x.node), attrs});
  return rounded((Value){solution, 2 * x.bound, 2 * x.error}, 64);
}

// An epsilon of 1 keeps a variance near 0 from magnifying anything.
Value make_batch_norm(Maker *m, Value x) {
  if (!node_rank(x.node) || !node_elements(x.node)) return x;
  x = whole(m, as_wide_float(m, x), 7);
  int64_t axis = below(node_rank(x.node));
  Op op = one_in(2) ? OP_BATCH_NORM_TRAINING : OP_BATCH_NORM_INFERENCE;
  Nodes operands = NODES(x.node);
  while (operands.count < op_table[op].operand_count) {
    Node *more = whole(m, value_of(m, (Shape){dtype_in(x), INTS(dims_of(x).at[axis])}), 7).node;
    PUSH(m->b.arena, &operands, operands.count == 4 ? build_unary(&m->b, OP_ABS, more) : more);
  }
  Attrs attrs = ATTRS({ATTR_AXIS, .integer = axis}, {ATTR_EPSILON, .real = 1});
  return rounded((Value){build_values(&m->b, (Draft){op, operands, attrs}).at[0], 105}, 1000);
}

Value make_random_bits(Maker *m, Value x) {
  Node *state = value_of(m, (Shape){DTYPE_U64, INTS(2)}).node;
  Attrs attrs = ATTRS({ATTR_ALGORITHM, .integer = one_in(2) ? RNG_PHILOX : RNG_THREE_FRY});
  Shapes shapes = SHAPES(state->shape, {one_in(3) ? DTYPE_U64 : DTYPE_U32, dims_of(x)});
  return opaque(
      build_values(&m->b, (Draft){OP_RNG_BITS, NODES(state), attrs, .shapes = shapes}).at[1]);
}
