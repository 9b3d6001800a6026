// A plan: the steps of a compiled program, and where each finds its arrays.
//
// Steps, locations, jobs and constants hold offsets and never addresses, so they can be saved and
// loaded as they are. Control flow is jumps, so all the state of a run is a position and the
// workspace.
#pragma once

#include "exec/host_call.h"
#include "routines/routine.h"

typedef enum { AREA_WORKSPACE, AREA_WORKER, AREA_CONSTANTS, AREA_PARAMETER, AREA_RESULT } Area;

typedef struct {
  Area area;
  int32_t index; // Of a parameter or a result.
  int64_t offset;
  // In AREA_WORKER, if not 0: the array is in a chain, and only the current block of rows of this
  // size exists. Elsewhere: how far the array moves from one part to the next (STEP_PARTS).
  int64_t row_bytes;
} Location;

typedef enum {
  STEP_KERNEL, // Kernel `index`: `count` tasks, shared out in multiples of `grain`, or evenly if it
               // is 0.
  STEP_ROUTINE, // Routine `index` on `job`. The last two arrays are its shared and worker scratch.
  // At these two a device stops. `count` estimates the nanoseconds from there to its next stop.
  STEP_HOST,      // Host call `index`.
  STEP_EXCHANGE,  // The Exchange (pod/exchange.h) at `job`.
  STEP_DEVICE_ID, // Writes the u32 device / `grain` % `count`.
  STEP_COPY,      // `count` bytes, from the first array to the second.
  // Array number `target` of the next routine becomes this step's first array, moved by `grain`
  // bytes times the s32 in its second, which is clamped from 0 to `count`.
  STEP_SLIDE,
  // Double buffering: for the steps from `target` up to and including this one, its two arrays of
  // `count` bytes trade places.
  STEP_SWAP,
  STEP_UNSWAP, // After the loop: undoes the swap at `target`, keeping the value of its first array.
  STEP_JUMP,   // To `target`.
  STEP_JUMP_UNLESS, // To `target`, if the array holds false.
  STEP_SWITCH,      // The array's s32 picks one of the `count` jumps that follow; else the last.
  // A chain: the steps before `target` do `count` rows, one block of `grain` after another. They
  // are kernels with a task for each row, and dots whose last array is the worker's scratch. Such a
  // dot with a `count` has a RowMask at that offset in the jobs, and its preds as the fourth array.
  // One with a `grain` sums over the rows. One thread does each `span` of rows, in order.
  STEP_ROWS,
  STEP_WAVE, // The kernels and dots before `target` may run at the same time, each on one thread.
  // The steps before `target` run `count` times at once, each time on one thread, with their own
  // temporaries in AREA_WORKER. They hold no stop, and nothing that can fail. The last array is
  // room for their addresses.
  STEP_PARTS,
} StepKind;

typedef struct {
  StepKind kind;
  int32_t first_array, array_count;
  int32_t index, target;
  int64_t count, grain;
  union {
    int64_t job; // An offset into Plan.jobs.
    int64_t span;
  };
} Step;

// A new array needs a row in exec/image_format.h.
typedef struct {
  const Step *steps;
  const Location *arrays;
  const char *jobs;
  const char *constants;
  const HostCall *host_calls;
  const int *result_aliases; // For each result: the parameter whose memory it is, or -1.
  int32_t step_count, array_count, host_call_count, kernel_count;
  int64_t job_bytes, constant_bytes, workspace_bytes;
  int64_t worker_bytes; // For each thread.
  int32_t parameter_count, result_count;
  int32_t device_count;  // All of which run these steps.
  int64_t first_stretch; // Estimated nanoseconds from the start to the first stop.
  bool has_loops, has_exchanges;
} Plan;
