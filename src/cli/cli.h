// What the subcommands of `systolic` share. The command uses only the public API.
#pragma once

#include "systolic.h"

// Returns from the calling function if `expression` failed.
#define TRY(expression)                                                                            \
  do {                                                                                             \
    sy_status tried_ = (expression);                                                               \
    if (tried_) return tried_;                                                                     \
  } while (0)

// The command line.
typedef struct {
  const char *program;
  char **inputs; // Or the words of the command to run. NULL follows the last.
  int input_count;
  const char *device, *topology, *entry, *out_directory, *html_path, *output_path;
  const char *emit, *cpu, *model_name;
  const char *profile_path;
  bool no_steps;
  int only_case; // Counted from 1; or 0 for all.
  bool random, optimized, json, bisect, exact;
  int seed;
  double seconds, tolerance;
  sy_compile_options compile;
} Options;

sy_status run_command(const Options *options);
sy_status bench_command(const Options *options);
sy_status compare_command(const Options *options);
sy_status compile_command(const Options *options);
sy_status emit_command(const Options *options);
sy_status inspect_command(const Options *options);
sy_status print_command(const Options *options);
sy_status estimate_command(const Options *options);
sy_status plan_command(const Options *options);
sy_status devices_command(const Options *options);
sy_status exec_command(const Options *options);
