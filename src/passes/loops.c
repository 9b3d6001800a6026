// A loop's new carries are values of its old body: the parameters that still matter, and the
// invariant nodes that are now computed before the loop. Invariant constants are made inside it.
#include "passes/control.h"

#include "passes/rebuild.h"

// A costly function of broadcasts is stored for the loop up to about the size of a last-level
// cache. Fused, it takes no memory at all, so a larger one might not even fit.
enum { MOST_TABLE_BYTES = 32 << 20 };

typedef struct {
  Builder *b;
  const Node *node;
  const Function *condition, *body;
  Nodes operands;
  bool *is_sunk;    // By carry.
  bool *is_hoisted; // By id in the body.
  Nodes carried;    // In the body's order.
} Loop;

static bool passes_through(const Loop *loop, int carry) {
  return loop->body->results.at[carry] == loop->body->parameters.at[carry];
}

// What fuses into its user is left there, unless storing it saves work without more to read: so
// broadcasts, masks and widened weights stay in the loop. `source_bytes` is the size of the largest
// stored array that the node is computed from.
static bool is_worth_hoisting(const Node *node, int64_t source_bytes) {
  if (!node->operands.count || op_has(node->op, TRAIT_MOVES)) return false;
  if (!op_has(node->op, TRAIT_ELEMENTWISE)) return true;
  bool beats_a_load =
      op_has(node->op, TRAIT_COSTLY) && node->op != OP_DIVIDE && node->op != OP_REMAINDER;
  return shape_bytes(node->shape) <= max64(source_bytes, beats_a_load ? MOST_TABLE_BYTES : 0);
}

static void choose_hoisted(Loop *loop) {
  enum { VARIES = -1 };
  int64_t *source_bytes = NEW(loop->b->arena, int64_t, loop->body->nodes.count);
  EACH (item, loop->body->nodes) {
    const Node *node = *item;
    bool varies = node->op == OP_PARAMETER ? !passes_through(loop, node_index(node))
                                           : !node_can_be_speculated(node);
    int64_t bytes = 0;
    EACH (operand, node->operands) {
      varies |= source_bytes[(*operand)->id] == VARIES;
      bytes = max64(bytes, source_bytes[(*operand)->id]);
    }
    bool is_hoisted = !varies && is_worth_hoisting(node, bytes);
    bool is_stored = is_hoisted || node->op == OP_CONSTANT ||
                     (node->op == OP_PARAMETER && !loop->is_sunk[node_index(node)]);
    loop->is_hoisted[node->id] = is_hoisted;
    source_bytes[node->id] = varies ? VARIES : is_stored ? shape_bytes(node->shape) : bytes;
  }
}

// The body's nodes that matter by themselves.
static Nodes find_roots(const Loop *loop, const bool *needed) {
  Arena *arena = loop->b->arena;
  const Function *condition = loop->condition;
  const bool *tested = find_needed(arena, condition, condition->results, NULL, KEEP_EFFECTS);
  Nodes roots = {0};
  for (int i = 0; i < loop->operands.count; i++) {
    bool is_result = needed[loop->node->results.at[i]->id] && !passes_through(loop, i);
    if (is_result || tested[condition->parameters.at[i]->id] || !builder_runs(loop->b, PASS_DCE))
      PUSH(arena, &roots, loop->body->parameters.at[i]);
  }
  EACH (node, loop->body->nodes)
    if (node_has_effects(*node)) PUSH(arena, &roots, *node);
  return roots;
}

// Follows operands from the roots, and goes round the loop from each parameter to its next value.
static void choose_carried(Loop *loop, Nodes pending) {
  Arena *arena = loop->b->arena;
  bool *is_live = NEW(arena, bool, loop->body->nodes.count);
  while (pending.count) {
    const Node *node = pending.at[--pending.count];
    if (is_live[node->id]) continue;
    is_live[node->id] = true;
    if (node->op == OP_PARAMETER) PUSH(arena, &pending, loop->body->results.at[node_index(node)]);
    if (loop->is_hoisted[node->id]) continue;
    nodes_append(arena, &pending, node->operands);
  }
  EACH (item, loop->body->nodes) {
    Node *node = *item;
    bool is_passed =
        node->op == OP_PARAMETER ? !loop->is_sunk[node_index(node)] : loop->is_hoisted[node->id];
    if (is_live[node->id] && is_passed) PUSH(arena, &loop->carried, node);
  }
}

static bool is_unchanged(const Loop *loop) {
  EACH (node, loop->carried)
    if ((*node)->op != OP_PARAMETER) return false;
  return loop->carried.count == loop->operands.count;
}

static Function *build_region(const Loop *loop, const Function *region, Nodes roots) {
  Builder b = builder_begin_region(loop->b, region->name);
  Node **values = NEW(b.arena, Node *, region->nodes.count);
  EACH (node, loop->carried) {
    Node *parameter = build_parameter(&b, (*node)->shape);
    if ((*node)->op == OP_PARAMETER)
      values[region->parameters.at[node_index(*node)]->id] = parameter;
    else if (region == loop->body)
      values[(*node)->id] = parameter;
  }
  for (int i = 0; i < loop->operands.count; i++)
    if (loop->is_sunk[i])
      values[region->parameters.at[i]->id] = build_sunk(&b, loop->operands.at[i]);
  return builder_finish(&b, rebuild_part(&b, region, roots, values, KEEP_EFFECTS));
}

static Nodes build_loop(const Loop *loop) {
  Builder *b = loop->b;
  const Function *body = loop->body;
  Node **values = NEW(b->arena, Node *, body->nodes.count);
  for (int i = 0; i < loop->operands.count; i++)
    values[body->parameters.at[i]->id] = loop->operands.at[i];
  Nodes first = rebuild_part(b, body, loop->carried, values, KEEP_ROOTS);
  Nodes next = nodes_copy(b->arena, loop->carried);
  EACH (node, next)
    if ((*node)->op == OP_PARAMETER) *node = body->results.at[node_index(*node)];
  Function *new_condition = build_region(loop, loop->condition, loop->condition->results);
  Function *new_body = build_region(loop, body, next);
  return build_values(b, (Draft){OP_WHILE, first, .regions = FUNCTIONS(new_condition, new_body)});
}

bool rebuild_loop(Builder *b, const Node *node, Nodes operands, const bool *needed, Nodes *values) {
  Loop loop = {b, node, node->regions.at[0], node->regions.at[1], operands};
  bool simplifies = builder_runs(b, PASS_SIMPLIFY), forwards = false;
  loop.is_sunk = NEW(b->arena, bool, operands.count);
  loop.is_hoisted = NEW(b->arena, bool, loop.body->nodes.count);
  for (int i = 0; i < operands.count; i++) {
    if (!passes_through(&loop, i)) continue;
    loop.is_sunk[i] = should_sink(b, node, operands.at[i]);
    forwards |= simplifies && needed[node->results.at[i]->id];
  }
  if (simplifies) choose_hoisted(&loop);
  choose_carried(&loop, find_roots(&loop, needed));
  if (is_unchanged(&loop) && !forwards) return false;
  if (!may_copy(b, loop.condition) || !may_copy(b, loop.body)) return false;

  Nodes last = build_loop(&loop);
  *values = LIST_NEW(b->arena, Nodes, operands.count);
  for (int i = 0; i < loop.carried.count; i++)
    if (loop.carried.at[i]->op == OP_PARAMETER)
      values->at[node_index(loop.carried.at[i])] = last.at[i];
  for (int i = 0; i < operands.count; i++)
    if (passes_through(&loop, i)) values->at[i] = operands.at[i];
  return true;
}
