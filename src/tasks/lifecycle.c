// The moves of a task from phase to phase, and the counts that follow them.
#include "tasks/queue.h"

#include "base/futex.h"
#include "base/trace.h"

#include <errno.h>
#include <math.h>

static bool is_urgent(const sy_task *task) { return task->level == URGENT_LEVEL; }

static void count_backlog(sy_queue *queue, const sy_task *task, int change) {
  int backlog = queue->backlog[is_urgent(task)] += change;
  sy_task_stats *stats = &queue->stats;
  stats->waiting += change;
  stats->most_waiting = max64(stats->most_waiting, stats->waiting);
  trace_level("queued tasks", NO_DEVICE, stats->waiting);
  if (change > 0 || !queue->blocked_submitters[is_urgent(task)]) return;
  // Waking a submitter for every brief task would cost more than the tasks do.
  bool soon_has_more =
      task->phase == TASK_ACTIVE && task->is_brief && !ring_is_empty(&queue->heads);
  if (soon_has_more && backlog > queue->options.capacity / 2)
    queue->owes_room = true;
  else
    pthread_cond_broadcast(&queue->has_room);
}

sy_status queue_await_room(sy_queue *queue, const sy_task *task) {
  int capacity = queue->options.capacity;
  while (queue->backlog[is_urgent(task)] >= capacity) {
    if (queue->options.refuse_when_full || queue == own_queue)
      return sy_status_make(SY_RESOURCE_EXHAUSTED, "the queue is full, with %d waiting task%s",
                            capacity, capacity == 1 ? "" : "s");
    queue->blocked_submitters[is_urgent(task)]++;
    bool is_in_time = queue_sleep(queue, &queue->has_room, task->expires_at);
    queue->blocked_submitters[is_urgent(task)]--;
    if (!is_in_time)
      return sy_status_make(SY_DEADLINE_EXCEEDED, "the queue stayed full for the task's %g s",
                            to_seconds(task->expires_at - task->submitted_at));
  }
  return NULL;
}

