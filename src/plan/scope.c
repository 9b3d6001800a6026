#include "plan/scope.h"

#include "base/table.h"
#include "graph/size.h"
#include "plan/views.h"

#include <limits.h>

enum { LEAST_SWAPPED_BYTES = 4096 }; // Copying less is as quick as swapping.

static const Home *home_of(const Scope *scope, const Node *node) {
  return &scope->fusion.homes[node->id];
}

Value scope_value(Scope *scope, const Node *node) {
  const Home *home = home_of(scope, node);
  Value *base = &scope->values[home->base->id];
  if (!base->storage) {
    base->storage = storage_new(scope->draft, AREA_CONSTANTS, shape_bytes(home->base->shape));
    base->storage->literal = node_bytes(home->base, ATTR_LITERAL).at;
  }
  return (Value){base->storage, base->offset + home->offset * dtype_bytes(node->shape.dtype)};
}

Value scope_allocate(Scope *scope, const Node *node) {
  Storage *storage = storage_new(scope->draft, AREA_WORKSPACE, shape_bytes(node->shape));
  return scope->values[node->id] = (Value){storage};
}

static bool is_whole(Value value, const Node *node) {
  return !value.offset && value.storage->bytes == shape_bytes(node->shape);
}

bool scope_can_take(Scope *scope, const Node *node) {
  const Home *home = home_of(scope, node);
  return pass_is_on(scope->draft->options, PASS_IN_PLACE) && scope->owned[home->owner->id] &&
         scope->last_reader[home->owner->id] == scope->group->position &&
         is_whole(scope_value(scope, node), node) &&
         strides_are_dense(node->shape.dims, home->strides);
}

static void draft_copy(PlanDraft *draft, const Node *node, Value from, Value to) {
  Action copy = {STEP_COPY, node, .written = 1, .count = shape_bytes(node->shape)};
  if (!copy.count) return;
  copy.bytes_moved = 2 * (double)copy.count;
  PUSH(draft->arena, &copy.arrays, from);
  PUSH(draft->arena, &copy.arrays, to);
  draft_add(draft, copy);
}

static Value copy_to_new_storage(PlanDraft *draft, const Node *node, Value value) {
  Value copy = {storage_new(draft, AREA_WORKSPACE, shape_bytes(node->shape))};
  draft_copy(draft, node, value, copy);
  return copy;
}

Value scope_writable(Scope *scope, const Node *node, bool take) {
  Value value = scope_value(scope, node);
  if (!take) return copy_to_new_storage(scope->draft, node, value);
  scope->owned[home_of(scope, node)->owner->id] = false;
  return value;
}

int scope_count_reads(const Scope *scope, const Node *node) {
  int count = 0;
  EACH (work, scope->group->works)
    EACH (read, (*work)->reads)
      count += home_of(scope, read->node)->owner == home_of(scope, node)->owner;
  return count;
}

static void find_readers(Scope *scope, const Function *function, Groups groups) {
  const Group **makers = NEW(scope->arena, const Group *, function->nodes.count);
  EACH (group, groups) {
    EACH (work, (*group)->works) {
      EACH (read, (*work)->reads) {
        const Home *home = home_of(scope, read->node);
        scope->last_reader[home->owner->id] = (*group)->position;
        scope->stored[home->base->id] |= makers[home->base->id] != *group;
      }
      makers[(*work)->node->id] = *group;
    }
  }
  EACH (result, function->results) {
    scope->last_reader[home_of(scope, *result)->owner->id] = INT_MAX;
    scope->stored[home_of(scope, *result)->base->id] = true;
  }
}

// For each result, the writable parameter that starts in its destination.
static const Node **find_replaced(Arena *arena, const Function *function, Call call) {
  Table parameters = {0};
  for (int i = 0; i < function->parameters.count; i++)
    if (call.writable[i])
      *table_slot_by_address(arena, &parameters, call.arguments[i].storage) =
          function->parameters.at[i];
  const Node **replaced = NEW(arena, const Node *, function->results.count);
  for (int i = 0; i < function->results.count; i++)
    replaced[i] = table_get_by_address(&parameters, call.destinations[i]);
  return replaced;
}

static void deliver(Scope *scope, const Function *function, Call call, Value *results,
                    int first_storage) {
  PlanDraft *draft = scope->draft;
  Table pending = {0};
  for (int i = 0; i < function->results.count; i++) {
    results[i].storage = storage_find(results[i].storage);
    if (call.destinations[i] && results[i].storage != call.destinations[i])
      table_add_address(scope->arena, &pending, call.destinations[i]);
  }
  // A result that sits in another's destination steps aside first.
  for (int i = 0; i < function->results.count; i++)
    if (table_get_by_address(&pending, results[i].storage))
      results[i] = copy_to_new_storage(draft, function->results.at[i], results[i]);
  for (int i = 0; i < function->results.count; i++) {
    const Node *node = function->results.at[i];
    Storage *made = storage_find(results[i].storage), *destination = call.destinations[i];
    if (!destination || made == destination) continue;
    bool is_own = made->number >= first_storage && is_whole(results[i], node) &&
                  made->area == AREA_WORKSPACE && pass_is_on(draft->options, PASS_REUSE) &&
                  !made->is_swapped;
    if (is_own && made->first > destination->last) {
      storage_keep(destination, made->first, made->last);
      made->merged = destination;
    } else if (is_own && call.left_to_swap && made->bytes >= LEAST_SWAPPED_BYTES) {
      call.left_to_swap[i] = made->is_swapped = true;
      continue;
    } else {
      draft_copy(draft, node, results[i], (Value){destination});
    }
    results[i] = (Value){destination};
  }
}

Value *draft_function(PlanDraft *draft, const Function *function, Call call) {
  Arena *arena = draft->arena;
  int count = function->nodes.count, first_storage = draft->storages.count;
  check_op_count(arena, (int64_t)draft->drafted_nodes + count);
  draft->drafted_nodes += count;
  Scope scope = {draft,
                 arena,
                 fusion_choose(arena, function, call.writable, draft->options),
                 NEW(arena, Value, count),
                 NEW(arena, bool, count),
                 NEW(arena, int, count),
                 NEW(arena, bool, count)};
  EACH (node, function->nodes) scope.owned[(*node)->id] = (*node)->op != OP_CONSTANT;
  for (int i = 0; i < function->parameters.count; i++) {
    scope.values[function->parameters.at[i]->id] = call.arguments[i];
    scope.owned[function->parameters.at[i]->id] = call.writable[i];
  }
  Works works = work_in_order(arena, function, &scope.fusion, find_replaced(arena, function, call));
  Groups groups = groups_form(arena, function, works, draft->options);
  find_readers(&scope, function, groups);
  EACH (group, groups) {
    scope.group = *group;
    const Work *work = (*group)->works.at[0];
    if (work->kind == WORK_STATEMENT) draft_kernel(&scope);
    if (work->kind == WORK_STEP) draft_step(&scope, work->node);
  }
  Value *results = NEW(arena, Value, function->results.count);
  for (int i = 0; i < function->results.count; i++)
    results[i] = scope_value(&scope, function->results.at[i]);
  deliver(&scope, function, call, results, first_storage);
  return results;
}
