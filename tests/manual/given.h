// What the manual's fragments of C take as given. test_manual.py calls `prepare` before each.
#pragma once

#include "systolic_builder.h"
#include "systolic_cache.h"
#include "systolic_memory.h"
#include "systolic_profile.h"
#include "systolic_tasks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *argv[] = {"minimal", "softmax.mlir", "x.npy", "y.npy"};
static const int64_t dims[] = {1, 8, 8, 512};
static const sy_shape shape = {.dtype = SY_F32, .rank = 4, .dims = dims};
static const float data[8 * 8 * 512];
static const int input_count = 2, steps = 3;

static sy_status status;
static sy_client *client;
static sy_device *device;
static sy_tensors *file;
static sy_executable *executable, *step; // Both add two arrays of `shape`.
static sy_buffer *left, *right, *cache, *token, *whole[2], *inputs[2];
static sy_buffer *result, *first_result, *results[1];
static sy_builder *b;
static sy_value *x, *images, *kernel, *samples, *start, *decay;

static void check(sy_status checked) {
  if (!checked) return;
  fprintf(stderr, "%s\n", sy_status_message(checked));
  exit(EXIT_FAILURE);
}

static sy_executable *finish(sy_value *value) {
  sy_program *program;
  sy_executable *compiled;
  check(sy_builder_finish(b, SY_VALUES(value), &program));
  check(sy_compile(client, program, NULL, &compiled));
  return compiled;
}

static sy_buffer *zeros(void) {
  sy_buffer *buffer;
  check(sy_buffer_create(device, shape, data, &buffer));
  return buffer;
}

static void prepare(void) {
  check(sy_client_create("host-8", &client));
  device = sy_client_device(client, 0);
  left = right = token = whole[0] = whole[1] = inputs[0] = inputs[1] = zeros();
  cache = zeros();

  b = sy_builder_create(NULL);
  x = sy_parameter(b, NULL, shape);
  executable = step = finish(sy_add(b, x, sy_parameter(b, NULL, shape)));

  b = sy_builder_create(NULL);
  x = images = samples = start = decay = sy_parameter(b, NULL, shape);
  kernel = sy_parameter(b, NULL, SY_SHAPE(SY_F32, 3, 3, 512, 4));
}
