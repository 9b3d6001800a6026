// Fails each allocation of a job in turn, and expects an error or the right result, and no leak.
//
// The linker sends the library's calls to the functions here (tests/CMakeLists.txt). Those for an
// arena count too, so the compiler is abandoned at every point where it could be.
#include "base/arena.h"
#include "codegen/codegen.h"
#include "systolic_builder.h"
#include "systolic_cache.h"
#include "systolic_estimate.h"
#include "systolic_memory.h"
#include "systolic_tasks.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

// ---- The wrappers -------------------------------------------------------------------------------

static _Thread_local bool is_watched; // Not while LLVM runs: it cannot recover.
static long countdown, live_count;
static void *live; // A tree of the blocks that the job has taken.

static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static bool llvm_must_fail;
static void *volatile abandoned_machine; // So that LeakSanitizer does not report it.

static bool must_fail(void) {
  if (!is_watched || countdown-- != 0) return false;
  errno = ENOMEM;
  return true;
}

static int compare_addresses(const void *a, const void *b) { return (a > b) - (a < b); }

static void *note(void *block) {
  if (!block || !is_watched) return block;
  pthread_mutex_lock(&live_lock);
  if (!tfind(block, &live, compare_addresses))
    live_count += tsearch(block, &live, compare_addresses) != NULL;
  pthread_mutex_unlock(&live_lock);
  return block;
}

