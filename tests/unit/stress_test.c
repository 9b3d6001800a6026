// Many threads use one queue in every way at once, while devices fail. `make race` runs this under
// ThreadSanitizer.
#include "task_fixture.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { SUBMITTERS = 8, TASKS_EACH = 600, IN_FLIGHT = 6, DEVICES = 4 };

// x + x again, by way of a product and a kernel that are large enough for the pool.
static const char HEAVY[] = "HloModule heavy\n"
                            "most { a = f32[] parameter(0) b = f32[] parameter(1)\n"
                            " ROOT c = f32[] maximum(a, b) }\n"
                            "ENTRY main { x = f32[4] parameter(0) zero = f32[] constant(0)\n"
                            " a = f32[4,24,128] broadcast(x), dimensions={0}\n"
                            " i = f32[128,128] iota(), iota_dimension=0\n"
                            " j = f32[128,128] iota(), iota_dimension=1\n"
                            " p = pred[128,128] compare(i, j), direction=EQ\n"
                            " e = f32[128,128] convert(p)\n"
                            " d = f32[4,24,128] dot(a, e), lhs_contracting_dims={2},"
                            " rhs_contracting_dims={0}\n"
                            " m = f32[4] reduce(d, zero), dimensions={1,2}, to_apply=most\n"
                            " ROOT y = f32[4] add(m, x) }";

static struct {
  sy_executable *heavy, *pair;
  atomic_int accepted, called_back, succeeded, wrong;
  atomic_bool is_over;
} run;

static int below(unsigned *seed, int limit) { return rand_r(seed) / 16 % limit; }

static void count_call(void *context, sy_task *task, sy_status status) {
  (void)context, (void)task, (void)status;
  run.called_back++;
}

typedef struct {
  sy_task *task;
  float factor;
  int result_count;
} Pending;

static void expect_known(sy_status status) {
  sy_code code = sy_status_code(status);
  if (status && code != SY_CANCELLED && code != SY_DEADLINE_EXCEEDED && code != SY_UNAVAILABLE) {
    print_error("%s\n", sy_status_message(status));
    run.wrong++;
  }
  sy_status_free(status);
}

static void collect(Pending pending) {
  if (!pending.task) return;
  sy_buffer *results[2];
  sy_status status = sy_task_wait(pending.task, results, pending.result_count);
  run.succeeded += !status;
  for (int i = 0; !status && i < pending.result_count; i++) {
    run.wrong += ((const float *)sy_buffer_data(results[i]))[2] != 3 * pending.factor;
    sy_buffer_release(results[i]);
  }
  expect_known(status);
  sy_task_release(pending.task);
}

static Pending submit_any(unsigned *seed, Pending earlier) {
  sy_executable *programs[] = {rig.twice, rig.twice, rig.mark, run.heavy, run.pair, rig.endless};
  sy_executable *executable = programs[below(seed, COUNT_OF(programs))];
  bool follows = earlier.task && !below(seed, 4), has_limit = !below(seed, 8);
  Pending pending = {NULL, follows ? 2 * earlier.factor : 2, executable == run.pair ? 2 : 1};
  sy_buffer *own = follows ? NULL : counting_on(below(seed, DEVICES));
  sy_task_options options = {
      .priority = (sy_priority)(SY_PRIORITY_IDLE + below(seed, 5)),
      .tenant = below(seed, 3),
      .sources = (sy_source[]){{earlier.task}, {earlier.task}},
      .donate = (bool[]){true, false},
      .done = count_call,
      .timeout_seconds = has_limit || executable == rig.endless ? 1e-4 * (1 + below(seed, 20)) : 0,
      .preferred = (int[]){below(seed, DEVICES)},
      .preferred_count = below(seed, 2),
      .recovery = (sy_recovery)below(seed, SY_RECOVER_HOST + 1),
      .retries = below(seed, 3),
      .retry_delay_seconds = 1e-4 * below(seed, 2),
      .repeats_calls = below(seed, 2)};
  sy_status status = sy_submit(rig.queue, executable, (sy_buffer *[]){own, own},
                               pending.result_count, &options, &pending.task);
  if (status) sy_buffer_release(own);
  run.accepted += !status;
  expect_known(status);
  return pending;
}

static void *submit_many(void *seed) {
  Pending flight[IN_FLIGHT] = {0};
  for (int i = 0; i < TASKS_EACH; i++) {
    Pending next = submit_any(seed, flight[below(seed, IN_FLIGHT)]);
    collect(flight[i % IN_FLIGHT]);
    flight[i % IN_FLIGHT] = next;
    sy_task *other = flight[below(seed, IN_FLIGHT)].task;
    if (other && state_of(other) != SY_TASK_FINISHED && !below(seed, 8)) sy_task_cancel(other);
  }
  for (int i = 0; i < IN_FLIGHT; i++) collect(flight[i]);
  return NULL;
}

