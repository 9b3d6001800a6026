// Where the parts of the runtime meet: tasks, memory, caches, the builder and health.
#include "task_fixture.h"

#include "systolic_builder.h"
#include "systolic_cache.h"
#include "systolic_memory.h"

#include <stdlib.h>

enum { SIDE = 256, LARGE = SIDE * SIDE }; // Elements of an array whose copies may share memory.

static sy_executable *finish(sy_builder *b, sy_value *result, sy_compile_options options) {
  sy_program *program;
  sy_executable *executable;
  ok(sy_builder_finish(b, SY_VALUES(result), &program));
  ok(sy_compile(rig.client, program, &options, &executable));
  sy_program_release(program);
  return executable;
}

// x + x on a square, in the memory of x.
static sy_executable *large_doubling(sy_compile_options options) {
  sy_builder *b = sy_builder_create("large");
  sy_value *x = sy_parameter(b, "x", SY_SHAPE(SY_F32, SIDE, SIDE));
  sy_alias(b, x, 0);
  return finish(b, sy_add(b, x, x), options);
}

static float *counting(void) {
  static float values[LARGE];
  for (int i = 0; i < LARGE; i++) values[i] = (float)i;
  return values;
}

static void expect_multiple(sy_buffer *buffer, float factor) {
  static float values[LARGE];
  ok(sy_buffer_read(buffer, values, sizeof values));
  for (int i = 0; i < LARGE; i++) assert_true(values[i] == factor * (float)i);
}

static void expect_doubled(sy_task *task) {
  sy_buffer *result;
  ok(sy_task_wait(task, &result, 1));
  expect_multiple(result, 2);
  sy_buffer_release(result);
}

static sy_task *start_endless(sy_task_options options) {
  sy_task *task = submit(rig.endless, options);
  AWAIT(sy_device_describe_health(device(0)).state == SY_DEVICE_BUSY);
  return task;
}

static void any_layout_and_space_survives_any_recovery(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){.no_stealing = true});
  sy_executable *doubling = large_doubling((sy_compile_options){0});
  const sy_layout layouts[] = {{0}, sy_layout_column_major(), {.tiles = {{8, 128}, {2, 1}}}};
  const sy_memory_space spaces[] = {SY_MEMORY_DEVICE, SY_MEMORY_HOST, SY_MEMORY_VMEM};
  for (int layout = 0; layout < COUNT_OF(layouts); layout++)
    for (int space = 0; space < COUNT_OF(spaces); space++)
      for (sy_recovery recovery = SY_RECOVER_RETRY; recovery <= SY_RECOVER_HOST; recovery++) {
        sy_device *memory;
        sy_buffer *input;
        ok(sy_device_memory(device(0), spaces[space], &memory));
        ok(sy_buffer_create_as(memory, SY_SHAPE(SY_F32, SIDE, SIDE), counting(),
                               &(sy_buffer_options){layouts[layout]}, &input));
        ok(sy_device_inject_fault(device(0), (sy_fault){.count = 1}));
        sy_task *task =
            submit_on(doubling, input, WITH(.donate = (bool[]){true}, .recovery = recovery));
        expect_doubled(task);
        assert_int_equal(sy_task_describe(task).attempts, 2);
      }
  sy_executable_release(doubling);
}

static void a_stopped_attempt_is_counted_by_its_cause(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  // The timeout must find it running.
  for (double seconds = 0.02; !sy_client_error_count(rig.client, SY_DEADLINE_EXCEEDED);
       seconds *= 2) {
    assert_true(seconds < 5);
    fails(outcome(submit(rig.endless, WITH(.timeout_seconds = seconds))), SY_DEADLINE_EXCEEDED, "");
  }
  sy_task *task = start_endless(WITH(0));
  ok(sy_device_set_state(device(0), SY_DEVICE_FAILED));
  fails(outcome(task), SY_UNAVAILABLE, "device 0 failed");
  assert_int_equal(sy_client_error_count(rig.client, SY_UNAVAILABLE), 1);
  assert_int_equal(sy_client_error_count(rig.client, SY_CANCELLED), 0);
}

static void a_lasting_fault_gives_a_task_its_code(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  ok(sy_device_inject_fault(device(0), (sy_fault){.code = SY_DATA_LOSS, .is_lasting = true}));
  fails(outcome(submit(rig.twice, WITH(0))), SY_DATA_LOSS, "device 0");
}

