#include "spmd/merge.h"

#include "graph/builder.h"
#include "passes/device_groups.h"

enum { MOST_WAITING = 64 }; // Bounds the search for those that can join.

typedef struct {
  Builder b;
  Node **values; // By id; NULL while it waits.
  Nodes waiting;
} Merger;

// One that nothing needs must stay apart, to be dropped with all that leads to it.
static bool *find_needed(Arena *arena, const Function *function) {
  bool *is_needed = NEW(arena, bool, function->nodes.count);
  EACH (result, function->results) is_needed[(*result)->id] = true;
  for (int id = function->nodes.count - 1; id >= 0; id--) {
    const Node *node = function->nodes.at[id];
    is_needed[id] |= node_has_effects(node);
    EACH (operand, node->operands) is_needed[(*operand)->id] |= is_needed[id];
  }
  return is_needed;
}

static bool can_wait(const Node *node) {
  return node->op == OP_ALL_REDUCE && node->operands.count == 1 &&
         shape_bytes(node->shape) <= MOST_PACKED_BYTES &&
         function_monoid(node->regions.at[0]) != OP_COUNT;
}

static bool can_join(const Node *a, const Node *b) {
  return a->shape.dtype == b->shape.dtype &&
         node_operand(a, 0)->shape.dtype == node_operand(b, 0)->shape.dtype &&
         function_monoid(a->regions.at[0]) == function_monoid(b->regions.at[0]) &&
         (node_int(a, ATTR_CHANNEL) > 0) == (node_int(b, ATTR_CHANNEL) > 0) &&
         node_int(a, ATTR_GLOBAL_IDS) == node_int(b, ATTR_GLOBAL_IDS) &&
         node_int(a, ATTR_GROUP_SIZE) == node_int(b, ATTR_GROUP_SIZE) &&
         ints_equal(node_ints(a, ATTR_GROUPS), node_ints(b, ATTR_GROUPS));
}

// Builds an all-reduce that is waiting, with all that can join it.
static void release(Merger *m, const Node *leader) {
  Arena *arena = m->b.arena;
  Nodes joined = {0}, operands = {0};
  int left = 0;
  EACH (node, m->waiting) {
    if (can_join(leader, *node))
      PUSH(arena, &joined, *node);
    else
      m->waiting.at[left++] = *node;
  }
  m->waiting.count = left;
  EACH (node, joined) PUSH(arena, &operands, m->values[node_operand(*node, 0)->id]);
  m->b.source = leader->source;
  Nodes built = build_variant(&m->b, leader, operands, (Attrs){0}, nodes_shapes(arena, joined));
  for (int i = 0; i < joined.count; i++) m->values[joined.at[i]->id] = built.at[i];
}

static Nodes values_of(Merger *m, Nodes nodes) {
  EACH (node, nodes)
    if (!m->values[(*node)->id]) release(m, *node);
  return nodes_map(m->b.arena, nodes, m->values);
}

// `merged` leads from each function that has been seen to its copy.
static Function *merge_within(Arena *arena, Table *merged, Function *function) {
  if (!(function->traits & TRAIT_COLLECTIVE)) return function;
  Function *known = table_get_by_address(merged, function);
  if (known) return known;
  Merger m = {builder_begin(arena, function->name), NEW(arena, Node *, function->nodes.count)};
  const bool *is_needed = find_needed(arena, function);
  EACH (item, function->nodes) {
    Node *node = *item;
    if (node->op == OP_RESULT) continue;
    Nodes operands = values_of(&m, node->operands);
    // An effect may wait for another device, which must not be waiting for us.
    while (m.waiting.count >= (node_has_effects(node) ? 1 : MOST_WAITING))
      release(&m, m.waiting.at[0]);
    if (can_wait(node) && is_needed[node->id]) {
      PUSH(arena, &m.waiting, node);
      continue;
    }
    Functions regions = {0};
    EACH (region, node->regions) PUSH(arena, &regions, merge_within(arena, merged, *region));
    m.b.source = node->source;
    Nodes built = build_like(&m.b, node, operands, regions);
    for (int i = 0; i < built.count; i++) m.values[node->results.at[i]->id] = built.at[i];
  }
  Function *copy = builder_finish(&m.b, values_of(&m, function->results));
  *table_slot_by_address(arena, merged, function) = copy;
  return copy;
}

Function *merge_all_reduces(Arena *arena, Function *function) {
  return merge_within(arena, &(Table){0}, function);
}
