// AVX2 with FMA and F16C: 12 of the 16 registers hold a tile of 6 x 16 f32.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#define TILE_VECTORS AVX2_TILE_VECTORS
#include "routines/contraction/template/vector.h"

INLINE __m128i low_half(Vec v) { return _mm256_castsi256_si128((__m256i)v); }

INLINE Vec vec_load_low(const char *at, int bytes) {
  const __m128i *from = (const __m128i *)at;
  return (Vec)_mm256_castsi128_si256(bytes == 16 ? _mm_loadu_si128(from) : _mm_loadl_epi64(from));
}

// The one to three bytes that follow the whole words. It is rare, so it stays out of line.
static __attribute__((noinline, pure)) uint32_t read_last_bytes(const char *at, int64_t bytes) {
  uint32_t rest = 0;
  for (int64_t i = bytes - 1; i >= (bytes & -4); i--) rest = rest << 8 | (uint8_t)at[i];
  return rest;
}

INLINE Vec vec_load_first(const char *at, int64_t bytes) {
  const SignedWords lanes = {0, 1, 2, 3, 4, 5, 6, 7};
  int words = (int)(bytes >> 2);
  Words loaded = (Words)_mm256_maskload_ps((const float *)at, (__m256i)(lanes < words));
  if (bytes & 3) loaded |= (Words)(lanes == words) & read_last_bytes(at, bytes);
  return (Vec)loaded;
}

// A masked store takes tens of cycles on AMD processors.
INLINE void vec_store_first(char *at, Vec v, int64_t bytes) {
  __m128i part = low_half(v);
  if (bytes & 16) {
    _mm_storeu_si128((__m128i *)at, part);
    part = _mm256_extracti128_si256((__m256i)v, 1);
  }
  if (!(bytes & 15)) return;
  if (bytes & 8) {
    _mm_storeu_si64(at + (bytes & 16), part);
    part = _mm_srli_si128(part, 8);
  }
  if (bytes & 4) {
    _mm_storeu_si32(at + (bytes & 24), part);
    part = _mm_srli_si128(part, 4);
  }
  if (bytes & 2) _mm_storeu_si16(at + (bytes & 28), part);
}

INLINE Vec vec_broadcast(const char *at, int bytes) {
  if (bytes == 8) return (Vec)_mm256_set1_pd(read_f64(at));
  return _mm256_set1_ps(read_f32(at));
}

INLINE Words vec_u16_to_32(Vec v) { return (Words)_mm256_cvtepu16_epi32(low_half(v)); }

INLINE Words vec_8_to_32(Vec v, bool is_signed) {
  return (Words)(is_signed ? _mm256_cvtepi8_epi32(low_half(v)) : _mm256_cvtepu8_epi32(low_half(v)));
}

INLINE Vec vec_8_to_16(Vec v, bool is_signed) {
  return (Vec)(is_signed ? _mm256_cvtepi8_epi16(low_half(v)) : _mm256_cvtepu8_epi16(low_half(v)));
}

INLINE Vec vec_f16_to_f32(Vec v) { return _mm256_cvtph_ps(low_half(v)); }

INLINE Vec vec_u32_to_16(Words v) {
  __m128i high = _mm256_extracti128_si256((__m256i)v, 1);
  return (Vec)_mm256_zextsi128_si256(_mm_packus_epi32(low_half((Vec)v), high));
}

INLINE Vec vec_f32_to_f16(Vec v) {
  return (Vec)_mm256_zextsi128_si256(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void vec_exchange(Vec *a, Vec *b, int block_bytes) {
  Vec x = *a, y = *b;
  if (block_bytes == 4) {
    *a = _mm256_blend_ps(x, _mm256_moveldup_ps(y), 0xaa);
    *b = _mm256_blend_ps(_mm256_movehdup_ps(x), y, 0xaa);
  } else if (block_bytes == 8) {
    *a = _mm256_shuffle_ps(x, y, 0x44);
    *b = _mm256_shuffle_ps(x, y, 0xee);
  } else {
    *a = _mm256_permute2f128_ps(x, y, 0x20);
    *b = _mm256_permute2f128_ps(x, y, 0x31);
  }
}

INLINE Vec vec_multiply_add_f32(Vec sum, Vec a, Vec b) { return _mm256_fmadd_ps(a, b, sum); }

INLINE Vec vec_multiply_add_f64(Vec sum, Vec a, Vec b) {
  return (Vec)_mm256_fmadd_pd((__m256d)a, (__m256d)b, (__m256d)sum);
}

INLINE Vec vec_multiply_add_s16(Vec sum, Vec a, Vec b) {
  return (Vec)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}
