#include "passes/rebuild.h"

#include "passes/control.h"
#include "passes/narrow.h"

// Calls that each call the next twice grow exponentially. This allows five times the largest
// program that we aim to compile in a second; past it, calls stay calls.
enum { MOST_GROWTH = 500000 };

typedef struct {
  Builder *b;
  bool is_scalar; // Whether this is within a scalar region, where no control flow can stay.
} Walk;

static Nodes walk_inline(Walk walk, const Function *function, Nodes arguments);

bool op_has_scalar_regions(Op op) {
  return op != OP_CALL && op != OP_PARTS && op != OP_WHILE && op != OP_CASE && op != OP_CUSTOM_CALL;
}

bool node_can_be_speculated(const Node *node) {
  return op_has_scalar_regions(node->op) && node->op != OP_BARRIER &&
         node->shape.dtype != DTYPE_TOKEN && !op_has(node->op, TRAIT_COLLECTIVE) &&
         !node_has_effects(node);
}

static bool count_copy(const Builder *b, const Function *function, int64_t most_growth) {
  Stage *stage = builder_stage(b);
  if (table_add_address(b->arena, &stage->copied, function)) return true;
  if (stage->growth + function->nodes.count > most_growth) return false;
  stage->growth += function->nodes.count;
  return true;
}

bool may_copy(const Builder *b, const Function *function) {
  return count_copy(b, function, MOST_GROWTH);
}

bool *find_needed(Arena *arena, const Function *function, Nodes roots, Node *const *known,
                  Keep keep) {
  bool *needed = NEW(arena, bool, function->nodes.count);
  bool seeks_effects = keep == KEEP_EFFECTS && function->has_effects;
  EACH (root, roots) needed[(*root)->id] = true;
  for (int id = function->nodes.count - 1; id >= 0; id--) {
    const Node *node = function->nodes.at[id];
    if (keep == KEEP_ALL || (seeks_effects && node_has_effects(node))) needed[id] = true;
    if (!needed[id] || (known && known[id])) continue;
    EACH (operand, node->operands) needed[(*operand)->id] = true;
  }
  return needed;
}

static Nodes force_inline(Walk walk, const Node *node, const Function *function, Nodes arguments) {
  if (!count_copy(walk.b, function, INT64_C(2) * MOST_GROWTH))
    fail_node(walk.b->arena, node, SY_UNIMPLEMENTED,
              "must be inlined, but that makes the program too large");
  return walk_inline(walk, function, arguments);
}

// Computes every branch, and selects.
static Nodes flatten_case(Walk walk, const Node *node, Nodes operands) {
  Builder *b = walk.b;
  Nodes arguments = nodes_range(operands, 1, operands.count);
  int last = node->regions.count - 1;
  Nodes values = force_inline(walk, node, node->regions.at[last], arguments);
  for (int i = 0; i < last; i++) {
    Node *number = build_full_int(b, operands.at[0]->shape, i);
    Node *is_taken = build_compare(b, COMPARE_EQ, operands.at[0], number);
    Nodes branch = force_inline(walk, node, node->regions.at[i], arguments);
    for (int j = 0; j < values.count; j++)
      values.at[j] = build_select(b, is_taken, branch.at[j], values.at[j]);
  }
  return values;
}

static bool try_inline(Walk walk, const Node *node, Nodes operands, Nodes *values) {
  bool is_call = node->op == OP_CALL || (node->op == OP_MAP && !node_rank(node) && walk.is_scalar);
  if (is_call) {
    const Function *callee = node->regions.at[0];
    // Sizes may come from the caller's constants.
    if (walk.is_scalar || callee->traits & TRAIT_SIZED)
      *values = force_inline(walk, node, callee, operands);
    else if (builder_runs(walk.b, PASS_INLINE) && may_copy(walk.b, callee))
      *values = walk_inline(walk, callee, operands);
    else
      return false;
    return true;
  }
  if (node->op != OP_CASE || node_has_effects(node)) return false;
  if (!walk.is_scalar && !(builder_runs(walk.b, PASS_SIMPLIFY) && case_is_cheap(node)))
    return false;
  *values = flatten_case(walk, node, operands);
  return true;
}

