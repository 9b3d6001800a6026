// Sizes and peak rates are from Google's Cloud TPU documentation and JAX's tables. Usable HBM is
// the limit that the compiler prints when it runs out.
#include "tpu/chip.h"

#include <string.h>
#include <strings.h>

#define KIB(count) ((int64_t)(count) << 10)
#define MIB(count) ((int64_t)(count) << 20)
#define GIB(count) ((int64_t)((count) * 1024.0 * 1024 * 1024))

enum { V2, V3, V4, V5E, V5P, V6E, V7X };

// The calibrations are as `make accuracy` prints them; v3's is nominal, for lack of measurements.
// clang-format off
static const Chip chips[] = {
  [V2] = {"v2", "TPU v2", 2, .cores_per_chip = 2, .devices_per_chip = 2, .chips_per_host = 4,
    GIB(8), GIB(8) - MIB(530), MIB(16), KIB(16), .hbm_rate = 350e9, .bf16_rate = 23e12,
    .matrix_side = 128, .matrix_units = 1, {16, 16}, WRAP_FULL_AXIS,
    .link_rate = 62e9, 1e-6, .host_rate = 16e9, .watts = 280,
    .calibration = {1.1e-06, 8e-07, 0.939, 0.85, 0.93, 1.5e+06, 7.19e+11, 7.19e+11, 0.9}},
  [V3] = {"v3", "TPU v3", 3, .cores_per_chip = 2, .devices_per_chip = 2, .chips_per_host = 4,
    GIB(16), GIB(16) - MIB(530), MIB(16), KIB(16), .hbm_rate = 450e9, .bf16_rate = 61.5e12,
    .matrix_side = 128, .matrix_units = 2, {32, 32}, WRAP_FULL_AXIS,
    .link_rate = 82e9, 1e-6, .host_rate = 16e9, .watts = 220,
    .calibration = {1.1e-06, 8e-07, 0.93, 0.85, 0.93, 1.5e+06, 1.92e+12, 1.92e+12, 0.9}},
  [V4] = {"v4", "TPU v4", 4, .cores_per_chip = 2, .devices_per_chip = 1, .chips_per_host = 4,
    GIB(32), GIB(30.75), MIB(32), MIB(2), MIB(128), .hbm_rate = 1200e9, .bf16_rate = 275e12,
    .int8_rate = 275e12, .matrix_side = 128, .matrix_units = 8, {16, 16, 16}, WRAP_CUBES,
    .link_rate = 50e9, 1e-6, .host_rate = 16e9, .watts = 170,
    .calibration = {1.1e-06, 1.34e-06, 0.917, 0.769, 0.96, 1.77e+06, 8.68e+12, 6.65e+12, 0.899}},
  [V5E] = {"v5e", "TPU v5 lite", 5, .cores_per_chip = 1, .devices_per_chip = 1, .chips_per_host = 8,
    GIB(16), GIB(15.75), MIB(128), MIB(1), .hbm_rate = 819e9, .bf16_rate = 197e12,
    .int8_rate = 393e12, 786e12, 197e12, .matrix_side = 128, .matrix_units = 4, {16, 16}, WRAP_FULL_AXIS,
    .link_rate = 50e9, 1e-6, .network_rate = 25e9 / 8, .host_rate = 16e9,
    .calibration = {8.96e-07, 8e-07, 0.935, 0.858, 0.93, 1.5e+06, 6.15e+12, 6.23e+12, 0.833}},
  [V5P] = {"v5p", "TPU v5", 5, .cores_per_chip = 2, .devices_per_chip = 1, .chips_per_host = 4,
    GIB(96), GIB(95.74), MIB(128), MIB(2), .hbm_rate = 2765e9, .bf16_rate = 459e12,
    .int8_rate = 918e12, 1836e12, 459e12, .matrix_side = 128, .matrix_units = 8, {16, 20, 28}, WRAP_CUBES,
    .link_rate = 100e9, 1e-6, .network_rate = 50e9 / 8, .host_rate = 16e9,
    .calibration = {1.1e-06, 8.02e-07, 0.92, 0.794, 0.928, 1.5e+06, 1.43e+13, 1.42e+13, 0.887}},
  [V6E] = {"v6e", "TPU v6 lite", 6, .cores_per_chip = 1, .devices_per_chip = 1, .chips_per_host = 8,
    GIB(32), GIB(31.25), MIB(128), MIB(1), .hbm_rate = 1638e9, .bf16_rate = 918e12,
    .int8_rate = 1836e12, 3672e12, 918e12, .matrix_side = 256, .matrix_units = 2, {16, 16}, WRAP_FULL_AXIS,
    .link_rate = 100e9, 1e-6, .network_rate = 100e9 / 8, .host_rate = 32e9,
    .calibration = {1.14e-06, 5.25e-07, 0.943, 0.888, 0.97, 1.41e+06, 5.55e+12, 9.64e+12, 0.9}},
  [V7X] = {"7x", "TPU7x", 7, .cores_per_chip = 2, .devices_per_chip = 2, .chips_per_host = 4,
    GIB(96), GIB(94.74), MIB(64), MIB(1), .hbm_rate = 3690e9, .bf16_rate = 1153.5e12,
    .fp8_rate = 2307e12, .matrix_side = 256, .matrix_units = 2, {16, 24, 24}, WRAP_CUBES,
    .link_rate = 100e9, 1e-6, .network_rate = 100e9 / 8, .host_rate = 16e9,
    .calibration = {1.66e-06, 8.97e-07, 0.91, 0.831, 0.97, 1.55e+06, 8.99e+12, 7.35e+12, 0.861}},
};
// clang-format on

const Chip *chip_parse(const char **text) {
  // A name comes before any that it starts with.
  static const struct {
    const char *name;
    int chip;
  } names[] = {{"v2", V2},      {"v3", V3},   {"v4", V4},   {"v5litepod", V5E},
               {"v5lite", V5E}, {"v5e", V5E}, {"v5p", V5P}, {"v5", V5P},
               {"v6e", V6E},    {"v7x", V7X}, {"7x", V7X},  {"tpu7x", V7X}};
  for (int i = 0; i < COUNT_OF(names); i++) {
    size_t length = strlen(names[i].name);
    if (strncasecmp(*text, names[i].name, length) != 0) continue;
    *text += length;
    return &chips[names[i].chip];
  }
  return NULL;
}

double chip_matrix_rate(const Chip *chip, Dtype dtype) {
  switch (dtype) {
  case DTYPE_BF16: return chip->bf16_rate;
  case DTYPE_S8:
  case DTYPE_U8: return chip->int8_rate;
  case DTYPE_S4:
  case DTYPE_U4: return chip->int4_rate;
  case DTYPE_F8E5M2: return chip->fp8_rate;
  case DTYPE_F8E4M3B11FNUZ: return chip->generation < 7 ? chip->fp8_rate : 0;
  case DTYPE_F8E4M3FN: return chip->generation >= 7 ? chip->fp8_rate : 0;
  default: return 0;
  }
}
