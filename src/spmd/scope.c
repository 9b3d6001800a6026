#include "spmd/scope.h"

#include "spmd/reshard.h"

// Bounds the search for the cheapest version of a value.
enum { MOST_VERSIONS = 16 };

Scope scope_begin(Partitioner *partitioner, const Body *body) {
  Arena *arena = partitioner->mesh->arena;
  int count = body->function->nodes.count;
  Scope scope = {partitioner, arena, partitioner->mesh, body,
                 builder_begin(arena, body->function->name)};
  scope.versions = NEW(arena, Versions, count);
  scope.takes_terms = NEW(arena, bool, count);
  return scope;
}

static Node *generate_iota(Scope *scope, const Node *node, Shape shard, Split split) {
  Builder *b = &scope->builder;
  int64_t axis = node_int(node, ATTR_AXIS), size = shard.dims.at[axis];
  if (!split.dims[axis].count) return build_iota(b, shard, axis);
  Shape positions = {index_dtype(node->shape.dims.at[axis]), shard.dims};
  Node *start = build_offset(spmd_of(scope), split.dims[axis], size, positions.dtype);
  Node *sum =
      build_binary(b, OP_ADD, build_iota(b, positions, axis), build_repeat(b, start, shard.dims));
  return build_convert(b, sum, shard.dtype);
}

static Node *generate_broadcast(Scope *scope, const Node *node, Shape shard, Split split) {
  const Node *operand = node_operand(node, 0);
  Ints axes = node_ints(node, ATTR_AXES);
  Split own = split_new(scope->arena, axes.count);
  for (int i = 0; i < axes.count; i++)
    if (operand->shape.dims.at[i] != 1) own.dims[i] = split.dims[axes.at[i]];
  return build_broadcast(&scope->builder, scope_get(scope, operand, own), shard.dims, axes);
}

static Version generate(Scope *scope, const Node *node, Split split) {
  if (node->op == OP_CONSTANT)
    return (Version){build_like(&scope->builder, node, (Nodes){0}, (Functions){0}).at[0],
                     value_of(scope, node)->split};
  split.unreduced = 0;
  Shape shard = split_shape(scope->mesh, split, node->shape);
  return (Version){node->op == OP_IOTA ? generate_iota(scope, node, shard, split)
                                       : generate_broadcast(scope, node, shard, split),
                   split};
}

static Version cheapest_version(const Scope *scope, const Node *node, Split split) {
  Versions versions = scope->versions[node->id];
  Version best = versions.at[0];
  double lowest =
      versions.count > 1 ? reshard_cost(scope->mesh, node->shape, best.split, split) : 0;
  for (int i = 1; i < versions.count; i++) {
    double cost = reshard_cost(scope->mesh, node->shape, versions.at[i].split, split);
    if (cost >= lowest) continue;
    best = versions.at[i];
    lowest = cost;
  }
  return best;
}

Node *scope_get(Scope *scope, const Node *node, Split split) {
  Versions *versions = &scope->versions[node->id];
  EACH (version, *versions)
    if (split_equal(version->split, split)) return version->node;
  Version from = value_of(scope, node)->is_generated ? generate(scope, node, split)
                                                     : cheapest_version(scope, node, split);
  Node *x = build_reshard(spmd_of(scope), from.node, node->shape, from.split, split);
  if (versions->count < MOST_VERSIONS) PUSH(scope->arena, versions, (Version){x, split});
  return x;
}

Nodes scope_get_all(Scope *scope, Nodes nodes, const Split *splits) {
  Nodes shards = LIST_NEW(scope->arena, Nodes, nodes.count);
  for (int i = 0; i < nodes.count; i++) shards.at[i] = scope_get(scope, nodes.at[i], splits[i]);
  return shards;
}

void scope_define(Scope *scope, const Node *node, Node *x, Split split) {
  const Value *value = value_of(scope, node);
  bool can_wait = value->uses == 1 && scope->takes_terms[node->id];
  if (!can_wait && split.unreduced & ~value->split.unreduced) {
    x = build_reshard(spmd_of(scope), x, node->shape, split, value->split);
    split = value->split;
  }
  PUSH(scope->arena, &scope->versions[node->id], (Version){x, split});
}

void scope_define_all(Scope *scope, Nodes nodes, Nodes shards, const Split *splits) {
  for (int i = 0; i < nodes.count; i++) scope_define(scope, nodes.at[i], shards.at[i], splits[i]);
}
