// Random numbers from the counter-based generators of Salmon et al., "Parallel random numbers: as
// easy as 1, 2, 3". Counters and outputs are laid out as XLA lays them out, to give the same bits.
#include "passes/expand_families.h"

#include <math.h>

typedef struct {
  Node *bits;  // u64 if 64 bits were asked for, and otherwise u32.
  Node *state; // Advanced past them.
} Drawn;

static Node *low_half(Builder *b, Node *x) { return build_convert(b, x, DTYPE_U32); }

static Node *high_half(Builder *b, Node *x) {
  return low_half(b, build_with_int(b, OP_SHIFT_RIGHT, x, 32));
}

static Node *join_halves(Builder *b, Node *low, Node *high) {
  return build_binary(b, OP_OR, build_convert(b, low, DTYPE_U64),
                      build_with_int(b, OP_SHIFT_LEFT, build_convert(b, high, DTYPE_U64), 32));
}

// start, start + 1, ...
static Node *count_from(Builder *b, Node *start, int64_t count) {
  return build_binary(b, OP_ADD, build_repeat(b, start, INTS(count)),
                      build_iota(b, (Shape){DTYPE_U64, INTS(count)}, 0));
}

// op(x, scalar)
static Node *with_scalar(Builder *b, Op op, Node *x, Node *scalar) {
  return build_binary(b, op, x, build_repeat(b, scalar, x->shape.dims));
}

// Threefry-2x32 with 20 rounds, in place.
static void threefry(Builder *b, Node *key, Node *x[2]) {
  static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  Node *keys[3] = {low_half(b, key), high_half(b, key)};
  keys[2] = build_with_int(b, OP_XOR, build_binary(b, OP_XOR, keys[0], keys[1]), 0x1BD11BDA);
  for (int round = 0;; round++) {
    if (round % 4 == 0) {
      int injection = round / 4;
      x[0] = with_scalar(b, OP_ADD, x[0], keys[injection % 3]);
      x[1] = with_scalar(b, OP_ADD, x[1],
                         build_with_int(b, OP_ADD, keys[(injection + 1) % 3], injection));
    }
    if (round == 20) return;
    int rotation = rotations[round % 8];
    Node *rotated = build_binary(b, OP_OR, build_with_int(b, OP_SHIFT_LEFT, x[1], rotation),
                                 build_with_int(b, OP_SHIFT_RIGHT, x[1], 32 - rotation));
    x[0] = build_binary(b, OP_ADD, x[0], x[1]);
    x[1] = build_binary(b, OP_XOR, x[0], rotated);
  }
}

// The axis along which the two words of a block are neighbours: the first of even size, or else
// the first of the longest.
static int pairing_axis(Ints dims) {
  int longest = 0;
  for (int axis = 0; axis < dims.count; axis++) {
    if (dims.at[axis] % 2 == 0) return axis;
    if (dims.at[axis] > dims.at[longest]) longest = axis;
  }
  return longest;
}

static Drawn draw_threefry(Builder *b, Node *state, Ints dims, bool wide) {
  Ints whole = dims.count ? dims : INTS(1);
  int axis = pairing_axis(whole);
  Ints blocks = wide ? whole : dims_with(b, whole, axis, ceil_div(whole.at[axis], 2));
  Node *key = build_pick(b, state, 0, 0), *start = build_pick(b, state, 0, 1);
  Node *counters = build_reshape(b, count_from(b, start, ints_product(blocks)), blocks);
  Node *x[2] = {low_half(b, counters), high_half(b, counters)};
  threefry(b, key, x);

  Node *bits = wide ? join_halves(b, x[0], x[1]) : build_stack(b, NODES(x[0], x[1]), axis + 1);
  if (!wide) {
    bits = build_reshape(b, bits, dims_with(b, whole, axis, 2 * blocks.at[axis]));
    bits = build_slice_axis(b, bits, axis, 0, whole.at[axis]);
  }
  Node *next = build_with_int(b, OP_ADD, start, ints_product(blocks));
  Nodes words = nodes_of_one(b->arena, key);
  PUSH(b->arena, &words, next);
  if (node_dim(state, 0) == 3) PUSH(b->arena, &words, build_pick(b, state, 0, 2));
  return (Drawn){build_reshape(b, bits, dims), build_stack(b, words, 0)};
}

