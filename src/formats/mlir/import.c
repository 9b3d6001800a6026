// Functions, regions and the values that flow between them.
//
// A value becomes one node for each leaf of its type. The graph's regions capture nothing, so a
// value from outside a region is either built again inside (a constant) or passed in as an extra
// parameter (by while and case). Each region is imported once, so the values that a region about to
// be imported takes from outside are just those that already have an owner.
#include "formats/mlir/importer.h"

#include <string.h>

// Whether it is a constant, or a constant after a few broadcasts, reshapes and conversions.
static bool is_constant(const Node *node) {
  enum { MOST_STEPS = 4 };
  for (int step = 0; step < MOST_STEPS && node->op != OP_CONSTANT; step++) {
    if (node->op != OP_BROADCAST && node->op != OP_RESHAPE && node->op != OP_CONVERT) return false;
    node = node_operand(node, 0);
  }
  return node->op == OP_CONSTANT;
}

static bool is_cloned(const MlirValue *value) {
  return value->nodes.count == 1 && is_constant(value->nodes.at[0]);
}

static Node *clone(Builder *b, const Node *node) {
  Node *operand = node->operands.count ? clone(b, node_operand(node, 0)) : NULL;
  return build_like(b, node, (Nodes){&operand, operand != NULL}, (Functions){0}).at[0];
}

static void borrow(ImportScope *scope, const MlirValue *value, Nodes nodes) {
  Arena *arena = scope->builder.arena;
  void *kept = arena_copy(arena, &nodes, sizeof nodes);
  *table_slot_by_address(arena, &scope->borrowed, value) = kept;
}

static Nodes nodes_of(ImportScope *scope, const MlirValue *value) {
  Builder *b = &scope->builder;
  if (value->owner == b->function) return value->nodes;
  const Nodes *borrowed = table_get_by_address(&scope->borrowed, value);
  if (borrowed) return *borrowed;
  if (!value->owner)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "a value is used before it is defined");
  if (!is_cloned(value))
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED,
            "expected an argument of this region or a constant, found a value computed outside it; "
            "only while, if and case may capture values");
  Nodes nodes = nodes_of_one(b->arena, clone(b, value->nodes.at[0]));
  borrow(scope, value, nodes);
  return nodes;
}

static Nodes flatten(ImportScope *scope, MlirValues values) {
  Nodes nodes = {0};
  EACH (value, values) nodes_append(scope->builder.arena, &nodes, nodes_of(scope, *value));
  return nodes;
}

static void add_leaves(const Builder *b, Shapes *shapes, const MlirType *type) {
  if (type->refusal) fail_at(b->arena, b->source, SY_UNIMPLEMENTED, "%s", type->refusal);
  if (!shapes->count) {
    *shapes = (Shapes){type->leaves.at, type->leaves.count};
    return;
  }
  EACH (leaf, type->leaves) PUSH(b->arena, shapes, *leaf);
}

static Shapes leaves_of(const Builder *b, MlirTypes types) {
  Shapes shapes = {0};
  EACH (type, types) add_leaves(b, &shapes, *type);
  return shapes;
}

static Shapes shapes_of(const Builder *b, MlirValues values) {
  Shapes shapes = {0};
  EACH (value, values) add_leaves(b, &shapes, (*value)->type);
  return shapes;
}

// Fails unless `nodes` have the shapes that the program declares for them.
static void check_declared(const Builder *b, const char *owner, const char *what, Shapes declared,
                           Nodes nodes) {
  if (declared.count != nodes.count)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "%s: expected %d %ss, as declared, found %d",
            owner, declared.count, what, nodes.count);
  for (int i = 0; i < nodes.count; i++)
    if (!shape_equal(declared.at[i], nodes.at[i]->shape))
      fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
              "%s: expected %s %d to be %s, as declared, found %s", owner, what, i,
              shape_text(b->arena, declared.at[i]), shape_text(b->arena, nodes.at[i]->shape));
}

static void bind(const Builder *b, MlirValues values, Nodes nodes) {
  int next = 0;
  EACH (value, values) {
    int end = next + (*value)->type->leaves.count;
    (*value)->nodes = nodes_range(nodes, next, end);
    (*value)->owner = b->function;
    next = end;
  }
}

static Nodes import_placed(Import im, ImportRule *rule) {
  Builder *outer = im.b, placed = begin_placed(outer, im.operands);
  Nodes operands = im.operands;
  Annotations annotations = im.annotations;
  im.b = &placed;
  im.operands = nodes_copy(im.arena, placed.function->parameters);
  im.annotations.count = 0;
  return finish_placed(outer, &placed, operands, rule(&im), annotations);
}

