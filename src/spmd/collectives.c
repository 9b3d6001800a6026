#include "spmd/collectives.h"

// Any channel says that a collective runs among partitions, not replicas.
enum { CHANNEL = 1 };

Dtype index_dtype(int64_t size) { return size <= INT32_MAX / 4 ? DTYPE_S32 : DTYPE_S64; }

Node *build_offset(Spmd s, Digits digits, int64_t step, Dtype dtype) {
  Builder *b = s.b;
  if (!digits.count || !step) return build_full_int(b, (Shape){dtype}, 0);
  Node *partition = build(b, (Draft){OP_PARTITION_ID}), *index = NULL;
  MeshAxes axes = digits_to_axes(s.mesh, digits);
  EACH (axis, axes) {
    Node *digit = build_with_int(b, OP_DIVIDE, partition, axis->stride);
    digit = build_with_int(b, OP_REMAINDER, digit, axis->size);
    index = index
                ? build_binary(b, OP_ADD, build_with_int(b, OP_MULTIPLY, index, axis->size), digit)
                : digit;
  }
  return build_with_int(b, OP_MULTIPLY, build_convert(b, index, dtype), step);
}

Node *build_on_first(Spmd s, Node *x, DigitSet set, Node *otherwise) {
  if (!set) return x;
  Node *index = build_offset(s, digits_of_set(set), 1, DTYPE_S32);
  Node *is_first = build_compare_int(s.b, COMPARE_EQ, index, 0);
  return build_select(s.b, is_first, x, build_repeat(s.b, otherwise, x->shape.dims));
}

Node *build_mask(Builder *b, Node *x, int dim, Node *start, int64_t size, Node *fill) {
  Shape line = {start->shape.dtype, INTS(x->shape.dims.at[dim])};
  Node *position =
      build_binary(b, OP_ADD, build_iota(b, line, 0), build_repeat(b, start, line.dims));
  position = build_bitcast(b, position, dtype_of(KIND_UNSIGNED, dtype_bits(line.dtype)));
  Node *inside = build_compare_int(b, COMPARE_LT, position, size);
  return build_select(b, build_broadcast(b, inside, x->shape.dims, INTS(dim)), x,
                      build_repeat(b, fill, x->shape.dims));
}

Nodes starts_along(Builder *b, const Node *x, int dim, Node *start) {
  Nodes starts = LIST_NEW(b->arena, Nodes, node_rank(x));
  Node *zero = build_full_int(b, start->shape, 0);
  for (int i = 0; i < starts.count; i++) starts.at[i] = i == dim ? start : zero;
  return starts;
}

Node *build_dynamic_slice_axis(Builder *b, Node *x, int dim, Node *start, int64_t size) {
  Ints sizes = ints_copy(b->arena, x->shape.dims);
  sizes.at[dim] = size;
  return build_dynamic_slice(b, x, starts_along(b, x, dim, start), sizes);
}

// The groups of partitions that differ only in `digits`, in each of `replica_count` replicas.
static Ints groups_along(const Mesh *mesh, Digits digits, int replica_count) {
  Digits others = digits_of_set(mesh_digits(mesh) & ~digits_set(digits));
  Digits all = digits_join(others, digits);
  int count = mesh->partition_count;
  Ints members = LIST_NEW(mesh->arena, Ints, count * replica_count);
  int64_t listed = 1;
  for (int i = all.count - 1; i >= 0; i--) {
    MeshAxis digit = mesh->digits[all.at[i]];
    for (int64_t k = listed; k < listed * digit.size; k++)
      members.at[k] = members.at[k - listed] + digit.stride;
    listed *= digit.size;
  }
  for (int k = count; k < members.count; k++) members.at[k] = members.at[k - count] + count;
  return members;
}

static Node *build_collective(Spmd s, Op op, Node *x, Digits digits, Attrs attrs, Op combiner) {
  if (!digits.count) return x;
  Arena *arena = s.b->arena;
  bool has_global_ids = op != OP_ALL_TO_ALL;
  Ints groups = groups_along(s.mesh, digits, has_global_ids ? s.mesh->replica_count : 1);
  PUSH(arena, &attrs, (Attr){ATTR_CHANNEL, .integer = CHANNEL});
  PUSH(arena, &attrs, (Attr){ATTR_GROUPS, .ints = groups});
  PUSH(arena, &attrs, (Attr){ATTR_GROUP_SIZE, .integer = digits_size(s.mesh, digits)});
  if (has_global_ids) PUSH(arena, &attrs, (Attr){ATTR_GLOBAL_IDS, .integer = 1});
  Functions regions = {0};
  if (combiner != OP_COUNT) PUSH(arena, &regions, build_combiner(s.b, combiner, x->shape.dtype));
  return build(s.b, (Draft){op, NODES(x), attrs, regions});
}

Node *build_all_reduce(Spmd s, Node *x, Digits digits, Op op) {
  return build_collective(s, OP_ALL_REDUCE, x, digits, (Attrs){0}, op);
}

Node *build_reduce_scatter(Spmd s, Node *x, Digits digits, int dim) {
  return build_collective(s, OP_REDUCE_SCATTER, x, digits, ATTRS({ATTR_AXIS, .integer = dim}),
                          OP_ADD);
}

Node *build_all_gather(Spmd s, Node *x, Digits digits, int dim) {
  return build_collective(s, OP_ALL_GATHER, x, digits, ATTRS({ATTR_AXIS, .integer = dim}),
                          OP_COUNT);
}

Node *build_all_to_all(Spmd s, Node *x, Digits digits, int split_dim, int concat_dim) {
  Attrs axes = ATTRS({ATTR_AXIS, .integer = split_dim}, {ATTR_CONCAT_AXIS, .integer = concat_dim});
  return build_collective(s, OP_ALL_TO_ALL, x, digits, axes, OP_COUNT);
}

static Node *build_among(Builder *b, Op op, Node *x, Ints groups, int64_t group_size) {
  Attrs attrs = ATTRS({ATTR_CHANNEL, .integer = CHANNEL}, {ATTR_GROUPS, .ints = groups},
                      {ATTR_GROUP_SIZE, .integer = group_size});
  return build(b, (Draft){op, NODES(x), attrs});
}

Node *build_permute(Spmd s, Node *x, Ints sources) {
  if (ints_are_identity(sources)) return x;
  Ints pairs = NO_INTS;
  for (int target = 0; target < sources.count; target++) {
    if (sources.at[target] < 0) continue;
    PUSH(s.b->arena, &pairs, sources.at[target]);
    PUSH(s.b->arena, &pairs, target);
  }
  return build_among(s.b, OP_PERMUTE, x, pairs, 2);
}

Node *build_broadcast_of_first(Spmd s, Node *x, Digits digits) {
  if (!digits.count) return x;
  return build_among(s.b, OP_BROADCAST_FROM, x, groups_along(s.mesh, digits, 1),
                     digits_size(s.mesh, digits));
}

Node *build_broadcast_from(Spmd s, Node *x, int64_t source) {
  Ints group = ints_range(s.b->arena, 0, s.mesh->partition_count);
  group.at[source] = 0;
  group.at[0] = source;
  return build_among(s.b, OP_BROADCAST_FROM, x, group, group.count);
}
