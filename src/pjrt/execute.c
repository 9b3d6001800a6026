// One run of a plugin's executable.
#include "pjrt/callbacks.h"

#include <stdlib.h>

// The lists of most programs fit here.
enum { STACK_WORDS = 256 };

// Lists are in the order of the signature's devices, unless a comment says otherwise.
typedef struct {
  sy_executable *executable;
  const Loaded *loaded;
  const PJRT_Api *api;
  sy_device *const *devices;
  sy_buffer *const *inputs;
  const sy_execute_options *options;
  int device_count, argument_count, output_count;
  PJRT_Buffer **arguments, **outputs;
  PJRT_Buffer ***argument_lists, ***output_lists; // In the plugin's order,
  PJRT_Event **events;                            // as are these.
  sy_buffer **held;                               // Parallel to `arguments`; some are NULL.
  sy_buffer **results;
  int64_t *kept; // The arguments that a result could take over, but must not.
  size_t kept_count;
} Launch;

// Divides zeroed `words` among the lists, and returns how many they take. With NULL it only counts.
static size_t lay_out(Launch *l, void **words) {
  int devices = l->device_count;
  const struct {
    void *list;
    int count;
  } parts[] = {{(void *)&l->arguments, devices * l->argument_count},
               {(void *)&l->held, devices * l->argument_count},
               {(void *)&l->outputs, devices * l->output_count},
               {(void *)&l->results, devices * l->executable->signature.result_count},
               {(void *)&l->argument_lists, devices},
               {(void *)&l->output_lists, devices},
               {(void *)&l->events, devices},
               {(void *)&l->kept, l->argument_count}};
  size_t used = 0;
  for (int i = 0; i < COUNT_OF(parts); used += (size_t)parts[i++].count)
    if (words) memcpy(parts[i].list, (void *)&(void **){words + used}, sizeof words);
  return used;
}

// Inputs

static bool is_donated(const Launch *l, int device, int parameter) {
  int count = l->executable->signature.parameter_count;
  return l->options->donate && parameter < count && l->options->donate[device * count + parameter];
}

static sy_buffer *input_for(const Launch *l, int device, int parameter) {
  int count = l->executable->signature.parameter_count;
  if (parameter < count) return l->inputs[device * count + parameter];
  Buffers constants = l->loaded->constants;
  return constants.at[device * (constants.count / l->device_count) + parameter - count];
}

// An input that is elsewhere, or that NumPy gave no type, is first copied to the device. One that
// is only lent is held, so that it counts as shared if it is donated elsewhere in the call.
static sy_status take_argument(Launch *l, int device, int index) {
  const sy_signature *signature = &l->executable->signature;
  int parameter = (int)l->loaded->boundary.parameters.at[index];
  int at = device * l->argument_count + index;
  sy_buffer *input = input_for(l, device, parameter);
  Shape shape = input->shape;
  if (parameter < signature->parameter_count)
    shape.dtype = (Dtype)signature->parameters[parameter].shape.dtype;
  if (input->device != l->devices[device] || input->shape.dtype != shape.dtype) {
    TRY(pjrt_upload(input, shape, l->devices[device], &l->held[at]));
    input = l->held[at];
  } else if (l->loaded->has_aliases && !is_donated(l, device, parameter)) {
    references_add(&input->references);
    l->held[at] = input;
  }
  l->arguments[at] = pjrt_handle(input);
  return NULL;
}

// PJRT takes one decision for all devices.
static bool may_overwrite(const Launch *l, int index) {
  int parameter = (int)l->loaded->boundary.parameters.at[index];
  for (int device = 0; device < l->device_count; device++) {
    sy_buffer *buffer = l->held[device * l->argument_count + index];
    if (!buffer) buffer = input_for(l, device, parameter);
    if (!references_are_one(&buffer->references)) return false;
  }
  return true;
}

static sy_status take_arguments(Launch *l) {
  const sy_signature *signature = &l->executable->signature;
  for (int device = 0; device < l->device_count; device++) {
    for (int i = 0; i < l->argument_count; i++) TRY(take_argument(l, device, i));
    ptrdiff_t ours = l->loaded->order[device];
    l->argument_lists[device] = l->arguments + ours * l->argument_count;
    l->output_lists[device] = l->outputs + ours * l->output_count;
  }
  for (int i = 0; l->loaded->has_aliases && i < l->argument_count; i++) {
    int64_t parameter = l->loaded->boundary.parameters.at[i];
    if (parameter < signature->parameter_count &&
        signature->parameters[parameter].alias != NO_ALIAS && !may_overwrite(l, i))
      l->kept[l->kept_count++] = i;
  }
  return NULL;
}

// Running

static sy_status first_of(sy_status first, sy_status second) {
  if (first) sy_status_free(second);
  return first ? first : second;
}

