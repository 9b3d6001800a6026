// systolic print: writes a program as HLO text.
#include "cli/job.h"
#include "cli/progress.h"

#include <stdio.h>

static sy_status print_program(const sy_program *program) {
  char *text;
  TRY(sy_program_text(program, &text));
  fputs(text, stdout);
  sy_text_release(text);
  return NULL;
}

static sy_status print_case(const Options *options, const Case *source) {
  if (source->number > 1 && !options->only_case) fputs("\n// -----\n\n", stdout);
  sy_program *program, *optimized = NULL;
  TRY(read_program(options, source, &program));
  sy_status status = NULL;
  if (options->optimized) {
    progress_begin("optimising");
    status = sy_program_optimize(program, &options->compile, &optimized);
    progress_end();
  }
  if (!status) status = print_program(optimized ? optimized : program);
  sy_program_release(optimized);
  sy_program_release(program);
  return status;
}

sy_status print_command(const Options *options) { return for_each_case(options, print_case); }
