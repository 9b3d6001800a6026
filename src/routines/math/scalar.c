// The functions that SLEEF lacks, an element at a time and always in double precision.
#include "routines/math/tables.h"

#include <complex.h>
#include <math.h>

static double complex complex_of(double x, double y) { return __builtin_complex(x, y); }
static double casin_real(double x, double y) { return creal(casin(complex_of(x, y))); }
static double casin_imag(double x, double y) { return cimag(casin(complex_of(x, y))); }
static double cacos_real(double x, double y) { return creal(cacos(complex_of(x, y))); }
static double catanh_real(double x, double y) { return creal(catanh(complex_of(x, y))); }
static double catanh_imag(double x, double y) { return cimag(catanh(complex_of(x, y))); }

// x^-s. The polygamma functions have small whole exponents, which need no logarithm.
static double inverse_power(double x, double s) {
  enum { MOST_FACTORS = 6 };
  if (s > MOST_FACTORS || s != (int)s) return pow(x, -s);
  double inverse = 1 / x, power = inverse;
  for (int i = 1; i < (int)s; i++) power *= inverse;
  return power;
}

// The sum of (q + k)^-s over k >= 0, for q > 0: some terms, then the Euler-Maclaurin formula.
static double zeta_of_positive(double s, double q) {
  // B(2k) / (2k)!, from k = 1.
  static const double bernoulli[] = {
      1.0 / 12,
      -1.0 / 720,
      1.0 / 30240,
      -1.0 / 1209600,
      1.0 / 47900160,
      -691.0 / 1307674368000,
      1.0 / 74724249600,
      -3617.0 / 10670622842880000.0,
      43867.0 / 5109094217170944000.0,
      -174611.0 / 802857662698291200000.0,
  };
  enum { DIRECT_TERMS = 10 }; // With fewer, the series above stops short of double precision.
  double sum = 0;
  for (int k = 0; k < DIRECT_TERMS; k++) sum += inverse_power(q + k, s);
  double w = q + DIRECT_TERMS;
  double first = inverse_power(w, s);
  if (first == 0) return sum + pow(w, 1 - s) / (s - 1);
  double tail = w / (s - 1) + 0.5;
  double derivative = s / w, inverse_square = 1 / (w * w);
  for (int k = 0; k < COUNT_OF(bernoulli); k++) {
    tail += bernoulli[k] * derivative;
    derivative *= (s + 2 * k + 1) * (s + 2 * k + 2) * inverse_square;
  }
  return sum + first * tail;
}

static double hurwitz_zeta(double s, double q) {
  if (s == 1) return INFINITY;
  if (!(s > 1) || isnan(q)) return NAN;
  if (q > 0) return zeta_of_positive(s, q);
  if (s != floor(s)) return NAN;
  bool even = fmod(s, 2) == 0;
  double fraction = q - floor(q);
  if (q == floor(q)) return even ? INFINITY : NAN;
  // The terms of negative base, mirrored, are the difference of two whole sums.
  double mirrored = zeta_of_positive(s, ceil(q) - q) - zeta_of_positive(s, 1 - q);
  return zeta_of_positive(s, fraction) + (even ? mirrored : -mirrored);
}

static double round_down(double x, UNUSED double y) { return floor(x); }
static double round_up_to_integer(double x, UNUSED double y) { return ceil(x); }
static double round_to_zero(double x, UNUSED double y) { return trunc(x); }
static double round_to_even(double x, UNUSED double y) { return nearbyint(x); }

typedef union {
  _Float16 value;
  uint16_t bits;
} Half;

static double from_half(double x, UNUSED double y) { return (Half){.bits = (uint16_t)x}.value; }
static double to_half(double x, UNUSED double y) { return (Half){(_Float16)x}.bits; }

void math_fma_f32(void *out, const void *a, const void *b, int64_t count) {
  const float *x = a, *y = b;
  for (int64_t i = 0; i < count; i++) ((float *)out)[i] = fmaf(x[i], y[i], y[count + i]);
}

void math_fma_f64(void *out, const void *a, const void *b, int64_t count) {
  const double *x = a, *y = b;
  for (int64_t i = 0; i < count; i++) ((double *)out)[i] = fma(x[i], y[i], y[count + i]);
}

static void map_floats(double (*function)(double, double), float *out, const float *a,
                       const float *b, int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = (float)function(a[i], b[i]);
}

static void map_doubles(double (*function)(double, double), double *out, const double *a,
                        const double *b, int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = function(a[i], b[i]);
}

#define ARRAY(...)
#define VECTOR(...)
#define SCALAR(NAME, function)                                                                     \
  void math_##function##_f32(void *out, const void *a, const void *b, int64_t count) {             \
    map_floats(function, out, a, b, count);                                                        \
  }                                                                                                \
  void math_##function##_f64(void *out, const void *a, const void *b, int64_t count) {             \
    map_doubles(function, out, a, b, count);                                                       \
  }
#include "routines/math/functions.def"

MathFunction *const math_table_scalar[MATH_LIBRARY_SIZE] = {
#define VECTOR(...) NULL, NULL,
#define SCALAR(NAME, function) math_##function##_f32, math_##function##_f64,
#define ARRAY(...) SCALAR(__VA_ARGS__)
#include "routines/math/functions.def"
};
