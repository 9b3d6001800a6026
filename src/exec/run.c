// Devices are not threads. Each is a machine that stops where it needs the others or the host, and
// the calling thread goes round: it lets every machine that can run do so, and then serves those
// that stopped. A round in which nobody can be served is a deadlock, and is reported as one.
//
// A run's memory holds the workers' areas, then the bookkeeping, and then each local device's
// workspace and addresses.
#include "exec/run.h"

#include "base/cpu.h"
#include "base/pool.h"
#include "exec/machine.h"
#include "pod/mailbox.h"

enum {
  // Below this, for all devices together, handing work to another core costs more than it saves.
  LEAST_SHARED_NANOSECONDS = 4000,
  // Below this, a device's steps are too small for the pool to split them well.
  LEAST_SPLIT_NANOSECONDS = 200000,
  // With so many devices for each thread, it matters little that some threads get one more.
  EVEN_ENOUGH = 4,
};

typedef struct {
  _Alignas(CACHE_LINE) Machine machine;
  sy_status failure;
  int local_index;  // Or -1 for another rank's device, which here is always at the plan's end.
  bool is_ready;    // It has not run since it was last served.
  bool is_examined; // In this round.
} Device;

typedef struct {
  const Plan *plan;
  const ProgramRun *run;
  uint64_t callers_float_mode;
  char *workers;
  size_t lane_bytes; // The areas of all workers, of which each running device needs its own.
  Device *devices;
  int count;
  int *chosen; // The devices being run, or taking part in an exchange.
  void *const **arrays;
  Mailbox mailbox;
} Pod;

static size_t worker_stride(const Plan *plan, const Kernels *kernels) {
  return (size_t)(plan->worker_bytes + round_up((int64_t)kernels->scratch_bytes, CACHE_LINE));
}

static size_t workers_bytes(const Plan *plan, const Kernels *kernels) {
  int threads = pool_size();
  return (size_t)(min64(plan->device_count, threads) * threads) * worker_stride(plan, kernels);
}

static size_t device_bytes(const Plan *plan) {
  return (size_t)round_up(plan->workspace_bytes + plan->array_count * (int64_t)sizeof(void *),
                          CACHE_LINE);
}

static bool needs_pod(const Plan *plan) { return plan->device_count > 1 || plan->has_exchanges; }

static size_t bookkeeping_bytes(const Plan *plan) {
  int64_t each = needs_pod(plan) ? sizeof(Device) + sizeof(void *) + sizeof(int) : 0;
  return (size_t)round_up(each * plan->device_count, CACHE_LINE);
}

size_t plan_workspace_bytes(const Plan *plan, const Kernels *kernels, int local_count) {
  size_t total;
  if (__builtin_mul_overflow(device_bytes(plan), local_count, &total) || total > INT64_MAX / 2)
    return INT64_MAX / 2;
  return workers_bytes(plan, kernels) + bookkeeping_bytes(plan) + total;
}

static Machine start_machine(const Plan *plan, const Kernels *kernels, const ProgramRun *run,
                             int device, ptrdiff_t local_index, char *memory) {
  memory += (size_t)local_index * device_bytes(plan);
  Machine m = {plan,
               kernels,
               run->cancelled ? current_interrupt : NULL,
               device,
               run->workspace,
               worker_stride(plan, kernels),
               (void **)(memory + plan->workspace_bytes),
               .observer = run->observer};
  machine_start(&m, memory, run->parameters + local_index * plan->parameter_count,
                run->results + local_index * plan->result_count);
  return m;
}

static sy_status call_host(Machine *m, int local_index, const ProgramRun *run,
                           uint64_t callers_float_mode) {
  Supervisor *supervisor = m->interrupt ? m->interrupt->supervisor : NULL;
  float_mode_restore(callers_float_mode);
  current_interrupt = NULL;
  if (supervisor) supervisor->enter_call(supervisor);
  const HostCall *call = &m->plan->host_calls[m->next->index];
  int64_t start = machine_begin_step(m);
  sy_status status = m->interrupt && *m->interrupt->cancelled
                         ? run_cancelled()
                         : run->host(run->host_context, local_index, call, machine_arrays(m));
  machine_end_step(m, m->device, m->next, start);
  if (supervisor) supervisor->leave_call(supervisor);
  current_interrupt = m->interrupt;
  float_mode_enter();
  return status;
}

static sy_status run_alone(Machine *m, const ProgramRun *run, uint64_t callers_float_mode) {
  for (;; m->next++) {
    TRY(machine_advance(m));
    if (machine_is_done(m)) return NULL;
    TRY(call_host(m, 0, run, callers_float_mode));
  }
}

