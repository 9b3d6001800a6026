// The threads that run tasks. A paused task keeps its runner, so there is one for each active task.
#include "tasks/queue.h"

#include "base/futex.h"
#include "base/trace.h"

#include <stdlib.h>

// Bridges the gap between two submissions in a burst.
enum { SPIN_NANOSECONDS = 30000 };

enum { SLICE_NANOSECONDS = 100000 }; // The least that Linux grants.

enum { IDLE, ASLEEP, ASSIGNED };

struct Runner {
  _Alignas(CACHE_LINE) atomic_uint phase;
  sy_task *task; // NULL dismisses it.
  sy_queue *queue;
  Runner *next, *next_idle;
  pthread_t thread;
  bool is_in_burst; // Whether its latest task came soon after the one before.
  bool is_alone;    // Whether no task was active when it came to rest.
};

static sy_task *task_of(Supervisor *supervisor) {
  return RING_ITEM(sy_task, supervisor, supervisor);
}

static void set_in_call(sy_task *task, bool is_in_call) {
  seat_count(task->queue, task, -1);
  task->is_in_call = is_in_call;
  seat_count(task->queue, task, 1);
}

// A handler cannot be paused, so its task keeps its seats and lets the cores go.
static void enter_call(Supervisor *supervisor) {
  sy_task *task = task_of(supervisor);
  pthread_mutex_lock(&task->queue->lock);
  while (supervisor->is_paused) {
    pthread_mutex_unlock(&task->queue->lock);
    supervisor_await_turn(supervisor);
    pthread_mutex_lock(&task->queue->lock);
  }
  task->has_called |= !supervisor->is_cancelled;
  set_in_call(task, true);
  queue_unlock(task->queue);
}

static void leave_call(Supervisor *supervisor) {
  sy_task *task = task_of(supervisor);
  if (!queue_lock(task->queue)) return;
  set_in_call(task, false);
  queue_unlock(task->queue);
}

// Whether each result that may take over the memory of an input did. Only a native run that
// succeeded shows that; of another, each donation is taken to have been used.
static bool reused_inputs(const sy_task *task, const sy_signature *signature, bool is_shown) {
  for (int i = 0; i < signature->result_count; i++) {
    int alias = signature->results[i].alias;
    if (alias < 0) continue;
    if (is_shown ? task->results[i] != task->arguments[alias] : !task->donations[alias])
      return false;
  }
  return true;
}

// A run that was refused its memory did not reach its peak.
static void note_peak(sy_task *task, const sy_executable *executable, sy_status status) {
  if (sy_status_code(status) == SY_RESOURCE_EXHAUSTED) return;
  bool reused = reused_inputs(task, &executable->signature, !status && executable->program);
  size_t bytes = memory_needed(executable) - (reused ? executable->cost.aliased_bytes : 0);
  if (bytes > task->report.peak_bytes) task->report.peak_bytes = bytes;
}

// Admission has checked the inputs, so this is the rest of sy_execute.
static sy_status execute(sy_task *task, sy_executable *executable, Site site) {
  Health *health = executable->client->health;
  bool is_on_devices = site[0] == site[0]->owner;
  if (is_on_devices && health->is_troubled) TRY(health_admit(health, site, task->width));
  TRY(inputs_stage(task, executable, site));
  inputs_hand_over(task, !task->retries_left);
  sy_execute_options options = {.donate = task->donations,
                                .cancellation =
                                    (const sy_cancellation *)&task->supervisor.is_cancelled,
                                .context = task->context,
                                .devices = site};
  // A plugin's calls to the host do not pass the supervisor.
  task->has_called |= !executable->program && executable->cost.host_call_count;
  sy_status status = executable_run(executable, task->arguments, &options, task->results);
  note_peak(task, executable, status);
  return status;
}

// Without another executable, falling back means the same code in the devices' host memory.
static sy_status execute_on_host(sy_task *task) {
  TRY(fallback_prepare(task));
  if (task->fallback) return execute(task, task->fallback, task->fallback->signature.devices);
  sy_device *twins[task->width];
  for (int i = 0; i < task->width; i++) twins[i] = task->site[i]->host;
  return execute(task, task->executable, twins);
}

// A run that was stopped gives no results, even if it did not notice. A fault of its own says more
// than the loss of the device that followed.
static sy_status replace_outcome(sy_task *task, sy_status status) {
  if (task->stop == STOP_DEVICE && status && sy_status_code(status) != SY_CANCELLED) return status;
  for (int i = 0; i < task->result_count; i++) {
    if (!status) sy_buffer_release(task->results[i]);
    task->results[i] = NULL;
  }
  sy_status_free(status);
  return task_stop_status(task);
}

