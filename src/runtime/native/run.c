// One run of an executable: memory for its results and temporaries, and its calls to the host.
#include "runtime/executable.h"
#include "runtime/memory/copy.h"
#include "runtime/memory/memory.h"
#include "runtime/native/native.h"
#include "runtime/native/step_trace.h"

// A frame that fits here spares a tiny program two visits to the allocator.
enum { STACK_FRAME_BYTES = 4096 };

// Each list has a part for each device.
typedef struct {
  sy_executable *executable;
  const sy_signature *signature;
  sy_device *const *devices;
  sy_buffer *const *inputs;
  const sy_execute_options *options;
  int parameter_count; // Of one device, with the constants.
  Ints device_ids;     // Of other ranks' devices too.
  // In the frame, after the workspace:
  void **parameters, **result_data;
  sy_buffer **results;
} Run;

static sy_status call_host(void *context, int device, const HostCall *call, void *const *data) {
  const Run *run = context;
  const HostCall *first = program_info(run->executable->program)->host_calls;
  const BoundCall *bound = &run->executable->calls.at[call - first];
  sy_call from_device = bound->call;
  from_device.device = device;
  return bound->handler.run(bound->handler.state, run->options->context, &from_device, data);
}

// An input that is only lent counts as held, so that a buffer passed twice and donated once is not
// overwritten while the program reads it.
static void count_lent_inputs(const Run *run, int change) {
  const bool *donate = run->options->donate;
  if (!donate || !run->executable->cost.aliased_bytes) return;
  for (int i = 0; i < run->signature->device_count * run->signature->parameter_count; i++)
    if (!donate[i]) atomic_fetch_add(&run->inputs[i]->references, change);
}

static sy_status make_result(const Run *run, int position, int result, sy_buffer **out_result) {
  const sy_port *port = &run->signature->results[result];
  const Shape *shape = &run->executable->result_shapes[result];
  sy_device *device = port_device(port, run->devices[position]);
  if (port->alias == NO_ALIAS) return buffer_allocate(device, *shape, out_result);

  int index = position * run->signature->parameter_count + port->alias;
  sy_buffer *input = run->inputs[index];
  void **parameter = &run->parameters[position * run->parameter_count + port->alias];
  const bool *donate = run->options->donate;
  if (donate && donate[index] && input->device == device && buffer_recycle(input, *shape)) {
    references_add(&input->references);
    *out_result = input;
  } else {
    TRY(buffer_allocate(device, *shape, out_result));
    copy_bytes((*out_result)->data, *parameter, (size_t)shape_bytes(*shape));
  }
  *parameter = (*out_result)->data;
  return NULL;
}

static void release_results(const Run *run, int count) {
  for (int i = 0; i < count; i++) buffer_release(run->results[i]);
}

static sy_status make_results(const Run *run) {
  const sy_signature *signature = run->signature;
  for (int position = 0, made = 0; position < signature->device_count; position++) {
    for (int i = 0; i < signature->result_count; i++, made++) {
      sy_status status = make_result(run, position, i, &run->results[made]);
      if (status) {
        release_results(run, made);
        return status;
      }
      run->result_data[made] = run->results[made]->data;
    }
  }
  return NULL;
}

// Holds the HBM of the program's temporaries meanwhile, and moves the modelled clocks on.
static sy_status run_virtual(const Run *run, const ProgramRun *arguments) {
  const HbmUse *use = &run->executable->hbm;
  sy_device *const *devices = run->devices;
  sy_status status = NULL;
  int charged = 0;
  for (; charged < run->signature->device_count; charged++) {
    status = hbm_begin_run(devices[charged]->hbm, use);
    if (status) break;
  }
  if (!status)
    status = clocks_charge(run->executable->client->clocks, run->executable->time, run->device_ids,
                           NULL);
  if (!status) status = program_run(run->executable->program, arguments);
  while (charged--) hbm_end_run(devices[charged]->hbm, use);
  return status;
}

static sy_status run_in_frame(Run *run, void *workspace) {
  sy_executable *executable = run->executable;
  const sy_signature *signature = run->signature;
  void **parameter = run->parameters;
  sy_buffer *const *input = run->inputs;
  for (int position = 0; position < signature->device_count; position++) {
    for (int i = 0; i < signature->parameter_count; i++) {
      const void *data;
      TRY(buffer_view_native(*input++, &data));
      *parameter++ = (void *)data;
    }
    EACH (constant, executable->constants) *parameter++ = (*constant)->data;
  }

  count_lent_inputs(run, 1);
  sy_status status = make_results(run);
  count_lent_inputs(run, -1);
  if (status) return status;

  const sy_cancellation *cancellation = run->options->cancellation;
  StepTracer tracer;
  ProgramRun arguments = {
      .parameters = run->parameters,
      .results = run->result_data,
      .workspace = workspace,
      .host = call_host,
      .host_context = run,
      .ownership = executable->ownership,
      .cancelled = cancellation ? (const atomic_bool *)&cancellation->requested : NULL,
  };
  if (trace_is_on()) {
    tracer = step_tracer(executable, run->device_ids);
    arguments.observer = &tracer.observer;
  }
  status = run->devices[0]->hbm ? run_virtual(run, &arguments)
                                : program_run(executable->program, &arguments);
  if (status) release_results(run, signature->device_count * signature->result_count);
  return status;
}

sy_status native_run(sy_executable *executable, sy_buffer *const *inputs,
                     const sy_execute_options *options, sy_buffer **out_results) {
  const sy_signature *signature = &executable->signature;
  Run run = {executable,
             signature,
             run_devices(executable, options),
             inputs,
             options,
             signature->parameter_count + executable->constants.count,
             executable->device_ids};
  int64_t moved_ids[signature->device_count];
  if (options->devices) {
    for (int i = 0; i < signature->device_count; i++) moved_ids[i] = run.devices[i]->info.id;
    run.device_ids.at = moved_ids;
  }
  int parameter_count = signature->device_count * run.parameter_count;
  int result_count = signature->device_count * signature->result_count;
  size_t workspace = (size_t)round_up((int64_t)executable->workspace_bytes, CACHE_LINE);
  size_t size = workspace + (size_t)(parameter_count + 2 * result_count) * sizeof(void *);

  _Alignas(CACHE_LINE) char stack_frame[STACK_FRAME_BYTES];
  Block frame = {stack_frame};
  sy_status status = NULL;
  if (size > sizeof stack_frame)
    status = devices_allocate(run.devices, signature->device_count, size, &frame);
  if (!status) {
    run.parameters = (void **)((char *)frame.data + workspace);
    run.result_data = run.parameters + parameter_count;
    run.results = (sy_buffer **)(run.result_data + result_count);
    status = run_in_frame(&run, frame.data);
  }
  // In this order, `out_results` may be the array of inputs.
  release_donated(inputs, signature->device_count * signature->parameter_count, options);
  for (int i = 0; !status && i < result_count; i++) out_results[i] = run.results[i];
  if (frame.size) devices_free(run.devices, signature->device_count, frame);
  return status;
}
