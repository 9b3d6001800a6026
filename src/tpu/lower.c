// The matrix unit multiplies bf16 and accumulates in f32. A wider operand is split into a sum of
// bf16 parts, and each pass multiplies one part of each operand.
#include "tpu/lower.h"

#include "graph/builder.h"
#include "passes/pipeline.h"
#include "tpu/products.h"

#include <string.h>

enum { MOST_PARTS = 3 };

static bool holds_dtype(Nodes nodes, Dtype dtype) {
  EACH (node, nodes)
    if ((*node)->shape.dtype == dtype) return true;
  return false;
}

static void check_node(Arena *arena, const Chip *chip, const Node *node) {
  if (!tpu_has_dtype(node->shape.dtype))
    fail_at(arena, node->source, SY_UNIMPLEMENTED, "%s does not support the type %s", chip->kind,
            dtype_name(node->shape.dtype));
  // Wide types are rewritten into 32-bit parts, which these ops do not allow.
  bool needs_whole = node->op == OP_BITCAST || node->op == OP_CUSTOM_CALL;
  Dtype wide = node->op == OP_ALL_REDUCE ? DTYPE_C64 : needs_whole ? DTYPE_F64 : DTYPE_COUNT;
  if (holds_dtype(node->operands, wide))
    fail_node(arena, node, SY_UNIMPLEMENTED, "%s does not support this op on %s", chip->kind,
              dtype_name(wide));
}

static void check_function(Arena *arena, const Chip *chip, Table *seen, const Function *function) {
  if (!table_add_address(arena, seen, function)) return;
  EACH (node, function->nodes) {
    check_node(arena, chip, *node);
    EACH (region, (*node)->regions) check_function(arena, chip, seen, *region);
  }
}

void tpu_check(const Module *module, const Chip *chip) {
  check_function(module->arena, chip, &(Table){0}, module->entry);
}

static bool is_wider_than_bf16(Dtype dtype) {
  return dtype == DTYPE_F16 || dtype == DTYPE_F32 || dtype == DTYPE_C64;
}

static int part_count(const Node *product, int operand) {
  Ints precisions = node_ints(product, ATTR_PRECISION);
  if (operand >= precisions.count ||
      !is_wider_than_bf16(node_operand(product, operand)->shape.dtype))
    return 1;
  return 1 + (int)precisions.at[operand];
}

static bool has_pass(const Node *product, int lhs_part, int rhs_part) {
  int lhs = part_count(product, 0), rhs = part_count(product, 1);
  return lhs_part < lhs && rhs_part < rhs && lhs_part + rhs_part < max64(lhs, rhs);
}

int matrix_passes(const Node *product) {
  int passes = 0;
  for (int i = 0; i < MOST_PARTS; i++)
    for (int j = 0; j < MOST_PARTS; j++) passes += has_pass(product, i, j);
  return passes;
}

// An infinity or NaN takes part only in the pass of the two leading parts. In any other it would
// meet a zero, or a remainder of the other sign, and make a NaN.
typedef struct {
  Node *leading, *finite[MOST_PARTS];
} Parts;

static Parts split(Builder *b, Node *x, int count, bool is_only_pass) {
  if (is_only_pass) return (Parts){build_convert(b, x, DTYPE_BF16)};
  x = build_convert(b, x, DTYPE_F32);
  Node *is_finite = build_unary(b, OP_IS_FINITE, x);
  Node *rest = build_select(b, is_finite, x, build_full(b, x->shape, 0));
  // Nor may the largest numbers round up to infinity.
  double largest = dtype_largest(DTYPE_BF16);
  Node *bounded = build(b, (Draft){OP_CLAMP, NODES(build_full(b, x->shape, -largest), rest,
                                                   build_full(b, x->shape, largest))});
  Parts parts = {build_convert(b, build_select(b, is_finite, bounded, x), DTYPE_BF16),
                 {build_convert(b, bounded, DTYPE_BF16)}};
  for (int i = 1; i < count; i++) {
    rest = build_binary(b, OP_SUBTRACT, rest, build_convert(b, parts.finite[i - 1], DTYPE_F32));
    parts.finite[i] = build_convert(b, rest, DTYPE_BF16);
  }
  return parts;
}

