// The tpu_* functions that the Rust crate trustformers-core 0.1.1 links against, in
// libsystolic_tpu. A handle is NULL on failure. An int32_t result is 0 or an sy_code, except that
// of tpu_device_enumerate. Every function may be called from several threads at once.
#ifndef SYSTOLIC_TPU_H
#define SYSTOLIC_TPU_H

#include "systolic_status.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A runtime serves as a device too: its first.
typedef struct tpu_handle tpu_runtime, tpu_device;
typedef struct tpu_program tpu_program;
typedef struct tpu_memory tpu_memory;

// The rates are the maker's figures for a TPU, real or virtual, and 0 for any other device.
typedef struct tpu_device_info {
  char id[64];        // The devices' name and an index: "v5e-8:3".
  int32_t generation; // The number in the chip's name; 0 for what is no TPU.
  uint32_t cores;
  uint64_t memory_bytes;
  double peak_ops_per_second; // Of bf16 products.
  double memory_bytes_per_second;
} tpu_device_info;

typedef struct tpu_shape {
  int32_t dimensions[8];
  int32_t rank;
  int32_t element_type; // Not read: the data is always f32.
} tpu_shape;

typedef struct tpu_compile_config {
  int32_t optimization_level, use_xla; // Not read: every program is optimised.
  int32_t use_bf16;                    // Products of bf16, summed in f32.
  int32_t batch_size;                  // Not read: the program states its shapes.
} tpu_compile_config;

// Opens the devices that $SYSTOLIC_DEVICE names; or else the real TPUs; or else "host".
SY_API tpu_runtime *tpu_runtime_create(void);
// Frees the programs that were compiled for it.
SY_API void tpu_runtime_destroy(tpu_runtime *runtime);

// Lists the devices that $SYSTOLIC_DEVICE names; or else the real TPUs; or else none. Returns how
// many it filled in.
SY_API int32_t tpu_device_enumerate(tpu_device_info *devices, size_t capacity);
SY_API tpu_device *tpu_device_open(const char *id);
// Its programs last until no runtime or device of the same name is open.
SY_API void tpu_device_close(tpu_device *device);
SY_API int32_t tpu_get_device_info(tpu_device *device, tpu_device_info *info);
// Executions are complete when they return, so this has nothing to wait for.
SY_API int32_t tpu_synchronize(tpu_device *device);

// `source` is HLO or StableHLO. `config` may be NULL.
SY_API tpu_program *tpu_program_compile(tpu_device *device, const char *source, size_t size,
                                        const tpu_compile_config *config);
// The caller provides the room for the outputs. Counts and dimensions must be the program's, or
// nothing is written. The f32 data is converted to and from the program's own types.
SY_API int32_t tpu_program_execute(tpu_program *program, const float *const *inputs,
                                   const tpu_shape *input_shapes, size_t input_count,
                                   float *const *outputs, const tpu_shape *output_shapes,
                                   size_t output_count);

// Reserves memory of the device. The interface has no way to read or write it.
SY_API tpu_memory *tpu_memory_allocate(tpu_device *device, size_t size);
SY_API void tpu_memory_deallocate(tpu_memory *memory);

// Why this thread's latest call to fail did so; "" if none has.
SY_API const char *sy_tpu_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
