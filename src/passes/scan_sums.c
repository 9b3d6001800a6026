// Sums of dots that wait for the loop's end. A trip's dot is shallow and passes over the whole sum;
// the one after the loop also sums over the trips, so it is deep, and can use every core.
#include "passes/batch.h"
#include "passes/products.h"
#include "passes/scan.h"

enum {
  MOST_DEPTH_OF_TRIP = 128, // A deeper dot already runs near the peak.
  LEAST_SUM_ELEMENTS = 16,  // Fewer stay in registers.
};

typedef struct {
  DeferredSums sums;
  int *sum_of; // By id: one more than the place in `sums` of the term that the node is, or 0.
} Deferral;

static const Node *dot_of(const Node *term) {
  return term->op == OP_TRANSPOSE ? node_operand(term, 0) : term;
}

static bool is_deferrable(const Scan *scan, const Node *term) {
  const Node *dot = dot_of(term);
  if (dot->op != OP_DOT || scan->users[term->id] != 1 || scan->users[dot->id] != 1) return false;
  EACH (factor, dot->operands)
    if (scan->variations[(*factor)->id] == SAME_EACH_TRIP || !scan_can_hold(scan, *factor) ||
        node_rank(*factor) == MOST_RANK)
      return false;
  return dot_extents(dot).depth <= MOST_DEPTH_OF_TRIP;
}

// Takes the dots of a carry that is only added to.
static void find_terms(const Scan *scan, int carry, Deferral *d) {
  Arena *arena = scan->outer->arena;
  const Node *total = scan->body->parameters.at[carry];
  if ((total->shape.dtype != DTYPE_F32 && total->shape.dtype != DTYPE_F64) ||
      scan->users[total->id] != 1 || node_elements(total) < LEAST_SUM_ELEMENTS)
    return;
  Nodes terms = nodes_of_one(arena, scan->body->results.at[carry]);
  bool has_total = false;
  for (int i = 0; i < terms.count; i++) {
    const Node *term = terms.at[i];
    has_total |= term == total;
    if (term->op != OP_ADD || scan->users[term->id] != 1) continue;
    nodes_append(arena, &terms, term->operands);
  }
  EACH (term, terms) {
    if (!has_total || !is_deferrable(scan, *term)) continue;
    PUSH(arena, &d->sums, (DeferredSum){carry, *term});
    d->sum_of[(*term)->id] = d->sums.count;
  }
}

// Whether the factor is a part of an array from before the loop, and needs no collecting.
static bool is_row_of_array(const Scan *scan, const Node *factor) {
  if (scan->variations[factor->id] != SET_BY_TRIP) return false;
  while (factor->op == OP_RESHAPE) factor = node_operand(factor, 0);
  return factor->op == OP_DYNAMIC_SLICE;
}

static Node *defer_term(ScanEdit *edit, const Node *node, void *context) {
  const Deferral *d = context;
  if (!d->sum_of[node->id]) return NULL;
  DeferredSum *sum = &d->sums.at[d->sum_of[node->id] - 1];
  for (int side = 0; side < 2; side++) {
    const Node *factor = node_operand(dot_of(node), side);
    if (is_row_of_array(edit->scan, factor))
      sum->factors[side] = scan_build_before(edit, factor);
    else
      sum->collected[side] = scan_collect(edit, edit->values[factor->id]);
  }
  return build_full(&edit->b, node->shape, -0.0);
}

DeferredSums scan_defer_sums(Scan *scan) {
  Deferral d = {.sum_of = NEW(scan->outer->arena, int, scan->body->nodes.count)};
  for (int carry = 0; carry < scan->initial.count; carry++) find_terms(scan, carry, &d);
  if (d.sums.count) scan_edit(scan, defer_term, &d);
  return d.sums;
}

static Node *build_sum(Builder *b, const DeferredSum *sum, Nodes last) {
  static const AttrKey keys[2][2] = {{ATTR_LHS_BATCH, ATTR_LHS_CONTRACTING},
                                     {ATTR_RHS_BATCH, ATTR_RHS_CONTRACTING}};
  const Node *dot = dot_of(sum->term);
  Nodes factors = {0};
  Attrs changes = {0};
  for (int side = 0; side < 2; side++) {
    PUSH(b->arena, &factors,
         sum->factors[side] ? sum->factors[side] : last.at[sum->collected[side]]);
    Ints batch = batched_axes(b->arena, node_ints(dot, keys[side][0]));
    Ints summed = batched_axes(b->arena, node_ints(dot, keys[side][1]));
    PUSH(b->arena, &changes, (Attr){keys[side][0], .ints = batch});
    PUSH(b->arena, &changes, (Attr){keys[side][1], .ints = batched_dims(b->arena, summed, 0)});
  }
  Node *product = build_variant(b, dot, factors, changes, SHAPES(dot->shape)).at[0];
  return sum->term == dot ? product : build_transpose(b, product, node_ints(sum->term, ATTR_AXES));
}

void scan_add_sums(Builder *b, DeferredSums sums, Nodes last) {
  EACH (sum, sums)
    last.at[sum->carry] = build_binary(b, OP_ADD, last.at[sum->carry], build_sum(b, sum, last));
}
