#include "spmd/rules.h"

#include <fnmatch.h>

typedef struct {
  Arena *arena;
  const Node *node;
  Factors factors;
  int result, count; // The first result's number, and how many tensors there are.
} Rule;

static Ints dims_of(const Rule *r, int tensor) { return node_tensor(r->node, tensor)->shape.dims; }
static int64_t size_of(const Rule *r, int tensor, int64_t dim) {
  return dims_of(r, tensor).at[dim];
}
static int rank_of(const Rule *r, int tensor) { return dims_of(r, tensor).count; }
static Factor *last_factor(const Rule *r) { return &r->factors.at[r->factors.count - 1]; }

static void add_factor(Rule *r, FactorKind kind, int64_t size) {
  PUSH(r->arena, &r->factors, (Factor){kind, size});
}

static void place(Rule *r, int tensor, int64_t dim) {
  PUSH(r->arena, &last_factor(r)->places, (Place){tensor, (int)dim});
}

// Places the last factor after `major` within a dimension.
static void place_part(Rule *r, int tensor, int64_t dim, int64_t major) {
  bool is_whole = major == 1 && last_factor(r)->size == size_of(r, tensor, dim);
  PUSH(r->arena, &last_factor(r)->places, (Place){tensor, (int)dim, is_whole ? 0 : major});
  last_factor(r)->needs_even_shards |= !is_whole;
}

// A factor for the same dimension of every tensor that has it.
static void add_common(Rule *r, FactorKind kind, int dim) {
  add_factor(r, kind, size_of(r, r->result, dim));
  for (int tensor = 0; tensor < r->count; tensor++)
    if (dim < rank_of(r, tensor)) place(r, tensor, dim);
}

static void add_pair(Rule *r, FactorKind kind, int first, int64_t first_dim, int second,
                     int64_t second_dim) {
  add_factor(r, kind, size_of(r, second, second_dim));
  place(r, first, first_dim);
  place(r, second, second_dim);
}

// The first `count` dimensions are a batch.
static void add_batch(Rule *r, int count) {
  for (int dim = 0; dim < count; dim++) add_common(r, FACTOR_PARALLEL, dim);
}

// Makes the last factor one of windows over the operand's dimension `dim`.
static void slide(Rule *r, int64_t dim, int64_t stride, int64_t low, int64_t extent) {
  Factor *factor = last_factor(r);
  factor->reach = (Reach){size_of(r, 0, dim), stride, low, extent};
  bool is_in_step = stride == 1 && !low && extent == 1 && factor->size == size_of(r, 0, dim);
  factor->kind = is_in_step ? FACTOR_PARALLEL : FACTOR_NEIGHBOURS;
}

// One element of an operand's dimension is read: the shard that has it gives it, the rest zero.
static void add_lookup(Rule *r, int64_t dim) {
  if (dtype_table[r->node->shape.dtype].specials == SPECIALS_SCALE) return;
  add_factor(r, FACTOR_REDUCED, size_of(r, 0, dim));
  place(r, 0, dim);
}

// Element by element, and along an axis

static void rule_elementwise(Rule *r) {
  add_batch(r, (int)min64(rank_of(r, 0), rank_of(r, r->result)));
}

static void rule_along_axes(Rule *r) {
  Ints axes = r->node->op == OP_REVERSE ? node_ints(r->node, ATTR_AXES)
                                        : ints_copy(r->arena, INTS(node_int(r->node, ATTR_AXIS)));
  for (int dim = 0; dim < rank_of(r, 0); dim++)
    add_common(r, ints_contain(axes, dim) ? FACTOR_WHOLE : FACTOR_PARALLEL, dim);
}

static void rule_top_k(Rule *r) { add_batch(r, rank_of(r, 0) - 1); }
static void rule_matrices(Rule *r) { add_batch(r, rank_of(r, 0) - 2); }
static void rule_fft(Rule *r) {
  add_batch(r, rank_of(r, 0) - node_ints(r->node, ATTR_SIZES).count);
}