bool queue_sleep(sy_queue *queue, pthread_cond_t *wake, int64_t deadline) {
  if (!deadline) return !pthread_cond_wait(wake, &queue->lock);
  struct timespec until = clock_timespec(deadline);
  return pthread_cond_clockwait(wake, &queue->lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}

static void count_load(sy_queue *queue, const sy_task *task, int change) {
  for (int i = 0; i < task->width; i++) {
    Station *station = station_at(queue, task->site, i);
    station->tasks += change;
    station->load += change * task->estimate;
  }
}

static void move_to(sy_queue *queue, sy_task *task, Site site) {
  if (site == task->site) return;
  count_load(queue, task, -1);
  task->site = site;
  count_load(queue, task, 1);
}

static void count_waiting(sy_queue *queue, const sy_task *task, int change) {
  for (int i = 0; i < task->width; i++)
    station_at(queue, task->site, i)->waiting_load[task->level] += change * task->estimate;
  if (task->width > 1) queue->wide_count += change;
  if (task->needs_fetch) queue->unfetched_count += change;
  if (task->is_prefetched) queue->prefetched_count += change;
}

void queue_make_ready(sy_queue *queue, sy_task *task) {
  task->phase = TASK_WAITING;
  task->resumes_at = 0;
  if (!task->arrival) task->arrival = ++queue->arrivals;
  line_join(queue, task);
  count_waiting(queue, task, 1);
}

static void stop_waiting(sy_queue *queue, sy_task *task) {
  line_leave(task);
  count_waiting(queue, task, -1);
  task->needs_fetch = task->is_prefetched = false;
}

// A long chain of tasks passes the first failure on as it is.
static sy_status dependency_status(sy_status failure) {
  static const char prefix[] = "an event that the task waited for failed";
  bool is_passed_on = strncmp(sy_status_message(failure), prefix, sizeof prefix - 1) == 0;
  return is_passed_on ? status_copy(failure) : status_prefix(status_copy(failure), "%s", prefix);
}

static void unblock(sy_queue *queue, sy_task *task, sy_status status) {
  if (task->phase != TASK_BLOCKED) return;
  if (status) {
    task->failure = dependency_status(status);
    queue_stop(queue, task, STOP_FAILURE);
  } else if (!--task->blockers) {
    queue_make_ready(queue, task);
  }
}

// An attached listener holds a reference to its task.
static void notify(Listener *listener, sy_status status) {
  sy_task *task = ((Dependency *)listener)->task;
  if (queue_lock(task->queue)) {
    unblock(task->queue, task, status);
    queue_unlock(task->queue);
  }
  sy_task_release(task);
}

void queue_accept(sy_queue *queue, sy_task *task) {
  queue->stats.accepted++;
  queue->unfinished++;
  ring_append(&queue->tasks, &task->in_queue);
  queue->tasks_by_level[task->level]++;
  count_backlog(queue, task, 1);
  count_load(queue, task, 1);
  tenant_count_task(queue, task, 1);
  steward_watch_levels(queue);
  if (task->expires_at) steward_alarm(queue, task->expires_at);
  task->needs_fetch = queue->options.prefetch_depth > 0 && !inputs_are_at(task, task->site);
  task->blockers = task->dependency_count + 1;
  for (Dependency *it = task->dependencies; it < task->dependencies + task->dependency_count;
       it++) {
    it->listener.notify = notify;
    // Nothing can be notified before the lock is free.
    if (event_attach(it->event, &it->listener))
      sy_task_retain(task);
    else
      unblock(queue, task, it->event->status);
  }
  unblock(queue, task, NULL);
}

void queue_activate(sy_queue *queue, sy_task *task, Site site) {
  stop_waiting(queue, task);
  task->phase = TASK_ACTIVE;
  count_backlog(queue, task, -1);
  queue->stats.steals += site != task->site;
  queue->stats.running++;
  move_to(queue, task, site);
  tenant_start(queue, task);
  ring_append(&queue->active, &task->in_phase);
  seat_count(queue, task, 1);
}

static void deactivate(sy_queue *queue, sy_task *task) {
  seat_pause(queue, task, false);
  seat_count(queue, task, -1);
  ring_remove(&task->in_phase);
  queue->stats.running--;
  tenant_settle(queue, task);
}

void queue_take_back(sy_queue *queue, sy_task *task, Site site) {
  deactivate(queue, task);
  move_to(queue, task, site);
  task->phase = TASK_BLOCKED;
  task->rank = task->level;
  task->stop = STOP_NONE;
  task->supervisor.is_cancelled = false;
  count_backlog(queue, task, 1);
  if (!task->retry_delay) {
    queue_make_ready(queue, task);
    return;
  }
  task->resumes_at = clock_nanoseconds() + task->retry_delay;
  steward_alarm(queue, task->resumes_at);
}

// The loss of a device can be recovered from, so any other reason replaces it.
void queue_stop(sy_queue *queue, sy_task *task, Stop reason) {
  if (task->phase == TASK_ENDING || task->stop > STOP_DEVICE) return;
  task->stop = reason;
  if (reason == STOP_TIMEOUT) trace_mark("timeout", task->site[0]->info.id);
  if (task->phase == TASK_ACTIVE) {
    task->supervisor.is_cancelled = true;
    seat_pause(queue, task, false);
    return;
  }
  if (task->phase == TASK_WAITING) stop_waiting(queue, task);
  task->phase = TASK_ENDING;
  count_backlog(queue, task, -1);
  ring_append(&queue->ending, &task->in_phase);
  pthread_cond_signal(&queue->steward.wake);
}

void queue_retire(sy_queue *queue, sy_task *task, sy_status status) {
  if (task->phase == TASK_ACTIVE) deactivate(queue, task);
  task->phase = TASK_ENDING;
  ring_remove(&task->in_queue);
  queue->tasks_by_level[task->level]--;
  count_load(queue, task, -1);
  tenant_count_task(queue, task, -1);
  sy_task_stats *stats = &queue->stats;
  const sy_task_report *report = &task->report;
  stats->finished[code_kind(status)]++;
  stats->recovered += !status && report->attempts > 1;
  stats->wait_seconds += report->wait_seconds;
  stats->longest_wait_seconds = fmax(stats->longest_wait_seconds, report->wait_seconds);
  stats->run_seconds += report->run_seconds;
}
