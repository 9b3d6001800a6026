// Running programs without waiting for them: queues, tasks and events. The conventions are those of
// systolic.h, and docs/tasks.md gives the rules in full.
#ifndef SYSTOLIC_TASKS_H
#define SYSTOLIC_TASKS_H

#include "systolic_health.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Events -------------------------------------------------------------------------------------

// Something that happens once, with a status: the end of a task, or whatever its maker signals.
typedef struct sy_event sy_event;

SY_FALLIBLE sy_event_create(sy_event **out_event);
SY_API sy_event *sy_event_retain(sy_event *event);
SY_API void sy_event_release(sy_event *event);
// Takes over `status`. Returns false, and does nothing else, for a task's event or a second signal.
SY_API bool sy_event_signal(sy_event *event, sy_status status);
// Returns a copy of the event's status.
SY_FALLIBLE sy_event_wait(sy_event *event);
// Whether it happens within the time, which may be 0.
SY_API bool sy_event_wait_for(sy_event *event, double seconds);

// ---- Queues -------------------------------------------------------------------------------------

// Runs tasks on a client's devices, with threads of its own. Queues do not yield to each other, so
// one for each client is usual.
typedef struct sy_queue sy_queue;

typedef enum sy_order {
  SY_ORDER_PRIORITY, // The only order that heeds priorities, and so the only one that pre-empts.
  SY_ORDER_ARRIVAL,
  SY_ORDER_SHORTEST, // By estimated run time.
  SY_ORDER_FAIR,     // First the tenant that has had the least run time for its weight.
} sy_order;

typedef enum sy_placement {
  SY_PLACE_NEAR_INPUTS,
  SY_PLACE_LEAST_LOADED,
  SY_PLACE_ROUND_ROBIN,
  SY_PLACE_FEWEST_DEVICES, // Wakes another device only for a task that would be late otherwise.
} sy_placement;

// Somewhere that a task may run.
typedef struct sy_choice {
  int device;          // The first, if the program has several.
  int tasks;           // That are placed there and unfinished,
  double load_seconds; // and their estimated run time.
  size_t input_bytes;  // Of this task, that are there already.
} sy_choice;

// Returns an index into `choices`. Runs in sy_submit; `task_context` is from the task's options.
typedef int sy_placer(void *context, void *task_context, const sy_choice *choices, int count);

typedef struct sy_queue_options {
  sy_order order;
  sy_placement placement;
  sy_placer *place; // Replaces `placement`.
  void *place_context;
  // Keeps idle devices from taking tasks that wait for others. They never do with `place` or
  // SY_PLACE_FEWEST_DEVICES.
  bool no_stealing;
  // The most tasks that run at once, spread evenly over the devices. By default, one for each
  // device, up to 64.
  int concurrency;
  // The most tasks that wait, 1024 by default. Urgent tasks have as much room again.
  int capacity;
  bool refuse_when_full; // With SY_RESOURCE_EXHAUSTED, instead of blocking sy_submit.
  // How many waiting tasks may hold copies of inputs, made ahead on their devices. 2 by default;
  // negative for none.
  int prefetch_depth;
  // A task that more urgent ones keep out gets a turn after this long, and as long again for each
  // level between them. 0.1 by default.
  double aging_seconds;
} sy_queue_options;

SY_FALLIBLE sy_queue_create(sy_client *client, const sy_queue_options *options,
                            sy_queue **out_queue);
// Resumes the queue and waits for its tasks. Neither this nor sy_queue_drain may be called from one
// of its handlers or callbacks.
SY_API void sy_queue_release(sy_queue *queue);
// Waits until no task is unfinished.
SY_API void sy_queue_drain(sy_queue *queue);
// Cancels every unfinished task.
SY_API void sy_queue_cancel(sy_queue *queue);
// A held queue accepts tasks and starts none.
SY_API void sy_queue_hold(sy_queue *queue, bool is_held);

enum { SY_MOST_TENANTS = 1 << 16 };

// For SY_ORDER_FAIR. Weights start at 1.
SY_FALLIBLE sy_queue_set_weight(sy_queue *queue, int tenant, double weight);

// ---- Tasks --------------------------------------------------------------------------------------

// One execution, from its submission until its results are no longer wanted.
typedef struct sy_task sy_task;

typedef enum sy_priority {
  SY_PRIORITY_IDLE = -2,
  SY_PRIORITY_LOW,
  SY_PRIORITY_NORMAL,
  SY_PRIORITY_HIGH,
  SY_PRIORITY_URGENT,
} sy_priority;

// Where all the devices of a program must be.
typedef enum sy_locality { SY_ANYWHERE, SY_ON_ONE_HOST, SY_ON_ONE_CHIP } sy_locality;

// What follows an attempt that failed with SY_UNAVAILABLE, SY_RESOURCE_EXHAUSTED, SY_ABORTED,
// SY_INTERNAL or SY_DATA_LOSS.
typedef enum sy_recovery {
  SY_RECOVER_NEVER,
  SY_RECOVER_RETRY, // On the same devices.
  SY_RECOVER_MOVE,  // On others.
  SY_RECOVER_RESET, // On the same, after sy_device_reset.
  SY_RECOVER_HOST,  // Once, on this machine's CPU.
} sy_recovery;

