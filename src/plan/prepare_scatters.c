// A scatter applies its updates in order, on one core. Where many are combined into few elements,
// as in a histogram, each part of them gets an array of its own, and those are combined afterwards.
#include "passes/rules.h"
#include "plan/prepare.h"

enum {
  LEAST_WORK = 1 << 15, // Some ten microseconds.
  VECTOR_BYTES = 32,
  MOST_PARTS = 8,
  LEAST_PART_LENGTH = 8,
};

// Work counts vectors. Each part costs two passes over its array: two parts may cost half of the
// work that they share, and more, which few machines can use, a sixteenth.
static int64_t choose_parts(const Node *scatter) {
  const Node *updates = node_operand(scatter, 2);
  int64_t row = 1;
  EACH (axis, node_ints(scatter, ATTR_WINDOW_AXES)) row *= updates->shape.dims.at[*axis];
  int64_t row_vectors = ceil_div(row * dtype_bytes(updates->shape.dtype), VECTOR_BYTES);
  int64_t work = node_elements(updates) / row * (row_vectors + 1);
  int64_t passes = 2 * ceil_div(shape_bytes(scatter->shape), VECTOR_BYTES);
  for (int64_t parts = MOST_PARTS; parts > 1 && work >= LEAST_WORK; parts /= 2)
    if (parts * passes <= work / (parts == 2 ? 2 : 16) &&
        parts * LEAST_PART_LENGTH <= updates->shape.dims.at[0])
      return parts;
  return 1;
}

// Cuts the first axis into parts, filling the last one up with `filler`.
static Node *in_parts(Builder *b, Node *x, int64_t parts, Node *filler) {
  Ints dims = ints_copy(b->arena, x->shape.dims), none = ints_filled(b->arena, dims.count, 0);
  Ints high = ints_copy(b->arena, none);
  high.at[0] = round_up(dims.at[0], parts) - dims.at[0];
  if (high.at[0]) x = build_pad(b, x, filler, none, high, none);
  dims.at[0] = ceil_div(dims.at[0], parts);
  return build_reshape(b, x, ints_join(b->arena, INTS(parts), dims));
}

static Ints moved_up(Arena *arena, const Node *node, AttrKey name) {
  Ints axes = ints_copy(arena, node_ints(node, name));
  EACH (axis, axes) ++*axis;
  return axes;
}

bool prepare_scatter(Builder *b, const Node *draft, Nodes *values) {
  Arena *arena = b->arena;
  Op monoid = function_monoid(draft->regions.at[0]);
  if (draft->results.count != 1 ||
      (monoid != OP_ADD && monoid != OP_MAXIMUM && monoid != OP_MINIMUM))
    return false;
  Node *target = node_operand(draft, 0), *indices = node_operand(draft, 1),
       *updates = node_operand(draft, 2);
  Dtype dtype = target->shape.dtype;
  // The first axis of both the indices and the updates must count updates.
  if (dtype_bits(dtype) < 32 || !node_elements(updates) || !node_rank(updates) ||
      node_ints(draft, ATTR_OPERAND_BATCH).count || !node_int(draft, ATTR_INDEX_VECTOR_AXIS) ||
      ints_contain(node_ints(draft, ATTR_WINDOW_AXES), 0))
    return false;
  int64_t parts = choose_parts(draft);
  if (parts == 1) return false;

  Node *identity = build_identity(b, monoid, dtype);
  Shape shape = {dtype, ints_join(arena, INTS(parts), target->shape.dims)};
  Nodes operands =
      NODES(build_broadcast(b, identity, shape.dims, (Ints){0}),
            in_parts(b, indices, parts, build_full_int(b, (Shape){indices->shape.dtype}, 0)),
            in_parts(b, updates, parts, identity));
  Attrs attrs =
      ATTRS({ATTR_WINDOW_AXES, .ints = moved_up(arena, draft, ATTR_WINDOW_AXES)},
            {ATTR_COLLAPSED_AXES, .ints = moved_up(arena, draft, ATTR_COLLAPSED_AXES)},
            {ATTR_INDEX_MAP, .ints = moved_up(arena, draft, ATTR_INDEX_MAP)},
            {ATTR_OPERAND_BATCH, .ints = INTS(0)}, {ATTR_INDICES_BATCH, .ints = INTS(0)},
            {ATTR_INDEX_VECTOR_AXIS, .integer = node_int(draft, ATTR_INDEX_VECTOR_AXIS) + 1});
  Node *apart = build(b, (Draft){OP_SCATTER, operands, attrs, draft->regions});
  for (int64_t part = 0; part < parts; part++)
    target = build_binary(b, monoid, target, build_pick(b, apart, 0, part));
  return replace_with(b, target, values);
}
