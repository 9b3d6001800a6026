// What Systolic adds to a call through a PJRT plugin: the time of sy_execute on a tiny program,
// less that of the PJRT calls that any client must make for it.
//
//   bench_plugin_overhead 'pjrt:PATH'
#include "base/clock.h"
#include "pjrt/loaded.h"

#include <stdio.h>

enum { ROUNDS = 100, CALLS = 500, MOST_ARRAYS = 16 };

typedef struct {
  sy_executable *executable;
  sy_buffer *inputs[MOST_ARRAYS];
  int count; // Of parameters, and of results.
} Subject;

static sy_status call_through_us(const Subject *s) {
  sy_buffer *results[MOST_ARRAYS];
  TRY(sy_execute(s->executable, s->inputs, s->count, NULL, results, s->count));
  for (int i = 0; i < s->count; i++) sy_buffer_release(results[i]);
  return NULL;
}

static sy_status call_directly(const Subject *s) {
  const PJRT_Api *api = s->executable->client->connection->api;
  PJRT_Buffer *arguments[MOST_ARRAYS], *outputs[MOST_ARRAYS] = {0};
  for (int i = 0; i < s->count; i++) arguments[i] = pjrt_handle(s->inputs[i]);
  PJRT_Event *done = NULL;
  TRY(CALL_WITH(api, LoadedExecutable_Execute, s->executable->loaded->handle,
                &(PJRT_ExecuteOptions){sizeof(PJRT_ExecuteOptions)},
                (PJRT_Buffer *const *[]){arguments}, 1, (size_t)s->count,
                (PJRT_Buffer * *[]){outputs}, &done));
  TRY(library_await(api, done));
  for (int i = 0; i < s->count; i++) TRY(CALL_WITH(api, Buffer_Destroy, outputs[i]));
  return NULL;
}

static sy_status time_round(sy_status (*call)(const Subject *), const Subject *s, int64_t *best) {
  int64_t start = clock_nanoseconds();
  for (int i = 0; i < CALLS; i++) TRY(call(s));
  *best = min64(*best, (clock_nanoseconds() - start) / CALLS);
  return NULL;
}

// Negates each of `count` arrays.
static sy_status compile_negations(sy_client *client, Subject *s) {
  char text[2048];
  FILE *stream = fmemopen(text, sizeof text, "w");
  if (!stream) return status_out_of_memory();
  fputs("HloModule negations\nENTRY main {\n", stream);
  for (int i = 0; i < s->count; i++)
    fprintf(stream, "x%d = f32[8] parameter(%d)\ny%d = f32[8] negate(x%d)\n", i, i, i, i);
  for (int i = 0; i < s->count; i++) fputs(i ? ", f32[8]" : "ROOT all = (f32[8]", stream);
  for (int i = 0; i < s->count; i++) fprintf(stream, i ? ", y%d" : ") tuple(y%d", i);
  fputs(")\n}\n", stream);
  fclose(stream);
  sy_program *program;
  TRY(sy_program_parse(text, strlen(text), "negations", NULL, &program));
  sy_status status = sy_compile(client, program, NULL, &s->executable);
  sy_program_release(program);
  return status;
}

static sy_status measure(sy_client *client, int count) {
  Subject s = {.count = count};
  TRY(compile_negations(client, &s));
  for (int i = 0; i < count; i++)
    TRY(sy_buffer_create(sy_client_device(client, 0), (sy_shape){SY_F32, 1, (int64_t[]){8}}, NULL,
                         &s.inputs[i]));
  int64_t ours = INT64_MAX, direct = INT64_MAX;
  for (int round = 0; round < ROUNDS; round++) {
    TRY(time_round(call_through_us, &s, &ours));
    TRY(time_round(call_directly, &s, &direct));
  }
  printf("%2d arrays in and out: %6d ns a call, of which the plugin takes %6d and Systolic %d\n",
         count, (int)ours, (int)direct, (int)(ours - direct));
  for (int i = 0; i < count; i++) sy_buffer_release(s.inputs[i]);
  sy_executable_release(s.executable);
  return NULL;
}

int main(int count, char **words) {
  sy_client *client = NULL;
  sy_status status = sy_client_create(count > 1 ? words[1] : NULL, &client);
  if (!status && !client->connection)
    status = sy_status_make(SY_INVALID_ARGUMENT, "expected a device such as pjrt:PATH or tpu");
  if (!status) status = measure(client, 1);
  if (!status) status = measure(client, MOST_ARRAYS);
  if (status) fprintf(stderr, "%s\n", sy_status_message(status));
  sy_client_release(client);
  return status != NULL;
}
