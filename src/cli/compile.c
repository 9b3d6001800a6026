// systolic compile: compiles a program without running it.
#include "cli/cases.h"
#include "systolic_hardware.h"

#include <stdio.h>

static void report(const sy_executable *executable) {
  const sy_cost *cost = sy_executable_cost(executable);
  printf(
      "memory     %zu bytes of parameters, %zu of results, %zu of temporaries, %zu of constants\n",
      cost->parameter_bytes, cost->result_bytes, cost->temporary_bytes, cost->constant_bytes);
}

static sy_status compile_executable(const Options *options, const sy_program *program) {
  sy_client *client;
  TRY(options->topology ? sy_client_create_for_topology(options->device, options->topology, &client)
                        : sy_client_create(options->device, &client));
  sy_executable *executable = NULL;
  sy_status status = sy_compile(client, program, &options->compile, &executable);
  if (!status) report(executable);
  sy_executable_release(executable);
  sy_client_release(client);
  return status;
}

static sy_status compile_case(const Options *options, const Case *source) {
  sy_program *program;
  TRY(case_parse(source, options->entry, &program));
  sy_status status = compile_executable(options, program);
  sy_program_release(program);
  return status;
}

sy_status compile_command(const Options *options) {
  if (options->emit || options->cpu || options->model_name) return emit_command(options);
  return for_each_case(options, compile_case);
}