static void rule_triangular_solve(Rule *r) {
  rule_matrices(r);
  int free = rank_of(r, 1) - (node_int(r->node, ATTR_LEFT_SIDE) ? 1 : 2);
  add_pair(r, FACTOR_PARALLEL, 1, free, r->result, free);
}

// Data movement

static void rule_broadcast(Rule *r) {
  Ints axes = node_ints(r->node, ATTR_AXES);
  for (int dim = 0; dim < rank_of(r, 1); dim++) {
    int from = ints_find(axes, dim);
    add_factor(r, FACTOR_PARALLEL, size_of(r, 1, dim));
    if (from >= 0 && size_of(r, 0, from) == size_of(r, 1, dim)) place(r, 0, from);
    place(r, 1, dim);
  }
}

static void rule_transpose(Rule *r) {
  Ints axes = node_ints(r->node, ATTR_AXES);
  for (int dim = 0; dim < axes.count; dim++) add_pair(r, FACTOR_PARALLEL, 0, axes.at[dim], 1, dim);
}

// How far a walk over one side of a reshape has come.
typedef struct {
  Ints dims;
  int dim;
  int64_t major, total; // The sizes passed within this dimension, and in all.
} Walk;

// What is left of the current dimension, after moving on to one that has anything left; or 1.
static int64_t walk_rest(Walk *w) {
  while (w->dim < w->dims.count && w->major == w->dims.at[w->dim]) {
    w->dim++;
    w->major = 1;
  }
  return w->dim < w->dims.count ? w->dims.at[w->dim] / w->major : 1;
}

static void walk_on(Walk *w, int64_t size) {
  w->major *= size;
  w->total *= size;
}

static void rule_reshape(Rule *r) {
  if (!node_elements(r->node)) return;
  Walk from = {dims_of(r, 0), 0, 1, 1}, to = {dims_of(r, 1), 0, 1, 1};
  while (from.total < node_elements(r->node) || to.total < node_elements(r->node)) {
    int64_t size = gcd64(walk_rest(&from), walk_rest(&to));
    if (from.total != to.total || size == 1) { // The sides are out of step until they meet again.
      Walk *behind = from.total <= to.total ? &from : &to;
      walk_on(behind, walk_rest(behind));
      continue;
    }
    add_factor(r, FACTOR_PARALLEL, size);
    place_part(r, 0, from.dim, from.major);
    place_part(r, 1, to.dim, to.major);
    walk_on(&from, size);
    walk_on(&to, size);
  }
}

static void rule_slice(Rule *r) {
  Ints starts = node_ints(r->node, ATTR_STARTS), strides = node_ints(r->node, ATTR_STRIDES);
  for (int dim = 0; dim < starts.count; dim++) {
    if (size_of(r, 1, dim) == 1 && size_of(r, 0, dim) > 1) {
      add_lookup(r, dim);
      continue;
    }
    add_common(r, FACTOR_WHOLE, dim);
    slide(r, dim, strides.at[dim], -starts.at[dim], 1);
  }
}

static void rule_pad(Rule *r) {
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    add_common(r, FACTOR_WHOLE, dim);
    if (!node_ints(r->node, ATTR_PAD_INTERIOR).at[dim])
      slide(r, dim, 1, node_ints(r->node, ATTR_PAD_LOW).at[dim], 1);
  }
}

// Positions that are known only when running

static void rule_dynamic_slice(Rule *r) {
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    if (size_of(r, 0, dim) == size_of(r, r->result, dim))
      add_common(r, FACTOR_PARALLEL, dim);
    else if (size_of(r, r->result, dim) == 1)
      add_lookup(r, dim);
  }
}

static void rule_update_slice(Rule *r) {
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    int64_t size = size_of(r, 1, dim);
    if (size == size_of(r, 0, dim))
      add_common(r, FACTOR_PARALLEL, dim);
    else
      add_pair(r, size == 1 ? FACTOR_PARALLEL : FACTOR_WHOLE, 0, dim, r->result, dim);
  }
}