static void *make_trouble(void *seed) {
  while (!run.is_over) {
    sy_device *victim = device(below(seed, DEVICES));
    int kind = below(seed, 4);
    if (kind < 2) ok(sy_device_inject_fault(victim, (sy_fault){1, 2, .is_lasting = kind}));
    if (kind == 2) ok(sy_device_set_state(victim, SY_DEVICE_FAILED));
    if (kind == 3) ok(sy_device_set_state(victim, SY_DEVICE_MAINTENANCE));
    usleep(500);
    ok(sy_device_set_state(victim, SY_DEVICE_AVAILABLE));
    run.wrong += sy_client_task_stats(rig.client).waiting < 0;
    usleep(500);
  }
  return NULL;
}

static size_t bytes_in_use(void) {
  size_t bytes = 0;
  for (int id = 0; id < sy_client_device_count(rig.client); id++)
    bytes += sy_device_memory_stats(device(id)).bytes_in_use;
  return bytes;
}

static void stress(const char *name, sy_queue_options options) {
  open_rig(name, options);
  memset(&run, 0, sizeof run);
  run.heavy = compile_for(rig.client, HEAVY);
  run.pair = compile_for(rig.client, PAIR);
  size_t bytes = bytes_in_use();
  pthread_t threads[SUBMITTERS + 1];
  unsigned seeds[SUBMITTERS + 1];
  for (int i = 0; i <= SUBMITTERS; i++) {
    seeds[i] = (unsigned)i;
    assert_int_equal(
        pthread_create(&threads[i], NULL, i < SUBMITTERS ? submit_many : make_trouble, &seeds[i]),
        0);
  }
  for (int i = 0; i <= SUBMITTERS; i++) {
    run.is_over = i == SUBMITTERS;
    pthread_join(threads[i], NULL);
  }
  sy_queue_drain(rig.queue);
  sy_task_stats stats = sy_queue_task_stats(rig.queue);
  assert_int_equal(run.wrong, 0);
  assert_int_equal(run.called_back, run.accepted);
  assert_int_equal(stats.finished[SY_OK], run.succeeded);
  assert_true(run.succeeded > 0 && stats.waiting == 0 && stats.running == 0);
  AWAIT(bytes_in_use() == bytes);
  print_message("%d tasks: %d right, %ld cancelled, %ld timed out, %ld failed; %ld recovered, %ld "
                "pre-emptions\n",
                run.accepted, run.succeeded, stats.finished[SY_CANCELLED],
                stats.finished[SY_DEADLINE_EXCEEDED], stats.finished[SY_UNAVAILABLE],
                stats.recovered, stats.preemptions);
  sy_executable_release(run.heavy);
  sy_executable_release(run.pair);
}

static void every_task_ends_once_under_stress(void **state) {
  stress("v5e-4", (sy_queue_options){.capacity = 16, .aging_seconds = 2e-4});
  close_rig(state);
  stress("host-4", (sy_queue_options){SY_ORDER_FAIR, SY_PLACE_LEAST_LOADED, .concurrency = 6});
}

// Half are tasks, of which some fail, recover or are cancelled.
static void execute_many(int count) {
  for (int i = 0; i < count / 2; i++) {
    sy_buffer *result = NULL;
    sy_task *task;
    if (i % 1000 == 0) ok(sy_device_inject_fault(device(0), (sy_fault){.count = 3}));
    sy_status_free(sy_execute(rig.twice, &rig.x, 1, NULL, &result, 1));
    sy_buffer_release(result);
    ok(sy_submit(rig.queue, rig.twice, &rig.x, 1,
                 &WITH(.recovery = (sy_recovery)(i % 5), .timeout_seconds = NEVER), &task));
    if (i % 100 == 0) sy_task_cancel(task);
    sy_task_release(task);
  }
  sy_queue_drain(rig.queue);
}

static void a_million_executions_leave_memory_flat(void **state) {
  (void)state;
  if (!heap_bytes()) skip();
  open_rig("host-2", (sy_queue_options){0});
  execute_many(100000);
  size_t heap = heap_bytes(), in_use = bytes_in_use();
  execute_many(1000000);
  print_message("the heap went from %zu to %zu bytes\n", heap, heap_bytes());
  assert_true(heap_bytes() < heap + (256 << 10));
  assert_int_equal(bytes_in_use(), in_use);
}

int main(void) {
  const struct CMUnitTest tests[] = {TASK_TEST(every_task_ends_once_under_stress),
                                     TASK_TEST(a_million_executions_leave_memory_flat)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
