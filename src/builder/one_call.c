// One operation on buffers. A repeated call builds nothing: it finds its executable by a key that
// spells the operation, the shapes and the device.
#include "api/compile.h"
#include "base/members.h"
#include "runtime/cache/executable_cache.h"
#include "runtime/client.h"
#include "runtime/memory/buffer.h"
#include "systolic_builder.h"

#include <string.h>

// A key has a list of up to MOST_RANK words for each input and for nine settings, and a few more.
enum { MOST_INPUTS = 5, MOST_KEY_WORDS = (MOST_INPUTS + 10) * (MOST_RANK + 2) };

typedef struct {
  int count;
  bool is_too_long;
  int64_t words[MOST_KEY_WORDS];
} Key;

typedef struct {
  const sy_operation *operation;
  sy_buffer *const *inputs;
  int input_count;
  sy_device *device;
} Call;

static void add_word(Key *key, int64_t word) { key->words[key->count++] = word; }

static void add_real(Key *key, double real) {
  memcpy(&key->words[key->count++], &real, sizeof real);
}

static void add_ints(Key *key, sy_ints ints) {
  key->is_too_long |= (unsigned)ints.count > MOST_RANK;
  add_word(key, ints.count);
  for (int i = 0; i < ints.count && i < MOST_RANK; i++) add_word(key, ints.at[i]);
}

static void add_letters(Key *key, const char *letters) {
  int count = letters ? (int)strnlen(letters, MOST_RANK + 1) : -1;
  key->is_too_long |= count > MOST_RANK;
  add_word(key, count);
  for (int i = 0; i < count; i++) add_word(key, letters[i]);
}

static void add_window(Key *key, const sy_window *window) {
  ASSERT_ALL_MEMBERS(sy_window, window->sizes, window->strides, window->dilations, window->pad_low,
                     window->pad_high, window->pad_same, window->input_dilations, window->groups,
                     window->layout, window->kernel_layout);
  const sy_ints lists[] = {window->sizes,   window->strides,  window->dilations,
                           window->pad_low, window->pad_high, window->input_dilations};
  for (int i = 0; i < COUNT_OF(lists); i++) add_ints(key, lists[i]);
  add_word(key, 2 * (int64_t)window->groups + window->pad_same);
  add_letters(key, window->layout);
  add_letters(key, window->kernel_layout);
}

static void spell_call(Key *key, const Call *call) {
  const sy_operation *asked = call->operation;
  ASSERT_ALL_MEMBERS(sy_operation, asked->opcode, asked->dtype, asked->axes, asked->keep_dims,
                     asked->transpose_x, asked->transpose_y, asked->causal, asked->scale,
                     asked->epsilon, asked->window);
  key->count = 0;
  key->is_too_long = false;
  add_word(key, asked->opcode);
  add_word(key, call->device->info.id);
  add_word(key, asked->dtype);
  add_word(key, asked->keep_dims | asked->transpose_x << 1 | asked->transpose_y << 2 |
                    asked->causal << 3);
  add_real(key, asked->scale);
  add_real(key, asked->epsilon);
  add_ints(key, asked->axes);
  add_window(key, &asked->window);
  for (int i = 0; i < call->input_count; i++) {
    Shape shape = call->inputs[i]->shape;
    add_word(key, shape.dtype);
    add_ints(key, (sy_ints){shape.dims.at, shape.dims.count});
  }
}

static sy_status compile_call(void *context, sy_executable **out_executable) {
  const Call *call = context;
  sy_builder *b = sy_builder_create("operation");
  sy_value *operands[MOST_INPUTS];
  for (int i = 0; i < call->input_count; i++)
    operands[i] = sy_parameter(b, NULL, sy_buffer_shape(call->inputs[i]));
  sy_value *result = sy_apply(b, call->operation, (sy_values){operands, call->input_count});
  sy_program *program;
  TRY(sy_builder_finish(b, SY_VALUES(result), &program));
  sy_compile_options options = {.devices = &call->device->info.id, .device_count = 1};
  sy_status status = compile_for_cache(call->device->client, program, &options, out_executable);
  sy_program_release(program);
  return status;
}

sy_status sy_run_operation(const sy_operation *operation, sy_buffer *const *inputs, int input_count,
                           sy_buffer **out_result) {
  if (input_count < 1 || input_count > MOST_INPUTS)
    return sy_status_make(SY_INVALID_ARGUMENT, "an operation takes from 1 to %d inputs, not %d",
                          MOST_INPUTS, input_count);
  for (int i = 0; i < input_count; i++)
    if (!inputs[i]) return sy_status_make(SY_INVALID_ARGUMENT, "input %d is NULL", i);
  Call call = {operation, inputs, input_count, sy_buffer_device(inputs[0])};
  Key key;
  spell_call(&key, &call);
  if (key.is_too_long)
    return sy_status_make(SY_INVALID_ARGUMENT, "an operation's lists have from 0 to %d entries",
                          MOST_RANK);
  Bytes spelling = {(const char *)key.words, (size_t)key.count * sizeof *key.words};
  sy_executable *executable;
  TRY(executable_cache_get(call.device->client->cache, spelling, compile_call, &call, &executable));
  sy_status status = sy_execute(executable, inputs, input_count, NULL, out_result, 1);
  sy_executable_release(executable);
  return status;
}
