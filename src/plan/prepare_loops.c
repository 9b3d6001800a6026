// Loops, rewritten to take fewer steps.
#include "passes/expand.h"
#include "passes/trips.h"
#include "plan/prepare.h"

enum { MOST_ROTATED_NODES = 64 }; // A rotated test is built twice.

bool rotate_loop(Builder *b, const Node *draft, Nodes *values) {
  const Function *test = draft->regions.at[0], *body = draft->regions.at[1];
  if (test->results.at[0]->op == OP_PARAMETER || test->depth > 1 || test->has_effects ||
      test->nodes.count - test->parameters.count > MOST_ROTATED_NODES)
    return false;
  int count = draft->operands.count;
  Nodes initial = nodes_copy(b->arena, draft->operands);
  PUSH(b->arena, &initial, build_inline(b, test, draft->operands).at[0]);

  Builder new_test = builder_begin(b->arena, test->name);
  Node *proceed = build_parameters_like(&new_test, initial).at[count];
  Builder new_body = builder_begin(b->arena, body->name);
  Nodes carried = nodes_range(build_parameters_like(&new_body, initial), 0, count);
  Nodes next = build_inline(&new_body, body, carried);
  PUSH(b->arena, &next, build_inline(&new_body, test, next).at[0]);
  Functions regions =
      FUNCTIONS(builder_finish(&new_test, NODES(proceed)), builder_finish(&new_body, next));
  double trips = loop_trips(draft);
  Attrs attrs = ATTRS({ATTR_COUNT, .integer = trips < INT32_MAX ? (int64_t)trips : 0});
  *values = nodes_range(build_values(b, (Draft){OP_WHILE, initial, attrs, regions}), 0, count);
  return true;
}

Nodes with_unset_outputs(Builder *b, const Node *loop, Nodes operands) {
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
