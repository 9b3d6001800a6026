#include "graph/builder.h"

#include "graph/check.h"
#include "graph/share.h"

#include <assert.h>

Builder builder_begin(Arena *arena, const char *name) {
  Function *function = NEW(arena, Function, 1);
  function->name = name;
  return (Builder){.arena = arena, .function = function};
}

Builder builder_begin_region(const Builder *outer, const char *name) {
  Builder b = *outer;
  b.function = builder_begin(outer->arena, name).function;
  b.shared = (Table){0};
  return b;
}

static bool is_value_of(const Function *function, const Node *node) {
  return node && node->id >= 0 && node->id < function->nodes.count &&
         function->nodes.at[node->id] == node && node->shape.dtype != DTYPE_NONE;
}

static void expect_own_values(const Builder *b, Nodes values, const char *user) {
  for (int i = 0; i < values.count; i++)
    if (!is_value_of(b->function, values.at[i]))
      fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
              "%s: expected operand %d to be a single value of the same function", user, i);
}

Function *builder_finish(Builder *b, Nodes results) {
  expect_own_values(b, results, "return");
  b->function->results = nodes_copy(b->arena, results);
  return b->function;
}

static void give_results(Arena *arena, Node *node, Shapes shapes) {
  node->results = LIST_NEW(arena, Nodes, shapes.count);
  if (shapes.count == 1) {
    node->shape = shapes.at[0];
    node->results.at[0] = node;
    return;
  }
  Nodes owner = nodes_of_one(arena, node);
  for (int i = 0; i < shapes.count; i++) {
    Node *result = node->results.at[i] = NEW(arena, Node, 1);
    *result = (Node){OP_RESULT, -1, shapes.at[i], owner, .source = node->source};
    result->results = (Nodes){&node->results.at[i], 1, 0};
    result->attrs = LIST_NEW(arena, Attrs, 1);
    result->attrs.at[0] = (Attr){ATTR_INDEX, .integer = i};
  }
}

static void append(Builder *b, Node *node) {
  node->id = b->function->nodes.count;
  PUSH(b->arena, &b->function->nodes, node);
}

static Nodes add_node(Builder *b, Node *node) {
  Function *function = b->function;
  if (node_has_effects(node)) {
    function->has_effects = true;
  } else if (b->share && node->op != OP_PARAMETER) {
    uint64_t hash = node_hash(node);
    void **slot = table_slot(b->arena, &b->shared, &hash, sizeof hash);
    Node *earlier = *slot;
    if (earlier && nodes_are_alike(earlier, node)) return earlier->results;
    *slot = node;
  }
  function->traits |= op_table[node->op].traits;
  EACH (region, node->regions) {
    function->traits |= (*region)->traits;
    function->depth = (int)max64(function->depth, (*region)->depth + 1);
  }
  if (function->depth > MOST_DEPTH)
    fail_node(b->arena, node, SY_UNIMPLEMENTED, "regions and calls nest more than %d deep",
              MOST_DEPTH);
  append(b, node);
  if (node->op == OP_PARAMETER) PUSH(b->arena, &function->parameters, node);
  if (node->results.count != 1)
    EACH (result, node->results) append(b, *result);
  return node->results;
}

static bool try_rewrite(Builder *b, const Node *draft, Nodes *values) {
  if (!b->rewrite || draft->op == OP_PARAMETER || !b->rewrite(b, draft, values)) return false;
  assert(values->count == draft->results.count);
  for (int i = 0; i < values->count; i++)
    if (!shape_equal(values->at[i]->shape, draft->results.at[i]->shape))
      fail_node(b->arena, draft, SY_INTERNAL, "rewriting turned result %d from %s into %s", i,
                shape_text(b->arena, draft->results.at[i]->shape),
                shape_text(b->arena, values->at[i]->shape));
  return true;
}

