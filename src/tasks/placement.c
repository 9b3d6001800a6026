// Where a task runs.
//
// The queue's devices are cut into runs of the task's width, and each run is a site. The
// executable's own devices are one more, if they are no such run.
#include "tasks/queue.h"

#include <stdlib.h>

static Site own_site(const sy_queue *queue, const sy_task *task) {
  Site own = task->executable->signature.devices;
  int first = own[0]->info.id - queue->devices[0]->info.id;
  if (first % task->width || first + task->width > queue->device_count) return own;
  for (int i = 0; i < task->width; i++)
    if (own[i] != queue->devices[first + i]) return own;
  return queue->devices + first;
}

static bool is_own(const sy_task *task, Site site) {
  return !memcmp((const void *)site, (const void *)task->executable->signature.devices,
                 (size_t)task->width * sizeof *site);
}

// The places where the task could run if it had no wishes; NULL past the last.
static Site site_at(const sy_queue *queue, const sy_task *task, int index) {
  const Wishes *wishes = &task->wishes;
  bool is_fixed = !task->is_movable || (wishes->is_pinned && !wishes->preferred.count);
  int runs = is_fixed ? 0 : queue->device_count / task->width;
  if (index < runs) return queue->devices + (ptrdiff_t)index * task->width;
  if (index > runs) return NULL;
  Site own = own_site(queue, task);
  return is_fixed || own == task->executable->signature.devices ? own : NULL;
}

static int count_listed(const sy_task *task, Site site, DeviceIds ids) {
  int found = 0;
  for (int i = 0; ids.count && i < task->width; i++) {
    int at = 0;
    while (at < ids.count && ids.at[at] != site[i]->info.id) at++;
    found += at < ids.count;
  }
  return found;
}

static bool is_preferred(const sy_task *task, Site site) {
  return count_listed(task, site, task->wishes.preferred) == task->width;
}

// Each host device stands for a chip of its own.
static bool share_chip(const sy_device_info *a, const sy_device_info *b) {
  return a->core_count && a->slice == b->slice && !memcmp(a->coords, b->coords, sizeof a->coords);
}

static bool is_close_enough(const sy_queue *queue, const sy_task *task, Site site) {
  const DeviceHealth *devices = queue->client->health->devices;
  const sy_device_info *first = &site[0]->info;
  for (int i = 1; task->wishes.locality != SY_ANYWHERE && i < task->width; i++) {
    if (devices[site[i]->info.id].host != devices[first->id].host) return false;
    if (task->wishes.locality == SY_ON_ONE_CHIP && !share_chip(first, &site[i]->info)) return false;
  }
  return true;
}

// A device of the site that cannot run programs, or -1.
static int find_broken(const sy_queue *queue, const sy_task *task, Site site) {
  const Health *health = queue->client->health;
  for (int i = 0; health->is_troubled && i < task->width; i++)
    if (health_state(health, site[i]->info.id) != SY_DEVICE_AVAILABLE) return site[i]->info.id;
  return -1;
}

// An input that is borrowed counts against no limit, so a site without room is not ruled out.
static bool has_room(const sy_task *task, Site site) {
  for (int i = 0; i < task->width; i++) {
    size_t limit = site[i]->asked_limit;
    if (limit && limit < memory_needed(task->executable)) return false;
  }
  return true;
}

int site_grade(const sy_queue *queue, const sy_task *task, Site site) {
  const Wishes *wishes = &task->wishes;
  bool is_wanted = is_preferred(task, site);
  if (site == task->failed_site || count_listed(task, site, wishes->avoided) ||
      (wishes->is_pinned && wishes->preferred.count && !is_wanted) ||
      !is_close_enough(queue, task, site))
    return GRADE_FORBIDDEN;
  if (find_broken(queue, task, site) >= 0) return GRADE_BROKEN;
  return GRADE_WORKING + (has_room(task, site) ? GAIN_FOR_ROOM : 0) +
         (is_wanted || !wishes->preferred.count ? GAIN_IF_PREFERRED : 0);
}

int best_grade(const sy_queue *queue, const sy_task *task) {
  int best = GRADE_FORBIDDEN;
  Site site;
  for (int i = 0; best < GRADE_IDEAL && (site = site_at(queue, task, i)); i++)
    best = (int)max64(best, site_grade(queue, task, site));
  return best;
}

Site site_next(const sy_queue *queue, const sy_task *task, int grade, int *cursor) {
  for (Site site; (site = site_at(queue, task, (*cursor)++));)
    if (site_grade(queue, task, site) == grade) return site;
  return NULL;
}

static int count_sites(const sy_queue *queue, const sy_task *task, int grade) {
  int count = 0;
  for (int cursor = 0; site_next(queue, task, grade, &cursor);) count++;
  return count;
}

static Site nth_site(const sy_queue *queue, const sy_task *task, int grade, int64_t n) {
  int cursor = 0;
  while (n--) site_next(queue, task, grade, &cursor);
  return site_next(queue, task, grade, &cursor);
}

// A site is as loaded as its busiest device.
static sy_choice describe_site(const sy_queue *queue, const sy_task *task, Site site) {
  int64_t tasks = 0, load = 0;
  for (int i = 0; i < task->width; i++) {
    tasks = max64(tasks, station_at(queue, site, i)->tasks);
    load = max64(load, station_at(queue, site, i)->load);
  }
  return (sy_choice){site[0]->info.id, (int)tasks, to_seconds(load), inputs_bytes_at(task, site)};
}

