// The order of waiting tasks.
//
// Tasks that differ in nothing but their arrival form a line, so only the heads of lines need be
// compared or offered a device, however many tasks wait. A line is a ring of its tasks, with no
// object of its own: joining one never allocates.
#include "tasks/queue.h"

#include <math.h>
#include <stdlib.h>

// Estimates within about 6% count as equal, which bounds the number of lines.
static int64_t size_class(const sy_queue *queue, const sy_task *task) {
  enum { KEPT_BITS = 5 };
  if (queue->options.order != SY_ORDER_SHORTEST) return 0;
  int dropped = (int)max64(64 - __builtin_clzll((uint64_t)task->estimate) - KEPT_BITS, 0);
  return task->estimate >> dropped << dropped;
}

bool precedes(const sy_queue *queue, const sy_task *a, const sy_task *b) {
  if (a->rank != b->rank) return a->rank > b->rank;
  double usage_a = queue->tenants[a->tenant].usage, usage_b = queue->tenants[b->tenant].usage;
  if (usage_a != usage_b) return usage_a < usage_b;
  int64_t size_a = size_class(queue, a), size_b = size_class(queue, b);
  return size_a != size_b ? size_a < size_b : a->arrival < b->arrival;
}

static bool ids_equal(DeviceIds a, DeviceIds b) {
  return a.count == b.count && (!a.count || !memcmp(a.at, b.at, (size_t)a.count * sizeof(int)));
}

static bool have_same_sites(const sy_task *a, const sy_task *b) {
  const Wishes *x = &a->wishes, *y = &b->wishes;
  return a->site == b->site && a->width == b->width && a->failed_site == b->failed_site &&
         a->stays == b->stays && a->is_movable == b->is_movable && x->is_pinned == y->is_pinned &&
         x->locality == y->locality && ids_equal(x->preferred, y->preferred) &&
         ids_equal(x->avoided, y->avoided);
}

static sy_task *find_line(sy_queue *queue, const sy_task *task) {
  RING_EACH (sy_task, head, &queue->heads, in_phase)
    if (head->rank == task->rank && head->tenant == task->tenant && have_same_sites(head, task) &&
        size_class(queue, head) == size_class(queue, task))
      return head;
  return NULL;
}

static void pass_lead(sy_task *head, sy_task *successor) {
  ring_push(&head->in_phase, &successor->in_phase);
  ring_remove(&head->in_phase);
  head->is_head = false;
  successor->is_head = true;
}

// A task that is retried or lifted keeps its number, so it may belong anywhere in the line.
void line_join(sy_queue *queue, sy_task *task) {
  sy_task *head = find_line(queue, task);
  task->is_head = !head;
  if (!head) {
    ring_init(&task->in_line);
    ring_append(&queue->heads, &task->in_phase);
  } else if (task->arrival < head->arrival) {
    ring_append(&head->in_line, &task->in_line);
    pass_lead(head, task);
  } else {
    Ring *earlier = head->in_line.previous;
    while (RING_ITEM(sy_task, in_line, earlier)->arrival > task->arrival)
      earlier = earlier->previous;
    ring_push(earlier, &task->in_line);
  }
}

void line_leave(sy_task *task) {
  if (task->is_head && line_next(task) != task)
    pass_lead(task, line_next(task));
  else if (task->is_head)
    ring_remove(&task->in_phase);
  ring_remove(&task->in_line);
}

sy_status tenant_open(sy_queue *queue, int tenant) {
  if (tenant < queue->tenant_count) return NULL;
  int count = 2 * tenant + 1;
  Tenant *tenants = realloc(queue->tenants, (size_t)count * sizeof *tenants);
  if (!tenants) return status_out_of_memory();
  for (int i = queue->tenant_count; i < count; i++) tenants[i] = (Tenant){.weight = 1};
  queue->tenants = tenants;
  queue->tenant_count = count;
  return NULL;
}

// A tenant saves nothing up while it has no tasks.
void tenant_count_task(sy_queue *queue, const sy_task *task, int change) {
  if (queue->options.order != SY_ORDER_FAIR) return;
  Tenant *tenant = &queue->tenants[task->tenant];
  if (!tenant->tasks) tenant->usage = fmax(tenant->usage, queue->fair_usage);
  tenant->tasks += change;
}

// The estimate is charged at once, so that one tenant does not get all the devices that fall free
// together.
void tenant_start(sy_queue *queue, const sy_task *task) {
  if (queue->options.order != SY_ORDER_FAIR) return;
  Tenant *tenant = &queue->tenants[task->tenant];
  queue->fair_usage = fmax(queue->fair_usage, tenant->usage);
  tenant->usage += (double)task->estimate / tenant->weight;
}

void tenant_settle(sy_queue *queue, const sy_task *task) {
  if (queue->options.order != SY_ORDER_FAIR) return;
  Tenant *tenant = &queue->tenants[task->tenant];
  tenant->usage += (double)(task->attempt_nanoseconds - task->estimate) / tenant->weight;
}
