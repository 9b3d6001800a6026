#include "spmd/flatten.h"

// Several times the largest unrolled model, and about 2 GB of compiler memory.
enum { MOST_GROWTH = 1 << 21 };

static bool may_inline(Builder *b, const Function *function) {
  Flattener *flattener = b->context;
  if (table_add_address(b->arena, &flattener->seen, function)) return true;
  flattener->growth += function->nodes.count + 1;
  return flattener->growth < MOST_GROWTH;
}

static Function *copy_region(const Builder *outer, Function *region) {
  Builder b = builder_begin_region(outer, region->name);
  Draft call = {OP_CALL, build_parameters_like(&b, region->parameters),
                .regions = FUNCTIONS(region)};
  return builder_finish(&b, build_values(&b, call));
}

static bool inline_calls(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op == OP_CALL) {
    if (node_attr(draft, ATTR_PARTITION) || !may_inline(b, draft->regions.at[0])) return false;
    *values = build_inline(b, draft->regions.at[0], draft->operands);
    return true;
  }
  if (draft->op != OP_WHILE && draft->op != OP_CASE) return false;
  Functions regions = {0};
  EACH (region, draft->regions) PUSH(b->arena, &regions, copy_region(b, *region));
  b->rewrite = NULL;
  *values = build_like(b, draft, draft->operands, regions);
  b->rewrite = inline_calls;
  return true;
}

Function *flatten(Arena *arena, Flattener *flattener, const Function *function) {
  Builder b = builder_begin(arena, function->name);
  b.rewrite = inline_calls;
  b.context = flattener;
  return builder_finish_copy(&b, function);
}
