// Finding operands, and keeping track of what is known about them.
#include "generator.h"

enum { SMALL = 7 }; // The size of most inputs.

Value opaque(Node *node) {
  Dtype dtype = node->shape.dtype;
  return (Value){node, dtype == DTYPE_PRED ? 1 : INFINITY, 0, !is_inexact(dtype)};
}

Value taken_from(Node *node, Value x, Value y) {
  Value value = {node, fmax(x.bound, y.bound), fmax(x.error, y.error), x.is_whole && y.is_whole};
  if (isinf(value.bound) && value.error > 0) value.error = INFINITY;
  return value;
}

double whole_limit(Dtype dtype) {
  dtype = dtype_real(dtype);
  if (!dtype_is_float(dtype)) return INFINITY;
  return fmin(ldexp(2, dtype_table[dtype].mantissa_bits), floor(dtype_largest(dtype)));
}

Value rounded(Value x, double roundings) {
  Dtype dtype = dtype_real(dtype_in(x));
  if (!dtype_is_float(dtype)) return opaque(x.node);
  if (x.error == 0 && x.is_whole && x.bound <= whole_limit(dtype)) return x;
  const DtypeInfo *format = &dtype_table[dtype];
  x.error += roundings * ldexp(x.bound + x.error, -1 - format->mantissa_bits);
  x.error += ldexp(1, 1 - format->bias);
  if (!(x.bound + x.error <= dtype_largest(dtype))) x.error = INFINITY;
  return x;
}

Node *apply_number(Maker *m, Op op, Node *x, double number) {
  return build_binary(&m->b, op, x, build_full(&m->b, x->shape, number));
}

Dtype any_dtype(const Maker *m) { return m->style->dtypes.at[below(m->style->dtypes.count)]; }

int64_t any_extent(const Maker *m, int64_t others) {
  static const int64_t extents[] = {1,  2,  3,  3,  4,  5,  7,   8,   9,   12,  16,  17,   24,
                                    31, 32, 33, 48, 64, 65, 100, 128, 130, 257, 384, 1000, 4099};
  if (m->style->has_empty_arrays && one_in(8)) return 0;
  int64_t room = m->style->most_elements / max64(others, 1);
  int count = 1;
  while (count < COUNT_OF(extents) && extents[count] <= room) count++;
  return extents[below(count)];
}

Ints any_dims(const Maker *m, int rank) {
  Ints dims = ints_filled(m->b.arena, rank, 1), order = shuffled(m->b.arena, rank);
  int64_t elements = 1;
  for (int i = 0; i < rank; i++) {
    dims.at[order.at[i]] = any_extent(m, elements << (rank - 1 - i));
    elements *= max64(dims.at[order.at[i]], 1);
  }
  return dims;
}

Value any_value(const Maker *m) {
  return m->values.at[m->values.count - 1 - below(below(m->values.count) + 1)];
}

static void write_element(Dtype dtype, Value like, uint64_t bits, void *element) {
  static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0,  0,
                                    0.5, -2.5,     3e9,       -1e30, 1e-20};
  int64_t limit = (int64_t)fmin(fmin(like.bound, SMALL), whole_limit(dtype));
  int64_t small = (int64_t)(bits >> 8 & 0xffff) % (2 * limit + 1) - limit;
  double fraction = ldexp((double)(int32_t)(bits >> 32), -31);
  bool is_odd = isinf(like.bound) && bits % 8 == 0;
  if (dtype == DTYPE_PRED)
    element_from_int(dtype, (int64_t)(bits & 1), element);
  else if (!dtype_is_float(dtype) && is_odd && bits & 8)
    element_from_int(dtype, (int64_t)((UINT64_C(1) << (dtype_bits(dtype) - 1)) - (bits >> 4 & 1)),
                     element);
  else if (!dtype_is_float(dtype))
    element_from_int(dtype, is_odd ? (int64_t)next_bits(&bits) : small, element);
  else if (is_odd && dtype_table[dtype].specials == SPECIALS_IEEE)
    element_from_double(dtype, specials[(bits >> 8) % COUNT_OF(specials)], element);
  else
    element_from_double(dtype, like.is_whole ? (double)small : fraction * (double)limit, element);
}

