// Tasks: on which devices they run, and how their inputs get there.
#include "task_fixture.h"

// The devices on which these tasks are placed, while none can start.
static void expect_placed(const char *ids, sy_buffer *input, const double *estimates,
                          double timeout) {
  sy_queue_hold(rig.queue, true);
  char found[16] = "";
  for (int i = 0; ids[i]; i++) {
    sy_task_options options = {.estimate_seconds = estimates[i], .timeout_seconds = timeout};
    found[i] = (char)('0' + sy_task_describe(submit_on(rig.twice, input, options)).device);
  }
  assert_string_equal(found, ids);
}

static const double ESTIMATES[] = {500, 100, 300, 100, 100, 200};

static void each_policy_has_its_way(void **state) {
  static const char *const ids[] = {[SY_PLACE_NEAR_INPUTS] = "222222",
                                    [SY_PLACE_LEAST_LOADED] = "201000",
                                    [SY_PLACE_ROUND_ROBIN] = "012012",
                                    [SY_PLACE_FEWEST_DEVICES] = "000000"};
  for (sy_placement placement = 0; placement <= SY_PLACE_FEWEST_DEVICES; placement++) {
    open_rig("host-3", (sy_queue_options){.placement = placement, .no_stealing = true});
    sy_buffer *input = counting_on(2);
    expect_placed(ids[placement], input, ESTIMATES, 0);
    sy_buffer_release(input);
    sy_queue_hold(rig.queue, false);
    for (int i = 0; i < rig.task_count; i++) {
      sy_task_report report = gives(rig.tasks[i], 2);
      assert_int_equal(report.device, ids[placement][i] - '0');
      assert_int_equal(report.copied_bytes, report.device == 2 ? 0 : 16);
    }
    close_rig(state);
  }
}

static void another_device_wakes_only_for_a_task_that_would_be_late(void **state) {
  (void)state;
  open_rig("host-3", (sy_queue_options){.placement = SY_PLACE_FEWEST_DEVICES});
  expect_placed("001011", rig.x, ESTIMATES, 750);
}

static int place_by_label(void *context, void *task_context, const sy_choice *choices, int count) {
  memcpy(context, choices, (size_t)count * sizeof *choices);
  return ((Job *)task_context)->label - '0';
}

static void a_callback_chooses(void **state) {
  (void)state;
  sy_choice seen[3];
  open_rig("host-3", (sy_queue_options){.place = place_by_label, .place_context = seen});
  assert_int_equal(sy_task_describe(submit_gated('2', WITH(.estimate_seconds = 7))).device, 2);
  assert_int_equal(
      gives(submit_mark('0', WITH(.avoided = (int[]){0}, .avoided_count = 1)), 2).device, 1);
  assert_true(seen[1].device == 2 && seen[1].tasks == 1 && seen[1].load_seconds == 7);
  fails(try_submit(WITH(.context = job('3'))), SY_FAILED_PRECONDITION, "placer returned 3");
  assert_true(seen[0].input_bytes == 16 && seen[1].input_bytes == 0);
}

static void idle_devices_take_waiting_work(void **state) {
  for (int steals = 0; steals < 2; steals++) {
    open_rig("host-2", (sy_queue_options){.no_stealing = !steals});
    submit_gated('a', WITH(0));
    sy_task *pinned = submit_mark('p', WITH(.is_pinned = true));
    sy_task *task = submit_mark('b', WITH(0));
    if (!steals) open_gate('a');
    assert_int_equal(gives(task, 2).device, steals);
    assert_int_equal(sy_queue_task_stats(rig.queue).steals, steals);
    open_gate('a');
    assert_int_equal(gives(pinned, 2).device, 0);
    close_rig(state);
  }
}