// Lower is better, and an earlier key counts before a later one.
typedef struct {
  double keys[3];
} Score;

static bool is_better(Score a, Score b) {
  for (int i = 0; i < COUNT_OF(a.keys); i++)
    if (a.keys[i] != b.keys[i]) return a.keys[i] < b.keys[i];
  return false;
}

static Score score_site(const sy_queue *queue, const sy_task *task, Site site) {
  sy_choice choice = describe_site(queue, task, site);
  double load = choice.load_seconds, absence = -(double)choice.input_bytes;
  switch (queue->options.placement) {
  case SY_PLACE_NEAR_INPUTS: return (Score){{absence, load, !is_own(task, site)}};
  case SY_PLACE_FEWEST_DEVICES: {
    double spare = to_seconds(task->expires_at - task->submitted_at - task->estimate);
    bool is_late = task->expires_at && load > spare;
    return (Score){{is_late ? load : 0, !choice.tasks}};
  }
  default: return (Score){{load, absence, !is_own(task, site)}};
  }
}

Site site_choose(sy_queue *queue, const sy_task *task, int grade) {
  if (queue->options.placement == SY_PLACE_ROUND_ROBIN) {
    int count = count_sites(queue, task, grade);
    return count ? nth_site(queue, task, grade, queue->turns++ % count) : NULL;
  }
  int cursor = 0;
  Site best = site_next(queue, task, grade, &cursor);
  Site site = best ? site_next(queue, task, grade, &cursor) : NULL;
  if (!site) return best;
  for (Score least = score_site(queue, task, best); site;
       site = site_next(queue, task, grade, &cursor)) {
    Score score = score_site(queue, task, site);
    if (!is_better(score, least)) continue;
    best = site;
    least = score;
  }
  return best;
}

static sy_status ask_placer(sy_queue *queue, sy_task *task, int grade) {
  size_t most = (size_t)queue->device_count + 1;
  Site *sites = (Site *)malloc(most * (sizeof(Site) + sizeof(sy_choice)));
  if (!sites) return status_out_of_memory();
  sy_choice *choices = (sy_choice *)(sites + most);
  int count = 0, cursor = 0;
  for (Site site; (site = site_next(queue, task, grade, &cursor)); count++) {
    sites[count] = site;
    choices[count] = describe_site(queue, task, site);
  }
  pthread_mutex_unlock(&queue->lock);
  const sy_queue_options *options = &queue->options;
  int chosen = count ? options->place(options->place_context, task->context, choices, count) : 0;
  pthread_mutex_lock(&queue->lock);
  if (chosen >= 0 && chosen < count) task->site = sites[chosen];
  free((void *)sites);
  if (task->site || !count) return NULL;
  return sy_status_make(SY_FAILED_PRECONDITION, "the placer returned %d, of %d choices", chosen,
                        count);
}

static sy_status refuse_wishes(const sy_queue *queue, const sy_task *task) {
  const char *name = task->executable->signature.name;
  Site site;
  for (int i = 0; (site = site_at(queue, task, i)); i++)
    if (is_close_enough(queue, task, site))
      return sy_status_make(SY_FAILED_PRECONDITION,
                            "%s has no device to run on that is %snot avoided", name,
                            task->wishes.is_pinned ? "pinned and " : "");
  return sy_status_make(SY_FAILED_PRECONDITION,
                        "%s needs %d devices on one %s, and none that it can run on are", name,
                        task->width, task->wishes.locality == SY_ON_ONE_CHIP ? "chip" : "host");
}

// Health changes without the queue's lock, so the sites of a grade may vanish while it is sought.
sy_status place_task(sy_queue *queue, sy_task *task) {
  while (!task->site) {
    int grade = best_grade(queue, task);
    if (grade == GRADE_FORBIDDEN) return refuse_wishes(queue, task);
    if (queue->options.place && grade != GRADE_BROKEN)
      TRY(ask_placer(queue, task, grade));
    else
      task->site = site_choose(queue, task, grade);
  }
  int broken = find_broken(queue, task, task->site);
  bool can_recover = task->recovery != SY_RECOVER_NEVER && task->recovery != SY_RECOVER_MOVE;
  if (broken < 0 || can_recover || best_grade(queue, task) > GRADE_BROKEN) return NULL;
  return status_prefix(health_complaint(queue->client->health, broken),
                       "%s has no working device to run on", task->executable->signature.name);
}

static int64_t work_ahead(const sy_queue *queue, const sy_task *task, Site site) {
  int64_t most = 0;
  for (int i = 0; i < task->width; i++) {
    int64_t sum = 0;
    for (int level = task->level; level < LEVEL_COUNT; level++)
      sum += station_at(queue, site, i)->waiting_load[level];
    most = max64(most, sum);
  }
  return most / queue->seats_per_device;
}

// In the other orders a newcomer may well go first.
int64_t least_work_ahead(const sy_queue *queue, const sy_task *task) {
  sy_order order = queue->options.order;
  if (order != SY_ORDER_PRIORITY && order != SY_ORDER_ARRIVAL) return 0;
  int64_t least = work_ahead(queue, task, task->site);
  int grade = site_grade(queue, task, task->site), cursor = 0;
  for (Site site; !queue->options.no_stealing && (site = site_next(queue, task, grade, &cursor));)
    least = min64(least, work_ahead(queue, task, site));
  return least;
}
