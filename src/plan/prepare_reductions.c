// Reductions, rewritten to stay accurate and to spread over the cores.
#include "kernel/nest.h"
#include "passes/rules.h"
#include "plan/prepare.h"

enum {
  // A reduction along contiguous elements is blocked when it is too long for one core, or for one
  // set of accumulators to stay accurate.
  ROW_BLOCK_ELEMENTS = 8192,
  LEAST_ROW_BLOCKS = 8,
  FEW_ROWS = 64,
  LONGEST_ROW_ELEMENTS = 1 << 16,
  // A reduction down columns is blocked so that each task streams through whole rows.
  COLUMN_BLOCK_ELEMENTS = 16384,
  LEAST_BLOCK_ROWS = 32,
  // A small filter's gradient gives its taps to unrolling and its features to the lanes, which
  // leaves only blocks to share among cores.
  FEW_FILTER_ELEMENTS = 9 * 4 * KERNEL_LANE_GRAIN,
  LEAST_FILTER_TERMS = 1024,
  FLATTENING_DEPTH = 3,
};

// Plain sums of narrow floats accumulate in f32.
static bool widen_sum(Builder *b, const Node *draft, Nodes *values) {
  Dtype dtype = draft->results.at[0]->shape.dtype;
  if (!dtype_is_float(dtype) || dtype_bits(dtype) >= 32 ||
      function_monoid(draft->regions.at[0]) != OP_ADD)
    return false;
  Node *sum = build(b, (Draft){OP_REDUCE,
                               NODES(build_convert(b, node_operand(draft, 0), DTYPE_F32),
                                     build_convert(b, node_operand(draft, 1), DTYPE_F32)),
                               draft->attrs, FUNCTIONS(build_combiner(b, OP_ADD, DTYPE_F32))});
  return replace_with(b, build_convert(b, sum, dtype), values);
}

static Function *with_narrow_indices(Builder *outer, const Function *region) {
  Builder b = builder_begin_region(outer, region->name);
  Node **values = NEW(b.arena, Node *, region->nodes.count);
  EACH (it, region->nodes) {
    const Node *node = *it;
    Shape shape = {node->shape.dtype == DTYPE_S64 ? DTYPE_S32 : node->shape.dtype};
    Nodes operands = nodes_map(b.arena, node->operands, values);
    values[node->id] =
        node->op == OP_PARAMETER
            ? build_parameter(&b, shape)
            : build(&b, (Draft){node->op, operands, node->attrs, .shapes = SHAPES(shape)});
  }
  return builder_finish(&b, nodes_map(b.arena, region->results, values));
}

// With x64 on, argmax counts in s64, which takes twice the vectors of the values beside it.
static bool narrow_indices(Builder *b, const Node *draft, Nodes *values) {
  if (draft->results.count != 2 || !reduce_is_reorderable(draft)) return false;
  const Node *indices = node_operand(draft, 1);
  const void *first = node_splat(node_operand(draft, 3));
  if (indices->op != OP_IOTA || indices->shape.dtype != DTYPE_S64 ||
      node_elements(indices) > INT32_MAX || dtype_bits(node_operand(draft, 0)->shape.dtype) > 32 ||
      !first || element_to_int(DTYPE_S64, first))
    return false;
  Nodes operands =
      NODES(node_operand(draft, 0),
            build_iota(b, (Shape){DTYPE_S32, indices->shape.dims}, node_int(indices, ATTR_AXIS)),
            node_operand(draft, 2), build_full_int(b, (Shape){DTYPE_S32}, 0));
  *values = nodes_copy(
      b->arena, build_values(b, (Draft){OP_REDUCE, operands, draft->attrs,
                                        FUNCTIONS(with_narrow_indices(b, draft->regions.at[0]))}));
  values->at[1] = build_convert(b, values->at[1], DTYPE_S64);
  return true;
}

static bool reads_windows(const Node *node) {
  while (node->op == OP_MULTIPLY || node->op == OP_RESHAPE || node->op == OP_TRANSPOSE ||
         node->op == OP_BROADCAST)
    node = node_operand(node, 0);
  return node->op == OP_WINDOWS;
}

