// The axes of a nest.
#include "kernel/loops.h"

Ints statement_space(StatementKind kind, const Node *node) {
  switch (kind) {
  case STATEMENT_STORE: return node->shape.dims;
  case STATEMENT_UPDATE: return node_operand(node, 1)->shape.dims;
  case STATEMENT_SCATTER: return node_operand(node, node->results.count + 1)->shape.dims;
  default: return node_operand(node, 0)->shape.dims;
  }
}

static bool compares_or_orders(const Node *node, const Node *a, const Node *b) {
  if (node->op != OP_COMPARE && node->op != OP_MINIMUM && node->op != OP_MAXIMUM) return false;
  const Node *left = node_operand(node, 0), *right = node_operand(node, 1);
  return (left == a && right == b) || (left == b && right == a);
}

// Besides the monoids: argmax and its kin, which only choose, and settle ties by an integer.
bool reduce_is_reorderable(const Node *reduce) {
  const Function *body = reduce->regions.at[0];
  if (function_monoid(body) != OP_COUNT) return true;
  if (reduce->results.count != 2 || !dtype_is_integer(body->results.at[1]->shape.dtype))
    return false;
  bool settles_ties = false;
  EACH (node, body->nodes) {
    switch ((*node)->op) {
    case OP_PARAMETER:
    case OP_COMPARE:
    case OP_SELECT:
    case OP_AND:
    case OP_OR:
    case OP_NOT:
    case OP_MINIMUM:
    case OP_MAXIMUM: break;
    default: return false;
    }
    settles_ties |= compares_or_orders(*node, body->parameters.at[1], body->parameters.at[3]);
  }
  return settles_ties;
}

static Role scatter_role(Arena *arena, const Node *node, int dim) {
  Ints window_axes = node_ints(node, ATTR_WINDOW_AXES);
  int window = ints_find(window_axes, dim);
  if (window >= 0) {
    Ints absent =
        ints_join(arena, node_ints(node, ATTR_COLLAPSED_AXES), node_ints(node, ATTR_OPERAND_BATCH));
    int64_t axis = ints_complement(arena, absent, node_rank(node_operand(node, 0))).at[window];
    return ints_contain(node_ints(node, ATTR_INDEX_MAP), axis) ? ROLE_OVERLAPPED : ROLE_PARALLEL;
  }
  int rank = statement_space(STATEMENT_SCATTER, node).count;
  int in_indices = ints_find(ints_complement(arena, window_axes, rank), dim);
  in_indices += in_indices >= node_int(node, ATTR_INDEX_VECTOR_AXIS);
  return ints_contain(node_ints(node, ATTR_INDICES_BATCH), in_indices) ? ROLE_PARALLEL
                                                                       : ROLE_SERIAL;
}

static Role role_of_dim(Arena *arena, const Statement *leader, Role reduced, int dim) {
  const Node *node = leader->node;
  switch (leader->kind) {
  case STATEMENT_REDUCE:
    return ints_contain(node_ints(node, ATTR_AXES), dim) ? reduced : ROLE_PARALLEL;
  case STATEMENT_SCAN: return dim == node_int(node, ATTR_AXIS) ? ROLE_SERIAL : ROLE_PARALLEL;
  case STATEMENT_SCATTER: return scatter_role(arena, node, dim);
  default: return ROLE_PARALLEL;
  }
}

static void split_axis(Arena *arena, Space *space, int index, int64_t inner_extent) {
  PUSH(arena, &space->axes, (Axis){0});
  Axis *axes = space->axes.at;
  for (int i = space->axes.count - 1; i > index; i--) axes[i] = axes[i - 1];
  axes[index].extent /= inner_extent;
  axes[index].stride *= inner_extent;
  axes[index + 1].extent = inner_extent;
}

static void mark_rows(Arena *arena, Space *space, int64_t rows) {
  const Axis *first = space->axes.at;
  if (rows < 2 || !first || first->role != ROLE_PARALLEL || first->run == NO_RUN ||
      first->extent % rows)
    return;
  if (first->extent > rows) split_axis(arena, space, 0, first->extent / rows);
  space->axes.at[0].is_row = true;
}

Space space_of_nest(Arena *arena, const Nest *nest) {
  const Statement *leader = nest->statements.at;
  Role reduced = ROLE_REDUCED;
  EACH (statement, nest->statements) {
    if (statement->kind != STATEMENT_REDUCE) continue;
    leader = statement;
    if (!reduce_is_reorderable(statement->node)) reduced = ROLE_SERIAL;
  }
  Space space = {statement_space(leader->kind, leader->node)};
  int64_t block = leader->kind == STATEMENT_REDUCE ? node_int(leader->node, ATTR_BLOCK) : 0;
  for (int dim = 0; dim < space.dims.count;) {
    Axis axis = {role_of_dim(arena, leader, reduced, dim), 1, space.runs.count, 1};
    Run run = {dim, {space.dims.at + dim, 0, 0}};
    if (block && axis.role != ROLE_PARALLEL) {
      PUSH(arena, &space.axes,
           (Axis){ROLE_PARALLEL, ceil_div(space.dims.at[dim], block), NO_RUN, 1});
      axis.block = block;
      block = 0;
    }
    do {
      axis.extent *= space.dims.at[dim++];
      run.dims.count++;
    } while (dim < space.dims.count && !axis.block &&
             role_of_dim(arena, leader, reduced, dim) == axis.role);
    PUSH(arena, &space.runs, run);
    if (axis.extent > 1) PUSH(arena, &space.axes, axis);
  }
  mark_rows(arena, &space, nest->rows);
  return space;
}

bool space_refine(Arena *arena, Space *space, const Indexer *trial) {
  Space before = *space;
  space->axes.at = arena_copy(arena, before.axes.at, (size_t)before.axes.count * sizeof(Axis));
  space->axes.capacity = 0;
  EACH (split, trial->splits) {
    const Axis *named = &before.axes.at[split->axis];
    if (named->block || named->run == NO_RUN) continue;
    int64_t boundary = named->stride * split->inner_extent;
    for (int i = 0; i < space->axes.count; i++) {
      Axis axis = space->axes.at[i];
      int64_t inner = boundary / axis.stride;
      if (axis.run == named->run && boundary % axis.stride == 0 && inner > 1 &&
          inner < axis.extent && axis.extent % inner == 0)
        split_axis(arena, space, i, inner);
    }
  }
  return space->axes.count > before.axes.count;
}
