// The public builder: regions, custom operations, devices and errors. test_builder.py checks the
// values of the operations on whole arrays.
#include "systolic_builder.h"
#include "systolic_cache.h"
#include "systolic_compare.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_ARRAYS = 16 };

static const sy_shape f32 = {SY_F32}, s32 = {SY_S32};

static void succeed(sy_status status) {
  if (status) fail_msg("%s", sy_status_message(status));
}

static void refused(sy_builder *b, sy_value *result, const char *part) {
  sy_program *program;
  sy_status status = sy_builder_finish(b, SY_VALUES(result), &program);
  assert_int_equal(sy_status_code(status), SY_INVALID_ARGUMENT);
  if (!strstr(sy_status_message(status), part)) fail_msg("%s", sy_status_message(status));
  sy_status_free(status);
}

static sy_executable *compile(const char *device, sy_builder *b, sy_values results,
                              const sy_compile_options *options) {
  sy_client *client;
  sy_program *program;
  sy_executable *executable;
  succeed(sy_client_create(device, &client));
  succeed(sy_builder_finish(b, results, &program));
  succeed(sy_compile(client, program, options, &executable));
  sy_program_release(program);
  sy_client_release(client);
  return executable;
}

// Runs on whole arrays, compares each result, and releases the executable.
static void check(sy_executable *executable, const void *const *inputs,
                  const void *const *expected) {
  const sy_signature *s = sy_executable_signature(executable);
  sy_buffer *shards[MOST_ARRAYS] = {0}, *results[MOST_ARRAYS] = {0}, *whole;
  int input_count = s->device_count * s->parameter_count;
  for (int i = 0; i < input_count; i++) {
    int parameter = i % s->parameter_count;
    succeed(sy_buffer_create(s->devices[0], s->parameters[parameter].whole_shape, inputs[parameter],
                             &whole));
    succeed(sy_shard_input(executable, parameter, i / s->parameter_count, whole, &shards[i]));
    sy_buffer_release(whole);
  }
  succeed(sy_execute(executable, shards, input_count, NULL, results,
                     s->device_count * s->result_count));
  for (int i = 0; i < s->result_count; i++) {
    succeed(sy_join_result(executable, i, 0, results, &whole));
    assert_memory_equal(sy_buffer_data(whole), expected[i], sy_shape_bytes(sy_buffer_shape(whole)));
    sy_buffer_release(whole);
  }
  for (int i = 0; i < input_count; i++) sy_buffer_release(shards[i]);
  for (int i = 0; i < s->device_count * s->result_count; i++) sy_buffer_release(results[i]);
  sy_executable_release(executable);
}

#define ARRAYS(...) ((const void *[MOST_ARRAYS]){__VA_ARGS__})
#define FLOATS(...) ((float[]){__VA_ARGS__})
#define S32S(...) ((int32_t[]){__VA_ARGS__})

static void nested_regions_capture_values(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create("loop");
  sy_value *step = sy_parameter(b, "step", f32), *trips = sy_parameter(b, "trips", s32);
  sy_value *one = sy_scalar(b, SY_S32, 1);

  sy_region_begin(b);
  sy_value *going = sy_binary(b, SY_OP_LESS, sy_parameter(b, NULL, s32), trips);
  sy_parameter(b, NULL, f32); // Declared after a capture.
  sy_region *condition = sy_region_end(b, SY_VALUES(going));

  sy_region_begin(b);
  sy_value *i = sy_parameter(b, NULL, s32), *x = sy_parameter(b, NULL, f32);
  sy_region_begin(b);
  sy_region *doubles = sy_region_end(b, SY_VALUES(sy_add(b, x, x)));
  sy_region_begin(b);
  sy_region *steps = sy_region_end(b, SY_VALUES(sy_subtract(b, step, x)));
  sy_value *is_odd = sy_convert(b, sy_binary(b, SY_OP_AND, i, one), SY_PRED);
  sy_value *next = sy_item(sy_if(b, is_odd, doubles, steps, (sy_values){0}), 0);
  sy_region *body = sy_region_end(b, SY_VALUES(sy_add(b, i, one), next));

  sy_values last = sy_while(b, condition, body, SY_VALUES(one, sy_scalar(b, SY_F32, 1)));
  assert_int_equal(last.count, 2);
  check(compile("host", b, last, NULL), ARRAYS(FLOATS(10), S32S(5)), ARRAYS(S32S(5), FLOATS(-6)));
}

