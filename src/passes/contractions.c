#include "passes/contractions.h"
#include "passes/convolutions.h"
#include "passes/products.h"
#include "passes/rebuild.h"
#include "routines/contraction/job.h"

enum {
  // Up to these sizes a kernel unrolls the sum and does better than a microkernel's tile.
  SHALLOW_DEPTH = 2,
  TINY_MATRIX = 16,
  // A vector times a matrix up to this size is a kernel, which a small loop can take in.
  SMALL_MATRIX = 4096,
  LEAST_WIDTH = 32,
  // The engine needs a copy of an operand whose batch is innermost, which pays past this many rows
  // and columns.
  BATCH_LAST_SIDE = 32,
};

static Dtype dtype_at(const Node *node, int index) {
  return node_operand(node, index)->shape.dtype;
}
static bool is_byte(Dtype dtype) { return dtype == DTYPE_S8 || dtype == DTYPE_U8; }
static bool is_half(Dtype dtype) { return dtype == DTYPE_BF16 || dtype == DTYPE_F16; }

// The same contraction of other operands, to another type.
static Node *build_again(Builder *b, const Node *draft, Node *left, Node *right, Dtype dtype) {
  return build(b, (Draft){draft->op, NODES(left, right), draft->attrs,
                          .shapes = SHAPES({dtype, draft->shape.dims})});
}

// Types

// (a + bi)(c + di) in four real products: three would lose accuracy.
static Node *build_from_parts(Builder *b, const Node *draft, Dtype dtype) {
  Node *parts[2][2], *products[2][2];
  for (int i = 0; i < 2; i++) {
    Node *operand = build_convert(b, node_operand(draft, i), dtype);
    parts[i][0] = build_unary(b, OP_REAL, operand);
    parts[i][1] = build_unary(b, OP_IMAG, operand);
  }
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      products[i][j] = build_again(b, draft, parts[0][i], parts[1][j], dtype_real(dtype));
  Node *real = build_binary(b, OP_SUBTRACT, products[0][0], products[1][1]);
  Node *imaginary = build_binary(b, OP_ADD, products[0][1], products[1][0]);
  return build_convert(b, build_binary(b, OP_COMPLEX, real, imaginary), draft->shape.dtype);
}

// The type in which terms are summed. Integers wrap, so their signs do not matter.
static Dtype sum_dtype(const Node *draft) {
  Dtype result = draft->shape.dtype;
  for (int i = 0; i < 2; i++)
    if (dtype_is_complex(dtype_at(draft, i)))
      return result == DTYPE_C64 && dtype_at(draft, i) == DTYPE_C64 ? DTYPE_C64 : DTYPE_C128;
  if (dtype_is_complex(result)) return result;
  if (!dtype_is_float(result)) return dtype_bits(result) == 64 ? DTYPE_S64 : DTYPE_S32;
  bool is_wide =
      result == DTYPE_F64 || dtype_at(draft, 0) == DTYPE_F64 || dtype_at(draft, 1) == DTYPE_F64;
  return is_wide ? DTYPE_F64 : DTYPE_F32;
}

static bool engine_reads(Dtype dtype, Dtype sums) {
  return dtype == sums || (sums == DTYPE_F32 && is_half(dtype)) ||
         (dtype_bits(sums) == 32 && is_byte(dtype));
}

static bool converts_exactly(Dtype from, Dtype to) {
  if (is_half(from)) return to == DTYPE_F32;
  if (!is_byte(from)) return false;
  if (dtype_is_float(to)) return is_half(to) || to == DTYPE_F32;
  return dtype_bits(to) > 8 && (from == DTYPE_U8 || dtype_kind(to) == KIND_SIGNED);
}

// The operand in the narrowest type that the engine reads for such sums.
static Node *engine_operand(Builder *b, Node *x, Dtype result, Dtype sums) {
  Dtype dtype = x->shape.dtype;
  bool changes_kind = dtype_is_float(dtype) != dtype_is_float(result) || result == DTYPE_PRED;
  if (changes_kind && !(dtype_is_float(result) && converts_exactly(dtype, result)))
    x = build_convert(b, x, result);
  while (x->op == OP_CONVERT && converts_exactly(dtype_at(x, 0), x->shape.dtype) &&
         engine_reads(dtype_at(x, 0), sums))
    x = node_operand(x, 0);
  dtype = x->shape.dtype;
  if (engine_reads(dtype, sums)) return x;
  if (dtype_bits(dtype) > 8 || dtype_bits(sums) == 64) return build_convert(b, x, sums);
  return build_convert(b, x, dtype_is_float(dtype) ? DTYPE_BF16 : DTYPE_S8);
}

