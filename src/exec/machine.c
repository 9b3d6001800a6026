// The address of every step's arrays is worked out once, so a step in a loop costs little more than
// a call.
#include "exec/machine.h"

#include "base/pool.h"
#include "exec/row_mask.h"

#include <assert.h>
#include <string.h>

enum { COPY_GRAIN = 128 << 10 }; // A few microseconds' worth.

void machine_start(Machine *m, void *workspace, void *const *parameters, void *const *results) {
  m->next = m->plan->steps;
  for (int i = 0; i < m->plan->array_count; i++) {
    Location at = m->plan->arrays[i];
    char *base = at.area == AREA_PARAMETER   ? parameters[at.index]
                 : at.area == AREA_RESULT    ? results[at.index]
                 : at.area == AREA_WORKSPACE ? workspace
                 : at.area == AREA_CONSTANTS ? (char *)m->plan->constants
                                             : NULL;
    m->addresses[i] = base && at.offset ? base + at.offset : base;
  }
}

static inline void call_kernel(const Machine *m, int kernel, void *const *arrays, int64_t begin,
                               int64_t end, int worker) {
  const Kernels *kernels = m->kernels;
  KernelFunction *code = atomic_load_explicit(kernels->entries[kernel], memory_order_acquire);
  if (code)
    code(arrays, begin, end, kernels->library);
  else
    kernels->interpret(kernels->context, kernel, arrays, begin, end,
                       m->workers + (size_t)worker * m->worker_stride + m->plan->worker_bytes);
}

static void kernel_task(void *context, int64_t begin, int64_t end, int worker) {
  const Machine *m = context;
  call_kernel(m, m->step->index, m->addresses + m->step->first_array, begin, end, worker);
}

static void copy_task(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  char *const *arrays = context;
  memcpy(arrays[1] + begin, arrays[0] + begin, (size_t)(end - begin));
}

// Where the array would start if all its rows existed.
static void *block_address(const Machine *m, int array, int64_t first_row, int worker) {
  const Location *at = &m->plan->arrays[array];
  if (at->area != AREA_WORKER || m->addresses[array]) return m->addresses[array];
  uintptr_t block = (uintptr_t)m->workers + (size_t)at->offset + (size_t)worker * m->worker_stride;
  return (void *)(block -
                  (uintptr_t)(first_row * at->row_bytes)); // NOLINT(performance-no-int-to-ptr)
}

static void run_link(const Machine *m, const Step *link, Range rows, int worker) {
  void *arrays[link->array_count];
  for (int i = 0; i < link->array_count; i++)
    arrays[i] = block_address(m, link->first_array + i, rows.begin, worker);
  if (link->kind == STEP_KERNEL) {
    call_kernel(m, link->index, arrays, rows.begin, rows.end, worker);
    return;
  }
  assert(link->array_count > 3);
  ContractionRows part = {arrays[0], arrays[1],          arrays[2],
                          rows,      {0, INT64_MAX / 2}, {0, INT64_MAX / 2}};
  if (link->count)
    row_mask_narrow((const RowMask *)(m->plan->jobs + link->count), arrays[3], &part);
  (link->grain ? contraction_rows_add : contraction_rows)(m->plan->jobs + link->job, &part,
                                                          arrays[link->array_count - 1]);
}

static void chain_task(void *context, int64_t begin, int64_t end, int worker) {
  const Machine *m = context;
  const Step *head = m->step, *after = m->plan->steps + head->target;
  for (Range rows = {begin, begin}; rows.begin < end; rows.begin = rows.end) {
    rows.end = min64(min64(rows.begin + head->grain, round_up(rows.begin + 1, head->span)), end);
    for (const Step *link = head + 1; link < after; link++) run_link(m, link, rows, worker);
  }
}

static void run_chain(Machine *m) {
  const Step *head = m->step;
  for (const Step *link = head + 1; link < m->plan->steps + head->target; link++)
    for (int worker = 0; link->kind == STEP_ROUTINE && worker < pool_size(); worker++)
      contraction_rows_reset(
          block_address(m, link->first_array + link->array_count - 1, 0, worker));
  pool_run(head->count, head->span, chain_task, m);
}

static void slide_array(const Machine *m, const Step *slide, void *const *arrays) {
  const Step *routine = slide;
  while (routine->kind != STEP_ROUTINE) routine++;
  int64_t start = min64(max64(*(const int32_t *)arrays[1], 0), slide->count);
  m->addresses[routine->first_array + slide->target] = (char *)arrays[0] + start * slide->grain;
}

static void swap_arrays(const Machine *m, const Step *swap) {
  void **own = m->addresses + swap->first_array;
  char *a = own[0], *b = own[1];
  for (void **it = m->addresses + m->plan->steps[swap->target].first_array; it < own + 2; it++) {
    uintptr_t in_a = (uintptr_t)*it - (uintptr_t)a, in_b = (uintptr_t)*it - (uintptr_t)b;
    if (in_a < (uintptr_t)swap->count) *it = b + in_a;
    if (in_b < (uintptr_t)swap->count) *it = a + in_b;
  }
}

