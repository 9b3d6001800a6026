// What a queue does when a device or an attempt fails.
#include "tasks/queue.h"

#include "base/trace.h"

void queue_notice_health(HealthWatcher *watcher) {
  sy_queue *queue = RING_ITEM(sy_queue, watcher, watcher);
  if (!queue_lock(queue)) return;
  RING_EACH (sy_task, task, &queue->active, in_phase)
    for (int i = 0; i < task->width && !task->is_on_host && !task->stop; i++) {
      int device = task->site[i]->info.id;
      if (health_state(queue->client->health, device) != SY_DEVICE_FAILED) continue;
      task->lost_device = device;
      queue_stop(queue, task, STOP_DEVICE);
    }
  queue_unlock(queue);
}

// The others would come again wherever and whenever the program ran.
static bool may_pass(sy_code code) {
  return code == SY_UNAVAILABLE || code == SY_RESOURCE_EXHAUSTED || code == SY_ABORTED ||
         code == SY_INTERNAL || code == SY_DATA_LOSS;
}

static Site next_site(sy_queue *queue, sy_task *task) {
  if (task->recovery != SY_RECOVER_MOVE) {
    task->stays = true;
    task->is_on_host = task->recovery == SY_RECOVER_HOST;
    return task->site;
  }
  task->failed_site = task->site;
  int grade = best_grade(queue, task);
  return grade > GRADE_BROKEN ? site_choose(queue, task, grade) : NULL;
}

static bool give_up(sy_status *status, const char *reason) {
  *status = status_prefix(*status, "%s", reason);
  return false;
}

bool recover(sy_task *task, sy_status *status, Runner *runner) {
  static const char *const names[] = {[SY_RECOVER_RETRY] = "retry",
                                      [SY_RECOVER_MOVE] = "move",
                                      [SY_RECOVER_RESET] = "retry after a reset",
                                      [SY_RECOVER_HOST] = "fall back to the host"};
  if (task->recovery == SY_RECOVER_NEVER || !may_pass(sy_status_code(*status))) return false;
  if (!task->retries_left) {
    *status = status_prefix(*status, "after %d attempts", task->report.attempts);
    return false;
  }
  if (task->has_called && !task->repeats_calls)
    return give_up(status, "not tried again, since it has called the host");
  task->retries_left--;
  for (int i = 0; task->recovery == SY_RECOVER_RESET && i < task->width; i++)
    sy_device_reset(task->site[i]);

  sy_queue *queue = task->queue;
  pthread_mutex_lock(&queue->lock);
  bool is_stopped = task->stop > STOP_DEVICE;
  Site site = is_stopped ? NULL : next_site(queue, task);
  if (site) {
    trace_mark(names[task->recovery], task->site[0]->info.id);
    queue->stats.recoveries[task->recovery]++;
    queue_take_back(queue, task, site);
    runner_rest(runner);
  }
  queue_unlock(queue);
  if (!site && !is_stopped) return give_up(status, "no other device can take it");
  sy_status_free(*status);
  *status = site ? NULL : task_stop_status(task);
  return site;
}
