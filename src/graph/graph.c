#include "graph/graph.h"

const char *shape_text(Arena *arena, Shape shape) {
  return arena_format(arena, "%s[%s]", dtype_name(shape.dtype), ints_text(arena, shape.dims));
}

Nodes nodes_copy(Arena *arena, Nodes nodes) {
  return (Nodes){arena_copy(arena, nodes.at, (size_t)nodes.count * sizeof(Node *)), nodes.count, 0};
}

Nodes nodes_of_one(Arena *arena, Node *node) { return nodes_copy(arena, NODES(node)); }

void nodes_append(Arena *arena, Nodes *nodes, Nodes more) {
  EACH (node, more) PUSH(arena, nodes, *node);
}

Nodes nodes_join(Arena *arena, Nodes front, Nodes back) {
  Nodes joined = nodes_copy(arena, front);
  nodes_append(arena, &joined, back);
  return joined;
}

Nodes nodes_map(Arena *arena, Nodes nodes, Node *const *values) {
  Nodes mapped = LIST_NEW(arena, Nodes, nodes.count);
  for (int i = 0; i < nodes.count; i++) mapped.at[i] = values[nodes.at[i]->id];
  return mapped;
}

Shapes nodes_shapes(Arena *arena, Nodes nodes) {
  Shapes shapes = LIST_NEW(arena, Shapes, nodes.count);
  for (int i = 0; i < nodes.count; i++) shapes.at[i] = nodes.at[i]->shape;
  return shapes;
}

const Attr *node_attr(const Node *node, AttrKey key) {
  EACH (attr, node->attrs)
    if (attr->key == key) return attr;
  return NULL;
}

int64_t node_int(const Node *node, AttrKey key) {
  const Attr *attr = node_attr(node, key);
  return attr ? attr->integer : 0;
}

Ints node_ints(const Node *node, AttrKey key) {
  const Attr *attr = node_attr(node, key);
  return attr ? attr->ints : NO_INTS;
}

double node_real(const Node *node, AttrKey key) {
  const Attr *attr = node_attr(node, key);
  return attr ? attr->real : 0;
}

Bytes node_bytes(const Node *node, AttrKey key) {
  const Attr *attr = node_attr(node, key);
  return attr ? attr->bytes : (Bytes){"", 0};
}

bool node_has_effects(const Node *node) {
  EACH (region, node->regions)
    if ((*region)->has_effects) return true;
  return op_has(node->op, TRAIT_EFFECT) || node_int(node, ATTR_SIDE_EFFECT);
}

const void *node_splat(const Node *node) {
  while (node->op == OP_BROADCAST || node->op == OP_RESHAPE) node = node_operand(node, 0);
  if (node->op != OP_CONSTANT || node_elements(node) != 1) return NULL;
  return node_bytes(node, ATTR_LITERAL).at;
}

int *function_users(Arena *arena, const Function *function) {
  int *users = NEW(arena, int, function->nodes.count);
  EACH (node, function->nodes)
    EACH (operand, (*node)->operands) users[(*operand)->id]++;
  EACH (result, function->results) users[(*result)->id]++;
  return users;
}

Op function_monoid(const Function *function) {
  if (function->parameters.count != 2 || function->results.count != 1 || function->has_effects)
    return OP_COUNT;
  const Node *result = function->results.at[0];
  if (!op_has(result->op, TRAIT_MONOID)) return OP_COUNT;
  const Node *x = node_operand(result, 0), *y = node_operand(result, 1);
  return x->op == OP_PARAMETER && y->op == OP_PARAMETER && x != y ? result->op : OP_COUNT;
}

void fail_at(Arena *arena, Source source, sy_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(arena, format, arguments);
  va_end(arguments);
  Text place = {.arena = arena};
  if (source.file) text_format(&place, "%s:", source.file);
  if (source.line) text_format(&place, "%d:", source.line);
  if (source.line && source.column) text_format(&place, "%d:", source.column);
  fail(arena, code, "%s%s%s", text_string(&place), place.size ? " " : "", message);
}

void fail_node(Arena *arena, const Node *node, sy_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(arena, format, arguments);
  va_end(arguments);
  fail_at(arena, node->source, code, "%s: %s", op_name(node->op), message);
}

void shape_check(Arena *arena, Source source, Shape shape) {
  if (shape.dtype == DTYPE_NONE || (unsigned)shape.dtype >= DTYPE_COUNT)
    fail_at(arena, source, SY_INVALID_ARGUMENT, "expected an element type, found none");
  int most_rank = shape.dtype == DTYPE_TOKEN ? 0 : MOST_RANK;
  if (shape.dims.count > most_rank)
    fail_at(arena, source, SY_INVALID_ARGUMENT, "expected at most %d dimensions of %s, found %d",
            most_rank, dtype_name(shape.dtype), shape.dims.count);
  int64_t elements = 1;
  EACH (dim, shape.dims) {
    if (*dim < 0)
      fail_at(arena, source, SY_INVALID_ARGUMENT, "expected dimensions of 0 or more, found %s",
              shape_text(arena, shape));
    if (__builtin_mul_overflow(elements, max64(*dim, 1), &elements) || elements > MOST_ELEMENTS)
      fail_at(arena, source, SY_INVALID_ARGUMENT, "the shape %s is too large",
              shape_text(arena, shape));
  }
}

Ints bitcast_dims(Arena *arena, Shape from, Dtype to) {
  int from_bits = dtype_bits(from.dtype), to_bits = dtype_bits(to);
  if (to_bits && from_bits > to_bits) return ints_join(arena, from.dims, INTS(from_bits / to_bits));
  if (from_bits < to_bits && from.dims.count) return (Ints){from.dims.at, from.dims.count - 1, 0};
  return from.dims;
}
