#include "routines/lapack.h"

#include "base/pool.h"
#include "routines/routine.h"

#include <string.h>

enum { TASK_BYTES = 1 << 10 }; // A call on even so small a matrix takes microseconds.

typedef struct {
  const RoutineCall *call;
  LapackFunction *function;
} Batch;

static char *matrix_of(const RoutineCall *call, int64_t array, int64_t index) {
  const LapackJob *job = call->job;
  return (char *)call->arrays[array] + index * job->arrays[array].bytes;
}

static void call_on_matrix(const Batch *batch, int64_t index, char *scratch) {
  const RoutineCall *call = batch->call;
  const LapackJob *job = call->job;
  for (int64_t i = 0; i < job->array_count; i++) {
    LapackArray array = job->arrays[i];
    if (array.source != LAPACK_NO_SOURCE && array.bytes)
      memcpy(matrix_of(call, i, index), matrix_of(call, array.source, index), (size_t)array.bytes);
  }
  LapackArguments arguments = {0};
  int32_t integers[LAPACK_MOST_ARGUMENTS];
  char characters[LAPACK_MOST_ARGUMENTS];
  for (int64_t i = 0; i < job->argument_count; i++) {
    int64_t value = job->arguments[i].value;
    integers[i] = (int32_t)value;
    characters[i] = (char)value;
    switch ((LapackArgumentKind)job->arguments[i].kind) {
    case LAPACK_INTEGER: arguments.at[i] = &integers[i]; break;
    case LAPACK_CHARACTER: arguments.at[i] = &characters[i]; break;
    case LAPACK_ARRAY: arguments.at[i] = matrix_of(call, value, index); break;
    case LAPACK_SCRATCH: arguments.at[i] = scratch + value; break;
    }
  }
  lapack_call(batch->function, arguments);
}

// A lone matrix has the shared scratch, which spares the other workers theirs.
static void call_on_matrices(void *context, int64_t begin, int64_t end, int worker) {
  const Batch *batch = context;
  const RoutineCall *call = batch->call;
  const LapackJob *job = call->job;
  char *scratch = job->batch == 1 ? call->shared : call->workers + worker * call->worker_stride;
  for (int64_t index = begin; index < end; index++) call_on_matrix(batch, index, scratch);
}

static Scratch lapack_scratch(const void *description) {
  const LapackJob *job = description;
  size_t bytes = (size_t)job->scratch_bytes;
  return job->batch == 1 ? (Scratch){.shared_bytes = bytes} : (Scratch){.worker_bytes = bytes};
}

static sy_status lapack_run(const RoutineCall *call) {
  const LapackJob *job = call->job;
  Batch batch = {call};
  TRY(lapack_find(job->precision, job->name, &batch.function));
  pool_run(job->batch, ceil_div(TASK_BYTES, job->arrays[0].bytes + 1), call_on_matrices, &batch);
  return NULL;
}

static bool always(const void *job) {
  (void)job;
  return true;
}

const Routine lapack_routine = {"lapack", lapack_scratch, lapack_run, .needs_lapack = always};