// The draft's attributes and shapes must already live in the arena.
static Nodes build_kept(Builder *b, Draft draft) {
  expect_own_values(b, draft.operands, op_name(draft.op));
  Node *node = NEW(b->arena, Node, 1);
  *node = (Node){draft.op, -1, .attrs = draft.attrs, .source = b->source};
  node->operands = nodes_copy(b->arena, draft.operands);
  node->regions = LIST_NEW(b->arena, Functions, draft.regions.count);
  for (int i = 0; i < draft.regions.count; i++) node->regions.at[i] = draft.regions.at[i];
  give_results(b->arena, node, check_node(b, node, draft.shapes));
  Nodes values;
  return try_rewrite(b, node, &values) ? values : add_node(b, node);
}

static Attrs copy_attrs(Arena *arena, Attrs attrs) {
  Attrs copy = LIST_NEW(arena, Attrs, attrs.count);
  for (int i = 0; i < attrs.count; i++) {
    Attr attr = attrs.at[i];
    if (attr_form(attr.key) == FORM_INTS) attr.ints = ints_copy(arena, attr.ints);
    if (attr_form(attr.key) == FORM_BYTES)
      attr.bytes.at = attr.bytes.size ? arena_string(arena, attr.bytes.at, attr.bytes.size) : "";
    copy.at[i] = attr;
  }
  return copy;
}

static Shapes copy_shapes(Arena *arena, Shapes shapes) {
  Shapes copy = LIST_NEW(arena, Shapes, shapes.count);
  for (int i = 0; i < shapes.count; i++)
    copy.at[i] = (Shape){shapes.at[i].dtype, ints_copy(arena, shapes.at[i].dims)};
  return copy;
}

Nodes build_values(Builder *b, Draft draft) {
  draft.attrs = copy_attrs(b->arena, draft.attrs);
  draft.shapes = copy_shapes(b->arena, draft.shapes);
  return build_kept(b, draft);
}

Node *build(Builder *b, Draft draft) {
  Nodes values = build_values(b, draft);
  if (values.count != 1)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "%s: expected one result, found %d",
            op_name(draft.op), values.count);
  return values.at[0];
}

Nodes build_final(Builder *b, Draft draft) {
  Rewrite *rewrite = b->rewrite;
  b->rewrite = NULL;
  Nodes values = build_values(b, draft);
  b->rewrite = rewrite;
  return values;
}

Nodes build_like(Builder *b, const Node *node, Nodes operands, Functions regions) {
  Shapes shapes = nodes_shapes(b->arena, node->results);
  return build_kept(b, (Draft){node->op, operands, node->attrs, regions, shapes});
}

Nodes build_variant(Builder *b, const Node *node, Nodes operands, Attrs changes, Shapes shapes) {
  const Node changed = {.attrs = changes};
  Attrs attrs = copy_attrs(b->arena, changes);
  EACH (attr, node->attrs)
    if (!node_attr(&changed, attr->key)) PUSH(b->arena, &attrs, *attr);
  shapes = copy_shapes(b->arena, shapes);
  return build_kept(b, (Draft){node->op, operands, attrs, node->regions, shapes});
}

Nodes build_inline(Builder *b, const Function *function, Nodes arguments) {
  if (arguments.count != function->parameters.count)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "expected %d arguments, found %d",
            function->parameters.count, arguments.count);
  Source caller = b->source;
  Node **values = NEW(b->arena, Node *, function->nodes.count);
  for (int i = 0; i < arguments.count; i++)
    values[function->parameters.at[i]->id] = arguments.at[i];
  EACH (item, function->nodes) {
    const Node *node = *item;
    if (node->op == OP_PARAMETER || node->op == OP_RESULT) continue;
    b->source = node->source.file || node->source.line ? node->source : caller;
    Nodes built = build_like(b, node, nodes_map(b->arena, node->operands, values), node->regions);
    for (int i = 0; i < built.count; i++) values[node->results.at[i]->id] = built.at[i];
  }
  b->source = caller;
  return nodes_map(b->arena, function->results, values);
}

Function *builder_finish_copy(Builder *b, const Function *function) {
  Nodes parameters = build_parameters_like(b, function->parameters);
  return builder_finish(b, build_inline(b, function, parameters));
}
