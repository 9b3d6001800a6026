#include "tasks/queue.h"

#include "api/execute.h"
#include "base/clock.h"

#include <stdlib.h>

// An hour, so that the estimates of millions of tasks can be added up.
static const int64_t LONGEST_ESTIMATE = 3600 * INT64_C(1000000000);

static _Thread_local const sy_task *calling_back;

static void finalize(sy_event *event) {
  sy_task *task = (sy_task *)event;
  if (!task->is_reported) inputs_release(task);
  for (int i = 0; i < task->result_count; i++) sy_buffer_release(task->results[i]);
  sy_status_free(task->failure);
  sy_executable_release(task->fallback);
  sy_executable_release(task->executable);
  queue_drop(task->queue);
}

// Takes the next part of a block, or only measures it if there is no block yet.
static void *carve(char *block, size_t *used, int count, size_t item_size) {
  size_t start = *used;
  *used += (size_t)round_up(count * (int64_t)item_size, sizeof(void *));
  return block ? block + start : NULL;
}

static DeviceIds carve_ids(char *block, size_t *used, const int *ids, int count) {
  int *copy = carve(block, used, count, sizeof(int));
  for (int i = 0; copy && i < count; i++) copy[i] = ids[i];
  return (DeviceIds){copy, count};
}

// The task's lists follow it in one block. Returns the size of that.
static size_t carve_lists(sy_task *task, char *block, const sy_task_options *options) {
  size_t used = sizeof *task;
  task->inputs = carve(block, &used, task->input_count, sizeof(Input));
  task->arguments = carve(block, &used, task->input_count, sizeof(sy_buffer *));
  task->donations = carve(block, &used, task->input_count, sizeof(bool));
  task->results = carve(block, &used, task->result_count, sizeof(sy_buffer *));
  task->dependencies = carve(block, &used, task->dependency_count, sizeof(Dependency));
  task->wishes.preferred = carve_ids(block, &used, options->preferred, options->preferred_count);
  task->wishes.avoided = carve_ids(block, &used, options->avoided, options->avoided_count);
  return used;
}

static void take_inputs(sy_task *task, sy_buffer *const *inputs, const sy_task_options *options) {
  Dependency *dependency = task->dependencies;
  for (int i = 0; i < options->after_count; i++)
    *dependency++ =
        (Dependency){.task = task, .event = sy_event_retain(options->after[i]), .input = -1};
  for (int i = 0; i < task->input_count; i++) {
    task->inputs[i] = (Input){inputs[i] ? sy_buffer_retain(inputs[i]) : NULL,
                              .is_donated = options->donate && options->donate[i]};
    if (inputs[i]) continue;
    sy_source source = options->sources[i];
    *dependency++ = (Dependency){.task = task,
                                 .event = sy_event_retain(&source.task->event),
                                 .input = i,
                                 .result = source.result};
  }
}

static int64_t expiry(const sy_task_options *options, int64_t now) {
  int64_t timeout = to_nanoseconds(options->timeout_seconds);
  int64_t deadline = to_nanoseconds(options->deadline_seconds);
  int64_t sooner = timeout && deadline ? min64(timeout, deadline) : timeout + deadline;
  return sooner ? now + sooner : 0;
}

static void take_options(sy_task *task, const sy_task_options *options) {
  bool has_levels = task->queue->options.order == SY_ORDER_PRIORITY;
  task->level = task->rank = has_levels ? options->priority - SY_PRIORITY_IDLE : 0;
  task->tenant = task->queue->options.order == SY_ORDER_FAIR ? options->tenant : 0;
  task->context = options->context;
  task->done = options->done;
  task->wishes.locality = options->locality;
  task->wishes.is_pinned = options->is_pinned;
  task->estimate =
      min64(options->estimate_seconds > 0 ? to_nanoseconds(options->estimate_seconds)
                                          : estimate_nanoseconds(task->executable, false),
            LONGEST_ESTIMATE);
  task->submitted_at = clock_nanoseconds();
  task->expires_at = expiry(options, task->submitted_at);
  task->recovery = options->recovery;
  task->retries_left = options->recovery == SY_RECOVER_NEVER  ? 0
                       : options->recovery == SY_RECOVER_HOST ? 1
                                                              : (int)max64(options->retries, 1);
  task->retry_delay = to_nanoseconds(options->retry_delay_seconds);
  task->repeats_calls = options->repeats_calls;
  if (options->fallback) task->fallback = sy_executable_retain(options->fallback);
}

