#include "generator.h"

enum { MOST_NESTING = 2, STATE_LIMIT = 7 };

static Nodes nodes_of(Arena *arena, Values values) {
  Nodes nodes = {0};
  EACH (value, values) PUSH(arena, &nodes, value->node);
  return nodes;
}

// Gives `x` what `like` has: small whole numbers, or only exactness.
static Value conform(Maker *m, Value x, Value like) {
  x = isinf(like.bound) ? exact(m, x) : whole(m, x, like.bound);
  return moved(x.node, like);
}

// Values to pass into regions, with what is known of them on any trip or branch.
static Values any_state(Maker *m, Value x) {
  int count = (int)between(1, 4);
  Values state = LIST_NEW(m->b.arena, Values, count);
  for (int i = 0; i < count; i++, x = any_value(m)) {
    if (one_in(4)) x = value_of(m, (Shape){any_dtype(m), one_in(2) ? NO_INTS : dims_of(x)});
    Value like = opaque(x.node);
    if (is_inexact(dtype_in(x)) && !one_in(4)) like = (Value){x.node, STATE_LIMIT, 0, true};
    state.at[i] = conform(m, x, like);
  }
  return state;
}

static Maker begin_region(const Maker *outer, Values state) {
  Maker m = {builder_begin_region(&outer->b, "region"), outer->style,
             .nesting = outer->nesting + 1};
  m.values = LIST_NEW(m.b.arena, Values, state.count);
  for (int i = 0; i < state.count; i++)
    m.values.at[i] = moved(build_parameter(&m.b, state.at[i].node->shape), state.at[i]);
  return m;
}

// A row of `stack` for each trip, read or written as a scan does.
static Nodes at_row(Maker *m, Nodes operands, Node *counter) {
  for (int axis = 0, rank = node_rank(operands.at[0]); axis < rank; axis++)
    PUSH(m->b.arena, &operands, axis ? build_full_int(&m->b, counter->shape, 0) : counter);
  return operands;
}

static Shape row_shape(const Maker *m, Value stack) {
  Shape row = {dtype_in(stack), ints_copy(m->b.arena, dims_of(stack))};
  row.dims.at[0] = 1;
  return row;
}

static bool has_rows(Value x) { return node_rank(x.node) && node_elements(x.node); }

static Value read_row(Maker *m, Value stack, Node *counter) {
  Attrs attrs = ATTRS({ATTR_SIZES, .ints = row_shape(m, stack).dims});
  Nodes operands = at_row(m, NODES(stack.node), counter);
  return moved(build(&m->b, (Draft){OP_DYNAMIC_SLICE, operands, attrs}), stack);
}

static Value write_row(Maker *m, Value stack, Node *counter) {
  Value row = conform(m, exact_value_of(m, row_shape(m, stack)), stack);
  Nodes operands = at_row(m, NODES(stack.node, row.node), counter);
  return moved(build(&m->b, (Draft){OP_UPDATE_SLICE, operands}), stack);
}

static Value next_state(Maker *m, Value old, Node *counter) {
  Value next = old;
  switch (below(6)) {
  case 0: return old;
  case 1: next = make_update(m, old); break;
  case 2: next = make_arithmetic(m, old); break;
  case 3:
    if (counter && has_rows(old)) return write_row(m, old, counter);
    break;
  default: next = exact_value_of(m, old.node->shape);
  }
  return shape_equal(next.node->shape, old.node->shape) ? conform(m, next, old) : old;
}

// From the state to the next. In a loop the first value counts by `step`, and the second is its
// end.
static Function *make_body(const Maker *outer, Values state, int step) {
  Maker m = begin_region(outer, state);
  Node *counter = step ? m.values.at[0].node : NULL;
  for (int i = 0; counter && i < state.count; i++)
    if (has_rows(state.at[i]) && one_in(2))
      PUSH(m.b.arena, &m.values, read_row(&m, m.values.at[i], counter));
  make_values(&m, (int)below(6));
  Nodes results = nodes_copy(m.b.arena, m.b.function->parameters);
  if (counter) results.at[0] = apply_number(&m, OP_ADD, counter, step);
  for (int i = counter ? 2 : 0; i < state.count; i++) {
    Step before = step_begin();
    results.at[i] = next_state(&m, m.values.at[i], counter).node;
    step_end(before);
  }
  return builder_finish(&m.b, results);
}

static Function *make_condition(const Maker *outer, Values state, int step) {
  Maker m = begin_region(outer, state);
  const void *fixed = node_splat(state.at[1].node);
  Node *counter = m.values.at[0].node;
  Node *end = fixed && !one_in(3) ? build_splat(&m.b, counter->shape, fixed) : m.values.at[1].node;
  Node *goes_on = build_compare(&m.b, step > 0 ? COMPARE_LT : COMPARE_GT, counter, end);
  return builder_finish(&m.b, NODES(goes_on));
}

static Value keep_results(Maker *m, Nodes results, Values state, int first) {
  for (int i = state.count - 1; i > first; i--)
    PUSH(m->b.arena, &m->values, moved(results.at[i], state.at[i]));
  return moved(results.at[first], state.at[first]);
}

static Node *small_number(Maker *m, int64_t most) {
  Shape s32 = {DTYPE_S32};
  if (!one_in(3)) return build_full_int(&m->b, s32, (1 + below(most + 1)) % (most + 1));
  return apply_number(m, OP_REMAINDER, value_of(m, s32).node, (double)most);
}

Value make_loop(Maker *m, Value x) {
  if (m->nesting >= MOST_NESTING) return x;
  Arena *arena = m->b.arena;
  int step = ONE_OF(int, 1, 1, 1, -1, 2);
  bool is_long = !m->nesting && m->style->most_elements < 1000 && one_in(4);
  Node *low = build_full_int(&m->b, (Shape){DTYPE_S32}, 0);
  Node *high = small_number(m, is_long ? 40 : 4);
  Values state = {0}, carried = any_state(m, x);
  PUSH(arena, &state, opaque(step > 0 ? low : high));
  PUSH(arena, &state, opaque(step > 0 ? high : low));
  EACH (value, carried) PUSH(arena, &state, *value);
  Function *condition = make_condition(m, state, step);
  Draft draft = {OP_WHILE, nodes_of(arena, state),
                 .regions = FUNCTIONS(condition, make_body(m, state, step))};
  return keep_results(m, build_values(&m->b, draft), state, 2);
}

// A conditional, or a call.
Value make_branch(Maker *m, Value x) {
  if (m->nesting >= MOST_NESTING) return x;
  Arena *arena = m->b.arena;
  Values state = any_state(m, x);
  int64_t branches = below(4);
  Draft draft = {branches ? OP_CASE : OP_CALL};
  if (branches) PUSH(arena, &draft.operands, small_number(m, branches));
  EACH (value, state) PUSH(arena, &draft.operands, value->node);
  while (draft.regions.count < max64(branches, 1))
    PUSH(arena, &draft.regions, make_body(m, state, 0));
  Nodes results = build_values(&m->b, draft);
  draft.operands = results;
  if (!branches && one_in(2)) results = build_values(&m->b, draft); // A function with two callers.
  return keep_results(m, results, state, 0);
}

Value make_barrier(Maker *m, Value x) {
  Nodes operands = NODES(any_value(m).node, x.node);
  return moved(build_values(&m->b, (Draft){OP_BARRIER, operands}).at[1], x);
}
