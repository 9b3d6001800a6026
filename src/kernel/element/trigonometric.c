// Sine, cosine and arctangent.
#include "kernel/element/elementary.h"

// An F64 that is not negative, as quadrant * pi / 2 + r, where |r| is at most about pi / 4.
typedef struct {
  KValue quadrant; // In the low bits of an integer.
  KValue sin, cos; // Of r.

} Angle;

// Each part is what rounding left of those before.
static const double HALF_PI[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                 -0x1.f1976b7ed8fbcp-110};
// Up to here, the error in x * 2 / pi leaves r in the polynomials' range.
static const double MOST_F64 = 0x1p32, MOST_F32 = 0x1p18;

static Angle reduce(Emitter *e, KValue a) {
  const double shift = 0x1.8p52;
  KValue shifted = add_scaled(e, a, M_2_PI, number(e, a, shift));
  KValue n = add_to(e, shifted, -shift);
  KValue exact = add_scaled(e, n, -HALF_PI[0], a);
  // Not fused: this way exact - r is exact too.
  KValue r = sub(e, exact, mul_by(e, n, HALF_PI[1]));
  KValue r_low = add_scaled(e, n, -HALF_PI[1], sub(e, exact, r));
  r_low = add_scaled(e, n, -HALF_PI[2], r_low);

  KValue z = square(e, r);
  KValue sin_rest = k_fma(e, mul(e, r, z), emit_polynomial(e, &sin_f64, z), r_low);
  KValue cos_rest = k_fma(e, z, emit_polynomial(e, &cos_f64, z), negate(e, mul(e, r, r_low)));
  return (Angle){bits_of(e, shifted), add(e, r, sin_rest), add_to(e, cos_rest, 1)};
}

// The sine of the angle after `turns` more right angles.
static KValue sine_of(Emitter *e, Angle angle, int turns) {
  KValue is_odd = with_bits(e, K_NE, with_bits(e, K_AND, angle.quadrant, 1), 0);
  KValue y = turns % 2 ? k_select(e, is_odd, angle.sin, angle.cos)
                       : k_select(e, is_odd, angle.cos, angle.sin);

  KValue sign = with_bits(e, K_SHL, with_bits(e, K_ADD, angle.quadrant, turns), 62);
  return flip_sign(e, y, float_of(e, sign));
}

// The same for an F32 that is not negative. In F64, one polynomial spans half a turn,
// and the result is as good as rounded once.
static KValue sine_of_f32(Emitter *e, KValue a, int turns) {
  const double shift = 0x1.8p23;
  KValue half_turns = add_scaled(e, a, M_1_PI, number(e, a, turns ? 0.5 : -0.0));
  KValue shifted = add_to(e, half_turns, shift);
  KValue n = convert(e, K_F64, add_to(e, shifted, -shift));
  if (turns) n = add_to(e, n, -0.5);
  KValue r = add_scaled(e, n, -2 * HALF_PI[0], convert(e, K_F64, a));
  r = add_scaled(e, n, -2 * HALF_PI[1], r);
  KValue z = square(e, r);
  KValue y = convert(e, K_F32, k_fma(e, mul(e, r, z), emit_polynomial(e, &sin_f32, z), r));
  return float_of(e,
                  k_binary(e, K_XOR, bits_of(e, y), with_bits(e, K_SHL, bits_of(e, shifted), 31)));
}

// The sine of a >= 0 plus `turns` right angles, which the library has as `name`.
static KValue sine_of_magnitude(Emitter *e, KValue a, int turns, MathName name) {
  if (is_f64(e, a))
    return library_if(e, is_above(e, a, MOST_F64), name, a, 0, sine_of(e, reduce(e, a), turns));
  KValue is_huge = is_above(e, a, MOST_F32), wide = convert(e, K_F64, a);
  KValue far = convert(e, K_F32, library_if(e, is_huge, name, wide, 0, wide));
  return k_select(e, is_huge, far, sine_of_f32(e, a, turns));
}

KValue emit_sin(Emitter *e, KValue x) {
  return flip_sign(e, sine_of_magnitude(e, magnitude(e, x), 0, MATH_SIN), x);
}

KValue emit_cos(Emitter *e, KValue x) { return sine_of_magnitude(e, magnitude(e, x), 1, MATH_COS); }

// The library's would flush the smallest arguments on the way.
KValue emit_tan(Emitter *e, KValue x) {
  return k_select(e, is_below(e, magnitude(e, x), 0x1p-30), x, library(e, MATH_TAN, x, 0));
}

KValue emit_atan2(Emitter *e, KValue y, KValue x) {

  KValue ax = magnitude(e, x), ay = magnitude(e, y);
  KValue steep = less(e, ax, ay);
  KValue t = divide(e, k_select(e, steep, ax, ay), k_select(e, steep, ay, ax));
  // That leaves out 0 / 0 and infinity / infinity.
  KValue diagonal = number_if(e, is_exactly(e, ay, 0), 0, number(e, t, 1));
  t = k_select(e, equal(e, ax, ay), diagonal, t);
  t = convert(e, K_F64, t);
  KValue z = square(e, t);
  KValue angle =
      k_fma(e, mul(e, t, z), emit_polynomial(e, is_f64(e, x) ? &atan_f64 : &atan_f32, z), t);

  // The result is that, added to or taken from 0, 1 or 2 right angles.
  KValue turns = number_if(e, steep, 1, number_if(e, has_sign_bit(e, x), 2, number(e, x, 0)));
  KValue sign = flip_sign(e, number_if(e, steep, -1, number(e, x, 1)), x);
  turns = convert(e, K_F64, turns);
  angle = k_fma(e, convert(e, K_F64, sign), angle, mul_by(e, turns, HALF_PI[1]));
  return merge_sign(e, convert(e, k_type(e, x), add_scaled(e, turns, HALF_PI[0], angle)), y);
}
