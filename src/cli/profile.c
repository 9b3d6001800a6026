#include "cli/profile.h"

#include "cli/memory.h"
#include "cli/progress.h"
#include "systolic_profile.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_STEPS = 10, NAME_WIDTH = 34 };

// There is one profile at a time, and the option outranks the environment.
sy_status profile_begin(const Options *options) {
  if (!options->profile_path) return NULL;
  unsetenv("SYSTOLIC_PROFILE");
  return sy_profile_start(0);
}

static sy_status save(const sy_profile *profile, const char *path, const sy_client *client) {
  int rank = client ? sy_client_process(client) : 0;
  char *own_path = rank ? allocate_format("%s.%d", path, rank) : allocate_format("%s", path);
  sy_status status = sy_profile_save(profile, own_path);
  free(own_path);
  if (sy_profile_dropped_events(profile))
    fprintf(stderr, "systolic: the profile is full, and lacks the last %" PRId64 " events\n",
            sy_profile_dropped_events(profile));
  return status;
}

static sy_status first_failure(sy_status first, sy_status second) {
  if (!first) return second;
  sy_status_free(second);
  return first;
}

sy_status profile_end(const Options *options, const sy_client *client, sy_status status) {
  if (!options->profile_path) return status;
  sy_profile *profile = NULL;
  status = first_failure(status, sy_profile_stop(&profile));
  if (profile) status = first_failure(status, save(profile, options->profile_path, client));
  sy_profile_release(profile);
  return status;
}

static void print_share(double rate, double peak) {
  if (rate > 0)
    printf(" %8.1f %4.0f%%", rate * 1e-9, 100 * rate / peak);
  else
    printf(" %8s %5s", "-", "-");
}

// It comes from the program, and must not steer the terminal.
static int print_text(const char *text) {
  for (const char *c = text; *c; c++) putchar(iscntrl((unsigned char)*c) ? '?' : *c);
  return (int)strlen(text);
}

static void print_step(const sy_step *step, double total_seconds, int runs, sy_peak peak) {
  printf("%5d %4.0f%% %11s", step->number, 100 * step->seconds / total_seconds,
         format_time(step->seconds / runs).text);
  print_share(step->flops / step->seconds, peak.flops_per_second);
  print_share(step->bytes_moved / step->seconds, peak.bytes_per_second);
  printf("  ");
  int width = print_text(step->name);
  if (*step->place) printf("%*s ", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "");
  const char *slash = strrchr(step->place, '/');
  print_text(slash ? slash + 1 : step->place);
  putchar('\n');
}

static sy_status print_steps(const sy_profile *profile, int runs) {
  int count;
  const sy_step *steps = sy_profile_steps(profile, &count);
  if (!count) return NULL;
  sy_peak peak;
  TRY(sy_measure_peak(&peak));
  printf("peak       %.0f GFLOP/s of f32, %.1f GB/s from memory (measured now)\n\n",
         peak.flops_per_second * 1e-9, peak.bytes_per_second * 1e-9);
  printf(" step share  time a run  GFLOP/s  peak     GB/s  peak  ops\n");
  double total_seconds = 0;
  for (int i = 0; i < count; i++) total_seconds += steps[i].seconds;
  for (int i = 0; i < count && i < SHOWN_STEPS; i++)
    print_step(&steps[i], total_seconds, runs, peak);
  if (count > SHOWN_STEPS) printf("and %d more steps\n", count - SHOWN_STEPS);
  if (sy_profile_dropped_events(profile)) printf("Only the first million steps were timed.\n");
  return NULL;
}

sy_status print_costliest_steps(Job *job, const Options *options, int runs) {
  TRY(sy_profile_start(0));
  sy_status status = NULL;
  double seconds;
  progress_begin("timing the steps");
  for (int i = 0; i < runs && !status; i++) {
    progress_share((double)i / runs);
    status = job_execute(job, &seconds);
  }
  progress_end();
  sy_profile *profile = NULL;
  status = first_failure(status, sy_profile_stop(&profile));
  if (!status) status = print_steps(profile, runs);
  if (!status && options->profile_path) status = save(profile, options->profile_path, job->client);
  sy_profile_release(profile);
  return status;
}
