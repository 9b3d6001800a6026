// Computing at compile time.
#include "kernel/evaluate.h"
#include "passes/rules.h"

// A folded result stays in the plan and is read at each run, so only small ones are worth having.
enum { MOST_FOLDED_ELEMENTS = 4096, MOST_FOLDED_GROWTH = 4, MOST_EVALUATION_DEPTH = 200 };

static Node *detached_constant(Arena *arena, Shape shape, const void *elements) {
  Node *constant = NEW(arena, Node, 1);
  *constant = (Node){OP_CONSTANT, -1, shape, .results = nodes_of_one(arena, constant)};
  size_t size = (size_t)shape_bytes(shape);
  Bytes literal = {arena_string(arena, elements, size), size};
  PUSH(arena, &constant->attrs, (Attr){ATTR_LITERAL, .bytes = literal});
  return constant;
}

static Node *evaluate(Arena *arena, Table *memo, const Node *node, int depth) {
  if (node->op == OP_CONSTANT) return (Node *)node;
  if (!node_elements(node)) return detached_constant(arena, node->shape, "");
  if (!node_can_evaluate(node) || node_elements(node) > MOST_FOLDED_ELEMENTS ||
      depth > MOST_EVALUATION_DEPTH)
    return NULL;
  Node *constant = table_get(memo, &node->id, sizeof node->id);
  if (constant) return constant;
  Node job = *node;
  job.results = NODES(&job);
  job.operands = nodes_copy(arena, node->operands);
  EACH (operand, job.operands) {
    *operand = evaluate(arena, memo, *operand, depth + 1);
    if (!*operand) return NULL;
  }
  constant = detached_constant(arena, node->shape, node_evaluate(arena, &job));
  *table_slot(arena, memo, &node->id, sizeof node->id) = constant;
  return constant;
}

const Node *evaluate_constant(Arena *arena, const Node *node) {
  return evaluate(arena, &(Table){0}, node, 0);
}

// Whether the operands are constants or broadcasts of them, and the result takes about the room
// that those do. So broadcasts, iotas, and the masks that are made from them, stay index
// arithmetic.
static bool is_worth_folding(const Node *draft) {
  if (draft->op == OP_BROADCAST || draft->op == OP_WINDOWS || !draft->operands.count) return false;
  int64_t stored = 0;
  EACH (operand, draft->operands) {
    const Node *source = (*operand)->op == OP_BROADCAST ? node_operand(*operand, 0) : *operand;
    if (source->op != OP_CONSTANT) return false;
    stored += min64(node_elements(source), MOST_FOLDED_ELEMENTS);
  }
  return node_elements(draft) <= MOST_FOLDED_GROWTH * stored;
}

Node *fold_constants(Builder *b, const Node *draft) {
  if (!is_worth_folding(draft)) return NULL;
  const Node *constant = evaluate_constant(b->arena, draft);
  return constant ? build_like(b, constant, (Nodes){0}, (Functions){0}).at[0] : NULL;
}
