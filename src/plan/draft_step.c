// The steps that are not kernels: routines, collectives, calls to the host, and control flow.
#include "passes/expand.h"
#include "plan/exchange.h"
#include "plan/scope.h"
#include "plan/views.h"

static Action action_on_operands(Scope *scope, StepKind kind, const Node *node) {
  Action action = {kind, node, .written = node->results.count};
  EACH (operand, node->operands) {
    PUSH(scope->arena, &action.arrays, scope_value(scope, *operand));
    action.bytes_moved += (double)shape_bytes((*operand)->shape);
  }
  EACH (result, node->results) {
    if (!scope->values[(*result)->id].storage) scope_allocate(scope, *result);
    PUSH(scope->arena, &action.arrays, scope->values[(*result)->id]);
    action.bytes_moved += (double)shape_bytes((*result)->shape);
  }
  return action;
}

static void draft_slide(Scope *scope, const Node *operand, int index) {
  const Node *slide = scope->fusion.homes[operand->id].slide;
  if (!slide) return;
  Ints dims = node_operand(slide, 0)->shape.dims;
  int axis = slide_axis(slide);
  Action action = {
      STEP_SLIDE, slide, .target = index, .count = dims.at[axis] - slide->shape.dims.at[axis],
      .grain = ints_strides(scope->arena, dims).at[axis] * dtype_bytes(slide->shape.dtype)};
  PUSH(scope->arena, &action.arrays, scope_value(scope, operand));
  PUSH(scope->arena, &action.arrays, scope_value(scope, slide_start(slide)));
  draft_add(scope->draft, action);
}

static void draft_routine(Scope *scope, const Node *node) {
  Action action = action_on_operands(scope, STEP_ROUTINE, node);
  int64_t result_bytes = 0;
  EACH (result, node->results) result_bytes += shape_bytes((*result)->shape);
  if (!result_bytes) return;
  if (node->op == OP_ROUTINE) {
    action.routine = (RoutineId)node_int(node, ATTR_INDEX);
    action.job = node_bytes(node, ATTR_LITERAL);
  } else {
    const Home *homes = scope->fusion.homes;
    const Ints strides[] = {homes[node_operand(node, 0)->id].strides,
                            homes[node_operand(node, 1)->id].strides, homes[node->id].strides};
    action.routine = ROUTINE_CONTRACTION;
    action.strides = arena_copy(scope->arena, strides, sizeof strides);
    for (int i = 0; i < 2; i++) draft_slide(scope, node_operand(node, i), i);
  }
  draft_add(scope->draft, action);
}

static bool can_take_operand(Scope *scope, const Node *operand) {
  return scope_can_take(scope, operand) && scope_count_reads(scope, operand) == 1;
}

static void draft_host_call(Scope *scope, const Node *node) {
  Ints aliases = node_ints(node, ATTR_ALIASES);
  for (int i = 0; i < aliases.count; i += 2) {
    const Node *operand = node_operand(node, (int)aliases.at[i + 1]);
    scope->values[node->results.at[aliases.at[i]]->id] =
        scope_writable(scope, operand, can_take_operand(scope, operand));
  }
  Action action = action_on_operands(scope, STEP_HOST, node);
  for (int i = 0; i < aliases.count; i += 2)
    action.arrays.at[aliases.at[i + 1]] = action.arrays.at[node->operands.count + aliases.at[i]];
  draft_add(scope->draft, action);
}

static int draft_jump(Scope *scope, StepKind kind, const Node *node, const Value *on) {
  Action jump = {kind, node};
  if (on) PUSH(scope->arena, &jump.arrays, *on);
  return draft_add(scope->draft, jump);
}

static void land_here(Scope *scope, int jump) {
  scope->draft->actions.at[jump].target = scope->draft->actions.count;
}

// Whatever was made before a loop and is touched inside lives to its end.
static void keep_through_loop(PlanDraft *draft, int head, int first_inner_storage) {
  int end = draft->actions.count - 1;
  for (int i = head; i <= end; i++) {
    EACH (array, draft->actions.at[i].arrays) {
      Storage *storage = storage_find(array->storage);
      storage->spans_loop |= storage->number < first_inner_storage || storage->is_swapped;
      if (storage->number < first_inner_storage) storage_keep(storage, head, end);
    }
  }
}