Value fresh(Maker *m, Shape shape, Value like) {
  Dtype part = dtype_real(shape.dtype);
  Value parts = like;
  if (part != shape.dtype) parts.bound /= 2;
  char *data = NEW(m->b.arena, char, shape_bytes(shape));
  uint64_t state = (uint64_t)below(1 << 30);
  for (int64_t at = 0, size = shape_bytes(shape); at < size; at += dtype_bytes(part))
    write_element(part, parts, next_bits(&state), data + at);
  bool is_foreign = m->style->has_one_dtype && shape.dtype != m->style->dtypes.at[0];
  if (m->nesting || is_foreign || one_in(8)) {
    like.node = build_constant(&m->b, shape, data);
  } else {
    like.node = build_parameter(&m->b, shape);
    PUSH(m->b.arena, &m->style->inputs, data);
  }
  return is_inexact(shape.dtype) ? like : opaque(like.node);
}

Value any_fresh(Maker *m, Shape shape) {
  bool is_wild = one_in(m->style->is_unruly ? 4 : 6) && !dtype_is_complex(shape.dtype);
  bool is_whole = !is_wild && (m->style->is_unruly ? one_in(4) : !one_in(4));
  return fresh(m, shape, (Value){.bound = is_wild ? INFINITY : is_whole ? SMALL : 2, 0, is_whole});
}

// Repeats or cuts the elements, along some of the axes.
static Value resized(Maker *m, Value x, Ints dims) {
  Builder *b = &m->b;
  int64_t count = node_elements(x.node);
  if (count == ints_product(dims)) return moved(build_reshape(b, x.node, dims), x);
  Ints axes = one_in(2) ? some_axes(b->arena, dims.count) : ints_range(b->arena, 0, dims.count);
  Ints kept = ints_pick(b->arena, dims, axes);
  int64_t size = ints_product(kept), copies = max64(ceil_div(size, count), 1);
  Node *flat = build_reshape(b, x.node, INTS(count));
  if (copies > 1)
    flat = build_reshape(b, build_broadcast(b, flat, INTS(copies, count), INTS(1)),
                         INTS(copies * count));
  flat = build_slice_axis(b, flat, 0, 0, size);
  return moved(build_broadcast(b, build_reshape(b, flat, kept), dims, axes), x);
}

static Value find_value(Maker *m, Shape shape, bool must_be_exact) {
  Builder *b = &m->b;
  for (int tries = 0; tries < 4; tries++) {
    Value x = any_value(m);
    if (must_be_exact && x.error > 0) continue;
    bool fits = ints_equal(dims_of(x), shape.dims);
    if (fits ? !one_in(4) : tries == 3 && node_elements(x.node) && one_in(2))
      return converted(m, fits ? x : resized(m, x, shape.dims), shape.dtype);
  }
  if (one_in(6)) {
    double number = (double)between(dtype_is_float(shape.dtype) ? -1 : 0, 2);
    if (shape.dtype == DTYPE_PRED) number = number > 0;
    return rounded((Value){build_full(b, shape, number), fabs(number), 0, true}, 1);
  }
  if (shape.dims.count && (one_in(6) || (m->nesting && shape_elements(shape) > 1000))) {
    int64_t axis = below(shape.dims.count);
    Value iota = {build_iota(b, (Shape){DTYPE_S32, shape.dims}, axis), (double)shape.dims.at[axis],
                  0, true};
    return converted(m, iota, shape.dtype);
  }
  return any_fresh(m, shape);
}

static Value find_in_a_step(Maker *m, Shape shape, bool must_be_exact) {
  Step outer = step_begin();
  Value x = find_value(m, shape, must_be_exact || !is_inexact(shape.dtype));
  if (!is_kept()) x = fresh(m, shape, x);
  step_end(outer);
  return x;
}

Value value_of(Maker *m, Shape shape) { return find_in_a_step(m, shape, false); }
Value exact_value_of(Maker *m, Shape shape) { return find_in_a_step(m, shape, true); }

Value exact(Maker *m, Value x) {
  if (x.error == 0 || m->style->is_unruly) return x;
  if (x.is_whole && x.error < 0.25 && dtype_is_float(dtype_in(x)) &&
      x.bound <= whole_limit(dtype_in(x)))
    return (Value){build_unary(&m->b, OP_ROUND_EVEN, x.node), x.bound, 0, true};
  return exact_value_of(m, x.node->shape);
}

static Value part_of(Maker *m, Op part, Value x) {
  return moved(build_unary(&m->b, part, x.node), x);
}