static sy_status attempt(sy_task *task) {
  sy_task_report *report = &task->report;
  task->supervisor.enter_call = enter_call;
  task->supervisor.leave_call = leave_call;
  supervisor_install(&task->supervisor);
  supervisor_await_turn(&task->supervisor);
  int64_t start = clock_nanoseconds(), paused_before = task->paused_nanoseconds;
  if (!report->attempts++) {
    report->wait_seconds = to_seconds(start - task->submitted_at);
    trace_span(task->submitted_at, TRACE_WAIT, task->executable->signature.name,
               task->site[0]->info.id, 0);
  }
  // The steward may be a moment late.
  if (task->expires_at && start >= task->expires_at) {
    pthread_mutex_lock(&task->queue->lock);
    queue_stop(task->queue, task, STOP_TIMEOUT);
    queue_unlock(task->queue);
  }
  sy_status status = task->stop         ? NULL
                     : task->is_on_host ? execute_on_host(task)
                                        : execute(task, task->executable, task->site);
  supervisor_install(NULL);
  int64_t paused = task->paused_nanoseconds - paused_before;
  task->attempt_nanoseconds = max64(clock_nanoseconds() - start - paused, 1);
  report->run_seconds += to_seconds(task->attempt_nanoseconds);
  report->paused_seconds += to_seconds(paused);
  if (task->stop) status = replace_outcome(task, status);
  if (status) health_count_error(task->queue->client->health, status);
  if (!status && !task->is_on_host) estimate_learn(task->executable, task->attempt_nanoseconds);
  return status;
}

// A thread that has yielded its core cannot be woken to take it back. So it spins only in a burst
// of tasks, and never while another task could be given that core.
static void idle(Runner *runner) {
  int64_t start = clock_nanoseconds();
  Spin spin = {SPIN_NANOSECONDS, .yields = true};
  for (bool spins = runner->is_in_burst && runner->is_alone; runner->phase != ASSIGNED;) {
    if (spins && (spins = spin_again(&spin))) continue;
    atomic_compare_exchange_strong(&runner->phase, &(unsigned){IDLE}, ASLEEP);
    futex_wait(&runner->phase, ASLEEP, EVERY_BAND, 0);
  }
  runner->is_in_burst = clock_nanoseconds() - start < 2 * SPIN_NANOSECONDS;
}

static sy_task *await_task(Runner *runner) {
  if (runner->phase != ASSIGNED) idle(runner);
  atomic_store_explicit(&runner->phase, IDLE, memory_order_relaxed);
  return runner->task;
}

// From Linux 6.12, a thread that asks for short time slices takes a core as soon as it wakes, and
// gets no more of it in all. Earlier kernels ignore the request.
static void ask_for_short_slices(void) {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    uint32_t nice, priority;
    uint64_t runtime, deadline, period;
  } attributes; // The kernel's sched_attr, which glibc lacks.
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0)) return;
  attributes.runtime = SLICE_NANOSECONDS;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *serve(void *context) {
  Runner *runner = context;
  own_queue = runner->queue;
  ask_for_short_slices();
  for (sy_task *task; (task = await_task(runner));) {
    sy_status status = attempt(task);
    if (!status || !recover(task, &status, runner)) task_finish(task, status, runner);
  }
  return NULL;
}

// The latest to rest is the likeliest to be awake.
static void list_idle(Runner *runner) {
  runner->next_idle = runner->queue->idle_runners;
  runner->queue->idle_runners = runner;
}

void runner_rest(Runner *runner) {
  runner->is_alone = ring_is_empty(&runner->queue->active);
  list_idle(runner);
}

sy_status runner_reserve(sy_queue *queue) {
  if (queue->idle_runners) return NULL;
  Runner *runner = aligned_alloc(CACHE_LINE, sizeof *runner);
  if (!runner) return status_out_of_memory();
  *runner = (Runner){.queue = queue, .next = queue->runners};
  sy_status status = queue_start_thread(&runner->thread, "systolic-task", serve, runner);
  if (status) {
    free(runner);
    return status;
  }
  queue->runners = runner;
  list_idle(runner);
  return NULL;
}

static void hand(Runner *runner, sy_task *task) {
  runner->task = task;
  if (atomic_exchange(&runner->phase, ASSIGNED) == ASLEEP) futex_wake(&runner->phase, EVERY_BAND);
}

void runner_assign(sy_queue *queue, sy_task *task) {
  Runner *runner = queue->idle_runners;
  queue->idle_runners = runner->next_idle;
  hand(runner, task);
}

void runners_dismiss(sy_queue *queue) {
  for (Runner *runner = queue->runners, *next; runner; runner = next) {
    next = runner->next;
    hand(runner, NULL);
    pthread_join(runner->thread, NULL);
    free(runner);
  }
  queue->runners = queue->idle_runners = NULL;
}
