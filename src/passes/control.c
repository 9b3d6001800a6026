#include "passes/control.h"

#include "passes/rebuild.h"

// Larger constants are passed, so that the plan holds them once.
enum { MOST_SUNK_BYTES = 1024 };

enum { MOST_SPECULATED_WORK = 200 }; // By op_cost: about 30 ns.

bool case_is_cheap(const Node *node) {
  int64_t work = 0;
  EACH (branch, node->regions) {
    EACH (it, (*branch)->nodes) {
      const Node *inner = *it;
      if (!node_can_be_speculated(inner)) return false;
      if (!inner->operands.count) continue;
      if (!op_has(inner->op, TRAIT_ELEMENTWISE | TRAIT_MOVES)) return false;
      work += node_elements(inner) * op_cost(inner->op);
      if (work > MOST_SPECULATED_WORK) return false;
    }
    EACH (result, (*branch)->results) {
      work += node_elements(*result);
      if (work > MOST_SPECULATED_WORK) return false;
    }
  }
  return true;
}

bool should_sink(const Builder *b, const Node *user, const Node *operand) {
  bool is_wanted = builder_runs(b, PASS_SIMPLIFY);
  EACH (region, user->regions) is_wanted |= ((*region)->traits & TRAIT_SIZED) != 0;
  if (operand->op == OP_BROADCAST) operand = node_operand(operand, 0);
  return is_wanted && (operand->op == OP_IOTA || (operand->op == OP_CONSTANT &&
                                                  shape_bytes(operand->shape) <= MOST_SUNK_BYTES));
}

Node *build_sunk(Builder *region, const Node *operand) {
  Node *source = operand->operands.count ? build_sunk(region, node_operand(operand, 0)) : NULL;
  return build_like(region, operand, (Nodes){&source, operand->operands.count}, (Functions){0})
      .at[0];
}

static Nodes pick_nodes(Arena *arena, Nodes nodes, Ints positions) {
  Nodes picked = LIST_NEW(arena, Nodes, positions.count);
  for (int i = 0; i < positions.count; i++) picked.at[i] = nodes.at[positions.at[i]];
  return picked;
}

// The argument that every branch returns as result `index`, or NULL.
static Node *forwarded_argument(const Node *node, Nodes arguments, int index) {
  int64_t position = -1;
  EACH (branch, node->regions) {
    const Node *result = (*branch)->results.at[index];
    if (result->op != OP_PARAMETER) return NULL;
    if (position >= 0 && position != node_index(result)) return NULL;
    position = node_index(result);
  }
  return position < 0 ? NULL : arguments.at[position];
}

// The positions of the arguments that must be passed for the branches to give `results`.
static Ints passed_arguments(Builder *b, const Node *node, Nodes arguments, Ints results) {
  bool *is_read = NEW(b->arena, bool, arguments.count);
  EACH (branch, node->regions) {
    Nodes roots = pick_nodes(b->arena, (*branch)->results, results);
    const bool *needed = find_needed(b->arena, *branch, roots, NULL, KEEP_EFFECTS);
    for (int i = 0; i < arguments.count; i++) is_read[i] |= needed[(*branch)->parameters.at[i]->id];
  }
  Ints passed = {0};
  for (int i = 0; i < arguments.count; i++)
    if ((is_read[i] || !builder_runs(b, PASS_DCE)) && !should_sink(b, node, arguments.at[i]))
      PUSH(b->arena, &passed, i);
  return passed;
}

static Function *build_branch(const Builder *outer, const Node *node, const Function *branch,
                              Nodes arguments, Ints passed, Ints results) {
  Builder b = builder_begin_region(outer, branch->name);
  Node **values = NEW(b.arena, Node *, branch->nodes.count);
  EACH (i, passed)
    values[branch->parameters.at[*i]->id] = build_parameter(&b, arguments.at[*i]->shape);
  for (int i = 0; i < arguments.count; i++)
    if (should_sink(&b, node, arguments.at[i]))
      values[branch->parameters.at[i]->id] = build_sunk(&b, arguments.at[i]);
  Nodes roots = pick_nodes(b.arena, branch->results, results);
  return builder_finish(&b, rebuild_part(&b, branch, roots, values, KEEP_EFFECTS));
}

// The branch that a constant index takes, or NULL.
static const Function *known_branch(const Node *node, const Node *index) {
  const void *element = node_splat(index);
  int last = node->regions.count - 1;
  if (last && !element) return NULL;
  int64_t taken = element ? element_to_int(DTYPE_S32, element) : last;
  return node->regions.at[taken < 0 || taken > last ? last : taken];
}

bool rebuild_case(Builder *b, const Node *node, Nodes operands, const bool *needed, Nodes *values) {
  Nodes arguments = nodes_range(operands, 1, operands.count);
  bool simplifies = builder_runs(b, PASS_SIMPLIFY);
  const Function *taken = simplifies ? known_branch(node, operands.at[0]) : NULL;
  if (taken && may_copy(b, taken)) {
    *values = rebuild_inline(b, taken, arguments);
    return true;
  }

  *values = LIST_NEW(b->arena, Nodes, node->results.count);
  Ints results = {0};
  for (int i = 0; i < values->count; i++) {
    if (simplifies) values->at[i] = forwarded_argument(node, arguments, i);
    if (!values->at[i] && (needed[node->results.at[i]->id] || !builder_runs(b, PASS_DCE)))
      PUSH(b->arena, &results, i);
  }
  Ints passed = passed_arguments(b, node, arguments, results);
  if (results.count == values->count && passed.count == arguments.count) return false;
  EACH (branch, node->regions)
    if (!may_copy(b, *branch)) return false;

  Draft draft = {OP_CASE, nodes_range(operands, 0, 1)};
  EACH (i, passed) PUSH(b->arena, &draft.operands, arguments.at[*i]);
  EACH (branch, node->regions)
    PUSH(b->arena, &draft.regions, build_branch(b, node, *branch, arguments, passed, results));
  Nodes built = build_values(b, draft);
  for (int i = 0; i < results.count; i++) values->at[results.at[i]] = built.at[i];
  return true;
}
