// Programs and helpers for the tests of tasks. Nothing here waits for time to pass: a task is held
// in its handler by a gate, or runs until it is cancelled.
#pragma once

#include "base/macros.h"
#include "systolic_tasks.h"

#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

// For what must happen, or the test would hang; and for a time limit that must not be reached.
static const double PATIENCE = 60, NEVER = 1e6;

// x + x, in the memory of x.
#define DOUBLING(name, more)                                                                       \
  "HloModule " name ", input_output_alias={ {}: (0, {}, may-alias) }\n"                            \
  "ENTRY main {\n x = f32[4] parameter(0)\n" more " ROOT y = f32[4] add(x, x)\n}"
static const char DOUBLE[] = DOUBLING("double", "");
// It also calls `mark`.
static const char MARK[] = DOUBLING(
    "mark", " c = () custom-call(x), custom_call_has_side_effect=true, custom_call_target=\"m\"\n");
static const char ENDLESS[] = "HloModule endless\n"
                              "test { x = f32[4] parameter(0) ROOT t = pred[] constant(true) }\n"
                              "body { x = f32[4] parameter(0) ROOT y = f32[4] sine(x) }\n"
                              "ENTRY main { x = f32[4] parameter(0)\n"
                              " ROOT w = f32[4] while(x), condition=test, body=body }";
// On two devices: each calls `mark`, and gets the sum of both inputs.
static const char PAIR[] =
    "HloModule pair, replica_count=2\n"
    "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
    "ENTRY main { x = f32[4] parameter(0)\n"
    " c = () custom-call(x), custom_call_has_side_effect=true, custom_call_target=\"m\"\n"
    " ROOT y = f32[4] all-reduce(x), replica_groups={}, to_apply=sum }";

// The context of a task that calls `mark`.
typedef struct {
  char label;               // Appended to the log.
  sy_event *entered, *gate; // If set, the first is signalled and the second awaited.
  sy_code failure;          // Of the next call.
} Job;

static struct {
  sy_client *client;
  sy_queue *queue;
  sy_executable *twice, *mark, *endless;
  sy_buffer *x; // 1, 2, 3, 4 on device 0.
  pthread_mutex_t lock;
  char log[256];
  Job jobs[128]; // By label.
  sy_task *tasks[256];
  int task_count;
} rig;

static inline void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static inline void fails(sy_status status, sy_code code, const char *words) {
  if (sy_status_code(status) != code || !strstr(sy_status_message(status), words))
    fail_msg("expected %d, \"%s\"; got %d, \"%s\"", code, words, sy_status_code(status),
             sy_status_message(status));
  sy_status_free(status);
}

static inline void write_log(char label) {
  pthread_mutex_lock(&rig.lock);
  if (strlen(rig.log) + 1 < sizeof rig.log) rig.log[strlen(rig.log)] = label;
  pthread_mutex_unlock(&rig.lock);
}

static inline sy_status mark(void *state, void *context, const sy_call *call, void *const *data) {
  (void)state, (void)data;
  Job *job = context;
  if (!job || call->device) return NULL;
  write_log(job->label);
  if (job->gate) {
    sy_event_signal(job->entered, NULL);
    ok(sy_event_wait(job->gate));
  }
  sy_code failure = job->failure;
  if (failure) job->failure = SY_OK;
  return failure ? sy_status_make(failure, "the handler failed") : NULL;
}

static inline sy_status bind_mark(void *context, const sy_call *call, sy_handler *out_handler) {
  (void)context, (void)call;
  out_handler->run = mark;
  return NULL;
}

static inline sy_executable *compile_for(sy_client *client, const char *text) {
  sy_program *program;
  sy_executable *executable;
  ok(sy_program_parse(text, strlen(text), "test", NULL, &program));
  ok(sy_compile(client, program, &(sy_compile_options){.bind = bind_mark}, &executable));
  sy_program_release(program);
  return executable;
}

static inline sy_device *device(int id) { return sy_client_device(rig.client, id); }

static inline sy_buffer *counting_on(int id) {
  sy_buffer *buffer;
  ok(sy_buffer_create(device(id), (sy_shape){SY_F32, 1, (int64_t[]){4}}, (float[]){1, 2, 3, 4},
                      &buffer));
  return buffer;
}

