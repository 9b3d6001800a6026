// Choosing a nest's schedule. Costs are in instructions for one element of the space.
#include "kernel/loops.h"

#include <math.h>

// Measured on a Zen 3 with AVX2, over the programs of bench/.
static const double NANOSECONDS_PER_INSTRUCTION = 0.13;
static const double INTERPRETED_NANOSECONDS_PER_LANE = 0.1;
static const double INTERPRETED_NANOSECONDS_PER_DISPATCH = 2.5;
// Below this, sharing a kernel with another core costs more than it saves.
static const double LEAST_SHARED_NANOSECONDS = 3000;
static const double CLAIM_NANOSECONDS = 1000;
static const double FAR_LOAD_COST = 3, FAR_STORE_COST = 4, TRANSPOSED_COST = 0.7;
static const double CARRY_LATENCY_COST = 8, LOOP_COST = 4;
static const double HOT_NANOSECONDS = 100000; // Worth a longer body, and the time to compile it.

enum {
  ENOUGH_TASKS = 128,
  LEAST_TASK_INSTRUCTIONS = 500, // So that decoding a task's number stays cheap.
  NEAR_STRIDE = 4,               // Up to here, strided lanes are wide loads and shuffles.
  MOST_ACCUMULATORS = 12,        // More would not stay in registers.
  MOST_UNROLLED_EXTENT = 4,
  MOST_UNROLLED_INSTRUCTIONS = 600,
  // How many instructions a lane loop's body is widened to, so that chains of them overlap. A
  // reduction needs twice as many. One vector of threefry takes four times as long as two.
  BODY_INSTRUCTIONS = 96,
  HOT_BODY_INSTRUCTIONS = 1152,
  MOST_CUT_INSTRUCTIONS = 256,
  MOST_DOUBLED_INSTRUCTIONS = 400,
  MOST_SEGMENTS = 5,
  MOST_VECTORS = 4,
  MOST_COLUMN_VECTORS = 8,
  // Each lane that walks a row of its own holds a cache line, and rows often share one set of L1.
  MOST_FAR_LANES = 8,
  LEAST_SHARERS = 16, // Over so many elements, moving lanes one by one does not matter.
  INTERPRETER_TILE = 256,
  MOST_SLABS = 16,
  LEAST_SLAB_ROW_BYTES = 256,    // Skipping a shorter row costs as much as updating it.
  LEAST_SHARED_ROW_BYTES = 8192, // Cores that share shorter rows prefetch each other's columns.
};

typedef struct {
  const Space *space;
  const Lowering *trial;
  int instructions; // In one trip, indexing aside.
  int vector_lanes;
  int accumulators;
  double elements, combined_elements;
} Body;

static Body measure_body(const Space *space, const Lowering *trial) {
  Body body = {space, trial, .elements = (double)ints_product(space->dims), .combined_elements = 1};
  Kernel kernel = emitter_finish(trial->e, trial->nest->buffer_count);
  int widest = 1;
  for (const KInstruction *it = kernel.code; it < kernel.code + kernel.count; it++) {
    bool is_access = it->op == K_LOAD || it->op == K_STORE;
    if (it->op <= K_NEXT) continue;
    if (it->type == K_I64 && !is_access && (it->op == K_ADD || it->op == K_MUL)) continue;
    body.instructions += it->op == K_CALL ? 20 : 1;
    if (is_access || it->type != K_I64) widest = (int)max64(widest, ktype_bytes(it->type));
  }
  body.vector_lanes = isa_vector_bytes(trial->nest->isa) / widest;
  EACH (statement, trial->nest->statements)
    if (statement->kind == STATEMENT_REDUCE || statement->kind == STATEMENT_SCAN)
      body.accumulators += statement->node->results.count;
  EACH (axis, space->axes)
    if (axis->role != ROLE_PARALLEL)
      body.combined_elements *= (double)(axis->block ? axis->block : axis->extent);
  return body;
}

static const Node *scatter_of(const Body *body) {
  const Statement *first = body->trial->nest->statements.at;
  return first->kind == STATEMENT_SCATTER ? first->node : NULL;
}

// Whether the lanes along `axis` must be loaded or stored one by one.
static bool is_far(const Access *access, int axis) {
  int64_t stride;
  return !index_stride(access->element, axis, &stride) || stride > NEAR_STRIDE || stride < -1;
}

