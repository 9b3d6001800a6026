// The approximations that tools/fit_polynomials.py fits.
#pragma once

enum { POLYNOMIAL_MOST_TERMS = 20 };

typedef struct {
  int count;
  double terms[POLYNOMIAL_MOST_TERMS]; // From the constant up.
} Polynomial;

typedef struct {
  Polynomial numerator, denominator;
} Rational;

extern const Polynomial exp_f32, exp_f64;     // e^r = 1 + r P(r)
extern const Polynomial expm1_f32, expm1_f64; // e^r - 1 = r + r^2 P(r)
extern const Polynomial log_f32;              // log(1 + f) = f + f^2 P(f)
extern const Polynomial pow_log2;             // log2((1 + s) / (1 - s)) = s P(s^2)
extern const Polynomial pow_atanh;            // atanh(s) = s + s^3 / 3 + s^5 P(s^2)
extern const Polynomial pow_exp2;             // 2^r = 1 + r P(r)
extern const Polynomial cos_f64;              // cos(r) = 1 + r^2 P(r^2)
// f(x) = x + x^3 P(x^2)
extern const Polynomial sin_f32, sin_f64, atan_f32, atan_f64, atanh_f64;

extern const Polynomial tanh_f32, tanh_f64; // tanh(r) = r P(r^2)
extern const Rational erf_f32;              // erf(x) = x R(x^2)
extern const Polynomial erf_f64;            // erf(x) = x P(x^2)
extern const Rational erfc_f32, erfc_f64;   // erfc(x) = e^(-x^2) R(x)
// With w = -log(1 - x^2), erf_inv(x) = x R(w); in the tail, x R(sqrt(w) - 2.5).
extern const Rational erf_inv_f32, erf_inv_central_f64, erf_inv_tail_f64;
extern const Rational lgamma_f32, lgamma_f64; // lgamma(1 + t) = t (t - 1) R(t)
// What Stirling's formula leaves of lgamma(x) is P(1 / x^2) / x.
extern const Polynomial stirling_f32, stirling_f64;
extern const Rational bessel_i1e_central_f32, bessel_i1e_central_f64; // x R(x)
extern const Rational bessel_i1e_tail_f32, bessel_i1e_tail_f64;       // R(16 / x - 1) / sqrt(x)
