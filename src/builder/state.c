// A builder's life, its error boundary, and its leaves.
#include "builder/state.h"

#include "graph/size.h"
#include "runtime/memory/buffer.h"

#include <stdlib.h>
#include <string.h>

sy_shape sy_shape_of(sy_dtype dtype, sy_ints dims) {
  return (sy_shape){dtype, dims.count, dims.at};
}

sy_value *sy_item(sy_values values, int index) {
  return index >= 0 && index < values.count ? values.at[index] : NULL;
}

sy_shape sy_value_shape(const sy_value *value) {
  return value ? shape_to_public(value->node->shape) : (sy_shape){0};
}

void refuse(const Builder *graph, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(graph->arena, format, arguments);
  va_end(arguments);
  fail_at(graph->arena, graph->source, SY_INVALID_ARGUMENT, "%s", message);
}

typedef struct {
  sy_builder *b;
  Operands operands;
  Maker *make;
  const void *context;
  sy_values values;
} Making;

static void run_maker(void *context) {
  Making *making = context;
  sy_builder *b = making->b;
  builder_graph(b)->source = b->source;
  Nodes operands = {0};
  for (int part = 0; part < COUNT_OF(making->operands.parts); part++) {
    sy_values values = making->operands.parts[part];
    for (int i = 0; i < values.count; i++)
      PUSH(&b->arena, &operands, builder_resolve(b, values.at[i]));
  }
  Nodes made = making->make(b, operands, making->context);
  Values values = LIST_NEW(&b->arena, Values, made.count);
  for (int i = 0; i < made.count; i++)
    values.at[i] = arena_copy(&b->arena, &(sy_value){made.at[i], b->current}, sizeof(sy_value));
  making->values = (sy_values){values.at, values.count};
}

sy_values builder_make(sy_builder *b, Operands operands, Maker *make, const void *context) {
  Making making = {b, operands, make, context};
  if (b && !b->error) b->error = arena_guard(&b->arena, run_maker, &making);
  return making.values;
}

sy_value *builder_make_one(sy_builder *b, sy_value *operand, Maker *make, const void *context) {
  return sy_item(builder_make(b, (Operands){{SY_VALUES(operand)}}, make, context), 0);
}

static sy_value *make_leaf(sy_builder *b, Maker *make, const void *context) {
  return sy_item(builder_make(b, (Operands){0}, make, context), 0);
}

typedef struct {
  sy_builder *b;
  const char *name;
} Opening;

static void open_entry(void *context) {
  const Opening *opening = context;
  sy_builder *b = opening->b;
  const char *name = arena_format(&b->arena, "%s", opening->name);
  b->entry = b->current = NEW(&b->arena, sy_region, 1);
  *b->entry = (sy_region){builder_begin(&b->arena, name), b, .is_open = true};
}

sy_builder *sy_builder_create(const char *name) {
  sy_builder *b = calloc(1, sizeof *b);
  if (!b) return NULL;
  b->replica_count = b->partition_count = 1;
  b->error = arena_guard(&b->arena, open_entry, &(Opening){b, name && *name ? name : "main"});
  return b;
}

void sy_builder_release(sy_builder *b) {
  if (!b) return;
  sy_status_free(b->error);
  arena_release(&b->arena);
  free(b);
}

void sy_builder_fail(sy_builder *b, sy_status status) {
  if (b && !b->error)
    b->error = status;
  else
    sy_status_free(status);
}

static Nodes set_source(sy_builder *b, Nodes none, const void *context) {
  Source source = *(const Source *)context;
  if (source.file && b->source.file && strcmp(source.file, b->source.file) == 0)
    source.file = b->source.file;
  else if (source.file)
    source.file = arena_format(&b->arena, "%s", source.file);
  b->source = source;
  return none;
}

sy_builder *sy_builder_at(sy_builder *b, const char *file, int line) {
  make_leaf(b, set_source, &(Source){file, line});
  return b;
}

Shape builder_shape(sy_builder *b, sy_shape shape) {
  if (shape.rank < 0) refuse(builder_graph(b), "expected a rank, found %d", shape.rank);
  Shape checked = shape_from_public(shape);
  shape_check(&b->arena, b->source, checked);
  return (Shape){checked.dtype, ints_copy(&b->arena, checked.dims)};
}

Port *builder_port(sy_builder *b, const Node *node) {
  if (b->current != b->entry || node->op != OP_PARAMETER) return NULL;
  return &b->parameters.at[node_int(node, ATTR_INDEX)];
}

typedef struct {
  sy_shape shape;
  const void *data; // A name, or elements.
  double value;
  int axis;
} Leaf;

static Nodes make_parameter(sy_builder *b, Nodes none, const void *context) {
  (void)none;
  const Leaf *leaf = context;
  const char *name = arena_text(&b->arena, leaf->data);
  Node *parameter = build_parameter(builder_graph(b), builder_shape(b, leaf->shape));
  PUSH(&b->arena, &b->current->parameters, parameter);
  if (b->current == b->entry) PUSH(&b->arena, &b->parameters, (Port){name, .alias = NO_ALIAS});
  return parameter->results;
}

