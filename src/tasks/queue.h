// A queue, and the parts that share its state.
//
// One lock guards it all, and whoever changes something dispatches before letting go. So no
// thread looks for work: a runner is handed a task that has already been given its devices.
// Functions here need the lock, unless they say otherwise. The health's lock may be held when it
// is taken, and an event's is taken inside it.
#pragma once

#include "tasks/task.h"

// A device, as the queue sees it.
typedef struct {
  int tasks;    // That are placed here and unfinished,
  int64_t load; // and the sum of their estimates.
  int64_t waiting_load[LEVEL_COUNT];
  int active[RANK_COUNT];
  int seated;              // Scratch.
  const sy_task *claimant; // Scratch: the first in order of the waiting tasks with several devices.
} Station;

typedef struct {
  double usage; // Run time, divided by the weight.
  double weight;
  int tasks;
} Tenant;

// A thread that sleeps on the queue's lock.
typedef struct {
  pthread_t thread;
  pthread_cond_t wake;
  bool is_started;
} Aide;

struct sy_queue {
  // Fixed. Defaults are filled in.
  sy_client *client;
  sy_queue_options options;
  unsigned generation;
  bool is_native; // Whether its devices are this CPU, where a run can be paused.
  int device_count, seats_per_device;
  sy_device **devices; // Those of this process.
  HealthWatcher watcher;

  _Alignas(CACHE_LINE) References references; // The user's, and one for each task.
  atomic_int unfinished, drainers;
  _Atomic(sy_client *) host; // To fall back to, made at first need.

  _Alignas(CACHE_LINE) pthread_mutex_t lock;
  Ring tasks;        // All that have not retired.
  Ring heads;        // The first waiting task of each line.
  Ring active;       // The running and the paused.
  Ring ending;       // Stopped before they could run.
  Station *stations; // By device id.
  int active_by_rank[RANK_COUNT], tasks_by_level[LEVEL_COUNT];
  int brief_by_rank[RANK_COUNT]; // Of the active.
  int paused_count, wide_count;  // The latter wait, and have several devices.
  int backlog[2];                // What `capacity` limits: of ordinary tasks, and of urgent ones.
  int blocked_submitters[2];
  bool owes_room; // They have yet to be told of some.
  int unfetched_count, prefetched_count;
  int64_t arrivals, turns;
  Tenant *tenants;
  int tenant_count;
  double fair_usage; // Of the tenant that was served last.
  bool is_held, is_closing;
  Runner *runners, *idle_runners;
  int64_t next_tick, next_alarm; // When the steward must age tasks, and when it will wake; or 0.
  sy_task_stats stats;
  pthread_cond_t has_room, is_drained;
  Aide steward, fetcher;
};

static inline Station *station_at(const sy_queue *queue, Site site, int position) {
  return &queue->stations[site[position]->info.id];
}

// Whether more than one of the counts is not zero.
static inline bool has_several(const int *counts, int length) {
  int found = 0;
  for (int i = 0; i < length; i++) found += counts[i] > 0;
  return found > 1;
}

// ---- queue.c ----

// For the user's calls. Returns false in the child of a fork, where the queue has no threads.
MUST_USE bool queue_lock(sy_queue *queue);
// To submit or retire a task, which may be NULL.
void queue_lock_for(sy_queue *queue, const sy_task *task);
// Dispatches first.
void queue_unlock(sy_queue *queue);
// These two need no lock.
void queue_drop(sy_queue *queue);
MUST_USE sy_status queue_start_thread(pthread_t *out_thread, const char *name, void *(*run)(void *),
                                      void *context);
// Set on each of the queue's threads.
extern _Thread_local const sy_queue *own_queue;

// ---- lifecycle.c ----

