// Emitting a nest's loops and statements under a schedule.
#include "kernel/nest.h"

#include "kernel/loops.h"

typedef struct {
  Dtype dtype;
  Place place;
  Position at;
  Guard guard;
  Element value;
} Store;

typedef struct {
  Lowering *l;
  const Space *space;
  const Schedule *schedule;
  const Index **axes; // Where each axis is now.
  KValue chunk;       // This task's number along the chunked axis.
  // Unrolling parallel axes makes copies of the statements, each with its own accumulators.
  Ints copy_axes, chained_axes;
  int64_t copies;
  int accumulators_per_copy;
  Element *accumulators;
  LIST(Store) stores; // Held back until the trip has read everything.
} Walk;

static const Guard EVERYWHERE = {0};

static bool accumulates(const Statement *statement) {
  return statement->kind == STATEMENT_REDUCE || statement->kind == STATEMENT_SCAN;
}

static KValue constant(const Walk *w, int64_t value) { return k_bits(w->l->e, K_I64, value); }

static void hold_store(Walk *w, const Statement *statement, int result, Position at, Guard guard,
                       Element value) {
  Dtype dtype = statement->node->results.at[result]->shape.dtype;
  PUSH(w->l->arena, &w->stores, (Store){dtype, statement->places[result], at, guard, value});
}

static void flush_stores(Walk *w) {
  EACH (store, w->stores)
    lower_store(w->l, store->dtype, store->place, store->at, store->guard, store->value);
  w->stores.count = 0;
}

static int64_t count_trips(const Space *space, Ints axes) {
  int64_t trips = 1;
  EACH (axis, axes) trips *= space->axes.at[*axis].extent;
  return trips;
}

static void fix_axes(Walk *w, Ints axes, int64_t trip) {
  EACH (axis, axes) {
    int64_t extent = w->space->axes.at[*axis].extent;
    w->axes[*axis] = index_constant(&w->l->indexer, trip % extent);
    trip /= extent;
  }
}

static const Index **current_position(Walk *w) {
  Indexer *x = &w->l->indexer;
  const Index **position = NEW(x->arena, const Index *, w->space->dims.count);
  for (int r = 0; r < w->space->runs.count; r++) {
    const Index *flat = index_constant(x, 0);
    for (int i = 0; i < w->space->axes.count; i++)
      if (w->space->axes.at[i].run == r)
        flat = index_sum(x, flat, w->space->axes.at[i].stride, w->axes[i]);
    Run run = w->space->runs.at[r];
    Position within = index_unflatten(x, flat, run.dims);
    for (int i = 0; i < run.dims.count; i++) position[run.first_dim + i] = within[i];
  }
  return position;
}

// Statements

// A c64 that is only moved goes as one word, which transposes like any other.
static bool move_as_word(Walk *w, const Statement *statement, Position at) {
  const Node *node = statement->node;
  Position from = at;
  for (; !lowering_input(w->l, node); node = node_operand(node, 0)) {
    if (!op_has(node->op, TRAIT_MOVES) || node->operands.count != 1 || node->op == OP_CONCATENATE)
      return false;
    from = lower_source_position(w->l, node, from, EVERYWHERE);
  }
  Element word = lower_load(w->l, DTYPE_U64, *lowering_input(w->l, node), from, EVERYWHERE, false);
  PUSH(w->l->arena, &w->stores, (Store){DTYPE_U64, statement->places[0], at, EVERYWHERE, word});
  return true;
}

static void emit_store(Walk *w, const Statement *statement, Position at) {
  const Node *node = statement->node;
  if (node->op == OP_TRANSPOSE && node->shape.dtype == DTYPE_C64 && move_as_word(w, statement, at))
    return;
  if (statement->kind == STATEMENT_STORE) {
    hold_store(w, statement, 0, at, EVERYWHERE, lower_element(w->l, node, at, EVERYWHERE));
    return;
  }
  Element update = lower_element(w->l, node_operand(node, 1), at, EVERYWHERE);
  hold_store(w, statement, 0, lower_update_position(w->l, node, at, EVERYWHERE), EVERYWHERE,
             update);
}

