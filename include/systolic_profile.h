// Seeing what happened: traces and counters. The conventions are those of systolic.h.
#ifndef SYSTOLIC_PROFILE_H
#define SYSTOLIC_PROFILE_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Profiles -----------------------------------------------------------------------------------

// All that the process's clients did between a start and a stop. One is recorded at a time.
// With SYSTOLIC_PROFILE=FILE, that one lasts from the first client until exit.
typedef struct sy_profile sy_profile;

// Events after the first `most_events` are only counted; 0 stands for a million.
SY_FALLIBLE sy_profile_start(int most_events);
SY_FALLIBLE sy_profile_stop(sy_profile **out_profile);
SY_API void sy_profile_release(sy_profile *profile);

// Writes a trace that Perfetto opens, whole or not at all.
SY_FALLIBLE sy_profile_save(const sy_profile *profile, const char *path);
SY_API int64_t sy_profile_dropped_events(const sy_profile *profile);

// One step of a plan, with the totals of all the times that it ran, on all devices.
typedef struct sy_step {
  const char *program;
  int number;        // As in the plan.txt of a dump.
  const char *name;  // Its ops: "dot + exponential + dot".
  const char *place; // "file:line:column", or "".
  int64_t runs;
  double seconds;
  double flops, bytes_moved; // Counted from the plan.
} sy_step;

// The costliest first.
SY_API const sy_step *sy_profile_steps(const sy_profile *profile, int *out_count);

// What this machine's CPU can do on all the threads that we use.
typedef struct sy_peak {
  double flops_per_second; // Of f32 multiply-adds in registers.
  double bytes_per_second; // Read from an array that is larger than the caches.
} sy_peak;

// Takes about a tenth of a second.
SY_FALLIBLE sy_measure_peak(sy_peak *out_peak);

// ---- Counters -----------------------------------------------------------------------------------

// All of a client's counters, as a JSON object. Release it with sy_text_release.
SY_FALLIBLE sy_client_counters(sy_client *client, char **out_json);

#ifdef __cplusplus
}
#endif
#endif
