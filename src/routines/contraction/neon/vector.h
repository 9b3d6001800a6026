// NEON: 24 of the 32 registers hold a tile of 6 x 16 f32.
#pragma once

#include <arm_neon.h>

#define VECTOR_REGISTERS 32
#define TILE_VECTORS NEON_TILE_VECTORS
#include "routines/contraction/template/vector_16.h"

INLINE Words vec_u16_to_32(Vec v) { return (Words)vmovl_u16(vget_low_u16((uint16x8_t)v)); }

INLINE Vec vec_8_to_16(Vec v, bool is_signed) {
  if (is_signed) return (Vec)vmovl_s8(vget_low_s8((int8x16_t)v));
  return (Vec)vmovl_u8(vget_low_u8((uint8x16_t)v));
}

INLINE Words vec_8_to_32(Vec v, bool is_signed) {
  return (Words)vmovl_s16(vget_low_s16((int16x8_t)vec_8_to_16(v, is_signed)));
}

INLINE Vec vec_f16_to_f32(Vec v) { return (Vec)vcvt_f32_f16(vget_low_f16((float16x8_t)v)); }
INLINE Vec vec_u32_to_16(Words v) { return (Vec)vuzp1q_u16((uint16x8_t)v, (uint16x8_t)v); }

INLINE Vec vec_f32_to_f16(Vec v) {
  float16x4_t halves = vcvt_f16_f32((float32x4_t)v);
  return (Vec)vcombine_f16(halves, halves);
}

INLINE Vec vec_multiply_add_f32(Vec sum, Vec a, Vec b) {
  return (Vec)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

INLINE Vec vec_multiply_add_f64(Vec sum, Vec a, Vec b) {
  return (Vec)vfmaq_f64((float64x2_t)sum, (float64x2_t)a, (float64x2_t)b);
}

INLINE Vec vec_multiply_add_s16(Vec sum, Vec a, Vec b) {
  int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
  return (Vec)((Words)sum + (Words)pairs);
}
