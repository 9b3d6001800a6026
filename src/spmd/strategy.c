// A strategy follows from an order of the op's arrays: each in turn gives the factors the digits
// that it has and that are still free. The orders of the few that matter most are compared by the
// bytes that they would move.
#include "spmd/strategy.h"

#include "spmd/halo.h"
#include "spmd/reshard.h"

// Multiply-adds that a chip does while a byte crosses a link: about 1e14 against 1e11 a second.
static const double PRODUCTS_PER_BYTE = 1000;

enum { LEADER_COUNT = 3, ANY_TENSOR = -1 };

typedef struct {
  const Mesh *mesh;
  const Node *node;
  Factors rule;
  const Split *splits;
  int count;
  DigitSet barred;
} Choice;

static bool can_split(const Factor *factor, int64_t shards) {
  if (factor->kind == FACTOR_WHOLE || !factor->size) return false;
  if (factor->kind == FACTOR_NEIGHBOURS) return halo_is_near(factor, shards);
  return !factor->needs_even_shards || factor->size % shards == 0;
}

static void adopt(const Choice *c, int tensor, Digits *digits, DigitSet *taken) {
  for (int i = 0; i < c->rule.count; i++) {
    const Factor *factor = &c->rule.at[i];
    EACH (place, factor->places) {
      if (tensor != ANY_TENSOR && place->tensor != tensor) continue;
      Digits own = project(c->mesh, factor, place, c->splits[place->tensor]).digits;
      int held = digits[i].count, end = held;
      if (digits_in_common(own, digits[i]) < held) continue;
      while (end < own.count && !digit_is_in(own.at[end], *taken)) end++;
      while (end > held && !can_split(factor, digits_size(c->mesh, digits_range(own, 0, end))))
        end--;
      digits[i] = digits_range(own, 0, end);
      *taken |= digits_set(digits[i]);
    }
  }
}

// A factor can be cut only where the more major ones of its dimensions are cut to single elements.
static bool is_reachable(const Choice *c, const Factor *factor, const Split *splits) {
  EACH (place, factor->places)
    if (place->major &&
        digits_size(c->mesh, splits[place->tensor].dims[place->dim]) != place->major)
      return false;
  return true;
}

static Strategy follow(const Choice *c, const int *order) {
  Arena *arena = c->mesh->arena;
  Strategy s = {c->rule, NEW(arena, Digits, c->rule.count), NEW(arena, Split, c->count)};
  DigitSet taken = c->barred;
  for (int i = 0; i < LEADER_COUNT; i++) adopt(c, order[i], s.digits, &taken);
  if (c->count > LEADER_COUNT) adopt(c, ANY_TENSOR, s.digits, &taken);
  for (int i = 0; i < c->count; i++) s.splits[i] = split_new(arena, c->splits[i].rank);
  for (int i = 0; i < c->rule.count; i++) {
    const Factor *factor = &c->rule.at[i];
    if (!is_reachable(c, factor, s.splits)) s.digits[i].count = 0;
    if (factor->kind == FACTOR_REDUCED) s.reduced |= digits_set(s.digits[i]);
    EACH (place, factor->places) {
      Digits *digits = &s.splits[place->tensor].dims[place->dim];
      *digits = digits_join(*digits, s.digits[i]);
    }
  }
  for (int i = c->node->operands.count; i < c->count; i++) s.splits[i].unreduced = s.reduced;
  return s;
}

static double cost_of(const Choice *c, Strategy s) {
  double cost = 0, products = 1;
  for (int i = 0; i < c->count; i++) {
    Shape shape = node_tensor(c->node, i)->shape;
    Split given = c->splits[i];
    given.unreduced &= ~c->barred;
    cost += i < c->node->operands.count ? reshard_cost(c->mesh, shape, given, s.splits[i])
                                        : reshard_cost(c->mesh, shape, s.splits[i], given);
  }
  for (int i = 0; i < c->rule.count; i++) {
    const Factor *factor = &c->rule.at[i];
    int64_t shards = digits_size(c->mesh, s.digits[i]);
    products *= (double)ceil_div(factor->size, shards);
    if (factor->kind != FACTOR_NEIGHBOURS || shards == 1) continue;
    Shape shard = split_shape(c->mesh, s.splits[0], node_operand(c->node, 0)->shape);
    shard.dims.at[factor->places.at[0].dim] = halo_size(factor, shards);
    cost += (double)shape_bytes(shard);
  }
  return op_is_product(c->node->op) ? cost + products / PRODUCTS_PER_BYTE : cost;
}

// The largest split operand other than `other`, or else the first result.
static int largest_operand(const Choice *c, int other) {
  int largest = c->node->operands.count;
  int64_t size = -1;
  for (int i = 0; i < c->node->operands.count; i++) {
    int64_t own = node_elements(node_operand(c->node, i));
    if (i == other || own <= size || !split_digits(c->splits[i])) continue;
    largest = i;
    size = own;
  }
  return largest;
}

static bool needs_no_reshard(const Choice *c, Strategy s) {
  for (int i = 0; i < c->count; i++) {
    Split split = s.splits[i];
    split.unreduced = c->splits[i].unreduced;
    if (!split_equal(split, c->splits[i])) return false;
  }
  return true;
}

Strategy choose_strategy(const Mesh *mesh, const Node *node, Factors rule, const Split *splits,
                         DigitSet barred) {
  static const int orders[][LEADER_COUNT] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                             {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
  Choice c = {mesh, node, rule, splits, node->operands.count + node->results.count, barred};
  int largest = largest_operand(&c, -1);
  int leaders[LEADER_COUNT] = {node->operands.count, largest, largest_operand(&c, largest)};
  Strategy best = follow(&c, leaders);
  if (needs_no_reshard(&c, best)) return best;
  double lowest = cost_of(&c, best);
  for (int i = 1; i < COUNT_OF(orders) && lowest > 0; i++) {
    const int *order = orders[i];
    ArenaMark mark = arena_mark(mesh->arena);
    Strategy s = follow(&c, (int[]){leaders[order[0]], leaders[order[1]], leaders[order[2]]});
    double cost = cost_of(&c, s);
    if (cost < lowest) {
      best = s;
      lowest = cost;
    } else {
      arena_rewind(mesh->arena, mark);
    }
  }
  return best;
}