// The contraction on types that the engine has, or NULL if they are so already.
static Node *retype(Builder *b, const Node *draft) {
  Dtype result = draft->shape.dtype, sums = sum_dtype(draft);
  Dtype written = sums == DTYPE_F32 && is_half(result) ? result : sums;
  Node *left = engine_operand(b, node_operand(draft, 0), result, sums);
  Node *right = engine_operand(b, node_operand(draft, 1), result, sums);
  if (written == result && left == node_operand(draft, 0) && right == node_operand(draft, 1))
    return NULL;
  return build_convert(b, build_again(b, draft, left, right, written), result);
}

// Dots

// Whether the elements are in memory anyway, where the engine can read them through strides.
static bool is_stored(const Node *x) {
  while (x->op == OP_RESHAPE || x->op == OP_TRANSPOSE || x->op == OP_SLICE || x->op == OP_REVERSE ||
         x->op == OP_BROADCAST ||
         (x->op == OP_CONVERT && converts_exactly(dtype_at(x, 0), x->shape.dtype)))
    x = node_operand(x, 0);
  return !op_has(x->op, TRAIT_ELEMENTWISE | TRAIT_MOVES) && x->op != OP_IOTA;
}

static int64_t size_of(const Builder *b, const Node *x, Ints axes) {
  return ints_product(ints_pick(b->arena, x->shape.dims, axes));
}

static bool is_small_and_wide(const Node *matrix) {
  return node_elements(matrix) <= SMALL_MATRIX && node_rank(matrix) == 2 &&
         matrix->shape.dims.at[1] >= LEAST_WIDTH && matrix->op != OP_TRANSPOSE;
}

static bool dot_suits_kernel(const Node *draft) {
  Node *left = node_operand(draft, 0), *right = node_operand(draft, 1);
  DotExtents sizes = dot_extents(draft);
  int64_t batch = sizes.batch, depth = sizes.depth, rows = sizes.rows, columns = sizes.columns;
  if (depth <= SHALLOW_DEPTH || (rows == 1 && columns == 1)) return true;
  if ((double)rows * (double)columns * (double)depth * (double)batch <= TINY_PRODUCTS) return true;
  if (depth * min64(rows, columns) <= TINY_MATRIX && max64(rows, columns) <= TINY_MATRIX)
    return true;
  if (depth * columns <= TINY_MATRIX) return true;
  if (batch == 1 && min64(rows, columns) == 1 && is_small_and_wide(rows == 1 ? right : left))
    return true;
  if (dot_ends_in_batch(draft) && batch >= LEAST_LANES && min64(rows, columns) <= BATCH_LAST_SIDE)
    return true;
  // The engine would read a computed matrix, or a complex one's parts, from a copy.
  if (dtype_is_complex(draft->shape.dtype)) return rows == 1 || columns == 1;
  return (rows == 1 && !is_stored(right)) || (columns == 1 && !is_stored(left));
}

// A dot of arrays of [batch, free, depth], if any of these has more axes than the engine takes.
static Node *flatten_dot(Builder *b, const Node *draft) {
  DotAxes axes = dot_axes(b->arena, draft);
  int most = (int)max64(max64(axes.batch[0].count, axes.summed[0].count),
                        max64(axes.free[0].count, axes.free[1].count));
  if (most <= MOST_AXES) return NULL;
  Node *flat[2];
  for (int i = 0; i < 2; i++) {
    Node *x = node_operand(draft, i);
    Ints order =
        ints_join(b->arena, axes.batch[i], ints_join(b->arena, axes.free[i], axes.summed[i]));
    flat[i] = build_reshape(b, build_transpose(b, x, order),
                            INTS(size_of(b, x, axes.batch[i]), size_of(b, x, axes.free[i]),
                                 size_of(b, x, axes.summed[i])));
  }
  const int64_t *left = flat[0]->shape.dims.at, *right = flat[1]->shape.dims.at;
  Node *dot =
      build(b, (Draft){OP_DOT, NODES(flat[0], flat[1]),
                       ATTRS({ATTR_LHS_BATCH, .ints = INTS(0)}, {ATTR_RHS_BATCH, .ints = INTS(0)},
                             {ATTR_LHS_CONTRACTING, .ints = INTS(2)},
                             {ATTR_RHS_CONTRACTING, .ints = INTS(2)}),
                       .shapes = SHAPES({draft->shape.dtype, INTS(left[0], left[1], right[1])})});
  return build_reshape(b, dot, draft->shape.dims);
}