// For each dimension of the operand and of the indices, the one of a gather's result or a scatter's
// updates that runs along it, or -1.
typedef struct {
  Ints of_operand, of_indices;
} SliceDims;

static SliceDims slice_dims(const Rule *r, int indices, int slices) {
  Arena *arena = r->arena;
  Ints windows = node_ints(r->node, ATTR_WINDOW_AXES);
  Ints batch = ints_complement(arena, windows, rank_of(r, slices));
  Ints dropped = ints_join(arena, node_ints(r->node, ATTR_COLLAPSED_AXES),
                           node_ints(r->node, ATTR_OPERAND_BATCH));
  SliceDims dims = {LIST_NEW(arena, Ints, rank_of(r, 0)),
                    LIST_NEW(arena, Ints, rank_of(r, indices))};
  for (int dim = 0, next = 0; dim < rank_of(r, 0); dim++)
    dims.of_operand.at[dim] = ints_contain(dropped, dim) ? -1 : windows.at[next++];
  for (int dim = 0, next = 0; dim < rank_of(r, indices); dim++)
    dims.of_indices.at[dim] =
        dim == node_int(r->node, ATTR_INDEX_VECTOR_AXIS) ? -1 : batch.at[next++];
  return dims;
}

// The operand's dimension that is a batch along with the indices' `dim`, or -1.
static int64_t batched_with(const Rule *r, int dim) {
  int position = ints_find(node_ints(r->node, ATTR_INDICES_BATCH), dim);
  return position < 0 ? -1 : node_ints(r->node, ATTR_OPERAND_BATCH).at[position];
}

static void rule_gather(Rule *r) {
  SliceDims along = slice_dims(r, 1, 2);
  for (int dim = 0; dim < rank_of(r, 1); dim++) {
    if (along.of_indices.at[dim] < 0) continue;
    add_factor(r, FACTOR_PARALLEL, size_of(r, 1, dim));
    if (batched_with(r, dim) >= 0) place(r, 0, batched_with(r, dim));
    place(r, 1, dim);
    place(r, 2, along.of_indices.at[dim]);
  }
  Ints sizes = node_ints(r->node, ATTR_SIZES);
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    bool is_indexed = ints_contain(node_ints(r->node, ATTR_INDEX_MAP), dim);
    if (is_indexed && sizes.at[dim] == 1)
      add_lookup(r, dim);
    else if (along.of_operand.at[dim] >= 0 && sizes.at[dim] == size_of(r, 0, dim))
      add_pair(r, FACTOR_PARALLEL, 0, dim, 2, along.of_operand.at[dim]);
  }
}

// Any of the three dimensions may be -1.
static void add_scattered(Rule *r, FactorKind kind, int64_t of_operand, int64_t of_indices,
                          int64_t of_updates) {
  int count = r->node->results.count;
  add_factor(r, kind, of_operand < 0 ? size_of(r, count, of_indices) : size_of(r, 0, of_operand));
  for (int tensor = 0; tensor < r->count; tensor++) {
    bool is_update = tensor > count && tensor < r->result;
    int64_t dim = tensor == count ? of_indices : is_update ? of_updates : of_operand;
    if (dim >= 0) place(r, tensor, dim);
  }
}

static void rule_scatter(Rule *r) {
  int indices = r->node->results.count, updates = indices + 1;
  SliceDims along = slice_dims(r, indices, updates);
  bool commutes = function_monoid(r->node->regions.at[0]) != OP_COUNT;
  for (int dim = 0; dim < rank_of(r, indices); dim++) {
    int64_t batch = batched_with(r, dim);
    FactorKind kind = batch >= 0 ? FACTOR_PARALLEL : commutes ? FACTOR_REDUCED : FACTOR_WHOLE;
    if (along.of_indices.at[dim] >= 0) add_scattered(r, kind, batch, dim, along.of_indices.at[dim]);
  }
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    if (ints_contain(node_ints(r->node, ATTR_OPERAND_BATCH), dim)) continue;
    int64_t window = along.of_operand.at[dim], size = window < 0 ? 1 : size_of(r, updates, window);
    if (ints_contain(node_ints(r->node, ATTR_INDEX_MAP), dim))
      add_scattered(r, size == 1 ? FACTOR_PARALLEL : FACTOR_WHOLE, dim, -1, -1);
    else if (window >= 0 && size == size_of(r, 0, dim))
      add_scattered(r, FACTOR_PARALLEL, dim, -1, window);
    else
      add_scattered(r, FACTOR_WHOLE, dim, -1, -1);
  }
}

