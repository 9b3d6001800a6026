// Matching the arrays of tensor files to a program's parameters, and making up random ones.
#include "cli/job.h"
#include "cli/memory.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *path;
  sy_tensors *tensors;
  bool is_by_name;
} InputFile;

typedef struct {
  char text[256];
} Label;

// "parameter 2 (weights)"
static Label parameter_label(const Job *job, int index) {
  const char *name = job->signature->parameters[index].name;
  Label label;
  snprintf(label.text, sizeof label.text, name ? "parameter %d (%s)" : "parameter %d", index, name);
  return label;
}

// The parameter with this name, or else with this number; or -1.
static int find_parameter(const sy_signature *signature, const char *name) {
  if (!name) return -1;
  for (int i = 0; i < signature->parameter_count; i++)
    if (signature->parameters[i].name && !strcmp(signature->parameters[i].name, name)) return i;
  char *end;
  long number = strtol(name, &end, 10);
  bool is_number = isdigit((unsigned char)*name) && !*end;
  return is_number && number < signature->parameter_count ? (int)number : -1;
}

static bool have_same_dims(sy_shape a, sy_shape b) {
  return a.rank == b.rank && (!a.rank || !memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims));
}

// NumPy makes 64-bit arrays unless told otherwise, and JAX makes narrower programs.
static const char *advice(sy_dtype expected, sy_dtype found) {
  static const char *const fixes[SY_C128 + 1] = {
      [SY_S32] = "; convert it with astype(numpy.int32)",
      [SY_BF16] = "; convert it with astype(ml_dtypes.bfloat16)",
      [SY_F16] = "; convert it with astype(numpy.float16)",
      [SY_F32] = "; convert it with astype(numpy.float32)",
      [SY_C64] = "; convert it with astype(numpy.complex64)"};
  bool is_alike = expected != found && sy_dtype_kind(expected) == sy_dtype_kind(found);
  return is_alike && fixes[expected] ? fixes[expected] : "";
}

static sy_status bind(Job *job, int parameter, const InputFile *file, int tensor) {
  sy_buffer *buffer = sy_tensors_buffer(file->tensors, tensor);
  const char *name = sy_tensors_name(file->tensors, tensor);
  sy_shape expected = job->signature->parameters[parameter].whole_shape,
           found = sy_buffer_shape(buffer);
  if (job->inputs[parameter])
    return sy_status_make(SY_INVALID_ARGUMENT, "%s: %s is given twice", file->path,
                          parameter_label(job, parameter).text);
  if (!have_same_dims(expected, found) ||
      !sy_tensors_accepts(file->tensors, tensor, expected.dtype))
    return sy_status_make(SY_INVALID_ARGUMENT, "%s: %s is %s, but %s is %s%s", file->path,
                          parameter_label(job, parameter).text, format_shape(expected).text,
                          name ? name : "the array", format_shape(found).text,
                          advice(expected.dtype, found.dtype));
  if (expected.dtype != found.dtype)
    return sy_buffer_create(job->device, expected, sy_buffer_data(buffer), &job->inputs[parameter]);
  job->inputs[parameter] = sy_buffer_retain(buffer);
  return NULL;
}

// A file is matched by name if any of its arrays names a parameter; its others are then left out.
static sy_status bind_by_name(Job *job, InputFile *file) {
  for (int i = 0; i < sy_tensors_count(file->tensors); i++) {
    int parameter = find_parameter(job->signature, sy_tensors_name(file->tensors, i));
    if (parameter < 0) continue;
    file->is_by_name = true;
    TRY(bind(job, parameter, file, i));
  }
  return NULL;
}

static sy_status bind_by_position(Job *job, const InputFile *file) {
  int parameter = 0, count = job->signature->parameter_count;
  for (int i = 0; i < sy_tensors_count(file->tensors); i++) {
    while (parameter < count && job->inputs[parameter]) parameter++;
    if (parameter == count)
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "%s: too many inputs: the program has %d parameter%s", file->path,
                            count, count == 1 ? "" : "s");
    TRY(bind(job, parameter, file, i));
  }
  return NULL;
}

static sy_status bind_files(Job *job, const Options *options, InputFile *files) {
  for (int i = 0; i < options->input_count; i++) {
    files[i].path = options->inputs[i];
    TRY(sy_tensors_load(job->device, files[i].path, &files[i].tensors));
    TRY(bind_by_name(job, &files[i]));
  }
  for (int i = 0; i < options->input_count; i++)
    if (!files[i].is_by_name) TRY(bind_by_position(job, &files[i]));
  return NULL;
}

// Floats are uniform in [-1, 1). Integers are small, so that they serve as indices and counts.
static double random_value(sy_kind kind, unsigned short state[3]) {
  enum { INTEGER_LIMIT = 8 };
  double unit = erand48(state);
  if (kind == SY_KIND_FLOAT) return 2 * unit - 1;
  return floor(unit * (kind == SY_KIND_PRED ? 2 : INTEGER_LIMIT));
}

static sy_status make_random(Job *job, int parameter, unsigned short state[3]) {
  sy_shape shape = job->signature->parameters[parameter].whole_shape;
  sy_dtype part = shape.dtype == SY_C64 ? SY_F32 : shape.dtype == SY_C128 ? SY_F64 : shape.dtype;
  size_t size = sy_shape_bytes(shape), step = sy_dtype_bytes(part);
  sy_kind kind = sy_dtype_kind(part);
  // Nobody else has seen the buffer, so it can still be written.
  TRY(sy_buffer_create(job->device, shape, NULL, &job->inputs[parameter]));
  char *data = (char *)sy_buffer_data(job->inputs[parameter]);
  for (size_t at = 0; at < size; at += step)
    sy_element_set(part, data + at, random_value(kind, state));
  return NULL;
}

static sy_status fill_the_rest(Job *job, const Options *options) {
  unsigned short state[3] = {0x330e, (unsigned short)options->seed,
                             (unsigned short)(options->seed >> 16)}; // As srand48 seeds.
  for (int i = 0; i < job->signature->parameter_count; i++) {
    if (job->inputs[i]) continue;
    if (!options->random)
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "no input for %s, which is %s; give a file, or --random",
                            parameter_label(job, i).text,
                            format_shape(job->signature->parameters[i].whole_shape).text);
    TRY(make_random(job, i, state));
  }
  return NULL;
}

sy_status gather_inputs(Job *job, const Options *options) {
  for (int i = 0; i < job->signature->parameter_count; i++) {
    sy_shape shape = job->signature->parameters[i].whole_shape;
    if (shape.dtype == SY_TOKEN) TRY(sy_buffer_create(job->device, shape, NULL, &job->inputs[i]));
  }
  InputFile *files = allocate((size_t)options->input_count, sizeof *files);
  sy_status status = bind_files(job, options, files);
  for (int i = 0; i < options->input_count; i++) sy_tensors_release(files[i].tensors);
  free(files);
  return status ? status : fill_the_rest(job, options);
}