static void emit_scan_step(Walk *w, const Statement *statement, const Index **at,
                           Element *accumulators) {
  const Node *node = statement->node;
  int64_t axis = node_int(node, ATTR_AXIS);
  if (node_int(node, ATTR_REVERSE))
    at[axis] = index_affine(&w->l->indexer, at[axis], -1, w->space->dims.at[axis] - 1);
  lower_accumulate(w->l, node, at, EVERYWHERE, accumulators);
  for (int i = 0; i < node->results.count; i++)
    hold_store(w, statement, i, at, EVERYWHERE, accumulators[i]);
}

static void emit_scatter(Walk *w, const Statement *statement, Position at) {
  Lowering *l = w->l;
  const Node *node = statement->node;
  int count = node->results.count;
  Guard within = EVERYWHERE;
  Position target = lower_indexed_position(l, node, at, EVERYWHERE, &within);
  Element *elements = NEW(l->arena, Element, 2 * count);
  for (int i = 0; i < count; i++) {
    Dtype dtype = node->results.at[i]->shape.dtype;
    elements[i] = lower_load(l, dtype, statement->places[i], target, within, true);
    elements[count + i] = lower_element(l, node_operand(node, count + 1 + i), at, EVERYWHERE);
  }
  lower_region(l, node->regions.at[0], elements, elements);
  for (int i = 0; i < count; i++) hold_store(w, statement, i, target, within, elements[i]);
}

static void emit_statements(Walk *w, Element *accumulators) {
  Indexer *x = &w->l->indexer;
  const Index **at = current_position(w);
  EACH (statement, w->l->nest->statements) {
    Ints dims = statement_space(statement->kind, statement->node);
    Position own = at;
    if (!ints_equal(dims, w->space->dims))
      own =
          index_unflatten(x, index_flatten(x, at, ints_strides(x->arena, w->space->dims), 0), dims);
    switch (statement->kind) {
    case STATEMENT_STORE:
    case STATEMENT_UPDATE: emit_store(w, statement, own); break;
    case STATEMENT_REDUCE:
      lower_accumulate(w->l, statement->node, at, EVERYWHERE, accumulators);
      break;
    case STATEMENT_SCAN: emit_scan_step(w, statement, at, accumulators); break;
    case STATEMENT_SCATTER: emit_scatter(w, statement, at); break;
    }
    if (accumulates(statement)) accumulators += statement->node->results.count;
  }
}

static void emit_trip(Walk *w) {
  for (int64_t copy = 0; copy < w->copies; copy++) {
    fix_axes(w, w->copy_axes, copy);
    for (int64_t link = 0; link < count_trips(w->space, w->chained_axes); link++) {
      fix_axes(w, w->chained_axes, link);
      emit_statements(w, w->accumulators + copy * w->accumulators_per_copy);
    }
  }
  flush_stores(w);
}

// Accumulators

static bool reduces_across_lanes(const Walk *w) {
  int axis = w->schedule->lane_axis;
  return axis != NO_AXIS && w->space->axes.at[axis].role == ROLE_REDUCED;
}

static Element initial_value(Walk *w, const Node *node, int result) {
  return lower_element(w->l, node_operand(node, node->results.count + result), NULL, EVERYWHERE);
}

// Across lanes a monoid starts from its identity, so that its initial value counts only once.
static Op monoid_across_lanes(const Walk *w, const Node *node) {
  return reduces_across_lanes(w) ? function_monoid(node->regions.at[0]) : OP_COUNT;
}

static void start_accumulators(Walk *w) {
  Element *accumulator = w->accumulators;
  for (int64_t copy = 0; copy < w->copies; copy++) {
    EACH (statement, w->l->nest->statements) {
      if (!accumulates(statement)) continue;
      const Node *node = statement->node;
      Op monoid = monoid_across_lanes(w, node);
      for (int i = 0; i < node->results.count; i++)
        *accumulator++ = monoid == OP_COUNT ? initial_value(w, node, i)
                                            : element_identity(w->l->e, monoid, node->shape.dtype);
    }
  }
}

static Element half_of(Emitter *e, Element x, bool upper) {
  return (Element){k_half(e, x.real, upper), x.imag ? k_half(e, x.imag, upper) : 0};
}

