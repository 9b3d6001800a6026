#include "plan/orient.h"

#include "passes/products.h"
#include "plan/views.h"

enum {
  LEAST_ROWS_OF_ENTRY = 24, // With fewer for each batch entry, packing the other side dominates.
  MOST_LINKS = 4,           // Elementwise ops between a dot and the transposition.
  MOST_COORDINATES = 7,
  LEAST_REPEATS = 16,
};

// A dot with its operand `side` on the left, whose result has that operand's `rows` axes first.
// Those up to the last batch axis are all batch axes then, and the other operand is repeated.
typedef struct {
  DotAxes axes;
  int side;
  Ints rows;
  int batch_count;
} Orientation;

static bool orient(Arena *arena, const Node *dot, int side, Ints rows, Orientation *out) {
  *out = (Orientation){dot_axes(arena, dot), side, rows};
  int64_t entry_rows = 1;
  for (int i = 0; i < rows.count; i++) {
    entry_rows *= node_operand(dot, side)->shape.dims.at[rows.at[i]];
    if (!ints_contain(out->axes.batch[side], rows.at[i])) continue;
    out->batch_count = i + 1;
    entry_rows = 1;
  }
  return out->batch_count == out->axes.batch[side].count || entry_rows >= LEAST_ROWS_OF_ENTRY;
}

static Node *build_oriented(Builder *b, const Node *dot, Nodes operands, Orientation o) {
  Arena *arena = b->arena;
  int other = !o.side, depth_count = o.axes.summed[0].count;
  Node *left = operands.at[o.side], *right = operands.at[other];
  left = build_transpose(b, left, ints_join(arena, o.rows, o.axes.summed[o.side]));

  Ints order = {0}, places = {0}, dims = {left->shape.dims.at, o.batch_count};
  for (int i = 0; i < o.batch_count; i++) {
    int batch = ints_find(o.axes.batch[o.side], o.rows.at[i]);
    if (batch < 0) continue;
    PUSH(arena, &order, o.axes.batch[other].at[batch]);
    PUSH(arena, &places, i);
  }
  Ints rest = ints_join(arena, o.axes.summed[other], o.axes.free[other]);
  Ints columns = ints_pick(arena, right->shape.dims, o.axes.free[other]);
  dims = ints_join(arena, dims, ints_pick(arena, right->shape.dims, rest));
  places = ints_join(arena, places, ints_range(arena, o.batch_count, dims.count));
  right =
      build_broadcast(b, build_transpose(b, right, ints_join(arena, order, rest)), dims, places);

  Ints batch = ints_range(arena, 0, o.batch_count);
  Attrs attrs = ATTRS(
      {ATTR_LHS_BATCH, .ints = batch}, {ATTR_RHS_BATCH, .ints = batch},
      {ATTR_LHS_CONTRACTING, .ints = ints_range(arena, o.rows.count, node_rank(left))},
      {ATTR_RHS_CONTRACTING, .ints = ints_range(arena, batch.count, batch.count + depth_count)});
  Ints row_dims = {left->shape.dims.at, o.rows.count};
  Shape shape = {dot->shape.dtype, ints_join(arena, row_dims, columns)};
  return build(b, (Draft){OP_DOT, NODES(left, right), attrs, .shapes = SHAPES(shape)});
}

// For each axis of a dot's result: that of operand `side` which it is, or else -1.
static Ints axes_in_operand(Arena *arena, DotAxes axes, int side) {
  Ints foreign = ints_filled(arena, axes.free[!side].count, -1);
  Ints free =
      side ? ints_join(arena, foreign, axes.free[1]) : ints_join(arena, axes.free[0], foreign);
  return ints_join(arena, axes.batch[side], free);
}

// The engine's spaces have room for few axes.
static bool has_few_axes(const Node *dot) { return node_rank(dot) <= 6; }

Node *orient_dot(Builder *b, const Node *draft) {
  DotAxes axes = dot_axes(b->arena, draft);
  int side = node_elements(node_operand(draft, 1)) > node_elements(node_operand(draft, 0));
  int rank = node_rank(node_operand(draft, side)) - 1;
  Orientation o;
  if (!dot_takes_fresh_rows(draft, side) || !axes.batch[0].count || !has_few_axes(draft) ||
      (!side && ints_are_identity(axes.batch[0])) ||
      !orient(b->arena, draft, side, ints_range(b->arena, 0, rank), &o))
    return NULL;
  Ints order = axes_in_operand(b->arena, axes, side);
  EACH (axis, order)
    if (*axis < 0) *axis = rank++;
  return build_transpose(b, build_oriented(b, draft, draft->operands, o), order);
}

// The one operand that is no broadcast, or NULL.
static const Node *main_operand(const Node *node) {
  const Node *main = NULL;
  EACH (operand, node->operands) {
    if ((*operand)->op == OP_BROADCAST) continue;
    if (main) return NULL;
    main = *operand;
  }
  return main;
}

static Node *transposed_dot(Builder *b, const Node *dot, Ints order, Node *const *values) {
  DotAxes axes = dot_axes(b->arena, dot);
  for (int side = 0; side < 2 && has_few_axes(dot); side++) {
    Ints rows = ints_pick(b->arena, axes_in_operand(b->arena, axes, side), order);
    Orientation o;
    if (axes.free[!side].count == 1 && rows.at[--rows.count] < 0 &&
        orient(b->arena, dot, side, rows, &o))
      return build_oriented(b, dot, nodes_map(b->arena, dot->operands, values), o);
  }
  return NULL;
}

