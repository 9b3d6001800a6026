// A walk in program order, in which each node asks for its operands in the splits that it needs.
#include "spmd/partition.h"

#include "spmd/local_ops.h"
#include "spmd/reshard.h"
#include "spmd/spmd.h"
#include "spmd/terms.h"

#include <string.h>

static Splits chosen_splits(Arena *arena, const Body *body, Nodes nodes) {
  Splits splits = LIST_NEW(arena, Splits, nodes.count);
  for (int i = 0; i < nodes.count; i++) splits.at[i] = body->values[nodes.at[i]->id].split;
  return splits;
}

static Splits replicated_splits(Arena *arena, Nodes nodes) {
  Splits splits = LIST_NEW(arena, Splits, nodes.count);
  for (int i = 0; i < nodes.count; i++) splits.at[i] = split_new(arena, node_rank(nodes.at[i]));
  return splits;
}

// Ops with a rule

static void partition_op(Scope *scope, const Node *node) {
  int operand_count = node->operands.count, count = operand_count + node->results.count;
  Split *chosen = NEW(scope->arena, Split, count);
  DigitSet used = 0;
  for (int i = 0; i < count; i++) {
    chosen[i] = value_of(scope, node_tensor(node, i))->split;
    used |= split_digits(chosen[i]) | chosen[i].unreduced;
  }
  Linearity linearity = find_linearity(scope, node);
  if (!used && !linearity.digits) {
    Nodes operands = scope_get_all(scope, node->operands, chosen);
    Nodes results = build_like(&scope->builder, node, operands, node->regions);
    scope_define_all(scope, node->results, results, chosen + operand_count);
    return;
  }
  Strategy strategy =
      choose_strategy(scope->mesh, node, value_of(scope, node)->rule, chosen, linearity.digits);
  for (int i = 0; i < count; i++)
    if (i >= operand_count || (i >= linearity.first && i < linearity.first + linearity.count))
      strategy.splits[i].unreduced |= linearity.digits;
  Nodes operands = scope_get_all(scope, node->operands, strategy.splits);
  Nodes results = build_local_op(spmd_of(scope), node, operands, &strategy);
  scope_define_all(scope, node->results, results, strategy.splits + operand_count);
}

// Constraints and manual code

static void partition_constraint(Scope *scope, const Node *node) {
  Split split = value_of(scope, node)->split;
  scope_define(scope, node, scope_get(scope, node_operand(node, 0), split), split);
}

bool call_inspects_sharding(const Node *node) {
  return node->op == OP_CUSTOM_CALL && node->operands.count == 1 && node->results.count == 1 &&
         shape_equal(node->shape, node_operand(node, 0)->shape) &&
         !strcmp(node_bytes(node, ATTR_NAME).at, INSPECT_SHARDING);
}

static void partition_inspection(Scope *scope, const Node *node) {
  const Node *operand = node_operand(node, 0);
  Split split = split_copy(scope->arena, value_of(scope, operand)->split);
  split.unreduced = 0;
  Node *shard = scope_get(scope, operand, split);
  Ints code = sharding_encode(scope->arena, split_to_sharding(scope->mesh, split));
  Node *labelled = build(&scope->builder,
                         (Draft){OP_CONSTRAIN, NODES(shard), ATTRS({ATTR_SHARDING, .ints = code})});
  build_values(&scope->builder, (Draft){OP_CUSTOM_CALL, NODES(labelled), node->attrs,
                                        .shapes = SHAPES(shard->shape)});
  scope_define(scope, node, shard, split);
}

static bool is_in_place(const Mesh *mesh, const Sharding *sharding) {
  return !sharding->partitions.count && mesh_fits(mesh, sharding);
}

// Moves shards between the partitions that `split` puts them on and those that `sharding` does.
static Node *relocate(Scope *scope, Node *x, Split split, const Sharding *sharding, bool to_split) {
  if (is_in_place(scope->mesh, sharding)) return x;
  const Sharding *own = split_to_sharding(scope->mesh, split);
  return build_relocation(spmd_of(scope), x, to_split ? sharding : own, to_split ? own : sharding);
}