static void import_op(ImportScope *scope, const MlirOp *op) {
  Builder *b = &scope->builder;
  b->source = op->source;
  Import im = {scope, b->arena, b, op};
  im.shapes = shapes_of(b, op->results);
  im.operands = flatten(scope, op->operands);
  im.annotations = import_annotations(&im, op->attrs);
  ImportRule *rule = find_import_rule(&im);
  Nodes results = is_placed(im.target, im.annotations) ? import_placed(im, rule) : rule(&im);
  b->source = op->source;
  check_declared(b, op->name, "result", im.shapes, results);
  bind(b, op->results, build_annotated(b, results, im.annotations));
}

static bool is_return(const MlirOp *op) {
  return !strcmp(op->name, "stablehlo.return") || !strcmp(op->name, "func.return") ||
         !strcmp(op->name, "sdy.return");
}

// Imports the ops of a region whose arguments are bound, and gives what it returns.
static Nodes import_body(ImportScope *scope, const MlirRegion *region) {
  Builder *b = &scope->builder;
  MlirOps ops = region->ops;
  if (!ops.count || !is_return(ops.at[ops.count - 1]))
    fail_at(b->arena, ops.count ? ops.at[ops.count - 1]->source : b->source, SY_INVALID_ARGUMENT,
            "expected a return to end the region, found %s",
            ops.count ? ops.at[ops.count - 1]->name : "no ops");
  if (++scope->importer->depth > MOST_DEPTH)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "expected calls and regions at most %d deep, found more", MOST_DEPTH);
  for (int i = 0; i < ops.count - 1; i++) import_op(scope, ops.at[i]);
  scope->importer->depth--;
  b->source = ops.at[ops.count - 1]->source;
  return flatten(scope, ops.at[ops.count - 1]->operands);
}

static Nodes add_parameters(Builder *b, MlirValues values) {
  Shapes shapes = shapes_of(b, values);
  Nodes parameters = LIST_NEW(b->arena, Nodes, shapes.count);
  for (int i = 0; i < shapes.count; i++) parameters.at[i] = build_parameter(b, shapes.at[i]);
  return parameters;
}

static MlirFunction *find_function(Importer *importer, const char *name, Source user) {
  MlirFunction *function = table_get(&importer->functions, name, strlen(name));
  if (!function)
    fail_at(importer->arena, user, SY_INVALID_ARGUMENT,
            "expected the name of a function of this program, found @%s", name);
  return function;
}

static void check_signature(Builder *b, const MlirFunction *function, Nodes results) {
  const MlirAttr *signature = mlir_find(function->op->attrs, "function_type");
  if (!signature || signature->kind != MLIR_TYPE || signature->type->kind != MLIR_FUNCTION_TYPE)
    fail_at(b->arena, function->op->source, SY_INVALID_ARGUMENT,
            "expected a function_type for @%s, found none", function->name);
  const MlirType *type = signature->type;
  check_declared(b, function->name, "argument", leaves_of(b, type->members),
                 b->function->parameters);
  check_declared(b, function->name, "result", leaves_of(b, type->results), results);
}

// What a callee says of its arguments or results are constraints. The entry function has ports.
static Nodes annotate_ports(ImportScope *scope, const MlirOp *op, const char *list,
                            MlirValues values, Nodes nodes) {
  if (scope->importer->partition_count == 1 || !scope->importer->depth) return nodes;
  Import im = {scope, scope->builder.arena, &scope->builder, op};
  Nodes annotated = {0};
  for (int i = 0; i < values.count; i++) {
    Nodes own =
        nodes_range(nodes, annotated.count, annotated.count + values.at[i]->type->leaves.count);
    nodes_append(im.arena, &annotated,
                 build_annotated(im.b, own, import_port_annotations(&im, list, i)));
  }
  return annotated;
}

Function *import_function(Importer *importer, MlirFunction *function, Source user) {
  if (function->function) return function->function;
  const MlirOp *op = function->op;
  if (function->is_started)
    fail_at(importer->arena, user, SY_UNIMPLEMENTED, "@%s calls itself: recursion is not supported",
            function->name);
  if (op->regions.count != 1 || !op->regions.at[0].ops.count)
    fail_at(importer->arena, user, SY_INVALID_ARGUMENT,
            "expected a function with a body, found only a declaration of @%s", function->name);
  function->is_started = true;
  ImportScope scope = {importer, builder_begin(importer->arena, function->name)};
  Builder *b = &scope.builder;
  b->source = op->source;
  const MlirRegion *body = &op->regions.at[0];
  Nodes parameters = add_parameters(b, body->arguments);
  bind(b, body->arguments, annotate_ports(&scope, op, "arg_attrs", body->arguments, parameters));
  Nodes results = import_body(&scope, body);
  check_signature(b, function, results);
  MlirValues returned = body->ops.at[body->ops.count - 1]->operands;
  results = annotate_ports(&scope, op, "res_attrs", returned, results);
  function->function = builder_finish(b, results);
  return function->function;
}

