// The C API on a PJRT plugin with four to eight devices: our own, or the one that the argument
// names.
#include "systolic_builder.h"
#include "systolic_hardware.h"
#include "systolic_tasks.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define OK(expression) expect_success(expression, __LINE__)

static const char *device_name = "pjrt:" OWN_PLUGIN "?device=host-4";
static sy_client *client;
static const sy_shape FOUR = {SY_F32, 1, (const int64_t[]){4}};
static const float ONE_TO_FOUR[] = {1, 2, 3, 4};

static void expect_success(sy_status status, int line) {
  if (status) fail_msg("line %d: %s", line, sy_status_message(status));
}

static void expect_failure(sy_status status, const char *words) {
  assert_non_null(status);
  if (!strstr(sy_status_message(status), words)) fail_msg("%s", sy_status_message(status));
  sy_status_free(status);
}

static sy_status compile_text(const char *text, sy_binder *bind, sy_executable **out_executable) {
  sy_program *program;
  OK(sy_program_parse(text, strlen(text), "test", NULL, &program));
  sy_status status =
      sy_compile(client, program, &(sy_compile_options){.bind = bind}, out_executable);
  sy_program_release(program);
  return status;
}

static sy_executable *compile(const char *text, sy_binder *bind) {
  sy_executable *executable;
  OK(compile_text(text, bind, &executable));
  return executable;
}

static sy_buffer *one_to_four(sy_device *device) {
  sy_buffer *buffer;
  OK(sy_buffer_create(device, FOUR, ONE_TO_FOUR, &buffer));
  return buffer;
}

static sy_device *first_device(void) { return sy_client_device(client, 0); }

// Releases the buffer.
static void expect_floats(sy_buffer *buffer, const float *expected) {
  float found[4];
  OK(sy_buffer_read(buffer, found, sizeof found));
  assert_memory_equal(found, expected, sizeof found);
  assert_memory_equal(sy_buffer_data(buffer), expected, sizeof found);
  sy_buffer_release(buffer);
}

static void arrays_go_there_and_back(void **state) {
  (void)state;
  assert_non_null(sy_client_plugin(client));
  sy_buffer *x = one_to_four(first_device()), *made;
  sy_device *targets[] = {first_device(), sy_client_device(client, 3),
                          sy_device_host_memory(first_device())};
  for (int i = 0; i < 3; i++) {
    OK(sy_buffer_copy(x, targets[i], &made));
    assert_ptr_equal(sy_buffer_device(made), targets[i]);
    expect_floats(made, ONE_TO_FOUR);
  }
  float reversed[4];
  OK(sy_buffer_read_strided(x, reversed + 3, (int64_t[]){-4}));
  OK(sy_buffer_create_strided(first_device(), FOUR, reversed + 3, (int64_t[]){-4}, &made));
  assert_true(reversed[0] == 4);
  expect_floats(made, ONE_TO_FOUR);
  OK(sy_buffer_create(first_device(), FOUR, NULL, &made));
  expect_floats(made, (float[4]){0});
  sy_buffer_release(x);
}

static void count_release(void *count) { atomic_fetch_add((atomic_int *)count, 1); }

static void borrowed_memory_is_given_back_once(void **state) {
  (void)state;
  atomic_int releases = 0;
  sy_buffer *buffer;
  OK(sy_buffer_borrow(first_device(), FOUR, ONE_TO_FOUR, count_release, &releases, &buffer));
  expect_floats(buffer, ONE_TO_FOUR);
  assert_int_equal(releases, 1);
}

static const char ACCUMULATE[] =
    "func.func @main(%x: tensor<4xf32> {jax.buffer_donor = true}, %y: tensor<4xf32>)"
    "    -> tensor<4xf32> {\n"
    "  %0 = stablehlo.add %x, %y : tensor<4xf32>\n"
    "  return %0 : tensor<4xf32>\n"
    "}";

static void only_what_is_given_away_is_overwritten(void **state) {
  (void)state;
  const float doubled[] = {2, 4, 6, 8};
  sy_executable *add = compile(ACCUMULATE, NULL);
  assert_int_equal(sy_executable_signature(add)->parameters[0].alias, 0);
  assert_int_equal(sy_executable_cost(add)->aliased_bytes, sizeof doubled);
  sy_execute_options donating = {.donate = (bool[]){true, false}};
  sy_buffer *x = one_to_four(first_device()), *y = one_to_four(first_device()), *sum;
  OK(sy_execute(add, (sy_buffer *[]){x, y}, 2, NULL, &sum, 1));
  expect_floats(sum, doubled);
  OK(sy_execute(add, (sy_buffer *[]){sy_buffer_retain(x), y}, 2, &donating, &sum, 1));
  expect_floats(sum, doubled);
  expect_floats(sy_buffer_retain(x), ONE_TO_FOUR);
  OK(sy_execute(add, (sy_buffer *[]){x, x}, 2, &donating, &sum, 1));
  OK(sy_execute(add, (sy_buffer *[]){sum, y}, 2, &donating, &sum, 1));
  expect_floats(sum, (float[]){3, 6, 9, 12});
  sy_buffer_release(y);

  sy_buffer *on_host = one_to_four(sy_device_host_memory(first_device()));
  OK(sy_execute(add, (sy_buffer *[]){on_host, on_host}, 2, NULL, &sum, 1));
  expect_floats(sum, doubled);
  expect_floats(on_host, ONE_TO_FOUR);
  sy_executable_release(add);
}

