#include "passes/bf16_products.h"

#include "graph/builder.h"

static bool round_product(Builder *b, const Node *draft, Nodes *values) {
  bool is_product = op_is_product(draft->op) || draft->op == OP_DYNAMIC_CONVOLUTION;
  if (!is_product || !ints_all_equal(node_ints(draft, ATTR_PRECISION), PRECISION_DEFAULT))
    return false;
  Dtype left = node_operand(draft, 0)->shape.dtype, right = node_operand(draft, 1)->shape.dtype;
  if (!(left == DTYPE_F32 && (right == DTYPE_F32 || right == DTYPE_BF16)) &&
      !(left == DTYPE_BF16 && right == DTYPE_F32))
    return false;
  Nodes operands = nodes_copy(b->arena, draft->operands);
  for (int i = 0; i < 2; i++) operands.at[i] = build_convert(b, operands.at[i], DTYPE_BF16);
  *values = build_like(b, draft, operands, draft->regions);
  return true;
}

static Function *round_function(const Builder *outer, const Function *function);

static bool round_regions(Builder *b, const Node *draft, Nodes *values) {
  Functions regions = {0};
  bool changes = false;
  EACH (region, draft->regions) {
    PUSH(b->arena, &regions, round_function(b, *region));
    changes |= regions.at[regions.count - 1] != *region;
  }
  if (changes) *values = build_like(b, draft, draft->operands, regions);
  return changes;
}

static bool rewrite(Builder *b, const Node *draft, Nodes *values) {
  return round_product(b, draft, values) || round_regions(b, draft, values);
}

// The builder's context maps each function, old or new, to its rounded form.
static Function *round_function(const Builder *outer, const Function *function) {
  Table *known = outer->context;
  Function *rounded = table_get_by_address(known, function);
  if (rounded) return rounded;
  Builder b = builder_begin_region(outer, function->name);
  rounded = builder_finish_copy(&b, function);
  *table_slot_by_address(b.arena, known, function) = rounded;
  *table_slot_by_address(b.arena, known, rounded) = rounded;
  return rounded;
}

// It comes before partitioning, so it cannot be a stage of the pipeline, which drops shardings.
Module round_products_to_bf16(const Module *module) {
  Table known = {0};
  Builder b = {.arena = module->arena, .rewrite = rewrite, .context = &known};
  Module rounded = *module;
  rounded.entry = round_function(&b, module->entry);
  return rounded;
}
