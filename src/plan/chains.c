// Chains: runs of steps that work through their rows together, a cache-sized block at a time.
//
// A step that reduces or multiplies along rows seeds a chain, which then grows in both directions
// over the steps that it exchanges arrays with. It is sound as long as every array that the chain
// writes is touched, by all its steps, only in the row being worked on. An array that nothing else
// touches then shrinks to one block in each worker's own memory.
#include "passes/products.h"
#include "plan/draft.h"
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
  MOST_RIGHT_OPERAND_BYTES = 512 << 10, // Of one batch entry, which every block reads in full.
  LEAST_BLOCKS = 8,
  MOST_LINKS = 16,
  MOST_PASSED_KERNELS = 3,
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
  Touches touches;
} Chain;

static bool is_written(const Action *action, int array) {
  return action->nest ? array < action->written : array >= action->arrays.count - action->written;
}

static bool is_chainable_dot(const Action *action) {
  const Node *dot = action->node;
  if (action->kind != STEP_ROUTINE || dot->op != OP_DOT) return false;
  const Node *right = node_operand(dot, 1);
  int64_t batch = 1;
  EACH (axis, node_ints(dot, ATTR_RHS_BATCH)) batch *= right->shape.dims.at[*axis];
  return strides_are_dense(dot->shape.dims, action->strides[2]) &&
         shape_bytes(right->shape) / batch <= MOST_RIGHT_OPERAND_BYTES;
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

static bool exchanges_arrays(const Chain *chain, const Action *action) {
  for (int i = 0; i < action->arrays.count; i++) {
    const Touch *touch = find_touch(chain->touches, storage_find(action->arrays.at[i].storage));
    if (touch && (touch->written || is_written(action, i))) return true;
    if (touch && touch->row_bytes != NOT_BY_ROW && touch->storage->bytes >= LEAST_CHAINED_BYTES)
      return true;
  }
  return false;
}

static bool try_link(PlanDraft *draft, Chain *chain, int position) {
  Arena *arena = draft->arena;
  const Action *action = &draft->actions.at[position];
  if (chain->touches.count && !exchanges_arrays(chain, action)) return false;
  int64_t *row_bytes = NEW(arena, int64_t, action->arrays.count);
  if (!(action->nest ? measure_kernel : measure_dot)(arena, action, chain->rows, row_bytes))
    return false;
  Touches touches = {0};
  EACH (touch, chain->touches) PUSH(arena, &touches, *touch);
  for (int i = 0; i < action->arrays.count; i++) {
    Storage *storage = storage_find(action->arrays.at[i].storage);
    if (!find_touch(touches, storage)) PUSH(arena, &touches, (Touch){storage, row_bytes[i]});
    Touch *touch = find_touch(touches, storage);
    bool is_shared = find_touch(chain->touches, storage) != NULL;
    if (touch->row_bytes != row_bytes[i]) touch->row_bytes = NOT_BY_ROW;
    touch->written |= is_written(action, i);
    if (is_shared && touch->written && touch->row_bytes <= 0) return false;
  }
  chain->touches = touches;
  return true;
}

static bool is_private(const Chain *chain, const Touch *touch) {
  const Storage *storage = touch->storage;
  return storage->area == AREA_WORKSPACE && touch->row_bytes > 0 &&
         storage->first >= chain->first && storage->last <= chain->last;
}

static int64_t choose_block_rows(const PlanDraft *draft, const Chain *chain) {
  int64_t widest = 1;
  EACH (touch, chain->touches) widest = max64(widest, touch->row_bytes);
  int64_t most = ceil_div(chain->rows, LEAST_BLOCKS);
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

// A chain may not span a place that control jumps to, nor begin before `floor`.
static bool grow_chain(PlanDraft *draft, const bool *landings, int floor, int seed, Chain *chain) {
  *chain = (Chain){seed, seed, natural_rows(&draft->actions.at[seed])};
  if (chain->rows < LEAST_ROWS || draft->actions.at[seed].bytes_moved < LEAST_CHAINED_BYTES ||
      !try_link(draft, chain, seed))
    return false;
  while (chain->last + 1 < draft->actions.count && chain->last - chain->first < MOST_LINKS &&
         !landings[chain->last + 1] && try_link(draft, chain, chain->last + 1))
    chain->last++;
  while (chain->first > floor && chain->last - chain->first < MOST_LINKS &&
         !landings[chain->first] && try_link(draft, chain, chain->first - 1))
    chain->first--;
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
  for (int i = chain->first; i <= chain->last; i++)
    if (draft->actions.at[i].nest) draft->actions.at[i].nest->rows = chain->rows;
  return (Action){STEP_ROWS, draft->actions.at[chain->first].node, .count = chain->rows,
                  .target = chain->last + 1, .grain = block_rows};
}

static bool has_target(const Action *action) {
  StepKind kind = action->kind;
  return kind == STEP_JUMP || kind == STEP_JUMP_UNLESS || kind == STEP_SWAP ||
         kind == STEP_UNSWAP || kind == STEP_ROWS;
}

// Puts each head before its action, and renumbers what refers to positions.
static void insert_heads(PlanDraft *draft, Action *const *heads) {
  int count = draft->actions.count;
  const Action *old = draft->actions.at;
  int *moved = NEW(draft->arena, int, count + 1); // To the head, where there is one.
  draft->actions.count = draft->actions.capacity = 0;
  for (int i = 0; i < count; i++) {
    moved[i] = draft->actions.count;
    if (heads[i]) PUSH(draft->arena, &draft->actions, *heads[i]);
    PUSH(draft->arena, &draft->actions, old[i]);
  }
  moved[count] = draft->actions.count;
  EACH (action, draft->actions)
    if (has_target(action)) action->target = moved[action->target];
  EACH (it, draft->storages) {
    if ((*it)->first < 0) continue;
    (*it)->first = moved[(*it)->first];
    (*it)->last = moved[(*it)->last + 1] - 1;
  }
}

static bool must_follow(const Action *earlier, const Action *later) {
  for (int i = 0; i < earlier->arrays.count; i++)
    for (int j = 0; j < later->arrays.count; j++)
      if (storage_find(earlier->arrays.at[i].storage) ==
              storage_find(later->arrays.at[j].storage) &&
          (is_written(earlier, i) || is_written(later, j)))
        return true;
  return false;
}

// Moves a dot past the small kernels, such as that of a mask, between it and its first user.
static void bring_to_user(PlanDraft *draft, const bool *landings, int position) {
  Action *actions = draft->actions.at, dot = actions[position];
  int user = position + 1;
  for (; user < draft->actions.count && !must_follow(&dot, &actions[user]); user++)
    if (user - position > MOST_PASSED_KERNELS || landings[user] || !actions[user].nest ||
        2 * actions[user].bytes_moved > (double)shape_bytes(dot.node->shape))
      return;
  if (user == draft->actions.count || landings[user] || !actions[user].nest) return;
  Storage *result = storage_find(dot.arrays.at[2].storage);
  bool is_first_use = result->first == position;
  for (int i = position; i < user - 1; i++) actions[i] = actions[i + 1];
  actions[user - 1] = dot;
  for (int i = position; i < user; i++)
    EACH (array, actions[i].arrays) storage_keep(array->storage, i, i);
  if (is_first_use) result->first = user - 1;
}

void plan_chain_rows(PlanDraft *draft) {
  int count = draft->actions.count;
  bool *landings = NEW(draft->arena, bool, count + 1);
  EACH (action, draft->actions)
    if (has_target(action)) landings[action->target] = true;
  for (int i = count - 1; i >= 0; i--)
    if (is_chainable_dot(&draft->actions.at[i])) bring_to_user(draft, landings, i);
  Action **heads = NEW(draft->arena, Action *, count);
  for (int seed = 0, floor = 0; seed < count; seed++) {
    Chain chain;
    if (!grow_chain(draft, landings, floor, seed, &chain)) continue;
    heads[chain.first] = NEW(draft->arena, Action, 1);
    *heads[chain.first] = fix_chain(draft, &chain);
    seed = chain.last;
    floor = seed + 1;
  }
  insert_heads(draft, heads);
}