static void a_stopped_task_reports_its_memory(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_task *task = start_endless(WITH(0));
  sy_task_cancel(task);
  fails(outcome(task), SY_CANCELLED, "cancelled");
  assert_true(sy_task_describe(task).peak_bytes >= 2 * sizeof(float[4]));
}

static void tasks_go_round_a_device_that_is_too_small(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){.placement = SY_PLACE_ROUND_ROBIN});
  sy_executable *doubling = large_doubling((sy_compile_options){0});
  sy_buffer *input;
  ok(sy_buffer_create(device(0), SY_SHAPE(SY_F32, SIDE, SIDE), counting(), &input));
  ok(sy_device_set_allocator(device(1), &(sy_allocator_options){.bytes_limit = LARGE}));
  for (int i = 0; i < 8; i++) submit_on(doubling, input, WITH(0));
  for (int i = 0; i < 8; i++) expect_doubled(rig.tasks[i]);
  fails(outcome(submit_on(doubling, input, WITH(PINNED(1)))), SY_RESOURCE_EXHAUSTED, "input 0");
  assert_int_equal(sy_client_error_count(rig.client, SY_RESOURCE_EXHAUSTED), 1);
  sy_buffer_release(input);
  sy_executable_release(doubling);
}

static void a_copy_outlives_memory_that_was_lent_without_a_callback(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  float *values = counting();
  sy_buffer *lent, *copy;
  ok(sy_buffer_borrow(device(0), SY_SHAPE(SY_F32, LARGE), values, NULL, NULL, &lent));
  ok(sy_buffer_copy(lent, device(1), &copy));
  sy_buffer_release(lent);
  memset(values, 0, LARGE * sizeof *values);
  expect_multiple(copy, 1);
  sy_buffer_release(copy);
}

// Through a file, which records fp8 as opaque bytes.
static sy_tensors *reload(sy_shape shape, sy_device *home) {
  char path[] = "/tmp/systolic-test-XXXXXX";
  sy_buffer *zeros;
  sy_tensors *tensors;
  close(mkstemp(path));
  ok(sy_buffer_create(device(0), shape, NULL, &zeros));
  ok(sy_buffer_save(zeros, path));
  ok(sy_tensors_load(home, path, &tensors));
  unlink(path);
  sy_buffer_release(zeros);
  return tensors;
}

static void arrays_of_a_file_can_be_pinned(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_device *pinned;
  ok(sy_device_memory(device(0), SY_MEMORY_PINNED, &pinned));
  sy_tensors *tensors = reload(SY_SHAPE(SY_F32, 4), pinned);
  assert_int_equal(sy_device_memory_stats(pinned).bytes_in_use, sizeof(float[4]));
  sy_tensors_release(tensors);
}

static void opaque_arrays_of_a_file_can_be_rearranged_and_sharded(void **state) {
  (void)state;
  open_rig("host-2", (sy_queue_options){0});
  sy_builder *b = sy_builder_create("sharded");
  sy_builder_mesh(b, "rows=2");
  sy_value *x = sy_shard(b, sy_parameter(b, "x", SY_SHAPE(SY_F8E4M3FN, 4, 2)), "rows,_");
  sy_executable *widening = finish(b, sy_convert(b, x, SY_F32), (sy_compile_options){0});
  sy_tensors *tensors = reload(SY_SHAPE(SY_F8E4M3FN, 4, 2), device(0));
  sy_buffer *columns, *result;
  ok(sy_buffer_copy_as(sy_tensors_buffer(tensors, 0), device(0),
                       &(sy_buffer_options){sy_layout_column_major()}, &columns));
  ok(sy_execute_whole(widening, &columns, 1, &result, 1));
  sy_buffer_release(result);
  sy_buffer_release(columns);
  sy_tensors_release(tensors);
  sy_executable_release(widening);
}

static sy_executable *save_and_load(sy_executable *executable, sy_compile_options options) {
  char path[] = "/tmp/systolic-test-XXXXXX";
  sy_executable *loaded;
  close(mkstemp(path));
  ok(sy_executable_save(executable, path));
  ok(sy_compile_file(rig.client, path, &options, &loaded));
  unlink(path);
  return loaded;
}

static void saving_an_uncached_executable_caches_nothing(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  sy_cache_clear(rig.client);
  sy_executable *doubling = large_doubling((sy_compile_options){.uncached = true});
  sy_executable_release(save_and_load(doubling, (sy_compile_options){.uncached = true}));
  sy_executable_release(doubling);
  assert_int_equal(sy_client_cache_stats(rig.client).entries, 0);
}

