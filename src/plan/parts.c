// The partitioner decides whether an axis is a batch: it is if no part needs anything of another.
#include "plan/parts.h"

#include "passes/expand.h"
#include "passes/products.h"
#include "passes/trips.h"
#include "plan/fusion.h"
#include "spmd/partition.h"

#include <math.h>

// Work counts operations on one element, of which a core does some twenty in a nanosecond.
enum {
  LEAST_WORK = 2 << 20,
  // Steps that are larger, or fuse the work on a larger state, are shared by themselves.
  MOST_STEP_WORK = 512 << 10,
  MOST_STATE_ELEMENTS = 8 << 10,
  PRODUCTS_PER_OPERATION = 2,
  MOST_PARTS = 16,
  // What a part must keep of the loop's state. Beyond two parts, which any machine can use, it must
  // be enough to lose nothing.
  LEAST_HALF_BATCH = 3,
  LEAST_HALF_ELEMENTS = 16,
  LEAST_PART_BATCH = 24,
  LEAST_PART_ELEMENTS = 256,
  MOST_TRIED_AXES = 3,
};
static const double MOST_ADDED_WORK = 0.35; // From padding, and from what every part repeats.

typedef struct {
  double total, largest;
} Effort;

static double work_of(const Node *node) {
  if (node->op == OP_DOT)
    return (double)node_elements(node) * (double)dot_extents(node).depth / PRODUCTS_PER_OPERATION;
  if (node_is_step(node)) return node->op == OP_BARRIER ? 0 : INFINITY;
  if (node->op == OP_REDUCE || node->op == OP_SCAN)
    return (double)node_elements(node_operand(node, 0));
  if (node->op == OP_SCATTER)
    return (double)node_elements(node->operands.at[node->operands.count - 1]);
  bool computes = op_has(node->op, TRAIT_ELEMENTWISE) || node->op == OP_GATHER;
  return computes ? (double)node_elements(node) * node_size(node) : 0;
}

static Effort effort_of(const Node *node) {
  if (node->op != OP_WHILE && node->op != OP_CASE) return (Effort){work_of(node), work_of(node)};
  Effort effort = {0};
  EACH (region, node->regions) {
    EACH (inner, (*region)->nodes) {
      Effort own = effort_of(*inner);
      effort = (Effort){effort.total + own.total, fmax(effort.largest, own.largest)};
      if (effort.largest > MOST_STEP_WORK) return effort;
    }
  }
  if (node->op == OP_WHILE && isfinite(loop_trips(node))) effort.total *= loop_trips(node);
  return effort;
}

// The largest carry that every trip computes anew, or -1.
static int find_state(const Node *loop) {
  int state = -1;
  for (int i = 0; i < loop->operands.count; i++) {
    if (node_handed_on(loop, i) || loop->regions.at[1]->results.at[i]->op == OP_UPDATE_SLICE)
      continue;
    if (state < 0 ||
        node_elements(node_operand(loop, i)) > node_elements(node_operand(loop, state)))
      state = i;
  }
  return state;
}

static int count_parts(const Node *state, int axis) {
  int64_t batch = state->shape.dims.at[axis], elements = node_elements(state);
  for (int parts = MOST_PARTS; parts > 2; parts /= 2)
    if (batch / parts >= LEAST_PART_BATCH && elements / parts >= LEAST_PART_ELEMENTS) return parts;
  return batch / 2 >= LEAST_HALF_BATCH && elements / 2 >= LEAST_HALF_ELEMENTS ? 2 : 1;
}

// The loop as a function, whose last result is the carry `state`. It makes its own fills.
static Function *wrap_loop(Arena *arena, const Node *loop, const int *users, int state,
                           LoopParts *parts) {
  Builder b = builder_begin(arena, "part");
  b.source = loop->source;
  Nodes operands = {0}, kept = {0};
  EACH (it, loop->operands) {
    Shape shape = (*it)->shape;
    if (node_splat(*it)) {
      PUSH(arena, &operands, build_splat(&b, shape, node_splat(*it)));
    } else if (call_only_allocates(*it)) {
      PUSH(arena, &operands, build_full(&b, shape, 0));
    } else {
      PUSH(arena, &parts->operands, operands.count);
      PUSH(arena, &operands, build_parameter(&b, shape));
    }
  }
  Nodes results = build_like(&b, loop, operands, loop->regions);
  for (int i = 0; i < results.count; i++) {
    if (i == state || !users[loop->results.at[i]->id] || node_handed_on(loop, i)) continue;
    PUSH(arena, &parts->results, i);
    PUSH(arena, &kept, results.at[i]);
  }
  PUSH(arena, &parts->results, state);
  PUSH(arena, &kept, results.at[state]);
  return builder_finish(&b, kept);
}

// False unless each array is whole, or cut along one axis.
static bool find_cut_axes(Arena *arena, Shardings shardings, int count, Ints *out_axes) {
  *out_axes = ints_filled(arena, shardings.count, NOT_CUT);
  for (int i = 0; i < shardings.count; i++) {
    for (int axis = 0; axis < shardings.at[i]->dims.count; axis++) {
      int64_t pieces = mesh_axes_size(shardings.at[i]->dims.at[axis].axes);
      if (pieces == count) out_axes->at[i] = axis;
      if (pieces != count && pieces != 1) return false;
    }
  }
  return true;
}

