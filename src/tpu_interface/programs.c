// Compiling and executing, on arrays of f32.
#include "tpu_interface/handles.h"

#include <stdatomic.h>
#include <stdlib.h>

void programs_free(tpu_program *first) {
  for (tpu_program *next; first; first = next) {
    next = first->next;
    sy_executable_release(first->executable);
    free(first);
  }
}

static sy_status check_ports(const char *what, const sy_port *ports, int count) {
  for (int i = 0; i < count; i++) {
    sy_kind kind = sy_dtype_kind(ports[i].shape.dtype);
    if (kind == SY_KIND_NONE || kind == SY_KIND_COMPLEX || ports[i].shape.rank > 8)
      return sy_status_make(SY_UNIMPLEMENTED, "%s %d is not a real array of at most 8 dimensions",
                            what, i);
  }
  return NULL;
}

// The first device takes a program for several, too.
static sy_status compile(const tpu_device *device, const char *source, size_t size, bool use_bf16,
                         sy_executable **out_executable) {
  if (!device || !source) return missing(device ? "a program" : "a device");

  sy_compile_options options = {.bf16_products = use_bf16,
                                .devices = device->index ? &device->index : NULL,
                                .device_count = device->index ? 1 : 0};
  sy_status status =
      sy_compile_bytes(device->hub->client, source, size, NULL, NULL, &options, out_executable);
  if (status) return status;
  const sy_signature *signature = sy_executable_signature(*out_executable);
  status = check_ports("parameter", signature->parameters, signature->parameter_count);
  return status ? status : check_ports("result", signature->results, signature->result_count);
}

// The interface cannot free a program, so one that is compiled again must take no more memory.
static tpu_program *keep(_Atomic(tpu_program *) *programs, tpu_program *program) {
  program->next = *programs;
  for (tpu_program *kept = program->next; kept; kept = kept->next) {
    if (kept->executable != program->executable) continue;
    program->next = NULL;
    programs_free(program);
    return kept;
  }
  while (!atomic_compare_exchange_weak(programs, &program->next, program)) continue;
  return program;
}

tpu_program *tpu_program_compile(tpu_device *device, const char *source, size_t size,
                                 const tpu_compile_config *config) {
  tpu_program *program = calloc(1, sizeof *program);
  if (!program) {
    report(no_memory());
    return NULL;
  }
  if (report(compile(device, source, size, config && config->use_bf16, &program->executable))) {
    programs_free(program);
    return NULL;
  }
  return keep(device->programs, program);
}

static sy_status check_arrays(const char *what, const sy_port *ports, int port_count,
                              const float *const *data, const tpu_shape *shapes, size_t count) {
  if (count != (size_t)port_count)
    return sy_status_make(SY_INVALID_ARGUMENT, "expected %d %ss, found %zu", port_count, what,
                          count);
  if (count && (!data || !shapes)) return missing("arrays and their shapes");
  for (int i = 0; i < port_count; i++) {
    sy_shape shape = ports[i].whole_shape;
    bool fits = shapes[i].rank == shape.rank && (data[i] || !sy_shape_elements(shape));
    for (int axis = 0; fits && axis < shape.rank; axis++)
      fits = shapes[i].dimensions[axis] == shape.dims[axis];
    if (fits) continue;
    char text[256];
    sy_shape_format(shape, text, sizeof text);
    return sy_status_make(SY_INVALID_ARGUMENT, "expected %s %d to have the dimensions of %s", what,
                          i, text);
  }
  return NULL;
}

static sy_status import_array(sy_device *device, sy_shape shape, const float *data,
                              sy_buffer **out_buffer) {
  int64_t count = sy_shape_elements(shape);
  if (!count) return sy_buffer_create(device, shape, NULL, out_buffer);
  if (shape.dtype == SY_F32) return sy_buffer_borrow(device, shape, data, NULL, NULL, out_buffer);
  char *elements = malloc(sy_shape_bytes(shape));
  if (!elements) return no_memory();
  bool must_be_exact = sy_dtype_kind(shape.dtype) != SY_KIND_FLOAT;
  sy_status status = NULL;
  for (int64_t i = 0; i < count && !status; i++) {
    char *element = elements + i * sy_dtype_bytes(shape.dtype);
    sy_element_set(shape.dtype, element, data[i]);
    if (must_be_exact && sy_element_get(shape.dtype, element) != data[i])
      status = sy_status_make(SY_INVALID_ARGUMENT, "an input of %s cannot hold %g",
                              sy_dtype_name(shape.dtype), data[i]);
  }
  if (!status) status = sy_buffer_create(device, shape, elements, out_buffer);
  free(elements);
  return status;
}

static sy_status export_array(const sy_buffer *buffer, float *data) {
  sy_shape shape = sy_buffer_shape(buffer);
  size_t size = sy_shape_bytes(shape), step = sy_dtype_bytes(shape.dtype);
  if (!size) return NULL;
  if (shape.dtype == SY_F32) return sy_buffer_read(buffer, data, size);
  char *elements = malloc(size);
  sy_status status = elements ? sy_buffer_read(buffer, elements, size) : no_memory();
  for (size_t at = 0; elements && !status && at < size; at += step)
    *data++ = (float)sy_element_get(shape.dtype, elements + at);
  free(elements);
  return status;
}

static sy_status execute(const tpu_program *program, const float *const *inputs,
                         float *const *outputs) {
  const sy_signature *s = sy_executable_signature(program->executable);
  int count = s->parameter_count + s->result_count;
  sy_buffer **buffers = (sy_buffer **)calloc((size_t)count + 1, sizeof(sy_buffer *));
  if (!buffers) return no_memory();
  sy_buffer **results = buffers + s->parameter_count;
  sy_device *device = s->device_count == 1 ? s->devices[0] : sy_device_host_memory(s->devices[0]);
  sy_status status = NULL;
  for (int i = 0; i < s->parameter_count && !status; i++)
    status = import_array(device, s->parameters[i].whole_shape, inputs[i], &buffers[i]);
  if (!status)
    status = sy_execute_whole(program->executable, buffers, s->parameter_count, results,
                              s->result_count);
  for (int i = 0; i < s->result_count && !status; i++)
    status = export_array(results[i], outputs[i]);
  for (int i = 0; i < count; i++) sy_buffer_release(buffers[i]);
  free((void *)buffers);
  return status;
}

int32_t tpu_program_execute(tpu_program *program, const float *const *inputs,
                            const tpu_shape *input_shapes, size_t input_count,
                            float *const *outputs, const tpu_shape *output_shapes,
                            size_t output_count) {
  if (!program) return report(missing("a program"));
  const sy_signature *s = sy_executable_signature(program->executable);
  sy_status status =
      check_arrays("input", s->parameters, s->parameter_count, inputs, input_shapes, input_count);
  if (!status)
    status = check_arrays("output", s->results, s->result_count, (const float *const *)outputs,
                          output_shapes, output_count);
  return report(status ? status : execute(program, inputs, outputs));
}
