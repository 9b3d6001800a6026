// Data movement as index arithmetic.
#include "kernel/lower_value.h"

#include <assert.h>

static const Index **copy_position(Lowering *l, Position at, int rank) {
  return (const Index **)arena_copy(l->arena, (const void *)at, (size_t)rank * sizeof(Index *));
}

// A position in a smaller array that may or may not have an element there.
typedef struct {
  const Index **at;
  Guard inside; // Where it has.
  bool never;
} Probe;

static void require_within(Lowering *l, Probe *probe, const Index *index, int64_t low,
                           int64_t end) {
  if (index->high < low || index->low >= end) probe->never = true;
  KValue within = index_emit_within(&l->indexer, index, low, end);
  probe->inside = guard_narrow(l, probe->inside, within, index->axes);
}

static bool probe_is_certain(const Probe *probe) { return !probe->never && !probe->inside.mask; }

// The element of `node` where the probe finds one, and `otherwise` elsewhere; that may be absent if
// the result does not matter there.
static Element element_or(Lowering *l, const Node *node, const Probe *probe, Guard guard,
                          Element otherwise) {
  if (probe->never) return otherwise;
  if (probe->inside.mask) guard = guard_narrow(l, guard, probe->inside.mask, probe->inside.axes);
  Element element = lower_element(l, node, probe->at, guard);
  if (!probe->inside.mask || !otherwise.real) return element;
  return element_select(l->e, probe->inside.mask, element, otherwise);
}

static Element lower_pad(Lowering *l, const Node *node, Position at, Guard guard) {
  Indexer *x = &l->indexer;
  const Node *operand = node_operand(node, 0);
  Ints lows = node_ints(node, ATTR_PAD_LOW), interiors = node_ints(node, ATTR_PAD_INTERIOR);
  Probe probe = {copy_position(l, at, node_rank(node))};
  for (int i = 0; i < node_rank(node); i++) {
    int64_t low = lows.at[i], step = interiors.at[i] + 1;
    int64_t end = low + (operand->shape.dims.at[i] - 1) * step + 1;
    if (low > 0 || end < node->shape.dims.at[i]) require_within(l, &probe, at[i], low, end);
    const Index *shifted = index_affine(x, at[i], 1, -low);
    require_within(l, &probe, index_remainder(x, shifted, step), 0, 1);
    probe.at[i] = index_quotient(x, shifted, step);
  }
  return element_or(l, operand, &probe, guard,
                    lower_element(l, node_operand(node, 1), NULL, guard));
}

static Element lower_concatenate(Lowering *l, const Node *node, Position at, Guard guard) {
  int64_t axis = node_int(node, ATTR_AXIS), start = 0;
  Element element = {0};
  EACH (piece, node->operands) {
    int64_t end = start + (*piece)->shape.dims.at[axis];
    Probe probe = {copy_position(l, at, node_rank(node))};
    require_within(l, &probe, at[axis], start, end);
    probe.at[axis] = index_affine(&l->indexer, at[axis], 1, -start);
    // Within a piece of one row this adds zero, and it cancels the division in a remainder.
    if (end - start == 1 && axis + 1 < node_rank(node) && index_counts_short_rows(at[axis]))
      probe.at[axis + 1] =
          index_sum(&l->indexer, at[axis + 1], node->shape.dims.at[axis + 1], probe.at[axis]);
    element = element_or(l, *piece, &probe, guard, element);
    start = end;
  }
  // Only a position that the guard excludes misses every piece.
  return element.real ? element : lower_element(l, node_operand(node, 0), at, guard);
}

// Moves `at`, by `direction` times the starts that the last operands of `node` give to a slice.
static const Index **shift_by_starts(Lowering *l, const Node *node, Ints sizes, Position at,
                                     int direction, Guard guard) {
  Ints dims = node_operand(node, 0)->shape.dims;
  const Index **shifted = copy_position(l, at, dims.count);
  for (int i = 0; i < dims.count; i++) {
    if (sizes.at[i] == dims.at[i]) continue;
    const Node *given = node_operand(node, node->operands.count - dims.count + i);
    const Index *start = lower_start(l, given, NULL, guard, dims.at[i] - sizes.at[i], NULL);
    shifted[i] = index_sum(&l->indexer, at[i], direction, start);
  }
  return shifted;
}

Position lower_update_position(Lowering *l, const Node *node, Position at, Guard guard) {
  return shift_by_starts(l, node, node_operand(node, 1)->shape.dims, at, 1, guard);
}

