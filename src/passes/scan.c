#include "passes/scan.h"

#include "passes/batch.h"
#include "passes/rebuild.h"

enum {
  LEAST_TRIPS = 8, // Fewer do not repay the steps that go before and after the loop.
  MOST_UNROLLED_NODES = 500,
};

static void count_users(Scan *scan) {
  Arena *arena = scan->outer->arena;
  const Function *body = scan->body, *test = scan->test;
  const bool *live = find_needed(arena, body, body->results, NULL, KEEP_EFFECTS);
  const bool *tested = find_needed(arena, test, test->results, NULL, KEEP_EFFECTS);
  int *users = scan->users = NEW(arena, int, body->nodes.count);
  EACH (result, body->results) users[(*result)->id]++;
  scan->is_tested = NEW(arena, bool, body->parameters.count);
  for (int i = 0; i < test->parameters.count; i++) {
    scan->is_tested[i] = tested[test->parameters.at[i]->id];
    users[body->parameters.at[i]->id] += scan->is_tested[i];
  }
  EACH (node, body->nodes) {
    if (!live[(*node)->id]) continue;
    users[(*node)->id] += node_has_effects(*node);
    EACH (operand, (*node)->operands) users[(*operand)->id]++;
  }
}

static Variation variation_of(const Scan *scan, const Node *node, const bool *is_batched) {
  if (node->op == OP_PARAMETER) {
    if (node_index(node) == scan->counter.carry) return SET_BY_TRIP;
    return scan->body->results.at[node_index(node)] == node ? SAME_EACH_TRIP : RECURRENT;
  }
  Variation most = node_can_be_speculated(node) ? SAME_EACH_TRIP : RECURRENT;
  EACH (operand, node->operands)
    if (scan->variations[(*operand)->id] > most) most = scan->variations[(*operand)->id];
  if (most != SET_BY_TRIP) return most;
  return can_batch(node, is_batched) && scan_can_hold(scan, node) ? SET_BY_TRIP : RECURRENT;
}

static void analyse(Scan *scan) {
  int count = scan->body->nodes.count;
  bool *is_batched = NEW(scan->outer->arena, bool, count);
  scan->variations = NEW(scan->outer->arena, Variation, count);
  for (int id = 0; id < count; id++) {
    scan->variations[id] = variation_of(scan, scan->body->nodes.at[id], is_batched);
    is_batched[id] = scan->variations[id] == SET_BY_TRIP;
  }
  count_users(scan);
}

static void edit_node(ScanEdit *edit, const Node *node, ScanRule *rule, void *context) {
  edit->b.source = edit->scan->outer->source = node->source;
  Node *replacement = rule && node->results.count == 1 ? rule(edit, node, context) : NULL;
  if (replacement) edit->values[node->id] = replacement;
  if (edit->values[node->id]) return;
  Nodes operands = nodes_map(edit->b.arena, node->operands, edit->values);
  Nodes built = build_like(&edit->b, node, operands, node->regions);
  for (int i = 0; i < built.count; i++) edit->values[node->results.at[i]->id] = built.at[i];
}

ScanEdit scan_begin_edit(Scan *scan) {
  Arena *arena = scan->outer->arena;
  const Function *body = scan->body;
  ScanEdit edit = {
      scan, builder_begin_region(scan->outer, body->name), NEW(arena, Node *, body->nodes.count),
      LIST_NEW(arena, Nodes, body->results.count), NEW(arena, Node *, body->nodes.count)};
  EACH (parameter, body->parameters)
    edit.values[(*parameter)->id] = build_parameter(&edit.b, (*parameter)->shape);
  return edit;
}

void scan_edit_nodes(ScanEdit *edit, ScanRule *rule, void *context) {
  const Scan *scan = edit->scan;
  Source source = scan->outer->source;
  EACH (node, scan->body->nodes)
    if (scan->users[(*node)->id] && (*node)->op != OP_RESULT) edit_node(edit, *node, rule, context);
  scan->outer->source = source;
}

void scan_end_edit(ScanEdit *edit) {
  Scan *scan = edit->scan;
  for (int i = 0; i < scan->body->results.count; i++)
    if (!edit->next.at[i]) edit->next.at[i] = edit->values[scan->body->results.at[i]->id];
  scan->body = builder_finish(&edit->b, edit->next);
  analyse(scan);
}

