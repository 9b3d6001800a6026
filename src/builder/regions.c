// Regions and control flow. The graph's regions capture nothing, so a value from outside becomes a
// further parameter, and the op that uses the region passes it in.
#include "builder/state.h"

Node *builder_resolve(sy_builder *b, sy_value *value) {
  sy_region *here = b->current;
  Builder *graph = &here->graph;
  if (!value) refuse(graph, "expected a value, found NULL");
  if (value->region == here) return value->node;
  if (value->region->owner != b) refuse(graph, "a value of another builder is used");
  Shape shape = value->node->shape;
  const void *element = node_splat(value->node);
  if (element) return build_splat(graph, shape, element);
  if (!value->region->is_open)
    refuse(graph, "a %s is used after the end of its region", shape_text(&b->arena, shape));
  void **slot = table_slot(&b->arena, &here->stand_ins, (const void *)&value, sizeof(sy_value *));
  if (!*slot) {
    *slot = build_parameter(graph, shape);
    PUSH(&b->arena, &here->captures, value);
  }
  return *slot;
}

static Nodes begin_region(sy_builder *b, Nodes none, const void *context) {
  (void)context;
  sy_region region = {builder_begin_region(builder_graph(b), "region"), b, b->current, true};
  b->current = arena_copy(&b->arena, &region, sizeof region);
  return none;
}

void sy_region_begin(sy_builder *b) { builder_make(b, (Operands){0}, begin_region, NULL); }

static Nodes end_region(sy_builder *b, Nodes results, const void *context) {
  (void)context;
  if (b->current == b->entry) refuse(builder_graph(b), "a region is ended, but none was begun");
  builder_finish(builder_graph(b), results);
  b->current->is_open = false;
  b->current = b->current->outer;
  return (Nodes){0};
}

sy_region *sy_region_end(sy_builder *b, sy_values results) {
  if (!b) return NULL;
  sy_region *region = b->current;
  builder_make(b, (Operands){{results}}, end_region, NULL);
  return b->error ? NULL : region;
}

sy_region *sy_combiner(sy_builder *b, sy_opcode opcode, sy_dtype dtype) {
  sy_region_begin(b);
  sy_value *x = sy_parameter(b, NULL, (sy_shape){dtype});
  sy_value *y = sy_parameter(b, NULL, (sy_shape){dtype});
  return sy_region_end(b, SY_VALUES(sy_binary(b, opcode, x, y)));
}

static const sy_region *region_at(sy_builder *b, const char *user, sy_regions regions, int index) {
  const sy_region *region = regions.at[index];
  if (!region || region->owner != b)
    refuse(builder_graph(b), "%s: expected region %d to be one of this builder's", user, index);
  return region;
}

Functions closed_regions(sy_builder *b, const char *user, sy_regions regions) {
  Functions functions = {0};
  for (int i = 0; i < regions.count; i++) {
    const sy_region *region = region_at(b, user, regions, i);
    if (region->captures.count)
      refuse(builder_graph(b), "%s: region %d may not use a %s from outside it", user, i,
             shape_text(&b->arena, region->captures.at[0]->node->shape));
    PUSH(&b->arena, &functions, region->graph.function);
  }
  return functions;
}

// All that the regions of one op capture.
typedef struct {
  Nodes nodes;     // Where the op is built.
  Table positions; // From a value to an int: its position in `nodes`.
} Captured;

static void **position_slot(sy_builder *b, Captured *captured, sy_value *const *value) {
  return table_slot(&b->arena, &captured->positions, (const void *)value, sizeof(sy_value *));
}

static void capture(sy_builder *b, const sy_region *region, Captured *captured) {
  EACH (value, region->captures) {
    void **slot = position_slot(b, captured, value);
    if (*slot) continue;
    *slot = arena_copy(&b->arena, &captured->nodes.count, sizeof(int));
    PUSH(&b->arena, &captured->nodes, builder_resolve(b, *value));
  }
}

// The region as a function of its declared parameters and then of all that is captured. A loop's
// body also hands the latter on.
static Function *close_over(sy_builder *b, const sy_region *region, Captured *captured,
                            bool hands_on) {
  Function *function = region->graph.function;
  if (!captured->nodes.count) return function;
  Builder graph = builder_begin_region(builder_graph(b), function->name);
  Nodes arguments = LIST_NEW(&b->arena, Nodes, function->parameters.count);
  Nodes passed = LIST_NEW(&b->arena, Nodes, captured->nodes.count);
  EACH (parameter, region->parameters)
    arguments.at[node_int(*parameter, ATTR_INDEX)] = build_parameter(&graph, (*parameter)->shape);
  for (int i = 0; i < passed.count; i++)
    passed.at[i] = build_parameter(&graph, captured->nodes.at[i]->shape);
  sy_value **value = region->captures.at;
  EACH (argument, arguments)
    if (!*argument) *argument = passed.at[*(int *)*position_slot(b, captured, value++)];
  Nodes results = build_inline(&graph, function, arguments);
  for (int i = 0; hands_on && i < passed.count; i++) PUSH(&b->arena, &results, passed.at[i]);
  return builder_finish(&graph, results);
}

typedef struct {
  Op op;
  sy_regions regions;
} Control;

static Nodes make_control(sy_builder *b, Nodes operands, const void *context) {
  const Control *control = context;
  bool is_loop = control->op == OP_WHILE;
  Captured captured = {0};
  for (int i = 0; i < control->regions.count; i++)
    capture(b, region_at(b, op_name(control->op), control->regions, i), &captured);
  Draft draft = {control->op, nodes_copy(&b->arena, operands)};
  EACH (node, captured.nodes) PUSH(&b->arena, &draft.operands, *node);
  for (int i = 0; i < control->regions.count; i++)
    PUSH(&b->arena, &draft.regions,
         close_over(b, control->regions.at[i], &captured, is_loop && i == 1));
  Nodes results = build_values(builder_graph(b), draft);
  return is_loop ? nodes_range(results, 0, operands.count) : results;
}

sy_values sy_while(sy_builder *b, sy_region *condition, sy_region *body, sy_values state) {
  return builder_make(b, (Operands){{state}}, make_control,
                      &(Control){OP_WHILE, SY_REGIONS(condition, body)});
}

sy_values sy_case(sy_builder *b, sy_value *index, sy_regions branches, sy_values arguments) {
  return builder_make(b, (Operands){{SY_VALUES(index), arguments}}, make_control,
                      &(Control){OP_CASE, branches});
}

static Nodes make_branch_index(sy_builder *b, Nodes operands, const void *context) {
  (void)context;
  Node *condition = operands.at[0];
  if (!shape_equal(condition->shape, (Shape){DTYPE_PRED}))
    refuse(builder_graph(b), "if: expected the condition to be pred[], found %s",
           shape_text(&b->arena, condition->shape));
  return build_convert(builder_graph(b), condition, DTYPE_S32)->results;
}

sy_values sy_if(sy_builder *b, sy_value *condition, sy_region *if_true, sy_region *if_false,
                sy_values arguments) {
  sy_value *index = builder_make_one(b, condition, make_branch_index, NULL);
  return sy_case(b, index, SY_REGIONS(if_false, if_true), arguments);
}

sy_values sy_invoke(sy_builder *b, sy_region *function, sy_values arguments) {
  return builder_make(b, (Operands){{arguments}}, make_control,
                      &(Control){OP_CALL, SY_REGIONS(function)});
}
