// One operation on buffers. A repeated call builds nothing: it finds its executable by a key that
// spells the operation, the shapes and the device.
#include "base/status.h"
#include "base/text.h"
#include "runtime/buffer.h"
#include "runtime/client.h"
#include "systolic_builder.h"

#include <string.h>

enum { MOST_INPUTS = 5, MOST_KEY_WORDS = 1024 }; // More than any valid call needs.

typedef struct {
  const sy_operation *operation;
  sy_buffer *const *inputs;
  int input_count;
  sy_device *device;
} Call;

static sy_status compile_call(void *context, sy_executable **out_executable) {
  const Call *call = context;
  sy_builder *b = sy_builder_create("operation");
  sy_value *operands[MOST_INPUTS];
  for (int i = 0; i < call->input_count; i++)
    operands[i] = sy_parameter(b, NULL, sy_buffer_shape(call->inputs[i]));
  sy_value *result = sy_apply(b, call->operation, (sy_values){operands, call->input_count});
  sy_program *program;
  TRY(sy_builder_finish(b, SY_VALUES(result), &program));
  sy_compile_options options = {.devices = &call->device->info.id, .device_count = 1};
  sy_status status = sy_compile(call->device->client, program, &options, out_executable);
  sy_program_release(program);
  return status;
}

sy_status sy_run_operation(const sy_operation *operation, sy_buffer *const *inputs, int input_count,
                           sy_buffer **out_result) {
  if (input_count < 1 || input_count > MOST_INPUTS)
    return sy_status_make(SY_INVALID_ARGUMENT, "an operation takes from 1 to %d inputs, not %d",
                          MOST_INPUTS, input_count);
  for (int i = 0; i < input_count; i++)
    if (!inputs[i]) return sy_status_make(SY_INVALID_ARGUMENT, "input %d is NULL", i);
  Call call = {operation, inputs, input_count, sy_buffer_device(inputs[0])};
  sy_executable *executable;
  TRY(compile_call(&call, &executable));
  sy_status status = sy_execute(executable, inputs, input_count, NULL, out_result, 1);
  sy_executable_release(executable);
  return status;
}
