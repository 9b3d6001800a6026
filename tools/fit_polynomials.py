"""Fits the approximations that kernels expand, and prints src/kernel/element/coefficients.c.

    python tools/fit_polynomials.py | clang-format > src/kernel/element/coefficients.c

Each is a minimax polynomial or quotient of polynomials, found by the Remez exchange. The error
quoted beside it is the relative error of the whole function, in exact arithmetic, once the
coefficients are rounded. tests/unit/elementary_test.c measures the error of the real thing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

Real = Any  # An mpmath number.
mp.mp.dps = 60
GRID_POINTS = 700
MOST_EXCHANGES = 25
SINGLE, DOUBLE = 24, 53


@dataclass
class Fit:
    name: str
    bits: int  # Of the coefficients.
    target: Callable[[Real], Real]
    low: float
    high: float
    terms: int
    denominator_terms: int = 1  # The first is always 1.
    # What an error in the target counts for. By default, its size relative to the target.
    weight: Callable[[Real], Real] | None = None
    anchored: bool = False  # The first term of the numerator is 1, too.


@dataclass
class Point:
    x: Real
    y: Real
    weight: Real


def horner(coefficients: list[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def sample(fit: Fit) -> list[Point]:
    """Chebyshev points, which never include an end of the interval."""
    points = []
    for i in range(GRID_POINTS):
        x = fit.low + (fit.high - fit.low) * (1 - mp.cospi(mp.mpf(i + 0.5) / GRID_POINTS)) / 2
        y = fit.target(x)
        points.append(Point(x, y, abs(fit.weight(x) if fit.weight else 1 / y)))
    return points


def errors(points: list[Point], p: list[Real], q: list[Real]) -> list[Real]:
    return [(horner(p, at.x) / horner(q, at.x) - at.y) * at.weight for at in points]


def level(fit: Fit, nodes: list[Point], q: list[Real]) -> tuple[list[Real], list[Real]]:
    """Makes errors of one size and alternating sign at `nodes`, linearised about `q`."""
    first = int(fit.anchored)
    rows = [
        [at.x**k for k in range(first, fit.terms)]
        + [-at.y * at.x**k for k in range(1, fit.denominator_terms)]
        + [(-1) ** i * horner(q, at.x) / at.weight]
        for i, at in enumerate(nodes)
    ]
    solution = list(mp.lu_solve(rows, [at.y - first for at in nodes]))
    split = fit.terms - first
    return [mp.mpf(1)] * first + solution[:split], [mp.mpf(1), *solution[split:-1]]


def extrema(error: list[Real], count: int) -> list[int]:
    """The peak of each run of one sign, less the smaller end until only `count` are left."""
    peaks = [0]
    for i, value in enumerate(error):
        if (value < 0) != (error[peaks[-1]] < 0):
            peaks.append(i)
        elif abs(value) > abs(error[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(error[peaks[0]]) < abs(error[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit, points: list[Point]) -> tuple[list[Real], list[Real]]:
    count = fit.terms - int(fit.anchored) + fit.denominator_terms
    nodes = [(2 * i + 1) * GRID_POINTS // (2 * count) for i in range(count)]
    q = [mp.mpf(1)]
    for _ in range(MOST_EXCHANGES):
        for _ in range(1 if fit.denominator_terms == 1 else 3):
            p, q = level(fit, [points[i] for i in nodes], q)
        previous, nodes = nodes, extrema(errors(points, p, q), count)
        if len(nodes) < count:
            raise ArithmeticError(f"the error of {fit.name} does not alternate")
        if nodes == previous:
            break
    return p, q


def rounded(coefficients: list[Real], bits: int) -> list[Real]:
    with mp.workprec(bits):
        return [+coefficient for coefficient in coefficients]


def c_polynomial(coefficients: list[Real], bits: int) -> str:
    digits = 9 if bits == SINGLE else 17
    terms = ", ".join(f"{float(c):.{digits}g}" for c in coefficients)
    return f"{{{len(coefficients)}, {{{terms}}}}}"


def c_definition(fit: Fit) -> str:
    points = sample(fit)
    p, q = (rounded(part, fit.bits) for part in remez(fit, points))
    if min(horner(q, at.x) for at in points) <= 0:
        raise ArithmeticError(f"{fit.name} has a pole")
    worst = float(max(abs(error) for error in errors(points, p, q)))
    comment = f"// On [{fit.low:.4g}, {fit.high:.4g}], within {worst:.1e}."
    if len(q) == 1:
        return f"{comment}\nconst Polynomial {fit.name} = {c_polynomial(p, fit.bits)};"
    parts = f"{c_polynomial(p, fit.bits)}, {c_polynomial(q, fit.bits)}"
    return f"{comment}\nconst Rational {fit.name} = {{{parts}}};"


def slack(r: Real) -> Real:
    """Only arguments just short of overflow reduce to more than ln(2) / 2; they count for less."""
    return 1 if r < 0.35 else 0.125


def exp_fit(name: str, bits: int, terms: int) -> Fit:
    return Fit(
        name,
        bits,
        lambda r: mp.expm1(r) / r,
        -0.3466,
        0.6932,
        terms,
        weight=lambda r: slack(r) * r / mp.exp(r),
    )


def expm1_fit(name: str, bits: int, terms: int) -> Fit:
    return Fit(
        name,
        bits,
        lambda r: (mp.expm1(r) - r) / r**2,
        -0.3466,
        0.6932,
        terms,
        weight=lambda r: slack(r) * r**2 / mp.expm1(r),
    )


def over_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """f(x) / x as a function of z = x^2."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def odd_fit(name: str, bits: int, function: Callable[[Real], Real], high: float, terms: int) -> Fit:
    """f(x) = x + x^3 P(x^2)."""
    ratio = over_root(function)
    return Fit(name, bits, lambda z: (ratio(z) - 1) / z, 0, high, terms, 1, lambda z: z / ratio(z))