sy_value *sy_parameter(sy_builder *b, const char *name, sy_shape shape) {
  return make_leaf(b, make_parameter, &(Leaf){shape, name});
}

static Nodes make_constant(sy_builder *b, Nodes none, const void *context) {
  (void)none;
  const Leaf *leaf = context;
  Shape shape = builder_shape(b, leaf->shape);
  if (!leaf->data && shape_bytes(shape))
    refuse(builder_graph(b), "constant: expected the elements of %s, found NULL",
           shape_text(&b->arena, shape));
  return build_constant(builder_graph(b), shape, leaf->data)->results;
}

sy_value *sy_constant(sy_builder *b, sy_shape shape, const void *elements) {
  return make_leaf(b, make_constant, &(Leaf){shape, elements});
}

static Nodes make_full(sy_builder *b, Nodes none, const void *context) {
  (void)none;
  const Leaf *leaf = context;
  Shape shape = builder_shape(b, leaf->shape);
  if (shape.dtype == DTYPE_TOKEN) refuse(builder_graph(b), "a token holds no number");
  return build_full(builder_graph(b), shape, leaf->value)->results;
}

sy_value *sy_full(sy_builder *b, sy_shape shape, double value) {
  return make_leaf(b, make_full, &(Leaf){shape, .value = value});
}

sy_value *sy_scalar(sy_builder *b, sy_dtype dtype, double value) {
  return sy_full(b, (sy_shape){dtype}, value);
}

static Nodes make_iota(sy_builder *b, Nodes none, const void *context) {
  (void)none;
  const Leaf *leaf = context;
  return build_iota(builder_graph(b), builder_shape(b, leaf->shape), leaf->axis)->results;
}

sy_value *sy_iota(sy_builder *b, sy_shape shape, int axis) {
  return make_leaf(b, make_iota, &(Leaf){shape, .axis = axis});
}

static Nodes set_alias(sy_builder *b, Nodes operands, const void *context) {
  int result = *(const int *)context;
  Port *port = builder_port(b, operands.at[0]);
  if (!port) refuse(builder_graph(b), "alias: expected a parameter of the program");
  if (result < 0) refuse(builder_graph(b), "alias: expected a result's number, found %d", result);
  port->alias = result;
  return operands;
}

void sy_alias(sy_builder *b, sy_value *parameter, int result) {
  builder_make_one(b, parameter, set_alias, &result);
}

static void check_aliases(sy_builder *b, Nodes results) {
  bool *is_taken = NEW(&b->arena, bool, results.count);
  for (int i = 0; i < b->parameters.count; i++) {
    int alias = b->parameters.at[i].alias;
    Shape shape = b->entry->parameters.at[i]->shape;
    if (alias == NO_ALIAS) continue;
    if (alias >= results.count || is_taken[alias] || !shape_equal(results.at[alias]->shape, shape))
      refuse(builder_graph(b), "alias: expected result %d to be %s, and for parameter %d alone",
             alias, shape_text(&b->arena, shape), i);
    is_taken[alias] = true;
  }
}

static Nodes close_entry(sy_builder *b, Nodes results, const void *context) {
  (void)context;
  if (b->current != b->entry) refuse(builder_graph(b), "a region was begun and never ended");
  check_aliases(b, results);
  builder_finish(builder_graph(b), results);
  return results;
}

static Port describe_result(sy_builder *b, const Node *result) {
  const Port *parameter = builder_port(b, result);
  Port port = {.alias = NO_ALIAS, .sharding = parameter ? parameter->sharding : NULL};
  if (result->op == OP_CONSTRAIN) port.sharding = node_sharding(&b->arena, result);
  return port;
}

// Moves the builder's memory to the program's arena, which is still empty.
static Module hand_over(Arena *arena, void *context) {
  sy_builder *b = context;
  b->arena.guard = arena->guard;
  Function *entry = b->entry->graph.function;
  check_expanded_size(&b->arena, entry);
  Port *results = NEW(&b->arena, Port, entry->results.count);
  for (int i = 0; i < entry->results.count; i++)
    results[i] = describe_result(b, entry->results.at[i]);
  Port *parameters = arena_copy(&b->arena, b->parameters.at, b->parameters.count * sizeof(Port));
  *arena = b->arena;
  b->arena = (Arena){0};
  return (Module){
      arena, entry->name, entry, parameters, results, b->replica_count, b->partition_count};
}

sy_status sy_builder_finish(sy_builder *b, sy_values results, sy_program **out_program) {
  if (!b) return status_out_of_memory();
  builder_make(sy_builder_at(b, NULL, 0), (Operands){{results}}, close_entry, NULL);
  sy_status status = b->error ? status_copy(b->error) : program_make(hand_over, b, out_program);
  if (!status) (*out_program)->custom_ops = b->custom_ops;
  sy_builder_release(b);
  return status;
}
