// A plan comes back from its image, and an image that was cut short is refused.
#include "exec/image.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static const Step steps[] = {{STEP_COPY, 0, 2, .count = 4}, {STEP_HOST, 2, 1}};
static const Location arrays[] = {{AREA_CONSTANTS}, {AREA_RESULT}, {AREA_WORKSPACE, .offset = 64}};
static const int aliases[] = {-1};
static int64_t dims[] = {2, 3};
static const HostArray host_arrays[] = {{3, {dims, 2}}, {5}};
static const HostCall calls[] = {
    {HOST_CUSTOM_CALL, "target", {"a\0b", 3}, 4, 7, "file:1:2", 1, 1, host_arrays},
    {HOST_SEND, "", {"", 0}, 0, 9, "", 1, 0, host_arrays}};
static const Plan plan = {.steps = steps,
                          .arrays = arrays,
                          .jobs = "job",
                          .constants = "four",
                          .host_calls = calls,
                          .result_aliases = aliases,
                          .step_count = COUNT_OF(steps),
                          .array_count = COUNT_OF(arrays),
                          .host_call_count = COUNT_OF(calls),
                          .job_bytes = 3,
                          .constant_bytes = 4,
                          .workspace_bytes = 128,
                          .result_count = 1};

static Bytes write_image(Arena *arena) {
  Pieces attachments = LIST_OF(Pieces, Bytes, {0}, {"code", 4});
  return pieces_join(arena, image_write(arena, &plan, attachments));
}

static void plan_survives_a_move(void **state) {
  (void)state;
  Arena arena = {0};
  Bytes first = write_image(&arena), moved = pieces_join(&arena, LIST_OF(Pieces, Bytes, first));
  memset((char *)first.at, 0, first.size);
  Image image;
  assert_null(image_open(moved, &image));
  assert_memory_equal(image.plan.steps, steps, sizeof steps);
  assert_memory_equal(image.plan.arrays, arrays, sizeof arrays);
  assert_memory_equal(image.plan.jobs, "job", 3);
  assert_memory_equal(image.plan.constants, "four", 4);
  assert_in_range(image.plan.constants - moved.at, 0, moved.size);
  assert_int_equal((uintptr_t)image.plan.constants % CACHE_LINE, 0);
  assert_int_equal(image.plan.result_aliases[0], -1);
  assert_int_equal(image.plan.workspace_bytes, 128);

  assert_int_equal(image.attachment_count, 2);
  assert_int_equal(image_attachment(&image, 0).size, 0);
  assert_memory_equal(image_attachment(&image, 1).at, "code", 4);

  image_bind_host_calls(&arena, &image);
  const HostCall *call = image.plan.host_calls;
  assert_string_equal(call->target, "target");
  assert_string_equal(call->place, "file:1:2");
  assert_memory_equal(call->config.at, "a\0b", 4);
  assert_true(ints_equal(call->arrays[0].dims, host_arrays[0].dims));
  assert_int_equal(call->arrays[1].dtype, 5);
  assert_int_equal(call[1].channel, 9);
  assert_true(ints_equal(call[1].arrays[0].dims, host_arrays[0].dims));
  arena_release(&arena);
}

static void every_shorter_image_is_refused(void **state) {
  (void)state;
  Arena arena = {0};
  Bytes bytes = write_image(&arena);
  while (bytes.size--) {
    sy_status status = image_open(bytes, &(Image){0});
    assert_int_equal(sy_status_code(status), SY_DATA_LOSS);
    sy_status_free(status);
  }
  arena_release(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(plan_survives_a_move),
                                     cmocka_unit_test(every_shorter_image_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
