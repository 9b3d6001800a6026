// The health of devices, hosts and links, and what tasks do about a failure.
#include "task_fixture.h"

#include "systolic_memory.h"

static sy_status execute(sy_executable *executable, sy_buffer *const *inputs, int count) {
  sy_buffer *results[2] = {0};
  sy_status status = sy_execute(executable, inputs, count, NULL, results, count);
  for (int i = 0; i < count; i++) sy_buffer_release(results[i]);
  return status;
}

static sy_device_state state_at(int id) { return sy_device_describe_health(device(id)).state; }

static void devices_have_four_states(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_task *running = submit_gated('a', WITH(0));
  assert_true(state_at(0) == SY_DEVICE_BUSY && state_at(1) == SY_DEVICE_AVAILABLE);
  ok(sy_device_set_state(device(0), SY_DEVICE_MAINTENANCE));
  fails(execute(rig.twice, &rig.x, 1), SY_UNAVAILABLE, "device 0 is in maintenance");
  sy_device_reset(device(0));
  assert_int_equal(state_at(0), SY_DEVICE_MAINTENANCE);
  open_gate('a');
  gives(running, 2);
  assert_true(sy_device_describe_health(device(0)).busy_seconds > 0);
  assert_true(sy_device_describe_health(device(1)).busy_seconds == 0);

  running = submit(rig.endless, WITH(0));
  ok(sy_device_set_state(device(1), SY_DEVICE_FAILED));
  fails(outcome(running), SY_UNAVAILABLE, "device 1 failed while it ran endless");
  fails(try_submit(WITH(0)), SY_UNAVAILABLE, "no working device");
  sy_device_reset(device(1));
  assert_int_equal(gives(submit(rig.twice, WITH(0)), 2).device, 1);
  sy_device_health health = sy_device_describe_health(device(1));
  assert_true(health.failures == 1 && health.resets == 1);
  fails(sy_device_set_state(device(0), SY_DEVICE_BUSY), SY_INVALID_ARGUMENT, "not to 1");
}

static void faults_come_on_demand_and_are_counted(void **state) {
  (void)state;
  open_rig("v5e-1", (sy_queue_options){0});
  ok(sy_device_inject_fault(device(0), (sy_fault){.after = 1, .count = 2, .code = SY_DATA_LOSS}));
  ok(execute(rig.twice, &rig.x, 1));
  fails(execute(rig.twice, &rig.x, 1), SY_DATA_LOSS, "injected");
  fails(outcome(submit(rig.twice, WITH(0))), SY_DATA_LOSS, "injected");
  ok(execute(rig.twice, &rig.x, 1));
  ok(sy_device_inject_fault(device(0), (sy_fault){.is_lasting = true}));
  for (int i = 0; i < 3; i++) fails(execute(rig.twice, &rig.x, 1), SY_UNAVAILABLE, "has failed");
  assert_int_equal(sy_client_error_count(rig.client, SY_DATA_LOSS), 2);
  assert_int_equal(sy_client_error_count(rig.client, SY_UNAVAILABLE), 3);
  assert_int_equal(sy_client_task_stats(rig.client).finished[SY_DATA_LOSS], 1);
}

static void waiting_tasks_leave_a_host_that_goes_offline(void **state) {
  (void)state;
  open_rig("v5e-16", (sy_queue_options){.no_stealing = true});
  assert_int_equal(sy_client_host_count(rig.client), 2);
  sy_queue_hold(rig.queue, true);
  sy_task *free_to_go = submit(rig.twice, WITH(0)), *pinned = submit(rig.twice, WITH(PINNED(7)));
  ok(sy_host_set_online(rig.client, 0, false));
  assert_true(!sy_host_is_online(rig.client, 0) && state_at(7) == SY_DEVICE_FAILED);
  sy_queue_hold(rig.queue, false);
  assert_int_equal(gives(free_to_go, 2).device, 8);
  fails(outcome(pinned), SY_UNAVAILABLE, "host 0, which is offline");
  ok(sy_host_set_online(rig.client, 0, true));
  ok(execute(rig.twice, &rig.x, 1));
}

static double modelled_run(sy_executable *pair, sy_buffer *const *inputs) {
  double before = sy_device_modelled_clock(device(0));
  ok(execute(pair, inputs, 2));
  return sy_device_modelled_clock(device(0)) - before;
}

static void links_slow_the_modelled_clock(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){0});
  sy_executable *pair = compile_for(rig.client, PAIR);
  sy_buffer *inputs[] = {rig.x, counting_on(1)};
  sy_link link;
  ok(sy_link_describe(rig.client, 0, &link));
  assert_true(link.devices[0] == 0 && link.devices[1] == 1 && link.state == SY_LINK_UP);
  double up = modelled_run(pair, inputs);
  ok(sy_link_set_state(rig.client, 0, SY_LINK_DEGRADED, 0.5));
  double degraded = modelled_run(pair, inputs);
  ok(sy_link_set_state(rig.client, 0, SY_LINK_DOWN, 0));
  assert_true(up < degraded && degraded < modelled_run(pair, inputs));
  for (int i = 1; i < sy_client_link_count(rig.client); i++)
    ok(sy_link_set_state(rig.client, i, SY_LINK_DOWN, 0));
  fails(execute(pair, inputs, 2), SY_UNAVAILABLE, "cut device 0 off");
  fails(sy_link_set_state(rig.client, 0, SY_LINK_DEGRADED, 1), SY_INVALID_ARGUMENT, "between");
  fails(sy_link_describe(rig.client, 4, &link), SY_INVALID_ARGUMENT, "no link 4");
  sy_buffer_release(inputs[1]);
  sy_executable_release(pair);
}

