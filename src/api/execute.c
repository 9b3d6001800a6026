#include "api/execute.h"

#include "api/message.h"
#include "formats/tensor_file.h"

#include <stdio.h>

sy_executable *sy_executable_retain(sy_executable *executable) {
  references_add(&executable->references);
  return executable;
}

void sy_executable_release(sy_executable *executable) {
  if (executable) executable_release(executable);
}

const sy_signature *sy_executable_signature(const sy_executable *executable) {
  return &executable->signature;
}

const sy_cost *sy_executable_cost(const sy_executable *executable) { return &executable->cost; }

void sy_cancel(sy_cancellation *cancellation) {
  atomic_store((atomic_bool *)&cancellation->requested, true);
}

bool input_fits(const sy_buffer *input, Shape shape) {
  if (shape.dtype == DTYPE_TOKEN) return shape_bytes(input->shape) == 0;
  if (!ints_equal(input->shape.dims, shape.dims)) return false;
  return input->shape.dtype == shape.dtype ||
         tensor_accepts(&(Tensor){.shape = input->shape, .is_untyped = input->is_untyped},
                        shape.dtype);
}

// NumPy makes 64-bit arrays unless told otherwise, and JAX makes 32-bit programs.
static const char *advice(sy_dtype expected, sy_dtype found) {
  if (expected == SY_F32 && found == SY_F64) return "; convert it with astype(numpy.float32)";
  if (expected == SY_S32 && found == SY_S64) return "; convert it with astype(numpy.int32)";
  if (expected == SY_C64 && found == SY_C128) return "; convert it with astype(numpy.complex64)";
  return "";
}

static Phrase parameter_phrase(const sy_port *port, int index) {
  Phrase phrase;
  if (port->name)
    snprintf(phrase.text, sizeof phrase.text, "parameter %d (%s)", index, port->name);
  else
    snprintf(phrase.text, sizeof phrase.text, "parameter %d", index);
  return phrase;
}

sy_status check_input(const sy_executable *executable, int parameter, const sy_buffer *input,
                      bool is_donated) {
  const sy_port *port = &executable->signature.parameters[parameter];
  if (is_donated && input->is_read_only)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "the input for %s is read-only and cannot be donated",
                          parameter_phrase(port, parameter).text);
  if (input_fits(input, shape_from_public(port->shape))) return NULL;
  sy_shape found = shape_to_public(input->shape);
  return sy_status_make(SY_INVALID_ARGUMENT, "%s expects %s, but its input is %s%s",
                        parameter_phrase(port, parameter).text, shape_phrase(port->shape).text,
                        shape_phrase(found).text, advice(port->shape.dtype, found.dtype));
}

static sy_status check_whereabouts(const sy_executable *executable, const sy_device *device,
                                   int parameter, const sy_buffer *input) {
  const sy_port *port = &executable->signature.parameters[parameter];
  if (!input || input->device->client != executable->client)
    return sy_status_make(SY_INVALID_ARGUMENT, "the input for %s %s",
                          parameter_phrase(port, parameter).text,
                          input ? "belongs to another client" : "is NULL");
  if (input->device->info.id == device->info.id) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "the input for %s is on device %d; expected %d",
                        parameter_phrase(port, parameter).text, input->device->info.id,
                        device->info.id);
}

static const char *in_all(const sy_signature *signature) {
  return signature->device_count > 1 ? " on all its devices together" : "";
}

sy_status check_input_count(const sy_executable *executable, int count) {
  const sy_signature *signature = &executable->signature;
  int takes = signature->device_count * signature->parameter_count;
  if (count == takes) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "%s takes %d input%s%s, but was given %d",
                        signature->name, takes, takes == 1 ? "" : "s", in_all(signature), count);
}

sy_status check_result_count(const sy_executable *executable, int count) {
  const sy_signature *signature = &executable->signature;
  int gives = signature->device_count * signature->result_count;
  if (count == gives) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "%s has %d result%s%s, but was asked for %d",
                        signature->name, gives, gives == 1 ? "" : "s", in_all(signature), count);
}

static sy_status check_devices(const sy_executable *executable, sy_device *const *devices) {
  const sy_signature *signature = &executable->signature;
  if (!executable_is_movable(executable))
    return sy_status_make(SY_UNIMPLEMENTED,
                          "%s can run only on the devices that it was compiled for",
                          signature->name);
  for (int i = 0; i < signature->device_count; i++) {
    const sy_device *device = devices[i];
    if (!device || device->client != executable->client || device->owner != device ||
        !device->info.is_local)
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "devices[%d] is not one that the client has in this process", i);
    for (int earlier = 0; earlier < i; earlier++)
      if (devices[earlier] == device)
        return sy_status_make(SY_INVALID_ARGUMENT, "device %d is named twice", device->info.id);
  }
  return NULL;
}

static sy_status check_arguments(const sy_executable *executable, sy_buffer *const *inputs,
                                 int input_count, const sy_execute_options *options,
                                 int result_count) {
  const sy_signature *signature = &executable->signature;
  TRY(check_input_count(executable, input_count));
  TRY(check_result_count(executable, result_count));
  if (options->devices) TRY(check_devices(executable, options->devices));
  sy_device *const *devices = run_devices(executable, options);
  for (int position = 0, at = 0; position < signature->device_count; position++) {
    for (int i = 0; i < signature->parameter_count; i++, at++) {
      TRY(check_whereabouts(executable, devices[position], i, inputs[at]));
      TRY(check_input(executable, i, inputs[at], options->donate && options->donate[at]));
    }
  }
  return NULL;
}

sy_status sy_execute(sy_executable *executable, sy_buffer *const *inputs, int input_count,
                     const sy_execute_options *options, sy_buffer **out_results, int result_count) {
  static const sy_execute_options defaults;
  if (!options) options = &defaults;
  Health *health = executable->client->health;
  sy_status misuse = check_arguments(executable, inputs, input_count, options, result_count);
  sy_status status = misuse;
  if (!status && health->is_troubled)
    status =
        health_admit(health, run_devices(executable, options), executable->signature.device_count);
  if (status)
    release_donated(inputs, input_count, options);
  else
    status = executable_run(executable, inputs, options, out_results);
  if (status && !misuse) health_count_error(health, status);
  return status;
}