// The axis along which `x` is likely to be adjacent in memory, or -1.
static int innermost_axis(const Node *x) {
  if (x->op == OP_BROADCAST) return -1;
  if (x->op == OP_SLICE) return innermost_axis(node_operand(x, 0));
  if (x->op == OP_TRANSPOSE)
    return ints_find(node_ints(x, ATTR_AXES), innermost_axis(node_operand(x, 0)));
  return last_long_axis(x->shape.dims);
}

// The long summed axes of operand `side`, in the order that the larger operand has them.
static Ints summed_as_in_larger(Arena *arena, const Node *dot, DotAxes axes, int side) {
  int larger = node_elements(node_operand(dot, 1)) > node_elements(node_operand(dot, 0));
  Ints dims = node_operand(dot, larger)->shape.dims, summed = {0};
  for (int axis = 0; axis < dims.count; axis++) {
    int place = ints_find(axes.summed[larger], axis);
    if (place >= 0 && dims.at[axis] > 1) PUSH(arena, &summed, axes.summed[side].at[place]);
  }
  return summed;
}

// The engine would gather an operand's elements one by one if its summed axes were in another order
// than the larger operand's, or if a batch axis were innermost. It then gets a copy.
static Node *in_engine_order(Builder *b, const Node *dot, int side) {
  Arena *arena = b->arena;
  Node *x = node_operand(dot, side);
  DotAxes axes = dot_axes(arena, dot);
  Ints batch = axes.batch[side], last = summed_as_in_larger(arena, dot, axes, side);
  if (ints_ascend(last) || x->op == OP_TRANSPOSE || x->op == OP_BROADCAST) last = NO_INTS;
  if (!last.count && !ints_contain(batch, innermost_axis(x))) return x;
  Ints rest = ints_complement(arena, ints_join(arena, batch, last), node_rank(x));
  return build_held_in_order(b, x, ints_join(arena, ints_join(arena, batch, rest), last));
}

static Node *dot_for_engine(Builder *b, const Node *draft) {
  Node *flat = flatten_dot(b, draft);
  if (flat || !builder_runs(b, PASS_LAYOUT)) return flat;
  Node *left = in_engine_order(b, draft, 0), *right = in_engine_order(b, draft, 1);
  if (left == node_operand(draft, 0) && right == node_operand(draft, 1)) return NULL;
  Draft dot = {OP_DOT, NODES(left, right), draft->attrs, .shapes = SHAPES(draft->shape)};
  return build_final(b, dot).at[0];
}

static Node *rewrite(Builder *b, const Node *draft) {
  bool is_dot = draft->op == OP_DOT;
  Dtype sums = sum_dtype(draft);
  Node *better = dtype_is_complex(sums) ? NULL : retype(b, draft);
  if (!better && !is_dot && builder_runs(b, PASS_LAYOUT))
    better = convolution_widen(b, draft, sums);
  if (better) return better;
  if (sums == DTYPE_S64 || (is_dot ? dot_suits_kernel : convolution_suits_kernel)(draft))
    return (is_dot ? build_dot_products : build_convolution_products)(b, draft, sums);
  if (dtype_is_complex(sums)) return build_from_parts(b, draft, sums);
  return (is_dot ? dot_for_engine : convolution_for_engine)(b, draft);
}

bool contractions_rewrite(Builder *b, const Node *draft, Nodes *values) {
  Node *value = draft->op == OP_DOT || draft->op == OP_CONVOLUTION ? rewrite(b, draft) : NULL;
  if (value) *values = value->results;
  return value;
}
