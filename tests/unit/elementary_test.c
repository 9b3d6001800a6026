// The error of each real function against long double, and its special values.
// With an argument, it sweeps that many points for each and prints the errors that it finds.
#include "elementwise.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

typedef long double Exact;

static int64_t point_count = 6000;
static bool prints_errors;

static Exact logistic(Exact x) { return 1 / (1 + expl(-x)); }
static Exact rsqrt_exact(Exact x) { return 1 / sqrtl(x); }
static Exact lgamma_exact(Exact x) { return lgammal_r(x, &(int){0}); }

// Newton's method on log(erfc), which is concave, and near zero on erf itself.
static Exact erf_inv(Exact x) {
  Exact a = fabsl(x);
  if (!(a < 1)) return a == 1 ? x * INFINITY : NAN;
  Exact y = a < 0.5 ? a : sqrtl(-logl(1 - a));
  for (int i = 0; i < 8; i++) {
    Exact slope = expl(-y * y) * M_2_SQRTPIl;
    y += a < 0.5 ? (a - erfl(y)) / slope : logl(erfcl(y) / (1 - a)) * erfcl(y) / slope;
  }
  return copysignl(y, x);
}

static Exact digamma(Exact x) {
  if (x <= 0 && x == floorl(x)) return NAN;
  if (x < 0) return digamma(1 - x) - M_PIl / tanl(M_PIl * (x - roundl(x)));
  enum { STEPS = 200 };
  Exact sum = 0, y = x + STEPS, t = 1 / (y * y);
  for (int i = STEPS - 1; i >= 0; i--) sum += 1 / (x + i);
  return logl(y) - 0.5L / y - t * (1.0L / 12 - t * (1.0L / 120 - t / 252)) - sum;
}

// The power series, and for large arguments the asymptotic one.
static Exact bessel_i1e(Exact x) {
  Exact a = fabsl(x), sum = 0, term = a < 40 ? a / 2 : 1;
  for (int k = 1; k < (a < 40 ? 100 : 40); k++) {
    sum += term;
    term *= a < 40 ? a * a / (4 * k * (k + 1)) : ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * a);
  }
  return copysignl(a < 40 ? sum * expl(-a) : sum / sqrtl(2 * M_PIl * a), x);
}

typedef struct {
  Op op;
  Exact (*unary)(Exact);
  double bounds[2]; // In ULPs, for f32 and f64.
  // Near its zeros, a function may have the error that it would have at this size.
  double least_size;
  Exact (*binary)(Exact, Exact);
} Case;

static const Case CASES[] = {
    {OP_EXP, expl, {3.5, 2}},
    {OP_EXPM1, expm1l, {5, 2}},
    {OP_LOG, logl, {1.5, 1}},
    {OP_LOG1P, log1pl, {2, 2}},
    {OP_LOGISTIC, logistic, {2.5, 2.5}},
    {OP_RSQRT, rsqrt_exact, {2, 2}},
    {OP_CBRT, cbrtl, {1, 1}},
    {OP_SIN, sinl, {0.6, 1.5}},
    {OP_COS, cosl, {0.6, 1.5}},
    {OP_TAN, tanl, {1, 1}},
    {OP_ASIN, asinl, {1, 1}},
    {OP_ACOS, acosl, {1, 1}},
    {OP_ATAN, atanl, {2, 2.5}},
    {OP_SINH, sinhl, {3, 2.5}},
    {OP_COSH, coshl, {2.5, 2.5}},
    {OP_TANH, tanhl, {3, 3}},
    {OP_ASINH, asinhl, {2, 2}},
    {OP_ACOSH, acoshl, {2.5, 2.5}},
    {OP_ATANH, atanhl, {2.5, 2.5}},
    {OP_ERF, erfl, {5.5, 2}},
    {OP_ERFC, erfcl, {5.5, 6.5}},
    {OP_ERF_INV, erf_inv, {4, 5}},
    {OP_LGAMMA, lgamma_exact, {7, 7.5}, .least_size = 1},
    {OP_DIGAMMA, digamma, {1, 9}, .least_size = 4},
    {OP_BESSEL_I1E, bessel_i1e, {4.5, 64}},
    {OP_ROUND_AWAY, roundl, {0, 0}},
    {OP_POWER, .binary = powl, .bounds = {1, 1.5}},
    {OP_ATAN2, .binary = atan2l, .bounds = {1.4, 2.5}},
    {OP_REMAINDER, .binary = fmodl, .bounds = {0, 0}},
};