static Element lower_update_slice(Lowering *l, const Node *node, Position at, Guard guard) {
  const Node *update = node_operand(node, 1);
  Ints sizes = update->shape.dims;
  Probe probe = {shift_by_starts(l, node, sizes, at, -1, (Guard){0})};
  for (int i = 0; i < sizes.count; i++)
    if (sizes.at[i] < node->shape.dims.at[i])
      require_within(l, &probe, probe.at[i], 0, sizes.at[i]);
  Element old =
      probe_is_certain(&probe) ? (Element){0} : lower_element(l, node_operand(node, 0), at, guard);
  return element_or(l, update, &probe, guard, old);
}

Position lower_indexed_position(Lowering *l, const Node *node, Position at, Guard guard,
                                Guard *within) {
  Indexer *x = &l->indexer;
  bool is_gather = node->op == OP_GATHER;
  const Node *indices = node_operand(node, is_gather ? 1 : node->results.count);
  Ints dims = node_operand(node, 0)->shape.dims;
  Ints sliced = (is_gather ? node : node_operand(node, node->results.count + 1))->shape.dims;
  Ints window_axes = node_ints(node, ATTR_WINDOW_AXES);
  Ints operand_batch = node_ints(node, ATTR_OPERAND_BATCH);
  int64_t vector_axis = node_int(node, ATTR_INDEX_VECTOR_AXIS);

  const Index **in_indices = NEW(l->arena, const Index *, node_rank(indices) + 1);
  Ints batch_axes = ints_complement(l->arena, window_axes, sliced.count);
  for (int i = 0; i < batch_axes.count; i++)
    in_indices[i + (i >= vector_axis)] = at[batch_axes.at[i]];

  const Index **position = NEW(l->arena, const Index *, dims.count);
  for (int axis = 0, window = 0; axis < dims.count; axis++) {
    int batch = ints_find(operand_batch, axis);
    int64_t size = 1;
    if (batch >= 0) {
      position[axis] = in_indices[node_ints(node, ATTR_INDICES_BATCH).at[batch]];
    } else if (ints_contain(node_ints(node, ATTR_COLLAPSED_AXES), axis)) {
      position[axis] = index_constant(x, 0);
    } else {
      size = sliced.at[window_axes.at[window]];
      position[axis] = at[window_axes.at[window++]];
    }
    int component = ints_find(node_ints(node, ATTR_INDEX_MAP), axis);
    if (component < 0) continue;
    in_indices[vector_axis] = index_constant(x, component);
    const Index *start = lower_start(l, indices, in_indices, guard, dims.at[axis] - size, within);
    position[axis] = index_sum(x, position[axis], 1, start);
  }
  return position;
}

Position lower_source_position(Lowering *l, const Node *node, Position at, Guard guard) {
  Indexer *x = &l->indexer;
  Ints dims = node_operand(node, 0)->shape.dims, axes = node_ints(node, ATTR_AXES);
  Ints strides = node_ints(node, ATTR_STRIDES);
  const Index **from = NEW(l->arena, const Index *, dims.count);
  switch (node->op) {
  case OP_RESHAPE:
    return index_unflatten(x, index_flatten(x, at, ints_strides(l->arena, node->shape.dims), 0),
                           dims);
  case OP_BROADCAST:
    for (int i = 0; i < dims.count; i++)
      from[i] = dims.at[i] == 1 ? index_constant(x, 0) : at[axes.at[i]];
    return from;
  case OP_TRANSPOSE:
    for (int i = 0; i < dims.count; i++) from[axes.at[i]] = at[i];
    return from;
  case OP_REVERSE:
    for (int i = 0; i < dims.count; i++)
      from[i] = ints_contain(axes, i) ? index_affine(x, at[i], -1, dims.at[i] - 1) : at[i];
    return from;
  case OP_SLICE:
    for (int i = 0; i < dims.count; i++)
      from[i] = index_affine(x, at[i], strides.at[i], node_ints(node, ATTR_STARTS).at[i]);
    return from;
  case OP_WINDOWS:
    from = copy_position(l, at, dims.count);
    for (int i = 0; i < axes.count; i++)
      from[axes.at[i]] =
          index_sum(x, index_affine(x, at[axes.at[i]], strides.at[i], 0),
                    node_ints(node, ATTR_WINDOW_DILATIONS).at[i], at[dims.count + i]);
    return from;
  case OP_DYNAMIC_SLICE: return shift_by_starts(l, node, node->shape.dims, at, 1, guard);
  default: assert(node->op == OP_GATHER); return lower_indexed_position(l, node, at, guard, NULL);
  }
}

Element lower_movement(Lowering *l, const Node *node, Position at, Guard guard) {
  switch (node->op) {
  case OP_PAD: return lower_pad(l, node, at, guard);
  case OP_CONCATENATE: return lower_concatenate(l, node, at, guard);
  case OP_UPDATE_SLICE: return lower_update_slice(l, node, at, guard);
  default:
    return lower_element(l, node_operand(node, 0), lower_source_position(l, node, at, guard),
                         guard);
  }
}