static void combine_lanes(Walk *w, const Node *node, Element *accumulators) {
  Lowering *l = w->l;
  int count = node->results.count;
  Element *halves = NEW(l->arena, Element, 2 * count);
  for (int width = w->schedule->width; width > 1; width /= 2) {
    for (int i = 0; i < 2 * count; i++) {
      Element whole = accumulators[i % count];
      halves[i] = k_lanes(l->e, whole.real) > 1 ? half_of(l->e, whole, i >= count) : whole;
    }
    lower_region(l, node->regions.at[0], halves, accumulators);
  }
  Op monoid = monoid_across_lanes(w, node);
  if (monoid != OP_COUNT)
    *accumulators =
        element_combine(l->e, monoid, node->shape.dtype, initial_value(w, node, 0), *accumulators);
}

static int block_counter(const Space *space) {
  for (int i = 0; i < space->axes.count; i++)
    if (space->axes.at[i].run == NO_RUN) return i;
  return NO_AXIS;
}

static Position reduced_position(Walk *w, const Node *node) {
  const Index **at = current_position(w);
  int counter = block_counter(w->space), rank = 0;
  for (int dim = 0; dim < w->space->dims.count; dim++) {
    if (!ints_contain(node_ints(node, ATTR_AXES), dim)) {
      at[rank++] = at[dim];
    } else if (counter != NO_AXIS) {
      at[rank++] = w->axes[counter];
      counter = NO_AXIS;
    }
  }
  return at;
}

static void store_reductions(Walk *w) {
  Element *accumulators = w->accumulators;
  for (int64_t copy = 0; copy < w->copies; copy++) {
    fix_axes(w, w->copy_axes, copy);
    EACH (statement, w->l->nest->statements) {
      if (statement->kind != STATEMENT_REDUCE) continue;
      const Node *node = statement->node;
      if (reduces_across_lanes(w)) combine_lanes(w, node, accumulators);
      for (int i = 0; i < node->results.count; i++)
        hold_store(w, statement, i, reduced_position(w, node), EVERYWHERE, *accumulators++);
    }
  }
  flush_stores(w);
}

// Loops

static void open_loop(Walk *w, int index) {
  Emitter *e = w->l->e;
  Indexer *x = &w->l->indexer;
  const Axis *axis = &w->space->axes.at[index];
  bool has_lanes = index == w->schedule->lane_axis;
  KValue begin = constant(w, 0), end = constant(w, axis->extent);
  int64_t piece = axis->block;
  if (!piece && index == w->schedule->chunk_axis) piece = w->schedule->chunk;
  if (piece) {
    KValue number = axis->block ? index_emit(x, w->axes[block_counter(w->space)]) : w->chunk;
    begin = k_binary(e, K_MUL, number, constant(w, piece));
    end = k_binary(e, K_MIN, k_binary(e, K_ADD, begin, constant(w, piece)), end);
  }
  KValue loop = has_lanes ? k_lane_loop(e, begin, end, axis->extent, w->schedule->width)
                          : k_loop(e, begin, end);
  w->axes[index] = index_axis(x, index, axis->extent, loop, has_lanes ? k_lane(e, loop) : 0);
}

// What follows is done only if the scatter's current row is in the slabs of this call.
static void open_slab_test(Walk *w, int depth) {
  Emitter *e = w->l->e;
  const Node *scatter = w->l->nest->statements.at[0].node;
  for (int i = depth; i < w->schedule->loops.count; i++)
    w->axes[w->schedule->loops.at[i]] = index_constant(&w->l->indexer, 0);
  Position target =
      lower_indexed_position(w->l, scatter, current_position(w), EVERYWHERE, &(Guard){0});
  KValue row = index_emit(&w->l->indexer, target[node_ints(scatter, ATTR_INDEX_MAP).at[0]]);
  KValue slab = constant(w, w->schedule->slab);
  KValue first = k_binary(e, K_MUL, k_nullary(e, K_TASK_BEGIN), slab);
  KValue count = k_binary(e, K_SUB, k_binary(e, K_MUL, k_nullary(e, K_TASK_END), slab), first);
  k_if(e, k_binary(e, K_ULT, k_binary(e, K_SUB, row, first), count));
}

