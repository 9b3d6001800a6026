// A virtual slice's modelled clocks.
#include "systolic_estimate.h"
#include "tpu/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const RunTime ALONE = {2}, TOGETHER = {2, .link_seconds = 1};

static double charge(Clocks *clocks, RunTime time, Ints devices) {
  double seconds;
  assert_null(clocks_charge(clocks, time, devices, &seconds));
  return seconds;
}

static void collectives_wait_for_the_last_device(void **state) {
  (void)state;
  Arena arena = {0};
  Clocks *clocks = clocks_new(&arena, slice_from_name(&arena, "v5e-4"));
  charge(clocks, ALONE, INTS(0));
  charge(clocks, ALONE, INTS(0, 1));
  assert_true(clocks_read(clocks, 0) == 4 && clocks_read(clocks, 1) == 2);
  charge(clocks, TOGETHER, INTS(0, 1, 2));
  assert_true(clocks_read(clocks, 2) == 6 && clocks_read(clocks, 3) == 0);
  clocks_finish(clocks);
  arena_release(&arena);
}

static void runs_move_the_clock_by_their_estimate(void **state) {
  (void)state;
  static const char text[] = "ENTRY e {\n ROOT i = s32[512,512] iota(), iota_dimension=0\n}";
  sy_client *client;
  sy_program *program;
  sy_executable *executable;
  sy_report *report;
  assert_null(sy_client_create("v5e-4", &client));
  assert_null(sy_program_parse(text, strlen(text), NULL, NULL, &program));
  assert_null(sy_compile(client, program, NULL, &executable));
  assert_null(sy_estimate(program, "v5e-4", &report));
  for (int i = 0; i < 2; i++) {
    sy_buffer *result;
    assert_null(sy_execute(executable, NULL, 0, NULL, &result, 1));
    sy_buffer_release(result);
  }
  assert_true(report->seconds > 0);
  assert_true(sy_executable_cost(executable)->modelled_seconds == report->seconds);
  assert_true(sy_device_modelled_clock(sy_client_device(client, 0)) == 2 * report->seconds);
  assert_true(sy_device_modelled_clock(sy_client_device(client, 1)) == 0);
  sy_report_release(report);
  sy_executable_release(executable);
  sy_program_release(program);
  sy_client_release(client);
}

// The links of a 2x2 mesh are 0-1, 2-3, 0-2 and 1-3.
static void faulty_links_slow_collectives(void **state) {
  (void)state;
  Arena arena = {0};
  Clocks *clocks = clocks_new(&arena, slice_from_name(&arena, "v5e-4"));
  Ints all = INTS(0, 1, 2, 3);
  clocks_set_link(clocks, 0, 0.5);
  assert_true(charge(clocks, TOGETHER, all) == 3);
  assert_true(charge(clocks, TOGETHER, INTS(2, 3)) == 2 && charge(clocks, ALONE, all) == 2);
  clocks_set_link(clocks, 0, 0);
  assert_float_equal(charge(clocks, TOGETHER, all), 4, 1e-6);
  clocks_set_link(clocks, 2, 0);
  sy_status status = clocks_charge(clocks, TOGETHER, all, NULL);
  assert_int_equal(sy_status_code(status), SY_UNAVAILABLE);
  sy_status_free(status);
  clocks_set_link(clocks, 0, 1);
  clocks_set_link(clocks, 2, 1);
  assert_true(charge(clocks, TOGETHER, all) == 2);
  clocks_finish(clocks);
  arena_release(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(collectives_wait_for_the_last_device),
      cmocka_unit_test(runs_move_the_clock_by_their_estimate),
      cmocka_unit_test(faulty_links_slow_collectives),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