static void devices_are_preferred_and_avoided(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){0});
  sy_task_options options = {
      .preferred = (int[]){2}, .preferred_count = 1, .avoided = (int[]){0, 1}, .avoided_count = 2};
  assert_int_equal(gives(submit(rig.twice, options), 2).device, 2);
  assert_true(sy_device_modelled_clock(device(2)) > 0 && sy_device_modelled_clock(device(0)) == 0);
  ok(sy_device_set_state(device(2), SY_DEVICE_MAINTENANCE));
  assert_int_equal(gives(submit(rig.twice, options), 2).device, 3);
  options.is_pinned = true;
  fails(try_submit(options), SY_UNAVAILABLE, "device 2 is in maintenance");
  fails(try_submit(WITH(.avoided = (int[]){0, 1, 2, 3}, .avoided_count = 4)),
        SY_FAILED_PRECONDITION, "not avoided");
}

static void several_devices_can_be_kept_together(void **state) {
  static const struct {
    const char *name;
    bool has_two_on_a_chip;
  } slices[] = {{"v3-8", true}, {"v5e-8", false}};
  for (int i = 0; i < COUNT_OF(slices); i++) {
    open_rig(slices[i].name, (sy_queue_options){0});
    sy_executable *pair = compile_for(rig.client, PAIR);
    sy_task *task = submit(
        pair, WITH(.locality = SY_ON_ONE_HOST, .avoided = (int[]){1, 2}, .avoided_count = 2));
    sy_buffer *sums[2];
    ok(sy_task_wait(task, sums, 2));
    for (int j = 0; j < 2; j++) {
      assert_ptr_equal(sy_buffer_device(sums[j]), device(4 + j));
      assert_true(((const float *)sy_buffer_data(sums[j]))[3] == 8);
      sy_buffer_release(sums[j]);
    }
    sy_status status = sy_submit(rig.queue, pair, (sy_buffer *[]){rig.x, rig.x}, 2,
                                 &WITH(.locality = SY_ON_ONE_CHIP), NULL);
    if (slices[i].has_two_on_a_chip)
      ok(status);
    else
      fails(status, SY_FAILED_PRECONDITION, "2 devices on one chip");
    sy_executable_release(pair);
    close_rig(state);
  }
  open_rig("2xv5e-1", (sy_queue_options){0});
  sy_executable *pair = compile_for(rig.client, PAIR);
  fails(sy_submit(rig.queue, pair, (sy_buffer *[]){rig.x, rig.x}, 2,
                  &WITH(.locality = SY_ON_ONE_HOST), NULL),
        SY_FAILED_PRECONDITION, "on one host");
  sy_executable_release(pair);
}

static void a_wide_task_is_not_overtaken_for_ever(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_executable *pair = compile_for(rig.client, PAIR);
  submit_gated('a', WITH(0));
  submit(pair, WITH(.context = job('w')));
  assert_int_equal(state_of(submit_mark('b', WITH(0))), SY_TASK_WAITING);
  open_gate('a');
  expect_log("awb");
  sy_executable_release(pair);
}

static void inputs_are_prefetched_to_a_depth(void **state) {
  static const int depths[] = {-1, 1, 3};
  for (int i = 0; i < COUNT_OF(depths); i++) {
    open_rig("host-2", (sy_queue_options){.prefetch_depth = depths[i]});
    int depth = depths[i] < 0 ? 0 : depths[i];
    sy_queue_hold(rig.queue, true);
    for (int j = 0; j < 5; j++) submit(rig.twice, WITH(PINNED(1)));
    AWAIT(sy_queue_task_stats(rig.queue).prefetches == depth);
    assert_int_equal(sy_device_memory_stats(device(1)).allocation_count, depth);
    sy_queue_hold(rig.queue, false);
    for (int j = 0; j < 5; j++) {
      sy_task_report report = gives(rig.tasks[j], 2);
      assert_int_equal(report.copied_bytes, 16);
      if (j < depth || !depth) assert_int_equal(report.prefetched_bytes, depth ? 16 : 0);
    }
    close_rig(state);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TASK_TEST(each_policy_has_its_way),
      TASK_TEST(another_device_wakes_only_for_a_task_that_would_be_late),
      TASK_TEST(a_callback_chooses),
      TASK_TEST(idle_devices_take_waiting_work),
      TASK_TEST(devices_are_preferred_and_avoided),
      TASK_TEST(several_devices_can_be_kept_together),
      TASK_TEST(a_wide_task_is_not_overtaken_for_ever),
      TASK_TEST(inputs_are_prefetched_to_a_depth),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
