// systolic compare: runs a program on two devices, and says how and where their results differ.
#include "cli/job.h"
#include "cli/memory.h"
#include "cli/progress.h"
#include "systolic_compare.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_index(sy_shape shape, int64_t index) {
  int64_t stride = sy_shape_elements(shape);
  putchar('[');
  for (int axis = 0; axis < shape.rank; axis++) {
    stride /= shape.dims[axis];
    printf("%s%" PRId64, axis ? "," : "", index / stride % shape.dims[axis]);
  }
  putchar(']');
}

static void print_difference(const sy_difference *d) {
  printf("%s ", format_shape(d->shape).text);
  if (!d->unequal_count) {
    puts("equal");
    return;
  }
  if (d->diverging_count)
    printf("DIVERGES in %" PRId64 " of %" PRId64 " elements", d->diverging_count,
           sy_shape_elements(d->shape));
  else
    printf("agrees");
  printf(": error %.2g (tolerance %.2g) at ", d->largest_error, d->tolerance);
  print_index(d->shape, d->worst_index);
  printf(", %s against %s; largest difference %.3g\n", d->worst_values[0], d->worst_values[1],
         d->largest_distance);
}

static void print_divergence(const sy_divergence *divergence) {
  if (!divergence) {
    puts("\nNo op diverges when every value is kept: the difference comes from how ops are fused.");
    return;
  }
  printf("\nfirst op to diverge: %s%s%s\n", divergence->op, *divergence->place ? " at " : "",
         divergence->place);
  for (const char *line = divergence->within; *line; line = strchr(line, '\n') + 1)
    printf("  in %.*s\n", (int)strcspn(line, "\n"), line);
  printf("  in the program:    ");
  print_difference(&divergence->difference);
  if (!divergence->alone) return;
  printf("  on equal operands: ");
  print_difference(divergence->alone);
  puts(
      divergence->alone->diverging_count
          ? "The devices compute this op differently."
          : "The op magnifies smaller differences from before it; a lower --tolerance finds them.");
}

static sy_status print_comparison(const sy_comparison *comparison, bool bisected) {
  for (int i = 0; i < comparison->result_count; i++) {
    printf("%d: ", i);
    print_difference(&comparison->results[i]);
  }
  if (comparison->agrees) return NULL;
  if (bisected) print_divergence(comparison->divergence);
  return sy_status_make(SY_ABORTED, "the results diverge%s",
                        bisected ? "" : "; --bisect finds the first op that does");
}

static sy_status compare_with(const Job *job, sy_client *second, const Options *options,
                              const Case *source) {
  sy_compare_options asked = {
      {&options->compile, &options->compile}, options->tolerance, options->exact, options->bisect};
  sy_program *program;
  TRY(read_program(options, source, &program));
  sy_comparison *comparison;
  progress_begin(options->bisect ? "comparing and bisecting" : "comparing");
  sy_status status = sy_compare(program, (sy_client *[]){job->client, second}, job->inputs,
                                job->signature->parameter_count, &asked, &comparison);
  progress_end();
  sy_program_release(program);
  TRY(status);
  status = print_comparison(comparison, options->bisect);
  sy_comparison_release(comparison);
  return status;
}

static sy_status compare_case(const Options *options, const Case *source) {
  const char *comma = options->device ? strchr(options->device, ',') : NULL;
  if (!comma || comma == options->device || !comma[1] || strchr(comma + 1, ','))
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "compare needs two devices, as in --device host,v5e-1");
  announce_case(source);
  Options first = *options;
  first.device = allocate_format("%.*s", (int)(comma - options->device), options->device);
  first.random = true;
  Job job;
  sy_client *second = NULL;
  sy_status status = job_prepare(&job, &first, source);
  if (!status) status = open_client(comma + 1, &second);
  if (!status) status = compare_with(&job, second, options, source);
  sy_client_release(second);
  job_free(&job);
  free((char *)first.device);
  return status;
}

sy_status compare_command(const Options *options) { return for_each_case(options, compare_case); }