static const double SPECIAL[] = {0,          INFINITY,   NAN,   1,       2,       3,       0.5,
                                 0.49999997, 87.3,       88.72, 89.4,    708.3,   709.78,  710.47,
                                 1e30,       0x1p23 + 1, 1e-30, FLT_MAX, FLT_MIN, DBL_MAX, DBL_MIN};
enum { SPECIAL_COUNT = 2 * COUNT_OF(SPECIAL) };

static double special(int64_t i) { return i % 2 ? -SPECIAL[i / 2] : SPECIAL[i / 2]; }
static double least_normal(Dtype dtype) { return dtype == DTYPE_F32 ? FLT_MIN : DBL_MIN; }

// Of every size, evenly over several ranges, and crowded around 1.
static double random_point(Dtype dtype, uint64_t *state) {
  uint64_t bits = next_bits(state);
  double even = (double)(int64_t)next_bits(state) * 0x1p-63;
  switch (next_bits(state) % 6) {
  case 0: return element_to_double(dtype, &bits);
  case 1: return even;
  case 2: return even * 10;
  case 3: return even * log(dtype_largest(dtype));
  case 4: return ldexp(even, (int)(bits % 48) - 12);
  default: return 1 + ldexp(even, -(int)(bits % (dtype_table[dtype].mantissa_bits + 1)));
  }
}

static void store_normal(Dtype dtype, double value, void *element) {
  element_from_double(dtype, fabs(value) < least_normal(dtype) ? 0 * value : value, element);
}

static double error_in_ulps(const Case *c, Dtype dtype, double found, Exact exact) {
  double nearest = dtype == DTYPE_F32 ? (float)exact : (double)exact;
  if (isnan(nearest) || isnan(found)) return isnan(nearest) && isnan(found) ? 0 : INFINITY;
  if (exact == 0 && !c->least_size)
    return found == 0 && !signbit(found) == !signbit(nearest) ? 0 : INFINITY;
  if (found == nearest && isinf(found)) return 0;
  // A result on the very edge of the normal range may be flushed too.
  if (found == 0 && fabs(nearest) <= least_normal(dtype) * 1.000001) return 0;
  int exponent = ilogbl(fmaxl(fabsl(exact), c->least_size));
  return isinf(nearest)
             ? INFINITY
             : (double)ldexpl(fabsl(found - exact), dtype_table[dtype].mantissa_bits - exponent);
}

// Returns whether the bound holds.
static bool sweep(const Case *c, Dtype dtype) {
  int64_t size = dtype_bytes(dtype);
  char *x = malloc((size_t)(3 * point_count * size));
  assert_non_null(x);
  char *y = x + point_count * size, *out = y + point_count * size;
  uint64_t state = c->op;
  for (int64_t i = 0; i < point_count; i++) {
    bool is_special = i < (c->binary ? SPECIAL_COUNT * SPECIAL_COUNT : SPECIAL_COUNT);
    store_normal(dtype, is_special ? special(i % SPECIAL_COUNT) : random_point(dtype, &state),
                 x + i * size);
    store_normal(dtype, is_special ? special(i / SPECIAL_COUNT) : random_point(dtype, &state),
                 y + i * size);
  }
  run_elementwise((Elementwise){c->op, dtype, dtype, point_count, x, c->binary ? y : NULL, out});

  double worst = -1, at_x = 0, at_y = 0, result = 0;
  for (int64_t i = 0; i < point_count; i++) {
    double a = element_to_double(dtype, x + i * size), b = element_to_double(dtype, y + i * size);
    double found = element_to_double(dtype, out + i * size);
    double error = error_in_ulps(c, dtype, found, c->binary ? c->binary(a, b) : c->unary(a));
    if (error <= worst) continue;
    worst = error;
    at_x = a;
    at_y = c->binary ? b : 0;
    result = found;
  }
  free(x);
  bool holds = worst <= c->bounds[dtype == DTYPE_F64];
  if (prints_errors || !holds)
    printf("%s %s: %.2f ULP at (%.17g, %.17g), giving %.17g\n", op_name(c->op), dtype_name(dtype),
           worst, at_x, at_y, result);
  return holds;
}

