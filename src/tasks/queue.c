#include "tasks/queue.h"

#include "base/fork.h"
#include "base/futex.h"
#include "base/thread.h"
#include "runtime/native/native.h"

#include <math.h>
#include <stdlib.h>

enum {
  DEFAULT_CAPACITY = 1024,
  DEFAULT_PREFETCH_DEPTH = 2,
  MOST_DEFAULT_CONCURRENCY = 64, // Each running task has a thread.
  // Between two cores of a Zen 3 that share no cache, 0 gave 470,000 tasks a second and 10 us gave
  // 700,000. 40 us gave 790,000, but was a third slower for a caller that collects results.
  TURN_NANOSECONDS = 10000,
};
static const double DEFAULT_AGING_SECONDS = 0.1, LEAST_AGING_SECONDS = 1e-4;

_Thread_local const sy_queue *own_queue;

bool queue_lock(sy_queue *queue) {
  if (queue->generation != fork_generation()) return false;
  pthread_mutex_lock(&queue->lock);
  return true;
}

// In a flood of brief tasks, the cache lines that a submitter and a runner share cost more than the
// tasks do. So whoever finds the lock taken stands back, and they work in turns of many tasks each.
void queue_lock_for(sy_queue *queue, const sy_task *task) {
  if (task && task->is_brief && task->level != URGENT_LEVEL && queue->unfinished > 1) {
    if (!pthread_mutex_trylock(&queue->lock)) return;
    for (Spin spin = {TURN_NANOSECONDS}; spin_again(&spin);) continue;
  }
  pthread_mutex_lock(&queue->lock);
}

void queue_unlock(sy_queue *queue) {
  dispatch(queue);
  pthread_mutex_unlock(&queue->lock);
}

static sy_status refuse_after_fork(void) {
  return sy_status_make(SY_FAILED_PRECONDITION,
                        "the queue was made before a fork; the child must make its own");
}

sy_status queue_start_thread(pthread_t *out_thread, const char *name, void *(*run)(void *),
                             void *context) {
  int error = thread_start(out_thread, name, run, context);
  if (!error) return NULL;
  return sy_status_make(SY_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error));
}

void queue_drop(sy_queue *queue) {
  if (!references_drop(&queue->references)) return;
  sy_client_release(queue->host);
  client_release(queue->client);
  free((void *)queue->devices);
  free(queue->stations);
  free(queue->tenants);
  free(queue);
}

static sy_status check_options(const sy_queue_options *options) {
  if ((unsigned)options->order > SY_ORDER_FAIR)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not an order", (int)options->order);
  if ((unsigned)options->placement > SY_PLACE_FEWEST_DEVICES)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a placement", (int)options->placement);
  TRY(check_not_negative("concurrency", options->concurrency));
  TRY(check_not_negative("capacity", options->capacity));
  return check_not_negative("aging_seconds", options->aging_seconds);
}

static void fill_defaults(sy_queue *queue) {
  sy_queue_options *options = &queue->options;
  if (!options->concurrency)
    options->concurrency = (int)min64(queue->device_count, MOST_DEFAULT_CONCURRENCY);
  if (!options->capacity) options->capacity = DEFAULT_CAPACITY;
  if (!options->prefetch_depth) options->prefetch_depth = DEFAULT_PREFETCH_DEPTH;
  options->aging_seconds = options->aging_seconds > 0
                               ? fmax(options->aging_seconds, LEAST_AGING_SECONDS)
                               : DEFAULT_AGING_SECONDS;
  options->no_stealing |= options->place || options->placement == SY_PLACE_FEWEST_DEVICES;
  queue->seats_per_device = (int)ceil_div(options->concurrency, queue->device_count);
}

