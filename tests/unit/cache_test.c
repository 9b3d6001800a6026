// The caches of executables, and saved executables.
#include "runtime/cache/executable_cache.h"
#include "runtime/executable.h"
#include "systolic_builder.h"
#include "systolic_cache.h"
#include "systolic_memory.h"

#include <ftw.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static char directory[64], saved_path[80];
static sy_client *client;

static void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static void refused(sy_status status, const char *words) {
  assert_non_null(status);
  if (!strstr(sy_status_message(status), words))
    fail_msg("\"%s\" lacks \"%s\"", sy_status_message(status), words);
  sy_status_free(status);
}

static void configure(sy_cache_options options) {
  if (!options.directory) options.directory = "off";
  ok(sy_cache_configure(client, &options));
}

// As a new process would, except that kernels outlive clients.
static void reopen(const char *device, const char *cache_directory) {
  sy_client_release(client);
  ok(sy_client_create(device, &client));
  configure((sy_cache_options){.directory = cache_directory});
}

static int begin(void **state) {
  (void)state;
  snprintf(directory, sizeof directory, "%s", "/tmp/systolic-test-XXXXXX");
  assert_non_null(mkdtemp(directory));
  snprintf(saved_path, sizeof saved_path, "%s/saved", directory);
  reopen("host-2", NULL);
  return 0;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
  (void)about, (void)type, (void)place;
  return remove(path);
}