void scan_edit(Scan *scan, ScanRule *rule, void *context) {
  ScanEdit edit = scan_begin_edit(scan);
  scan_edit_nodes(&edit, rule, context);
  scan_end_edit(&edit);
}

void scan_edit_if_any(Scan *scan, bool (*applies)(const Scan *, const Node *), ScanRule *rule) {
  EACH (node, scan->body->nodes) {
    if (!applies(scan, *node)) continue;
    scan_edit(scan, rule, NULL);
    return;
  }
}

Node *scan_pass_in(ScanEdit *edit, Node *value) {
  Node *parameter = build_parameter(&edit->b, value->shape);
  PUSH(edit->b.arena, &edit->scan->initial, value);
  PUSH(edit->b.arena, &edit->next, parameter);
  return parameter;
}

// The starts of this trip's part in an array of `rank` that has one for each trip.
static Nodes trip_starts(ScanEdit *edit, int rank) {
  Builder *b = &edit->b;
  Node *counter = b->function->parameters.at[edit->scan->counter.carry];
  Node *first = build_full_int(b, counter->shape, edit->scan->counter.first);
  Nodes starts = LIST_NEW(b->arena, Nodes, rank);
  EACH (start, starts) *start = build_full_int(b, counter->shape, 0);
  starts.at[0] = build_binary(b, OP_SUBTRACT, counter, first);
  return starts;
}

int scan_collect(ScanEdit *edit, Node *value) {
  Builder *b = &edit->b;
  Ints dims = value->shape.dims;
  Shape all = {value->shape.dtype, batched_dims(b->arena, dims, edit->scan->counter.trips)};
  Node *parameter = scan_pass_in(edit, build_full_int(edit->scan->outer, all, 0));
  Node *part = build_reshape(b, value, batched_dims(b->arena, dims, 1));
  Node *next = build_update_slice(b, parameter, part, trip_starts(edit, all.dims.count));
  edit->next.at[edit->next.count - 1] = next;
  return node_index(parameter);
}

Node *scan_take_trip(ScanEdit *edit, Node *all_trips) {
  Builder *b = &edit->b;
  Ints dims = {all_trips->shape.dims.at + 1, node_rank(all_trips) - 1};
  Nodes starts = trip_starts(edit, node_rank(all_trips));
  Node *part = build_dynamic_slice(b, scan_pass_in(edit, all_trips), starts,
                                   batched_dims(b->arena, dims, 1));
  return build_reshape(b, part, dims);
}

// A dynamic slice that steps through the rows of an array is, for all trips, a view of it.
static Node *build_all_rows(ScanEdit *edit, const Node *node) {
  Builder *b = edit->scan->outer;
  Counter counter = edit->scan->counter;
  Progression row;
  if (!counter_walks_rows(counter, node, &row)) return NULL;
  int64_t lowest = row.step > 0 ? row.first : row.first - (counter.trips - 1);
  Node *rows = build_slice_axis(b, edit->before[node_operand(node, 0)->id], 0, lowest,
                                lowest + counter.trips);
  if (row.step < 0) rows = build_reverse(b, rows, INTS(0));
  return build_reshape(b, rows, batched_dims(b->arena, node->shape.dims, counter.trips));
}

static Node *build_counts(Builder *b, Counter counter, Dtype dtype) {
  Shape shape = {dtype, INTS(counter.trips)};
  return build_binary(b, OP_ADD, build_iota(b, shape, 0), build_full_int(b, shape, counter.first));
}

static void build_one_before(ScanEdit *edit, const Node *node) {
  const Scan *scan = edit->scan;
  Builder *b = scan->outer;
  Nodes operands = nodes_map(b->arena, node->operands, edit->before);
  Node **value = &edit->before[node->id];
  bool is_batched = scan->variations[node->id] == SET_BY_TRIP;
  if (node->op == OP_PARAMETER) {
    *value = is_batched ? build_counts(b, scan->counter, node->shape.dtype)
                        : scan->initial.at[node_index(node)];
  } else if (is_batched) {
    *value = node->op == OP_DYNAMIC_SLICE ? build_all_rows(edit, node) : NULL;
    if (!*value) *value = build_batched(b, node, operands, scan->counter.trips);
  } else {
    Nodes built = build_like(b, node, operands, node->regions);
    for (int i = 0; i < built.count; i++) edit->before[node->results.at[i]->id] = built.at[i];
  }
}