static sy_status open_queue(sy_queue *queue) {
  sy_client *client = queue->client;
  queue->devices = (sy_device **)calloc((size_t)client->device_count, sizeof(sy_device *));
  queue->stations = calloc((size_t)client->device_count, sizeof(Station));
  if (!queue->devices || !queue->stations) return status_out_of_memory();
  for (int id = 0; id < client->device_count; id++)
    if (client->devices[id].info.is_local)
      queue->devices[queue->device_count++] = &client->devices[id];
  if (!queue->device_count)
    return sy_status_make(SY_FAILED_PRECONDITION, "the client has no device that can run programs");
  fill_defaults(queue);
  TRY(tenant_open(queue, 0));
  TRY(queue_start_thread(&queue->steward.thread, "systolic-timer", steward_serve, queue));
  queue->steward.is_started = true;
  pthread_mutex_lock(&client->health->lock);
  ring_append(&client->health->watchers, &queue->watcher.link);
  pthread_mutex_unlock(&client->health->lock);
  return NULL;
}

sy_status sy_queue_create(sy_client *client, const sy_queue_options *options,
                          sy_queue **out_queue) {
  if (options) TRY(check_options(options));
  sy_queue *queue = aligned_alloc(CACHE_LINE, sizeof *queue);
  if (!queue) return status_out_of_memory();
  *queue = (sy_queue){.client = client,
                      .options = options ? *options : (sy_queue_options){0},
                      .generation = fork_generation(),
                      .is_native = client->backend == &native_backend,
                      .watcher.notice = queue_notice_health,
                      .references = 1,
                      // It is held for less time than a thread takes to fall asleep.
                      .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                      .has_room = PTHREAD_COND_INITIALIZER,
                      .is_drained = PTHREAD_COND_INITIALIZER,
                      .steward.wake = PTHREAD_COND_INITIALIZER,
                      .fetcher.wake = PTHREAD_COND_INITIALIZER};
  references_add(&client->references);
  ring_init(&queue->tasks);
  ring_init(&queue->heads);
  ring_init(&queue->active);
  ring_init(&queue->ending);
  sy_status status = open_queue(queue);
  if (status)
    queue_drop(queue);
  else
    *out_queue = queue;
  return status;
}

void sy_queue_hold(sy_queue *queue, bool is_held) {
  if (!queue_lock(queue)) return;
  queue->is_held = is_held;
  queue_unlock(queue);
}

void sy_queue_cancel(sy_queue *queue) {
  if (!queue_lock(queue)) return;
  RING_EACH (sy_task, task, &queue->tasks, in_queue) queue_stop(queue, task, STOP_CANCELLED);
  queue_unlock(queue);
}

void sy_queue_drain(sy_queue *queue) {
  if (!queue_lock(queue)) return;
  queue->drainers++;
  while (queue->unfinished) pthread_cond_wait(&queue->is_drained, &queue->lock);
  queue->drainers--;
  pthread_mutex_unlock(&queue->lock);
}

sy_status sy_queue_set_weight(sy_queue *queue, int tenant, double weight) {
  TRY(check_tenant(tenant));
  if (!(weight > 0) || isinf(weight))
    return sy_status_make(SY_INVALID_ARGUMENT, "a weight must be positive and finite, not %g",
                          weight);
  if (!queue_lock(queue)) return refuse_after_fork();
  sy_status status = tenant_open(queue, tenant);
  if (!status) queue->tenants[tenant].weight = weight;
  queue_unlock(queue);
  return status;
}

static void add_stats(sy_task_stats *sum, sy_task_stats more) {
  sum->waiting += more.waiting;
  sum->running += more.running;
  sum->most_waiting = max64(sum->most_waiting, more.most_waiting);
  sum->accepted += more.accepted;
  sum->refused += more.refused;
  for (int i = 0; i < COUNT_OF(more.finished); i++) sum->finished[i] += more.finished[i];
  sum->wait_seconds += more.wait_seconds;
  sum->longest_wait_seconds = fmax(sum->longest_wait_seconds, more.longest_wait_seconds);
  sum->run_seconds += more.run_seconds;
  sum->preemptions += more.preemptions;
  sum->steals += more.steals;
  sum->prefetches += more.prefetches;
  for (int i = 0; i < COUNT_OF(more.recoveries); i++) sum->recoveries[i] += more.recoveries[i];
  sum->recovered += more.recovered;
}

