// The dots of a loop whose other operand is the same on each trip.
#include "passes/scan.h"

enum {
  LEAST_SPLIT_DEPTH = 16,
  // A transposed copy of a larger matrix would not stay in the cache, where the order matters.
  MOST_COPIED_BYTES = 1 << 20,
  LEAST_COPIED_ELEMENTS = 64, // Smaller products are unrolled.
  SHORT_AXIS = 64,            // With one row, lanes along a shorter axis are poorly used.
  LEAST_COLUMNS = 8,
};

static AttrKey summed_key(int side) { return side ? ATTR_RHS_CONTRACTING : ATTR_LHS_CONTRACTING; }

// The operand that does not vary, in a dot over one axis and no batch; or -1.
static int fixed_side(const Scan *scan, const Node *node) {
  if (node->op != OP_DOT || !scan->users[node->id] || node_ints(node, ATTR_LHS_BATCH).count ||
      node_ints(node, summed_key(0)).count != 1 || scan->variations[node->id] != RECURRENT)
    return -1;
  for (int side = 0; side < 2; side++)
    if (scan->variations[node_operand(node, side)->id] == SAME_EACH_TRIP) return side;
  return -1;
}

static int64_t summed_axis(const Node *dot, int side) {
  return node_ints(dot, summed_key(side)).at[0];
}

// Narrower floats would round twice.
static bool should_split(const Scan *scan, const Node *dot) {
  int fixed = fixed_side(scan, dot);
  if (fixed < 0 || dtype_bits(dot->shape.dtype) < 32 || !scan_can_hold(scan, dot)) return false;
  const Node *joined = node_operand(dot, !fixed);
  int64_t axis = summed_axis(dot, !fixed);
  if (joined->op != OP_CONCATENATE || node_int(joined, ATTR_AXIS) != axis) return false;
  int64_t depths[2] = {0};
  EACH (piece, joined->operands)
    depths[scan->variations[(*piece)->id] == RECURRENT] += (*piece)->shape.dims.at[axis];
  return joined->operands.count == 2 && min64(depths[0], depths[1]) >= LEAST_SPLIT_DEPTH;
}

static Node *split_dot(ScanEdit *edit, const Node *dot, void *context) {
  (void)context;
  if (!should_split(edit->scan, dot)) return NULL;
  Builder *b = &edit->b;
  int fixed = fixed_side(edit->scan, dot);
  Node *matrix = edit->values[node_operand(dot, fixed)->id], *sum = NULL;
  int64_t start = 0;
  EACH (piece, node_operand(dot, !fixed)->operands) {
    int64_t end = start + (*piece)->shape.dims.at[summed_axis(dot, !fixed)];
    Node *operands[2];
    operands[fixed] = build_slice_axis(b, matrix, summed_axis(dot, fixed), start, end);
    operands[!fixed] = edit->values[(*piece)->id];
    Node *part = build_like(b, dot, (Nodes){operands, 2}, dot->regions).at[0];
    sum = sum ? build_binary(b, OP_ADD, sum, part) : part;
    start = end;
  }
  return sum;
}

void scan_split_dots(Scan *scan) { scan_edit_if_any(scan, should_split, split_dot); }

// Lanes go along a matrix's last axis. That is best its free one, unless a vector meets it and only
// the other is long.
static bool should_transpose(const Scan *scan, const Node *dot) {
  int fixed = fixed_side(scan, dot);
  const Node *matrix = fixed < 0 ? NULL : node_operand(dot, fixed);
  if (!matrix || node_rank(matrix) != 2 || matrix->op == OP_BROADCAST ||
      shape_bytes(matrix->shape) > MOST_COPIED_BYTES ||
      node_elements(matrix) < LEAST_COPIED_ELEMENTS)
    return false;
  int64_t axis = summed_axis(dot, fixed);
  int64_t depth = matrix->shape.dims.at[axis], columns = matrix->shape.dims.at[!axis];
  int64_t rows = node_elements(dot) / columns;
  if (rows > columns && rows > depth) return false;
  bool wants_depth_last = columns < (rows == 1 ? SHORT_AXIS : LEAST_COLUMNS) && depth > 2 * columns;
  return wants_depth_last != (axis == 1);
}

static Node *transpose_matrix(ScanEdit *edit, const Node *dot, void *context) {
  (void)context;
  if (!should_transpose(edit->scan, dot)) return NULL;
  int fixed = fixed_side(edit->scan, dot);
  Node *matrix = scan_build_before(edit, node_operand(dot, fixed));
  Nodes operands = nodes_map(edit->b.arena, dot->operands, edit->values);
  operands.at[fixed] = scan_pass_in(edit, build_transpose(edit->scan->outer, matrix, INTS(1, 0)));
  Attrs changes = ATTRS({summed_key(fixed), .ints = INTS(!summed_axis(dot, fixed))});
  return build_variant(&edit->b, dot, operands, changes, SHAPES(dot->shape)).at[0];
}

void scan_orient_matrices(Scan *scan) {
  scan_edit_if_any(scan, should_transpose, transpose_matrix);
}
