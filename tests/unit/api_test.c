// The public API, used as a program would use it.
#include "base/macros.h"
#include "systolic.h"

#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static sy_client *client;
static sy_device *device;

static const sy_shape VECTOR = {SY_F32, 1, (const int64_t[]){4}};
static const float COUNTING[4] = {1, 2, 3, 4};

// x + reverse(y), in the memory of x.
static const char ADD[] = "HloModule add, input_output_alias={ {}: (0, {}, may-alias) }\n"
                          "ENTRY main {\n"
                          "  x = f32[4] parameter(0)\n"
                          "  y = f32[4] parameter(1)\n"
                          "  r = f32[4] reverse(y), dimensions={0}\n"
                          "  ROOT sum = f32[4] add(x, r)\n"
                          "}";

static void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static void refused(sy_status status, sy_code code, const char *words) {
  assert_non_null(status);
  if (!strstr(sy_status_message(status), words))
    fail_msg("\"%s\" lacks \"%s\"", sy_status_message(status), words);
  assert_int_equal(sy_status_code(status), code);
  sy_status_free(status);
}

static sy_status try_compile(const char *text, const sy_compile_options *options,
                             sy_executable **out_executable) {
  sy_program *program;
  ok(sy_program_parse(text, strlen(text), "test", NULL, &program));
  sy_status status = sy_compile(client, program, options, out_executable);
  sy_program_release(program);
  return status;
}

static sy_executable *compile(const char *text, const sy_compile_options *options) {
  sy_executable *executable;
  ok(try_compile(text, options, &executable));
  return executable;
}

static sy_buffer *counting(void) {
  sy_buffer *buffer;
  ok(sy_buffer_create(device, VECTOR, COUNTING, &buffer));
  return buffer;
}

// Releases the buffer.
static void expect(sy_buffer *buffer, const float values[4]) {
  assert_memory_equal(sy_buffer_data(buffer), values, sizeof COUNTING);
  sy_buffer_release(buffer);
}

// Runs ADD, and says whether the result took over the memory of x.
static bool adds_in_place(sy_buffer *x, sy_buffer *y, bool donate_x) {
  sy_executable *add = compile(ADD, NULL);
  const void *before = sy_buffer_data(x);
  sy_buffer *buffers[] = {x, y};
  sy_execute_options options = {.donate = (bool[]){donate_x, false}};
  ok(sy_execute(add, buffers, 2, &options, buffers, 1));
  bool in_place = sy_buffer_data(buffers[0]) == before;
  expect(buffers[0], (float[]){5, 5, 5, 5});
  sy_executable_release(add);
  return in_place;
}

static void count_release(void *count) { ++*(int *)count; }

static void only_a_sole_owner_donates(void **state) {
  (void)state;
  sy_buffer *x = counting(), *y = counting();
  assert_false(adds_in_place(x, y, false));
  assert_false(adds_in_place(sy_buffer_retain(x), y, true));
  assert_true(adds_in_place(x, y, true));

  x = counting();
  assert_false(adds_in_place(x, x, true));

  int releases = 0;
  ok(sy_buffer_borrow(device, VECTOR, COUNTING, count_release, &releases, &x));
  assert_false(adds_in_place(x, y, true));
  assert_int_equal(releases, 1);
  expect(y, COUNTING);
}

static void wrong_inputs_are_named(void **state) {
  (void)state;
  sy_executable *add = compile(ADD, NULL);
  sy_buffer *inputs[2] = {counting()}, *result;
  refused(sy_execute(add, inputs, 1, NULL, &result, 1), SY_INVALID_ARGUMENT, "takes 2 inputs");
  refused(sy_execute(add, inputs, 2, NULL, &result, 1), SY_INVALID_ARGUMENT, "(y) is NULL");
  ok(sy_buffer_create(device, (sy_shape){SY_F64, 1, VECTOR.dims}, NULL, &inputs[1]));
  refused(sy_execute(add, inputs, 2, &(sy_execute_options){(bool[]){true, true}}, &result, 1),
          SY_INVALID_ARGUMENT,
          "parameter 1 (y) expects f32[4], but its input is f64[4]; convert it with astype");
  sy_executable_release(add);
}