// Philox-4x32 with 10 rounds, in place.
static void philox(Builder *b, Node *key, Node *x[4]) {
  static const int64_t multipliers[2] = {0xCD9E8D57, 0xD2511F53};
  static const int64_t key_steps[2] = {0x9E3779B9, 0xBB67AE85};
  Node *keys[2] = {low_half(b, key), high_half(b, key)};
  for (int round = 0; round < 10; round++) {
    Node *factors[2] = {x[2], x[0]};
    for (int64_t i = 0; i < 2; i++) {
      Node *high = build_with_int(b, OP_MULHI, factors[i], multipliers[i]);
      x[2 * i] = with_scalar(b, OP_XOR, build_binary(b, OP_XOR, high, x[2 * i + 1]), keys[i]);
      x[2 * i + 1] = build_with_int(b, OP_MULTIPLY, factors[i], multipliers[i]);
      keys[i] = build_with_int(b, OP_ADD, keys[i], key_steps[i]);
    }
  }
}

// The upper word of a 128-bit counter whose lower word went from `start` to `low`.
static Node *carry_into(Builder *b, Node *high, Node *start, Node *low) {
  Node *wrapped = build_compare(b, COMPARE_LT, low, build_repeat(b, start, low->shape.dims));
  return with_scalar(b, OP_ADD, build_convert(b, wrapped, DTYPE_U64), high);
}

// In a state of two words, the key doubles as the counter's upper word.
static Drawn draw_philox(Builder *b, Node *state, Ints dims, bool wide) {
  bool has_high = node_dim(state, 0) == 3;
  Node *key = build_pick(b, state, 0, 0), *start = build_pick(b, state, 0, 1);
  Node *start_high = has_high ? build_pick(b, state, 0, 2) : key;
  int64_t count = ints_product(dims), blocks = ceil_div(count, wide ? 2 : 4);
  Node *low = count_from(b, start, blocks), *high = carry_into(b, start_high, start, low);
  Node *x[4] = {low_half(b, low), high_half(b, low), low_half(b, high), high_half(b, high)};
  philox(b, key, x);

  Node *bits = build_stack(
      b, wide ? NODES(join_halves(b, x[0], x[1]), join_halves(b, x[2], x[3])) : (Nodes){x, 4}, 1);
  bits = build_slice_axis(b, build_reshape(b, bits, INTS(node_elements(bits))), 0, 0, count);
  Node *next = build_with_int(b, OP_ADD, start, blocks);
  Nodes words = nodes_of_one(b->arena, key);
  PUSH(b->arena, &words, next);
  if (has_high) PUSH(b->arena, &words, carry_into(b, start_high, start, next));
  return (Drawn){build_reshape(b, bits, dims), build_stack(b, words, 0)};
}

// Views `x` as elements of another type, in the given dimensions.
static Node *reinterpret(Builder *b, Node *x, Shape shape) {
  int from = dtype_bits(x->shape.dtype), to = dtype_bits(shape.dtype);
  if (from < to) x = build_reshape(b, x, ints_join(b->arena, shape.dims, INTS(to / from)));
  Ints dims = from > to ? ints_join(b->arena, x->shape.dims, INTS(from / to)) : shape.dims;
  Node *cast = build(b, (Draft){OP_BITCAST, NODES(x), .shapes = SHAPES({shape.dtype, dims})});
  return build_reshape(b, cast, shape.dims);
}

Nodes expand_rng_bits(Builder *b, const Node *draft) {
  Node *given = node_operand(draft, 0);
  Shape output = result_shape(draft, 1);
  int64_t state_bits = node_elements(given) * dtype_bits(given->shape.dtype);
  if (node_rank(given) != 1 || (state_bits != 128 && state_bits != 192))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "a random generator's state must be two or three 64-bit words, not %s",
            shape_text(b->arena, given->shape));
  Dtype word = dtype_of(KIND_UNSIGNED, dtype_bits(output.dtype));
  if (word == DTYPE_NONE || dtype_is_complex(output.dtype))
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED, "cannot generate random bits of type %s",
            dtype_name(output.dtype));

  Node *state = reinterpret(b, given, (Shape){DTYPE_U64, INTS(state_bits / 64)});
  bool wide = word == DTYPE_U64;
  Drawn drawn = node_int(draft, ATTR_ALGORITHM) == RNG_THREE_FRY
                    ? draw_threefry(b, state, output.dims, wide)
                    : draw_philox(b, state, output.dims, wide);
  Nodes values = nodes_of_one(b->arena, reinterpret(b, drawn.state, given->shape));
  PUSH(b->arena, &values, build_bitcast(b, build_convert(b, drawn.bits, word), output.dtype));
  return values;
}

