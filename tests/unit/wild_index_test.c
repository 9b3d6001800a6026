// No index in a program's data reaches outside a buffer, on either executor.
//
// The table that is read lies between two pages that fault, and the result between two arrays that
// must stay zero.
#include "base/macros.h"
#include "systolic_memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

// The table is whole pages of any size, and far from small enough to be copied to a temporary.
enum { ROWS = 256, COLUMNS = 64, TABLE_BYTES = ROWS * COLUMNS * 4, INDEX_COUNT = 2 * ROWS };

// Each computes an f32[256,64] from the table x and the indices i, which have the type $.
static const char *const bodies[] = {
    "y = f32[256,1,64] gather(x, i), offset_dims={1,2}, collapsed_slice_dims={},"
    " start_index_map={0,1}, index_vector_dim=1, slice_sizes={1,64}\n"
    "ROOT z = f32[256,64] reshape(y)",

    "y = f32[256,8,8] gather(x, i), offset_dims={1,2}, collapsed_slice_dims={},"
    " start_index_map={0,1}, index_vector_dim=1, slice_sizes={8,8}\n"
    "ROOT z = f32[256,64] reshape(y)",

    "y = f32[256] gather(x, i), offset_dims={}, collapsed_slice_dims={0,1},"
    " start_index_map={0,1}, index_vector_dim=1, slice_sizes={1,1}\n"
    "ROOT z = f32[256,64] broadcast(y), dimensions={0}",

    "u = f32[256,8,8] reshape(x)\n"
    "ROOT z = f32[256,64] scatter(x, i, u), update_window_dims={1,2}, inserted_window_dims={},"
    " scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=add",

    "one = f32[] constant(1)  u = f32[256] broadcast(one), dimensions={}\n"
    "ROOT z = f32[256,64] scatter(x, i, u), update_window_dims={}, inserted_window_dims={0,1},"
    " scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=add,"
    " indices_are_sorted=true, unique_indices=true",

    "s = f32[9,17] dynamic-slice(x, a, b), dynamic_slice_sizes={9,17}  n = f32[9,17] negate(s)\n"
    "ROOT z = f32[256,64] dynamic-update-slice(x, n, b, a)",

    "w = f32[4,64,64] reshape(x)  f = $[512] reshape(i)  g = $[4] slice(f), slice={[0:4]}\n"
    "ROOT z = f32[256,64] ragged-dot(x, w, g), lhs_contracting_dims={1}, rhs_contracting_dims={1},"
    " lhs_ragged_dims={0}, rhs_group_dims={0}",

    "k = s32[] convert(a)\n"
    "ROOT z = f32[256,64] conditional(k, x, x), branch_computations={flip, flip}",
};

static const char PROLOGUE[] =
    "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
    "flip { x = f32[256,64] parameter(0)  ROOT y = f32[256,64] negate(x) }\n"
    "ENTRY main { x = f32[256,64] parameter(0)  i = $[256,2] parameter(1)\n"
    "a0 = $[1,1] slice(i), slice={[0:1], [0:1]}  a = $[] reshape(a0)\n"
    "b0 = $[1,1] slice(i), slice={[0:1], [1:2]}  b = $[] reshape(b0)\n";

// Narrower types take the low bytes.
static const int64_t wild[] = {-1,       0,        1,         56,        57,        63,
                               64,       248,      249,       255,       256,       -128,
                               -256,     1 << 24,  1 << 26,   INT32_MAX, INT32_MIN, UINT32_MAX + 1L,
                               1L << 56, 1L << 62, INT64_MAX, INT64_MIN};

static sy_client *client;
static sy_buffer *table;

