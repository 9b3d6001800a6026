#include "passes/trips.h"

#include "base/table.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_COUNT = INT32_MAX, MOST_INDEX_DEPTH = 8 };

// NaN unless the node is an integer constant.
static double constant_value(const Node *node) {
  const void *element = dtype_is_integer(node->shape.dtype) ? node_splat(node) : NULL;
  return element ? element_to_double(node->shape.dtype, element) : NAN;
}

// The same for a node in a region of `loop`, which may be a constant that the loop carries along.
static double invariant_value(const Node *loop, const Node *node) {
  if (node->op != OP_PARAMETER) return constant_value(node);
  const Function *body = loop->regions.at[1];
  int index = node_index(node);
  if (body->results.at[index] != body->parameters.at[index]) return NAN;
  return constant_value(node_operand(loop, index));
}

bool node_increments(const Node *next, const Node *node) {
  return next->op == OP_ADD && node_operand(next, 0) == node &&
         constant_value(node_operand(next, 1)) == 1;
}

bool loop_counter(const Node *loop, Counter *out_counter) {
  const Node *test = loop->regions.at[0]->results.at[0];
  if (test->op != OP_COMPARE || node_int(test, ATTR_DIRECTION) != COMPARE_LT ||
      node_operand(test, 0)->op != OP_PARAMETER)
    return false;
  int carry = node_index(node_operand(test, 0));
  const Function *body = loop->regions.at[1];
  const Node *next = body->results.at[carry];
  if (next->op != OP_ADD || node_operand(next, 0) != body->parameters.at[carry] ||
      invariant_value(loop, node_operand(next, 1)) != 1)
    return false;
  double first = constant_value(node_operand(loop, carry));
  double end = invariant_value(loop, node_operand(test, 1));
  if (dtype_bits(next->shape.dtype) < 32 || !(fabs(first) < MOST_COUNT && fabs(end) < MOST_COUNT))
    return false;
  *out_counter = (Counter){carry, (int64_t)first, (int64_t)fmax(end - first, 0)};
  return true;
}

double loop_trips(const Node *loop) {
  Counter counter;
  return loop_counter(loop, &counter) ? (double)max64(counter.trips, 1) : INFINITY;
}

static int64_t last_value(Counter counter, Progression p) {
  return p.first + (counter.trips - 1) * p.step;
}

static bool stays_within(Counter counter, Progression p, int64_t low, int64_t end) {
  int64_t last = last_value(counter, p);
  return min64(p.first, last) >= low && max64(p.first, last) < end;
}

static bool find_progression(Counter counter, const Node *node, int depth, Progression *out);

// JAX wraps an index if it is negative.
static bool is_never_negative(Counter counter, const Node *test, int depth) {
  Progression index;
  return test->op == OP_COMPARE && node_int(test, ATTR_DIRECTION) == COMPARE_LT &&
         constant_value(node_operand(test, 1)) == 0 &&
         find_progression(counter, node_operand(test, 0), depth, &index) &&
         stays_within(counter, index, 0, MOST_COUNT);
}

static bool derive_progression(Counter counter, const Node *node, int depth, Progression *out) {
  Progression x, y;
  int sign = node->op == OP_SUBTRACT ? -1 : 1;
  switch (node->op) {
  case OP_PARAMETER:
    *out = (Progression){counter.first, 1};
    return node_index(node) == counter.carry;
  case OP_CONSTANT:
    if (!(fabs(constant_value(node)) < MOST_COUNT)) return false;
    *out = (Progression){(int64_t)constant_value(node)};
    return true;
  case OP_CONVERT: return find_progression(counter, node_operand(node, 0), depth, out);
  case OP_SELECT:
    return is_never_negative(counter, node_operand(node, 0), depth) &&
           find_progression(counter, node_operand(node, 2), depth, out);
  case OP_ADD:
  case OP_SUBTRACT:
    if (!find_progression(counter, node_operand(node, 0), depth, &x) ||
        !find_progression(counter, node_operand(node, 1), depth, &y))
      return false;
    *out = (Progression){x.first + sign * y.first, x.step + sign * y.step};
    return true;
  default: return false;
  }
}

// False unless the node is a progression that never wraps.
static bool find_progression(Counter counter, const Node *node, int depth, Progression *out) {
  Dtype dtype = node->shape.dtype;
  int64_t low = dtype_kind(dtype) == KIND_SIGNED ? -MOST_COUNT : 0;
  return depth && dtype_is_integer(dtype) && dtype_bits(dtype) >= 32 &&
         derive_progression(counter, node, depth - 1, out) &&
         stays_within(counter, *out, low, MOST_COUNT);
}

bool counter_walks_rows(Counter counter, const Node *node, Progression *out_row) {
  bool updates = node->op == OP_UPDATE_SLICE;
  Ints whole = node_operand(node, 0)->shape.dims;
  Ints part = (updates ? node_operand(node, 1) : node)->shape.dims;
  if (!part.count) return false;
  for (int i = 0; i < part.count; i++)
    if (part.at[i] != (i ? whole.at[i] : 1)) return false;
  return find_progression(counter, node_operand(node, 1 + updates), MOST_INDEX_DEPTH, out_row) &&
         llabs(out_row->step) == 1 && stays_within(counter, *out_row, 0, whole.at[0]);
}

static double trips_within(Arena *arena, Table *known, Function *function) {
  const double *earlier = table_get_by_address(known, function);
  if (earlier) return *earlier;
  double most = 1;
  EACH (node, function->nodes) {
    double trips = (*node)->op == OP_WHILE ? loop_trips(*node) : 1;
    EACH (region, (*node)->regions) most = fmax(most, trips * trips_within(arena, known, *region));
  }
  void *kept = arena_copy(arena, &most, sizeof most);
  *table_slot_by_address(arena, known, function) = kept;
  return most;
}

double most_trips(Arena *arena, Function *function) {
  return trips_within(arena, &(Table){0}, function);
}
