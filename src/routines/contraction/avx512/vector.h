// AVX-512: 24 of the 32 registers hold a tile of 6 x 64 f32. The includer provides the intrinsics
// and the two dot instructions, so that a test can emulate them.
#pragma once

#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#define TILE_VECTORS AVX512_TILE_VECTORS
#define HAS_DOT_INSTRUCTIONS
#include "routines/contraction/template/vector.h"

INLINE __m256i low_half(Vec v) { return _mm512_castsi512_si256((__m512i)v); }
INLINE __m128i low_quarter(Vec v) { return _mm512_castsi512_si128((__m512i)v); }
INLINE uint64_t first_bits(int64_t count) { return (UINT64_C(1) << count) - 1; }

INLINE Vec vec_load_low(const char *at, int bytes) {
  if (bytes == 32) return (Vec)_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)at));
  return (Vec)_mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)at));
}

INLINE Vec vec_load_first(const char *at, int64_t bytes) {
  return (Vec)_mm512_maskz_loadu_epi8(first_bits(bytes), at);
}

INLINE void vec_store_first(char *at, Vec v, int64_t bytes) {
  if (__builtin_constant_p(bytes) && bytes == 32)
    _mm256_storeu_si256((__m256i *)at, low_half(v));
  else
    _mm512_mask_storeu_epi8(at, first_bits(bytes), (__m512i)v);
}

INLINE Vec vec_broadcast(const char *at, int bytes) {
  if (bytes == 8) return (Vec)_mm512_set1_pd(read_f64(at));
  return (Vec)_mm512_set1_ps(read_f32(at));
}

INLINE Words vec_u16_to_32(Vec v) { return (Words)_mm512_cvtepu16_epi32(low_half(v)); }

INLINE Words vec_8_to_32(Vec v, bool is_signed) {
  __m128i bytes = low_quarter(v);
  return (Words)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

INLINE Vec vec_8_to_16(Vec v, bool is_signed) {
  return (Vec)(is_signed ? _mm512_cvtepi8_epi16(low_half(v)) : _mm512_cvtepu8_epi16(low_half(v)));
}

INLINE Vec vec_f16_to_f32(Vec v) { return (Vec)_mm512_cvtph_ps(low_half(v)); }

INLINE Vec vec_u32_to_16(Words v) {
  return (Vec)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)v));
}

INLINE Vec vec_f32_to_f16(Vec v) {
  return (Vec)_mm512_castsi256_si512(_mm512_cvtps_ph((__m512)v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void vec_exchange(Vec *a, Vec *b, int block_bytes) {
  const SignedWords lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  int distance = block_bytes / 4;
  SignedWords evens = lanes + (((lanes & distance) != 0) & (16 - distance));
  __m512 x = (__m512)*a, y = (__m512)*b;
  *a = (Vec)_mm512_permutex2var_ps(x, (__m512i)evens, y);
  *b = (Vec)_mm512_permutex2var_ps(x, (__m512i)(evens + distance), y);
}

INLINE Vec vec_multiply_add_f32(Vec sum, Vec a, Vec b) {
  return (Vec)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)sum);
}

INLINE Vec vec_multiply_add_f64(Vec sum, Vec a, Vec b) {
  return (Vec)_mm512_fmadd_pd((__m512d)a, (__m512d)b, (__m512d)sum);
}

INLINE Vec vec_multiply_add_s16(Vec sum, Vec a, Vec b) {
  return (Vec)((Words)sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}
