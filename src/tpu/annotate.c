#include "tpu/annotate.h"

#include "graph/builder.h"

void constraints_add(Arena *arena, Constraints *constraints, const Node *node,
                     const Sharding *sharding) {
  *table_slot_by_address(arena, constraints, node) = (void *)sharding;
}

static Node *constrained(Builder *b, const Constraints *constraints, const Node *original,
                         Node *value) {
  const Sharding *sharding = table_get_by_address(constraints, original);
  if (!sharding) return value;
  Attr code = {ATTR_SHARDING, .ints = sharding_encode(b->arena, sharding)};
  return build(b, (Draft){OP_CONSTRAIN, NODES(value), {&code, 1}});
}

static Functions constrain_regions(Arena *arena, const Node *node, const Constraints *constraints) {
  if (node->op != OP_WHILE && node->op != OP_CASE) return node->regions;
  Functions regions = {0};
  EACH (region, node->regions)
    PUSH(arena, &regions, constrain_function(arena, *region, constraints));
  return regions;
}

Function *constrain_function(Arena *arena, const Function *function,
                             const Constraints *constraints) {
  Builder b = builder_begin(arena, function->name);
  Node **values = NEW(arena, Node *, function->nodes.count);
  EACH (parameter, function->parameters) {
    b.source = (*parameter)->source;
    values[(*parameter)->id] = build_parameter(&b, (*parameter)->shape);
  }
  EACH (parameter, function->parameters)
    values[(*parameter)->id] = constrained(&b, constraints, *parameter, values[(*parameter)->id]);
  EACH (item, function->nodes) {
    const Node *node = *item;
    if (node->op == OP_PARAMETER || node->op == OP_RESULT) continue;
    b.source = node->source;
    Nodes built = build_like(&b, node, nodes_map(arena, node->operands, values),
                             constrain_regions(arena, node, constraints));
    for (int i = 0; i < built.count; i++)
      values[node->results.at[i]->id] =
          constrained(&b, constraints, node->results.at[i], built.at[i]);
  }
  return builder_finish(&b, nodes_map(arena, function->results, values));
}