// Takes in a task that has its site.
void queue_accept(sy_queue *queue, sy_task *task);
// Fails if there is none and it may not wait, or the task's time runs out first.
MUST_USE sy_status queue_await_room(sy_queue *queue, const sy_task *task);
// Lets go of the lock meanwhile. Returns false at the deadline, which is as for futex_wait.
bool queue_sleep(sy_queue *queue, pthread_cond_t *wake, int64_t deadline);
// From blocked to waiting.
void queue_make_ready(sy_queue *queue, sy_task *task);
// From waiting to active, at this site.
void queue_activate(sy_queue *queue, sy_task *task, Site site);
// From active back to blocked or waiting, for another attempt at this site.
void queue_take_back(sy_queue *queue, sy_task *task, Site site);
void queue_stop(sy_queue *queue, sy_task *task, Stop reason);
// Forgets an active or ending task, whose report is complete.
void queue_retire(sy_queue *queue, sy_task *task, sy_status status);

// ---- placement.c ----

// A task runs at a site of the highest grade that any has. The first two rule it out.
// A working site gains by having the memory for the task, and more by being preferred.
enum { GRADE_FORBIDDEN, GRADE_BROKEN, GRADE_WORKING };
enum { GAIN_FOR_ROOM = 1, GAIN_IF_PREFERRED = 2 };
enum { GRADE_IDEAL = GRADE_WORKING + GAIN_FOR_ROOM + GAIN_IF_PREFERRED };
int site_grade(const sy_queue *queue, const sy_task *task, Site site);
int best_grade(const sy_queue *queue, const sy_task *task);
// Goes through the sites of one grade, from a cursor of 0 until it returns NULL.
Site site_next(const sy_queue *queue, const sy_task *task, int grade, int *cursor);
// One of them, by the queue's policy; or NULL.
Site site_choose(sy_queue *queue, const sy_task *task, int grade);
// Sets the site of a new task, or says why it has none. It may let go of the lock for a while.
MUST_USE sy_status place_task(sy_queue *queue, sy_task *task);
// The least estimated work that is ahead of the task, at any site that it may go to.
int64_t least_work_ahead(const sy_queue *queue, const sy_task *task);

// ---- order.c ----

// Whether `a` should start before `b`.
bool precedes(const sy_queue *queue, const sy_task *a, const sy_task *b);
void line_join(sy_queue *queue, sy_task *task);
void line_leave(sy_task *task);
static inline sy_task *line_next(const sy_task *task) {
  return RING_ITEM(sy_task, in_line, task->in_line.next);
}
// Makes room for the tenant's account.
MUST_USE sy_status tenant_open(sy_queue *queue, int tenant);
void tenant_count_task(sy_queue *queue, const sy_task *task, int change);
// At the start and at the end of an attempt.
void tenant_start(sy_queue *queue, const sy_task *task);
void tenant_settle(sy_queue *queue, const sy_task *task);

// ---- dispatch.c ----

// Starts every task that can start, and pauses or resumes the active ones to suit.
void dispatch(sy_queue *queue);
// Counts an active task in or out. Its rank, and whether it is in a call, change only while out.
void seat_count(sy_queue *queue, sy_task *task, int change);
void seat_pause(sy_queue *queue, sy_task *task, bool is_paused);

// ---- runner.c ----

// Makes sure that a runner is idle.
MUST_USE sy_status runner_reserve(sy_queue *queue);
void runner_assign(sy_queue *queue, sy_task *task);
void runner_rest(Runner *runner);
// Without the lock, once no task is left.
void runners_dismiss(sy_queue *queue);

// ---- recovery.c ----

// Without the lock. Gives the task back to the queue for another attempt, and frees the runner, if
// its policy allows that after `*status`. Otherwise it may add to `*status` why not.
bool recover(sy_task *task, sy_status *status, Runner *runner);
// A HealthWatcher's `notice`, which takes the lock itself.
void queue_notice_health(HealthWatcher *watcher);

// ---- steward.c: timeouts, delays and aging, and the end of tasks that never ran ----

void *steward_serve(void *context);
// Has the steward wake by then.
void steward_alarm(sy_queue *queue, int64_t time);
// Starts the ticks of aging, if tasks of several levels are present.
void steward_watch_levels(sy_queue *queue);

// ---- aging.c ----

void age_tasks(sy_queue *queue);

// ---- prefetch.c ----

// Wakes the fetcher if it has something to do.
void prefetch_prompt(sy_queue *queue);