static Value wrapped(Maker *m, Node *x, double limit, Dtype dtype) {
  limit = fmax(floor(fmin(fmin(limit, SMALL), whole_limit(dtype))), 1);
  Node *rest = apply_number(m, OP_REMAINDER, build_convert(&m->b, x, DTYPE_S32), limit + 1);
  return (Value){build_convert(&m->b, rest, dtype), limit, 0, true};
}

Value whole(Maker *m, Value x, double limit) {
  if (m->style->is_unruly || !is_inexact(dtype_in(x))) return x;
  x = exact(m, x);
  if (x.is_whole && x.bound <= limit) return x;
  if (dtype_is_float(dtype_in(x))) return wrapped(m, x.node, limit, dtype_in(x));
  Value real = whole(m, part_of(m, OP_REAL, x), limit / 2);
  Value imaginary = whole(m, part_of(m, OP_IMAG, x), limit / 2);
  return (Value){build_binary(&m->b, OP_COMPLEX, real.node, imaginary.node),
                 real.bound + imaginary.bound, 0, true};
}

Value bounded(Maker *m, Value x, double limit) {
  if (m->style->is_unruly || !is_inexact(dtype_in(x)) || x.bound <= limit) return x;
  if (isinf(x.bound) || dtype_is_complex(dtype_in(x))) return whole(m, x, limit);
  x.bound = fmax(floor(fmin(limit, whole_limit(dtype_in(x)))), 1);
  Shape scalar = {dtype_in(x)};
  Node *lowest = build_full(&m->b, scalar, -x.bound);
  x.node =
      build(&m->b, (Draft){OP_CLAMP, NODES(lowest, x.node, build_full(&m->b, scalar, x.bound))});
  return x;
}

Value ordered(Maker *m, Value x) {
  x = exact(m, as_real(m, x));
  if (!is_inexact(dtype_in(x))) return x;
  Node *zero = build_full(&m->b, x.node->shape, 0);
  Node *is_kept = build_compare(&m->b, COMPARE_GT, build_unary(&m->b, OP_ABS, x.node), zero);
  return moved(build_select(&m->b, is_kept, x.node, zero), x);
}

Value as_real(Maker *m, Value x) {
  return dtype_is_complex(dtype_in(x)) ? part_of(m, one_in(2) ? OP_IMAG : OP_REAL, x) : x;
}

Value converted(Maker *m, Value x, Dtype dtype) {
  if (!dtype_is_complex(dtype)) x = as_real(m, x);
  if (dtype_in(x) == dtype) return x;
  if (!is_inexact(dtype)) return opaque(build_convert(&m->b, exact(m, x).node, dtype));
  if (!is_inexact(dtype_in(x)) && isinf(x.bound) && !one_in(6))
    return wrapped(m, x.node, SMALL, dtype);
  // A type with no NaN turns it into a zero of its sign.
  if (is_inexact(dtype_in(x)) && dtype_is_float(dtype) &&
      dtype_table[dtype].specials == SPECIALS_NONE && (isinf(x.bound) || m->style->is_unruly))
    x = ordered(m, x);
  x.node = build_convert(&m->b, x.node, dtype);
  if (x.error > 0) return rounded(x, 1);
  if (!x.is_whole || x.bound > whole_limit(dtype)) x.bound *= 1.5;
  return x.bound <= dtype_largest(dtype_real(dtype)) ? x : opaque(x.node);
}

Value as_float(Maker *m, Value x) {
  x = as_real(m, x);
  return dtype_is_float(dtype_in(x)) ? x : converted(m, x, DTYPE_F32);
}

Value as_wide_float(Maker *m, Value x) {
  return converted(m, x, dtype_real(dtype_in(x)) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
}

Value summable(Maker *m, Value x, Dtype dtype, int64_t terms, int factors) {
  double limit = pow(whole_limit(dtype) / (double)max64(terms, 1), 1.0 / factors);
  bool may_round = dtype_bits(dtype_real(dtype)) >= 32 && terms <= 300;
  return may_round && (x.error > 0 || one_in(3)) ? bounded(m, x, SMALL) : whole(m, x, limit);
}

// Roundings add up like a random walk, and this allows for a long one.
Value summed(Node *node, Value x, int64_t terms) {
  double count = (double)terms;
  if (!terms) return rounded((Value){node, 0, 0, true}, 0);
  return rounded((Value){node, count * x.bound, count * x.error, x.is_whole}, 2 * sqrt(count) + 2);
}
