// Sort and top-k. Both find a permutation and then gather through it, so that an operand whose
// sorted copy nobody reads costs nothing.
#include "passes/expand_comparator.h"
#include "passes/expand_families.h"
#include "routines/sort.h"

static Node *apply(Builder *b, Function *function, Nodes operands) {
  Ints axes = ints_range(b->arena, 0, node_rank(operands.at[0]));
  return build(b, (Draft){OP_MAP, operands, ATTRS({ATTR_AXES, .ints = axes}), FUNCTIONS(function)});
}

// Signed integers in the total order of the floats: below zero, magnitudes count down.
static Node *ordered_bits(Builder *b, Node *x) {
  Dtype wide = working_dtype(x->shape.dtype);
  int bits = dtype_bits(wide);
  Node *raw = build_bitcast(b, build_convert(b, x, wide), dtype_of(KIND_SIGNED, bits));
  Node *sign = build_with_int(b, OP_SHIFT_SIGNED, raw, bits - 1);
  Node *ordered = build_binary(b, OP_XOR, raw, build_with_int(b, OP_SHIFT_RIGHT, sign, 1));
  if (wide == x->shape.dtype) return ordered;
  // The bits that widening added would only cost the sort a pass. One more tells NaN from infinity.
  int added = dtype_table[wide].mantissa_bits - dtype_table[x->shape.dtype].mantissa_bits;
  return build_with_int(b, OP_SHIFT_SIGNED, ordered, added - 1);
}

static void push_word(Builder *b, Nodes *words, Node *x, bool is_unsigned, bool descending) {
  int32_t flip = (is_unsigned ? INT32_MIN : 0) ^ -(int32_t)descending;
  PUSH(b->arena, words, build_with_int(b, OP_XOR, build_convert(b, x, DTYPE_S32), flip));
}

// Appends the s32 arrays whose lexicographic order is the total order of `x`.
static void push_key_words(Builder *b, Nodes *words, Node *x, bool descending) {
  if (dtype_is_float(x->shape.dtype)) x = ordered_bits(b, x);
  bool is_unsigned = dtype_kind(x->shape.dtype) == KIND_UNSIGNED;
  if (dtype_bits(x->shape.dtype) == 64) {
    push_word(b, words, build_with_int(b, OP_SHIFT_RIGHT, x, 32), is_unsigned, descending);
    is_unsigned = true;
  }
  push_word(b, words, x, is_unsigned, descending);
}

static Node *order_by_words(Builder *b, Nodes words, SortFlips flips, int64_t axis, int64_t kept) {
  int last = node_rank(words.at[0]) - 1;
  Nodes rows = nodes_copy(b->arena, words);
  EACH (row, rows) *row = build_move_axis(b, *row, axis, last);
  Ints dims = rows.at[0]->shape.dims;
  SortJob job = {ints_product(dims) / dims.at[last], dims.at[last], kept, words.count, flips};
  Shape shape = {DTYPE_S32, dims_with(b, dims, last, kept)};
  Node *order = build_routine(b, ROUTINE_SORT, &job, sizeof job, rows, SHAPES(shape)).at[0];
  return build_move_axis(b, order, last, axis);
}

static Node *order_by_keys(Builder *b, Nodes operands, SortKeys keys, int64_t axis, int64_t kept) {
  Nodes words = {0};
  EACH (key, keys) {
    Node *x = apply(b, key->function, operands);
    if (dtype_is_float(x->shape.dtype) && !key->total_order) { // The two zeros tie.
      Node *zero = build_full(b, x->shape, 0);
      x = build_select(b, build_compare(b, COMPARE_EQ, x, zero), zero, x);
    }
    push_key_words(b, &words, x, key->descending);
  }
  return order_by_words(b, words, (SortFlips){0}, axis, kept);
}

// Any other comparator drives a bitonic network, as a loop over its stages. In a stage, position i
// meets position i ^ mask, and the lower of the two takes the lesser element. Positions past the
// end would hold greatest elements that never move, so they are left out.

static Node *network_masks(Builder *b, int64_t length) {
  LIST(int32_t) masks = {0};
  for (int64_t half = 1; half < length; half *= 2) {
    PUSH(b->arena, &masks, (int32_t)(2 * half - 1));
    for (int64_t step = half / 2; step > 0; step /= 2) PUSH(b->arena, &masks, (int32_t)step);
  }
  return build_constant(b, (Shape){DTYPE_S32, INTS(masks.count)}, masks.at);
}

// Where the element that began at `first` goes before the one that began at `second`.
static Node *precedes(Builder *b, Function *comparator, Nodes operands, int64_t axis, Node *first,
                      Node *second) {
  Nodes forward = LIST_NEW(b->arena, Nodes, 2 * operands.count);
  Nodes backward = LIST_NEW(b->arena, Nodes, 2 * operands.count);
  for (int i = 0; i < forward.count; i++)
    forward.at[i] = backward.at[i ^ 1] =
        build_take(b, operands.at[i / 2], i % 2 ? second : first, axis);
  Node *less = apply(b, comparator, forward), *greater = apply(b, comparator, backward);
  return build_select(b, build_compare(b, COMPARE_EQ, less, greater),
                      build_compare(b, COMPARE_LT, first, second), less);
}

// What the loop carries. The sort's operands follow, unchanged.
enum { CARRY_STAGE, CARRY_ORDER, CARRY_OPERANDS };

