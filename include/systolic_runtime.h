// Running models that were compiled ahead of time. These functions and those of systolic_status.h
// are all of libsystolic_runtime.a. A model's own header wraps them in types.
#ifndef SYSTOLIC_RUNTIME_H
#define SYSTOLIC_RUNTIME_H

#include "systolic_status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// An input or an output. It is dense and row-major.
typedef struct sy_model_array {
  const char *name;  // As the program gives it, or "".
  const char *dtype; // As HLO spells it: "f32".
  const int64_t *dims;
  int rank;
  int alias; // The output that may replace this input in place, or the other way round; or -1.
  size_t bytes, alignment;
} sy_model_array;

// What an exported object file defines. It is constant, and needs no setting up.
typedef struct sy_model {
  const char *runtime; // Identifies the runtime library that it was made for.
  const char *name;
  const char *isa; // The instruction set that it needs: "avx2".
  int input_count, output_count;
  const sy_model_array *inputs, *outputs;
} sy_model;

// Fails if this processor or this library cannot run the model. sy_model_run checks the same.
SY_FALLIBLE sy_model_check(const sy_model *model);

// What a run on `threads` threads needs. Both functions count the caller's own thread, use no more
// than the cores that the process may, and take 0 for all of those.
SY_API size_t sy_model_workspace_bytes(const sy_model *model, int threads);

// Reads the inputs and writes the outputs, and allocates nothing. The workspace may have any
// alignment and content. No output may overlap another array, except that an input and its alias
// may be at one address, which saves copying the input. Any number of threads may run a model at
// once, each with its own workspace and outputs.
SY_FALLIBLE sy_model_run(const sy_model *model, const void *const *inputs, void *const *outputs,
                         void *workspace, size_t workspace_bytes, int threads);

#ifdef __cplusplus
}
#endif
#endif
