// Chains: runs of steps that work through their rows together, a cache-sized block at a time.
//
// A step that reduces or multiplies along rows seeds a chain, which then grows in both directions
// over the steps that it exchanges arrays with. An array that nothing else touches then shrinks to
// one block in each worker's own memory.
#include "plan/links.h"
#include "plan/reorder.h"
#include "plan/row_sums.h"

enum {
  LEAST_ROWS = 16,
  KERNEL_BLOCK_BYTES = 16 << 10, // Half of L1.
  DOT_BLOCK_BYTES = 256 << 10,   // Half of L2.
  DOT_ROW_GRAIN = 6,
  LEAST_DOT_ROWS = 24,
  MOST_DOT_ROWS = 96,
  SUMMED_ROWS = 60, // Each block of a row sum passes over all the sums.
  LEAST_BLOCKS = 8,
  MOST_LINKS = 16,
  MOST_PASSED_STEPS = 8,
};

static bool is_private(const Chain *chain, const Touch *touch) {
  const Storage *storage = touch->storage;
  return storage->area == AREA_WORKSPACE && touch->row_bytes > 0 &&
         storage->first >= chain->first && storage->last <= chain->last;
}

static int64_t choose_block_rows(const PlanDraft *draft, const Chain *chain) {
  int64_t widest = chain_widest_row(chain), most = ceil_div(chain->rows, LEAST_BLOCKS);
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

typedef enum { STAYS_AFTER, GOES_BEFORE, JOINS } Fate;

static bool makes_longer_rows(const Action *action) {
  return action_is_dot(action) &&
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
    if (makes_longer_rows(&ahead[i]) && chain_try_link(draft, &longer, next + i))
      fates[i] = JOINS;
    else if (chain_conflicts(&longer, &ahead[i]))
      return false;
  }
  if (!chain_try_link(draft, &longer, next + passed)) return false;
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
    if ((passed ? chain_gives_rows : chain_shares_arrays)(chain, action) &&
        pull_link(draft, chain, passed))
      return true;
  }
  return false;
}

static bool grow_backwards(PlanDraft *draft, const bool *landings, int floor, Chain *chain) {
  if (chain->first <= floor || landings[chain->first] || !draft_can_move(draft, chain->first - 1) ||
      !chain_shares_arrays(chain, &draft->actions.at[chain->first - 1]) ||
      !chain_try_link(draft, chain, chain->first - 1))
    return false;
  chain->first--;
  return true;
}

// A chain may not span a place that control jumps to, nor begin before `floor`.
static bool grow_chain(PlanDraft *draft, const bool *landings, int floor, int seed, Chain *chain) {
  *chain = (Chain){seed, seed, action_rows(&draft->actions.at[seed])};
  if (chain->rows < LEAST_ROWS || draft->actions.at[seed].bytes_moved < LEAST_CHAINED_BYTES ||
      !draft_can_move(draft, seed) || !chain_try_link(draft, chain, seed))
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