// The axis along which an access is contiguous for long enough to need a loop, or NO_AXIS.
static int contiguous_axis(const Body *body, const Access *access) {
  for (int i = 0; i < body->space->axes.count; i++) {
    int64_t stride;
    if (index_stride(access->element, i, &stride) && stride == 1 &&
        body->space->axes.at[i].extent > MOST_UNROLLED_EXTENT && !body->space->axes.at[i].is_row)
      return i;
  }
  return NO_AXIS;
}

// Far lanes that each advance contiguously are moved in blocks, and transposed in registers.
static double far_cost(const Body *body, const Access *access, int axis) {
  int64_t stride;
  int along = contiguous_axis(body, access);
  if (along != NO_AXIS && !access->mask_axes && index_stride(access->element, axis, &stride) &&
      (body->space->axes.at[along].role == ROLE_PARALLEL) == (body->combined_elements == 1))
    return TRANSPOSED_COST;
  return access->is_store ? FAR_STORE_COST : FAR_LOAD_COST;
}

static double access_cost(const Body *body, const Access *access, int axis, double lanes) {
  if (is_far(access, axis)) return far_cost(body, access, axis);
  int64_t stride;
  index_stride(access->element, axis, &stride);
  double cost = stride < 0 ? 1 : stride > 1 ? 2 * (double)stride * (1 + access->is_store) : 0;
  if (access->mask_axes >> axis & 1) cost += access->element_bytes >= 4 ? 2 : lanes * FAR_LOAD_COST;
  return cost / lanes;
}

// How many elements of the space share one access, which stands outside their reduction.
static double sharers(const Body *body, const Access *access) {
  for (int i = 0; i < body->space->axes.count; i++) {
    Role role = body->space->axes.at[i].role;
    if (role == ROLE_REDUCED ? access->element->axes >> i & 1 : role != ROLE_PARALLEL) return 1;
  }
  return body->combined_elements;
}

static double cost_without_lanes(const Body *body) {
  return body->instructions + (body->accumulators ? CARRY_LATENCY_COST : LOOP_COST / 2);
}

// Whether each lane would follow a sequence of updates of its own, which cores do better.
static bool has_lanes_of_updates(const Body *body, int axis) {
  EACH (access, body->trial->accesses)
    if (access->is_store && body->combined_elements > 1 && is_far(access, axis)) return true;
  return false;
}

static double cost_with_lanes(const Body *body, int index) {
  const Axis *axis = &body->space->axes.at[index];
  if (axis->role == ROLE_SERIAL || axis->run == NO_RUN || axis->is_row ||
      axis->block % KERNEL_LANE_GRAIN || (scatter_of(body) && has_lanes_of_updates(body, index)))
    return INFINITY;
  double lanes = (double)axis->extent / (double)ceil_div(axis->extent, body->vector_lanes);
  double cost = body->instructions / lanes + LOOP_COST / (double)axis->extent;
  EACH (access, body->trial->accesses)
    cost += access_cost(body, access, index, lanes) / sharers(body, access);
  if (axis->role == ROLE_REDUCED)
    cost += 4 * log2(body->vector_lanes) * body->accumulators / body->combined_elements;
  return cost;
}

static bool has_near_load(const Body *body, int axis) {
  EACH (access, body->trial->accesses)
    if (!access->is_store && access->element->axes && !is_far(access, axis)) return true;
  return false;
}

// Short axes are unrolled if they lie within the lanes' stride, or if that folds a division or
// mask.
static void choose_unrolled(Arena *arena, Body *body, Schedule *s) {
  for (int i = body->space->axes.count - 1; i >= 0; i--) {
    const Axis *axis = &body->space->axes.at[i];
    if (i == s->lane_axis || axis->extent > MOST_UNROLLED_EXTENT || axis->is_row || axis->block ||
        axis->run == NO_RUN || axis->role == ROLE_SERIAL || axis->role == ROLE_OVERLAPPED ||
        body->instructions * axis->extent > MOST_UNROLLED_INSTRUCTIONS || scatter_of(body))
      continue;
    if (axis->role == ROLE_PARALLEL && body->accumulators * axis->extent > MOST_ACCUMULATORS)
      continue;
    bool helps = i > s->lane_axis &&
                 (axis->role != ROLE_PARALLEL || !body->accumulators || has_near_load(body, i));
    EACH (access, body->trial->accesses) helps |= access->mask_axes >> i & 1;
    if (!helps) continue;
    PUSH(arena, &s->unrolled, i);
    body->instructions *= (int)axis->extent;
    if (axis->role == ROLE_PARALLEL) body->accumulators *= (int)axis->extent;
  }
}

