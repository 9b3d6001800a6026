// systolic plan: the best shardings for a program that has none.
#include "cli/job.h"
#include "cli/progress.h"
#include "systolic_estimate.h"

#include <stdio.h>

static sy_status plan_case(const Options *options, const Case *source) {
  sy_program *program;
  TRY(read_program(options, source, &program));
  sy_plans *plans;
  progress_begin("searching for shardings");
  sy_status status = sy_plan(program, options->device, &plans);
  progress_end();
  sy_program_release(program);
  TRY(status);
  if (options->json)
    puts(plans->json);
  else
    fputs(plans->text, stdout);
  sy_plans_release(plans);
  return NULL;
}

sy_status plan_command(const Options *options) { return for_each_case(options, plan_case); }