static void forget(void *block) {
  pthread_mutex_lock(&live_lock);
  if (block && tdelete(block, &live, compare_addresses)) live_count--;
  pthread_mutex_unlock(&live_lock);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
__attribute__((weak, visibility("default"))) void __lsan_disable(void), __lsan_enable(void);
__typeof__(malloc) __real_malloc;
__typeof__(calloc) __real_calloc;
__typeof__(realloc) __real_realloc;
__typeof__(aligned_alloc) __real_aligned_alloc;
__typeof__(strdup) __real_strdup;
__typeof__(free) __real_free;
__typeof__(mmap) __real_mmap;
__typeof__(arena_alloc) __real_arena_alloc;
__typeof__(arena_copy) __real_arena_copy;
__typeof__(codegen_compile) __real_codegen_compile;

void *__wrap_malloc(size_t size) { return must_fail() ? NULL : note(__real_malloc(size)); }
char *__wrap_strdup(const char *text) { return must_fail() ? NULL : note(__real_strdup(text)); }

void *__wrap_calloc(size_t count, size_t size) {
  return must_fail() ? NULL : note(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return must_fail() ? NULL : note(__real_aligned_alloc(alignment, size));
}

void *__wrap_realloc(void *block, size_t size) {
  if (must_fail()) return NULL;
  forget(block);
  return note(__real_realloc(block, size));
}

void __wrap_free(void *block) {
  forget(block);
  __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
  return must_fail() ? MAP_FAILED : __real_mmap(at, size, protection, flags, file, offset);
}

void *__wrap_arena_alloc(Arena *arena, size_t count, size_t size) {
  if (must_fail()) arena_raise(arena, status_out_of_memory());
  return __real_arena_alloc(arena, count, size);
}

void *__wrap_arena_copy(Arena *arena, const void *data, size_t size) {
  if (must_fail()) arena_raise(arena, status_out_of_memory());
  return __real_arena_copy(arena, data, size);
}

sy_status __wrap_codegen_compile(const Kernel *kernel, Isa isa, Bytes *out_code) {
  if (must_fail()) return status_out_of_memory();
  bool was_watched = is_watched;
  is_watched = false;
  sy_status status = __real_codegen_compile(kernel, isa, out_code);
  is_watched = was_watched;
  return status;
}

// llvm::report_fatal_error(const char *, bool)
_Noreturn void _ZN4llvm18report_fatal_errorEPKcb(const char *reason, bool wants_report);
int __real_LLVMTargetMachineEmitToMemoryBuffer(void *, void *, int, char **, void **);

int __wrap_LLVMTargetMachineEmitToMemoryBuffer(void *machine, void *module, int kind,
                                               char **message, void **object) {
  if (llvm_must_fail) {
    abandoned_machine = machine;
    _ZN4llvm18report_fatal_errorEPKcb("on purpose", false);
  }
  return __real_LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, message, object);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

// Returns whether the job had so many allocations.
static bool run_failing(sy_status (*job)(const void *), const void *input, long position) {
  countdown = position;
  is_watched = true;
  sy_status status = job(input);
  bool was_reached = countdown < 0;
  if (status && (!was_reached || sy_status_code(status) != SY_RESOURCE_EXHAUSTED))
    fail_msg("failing allocation %ld: %s", position, sy_status_message(status));
  sy_status_free(status);
  countdown = -1;
  is_watched = false;
  return was_reached;
}

// The first sweep also fills what the process keeps for good, such as its cache of kernels.
static void fail_each(sy_status (*job)(const void *), const void *input) {
  long count = 0;
  while (run_failing(job, input, count)) count++;
  long kept = live_count;
  for (long position = 0; run_failing(job, input, position); position++)
    if (live_count != kept) fail_msg("failing allocation %ld leaks", position);
  assert_true(count > 0);
  print_message("%ld allocations\n", count);
}

// ---- The jobs -----------------------------------------------------------------------------------

typedef struct {
  const char *device, *text;
  sy_executor executor;
  float expected; // Of the result's first element, if the input is all ones.
} Job;

enum { MOST_DEVICES = 2, SIDE = 72 };

static sy_status check_result(const Job *job, sy_buffer *result) {
  if (*(const float *)sy_buffer_data(result) == job->expected) return NULL;
  return sy_status_make(SY_INTERNAL, "the result is wrong");
}

static sy_status execute(const Job *job, sy_executable *executable, sy_buffer *whole) {
  int count = sy_executable_signature(executable)->device_count;
  sy_buffer *inputs[MOST_DEVICES] = {0}, *results[MOST_DEVICES] = {0}, *joined = NULL;
  sy_status status = NULL;
  for (int i = 0; !status && i < count; i++)
    status = sy_shard_input(executable, 0, i, whole, &inputs[i]);
  if (!status) status = sy_execute(executable, inputs, count, NULL, results, count);
  if (!status) status = sy_join_result(executable, 0, 0, results, &joined);
  if (!status) status = check_result(job, joined);
  sy_buffer_release(joined);
  for (int i = 0; i < count; i++) {
    sy_buffer_release(inputs[i]);
    sy_buffer_release(results[i]);
  }
  return status;
}

static sy_status make_ones(sy_client *client, sy_buffer **out_buffer) {
  static float ones[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 1;
  return sy_buffer_create_as(sy_client_device(client, 0),
                             (sy_shape){SY_F32, 2, (int64_t[]){SIDE, SIDE}}, ones,
                             &(sy_buffer_options){{.tiles = {{8, 16}}}}, out_buffer);
}

static sy_status compile_and_run(const void *input) {
  const Job *job = input;
  sy_client *client = NULL;
  sy_program *program = NULL;
  sy_executable *executable = NULL;
  sy_buffer *ones = NULL;
  sy_compile_options options = {.executor = job->executor};
  sy_status status = sy_client_create(job->device, &client);
  if (!status) status = sy_program_parse(job->text, strlen(job->text), "job", NULL, &program);
  if (!status) status = sy_compile(client, program, &options, &executable);
  if (!status) status = make_ones(client, &ones);
  if (!status) status = execute(job, executable, ones);
  sy_buffer_release(ones);
  sy_executable_release(executable);
  sy_program_release(program);
  sy_client_release(client);
  return status;
}

static const char LOOP[] =
    "func.func @main(%x: tensor<72x72xf32>) -> tensor<72x72xf32> {\n"
    "  %zero = stablehlo.constant dense<0> : tensor<i32>\n"
    "  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<72x72xf32> cond {\n"
    "    %two = stablehlo.constant dense<2> : tensor<i32>\n"
    "    %go = stablehlo.compare LT, %i, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
    "    stablehlo.return %go : tensor<i1>\n"
    "  } do {\n"
    "    %one = stablehlo.constant dense<1> : tensor<i32>\n"
    "    %next = stablehlo.add %i, %one : tensor<i32>\n"
    "    %z = stablehlo.add %y, %x : tensor<72x72xf32>\n"
    "    stablehlo.return %next, %z : tensor<i32>, tensor<72x72xf32>\n"
    "  }\n"
    "  return %r#1 : tensor<72x72xf32>\n"
    "}";

static const char SHARDED[] =
    "HloModule m, num_partitions=2\n"
    "ENTRY main { x = f32[72,72] parameter(0), sharding={devices=[1,2]<=[2]}\n"
    "  ROOT y = f32[72,72] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1} }";

static void a_loop_on_the_interpreter(void **state) {
  (void)state;
  fail_each(compile_and_run, &(Job){"host", LOOP, SY_EXECUTOR_INTERPRETER, 3});
}

static void a_loop_in_machine_code(void **state) {
  (void)state;
  fail_each(compile_and_run, &(Job){"host", LOOP, SY_EXECUTOR_NATIVE, 3});
}

static void a_sharded_product_on_a_virtual_tpu(void **state) {
  (void)state;
  fail_each(compile_and_run, &(Job){"v5e-4", SHARDED, SY_EXECUTOR_INTERPRETER, SIDE});
}

static void a_fatal_error_of_llvm_is_a_status(void **state) {
  (void)state;
  Job job = {"host", "ENTRY main { x = f32[72,72] parameter(0)  ROOT y = f32[72,72] negate(x) }",
             SY_EXECUTOR_NATIVE, -1};
  llvm_must_fail = true;
  if (__lsan_disable) __lsan_disable(); // LLVM's objects are abandoned.
  sy_status status = compile_and_run(&job);
  if (__lsan_enable) __lsan_enable();
  llvm_must_fail = false;
  assert_non_null(strstr(sy_status_message(status), "LLVM cannot compile a kernel: on purpose"));
  sy_status_free(status);
  job.text = "ENTRY main { x = f32[72,72] parameter(0)  ROOT y = f32[72,72] abs(x) }";
  job.expected = 1;
  assert_null(compile_and_run(&job));
}

static sy_status estimate_and_print(const void *text) {
  sy_program *program = NULL;
  sy_report *report = NULL;
  char *printed = NULL;
  sy_status status = sy_program_parse(text, strlen(text), "job", NULL, &program);
  if (!status) status = sy_estimate(program, "v5e-4", &report);
  if (!status) status = sy_program_text(program, &printed);
  sy_text_release(printed);
  sy_report_release(report);
  sy_program_release(program);
  return status;
}

static void an_estimate(void **state) {
  (void)state;
  fail_each(estimate_and_print, SHARDED);
}

static sy_status save_and_load(const void *path) {
  sy_client *client = NULL;
  sy_buffer *ones = NULL;
  sy_tensors *tensors = NULL;
  sy_status status = sy_client_create("host", &client);
  if (!status) status = make_ones(client, &ones);
  if (!status) status = sy_buffer_save(ones, path);
  if (!status) status = sy_tensors_load(sy_client_device(client, 0), path, &tensors);
  sy_tensors_release(tensors);
  sy_buffer_release(ones);
  sy_client_release(client);
  return status;
}

static void fail_each_with_file(sy_status (*job)(const void *path)) {
  char path[] = "/tmp/systolic-XXXXXX";
  close(mkstemp(path));
  fail_each(job, path);
  unlink(path);
}

static void a_tensor_file(void **state) {
  (void)state;
  fail_each_with_file(save_and_load);
}

static sy_status build_and_save(sy_client *client, const char *path) {
  sy_builder *b = sy_builder_create("built");
  sy_value *x = sy_parameter(b, "x", SY_SHAPE(SY_F32, SIDE, SIDE));
  sy_program *program = NULL;
  sy_executable *executable = NULL;
  sy_status status = sy_builder_finish(b, SY_VALUES(sy_add(b, x, x)), &program);
  if (!status) status = sy_compile(client, program, NULL, &executable);
  if (!status) status = sy_executable_save(executable, path);
  sy_executable_release(executable);
  sy_program_release(program);
  return status;
}

static sy_status submit(sy_client *client, sy_executable *executable, sy_buffer *input) {
  sy_queue *queue = NULL;
  sy_task *task = NULL;
  sy_buffer *result = NULL;
  sy_status status = sy_queue_create(client, NULL, &queue);
  if (!status) status = sy_submit(queue, executable, &input, 1, NULL, &task);
  if (!status) status = sy_task_wait(task, &result, 1);
  if (!status) status = check_result(&(Job){.expected = 2}, result);
  sy_buffer_release(result);
  sy_task_release(task);
  sy_queue_release(queue);
  return status;
}

static sy_status build_save_load_and_submit(const void *path) {
  sy_client *client = NULL;
  sy_executable *executable = NULL;
  sy_buffer *ones = NULL;
  sy_status status = sy_client_create("host", &client);
  if (!status) status = build_and_save(client, path);
  if (!status) sy_cache_clear(client);
  if (!status) status = sy_compile_file(client, path, NULL, &executable);
  if (!status) status = make_ones(client, &ones);
  if (!status) status = submit(client, executable, ones);
  sy_buffer_release(ones);
  sy_executable_release(executable);
  sy_client_release(client);
  return status;
}

static void a_built_program_that_is_saved_and_queued(void **state) {
  (void)state;
  fail_each_with_file(build_save_load_and_submit);
}

int main(void) {
  setenv("SYSTOLIC_CACHE", "off", 1);
  setenv("SYSTOLIC_THREADS", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_on_the_interpreter),
      cmocka_unit_test(a_loop_in_machine_code),
      cmocka_unit_test(a_sharded_product_on_a_virtual_tpu),
      cmocka_unit_test(a_fatal_error_of_llvm_is_a_status),
      cmocka_unit_test(an_estimate),
      cmocka_unit_test(a_tensor_file),
      cmocka_unit_test(a_built_program_that_is_saved_and_queued),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