static void bad_requests_are_refused(void **state) {
  (void)state;
  sy_buffer *buffer;
  refused(sy_buffer_create(device, (sy_shape){SY_F32, 1, (int64_t[]){-1}}, NULL, &buffer),
          SY_INVALID_ARGUMENT, "negative");
  refused(sy_buffer_create(device, (sy_shape){SY_F32, 1, (int64_t[]){INT64_MAX}}, NULL, &buffer),
          SY_INVALID_ARGUMENT, "too large");
  refused(sy_buffer_create(device, (sy_shape){SY_U8, 1, (int64_t[]){INT64_MAX}}, NULL, &buffer),
          SY_RESOURCE_EXHAUSTED, "out of memory");
  refused(sy_buffer_borrow(device, VECTOR, (const char *)COUNTING + 1, NULL, NULL, &buffer),
          SY_INVALID_ARGUMENT, "multiple of 4");
  sy_client *other;
  refused(sy_client_create("abacus", &other), SY_NOT_FOUND, "\"abacus\"");
  sy_executable *executable;
  refused(try_compile(ADD, &(sy_compile_options){.disabled_passes = "cse,magic"}, &executable),
          SY_INVALID_ARGUMENT, "\"magic\"");
  refused(sy_compile_file(client, "/no/such/file", NULL, &executable), SY_NOT_FOUND, "/no/such");
}

static void strides_may_be_anything(void **state) {
  (void)state;
  sy_shape shape = {SY_F32, 2, (int64_t[]){2, 2}};
  sy_buffer *buffer;
  ok(sy_buffer_create_strided(device, shape, COUNTING + 3, (int64_t[]){0, -12}, &buffer));
  float transposed[4];
  ok(sy_buffer_read_strided(buffer, transposed, (int64_t[]){4, 8}));
  assert_memory_equal(transposed, ((float[]){4, 4, 1, 1}), sizeof transposed);
  expect(buffer, (float[]){4, 1, 4, 1});
}

static void freed_memory_is_reused_within_bounds(void **state) {
  (void)state;
  size_t total = 0;
  for (int64_t size = 100; size < 12 << 20; size += size / 7) {
    sy_buffer *buffer;
    sy_shape shape = {SY_U8, 1, &size};
    ok(sy_buffer_create(device, shape, NULL, &buffer));
    const void *first = sy_buffer_data(buffer);
    assert_int_equal((uintptr_t)first % CACHE_LINE, 0);
    sy_buffer_release(buffer);
    ok(sy_buffer_create(device, shape, NULL, &buffer));
    assert_ptr_equal(sy_buffer_data(buffer), first);
    sy_buffer_release(buffer);
    total += (size_t)size;
  }
  assert_true(total > 64 << 20);
  assert_in_range(sy_device_memory_stats(device).bytes_cached, 8 << 20, 64 << 20);
}

// Doubles what comes from the infeed with a custom call, and sends it to the outfeed.
static const char RELAY[] =
    "func.func @main() {\n"
    "  %t = stablehlo.after_all : !stablehlo.token\n"
    "  %x, %u = \"stablehlo.infeed\"(%t) : (!stablehlo.token) -> (tensor<4xf32>, "
    "!stablehlo.token)\n"
    "  %y = stablehlo.custom_call @double(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
    "  %v = \"stablehlo.outfeed\"(%y, %u) : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token\n"
    "  return\n"
    "}";

static sy_status relay(void *state, void *mailbox, const sy_call *call, void *const *data) {
  (void)state;
  if (call->kind == SY_CALL_INFEED) memcpy(data[1], mailbox, sizeof COUNTING);
  if (call->kind == SY_CALL_OUTFEED) memcpy(mailbox, data[0], sizeof COUNTING);
  for (int i = 0; call->kind == SY_CALL_CUSTOM && i < 4; i++)
    ((float *)data[1])[i] = 2 * ((float *)data[0])[i];
  return NULL;
}

static sy_status bind_relay(void *releases, const sy_call *call, sy_handler *out_handler) {
  (void)call;
  *out_handler = (sy_handler){relay, releases, count_release};
  return NULL;
}