static void single_operations_keep_nan(void **state) {
  (void)state;
  sy_buffer *x[2] = {one_to_four(first_device())}, *result;
  OK(sy_buffer_create(first_device(), FOUR, (float[]){NAN, 0, 5, 0}, &x[1]));
  for (int i = 0; i < 2; i++) {
    OK(sy_run_operation(&(sy_operation){SY_OP_MAXIMUM}, (sy_buffer *[]){x[i], x[!i]}, 2, &result));
    const float *found = sy_buffer_data(result);
    assert_true(isnan(found[0]) && found[1] == 2 && found[2] == 5);
    sy_buffer_release(result);
  }
  for (int i = 0; i < 2; i++) sy_buffer_release(x[i]);
}

static void tasks_spread_over_the_devices_and_survive_one(void **state) {
  (void)state;
  enum { TASK_COUNT = 8 };
  sy_executable *add = compile(ACCUMULATE, NULL);
  sy_buffer *x = one_to_four(first_device()), *sum;
  sy_queue *queue;
  OK(sy_queue_create(
      client, &(sy_queue_options){.placement = SY_PLACE_ROUND_ROBIN, .no_stealing = true}, &queue));
  OK(sy_device_set_state(sy_client_device(client, 2), SY_DEVICE_MAINTENANCE));
  sy_task *tasks[TASK_COUNT];
  for (int i = 0; i < TASK_COUNT; i++)
    OK(sy_submit(queue, add, (sy_buffer *[]){x, x}, 2, NULL, &tasks[i]));
  unsigned used = 0;
  for (int i = 0; i < TASK_COUNT; i++) {
    OK(sy_task_wait(tasks[i], &sum, 1));
    used |= 1U << sy_device_describe(sy_buffer_device(sum))->id;
    expect_floats(sum, (float[]){2, 4, 6, 8});
    sy_task_release(tasks[i]);
  }
  assert_int_equal(used, ((1U << sy_client_device_count(client)) - 1) & ~(1U << 2));
  OK(sy_device_set_state(sy_client_device(client, 2), SY_DEVICE_AVAILABLE));
  sy_queue_release(queue);
  expect_floats(x, ONE_TO_FOUR);
  sy_executable_release(add);
}

static void sharded_programs_run_on_the_devices_asked_for(void **state) {
  (void)state;
  static const char text[] =
      "module attributes {mhlo.num_partitions = 2 : i32} {\n"
      "func.func @main(%x: tensor<4xf32> {mhlo.sharding = \"{devices=[2]0,1}\"})"
      "    -> (tensor<4xf32> {mhlo.sharding = \"{devices=[2]0,1}\"}) {\n"
      "  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xf32>\n"
      "  return %0 : tensor<4xf32>\n"
      "}}";
  sy_program *program;
  sy_executable *reverse;
  OK(sy_program_parse(text, strlen(text), "test", NULL, &program));
  OK(sy_compile(client, program, &(sy_compile_options){.devices = (int[]){3, 1}, 2}, &reverse));
  sy_buffer *whole = one_to_four(first_device()), *shards[2], *joined;
  for (int i = 0; i < 2; i++) OK(sy_shard_input(reverse, 0, i, whole, &shards[i]));
  OK(sy_execute(reverse, shards, 2, &(sy_execute_options){.donate = (bool[]){true, true}}, shards,
                2));
  assert_int_equal(sy_device_describe(sy_buffer_device(shards[0]))->id, 3);
  OK(sy_join_result(reverse, 0, 0, shards, &joined));
  expect_floats(joined, (float[]){4, 3, 2, 1});
  for (int i = 0; i < 2; i++) sy_buffer_release(shards[i]);
  sy_buffer_release(whole);
  sy_executable_release(reverse);
  sy_program_release(program);
}

// Adds its operand to a total in the context and, if it has a result, doubles it.
static sy_status tally(void *state, void *context, const sy_call *call, void *const *data) {
  (void)state;
  if (!context) return sy_status_make(SY_ABORTED, "the handler refuses");
  const float *x = data[0];
  for (int i = 0; i < 4; i++) {
    *(float *)context += x[i];
    if (call->kind == SY_CALL_CUSTOM) ((float *)data[1])[i] = 2 * x[i];
  }
  return NULL;
}