// A shard of the global array is a shard of the local one, so only the description changes.
static void partition_boundary(Scope *scope, const Node *node) {
  const Mesh *mesh = scope->mesh;
  const Node *operand = node_operand(node, 0), *inner = node->op == OP_TO_LOCAL ? node : operand;
  const Sharding *sharding = node_sharding(scope->arena, node);
  DigitSet manual = manual_digits(mesh, node);
  Split global = split_of_sharding(mesh, sharding, node_rank(node));
  Split local = split_copy(scope->arena, value_of(scope, inner)->split);
  local.unreduced =
      pending_sum(scope, operand) & value_of(scope, operand)->split.unreduced & ~manual;
  global.unreduced |= local.unreduced;
  for (int dim = 0; dim < local.rank; dim++) {
    Digits *digits = &local.dims[dim];
    while (digits_set(*digits) & (manual | local.unreduced) ||
           inner->shape.dims.at[dim] % digits_size(mesh, *digits))
      digits->count--;
    global.dims[dim] = digits_join(global.dims[dim], *digits);
  }
  if (node->op == OP_TO_LOCAL)
    scope_define(scope, node,
                 relocate(scope, scope_get(scope, operand, global), global, sharding, false),
                 local);
  else
    scope_define(scope, node,
                 relocate(scope, scope_get(scope, operand, local), global, sharding, true), global);
}

// Control flow

static Nodes build_parameters(Scope *scope, Splits splits) {
  Nodes wholes = scope->body->function->parameters, shards = {0};
  for (int i = 0; i < wholes.count; i++) {
    Shape shard = split_shape(scope->mesh, splits.at[i], wholes.at[i]->shape);
    PUSH(scope->arena, &shards, build_parameter(&scope->builder, shard));
  }
  return shards;
}

static Nodes partition_body(Scope *scope, Nodes arguments, Splits parameters, Splits results);

static Function *partition_region(Scope scope, Splits parameters, Splits results) {
  Nodes arguments = build_parameters(&scope, parameters);
  return builder_finish(&scope.builder, partition_body(&scope, arguments, parameters, results));
}

static void build_control(Scope *scope, const Node *node, Splits operands, Functions regions,
                          Splits results) {
  Draft draft = {node->op, scope_get_all(scope, node->operands, operands.at), node->attrs, regions};
  scope_define_all(scope, node->results, build_values(&scope->builder, draft), results.at);
}

static void partition_loop(Scope *scope, const Node *node) {
  const Body *regions = value_of(scope, node)->regions;
  Splits carried = chosen_splits(scope->arena, &regions[1], node->regions.at[1]->parameters);
  Splits verdict = replicated_splits(scope->arena, node->regions.at[0]->results);
  Scope inner = scope_begin(scope->partitioner, &regions[1]);
  inner.condition = &regions[0];
  inner.carried = carried.at;
  Function *body = partition_region(inner, carried, carried);
  Function *condition =
      partition_region(scope_begin(scope->partitioner, &regions[0]), carried, verdict);
  build_control(scope, node, carried, FUNCTIONS(condition, body), carried);
}

static void partition_case(Scope *scope, const Node *node) {
  Arena *arena = scope->arena;
  const Body *regions = value_of(scope, node)->regions;
  Splits parameters = chosen_splits(arena, &regions[0], node->regions.at[0]->parameters);
  Splits results = chosen_splits(arena, scope->body, node->results);
  Splits operands = replicated_splits(arena, nodes_range(node->operands, 0, 1));
  EACH (split, parameters) PUSH(arena, &operands, *split);
  Functions branches = {0};
  for (int i = 0; i < node->regions.count; i++)
    PUSH(arena, &branches,
         partition_region(scope_begin(scope->partitioner, &regions[i]), parameters, results));
  build_control(scope, node, operands, branches, results);
}

static void partition_barrier(Scope *scope, const Node *node) {
  Splits splits = chosen_splits(scope->arena, scope->body, node->results);
  build_control(scope, node, splits, (Functions){0}, splits);
}

static Shardings all_replicated(Arena *arena, int count) {
  Shardings shardings = LIST_NEW(arena, Shardings, count);
  EACH (sharding, shardings) *sharding = NEW(arena, Sharding, 1);
  return shardings;
}

// A call that was not inlined takes and gives whole arrays.
static void partition_call(Scope *scope, const Node *node) {
  Arena *arena = scope->arena;
  Partitioner *p = scope->partitioner;
  Function *callee = table_get_by_address(&p->callees, node->regions.at[0]);
  if (!callee) {
    callee = partition(p, node->regions.at[0], all_replicated(arena, node->operands.count),
                       all_replicated(arena, node->results.count));
    *table_slot_by_address(arena, &p->callees, node->regions.at[0]) = callee;
  }
  build_control(scope, node, replicated_splits(arena, node->operands), FUNCTIONS(callee),
                replicated_splits(arena, node->results));
}

// What the other partitions do meanwhile.
static Function *build_idle(const Builder *outer, const Function *callee) {
  Builder b = builder_begin_region(outer, "idle");
  EACH (parameter, callee->parameters) build_parameter(&b, (*parameter)->shape);
  Nodes results = {0};
  EACH (result, callee->results) {
    Shape shape = (*result)->shape;
    PUSH(b.arena, &results,
         shape.dtype == DTYPE_TOKEN ? build(&b, (Draft){OP_AFTER_ALL})
                                    : build_full_int(&b, shape, 0));
  }
  return builder_finish(&b, results);
}