// Reductions and contractions

static void rule_reduce(Rule *r) {
  if (node_int(r->node, ATTR_BLOCK)) return;
  int count = r->node->results.count;
  for (int dim = 0, kept = 0; dim < rank_of(r, 0); dim++) {
    bool is_reduced = ints_contain(node_ints(r->node, ATTR_AXES), dim);
    add_factor(r, is_reduced ? FACTOR_REDUCED : FACTOR_PARALLEL, size_of(r, 0, dim));
    for (int i = 0; i < count; i++) place(r, i, dim);
    for (int i = 0; i < count && !is_reduced; i++) place(r, r->result + i, kept);
    kept += !is_reduced;
  }
}

// Makes the last factor that of the op's window dimension `index`, which has `size` elements.
static void slide_window(Rule *r, int64_t dim, int index, int64_t size) {
  const Node *node = r->node;
  Ints base = node_ints(node, ATTR_BASE_DILATIONS), apart = node_ints(node, ATTR_WINDOW_DILATIONS);
  if (!size || (base.count && base.at[index] != 1)) return;
  slide(r, dim, node_ints(node, ATTR_STRIDES).at[index], node_ints(node, ATTR_PAD_LOW).at[index],
        (size - 1) * (apart.count ? apart.at[index] : 1) + 1);
}

static void rule_window(Rule *r) {
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    add_common(r, FACTOR_WHOLE, dim);
    slide_window(r, dim, dim, node_ints(r->node, ATTR_SIZES).at[dim]);
    if (r->node->op != OP_SELECT_AND_SCATTER) continue;
    if (last_factor(r)->kind == FACTOR_NEIGHBOURS || size_of(r, 1, dim) != size_of(r, 0, dim))
      last_factor(r)->kind = FACTOR_WHOLE;
  }
}

// Partial sums are rounded to the result's type, which a narrow float would not bear.
static FactorKind contracted_kind(const Rule *r) {
  Dtype dtype = r->node->shape.dtype;
  return dtype_is_float(dtype) && dtype_bits(dtype) < 16 ? FACTOR_WHOLE : FACTOR_REDUCED;
}

// A ragged dot needs whole the dimensions that its group sizes speak of.
static FactorKind unless_grouped(const Rule *r, int64_t lhs_dim, FactorKind kind) {
  if (r->node->op != OP_RAGGED_DOT) return kind;
  bool is_ragged = ints_contain(node_ints(r->node, ATTR_LHS_RAGGED), lhs_dim);
  return is_ragged || rank_of(r, 2) > 1 ? FACTOR_WHOLE : kind;
}

static void rule_dot(Rule *r) {
  const Node *node = r->node;
  Ints batch[] = {node_ints(node, ATTR_LHS_BATCH), node_ints(node, ATTR_RHS_BATCH)};
  Ints summed[] = {node_ints(node, ATTR_LHS_CONTRACTING), node_ints(node, ATTR_RHS_CONTRACTING)};
  Ints ragged = node_ints(node, ATTR_LHS_RAGGED), groups = node_ints(node, ATTR_RHS_GROUP);
  int next =
      ragged.count && ints_contain(summed[0], ragged.at[0]); // The result lists groups first.
  for (int i = 0; i < batch[0].count; i++) {
    add_pair(r, unless_grouped(r, batch[0].at[i], FACTOR_PARALLEL), 0, batch[0].at[i], 1,
             batch[1].at[i]);
    place(r, r->result, next++);
  }
  for (int dim = 0; dim < rank_of(r, 0); dim++)
    if (!ints_contain(batch[0], dim) && !ints_contain(summed[0], dim))
      add_pair(r, unless_grouped(r, dim, FACTOR_PARALLEL), 0, dim, r->result, next++);
  for (int dim = 0; dim < rank_of(r, 1); dim++)
    if (!ints_contain(batch[1], dim) && !ints_contain(summed[1], dim) && !ints_contain(groups, dim))
      add_pair(r, FACTOR_PARALLEL, 1, dim, r->result, next++);
  for (int i = 0; i < summed[0].count; i++)
    add_pair(r, unless_grouped(r, summed[0].at[i], contracted_kind(r)), 0, summed[0].at[i], 1,
             summed[1].at[i]);
}