static Node *transposed_at_source(Builder *b, const Node *node, Ints order, const int *users,
                                  Node *const *values, int links) {
  if (!node || users[node->id] != 1) return NULL;
  if (node->op == OP_DOT) return transposed_dot(b, node, order, values);
  if (!links || !op_has(node->op, TRAIT_ELEMENTWISE)) return NULL;
  Node *main = transposed_at_source(b, main_operand(node), order, users, values, links - 1);
  if (!main) return NULL;
  Nodes operands = nodes_map(b->arena, node->operands, values);
  for (int i = 0; i < operands.count; i++)
    operands.at[i] = node_operand(node, i)->op == OP_BROADCAST
                         ? build_transpose(b, operands.at[i], order)
                         : main;
  Shape shape = {node->shape.dtype, main->shape.dims};
  return build_variant(b, node, operands, (Attrs){0}, SHAPES(shape)).at[0];
}

Node *orient_rows(Builder *b, const Node *transpose, const int *users, Node *const *values) {
  if (node_rank(transpose) < 3) return NULL;
  return transposed_at_source(b, node_operand(transpose, 0), node_ints(transpose, ATTR_AXES), users,
                              values, MOST_LINKS);
}

// Whether the node only puts in another order the rows that were just computed.
static bool reorders_fresh_rows(const Node *node) {
  return node && node->op == OP_TRANSPOSE && node_rank(node) > 3 &&
         node_ints(node, ATTR_AXES).at[node_rank(node) - 1] == node_rank(node) - 1 &&
         op_has(node_operand(node, 0)->op, TRAIT_ELEMENTWISE);
}

Node *orient_elementwise(Builder *b, const Node *draft) {
  const Node *main = main_operand(draft);
  if (!reorders_fresh_rows(main)) return NULL;
  Ints order = node_ints(main, ATTR_AXES);
  Nodes operands = {0};
  EACH (operand, draft->operands) {
    if (*operand != main && !node_splat(*operand)) return NULL;
    PUSH(b->arena, &operands, node_operand(*operand, 0));
  }
  Ints dims = node_operand(main, 0)->shape.dims;
  EACH (operand, operands)
    if (*operand != node_operand(main, 0))
      *operand = build_splat(b, (Shape){(*operand)->shape.dtype, dims}, node_splat(*operand));
  Shape shape = {draft->shape.dtype, dims};
  return build_transpose(b, build_variant(b, draft, operands, (Attrs){0}, SHAPES(shape)).at[0],
                         order);
}

Node *orient_operand(Builder *b, const Node *draft) {
  Arena *arena = b->arena;
  const Node *left = node_operand(draft, 0);
  if (!reorders_fresh_rows(left) || node_elements(left) <= node_elements(draft)) return NULL;
  DotAxes axes = dot_axes(arena, draft);
  Ints order = node_ints(left, ATTR_AXES), batch = ints_pick(arena, order, axes.batch[0]);
  Ints summed = ints_pick(arena, order, axes.summed[0]);
  Ints free = ints_complement(arena, ints_join(arena, batch, summed), order.count);
  Ints places = ints_range(arena, 0, node_rank(draft));
  for (int i = 0; i < free.count; i++)
    places.at[batch.count + i] = batch.count + ints_find(free, order.at[axes.free[0].at[i]]);
  Shape shape = {draft->shape.dtype,
                 ints_pick(arena, draft->shape.dims, ints_inverse(arena, places))};
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = batch}, {ATTR_LHS_CONTRACTING, .ints = summed});
  Nodes operands = NODES(node_operand(left, 0), node_operand(draft, 1));
  return build_transpose(b, build_variant(b, draft, operands, attrs, SHAPES(shape)).at[0], places);
}

static bool repeats_points(const Node *node) {
  const Node *points = node->op == OP_BROADCAST ? node_operand(node, 0) : NULL;
  int last = points ? node_rank(points) - 1 : 0;
  return last >= 1 && points->op != OP_TRANSPOSE && points->shape.dims.at[last] > 1 &&
         points->shape.dims.at[last] <= MOST_COORDINATES &&
         node_elements(node) / LEAST_REPEATS >= node_elements(points);
}

static Node *from_coordinates(Builder *b, const Node *broadcast, Table *copies) {
  Node *points = node_operand(broadcast, 0);
  Node *copy = table_get_by_address(copies, points);
  if (!copy) {
    int last = node_rank(points) - 1;
    Ints order = ints_join(b->arena, INTS(last), ints_range(b->arena, 0, last));
    copy = build_held_in_order(b, points, order);
    *table_slot_by_address(b->arena, copies, points) = copy;
  }
  return build_like(b, broadcast, NODES(copy), broadcast->regions).at[0];
}

Node *orient_points(Builder *b, const Node *draft, Table *copies) {
  if (draft->operands.count != 2) return NULL;
  const Node *x = node_operand(draft, 0), *y = node_operand(draft, 1);
  if (!repeats_points(x) || !repeats_points(y) ||
      ints_equal(node_ints(x, ATTR_AXES), node_ints(y, ATTR_AXES)))
    return NULL;
  Node *first = from_coordinates(b, x, copies);
  return build_like(b, draft, NODES(first, from_coordinates(b, y, copies)), draft->regions).at[0];
}