static int end(void **state) {
  (void)state;
  sy_client_release(client);
  client = NULL;
  return nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static sy_cache_stats stats(void) { return sy_client_cache_stats(client); }

static sy_executable *compile(const char *text, const sy_compile_options *options) {
  sy_executable *executable;
  ok(sy_compile_bytes(client, text, strlen(text), "test", NULL, options, &executable));
  return executable;
}

// The program x + n.
static sy_executable *compile_adder(int n, const sy_compile_options *options) {
  char text[128];
  snprintf(text, sizeof text,
           "ENTRY e {\n x = f32[] parameter(0)\n n = f32[] constant(%d)\n"
           " ROOT y = f32[] add(x, n)\n}",
           n);
  return compile(text, options);
}

// Runs it on 1, and releases it.
static float apply(sy_executable *executable) {
  sy_buffer *input, *result;
  float value = 1;
  ok(sy_buffer_create(sy_executable_signature(executable)->devices[0], (sy_shape){SY_F32}, &value,
                      &input));
  ok(sy_execute(executable, &input, 1, NULL, &result, 1));
  ok(sy_buffer_read(result, &value, sizeof value));
  sy_buffer_release(input);
  sy_buffer_release(result);
  sy_executable_release(executable);
  return value;
}

// Whether x + n was in memory.
static bool use(int n) {
  int64_t hits = stats().hits;
  assert_float_equal(apply(compile_adder(n, NULL)), n + 1, 0);
  return stats().hits > hits;
}

static void options_and_devices_are_in_the_key(void **state) {
  (void)state;
  const sy_compile_options variants[] = {
      {0},
      {.unoptimized = true},
      {.disabled_passes = "cse"},
      {.fusion_limit = 3},
      {.lift_constants = true},
      {.executor = SY_EXECUTOR_INTERPRETER},
      {.devices = (const int[]){1}, .device_count = 1},
      {.gradient_compression = SY_COMPRESS_BF16},
  };
  for (int round = 0; round < 2; round++)
    for (int i = 0; i < COUNT_OF(variants); i++)
      assert_float_equal(apply(compile_adder(4, &variants[i])), 5, 0);
  assert_int_equal(stats().compilations, COUNT_OF(variants));
  assert_int_equal(stats().hits, COUNT_OF(variants));
  sy_executable_release(compile_adder(4, &(sy_compile_options){.uncached = true}));
  assert_int_equal(stats().compilations, COUNT_OF(variants) + 1);
}

static void the_least_recent_goes(void **state) {
  (void)state;
  configure((sy_cache_options){.most_entries = 2});
  use(1), use(1), use(1), use(2), use(3);
  assert_int_equal(stats().evictions, 1);
  assert_true(use(2));
  assert_false(use(1));
}

static void the_least_frequent_goes(void **state) {
  (void)state;
  configure((sy_cache_options){.most_entries = 2, .eviction = SY_EVICT_LEAST_FREQUENT});
  use(1), use(1), use(1), use(2), use(3);
  assert_true(use(1));
  assert_false(use(2));
}

// Only the sizes differ, by far more than any delay of the clock could make up for.
static sy_status make_of_size(void *bytes, sy_executable **out_executable) {
  *out_executable = compile_adder(0, &(sy_compile_options){.uncached = true});
  (*out_executable)->bytes = *(size_t *)bytes;
  return NULL;
}

static void use_of_size(size_t bytes) {
  sy_executable *executable;
  Bytes key = {(const char *)&bytes, sizeof bytes};
  ok(executable_cache_get(client->cache, key, make_of_size, &bytes, &executable));
  sy_executable_release(executable);
}

static void the_least_costly_for_its_size_goes(void **state) {
  (void)state;
  configure((sy_cache_options){SIZE_MAX, 2, SY_EVICT_LEAST_COSTLY});
  use_of_size(1), use_of_size((size_t)1 << 40), use_of_size(2), use_of_size(1);
  assert_int_equal(stats().hits, 1);
  assert_int_equal(stats().bytes, 3);
}

static void bytes_are_bounded(void **state) {
  (void)state;
  use(0);
  size_t most = 3 * stats().bytes;
  configure((sy_cache_options){.most_bytes = most});
  for (int n = 1; n < 10; n++) use(n);
  assert_in_range(stats().bytes, most / 2, most);
  configure((sy_cache_options){.most_entries = -1});
  assert_false(use(9) || use(9));
  assert_int_equal(stats().entries + stats().bytes, 0);
}

static void *compile_natively(void *barrier) {
  pthread_barrier_wait(barrier);
  return compile_adder(77, &(sy_compile_options){.executor = SY_EXECUTOR_NATIVE});
}

static void threads_compile_once(void **state) {
  (void)state;
  pthread_t threads[8];
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, COUNT_OF(threads));
  for (int i = 0; i < COUNT_OF(threads); i++)
    pthread_create(&threads[i], NULL, compile_natively, &barrier);
  for (int i = 0; i < COUNT_OF(threads); i++) {
    void *executable;
    pthread_join(threads[i], &executable);
    assert_float_equal(apply(executable), 78, 0);
  }
  assert_int_equal(stats().compilations, 1);
}

typedef struct {
  float value;
  bool is_released;
} Answer;

static sy_status give_answer(void *answer, void *context, const sy_call *call, void *const *data) {
  (void)context, (void)call;
  *(float *)data[1] = ((Answer *)answer)->value;
  return NULL;
}

static void release_answer(void *answer) { ((Answer *)answer)->is_released = true; }

static sy_status bind_answer(void *answer, const sy_call *call, sy_handler *out_handler) {
  (void)call;
  *out_handler = (sy_handler){give_answer, answer, release_answer};
  return NULL;
}

static void handlers_are_each_callers_own(void **state) {
  (void)state;
  const char *text = "ENTRY e {\n x = f32[] parameter(0)\n"
                     " ROOT y = f32[] custom-call(x), custom_call_target=\"ask\"\n}";
  Answer answers[] = {{10}, {20}, {30}};
  sy_executable *executables[3];
  reopen("host", directory);
  for (int i = 0; i < 3; i++) {
    if (i == 2) reopen("host", directory);
    executables[i] =
        compile(text, &(sy_compile_options){.bind = bind_answer, .bind_context = &answers[i]});
    assert_int_equal(stats().compilations, i < 2);
  }
  for (int i = 0; i < 3; i++) {
    assert_false(answers[i].is_released);
    assert_float_equal(apply(executables[i]), answers[i].value, 0);
    assert_true(answers[i].is_released);
  }
  refused(sy_compile_bytes(client, text, strlen(text), "test", NULL, NULL, executables),
          "no handler");
}