// In a transposition: the axis along which the accesses that are far across lanes are contiguous.
// It runs inside the lane loop, so that each lane follows its own cache line.
static int transposed_axis(const Body *body, const Schedule *s) {
  if (s->lane_axis == NO_AXIS || body->combined_elements > 1) return NO_AXIS;
  EACH (access, body->trial->accesses)
    if (is_far(access, s->lane_axis) && contiguous_axis(body, access) != NO_AXIS)
      return contiguous_axis(body, access);
  return NO_AXIS;
}

static bool has_far_access(const Body *body, int axis) {
  EACH (access, body->trial->accesses)
    if (is_far(access, axis) && sharers(body, access) < LEAST_SHARERS) return true;
  return false;
}

static int choose_width(const Body *body, const Schedule *s, bool transposes) {
  int index = s->lane_axis;
  const Axis *axis = &body->space->axes.at[index];
  int64_t budget =
      s->native_nanoseconds > HOT_NANOSECONDS ? HOT_BODY_INSTRUCTIONS : BODY_INSTRUCTIONS;
  int64_t vectors = budget / max64(body->instructions, 1), most = MOST_VECTORS;
  if (body->instructions <= MOST_DOUBLED_INSTRUCTIONS) vectors = max64(vectors, 2);
  if (body->accumulators) {
    most = axis->role == ROLE_REDUCED ? MOST_VECTORS : MOST_COLUMN_VECTORS;
    vectors = min64(2 * vectors, MOST_COLUMN_VECTORS / body->accumulators);
  }
  if (transposes) vectors = CACHE_LINE / isa_vector_bytes(body->trial->nest->isa);
  int64_t limit = min64(body->vector_lanes * max64(1, min64(vectors, most)), KERNEL_MOST_LANES);
  if (s->gathers) limit = min64(limit, MOST_FAR_LANES);
  // One step is less code than a step and a tail.
  if (axis->role != ROLE_REDUCED && axis->extent < 2 * limit && axis->extent <= KERNEL_MOST_LANES)
    return (int)axis->extent;
  int width = 2;
  while (2 * width <= min64(limit, axis->extent)) width *= 2;
  // On a short axis, prefer whole steps.
  while (width > body->vector_lanes && axis->extent % width && axis->extent < 6 * (int64_t)width)
    width /= 2;
  return width;
}

static void add_loops(Arena *arena, const Space *space, Schedule *s, Role role, int except) {
  for (int i = 0; i < space->axes.count; i++)
    if (space->axes.at[i].role == role && i != s->lane_axis && i != except &&
        !ints_contain(s->unrolled, i))
      PUSH(arena, &s->loops, i);
}

// How much memory a step along `axis` skips, with each access counting by the bytes that it covers.
static double reach(const Body *body, int axis) {
  if (body->space->axes.at[axis].is_row || body->space->axes.at[axis].run == NO_RUN)
    return INFINITY;
  double total = 0;
  EACH (access, body->trial->accesses) {
    int64_t stride;
    if (!index_stride(access->element, axis, &stride)) return INFINITY;
    double covered = access->element_bytes;
    for (int i = 0; i < body->space->axes.count; i++)
      if (access->element->axes >> i & 1) covered *= (double)body->space->axes.at[i].extent;
    total += covered * log2(1 + fabs((double)stride));
  }
  return total;
}

// Sorts the outer parallel loops so that the innermost moves least through memory.
static void follow_memory(const Body *body, Schedule *s) {
  Ints loops = s->loops;
  for (int i = 0; i < loops.count; i++) {
    int64_t axis = loops.at[i];
    if (axis == s->lane_axis || body->space->axes.at[axis].role != ROLE_PARALLEL) return;
    double own = reach(body, (int)axis);
    int place = i;
    for (; place > 0 && isfinite(own) && reach(body, (int)loops.at[place - 1]) < own; place--)
      loops.at[place] = loops.at[place - 1];
    loops.at[place] = axis;
  }
}

