// The walk that rebuilds the graph for the planner.
#include "plan/prepare.h"

#include "passes/rebuild.h"
#include "passes/rules.h"
#include "passes/sweep.h"
#include "plan/components.h"
#include "plan/draft.h"
#include "plan/orient.h"
#include "plan/parts.h"
#include "plan/recompute.h"
#include "plan/row_sums.h"

typedef struct {
  const CompileOptions *options;
  Table prepared; // From a function to its new version.
  Table point_copies, joined_parts;
  bool is_in_part;
} Preparer;

static bool prepare_node(Builder *b, const Node *draft, Nodes *values) {
  Preparer *preparer = b->context;
  if (draft->op == OP_REDUCE) return prepare_reduction(b, draft, values);
  if (!pass_is_on(preparer->options, PASS_FUSION)) return false;
  if (pass_is_on(preparer->options, PASS_LAYOUT) && put_components_first(b, draft, values))
    return true;
  if (draft->op == OP_SCATTER) return prepare_scatter(b, draft, values);
  if (draft->op == OP_DOT)
    return replace_with(b, orient_operand(b, draft), values) ||
           replace_with(b, build_row_sum(b, draft), values) ||
           replace_with(b, orient_dot(b, draft), values);
  if (op_has(draft->op, TRAIT_ELEMENTWISE) && pass_is_on(preparer->options, PASS_LAYOUT))
    return replace_with(b, orient_elementwise(b, draft), values) ||
           replace_with(b, orient_points(b, draft, &preparer->point_copies), values);
  return draft->op == OP_WHILE && rotate_loop(b, draft, values);
}

// Each array that a loop or an update starts from gets its own fill, not a copy of a shared one.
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

static Function *prepare_function(Arena *arena, Preparer *preparer, Function *function);

static bool rebuild_in_parts(Builder *b, const Node *node, const int *users, Node **values) {
  Preparer *preparer = b->context;
  LoopParts parts;
  if (node->op != OP_WHILE || preparer->is_in_part || !pass_is_on(preparer->options, PASS_SCAN) ||
      !loop_find_parts(b->arena, node, users, &parts))
    return false;
  preparer->is_in_part = true;
  parts.function = prepare_function(b->arena, preparer, parts.function);
  preparer->is_in_part = false;
  loop_build_parts(b, node, parts, values, &preparer->joined_parts);
  return true;
}

// `users` and `values` are by the ids of the node's function.
static void rebuild_node(Builder *b, const Node *node, const int *users, Node **values) {
  Preparer *preparer = b->context;
  b->source = node->source;
  if (rebuild_in_parts(b, node, users, values)) return;
  Functions regions = {0};
  EACH (region, node->regions)
    PUSH(b->arena, &regions,
         op_has_scalar_regions(node->op) ? *region : prepare_function(b->arena, preparer, *region));
  if (node->op == OP_TRANSPOSE && pass_is_on(preparer->options, PASS_LAYOUT)) {
    values[node->id] = orient_rows(b, node, users, values);
    if (values[node->id]) return;
  }
  Nodes operands = with_own_fills(b, node, nodes_map(b->arena, node->operands, values));
  if (pass_is_on(preparer->options, PASS_SCAN)) operands = with_unset_outputs(b, node, operands);
  Nodes results = build_like(b, node, operands, regions);
  for (int i = 0; i < results.count; i++) values[node->results.at[i]->id] = results.at[i];
}

// A product with several users was rounded the first time. A conversion keeps its copy, which may
// have only one, from being fused into a sum and so having another value.
static void rebuild_again(Builder *b, const Node *node, const int *users, Node **values) {
  rebuild_node(b, node, users, values);
  const Node *product = node;
  while (product->op == OP_RESHAPE) product = node_operand(product, 0);
  if (users[node->id] > 1 && product->op == OP_MULTIPLY)
    values[node->id] =
        build(b, (Draft){OP_CONVERT, NODES(values[node->id]), .shapes = SHAPES(node->shape)});
}

static Function *prepare_function(Arena *arena, Preparer *preparer, Function *function) {
  Function *known = table_get_by_address(&preparer->prepared, function);
  if (known) return known;
  Builder b = builder_begin(arena, function->name);
  b.rewrite = prepare_node;
  b.context = preparer;
  Node **values = NEW(arena, Node *, function->nodes.count);
  const int *users = function_users(arena, function);
  const Nodes *again =
      pass_is_on(preparer->options, PASS_FUSION) ? recompute_scores(arena, function) : NULL;
  EACH (parameter, function->parameters)
    values[(*parameter)->id] = build_parameter(&b, (*parameter)->shape);
  EACH (it, function->nodes) {
    const Node *node = *it;
    if (again)
      EACH (earlier, again[node->id]) rebuild_again(&b, *earlier, users, values);
    if (node->op != OP_PARAMETER && node->op != OP_RESULT) rebuild_node(&b, node, users, values);
  }
  Function *prepared = builder_finish(&b, nodes_map(arena, function->results, values));
  return *table_slot_by_address(arena, &preparer->prepared, function) = prepared;
}

Module plan_prepare(const Module *module, const CompileOptions *options) {
  Module prepared = *module;
  prepared.entry = prepare_function(module->arena, &(Preparer){options}, module->entry);
  sweep(module->arena, prepared.entry, pass_is_on(options, PASS_DCE));
  return prepared;
}