static void draft_swap(Scope *scope, const Node *node, int head, Value current, Value next) {
  Action swap = {STEP_SWAP, node, .count = next.storage->bytes, .target = head};
  PUSH(scope->arena, &swap.arrays, current);
  PUSH(scope->arena, &swap.arrays, next);
  storage_keep(next.storage, head, head);
  draft_add(scope->draft, swap);
}

static void draft_loop(Scope *scope, const Node *node) {
  PlanDraft *draft = scope->draft;
  int count = node->operands.count;
  Value *state = NEW(scope->arena, Value, count);
  bool *writable = NEW(scope->arena, bool, count);
  Storage **destinations = NEW(scope->arena, Storage *, count + 1);
  for (int i = 0; i < count; i++) {
    const Node *operand = node_operand(node, i);
    writable[i] = !node_handed_on(node, i);
    state[i] = writable[i] ? scope_writable(scope, operand, can_take_operand(scope, operand))
                           : scope_value(scope, operand);
    state[i].storage = storage_find(state[i].storage);
    if (writable[i]) destinations[i] = state[i].storage;
    scope->values[node->results.at[i]->id] = state[i];
  }
  int head = draft->actions.count, first_inner_storage = draft->storages.count;
  double outer_runs = draft->runs;
  draft->runs *= (double)max64(node_int(node, ATTR_COUNT), 1);
  Call test = {state, NEW(scope->arena, bool, count), destinations + count};
  Value *proceed = draft_function(draft, node->regions.at[0], test);
  int exit = draft_jump(scope, STEP_JUMP_UNLESS, node, proceed);
  Call body = {state, writable, destinations, NEW(scope->arena, bool, count)};
  Value *next = draft_function(draft, node->regions.at[1], body);
  int first_swap = draft->actions.count;
  for (int i = 0; i < count; i++)
    if (body.left_to_swap[i]) draft_swap(scope, node, head, state[i], next[i]);
  int end_of_swaps = draft->actions.count;
  if (exit == head && pass_is_on(draft->options, PASS_FUSION))
    draft_repeat(draft, node, exit + 1, first_inner_storage, *proceed);
  draft->runs = outer_runs;
  int back = draft_jump(scope, STEP_JUMP, node, NULL);
  draft->actions.at[back].target = head;
  land_here(scope, exit);
  for (int swap = first_swap; swap < end_of_swaps; swap++) {
    Action unswap = draft->actions.at[swap];
    unswap.kind = STEP_UNSWAP;
    unswap.target = swap;
    draft_add(draft, unswap);
  }
  keep_through_loop(draft, head, first_inner_storage);
}

// The parameter that `node` is, or is an update of; or -1.
static int updated_parameter(const Node *node) {
  for (;;) {
    int index = node->op == OP_RESULT ? node_index(node) : 0;
    if (node->op == OP_RESULT) node = node_operand(node, 0);
    switch (node->op) {
    case OP_PARAMETER: return node_index(node);
    case OP_RESHAPE:
    case OP_UPDATE_SLICE:
    case OP_SCATTER:
    case OP_WHILE:
    case OP_BARRIER: node = node_operand(node, index); break;
    default: return -1;
    }
  }
}

// A result goes where the operand was that some region makes it from, if that operand dies here.
static Storage **choose_destinations(Scope *scope, const Node *node, const Value *arguments,
                                     const bool *writable) {
  bool *claimed = NEW(scope->arena, bool, node->operands.count);
  Storage **destinations = NEW(scope->arena, Storage *, node->results.count);
  for (int r = 0; r < node->results.count; r++) {
    const Node *result = node->results.at[r];
    EACH (region, node->regions) {
      int p = updated_parameter((*region)->results.at[r]);
      if (destinations[r] || p < 0 || !writable[p] || claimed[p]) continue;
      claimed[p] = true;
      destinations[r] = arguments[p].storage;
    }
    if (!destinations[r]) destinations[r] = scope_allocate(scope, result).storage;
    scope->values[result->id] = (Value){destinations[r]};
  }
  return destinations;
}