static void advance_task(void *context, int64_t begin, int64_t end, int worker) {
  const Pod *pod = context;
  for (int64_t i = begin; i < end; i++) {
    Device *device = &pod->devices[pod->chosen[i]];
    int lane = pod->count < pool_size() ? pod->chosen[i] : worker;
    device->machine.workers = pod->workers + (size_t)lane * pod->lane_bytes;
    device->failure = machine_advance(&device->machine);
  }
}

static bool suits_a_core_each(const Pod *pod, int count) {
  const Step *next = pod->devices[pod->chosen[0]].machine.next;
  int64_t nanoseconds = next == pod->plan->steps ? pod->plan->first_stretch : next[-1].count;
  if (nanoseconds < LEAST_SPLIT_NANOSECONDS) return nanoseconds * count > LEAST_SHARED_NANOSECONDS;
  return count % pool_size() == 0 || count >= EVEN_ENOUGH * pool_size();
}

// Of several failures, that of the first device is returned.
static sy_status advance_ready(Pod *pod) {
  int count = 0;
  for (int i = 0; i < pod->count; i++) {
    if (pod->devices[i].is_ready) pod->chosen[count++] = i;
    pod->devices[i].is_ready = pod->devices[i].is_examined = false;
  }
  pool_run(count, suits_a_core_each(pod, count) ? 1 : count, advance_task, pod);
  sy_status first = NULL;
  for (int i = count - 1; i >= 0; i--) {
    sy_status failure = pod->devices[pod->chosen[i]].failure;
    if (!failure) continue;
    sy_status_free(first);
    first = failure;
  }
  return first;
}

static const Exchange *exchange_of(const Machine *m) {
  return (const Exchange *)(m->plan->jobs + m->next->job);
}

// A local member of the device's group that has not stopped where it has, or -1.
static int find_absent(const Pod *pod, int device) {
  const Machine *m = &pod->devices[device].machine;
  const Exchange *exchange = exchange_of(m);
  for (int rank = 0; rank < exchange->seats[device].size; rank++) {
    int member = member_at_rank(exchange, device, rank);
    const Device *other = &pod->devices[member];
    if (other->local_index >= 0 && (other->is_ready || other->machine.next != m->next))
      return member;
  }
  return -1;
}

static void step_over(Device *device) {
  device->machine.next++;
  device->is_ready = true;
}

static bool leads_group(const Pod *pod, const Exchange *exchange, int device) {
  for (int rank = exchange->seats[device].rank - 1; rank >= 0; rank--)
    if (pod->devices[member_at_rank(exchange, device, rank)].local_index >= 0) return false;
  return true;
}

// Runs the exchange where `first` stopped, for every group whose local members are all there.
static sy_status serve_groups(Pod *pod, int first) {
  const Step *step = pod->devices[first].machine.next;
  const Exchange *exchange = exchange_of(&pod->devices[first].machine);
  int count = 0;
  for (int i = first; i < pod->count; i++) {
    Device *device = &pod->devices[i];
    if (device->is_ready || device->machine.next != step) continue;
    device->is_examined = true;
    pod->arrays[i] = machine_arrays(&device->machine);
    if (!leads_group(pod, exchange, i) || find_absent(pod, i) >= 0) continue;
    for (int rank = 0; rank < exchange->seats[i].size; rank++)
      pod->chosen[count++] = member_at_rank(exchange, i, rank);
  }
  Ownership ownership = pod->run->ownership;
  const Machine *m = &pod->devices[first].machine;
  int64_t start = count ? machine_begin_step(m) : 0;
  TRY(ownership.owners ? exchange_across(exchange, step - pod->plan->steps, ownership, pod->chosen,
                                         count, pod->arrays)
                       : exchange_run(exchange, pod->chosen, count, pod->arrays));
  machine_end_step(m, -1, step, start);
  for (int i = 0; i < count; i++)
    if (pod->devices[pod->chosen[i]].local_index >= 0) step_over(&pod->devices[pod->chosen[i]]);
  return NULL;
}

static bool is_message(const Machine *m) {
  return exchange_of(m)->kind == EXCHANGE_SEND || exchange_of(m)->kind == EXCHANGE_RECEIVE;
}

static sy_status pass_message(Pod *pod, const Machine *m, bool *out_is_served) {
  const Exchange *exchange = exchange_of(m);
  if (exchange->kind == EXCHANGE_SEND)
    return mailbox_send(&pod->mailbox, exchange, m->device, machine_arrays(m)[0]);
  return mailbox_receive(&pod->mailbox, exchange, m->device, machine_arrays(m)[1], out_is_served);
}