static void rule_convolution(Rule *r) {
  const Node *node = r->node;
  if (!node_elements(node)) return;
  const int64_t *in = node_ints(node, ATTR_INPUT_AXES).at;
  const int64_t *kernel = node_ints(node, ATTR_KERNEL_AXES).at;
  const int64_t *out = node_ints(node, ATTR_OUTPUT_AXES).at;
  int64_t batch_groups = node_int(node, ATTR_BATCH_GROUPS);
  int64_t feature_groups = node_int(node, ATTR_FEATURE_GROUPS);
  int64_t groups = batch_groups * feature_groups;
  if (groups > 1) {
    add_factor(r, FACTOR_PARALLEL, groups);
    last_factor(r)->needs_even_shards = true;
    place_part(r, 0, in[feature_groups > 1], 1);
    place_part(r, 1, kernel[0], 1);
    place_part(r, 2, out[1], 1);
  } else {
    add_pair(r, FACTOR_PARALLEL, 1, kernel[0], 2, out[1]);
  }
  if (batch_groups == 1) add_pair(r, FACTOR_PARALLEL, 0, in[0], 2, out[0]);
  if (feature_groups == 1) add_pair(r, contracted_kind(r), 0, in[1], 1, kernel[1]);
  for (int i = 2; i < rank_of(r, 0); i++) {
    add_pair(r, FACTOR_WHOLE, 0, in[i], 2, out[i]);
    slide_window(r, in[i], i - 2, size_of(r, 1, kernel[i]));
  }
}

// The rest

// The manual axes are the major part of a dimension of the global array.
static void rule_manual(Rule *r) {
  int local = r->node->op == OP_TO_LOCAL;
  for (int dim = 0; dim < rank_of(r, 0); dim++) {
    int64_t size = size_of(r, local, dim);
    if (!size) continue;
    add_factor(r, FACTOR_PARALLEL, size);
    for (int tensor = 0; tensor < 2; tensor++)
      place_part(r, tensor, dim, size_of(r, tensor, dim) / size);
  }
}

// A program's own collectives run along manual axes, so the other axes may split their operands.
static void rule_collective(Rule *r) {
  const Node *node = r->node;
  if (node->operands.count != node->results.count) return;
  bool has_axis = op_attr(node->op, ATTR_AXIS), has_two = op_attr(node->op, ATTR_CONCAT_AXIS);
  for (int i = 0; i < r->result; i++)
    for (int dim = 0; dim < rank_of(r, i); dim++)
      if (!(has_axis && dim == node_int(node, ATTR_AXIS)) &&
          !(has_two && dim == node_int(node, ATTR_CONCAT_AXIS)))
        add_pair(r, FACTOR_PARALLEL, i, dim, r->result + i, dim);
}

static bool has_common_batch(const Rule *r, int count) {
  for (int tensor = 0; tensor < r->count; tensor++)
    if (rank_of(r, tensor) < count ||
        !ints_equal((Ints){dims_of(r, tensor).at, count}, (Ints){dims_of(r, 0).at, count}))
      return false;
  return true;
}

