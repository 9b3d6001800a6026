// The public forms of the graph's own ops. The graph's builder infers and checks them.
#include "builder/state.h"
#include "formats/annotation.h"
#include "formats/hlo_attributes.h"
#include "graph/check.h"

#include <string.h>

Node *build_typed(Builder *graph, Draft draft, Dtype dtype) {
  if (dtype == DTYPE_NONE) return build(graph, draft);
  Node trial = {draft.op, -1, .operands = draft.operands, .attrs = draft.attrs,
                .source = graph->source};
  Shape shape = {dtype, check_node(graph, &trial, (Shapes){0}).at[0].dims};
  draft.shapes = (Shapes){&shape, 1, 0};
  return build(graph, draft);
}

typedef struct {
  Op op;
  Attrs attrs;
  sy_regions regions;
  sy_dtype dtype; // Of the one result, if it does not follow.
} Request;

static Nodes make_request(sy_builder *b, Nodes operands, const void *context) {
  const Request *request = context;
  Draft draft = {request->op, operands, request->attrs,
                 closed_regions(b, op_name(request->op), request->regions)};
  if (!request->dtype) return build_values(builder_graph(b), draft);
  return build_typed(builder_graph(b), draft, (Dtype)request->dtype)->results;
}

static sy_values emit(sy_builder *b, Operands operands, Request request) {
  return builder_make(b, operands, make_request, &request);
}

static sy_value *emit_one(sy_builder *b, Op op, sy_values operands, Attrs attrs) {
  return sy_item(emit(b, (Operands){{operands}}, (Request){op, attrs}), 0);
}

static Attr list(AttrKey key, sy_ints ints) { return (Attr){key, .ints = to_ints(ints)}; }
static Attr number(AttrKey key, int64_t value) { return (Attr){key, .integer = value}; }

static Nodes make_reshape(sy_builder *b, Nodes operands, const void *context) {
  Node *x = operands.at[0];
  Ints dims = ints_copy(&b->arena, to_ints(*(const sy_ints *)context));
  int open = ints_find(dims, -1);
  if (open >= 0) {
    dims.at[open] = 1;
    shape_check(&b->arena, b->source, (Shape){x->shape.dtype, dims});
    dims.at[open] = node_elements(x) / max64(ints_product(dims), 1);
  }
  return build_reshape(builder_graph(b), x, dims)->results;
}

sy_value *sy_reshape(sy_builder *b, sy_value *x, sy_ints dims) {
  return builder_make_one(b, x, make_reshape, &dims);
}

static Nodes make_broadcast(sy_builder *b, Nodes operands, const void *context) {
  const sy_ints *lists = context;
  Node *x = operands.at[0];
  Ints dims = to_ints(lists[0]), axes = to_ints(lists[1]);
  if (!axes.count) axes = ints_range(&b->arena, max64(dims.count - node_rank(x), 0), dims.count);
  return build_broadcast(builder_graph(b), x, dims, axes)->results;
}

sy_value *sy_broadcast(sy_builder *b, sy_value *x, sy_ints dims, sy_ints axes) {
  return builder_make_one(b, x, make_broadcast, (sy_ints[]){dims, axes});
}

static Nodes make_bitcast(sy_builder *b, Nodes operands, const void *context) {
  Dtype dtype = builder_shape(b, (sy_shape){*(const sy_dtype *)context}).dtype;
  return build_bitcast(builder_graph(b), operands.at[0], dtype)->results;
}

sy_value *sy_bitcast(sy_builder *b, sy_value *x, sy_dtype dtype) {
  return builder_make_one(b, x, make_bitcast, &dtype);
}

sy_value *sy_reverse(sy_builder *b, sy_value *x, sy_ints axes) {
  return emit_one(b, OP_REVERSE, SY_VALUES(x), ATTRS(list(ATTR_AXES, axes)));
}

sy_value *sy_concatenate(sy_builder *b, sy_values pieces, int axis) {
  return emit_one(b, OP_CONCATENATE, pieces, ATTRS(number(ATTR_AXIS, axis)));
}

sy_value *sy_slice(sy_builder *b, sy_value *x, sy_ints starts, sy_ints limits, sy_ints strides) {
  return emit_one(
      b, OP_SLICE, SY_VALUES(x),
      ATTRS(list(ATTR_STARTS, starts), list(ATTR_LIMITS, limits), list(ATTR_STRIDES, strides)));
}

sy_value *sy_pad(sy_builder *b, sy_value *x, sy_value *padding, sy_ints low, sy_ints high,
                 sy_ints interior) {
  return emit_one(
      b, OP_PAD, SY_VALUES(x, padding),
      ATTRS(list(ATTR_PAD_LOW, low), list(ATTR_PAD_HIGH, high), list(ATTR_PAD_INTERIOR, interior)));
}