static sy_status execute_and_wait(Launch *l, PJRT_ExecuteOptions *options) {
  PJRT_LoadedExecutable_Execute_Args args = {sizeof args,
                                             .options = options,
                                             .argument_lists =
                                                 (PJRT_Buffer *const *const *)l->argument_lists,
                                             .num_devices = (size_t)l->device_count,
                                             .num_args = (size_t)l->argument_count,
                                             .output_lists = l->output_lists,
                                             .device_complete_events = l->events};
  TRY(loaded_on(l->executable, l->devices[0], &args.executable));
  sy_status status = CALL(l->api, LoadedExecutable_Execute, &args);
  // A launch that failed may have used up a donated input, or called the host.
  bool can_repeat = !l->loaded->has_aliases && !l->executable->cost.host_call_count;
  if (can_repeat && makes_room(l->executable->client, status))
    status = CALL(l->api, LoadedExecutable_Execute, &args);
  if (status) { // What the plugin left in the lists means nothing.
    memset((void *)l->outputs, 0, (size_t)(l->device_count * l->output_count) * sizeof(void *));
    return status;
  }
  for (int i = 0; i < l->device_count; i++)
    status = first_of(status, library_await(l->api, l->events[i]));
  return status;
}

// A handler's own failure says more than the plugin's account of it.
static sy_status execute(Launch *l) {
  PJRT_ExecuteOptions options = {sizeof options, .non_donatable_input_indices = l->kept,
                                 .num_non_donatable_input_indices = l->kept_count};
  const Boundary *boundary = &l->loaded->boundary;
  if (!boundary->are_deferred) {
    Callbacks *callbacks;
    TRY(callbacks_open(l->executable, l->options->context, &options, &callbacks));
    sy_status status = execute_and_wait(l, &options);
    return first_of(callbacks_close(callbacks), status);
  }
  TRY(execute_and_wait(l, &options));
  for (int i = 0; boundary->crossings.count && i < l->device_count; i++)
    TRY(run_deferred_calls(l->executable, i, l->outputs + (ptrdiff_t)i * l->output_count,
                           l->options->context));
  return NULL;
}

static sy_status adopt_results(Launch *l) {
  sy_buffer **result = l->results;
  for (int device = 0; device < l->device_count; device++) {
    PJRT_Buffer **output = l->outputs + (ptrdiff_t)device * l->output_count;
    for (int i = 0; i < l->executable->signature.result_count; i++) {
      Shape shape = l->executable->result_shapes[i];
      PJRT_Buffer *handle = NULL;
      if (shape.dtype != DTYPE_TOKEN) {
        handle = *output;
        *output++ = NULL;
      }
      TRY(pjrt_adopt(l->devices[device], shape, handle, result++));
    }
  }
  return NULL;
}

static void release_each(sy_buffer *const *buffers, int count) {
  for (int i = 0; i < count; i++)
    if (buffers[i]) buffer_release(buffers[i]);
}

static sy_status launch(Launch *l) {
  TRY(connection_check_devices(l->executable->client->connection));
  const sy_cancellation *cancellation = l->options->cancellation;
  if (cancellation && atomic_load((const atomic_bool *)&cancellation->requested))
    return sy_status_make(SY_CANCELLED, "the execution was cancelled");
  sy_status status = take_arguments(l);
  if (!status) status = execute(l);
  if (!status) status = adopt_results(l);
  if (status) release_each(l->results, l->device_count * l->executable->signature.result_count);
  for (int i = 0; i < l->device_count * l->output_count; i++)
    if (l->outputs[i]) sy_status_free(CALL_WITH(l->api, Buffer_Destroy, l->outputs[i]));
  release_each(l->held, l->device_count * l->argument_count);
  return status;
}

sy_status pjrt_run(sy_executable *executable, sy_buffer *const *inputs,
                   const sy_execute_options *options, sy_buffer **out_results) {
  const sy_signature *signature = &executable->signature;
  const Loaded *loaded = executable->loaded;
  Launch l = {executable,
              loaded,
              executable->client->connection->api,
              run_devices(executable, options),
              inputs,
              options,
              signature->device_count,
              loaded->boundary.parameters.count,
              loaded->boundary.output_count};
  void *stack[STACK_WORDS];
  size_t count = lay_out(&l, NULL);
  void **words = (void **)(count > STACK_WORDS ? calloc(count, sizeof(void *))
                                               : memset((void *)stack, 0, count * sizeof(void *)));
  if (words) lay_out(&l, words);
  sy_status status = words ? launch(&l) : status_out_of_memory();
  // In this order, `out_results` may be the array of inputs.
  release_donated(inputs, signature->device_count * signature->parameter_count, options);
  for (int i = 0; !status && i < signature->device_count * signature->result_count; i++)
    out_results[i] = l.results[i];
  if (words != stack) free((void *)words);
  return status;
}