// How much of the reduced axis `axis` one block should cover, or 0 for no blocks.
static int64_t choose_block(const Node *reduce, Ints dims, Ints axes, int64_t axis) {
  int64_t kept = node_elements(reduce->results.at[0]);
  int last = last_long_axis(dims);
  int64_t reduced = ints_product(dims) / kept, inner = reduced / dims.at[axis], block;
  if (ints_contain(axes, last)) {
    int64_t least = kept < FEW_ROWS ? ROW_BLOCK_ELEMENTS : LONGEST_ROW_ELEMENTS;
    if (reads_windows(node_operand(reduce, 0)) && kept <= FEW_FILTER_ELEMENTS)
      least = LEAST_FILTER_TERMS;
    if (reduced < least) return 0;
    block = ceil_div(min64(ROW_BLOCK_ELEMENTS, reduced / LEAST_ROW_BLOCKS), inner);
  } else {
    int64_t row = 1;
    for (int i = last; !ints_contain(axes, i); i--) row *= dims.at[i];
    block = ceil_div(max64(LEAST_BLOCK_ROWS, COLUMN_BLOCK_ELEMENTS / row), inner);
    if (dims.at[axis] < 4 * block) return 0;
  }
  if (block > KERNEL_LANE_GRAIN) block = round_up(block, KERNEL_LANE_GRAIN);
  return block < dims.at[axis] ? block : 0;
}

// The dimensions that an array had before it was flattened, if a short search finds them.
static Ints unflattened_dims(const Node *node, int depth) {
  if (node->op == OP_RESHAPE && node_rank(node_operand(node, 0)) > node_rank(node))
    return node_operand(node, 0)->shape.dims;
  for (int i = 0; depth && op_has(node->op, TRAIT_ELEMENTWISE) && i < node->operands.count; i++) {
    Ints dims = unflattened_dims(node_operand(node, i), depth - 1);
    if (dims.count > node_rank(node)) return dims;
  }
  return node->shape.dims;
}

// Reduces blocks first, and then their results. Blocks that divide the axis are only a reshape.
static bool block_reduction(Builder *b, const Node *draft, Nodes *values) {
  Arena *arena = b->arena;
  int count = draft->results.count;
  Ints dims = node_operand(draft, 0)->shape.dims, axes = node_ints(draft, ATTR_AXES);
  int64_t kept = node_elements(draft->results.at[0]);
  if (node_int(draft, ATTR_BLOCK) || !reduce_is_reorderable(draft) || ints_product(dims) <= kept)
    return false;
  Nodes arrays = nodes_copy(arena, nodes_range(draft->operands, 0, count));
  Nodes initial = nodes_range(draft->operands, count, 2 * count);

  // Blocks of whole rows keep the producer's own loops free of divisions.
  if (!node_rank(draft->results.at[0])) {
    dims = unflattened_dims(arrays.at[0], FLATTENING_DEPTH);
    axes = ints_range(arena, 0, dims.count);
  }
  int64_t axis = 0, position = 0;
  for (; !ints_contain(axes, axis) || dims.at[axis] == 1; axis++)
    position += !ints_contain(axes, axis);
  int64_t block = choose_block(draft, dims, axes, axis);
  if (!block) return false;

  Ints split = {0}, split_axes = {0};
  bool divides = dims.at[axis] % block == 0;
  for (int i = 0; i < dims.count; i++) {
    if (i < axis && ints_contain(axes, i)) continue;
    if (i == axis && divides) PUSH(arena, &split, dims.at[i] / block);
    if (ints_contain(axes, i)) PUSH(arena, &split_axes, split.count);
    PUSH(arena, &split, i == axis && divides ? block : dims.at[i]);
  }
  EACH (array, arrays) *array = build_reshape(b, *array, split);
  Op monoid = function_monoid(draft->regions.at[0]);
  Nodes neutral = nodes_copy(arena, initial);
  if (monoid != OP_COUNT) neutral.at[0] = build_identity(b, monoid, initial.at[0]->shape.dtype);
  Attrs within =
      ATTRS({ATTR_AXES, .ints = split_axes}, {ATTR_BLOCK, .integer = divides ? 0 : block});
  Nodes partial = build_final(
      b, (Draft){OP_REDUCE, nodes_join(arena, arrays, neutral), within, draft->regions});
  Attrs across = ATTRS({ATTR_AXES, .ints = INTS(position)});
  *values = build_values(
      b, (Draft){OP_REDUCE, nodes_join(arena, partial, initial), across, draft->regions});
  return true;
}

bool prepare_reduction(Builder *b, const Node *draft, Nodes *values) {
  return widen_sum(b, draft, values) || narrow_indices(b, draft, values) ||
         block_reduction(b, draft, values);
}