static void a_retry_is_made_a_set_number_of_times(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){0});
  sy_task_options options = {.recovery = SY_RECOVER_RETRY, .retries = 2};
  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 5}));
  fails(outcome(submit(rig.twice, options)), SY_UNAVAILABLE, "after 3 attempts");
  sy_task_report report = gives(submit(rig.twice, options), 2);
  assert_true(report.attempts == 3 && report.device == 0);
  sy_task_stats stats = sy_queue_task_stats(rig.queue);
  assert_true(stats.recoveries[SY_RECOVER_RETRY] == 4 && stats.recovered == 1);

  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 1, .code = SY_INVALID_ARGUMENT}));
  fails(outcome(submit(rig.twice, options)), SY_INVALID_ARGUMENT, "injected");
  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 2}));
  options.retry_delay_seconds = NEVER;
  sy_task *resting = submit(rig.twice, options);
  AWAIT(state_of(resting) == SY_TASK_BLOCKED);
  options.retry_delay_seconds = 0.001;
  assert_int_equal(gives(submit(rig.twice, options), 2).attempts, 2);
}

static void a_task_moves_resets_or_falls_back(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){0});
  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 1}));
  assert_int_equal(gives(submit(rig.twice, WITH(.recovery = SY_RECOVER_MOVE)), 2).device, 1);
  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 1}));
  fails(outcome(submit(rig.twice, WITH(.recovery = SY_RECOVER_MOVE, PINNED(0)))), SY_UNAVAILABLE,
        "no other device");

  ok(sy_device_inject_fault(device(0), (sy_fault){.is_lasting = true}));
  assert_int_equal(gives(submit(rig.twice, WITH(.recovery = SY_RECOVER_RESET)), 2).device, 0);
  assert_int_equal(sy_device_describe_health(device(0)).resets, 1);

  // The device has no room for the result, and the host has.
  size_t used = sy_device_memory_stats(device(0)).bytes_in_use;
  ok(sy_device_set_allocator(device(0), &(sy_allocator_options){used}));
  fails(outcome(submit(rig.twice, WITH(0))), SY_RESOURCE_EXHAUSTED, "");
  assert_int_equal(gives(submit(rig.twice, WITH(.recovery = SY_RECOVER_HOST)), 2).device, -1);

  sy_client *host;
  ok(sy_client_create("host", &host));
  sy_executable *fallback = compile_for(host, MARK);
  ok(sy_host_set_online(rig.client, 0, false));
  gives(submit(rig.twice,
               WITH(.recovery = SY_RECOVER_HOST, .fallback = fallback, .context = job('f'))),
        2);
  expect_log("f");
  sy_executable_release(fallback);
  sy_client_release(host);
}

static void a_retry_repeats_no_side_effect(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_task *task = submit_gated('a', WITH(.recovery = SY_RECOVER_MOVE));
  ok(sy_device_set_state(device(0), SY_DEVICE_FAILED));
  open_gate('a');
  fails(outcome(task), SY_UNAVAILABLE, "it has called the host");
  sy_device_reset(device(0));
  // This one fails before its call.
  ok(sy_device_inject_fault(device(0), (sy_fault){.count = 1}));
  gives(submit_mark('b', WITH(.recovery = SY_RECOVER_MOVE)), 2);
  expect_log("ab");
}

// Its first attempt fails after it has doubled x in place.
static const char DOUBLE_THEN_MARK[] =
    "HloModule late, input_output_alias={ {}: (0, {}, may-alias) }\n"
    "ENTRY main { x = f32[4] parameter(0)\n ROOT y = f32[4] add(x, x)\n"
    " c = () custom-call(y), custom_call_has_side_effect=true, custom_call_target=\"m\" }";

static void a_retry_reads_no_donated_input(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_executable *late = compile_for(rig.client, DOUBLE_THEN_MARK);
  job('a')->failure = SY_UNAVAILABLE;
  sy_buffer *input = counting_on(0), *result;
  const void *memory = sy_buffer_data(input);
  sy_queue_hold(rig.queue, true);
  sy_task *task = submit_on(late, input,
                            WITH(.donate = (bool[]){true}, .context = job('a'),
                                 .recovery = SY_RECOVER_RETRY, .repeats_calls = true));
  expect_log("aa");
  gives(task, 2);
  ok(sy_task_wait(task, &result, 1));
  assert_ptr_equal(sy_buffer_data(result), memory); // The last attempt did take it over.
  sy_buffer_release(result);
  sy_executable_release(late);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TASK_TEST(devices_have_four_states),
      TASK_TEST(faults_come_on_demand_and_are_counted),
      TASK_TEST(waiting_tasks_leave_a_host_that_goes_offline),
      TASK_TEST(links_slow_the_modelled_clock),
      TASK_TEST(a_retry_is_made_a_set_number_of_times),
      TASK_TEST(a_task_moves_resets_or_falls_back),
      TASK_TEST(a_retry_repeats_no_side_effect),
      TASK_TEST(a_retry_reads_no_donated_input),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