static bool begins_row(const Walk *w, int depth) {
  const int64_t *loop = &w->schedule->loops.at[depth];
  return depth && w->space->axes.at[loop[0]].role == ROLE_PARALLEL &&
         w->space->axes.at[loop[-1]].role != ROLE_PARALLEL;
}

static void emit_accumulating_loops(Walk *w, int depth) {
  if (depth == w->schedule->loops.count) {
    emit_trip(w);
    return;
  }
  Emitter *e = w->l->e;
  int64_t count = w->copies * w->accumulators_per_copy;
  Element *carries = NEW(w->l->arena, Element, count);
  bool tests_slab = w->schedule->slab && begins_row(w, depth);
  if (tests_slab) open_slab_test(w, depth);
  open_loop(w, (int)w->schedule->loops.at[depth]);
  for (int64_t i = 0; i < count; i++) {
    carries[i].real = k_carry(e, w->accumulators[i].real, w->schedule->width);
    if (w->accumulators[i].imag)
      carries[i].imag = k_carry(e, w->accumulators[i].imag, w->schedule->width);
    w->accumulators[i] = carries[i];
  }
  emit_accumulating_loops(w, depth + 1);
  for (int64_t i = 0; i < count; i++) {
    k_next(e, carries[i].real, w->accumulators[i].real);
    if (carries[i].imag) k_next(e, carries[i].imag, w->accumulators[i].imag);
    w->accumulators[i] = carries[i];
  }
  k_end(e);
  if (tests_slab) k_end(e);
}

static void emit_segment(Walk *w, int64_t begin, int64_t end) {
  Emitter *e = w->l->e;
  Indexer *x = &w->l->indexer;
  int axis = w->schedule->lane_axis;
  int64_t extent = end - begin;
  if (extent == 1) {
    w->axes[axis] = index_constant(x, begin);
    emit_trip(w);
    return;
  }
  int width = (int)min64(w->schedule->width, extent);
  KValue loop = k_lane_loop(e, constant(w, 0), constant(w, extent), extent, width);
  w->axes[axis] = index_affine(x, index_axis(x, axis, extent, loop, k_lane(e, loop)), 1, begin);
  emit_trip(w);
  k_end(e);
}

static void emit_loops(Walk *w, int depth) {
  Ints loops = w->schedule->loops, cuts = w->schedule->cuts;
  if (cuts.count && depth == loops.count - 1) {
    for (int i = 0; i < cuts.count; i++) emit_segment(w, i ? cuts.at[i - 1] : 0, cuts.at[i]);
    emit_segment(w, cuts.at[cuts.count - 1], w->space->axes.at[loops.at[depth]].extent);
    return;
  }
  if (depth < loops.count && w->space->axes.at[loops.at[depth]].role == ROLE_PARALLEL) {
    open_loop(w, (int)loops.at[depth]);
    emit_loops(w, depth + 1);
    k_end(w->l->e);
    return;
  }
  start_accumulators(w);
  emit_accumulating_loops(w, depth);
  store_reductions(w);
}

// Takes the lowest digit off `*number`.
static KValue take_digit(Walk *w, KValue *number, int64_t base, bool is_last) {
  if (is_last) return *number;
  KValue digit = k_binary(w->l->e, K_UREM, *number, constant(w, base));
  *number = k_binary(w->l->e, K_UDIV, *number, constant(w, base));
  return digit;
}

static void emit_tasks(Walk *w) {
  Emitter *e = w->l->e;
  const Schedule *s = w->schedule;
  bool has_tasks = s->task_axes.count || s->chunk;
  KValue task = has_tasks ? k_loop(e, k_nullary(e, K_TASK_BEGIN), k_nullary(e, K_TASK_END)) : 0;
  if (s->chunk)
    w->chunk = take_digit(w, &task, ceil_div(w->space->axes.at[s->chunk_axis].extent, s->chunk),
                          !s->task_axes.count);
  KValue *digits = NEW(w->l->arena, KValue, s->task_axes.count);
  for (int i = s->task_axes.count - 1; i >= 0; i--)
    digits[i] = take_digit(w, &task, w->space->axes.at[s->task_axes.at[i]].extent, i == 0);
  for (int i = 0; i < s->task_axes.count; i++) {
    int axis = (int)s->task_axes.at[i];
    w->axes[axis] = index_axis(&w->l->indexer, axis, w->space->axes.at[axis].extent, digits[i], 0);
  }
  emit_loops(w, 0);
  if (has_tasks) k_end(e);
}