static void unswap_arrays(const Machine *m, const Step *swap, const void *home) {
  void **swapped = m->addresses + swap->first_array;
  if (swapped[0] == home) return;
  pool_run(swap->count, COPY_GRAIN, copy_task, (void *)swapped);
  swap_arrays(m, swap);
}

static sy_status run_routine(const Machine *m, const Step *step, int first_worker) {
  int last = step->first_array + step->array_count - 1;
  RoutineCall call = {m->plan->jobs + step->job, m->addresses + step->first_array,
                      m->addresses[last - 1], block_address(m, last, 0, first_worker),
                      m->worker_stride};
  return routine_get((RoutineId)step->index)->run(&call);
}

static void wave_task(void *context, int64_t begin, int64_t end, int worker) {
  const Machine *m = context;
  int limit = pool_limit_threads(1);
  for (const Step *step = m->step + 1 + begin; step <= m->step + end; step++) {
    if (step->kind == STEP_KERNEL)
      call_kernel(m, step->index, m->addresses + step->first_array, 0, step->count, worker);
    else
      sy_status_free(run_routine(m, step, worker)); // A contraction never fails.
  }
  pool_limit_threads(limit);
}

sy_status run_cancelled(void) { return sy_status_make(SY_CANCELLED, "the run was cancelled"); }

static sy_status advance(Machine *m, const Step *end);

// Each part has a machine of its own, whose one worker is this thread.
static void parts_task(void *context, int64_t begin, int64_t end, int worker) {
  const Machine *whole = context;
  const Step *head = whole->step, *last = whole->plan->steps + head->target - 1;
  Machine m = *whole;
  m.observer = NULL;
  m.workers += (size_t)worker * m.worker_stride;
  int first = head[1].first_array;
  m.addresses = (void **)(m.workers + m.plan->arrays[first - 1].offset) - first;
  int limit = pool_limit_threads(1);
  for (int64_t part = begin; part < end; part++) {
    for (int i = first; i < last->first_array + last->array_count; i++) {
      const Location *at = &m.plan->arrays[i];
      if (at->area != AREA_WORKER)
        m.addresses[i] = (char *)whole->addresses[i] + part * at->row_bytes;
      else
        m.addresses[i] = at->row_bytes ? NULL : m.workers + at->offset;
    }
    m.next = head + 1;
    sy_status_free(advance(&m, last + 1)); // The whole run sees a cancellation for itself.
  }
  pool_limit_threads(limit);
}

sy_status machine_advance(Machine *m) { return advance(m, m->plan->steps + m->plan->step_count); }

static sy_status advance(Machine *m, const Step *end) {
  const Step *steps = m->plan->steps;
  const Interrupt *interrupt = m->interrupt;
  for (const Step *next = m->next; interrupt_allows(interrupt);) {
    if (next == end) {
      m->next = end;
      return NULL;
    }
    const Step *step = m->step = next++;
    void **arrays = m->addresses + step->first_array;
    int64_t start = machine_begin_step(m);
    switch (step->kind) {
    case STEP_KERNEL:
      if (step->count <= step->grain)
        call_kernel(m, step->index, arrays, 0, step->count, 0);
      else
        pool_run(step->count, step->grain ? step->grain : ceil_div(step->count, pool_size()),
                 kernel_task, m);
      break;
    case STEP_ROUTINE: TRY(run_routine(m, step, 0)); break;
    case STEP_HOST:
    case STEP_EXCHANGE: m->next = step; return NULL;
    case STEP_DEVICE_ID:
      *(uint32_t *)arrays[0] = (uint32_t)(m->device / step->grain % step->count);
      break;
    case STEP_COPY: pool_run(step->count, COPY_GRAIN, copy_task, (void *)arrays); break;
    case STEP_SLIDE: slide_array(m, step, arrays); break;
    case STEP_SWAP: swap_arrays(m, step); break;
    case STEP_UNSWAP: unswap_arrays(m, steps + step->target, arrays[0]); break;
    case STEP_JUMP: next = steps + step->target; break;
    case STEP_JUMP_UNLESS:
      if (!*(const uint8_t *)arrays[0]) next = steps + step->target;
      break;
    case STEP_SWITCH: next += min64(*(const uint32_t *)arrays[0], step->count - 1); break;
    case STEP_WAVE:
      pool_run(steps + step->target - next, 1, wave_task, m);
      next = steps + step->target;
      break;
    case STEP_PARTS:
      pool_run(step->count, 1, parts_task, m);
      next = steps + step->target;
      break;
    case STEP_ROWS:
      run_chain(m);
      next = steps + step->target;
      break;
    }
    machine_end_step(m, m->device, step, start);
  }
  return run_cancelled();
}