// A call is a case with one region and nothing to choose.
static void draft_regions(Scope *scope, const Node *node) {
  int first = node->op == OP_CASE, count = node->operands.count - first;
  Value *arguments = NEW(scope->arena, Value, count);
  bool *writable = NEW(scope->arena, bool, count);
  for (int i = 0; i < count; i++) {
    arguments[i] = scope_value(scope, node_operand(node, first + i));
    arguments[i].storage = storage_find(arguments[i].storage);
    writable[i] = can_take_operand(scope, node_operand(node, first + i));
  }
  Call call = {arguments, writable, choose_destinations(scope, node, arguments, writable)};
  if (node->op == OP_CALL) {
    draft_function(scope->draft, node->regions.at[0], call);
    return;
  }
  Value index = scope_value(scope, node_operand(node, 0));
  int table = draft_jump(scope, STEP_SWITCH, node, &index);
  scope->draft->actions.at[table].count = node->regions.count;
  for (int i = 0; i < node->regions.count; i++) draft_jump(scope, STEP_JUMP, node, NULL);
  Ints exits = {0};
  for (int i = 0; i < node->regions.count; i++) {
    land_here(scope, table + 1 + i);
    draft_function(scope->draft, node->regions.at[i], call);
    PUSH(scope->arena, &exits, draft_jump(scope, STEP_JUMP, node, NULL));
  }
  EACH (exit, exits) land_here(scope, (int)*exit);
}

// To the function that uses it, it is like the memory of a parameter.
static Storage *part_of(PlanDraft *draft, Value whole, const Node *part) {
  Storage *storage = storage_new(draft, AREA_PARAMETER, shape_bytes(part->shape));
  storage->whole = whole.storage;
  storage->offset = whole.offset;
  storage->row_bytes = storage->bytes;
  return storage;
}

static void draft_parts(Scope *scope, const Node *node) {
  PlanDraft *draft = scope->draft;
  const Function *function = node->regions.at[0];
  Action head = action_on_operands(scope, STEP_PARTS, node);
  head.count = node_int(node, ATTR_COUNT);
  head.bytes_moved = 0;
  int count = node->operands.count, first = draft_add(draft, head);
  Value *arguments = arena_copy(scope->arena, head.arrays.at, (size_t)count * sizeof(Value));
  Storage **destinations = NEW(scope->arena, Storage *, node->results.count);
  for (int i = 0; i < count; i++)
    if (node_rank(node_operand(node, i)) > node_rank(function->parameters.at[i]))
      arguments[i] = (Value){part_of(draft, arguments[i], function->parameters.at[i])};
  for (int i = 0; i < node->results.count; i++)
    destinations[i] =
        part_of(draft, scope_value(scope, node->results.at[i]), function->results.at[i]);

  int first_inner_storage = draft->storages.count;
  draft->runs *= (double)head.count;
  draft_function(draft, function, (Call){arguments, NEW(scope->arena, bool, count), destinations});
  draft->runs /= (double)head.count;
  land_here(scope, first);
  EACH (array, head.arrays) storage_keep(array->storage, first, draft->actions.count - 1);
  for (int i = first_inner_storage; i < draft->storages.count; i++)
    if (draft->storages.at[i]->area == AREA_WORKSPACE) draft->storages.at[i]->area = AREA_WORKER;
}

void draft_step(Scope *scope, const Node *node) {
  switch (node->op) {
  case OP_DOT:
  case OP_CONVOLUTION:
  case OP_ROUTINE: draft_routine(scope, node); break;
  case OP_WHILE: draft_loop(scope, node); break;
  case OP_PARTS: draft_parts(scope, node); break;
  case OP_CALL:
  case OP_CASE: draft_regions(scope, node); break;
  case OP_AFTER_ALL: scope_allocate(scope, node); break;
  case OP_BARRIER:
    for (int i = 0; i < node->results.count; i++)
      scope->values[node->results.at[i]->id] = scope_value(scope, node_operand(node, i));
    break;
  case OP_REPLICA_ID:
  case OP_PARTITION_ID:
    draft_add(scope->draft, action_on_operands(scope, STEP_DEVICE_ID, node));
    break;
  default:
    if (call_only_allocates(node))
      scope_allocate(scope, node);
    else if (node_is_exchange(node))
      draft_add(scope->draft, action_on_operands(scope, STEP_EXCHANGE, node));
    else
      draft_host_call(scope, node);
  }
}
