#include "generator.h"

Op any_monoid(Maker *m, Value *x, int64_t terms) {
  Dtype dtype = dtype_in(*x);
  if (dtype == DTYPE_PRED) return ONE_OF(Op, OP_OR, OP_AND, OP_XOR);
  if (!is_inexact(dtype) && one_in(4)) return ONE_OF(Op, OP_OR, OP_AND, OP_XOR, OP_MULTIPLY);
  if (dtype_is_float(dtype) && one_in(12)) {
    *x = whole(m, *x, 1);
    return OP_MULTIPLY;
  }
  if (!dtype_is_complex(dtype) && one_in(2)) return one_in(2) ? OP_MINIMUM : OP_MAXIMUM;
  *x = summable(m, *x, dtype, terms, 1);
  return OP_ADD;
}

Value combined(Node *node, Op op, Value x, int64_t terms) {
  if (!terms || !is_inexact(dtype_in(x))) return op == OP_ADD ? summed(node, x, 0) : opaque(node);
  if (op == OP_MULTIPLY) x.bound = fmax(x.bound, 1);
  return op == OP_ADD ? summed(node, x, terms) : moved(node, x);
}

static int64_t count_along(const Maker *m, Value x, Ints axes) {
  return ints_product(ints_pick(m->b.arena, dims_of(x), axes));
}

static Value reduce_over(Maker *m, Value x, Ints axes) {
  int64_t terms = count_along(m, x, axes);
  Op op = any_monoid(m, &x, terms);
  return combined(build_reduce(&m->b, op, x.node, axes), op, x, terms);
}

static Ints reduced_axes(const Maker *m, Value x) {
  int rank = node_rank(x.node);
  return rank && one_in(2) ? ints_filled(m->b.arena, 1, rank - 1 - below(rank))
                           : some_axes(m->b.arena, rank);
}

Value make_reduce(Maker *m, Value x) { return reduce_over(m, x, reduced_axes(m, x)); }

// Subtracts a reduction from what it came from, as softmax and normalisations do.
Value make_centred(Maker *m, Value x) {
  int rank = node_rank(x.node);
  if (!rank || dtype_in(x) == DTYPE_PRED) return x;
  Ints axes = one_in(3) ? reduced_axes(m, x) : INTS(rank - 1);
  x = summable(m, x, dtype_in(x), count_along(m, x, axes) + 1, 1);
  Value centre = reduce_over(m, x, axes);
  Node *spread =
      build_broadcast(&m->b, centre.node, dims_of(x), ints_complement(m->b.arena, axes, rank));
  return rounded((Value){build_binary(&m->b, OP_SUBTRACT, x.node, spread), x.bound + centre.bound,
                         x.error + centre.error, x.is_whole && centre.is_whole},
                 1);
}

// A region of two pairs: a key and an s32, twice.
typedef struct {
  Builder b;
  Node *keys[2], *numbers[2];
} Pairs;

static Pairs begin_pairs(const Maker *m, Dtype key) {
  Pairs p = {builder_begin_region(&m->b, "pairs")};
  for (int i = 0; i < 2; i++) {
    p.keys[i] = build_parameter(&p.b, (Shape){key});
    p.numbers[i] = build_parameter(&p.b, (Shape){DTYPE_S32});
  }
  return p;
}

// The largest key with its least number, as in argmax; or with the sum of all the numbers.
Value make_double_reduce(Maker *m, Value x) {
  x = ordered(m, x);
  bool sums = one_in(3);
  Pairs p = begin_pairs(m, dtype_in(x));
  Node *key = build_binary(&p.b, OP_MAXIMUM, p.keys[0], p.keys[1]);
  Node *number = build_binary(&p.b, sums ? OP_ADD : OP_MINIMUM, p.numbers[0], p.numbers[1]);
  for (int i = 0; i < 2 && !sums; i++)
    number = build_select(&p.b, build_compare(&p.b, COMPARE_GT, p.keys[i], p.keys[!i]),
                          p.numbers[i], number);
  Function *region = builder_finish(&p.b, NODES(key, number));
  Node *numbers = value_of(m, (Shape){DTYPE_S32, dims_of(x)}).node;
  Node *lowest = build_identity(&m->b, OP_MAXIMUM, dtype_in(x));
  Node *start = build_identity(&m->b, sums ? OP_ADD : OP_MINIMUM, DTYPE_S32);
  Attrs attrs = ATTRS({ATTR_AXES, .ints = reduced_axes(m, x)});
  Nodes results = build_values(
      &m->b, (Draft){OP_REDUCE, NODES(x.node, numbers, lowest, start), attrs, FUNCTIONS(region)});
  PUSH(m->b.arena, &m->values, opaque(results.at[0]));
  return opaque(results.at[1]);
}

Attrs any_window(Arena *arena, int count) {
  static const struct {
    AttrKey key;
    int64_t usual, most, rarity;
  } lists[] = {{ATTR_STRIDES, 1, 3, 2},
               {ATTR_PAD_LOW, 0, 2, 2},
               {ATTR_PAD_HIGH, 0, 2, 2},
               {ATTR_BASE_DILATIONS, 1, 2, 5},
               {ATTR_WINDOW_DILATIONS, 1, 3, 4}};
  Attrs attrs = {0};
  for (int i = 0; i < COUNT_OF(lists); i++) {
    int64_t most = one_in(lists[i].rarity) ? lists[i].most : lists[i].usual;
    PUSH(arena, &attrs,
         (Attr){lists[i].key, .ints = ints_between(arena, count, lists[i].usual, most)});
  }
  return attrs;
}