sy_value *sy_dynamic_slice(sy_builder *b, sy_value *x, sy_values starts, sy_ints sizes) {
  Request request = {OP_DYNAMIC_SLICE, ATTRS(list(ATTR_SIZES, sizes))};
  return sy_item(emit(b, (Operands){{SY_VALUES(x), starts}}, request), 0);
}

sy_value *sy_update_slice(sy_builder *b, sy_value *x, sy_value *update, sy_values starts) {
  Request request = {OP_UPDATE_SLICE};
  return sy_item(emit(b, (Operands){{SY_VALUES(x, update), starts}}, request), 0);
}

// A gather or a scatter, with one attribute of its own.
static sy_values emit_indexed(sy_builder *b, Operands operands, Request request,
                              const sy_indexing *indexing, Attr own) {
  request.attrs = ATTRS(list(ATTR_WINDOW_AXES, indexing->window_axes),
                        list(ATTR_COLLAPSED_AXES, indexing->collapsed_axes),
                        list(ATTR_INDEX_MAP, indexing->index_map),
                        list(ATTR_OPERAND_BATCH, indexing->operand_batch),
                        list(ATTR_INDICES_BATCH, indexing->indices_batch),
                        number(ATTR_INDEX_VECTOR_AXIS, indexing->index_vector_axis), own);
  return emit(b, operands, request);
}

sy_value *sy_gather(sy_builder *b, sy_value *x, sy_value *indices, const sy_indexing *indexing,
                    sy_ints slice_sizes) {
  return sy_item(emit_indexed(b, (Operands){{SY_VALUES(x, indices)}}, (Request){OP_GATHER},
                              indexing, list(ATTR_SIZES, slice_sizes)),
                 0);
}

sy_values sy_scatter(sy_builder *b, sy_values arrays, sy_value *indices, sy_values updates,
                     const sy_indexing *indexing, sy_region *combiner) {
  return emit_indexed(b, (Operands){{arrays, SY_VALUES(indices), updates}},
                      (Request){OP_SCATTER, .regions = SY_REGIONS(combiner)}, indexing,
                      number(ATTR_UNIQUE_INDICES, false));
}

sy_value *sy_dot(sy_builder *b, sy_value *x, sy_value *y, const sy_dot_axes *axes, sy_dtype dtype) {
  Attrs attrs = ATTRS(list(ATTR_LHS_BATCH, axes->x_batch), list(ATTR_RHS_BATCH, axes->y_batch),
                      list(ATTR_LHS_CONTRACTING, axes->x_contracting),
                      list(ATTR_RHS_CONTRACTING, axes->y_contracting));
  Request request = {OP_DOT, attrs, .dtype = dtype};
  return sy_item(emit(b, (Operands){{SY_VALUES(x, y)}}, request), 0);
}

sy_values sy_top_k(sy_builder *b, sy_value *x, int64_t count) {
  return emit(b, (Operands){{SY_VALUES(x)}}, (Request){OP_TOP_K, ATTRS(number(ATTR_COUNT, count))});
}

sy_values sy_fold(sy_builder *b, sy_values arrays, sy_values initial, sy_ints axes,
                  sy_region *combiner) {
  return emit(b, (Operands){{arrays, initial}},
              (Request){OP_REDUCE, ATTRS(list(ATTR_AXES, axes)), SY_REGIONS(combiner)});
}

sy_values sy_scan(sy_builder *b, sy_values arrays, sy_values initial, int axis, bool reverse,
                  sy_region *combiner) {
  Attrs attrs = ATTRS(number(ATTR_AXIS, axis), number(ATTR_REVERSE, reverse));
  return emit(b, (Operands){{arrays, initial}}, (Request){OP_SCAN, attrs, SY_REGIONS(combiner)});
}

sy_values sy_sort(sy_builder *b, sy_values arrays, int axis, sy_region *is_before) {
  Attrs attrs = ATTRS(number(ATTR_AXIS, axis), number(ATTR_STABLE, true));
  return emit(b, (Operands){{arrays}}, (Request){OP_SORT, attrs, SY_REGIONS(is_before)});
}

static Shapes checked_shapes(sy_builder *b, sy_shapes shapes) {
  Shapes checked = {0};
  for (int i = 0; i < shapes.count; i++) PUSH(&b->arena, &checked, builder_shape(b, shapes.at[i]));
  return checked;
}

// A routine's job is trusted, so only the passes may make one.
static Op find_op(sy_builder *b, const char *name) {
  for (Op op = OP_IOTA; name && op < OP_COUNT; op++) {
    ArenaMark mark = arena_mark(&b->arena);
    bool is_named = strcmp(name, hlo_opcode(&b->arena, op)) == 0;
    arena_rewind(&b->arena, mark);
    if (is_named && op != OP_ROUTINE) return op;
  }
  refuse(builder_graph(b), "expected the name of an op, found \"%s\"", name ? name : "");
}