static void programs_call_their_host(void **state) {
  (void)state;
  sy_executable *executable;
  refused(try_compile(RELAY, NULL, &executable), SY_NOT_FOUND, "test:3:");

  int releases = 0;
  executable = compile(RELAY, &(sy_compile_options){.bind = bind_relay, .bind_context = &releases});
  float mailbox[4] = {1, 2, 3, 4};
  ok(sy_execute(executable, NULL, 0, &(sy_execute_options){.context = mailbox}, NULL, 0));
  assert_memory_equal(mailbox, ((float[]){2, 4, 6, 8}), sizeof mailbox);
  sy_executable_release(executable);
  assert_int_equal(releases, 3);
}

static sy_status run_check(const char *check, const char *type, const char *actual,
                           const char *expected) {
  char text[512];
  snprintf(text, sizeof text,
           "HloModule m\nENTRY main {\n a = %s constant(%s)\n b = %s constant(%s)\n"
           " ROOT c = () custom-call(a, b), custom_call_has_side_effect=true,"
           " custom_call_target=\"check.%s\"\n}",
           type, actual, type, expected, check);
  sy_executable *executable = compile(text, NULL);
  sy_status status = sy_execute(executable, NULL, 0, NULL, NULL, 0);
  sy_executable_release(executable);
  return status;
}

static void checks_hold_only_within_their_bounds(void **state) {
  (void)state;
  ok(run_check("expect_eq", "f32[3]", "{nan, 0, inf}", "{nan, -0, inf}"));
  refused(run_check("expect_eq", "s32[2,2]", "{{1,2},{3,4}}", "{{1,2},{-3,5}}"), SY_ABORTED,
          "element [1,0] of s32[2,2] is 3, expected -3");
  refused(run_check("expect_eq", "c64[]", "(1, 2)", "(1, 2.5)"), SY_ABORTED, "expected (1, 2.5)");
  ok(run_check("expect_close", "f16[]", "1024", "1027"));
  refused(run_check("expect_close", "f16[]", "1024", "1028"), SY_ABORTED, "within 3 ULP");
  refused(run_check("expect_close", "f16[]", "1024", "-1024"), SY_ABORTED, "is 1024");
  refused(run_check("expect_close", "f16[]", "65504", "inf"), SY_ABORTED, "expected inf");
  ok(run_check("expect_almost_eq", "f32[]", "0.1", "0.1009"));
  refused(run_check("expect_almost_eq", "f32[]", "0.1", "0.1011"), SY_ABORTED, "is 0.1, expected");
  refused(run_check("expect_almost_eq", "f32[]", "nan", "0"), SY_ABORTED, "is nan");
}

static void lifted_constants_are_not_folded(void **state) {
  (void)state;
  const char *text = "HloModule m\nf {\n ROOT c = f32[4] constant({1,2,3,4})\n}\nENTRY main {\n"
                     " x = f32[4] call(), to_apply=f\n ROOT y = f32[4] multiply(x, x)\n}";
  for (int lift = 0; lift < 2; lift++) {
    sy_executable *executable = compile(text, &(sy_compile_options){.lift_constants = lift});
    assert_int_equal(sy_executable_cost(executable)->flops > 0, lift);
    sy_buffer *result;
    ok(sy_execute(executable, NULL, 0, NULL, &result, 1));
    sy_executable_release(executable);
    expect(result, (float[]){1, 4, 9, 16});
  }
}

static void *cancel(void *cancellation) {
  sy_cancel(cancellation);
  return NULL;
}

static void an_endless_loop_can_be_cancelled(void **state) {
  (void)state;
  const char *text =
      "HloModule m\n"
      "test {\n x = f32[] parameter(0)\n ROOT p = pred[] compare(x, x), direction=EQ\n}\n"
      "body {\n x = f32[] parameter(0)\n ROOT y = f32[] negate(x)\n}\n"
      "ENTRY main {\n x = f32[] constant(1)\n"
      " ROOT w = f32[] while(x), condition=test, body=body\n}";
  for (sy_executor executor = SY_EXECUTOR_AUTO; executor <= SY_EXECUTOR_NATIVE; executor++) {
    sy_executable *executable = compile(text, &(sy_compile_options){.executor = executor});
    sy_cancellation cancellation = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, &cancellation), 0);
    sy_buffer *result;
    sy_execute_options options = {.cancellation = &cancellation};
    refused(sy_execute(executable, NULL, 0, &options, &result, 1), SY_CANCELLED, "cancel");
    pthread_join(thread, NULL);
    sy_executable_release(executable);
  }
}

