#include "plan/links.h"

#include "passes/products.h"
#include "plan/reorder.h"
#include "plan/row_sums.h"
#include "plan/views.h"

enum {
  LEAST_ROW_ELEMENTS = 32, // Shorter rows are better served by lanes that span rows.
  // Of one batch entry, which every block reads in full. A larger one must be narrow, as keys are,
  // and much smaller than the array that the chain keeps out of memory.
  MOST_RIGHT_OPERAND_BYTES = 512 << 10,
  MOST_NARROW_SIDE = 256,
  LEAST_SAVING = 8,
};

bool action_is_dot(const Action *action) {
  return action->kind == STEP_ROUTINE && action->node->op == OP_DOT;
}

static bool is_chainable_dot(const Action *action) {
  const Node *dot = action->node;
  if (!action_is_dot(action) || dot_is_row_sum(dot)) return false;
  const Node *right = node_operand(dot, 1);
  DotExtents sizes = dot_extents(dot);
  bool is_narrow = node_ints(dot, ATTR_RHS_BATCH).count &&
                   min64(sizes.depth, sizes.columns) <= MOST_NARROW_SIDE &&
                   max64(node_elements(node_operand(dot, 0)), node_elements(dot)) >=
                       LEAST_SAVING * node_elements(right);
  return strides_are_dense(dot->shape.dims, action->strides[2]) &&
         (is_narrow || shape_bytes(right->shape) / sizes.batch <= MOST_RIGHT_OPERAND_BYTES);
}

// The axes of a dot's left operand in the order of its rows, and then those of one row.
static Ints left_axes_by_row(Arena *arena, const Node *dot) {
  DotAxes axes = dot_axes(arena, dot);
  return ints_join(arena, ints_join(arena, axes.batch[0], axes.free[0]), axes.summed[0]);
}

static int64_t dot_rows(const Node *dot) {
  DotExtents sizes = dot_extents(dot);
  return sizes.batch * sizes.rows;
}

int64_t action_rows(const Action *action) {
  if (is_chainable_dot(action)) return dot_rows(action->node);
  if (!action->nest) return 0;
  EACH (statement, action->nest->statements) {
    if (statement->kind != STATEMENT_REDUCE || node_int(statement->node, ATTR_BLOCK)) continue;
    Ints dims = statement_space(statement->kind, statement->node);
    int64_t rows = 1;
    for (int i = 0; i < dims.count && !ints_contain(node_ints(statement->node, ATTR_AXES), i); i++)
      rows *= dims.at[i];
    return ints_product(dims) / rows >= LEAST_ROW_ELEMENTS ? rows : 0;
  }
  return 0;
}

static bool measure_dot(Arena *arena, const Action *action, int64_t rows, int64_t *row_bytes) {
  if (!is_chainable_dot(action) || dot_rows(action->node) != rows) return false;
  const Node *left = node_operand(action->node, 0);
  Ints order = left_axes_by_row(arena, action->node);
  bool by_row = !action->arrays.at[0].offset &&
                strides_are_dense(ints_pick(arena, left->shape.dims, order),
                                  ints_pick(arena, action->strides[0], order));
  row_bytes[0] = by_row ? shape_bytes(left->shape) / rows : NOT_BY_ROW;
  row_bytes[1] = NOT_BY_ROW;
  row_bytes[2] = shape_bytes(action->node->shape) / rows;
  return true;
}

static bool measure_row_sum(const Action *action, Chain *chain, int64_t *row_bytes) {
  const Node *left = node_operand(action->node, 0);
  Ints dims = left->shape.dims;
  if (dims.at[0] * dims.at[1] != chain->rows || (chain->span && chain->span != dims.at[1]) ||
      action->arrays.at[0].offset || !strides_are_dense(dims, action->strides[0]))
    return false;
  chain->span = dims.at[1];
  row_bytes[0] = shape_bytes(left->shape) / chain->rows;
  row_bytes[1] = row_bytes[2] = NOT_BY_ROW;
  return true;
}

