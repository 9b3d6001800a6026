// Memory spaces, layouts and allocators, through the public API.
#include "systolic_memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#define KIB(count) ((size_t)(count) << 10)
#define MIB(count) ((size_t)(count) << 20)

static sy_client *client;
static sy_device *device;

static void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static void fails(sy_status status, sy_code code, const char *words) {
  assert_int_equal(sy_status_code(status), code);
  if (!strstr(sy_status_message(status), words)) fail_msg("%s", sy_status_message(status));
  sy_status_free(status);
}

static void open_client(const char *name) {
  sy_client_release(client);
  ok(sy_client_create(name, &client));
  device = sy_client_device(client, 0);
}

static int open_host(void **state) {
  (void)state;
  open_client("host-2");
  return 0;
}

static int close_client(void **state) {
  (void)state;
  size_t leaked = sy_device_memory_stats(device).bytes_in_use;
  sy_client_release(client);
  client = NULL;
  return leaked != 0;
}

static sy_status make_bytes(sy_device *memory, size_t size, sy_buffer **out_buffer) {
  return sy_buffer_create(memory, (sy_shape){SY_U8, 1, (int64_t[]){(int64_t)size}}, NULL,
                          out_buffer);
}

static sy_buffer *bytes(sy_device *memory, size_t size) {
  sy_buffer *buffer;
  ok(make_bytes(memory, size, &buffer));
  return buffer;
}

static sy_device *memory_of(sy_memory_space space) {
  sy_device *memory;
  ok(sy_device_memory(device, space, &memory));
  assert_int_equal(sy_device_memory_space(memory), space);
  return memory;
}

static void configure(sy_device *memory, size_t limit, sy_fit fit) {
  ok(sy_device_set_allocator(memory, &(sy_allocator_options){limit, fit}));
}

static sy_executable *compile(const char *text) {
  sy_program *program;
  sy_executable *executable;
  ok(sy_program_parse(text, strlen(text), "test", NULL, &program));
  ok(sy_compile(client, program, NULL, &executable));
  sy_program_release(program);
  return executable;
}

// ---- Allocators ---------------------------------------------------------------------------------

static void a_limit_is_exact_and_a_device_has_its_own(void **state) {
  (void)state;
  configure(device, MIB(4), SY_FIT_BEST);
  sy_buffer *held[4], *extra, *other = bytes(sy_client_device(client, 1), MIB(8));
  for (int i = 0; i < 4; i++) held[i] = bytes(device, MIB(1));
  fails(make_bytes(device, 1, &extra), SY_RESOURCE_EXHAUSTED, "its limit is 4194304");
  fails(sy_buffer_copy(other, device, &extra), SY_RESOURCE_EXHAUSTED, "its limit");
  fails(sy_device_set_allocator(device, &(sy_allocator_options){MIB(1)}), SY_FAILED_PRECONDITION,
        "4194304 are in use");
  sy_memory_stats stats = sy_device_memory_stats(device);
  assert_int_equal(stats.bytes_in_use, MIB(4));
  assert_int_equal(stats.failure_count, 2);
  assert_int_equal(stats.largest_free_block, 0);

  ok(sy_buffer_copy(held[0], memory_of(SY_MEMORY_HOST), &extra));
  for (int i = 0; i < 4; i++) sy_buffer_release(held[i]);
  stats = sy_device_memory_stats(device);
  assert_int_equal(stats.bytes_in_use, 0);
  assert_int_equal(stats.peak_bytes_in_use, MIB(4));
  sy_buffer_release(extra);
  sy_buffer_release(other);
}

static void a_shared_block_is_counted_where_it_is_held(void **state) {
  (void)state;
  sy_device *host = memory_of(SY_MEMORY_HOST);
  sy_buffer *first = bytes(device, MIB(1)), *second;
  ok(sy_buffer_copy(first, host, &second));
  assert_ptr_equal(sy_buffer_data(first), sy_buffer_data(second));
  sy_buffer_release(first);
  assert_int_equal(sy_device_memory_stats(device).bytes_in_use, 0);
  assert_int_equal(sy_device_memory_stats(device).bytes_cached, 0);
  assert_int_equal(sy_device_memory_stats(host).bytes_in_use, MIB(1));
  sy_buffer_release(second);
  assert_int_equal(sy_device_memory_stats(device).bytes_cached, MIB(1));
  assert_int_equal(sy_device_memory_stats(host).bytes_in_use, 0);
}