// One of the results of an earlier task.
typedef struct sy_source {
  sy_task *task;
  int result;
} sy_source;

// Called once for each task that was accepted, on a thread of the queue, before the task's event
// happens. It may submit tasks and call sy_task_wait on its own, but should not wait for anything
// else. `status` is only lent.
typedef void sy_completion(void *context, sy_task *task, sy_status status);

typedef struct sy_task_options {
  sy_priority priority;
  int tenant;              // From 0, below SY_MOST_TENANTS.
  double estimate_seconds; // Of its run time. By default from earlier tasks, or else from its cost.

  sy_event *const *after; // It starts once these have happened, and fails if one of them does.
  int after_count;
  const sy_source *sources; // An entry for each input, read where the input is NULL.
  const bool *donate;       // As for sy_execute, except that a refused task takes nothing.
  void *context;            // For handlers, `place` and `done`.
  sy_completion *done;

  // Both count from submission, and end the task with SY_DEADLINE_EXCEEDED. A deadline that the
  // estimates rule out is refused at once.
  double timeout_seconds, deadline_seconds;
  const char *features; // As for sy_device_check_features.
  size_t memory_limit;  // For its inputs, results and temporaries on each device.
  sy_locality locality;

  // Device ids. It runs on preferred devices while any works, and never on avoided ones.
  const int *preferred, *avoided;
  int preferred_count, avoided_count;
  bool is_pinned; // To the preferred devices, or if there are none, to the executable's own.

  sy_recovery recovery;
  int retries; // The most attempts after the first. 1 by default.
  double retry_delay_seconds;
  // An attempt that has called a handler is the last, unless this says that calls may be repeated.
  bool repeats_calls;
  // For SY_RECOVER_HOST: what to run instead, compiled for a host client. By default it is the
  // same program, which for a PJRT device is compiled when it is needed.
  sy_executable *fallback;
} sy_task_options;

// Accepts a task, or refuses it with the reason. The task keeps alive what it needs. Inputs are as
// for sy_execute, but may be on any device: they are copied to where it runs. `out_task` may be
// NULL. On one of the queue's own threads, this never blocks.
SY_FALLIBLE sy_submit(sy_queue *queue, sy_executable *executable, sy_buffer *const *inputs,
                      int input_count, const sy_task_options *options, sy_task **out_task);
// Does not cancel it.
SY_API void sy_task_release(sy_task *task);
SY_API sy_task *sy_task_retain(sy_task *task);

// Waits for the task and returns a copy of its status. Unless `out_results` is NULL, it receives
// new references to the results. The task holds them too, so release it before donating one.
SY_FALLIBLE sy_task_wait(sy_task *task, sy_buffer **out_results, int result_count);
SY_API sy_event *sy_task_event(sy_task *task);
// Ends it with SY_CANCELLED, unless it finishes first. Does not wait.
SY_API void sy_task_cancel(sy_task *task);

typedef enum sy_task_state {
  SY_TASK_BLOCKED, // By an event, or by the delay before a retry.
  SY_TASK_WAITING,
  SY_TASK_RUNNING,
  SY_TASK_PAUSED, // For a more urgent task.
  SY_TASK_FINISHED,
} sy_task_state;

// Until the task has finished, only `state` and `device` are set.
typedef struct sy_task_report {
  sy_task_state state;
  int device;              // Where it is placed or last ran: the first, or -1 after a fall-back.
  double wait_seconds;     // From submission until it first ran, or ended without running.
  double run_seconds;      // Of all its attempts, without
  double paused_seconds;   // the time for which it was pre-empted.
  size_t peak_bytes;       // Of its inputs, results and temporaries on one device.
  size_t copied_bytes;     // Of inputs that were elsewhere,
  size_t prefetched_bytes; // and how many of those were copied while it waited.
  int attempts, preemptions;
} sy_task_report;

SY_API sy_task_report sy_task_describe(sy_task *task);

// ---- Counters -----------------------------------------------------------------------------------

typedef struct sy_task_stats {
  int64_t waiting, running; // Now. Blocked tasks count as waiting, and paused ones as running.
  int64_t most_waiting;
  int64_t accepted, refused;
  int64_t finished[SY_CODE_COUNT]; // By sy_code: timeouts are at SY_DEADLINE_EXCEEDED.
  double wait_seconds, longest_wait_seconds, run_seconds; // Of finished tasks.
  int64_t preemptions, steals, prefetches;
  int64_t recoveries[SY_RECOVER_HOST + 1]; // Further attempts, by sy_recovery.
  int64_t recovered;                       // Tasks that succeeded in one.
} sy_task_stats;

SY_API sy_task_stats sy_queue_task_stats(sy_queue *queue);
// Of all the queues that the client has had.
SY_API sy_task_stats sy_client_task_stats(sy_client *client);

#ifdef __cplusplus
}
#endif
#endif