static void regions_on_elements(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_value *x = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 4)), *zero = sy_scalar(b, SY_F32, 0);
  sy_value *positions = sy_iota(b, SY_SHAPE(SY_S32, 4), 0);
  sy_region *add = sy_combiner(b, SY_OP_ADD, SY_F32);

  sy_region_begin(b);
  sy_value *left = sy_parameter(b, NULL, f32), *right = sy_parameter(b, NULL, f32);
  sy_parameter(b, NULL, s32);
  sy_parameter(b, NULL, s32);
  sy_region *is_before = sy_region_end(b, SY_VALUES(sy_binary(b, SY_OP_GREATER, left, right)));

  sy_value *order = sy_item(sy_sort(b, SY_VALUES(x, positions), 0, is_before), 1);
  sy_indexing rows = {
      .collapsed_axes = SY_INTS(0), .index_map = SY_INTS(0), .index_vector_axis = 1};
  sy_value *bins = sy_constant(b, SY_SHAPE(SY_S32, 4), S32S(1, 0, 1, 9));
  sy_value *empty = sy_full(b, SY_SHAPE(SY_F32, 2), 0);
  sy_values results =
      SY_VALUES(order, sy_gather(b, x, order, &rows, SY_INTS(1)),
                sy_item(sy_fold(b, SY_VALUES(x), SY_VALUES(zero), SY_INTS(0), add), 0),
                sy_item(sy_scan(b, SY_VALUES(x), SY_VALUES(zero), 0, true, add), 0),
                sy_item(sy_scatter(b, SY_VALUES(empty), bins, SY_VALUES(x), &rows, add), 0),
                sy_item(sy_top_k(b, x, 1), 0));
  check(compile("host", b, results, NULL), ARRAYS(FLOATS(2, 7, 2, 5)),
        ARRAYS(S32S(1, 3, 0, 2), FLOATS(7, 5, 2, 2), FLOATS(16), FLOATS(16, 14, 7, 5), FLOATS(7, 4),
               FLOATS(7)));
}

static void data_movement(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_value *flat = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 6)), *one = sy_scalar(b, SY_S32, 1);
  sy_value *x = sy_reshape(b, flat, SY_INTS(2, -1));
  sy_value *pair = sy_slice(b, flat, SY_INTS(1), SY_INTS(6), SY_INTS(3));
  sy_dot_axes columns = {.x_contracting = SY_INTS(0), .y_contracting = SY_INTS(0)};
  sy_values results =
      SY_VALUES(sy_concatenate(b, SY_VALUES(pair, sy_reverse(b, pair, SY_INTS(0))), 0),
                sy_pad(b, pair, sy_scalar(b, SY_F32, 9), SY_INTS(1), SY_NO_INTS, SY_INTS(1)),
                sy_broadcast(b, pair, SY_INTS(2, 2), SY_NO_INTS),
                sy_broadcast(b, pair, SY_INTS(2, 2), SY_INTS(0)),
                sy_dynamic_slice(b, x, SY_VALUES(one, one), SY_INTS(1, 2)),
                sy_update_slice(b, flat, pair, SY_VALUES(sy_scalar(b, SY_S32, 3))),
                sy_bitcast(b, pair, SY_S32), sy_dot(b, x, pair, &columns, SY_F64));
  check(compile("host", b, results, NULL), ARRAYS(FLOATS(0, 1, 2, 3, 4, 5)),
        ARRAYS(FLOATS(1, 4, 4, 1), FLOATS(9, 1, 9, 4), FLOATS(1, 4, 1, 4), FLOATS(1, 1, 4, 4),
               FLOATS(4, 5), FLOATS(0, 1, 2, 1, 4, 5), FLOATS(1, 4), (double[]){12, 17, 22}));
}