Function *import_callee(Import *im, const MlirAttr *symbol) {
  if (symbol->kind != MLIR_STRING) import_kind(im, "the callee", symbol, MLIR_SYMBOL);
  Importer *importer = im->scope->importer;
  Source user = im->op->source;
  return import_function(importer, find_function(importer, symbol->text.at, user), user);
}

// The `captured` values become the last parameters, and the last results too if `hands_on`.
static Function *import_region(Import *im, int index, const char *name, MlirValues captured,
                               bool hands_on) {
  const MlirRegion *region = &im->op->regions.at[index];
  ImportScope scope = {im->scope->importer, builder_begin_region(im->b, name)};
  Builder *b = &scope.builder;
  bind(b, region->arguments, add_parameters(b, region->arguments));
  EACH (value, captured) borrow(&scope, *value, add_parameters(b, (MlirValues){value, 1}));
  Nodes results = import_body(&scope, region);
  if (hands_on) nodes_append(b->arena, &results, flatten(&scope, captured));
  return builder_finish(b, results);
}

Functions import_regions(Import *im) {
  Functions regions = LIST_NEW(im->arena, Functions, im->op->regions.count);
  for (int i = 0; i < regions.count; i++)
    regions.at[i] = import_region(im, i, "region", (MlirValues){0}, false);
  return regions;
}

static void expect_regions(const Import *im, int count) {
  if (im->op->regions.count != count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected %d regions, found %d", count,
                im->op->regions.count);
}

Nodes import_in_place(Import *im) {
  expect_regions(im, 1);
  const MlirRegion *region = &im->op->regions.at[0];
  if (region->arguments.count) {
    check_declared(im->b, im->op->name, "argument", shapes_of(im->b, region->arguments),
                   im->operands);
    bind(im->b, region->arguments, im->operands);
  }
  return import_body(im->scope, region);
}

typedef struct {
  Arena *arena;
  MlirValues values;
  Table seen;
} Captures;

static void find_captures(Captures *captures, const MlirOp *outer) {
  EACH (region, outer->regions) {
    EACH (op, region->ops) {
      EACH (operand, (*op)->operands) {
        if (!(*operand)->owner || is_cloned(*operand)) continue;
        if (table_add_address(captures->arena, &captures->seen, *operand))
          PUSH(captures->arena, &captures->values, *operand);
      }
      find_captures(captures, *op);
    }
  }
}

// Finds what the op's regions capture, and adds it to the operands.
static MlirValues pass_captures(Import *im) {
  Captures captures = {im->arena};
  find_captures(&captures, im->op);
  nodes_append(im->arena, &im->operands, flatten(im->scope, captures.values));
  return captures.values;
}

Nodes import_while(Import *im) {
  expect_regions(im, 2);
  int state_count = im->operands.count;
  MlirValues captured = pass_captures(im);
  Function *condition = import_region(im, 0, "condition", captured, false);
  Function *body = import_region(im, 1, "body", captured, true);
  Draft loop = {OP_WHILE, im->operands, .regions = FUNCTIONS(condition, body)};
  return nodes_range(build_values(im->b, loop), 0, state_count);
}

static Functions import_branches(Import *im) {
  import_operand(im, 0, 1);
  MlirValues captured = pass_captures(im);
  Functions branches = LIST_NEW(im->arena, Functions, im->op->regions.count);
  for (int i = 0; i < branches.count; i++)
    branches.at[i] = import_region(im, i, "branch", captured, false);
  return branches;
}

Nodes import_case(Import *im) {
  Functions branches = import_branches(im);
  return build_values(im->b, (Draft){OP_CASE, im->operands, .regions = branches, im->shapes});
}

Nodes import_if(Import *im) {
  expect_regions(im, 2);
  Functions branches = import_branches(im);
  Node **condition = &im->operands.at[0];
  if (!shape_equal((*condition)->shape, (Shape){DTYPE_PRED}))
    import_fail(im, SY_INVALID_ARGUMENT, "expected a pred[] condition, found %s",
                shape_text(im->arena, (*condition)->shape));
  *condition = build_convert(im->b, *condition, DTYPE_S32);
  Functions by_index = FUNCTIONS(branches.at[1], branches.at[0]);
  return build_values(im->b, (Draft){OP_CASE, im->operands, .regions = by_index, im->shapes});
}