static void ok(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static sy_executable *compile(const char *body, sy_dtype index_type, sy_executor executor) {
  char pattern[2048], text[4096], *end = text;
  snprintf(pattern, sizeof pattern, "%s%s }", PROLOGUE, body);
  for (const char *c = pattern; *c; c++)
    end = stpcpy(end, *c == '$' ? sy_dtype_name(index_type) : (char[]){*c, 0});
  sy_program *program;
  sy_executable *executable;
  ok(sy_program_parse(text, strlen(text), "test", NULL, &program));
  ok(sy_compile(client, program, &(sy_compile_options){.executor = executor}, &executable));
  sy_program_release(program);
  return executable;
}

static sy_buffer *make_indices(sy_dtype dtype, unsigned seed) {
  char data[INDEX_COUNT * sizeof(int64_t)];
  size_t size = sy_dtype_bytes(dtype);
  for (int i = 0; i < INDEX_COUNT; i++)
    memcpy(data + i * size, &wild[rand_r(&seed) % COUNT_OF(wild)], size);
  sy_buffer *indices;
  ok(sy_buffer_create(sy_client_device(client, 0), (sy_shape){dtype, 2, (int64_t[]){ROWS, 2}}, data,
                      &indices));
  return indices;
}

// A buddy allocator leaves no gaps, so every block of the run has zeros on both sides.
static void run_fenced(sy_executable *executable, sy_buffer *indices, float *out_result) {
  enum { BLOCKS = 9 };
  static const char zeros[TABLE_BYTES];
  sy_buffer *blocks[BLOCKS], *result;
  for (int i = 0; i < BLOCKS; i++)
    ok(sy_buffer_create(sy_client_device(client, 0), sy_buffer_shape(table), NULL, &blocks[i]));
  for (int i = 1; i < BLOCKS; i += 2) sy_buffer_release(blocks[i]);
  ok(sy_execute(executable, (sy_buffer *[]){table, indices}, 2, NULL, &result, 1));
  uintptr_t offset = (uintptr_t)sy_buffer_data(result) - (uintptr_t)sy_buffer_data(blocks[0]);
  assert_in_range(offset, TABLE_BYTES, BLOCKS * TABLE_BYTES);
  ok(sy_buffer_read(result, out_result, TABLE_BYTES));
  sy_buffer_release(result);
  for (int i = 0; i < BLOCKS; i += 2) {
    assert_true(!memcmp(sy_buffer_data(blocks[i]), zeros, TABLE_BYTES));
    sy_buffer_release(blocks[i]);
  }
}

static void try_body(const char *body, sy_dtype dtype) {
  enum { DRAWS = 40 };
  static float results[2][ROWS * COLUMNS];
  sy_executable *interpreted = compile(body, dtype, SY_EXECUTOR_INTERPRETER);
  sy_executable *native = compile(body, dtype, SY_EXECUTOR_NATIVE);
  for (unsigned seed = 0; seed < DRAWS; seed++) {
    sy_buffer *indices = make_indices(dtype, seed);
    run_fenced(interpreted, indices, results[0]);
    run_fenced(native, indices, results[1]);
    assert_memory_equal(results[0], results[1], TABLE_BYTES);
    sy_buffer_release(indices);
  }
  sy_executable_release(interpreted);
  sy_executable_release(native);
}

static void wild_indices_stay_inside(void **state) {
  (void)state;
  static const sy_dtype dtypes[] = {SY_S8, SY_U8, SY_S32, SY_U32, SY_S64, SY_U64};
  char *pages = mmap(NULL, (size_t)3 * TABLE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  float *values = (float *)(pages + TABLE_BYTES);
  assert_int_equal(mprotect(values, TABLE_BYTES, PROT_READ | PROT_WRITE), 0);
  for (int i = 0; i < ROWS * COLUMNS; i++) values[i] = (float)(1 + i % 7);
  ok(sy_client_create("host", &client));
  sy_device *device = sy_client_device(client, 0);
  ok(sy_device_set_allocator(device, &(sy_allocator_options){.fit = SY_FIT_BUDDY}));
  ok(sy_buffer_borrow(device, (sy_shape){SY_F32, 2, (int64_t[]){ROWS, COLUMNS}}, values, NULL, NULL,
                      &table));
  for (int i = 0; i < COUNT_OF(bodies); i++)
    for (int j = 0; j < COUNT_OF(dtypes); j++) try_body(bodies[i], dtypes[j]);
  sy_buffer_release(table);
  sy_client_release(client);
  munmap(pages, (size_t)3 * TABLE_BYTES);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(wild_indices_stay_inside)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
