// Most ops are the same op on smaller shapes. The others have sizes in their attributes, positions
// in their operands, or padding that must not reach a result.
#include "spmd/local_ops.h"

#include "spmd/halo.h"

typedef struct {
  Spmd s;
  Builder *b;
  const Node *node;
  Nodes operands;
  Strategy *strategy;
  Shapes shapes; // Of the results' shards.
} Site;

static Digits digits_of(const Site *site, int tensor, int64_t dim) {
  return site->strategy->splits[tensor].dims[dim];
}

static int64_t whole_size(const Site *site, int tensor, int64_t dim) {
  return node_tensor(site->node, tensor)->shape.dims.at[dim];
}

static bool is_reduced(const Site *site, int tensor, int64_t dim) {
  return digits_set(digits_of(site, tensor, dim)) & site->strategy->reduced;
}

static Node *shard_start(const Site *site, int tensor, int64_t dim, Dtype dtype) {
  return build_offset(site->s, digits_of(site, tensor, dim),
                      site->operands.at[tensor]->shape.dims.at[dim], dtype);
}

static Nodes emit_with(const Site *site, Attrs changes) {
  return build_variant(site->b, site->node, site->operands, changes, site->shapes);
}

static Nodes emit_plain(Site *site) { return emit_with(site, (Attrs){0}); }

static Node *zero_like(const Site *site, int tensor) {
  return build_full_int(site->b, (Shape){site->operands.at[tensor]->shape.dtype}, 0);
}

// Sets the padding of an operand's reduced dimensions to `fill`.
static void mask_reduced(Site *site, int tensor, Node *fill) {
  Node **x = &site->operands.at[tensor];
  for (int dim = 0; dim < node_rank(*x); dim++) {
    int64_t size = whole_size(site, tensor, dim);
    if (!is_reduced(site, tensor, dim) ||
        size % digits_size(site->s.mesh, digits_of(site, tensor, dim)) == 0)
      continue;
    *x =
        build_mask(site->b, *x, dim, shard_start(site, tensor, dim, index_dtype(size)), size, fill);
  }
}

// Windows

// Gives an operand its neighbours' edges, so that the op needs no padding along split dimensions.
static void exchange_halos(Site *site, int tensor, Node *fill) {
  const Strategy *strategy = site->strategy;
  for (int i = 0; i < strategy->rule.count; i++) {
    const Factor *factor = &strategy->rule.at[i];
    if (factor->kind != FACTOR_NEIGHBOURS || !strategy->digits[i].count) continue;
    site->operands.at[tensor] =
        build_halo(site->s, site->operands.at[tensor], factor->places.at[0].dim, factor,
                   strategy->digits[i], fill);
  }
}

// The op's padding `key`, without that of split dimensions. Its entries are for the last of `dims`.
static Attr local_padding(const Site *site, AttrKey key, Ints dims) {
  Ints padding = ints_copy(site->b->arena, node_ints(site->node, key));
  for (int i = 0; i < padding.count; i++)
    if (digits_of(site, 0, dims.at[dims.count - padding.count + i]).count) padding.at[i] = 0;
  return (Attr){key, .ints = padding};
}

// For pad and reduce_window, whose operands are arrays and then the values that pad them.
static Nodes emit_padded(Site *site) {
  int count = site->shapes.count;
  for (int i = 0; i < count; i++) exchange_halos(site, i, site->operands.at[count + i]);
  Ints dims = ints_range(site->b->arena, 0, node_rank(site->operands.at[0]));
  return emit_with(site, ATTRS(local_padding(site, ATTR_PAD_LOW, dims),
                               local_padding(site, ATTR_PAD_HIGH, dims)));
}

// Contractions

static Nodes emit_dot(Site *site) {
  for (int i = 0; i < 2; i++) mask_reduced(site, i, zero_like(site, i));
  return emit_plain(site);
}

static Attr local_groups(const Site *site, AttrKey key, int64_t dim) {
  int64_t groups = node_int(site->node, key);
  if (groups > 1) groups /= digits_size(site->s.mesh, digits_of(site, 0, dim));
  return (Attr){key, .integer = groups};
}

