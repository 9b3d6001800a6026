// systolic compile: compiles a program without running it, and saves it.
#include "cli/job.h"
#include "cli/progress.h"
#include "systolic_cache.h"
#include "systolic_hardware.h"

#include <stdio.h>

static void report(const sy_executable *executable) {
  const sy_cost *cost = sy_executable_cost(executable);
  printf(
      "memory     %zu bytes of parameters, %zu of results, %zu of temporaries, %zu of constants\n",
      cost->parameter_bytes, cost->result_bytes, cost->temporary_bytes, cost->constant_bytes);
}

static sy_status refuse_call(void *state, void *context, const sy_call *call, void *const *data) {
  (void)state, (void)context, (void)data;
  return sy_status_make(SY_NOT_FOUND, "%s has no handler here", call->target);
}

// Calls to the host get their real handlers from whoever loads the file.
static sy_status bind_later(void *context, const sy_call *call, sy_handler *out_handler) {
  (void)context, (void)call;
  *out_handler = (sy_handler){refuse_call};
  return NULL;
}

static sy_status compile_program(const Options *options, const sy_program *program) {
  sy_client *client;
  TRY(options->topology ? sy_client_create_for_topology(options->device, options->topology, &client)
                        : sy_client_create(options->device, &client));
  sy_compile_options compile = options->compile;
  compile.bind = bind_later;
  sy_executable *executable = NULL;
  progress_begin("compiling");
  sy_status status = sy_compile(client, program, &compile, &executable);
  if (!status && options->output_path)
    status = sy_executable_save(executable, options->output_path);
  progress_end();
  if (!status) report(executable);
  sy_executable_release(executable);
  sy_client_release(client);
  return status;
}

// Of a saved executable only the program is taken, so that it can be compiled for another device.
static sy_status compile_case(const Options *options, const Case *source) {
  sy_program *program;
  TRY(read_program(options, source, &program));
  sy_status status = compile_program(options, program);
  sy_program_release(program);
  return status;
}

sy_status compile_command(const Options *options) {
  if (options->emit || options->cpu || options->model_name) return emit_command(options);
  return for_each_case(options, compile_case);
}