static Function *network_stage(Builder *outer, Nodes initial, Function *comparator, int64_t axis) {
  Builder region = builder_begin_region(outer, "sort_stage");
  Builder *b = &region;
  Nodes carried = build_parameters_like(b, initial);
  Nodes operands = nodes_range(carried, CARRY_OPERANDS, carried.count);
  Node *stage = carried.at[CARRY_STAGE], *order = carried.at[CARRY_ORDER];
  int64_t length = node_dim(order, axis);
  Node *mask = build_dynamic_slice(b, network_masks(b, length), NODES(stage), INTS(1));
  Node *own = build_iota(b, order->shape, axis);
  Node *other = build_binary(b, OP_XOR, own,
                             build_repeat(b, build_reshape(b, mask, NO_INTS), order->shape.dims));
  other = build_select(b, build_compare_int(b, COMPARE_LT, other, length), other, own);

  Node *lower = build_take(b, order, build_binary(b, OP_MINIMUM, own, other), axis);
  Node *upper = build_take(b, order, build_binary(b, OP_MAXIMUM, own, other), axis);
  Node *in_order = precedes(b, comparator, operands, axis, lower, upper);
  Node *takes_lower =
      build_compare(b, COMPARE_EQ, in_order, build_compare(b, COMPARE_LT, own, other));
  carried.at[CARRY_ORDER] = build_select(b, takes_lower, lower, upper);
  carried.at[CARRY_STAGE] = build_with_int(b, OP_ADD, stage, 1);
  return builder_finish(b, carried);
}

static Node *order_by_network(Builder *b, Nodes operands, Function *comparator, int64_t axis) {
  Node *order = build_iota(b, shape_as(operands.at[0], DTYPE_S32), axis);
  Nodes carried = LIST_NEW(b->arena, Nodes, CARRY_OPERANDS + operands.count);
  carried.at[CARRY_STAGE] = build_full_int(b, (Shape){DTYPE_S32}, 0);
  carried.at[CARRY_ORDER] = order;
  for (int i = 0; i < operands.count; i++) carried.at[CARRY_OPERANDS + i] = operands.at[i];

  int64_t levels = 64 - __builtin_clzll((uint64_t)node_dim(order, axis) - 1);
  Builder test = builder_begin_region(b, "sort_continues");
  Node *stage = build_parameters_like(&test, carried).at[CARRY_STAGE];
  Node *continues = build_compare_int(&test, COMPARE_LT, stage, levels * (levels + 1) / 2);
  Functions regions = FUNCTIONS(builder_finish(&test, NODES(continues)),
                                network_stage(b, carried, comparator, axis));
  return build_values(b, (Draft){OP_WHILE, carried, .regions = regions}).at[CARRY_ORDER];
}

static void check_length(Builder *b, const Node *x, int64_t axis) {
  if (node_dim(x, axis) > INT32_MAX)
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED,
            "cannot sort %s: an axis to sort must have fewer than 2^31 elements",
            shape_text(b->arena, x->shape));
}

static bool counts_along(const Node *x, int64_t axis) {
  if (x->op == OP_BROADCAST) {
    axis = ints_find(node_ints(x, ATTR_AXES), axis);
    x = node_operand(x, 0);
    if (axis < 0 || node_dim(x, axis) == 1) return false;
  }
  return x->op == OP_IOTA && node_int(x, ATTR_AXIS) == axis;
}

Nodes build_sorted(Builder *b, Nodes operands, int64_t axis, Function *comparator, int64_t kept) {
  check_length(b, operands.at[0], axis);
  if (node_dim(operands.at[0], axis) == 1) return nodes_copy(b->arena, operands);
  Nodes values = {0};
  SortKeys keys = comparator_keys(b, comparator);
  Node *order =
      keys.count && 2 * keys.count <= SORT_MOST_WORDS
          ? order_by_keys(b, operands, keys, axis, kept)
          : build_slice_axis(b, order_by_network(b, operands, comparator, axis), axis, 0, kept);
  EACH (operand, operands)
    PUSH(b->arena, &values,
         counts_along(*operand, axis) ? build_convert(b, order, (*operand)->shape.dtype)
                                      : build_take(b, *operand, order, axis));
  return values;
}

Nodes build_top_k(Builder *b, Node *x, int64_t kept, bool smallest) {
  int last = node_rank(x) - 1;
  check_length(b, x, last);
  if (dtype_is_complex(x->shape.dtype))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "top-k needs an ordered type, not %s",
            dtype_name(x->shape.dtype));
  Nodes words = {0};
  SortFlips flips = {0};
  if (dtype_bits(x->shape.dtype) == 32) {
    words = nodes_of_one(b->arena, x);
    flips.always = (x->shape.dtype == DTYPE_U32 ? INT32_MIN : 0) ^ -(int32_t)!smallest;
    flips.if_negative = x->shape.dtype == DTYPE_F32 ? INT32_MAX : 0;
  } else {
    push_key_words(b, &words, x, !smallest);
  }
  Node *order = order_by_words(b, words, flips, last, kept);
  Nodes values = nodes_of_one(b->arena, build_take(b, x, order, last));
  PUSH(b->arena, &values, order);
  return values;
}

Nodes expand_sort(Builder *b, const Node *draft) {
  const Node *first = node_operand(draft, 0);
  int64_t axis = node_int(draft, ATTR_AXIS);
  return build_sorted(b, draft->operands, axis, draft->regions.at[0], node_dim(first, axis));
}

Nodes expand_top_k(Builder *b, const Node *draft) {
  return build_top_k(b, node_operand(draft, 0), node_int(draft, ATTR_COUNT),
                     node_int(draft, ATTR_SMALLEST));
}