// Leaves holes of 2, 1 and 3 MiB, in that order, and asks for half a MiB.
static int hole_chosen_by(sy_fit fit) {
  static const int sizes[] = {2, 1, 1, 1, 3, 1};
  configure(device, MIB(9), fit);
  sy_buffer *held[6];
  const void *starts[6];
  for (int i = 0; i < 6; i++) starts[i] = sy_buffer_data(held[i] = bytes(device, MIB(sizes[i])));
  for (int i = 0; i < 6; i += 2) sy_buffer_release(held[i]);
  sy_buffer *placed = bytes(device, KIB(512));
  int hole = 0;
  while (hole < 6 && starts[hole] != sy_buffer_data(placed)) hole++;
  sy_buffer_release(placed);
  for (int i = 1; i < 6; i += 2) sy_buffer_release(held[i]);
  return hole / 2;
}

static void each_fit_picks_its_hole(void **state) {
  (void)state;
  assert_int_equal(hole_chosen_by(SY_FIT_FIRST), 0);
  assert_int_equal(hole_chosen_by(SY_FIT_BEST), 1);
  assert_int_equal(hole_chosen_by(SY_FIT_WORST), 2);
}

static void neighbours_coalesce(void **state) {
  (void)state;
  configure(device, MIB(8), SY_FIT_BEST);
  sy_buffer *held[8];
  for (int i = 0; i < 8; i++) held[i] = bytes(device, MIB(1));
  const void *first = sy_buffer_data(held[0]);
  for (int i = 0; i < 8; i += 2) sy_buffer_release(held[i]);
  sy_memory_stats stats = sy_device_memory_stats(device);
  assert_in_range(stats.largest_free_block, MIB(1), MIB(1) + KIB(8));
  assert_float_equal(stats.fragmentation, 0.75, 0.01);
  sy_buffer_release(held[1]);
  held[1] = bytes(device, MIB(3));
  assert_ptr_equal(sy_buffer_data(held[1]), first);
  sy_buffer_release(bytes(device, MIB(2))); // It fits the limit, and no hole.
  for (int i = 1; i < 8; i += 2) sy_buffer_release(held[i]);
  stats = sy_device_memory_stats(device);
  assert_int_equal(stats.largest_free_block, MIB(8));
  assert_true(stats.fragmentation == 0);
}

static void buddies_merge_only_with_each_other(void **state) {
  (void)state;
  configure(device, MIB(4), SY_FIT_BUDDY);
  sy_buffer *held[4];
  for (int i = 0; i < 4; i++) held[i] = bytes(device, KIB(600));
  for (int i = 1; i < 4; i++)
    assert_ptr_equal(sy_buffer_data(held[i]), (const char *)sy_buffer_data(held[0]) + MIB(i));
  sy_buffer_release(held[1]);
  sy_buffer_release(held[2]);
  assert_int_equal(sy_device_memory_stats(device).largest_free_block, MIB(1));
  sy_buffer_release(held[3]);
  assert_int_equal(sy_device_memory_stats(device).largest_free_block, MIB(2));
  sy_buffer_release(held[0]);
  assert_int_equal(sy_device_memory_stats(device).largest_free_block, MIB(4));
}

static void idle_pools_make_way(void **state) {
  (void)state;
  configure(device, MIB(1), SY_FIT_BEST);
  sy_buffer *held[200];
  for (int i = 0; i < 200; i++) held[i] = bytes(device, KIB(4));
  for (int i = 0; i < 200; i++) sy_buffer_release(held[i]);
  assert_int_equal(sy_device_memory_stats(device).bytes_cached, KIB(800));
  sy_buffer *large = bytes(device, KIB(900));
  assert_int_equal(sy_device_memory_stats(device).bytes_cached, 0);
  sy_buffer_release(large);
  sy_device_trim_memory(device);
  assert_int_equal(sy_device_memory_stats(device).bytes_cached, 0);
}