static bool try_axis(Arena *arena, const Function *whole, int axis, double work, LoopParts *parts) {
  const Node *state = whole->results.at[whole->results.count - 1];
  Sharding *cut = NEW(arena, Sharding, 1);
  for (int i = 0; i < node_rank(state); i++) PUSH(arena, &cut->dims, (DimSharding){0});
  PUSH(arena, &cut->dims.at[axis].axes, (MeshAxis){1, parts->count});
  Shardings parameters = LIST_NEW(arena, Shardings, whole->parameters.count);
  Shardings results = LIST_NEW(arena, Shardings, whole->results.count);
  results.at[results.count - 1] = cut;
  Mesh mesh = mesh_for(&(Module){arena, .replica_count = 1, .partition_count = parts->count},
                       (Shardings){&results.at[results.count - 1], 1});
  mesh.pads_ports = true;
  parts->function = partition(&(Partitioner){&mesh}, whole, parameters, results);
  double part_work = 0;
  EACH (node, parts->function->nodes) part_work += effort_of(*node).total;
  return !(parts->function->traits & TRAIT_COLLECTIVE) &&
         part_work * parts->count <= work * (1 + MOST_ADDED_WORK) &&
         find_cut_axes(arena, parameters, parts->count, &parts->operand_axes) &&
         find_cut_axes(arena, results, parts->count, &parts->result_axes);
}

bool loop_find_parts(Arena *arena, const Node *loop, const int *users, LoopParts *out_parts) {
  Effort effort = effort_of(loop);
  int state = find_state(loop);
  if (effort.total < LEAST_WORK || effort.largest > MOST_STEP_WORK || state < 0 ||
      node_elements(node_operand(loop, state)) > MOST_STATE_ELEMENTS)
    return false;
  *out_parts = (LoopParts){0};
  const Function *whole = wrap_loop(arena, loop, users, state, out_parts);
  for (int axis = 0; axis < min64(node_rank(node_operand(loop, state)), MOST_TRIED_AXES); axis++) {
    out_parts->count = count_parts(node_operand(loop, state), axis);
    if (out_parts->count > 1 && try_axis(arena, whole, axis, effort.total, out_parts)) return true;
  }
  return false;
}

// The array with its parts along a new first axis. The last ones may end in padding.
static Node *cut_up(Builder *b, Node *whole, int axis, int count, const Table *joined) {
  Ints dims = ints_copy(b->arena, whole->shape.dims), none = ints_filled(b->arena, dims.count, 0);
  Ints high = ints_copy(b->arena, none);
  high.at[axis] = round_up(dims.at[axis], count) - dims.at[axis];
  dims.at[axis] = ceil_div(dims.at[axis], count);
  Node *known = table_get_by_address(joined, whole);
  if (known && ints_equal(known->shape.dims, ints_join(b->arena, INTS(count), dims))) return known;
  if (high.at[axis])
    whole = build_pad(b, whole, build_full(b, (Shape){whole->shape.dtype}, 0), none, high, none);
  Ints before = ints_join(b->arena, (Ints){dims.at, axis}, INTS(count));
  dims = ints_join(b->arena, before, (Ints){dims.at + axis, dims.count - axis});
  return build_move_axis(b, build_reshape(b, whole, dims), axis, 0);
}

static Node *join_up(Builder *b, Node *parts, int axis, Shape shape, Table *joined) {
  if (axis == NOT_CUT) return build_pick(b, parts, 0, 0);
  Ints padded = ints_copy(b->arena, shape.dims);
  padded.at[axis] = round_up(padded.at[axis], parts->shape.dims.at[0]);
  Node *whole = build_reshape(b, build_move_axis(b, parts, 0, axis), padded);
  whole = build_slice_axis(b, whole, axis, 0, shape.dims.at[axis]);
  *table_slot_by_address(b->arena, joined, whole) = parts;
  return whole;
}

void loop_build_parts(Builder *b, const Node *loop, LoopParts parts, Node **values, Table *joined) {
  Nodes operands = {0};
  for (int i = 0; i < parts.operands.count; i++) {
    Node *whole = values[node_operand(loop, (int)parts.operands.at[i])->id];
    int axis = (int)parts.operand_axes.at[i];
    PUSH(b->arena, &operands,
         axis == NOT_CUT ? whole : cut_up(b, whole, axis, parts.count, joined));
  }
  Nodes stacked =
      build_values(b, (Draft){OP_PARTS, operands, ATTRS({ATTR_COUNT, .integer = parts.count}),
                              FUNCTIONS(parts.function)});
  for (int i = 0; i < loop->results.count; i++)
    values[loop->results.at[i]->id] = values[node_operand(loop, i)->id];
  for (int i = 0; i < stacked.count; i++) {
    const Node *result = loop->results.at[parts.results.at[i]];
    values[result->id] =
        join_up(b, stacked.at[i], (int)parts.result_axes.at[i], result->shape, joined);
  }
}
