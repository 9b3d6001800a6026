// The chips. Sizes and rates are those of one device: a whole chip, or one core where JAX shows the
// cores apart (v2, v3, 7x). Rates are per second.
#pragma once

#include "graph/dtype.h"

// When the ends of an axis are joined.
typedef enum {
  WRAP_FULL_AXIS, // If the axis is as long as the pod's.
  WRAP_CUBES,     // If every axis is a multiple of 4.
} Wrapping;

// What a chip achieves, as opposed to what its maker states. `make accuracy` fits these.
typedef struct {
  double launch_seconds; // The least time that a program's first kernel takes.
  double gap_seconds;    // The same for a later one, which is set up while others run.
  double matrix_share;   // Of the peak rate, in a long product.
  double fused_share;    // Of that, if other ops share the product's kernel.
  double hbm_share;      // Of the HBM's rate, in a long transfer one way.
  double fill_bytes;     // What a product moves at half the rate, as its pipeline fills.
  double vmem_rate;      // Bytes read from VMEM.
  double vector_rate;    // Simple operations on 32-bit lanes.
  double link_share;     // Of a link's rate, in a long collective.
} Calibration;

typedef struct {
  const char *name; // "v5e"
  const char *kind; // JAX's device_kind.
  int generation;   // Decides tilings and the matrix unit's 8-bit floats.
  int cores_per_chip, devices_per_chip, chips_per_host;
  int64_t hbm_bytes, usable_hbm_bytes, vmem_bytes, smem_bytes, cmem_bytes;
  double hbm_rate;
  double bf16_rate, int8_rate, int4_rate, fp8_rate; // 0 if the matrix unit lacks the type.
  int matrix_side, matrix_units;
  int pod_dims[3]; // The last is 0 for a 2-D pod.
  Wrapping wrapping;
  double link_rate;    // Of one link between chips, one way.
  double hop_seconds;  // Across one link.
  double network_rate; // Between slices, for each chip; 0 if it is not published.
  double host_rate;    // Between a chip and its host.
  double watts;        // Of a whole chip at work; 0 if it is not published.
  Calibration calibration;
} Chip;

// The chip that `*text` starts with, by any of its names and in any case, or NULL. Steps past it.
const Chip *chip_parse(const char **text);

// Whether a program for a TPU may hold the type. 64-bit types are made of 32-bit parts.
static inline bool tpu_has_dtype(Dtype dtype) { return dtype != DTYPE_C128; }
// Operations per second of the matrix unit on this type, or 0 if it must be converted first.
double chip_matrix_rate(const Chip *chip, Dtype dtype);
