#include "model.h"

#include <stdlib.h>
#include <systolic.h>

struct Model {
  sy_client *client;
  sy_device *device;
  sy_executable *step;
  sy_buffer *inputs[MOST_PARAMETERS];
  bool donate[MOST_PARAMETERS];
  int input_count, weight_count;
};

static void load_weights(Model *model, const sy_port *parameters, const char *path) {
  sy_tensors *weights;
  check(sy_tensors_load(model->device, path, &weights));
  for (int i = 0; i < model->weight_count; i++) {
    char name[LONGEST_NAME + 1];
    sy_buffer *buffer = sy_tensors_find(weights, tensor_name(name, parameters[i].name));
    if (!buffer) stop("the weights lack ", name);
    model->inputs[i] = sy_buffer_retain(buffer);
  }
  sy_tensors_release(weights);
}

Model *model_load(const char *folder) {
  char path[PATH_MAX];
  Model *model = allocate(sizeof *model);
  check(sy_client_create(NULL, &model->client));
  model->device = sy_client_device(model->client, 0);
  check(sy_compile_file(model->client, join(path, folder, "step.mlir"), NULL, &model->step));
  const sy_signature *signature = sy_executable_signature(model->step);
  model->input_count = signature->parameter_count;
  model->weight_count = count_weights(model->input_count);
  load_weights(model, signature->parameters, join(path, folder, "model.safetensors"));
  for (int i = model->weight_count; i < model->weight_count + CACHE_ARRAYS; i++)
    check(sy_buffer_create(model->device, signature->parameters[i].shape, NULL, &model->inputs[i]));
  for (int i = model->weight_count; i < model->input_count; i++) model->donate[i] = true;
  return model;
}

void model_free(Model *model) {
  for (int i = 0; i < model->weight_count + CACHE_ARRAYS; i++) sy_buffer_release(model->inputs[i]);
  sy_executable_release(model->step);
  sy_client_release(model->client);
  free(model);
}

int64_t model_context(const Model *model) {
  sy_shape cache = sy_buffer_shape(model->inputs[model->weight_count]);
  return cache.rank == 3 ? cache.dims[1] : 0;
}

int32_t model_step(Model *model, int32_t token, int32_t position) {
  sy_buffer **cache = model->inputs + model->weight_count, *results[CACHE_ARRAYS + 1];
  sy_shape scalar = {SY_S32};
  check(sy_buffer_create(model->device, scalar, &token, &cache[CACHE_ARRAYS]));
  check(sy_buffer_create(model->device, scalar, &position, &cache[CACHE_ARRAYS + 1]));
  sy_execute_options options = {.donate = model->donate};
  check(sy_execute(model->step, model->inputs, model->input_count, &options, results,
                   CACHE_ARRAYS + 1));
  for (int i = 0; i < CACHE_ARRAYS; i++) cache[i] = results[i];
  check(sy_buffer_read(results[CACHE_ARRAYS], &token, sizeof token));
  sy_buffer_release(results[CACHE_ARRAYS]);
  return token;
}
