// Chains: runs of steps that work through their rows together, a cache-sized block at a time.
//
// A step that reduces or multiplies along rows seeds a chain, which then grows in both directions
// over the steps that it exchanges arrays with. It is sound as long as every array that the chain
// writes is touched, by all its steps, only in the row being worked on. An array that nothing else
// touches then shrinks to one block in each worker's own memory. A row sum (plan/row_sums.h) is the
// exception: nothing else in the chain may touch its result.
#include "passes/products.h"
#include "plan/reorder.h"
#include "plan/row_sums.h"
#include "plan/views.h"

enum {
  LEAST_CHAINED_BYTES = 64 << 10, // Smaller arrays stay in the cache anyway.
  LEAST_ROWS = 16,
  LEAST_ROW_ELEMENTS = 32,       // Shorter rows are better served by lanes that span rows.
  KERNEL_BLOCK_BYTES = 16 << 10, // Half of L1.
  DOT_BLOCK_BYTES = 256 << 10,   // Half of L2.
  DOT_ROW_GRAIN = 6,
  LEAST_DOT_ROWS = 24,
  MOST_DOT_ROWS = 96,
  SUMMED_ROWS = 60, // Each block of a row sum passes over all the sums.
  // Of one batch entry, which every block reads in full. A larger one must be narrow, as keys are.
  MOST_RIGHT_OPERAND_BYTES = 512 << 10,
  MOST_NARROW_SIDE = 256,
  LEAST_BLOCKS = 8,
  MOST_LINKS = 16,
  MOST_PASSED_STEPS = 8,
};

// How the chain's steps touch one storage.
typedef struct {
  Storage *storage;
  int64_t row_bytes; // Or NOT_BY_ROW.
  bool written;
} Touch;

typedef LIST(Touch) Touches;

typedef struct {
  int first, last;
  int64_t rows;
  int64_t span; // The rows in an entry of its row sums, or 0.
  Touches touches;
} Chain;

static bool is_dot(const Action *action) {
  return action->kind == STEP_ROUTINE && action->node->op == OP_DOT;
}

static bool is_chainable_dot(const Action *action) {
  const Node *dot = action->node;
  if (!is_dot(action) || dot_is_row_sum(dot)) return false;
  const Node *right = node_operand(dot, 1);
  int64_t batch = 1, depth = 1;
  EACH (axis, node_ints(dot, ATTR_RHS_BATCH)) batch *= right->shape.dims.at[*axis];
  EACH (axis, node_ints(dot, ATTR_RHS_CONTRACTING)) depth *= right->shape.dims.at[*axis];
  int64_t columns = node_elements(right) / batch / depth;
  bool is_narrow = node_ints(dot, ATTR_RHS_BATCH).count &&
                   min64(depth, columns) <= MOST_NARROW_SIDE &&
                   max64(node_elements(node_operand(dot, 0)), node_elements(dot)) >=
                       LEAST_BLOCKS * node_elements(right);
  return strides_are_dense(dot->shape.dims, action->strides[2]) &&
         (is_narrow || shape_bytes(right->shape) / batch <= MOST_RIGHT_OPERAND_BYTES);
}

// The axes of a dot's left operand in the order of its rows, and then those of one row.
static Ints left_axes_by_row(Arena *arena, const Node *dot) {
  DotAxes axes = dot_axes(arena, dot);
  return ints_join(arena, ints_join(arena, axes.batch[0], axes.free[0]), axes.summed[0]);
}

static int64_t dot_rows(const Node *dot) {
  const Node *left = node_operand(dot, 0);
  int64_t rows = node_elements(left);
  EACH (axis, node_ints(dot, ATTR_LHS_CONTRACTING)) rows /= left->shape.dims.at[*axis];
  return rows;
}

// The rows that an action works in by nature, or 0.
static int64_t natural_rows(const Action *action) {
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
  const int64_t *measured = nest_lower(arena, &nest).row_bytes;
  for (int i = 0; measured && i < nest.buffer_count; i++) row_bytes[i] = measured[i];
  arena_rewind(arena, mark);
  return measured;
}

static Touch *find_touch(Touches touches, const Storage *storage) {
  EACH (touch, touches)
    if (touch->storage == storage) return touch;
  return NULL;
}

