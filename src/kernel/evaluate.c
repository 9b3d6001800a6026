#include "kernel/evaluate.h"

#include "kernel/interpret.h"
#include "kernel/nest.h"

bool node_can_evaluate(const Node *node) {
  if (node->op == OP_BITCAST && !ints_equal(node->shape.dims, node_operand(node, 0)->shape.dims))
    return false;
  EACH (operand, node->operands)
    if (!node_elements(*operand)) return false;
  return node->op == OP_IOTA || op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_MOVES);
}

static Place dense_place(Arena *arena, const Node *node, int buffer) {
  return (Place){buffer, 0, ints_strides(arena, node->shape.dims)};
}

void *node_evaluate(Arena *arena, const Node *node) {
  void *result = NEW(arena, char, shape_bytes(node->shape));
  if (!node_elements(node)) return result;
  ArenaMark mark = arena_mark(arena);
  int count = node->operands.count;
  Nest nest = {.buffer_count = count + 1, .isa = cpu_host()->isa};
  void **buffers = NEW(arena, void *, count + 1);
  for (int i = 0; i < count; i++) {
    const Node *operand = node_operand(node, i);
    PUSH(arena, &nest.inputs, (NestInput){operand, dense_place(arena, operand, i)});
    buffers[i] = (void *)node_bytes(operand, ATTR_LITERAL).at;
  }
  buffers[count] = result;
  Place place = dense_place(arena, node, count);
  PUSH(arena, &nest.statements, (Statement){STATEMENT_STORE, node, &place});
  nest.unrolled = node_elements(node) == 1;

  LoweredNest lowered = nest_lower(arena, &nest);
  const Interpreter *interpreter = interpreter_new(arena, &lowered.kernel);
  char *scratch = NEW(arena, char, interpreter_scratch_bytes(interpreter) + CACHE_LINE);
  scratch += -(uintptr_t)scratch % CACHE_LINE;
  uint64_t mode = float_mode_enter();
  interpreter_run(interpreter, buffers, 0, lowered.tasks, scratch);
  float_mode_restore(mode);
  arena_rewind(arena, mark);
  return result;
}