static void check_and_release(sy_buffer *buffer, int mark) {
  if (!buffer) return;
  const unsigned char *data = sy_buffer_data(buffer);
  size_t size = sy_buffer_stored_bytes(buffer);
  assert_true(data[0] == mark && !memcmp(data, data + 1, size - 1));
  sy_buffer_release(buffer);
}

static void live_blocks_survive_any_history(void **state) {
  (void)state;
  enum { SLOTS = 40, STEPS = 3000, STEPS_PER_POLICY = 250 };
  sy_buffer *held[SLOTS] = {0};
  unsigned seed = 1;
  for (int step = 0; step < STEPS; step++) {
    int phase = step / STEPS_PER_POLICY, slot = rand_r(&seed) % SLOTS;
    if (step % STEPS_PER_POLICY == 0) configure(device, phase % 3 ? MIB(24) : 0, phase % 4);
    if (step % 97 == 0) sy_device_trim_memory(device);
    check_and_release(held[slot], slot);
    size_t size = 1 + ((size_t)rand_r(&seed) % KIB(512) >> rand_r(&seed) % 7);
    held[slot] = bytes(device, size);
    memset((void *)sy_buffer_data(held[slot]), slot, size);
  }
  for (int slot = 0; slot < SLOTS; slot++) check_and_release(held[slot], slot);
  configure(device, 0, SY_FIT_BEST);
  assert_int_equal(sy_device_memory_stats(device).largest_free_block, 0);
}

static void temporaries_count_on_every_device(void **state) {
  (void)state;
  sy_executable *sort = compile("HloModule m, replica_count=2\n"
                                "less { a = f32[] parameter(0)  b = f32[] parameter(1)\n"
                                "  ROOT c = pred[] compare(a, b), direction=LT }\n"
                                "ENTRY main { i = f32[100000] iota(), iota_dimension=0\n"
                                "  id = u32[] replica-id()  f = f32[] convert(id)\n"
                                "  k = f32[100000] broadcast(f), dimensions={}\n"
                                "  x = f32[100000] subtract(k, i)\n"
                                "  s = f32[100000] sort(x), dimensions={0}, to_apply=less\n"
                                "  ROOT r = f32[1] slice(s), slice={[0:1]} }");
  sy_buffer *results[2];
  configure(sy_client_device(client, 1), KIB(100), SY_FIT_BEST);
  fails(sy_execute(sort, NULL, 0, NULL, results, 2), SY_RESOURCE_EXHAUSTED, "on host:1");
  sy_executable_release(sort);
}

// ---- Spaces -------------------------------------------------------------------------------------

static long locked_kib(void) {
  FILE *status = fopen("/proc/self/status", "re");
  if (!status) abort();
  long kib = -1;
  for (char line[128]; fgets(line, sizeof line, status);)
    if (!strncmp(line, "VmLck:", strlen("VmLck:"))) kib = strtol(line + strlen("VmLck:"), NULL, 10);
  fclose(status);
  return kib;
}

static void pinned_memory_is_locked(void **state) {
  (void)state;
  if (mlock(NULL, 1) == 0) skip(); // Sanitizers make it do nothing.
  long before = locked_kib();
  sy_buffer *pinned = bytes(memory_of(SY_MEMORY_PINNED), KIB(64));
  assert_int_equal(locked_kib() - before, 64);
  assert_int_equal(sy_device_memory_stats(sy_buffer_device(pinned)).bytes_in_use, KIB(64));
  assert_int_equal(sy_device_memory_stats(device).bytes_in_use, 0);
  sy_buffer_release(pinned);
  assert_int_equal(locked_kib(), before);
}