static void any_op_by_name(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_value *x = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 4));
  sy_instruction fft = {"fft", "fft_type=RFFT, fft_length={4}", SY_VALUES(x)};
  sy_instruction windows = {"reduce-window", "window={size=2 stride=2}",
                            SY_VALUES(x, sy_scalar(b, SY_F32, 1)),
                            SY_REGIONS(sy_combiner(b, SY_OP_MULTIPLY, SY_F32))};
  sy_values results = SY_VALUES(sy_item(sy_emit(b, &fft), 0), sy_item(sy_emit(b, &windows), 0));
  check(compile("host", b, results, NULL), ARRAYS(FLOATS(1, 2, 3, 4)),
        ARRAYS(FLOATS(10, 0, -2, 2, -2, 0), FLOATS(2, 12)));
}

static sy_status scale(void *state, void *context, const sy_call *call, void *const *data) {
  (void)context;
  for (int64_t i = 0; i < sy_shape_elements(call->shapes[0]); i++)
    ((float *)data[1])[i] = *(float *)state * ((const float *)data[0])[i];
  return NULL;
}

static sy_status count(void *state, void *context, const sy_call *call, void *const *data) {
  (void)context, (void)call, (void)data;
  ++*(int *)state;
  return NULL;
}

// The graphs are equal, so a cache must not confuse their handlers.
static void custom_operations(void **state) {
  (void)state;
  sy_client *client;
  succeed(sy_client_create("host", &client));
  float factors[] = {2, 3};
  int calls = 0;
  for (int i = 0; i < 2; i++) {
    sy_builder *b = sy_builder_create(NULL);
    sy_shape shape = SY_SHAPE(SY_F32, 2);
    sy_values x = SY_VALUES(sy_parameter(b, NULL, shape));
    sy_custom(b, &(sy_custom_op){"count", count, &calls, true}, x, (sy_shapes){0});
    sy_values y = sy_custom(b, &(sy_custom_op){"scale", scale, &factors[i]}, x, SY_SHAPES(shape));
    sy_program *program;
    sy_executable *executable;
    succeed(sy_builder_finish(b, y, &program));
    succeed(sy_compile(client, program, NULL, &executable));
    sy_program_release(program);
    check(executable, ARRAYS(FLOATS(1, 2)), ARRAYS(FLOATS(factors[i], 2 * factors[i])));
  }
  assert_int_equal(calls, 2);
  sy_client_release(client);
}

static void shardings(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_builder_mesh(b, "data=2, model=2");
  sy_value *x = sy_shard(b, sy_parameter(b, NULL, SY_SHAPE(SY_F32, 4, 2)), "data,model");
  sy_value *w = sy_shard(b, sy_constant(b, SY_SHAPE(SY_F32, 2, 1), FLOATS(1, 10)), "model,?");
  sy_value *y = sy_shard(b, sy_matmul(b, x, w, false, false), "model+data,_");
  sy_executable *executable = compile("host-4", b, SY_VALUES(y), NULL);
  const sy_signature *s = sy_executable_signature(executable);
  assert_memory_equal(s->parameters[0].shape.dims, SY_INTS(2, 1).at, 2 * sizeof(int64_t));
  assert_memory_equal(s->results[0].sharding.partitions, SY_INTS(0, 2, 1, 3).at,
                      4 * sizeof(int64_t));
  check(executable, ARRAYS(FLOATS(1, 2, 3, 4, 5, 6, 7, 8)), ARRAYS(FLOATS(21, 43, 65, 87)));
}

