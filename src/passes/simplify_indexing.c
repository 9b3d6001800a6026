// Gathers and scatters of one slice become dynamic slices and updates, and those become static
// where their indices are constant.
#include "passes/rules.h"

// The clamped start of a slice that has `room` to move, or -1 if it is not known.
static int64_t known_start(const Node *index, int64_t room) {
  if (!room) return 0;
  const void *element = node_splat(index);
  if (!element) return -1;
  int64_t start = element_to_int(index->shape.dtype, element);
  if (start < 0) return index->shape.dtype == DTYPE_U64 ? room : 0;
  return min64(start, room);
}

static Node *simplify_dynamic_slice(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  Ints starts = LIST_NEW(b->arena, Ints, node_rank(x));
  Ints limits = ints_copy(b->arena, draft->shape.dims);
  for (int i = 0; i < starts.count; i++) {
    starts.at[i] = known_start(node_operand(draft, 1 + i), x->shape.dims.at[i] - limits.at[i]);
    if (starts.at[i] < 0) return NULL;
    limits.at[i] += starts.at[i];
  }
  return build_slice(b, x, starts, limits, NO_INTS);
}

static bool has_one_index_vector(const Node *draft) {
  return node_elements(node_operand(draft, 1)) == node_ints(draft, ATTR_INDEX_MAP).count;
}

// The entries of the one index vector, as a scalar for each axis of the operand.
static Nodes build_starts(Builder *b, const Node *draft) {
  Ints map = node_ints(draft, ATTR_INDEX_MAP);
  Node *vector = build_reshape(b, node_operand(draft, 1), INTS(map.count));
  Nodes starts = LIST_NEW(b->arena, Nodes, node_rank(node_operand(draft, 0)));
  for (int axis = 0; axis < starts.count; axis++) {
    int entry = ints_find(map, axis);
    starts.at[axis] =
        entry < 0 ? build_full_int(b, (Shape){vector->shape.dtype}, 0)
                  : build_reshape(b, build_slice_axis(b, vector, 0, entry, entry + 1), NO_INTS);
  }
  return starts;
}

static Node *simplify_gather(Builder *b, const Node *draft) {
  if (!has_one_index_vector(draft)) return NULL;
  Node *slice = build_dynamic_slice(b, node_operand(draft, 0), build_starts(b, draft),
                                    node_ints(draft, ATTR_SIZES));
  return build_reshape(b, slice, draft->shape.dims);
}

// The size of a scatter's window along each axis of its operand.
static Ints window_sizes(Arena *arena, const Node *scatter) {
  Ints dropped = ints_join(arena, node_ints(scatter, ATTR_COLLAPSED_AXES),
                           node_ints(scatter, ATTR_OPERAND_BATCH));
  Ints spanned = ints_complement(arena, dropped, node_rank(scatter));
  Ints window_axes = node_ints(scatter, ATTR_WINDOW_AXES);
  Ints sizes = ints_filled(arena, node_rank(scatter), 1);
  for (int i = 0; i < spanned.count; i++)
    sizes.at[spanned.at[i]] = node_operand(scatter, 2)->shape.dims.at[window_axes.at[i]];
  return sizes;
}

// Whether a window lies within `dims`. A negative start is huge once it is unsigned.
static Node *build_fits(Builder *b, Nodes starts, Ints sizes, Ints dims) {
  Node *fits = build_full_int(b, (Shape){DTYPE_PRED}, 1);
  for (int i = 0; i < starts.count; i++) {
    Node *start = build_convert(b, starts.at[i], DTYPE_U64);
    Node *room = build_full_int(b, start->shape, dims.at[i] - sizes.at[i]);
    fits = build_binary(b, OP_AND, fits, build_compare(b, COMPARE_LE, start, room));
  }
  return fits;
}

// An update that does not fit is dropped: the clamped window gets its old elements back.
static Node *simplify_scatter(Builder *b, const Node *draft) {
  const Function *combiner = draft->regions.at[0];
  Op monoid = function_monoid(combiner);
  bool replaces = combiner->results.at[0] == combiner->parameters.at[1] && !combiner->has_effects;
  if (!has_one_index_vector(draft) || (!replaces && monoid == OP_COUNT)) return NULL;
  Node *x = node_operand(draft, 0);
  Nodes starts = build_starts(b, draft);
  Ints sizes = window_sizes(b->arena, draft);
  Node *old = build_dynamic_slice(b, x, starts, sizes);
  Node *update = build_reshape(b, node_operand(draft, 2), sizes);
  if (!replaces) update = build_binary(b, monoid, old, update);
  update = build_select(b, build_fits(b, starts, sizes, x->shape.dims), update, old);
  return build_update_slice(b, x, update, starts);
}

Node *simplify_indexing(Builder *b, const Node *draft) {
  switch (draft->op) {
  case OP_DYNAMIC_SLICE: return simplify_dynamic_slice(b, draft);
  case OP_UPDATE_SLICE:
    return shape_equal(node_operand(draft, 1)->shape, draft->shape) ? node_operand(draft, 1) : NULL;
  case OP_GATHER: return simplify_gather(b, draft);
  case OP_SCATTER: return simplify_scatter(b, draft);
  default: return NULL;
  }
}