static void functions_keep_their_bounds(void **state) {
  (void)state;
  int failures = 0;
  for (int i = 0; i < COUNT_OF(CASES); i++)
    failures += !sweep(&CASES[i], DTYPE_F32) + !sweep(&CASES[i], DTYPE_F64);
  assert_int_equal(failures, 0);
}

// Every f32 from `low` to `high`: the result is at most 1, and reaches it.
static void check_saturation(Op op, float low, float high) {
  enum { MOST = 1 << 22 };
  static float x[MOST], out[MOST];
  int count = 1;
  for (x[0] = low; x[count - 1] < high; count++) x[count] = nextafterf(x[count - 1], high);
  run_elementwise((Elementwise){op, DTYPE_F32, DTYPE_F32, count, x, NULL, out});
  float greatest = 0;
  for (int i = 0; i < count; i++) greatest = fmaxf(greatest, out[i]);
  assert_true(greatest == 1 && out[count - 1] == 1);
}

static void tanh_and_erf_saturate_at_one(void **state) {
  (void)state;
  check_saturation(OP_TANH, 7.5F, 10);
  check_saturation(OP_ERF, 3.4F, 4);
}

static double apply_f64(Op op, double x, double y, bool y_is_constant) {
  double out;
  run_elementwise((Elementwise){op, DTYPE_F64, DTYPE_F64, 1, &x, &y, &out, y_is_constant});
  return out;
}

static void constant_exponents_agree_with_pow(void **state) {
  (void)state;
  const double exponents[] = {1, 2, 3, -1, 0.5};
  for (int i = 0; i < COUNT_OF(exponents); i++)
    for (int j = 0; j < SPECIAL_COUNT; j++) {
      double found = apply_f64(OP_POWER, special(j), exponents[i], true);
      assert_true(error_in_ulps(&(Case){0}, DTYPE_F64, found, powl(special(j), exponents[i])) <
                  1.5);
    }
}

static void assert_near(double found, double expected) {
  assert_true(fabs(found - expected) <= 1e-14 * fabs(expected));
}

static void zeta_and_polygamma_have_their_closed_forms(void **state) {
  (void)state;
  const double apery = 1.2020569031595942, euler = 0.5772156649015329;
  assert_near(apply_f64(OP_ZETA, 2, 1, false), M_PI * M_PI / 6);
  assert_near(apply_f64(OP_ZETA, 3, 0.5, false), 7 * apery);
  assert_near(apply_f64(OP_ZETA, 3, -1.5, false), 7 * apery - 8 - 8.0 / 27);
  assert_true(isinf(apply_f64(OP_ZETA, 1, 2, false)));
  assert_true(isnan(apply_f64(OP_ZETA, 2.5, -0.5, false)));
  assert_near(apply_f64(OP_POLYGAMMA, 0, 1, false), -euler);
  assert_near(apply_f64(OP_POLYGAMMA, 1, 0.5, false), M_PI * M_PI / 2);
  assert_near(apply_f64(OP_POLYGAMMA, 2, 1, false), -2 * apery);
  assert_true(isnan(apply_f64(OP_POLYGAMMA, 1.5, 1, false)));
}

int main(int argc, char **argv) {
  prints_errors = argc > 1;
  if (prints_errors) point_count = strtoll(argv[1], NULL, 10);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_keep_their_bounds),
      cmocka_unit_test(tanh_and_erf_saturate_at_one),
      cmocka_unit_test(constant_exponents_agree_with_pow),
      cmocka_unit_test(zeta_and_polygamma_have_their_closed_forms),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