// Tasks age only if a test asks.
static inline void open_rig(const char *name, sy_queue_options options) {
  memset(&rig, 0, sizeof rig);
  pthread_mutex_init(&rig.lock, NULL);
  for (int i = 0; i < COUNT_OF(rig.jobs); i++) rig.jobs[i].label = (char)i;
  if (options.aging_seconds == 0) options.aging_seconds = NEVER;
  ok(sy_client_create(name, &rig.client));
  ok(sy_queue_create(rig.client, &options, &rig.queue));
  rig.twice = compile_for(rig.client, DOUBLE);
  rig.mark = compile_for(rig.client, MARK);
  rig.endless = compile_for(rig.client, ENDLESS);
  rig.x = counting_on(0);
}

static inline int close_rig(void **state) {
  (void)state;
  if (!rig.client) return 0;
  for (Job *job = rig.jobs; job < rig.jobs + COUNT_OF(rig.jobs); job++)
    if (job->gate) sy_event_signal(job->gate, NULL);
  sy_queue_cancel(rig.queue);
  sy_queue_release(rig.queue);
  for (Job *job = rig.jobs; job < rig.jobs + COUNT_OF(rig.jobs); job++) {
    sy_event_release(job->entered);
    sy_event_release(job->gate);
  }
  for (int i = 0; i < rig.task_count; i++) sy_task_release(rig.tasks[i]);
  sy_executable_release(rig.twice);
  sy_executable_release(rig.mark);
  sy_executable_release(rig.endless);
  sy_buffer_release(rig.x);
  sy_client_release(rig.client);
  rig.client = NULL;
  return 0;
}

#define TASK_TEST(name) cmocka_unit_test_teardown(name, close_rig)
#define WITH(...) ((sy_task_options){__VA_ARGS__})
#define PINNED(id) .preferred = (int[]){id}, .preferred_count = 1, .is_pinned = true

// Gives `input` for every parameter. The rig releases the task.
static inline sy_task *submit_on(sy_executable *executable, sy_buffer *input,
                                 sy_task_options options) {
  const sy_signature *signature = sy_executable_signature(executable);
  ok(sy_submit(rig.queue, executable, (sy_buffer *[]){input, input},
               signature->device_count * signature->parameter_count, &options,
               &rig.tasks[rig.task_count]));
  return rig.tasks[rig.task_count++];
}

static inline sy_task *submit(sy_executable *executable, sy_task_options options) {
  return submit_on(executable, rig.x, options);
}

static inline sy_status try_submit(sy_task_options options) {
  return sy_submit(rig.queue, rig.twice, &rig.x, 1, &options, NULL);
}

static inline Job *job(char label) { return &rig.jobs[(int)label]; }

static inline sy_task *submit_mark(char label, sy_task_options options) {
  options.context = job(label);
  return submit(rig.mark, options);
}

// Returns once the task is in its handler, where it stays until open_gate.
static inline sy_task *submit_gated(char label, sy_task_options options) {
  ok(sy_event_create(&job(label)->entered));
  ok(sy_event_create(&job(label)->gate));
  sy_task *task = submit_mark(label, options);
  assert_true(sy_event_wait_for(job(label)->entered, PATIENCE));
  return task;
}

static inline void open_gate(char label) { sy_event_signal(job(label)->gate, NULL); }

static inline sy_status outcome(sy_task *task) {
  assert_true(sy_event_wait_for(sy_task_event(task), PATIENCE));
  return sy_task_wait(task, NULL, 0);
}

// Checks that the task gives `factor` times 1, 2, 3, 4.
static inline sy_task_report gives(sy_task *task, float factor) {
  sy_buffer *result;
  float values[4];
  ok(outcome(task));
  ok(sy_task_wait(task, &result, 1));
  ok(sy_buffer_read(result, values, sizeof values));
  for (int i = 0; i < 4; i++) assert_true(values[i] == factor * (float)(i + 1));
  sy_buffer_release(result);
  return sy_task_describe(task);
}

static inline void expect_log(const char *labels) {
  sy_queue_hold(rig.queue, false);
  sy_queue_drain(rig.queue);
  assert_string_equal(rig.log, labels);
}

static inline sy_task_state state_of(sy_task *task) { return sy_task_describe(task).state; }

// 0 under a sanitizer, which has a heap of its own.
static inline size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Until a condition holds that another thread is bound to bring about.
#define AWAIT(condition)                                                                           \
  for (int tries = 0; !(condition); usleep(500)) assert_true(++tries < PATIENCE * 2000)
