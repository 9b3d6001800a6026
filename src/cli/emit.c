// systolic compile --emit c: an object file and a header, for a program with no compiler in it.
#include "cli/job.h"
#include "cli/progress.h"
#include "systolic_export.h"

#include <stdio.h>
#include <string.h>

static void print_report(const sy_export_report *report) {
  printf("object     %zu bytes, for %s\n", report->object_bytes, report->isa);
  printf("workspace  %zu bytes, and %zu for each thread\n", report->workspace_bytes,
         report->thread_bytes);
  printf("link with  %s\n", report->libraries);
  if (report->needs_openblas) printf("loads      libopenblas.so.0 as it runs\n");
}

static sy_status emit_case(const Options *options, const Case *source) {
  if (source->count > 1 && !options->only_case)
    return sy_status_make(SY_INVALID_ARGUMENT, "%s has %d cases; choose one with --case",
                          source->path, source->count);
  sy_program *program;
  TRY(read_program(options, source, &program));
  sy_export_options asked = {options->model_name, options->cpu, &options->compile};
  sy_export_report report;
  progress_begin("compiling to machine code");
  sy_status status = sy_program_export(program, options->output_path, &asked, &report);
  progress_end();
  sy_program_release(program);
  if (!status) print_report(&report);
  return status;
}

sy_status emit_command(const Options *options) {
  if (!options->emit) return sy_status_make(SY_INVALID_ARGUMENT, "--cpu and --name need --emit c");
  if (strcmp(options->emit, "c") != 0)
    return sy_status_make(SY_INVALID_ARGUMENT, "--emit takes c, not '%s'", options->emit);
  if (!options->output_path)
    return sy_status_make(SY_INVALID_ARGUMENT, "--emit c needs -o NAME, for NAME.o and NAME.h");
  if (options->topology)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "--emit c compiles for a CPU, which has no --topology");
  if (options->device && strcmp(options->device, "host") != 0)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "--emit c compiles for a CPU, which --cpu chooses; not for the device %s",
                          options->device);
  return for_each_case(options, emit_case);
}
