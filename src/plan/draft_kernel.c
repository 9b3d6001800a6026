// From a group of statements to a loop nest on storages.
#include "plan/scope.h"

#include "base/table.h"

typedef struct {
  Scope *scope;
  Action action;
  Table seen; // The nodes that the nest computes or has as inputs.
} KernelDraft;

static bool first_sight(KernelDraft *k, const Node *node) {
  return table_add_address(k->scope->arena, &k->seen, node);
}

static Place place_of(KernelDraft *k, const Node *node) {
  Value value = scope_value(k->scope, node);
  int buffer = action_buffer(k->scope->arena, &k->action, value.storage);
  return (Place){buffer, value.offset / dtype_bytes(node->shape.dtype),
                 k->scope->fusion.homes[node->id].strides};
}

// Whether a store may go over `old`, given that each trip reads before it writes.
static bool can_store_over(Scope *scope, const Node *node, const Node *old) {
  if (!scope_can_take(scope, old) || shape_bytes(old->shape) != shape_bytes(node->shape))
    return false;
  if (scope->group->unrolled) return true;
  const Home *homes = scope->fusion.homes;
  EACH (work, scope->group->works)
    EACH (read, (*work)->reads)
      if (homes[read->node->id].owner == old && !read->aligned) return false;
  return node_elements(old) == node_elements(node);
}

static void find_targets(Scope *scope, const Work *work) {
  for (int i = 0; i < statement_targets(work->statement, work->node); i++) {
    const Node *target = node_operand(work->node, i);
    bool take = scope_can_take(scope, target) &&
                (scope->group->unrolled || scope_count_reads(scope, target) == 1);
    scope->values[work->node->results.at[i]->id] = scope_writable(scope, target, take);
  }
}

static void find_results(Scope *scope, const Work *work) {
  const Node *node = work->node;
  if (work->statement == STATEMENT_STORE && work->replaces && work->value == node &&
      can_store_over(scope, node, work->replaces))
    scope->values[node->id] = scope_writable(scope, work->replaces, true);
  EACH (result, node->results)
    if (!scope->values[(*result)->id].storage) scope_allocate(scope, *result);
}

static bool is_stored(const Scope *scope, const Work *work) {
  return work->statement != STATEMENT_STORE || work->value != work->node ||
         scope->stored[work->node->id] || scope->group->works.count == 1;
}

static void add_statement(KernelDraft *k, const Work *work) {
  Arena *arena = k->scope->arena;
  Nodes results = work->node->results;
  Place *places = NEW(arena, Place, results.count);
  for (int i = 0; i < results.count; i++) {
    places[i] = place_of(k, results.at[i]);
    places[i].offset += work->piece_offset;
    k->action.bytes_moved += (double)(min64(work->elements, node_elements(results.at[i])) *
                                      dtype_bytes(results.at[i]->shape.dtype));
  }
  PUSH(arena, &k->action.nest->statements, (Statement){work->statement, work->value, places});
}

static void add_inputs(KernelDraft *k, const Work *work) {
  EACH (read, work->reads) {
    if (read->is_target || !first_sight(k, read->node)) continue;
    PUSH(k->scope->arena, &k->action.nest->inputs,
         (NestInput){read->node, place_of(k, read->node)});
    k->action.bytes_moved +=
        (double)(min64(work->elements * work->size, node_elements(read->node)) *
                 dtype_bytes(read->node->shape.dtype));
  }
}

void draft_kernel(Scope *scope) {
  const Group *group = scope->group;
  Nest *nest = NEW(scope->arena, Nest, 1);
  KernelDraft k = {scope, {STEP_KERNEL, group->works.at[0]->node, .nest = nest}};
  EACH (work, group->works) find_targets(scope, *work);
  EACH (work, group->works) {
    first_sight(&k, (*work)->node);
    if (!is_stored(scope, *work)) continue;
    find_results(scope, *work);
    if ((*work)->elements) add_statement(&k, *work);
  }
  if (!nest->statements.count) return;
  k.action.written = k.action.arrays.count;
  EACH (work, group->works) {
    add_inputs(&k, *work);
    k.action.flops += (*work)->flops;
  }
  nest->buffer_count = k.action.arrays.count;
  nest->unrolled = group->unrolled;
  nest->fused_products = scope->fusion.fused_products;
  nest->isa = scope->draft->options->isa;
  draft_add(scope->draft, k.action);
}
