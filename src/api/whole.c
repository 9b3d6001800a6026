// Executing on whole arrays, whatever the program's devices.
#include "base/status.h"
#include "systolic.h"

#include <stdlib.h>

static sy_status shard_inputs(const sy_executable *executable, sy_buffer *const *inputs,
                              sy_buffer **shards) {
  const sy_signature *s = sy_executable_signature(executable);
  for (int device = 0; device < s->device_count; device++)
    for (int i = 0; i < s->parameter_count; i++)
      TRY(sy_shard_input(executable, i, device, inputs[i], shards++));
  return NULL;
}

sy_status sy_execute_whole(sy_executable *executable, sy_buffer *const *inputs, int input_count,
                           sy_buffer **out_results, int result_count) {
  const sy_signature *s = sy_executable_signature(executable);
  if (input_count != s->parameter_count || result_count != s->result_count)
    return sy_status_make(
        SY_INVALID_ARGUMENT,
        "%s takes %d inputs and has %d results, but was given %d and asked for %d", s->name,
        s->parameter_count, s->result_count, input_count, result_count);
  int takes = s->device_count * input_count, gives = s->device_count * result_count;
  int total = takes + gives + result_count;
  sy_buffer **shards = (sy_buffer **)calloc((size_t)total + 1, sizeof(sy_buffer *));
  if (!shards) return status_out_of_memory();
  sy_buffer **pieces = shards + takes, **wholes = pieces + gives;
  sy_status status = shard_inputs(executable, inputs, shards);
  if (!status) status = sy_execute(executable, shards, takes, NULL, pieces, gives);
  for (int i = 0; i < result_count && !status; i++)
    status = sy_join_result(executable, i, 0, pieces, &wholes[i]);
  for (int i = 0; i < result_count && !status; i++) out_results[i] = sy_buffer_retain(wholes[i]);
  for (int i = 0; i < total; i++) sy_buffer_release(shards[i]);
  free((void *)shards);
  return status;
}
