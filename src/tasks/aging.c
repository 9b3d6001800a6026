// Why no task starves.
//
// At each tick, a paused task or the head of a line looks at what runs in its way. If that has been
// more urgent and younger for one tick more than there are levels between them, the task is lifted
// to that rank, where its age puts it first. It drops back at the first tick that finds it running.
// So a task that only queues behind its equals, or behind older tasks, is never lifted.
#include "tasks/queue.h"

static bool share_device(const sy_task *a, const sy_task *b) {
  for (int i = 0; i < a->width; i++)
    for (int j = 0; j < b->width; j++)
      if (a->site[i] == b->site[j]) return true;
  return false;
}

// The highest rank that runs in the task's way, or its own level.
static int rank_in_way(const sy_queue *queue, const sy_task *task) {
  bool is_active = task->phase == TASK_ACTIVE;
  if (is_active && !task->supervisor.is_paused) return task->level;
  bool all_are = is_active || queue->stats.running >= queue->options.concurrency;
  int highest = task->level;
  RING_EACH (sy_task, other, &queue->active, in_phase) {
    bool overtook = is_active || other->arrival > task->arrival || other->rank > other->level;
    if (!other->supervisor.is_paused && overtook &&
        (all_are || (task->is_brief && other->is_brief) || share_device(task, other)))
      highest = (int)max64(highest, other->rank);
  }
  return highest;
}

static int aged_rank(const sy_queue *queue, sy_task *task) {
  int in_way = rank_in_way(queue, task);
  task->starved_ticks = in_way > task->level ? task->starved_ticks + 1 : 0;
  return task->starved_ticks > in_way - task->level ? in_way : task->level;
}

// Lifting a whole backlog, one by one, would shut out the urgent tasks in their turn.
static bool has_lifted_peer(const sy_queue *queue, const sy_task *task) {
  RING_EACH (sy_task, head, &queue->heads, in_phase)
    if (head != task && head->site == task->site && head->level == task->level &&
        head->rank > head->level)
      return true;
  return false;
}

// A lifted task keeps its rank until it has run.
static void age_heads(sy_queue *queue) {
  RING_EACH (sy_task, head, &queue->heads, in_phase) head->is_aged = false;
  for (Ring *link = queue->heads.next; link != &queue->heads;) {
    sy_task *head = RING_ITEM(sy_task, in_phase, link);
    link = link->next;
    int rank = head->is_aged ? head->rank : aged_rank(queue, head);
    head->is_aged = true;
    if (rank <= head->rank || has_lifted_peer(queue, head)) continue;
    line_leave(head);
    head->rank = rank;
    line_join(queue, head);
    link = queue->heads.next;
  }
}

void age_tasks(sy_queue *queue) {
  age_heads(queue);
  RING_EACH (sy_task, task, &queue->active, in_phase) {
    int rank = aged_rank(queue, task);
    seat_count(queue, task, -1);
    task->rank = rank;
    seat_count(queue, task, 1);
  }
}
