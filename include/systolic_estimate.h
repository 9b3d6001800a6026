// What a program would need on a TPU slice, and what a slice consists of. Nothing here needs a
// client, runs the program or allocates its data. The conventions are those of systolic.h.
#ifndef SYSTOLIC_ESTIMATE_H
#define SYSTOLIC_ESTIMATE_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Slices -------------------------------------------------------------------------------------

typedef struct sy_slice_device {
  int slice, chip; // The chip counts within its slice.
  int coords[3], core_on_chip;
} sy_slice_device;

// Sizes and peak rates are those of one device, and rates are per second.
typedef struct sy_slice_info {
  const char *json, *text; // All that follows and more, for programs and for people.
  const char *kind;        // "TPU v5 lite"
  const char *topology;    // "2x4 mesh"
  int slice_count, chip_count, core_count, device_count, link_count;
  const sy_slice_device *devices;
  const int (*links)[2]; // Pairs of chips; every slice has the same.
  int64_t hbm_bytes, usable_hbm_bytes, vmem_bytes, smem_bytes;
  int matrix_side, matrix_units;
  double hbm_rate, link_rate;
  bool has_dtype[SY_C128 + 1];     // By sy_dtype.
  double matrix_rate[SY_C128 + 1]; // By sy_dtype; 0 for a type that must be converted first.
} sy_slice_info;

// Takes a name such as "v5e-8", "v5p:4x4x8" or "2xv4-128" (two slices), or the path of a ".json"
// file. Gives SY_NOT_FOUND for what is meant as something else, such as "host".
SY_FALLIBLE sy_slice_describe(const char *name, sy_slice_info **out_slice);
SY_API void sy_slice_release(sy_slice_info *slice);

// ---- Estimates ----------------------------------------------------------------------------------

// Every figure is modelled, not measured, and is for one run on one device.
typedef struct sy_report {
  const char *json, *text; // These add the costliest ops, the largest buffers, and advice.
  double seconds;          // Device time, without the host's dispatch.
  int device_count;        // That the program uses.

  bool fits;
  int64_t hbm_bytes, hbm_limit;                                         // At the peak, and usable.
  int64_t argument_bytes, output_bytes, temporary_bytes, padding_bytes; // These add up to the peak.
  int64_t vmem_bytes, smem_bytes;

  // How long each unit is busy. They overlap.
  double matrix_seconds, vector_seconds, hbm_seconds, interconnect_seconds;
  double flops, flop_utilization; // The second is a share of the bf16 peak.
  double joules;                  // Of all its devices; 0 if the chip's power is not published.

  int unknown_count;           // If there are any, the time may be far too low.
  const char *const *unknowns; // What the program does not say, and what was assumed instead.
} sy_report;

// `device` is as for sy_slice_describe; NULL means $SYSTOLIC_DEVICE. A program that does not fit
// still gets its report.
SY_FALLIBLE sy_estimate(const sy_program *program, const char *device, sy_report **out_report);
SY_API void sy_report_release(sy_report *report);

// ---- Advice -------------------------------------------------------------------------------------

typedef struct sy_sharding_plan {
  int data, fsdp, tensor; // The sizes of the mesh's axes, from major to minor.
  bool fits;
  double seconds;
  int64_t hbm_bytes;
  const char *const *parameter_specs, *const *result_specs; // "P(None, 'fsdp', 'tensor')"
  // Constraints that the plan needs on arrays between layers. The text says on which.
  int activation_count;
  const char *const *activation_specs;
} sy_sharding_plan;

typedef struct sy_plans {
  const char *json, *text;
  int count;
  const sy_sharding_plan *at;
} sy_plans;

// Searches meshes and shardings for a program that has none. Gives the best few that fit, fastest
// first; or, if none does, those that need the least HBM.
SY_FALLIBLE sy_plan(const sy_program *program, const char *device, sy_plans **out_plans);
SY_API void sy_plans_release(sy_plans *plans);
// The program with the first of those plans applied, to compile for as many devices.
SY_FALLIBLE sy_program_shard(sy_program *program, const char *device, sy_program **out_program);

typedef struct sy_batch_search {
  // Makes the program for one batch size. The search releases it.
  sy_status (*build)(void *context, int64_t batch, sy_program **out_program);
  void *context;
  const char *device;
  int64_t multiple_of, most; // 0 stands for 1, and for 2^24.
} sy_batch_search;

typedef struct sy_batch_sizes {
  int64_t largest;            // That fits.
  int64_t fastest;            // Of the sizes that the search for the largest tried.
  double examples_per_second; // At the fastest.
} sy_batch_sizes;

// Gives SY_RESOURCE_EXHAUSTED if no batch fits.
SY_FALLIBLE sy_best_batch_size(const sy_batch_search *asked, sy_batch_sizes *out_sizes);

#ifdef __cplusplus
}
#endif

#endif