// Serves the devices that need no group.
static sy_status serve_singly(Pod *pod) {
  for (Device *device = pod->devices; device < pod->devices + pod->count; device++) {
    Machine *m = &device->machine;
    if (machine_is_done(m) || (m->next->kind == STEP_EXCHANGE && !is_message(m))) continue;
    bool is_served = true;
    TRY(m->next->kind == STEP_HOST
            ? call_host(m, device->local_index, pod->run, pod->callers_float_mode)
            : pass_message(pod, m, &is_served));
    if (is_served) step_over(device);
  }
  return NULL;
}

static sy_status serve_exchanges(Pod *pod) {
  for (int i = 0; i < pod->count; i++) {
    const Device *device = &pod->devices[i];
    if (!device->is_ready && !device->is_examined && !machine_is_done(&device->machine) &&
        !is_message(&device->machine))
      TRY(serve_groups(pod, i));
  }
  return NULL;
}

static bool any_is_ready(const Pod *pod) {
  for (int i = 0; i < pod->count; i++)
    if (pod->devices[i].is_ready) return true;
  return false;
}

static sy_status report_deadlock(const Pod *pod, int device) {
  const Exchange *exchange = exchange_of(&pod->devices[device].machine);
  const char *name = exchange_name(exchange);
  if (exchange->kind == EXCHANGE_RECEIVE)
    return sy_status_make(SY_FAILED_PRECONDITION,
                          "device %d waits in the %s for a message that no device sends", device,
                          name);
  int absent = find_absent(pod, device);
  const Machine *other = &pod->devices[absent].machine;
  bool is_done = machine_is_done(other);
  return sy_status_make(
      SY_FAILED_PRECONDITION,
      "mismatched collectives: device %d waits in the %s for device %d, which %s%s", device, name,
      absent, is_done ? "has finished" : "waits in the ",
      is_done ? "" : exchange_name(exchange_of(other)));
}

// Exchanges come last, so that devices which take the same ones do so in step, on every rank.
static sy_status run_rounds(Pod *pod) {
  while (any_is_ready(pod)) {
    TRY(advance_ready(pod));
    if (!checkpoint()) return run_cancelled();
    TRY(serve_singly(pod));
    if (!any_is_ready(pod) && pod->mailbox.awaited.first) {
      TRY(mailbox_await(&pod->mailbox));
      TRY(serve_singly(pod));
    }
    if (!any_is_ready(pod)) TRY(serve_exchanges(pod));
  }
  for (int i = 0; i < pod->count; i++)
    if (!machine_is_done(&pod->devices[i].machine)) return report_deadlock(pod, i);
  return mailbox_flush(&pod->mailbox);
}

static sy_status run_pod(const Plan *plan, const Kernels *kernels, const ProgramRun *run,
                         char *memory, uint64_t callers_float_mode) {
  Pod pod = {plan,
             run,
             callers_float_mode,
             run->workspace,
             (size_t)pool_size() * worker_stride(plan, kernels),
             (Device *)memory,
             plan->device_count};
  pod.arrays = (void *const **)(pod.devices + pod.count);
  pod.chosen = (int *)(pod.arrays + pod.count);
  memory += bookkeeping_bytes(plan);
  Ownership ownership = pod.mailbox.ownership = run->ownership;
  for (int i = 0, local = 0; i < pod.count; i++) {
    pod.devices[i] = (Device){{plan, .next = plan->steps + plan->step_count}, .local_index = -1};
    if (ownership.owners && ownership.owners[i] != ownership.rank) continue;
    pod.devices[i] = (Device){start_machine(plan, kernels, run, i, local, memory),
                              .local_index = local, .is_ready = true};
    local++;
  }
  sy_status status = run_rounds(&pod);
  mailbox_clear(&pod.mailbox);
  return status;
}

sy_status plan_run(const Plan *plan, const Kernels *kernels, const ProgramRun *run) {
  char *memory = (char *)run->workspace + workers_bytes(plan, kernels);
  uint64_t callers_float_mode = float_mode_enter();
  Interrupt interrupt;
  if (run->cancelled) {
    interrupt = interrupt_for(run->cancelled);
    current_interrupt = &interrupt;
  }
  sy_status status;
  if (needs_pod(plan)) {
    status = run_pod(plan, kernels, run, memory, callers_float_mode);
  } else {
    Machine m = start_machine(plan, kernels, run, 0, 0, memory);
    status = run_alone(&m, run, callers_float_mode);
  }
  if (run->cancelled) current_interrupt = NULL;
  float_mode_restore(callers_float_mode);
  return status;
}