static void replicas(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_builder_replicas(b, 3);
  sy_value *id = sy_convert(b, sy_replica_id(b), SY_F32);
  sy_value *x = sy_add(b, sy_parameter(b, NULL, SY_SHAPE(SY_F32, 1)), id);
  sy_values results = SY_VALUES(sy_all_reduce(b, SY_OP_ADD, x), sy_all_gather(b, x, 0));
  check(compile("host-3", b, results, NULL), ARRAYS(FLOATS(5)),
        ARRAYS(FLOATS(18), FLOATS(5, 6, 7)));
}

static void aliases(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_value *x = sy_parameter(b, "x", SY_SHAPE(SY_F32, 2));
  sy_alias(b, x, 0);
  sy_executable *executable = compile("host", b, SY_VALUES(sy_add(b, x, x)), NULL);
  assert_int_equal(sy_executable_signature(executable)->parameters[0].alias, 0);
  assert_string_equal(sy_executable_signature(executable)->parameters[0].name, "x");
  check(executable, ARRAYS(FLOATS(1, 2)), ARRAYS(FLOATS(2, 4)));
}

static sy_builder *product_in_a_region(sy_values *out_results) {
  sy_builder *b = sy_builder_create(NULL);
  sy_value *x = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 2));
  sy_region_begin(b);
  sy_region *square = sy_region_end(b, SY_VALUES(sy_matmul(b, x, x, false, false)));
  *out_results = sy_invoke(b, square, (sy_values){0});
  return b;
}

// 257 rounds to 256 in bf16, and 65537 needs a sum in f32.
static void bf16_products(void **state) {
  (void)state;
  sy_values results;
  for (int on = 0; on < 2; on++) {
    sy_builder *b = product_in_a_region(&results);
    check(compile("host", b, results, &(sy_compile_options){.bf16_products = on}),
          ARRAYS(FLOATS(257, 1)), ARRAYS(FLOATS(on ? 65537 : 66050)));
  }
  sy_client *client;
  sy_program *program;
  sy_buffer *x;
  sy_comparison *comparison;
  sy_builder *b = product_in_a_region(&results);
  succeed(sy_builder_finish(b, results, &program));
  succeed(sy_client_create("host", &client));
  succeed(sy_buffer_create(sy_client_device(client, 0), SY_SHAPE(SY_F32, 2), FLOATS(257, 1), &x));
  sy_compare_options options = {{NULL, &(sy_compile_options){.bf16_products = true}},
                                .bisect = true};
  succeed(sy_compare(program, (sy_client *[]){client, client}, &x, 1, &options, &comparison));
  assert_true(comparison->results[0].largest_distance == 66050 - 65537);
  assert_string_equal(comparison->divergence->op, "dot(f32[2], f32[2])");
  sy_comparison_release(comparison);
  sy_buffer_release(x);
  sy_program_release(program);
  sy_client_release(client);
}

static void one_call_compiles_once_for_each_use(void **state) {
  (void)state;
  sy_client *client;
  succeed(sy_client_create("host-2", &client));
  for (int i = 0; i < 12; i++) {
    int axis = i % 2;
    sy_device *device = sy_client_device(client, i / 2 % 2);
    sy_buffer *x, *sum;
    succeed(sy_buffer_create(device, SY_SHAPE(SY_F32, 2, 2), FLOATS(1, 2, 3, 4), &x));
    succeed(sy_run_operation(&(sy_operation){SY_OP_SUM, .axes = SY_INTS(axis)}, &x, 1, &sum));
    assert_ptr_equal(sy_buffer_device(sum), device);
    assert_memory_equal(sy_buffer_data(sum), axis ? FLOATS(3, 7) : FLOATS(4, 6), 2 * sizeof(float));
    sy_buffer_release(sum);
    sy_buffer_release(x);
  }
  assert_int_equal(sy_client_cache_stats(client).misses, 4);
  assert_int_equal(sy_client_cache_stats(client).hits, 8);
  sy_client_release(client);
}