static double trips_of(const char *start, const char *limit, const char *step) {
  char text[1024];
  snprintf(text, sizeof text,
           "func.func @main(%%n: tensor<i32>, %%x: tensor<f32>) -> tensor<f32> {\n"
           " %%one = stablehlo.constant dense<1> : tensor<i32>\n"
           " %%ten = stablehlo.constant dense<10> : tensor<i32>\n"
           " %%r:2 = stablehlo.while(%%i = %%%s, %%y = %%x) : tensor<i32>, tensor<f32> cond {\n"
           "  %%p = stablehlo.compare LT, %%i, %%%s : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
           "  stablehlo.return %%p : tensor<i1>\n"
           " } do {\n"
           "  %%j = stablehlo.add %%i, %%%s : tensor<i32>\n"
           "  %%z = stablehlo.sine %%y : tensor<f32>\n"
           "  stablehlo.return %%j, %%z : tensor<i32>, tensor<f32>\n"
           " }\n return %%r#1 : tensor<f32>\n}",
           start, limit, step);
  sy_executable *executable = compile(text, &(sy_compile_options){.unoptimized = true});
  double trips = sy_executable_cost(executable)->most_trips;
  sy_executable_release(executable);
  return trips;
}

static void trips_are_known_only_from_constants(void **state) {
  (void)state;
  assert_true(trips_of("one", "ten", "one") == 9);
  assert_true(isinf(trips_of("n", "ten", "one")));
  assert_true(isinf(trips_of("one", "n", "one")));
  assert_true(isinf(trips_of("one", "ten", "n")));
}

enum { THREADS = 4, ROUNDS = 5000 };

typedef struct {
  sy_executable *add;
  sy_buffer *buffers[2];
  sy_status status;
} Adder;

static void *keep_adding(void *context) {
  Adder *adder = context;
  sy_execute_options options = {.donate = (bool[]){true, false}};
  for (int i = 0; i < ROUNDS && !adder->status; i++)
    adder->status = sy_execute(adder->add, adder->buffers, 2, &options, adder->buffers, 1);
  return NULL;
}

static void threads_share_executables_and_buffers(void **state) {
  (void)state;
  sy_executable *add = compile(ADD, NULL);
  sy_buffer *shared = counting();
  Adder adders[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    adders[i] = (Adder){add, {sy_buffer_retain(shared), shared}};
    assert_int_equal(pthread_create(&threads[i], NULL, keep_adding, &adders[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
    ok(adders[i].status);
    expect(adders[i].buffers[0],
           (float[]){1 + 4 * ROUNDS, 2 + 3 * ROUNDS, 3 + 2 * ROUNDS, 4 + ROUNDS});
  }
  expect(shared, COUNTING);
  sy_executable_release(add);
}

static int open_device(void **state) {
  (void)state;
  ok(sy_client_create("host", &client));
  device = sy_client_device(client, 0);
  return 0;
}

// Fails the test if it left anything allocated.
static int close_device(void **state) {
  (void)state;
  size_t leaked = sy_device_memory_stats(device).bytes_in_use;
  sy_client_release(client);
  return leaked != 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_device, close_device)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(only_a_sole_owner_donates),
      TEST(wrong_inputs_are_named),
      TEST(bad_requests_are_refused),
      TEST(strides_may_be_anything),
      TEST(freed_memory_is_reused_within_bounds),
      TEST(programs_call_their_host),
      TEST(checks_hold_only_within_their_bounds),
      TEST(lifted_constants_are_not_folded),
      TEST(an_endless_loop_can_be_cancelled),
      TEST(trips_are_known_only_from_constants),
      TEST(threads_share_executables_and_buffers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
