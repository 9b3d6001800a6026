// Copies the inputs of waiting tasks to their devices, on a thread of its own.
#include "tasks/queue.h"

static bool has_work(const sy_queue *queue) {
  return queue->unfetched_count && queue->prefetched_count < queue->options.prefetch_depth;
}

// The first in order of the tasks that need it.
static sy_task *find_unfetched(const sy_queue *queue) {
  sy_task *best = NULL;
  RING_EACH (sy_task, head, &queue->heads, in_phase) {
    sy_task *task = head;
    while (!task->needs_fetch && line_next(task) != head) task = line_next(task);
    if (task->needs_fetch && (!best || precedes(queue, task, best))) best = task;
  }
  return best;
}

static void fetch(sy_queue *queue, sy_task *task) {
  task->needs_fetch = false;
  task->is_prefetched = true;
  queue->unfetched_count--;
  queue->prefetched_count++;
  Site site = task->site;
  sy_task_retain(task);
  pthread_mutex_unlock(&queue->lock);
  bool has_copied = inputs_prefetch(task, site);
  sy_task_release(task);
  pthread_mutex_lock(&queue->lock);
  queue->stats.prefetches += has_copied;
}

static void *serve(void *context) {
  sy_queue *queue = context;
  own_queue = queue;
  pthread_mutex_lock(&queue->lock);
  while (!queue->is_closing) {
    if (has_work(queue))
      fetch(queue, find_unfetched(queue));
    else
      queue_sleep(queue, &queue->fetcher.wake, 0);
  }
  pthread_mutex_unlock(&queue->lock);
  return NULL;
}

// Without a fetcher, tasks copy their inputs as they start.
void prefetch_prompt(sy_queue *queue) {
  if (!has_work(queue)) return;
  Aide *fetcher = &queue->fetcher;
  if (fetcher->is_started) {
    pthread_cond_signal(&fetcher->wake);
    return;
  }
  sy_status status = queue_start_thread(&fetcher->thread, "systolic-fetch", serve, queue);
  fetcher->is_started = !status;
  sy_status_free(status);
}
