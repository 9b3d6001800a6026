// A comparator takes a left and a right element of each operand. It orders by a key when it
// compares two values that one formula gives, from the left elements and from the right ones.
// To see that, the comparator is built again with each left parameter standing for its right one
// too, and with equal nodes shared: two values have one formula if they are then one node.
#include "passes/expand_comparator.h"

enum { SIDE_LEFT = 1, SIDE_RIGHT = 2 };

typedef struct {
  Builder *outer;
  Function *merged;
  Node **formulas; // For each node of the comparator, its node in `merged`.
  unsigned *sides; // And the sides that it depends on.
} Analysis;

static bool inline_calls(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op != OP_CALL) return false;
  *values = build_inline(b, draft->regions.at[0], draft->operands);
  return true;
}

static Function *without_calls(Arena *arena, const Function *function) {
  Builder b = builder_begin(arena, function->name);
  b.rewrite = inline_calls;
  return builder_finish_copy(&b, function);
}

// Builds a node that has one result again, on the copies of its operands.
static Node *copy_node(Builder *b, const Node *node, Node **copies) {
  return build_like(b, node, nodes_map(b->arena, node->operands, copies), node->regions).at[0];
}

static bool analyze(Builder *outer, const Function *comparator, Analysis *analysis) {
  Arena *arena = outer->arena;
  Node **formulas = NEW(arena, Node *, comparator->nodes.count);
  unsigned *sides = NEW(arena, unsigned, comparator->nodes.count);
  Builder b = builder_begin(arena, "keys");
  b.share = true;
  for (int i = 0; i < comparator->parameters.count; i += 2) {
    const Node *left = comparator->parameters.at[i], *right = comparator->parameters.at[i + 1];
    formulas[left->id] = formulas[right->id] = build_parameter(&b, left->shape);
    sides[left->id] = SIDE_LEFT;
    sides[right->id] = SIDE_RIGHT;
  }
  EACH (at, comparator->nodes) {
    const Node *node = *at;
    if (node->op == OP_PARAMETER) continue;
    if (node->results.count != 1 || node_has_effects(node)) return false;
    formulas[node->id] = copy_node(&b, node, formulas);
    EACH (operand, node->operands) sides[node->id] |= sides[(*operand)->id];
  }
  *analysis = (Analysis){outer, builder_finish(&b, (Nodes){0}), formulas, sides};
  return true;
}

// The function of `merged`'s parameters that gives `formula`, and computes nothing else.
static Function *extract(const Analysis *analysis, const Node *formula) {
  Nodes nodes = analysis->merged->nodes;
  Builder b = builder_begin_region(analysis->outer, "key");
  bool *needed = NEW(b.arena, bool, formula->id + 1);
  needed[formula->id] = true;
  for (int id = formula->id; id >= 0; id--)
    if (needed[id])
      EACH (operand, nodes.at[id]->operands) needed[(*operand)->id] = true;
  Node **copies = NEW(b.arena, Node *, nodes.count);
  EACH (parameter, analysis->merged->parameters)
    copies[(*parameter)->id] = build_parameter(&b, (*parameter)->shape);
  for (int id = 0; id <= formula->id; id++)
    if (needed[id] && !copies[id]) copies[id] = copy_node(&b, nodes.at[id], copies);
  return builder_finish(&b, NODES(copies[formula->id]));
}

// The formula whose left and right values `node` compares, or NULL.
static const Node *compared_key(const Analysis *analysis, const Node *node) {
  if (node->op != OP_COMPARE || dtype_is_complex(node_operand(node, 0)->shape.dtype)) return NULL;
  int x = node_operand(node, 0)->id, y = node_operand(node, 1)->id;
  unsigned first = analysis->sides[x], second = analysis->sides[y];
  bool opposite = first * second == SIDE_LEFT * SIDE_RIGHT;
  return opposite && analysis->formulas[x] == analysis->formulas[y] ? analysis->formulas[x] : NULL;
}

static bool is_ordering(const Analysis *analysis, const Node *node) {
  Direction direction = (Direction)node_int(node, ATTR_DIRECTION);
  return compared_key(analysis, node) && direction != COMPARE_EQ && direction != COMPARE_NE;
}

// Whether `test` checks the key that `ordering` orders by for equality (or inequality).
static bool is_tie_test(const Analysis *analysis, const Node *test, Direction direction,
                        const Node *ordering) {
  return is_ordering(analysis, ordering) &&
         compared_key(analysis, test) == compared_key(analysis, ordering) &&
         node_int(test, ATTR_DIRECTION) == direction &&
         node_int(test, ATTR_TOTAL_ORDER) == node_int(ordering, ATTR_TOTAL_ORDER);
}

static bool is_strict(const Node *ordering) {
  Direction direction = (Direction)node_int(ordering, ATTR_DIRECTION);
  return direction == COMPARE_LT || direction == COMPARE_GT;
}

// One comparison of a key, and what decides if that key ties (NULL for the last key).
typedef struct {
  const Node *ordering, *rest;
} Level;

// Matches `less`, `less | (equal & rest)`, `equal ? rest : less` and `unequal ? less : rest`.
static Level match_level(const Analysis *analysis, const Node *node) {
  if (is_ordering(analysis, node)) return (Level){node, NULL};
  for (int i = 0; i < 2 && node->op == OP_SELECT; i++) {
    const Node *ordering = node_operand(node, 1 + i);
    if (is_tie_test(analysis, node_operand(node, 0), i ? COMPARE_EQ : COMPARE_NE, ordering))
      return (Level){ordering, node_operand(node, 2 - i)};
  }
  for (int i = 0; i < 2 && node->op == OP_OR; i++) {
    const Node *ordering = node_operand(node, i), *tie = node_operand(node, 1 - i);
    for (int j = 0; j < 2 && tie->op == OP_AND; j++)
      if (is_tie_test(analysis, node_operand(tie, j), COMPARE_EQ, ordering) && is_strict(ordering))
        return (Level){ordering, node_operand(tie, 1 - j)};
  }
  return (Level){0};
}

static SortKey key_of(const Analysis *analysis, const Node *ordering) {
  Direction direction = (Direction)node_int(ordering, ATTR_DIRECTION);
  bool greater = direction == COMPARE_GT || direction == COMPARE_GE;
  bool swapped = analysis->sides[node_operand(ordering, 0)->id] == SIDE_RIGHT;
  return (SortKey){extract(analysis, compared_key(analysis, ordering)), greater != swapped,
                   node_int(ordering, ATTR_TOTAL_ORDER)};
}

SortKeys comparator_keys(Builder *b, const Function *comparator) {
  comparator = without_calls(b->arena, comparator);
  Analysis analysis;
  SortKeys keys = {0};
  if (!analyze(b, comparator, &analysis)) return keys;
  for (const Node *node = comparator->results.at[0]; node;) {
    Level level = match_level(&analysis, node);
    if (!level.ordering) return (SortKeys){0};
    PUSH(b->arena, &keys, key_of(&analysis, level.ordering));
    node = level.rest;
  }
  return keys;
}