static Node *fresh_bits(Builder *b, Ints dims, bool wide) {
  Attrs attrs = ATTRS({ATTR_INDEX, .integer = ROUTINE_SEED}, {ATTR_SIDE_EFFECT, .integer = 1});
  Node *seed =
      build(b, (Draft){OP_ROUTINE, .attrs = attrs, .shapes = SHAPES({DTYPE_U64, INTS(2)})});
  return draw_philox(b, seed, dims, wide).bits;
}

// Multiples of 2^-digits in [0, 1).
static Node *fresh_fractions(Builder *b, Shape shape, int digits) {
  Node *bits = fresh_bits(b, shape.dims, shape.dtype == DTYPE_F64);
  Node *top = build_with_int(b, OP_SHIFT_RIGHT, bits, dtype_bits(shape.dtype) - digits);
  return build_with_real(b, OP_MULTIPLY, build_convert(b, top, shape.dtype), ldexp(1, -digits));
}

static Node *uniform_integers(Builder *b, Shape shape, Node *low, Node *high) {
  low = build_convert(b, low, DTYPE_U64);
  Node *range = build_binary(b, OP_SUBTRACT, build_convert(b, high, DTYPE_U64), low);
  Node *offsets = with_scalar(b, OP_MULHI, fresh_bits(b, shape.dims, true), range);
  return build_convert(b, with_scalar(b, OP_ADD, offsets, low), shape.dtype);
}

static Node *uniform_floats(Builder *b, Shape shape, Node *low, Node *high) {
  Dtype wide = working_dtype(shape.dtype);
  Node *start = build_convert(b, low, wide);
  Node *range = build_binary(b, OP_SUBTRACT, build_convert(b, high, wide), start);
  Node *unit =
      fresh_fractions(b, (Shape){wide, shape.dims}, dtype_table[shape.dtype].mantissa_bits + 1);
  Node *x = with_scalar(b, OP_ADD, with_scalar(b, OP_MULTIPLY, unit, range), start);
  x = build_convert(b, x, shape.dtype);
  // Rounding may have reached the upper bound, which is excluded.
  Node *inside = build_compare(b, COMPARE_LT, x, build_repeat(b, high, shape.dims));
  return build_select(b, inside, x, build_repeat(b, low, shape.dims));
}

static Node *normal_floats(Builder *b, Shape shape, Node *mean, Node *deviation) {
  Dtype wide = working_dtype(shape.dtype);
  int digits = dtype_table[wide].mantissa_bits;
  Node *unit = fresh_fractions(b, (Shape){wide, shape.dims}, digits);
  Node *open = // Symmetric, and strictly between -1 and 1.
      build_with_real(b, OP_ADD, build_with_real(b, OP_MULTIPLY, unit, 2), ldexp(1, -digits) - 1);
  Node *scale = build_with_real(b, OP_MULTIPLY, build_convert(b, deviation, wide), M_SQRT2);
  Node *x = with_scalar(b, OP_MULTIPLY, build_unary(b, OP_ERF_INV, open), scale);
  return build_convert(b, with_scalar(b, OP_ADD, x, build_convert(b, mean, wide)), shape.dtype);
}

Nodes expand_rng(Builder *b, const Node *draft) {
  Shape shape = result_shape(draft, 0);
  Node *first = node_operand(draft, 0), *second = node_operand(draft, 1);
  bool normal = node_int(draft, ATTR_DISTRIBUTION) == DISTRIBUTION_NORMAL;
  if (dtype_is_float(shape.dtype))
    return nodes_of_one(b->arena,
                        (normal ? normal_floats : uniform_floats)(b, shape, first, second));
  if (normal || dtype_is_complex(shape.dtype))
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "there is no %s distribution of type %s",
            normal ? "normal" : "uniform", dtype_name(shape.dtype));
  return nodes_of_one(b->arena, uniform_integers(b, shape, first, second));
}
