// A service in miniature. It builds two models and serves both on four devices, at mixed
// priorities. Midway a device fails. Then it checks that every request got one answer, which is
// right, or one error.
//
//   serve [DEVICE]     v5e-4 by default; host-4 works too
#include "models.h"

#include <systolic_tasks.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS = 400, FAILING_DEVICE = 2, PRIORITIES = 5 };

typedef struct {
  sy_executable *model;
  sy_buffer *input;
  sy_priority priority;
  float expected[BATCH][CLASSES];
  // The reply:
  int replies;
  float answer[BATCH][CLASSES];
  char error[160];
  sy_task_report report;
} Request;

static Request requests[REQUESTS];

static void check(sy_status status) {
  if (!status) return;
  fprintf(stderr, "serve: %s\n", sy_status_message(status));
  exit(1);
}

static sy_executable *load_model(sy_client *client, sy_status (*build)(sy_program **)) {
  sy_program *program;
  sy_executable *model;
  check(build(&program));
  check(sy_compile(client, program, NULL, &model));
  sy_program_release(program);
  return model;
}

// Makes up an input, and works out its answer without the queue.
static void invent(Request *request, sy_executable *model, unsigned *seed) {
  const sy_signature *signature = sy_executable_signature(model);
  sy_shape shape = signature->parameters[0].shape;
  char *data = malloc(sy_shape_bytes(shape));
  if (!data) check(sy_status_make(SY_RESOURCE_EXHAUSTED, "out of memory"));
  for (size_t at = 0; at < sy_shape_bytes(shape); at += sy_dtype_bytes(shape.dtype))
    sy_element_set(shape.dtype, data + at, rand_r(seed) % 1000 / (shape.dtype == SY_F32 ? 1e3 : 1));
  *request = (Request){model, .priority = SY_PRIORITY_IDLE + rand_r(seed) % PRIORITIES};
  check(sy_buffer_create(signature->devices[0], shape, data, &request->input));
  free(data);
  sy_buffer *result;
  check(sy_execute(model, &request->input, 1, NULL, &result, 1));
  check(sy_buffer_read(result, request->expected, sizeof request->expected));
  sy_buffer_release(result);
}

static void reply_with_error(Request *request, sy_status status) {
  if (status) snprintf(request->error, sizeof request->error, "%s", sy_status_message(status));
  sy_status_free(status);
}

// Runs on one of the queue's threads.
static void reply(void *context, sy_task *task, sy_status lent) {
  (void)lent;
  Request *request = context;
  sy_buffer *result = NULL;
  sy_status status = sy_task_wait(task, &result, 1);
  if (!status) status = sy_buffer_read(result, request->answer, sizeof request->answer);
  sy_buffer_release(result);
  reply_with_error(request, status);
  request->report = sy_task_describe(task);
  request->replies++;
}

// Most requests may move to another device. A few insist on the one that will fail.
static void submit(sy_queue *queue, Request *request, bool insists) {
  sy_task_options options = {.priority = request->priority,
                             .context = request,
                             .done = reply,
                             .timeout_seconds = 60,
                             .recovery = SY_RECOVER_MOVE,
                             .preferred = (int[]){FAILING_DEVICE},
                             .preferred_count = insists,
                             .is_pinned = insists};
  sy_status refusal = sy_submit(queue, request->model, &request->input, 1, &options, NULL);
  if (!refusal) return;
  reply_with_error(request, refusal);
  request->replies++;
}

static void print_waits(void) {
  static const char *const names[PRIORITIES] = {"idle", "low", "normal", "high", "urgent"};
  for (int level = PRIORITIES - 1; level >= 0; level--) {
    int count = 0;
    double waited = 0;
    for (const Request *request = requests; request < requests + REQUESTS; request++) {
      if (request->priority != SY_PRIORITY_IDLE + level || *request->error) continue;
      count++;
      waited += request->report.wait_seconds;
    }
    printf("%-6s %3d answers, mean wait %7.2f ms\n", names[level], count, waited / count * 1e3);
  }
}

// A program gives the same bits on every device.
static int count_mistakes(void) {
  int right = 0, errors = 0;
  for (int i = 0; i < REQUESTS; i++) {
    const Request *request = &requests[i];
    if (request->replies != 1) continue;
    if (*request->error) printf("request %d: %s\n", i, request->error);
    errors += *request->error != '\0';
    right += !*request->error && !memcmp((const char *)request->answer,
                                         (const char *)request->expected, sizeof request->answer);
  }
  printf("%d requests: %d right answers, %d errors, %d mistakes\n", REQUESTS, right, errors,
         REQUESTS - right - errors);
  return REQUESTS - right - errors;
}

int main(int count, char **arguments) {
  sy_client *client;
  check(sy_client_create(count > 1 ? arguments[1] : "v5e-4", &client));
  sy_device *failing = sy_client_device(client, FAILING_DEVICE);
  if (!failing) check(sy_status_make(SY_INVALID_ARGUMENT, "expected four devices, as of host-4"));
  sy_executable *models[] = {load_model(client, build_image_model),
                             load_model(client, build_text_model)};
  unsigned seed = 1;
  for (int i = 0; i < REQUESTS; i++) invent(&requests[i], models[i % 2], &seed);

  sy_queue *queue;
  check(sy_queue_create(
      client, &(sy_queue_options){.placement = SY_PLACE_LEAST_LOADED, .capacity = 32}, &queue));
  for (int i = 0; i < REQUESTS; i++) {
    if (i == REQUESTS / 2) check(sy_device_inject_fault(failing, (sy_fault){.is_lasting = true}));
    submit(queue, &requests[i], i % 50 == 0);
  }
  sy_queue_release(queue);

  print_waits();
  sy_task_stats stats = sy_client_task_stats(client);
  printf("device %d failed; requests that it dropped and another took: %lld; pre-emptions: %lld\n",
         FAILING_DEVICE, (long long)stats.recovered, (long long)stats.preemptions);
  int mistakes = count_mistakes();
  for (int i = 0; i < REQUESTS; i++) sy_buffer_release(requests[i].input);
  sy_executable_release(models[0]);
  sy_executable_release(models[1]);
  sy_client_release(client);
  return mistakes != 0;
}