static HloType type_of(Arena *arena, Shapes shapes, bool is_tuple) {
  HloType tuple = HLO_EMPTY_TUPLE;
  EACH (shape, shapes) {
    const char *text = shape_text(arena, *shape);
    HloScanner s = hlo_scanner(arena, (Bytes){text, strlen(text)}, NULL);
    HloType type = hlo_read_type(&s);
    if (!is_tuple) return type;
    hlo_tuple_append(arena, &tuple, type);
  }
  return tuple;
}

static Attrs read_attributes(sy_builder *b, const Draft *draft, const char *text) {
  Arena *arena = &b->arena;
  HloType result = type_of(arena, draft->shapes, draft->shapes.count != 1);
  HloType operands = type_of(arena, nodes_shapes(arena, draft->operands), true);
  HloAttrs read = {draft->op, &result, &operands};
  HloScanner s = hlo_scanner(arena, (Bytes){text, strlen(text)},
                             arena_format(arena, "the attributes of %s", op_name(draft->op)));
  for (int i = 0; hlo_peek(&s); i++) {
    if (i) hlo_expect(&s, ",");
    HloScanner start = s;
    Bytes name = hlo_word(&s, "the name of an attribute");
    hlo_expect(&s, "=");
    if (!hlo_read_attribute(&s, name, &read)) hlo_unexpected(&start, "one that the op takes");
  }
  // As in HLO, an all-to-all joins along the axis that it splits, unless it says otherwise.
  const Node said = {.attrs = read.attrs};
  if (draft->op == OP_ALL_TO_ALL && !node_attr(&said, ATTR_CONCAT_AXIS))
    PUSH(arena, &read.attrs, number(ATTR_CONCAT_AXIS, node_int(&said, ATTR_AXIS)));
  return read.attrs;
}

static Nodes make_instruction(sy_builder *b, Nodes operands, const void *context) {
  const sy_instruction *instruction = context;
  Draft draft = {find_op(b, instruction->name), operands};
  draft.regions = closed_regions(b, instruction->name, instruction->regions);
  draft.shapes = checked_shapes(b, instruction->shapes);
  if (instruction->attributes) draft.attrs = read_attributes(b, &draft, instruction->attributes);
  return build_values(builder_graph(b), draft);
}

sy_values sy_emit(sy_builder *b, const sy_instruction *instruction) {
  return builder_make(b, (Operands){{instruction->operands}}, make_instruction, instruction);
}

typedef struct {
  const sy_custom_op *op;
  sy_shapes shapes;
} Custom;

// The prefix keeps the user's names apart from the targets that the compiler knows.
static const char *register_custom_op(sy_builder *b, const sy_custom_op *op) {
  if (!op->name || !*op->name || !op->run)
    refuse(builder_graph(b), "a custom operation needs a name and a function");
  CustomOp custom = {arena_format(&b->arena, "custom.%s", op->name), {op->run, op->state}};
  const sy_handler *known = custom_op_find(b->custom_ops, custom.target);
  if (!known) PUSH(&b->arena, &b->custom_ops, custom);
  if (known && (known->run != op->run || known->state != op->state))
    refuse(builder_graph(b), "two different custom operations are named \"%s\"", op->name);
  return custom.target;
}

// Each partition runs the whole of an op that cannot be cut, and an effect must happen only once.
static Nodes build_on_first_partition(Builder *graph, Draft draft) {
  static const Sharding replicated;
  Nodes operands = draft.operands;
  Builder placed = begin_placed(graph, operands);
  draft.operands = placed.function->parameters;
  Annotations first = {&(Annotation){&replicated, .is_placed = true}, 1};
  return finish_placed(graph, &placed, operands, build_values(&placed, draft), first);
}

static Nodes make_custom(sy_builder *b, Nodes operands, const void *context) {
  const Custom *custom = context;
  const char *target = register_custom_op(b, custom->op);
  Attrs attrs = ATTRS({ATTR_NAME, .bytes = {target, strlen(target)}},
                      number(ATTR_SIDE_EFFECT, custom->op->has_side_effects));
  Draft draft = {OP_CUSTOM_CALL, operands, attrs, .shapes = checked_shapes(b, custom->shapes)};
  if (custom->op->has_side_effects && b->partition_count > 1)
    return build_on_first_partition(builder_graph(b), draft);
  return build_values(builder_graph(b), draft);
}

sy_values sy_custom(sy_builder *b, const sy_custom_op *op, sy_values operands,
                    sy_shapes result_shapes) {
  return builder_make(b, (Operands){{operands}}, make_custom, &(Custom){op, result_shapes});
}
