// Profiles and counters, through the public API.
#include "systolic_profile.h"
#include "systolic_tasks.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { SIDE = 64 };

static const char SQUARE[] =
    "HloModule square\nENTRY e {\n x = f32[64,64] parameter(0)\n"
    " ROOT y = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0},"
    " metadata={source_file=\"a\\\"b.py\" source_line=7 source_column=3}\n}";

static sy_client *client;
static sy_executable *executable;
static sy_buffer *input;

static void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static void refused(sy_status status, sy_code code) {
  assert_int_equal(sy_status_code(status), code);
  sy_status_free(status);
}

static int begin(void **state) {
  (void)state;
  ok(sy_client_create("host-2", &client));
  ok(sy_compile_bytes(client, SQUARE, strlen(SQUARE), NULL, NULL,
                      &(sy_compile_options){.uncached = true}, &executable));
  ok(sy_buffer_create(sy_client_device(client, 0), (sy_shape){SY_F32, 2, (int64_t[]){SIDE, SIDE}},
                      NULL, &input));
  return 0;
}

static int end(void **state) {
  (void)state;
  sy_buffer_release(input);
  sy_executable_release(executable);
  sy_client_release(client);
  return 0;
}

static void run(int times) {
  for (sy_buffer *result; times--; sy_buffer_release(result))
    ok(sy_execute(executable, &input, 1, NULL, &result, 1));
}

static void run_a_task_that_fails_once(void) {
  sy_queue *queue;
  sy_task *task;
  ok(sy_queue_create(client, NULL, &queue));
  ok(sy_device_inject_fault(sy_client_device(client, 0), (sy_fault){.count = 1}));
  ok(sy_submit(queue, executable, &input, 1,
               &(sy_task_options){.is_pinned = true, .recovery = SY_RECOVER_RETRY}, &task));
  ok(sy_task_wait(task, NULL, 0));
  sy_task_release(task);
  sy_queue_release(queue);
}

static void steps_are_totalled(void **state) {
  (void)state;
  sy_profile *profile;
  refused(sy_profile_stop(&profile), SY_FAILED_PRECONDITION);
  run(1);
  ok(sy_profile_start(0));
  refused(sy_profile_start(0), SY_FAILED_PRECONDITION);
  run(3);
  ok(sy_profile_stop(&profile));
  int count;
  const sy_step *step = sy_profile_steps(profile, &count);
  assert_int_equal(count, 1);
  assert_string_equal(step->program, "square");
  assert_string_equal(step->name, "dot");
  assert_string_equal(step->place, "a\"b.py:7:3");
  assert_int_equal(step->runs, 3);
  assert_true(step->flops == 3 * 2 * SIDE * SIDE * SIDE && step->seconds > 0);
  sy_profile_release(profile);
}

static void a_full_profile_counts_the_rest(void **state) {
  (void)state;
  sy_profile *profile;
  ok(sy_profile_start(5));
  run(10);
  ok(sy_profile_stop(&profile));
  assert_true(sy_profile_dropped_events(profile) >= 15);
  sy_profile_release(profile);
}

static int count_events(const json_t *trace, const char *category, const char *phase) {
  int count = 0;
  const json_t *events = json_object_get(trace, "traceEvents");
  for (size_t i = 1; i < json_array_size(events); i++) {
    const char *its_category, *its_phase;
    assert_int_equal(
        json_unpack(json_array_get(events, i), "{ssss}", "cat", &its_category, "ph", &its_phase),
        0);
    count += !strcmp(its_category, category) && !strcmp(its_phase, phase);
  }
  return count;
}

static void a_trace_shows_a_task(void **state) {
  (void)state;
  sy_profile *profile;
  ok(sy_profile_start(0));
  run_a_task_that_fails_once();
  ok(sy_profile_stop(&profile));
  char path[] = "/tmp/systolic-test-XXXXXX";
  close(mkstemp(path));
  ok(sy_profile_save(profile, path));
  json_t *trace = json_load_file(path, 0, NULL);
  unlink(path);
  assert_int_equal(count_events(trace, "wait", "b"), 1);
  assert_int_equal(count_events(trace, "wait", "e"), 1);
  assert_int_equal(count_events(trace, "step", "X"), 1);
  assert_true(count_events(trace, "mark", "i") && count_events(trace, "level", "C"));
  json_decref(trace);
  sy_profile_release(profile);
}

static void counters_are_json(void **state) {
  (void)state;
  run(4);
  run_a_task_that_fails_once();
  char *text;
  ok(sy_client_counters(client, &text));
  json_t *counters = json_loads(text, 0, NULL);
  sy_text_release(text);
  int compilations, runs, failures, finished, retries, errors, bytes;
  double seconds, busy, idle;
  assert_int_equal(
      json_unpack(counters, "{s{si} s[{sisisF}] s{s{si}} s{si} s{si} s[{sFs{si}}{sF}]}",
                  "compilations", "count", &compilations, "executables", "runs", &runs, "failures",
                  &failures, "seconds", &seconds, "tasks", "finished", "ok", &finished,
                  "recoveries", "retry", &retries, "errors", "unavailable", &errors, "devices",
                  "busy_seconds", &busy, "memory", "bytes_in_use", &bytes, "busy_seconds", &idle),
      0);
  assert_true(compilations == 1 && runs - failures == 5 && seconds > 0);
  assert_true(finished == 1 && retries == 1 && errors == 1);
  assert_true(busy > 0 && idle == 0);
  assert_int_equal(bytes, sizeof(float) * SIDE * SIDE);
  json_decref(counters);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(steps_are_totalled, begin, end),
      cmocka_unit_test_setup_teardown(a_full_profile_counts_the_rest, begin, end),
      cmocka_unit_test_setup_teardown(a_trace_shows_a_task, begin, end),
      cmocka_unit_test_setup_teardown(counters_are_json, begin, end),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
