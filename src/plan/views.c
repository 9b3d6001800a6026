#include "plan/views.h"

#include "passes/products.h"
#include "plan/row_sums.h"

bool strides_are_dense(Ints dims, Ints strides) {
  int64_t expected = 1;
  for (int i = dims.count - 1; i >= 0; i--) {
    if (dims.at[i] > 1 && strides.at[i] != expected) return false;
    expected *= dims.at[i];
  }
  return true;
}

// A reshape has strides unless it merges axes that are not adjacent in memory.
static bool reshape_strides(Ints from, Ints from_strides, Ints to, Ints strides) {
  int source = from.count;
  int64_t left = 1, stride = 1; // Of the run of source axes being dealt out.
  for (int i = to.count - 1; i >= 0; i--) {
    while (left % to.at[i]) {
      if (from.at[--source] == 1) continue;
      if (left == 1) stride = from_strides.at[source];
      if (from_strides.at[source] != stride * left) return false;
      left *= from.at[source];
    }
    strides.at[i] = stride;
    stride *= to.at[i];
    left /= to.at[i];
  }
  return true;
}

int slide_axis(const Node *dynamic_slice) {
  int moving = -1;
  for (int i = 0; i < node_rank(dynamic_slice); i++) {
    if (dynamic_slice->shape.dims.at[i] == node_operand(dynamic_slice, 0)->shape.dims.at[i])
      continue;
    if (moving >= 0 || node_operand(dynamic_slice, 1 + i)->shape.dtype != DTYPE_S32) return -1;
    moving = i;
  }
  return moving;
}

bool view_derive(Arena *arena, const Node *node, Home *view) {
  Ints from = view->strides, axes = node_ints(node, ATTR_AXES), dims = node->shape.dims;
  Ints to = view->strides = ints_filled(arena, dims.count, 0);
  switch (node->op) {
  case OP_RESHAPE: return reshape_strides(node_operand(node, 0)->shape.dims, from, dims, to);
  case OP_DYNAMIC_SLICE:
    view->strides = from;
    view->slide = node;
    return view->base == node_operand(node, 0) && view->base->op != OP_DOT && slide_axis(node) >= 0;
  case OP_TRANSPOSE: view->strides = ints_pick(arena, from, axes); return true;
  case OP_BROADCAST:
    for (int i = 0; i < from.count; i++)
      if (node_operand(node, 0)->shape.dims.at[i] > 1) to.at[axes.at[i]] = from.at[i];
    return true;
  case OP_REVERSE:
    for (int i = 0; i < from.count; i++) {
      to.at[i] = ints_contain(axes, i) ? -from.at[i] : from.at[i];
      if (ints_contain(axes, i)) view->offset += (dims.at[i] - 1) * from.at[i];
    }
    return true;
  case OP_SLICE:
    for (int i = 0; i < from.count; i++) {
      to.at[i] = from.at[i] * node_ints(node, ATTR_STRIDES).at[i];
      view->offset += from.at[i] * node_ints(node, ATTR_STARTS).at[i];
    }
    return true;
  default: return false;
  }
}

bool dot_takes_fresh_rows(const Node *dot, int side) {
  const Node *rows = node_operand(dot, side);
  Ints summed = node_ints(dot, side ? ATTR_RHS_CONTRACTING : ATTR_LHS_CONTRACTING);
  if (!ints_equal(summed, INTS(node_rank(rows) - 1))) return false;
  while (rows->op == OP_RESHAPE) rows = node_operand(rows, 0);
  return op_has(rows->op, TRAIT_ELEMENTWISE);
}

// A dot whose only user transposes it is written in that order, if the last axis is then an
// operand's last free one, as the engine needs; but not if it could end a chain, which saves more.
static void lay_out_for_transpose(Arena *arena, const Node *transpose, const int *users,
                                  Home *homes) {
  const Node *dot = node_operand(transpose, 0);
  Ints order = node_ints(transpose, ATTR_AXES);
  if (dot->op != OP_DOT || users[dot->id] > 1 || !order.count || dot_is_row_sum(dot)) return;
  if (dot_takes_fresh_rows(dot, 0) && node_elements(node_operand(dot, 0)) > node_elements(dot))
    return;
  int64_t last = order.at[order.count - 1];
  DotAxes axes = dot_axes(arena, dot);
  bool ends_side = last == order.count - 1 || last == axes.batch[0].count + axes.free[0].count - 1;
  if (last < axes.batch[0].count || !ends_side || dot->shape.dims.at[last] == 1) return;
  homes[dot->id].strides =
      ints_pick(arena, ints_strides(arena, transpose->shape.dims), ints_inverse(arena, order));
}

void views_find(Arena *arena, const Function *function, const int *users, bool choose_layouts,
                Home *homes) {
  EACH (it, function->nodes) {
    const Node *node = *it;
    if (choose_layouts && node->op == OP_TRANSPOSE)
      lay_out_for_transpose(arena, node, users, homes);
    Home *home = &homes[node->id];
    if (op_has(node->op, TRAIT_MOVES) && node_elements(node)) {
      *home = homes[node_operand(node, 0)->id];
      if (view_derive(arena, node, home)) continue;
    }
    *home = (Home){.base = node, .strides = ints_strides(arena, node->shape.dims)};
  }
}