static Nodes emit_convolution(Site *site) {
  for (int i = 0; i < 2; i++) mask_reduced(site, i, zero_like(site, i));
  exchange_halos(site, 0, zero_like(site, 0));
  Ints dims = node_ints(site->node, ATTR_INPUT_AXES);
  return emit_with(site, ATTRS(local_padding(site, ATTR_PAD_LOW, dims),
                               local_padding(site, ATTR_PAD_HIGH, dims),
                               local_groups(site, ATTR_BATCH_GROUPS, dims.at[0]),
                               local_groups(site, ATTR_FEATURE_GROUPS, dims.at[1])));
}

// Reductions

static void mark_combined(const Site *site) {
  for (int i = 0; i < site->shapes.count; i++)
    site->strategy->splits[site->operands.count + i].unreduced &= ~site->strategy->reduced;
}

// Combines `values` into `start` with a monoid. Only one shard may count `start`. A sum is left
// for whoever uses it to finish.
static Nodes emit_monoid(Site *site, Op op, int values, int start, Attrs changes) {
  const Split *splits = site->strategy->splits;
  Node *identity = build_identity(site->b, op, site->node->shape.dtype);
  mask_reduced(site, values, identity);
  DigitSet copies = splits[site->operands.count].unreduced;
  const void *splat = node_splat(site->operands.at[start]);
  Dtype dtype = identity->shape.dtype;
  bool is_harmless =
      op == OP_MAXIMUM || op == OP_MINIMUM || op == OP_AND || op == OP_OR ||
      (op == OP_ADD && splat && !dtype_is_complex(dtype) && element_to_double(dtype, splat) == 0);
  if (!is_harmless)
    site->operands.at[start] = build_on_first(site->s, site->operands.at[start], copies, identity);
  Nodes results = emit_with(site, changes);
  if (op == OP_ADD) return results;
  mark_combined(site);
  return nodes_of_one(site->b->arena, build_all_reduce(site->s, results.at[0],
                                                       digits_of_set(site->strategy->reduced), op));
}

// With a function of the program's own, the shards' results are gathered and reduced again.
static Nodes emit_reduce(Site *site) {
  Op monoid = function_monoid(site->node->regions.at[0]);
  if (monoid != OP_COUNT) return emit_monoid(site, monoid, 0, 1, (Attrs){0});
  int count = site->shapes.count;
  for (int i = 0; i < count; i++) mask_reduced(site, i, site->operands.at[count + i]);
  Nodes results = emit_plain(site);
  if (!site->strategy->reduced) return results;
  Digits order = {0};
  for (int dim = 0; dim < node_rank(site->operands.at[0]); dim++)
    if (is_reduced(site, 0, dim)) order = digits_join(order, digits_of(site, 0, dim));
  for (int i = 0; i < count; i++) {
    Ints dims = ints_join(site->b->arena, INTS(1), site->shapes.at[i].dims);
    site->operands.at[i] =
        build_all_gather(site->s, build_reshape(site->b, results.at[i], dims), order, 0);
  }
  mark_combined(site);
  return emit_with(site, ATTRS({ATTR_AXES, .ints = INTS(0)}));
}

// Positions

// `indices` in a signed type in which a shard's start can be taken from them.
static Node *widen(Builder *b, Node *indices, int64_t size) {
  Dtype dtype = indices->shape.dtype;
  if (dtype == DTYPE_U64) indices = build_with_int(b, OP_MINIMUM, indices, INT64_MAX);
  bool is_narrow = dtype == DTYPE_S32 || dtype_bits(dtype) < 32;
  return build_convert(b, indices, is_narrow ? index_dtype(size) : DTYPE_S64);
}

static Node *from_shard_start(const Site *site, Node *indices, int64_t dim) {
  Node *start = shard_start(site, 0, dim, indices->shape.dtype);
  return build_binary(site->b, OP_SUBTRACT, indices,
                      build_repeat(site->b, start, indices->shape.dims));
}

static Node *build_clamp(Builder *b, Node *x, int64_t end) {
  x = build_with_int(b, OP_MAXIMUM, x, 0);
  return build_with_int(b, OP_MINIMUM, x, end - 1);
}