static void the_first_error_comes_at_the_end(void **state) {
  (void)state;
  sy_builder *b = sy_builder_create(NULL);
  sy_value *x = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 2, 3));
  sy_value *wrong = sy_matmul(sy_builder_at(b, "model.c", 12), x, x, false, false);
  assert_null(wrong);
  assert_int_equal(sy_value_shape(wrong).rank, 0);
  sy_region_begin(b);
  sy_region *region = sy_region_end(b, SY_VALUES(sy_softmax(b, wrong, 7)));
  refused(b, sy_item(sy_while(b, region, region, SY_VALUES(x)), 0),
          "model.c:12: matmul: expected equal inner dimensions, found 3 in f32[2,3] and 2 in");
}

static sy_value *mistake(sy_builder *b, sy_value *x, int which) {
  switch (which) {
  case 0: return sy_add(b, x, sy_scalar(b, SY_S32, 1));
  case 1: return sy_add(b, x, sy_full(b, SY_SHAPE(SY_F32, 2), 1));
  case 2: return sy_softmax(b, x, 2);
  case 3: return sy_unary(b, SY_OP_ADD, x);
  case 4: return sy_unary(b, (sy_opcode)999, x);
  case 5: return sy_add(b, x, NULL);
  case 6: return sy_reshape(b, x, SY_INTS(4, -1));
  case 7: return sy_scalar(b, (sy_dtype)99, 1);
  case 8: return sy_shard(b, x, "data,_");
  case 9: sy_builder_mesh(b, "data=2"); return sy_shard(b, x, "data,model");
  case 10: sy_builder_mesh(b, "data=2"); return sy_shard(b, x, "data,data");
  case 11: sy_region_begin(b); return x;
  case 12: sy_region_end(b, SY_VALUES(x)); return x;
  case 13: sy_alias(b, x, 1); return x;
  case 14: return sy_item(sy_emit(b, &(sy_instruction){"systolic.routine"}), 0);
  case 15: return sy_item(sy_emit(b, &(sy_instruction){"cholesky", "upper=1", SY_VALUES(x)}), 0);
  case 16: return sy_convolution(b, x, x, &(sy_window){.layout = "NN"});
  default:
    sy_region_begin(b);
    x = sy_add(b, x, x);
    sy_region_end(b, SY_VALUES(x));
    return x;
  }
}

static void mistakes_are_named(void **state) {
  (void)state;
  static const char *const messages[] = {"add: expected operands of one type",
                                         "add: cannot broadcast [2,3] and [2]",
                                         "softmax: expected distinct axes of f32[2,3]",
                                         "add: expected 2 operands, found 1",
                                         "999 is not an opcode",
                                         "expected a value, found NULL",
                                         "reshape: expected the result to have the 6 elements",
                                         "expected an element type",
                                         "has no mesh",
                                         "expected an axis of the mesh",
                                         "at most once",
                                         "never ended",
                                         "none was begun",
                                         "alias: expected result 1",
                                         "expected the name of an op",
                                         "the attributes of cholesky",
                                         "expected a layout",
                                         "after the end of its region"};
  for (int i = 0; i < (int)(sizeof messages / sizeof *messages); i++) {
    sy_builder *b = sy_builder_create(NULL);
    refused(b, mistake(b, sy_parameter(b, NULL, SY_SHAPE(SY_F32, 2, 3)), i), messages[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nested_regions_capture_values),
      cmocka_unit_test(regions_on_elements),
      cmocka_unit_test(data_movement),
      cmocka_unit_test(any_op_by_name),
      cmocka_unit_test(custom_operations),
      cmocka_unit_test(shardings),
      cmocka_unit_test(replicas),
      cmocka_unit_test(aliases),
      cmocka_unit_test(bf16_products),
      cmocka_unit_test(one_call_compiles_once_for_each_use),
      cmocka_unit_test(the_first_error_comes_at_the_end),
      cmocka_unit_test(mistakes_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
