// With so many weights, finding them by name is shorter than filling in the structure of step.h.
#include "model.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <systolic_runtime.h>
#include <unistd.h>

extern const sy_model step_program;

enum { ALL_CORES = 0 };

struct Model {
  char *file; // The weights, mapped.
  size_t file_bytes;
  const void *inputs[MOST_PARAMETERS];
  void *outputs[CACHE_ARRAYS + 1];
  int32_t token, position, next;
  int weight_count;
  void *workspace;
  size_t workspace_bytes;
};

static void map_file(Model *model, const char *path) {
  struct stat about;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &about) != 0) stop("cannot read ", path);
  model->file_bytes = (size_t)about.st_size;
  model->file = mmap(NULL, model->file_bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (model->file == MAP_FAILED) stop("cannot map ", path);
  close(file);
}

// A safetensors file is the size of a JSON index, the index, and the data that its offsets are in.
static void load_weights(Model *model, const char *path) {
  map_file(model, path);
  uint64_t index_bytes;
  memcpy(&index_bytes, model->file, sizeof index_bytes);
  size_t start = sizeof index_bytes + index_bytes;
  if (index_bytes > model->file_bytes || start > model->file_bytes) stop("damaged weights: ", path);
  json_t *index = json_loadb(model->file + sizeof index_bytes, index_bytes, 0, NULL);
  for (int i = 0; i < model->weight_count; i++) {
    const sy_model_array *input = &step_program.inputs[i];
    char name[LONGEST_NAME + 1];
    json_int_t begin, end;
    if (json_unpack(index, "{s:{s:[II]}}", tensor_name(name, input->name), "data_offsets", &begin,
                    &end) != 0 ||
        begin < 0 || (size_t)end != (size_t)begin + input->bytes ||
        (size_t)end > model->file_bytes - start)
      stop("the weights lack ", name);
    model->inputs[i] = model->file + start + begin;
  }
  json_decref(index);
}

Model *model_load(const char *folder) {
  char path[PATH_MAX];
  check(sy_model_check(&step_program));
  Model *model = allocate(sizeof *model);
  model->weight_count = count_weights(step_program.input_count);
  load_weights(model, join(path, folder, "model.safetensors"));
  for (int i = 0; i < CACHE_ARRAYS; i++)
    model->inputs[model->weight_count + i] = model->outputs[i] =
        allocate(step_program.outputs[i].bytes);
  model->inputs[model->weight_count + CACHE_ARRAYS] = &model->token;
  model->inputs[model->weight_count + CACHE_ARRAYS + 1] = &model->position;
  model->outputs[CACHE_ARRAYS] = &model->next;
  model->workspace_bytes = sy_model_workspace_bytes(&step_program, ALL_CORES);
  model->workspace = allocate(model->workspace_bytes);
  return model;
}

void model_free(Model *model) {
  for (int i = 0; i < CACHE_ARRAYS; i++) free(model->outputs[i]);
  munmap(model->file, model->file_bytes);
  free(model->workspace);
  free(model);
}

int64_t model_context(const Model *model) {
  const sy_model_array *cache = &step_program.inputs[model->weight_count];
  return cache->rank == 3 ? cache->dims[1] : 0;
}

int32_t model_step(Model *model, int32_t token, int32_t position) {
  model->token = token;
  model->position = position;
  check(sy_model_run(&step_program, model->inputs, model->outputs, model->workspace,
                     model->workspace_bytes, ALL_CORES));
  return model->next;
}
