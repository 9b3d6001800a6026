// Such an array is a transposition of the one that is really computed. Transpositions are only
// indexing, and those between two rewritten nodes cancel.
#include "plan/components.h"

#include "passes/rules.h"

enum { MOST_COMPONENTS = 12, LEAST_THINGS = 16, MOST_MOVES = 4 };

// The first of the last axes that hold components, or 0.
static int first_component_axis(const Node *node) {
  int axis = node_rank(node);
  int64_t components = 1;
  while (axis > 0 && components * node->shape.dims.at[axis - 1] <= MOST_COMPONENTS)
    components *= node->shape.dims.at[--axis];
  return axis > 0 && components > 1 && node->shape.dims.at[axis - 1] >= LEAST_THINGS ? axis : 0;
}

static Ints components_first(Arena *arena, int axis, int rank) {
  return ints_join(arena, ints_range(arena, axis, rank), ints_range(arena, 0, axis));
}

static bool undoes(const Node *node, Ints order) {
  if (node->op != OP_TRANSPOSE) return false;
  for (int i = 0; i < order.count; i++)
    if (node_ints(node, ATTR_AXES).at[order.at[i]] != i) return false;
  return true;
}

// Whether the node's elements come from an array whose axes are in that order.
static bool lies_in(const Node *node, Ints order) {
  for (int i = 0;
       i < MOST_MOVES && (node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_REVERSE);
       i++)
    node = node_operand(node, 0);
  return undoes(node, order);
}

static Node *in_order(Builder *b, Node *node, Ints order) {
  if (undoes(node, order)) return node_operand(node, 0);
  int64_t last_moved = -1;
  EACH (axis, order) {
    if (node->shape.dims.at[*axis] == 1) continue;
    if (*axis < last_moved) return build_transpose(b, node, order);
    last_moved = *axis;
  }
  return build_reshape(b, node, ints_pick(b->arena, node->shape.dims, order));
}

static Node *restored(Builder *b, Node *node, Ints order) {
  return in_order(b, node, ints_inverse(b->arena, order));
}

// An elementwise op or a concatenation, made in another order of its axes.
static Node *build_in_order(Builder *b, const Node *node, Ints order) {
  Nodes operands = {0};
  EACH (operand, node->operands) PUSH(b->arena, &operands, in_order(b, *operand, order));
  Attr axis = {ATTR_AXIS, .integer = ints_find(order, node_int(node, ATTR_AXIS))};
  Attrs attrs = node->op == OP_CONCATENATE ? (Attrs){&axis, 1} : node->attrs;
  Shape shape = {node->shape.dtype, ints_pick(b->arena, node->shape.dims, order)};
  return build_final(b, (Draft){node->op, operands, attrs, .shapes = SHAPES(shape)}).at[0];
}

// Components that are put together only to be flattened are best written straight to their places.
static Node *rewrite_reshape(Builder *b, const Node *draft) {
  const Node *joined = node_operand(draft, 0);
  int axis = first_component_axis(joined);
  if (!axis || !undoes(joined, components_first(b->arena, axis, node_rank(joined))) ||
      node_operand(joined, 0)->op != OP_CONCATENATE || first_component_axis(draft))
    return NULL;
  return build_reshape(b, build_in_order(b, node_operand(joined, 0), node_ints(joined, ATTR_AXES)),
                       draft->shape.dims);
}

static Node *rewrite_array(Builder *b, const Node *draft) {
  int axis = first_component_axis(draft);
  if (!axis) return NULL;
  Ints order = components_first(b->arena, axis, node_rank(draft));
  bool is_wanted = draft->op == OP_CONCATENATE && node_int(draft, ATTR_AXIS) >= axis;
  EACH (operand, draft->operands) is_wanted |= lies_in(*operand, order);
  return is_wanted ? restored(b, build_in_order(b, draft, order), order) : NULL;
}

// A small update is not worth moving the whole array for.
static Node *rewrite_update(Builder *b, const Node *draft) {
  int axis = first_component_axis(draft);
  Node *update = node_operand(draft, 1);
  if (!axis || 2 * node_elements(update) < node_elements(draft)) return NULL;
  Ints order = components_first(b->arena, axis, node_rank(draft));
  if (!lies_in(update, order)) return NULL;
  Nodes starts = {0};
  EACH (old, order) PUSH(b->arena, &starts, node_operand(draft, 2 + (int)*old));
  Node *target = in_order(b, node_operand(draft, 0), order);
  return restored(b, build_update_slice(b, target, in_order(b, update, order), starts), order);
}

// The order of each carry, or none. One that never changes follows the others of its dimensions.
static Ints *choose_carry_orders(Arena *arena, const Function *body) {
  Ints *orders = NULL;
  Table wanted = {0};
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < body->results.count; i++) {
      const Node *next = body->results.at[i];
      int axis = first_component_axis(next);
      if (!axis) continue;
      Ints order = components_first(arena, axis, node_rank(next));
      size_t size = (size_t)node_rank(next) * sizeof(int64_t);
      if (pass ? !table_get(&wanted, next->shape.dims.at, size) : !lies_in(next, order)) continue;
      table_add(arena, &wanted, next->shape.dims.at, size);
      if (!orders) orders = NEW(arena, Ints, body->results.count);
      orders[i] = order;
    }
  }
  return orders;
}

static Nodes reorder_all(Builder *b, Nodes nodes, const Ints *orders,
                         Node *(*how)(Builder *, Node *, Ints)) {
  nodes = nodes_copy(b->arena, nodes);
  for (int i = 0; i < nodes.count; i++)
    if (orders[i].count) nodes.at[i] = how(b, nodes.at[i], orders[i]);
  return nodes;
}

static bool rewrite_loop(Builder *b, const Node *draft, Nodes *values) {
  const Ints *orders = choose_carry_orders(b->arena, draft->regions.at[1]);
  if (!orders) return false;
  Nodes initial = reorder_all(b, draft->operands, orders, in_order);
  Functions regions = {0};
  EACH (old, draft->regions) {
    Builder region = builder_begin(b->arena, (*old)->name);
    region.rewrite = put_components_first;
    Nodes carries = reorder_all(&region, build_parameters_like(&region, initial), orders, restored);
    Nodes results = build_inline(&region, *old, carries);
    if (regions.count) results = reorder_all(&region, results, orders, in_order);
    PUSH(b->arena, &regions, builder_finish(&region, results));
  }
  Nodes last = build_values(b, (Draft){OP_WHILE, initial, draft->attrs, regions});
  *values = reorder_all(b, last, orders, restored);
  return true;
}

bool put_components_first(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op == OP_WHILE) return rewrite_loop(b, draft, values);
  if (draft->op == OP_RESHAPE) return replace_with(b, rewrite_reshape(b, draft), values);
  if (draft->op == OP_UPDATE_SLICE) return replace_with(b, rewrite_update(b, draft), values);
  if (draft->op == OP_TRANSPOSE && undoes(node_operand(draft, 0), node_ints(draft, ATTR_AXES)))
    return replace_with(b, node_operand(node_operand(draft, 0), 0), values);
  return (draft->op == OP_CONCATENATE || op_has(draft->op, TRAIT_ELEMENTWISE)) &&
         replace_with(b, rewrite_array(b, draft), values);
}