static Walk emit_nest(Lowering *l, const Space *space, const Schedule *schedule) {
  Walk w = {l, space, schedule, NEW(l->arena, const Index *, space->axes.count)};
  EACH (axis, schedule->unrolled) {
    Ints *list = space->axes.at[*axis].role == ROLE_PARALLEL ? &w.copy_axes : &w.chained_axes;
    PUSH(l->arena, list, *axis);
  }
  w.copies = count_trips(space, w.copy_axes);
  EACH (statement, l->nest->statements)
    if (accumulates(statement)) w.accumulators_per_copy += statement->node->results.count;
  w.accumulators = NEW(l->arena, Element, w.copies * w.accumulators_per_copy);
  emit_tasks(&w);
  return w;
}

// Implements LoweredNest.row_bytes.
static const int64_t *measure_rows(const Walk *w) {
  Indexer *x = &w->l->indexer;
  const Index *row = index_constant(x, 0);
  int last = NO_AXIS;
  while (last + 1 < w->space->axes.count && w->space->axes.at[last + 1].is_row) {
    last++;
    row = index_sum(x, w->axes[last], w->space->axes.at[last].extent, row);
  }
  if (last == NO_AXIS) return NULL;
  int64_t *row_bytes = NEW(x->arena, int64_t, w->l->nest->buffer_count);
  EACH (access, w->l->accesses) {
    int64_t stride, *known = &row_bytes[access->buffer];
    bool by_row = index_stride(access->element, last, &stride) &&
                  index_is_below(index_sum(x, access->element, -stride, row), stride);
    int64_t bytes = stride * access->element_bytes;
    *known = by_row && (!*known || *known == bytes) ? bytes : NOT_BY_ROW;
  }
  return row_bytes;
}

static void emit_unrolled(Lowering *l) {
  Walk w = {l};
  EACH (statement, l->nest->statements) {
    Ints dims = statement_space(statement->kind, statement->node);
    for (int64_t i = 0; i < ints_product(dims); i++)
      emit_store(&w, statement, index_unflatten(&l->indexer, index_constant(&l->indexer, i), dims));
  }
  flush_stores(&w);
}

static Schedule find_schedule(Arena *arena, const Nest *nest, const Table *inputs, Space *space) {
  Lowering *trial;
  do {
    trial = lowering_new(arena, nest, inputs);
    Schedule plain = schedule_for_trial(arena, space);
    emit_nest(trial, space, &plain);
  } while (space_refine(arena, space, &trial->indexer));
  return schedule_choose(arena, space, trial);
}

LoweredNest nest_lower(Arena *arena, const Nest *nest) {
  Table inputs = {0};
  EACH (input, nest->inputs) *table_slot_by_address(arena, &inputs, input->node) = &input->place;
  Lowering *l = lowering_new(arena, nest, &inputs);
  LoweredNest lowered = {0};
  Schedule schedule;
  if (nest->unrolled) {
    emit_unrolled(l);
    lowered.kernel = emitter_finish(l->e, nest->buffer_count);
    schedule = schedule_unrolled(&lowered.kernel);
  } else {
    Space space = space_of_nest(arena, nest);
    schedule = find_schedule(arena, nest, &inputs, &space);
    Walk walk = emit_nest(l, &space, &schedule);
    lowered.row_bytes = measure_rows(&walk);
    lowered.kernel = emitter_finish(l->e, nest->buffer_count);
  }
  lowered.tasks = schedule.tasks;
  lowered.grain = schedule.grain;
  lowered.gathers = schedule.gathers;
  lowered.native_nanoseconds = schedule.native_nanoseconds;
  lowered.interpreted_nanoseconds = schedule.interpreted_nanoseconds;
  return lowered;
}