static bool measure_kernel(Arena *arena, const Action *action, int64_t rows, int64_t *row_bytes) {
  Nest nest = *action->nest;
  const Statement *first = nest.statements.at;
  int64_t elements = ints_product(statement_space(first->kind, first->node));
  if (nest.unrolled || first->kind == STATEMENT_SCATTER || elements % rows ||
      (elements > rows && elements < rows * LEAST_ROW_ELEMENTS))
    return false;
  nest.rows = rows;
  ArenaMark mark = arena_mark(arena);
  LoweredNest by_row = nest_lower(arena, &nest);
  const int64_t *measured = by_row.row_bytes;
  // Row by row, a transposition cannot go in blocks.
  if (measured && by_row.gathers && !nest_lower(arena, action->nest).gathers) measured = NULL;
  for (int i = 0; measured && i < nest.buffer_count; i++) row_bytes[i] = measured[i];
  arena_rewind(arena, mark);
  return measured;
}

static Touch *find_touch(Touches touches, const Storage *storage) {
  EACH (touch, touches)
    if (touch->storage == storage) return touch;
  return NULL;
}

bool chain_conflicts(const Chain *chain, const Action *action) {
  for (int i = 0; i < action->arrays.count; i++) {
    const Touch *touch = find_touch(chain->touches, storage_find(action->arrays.at[i].storage));
    if (touch && (touch->written || action_writes(action, i))) return true;
  }
  return false;
}

bool chain_shares_arrays(const Chain *chain, const Action *action) {
  EACH (array, action->arrays) {
    const Touch *touch = find_touch(chain->touches, storage_find(array->storage));
    if (touch && touch->row_bytes != NOT_BY_ROW && touch->storage->bytes >= LEAST_CHAINED_BYTES)
      return true;
  }
  return chain_conflicts(chain, action);
}

bool chain_try_link(PlanDraft *draft, Chain *chain, int position) {
  Arena *arena = draft->arena;
  const Action *action = &draft->actions.at[position];
  int64_t *row_bytes = NEW(arena, int64_t, action->arrays.count);
  Chain longer = {chain->first, chain->last, chain->rows, chain->span};
  bool fits = action->nest ? measure_kernel(arena, action, chain->rows, row_bytes)
              : action_is_dot(action) && dot_is_row_sum(action->node)
                  ? measure_row_sum(action, &longer, row_bytes)
                  : measure_dot(arena, action, chain->rows, row_bytes);
  if (!fits) return false;
  Touches touches = {0};
  EACH (touch, chain->touches) PUSH(arena, &touches, *touch);
  for (int i = 0; i < action->arrays.count; i++) {
    Storage *storage = storage_find(action->arrays.at[i].storage);
    if (!find_touch(touches, storage)) PUSH(arena, &touches, (Touch){storage, row_bytes[i]});
    Touch *touch = find_touch(touches, storage);
    bool is_shared = find_touch(chain->touches, storage) != NULL;
    if (touch->row_bytes != row_bytes[i]) touch->row_bytes = NOT_BY_ROW;
    touch->written |= action_writes(action, i);
    if (is_shared && touch->written && touch->row_bytes <= 0) return false;
  }
  longer.touches = touches;
  *chain = longer;
  return true;
}

int64_t chain_widest_row(const Chain *chain) {
  int64_t widest = 1;
  EACH (touch, chain->touches) widest = max64(widest, touch->row_bytes);
  return widest;
}

bool chain_gives_rows(const Chain *chain, const Action *action) {
  EACH (array, action->arrays) {
    const Touch *touch = find_touch(chain->touches, storage_find(array->storage));
    if (touch && touch->row_bytes * chain->rows >= LEAST_CHAINED_BYTES &&
        2 * touch->row_bytes >= chain_widest_row(chain))
      return true;
  }
  return false;
}
