#include "plan/recompute.h"

#include "plan/row_sums.h"

enum {
  // Computing them again takes a tenth more time, so smaller scores are kept.
  LEAST_SCORE_BYTES = 16 << 20,
  LEAST_GROWTH = 2, // From a dot's operands to its result.
};

// The result of a dot, and what follows from it element by element until another dot takes that.
typedef struct {
  bool is_taken;
  const Node *first_late_user;
  bool is_summed; // A late user can be in a chain only as a row sum, as in a backward pass.
  bool must_stay;
} Scores;

static bool makes_scores(const Node *node) {
  return node->op == OP_DOT && node_ints(node, ATTR_LHS_BATCH).count &&
         shape_bytes(node->shape) >= LEAST_SCORE_BYTES &&
         node_elements(node) / LEAST_GROWTH >=
             node_elements(node_operand(node, 0)) + node_elements(node_operand(node, 1));
}

static bool keeps_elements(const Node *node) {
  return op_has(node->op, TRAIT_ELEMENTWISE) || node->op == OP_RESHAPE || node->op == OP_TRANSPOSE;
}

// Returns whether `user` becomes one of the scores' nodes.
static bool note_use(Scores *scores, const Node *user, int operand) {
  scores->must_stay |= !keeps_elements(user) && user->op != OP_DOT && user->op != OP_REDUCE;
  if (!scores->is_taken) {
    scores->is_taken = user->op == OP_DOT;
    return keeps_elements(user);
  }
  if (!scores->first_late_user) scores->first_late_user = user;
  scores->is_summed |= user->op == OP_DOT && dot_sums_rows(user, operand);
  return false;
}

const Nodes *recompute_scores(Arena *arena, const Function *function) {
  Scores **owners = NEW(arena, Scores *, function->nodes.count);
  EACH (it, function->nodes) {
    Node *node = *it;
    Scores *owner = makes_scores(node) ? NEW(arena, Scores, 1) : NULL;
    for (int i = 0; i < node->operands.count; i++) {
      Scores *used = owners[node_operand(node, i)->id];
      if (used && note_use(used, node, i) && !owner) owner = used;
    }
    owners[node->id] = owner;
  }
  EACH (result, function->results)
    if (owners[(*result)->id]) owners[(*result)->id]->must_stay = true;

  Nodes *before = NEW(arena, Nodes, function->nodes.count);
  EACH (node, function->nodes) {
    const Scores *scores = owners[(*node)->id];
    if (scores && scores->is_summed && !scores->must_stay)
      PUSH(arena, &before[scores->first_late_user->id], *node);
  }
  return before;
}
