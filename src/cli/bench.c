// systolic bench: times the compilation and the runs of a program.
#include "cli/memory.h"
#include "cli/profile.h"
#include "cli/progress.h"
#include "systolic_cache.h"
#include "systolic_hardware.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 1 << 20 };
// Steps are timed in further runs: one for each so many, but no more than that.
enum { RUNS_PER_PROFILED_RUN = 20 };

static int compare_times(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static void report(const Job *job, double first, double *times, int count) {
  qsort(times, (size_t)count, sizeof *times, compare_times);
  double median = times[count / 2];
  const sy_device_info *device = sy_device_describe(job->device);
  const sy_cost *cost = sy_executable_cost(job->executable);
  if (sy_client_plugin(job->client))
    printf("device     %s, through the plugin %s\n", device->kind, sy_client_plugin(job->client));
  else
    printf("device     %s (%s, %d thread%s)\n", device->kind, device->isa, device->threads,
           device->threads == 1 ? "" : "s");
  printf("read       %s\n", format_time(job->read_seconds).text);
  printf("compile    %s\n", format_time(job->compile_seconds).text);
  if (sy_client_cache_stats(job->client).disk_hits)
    printf("cache      loaded from disk; SYSTOLIC_CACHE=off times the compiler\n");
  printf("first run  %s\n", format_time(first).text);
  printf("run        %s (median of %d; the fastest took %s)\n", format_time(median).text, count,
         format_time(times[0]).text);
  double rate = job->signature->device_count / median * 1e-9;
  if (cost->flops + cost->bytes_moved > 0) // Some plugins do not count.
    printf("rate       %.2f GFLOP/s, %.2f GB/s%s\n", cost->flops * rate, cost->bytes_moved * rate,
           cost->has_loops ? " (counting the body of each loop once)" : "");
}

static sy_status measure(Job *job, const Options *options, double *times) {
  double first, spent = 0;
  progress_begin("first run");
  TRY(job_execute(job, &first));
  progress_begin("timing");
  int count = 0;
  while (count < FEWEST_RUNS || (spent < options->seconds && count < MOST_RUNS)) {
    TRY(job_execute(job, &times[count]));
    spent += times[count++];
    progress_share(fmin(spent / options->seconds, (double)count / FEWEST_RUNS));
  }
  progress_end();
  report(job, first, times, count);
  if (options->no_steps) return NULL;
  int runs = 1 + count / RUNS_PER_PROFILED_RUN;
  return print_costliest_steps(job, options,
                               runs < RUNS_PER_PROFILED_RUN ? runs : RUNS_PER_PROFILED_RUN);
}

static sy_status bench_case(const Options *options, const Case *source) {
  announce_case(source);
  Job job;
  double *times = allocate(MOST_RUNS, sizeof *times);
  sy_status status = job_prepare(&job, options, source);
  if (!status) status = measure(&job, options, times);
  free(times);
  job_free(&job);
  return status;
}

sy_status bench_command(const Options *options) {
  if (options->no_steps && options->profile_path)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "--profile needs the runs that --no-steps leaves out");
  if (!options->no_steps) unsetenv("SYSTOLIC_PROFILE"); // There is one profile at a time.
  Options with_random = *options;
  with_random.random = true;
  return for_each_case(&with_random, bench_case);
}
