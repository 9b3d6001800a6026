// The profiles of `run` and `bench`.
#pragma once

#include "cli/job.h"

// Starts recording if --profile asks for it.
sy_status profile_begin(const Options *options);
// Saves what was recorded, even of a job that failed with `status`, and returns the first failure.
// `client` may be NULL.
sy_status profile_end(const Options *options, const sy_client *client, sy_status status);

// Runs the job `runs` times more under a profile, and prints its costliest steps.
sy_status print_costliest_steps(Job *job, const Options *options, int runs);
