#include "plan/row_sums.h"

#include "passes/products.h"

enum {
  MOST_FEATURES = 256,
  LEAST_ELEMENTS = 64 << 10,
  // One thread does all the rows of an entry. Long entries are cut, and their sums added later.
  LEAST_ENTRIES = 4,
  WANTED_ENTRIES = 16,
  LEAST_PART_ROWS = 256,
};

typedef struct {
  int row_axis;
  int64_t entries, parts, rows, columns, features; // Each entry has `parts` times `rows` rows.
} Sizes;

static bool measure(const Node *dot, int side, Sizes *out) {
  const Node *large = node_operand(dot, side);
  Ints dims = large->shape.dims, batch = node_ints(dot, side ? ATTR_RHS_BATCH : ATTR_LHS_BATCH);
  Ints summed = node_ints(dot, side ? ATTR_RHS_CONTRACTING : ATTR_LHS_CONTRACTING);
  int last = dims.count - 1, row_axis = last - 1;
  if (!batch.count || !dtype_is_float(dot->shape.dtype) || node_elements(large) < LEAST_ELEMENTS)
    return false;
  while (row_axis >= 0 && dims.at[row_axis] == 1) row_axis--;
  int64_t paired = 1;
  EACH (axis, batch) paired *= dims.at[*axis];
  EACH (axis, summed) paired *= dims.at[*axis];
  if (!ints_contain(summed, row_axis) || ints_contain(batch, last) || ints_contain(summed, last) ||
      paired * dims.at[last] != node_elements(large))
    return false;
  Sizes s = {row_axis,
             paired / dims.at[row_axis],
             1,
             dims.at[row_axis],
             dims.at[last],
             node_elements(node_operand(dot, !side)) / paired};
  if (s.features < 2 || s.features > MOST_FEATURES || 2 * s.features > min64(s.rows, s.columns))
    return false;
  for (; s.entries * s.parts < WANTED_ENTRIES && s.rows % 2 == 0 && s.rows >= 2 * LEAST_PART_ROWS;
       s.rows /= 2)
    s.parts *= 2;
  *out = s;
  return s.entries * s.parts >= LEAST_ENTRIES;
}

bool dot_sums_rows(const Node *dot, int side) {
  const Node *rows = node_operand(dot, side);
  while (rows->op == OP_RESHAPE) rows = node_operand(rows, 0);
  return op_has(rows->op, TRAIT_ELEMENTWISE) && measure(dot, side, &(Sizes){0});
}

static Dtype sums_dtype(const Node *dot) {
  return dot->shape.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

bool dot_is_row_sum(const Node *dot) {
  Sizes s;
  return node_rank(node_operand(dot, 0)) == 3 && node_rank(node_operand(dot, 1)) == 3 &&
         ints_equal(node_ints(dot, ATTR_LHS_BATCH), INTS(0)) &&
         ints_equal(node_ints(dot, ATTR_RHS_BATCH), INTS(0)) &&
         ints_equal(node_ints(dot, ATTR_RHS_CONTRACTING), INTS(1)) &&
         dot->shape.dtype == sums_dtype(dot) && measure(dot, 0, &s) && s.parts == 1;
}

// The narrow operand's axes, in the order of their partners in the large one.
static Ints narrow_order(Arena *arena, DotAxes axes, int side, int rank) {
  Ints own = ints_join(arena, axes.batch[side], axes.summed[side]);
  Ints partners = ints_join(arena, axes.batch[!side], axes.summed[!side]), order = {0};
  for (int axis = 0; axis < rank; axis++)
    if (ints_contain(own, axis)) PUSH(arena, &order, partners.at[ints_find(own, axis)]);
  return ints_join(arena, order, axes.free[!side]);
}

Node *build_row_sum(Builder *b, const Node *dot) {
  Arena *arena = b->arena;
  int side = dot_sums_rows(dot, 1);
  Sizes s;
  if (dot_is_row_sum(dot) || !dot_sums_rows(dot, side) || !measure(dot, side, &s)) return NULL;
  DotAxes axes = dot_axes(arena, dot);
  Node *large = node_operand(dot, side);
  int last = node_rank(large) - 1;
  int64_t entries = s.entries * s.parts;
  Node *narrow =
      build_transpose(b, node_operand(dot, !side), narrow_order(arena, axes, side, last));
  Nodes operands = NODES(build_reshape(b, large, INTS(entries, s.rows, s.columns)),
                         build_reshape(b, narrow, INTS(entries, s.rows, s.features)));
  Ints entry = INTS(0), row = INTS(1);
  Attrs attrs = ATTRS({ATTR_LHS_BATCH, .ints = entry}, {ATTR_RHS_BATCH, .ints = entry},
                      {ATTR_LHS_CONTRACTING, .ints = row}, {ATTR_RHS_CONTRACTING, .ints = row});
  Shape shape = {sums_dtype(dot), INTS(entries, s.columns, s.features)};
  Node *sums = build(b, (Draft){OP_DOT, operands, attrs, .shapes = SHAPES(shape)});

  // The sums get the large operand's axes, with parts for rows, and then the features.
  Ints dims = ints_join(arena, large->shape.dims, INTS(s.features));
  dims.at[s.row_axis] = s.parts;
  Ints ends = side ? INTS(last + 1, last) : INTS(last, last + 1);
  Ints kept = ints_join(arena, axes.batch[side], ends);
  Ints rest = ints_complement(arena, kept, dims.count);
  sums = build_transpose(b, build_reshape(b, sums, dims), ints_join(arena, rest, kept));
  if (node_elements(sums) > node_elements(dot))
    sums = build_reduce(b, OP_ADD, sums, ints_range(arena, 0, rest.count));
  return build_convert(b, build_reshape(b, sums, dot->shape.dims), dot->shape.dtype);
}
