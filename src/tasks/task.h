// A task: one execution, and all that its queue knows about it.
//
//   blocked -> waiting -> active -> finished
//      ^-- a retry ----------'
//
// One that is stopped before it is active ends on the steward's thread; any other, on its runner's.
#pragma once

#include "base/interrupt.h"
#include "runtime/executable.h"
#include "tasks/event.h"

// A task's level is its priority counted from 0. Its rank is that too, unless aging has lifted it.
// While it cannot be paused, it holds its devices as if it had FIRM_RANK.
enum { LEVEL_COUNT = 5, URGENT_LEVEL = LEVEL_COUNT - 1, FIRM_RANK = LEVEL_COUNT, RANK_COUNT };

// The devices of one run: as many as the task's `width`.
typedef sy_device *const *Site;

typedef enum { TASK_BLOCKED, TASK_WAITING, TASK_ACTIVE, TASK_ENDING } TaskPhase;
typedef enum { STOP_NONE, STOP_DEVICE, STOP_CANCELLED, STOP_TIMEOUT, STOP_FAILURE } Stop;

typedef struct {
  Listener listener;
  sy_task *task;
  sy_event *event;   // A reference, until the task starts.
  int input, result; // The input that is this result of the event's task; or -1.
} Dependency;

typedef struct {
  sy_buffer *given; // A reference. NULL once donated, or before its source has finished.
  sy_buffer *copy;  // On the device where the task is to run, if `given` is elsewhere.
  bool is_donated;
} Input;

typedef struct {
  const int *at;
  int count;
} DeviceIds;

// What the task asks of a site.
typedef struct {
  DeviceIds preferred, avoided;
  sy_locality locality;
  bool is_pinned;
} Wishes;

struct sy_task {
  sy_event event;
  Supervisor supervisor;

  // Fixed at submission. The task holds references to the first two.
  sy_queue *queue;
  sy_executable *executable;
  void *context;
  sy_completion *done;
  Wishes wishes;
  int width, input_count, result_count, dependency_count;
  int level, tenant;
  bool is_movable, is_brief, repeats_calls;
  sy_recovery recovery;
  int64_t retry_delay, estimate;
  int64_t submitted_at, expires_at; // By clock_nanoseconds; 0 is never.
  Dependency *dependencies;

  // Under the queue's lock:
  TaskPhase phase;
  Ring in_queue;
  Ring in_phase; // Among the heads of lines, the active tasks or the ending ones.
  Ring in_line;
  bool is_head;
  bool was_paused, is_aged; // Scratch.
  int rank, starved_ticks;
  int64_t arrival;    // Its number among the tasks that have become ready.
  int blockers;       // Events that have yet to happen.
  int64_t resumes_at; // After a failed attempt; or 0.
  Site site, failed_site;
  bool stays, is_on_host; // What recovery decided.
  bool is_in_call, is_computing;
  bool needs_fetch, is_prefetched;
  int64_t paused_at;
  sy_status failure; // For STOP_FAILURE.
  int lost_device;   // For STOP_DEVICE.
  // Written under the lock, and read without it:
  _Atomic Stop stop;
  _Atomic int64_t paused_nanoseconds;
  atomic_int preemptions;

  // Under `input_lock` until they are closed to prefetching, as the task starts or ends:
  pthread_mutex_t input_lock;
  Input *inputs;
  bool are_inputs_closed;
  size_t copied_bytes, prefetched_bytes;

  // Of the thread that runs or ends it:
  sy_executable *fallback; // A reference, or NULL.
  int retries_left;
  bool has_called;
  int64_t attempt_nanoseconds; // Of the latest.
  sy_buffer **arguments, **results;
  bool *donations;
  sy_status outcome; // Its event will own it.
  sy_task_report report;
  atomic_bool is_reported;
};

// Checks the request, and makes a task with one reference. Donated inputs are retained like others.
MUST_USE sy_status task_create(sy_queue *queue, sy_executable *executable, sy_buffer *const *inputs,
                               int input_count, const sy_task_options *options, sy_task **out_task);

// Why the task was stopped.
MUST_USE sy_status task_stop_status(sy_task *task);

typedef struct Runner Runner;

// Lets go of the inputs and calls back; then retires the task from its queue, signals its event
// with `status`, and drops the queue's reference. Call it without the lock.
void task_finish(sy_task *task, sy_status status, Runner *runner);

// ---- admission.c ----

// Refuses what is malformed, or asks for what no device of the queue can give.
MUST_USE sy_status check_request(const sy_queue *queue, const sy_executable *executable,
                                 sy_buffer *const *inputs, int input_count,
                                 const sy_task_options *options);
MUST_USE sy_status check_not_negative(const char *option, double value);
MUST_USE sy_status check_fallback(const sy_executable *executable, const sy_executable *fallback);
bool shapes_match(sy_shape a, sy_shape b);
MUST_USE sy_status check_tenant(int tenant);
// On each device, if no result reuses an input's memory.
size_t memory_needed(const sy_executable *executable);

// ---- estimate.c ----

// The expected run time. The lower bound is what a deadline is held against.
int64_t estimate_nanoseconds(const sy_executable *executable, bool is_lower_bound);
void estimate_learn(sy_executable *executable, int64_t measured);
// Lowers a measured estimate a little, so that one slow run cannot have a program refused for ever.
void estimate_doubt(sy_executable *executable);

// ---- fallback.c ----

// Gives the task a `fallback`, if it has none and its own executable cannot run on the CPU.
MUST_USE sy_status fallback_prepare(sy_task *task);

// ---- inputs.c ----

// The bytes of the inputs that are at the site, or will be when their sources finish. With the
// lock.
size_t inputs_bytes_at(const sy_task *task, Site site);
bool inputs_are_at(const sy_task *task, Site site);
// Takes the results of the task's sources, and copies to the site what is elsewhere.
MUST_USE sy_status inputs_stage(sy_task *task, const sy_executable *executable, Site site);
// The same ahead of time, unless the task has started. Returns whether it copied anything.
bool inputs_prefetch(sy_task *task, Site site);
// Hands the staged inputs over to `arguments` and `donations`. The caller's donations take effect
// only if no attempt can follow.
void inputs_hand_over(sy_task *task, bool is_last_attempt);
void inputs_release(sy_task *task);
