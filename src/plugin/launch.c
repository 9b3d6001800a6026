// Executing. A short program runs on the caller's thread; a long one is queued, so that the caller
// can go on, and can be interrupted while it waits.
#include "plugin/launch.h"

#include "plugin/buffer.h"
#include "plugin/executable.h"
#include "plugin/queue.h"

#include <stdlib.h>

// Handing a program to the queue and back takes tens of microseconds. These bounds keep that to a
// few percent: each is about 2 ms of work for two cores.
static const double MOST_INLINE_FLOPS = 2e8, MOST_INLINE_BYTES = 4e7, MOST_INLINE_TRIPS = 1e4;

typedef struct {
  QueuedTask task;
  PJRT_Executable *executable;
  LaunchContext context;
  PJRT_Event *done;              // For a launch that is queued.
  int input_count, result_count; // Of all its devices.
  // In the same block, each with the inputs and then the results:
  Promise **promises;
  sy_buffer **arrays;
  bool *donate;
} Launch;

static Launch *launch_create(PJRT_Executable *executable, const PJRT_ExecuteOptions *options) {
  static atomic_long run_count;
  size_t devices = executable->device_count;
  size_t count = devices * (executable->parameters.count + executable->results.count);
  size_t size = sizeof(Launch) + count * (2 * sizeof(void *) + sizeof(bool));
  Launch *launch = malloc(size);
  if (!launch) return NULL;
  *launch = (Launch){.executable = compiled_retain(executable),
                     .context = {options, .run_id = ++run_count,
                                 .devices = sy_executable_signature(executable->compiled)->devices},
                     .done = event_succeeded(),
                     .input_count = (int)(devices * executable->parameters.count),
                     .result_count = (int)(devices * executable->results.count),
                     .promises = memset(launch + 1, 0, size - sizeof(Launch))};
  launch->arrays = (sy_buffer **)(launch->promises + count);
  launch->donate = (bool *)(launch->arrays + count);
  if (options && options->context) launch->context.user = *options->context;
  return launch;
}

static void launch_free(Launch *launch) {
  for (int i = 0; i < launch->input_count + launch->result_count; i++)
    promise_release(launch->promises[i]);
  event_release(launch->done);
  compiled_release(launch->executable);
  free(launch);
}

static void choose_donations(Launch *launch, const PJRT_ExecuteOptions *options) {
  const sy_port *ports = sy_executable_signature(launch->executable->compiled)->parameters;
  int count = (int)launch->executable->parameters.count;
  for (int i = 0; i < count; i++) launch->donate[i] = ports[i].donatable;
  for (size_t i = 0; options && i < options->num_non_donatable_input_indices; i++) {
    int64_t kept = options->non_donatable_input_indices[i];
    if (kept >= 0 && kept < count) launch->donate[kept] = false;
  }
  for (int i = count; i < launch->input_count; i++) launch->donate[i] = launch->donate[i - count];
}

// The position of a buffer that is donated and also passed elsewhere, or -1.
static int find_repeat(const Launch *launch) {
  int64_t run_id = launch->context.run_id;
  for (int i = 0; i < launch->input_count; i++)
    if (launch->donate[i] && atomic_exchange(&launch->promises[i]->donor, run_id) == run_id)
      return i;
  for (int i = 0; i < launch->input_count; i++)
    if (!launch->donate[i] && launch->promises[i]->donor == run_id) return i;
  return -1;
}

// Donated buffers are deleted only once it is known that all are fit to use.
static sy_status gather_inputs(Launch *launch, PJRT_Buffer *const *const *buffers) {
  int count = (int)launch->executable->parameters.count;
  for (int i = 0; i < launch->input_count; i++) {
    launch->promises[i] = handle_share(buffers[i / count][i % count]);
    if (!launch->promises[i])
      return status_prefix(handle_deleted_status(), "argument %d", i % count);
  }
  int repeat = find_repeat(launch);
  if (repeat >= 0)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "the buffer of argument %d is donated, but passed more than once",
                          repeat % count);
  for (int i = 0; i < launch->input_count; i++)
    if (launch->donate[i]) promise_release(handle_take(buffers[i / count][i % count]));
  return NULL;
}

// A program that calls back runs in the caller's thread, where the callback is free to launch and
// wait for other programs. The queue's own thread cannot wait for the queue. A program that
// spans ranks runs there too, so that all of them keep to the caller's order.
static bool runs_inline(const Launch *launch) {
  const sy_signature *signature = sy_executable_signature(launch->executable->compiled);
  bool spans_ranks =
      signature->device_count < signature->replica_count * signature->partition_count;
  if (launch->executable->calls_back || spans_ranks || queue_is_current()) return true;
  const sy_cost *cost = sy_executable_cost(launch->executable->compiled);
  double trips = cost->most_trips * (double)launch->executable->device_count;
  if (trips > MOST_INLINE_TRIPS || trips * cost->flops > MOST_INLINE_FLOPS ||
      trips * cost->bytes_moved > MOST_INLINE_BYTES)
    return false;
  for (int i = 0; i < launch->input_count; i++)
    if (!event_is_set(launch->promises[i]->ready)) return false;
  return true;
}