sy_status task_create(sy_queue *queue, sy_executable *executable, sy_buffer *const *inputs,
                      int input_count, const sy_task_options *options, sy_task **out_task) {
  TRY(check_request(queue, executable, inputs, input_count, options));
  const sy_signature *signature = &executable->signature;
  sy_task draft = {.queue = queue,
                   .executable = executable,
                   .width = signature->device_count,
                   .input_count = input_count,
                   .result_count = signature->device_count * signature->result_count,
                   .dependency_count = options->after_count,
                   .is_movable = executable_is_movable(executable),
                   .is_brief = executable_is_brief(executable),
                   .input_lock = PTHREAD_MUTEX_INITIALIZER};
  for (int i = 0; i < input_count; i++) draft.dependency_count += !inputs[i];
  sy_task *task = malloc(carve_lists(&draft, NULL, options));
  if (!task) return status_out_of_memory();
  *task = draft;
  carve_lists(task, (char *)task, options);
  event_init(&task->event);
  task->event.finalize = finalize;
  references_add(&queue->references);
  sy_executable_retain(executable);
  for (int i = 0; i < task->result_count; i++) task->results[i] = NULL;
  take_inputs(task, inputs, options);
  take_options(task, options);
  *out_task = task;
  return NULL;
}

sy_status task_stop_status(sy_task *task) {
  const char *name = task->executable->signature.name;
  switch (task->stop) {
  case STOP_DEVICE:
    return sy_status_make(SY_UNAVAILABLE, "device %d failed while it ran %s", task->lost_device,
                          name);
  case STOP_TIMEOUT:
    return sy_status_make(SY_DEADLINE_EXCEEDED, "%s %s in its %g s", name,
                          task->report.attempts ? "did not finish" : "could not start",
                          to_seconds(task->expires_at - task->submitted_at));
  case STOP_FAILURE: return status_copy(task->failure);
  default: return sy_status_make(SY_CANCELLED, "%s was cancelled", name);
  }
}

static int device_of(const sy_task *task) { return task->is_on_host ? -1 : task->site[0]->info.id; }

static void complete_report(sy_task *task) {
  sy_task_report *report = &task->report;
  if (!report->attempts)
    report->wait_seconds = to_seconds(clock_nanoseconds() - task->submitted_at);
  report->state = SY_TASK_FINISHED;
  report->device = device_of(task);
  report->copied_bytes = task->copied_bytes;
  report->prefetched_bytes = task->prefetched_bytes;
  report->preemptions = task->preemptions;
  atomic_store_explicit(&task->is_reported, true, memory_order_release);
}

static void count_finished(sy_queue *queue) {
  if (atomic_fetch_sub(&queue->unfinished, 1) > 1 || !queue->drainers) return;
  pthread_mutex_lock(&queue->lock);
  pthread_cond_broadcast(&queue->is_drained);
  pthread_mutex_unlock(&queue->lock);
}

// Whoever waits for the event then finds the task's devices free, and its inputs released.
void task_finish(sy_task *task, sy_status status, Runner *runner) {
  sy_queue *queue = task->queue;
  inputs_release(task);
  task->outcome = status;
  complete_report(task);
  if (task->done) {
    calling_back = task;
    task->done(task->context, task, status);
    calling_back = NULL;
  }
  queue_lock_for(queue, task);
  queue_retire(queue, task, status);
  if (runner) runner_rest(runner);
  queue_unlock(queue);
  event_signal(&task->event, status);
  sy_task_release(task);
  count_finished(queue);
}

sy_event *sy_task_event(sy_task *task) { return &task->event; }
sy_task *sy_task_retain(sy_task *task) { return (sy_task *)sy_event_retain(&task->event); }
void sy_task_release(sy_task *task) { sy_event_release((sy_event *)task); }

sy_status sy_task_wait(sy_task *task, sy_buffer **out_results, int result_count) {
  if (out_results) TRY(check_result_count(task->executable, result_count));
  if (task != calling_back) TRY(event_await(&task->event));
  if (task->outcome) return status_copy(task->outcome);
  for (int i = 0; out_results && i < result_count; i++)
    out_results[i] = sy_buffer_retain(task->results[i]);
  return NULL;
}

void sy_task_cancel(sy_task *task) {
  if (!queue_lock(task->queue)) return;
  queue_stop(task->queue, task, STOP_CANCELLED);
  queue_unlock(task->queue);
}

sy_task_report sy_task_describe(sy_task *task) {
  if (task->is_reported) return task->report;
  if (!queue_lock(task->queue)) return (sy_task_report){SY_TASK_BLOCKED, -1};
  sy_task_state state = task->phase == TASK_BLOCKED  ? SY_TASK_BLOCKED
                        : task->phase != TASK_ACTIVE ? SY_TASK_WAITING
                        : task->supervisor.is_paused ? SY_TASK_PAUSED
                                                     : SY_TASK_RUNNING;
  sy_task_report report = {state, device_of(task)};
  pthread_mutex_unlock(&task->queue->lock);
  return task->is_reported ? task->report : report;
}