static void on_chip_memories_have_the_chips_sizes(void **state) {
  (void)state;
  sy_device *memory;
  fails(sy_device_memory(device, SY_MEMORY_VMEM, &memory), SY_NOT_FOUND, "has no VMEM");
  open_client("v5e-1");
  sy_device *vmem = memory_of(SY_MEMORY_VMEM), *smem = memory_of(SY_MEMORY_SMEM);
  sy_buffer *buffer, *scalars = bytes(smem, MIB(1));
  fails(make_bytes(smem, 1, &buffer), SY_RESOURCE_EXHAUSTED, "out of SMEM");
  fails(make_bytes(vmem, MIB(128) + 1, &buffer), SY_RESOURCE_EXHAUSTED, "out of VMEM");
  ok(sy_buffer_create(vmem, (sy_shape){SY_F32, 2, (int64_t[]){8, 100}}, NULL, &buffer));
  sy_memory_stats stats = sy_device_memory_stats(vmem);
  assert_true(stats.is_modelled);
  assert_int_equal(stats.bytes_in_use, 8 * 128 * 4);
  assert_int_equal(stats.bytes_limit, MIB(128));
  assert_int_equal(stats.failure_count, 1);
  assert_int_equal(sy_device_memory_stats(device).bytes_in_use, 0);
  sy_buffer_release(buffer);
  sy_buffer_release(scalars);

  configure(device, KIB(4), SY_FIT_BEST);
  fails(make_bytes(device, KIB(5), &buffer), SY_RESOURCE_EXHAUSTED, "out of HBM");
  fails(sy_device_set_allocator(smem, &(sy_allocator_options){MIB(2)}), SY_INVALID_ARGUMENT,
        "has 1048576 of SMEM");
}

// ---- Layouts ------------------------------------------------------------------------------------

static sy_buffer *counting(sy_device *memory, sy_shape shape, sy_buffer_options options) {
  int32_t *values = malloc(sy_shape_bytes(shape) + 1);
  for (int i = 0; i < sy_shape_elements(shape); i++) values[i] = i + 1;
  sy_buffer *buffer;
  ok(sy_buffer_create_as(memory, shape, values, &options, &buffer));
  free(values);
  return buffer;
}

static void assert_counts(const sy_buffer *buffer, int step) {
  sy_shape shape = sy_buffer_shape(buffer);
  int32_t *values = malloc(sy_shape_bytes(shape) + 1);
  ok(sy_buffer_read(buffer, values, sy_shape_bytes(shape)));
  for (int i = 0; i < sy_shape_elements(shape); i++) assert_int_equal(values[i], (i + 1) * step);
  free(values);
}

static void assert_stored(sy_layout layout, const int32_t *expected, size_t size) {
  sy_shape shape = {SY_S32, 2, (int64_t[]){3, 5}};
  sy_buffer *made = counting(device, shape, (sy_buffer_options){layout}), *lent;
  assert_int_equal(sy_buffer_stored_bytes(made), size);
  assert_memory_equal(sy_buffer_data(made), expected, size);
  sy_buffer_options same = {sy_buffer_layout(made)};
  ok(sy_buffer_borrow_as(device, shape, expected, &same, NULL, NULL, &lent));
  assert_counts(lent, 1);
  sy_buffer_release(made);
  sy_buffer_release(lent);
}

static void elements_lie_where_xla_puts_them(void **state) {
  (void)state;
  static const int32_t columns[] = {1, 6, 11, 2, 7, 12, 3, 8, 13, 4, 9, 14, 5, 10, 15};
  assert_stored(sy_layout_column_major(), columns, sizeof columns);
  static const int32_t tiles[] = {1,  2,  6, 7, 3,  4,  8, 9, 5,  0, 10, 0,
                                  11, 12, 0, 0, 13, 14, 0, 0, 15, 0, 0,  0};
  assert_stored((sy_layout){.tiles = {{2, 2}}}, tiles, sizeof tiles);
  static const int32_t paired[] = {1,  6, 2,  7, 3,  8, 4,  9, 5,  10, 0, 0, 0, 0, 0, 0,
                                   11, 0, 12, 0, 13, 0, 14, 0, 15, 0,  0, 0, 0, 0, 0, 0};
  assert_stored((sy_layout){.tiles = {{2, 4}, {2, 1}}}, paired, sizeof paired);
}

static const char DOUBLE[] = "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
                             "ENTRY main { x = s32[3,37,150] parameter(0)\n"
                             "  ROOT y = s32[3,37,150] add(x, x) }";
static const sy_shape DOUBLE_SHAPE = {SY_S32, 3, (const int64_t[]){3, 37, 150}};