static sy_status promise_results(Launch *launch, PJRT_Buffer **const *buffers) {
  const PJRT_Executable *executable = launch->executable;
  const sy_port *ports = sy_executable_signature(executable->compiled)->results;
  Promise **promise = launch->promises + launch->input_count;
  for (size_t device = 0; device < executable->device_count; device++) {
    for (size_t i = 0; i < executable->results.count; i++) {
      PJRT_Memory *memory =
          &executable->devices[device]->memories[executable->results.memory_kind_ids[i]];
      buffers[device][i] =
          handle_create(memory, ports[i].shape, ports[i].minor_to_major, launch->done);
      if (!buffers[device][i]) return status_out_of_memory();
      *promise++ = promise_retain(buffers[device][i]->promise);
    }
  }
  return NULL;
}

// Takes over `result`.
static sy_status deliver(const Launch *launch, int index, sy_buffer *result) {
  const sy_signature *signature = sy_executable_signature(launch->executable->compiled);
  TRY(reorder_array(&result, signature->results[index % signature->result_count].minor_to_major));
  return promise_fulfil(launch->promises[launch->input_count + index], result);
}

static sy_status run(Launch *launch, const sy_cancellation *cancellation) {
  Promise **promises = launch->promises;
  for (int i = 0; i < launch->input_count; i++) TRY(event_wait(promises[i]->ready));
  for (int i = 0; i < launch->input_count; i++) {
    launch->arrays[i] = launch->donate[i] ? promise_redeem(promises[i]) : promises[i]->array;
    if (launch->donate[i]) promises[i] = NULL;
  }
  sy_buffer **results = launch->arrays + launch->input_count;
  sy_execute_options options = {launch->donate, cancellation, &launch->context};
  TRY(sy_execute(launch->executable->compiled, launch->arrays, launch->input_count, &options,
                 results, launch->result_count));
  sy_status status = NULL;
  for (int i = 0; i < launch->result_count; i++)
    if (status)
      sy_buffer_release(results[i]);
    else
      status = deliver(launch, i, results[i]);
  return status;
}

// Lets go of the arrays before anyone hears of the end, so that they can be donated at once.
static void run_queued(QueuedTask *task, const sy_cancellation *exiting) {
  Launch *launch = (Launch *)task;
  sy_status status = run(launch, exiting);
  PJRT_Event *done = event_retain(launch->done);
  launch_free(launch);
  event_set(done, status);
  event_release(done);
}

static void *run_on_thread(void *launch) { return run(launch, NULL); }

// The callbacks of several devices must not see the mesh that JAX keeps for the caller's thread.
static sy_status run_and_wait(Launch *launch) {
  const PJRT_Executable *executable = launch->executable;
  if (!executable->calls_back || executable->device_count == 1 || queue_is_current())
    return run(launch, NULL);
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_on_thread, launch)) return status_out_of_memory();
  void *status;
  pthread_join(thread, &status);
  return status;
}

// On success the launch is gone, and `*out_done` is a reference to the event of its end.
static sy_status start(Launch *launch, PJRT_Buffer **const *results, PJRT_Event **out_done) {
  if (runs_inline(launch)) {
    TRY(promise_results(launch, results));
    TRY(run_and_wait(launch));
    launch_free(launch);
    return NULL;
  }
  launch->done = event_create();
  if (!launch->done) return status_out_of_memory();
  *out_done = event_retain(launch->done);
  TRY(promise_results(launch, results));
  launch->context.options = NULL;
  launch->task.run = run_queued;
  return queue_submit(&launch->task);
}

static sy_status check_request(const PJRT_LoadedExecutable_Execute_Args *args) {
  size_t parameter_count = args->executable->executable->parameters.count;
  if (args->executable->is_deleted)
    return sy_status_make(SY_FAILED_PRECONDITION, "the executable has been deleted");
  size_t device_count = args->executable->executable->device_count;
  if (args->num_devices != device_count)
    return sy_status_make(SY_INVALID_ARGUMENT, "the program runs on %zu device%s, not %zu",
                          device_count, device_count == 1 ? "" : "s", args->num_devices);
  if (args->num_args != parameter_count)
    return sy_status_make(SY_INVALID_ARGUMENT, "the program takes %zu arguments, not %zu",
                          parameter_count, args->num_args);
  return NULL;
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *args) {
  PJRT_TRY(check_request(args));
  Launch *launch = launch_create(args->executable->executable, args->options);
  if (!launch) return error_from_status(status_out_of_memory());
  size_t result_count = args->executable->executable->results.count;
  for (size_t device = 0; device < args->num_devices; device++)
    for (size_t i = 0; i < result_count; i++) args->output_lists[device][i] = NULL;
  PJRT_Event *done = event_succeeded();

  choose_donations(launch, args->options);
  sy_status status = gather_inputs(launch, args->argument_lists);
  if (!status) status = start(launch, args->output_lists, &done);
  if (status) launch_free(launch);
  for (size_t device = 0; device < args->num_devices; device++) {
    for (size_t i = 0; status && i < result_count; i++)
      handle_destroy(args->output_lists[device][i]);
    if (!status && args->device_complete_events)
      args->device_complete_events[device] = event_retain(done);
  }
  event_release(done);
  return error_from_status(status);
}

static PJRT_Error *create_context(PJRT_ExecuteContext_Create_Args *args) {
  args->context = malloc(sizeof *args->context);
  if (!args->context) return error_from_status(status_out_of_memory());
  args->context->count = 0;
  return NULL;
}

static PJRT_Error *destroy_context(PJRT_ExecuteContext_Destroy_Args *args) {
  free(args->context);
  return NULL;
}

void add_launch_functions(PJRT_Api *api) {
  api->PJRT_LoadedExecutable_Execute = execute;
  api->PJRT_ExecuteContext_Create = create_context;
  api->PJRT_ExecuteContext_Destroy = destroy_context;
}
