// The AVX-512 microkernels on any processor. This file defines their table, so the linker takes it
// in place of the real one. SIMDe emulates the intrinsics; those that it lacks, and the two dot
// instructions, are written here from their definitions.
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "contraction_cases.h"

#define UNSPECIALISED_MICROKERNELS

typedef union {
  __m512i whole;
  __m256i half;
  __m128i quarter;
  uint8_t u8[64];
  int8_t s8[64];
  uint16_t u16[32];
  uint32_t u32[16];
  float f32[16];
} Lanes;

static __m512i masked_load(uint64_t mask, const void *at) {
  Lanes v = {0};
  for (int i = 0; i < 64; i++)
    if (mask >> i & 1) v.u8[i] = ((const uint8_t *)at)[i];
  return v.whole;
}

static void masked_store(void *at, uint64_t mask, __m512i value) {
  Lanes v = {value};
  for (int i = 0; i < 64; i++)
    if (mask >> i & 1) ((uint8_t *)at)[i] = v.u8[i];
}

static Lanes convert_lanes(Lanes from, Dtype from_dtype, Dtype dtype) {
  Lanes to = {0};
  for (int64_t i = 0; i < 64 / max64(dtype_bytes(from_dtype), dtype_bytes(dtype)); i++) {
    double value = element_to_double(from_dtype, from.u8 + i * dtype_bytes(from_dtype));
    element_from_double(dtype, value, to.u8 + i * dtype_bytes(dtype));
  }
  return to;
}

#undef _mm512_maskz_loadu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_madd_epi16
// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maskz_loadu_epi8 masked_load
#define _mm512_mask_storeu_epi8 masked_store
#define _mm512_cvtepu16_epi32(v) convert_lanes((Lanes){.half = (v)}, DTYPE_U16, DTYPE_S32).whole
#define _mm512_cvtepi8_epi32(v) convert_lanes((Lanes){.quarter = (v)}, DTYPE_S8, DTYPE_S32).whole
#define _mm512_cvtepu8_epi32(v) convert_lanes((Lanes){.quarter = (v)}, DTYPE_U8, DTYPE_S32).whole
#define _mm512_cvtepu8_epi16(v) convert_lanes((Lanes){.half = (v)}, DTYPE_U8, DTYPE_S16).whole
#define _mm512_cvtepi32_epi16(v) convert_lanes((Lanes){v}, DTYPE_U32, DTYPE_U16).half
#define _mm512_cvtph_ps(v) convert_lanes((Lanes){.half = (v)}, DTYPE_F16, DTYPE_F32).whole
#define _mm512_cvtps_ph(v, mode) convert_lanes((Lanes){(__m512i)(v)}, DTYPE_F32, DTYPE_F16).half
// NOLINTEND(bugprone-reserved-identifier)

#include "routines/contraction/avx512/vector.h"

// VDPBF16PS adds the upper product, and then the lower.
INLINE Vec vec_multiply_add_bf16(Vec sum, Vec a, Vec b) {
  sum += (Vec)((Words)a & 0xffff0000) * (Vec)((Words)b & 0xffff0000);
  return sum + (Vec)((Words)a << 16) * (Vec)((Words)b << 16);
}

// VPDPBUSD
INLINE Vec vec_multiply_add_u8_s8(Vec sum, Vec a, Vec b) {
  Lanes total = {(__m512i)sum}, x = {(__m512i)a}, y = {(__m512i)b};
  for (int i = 0; i < 64; i++) total.u32[i / 4] += x.u8[i] * y.s8[i];
  return (Vec)total.whole;
}

#define MICROKERNELS avx512_microkernels
#include "routines/contraction/template/table.h"

static void on_each_level(void (*check)(void *), int count) {
  if (microkernels_for(ISA_AVX512) != &avx512_microkernels) skip();
  check_cases(check, ISA_AVX512, count / 2);
  check_cases(check, ISA_AVX512_BF16, count);
}

static void dots(void **state) {
  (void)state;
  on_each_level(check_dot, 200);
}

static void rows(void **state) {
  (void)state;
  on_each_level(check_rows, 60);
  on_each_level(check_row_sum, 60);
}

static void convolutions(void **state) {
  (void)state;
  on_each_level(check_convolution, 200);
}

static void winograd(void **state) {
  (void)state;
  on_each_level(check_winograd, 8);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(dots), cmocka_unit_test(rows),
                                     cmocka_unit_test(convolutions), cmocka_unit_test(winograd)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
