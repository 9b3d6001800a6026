#include "tpu/overlap.h"

#include "tpu/tuning.h"

#include <math.h>

static bool is_heavy(const Node *node) {
  return op_is_product(node->op) || node->op == OP_WHILE || node->op == OP_CALL ||
         node->op == OP_CASE;
}

// An activation links one trip's products to the next's. A counter does not, nor does an array
// that only collects a slice from each trip.
static bool carries_activation(const Function *body, int index) {
  const Node *next = body->results.at[index];
  return next != body->parameters.at[index] && node_rank(next) && next->op != OP_UPDATE_SLICE;
}

bool *find_movable(Arena *arena, const Function *function, bool is_loop_body) {
  int count = function->nodes.count;
  bool *follows = NEW(arena, bool, count), *precedes = NEW(arena, bool, count);
  for (int i = 0; is_loop_body && i < function->parameters.count; i++)
    if (carries_activation(function, i))
      follows[function->parameters.at[i]->id] = precedes[function->results.at[i]->id] = true;
  for (int id = count - 1; id >= 0; id--) {
    const Node *node = function->nodes.at[id];
    EACH (operand, node->operands) precedes[(*operand)->id] |= precedes[id] || is_heavy(node);
  }
  bool *movable = NEW(arena, bool, count);
  for (int id = 0; id < count; id++) {
    const Node *node = function->nodes.at[id];
    // A barrier orders its operands, but each result is still only its own operand.
    if (node->op == OP_RESULT && node_operand(node, 0)->op == OP_BARRIER)
      follows[id] =
          follows[node_operand(node_operand(node, 0), (int)node_int(node, ATTR_INDEX))->id];
    else
      EACH (operand, node->operands) follows[id] |= follows[(*operand)->id] || is_heavy(node);
    movable[id] = !follows[id] || !precedes[id];
  }
  return movable;
}

double side_by_side(double one, double other, double exposed_share) {
  return fmax(one, other) + exposed_share * fmin(one, other);
}

// A sum within a slice needs the core, so it cannot simply run behind kernels as a gather does.
static double blocking_share(const Node *collective, bool is_movable) {
  bool sums = collective->op == OP_ALL_REDUCE || collective->op == OP_REDUCE_SCATTER;
  return is_movable && !sums ? 0 : BLOCKING_SHARE;
}

void timeline_add(Timeline *timeline, const Step *step, Cost cost, bool is_movable) {
  if (step->kind == STEP_COLLECTIVE) {
    double network = is_movable ? cost.network : 0, within = cost.seconds - cost.network;
    double hidden = within * (1 - blocking_share(step->node, is_movable));
    timeline->network += network;
    timeline->links += hidden;
    timeline->blocking += cost.seconds - network - hidden;
  } else if (step->kind == STEP_OFFLOAD) {
    timeline->host += cost.seconds;
  } else {
    *(step->kind == STEP_CONTROL ? &timeline->blocking : &timeline->kernels) += cost.seconds;
  }
}

double timeline_seconds(Timeline timeline) {
  double transfers = fmax(timeline.links, fmax(timeline.network, timeline.host));
  return timeline.blocking + side_by_side(timeline.kernels, transfers, EXPOSED_TRANSFER_SHARE);
}