// Turns widened positions of single elements along the first operand's `dim` into positions within
// the shard, and narrows `*inside` (which may be NULL) to those that are in it.
static Node *localise(const Site *site, Node *indices, int64_t dim, Node **inside) {
  Builder *b = site->b;
  Node *local = from_shard_start(site, build_clamp(b, indices, whole_size(site, 0, dim)), dim);
  Node *clamped = build_clamp(b, local, site->operands.at[0]->shape.dims.at[dim]);
  Node *is_own = build_compare(b, COMPARE_EQ, local, clamped);
  *inside = *inside ? build_binary(b, OP_AND, *inside, is_own) : is_own;
  return clamped;
}

// A term of a sum that is exactly the one `x` that was found. `inside` may be NULL.
static Nodes found_or_zero(const Site *site, Node *inside, Node *x) {
  if (!inside) return nodes_of_one(site->b->arena, x);
  Node *zero =
      build_repeat(site->b, build_identity(site->b, OP_ADD, x->shape.dtype), x->shape.dims);
  return nodes_of_one(site->b->arena, build_select(site->b, inside, x, zero));
}

static Nodes emit_slice(Site *site) {
  Builder *b = site->b;
  exchange_halos(site, 0, NULL);
  Ints starts = ints_copy(b->arena, node_ints(site->node, ATTR_STARTS));
  Ints limits = ints_copy(b->arena, node_ints(site->node, ATTR_LIMITS));
  Node *x = site->operands.at[0], *inside = NULL;
  for (int dim = 0; dim < starts.count; dim++) {
    if (!digits_of(site, 0, dim).count) continue;
    if (is_reduced(site, 0, dim)) {
      Shape scalar = {index_dtype(whole_size(site, 0, dim))};
      Node *start = localise(site, build_full_int(b, scalar, starts.at[dim]), dim, &inside);
      x = build_dynamic_slice_axis(b, x, dim, start, 1);
    }
    starts.at[dim] = 0;
    limits.at[dim] = x->shape.dims.at[dim];
  }
  return found_or_zero(site, inside,
                       build_slice(b, x, starts, limits, node_ints(site->node, ATTR_STRIDES)));
}

// Localises the starts of a dynamic slice or update of `sizes`, where it is one element of a split
// dimension. Returns whether it lies in this shard, or NULL if it always does.
static Node *localise_starts(const Site *site, Nodes starts, Ints sizes) {
  Node *inside = NULL;
  for (int dim = 0; dim < starts.count; dim++) {
    int64_t size = whole_size(site, 0, dim);
    if (digits_of(site, 0, dim).count && sizes.at[dim] < size)
      starts.at[dim] = localise(site, widen(site->b, starts.at[dim], size), dim, &inside);
  }
  return inside;
}

static Nodes emit_dynamic_slice(Site *site) {
  Nodes starts = nodes_range(site->operands, 1, site->operands.count);
  Node *inside = localise_starts(site, starts, site->node->shape.dims);
  return found_or_zero(
      site, inside,
      build_dynamic_slice(site->b, site->operands.at[0], starts, site->shapes.at[0].dims));
}

static Nodes emit_update_slice(Site *site) {
  Nodes starts = nodes_range(site->operands, 2, site->operands.count);
  Node *x = site->operands.at[0], *update = site->operands.at[1];
  Node *inside = localise_starts(site, starts, node_operand(site->node, 1)->shape.dims);
  if (inside)
    update = build_select(site->b, inside, update,
                          build_dynamic_slice(site->b, x, starts, update->shape.dims));
  return nodes_of_one(site->b->arena, build_update_slice(site->b, x, update, starts));
}

// The indices of a gather or a scatter, widened, as one array for each entry of the index map.
// Empty if no split dimension is one that they pick single elements from.
static Nodes index_columns(const Site *site, int tensor, Ints picked) {
  Nodes columns = {0};
  if (!picked.count) return columns;
  int64_t axis = node_int(site->node, ATTR_INDEX_VECTOR_AXIS);
  Node *indices =
      widen(site->b, site->operands.at[tensor], node_elements(node_operand(site->node, 0)));
  if (axis == node_rank(indices)) return nodes_of_one(site->b->arena, indices);
  for (int i = 0; i < indices->shape.dims.at[axis]; i++)
    PUSH(site->b->arena, &columns, build_slice_axis(site->b, indices, axis, i, i + 1));
  return columns;
}

