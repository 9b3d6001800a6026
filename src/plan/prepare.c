// The walk that rebuilds the graph for the planner.
#include "plan/prepare.h"

#include "passes/rebuild.h"
#include "passes/rules.h"
#include "passes/sweep.h"
#include "plan/draft.h"
#include "plan/orient.h"

typedef struct {
  const CompileOptions *options;
  Table prepared; // From a function to its new version.
  Table point_copies;
} Preparer;

static bool prepare_node(Builder *b, const Node *draft, Nodes *values) {
  Preparer *preparer = b->context;
  if (draft->op == OP_REDUCE) return prepare_reduction(b, draft, values);
  if (!pass_is_on(preparer->options, PASS_FUSION)) return false;
  if (draft->op == OP_DOT) return replace_with(b, orient_dot(b, draft), values);
  if (op_has(draft->op, TRAIT_ELEMENTWISE) && pass_is_on(preparer->options, PASS_LAYOUT))
    return replace_with(b, orient_points(b, draft, &preparer->point_copies), values);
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

static Function *prepare_function(Arena *arena, Preparer *preparer, Function *function) {
  Function *known = table_get_by_address(&preparer->prepared, function);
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
  return *table_slot_by_address(arena, &preparer->prepared, function) = prepared;
}

Module plan_prepare(const Module *module, const CompileOptions *options) {
  Module prepared = *module;
  prepared.entry = prepare_function(module->arena, &(Preparer){options}, module->entry);
  sweep(module->arena, prepared.entry, pass_is_on(options, PASS_DCE));
  return prepared;
}