static Functions rebuild_regions(Walk walk, const Node *node) {
  Functions regions = {0};
  EACH (region, node->regions)
    PUSH(walk.b->arena, &regions,
         rebuild_function(walk.b, *region, op_has_scalar_regions(node->op)));
  return regions;
}

static Nodes walk_node(Walk walk, const Node *node, Nodes operands, const bool *needed) {
  Nodes values;
  if (try_inline(walk, node, operands, &values)) return values;
  if (node->op == OP_WHILE && rebuild_loop(walk.b, node, operands, needed, &values)) return values;
  if (node->op == OP_CASE && rebuild_case(walk.b, node, operands, needed, &values)) return values;
  return build_like(walk.b, node, operands, rebuild_regions(walk, node));
}

static Nodes walk_part(Walk walk, const Function *function, Nodes roots, Node **values, Keep keep) {
  Builder *b = walk.b;
  Source outer = b->source;
  const bool *needed = find_needed(b->arena, function, roots, values, keep);
  const Box *boxes = keep != KEEP_ALL && builder_runs(b, PASS_SIMPLIFY)
                         ? find_boxes(b->arena, function, roots, needed, values)
                         : NULL;
  EACH (item, function->nodes) {
    const Node *node = *item;
    if (!needed[node->id] || values[node->id] || node->op == OP_PARAMETER || node->op == OP_RESULT)
      continue;
    b->source = node->source.file || node->source.line ? node->source : outer;
    Nodes operands = nodes_map(b->arena, node->operands, values);
    if (boxes && is_narrowed(node, boxes)) {
      values[node->id] = build_narrowed(b, node, operands, rebuild_regions(walk, node), boxes);
      continue;
    }
    Nodes built = walk_node(walk, node, operands, needed);
    for (int i = 0; i < built.count; i++) {
      Node **value = &values[node->results.at[i]->id];
      if (!*value) *value = built.at[i];
    }
  }
  b->source = outer;
  return nodes_map(b->arena, roots, values);
}

static Nodes walk_inline(Walk walk, const Function *function, Nodes arguments) {
  Node **values = NEW(walk.b->arena, Node *, function->nodes.count);
  for (int i = 0; i < arguments.count; i++)
    values[function->parameters.at[i]->id] = arguments.at[i];
  Keep keep = builder_runs(walk.b, PASS_DCE) || walk.is_scalar ? KEEP_EFFECTS : KEEP_ALL;
  return walk_part(walk, function, function->results, values, keep);
}

Nodes rebuild_part(Builder *b, const Function *function, Nodes roots, Node **values, Keep keep) {
  return walk_part((Walk){b}, function, roots, values, keep);
}

Nodes rebuild_inline(Builder *b, const Function *function, Nodes arguments) {
  return walk_inline((Walk){b}, function, arguments);
}

Function *rebuild_function(const Builder *outer, const Function *function, bool is_scalar) {
  Table *memo = &builder_stage(outer)->rebuilt;
  uintptr_t key[] = {(uintptr_t)function, is_scalar};
  // Each reduction comes with its own copy of a combiner, and one of each will do.
  if (is_scalar && function_monoid(function) != OP_COUNT) {
    key[0] = function_monoid(function);
    key[1] = function->results.at[0]->shape.dtype;
  }
  Function *rebuilt = table_get(memo, key, sizeof key);
  if (rebuilt) return rebuilt;
  Builder b = builder_begin_region(outer, function->name);
  EACH (parameter, function->parameters) {
    b.source = (*parameter)->source;
    build_parameter(&b, (*parameter)->shape);
  }
  b.source = outer->source;
  rebuilt =
      builder_finish(&b, walk_inline((Walk){&b, is_scalar}, function, b.function->parameters));
  *table_slot(b.arena, memo, key, sizeof key) = rebuilt;
  return rebuilt;
}