static void rule_custom_call(Rule *r) {
  // Each works on the last few dimensions of its first operand, and the others are a batch.
  static const struct {
    const char *target;
    int own_dims;
  } batched[] = {
      {"annotate_device_placement", 0},
      {"LayoutConstraint", 0},
      {"MoveToDevice", 0},
      {"MoveToHost", 0},
      {"TopK", 1},
      {"Eigh", 2},
      {"LuDecomposition", 2},
      {"ProductOfElementaryHouseholderReflectors", 2},
      {"Qr", 2},
      {"lapack_*", 2},
  };
  for (int i = 0; i < COUNT_OF(batched); i++) {
    int count = rank_of(r, 0) - batched[i].own_dims;
    if (!fnmatch(batched[i].target, node_bytes(r->node, ATTR_NAME).at, 0) && count > 0 &&
        has_common_batch(r, count))
      add_batch(r, count);
  }
}

static void (*const rules[OP_COUNT])(Rule *r) = {
    [OP_MAP] = rule_elementwise,
    [OP_CONSTRAIN] = rule_elementwise,
    [OP_REVERSE] = rule_along_axes,
    [OP_CONCATENATE] = rule_along_axes,
    [OP_SCAN] = rule_along_axes,
    [OP_SORT] = rule_along_axes,
    [OP_TOP_K] = rule_top_k,
    [OP_FFT] = rule_fft,
    [OP_CHOLESKY] = rule_matrices,
    [OP_TRIANGULAR_SOLVE] = rule_triangular_solve,
    [OP_BROADCAST] = rule_broadcast,
    [OP_TRANSPOSE] = rule_transpose,
    [OP_RESHAPE] = rule_reshape,
    [OP_SLICE] = rule_slice,
    [OP_PAD] = rule_pad,
    [OP_DYNAMIC_SLICE] = rule_dynamic_slice,
    [OP_UPDATE_SLICE] = rule_update_slice,
    [OP_GATHER] = rule_gather,
    [OP_SCATTER] = rule_scatter,
    [OP_REDUCE] = rule_reduce,
    [OP_REDUCE_WINDOW] = rule_window,
    [OP_SELECT_AND_SCATTER] = rule_window,
    [OP_DOT] = rule_dot,
    [OP_RAGGED_DOT] = rule_dot,
    [OP_CONVOLUTION] = rule_convolution,
    [OP_TO_LOCAL] = rule_manual,
    [OP_TO_GLOBAL] = rule_manual,
    [OP_ALL_REDUCE] = rule_collective,
    [OP_ALL_GATHER] = rule_collective,
    [OP_REDUCE_SCATTER] = rule_collective,
    [OP_ALL_TO_ALL] = rule_collective,
    [OP_PERMUTE] = rule_collective,
    [OP_BROADCAST_FROM] = rule_collective,
    [OP_CUSTOM_CALL] = rule_custom_call,
};

Factors rule_of(Arena *arena, const Node *node) {
  Rule r = {arena, node, {0}, node->operands.count, node->operands.count + node->results.count};
  void (*rule)(Rule *) = op_has(node->op, TRAIT_ELEMENTWISE) ? rule_elementwise : rules[node->op];
  if (rule && node->operands.count && node->results.count) rule(&r);
  return r.factors;
}

Factors rule_of_equals(Arena *arena, Ints dims, int count) {
  Rule r = {arena};
  for (int dim = 0; dim < dims.count; dim++) {
    add_factor(&r, FACTOR_PARALLEL, dims.at[dim]);
    for (int tensor = 0; tensor < count; tensor++) place(&r, tensor, dim);
  }
  return r.factors;
}

Projection project(const Mesh *mesh, const Factor *factor, const Place *place, Split split) {
  Digits all = split.dims[place->dim];
  if (!place->major) return (Projection){all, true};
  int begin = 0;
  int64_t passed = 1;
  while (begin < all.count && passed < place->major) passed *= digit_size(mesh, all.at[begin++]);
  if (passed != place->major) return (Projection){0};
  int end = begin;
  for (int64_t rest = factor->size; end < all.count && rest % digit_size(mesh, all.at[end]) == 0;)
    rest /= digit_size(mesh, all.at[end++]);
  return (Projection){digits_range(all, begin, end), end == all.count};
}
