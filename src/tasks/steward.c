// The queue's timekeeper. It sleeps until the next timeout, retry or tick of aging, and so for ever
// in an idle queue. It also ends the tasks that were stopped before they ran.
#include "tasks/queue.h"

#include "base/clock.h"

void steward_alarm(sy_queue *queue, int64_t time) {
  if (!time || (queue->next_alarm && queue->next_alarm <= time)) return;
  queue->next_alarm = time;
  pthread_cond_signal(&queue->steward.wake);
}

void steward_watch_levels(sy_queue *queue) {
  if (queue->next_tick || !has_several(queue->tasks_by_level, LEVEL_COUNT)) return;
  queue->next_tick = clock_nanoseconds() + to_nanoseconds(queue->options.aging_seconds);
  steward_alarm(queue, queue->next_tick);
}

// Whether the time has come. If it is yet to, the alarm is set for it.
static bool is_due(sy_queue *queue, int64_t time, int64_t now) {
  if (time > now) steward_alarm(queue, time);
  return time && time <= now;
}

static void answer_alarm(sy_queue *queue, int64_t now) {
  queue->next_alarm = 0;
  RING_EACH (sy_task, task, &queue->tasks, in_queue) {
    if (is_due(queue, task->expires_at, now)) queue_stop(queue, task, STOP_TIMEOUT);
    if (task->phase == TASK_BLOCKED && is_due(queue, task->resumes_at, now))
      queue_make_ready(queue, task);
  }
  if (is_due(queue, queue->next_tick, now)) {
    age_tasks(queue);
    queue->next_tick = 0;
    steward_watch_levels(queue);
  }
  dispatch(queue);
}

static void end_one(sy_queue *queue) {
  sy_task *task = RING_ITEM(sy_task, in_phase, queue->ending.next);
  ring_remove(&task->in_phase);
  pthread_mutex_unlock(&queue->lock);
  task_finish(task, task_stop_status(task), NULL);
  pthread_mutex_lock(&queue->lock);
}

void *steward_serve(void *context) {
  sy_queue *queue = context;
  own_queue = queue;
  pthread_mutex_lock(&queue->lock);
  while (!queue->is_closing) {
    int64_t now = clock_nanoseconds();
    if (queue->next_alarm && queue->next_alarm <= now) answer_alarm(queue, now);
    if (ring_is_empty(&queue->ending))
      queue_sleep(queue, &queue->steward.wake, queue->next_alarm);
    else
      end_one(queue);
  }
  pthread_mutex_unlock(&queue->lock);
  return NULL;
}
