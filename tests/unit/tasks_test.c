// Tasks: submission, events, order, pre-emption and requirements.
#include "task_fixture.h"

#include "systolic_memory.h"

#include <sys/wait.h>

static void note_end(void *context, sy_task *task, sy_status status) {
  sy_buffer *result = NULL;
  sy_status own = sy_task_wait(task, &result, 1);
  bool agrees = sy_status_code(own) == sy_status_code(status) && !result == !!status;
  write_log(!agrees ? '?' : status ? '-' : ((Job *)context)->label);
  sy_buffer_release(result);
  sy_status_free(own);
}

static void a_task_calls_back_and_reports(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_task_report report = gives(submit(rig.twice, WITH(.context = job('a'), .done = note_end)), 2);
  assert_string_equal(rig.log, "a");
  assert_true(report.wait_seconds > 0 && report.run_seconds > 0 && report.attempts == 1);
  const sy_cost *cost = sy_executable_cost(rig.twice);
  assert_int_equal(report.peak_bytes, 32 + cost->temporary_bytes);

  sy_task *donor = submit_on(rig.twice, counting_on(0), WITH(.donate = (bool[]){true}));
  assert_int_equal(gives(donor, 2).peak_bytes, 16 + cost->temporary_bytes);
  sy_buffer *results[2];
  fails(sy_task_wait(donor, results, 2), SY_INVALID_ARGUMENT, "has 1 result");
  assert_int_equal(sy_queue_task_stats(rig.queue).finished[SY_OK], 2);
}

static void dependencies_order_tasks_and_pass_results(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_event *go;
  ok(sy_event_create(&go));
  sy_task *task = submit(rig.twice, WITH(.after = &go, .after_count = 1));
  for (int i = 0; i < 3; i++)
    task = submit_on(rig.twice, NULL, WITH(.sources = &(sy_source){task, 0}, PINNED(i % 2)));
  assert_int_equal(state_of(task), SY_TASK_BLOCKED);
  assert_false(sy_event_wait_for(sy_task_event(task), 0));
  assert_false(sy_event_signal(sy_task_event(task), NULL));
  assert_true(sy_event_signal(go, NULL));
  assert_false(sy_event_signal(go, sy_status_make(SY_ABORTED, "too late")));
  gives(task, 16);
  gives(submit(rig.twice, WITH(.after = &go, .after_count = 1)), 2);
  sy_event_release(go);
}

static void a_failure_reaches_those_that_depend_on_it(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_queue_hold(rig.queue, true);
  job('a')->failure = SY_NOT_FOUND;
  sy_task *task = submit_mark('a', WITH(0));
  for (int i = 0; i < 2; i++)
    task = submit_mark('b', WITH(.after = (sy_event *[]){sy_task_event(task)}, .after_count = 1,
                                 .done = note_end));
  expect_log("a--");
  fails(outcome(task), SY_NOT_FOUND, "waited for failed: the handler failed");
}

static void submit_mixed(void) {
  sy_queue_hold(rig.queue, true);
  submit_mark('n', WITH(.estimate_seconds = 3));
  submit_mark('i', WITH(SY_PRIORITY_IDLE, .estimate_seconds = 1));
  submit_mark('h', WITH(SY_PRIORITY_HIGH, .estimate_seconds = 5));
  submit_mark('l', WITH(SY_PRIORITY_LOW, .estimate_seconds = 4));
  submit_mark('u', WITH(SY_PRIORITY_URGENT, .estimate_seconds = 2));
  submit_mark('m', WITH(.estimate_seconds = 3));
}

static void each_order_has_its_way(void **state) {
  static const char *const logs[] = {[SY_ORDER_PRIORITY] = "uhnmli",
                                     [SY_ORDER_ARRIVAL] = "nihlum",
                                     [SY_ORDER_SHORTEST] = "iunmlh"};
  for (sy_order order = 0; order <= SY_ORDER_SHORTEST; order++) {
    open_rig("host-3", (sy_queue_options){order, SY_PLACE_ROUND_ROBIN, .concurrency = 1});
    submit_mixed();
    expect_log(logs[order]);
    close_rig(state);
  }
}

static void the_shortest_job_is_told_from_its_cost(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){SY_ORDER_SHORTEST});
  sy_queue_hold(rig.queue, true);
  submit(rig.endless, WITH(0));
  sy_task *quick = submit(rig.twice, WITH(0));
  sy_queue_hold(rig.queue, false);
  gives(quick, 2);
}

