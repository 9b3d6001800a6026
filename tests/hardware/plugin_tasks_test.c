// Tasks over PJRT, with this library's own plugin as the device.
#include "../unit/task_fixture.h"

#include "systolic_cache.h"

#include <stdlib.h>
#include <sys/mman.h>

static int open_plugin(void **state) {
  (void)state;
  setenv("SYSTOLIC_DEVICE", "host-2", 1);
  open_rig("pjrt:" OWN_PLUGIN, (sy_queue_options){0});
  return 0;
}

static void tasks_move_and_pass_results(void **state) {
  (void)state;
  ok(sy_device_inject_fault(device(0), (sy_fault){.is_lasting = true}));
  sy_task *moved = submit(rig.twice, WITH(.recovery = SY_RECOVER_MOVE));
  sy_task *next = submit_on(rig.twice, NULL, WITH(.sources = &(sy_source){moved, 0}));
  assert_int_equal(gives(moved, 2).copied_bytes, 16);
  assert_int_equal(gives(next, 4).device, 1);
}

static void a_task_falls_back_with_its_handlers(void **state) {
  (void)state;
  ok(sy_host_set_online(rig.client, 0, false));
  sy_task *task = submit_mark('a', WITH(.recovery = SY_RECOVER_HOST));
  assert_int_equal(gives(task, 2).device, -1);
  expect_log("a");
  ok(sy_host_set_online(rig.client, 0, true));
  gives(submit_on(rig.twice, NULL, WITH(.sources = &(sy_source){task, 0})), 4);
}

static void a_fall_back_keeps_to_the_clients_cache(void **state) {
  (void)state;
  char directory[] = "/tmp/systolic-test-XXXXXX";
  assert_non_null(mkdtemp(directory));
  ok(sy_cache_configure(rig.client, &(sy_cache_options){.directory = "off"}));
  setenv("SYSTOLIC_CACHE", directory, 1);
  ok(sy_host_set_online(rig.client, 0, false));
  gives(submit(rig.twice, WITH(.recovery = SY_RECOVER_HOST)), 2);
  setenv("SYSTOLIC_CACHE", "off", 1);
  sy_cache_flush();
  assert_int_equal(rmdir(directory), 0); // It is empty.
}

static void a_cancelled_run_gives_no_results(void **state) {
  (void)state;
  fails(try_submit(WITH(.features = "preemption")), SY_FAILED_PRECONDITION, "preemption");
  sy_task *task = submit_gated('a', WITH(0));
  sy_task_cancel(task);
  open_gate('a');
  fails(outcome(task), SY_CANCELLED, "");
}

static void a_full_device_takes_idle_executables(void **state) {
  (void)state;
  setenv("SYSTOLIC_DEVICE", "v5e-1", 1);
  open_rig("pjrt:" OWN_PLUGIN, (sy_queue_options){0});
  sy_executable_release(compile_for(rig.client, DOUBLING("idle", "")));
  const int64_t size = INT64_C(17) << 30; // More than its HBM. No page of it is touched.
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert_ptr_not_equal(data, MAP_FAILED);
  sy_buffer *buffer;
  fails(sy_buffer_create(device(0), (sy_shape){SY_U8, 1, &size}, data, &buffer),
        SY_RESOURCE_EXHAUSTED, "");
  munmap(data, size);
  assert_int_equal(sy_client_cache_stats(rig.client).evictions, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(tasks_move_and_pass_results, open_plugin, close_rig),
      cmocka_unit_test_setup_teardown(a_task_falls_back_with_its_handlers, open_plugin, close_rig),
      cmocka_unit_test_setup_teardown(a_fall_back_keeps_to_the_clients_cache, open_plugin,
                                      close_rig),
      cmocka_unit_test_setup_teardown(a_cancelled_run_gives_no_results, open_plugin, close_rig),
      TASK_TEST(a_full_device_takes_idle_executables),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
