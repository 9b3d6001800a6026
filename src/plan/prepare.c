#include "graph/builder.h"
#include "passes/expand.h"
#include "passes/rebuild.h"
#include "passes/rules.h"
#include "passes/sweep.h"
#include "passes/trips.h"
#include "plan/draft.h"
#include "plan/orient.h"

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
  FLATTENING_DEPTH = 3,
  MOST_ROTATED_NODES = 64,
};

typedef struct {
  const CompileOptions *options;
  Table prepared; // From a function to its new version.
  Table point_copies;
} Preparer;

static Nodes build_reduction(Builder *b, const Node *like, Nodes arrays, Nodes initial, Ints axes,
                             int64_t block) {
  Nodes operands = {0};
  EACH (array, arrays) PUSH(b->arena, &operands, *array);
  EACH (value, initial) PUSH(b->arena, &operands, *value);
  return build_values(b, (Draft){OP_REDUCE, operands,
                                 ATTRS({ATTR_AXES, .ints = axes}, {ATTR_BLOCK, .integer = block}),
                                 like->regions});
}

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
  *values = nodes_copy(b->arena, NODES(build_convert(b, sum, dtype)));
  return true;
}

// How much of the reduced axis `axis` one block should cover, or 0 for no blocks.
static int64_t choose_block(Ints dims, Ints axes, int64_t axis, int64_t kept) {
  int last = dims.count - 1;
  while (dims.at[last] == 1) last--;
  int64_t reduced = ints_product(dims) / kept, inner = reduced / dims.at[axis], block;
  if (ints_contain(axes, last)) {
    if (reduced < (kept < FEW_ROWS ? ROW_BLOCK_ELEMENTS : LONGEST_ROW_ELEMENTS)) return 0;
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
  int64_t block = choose_block(dims, axes, axis, kept);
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
  Nodes neutral =
      monoid == OP_COUNT
          ? initial
          : nodes_copy(arena, NODES(build_identity(b, monoid, initial.at[0]->shape.dtype)));
  Rewrite *rewrite = b->rewrite;
  b->rewrite = NULL;
  Nodes partial = build_reduction(b, draft, arrays, neutral, split_axes, divides ? 0 : block);
  b->rewrite = rewrite;
  *values = build_reduction(b, draft, partial, initial, INTS(position), 0);
  return true;
}

// Moves a loop's test to the end of its body, where it fuses with the work: the loop carries the
// answer as one more value.
static bool rotate_loop(Builder *b, const Node *draft, Nodes *values) {
  const Function *test = draft->regions.at[0], *body = draft->regions.at[1];
  if (test->results.at[0]->op == OP_PARAMETER || test->depth > 1 || test->has_effects ||
      test->nodes.count - test->parameters.count > MOST_ROTATED_NODES)
    return false;
  int count = draft->operands.count;
  Nodes initial = nodes_copy(b->arena, draft->operands);
  PUSH(b->arena, &initial, build_inline(b, test, draft->operands).at[0]);

  Builder new_test = builder_begin(b->arena, test->name),
          new_body = builder_begin(b->arena, body->name);
  EACH (value, initial) {
    build_parameter(&new_test, (*value)->shape);
    build_parameter(&new_body, (*value)->shape);
  }
  Nodes next =
      nodes_copy(b->arena, build_inline(&new_body, body,
                                        nodes_range(new_body.function->parameters, 0, count)));
  PUSH(b->arena, &next, build_inline(&new_body, test, next).at[0]);
  Functions regions =
      FUNCTIONS(builder_finish(&new_test, NODES(new_test.function->parameters.at[count])),
                builder_finish(&new_body, next));
  double trips = loop_trips(draft);
  Attrs attrs = ATTRS({ATTR_COUNT, .integer = trips < INT32_MAX ? (int64_t)trips : 0});
  *values = nodes_range(build_values(b, (Draft){OP_WHILE, initial, attrs, regions}), 0, count);
  return true;
}

static bool prepare_node(Builder *b, const Node *draft, Nodes *values) {
  Preparer *preparer = b->context;
  if (draft->op == OP_REDUCE)
    return widen_sum(b, draft, values) || block_reduction(b, draft, values);
  if (!pass_is_on(preparer->options, PASS_FUSION)) return false;
  if (draft->op == OP_DOT) return replace_with(b, orient_dot(b, draft), values);
  if (op_has(draft->op, TRAIT_ELEMENTWISE) && pass_is_on(preparer->options, PASS_LAYOUT))
    return replace_with(b, orient_points(b, draft, &preparer->point_copies), values);
  return draft->op == OP_WHILE && rotate_loop(b, draft, values);
}

// The arrays that a loop writes whole, a row on each trip, and never reads, start as unset memory.
static Nodes with_unset_outputs(Builder *b, const Node *loop, Nodes operands) {
  Counter counter;
  if (loop->op != OP_WHILE || !loop_counter(loop, &counter)) return operands;
  const Function *test = loop->regions.at[0], *body = loop->regions.at[1];
  const int *users = function_users(b->arena, body), *testers = function_users(b->arena, test);
  for (int i = 0; i < operands.count; i++) {
    const Node *next = body->results.at[i], *old = body->parameters.at[i];
    if (next->op == OP_UPDATE_SLICE && node_operand(next, 0) == old && users[old->id] == 1 &&
        users[next->id] == 1 && !testers[test->parameters.at[i]->id] &&
        counter_walks_rows(counter, next, &(Progression){0}) &&
        counter.trips == old->shape.dims.at[0])
      operands.at[i] = build_allocation(b, old->shape);
  }
  return operands;
}

// Each array that a loop or an update starts from is filled by itself, not copied from a shared
// one.
static Nodes with_own_fills(Builder *b, const Node *user, Nodes operands) {
  if (user->op != OP_WHILE && user->op != OP_SCATTER && user->op != OP_UPDATE_SLICE)
    return operands;
  for (int i = 0; i < user->results.count; i++) {
    const Node *operand = operands.at[i];
    if (operand->op == OP_BROADCAST && node_elements(operand) > TINY_ELEMENTS &&
        node_splat(operand))
      operands.at[i] = build_like(b, operand, operand->operands, operand->regions).at[0];
  }
  return operands;
}

static Function *prepare_function(Arena *arena, Preparer *preparer, Function *function) {

  Function *known = table_get(&preparer->prepared, (const void *)&function, sizeof(Function *));
  if (known) return known;
  Builder b = builder_begin(arena, function->name);
  b.rewrite = prepare_node;
  b.context = preparer;
  Node **values = NEW(arena, Node *, function->nodes.count);
  const int *users = function_users(arena, function);
  EACH (parameter, function->parameters)
    values[(*parameter)->id] = build_parameter(&b, (*parameter)->shape);
  EACH (it, function->nodes) {
    const Node *node = *it;
    if (node->op == OP_PARAMETER || node->op == OP_RESULT) continue;
    Functions regions = {0};
    EACH (region, node->regions)
      PUSH(arena, &regions,
           op_has_scalar_regions(node->op) ? *region : prepare_function(arena, preparer, *region));
    b.source = node->source;
    if (node->op == OP_TRANSPOSE && pass_is_on(preparer->options, PASS_LAYOUT))
      values[node->id] = orient_rows(&b, node, users, values);
    if (values[node->id]) continue;
    Nodes operands = with_own_fills(&b, node, nodes_map(arena, node->operands, values));
    if (pass_is_on(preparer->options, PASS_SCAN)) operands = with_unset_outputs(&b, node, operands);
    Nodes results = build_like(&b, node, operands, regions);
    for (int i = 0; i < results.count; i++) values[node->results.at[i]->id] = results.at[i];
  }
  Function *prepared = builder_finish(&b, nodes_map(arena, function->results, values));
  return *table_slot(arena, &preparer->prepared, (const void *)&function, sizeof(Function *)) =
             prepared;
}

Module plan_prepare(const Module *module, const CompileOptions *options) {
  Module prepared = *module;
  prepared.entry = prepare_function(module->arena, &(Preparer){options}, module->entry);
  sweep(module->arena, prepared.entry, pass_is_on(options, PASS_DCE));
  return prepared;
}
