// The math library on the vectors that every processor of this architecture has.
#ifdef __x86_64__
#include <sleef.h>

typedef __m128 Floats;
typedef __m128d Doubles;
#define OF_FLOATS(name) Sleef_cinz_##name##f4_u10sse2
#define OF_DOUBLES(name) Sleef_cinz_##name##d2_u10sse2
#else
#include <arm_neon.h>

typedef float32x4_t Floats;
typedef float64x2_t Doubles;
#define OF_FLOATS(name) Sleef_finz_##name##f4_u10advsimd
#define OF_DOUBLES(name) Sleef_finz_##name##d2_u10advsimd

// Declared here so that the runtime for Arm cross-compiles with nothing but a C compiler.
#define SCALAR(...)
#define ARRAY(...)
#define VECTOR(NAME, name)                                                                         \
  Floats OF_FLOATS(name)(Floats);                                                                  \
  Doubles OF_DOUBLES(name)(Doubles);
#include "routines/math/functions.def"
#endif
#define TABLE math_table_generic
#include "routines/math/table.inc"