static void a_file_that_was_sharded_automatically_keeps_its_devices(void **state) {
  (void)state;
  open_rig("v5e-4", (sy_queue_options){0});
  sy_executable *saved = large_doubling(
      (sy_compile_options){.auto_shard = true, .devices = (int[]){0, 1}, .device_count = 2});
  sy_executable *loaded = save_and_load(saved, (sy_compile_options){0});
  assert_int_equal(sy_executable_signature(loaded)->device_count, 2);
  sy_executable_release(saved);
  sy_executable_release(loaded);
}

static sy_status count_call(void *state, void *context, const sy_call *call, void *const *data) {
  (void)context;
  ++*(int *)state;
  memcpy(data[1], data[0], sy_shape_bytes(call->shapes[0]));
  return NULL;
}

static sy_status bind_count(void *calls, const sy_call *call, sy_handler *out_handler) {
  (void)call;
  *out_handler = (sy_handler){count_call, calls};
  return NULL;
}

static void a_side_effect_happens_once_on_a_mesh(void **state) {
  (void)state;
  open_rig("host-4", (sy_queue_options){0});
  int calls = 0;
  sy_builder *b = sy_builder_create("effect");
  sy_builder_mesh(b, "rows=4");
  sy_value *x = sy_shard(b, sy_parameter(b, "x", SY_SHAPE(SY_F32, SIDE, SIDE)), "rows,_");
  sy_custom_op op = {"count", count_call, &calls, .has_side_effects = true};
  sy_value *y = sy_item(sy_custom(b, &op, SY_VALUES(x), SY_SHAPES(sy_value_shape(x))), 0);
  sy_executable *doubling =
      finish(b, sy_shard(b, sy_add(b, x, y), "rows,_"), (sy_compile_options){0});
  sy_buffer *input, *result;
  ok(sy_buffer_create(device(0), SY_SHAPE(SY_F32, SIDE, SIDE), counting(), &input));
  ok(sy_execute_whole(doubling, &input, 1, &result, 1));
  expect_multiple(result, 2);
  assert_int_equal(calls, 1);
  // And so it does in a file, which holds the program as text.
  sy_executable *loaded =
      save_and_load(doubling, (sy_compile_options){.bind = bind_count, .bind_context = &calls});
  sy_buffer_release(result);
  ok(sy_execute_whole(loaded, &input, 1, &result, 1));
  assert_int_equal(calls, 2);
  sy_executable_release(loaded);
  sy_buffer_release(input);
  sy_buffer_release(result);
  sy_executable_release(doubling);
}

// The optimiser drops the operation.
static sy_executable *with_unused_operation(int *calls) {
  sy_builder *b = sy_builder_create("unused");
  sy_value *x = sy_parameter(b, "x", SY_SHAPE(SY_F32, 4));
  sy_custom(b, &(sy_custom_op){"count", count_call, calls}, SY_VALUES(x),
            SY_SHAPES(sy_value_shape(x)));
  return finish(b, x, (sy_compile_options){0});
}

static void a_cached_executable_gives_each_caller_its_own_program(void **state) {
  (void)state;
  open_rig("host", (sy_queue_options){0});
  int first_calls = 0, second_calls = 0;
  sy_executable_release(with_unused_operation(&first_calls));
  sy_executable *second = with_unused_operation(&second_calls), *plain;
  sy_program *program;
  ok(sy_executable_program(second, &program));
  ok(sy_compile(rig.client, program, &(sy_compile_options){.unoptimized = true}, &plain));
  gives(submit(plain, WITH(0)), 1);
  assert_int_equal(first_calls, 0);
  sy_program_release(program);
  sy_executable_release(plain);
  sy_executable_release(second);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TASK_TEST(any_layout_and_space_survives_any_recovery),
      TASK_TEST(a_stopped_attempt_is_counted_by_its_cause),
      TASK_TEST(a_lasting_fault_gives_a_task_its_code),
      TASK_TEST(a_stopped_task_reports_its_memory),
      TASK_TEST(tasks_go_round_a_device_that_is_too_small),
      TASK_TEST(a_copy_outlives_memory_that_was_lent_without_a_callback),
      TASK_TEST(arrays_of_a_file_can_be_pinned),
      TASK_TEST(opaque_arrays_of_a_file_can_be_rearranged_and_sharded),
      TASK_TEST(saving_an_uncached_executable_caches_nothing),
      TASK_TEST(a_file_that_was_sharded_automatically_keeps_its_devices),
      TASK_TEST(a_side_effect_happens_once_on_a_mesh),
      TASK_TEST(a_cached_executable_gives_each_caller_its_own_program),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