static void tenants_share_by_weight(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){SY_ORDER_FAIR});
  // No run is so short, or so long, as to make up for these weights.
  ok(sy_queue_set_weight(rig.queue, 1, 1e12));
  ok(sy_queue_set_weight(rig.queue, 2, 1e-12));
  sy_queue_hold(rig.queue, true);
  for (int tenant = 2; tenant >= 0; tenant--)
    for (int i = 0; i < 3; i++) submit_mark((char)('0' + tenant), WITH(.tenant = tenant));
  expect_log("210110022");
  fails(sy_queue_set_weight(rig.queue, 1, 0), SY_INVALID_ARGUMENT, "positive");
}

static void concurrency_is_limited(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){.concurrency = 2});
  submit_gated('a', WITH(0));
  submit_gated('b', WITH(0));
  // A handler cannot be paused, so even an urgent task waits.
  sy_task *third = submit_mark('c', WITH(SY_PRIORITY_URGENT));
  assert_int_equal(state_of(third), SY_TASK_WAITING);
  assert_int_equal(sy_queue_task_stats(rig.queue).running, 2);
  open_gate('b');
  gives(third, 2);
}

static void *submit_one(void *status) {
  *(sy_status *)status = try_submit(WITH(0));
  return NULL;
}

static void a_full_queue_pushes_back(void **state) {
  open_rig("host", (sy_queue_options){.capacity = 2, .refuse_when_full = true});
  sy_queue_hold(rig.queue, true);
  for (int i = 0; i < 2; i++) ok(try_submit(WITH(0)));
  fails(try_submit(WITH(.donate = (bool[]){true})), SY_RESOURCE_EXHAUSTED, "full");
  ok(try_submit(WITH(SY_PRIORITY_URGENT)));
  sy_task_stats stats = sy_queue_task_stats(rig.queue);
  assert_true(stats.waiting == 3 && stats.most_waiting == 3 && stats.refused == 1);
  close_rig(state);

  open_rig("host", (sy_queue_options){.capacity = 1});
  submit_gated('a', WITH(0));
  ok(try_submit(WITH(0)));
  pthread_t thread;
  sy_status status;
  assert_int_equal(pthread_create(&thread, NULL, submit_one, (void *)&status), 0);
  fails(try_submit(WITH(.timeout_seconds = 0.01)), SY_DEADLINE_EXCEEDED, "stayed full");
  assert_int_equal(sy_queue_task_stats(rig.queue).accepted, 2);
  open_gate('a');
  pthread_join(thread, NULL);
  ok(status);
}

static void cancelling_and_timeouts_end_tasks_in_every_state(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_event *never;
  ok(sy_event_create(&never));
  sy_task *running = submit(rig.endless, WITH(0));
  sy_task *waiting = submit_mark('a', WITH(0));
  sy_task *blocked = submit_mark('b', WITH(.after = &never, .after_count = 1));
  fails(outcome(submit_mark('c', WITH(.timeout_seconds = 0.001))), SY_DEADLINE_EXCEEDED,
        "could not start");
  sy_task *tasks[] = {blocked, waiting, running};
  for (int i = 0; i < COUNT_OF(tasks); i++) {
    sy_task_cancel(tasks[i]);
    fails(outcome(tasks[i]), SY_CANCELLED, "was cancelled");
  }
  fails(outcome(submit(rig.endless, WITH(.timeout_seconds = 0.01))), SY_DEADLINE_EXCEEDED,
        "0.01 s");
  expect_log("");
  sy_task_stats stats = sy_queue_task_stats(rig.queue);
  assert_true(stats.finished[SY_CANCELLED] == 3 && stats.finished[SY_DEADLINE_EXCEEDED] == 2);
  sy_event_release(never);
}

// Each is one step that would take an hour or so.
static const char *const LONG_STEPS[] = {
    "HloModule kernel\n"
    "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
    "ENTRY main { x = f32[4] parameter(0) zero = f32[] constant(0)\n"
    " i = f32[262144,4,4194304] iota(), iota_dimension=0\n"
    " j = f32[262144,4,4194304] iota(), iota_dimension=2\n"
    " k = f32[262144,4,4194304] broadcast(x), dimensions={1}\n"
    " p = f32[262144,4,4194304] multiply(i, j)  q = f32[262144,4,4194304] add(p, k)\n"
    " s = f32[262144,4,4194304] sine(q)\n"
    " ROOT r = f32[262144,4] reduce(s, zero), dimensions={2}, to_apply=sum }",
    "HloModule contraction\n"
    "ENTRY main { x = f32[4] parameter(0)\n"
    " a = f32[1,4000000,4] broadcast(x), dimensions={2}\n"
    " b = f32[200000,4,16] broadcast(x), dimensions={1}\n"
    " ROOT c = f32[1,3800001,16] convolution(a, b), window={size=200000},"
    " dim_labels=b0f_0io->b0f }",
};