sy_task_stats sy_queue_task_stats(sy_queue *queue) {
  if (!queue_lock(queue)) return (sy_task_stats){0};
  sy_task_stats stats = queue->stats;
  pthread_mutex_unlock(&queue->lock);
  return stats;
}

sy_task_stats sy_client_task_stats(sy_client *client) {
  Health *health = client->health;
  pthread_mutex_lock(&health->lock);
  sy_task_stats sum = health->past_queues;
  RING_EACH (sy_queue, queue, &health->watchers, watcher.link)
    add_stats(&sum, sy_queue_task_stats(queue));
  pthread_mutex_unlock(&health->lock);
  return sum;
}

static void dismiss_threads(sy_queue *queue) {
  queue->is_closing = true;
  pthread_cond_signal(&queue->steward.wake);
  pthread_cond_signal(&queue->fetcher.wake);
  pthread_mutex_unlock(&queue->lock);
  pthread_join(queue->steward.thread, NULL);
  if (queue->fetcher.is_started) pthread_join(queue->fetcher.thread, NULL);
  runners_dismiss(queue);
}

void sy_queue_release(sy_queue *queue) {
  if (!queue) return;
  sy_queue_hold(queue, false);
  sy_queue_drain(queue);
  if (queue_lock(queue)) dismiss_threads(queue);
  Health *health = queue->client->health;
  pthread_mutex_lock(&health->lock);
  ring_remove(&queue->watcher.link);
  add_stats(&health->past_queues, sy_queue_task_stats(queue));
  pthread_mutex_unlock(&health->lock);
  queue_drop(queue);
}

static sy_status check_deadline(const sy_queue *queue, sy_task *task,
                                const sy_task_options *options) {
  int64_t allowed = to_nanoseconds(options->deadline_seconds);
  if (!allowed) return NULL;
  int64_t own = options->estimate_seconds > 0 ? to_nanoseconds(options->estimate_seconds)
                                              : estimate_nanoseconds(task->executable, true);
  int64_t ahead = least_work_ahead(queue, task);
  if (own + ahead <= allowed) return NULL;
  if (own > allowed) estimate_doubt(task->executable);
  return sy_status_make(SY_DEADLINE_EXCEEDED,
                        "%s cannot meet a deadline of %g s: it is estimated to run for %.3g s, "
                        "after %.3g s of waiting work",
                        task->executable->signature.name, options->deadline_seconds,
                        to_seconds(own), to_seconds(ahead));
}

static sy_status admit(sy_queue *queue, sy_task *task, const sy_task_options *options) {
  TRY(tenant_open(queue, task->tenant));
  TRY(queue_await_room(queue, task));
  TRY(place_task(queue, task));
  // While a placer ran, others may have taken the room.
  if (queue->options.place) TRY(queue_await_room(queue, task));
  return check_deadline(queue, task, options);
}

sy_status sy_submit(sy_queue *queue, sy_executable *executable, sy_buffer *const *inputs,
                    int input_count, const sy_task_options *options, sy_task **out_task) {
  static const sy_task_options defaults;
  if (!options) options = &defaults;
  if (queue->generation != fork_generation()) return refuse_after_fork();
  sy_task *task = NULL;
  sy_status status = task_create(queue, executable, inputs, input_count, options, &task);
  queue_lock_for(queue, task);
  if (!status) status = admit(queue, task, options);
  if (status) {
    queue->stats.refused++;
    pthread_mutex_unlock(&queue->lock);
    sy_task_release(task);
    return status;
  }
  release_donated(inputs, input_count, &(sy_execute_options){.donate = options->donate});
  if (out_task) *out_task = sy_task_retain(task);
  queue_accept(queue, task);
  queue_unlock(queue);
  return NULL;
}