// The lane loop goes last, except that accumulators and transpositions need it outside their loops.
static void order_loops(Arena *arena, const Space *space, Schedule *s, bool accumulates,
                        int transposed) {
  bool has_lanes = s->lane_axis != NO_AXIS;
  bool lanes_outside = has_lanes && space->axes.at[s->lane_axis].role == ROLE_PARALLEL &&
                       (accumulates || transposed != NO_AXIS);
  add_loops(arena, space, s, ROLE_PARALLEL, transposed);
  if (lanes_outside) PUSH(arena, &s->loops, s->lane_axis);
  if (transposed != NO_AXIS) PUSH(arena, &s->loops, transposed);
  add_loops(arena, space, s, ROLE_SERIAL, NO_AXIS);
  add_loops(arena, space, s, ROLE_OVERLAPPED, NO_AXIS);
  add_loops(arena, space, s, ROLE_REDUCED, NO_AXIS);
  if (has_lanes && !lanes_outside) PUSH(arena, &s->loops, s->lane_axis);
}

static void take_loop_for_tasks(Arena *arena, const Space *space, Schedule *s) {
  PUSH(arena, &s->task_axes, s->loops.at[0]);
  s->tasks *= space->axes.at[s->loops.at[0]].extent;
  s->loops = (Ints){s->loops.at + 1, s->loops.count - 1, 0};
}

static void choose_tasks(Arena *arena, const Space *space, Schedule *s, int transposed) {
  while (s->loops.count && space->axes.at[s->loops.at[0]].is_row)
    take_loop_for_tasks(arena, space, s);
  if (s->tasks > 1 || s->native_nanoseconds < LEAST_SHARED_NANOSECONDS) return;
  double most_tasks = s->native_nanoseconds / NANOSECONDS_PER_INSTRUCTION / LEAST_TASK_INSTRUCTIONS;
  while (s->loops.count && s->tasks < ENOUGH_TASKS) {
    const Axis *axis = &space->axes.at[s->loops.at[0]];
    if (axis->role != ROLE_PARALLEL || s->loops.at[0] == s->lane_axis) break;
    if (s->tasks >= ENOUGH_TASKS / 8 && (double)(s->tasks * axis->extent) > most_tasks) return;
    take_loop_for_tasks(arena, space, s);
  }
  if (s->tasks >= ENOUGH_TASKS / 4 || s->lane_axis == NO_AXIS) return;
  s->chunk_axis = s->lane_axis;
  if (transposed != NO_AXIS &&
      space->axes.at[transposed].extent > space->axes.at[s->lane_axis].extent)
    s->chunk_axis = transposed;
  const Axis *cut = &space->axes.at[s->chunk_axis];
  if (cut->role != ROLE_PARALLEL || cut->extent <= KERNEL_LANE_GRAIN) return;
  int64_t chunks = max64(1, (int64_t)fmin(most_tasks, ENOUGH_TASKS) / s->tasks);
  s->chunk = round_up(ceil_div(cut->extent, chunks), KERNEL_LANE_GRAIN);
  s->tasks *= ceil_div(cut->extent, s->chunk);
}

// A scatter of whole rows updates each in one go, and its tasks are slabs of the rows, if any.
static bool schedule_scattered_rows(Arena *arena, const Body *body, Schedule *s) {
  const Node *scatter = scatter_of(body);
  if (!scatter) return false;
  const Space *space = body->space;
  Ints indexed = node_ints(scatter, ATTR_INDEX_MAP), windows = node_ints(scatter, ATTR_WINDOW_AXES);
  Shape target = scatter->results.at[0]->shape;
  int64_t row_bytes =
      ints_product(ints_pick(arena, space->dims, windows)) * dtype_bytes(target.dtype);
  bool has_batch = node_ints(scatter, ATTR_OPERAND_BATCH).count;
  if (!windows.count || windows.at[0] != space->dims.count - windows.count ||
      row_bytes >= LEAST_SHARED_ROW_BYTES || body->combined_elements == 1)
    return false;
  EACH (axis, indexed)
    if (!ints_contain(node_ints(scatter, ATTR_COLLAPSED_AXES), *axis)) return false;

  s->loops = (Ints){0};
  for (int i = 0; i < space->axes.count; i++)
    if (i != s->lane_axis) PUSH(arena, &s->loops, i);
  if (s->lane_axis != NO_AXIS) PUSH(arena, &s->loops, s->lane_axis);
  if (s->native_nanoseconds < LEAST_SHARED_NANOSECONDS) return true;
  if (has_batch) {
    if (space->axes.at[s->loops.at[0]].role == ROLE_PARALLEL && s->loops.at[0] != s->lane_axis)
      take_loop_for_tasks(arena, space, s);
  } else if (row_bytes >= LEAST_SLAB_ROW_BYTES && indexed.count) {
    s->slab = ceil_div(target.dims.at[indexed.at[0]], MOST_SLABS);
    s->tasks = ceil_div(target.dims.at[indexed.at[0]], s->slab);
  }
  return true;
}

