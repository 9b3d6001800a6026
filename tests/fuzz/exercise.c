// What follows the reading of a program.
#include "targets.h"

#include "systolic_estimate.h"
#include "systolic_memory.h"

#include <stdlib.h>

enum { DEVICE_BYTES = 4 << 20, MOST_BUFFERS = 256 };
static const double MOST_WORK = 1e6;

// Takes a number below `count` from the choices.
static int choose(uint64_t *choices, int count) {
  int choice = (int)(*choices % (uint64_t)count);
  *choices /= (uint64_t)count;
  return choice;
}

static sy_client *client_for(bool is_tpu) {
  static sy_client *clients[2];
  sy_client **client = &clients[is_tpu];
  if (*client) return *client;
  if (sy_client_create(is_tpu ? "v5e-8" : "host-8", client)) abort();
  for (int i = 0; i < sy_client_device_count(*client); i++)
    if (sy_device_set_allocator(sy_client_device(*client, i),
                                &(sy_allocator_options){DEVICE_BYTES}))
      abort();
  return *client;
}

// Integers may be indices, so they are near the edges of small arrays, or far outside.
static void fill(sy_buffer *buffer, unsigned *seed) {
  static const double values[] = {0,  1,   2,    3,          4,       7,      8,      -1,
                                  -2, 100, -128, 0x1p31 - 1, -0x1p31, 0x1p32, 0x1p62, -0x1p63};
  sy_shape shape = sy_buffer_shape(buffer);
  char *data = (char *)sy_buffer_data(buffer);
  for (size_t at = 0; at < sy_shape_bytes(shape); at += sy_dtype_bytes(shape.dtype))
    sy_element_set(shape.dtype, data + at, values[rand_r(seed) % COUNT_OF(values)]);
}

static bool is_quick(const sy_executable *executable) {
  const sy_signature *signature = sy_executable_signature(executable);
  const sy_cost *cost = sy_executable_cost(executable);
  double work = 1000 + cost->flops + cost->bytes_moved + (double)cost->parameter_bytes;
  int port_count = signature->parameter_count + signature->result_count;
  return work * cost->most_trips * signature->device_count <= MOST_WORK &&
         port_count * signature->device_count <= MOST_BUFFERS;
}

static void run(sy_executable *executable, unsigned seed) {
  const sy_signature *signature = sy_executable_signature(executable);
  int input_count = signature->device_count * signature->parameter_count;
  int result_count = signature->device_count * signature->result_count;
  sy_buffer *buffers[MOST_BUFFERS] = {0};
  sy_status status = NULL;
  for (int i = 0; !status && i < input_count; i++) {
    sy_shape shape = signature->parameters[i % signature->parameter_count].shape;
    status = sy_buffer_create(signature->devices[i / signature->parameter_count], shape, NULL,
                              &buffers[i]);
    if (!status) fill(buffers[i], &seed);
  }
  if (!status)
    status =
        sy_execute(executable, buffers, input_count, NULL, buffers + input_count, result_count);
  sy_status_free(status);
  for (int i = 0; i < input_count + result_count; i++) sy_buffer_release(buffers[i]);
}

static void write_text(const sy_program *program) {
  char *text = NULL;
  sy_status_free(sy_program_text(program, &text));
  sy_text_release(text);
}

static void estimate(const sy_program *program) {
  sy_report *report = NULL;
  sy_status_free(sy_estimate(program, "v5e-8", &report));
  sy_report_release(report);
}

// AddressSanitizer sees the interpreter's accesses and not those of machine code, which is also
// slow to make.
void exercise_program(sy_program *program, uint64_t choices) {
  if (!choose(&choices, 8)) write_text(program);
  if (!choose(&choices, 8)) estimate(program);
  sy_compile_options options = {0};
  options.unoptimized = !choose(&choices, 4);
  options.lift_constants = choose(&choices, 2);
  options.executor = choose(&choices, 32) ? SY_EXECUTOR_INTERPRETER : SY_EXECUTOR_NATIVE;
  sy_executable *executable = NULL;
  sy_status_free(sy_compile(client_for(!choose(&choices, 8)), program, &options, &executable));
  if (executable && is_quick(executable)) run(executable, (unsigned)choices);
  sy_executable_release(executable);
}