static sy_executable *build_and_compile(double addend, Answer *answer) {
  sy_builder *b = sy_builder_create("built");
  sy_value *x = sy_parameter(b, "x", (sy_shape){SY_F32});
  if (answer)
    x = sy_item(sy_custom(b, &(sy_custom_op){"ask", give_answer, answer}, SY_VALUES(x),
                          SY_SHAPES({SY_F32})),
                0);
  sy_program *program;
  sy_executable *executable;
  ok(sy_builder_finish(b, SY_VALUES(sy_add(b, x, sy_scalar(b, SY_F32, addend))), &program));
  ok(sy_compile(client, program, &(sy_compile_options){.lift_constants = true}, &executable));
  sy_program_release(program);
  return executable;
}

static void built_programs_are_told_apart(void **state) {
  (void)state;
  for (int round = 0; round < 2; round++) {
    reopen("host", directory);
    assert_float_equal(apply(build_and_compile(2, NULL)), 3, 0);
    assert_float_equal(apply(build_and_compile(3, NULL)), 4, 0);
    assert_float_equal(apply(build_and_compile(3, &(Answer){10})), 13, 0);
    assert_float_equal(apply(build_and_compile(3, &(Answer){20})), 23, 0);
    assert_int_equal(stats().hits, 1);
    assert_int_equal(stats().compilations, round ? 0 : 3);
  }
}

static void pressure_takes_idle_executables(void **state) {
  (void)state;
  sy_executable *held = compile_adder(1, NULL);
  use(2);
  sy_device *device = sy_client_device(client, 0);
  ok(sy_device_set_allocator(device, &(sy_allocator_options){.bytes_limit = 1 << 20}));
  sy_shape most = {SY_U8, 1, (const int64_t[]){700 << 10}};
  sy_buffer *first, *second;
  ok(sy_buffer_create(device, most, NULL, &first));
  refused(sy_buffer_create(device, most, NULL, &second), "out of");
  assert_int_equal(stats().entries, 1);
  sy_buffer_release(first);
  assert_float_equal(apply(held), 2, 0);
}

static void a_chip_has_its_own_entries(void **state) {
  (void)state;
  static const char *const devices[] = {"host", "v5e-1", "v5e-4", "v4-8"};
  sy_cost costs[COUNT_OF(devices)];
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < COUNT_OF(devices); i++) {
      reopen(devices[i], directory);
      sy_executable *executable = compile_adder(1, NULL);
      const sy_cost *cost = sy_executable_cost(executable);
      if (!round) costs[i] = *cost;
      assert_true(cost->modelled_seconds == costs[i].modelled_seconds);
      assert_int_equal(cost->parameter_bytes, costs[i].parameter_bytes);
      assert_float_equal(apply(executable), 2, 0);
      assert_int_equal(stats().disk_hits, round);
    }
  }
}

static void the_disk_is_bounded(void **state) {
  (void)state;
  enum { BLOCK = 4096, ROOM = 10 };
  configure((sy_cache_options){
      .most_entries = -1, .directory = directory, .most_disk_bytes = (size_t)ROOM * BLOCK});
  for (int n = 0; n < 3 * ROOM; n++) {
    use(n);
    sy_cache_flush();
  }
  assert_int_equal(stats().disk_writes, 3 * ROOM);
  assert_in_range(stats().disk_writes - stats().disk_evictions, 1, ROOM);
  use(3 * ROOM - 1);
  assert_int_equal(stats().disk_hits, 1);
}

