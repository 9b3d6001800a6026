// What it costs to run a tiny program from C: add two f32[8], and release the result.
#include "base/clock.h"
#include "base/status.h"
#include "systolic_builder.h"

#include <stdio.h>

enum { ROUNDS = 1000, CALLS = 2000 };

static const char ADD[] = "HloModule add\n"
                          "ENTRY main {\n"
                          "  x = f32[8] parameter(0)\n"
                          "  y = f32[8] parameter(1)\n"
                          "  ROOT sum = f32[8] add(x, y)\n"
                          "}";

// Without an executable, it times the one-call form.
static sy_status measure(sy_executable *add, sy_buffer *x) {
  int64_t best = INT64_MAX;
  for (int round = 0; round < ROUNDS; round++) {
    int64_t start = clock_nanoseconds();
    for (int call = 0; call < CALLS; call++) {
      sy_buffer *sum;
      sy_buffer *inputs[] = {x, x};
      TRY(add ? sy_execute(add, inputs, 2, NULL, &sum, 1)
              : sy_run_operation(&(sy_operation){SY_OP_ADD}, inputs, 2, &sum));
      sy_buffer_release(sum);
    }
    best = min64(best, clock_nanoseconds() - start);
  }
  printf("%s: %.0f ns a call, in the best of %d rounds\n", add ? "sy_execute" : "sy_run_operation",
         (double)best / CALLS, ROUNDS);
  return NULL;
}

int main(void) {
  sy_client *client = NULL;
  sy_program *program = NULL;
  sy_executable *add = NULL;
  sy_buffer *x = NULL;
  sy_shape shape = {SY_F32, 1, (int64_t[]){8}};

  sy_status status = sy_client_create(NULL, &client);
  if (!status) status = sy_program_parse(ADD, sizeof ADD - 1, "add", NULL, &program);
  if (!status) status = sy_compile(client, program, NULL, &add);
  if (!status) status = sy_buffer_create(sy_client_device(client, 0), shape, NULL, &x);
  if (!status) status = measure(add, x);
  if (!status) status = measure(NULL, x);
  if (status) fprintf(stderr, "%s\n", sy_status_message(status));
  return status != NULL;
}