def cos_fit(name: str, bits: int, high: float, terms: int) -> Fit:
    return Fit(name, bits, lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, high, terms, 1, lambda z: z)


def atanh_past_cube(z: Real) -> Real:
    return (over_root(mp.atanh)(z) - 1 - z / 3) / z**2


def scaled_erfc(x: Real) -> Real:
    return mp.erfc(x) * mp.exp(x * x)


def lgamma_over_zeros(t: Real) -> Real:
    return mp.loggamma(1 + t) / (t * (t - 1))


def stirling(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def erf_inv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def bessel_i1e(x: Real) -> Real:
    return mp.besseli(1, x) * mp.exp(-x)


def bessel_i1e_tail(u: Real) -> Real:
    x = 16 / (u + 1)
    return bessel_i1e(x) * mp.sqrt(x)


FITS = [
    exp_fit("exp_f32", SINGLE, 6),
    exp_fit("exp_f64", DOUBLE, 12),
    expm1_fit("expm1_f32", SINGLE, 5),
    expm1_fit("expm1_f64", DOUBLE, 12),
    Fit(
        "log_f32",
        SINGLE,
        lambda f: (mp.log1p(f) - f) / f**2,
        -0.2929,
        0.4143,
        8,
        weight=lambda f: f**2 / mp.log1p(f),
    ),
    odd_fit("atanh_f64", DOUBLE, mp.atanh, 0.02944, 7),
    Fit("pow_atanh", DOUBLE, atanh_past_cube, 0, 0.02944, 7, weight=lambda z: z**2),
    Fit("pow_log2", DOUBLE, over_root(lambda s: 2 * mp.atanh(s) / mp.ln2), 0, 0.02944, 5),
    Fit("pow_exp2", DOUBLE, lambda r: (2**r - 1) / r, -0.5, 0.5, 6, weight=lambda r: r / 2**r),
    odd_fit("sin_f32", DOUBLE, mp.sin, 2.56, 5),
    odd_fit("sin_f64", DOUBLE, mp.sin, 0.617, 6),
    cos_fit("cos_f64", DOUBLE, 0.617, 7),
    odd_fit("atan_f32", DOUBLE, mp.atan, 1, 9),
    odd_fit("atan_f64", DOUBLE, mp.atan, 1, 20),
    Fit("tanh_f32", SINGLE, over_root(mp.tanh), 0, 0.03003, 3, anchored=True),
    Fit("tanh_f64", DOUBLE, over_root(mp.tanh), 0, 0.03003, 7, anchored=True),
    Fit("erf_f32", SINGLE, over_root(mp.erf), 0, 15.4, 6, 6),
    Fit("erf_f64", DOUBLE, over_root(mp.erf), 0, 1, 12),
    Fit("erfc_f32", SINGLE, scaled_erfc, 0, 9.4, 5, 6, anchored=True),
    Fit("erfc_f64", DOUBLE, scaled_erfc, 0, 26.7, 10, 11, anchored=True),
    Fit("lgamma_f32", SINGLE, lgamma_over_zeros, 0, 7, 4, 5),
    Fit("lgamma_f64", DOUBLE, lgamma_over_zeros, 0, 7, 9, 10),
    Fit("stirling_f32", SINGLE, stirling, 0, 1 / 64, 2, weight=lambda z: mp.sqrt(z) / 8),
    Fit("stirling_f64", DOUBLE, stirling, 0, 1 / 64, 6, weight=lambda z: mp.sqrt(z) / 8),
    Fit("erf_inv_f32", SINGLE, erf_inv_ratio, 0, 16, 6, 6),
    Fit("erf_inv_central_f64", DOUBLE, erf_inv_ratio, 0, 6.25, 11, 11),
    Fit("erf_inv_tail_f64", DOUBLE, lambda v: erf_inv_ratio((v + 2.5) ** 2), 0, 3.51, 12, 12),
    Fit("bessel_i1e_central_f32", SINGLE, lambda x: bessel_i1e(x) / x, 0, 8, 6, 7),
    Fit("bessel_i1e_central_f64", DOUBLE, lambda x: bessel_i1e(x) / x, 0, 8, 11, 12),
    Fit("bessel_i1e_tail_f32", SINGLE, bessel_i1e_tail, -1, 1, 3, 3),
    Fit("bessel_i1e_tail_f64", DOUBLE, bessel_i1e_tail, -1, 1, 11, 11),
]


def main() -> None:
    print("// Written by tools/fit_polynomials.py.")
    print('#include "kernel/element/coefficients.h"')
    for fit in FITS:
        print()
        print(c_definition(fit))


if __name__ == "__main__":
    main()