static void a_step_is_paused_and_cancelled_between_tiles(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  for (int i = 0; i < COUNT_OF(LONG_STEPS); i++) {
    sy_executable *step = compile_for(rig.client, LONG_STEPS[i]);
    sy_task *task = submit(step, WITH(0));
    sy_executable_release(step);
    // Only work in the step can account for so much of the processor's time.
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 3;) usleep(1000);
    submit_gated((char)('a' + i), WITH(SY_PRIORITY_HIGH));
    assert_int_equal(state_of(task), SY_TASK_PAUSED);
    clock_t before;
    AWAIT((before = clock(), usleep(50000), clock() - before < CLOCKS_PER_SEC / 1000));
    sy_task_cancel(task);
    fails(outcome(task), SY_CANCELLED, "");
    open_gate((char)('a' + i));
    sy_queue_drain(rig.queue);
  }
}

static void a_preempted_task_resumes_with_the_right_answer(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_task *low = submit_gated('a', WITH(SY_PRIORITY_LOW));
  sy_task *high = submit(rig.endless, WITH(SY_PRIORITY_HIGH));
  open_gate('a');
  AWAIT(state_of(low) == SY_TASK_PAUSED);
  gives(submit(rig.twice, WITH(SY_PRIORITY_URGENT)), 2);
  assert_int_equal(state_of(high), SY_TASK_RUNNING);
  sy_task_cancel(high);
  sy_task_report report = gives(low, 2);
  assert_true(report.preemptions == 1 && report.paused_seconds > 0);
}

static void an_urgent_task_takes_the_cores_of_other_devices(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_task *normal = submit(rig.endless, WITH(0));
  sy_task *urgent = submit(rig.endless, WITH(SY_PRIORITY_URGENT));
  assert_int_equal(sy_task_describe(urgent).device, 1);
  assert_int_equal(state_of(normal), SY_TASK_PAUSED);
  sy_task_cancel(urgent);
  fails(outcome(urgent), SY_CANCELLED, "");
  assert_int_equal(state_of(normal), SY_TASK_RUNNING);
}

// Each adds another before it leaves its device, so there is never a gap.
static void keep_busy(void *context, sy_task *task, sy_status status) {
  (void)task;
  if (!status && state_of(context) != SY_TASK_FINISHED)
    ok(try_submit(WITH(SY_PRIORITY_URGENT, .context = context, .done = keep_busy)));
}

static void no_task_starves(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){.aging_seconds = 0.002});
  sy_queue_hold(rig.queue, true);
  submit(rig.twice, WITH(SY_PRIORITY_IDLE));
  sy_task *waiting = submit(rig.twice, WITH(SY_PRIORITY_IDLE));
  ok(try_submit(WITH(SY_PRIORITY_URGENT, .context = waiting, .done = keep_busy)));
  sy_queue_hold(rig.queue, false);
  assert_true(gives(waiting, 2).wait_seconds > 5 * 0.002);
  sy_queue_drain(rig.queue);

  sy_task *paused = submit_gated('a', WITH(SY_PRIORITY_IDLE));
  ok(try_submit(WITH(SY_PRIORITY_URGENT, .context = paused, .done = keep_busy)));
  open_gate('a');
  assert_true(gives(paused, 2).preemptions > 0);
}

static void requirements_are_refused_with_the_reason(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){.no_stealing = true});
  ok(try_submit(WITH(.features = "tpu, virtual,matrix_s8")));
  fails(try_submit(WITH(.features = "tpu,c128")), SY_FAILED_PRECONDITION, "lacks the feature c128");
  fails(try_submit(WITH(.features = "real")), SY_FAILED_PRECONDITION, "real");
  fails(try_submit(WITH(.features = "wings")), SY_INVALID_ARGUMENT, "not a feature");
  size_t peak = gives(submit(rig.twice, WITH(0)), 2).peak_bytes;
  ok(try_submit(WITH(.memory_limit = peak)));
  fails(try_submit(WITH(.memory_limit = peak - 1)), SY_RESOURCE_EXHAUSTED, "the task's limit");

  sy_queue_hold(rig.queue, true);
  fails(try_submit(WITH(.estimate_seconds = 200, .deadline_seconds = 100)), SY_DEADLINE_EXCEEDED,
        "run for 200 s");
  ok(try_submit(WITH(.estimate_seconds = 60, .deadline_seconds = 100)));
  fails(try_submit(WITH(.estimate_seconds = 60, .deadline_seconds = 100)), SY_DEADLINE_EXCEEDED,
        "after 60 s of waiting work");
  ok(try_submit(WITH(SY_PRIORITY_HIGH, .estimate_seconds = 60, .deadline_seconds = 100)));
}