static bool conflicts_with_chain(const Chain *chain, const Action *action) {
  for (int i = 0; i < action->arrays.count; i++) {
    const Touch *touch = find_touch(chain->touches, storage_find(action->arrays.at[i].storage));
    if (touch && (touch->written || action_writes(action, i))) return true;
  }
  return false;
}

static bool exchanges_arrays(const Chain *chain, const Action *action) {
  EACH (array, action->arrays) {
    const Touch *touch = find_touch(chain->touches, storage_find(array->storage));
    if (touch && touch->row_bytes != NOT_BY_ROW && touch->storage->bytes >= LEAST_CHAINED_BYTES)
      return true;
  }
  return conflicts_with_chain(chain, action);
}

static bool try_link(PlanDraft *draft, Chain *chain, int position) {
  Arena *arena = draft->arena;
  const Action *action = &draft->actions.at[position];
  int64_t *row_bytes = NEW(arena, int64_t, action->arrays.count);
  Chain longer = {chain->first, chain->last, chain->rows, chain->span};
  bool fits = action->nest ? measure_kernel(arena, action, chain->rows, row_bytes)
              : is_dot(action) && dot_is_row_sum(action->node)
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

static bool is_private(const Chain *chain, const Touch *touch) {
  const Storage *storage = touch->storage;
  return storage->area == AREA_WORKSPACE && touch->row_bytes > 0 &&
         storage->first >= chain->first && storage->last <= chain->last;
}

static int64_t widest_row(const Chain *chain) {
  int64_t widest = 1;
  EACH (touch, chain->touches) widest = max64(widest, touch->row_bytes);
  return widest;
}

static int64_t choose_block_rows(const PlanDraft *draft, const Chain *chain) {
  int64_t widest = widest_row(chain), most = ceil_div(chain->rows, LEAST_BLOCKS);
  if (chain->span)
    return round_up(ceil_div(chain->span, ceil_div(chain->span, SUMMED_ROWS)), DOT_ROW_GRAIN);
  for (int i = chain->first; i <= chain->last; i++) {
    if (draft->actions.at[i].nest) continue;
    int64_t rows = min64(min64(DOT_BLOCK_BYTES / widest, most), MOST_DOT_ROWS);
    return max64(rows / DOT_ROW_GRAIN * DOT_ROW_GRAIN, LEAST_DOT_ROWS);
  }
  return max64(1, min64(KERNEL_BLOCK_BYTES / 2 / widest, most));
}

static bool is_worthwhile(const PlanDraft *draft, const Chain *chain) {
  int64_t largest = 0;
  EACH (touch, chain->touches)
    if (touch->row_bytes > 0) largest = max64(largest, touch->row_bytes * chain->rows);
  return chain->last > chain->first && largest >= LEAST_CHAINED_BYTES &&
         chain->rows >= LEAST_BLOCKS / 2 * choose_block_rows(draft, chain);
}

// Whether the action reads the rows of a large array that the chain writes or reads.
static bool takes_rows(const Chain *chain, const Action *action) {
  EACH (array, action->arrays) {
    const Touch *touch = find_touch(chain->touches, storage_find(array->storage));
    if (touch && touch->row_bytes * chain->rows >= LEAST_CHAINED_BYTES &&
        2 * touch->row_bytes >= widest_row(chain))
      return true;
  }
  return false;
}

typedef enum { STAYS_AFTER, GOES_BEFORE, JOINS } Fate;

static bool makes_longer_rows(const Action *action) {
  return is_dot(action) &&
         node_elements(action->node) > node_elements(node_operand(action->node, 0));
}

// Links the action `passed` places beyond the next. Of those in between, the ones that it needs
// join the chain too, or else go before it.
static bool pull_link(PlanDraft *draft, Chain *chain, int passed) {
  int next = chain->last + 1;
  const Action *ahead = &draft->actions.at[next];
  Fate fates[MOST_PASSED_STEPS + 1] = {0};
  fates[passed] = JOINS;
  for (int i = passed - 1; i >= 0; i--)
    for (int j = i + 1; j <= passed; j++)
      if (fates[j] != STAYS_AFTER && actions_conflict(&ahead[i], &ahead[j])) fates[i] = GOES_BEFORE;
  Chain longer = *chain;
  for (int i = 0; i < passed; i++) {
    if (fates[i] == STAYS_AFTER) continue;
    if (makes_longer_rows(&ahead[i]) && try_link(draft, &longer, next + i))
      fates[i] = JOINS;
    else if (conflicts_with_chain(&longer, &ahead[i]))
      return false;
  }
  if (!try_link(draft, &longer, next + passed)) return false;
  int length = next - chain->first, place = 0;
  int *places = NEW(draft->arena, int, length + passed + 1);
  for (int i = 0; i < passed; i++)
    if (fates[i] == GOES_BEFORE) places[length + i] = place++;
  longer.first += place;
  for (int i = 0; i <= length + passed; i++)
    if (i < length || fates[i - length] == JOINS) places[i] = place++;
  longer.last = chain->first + place - 1;
  for (int i = 0; i < passed; i++)
    if (fates[i] == STAYS_AFTER) places[length + i] = place++;
  if (passed) draft_reorder(draft, chain->first, place, places);
  *chain = longer;
  return true;
}

static bool grow_forwards(PlanDraft *draft, const bool *landings, Chain *chain) {
  for (int passed = 0; passed <= MOST_PASSED_STEPS; passed++) {
    int position = chain->last + 1 + passed;
    if (position == draft->actions.count || landings[position] || !draft_can_move(draft, position))
      return false;
    const Action *action = &draft->actions.at[position];
    if ((passed ? takes_rows : exchanges_arrays)(chain, action) && pull_link(draft, chain, passed))
      return true;
  }
  return false;
}

static bool grow_backwards(PlanDraft *draft, const bool *landings, int floor, Chain *chain) {
  if (chain->first <= floor || landings[chain->first] || !draft_can_move(draft, chain->first - 1) ||
      !exchanges_arrays(chain, &draft->actions.at[chain->first - 1]) ||
      !try_link(draft, chain, chain->first - 1))
    return false;
  chain->first--;
  return true;
}

// A chain may not span a place that control jumps to, nor begin before `floor`.
static bool grow_chain(PlanDraft *draft, const bool *landings, int floor, int seed, Chain *chain) {
  *chain = (Chain){seed, seed, natural_rows(&draft->actions.at[seed])};
  if (chain->rows < LEAST_ROWS || draft->actions.at[seed].bytes_moved < LEAST_CHAINED_BYTES ||
      !draft_can_move(draft, seed) || !try_link(draft, chain, seed))
    return false;
  while (chain->last - chain->first < MOST_LINKS)
    if (!grow_backwards(draft, landings, floor, chain) && !grow_forwards(draft, landings, chain))
      break;
  return is_worthwhile(draft, chain);
}

// Blocks overlap in time, so a shared array lives through the whole chain. A private one is made
// afresh for each block.
static Action fix_chain(PlanDraft *draft, const Chain *chain) {
  int64_t block_rows = choose_block_rows(draft, chain);
  EACH (touch, chain->touches) {
    Storage *storage = touch->storage;
    if (is_private(chain, touch)) {
      storage->area = AREA_WORKER;
      storage->row_bytes = touch->row_bytes;
      storage->bytes = touch->row_bytes * block_rows;
    } else {
      storage_keep(storage, chain->first, chain->last);
    }
  }
  for (int i = chain->first; i <= chain->last; i++) {
    Action *link = &draft->actions.at[i];
    if (link->nest)
      link->nest->rows = chain->rows;
    else if (dot_is_row_sum(link->node))
      link->grain = block_rows;
  }
  return (Action){STEP_ROWS,
                  draft->actions.at[chain->first].node,
                  .count = chain->rows,
                  .target = chain->last + 1,
                  .grain = block_rows,
                  .span = chain->span ? chain->span : block_rows};
}

void plan_chain_rows(PlanDraft *draft) {
  int count = draft->actions.count;
  const bool *landings = draft_landings(draft);
  Action **heads = NEW(draft->arena, Action *, count);
  for (int seed = 0, floor = 0; seed < count; seed++) {
    Chain chain;
    if (!grow_chain(draft, landings, floor, seed, &chain)) continue;
    heads[chain.first] = NEW(draft->arena, Action, 1);
    *heads[chain.first] = fix_chain(draft, &chain);
    seed = chain.last;
    floor = seed + 1;
  }
  draft_insert_heads(draft, heads);
}
