// Work that a loop does before its first trip. For all trips at once, small arrays fill the lanes
// and the cores: a trip's random numbers, or the projection of its input.
#include "passes/products.h"
#include "passes/scan.h"

enum {
  LEAST_WORK = 16,                  // By op_cost. Less is no dearer than storing the element.
  MOST_ELEMENTS_WITHOUT_DOT = 1024, // A trip's own kernel does as well on more.
  AMPLE_SIDE = 96, // A dot with this many rows and columns runs at full speed by itself.
};

typedef struct {
  int64_t work;
  bool has_dot;
} Cost;

static bool is_narrow_dot(const Node *node) {
  if (node->op != OP_DOT || !node_ints(node, ATTR_LHS_CONTRACTING).count) return false;
  DotExtents sizes = dot_extents(node);
  return min64(sizes.rows, sizes.columns) < AMPLE_SIDE;
}

static Cost cost_of(const Node *node, const Cost *costs) {
  Cost cost = {op_has(node->op, TRAIT_MOVES) ? 0 : op_cost(node->op), is_narrow_dot(node)};
  if (node->op == OP_DYNAMIC_SLICE || node->op == OP_GATHER) return cost; // Indexes are no work.
  EACH (operand, node->operands) {
    Cost part = costs[(*operand)->id];
    cost.work = min64(cost.work + part.work, LEAST_WORK);
    cost.has_dot |= part.has_dot;
  }
  return cost;
}

static bool is_worth_moving(const Node *node, Cost cost) {
  bool is_small = node_elements(node) <= MOST_ELEMENTS_WITHOUT_DOT;
  return !op_has(node->op, TRAIT_MOVES) && (cost.has_dot || (is_small && cost.work >= LEAST_WORK));
}

// By id, the last nodes that can move; or NULL if there is none.
static bool *choose_moved(const Scan *scan) {
  Arena *arena = scan->outer->arena;
  Nodes nodes = scan->body->nodes;
  Cost *costs = NEW(arena, Cost, nodes.count);
  EACH (node, nodes)
    if (scan->variations[(*node)->id] == SET_BY_TRIP) costs[(*node)->id] = cost_of(*node, costs);
  bool *is_wanted = NEW(arena, bool, nodes.count), *is_moved = NEW(arena, bool, nodes.count);
  bool any = false;
  EACH (result, scan->body->results) is_wanted[(*result)->id] = true;
  for (int id = nodes.count - 1; id >= 0; id--) {
    const Node *node = nodes.at[id];
    if (!is_wanted[id] && !node_has_effects(node)) continue;
    any |= is_moved[id] = is_worth_moving(node, costs[id]);
    EACH (operand, node->operands) is_wanted[(*operand)->id] |= !is_moved[id];
  }
  return any ? is_moved : NULL;
}

static Node *move_ahead(ScanEdit *edit, const Node *node, void *is_moved) {
  return ((bool *)is_moved)[node->id] ? scan_take_trip(edit, scan_build_before(edit, node)) : NULL;
}

void scan_work_ahead(Scan *scan) {
  bool *is_moved = choose_moved(scan);
  if (is_moved) scan_edit(scan, move_ahead, is_moved);
}