// The entries of the index map whose dimension is split, but not into windows.
static Ints picked_entries(const Site *site, DigitSet among) {
  Ints map = node_ints(site->node, ATTR_INDEX_MAP), entries = NO_INTS;
  for (int i = 0; i < map.count; i++)
    if (digits_set(digits_of(site, 0, map.at[i])) & among) PUSH(site->b->arena, &entries, i);
  return entries;
}

static Nodes emit_gather(Site *site) {
  Builder *b = site->b;
  Ints map = node_ints(site->node, ATTR_INDEX_MAP), dims = site->shapes.at[0].dims;
  int64_t axis = node_int(site->node, ATTR_INDEX_VECTOR_AXIS);
  Ints picked = picked_entries(site, site->strategy->reduced);
  Nodes columns = index_columns(site, 1, picked);
  Node *inside = NULL;
  EACH (i, picked) columns.at[*i] = localise(site, columns.at[*i], map.at[*i], &inside);
  if (inside) {
    site->operands.at[1] = build_concatenate(b, columns, axis);
    Ints batch = ints_complement(b->arena, node_ints(site->node, ATTR_WINDOW_AXES), dims.count);
    inside =
        build_broadcast(b, build_reshape(b, inside, ints_pick(b->arena, dims, batch)), dims, batch);
  }
  Ints sizes = ints_copy(b->arena, node_ints(site->node, ATTR_SIZES));
  for (int dim = 0; dim < sizes.count; dim++)
    sizes.at[dim] = min64(sizes.at[dim], site->operands.at[0]->shape.dims.at[dim]);
  Attrs changes = ATTRS({ATTR_SIZES, .ints = sizes}, {ATTR_SORTED_INDICES});
  return found_or_zero(site, inside, emit_with(site, changes).at[0]);
}

// An update for another shard falls out of bounds, and is dropped.
static Nodes emit_scatter(Site *site) {
  int indices = site->shapes.count;
  Ints map = node_ints(site->node, ATTR_INDEX_MAP), picked = picked_entries(site, ~(DigitSet)0);
  Nodes columns = index_columns(site, indices, picked);
  EACH (i, picked) columns.at[*i] = from_shard_start(site, columns.at[*i], map.at[*i]);
  if (columns.count)
    site->operands.at[indices] =
        build_concatenate(site->b, columns, node_int(site->node, ATTR_INDEX_VECTOR_AXIS));
  Attrs changes = ATTRS({ATTR_SORTED_INDICES}, {ATTR_UNIQUE_INDICES});
  if (!site->strategy->reduced) return emit_with(site, changes);
  return emit_monoid(site, function_monoid(site->node->regions.at[0]), 2, 0, changes);
}

static Nodes (*const emitters[OP_COUNT])(Site *site) = {
    [OP_PAD] = emit_padded,
    [OP_REDUCE_WINDOW] = emit_padded,
    [OP_DOT] = emit_dot,
    [OP_RAGGED_DOT] = emit_dot,
    [OP_CONVOLUTION] = emit_convolution,
    [OP_REDUCE] = emit_reduce,
    [OP_SLICE] = emit_slice,
    [OP_DYNAMIC_SLICE] = emit_dynamic_slice,
    [OP_UPDATE_SLICE] = emit_update_slice,
    [OP_GATHER] = emit_gather,
    [OP_SCATTER] = emit_scatter,
};

Nodes build_local_op(Spmd s, const Node *node, Nodes operands, Strategy *strategy) {
  Site site = {s, s.b, node, operands, strategy, nodes_shapes(s.b->arena, node->results)};
  for (int i = 0; i < site.shapes.count; i++)
    site.shapes.at[i] =
        split_shape(s.mesh, strategy->splits[operands.count + i], site.shapes.at[i]);
  return emitters[node->op] ? emitters[node->op](&site) : emit_plain(&site);
}