Node *scan_build_before(ScanEdit *edit, const Node *node) {
  LIST(const Node *) pending = {0};
  PUSH(edit->b.arena, &pending, node);
  while (pending.count) {
    const Node *top = pending.at[pending.count - 1];
    int waiting = pending.count;
    if (edit->before[top->results.at[0]->id]) {
      pending.count--;
      continue;
    }
    EACH (operand, top->operands)
      if (!edit->before[(*operand)->id]) PUSH(edit->b.arena, &pending, *operand);
    if (pending.count == waiting) build_one_before(edit, top);
  }
  return edit->before[node->id];
}

// lax.fori_loop keeps an index beside the counter.
static bool is_second_counter(const Scan *scan, const Node *node) {
  if (node->op != OP_PARAMETER || node_index(node) == scan->counter.carry) return false;
  const Node *counter = scan->body->parameters.at[scan->counter.carry];
  return shape_equal(node->shape, counter->shape) &&
         node_splat(scan->initial.at[node_index(node)]) &&
         node_increments(scan->body->results.at[node_index(node)], node);
}

static Node *follow_counter(ScanEdit *edit, const Node *node, void *context) {
  (void)context;
  if (!is_second_counter(edit->scan, node)) return NULL;
  Node *first =
      build_splat(&edit->b, node->shape, node_splat(edit->scan->initial.at[node_index(node)]));
  return build_binary(&edit->b, OP_ADD, trip_starts(edit, 1).at[0], first);
}

static Function *build_test(const Scan *scan) {
  Builder b = builder_begin_region(scan->outer, scan->test->name);
  Nodes tested =
      nodes_range(build_parameters_like(&b, scan->initial), 0, scan->test->parameters.count);
  return builder_finish(&b, build_inline(&b, scan->test, tested));
}

// The trips of a short loop can then fuse, as those of threefry do in a program exported for CPUs.
static bool unroll(Builder *b, const Node *loop, int64_t trips, Nodes *values) {
  const Function *body = loop->regions.at[1];
  if (trips * body->nodes.count > MOST_UNROLLED_NODES || loop->regions.at[0]->has_effects)
    return false;
  EACH (node, body->nodes) {
    Op op = (*node)->op;
    if (!op_has(op, TRAIT_ELEMENTWISE | TRAIT_MOVES) && op != OP_PARAMETER && op != OP_CONSTANT &&
        op != OP_SCATTER)
      return false;
  }
  *values = nodes_copy(b->arena, loop->operands);
  for (int64_t trip = 0; trip < trips; trip++) *values = rebuild_inline(b, body, *values);
  return true;
}

bool scan_rewrite(Builder *b, const Node *draft, Nodes *values) {
  Scan scan = {b};
  if (draft->op != OP_WHILE || !builder_runs(b, PASS_SCAN) || !loop_counter(draft, &scan.counter))
    return false;
  if (scan.counter.trips < LEAST_TRIPS) return unroll(b, draft, scan.counter.trips, values);
  scan.initial = nodes_copy(b->arena, draft->operands);
  scan.test = draft->regions.at[0];
  scan.body = draft->regions.at[1];
  analyse(&scan);
  scan_edit_if_any(&scan, is_second_counter, follow_counter);
  CarriedLanes lanes = scan_pack_lanes(&scan);
  scan_split_dots(&scan);
  DeferredSums sums = scan_defer_sums(&scan);
  scan_work_ahead(&scan);
  scan_orient_matrices(&scan);
  if (scan.body == draft->regions.at[1]) return false;

  Draft loop = {OP_WHILE, scan.initial,
                .regions = FUNCTIONS(build_test(&scan), (Function *)scan.body)};
  Nodes last = nodes_copy(b->arena, build_final(b, loop));
  scan_add_sums(b, sums, last);
  scan_unpack_lanes(b, lanes, last);
  *values = nodes_range(last, 0, draft->results.count);
  return true;
}