// A window of nothing but padding gives the identity, which may be infinite.
static Value reduce_windows(Maker *m, Value x, Attrs attrs, Ints sizes) {
  x = exact(m, x);
  Op op = any_monoid(m, &x, ints_product(sizes));
  PUSH(m->b.arena, &attrs, (Attr){ATTR_SIZES, .ints = sizes});
  Node *node =
      build(&m->b, (Draft){OP_REDUCE_WINDOW, NODES(x.node, build_identity(&m->b, op, dtype_in(x))),
                           attrs, FUNCTIONS(build_combiner(&m->b, op, dtype_in(x)))});
  return op == OP_ADD ? summed(node, x, ints_product(sizes)) : opaque(node);
}

static Ints window_sizes(const Maker *m, Value x) {
  Ints sizes = ints_filled(m->b.arena, node_rank(x.node), 1);
  EACH (size, sizes)
    if (ints_product(sizes) < 6) *size = between(1, 3);
  return sizes;
}

Value make_window(Maker *m, Value x) {
  Attrs attrs = any_window(m->b.arena, node_rank(x.node));
  return reduce_windows(m, x, attrs, window_sizes(m, x));
}

// As JAX writes cumsum.
Value make_cumulative(Maker *m, Value x) {
  int rank = node_rank(x.node);
  int64_t axis = below(rank);
  if (!rank || !node_elements(x.node) || dims_of(x).at[axis] > 300) return x;
  Ints sizes = ints_filled(m->b.arena, rank, 1), padding = ints_filled(m->b.arena, rank, 0);
  sizes.at[axis] = dims_of(x).at[axis];
  padding.at[axis] = sizes.at[axis] - 1;
  return reduce_windows(m, x, ATTRS({one_in(3) ? ATTR_PAD_HIGH : ATTR_PAD_LOW, .ints = padding}),
                        sizes);
}

// Compares the first two of its parameters, which are two of each type.
static Function *build_order(const Maker *m, Nodes arrays, Direction direction, bool is_total) {
  Builder b = builder_begin_region(&m->b, "order");
  for (int i = 0; i < 2 * arrays.count; i++)
    build_parameter(&b, (Shape){arrays.at[i / 2]->shape.dtype});
  Attrs attrs =
      ATTRS({ATTR_DIRECTION, .integer = direction}, {ATTR_TOTAL_ORDER, .integer = is_total});
  Node *is_before =
      build(&b, (Draft){OP_COMPARE, nodes_range(b.function->parameters, 0, 2), attrs});
  return builder_finish(&b, NODES(is_before));
}

Value make_select_and_scatter(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  x = ordered(m, x);
  if (dtype_in(x) == DTYPE_PRED || !node_elements(x.node)) return x;
  Ints sizes = window_sizes(m, x), strides = ints_between(arena, sizes.count, 1, 3);
  Ints low = ints_copy(arena, sizes), high = ints_copy(arena, sizes),
       dims = ints_copy(arena, sizes);
  for (int i = 0; i < sizes.count; i++) {
    low.at[i] = below(sizes.at[i]);
    high.at[i] = sizes.at[i] - 1 - low.at[i];
    dims.at[i] = ceil_div(dims_of(x).at[i], strides.at[i]);
  }
  int64_t terms = ints_product(sizes);
  Value source = summable(m, value_of(m, (Shape){dtype_in(x), dims}), dtype_in(x), terms, 1);
  Attrs attrs = ATTRS({ATTR_SIZES, .ints = sizes}, {ATTR_STRIDES, .ints = strides},
                      {ATTR_PAD_LOW, .ints = low}, {ATTR_PAD_HIGH, .ints = high});
  Function *select = build_order(m, NODES(x.node), one_in(3) ? COMPARE_LE : COMPARE_GE, false);
  Nodes operands = NODES(x.node, source.node, build_full(&m->b, (Shape){dtype_in(x)}, 0));
  Functions regions = FUNCTIONS(select, build_combiner(&m->b, OP_ADD, dtype_in(x)));
  return summed(build(&m->b, (Draft){OP_SELECT_AND_SCATTER, operands, attrs, regions}), source,
                terms);
}

Value make_sort(Maker *m, Value x) {
  if (!node_rank(x.node)) return x;
  x = ordered(m, x);
  Value last = one_in(2) ? value_of(m, (Shape){any_dtype(m), dims_of(x)}) : (Value){0};
  Nodes operands = last.node ? NODES(x.node, last.node) : NODES(x.node);
  Direction direction = one_in(3) ? COMPARE_GT : COMPARE_LT;
  Function *order = build_order(m, operands, direction, dtype_is_float(dtype_in(x)) && one_in(2));
  Attrs attrs =
      ATTRS({ATTR_AXIS, .integer = below(node_rank(x.node))}, {ATTR_STABLE, .integer = 1});
  Nodes sorted = build_values(&m->b, (Draft){OP_SORT, operands, attrs, FUNCTIONS(order)});
  return last.node ? moved(sorted.at[1], last) : moved(sorted.at[0], x);
}

Value make_top_k(Maker *m, Value x) {
  if (!node_rank(x.node) || !node_elements(x.node) || dtype_in(x) == DTYPE_PRED) return x;
  x = ordered(m, x);
  Attrs attrs = ATTRS({ATTR_COUNT, .integer = between(1, dims_of(x).at[node_rank(x.node) - 1])});
  Nodes best = build_values(&m->b, (Draft){OP_TOP_K, NODES(x.node), attrs});
  return one_in(2) ? opaque(best.at[1]) : moved(best.at[0], x);
}
