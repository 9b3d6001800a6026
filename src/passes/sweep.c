#include "passes/sweep.h"

#include "passes/rebuild.h"

typedef struct {
  Function *function;
  const Node *user; // The node that applies it to scalars, if one does.
} Use;

typedef LIST(Use) Uses;

// Every function, once for each kind of use that it has.
static Uses find_uses(Arena *arena, Function *entry) {
  Uses uses = {0};
  Table seen = {0};
  PUSH(arena, &uses, (Use){entry});
  for (int i = 0; i < uses.count; i++) {
    EACH (node, uses.at[i].function->nodes) {
      EACH (region, (*node)->regions) {
        bool is_scalar = op_has_scalar_regions((*node)->op);
        const uintptr_t key[] = {(uintptr_t)*region, is_scalar};
        if (table_add(arena, &seen, key, sizeof key))
          PUSH(arena, &uses, (Use){*region, is_scalar ? *node : NULL});
      }
    }
  }
  return uses;
}

static void drop_dead_nodes(Arena *arena, Function *function) {
  const bool *needed = find_needed(arena, function, function->results, NULL, KEEP_EFFECTS);
  Nodes kept = {function->nodes.at, 0, function->nodes.count};
  bool keeps = false; // A result shares the fate of the node that it follows.
  EACH (item, function->nodes) {
    Node *node = *item;
    if (node->op != OP_RESULT) keeps = needed[node->id] || node->op == OP_PARAMETER;
    if (!keeps) continue;
    node->id = kept.count;
    kept.at[kept.count++] = node;
  }
  function->nodes = kept;
}

static void expect_scalar_ops(Arena *arena, const Function *region, const Node *user) {
  EACH (item, region->nodes) {
    const Node *node = *item;
    bool is_leaf = node->op == OP_PARAMETER || node->op == OP_CONSTANT || node->op == OP_IOTA;
    if (!is_leaf && !op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_MOVES))
      fail_node(arena, node, SY_UNIMPLEMENTED,
                "not supported in the region of a %s, which may hold only elementwise ops, data "
                "movement, calls and conditionals",
                op_name(user->op));
  }
}

void sweep(Arena *arena, Function *entry, bool everywhere) {
  Uses uses = find_uses(arena, entry);
  EACH (use, uses)
    if (everywhere || use->user) drop_dead_nodes(arena, use->function);
}

void check_scalar_regions(Arena *arena, Function *entry) {
  Uses uses = find_uses(arena, entry);
  EACH (use, uses)
    if (use->user) expect_scalar_ops(arena, use->function, use->user);
}