static void faulty_requests_are_refused(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  fails(try_submit(WITH(3)), SY_INVALID_ARGUMENT, "not a priority");
  fails(try_submit(WITH(.tenant = -1)), SY_INVALID_ARGUMENT, "tenant");
  fails(try_submit(WITH(.timeout_seconds = -1)), SY_INVALID_ARGUMENT, "timeout_seconds");
  fails(try_submit(WITH(.after_count = 1)), SY_INVALID_ARGUMENT, "is NULL");
  fails(try_submit(WITH(PINNED(1))), SY_INVALID_ARGUMENT, "no device 1");
  fails(sy_submit(rig.queue, rig.twice, NULL, 0, NULL, NULL), SY_INVALID_ARGUMENT, "takes 1 input");
  fails(sy_submit(rig.queue, rig.twice, (sy_buffer *[]){NULL}, 1, NULL, NULL), SY_INVALID_ARGUMENT,
        "no source");
  sy_buffer *fixed;
  ok(sy_buffer_copy_as(rig.x, device(0), &(sy_buffer_options){.read_only = true}, &fixed));
  fails(sy_submit(rig.queue, rig.twice, &fixed, 1, &WITH(.donate = (bool[]){true}), NULL),
        SY_INVALID_ARGUMENT, "read-only");
  sy_buffer_release(fixed);
  sy_queue *queue;
  fails(sy_queue_create(rig.client, &(sy_queue_options){.capacity = -1}, &queue),
        SY_INVALID_ARGUMENT, "capacity");
}

static bool child_copes(sy_task *inherited) {
  sy_status waited = sy_task_wait(inherited, NULL, 0), submitted = try_submit(WITH(0));
  if (sy_status_code(waited) != SY_FAILED_PRECONDITION) return false;
  if (!strstr(sy_status_message(submitted), "before a fork")) return false;
  sy_queue_release(rig.queue);
  sy_buffer *result;
  return !sy_execute(rig.twice, &rig.x, 1, NULL, &result, 1) &&
         !sy_queue_create(rig.client, NULL, &rig.queue) &&
         gives(submit(rig.twice, WITH(0)), 2).attempts == 1;
}

static void resubmit(void *context, sy_task *task, sy_status status) {
  (void)context, (void)task, (void)status;
  if (state_of(rig.tasks[0]) != SY_TASK_FINISHED) ok(try_submit(WITH(.done = resubmit)));
}

// The parent's threads take and give memory all the while.
static void a_forked_child_is_told_and_can_start_afresh(void **state) {
  (void)state;
  if (!heap_bytes()) skip(); // A sanitizer's allocator may be left locked in the child.
  open_rig("v5e-4", (sy_queue_options){0});
  sy_task *held = submit_gated('a', WITH(PINNED(1)));
  ok(try_submit(WITH(.done = resubmit)));
  for (int i = 0; i < 20; i++) {
    pid_t child = fork();
    if (!child) {
      alarm((unsigned)PATIENCE);
      _exit(!child_copes(held));
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
  }
  open_gate('a');
  gives(held, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TASK_TEST(a_task_calls_back_and_reports),
      TASK_TEST(dependencies_order_tasks_and_pass_results),
      TASK_TEST(a_failure_reaches_those_that_depend_on_it),
      TASK_TEST(each_order_has_its_way),
      TASK_TEST(the_shortest_job_is_told_from_its_cost),
      TASK_TEST(tenants_share_by_weight),
      TASK_TEST(concurrency_is_limited),
      TASK_TEST(a_full_queue_pushes_back),
      TASK_TEST(cancelling_and_timeouts_end_tasks_in_every_state),
      TASK_TEST(a_step_is_paused_and_cancelled_between_tiles),
      TASK_TEST(a_preempted_task_resumes_with_the_right_answer),
      TASK_TEST(an_urgent_task_takes_the_cores_of_other_devices),
      TASK_TEST(no_task_starves),
      TASK_TEST(requirements_are_refused_with_the_reason),
      TASK_TEST(faulty_requests_are_refused),
      TASK_TEST(a_forked_child_is_told_and_can_start_afresh),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
