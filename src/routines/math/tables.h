// The parts of the math library: a table per instruction set, and the entries that all share.
#pragma once

#include "routines/math_library.h"

#define UNUSED __attribute__((unused))

// Without the VECTOR functions, for exported models that can do without SLEEF.
extern MathFunction *const math_table_scalar[MATH_LIBRARY_SIZE];
extern MathFunction *const math_table_generic[MATH_LIBRARY_SIZE];
extern MathFunction *const math_table_avx2[MATH_LIBRARY_SIZE];
extern MathFunction *const math_table_avx512[MATH_LIBRARY_SIZE];

#define VECTOR(...)
#define SCALAR(NAME, function) MathFunction math_##function##_f32, math_##function##_f64;
#define ARRAY(...) SCALAR(__VA_ARGS__)
#include "routines/math/functions.def"