static sy_status bind_tally(void *context, const sy_call *call, sy_handler *out_handler) {
  (void)context, (void)call;
  out_handler->run = tally;
  return NULL;
}

static void tokens_and_outfeeds_need_nothing_of_the_plugin(void **state) {
  (void)state;
  sy_executable *feed =
      compile("func.func @main(%t: !stablehlo.token, %x: tensor<4xf32>) -> (!stablehlo.token, "
              "tensor<4xf32>) {\n"
              "  %0 = \"stablehlo.outfeed\"(%x, %t) : (tensor<4xf32>, !stablehlo.token) -> "
              "!stablehlo.token\n"
              "  %1 = stablehlo.negate %x : tensor<4xf32>\n"
              "  return %0, %1 : !stablehlo.token, tensor<4xf32>\n"
              "}",
              bind_tally);
  sy_buffer *inputs[2] = {NULL, one_to_four(first_device())}, *results[2];
  OK(sy_buffer_create(first_device(), (sy_shape){SY_TOKEN}, NULL, &inputs[0]));
  float total = 0;
  OK(sy_execute(feed, inputs, 2, &(sy_execute_options){.context = &total}, results, 2));
  assert_true(total == 10);
  assert_int_equal(sy_buffer_shape(results[0]).dtype, SY_TOKEN);
  sy_buffer_release(results[0]);
  expect_floats(results[1], (float[]){-1, -2, -3, -4});
  expect_failure(sy_execute(feed, inputs, 2, NULL, results, 2), "the handler refuses");
  for (int i = 0; i < 2; i++) sy_buffer_release(inputs[i]);
  sy_executable_release(feed);
}

static void calls_in_a_loop_go_through_callbacks(void **state) {
  (void)state;
  static const char text[] =
      "HloModule loop\n"
      "test { s = (s32[], f32[4]) parameter(0)  i = s32[] get-tuple-element(s), index=0\n"
      "  n = s32[] constant(3)  ROOT r = pred[] compare(i, n), direction=LT }\n"
      "body { s = (s32[], f32[4]) parameter(0)  i = s32[] get-tuple-element(s), index=0\n"
      "  x = f32[4] get-tuple-element(s), index=1  one = s32[] constant(1)  j = s32[] add(i, one)\n"
      "  y = f32[4] custom-call(x), custom_call_target=\"twice\"\n"
      "  ROOT r = (s32[], f32[4]) tuple(j, y) }\n"
      "ENTRY main { x = f32[4] parameter(0)  z = s32[] constant(0)\n"
      "  s = (s32[], f32[4]) tuple(z, x)\n"
      "  w = (s32[], f32[4]) while(s), condition=test, body=body\n"
      "  ROOT r = f32[4] get-tuple-element(w), index=1 }";
  sy_executable *loop = NULL;
  sy_status status = compile_text(text, bind_tally, &loop);
  if (!strncmp(sy_client_plugin(client), "cpu ", strlen("cpu "))) {
    expect_failure(status, "needs host callbacks");
    return;
  }
  OK(status);
  sy_buffer *x = one_to_four(first_device()), *result;
  float total = 0;
  OK(sy_execute(loop, &x, 1, &(sy_execute_options){.context = &total}, &result, 1));
  assert_true(total == 10 + 20 + 40);
  expect_floats(result, (float[]){8, 16, 24, 32});
  expect_failure(sy_execute(loop, &x, 1, NULL, &result, 1), "the handler refuses");
  sy_buffer_release(x);
  sy_executable_release(loop);
}

static void the_plugin_gives_its_own_reasons(void **state) {
  (void)state;
  sy_executable *executable;
  expect_failure(compile_text("func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
                              "  %0 = stablehlo.custom_call @__absent(%x) {api_version = 4 : i32}"
                              " : (tensor<4xf32>) -> tensor<4xf32>\n"
                              "  return %0 : tensor<4xf32>\n"
                              "}",
                              NULL, &executable),
                 "__absent");
}

static int open_client(void **state) {
  (void)state;
  OK(sy_client_create(device_name, &client));
  return 0;
}

static int close_client(void **state) {
  (void)state;
  sy_client_release(client);
  return 0;
}

int main(int count, char **words) {
  if (count > 1) device_name = words[1];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arrays_go_there_and_back),
      cmocka_unit_test(borrowed_memory_is_given_back_once),
      cmocka_unit_test(only_what_is_given_away_is_overwritten),
      cmocka_unit_test(single_operations_keep_nan),
      cmocka_unit_test(tasks_spread_over_the_devices_and_survive_one),
      cmocka_unit_test(sharded_programs_run_on_the_devices_asked_for),
      cmocka_unit_test(tokens_and_outfeeds_need_nothing_of_the_plugin),
      cmocka_unit_test(calls_in_a_loop_go_through_callbacks),
      cmocka_unit_test(the_plugin_gives_its_own_reasons),
  };
  return cmocka_run_group_tests(tests, open_client, close_client);
}
