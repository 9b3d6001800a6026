// Which tasks run.
//
// The queue has `concurrency` seats, and each device its share of them. A task starts when it can
// have seats that no active task of its own rank or above needs. Then the seats are dealt again
// from the top rank down, and whoever gets none is paused. Devices that are this CPU also share its
// cores, so there a task is paused when those above it leave none: an urgent task takes all the
// cores, and any other takes one.
#include "tasks/queue.h"

#include "base/clock.h"
#include "base/pool.h"

static int seat_rank(const sy_queue *queue, const sy_task *task) {
  return task->is_in_call || !queue->is_native ? FIRM_RANK : task->rank;
}

static void set_computing(sy_task *task, bool is_computing) {
  if (is_computing != task->is_computing) pool_add_callers(is_computing ? 1 : -1);
  task->is_computing = is_computing;
}

static bool wants_cores(const sy_queue *queue, const sy_task *task) {
  return !task->is_brief && !task->supervisor.is_paused && seat_rank(queue, task) != FIRM_RANK;
}

void seat_count(sy_queue *queue, sy_task *task, int change) {
  int rank = seat_rank(queue, task);
  queue->active_by_rank[rank] += change;
  for (int i = 0; i < task->width; i++) station_at(queue, task->site, i)->active[rank] += change;
  if (task->is_brief) queue->brief_by_rank[rank] += change;
  set_computing(task, change > 0 && wants_cores(queue, task));
}

// A stopped task is left to run to its next checkpoint.
void seat_pause(sy_queue *queue, sy_task *task, bool is_paused) {
  is_paused &= task->stop == STOP_NONE;
  if (is_paused == task->supervisor.is_paused) return;
  queue->paused_count += is_paused ? 1 : -1;
  if (is_paused) {
    task->paused_at = clock_nanoseconds();
    task->preemptions++;
    queue->stats.preemptions++;
  } else {
    task->paused_nanoseconds += clock_nanoseconds() - task->paused_at;
  }
  supervisor_pause(&task->supervisor, is_paused);
  set_computing(task, wants_cores(queue, task));
}

static int sum_from(const int counts[RANK_COUNT], int rank) {
  int sum = 0;
  while (rank < RANK_COUNT) sum += counts[rank++];
  return sum;
}

typedef struct {
  int seats, cores;  // That are left.
  bool is_outranked; // Whether a higher rank has taken cores.
} Deal;

static void deal_to(sy_queue *queue, Deal *deal, sy_task *task) {
  bool fits = deal->seats > 0 && (deal->cores > 0 || !deal->is_outranked);
  for (int i = 0; i < task->width; i++)
    fits &= station_at(queue, task->site, i)->seated < queue->seats_per_device;
  bool is_firm = seat_rank(queue, task) == FIRM_RANK;
  seat_pause(queue, task, !fits && !is_firm);
  if (!fits && !is_firm) return;
  deal->seats--;
  if (!is_firm) deal->cores -= task->rank == URGENT_LEVEL ? pool_size() : 1;
  for (int i = 0; i < task->width; i++) station_at(queue, task->site, i)->seated++;
}

// Within a rank, those that run keep running.
static void deal_seats(sy_queue *queue) {
  if (!queue->paused_count && !has_several(queue->active_by_rank, RANK_COUNT)) return;
  RING_EACH (sy_task, task, &queue->active, in_phase) {
    task->was_paused = task->supervisor.is_paused;
    for (int i = 0; i < task->width; i++) station_at(queue, task->site, i)->seated = 0;
  }
  Deal deal = {queue->options.concurrency, pool_size()};
  for (int rank = FIRM_RANK; rank >= 0; rank--) {
    deal.is_outranked = deal.cores < pool_size();
    for (int paused = 0; queue->active_by_rank[rank] && paused < 2; paused++)
      RING_EACH (sy_task, task, &queue->active, in_phase)
        if (seat_rank(queue, task) == rank && task->was_paused == paused)
          deal_to(queue, &deal, task);
  }
}

// A task with several devices would wait for ever if later ones took each as it fell free.
static void stake_claims(sy_queue *queue, bool are_staked) {
  RING_EACH (sy_task, head, &queue->heads, in_phase)
    for (int i = 0; head->width > 1 && i < head->width; i++) {
      const sy_task **claimant = &station_at(queue, head->site, i)->claimant;
      if (!are_staked)
        *claimant = NULL;
      else if (!*claimant || precedes(queue, head, *claimant))
        *claimant = head;
    }
}

enum { CLOSED = INT32_MAX };

// How many active tasks the task would find at the site; CLOSED if it cannot start there.
static int company_at(const sy_queue *queue, const sy_task *task, Site site) {
  int company = 0;
  for (int i = 0; i < task->width; i++) {
    const Station *station = station_at(queue, site, i);
    if (sum_from(station->active, task->rank) >= queue->seats_per_device ||
        (station->claimant && precedes(queue, station->claimant, task)))
      return CLOSED;
    company += sum_from(station->active, 0);
  }
  return company;
}

// Where the task can start now, or NULL. With no working device left, it starts on a broken one,
// so that its policy decides what follows.
static Site open_site(const sy_queue *queue, const sy_task *task) {
  int least = company_at(queue, task, task->site);
  Site best = least == CLOSED ? NULL : task->site;
  if (task->stays) return best;
  bool is_broken =
      queue->client->health->is_troubled && site_grade(queue, task, task->site) == GRADE_BROKEN;
  if (!is_broken && (least == 0 || queue->options.no_stealing)) return best;
  int grade = best_grade(queue, task), cursor = 0;
  if (grade <= GRADE_BROKEN) return best;
  if (is_broken) {
    best = NULL;
    least = CLOSED;
  }
  for (Site site; least > 0 && (site = site_next(queue, task, grade, &cursor));) {
    int company = company_at(queue, task, site);
    if (company >= least) continue;
    best = site;
    least = company;
  }
  return best;
}

// The runner of a brief task will be free sooner than another could wake, unless it is paused.
static bool has_seat(const sy_queue *queue, const sy_task *task) {
  if (task->is_brief && sum_from(queue->brief_by_rank, queue->paused_count ? task->rank : 0))
    return false;
  return sum_from(queue->active_by_rank, task->rank) < queue->options.concurrency;
}

static sy_task *find_next(sy_queue *queue, Site *out_site) {
  sy_task *next = NULL;
  if (queue->wide_count) stake_claims(queue, true);
  RING_EACH (sy_task, head, &queue->heads, in_phase) {
    if ((next && !precedes(queue, head, next)) || !has_seat(queue, head)) continue;
    Site site = open_site(queue, head);
    if (!site) continue;
    next = head;
    *out_site = site;
  }
  if (queue->wide_count) stake_claims(queue, false);
  return next;
}

void dispatch(sy_queue *queue) {
  Site site = NULL;
  for (sy_task *task; !queue->is_held && (task = find_next(queue, &site));) {
    task->failure = runner_reserve(queue);
    if (task->failure) {
      queue_stop(queue, task, STOP_FAILURE);
      continue;
    }
    queue_activate(queue, task, site);
    deal_seats(queue);
    runner_assign(queue, task);
  }
  deal_seats(queue);
  if (sum_from(queue->brief_by_rank, 0)) return;
  // These can wait while brief tasks follow one another.
  if (queue->owes_room) pthread_cond_broadcast(&queue->has_room);
  queue->owes_room = false;
  prefetch_prompt(queue);
}