static void a_built_program_keeps_its_shardings_in_a_file(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create("sharded");
  sy_builder_mesh(b, "a=2");
  sy_value *x = sy_shard(b, sy_parameter(b, "x", SY_SHAPE(SY_F32, 4, 6)), "_,a");
  sy_program *program;
  sy_executable *executable;
  ok(sy_builder_finish(b, SY_VALUES(sy_shard(b, sy_add(b, x, x), "a,_")), &program));
  ok(sy_compile(client, program, NULL, &executable));
  ok(sy_executable_save(executable, saved_path));
  sy_executable_release(executable);
  sy_program_release(program);

  reopen("host", NULL);
  refused(sy_compile_file(client, saved_path, NULL, &executable), "2 devices, but has 1");
  reopen("host-4", NULL);
  for (int trusts = 0; trusts < 2; trusts++) {
    ok(sy_compile_file(client, saved_path, &(sy_compile_options){.trust_saved_code = trusts},
                       &executable));
    const sy_signature *signature = sy_executable_signature(executable);
    assert_string_equal(signature->parameters[0].name, "x");
    assert_int_equal(signature->parameters[0].shape.dims[1], 3);
    assert_int_equal(signature->results[0].shape.dims[0], 2);
    sy_executable_release(executable);
  }
  assert_int_equal(stats().compilations, 1);
}

static void trusted_code_enters_no_cache(void **state) {
  (void)state;
  sy_executable *executable = compile_adder(6, &(sy_compile_options){.lift_constants = true});
  ok(sy_executable_save(executable, saved_path));
  sy_executable_release(executable);
  reopen("host", directory);
  for (int trusts = 1; trusts >= 0; trusts--) {
    ok(sy_compile_file(client, saved_path, &(sy_compile_options){.trust_saved_code = trusts},
                       &executable));
    assert_int_equal(sy_executable_cost(executable)->constant_bytes, sizeof(float));
    assert_float_equal(apply(executable), 7, 0);
    sy_cache_flush();
    assert_int_equal(stats().compilations, !trusts);
    assert_int_equal(stats().disk_writes, !trusts);
  }
}

static void a_small_device_is_refused(void **state) {
  (void)state;
  sy_executable *executable = compile(
      "ENTRY e {\n x = f32[1000000] parameter(0)\n ROOT y = f32[1000000] negate(x)\n}", NULL);
  ok(sy_executable_save(executable, saved_path));
  refused(sy_executable_save(executable, "/dev/full"), "No space left");
  sy_executable_release(executable);
  ok(sy_device_set_allocator(sy_client_device(client, 0),
                             &(sy_allocator_options){.bytes_limit = 1 << 20}));
  refused(sy_compile_file(client, saved_path, NULL, &executable), "device 0 has 1048576");
}

static sy_status give_up(void *context, sy_executable **out_executable) {
  (void)context, (void)out_executable;
  return sy_status_make(SY_CANCELLED, "nothing was made");
}

// To the child, the entry that is being made is like one of a thread that it does not have.
static sy_status fork_while_making(void *key, sy_executable **out_executable) {
  pid_t child = fork();
  if (!child) {
    alarm(20);
    sy_status status =
        executable_cache_get(client->cache, *(Bytes *)key, give_up, NULL, out_executable);
    _exit(sy_status_code(status) != SY_CANCELLED);
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  return give_up(NULL, out_executable);
}

static void a_child_does_not_wait_for_its_parent(void **state) {
  (void)state;
  Bytes key = {"key", 3};
  sy_executable *executable;
  refused(executable_cache_get(client->cache, key, fork_while_making, &key, &executable),
          "nothing was made");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(options_and_devices_are_in_the_key),
      TEST(the_least_recent_goes),
      TEST(the_least_frequent_goes),
      TEST(the_least_costly_for_its_size_goes),
      TEST(bytes_are_bounded),
      TEST(threads_compile_once),
      TEST(a_child_does_not_wait_for_its_parent),
      TEST(handlers_are_each_callers_own),
      TEST(built_programs_are_told_apart),
      TEST(pressure_takes_idle_executables),
      TEST(a_chip_has_its_own_entries),
      TEST(the_disk_is_bounded),
      TEST(a_built_program_keeps_its_shardings_in_a_file),
      TEST(trusted_code_enters_no_cache),
      TEST(a_small_device_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
