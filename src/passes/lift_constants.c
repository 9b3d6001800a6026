#include "passes/lift_constants.h"

#include "graph/builder.h"

// Where the operands that give sizes begin; past the last, for an op that has none.
static int first_size_operand(const Node *node) {
  switch (node->op) {
  case OP_DYNAMIC_STRIDED_SLICE: return 1;
  case OP_DYNAMIC_PAD:
  case OP_DYNAMIC_GATHER:
  case OP_DYNAMIC_CONVOLUTION: return 2;
  default: return node->operands.count;
  }
}

// A flag for each node that a size may depend on.
static bool *find_sizes(Arena *arena, Function *function) {
  bool *gives_size = NEW(arena, bool, function->nodes.count);
  for (int id = function->nodes.count - 1; id >= 0; id--) {
    Node *node = function->nodes.at[id];
    bool all = gives_size[id];
    EACH (region, node->regions) all |= ((*region)->traits & TRAIT_SIZED) != 0;
    for (int i = all ? 0 : first_size_operand(node); i < node->operands.count; i++)
      gives_size[node_operand(node, i)->id] = true;
  }
  return gives_size;
}

static bool inline_call(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op != OP_CALL || node_bytes(draft, ATTR_NAME).size) return false;
  *values = build_inline(b, draft->regions.at[0], draft->operands);
  return true;
}

static Function *inline_calls(Arena *arena, Function *function) {
  Builder b = builder_begin(arena, function->name);
  b.rewrite = inline_call;
  return builder_finish_copy(&b, function);
}

static Function *with_parameters_for(Arena *arena, Function *function, Nodes constants) {
  Builder b = builder_begin(arena, function->name);
  Node **names = NEW(arena, Node *, function->nodes.count);
  EACH (node, function->parameters) names[(*node)->id] = build_parameter(&b, (*node)->shape);
  EACH (node, constants) names[(*node)->id] = build_parameter(&b, (*node)->shape);
  EACH (each, function->nodes) {
    const Node *node = *each;
    if (names[node->id]) continue;
    b.source = node->source;
    Nodes values = build_like(&b, node, nodes_map(arena, node->operands, names), node->regions);
    for (int i = 0; i < values.count; i++) names[node->results.at[i]->id] = values.at[i];
  }
  return builder_finish(&b, nodes_map(arena, function->results, names));
}

Module lift_constants(const Module *module, Nodes *out_constants) {
  Arena *arena = module->arena;
  Function *flat = inline_calls(arena, module->entry);
  const bool *gives_size = find_sizes(arena, flat);
  Nodes constants = {0};
  EACH (node, flat->nodes)
    if ((*node)->op == OP_CONSTANT && !gives_size[(*node)->id]) PUSH(arena, &constants, *node);

  Module lifted = *module;
  lifted.entry = with_parameters_for(arena, flat, constants);
  lifted.parameters = NEW(arena, Port, lifted.entry->parameters.count);
  for (int i = 0; i < lifted.entry->parameters.count; i++)
    lifted.parameters[i] =
        i < flat->parameters.count ? module->parameters[i] : (Port){.alias = NO_ALIAS};
  *out_constants = constants;
  return lifted;
}
