// What tasks cost: how many tiny ones a queue runs in a second, and how long an urgent one waits
// while long programs fill the cores.
#include "base/clock.h"
#include "base/status.h"
#include "systolic_builder.h"
#include "systolic_tasks.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  ROUNDS = 5,
  TASKS = 100000,
  URGENT_TASKS = 1000,
  URGENT_GAP_MICROSECONDS = 700,
  SIDE = 2048
};

typedef struct {
  sy_executable *executable;
  sy_buffer *input;
} Work;

typedef sy_value *Body(sy_builder *b, sy_value *x);

static sy_value *add(sy_builder *b, sy_value *x) { return sy_add(b, x, x); }
static sy_value *products(sy_builder *b, sy_value *x) {
  return sy_matmul(b, sy_matmul(b, x, x, false, false), x, false, false);
}
static sy_value *functions(sy_builder *b, sy_value *x) {
  for (int i = 0; i < 8; i++) x = sy_softmax(b, sy_unary(b, SY_OP_GELU, x), i % 2);
  return x;
}

static sy_status make_work(sy_client *client, sy_shape shape, Body *body, Work *out_work) {
  sy_builder *b = sy_builder_create("work");
  sy_program *program;
  TRY(sy_builder_finish(b, SY_VALUES(body(b, sy_parameter(b, "x", shape))), &program));
  TRY(sy_compile(client, program, &(sy_compile_options){.executor = SY_EXECUTOR_NATIVE},
                 &out_work->executable));
  sy_program_release(program);
  return sy_buffer_create(sy_client_device(client, 0), shape, NULL, &out_work->input);
}

static sy_status submit(sy_queue *queue, Work work, sy_priority priority, sy_task **out_task) {
  return sy_submit(queue, work.executable, &work.input, 1, &(sy_task_options){priority}, out_task);
}

static int ascending(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static sy_status measure_rate(sy_queue *queue, Work tiny) {
  double rates[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    int64_t start = clock_nanoseconds();
    for (int i = 0; i < TASKS; i++) TRY(submit(queue, tiny, SY_PRIORITY_NORMAL, NULL));
    sy_queue_drain(queue);
    rates[round] = TASKS * 1e9 / (double)(clock_nanoseconds() - start);
  }
  qsort(rates, ROUNDS, sizeof *rates, ascending);
  printf("  %.0f tiny tasks a second (median of %d rounds)\n", rates[ROUNDS / 2], ROUNDS);
  return NULL;
}

static void print_times(const char *what, double *seconds) {
  qsort(seconds, URGENT_TASKS, sizeof *seconds, ascending);
  printf("    %-10s median %4.0f us, 99th percentile %4.0f us, longest %5.0f us\n", what,
         seconds[URGENT_TASKS / 2] * 1e6, seconds[URGENT_TASKS * 99 / 100] * 1e6,
         seconds[URGENT_TASKS - 1] * 1e6);
}

static sy_status measure_waits(sy_queue *queue, int devices, Work tiny, Work heavy,
                               const char *name) {
  static double waits[URGENT_TASKS], trips[URGENT_TASKS];
  for (int i = 0; i < URGENT_TASKS; i++) {
    while (sy_queue_task_stats(queue).waiting < devices)
      TRY(submit(queue, heavy, SY_PRIORITY_NORMAL, NULL));
    usleep(URGENT_GAP_MICROSECONDS);
    int64_t start = clock_nanoseconds();
    sy_task *task;
    TRY(submit(queue, tiny, SY_PRIORITY_URGENT, &task));
    TRY(sy_task_wait(task, NULL, 0));
    trips[i] = (double)(clock_nanoseconds() - start) / 1e9;
    waits[i] = sy_task_describe(task).wait_seconds;
    sy_task_release(task);
  }
  sy_queue_cancel(queue);
  sy_queue_drain(queue);
  printf("  %d urgent tasks, among %s of f32[%d,%d]:\n", URGENT_TASKS, name, SIDE, SIDE);
  print_times("wait", waits);
  print_times("round trip", trips);
  return NULL;
}

static sy_status measure(const char *name) {
  sy_client *client;
  sy_queue *queue;
  Work tiny, matmuls, kernels;
  TRY(sy_client_create(name, &client));
  TRY(sy_queue_create(client, NULL, &queue));
  TRY(make_work(client, SY_SHAPE(SY_F32, 8), add, &tiny));
  TRY(make_work(client, SY_SHAPE(SY_F32, SIDE, SIDE), products, &matmuls));
  TRY(make_work(client, SY_SHAPE(SY_F32, SIDE, SIDE), functions, &kernels));
  printf("%s\n", name);
  TRY(measure_rate(queue, tiny));
  TRY(measure_waits(queue, sy_client_device_count(client), tiny, matmuls, "products"));
  TRY(measure_waits(queue, sy_client_device_count(client), tiny, kernels, "softmaxes"));
  sy_queue_release(queue);
  return NULL;
}

// The arguments name devices.
int main(int count, char **arguments) {
  sy_status status = count == 1 ? measure("host") : NULL;
  for (int i = 1; i < count && !status; i++) status = measure(arguments[i]);
  if (status) fprintf(stderr, "%s\n", sy_status_message(status));
  return status != NULL;
}
