// The public functions of the runtime library.
#include "model/model.h"

#include "base/pool.h"
#include "exec/image.h"

#include <string.h>

static bool suits_runtime(const sy_model *model) {
  return strcmp(model->runtime, runtime_stamp) == 0;
}

sy_status sy_model_check(const sy_model *model) {
  if (!suits_runtime(model))
    return sy_status_make(SY_FAILED_PRECONDITION,
                          "%s was made for the runtime library %s, but this is %s; export it again",
                          model->name, model->runtime, runtime_stamp);
  if (!isa_is_supported(((const Model *)model)->isa))
    return sy_status_make(SY_FAILED_PRECONDITION,
                          "%s was compiled for %s, which this processor lacks; export it again "
                          "with another --cpu",
                          model->name, model->isa);
  return NULL;
}

static size_t workspace_need(const Model *model) {
  return model->workspace_bytes + (size_t)pool_size() * model->thread_bytes;
}

size_t sy_model_workspace_bytes(const sy_model *model, int threads) {
  if (!suits_runtime(model)) return 1; // The run will say so.
  int callers_limit = pool_limit_threads(threads > 0 ? threads : 0);
  size_t bytes = workspace_need((const Model *)model);
  pool_limit_threads(callers_limit);
  return bytes;
}

typedef struct {
  const sy_model *model;
  const void *const *inputs;
  void *const *outputs;
  Bytes workspace;
} Call;

static bool overlap(Bytes a, Bytes b) {
  uintptr_t distance = (uintptr_t)b.at - (uintptr_t)a.at;
  return (distance < a.size || -distance < b.size) && a.size && b.size;
}

static sy_status refuse_array(const Call *call, bool is_input, int index, const char *fault) {
  const char *name = (is_input ? call->model->inputs : call->model->outputs)[index].name;
  return sy_status_make(SY_INVALID_ARGUMENT, "%s: %s %d%s%s%s %s", call->model->name,
                        is_input ? "input" : "output", index, *name ? " (" : "", name,
                        *name ? ")" : "", fault);
}

static const char *find_fault(const Call *call, const sy_model_array *array, const void *data) {
  if (!array->bytes) return NULL;
  if (!data) return "is NULL";
  if ((uintptr_t)data & (array->alignment - 1)) return "is not aligned to its elements";
  return overlap((Bytes){data, array->bytes}, call->workspace) ? "overlaps the workspace" : NULL;
}

static const char *find_overlap(const Call *call, int output) {
  const sy_model *model = call->model;
  Bytes written = {call->outputs[output], model->outputs[output].bytes};
  for (int i = 0; i < model->input_count; i++)
    if (overlap(written, (Bytes){call->inputs[i], model->inputs[i].bytes}) &&
        (model->inputs[i].alias != output || call->inputs[i] != written.at))
      return "overlaps an input that the program does not donate to it";
  for (int i = 0; i < output; i++)
    if (overlap(written, (Bytes){call->outputs[i], model->outputs[i].bytes}))
      return "overlaps another output";
  return NULL;
}

static sy_status check_arrays(const Call *call) {
  const sy_model *model = call->model;
  for (int i = 0; i < model->input_count; i++) {
    const char *fault = find_fault(call, &model->inputs[i], call->inputs[i]);
    if (fault) return refuse_array(call, true, i, fault);
  }
  for (int i = 0; i < model->output_count; i++) {
    const char *fault = find_fault(call, &model->outputs[i], call->outputs[i]);
    if (!fault) fault = find_overlap(call, i);
    if (fault) return refuse_array(call, false, i, fault);
  }
  return NULL;
}

// The plan updates a donated input in place, at its output's address.
static void place_inputs(const Call *call, void **out_parameters) {
  for (int i = 0; i < call->model->input_count; i++) {
    const sy_model_array *input = &call->model->inputs[i];
    void *place = input->alias < 0 ? (void *)call->inputs[i] : call->outputs[input->alias];
    if (place != call->inputs[i] && input->bytes) memcpy(place, call->inputs[i], input->bytes);
    out_parameters[i] = place;
  }
}

static sy_status run(const Call *call) {
  const Model *model = (const Model *)call->model;
  size_t given = call->workspace.at ? call->workspace.size : 0;
  if (!given || given < workspace_need(model))
    return sy_status_make(
        SY_INVALID_ARGUMENT, "%s needs a workspace of %zu bytes on %d thread%s, but has %zu",
        call->model->name, workspace_need(model), pool_size(), pool_size() == 1 ? "" : "s", given);
  TRY(check_arrays(call));
  Image image;
  TRY(image_open(model->image, &image));
  char *memory = (char *)call->workspace.at + -(uintptr_t)call->workspace.at % CACHE_LINE;
  place_inputs(call, (void **)memory);
  ProgramRun run = {.parameters = (void **)memory,
                    .results = call->outputs,
                    .workspace = memory + model_addresses_bytes(&image.plan)};
  return plan_run(&image.plan, &model->kernels, &run);
}

sy_status sy_model_run(const sy_model *model, const void *const *inputs, void *const *outputs,
                       void *workspace, size_t workspace_bytes, int threads) {
  TRY(sy_model_check(model));
  if (threads < 0)
    return sy_status_make(SY_INVALID_ARGUMENT, "%s cannot run on %d threads", model->name, threads);
  int callers_limit = pool_limit_threads(threads);
  sy_status status = run(&(Call){model, inputs, outputs, {workspace, workspace_bytes}});
  pool_limit_threads(callers_limit);
  return status;
}