// One partition makes the call, and tells the others its results.
static void partition_placed_call(Scope *scope, const Node *node) {
  Builder *b = &scope->builder;
  int64_t chosen = node_int(node, ATTR_PARTITION);
  Node *self = build(b, (Draft){OP_PARTITION_ID});
  Node *is_other = build_compare_int(b, COMPARE_NE, self, chosen);
  Nodes operands = NODES(build_convert(b, is_other, DTYPE_S32));
  EACH (operand, node->operands)
    PUSH(b->arena, &operands, scope_get(scope, *operand, split_new(b->arena, node_rank(*operand))));
  Functions branches = FUNCTIONS(node->regions.at[0], build_idle(b, node->regions.at[0]));
  Nodes results =
      nodes_copy(b->arena, build_values(b, (Draft){OP_CASE, operands, .regions = branches}));
  EACH (result, results)
    if ((*result)->shape.dtype != DTYPE_TOKEN && node_elements(*result))
      *result = build_broadcast_from(spmd_of(scope), *result, chosen);
  scope_define_all(scope, node->results, results, replicated_splits(b->arena, node->results).at);
}

// Every partition would draw numbers of its own, which only those along manual axes are meant to.
static void partition_draw(Scope *scope, const Node *node) {
  partition_op(scope, node);
  Node **drawn = &scope->versions[node->id].at[0].node;
  DigitSet automatic = mesh_digits(scope->mesh) & ~value_of(scope, node)->manual;
  *drawn = build_broadcast_of_first(spmd_of(scope), *drawn, digits_of_set(automatic));
}

static void partition_node(Scope *scope, const Node *node) {
  switch (node->op) {
  case OP_PARAMETER:
  case OP_RESULT: break;
  case OP_CONSTRAIN: partition_constraint(scope, node); break;
  case OP_TO_LOCAL:
  case OP_TO_GLOBAL: partition_boundary(scope, node); break;
  case OP_WHILE: partition_loop(scope, node); break;
  case OP_CASE: partition_case(scope, node); break;
  case OP_BARRIER: partition_barrier(scope, node); break;
  case OP_RNG: partition_draw(scope, node); break;
  case OP_CALL:
    (node_attr(node, ATTR_PARTITION) ? partition_placed_call : partition_call)(scope, node);
    break;
  default: (call_inspects_sharding(node) ? partition_inspection : partition_op)(scope, node);
  }
}

static Nodes partition_body(Scope *scope, Nodes arguments, Splits parameters, Splits results) {
  const Function *function = scope->body->function;
  find_takers_of_terms(scope, results);
  scope_define_all(scope, function->parameters, arguments, parameters.at);
  EACH (node, function->nodes) {
    scope->builder.source = (*node)->source;
    if (!value_of(scope, *node)->is_generated) partition_node(scope, *node);
  }
  return scope_get_all(scope, function->results, results.at);
}

// Sets each port's final sharding, and moves the shards of those that keep one which the mesh
// cannot express.
static void settle_ports(Scope *scope, Shardings ports, Splits splits, Nodes shards, bool enter) {
  for (int i = 0; i < ports.count; i++) {
    const Sharding *given = ports.at[i];
    ports.at[i] = split_to_sharding(scope->mesh, splits.at[i]);
    if (!given || is_in_place(scope->mesh, given)) continue;
    if (mesh_fits(scope->mesh, given)) {
      Sharding *reordered = arena_copy(scope->arena, ports.at[i], sizeof(Sharding));
      reordered->partitions = given->partitions;
      given = reordered;
    }
    shards.at[i] = relocate(scope, shards.at[i], splits.at[i], given, enter);
    ports.at[i] = given;
  }
}

Function *partition(Partitioner *p, const Function *function, Shardings parameters,
                    Shardings results) {
  Arena *arena = p->mesh->arena;
  function = flatten(arena, &p->flattener, function);
  Propagation found = propagate(p->mesh, function, parameters, results);
  Splits ins = chosen_splits(arena, &found.body, function->parameters), outs = {0};
  for (int i = 0; i < results.count; i++) PUSH(arena, &outs, found.results[i].split);
  Scope scope = scope_begin(p, &found.body);
  Nodes arguments = build_parameters(&scope, ins);
  settle_ports(&scope, parameters, ins, arguments, true);
  Nodes shards = partition_body(&scope, arguments, ins, outs);
  settle_ports(&scope, results, outs, shards, false);
  return builder_finish(&scope.builder, shards);
}