// Cuts the innermost lane loop where a padding or a concatenation changes sides, so that no piece
// needs a mask.
static void choose_cuts(Arena *arena, const Body *body, Schedule *s) {
  if (s->lane_axis == NO_AXIS || s->chunk || body->combined_elements > 1 || body->accumulators ||
      s->loops.at[s->loops.count - 1] != s->lane_axis ||
      s->native_nanoseconds < LEAST_SHARED_NANOSECONDS)
    return;
  Ints cuts = {0};
  for (int64_t after = 0, next; cuts.count < MOST_SEGMENTS; after = next) {
    next = body->space->axes.at[s->lane_axis].extent;
    EACH (edge, body->trial->indexer.edges)
      if (edge->axis == s->lane_axis && edge->at > after) next = min64(next, edge->at);
    if (next == body->space->axes.at[s->lane_axis].extent) {
      if (cuts.count * body->instructions <= MOST_CUT_INSTRUCTIONS) s->cuts = cuts;
      return;
    }
    PUSH(arena, &cuts, next);
  }
}

static double interpreted_nanoseconds(const Body *body, const Schedule *s) {
  double tile = 1;
  if (s->lane_axis != NO_AXIS) {
    const Axis *axis = &body->space->axes.at[s->lane_axis];
    tile = axis->role == ROLE_REDUCED ? s->width : (double)min64(axis->extent, INTERPRETER_TILE);
  }
  return body->elements * body->instructions *
         (INTERPRETED_NANOSECONDS_PER_LANE + INTERPRETED_NANOSECONDS_PER_DISPATCH / tile);
}

Schedule schedule_for_trial(Arena *arena, const Space *space) {
  Schedule s = {.tasks = 1, .lane_axis = NO_AXIS, .width = 1};
  order_loops(arena, space, &s, false, NO_AXIS);
  return s;
}

Schedule schedule_choose(Arena *arena, const Space *space, const Lowering *trial) {
  Body body = measure_body(space, trial);
  Schedule s = {.tasks = 1, .lane_axis = NO_AXIS, .width = 1};
  double best = cost_without_lanes(&body);
  for (int i = space->axes.count; i-- > 0;) {
    double cost = cost_with_lanes(&body, i);
    if (cost >= best) continue;
    best = cost;
    s.lane_axis = i;
  }
  s.native_nanoseconds = best * body.elements * NANOSECONDS_PER_INSTRUCTION;
  int trip_instructions = body.instructions;
  choose_unrolled(arena, &body, &s);
  int transposed = transposed_axis(&body, &s);
  if (s.lane_axis != NO_AXIS) {
    s.gathers = transposed == NO_AXIS && has_far_access(&body, s.lane_axis);
    s.width = choose_width(&body, &s, transposed != NO_AXIS);
  }
  if (!schedule_scattered_rows(arena, &body, &s)) {
    order_loops(arena, space, &s, body.accumulators > 0, transposed);
    follow_memory(&body, &s);
    choose_tasks(arena, space, &s, transposed);
  }
  choose_cuts(arena, &body, &s);
  s.grain = s.native_nanoseconds < LEAST_SHARED_NANOSECONDS
                ? s.tasks
                : (int64_t)ceil((double)s.tasks * CLAIM_NANOSECONDS / s.native_nanoseconds);
  if (s.slab) s.grain = 0;
  body.instructions = trip_instructions;
  s.interpreted_nanoseconds = interpreted_nanoseconds(&body, &s);
  return s;
}

Schedule schedule_unrolled(const Kernel *kernel) {
  return (Schedule){.tasks = 1,
                    .grain = 1,
                    .native_nanoseconds = kernel->count * NANOSECONDS_PER_INSTRUCTION,
                    .interpreted_nanoseconds =
                        kernel->count * INTERPRETED_NANOSECONDS_PER_DISPATCH};
}