static Node *build_pass(Builder *b, const Node *product, Node *lhs, Node *rhs) {
  Nodes operands = nodes_copy(b->arena, product->operands);
  operands.at[0] = lhs;
  operands.at[1] = rhs;
  Shapes shapes = SHAPES({DTYPE_F32, product->results.at[0]->shape.dims});
  return build_variant(b, product, operands, (Attrs){0}, shapes).at[0];
}

// Adds the smallest terms first.
static Node *real_product(Builder *b, const Node *product, Node *lhs, Node *rhs) {
  bool is_only_pass = matrix_passes(product) == 1;
  Parts left = split(b, lhs, part_count(product, 0), is_only_pass);
  Parts right = split(b, rhs, part_count(product, 1), is_only_pass);
  Node *sum = NULL;
  for (int order = MOST_PARTS - 1; order >= 0; order--)
    for (int i = 0; i <= order; i++) {
      if (!has_pass(product, i, order - i)) continue;
      Node *term = order ? build_pass(b, product, left.finite[i], right.finite[order - i])
                         : build_pass(b, product, left.leading, right.leading);
      sum = sum ? build_binary(b, OP_ADD, sum, term) : term;
    }
  return sum;
}

static Node *complex_product(Builder *b, const Node *product, Node *lhs, Node *rhs) {
  Node *terms[2][2];
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      terms[i][j] = real_product(b, product, build_unary(b, i ? OP_IMAG : OP_REAL, lhs),
                                 build_unary(b, j ? OP_IMAG : OP_REAL, rhs));
  return build_binary(b, OP_COMPLEX, build_binary(b, OP_SUBTRACT, terms[0][0], terms[1][1]),
                      build_binary(b, OP_ADD, terms[0][1], terms[1][0]));
}

static bool is_narrow_inexact(Dtype dtype) {
  return dtype_is_float(dtype_real(dtype)) && dtype_bits(dtype_real(dtype)) <= 32;
}

// The compiler multiplies these on the vector unit, in f32; one of JAX's own tests relies on it.
static bool is_batch_of_vectors(const Node *product) {
  if (product->op != OP_DOT) return false;
  Product sizes = dot_sizes(product);
  return sizes.batch > 1 && (sizes.m == 1 || sizes.n == 1);
}

static bool lower_node(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op == OP_CUSTOM_CALL && !strcmp(node_bytes(draft, ATTR_NAME).at, "tpu_custom_call"))
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED,
            "a virtual TPU cannot run a compiled Pallas kernel (tpu_custom_call); pass "
            "interpret=True to pallas_call");
  if (!op_is_product(draft->op) || is_batch_of_vectors(draft)) return false;
  Node *lhs = node_operand(draft, 0), *rhs = node_operand(draft, 1);
  Dtype left = lhs->shape.dtype, right = rhs->shape.dtype;
  if (!is_narrow_inexact(left) || !is_narrow_inexact(right) ||
      !(is_wider_than_bf16(left) || is_wider_than_bf16(right)))
    return false;
  Node *sum = dtype_is_complex(left) || dtype_is_complex(right)
                  ? complex_product(b, draft, lhs, rhs)
                  : real_product(b, draft, lhs, rhs);
  *values = nodes_of_one(b->arena, build_convert(b, sum, draft->results.at[0]->shape.dtype));
  return true;
}

Module tpu_lower(const Module *module, const Chip *chip) {
  tpu_check(module, chip);
  // No product may be folded or simplified before it has been rounded.
  return passes_rewrite(module, &(CompileOptions){.disabled_passes = ~0U}, lower_node);
}
