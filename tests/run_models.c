// Runs one of the exported models that models.def lists: run_models NAME THREADS <inputs >outputs
// Arrays are raw bytes, one after another. Fails if the run writes beyond its workspace.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systolic_runtime.h>

#define MODEL(name) extern const sy_model name##_program;
#include "models.def"
#undef MODEL

static const sy_model *const models[] = {
#define MODEL(name) &name##_program,
#include "models.def"
};

enum { MOST_ARRAYS = 32, GUARD_BYTES = 1 << 16, FILLER = 0xff };

static void stop(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static unsigned char *filled(size_t bytes) {
  unsigned char *memory = malloc(bytes + 1);
  if (!memory) stop("out of memory");
  return memset(memory, FILLER, bytes);
}

static void run(const sy_model *model, int threads) {
  void *inputs[MOST_ARRAYS], *outputs[MOST_ARRAYS];
  for (int i = 0; i < model->input_count; i++) {
    size_t bytes = model->inputs[i].bytes;
    if (fread(inputs[i] = filled(bytes), 1, bytes, stdin) != bytes) stop("too little input");
  }
  for (int i = 0; i < model->output_count; i++) outputs[i] = filled(model->outputs[i].bytes);
  size_t bytes = sy_model_workspace_bytes(model, threads);
  unsigned char *workspace = filled(1 + bytes + GUARD_BYTES) + 1;
  sy_status status =
      sy_model_run(model, (const void *const *)inputs, outputs, workspace, bytes, threads);
  if (status) stop(sy_status_message(status));
  for (size_t i = 0; i < GUARD_BYTES; i++)
    if (workspace[bytes + i] != FILLER) stop("the run wrote beyond its workspace");
  for (int i = 0; i < model->output_count; i++)
    fwrite(outputs[i], 1, model->outputs[i].bytes, stdout);
}

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 3 && i < sizeof models / sizeof *models; i++)
    if (strcmp(models[i]->name, argv[1]) == 0) {
      run(models[i], (int)strtol(argv[2], NULL, 10));
      return EXIT_SUCCESS;
    }
  stop("usage: run_models NAME THREADS");
}