static void programs_read_any_layout_in_any_space(void **state) {
  (void)state;
  open_client("v5e-1");
  sy_executable *twice = compile(DOUBLE);
  const sy_layout layouts[] = {{0},
                               sy_layout_column_major(),
                               {(int64_t[]){1, 2, 0}},
                               {.tiles = {{8, 128}}},
                               {(int64_t[]){1, 0, 2}, {{2, 16}, {2, 1}}},
                               {.tiles = {{64}, {8}, {2, 1}}}};
  enum { COUNT = sizeof layouts / sizeof *layouts };
  for (int space = SY_MEMORY_DEVICE; space <= SY_MEMORY_SMEM; space++)
    for (int i = 0; i < COUNT; i++) {
      sy_buffer *x = counting(memory_of(space), DOUBLE_SHAPE, (sy_buffer_options){layouts[i]});
      sy_buffer *y, *converted;
      ok(sy_buffer_copy_as(x, device, &(sy_buffer_options){layouts[(i + space) % COUNT]},
                           &converted));
      assert_counts(converted, 1);
      sy_buffer_release(converted);
      for (int donate = 0; donate < 2; donate++) {
        ok(sy_execute(twice, &x, 1, &(sy_execute_options){(bool[]){donate}}, &y, 1));
        assert_counts(y, 2);
        sy_buffer_release(y);
      }
    }
  assert_int_equal(sy_device_memory_stats(memory_of(SY_MEMORY_HOST)).bytes_in_use, 0);
  sy_executable_release(twice);
}

static void refuses_layout(sy_layout layout, const char *words) {
  sy_buffer *buffer;
  fails(sy_buffer_create_as(device, DOUBLE_SHAPE, NULL, &(sy_buffer_options){layout}, &buffer),
        SY_INVALID_ARGUMENT, words);
}

static void bad_layouts_are_refused(void **state) {
  (void)state;
  refuses_layout((sy_layout){(int64_t[]){0, 0, 1}}, "each of the 3 dimensions once");
  refuses_layout((sy_layout){(int64_t[]){0, 1, 3}}, "entry 2 is 3");
  refuses_layout((sy_layout){.tiles = {{1, 1, 1, 1}}}, "a tile has 4 dimensions");
  refuses_layout((sy_layout){.tiles = {{-8}}}, "the size -8");
  refuses_layout((sy_layout){.tiles = {{8, 8}, {3, 1}}}, "does not divide");
  refuses_layout((sy_layout){.tiles = {{INT32_MAX, INT32_MAX, INT32_MAX}}}, "too large");
}

static void a_read_only_buffer_cannot_be_donated(void **state) {
  (void)state;
  sy_executable *twice = compile(DOUBLE);
  sy_buffer *x = counting(device, DOUBLE_SHAPE, (sy_buffer_options){.read_only = true}), *y;
  assert_true(sy_buffer_is_read_only(x));
  sy_buffer_retain(x);
  fails(sy_execute(twice, &x, 1, &(sy_execute_options){(bool[]){true}}, &y, 1), SY_INVALID_ARGUMENT,
        "read-only and cannot be donated");
  ok(sy_execute(twice, &x, 1, NULL, &y, 1));
  assert_counts(x, 1);
  assert_counts(y, 2);
  sy_buffer_release(x);
  sy_buffer_release(y);
  sy_executable_release(twice);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_host, close_client)

int main(void) {
  setenv("SYSTOLIC_CACHE", "off", 1);
  const struct CMUnitTest tests[] = {
      TEST(a_limit_is_exact_and_a_device_has_its_own),
      TEST(a_shared_block_is_counted_where_it_is_held),
      TEST(each_fit_picks_its_hole),
      TEST(neighbours_coalesce),
      TEST(buddies_merge_only_with_each_other),
      TEST(idle_pools_make_way),
      TEST(live_blocks_survive_any_history),
      TEST(temporaries_count_on_every_device),
      TEST(pinned_memory_is_locked),
      TEST(on_chip_memories_have_the_chips_sizes),
      TEST(elements_lie_where_xla_puts_them),
      TEST(programs_read_any_layout_in_any_space),
      TEST(bad_layouts_are_refused),
      TEST(a_read_only_buffer_cannot_be_donated),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
