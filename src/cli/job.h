// One compiled program, with its inputs and its latest results.
#pragma once

#include "cli/cases.h"

typedef struct {
  sy_client *client;
  sy_device *device;
  sy_executable *executable;
  const sy_signature *signature;
  sy_buffer **inputs, **results; // Whole arrays; the results are those of the first replica.
  sy_buffer **input_shards, **result_shards; // As sy_execute takes and gives them.
  double read_seconds, compile_seconds;
} Job;

// As sy_client_create, and says so if the devices are virtual.
sy_status open_client(const char *name, sy_client **out_client);

// As case_parse, showing progress.
sy_status read_program(const Options *options, const Case *source, sy_program **out_program);

// Reads and compiles the case and gathers its inputs. Call job_free even if it fails.
sy_status job_prepare(Job *job, const Options *options, const Case *source);
// Releases the results and runs again. Sets `*out_seconds` to the time that sy_execute took.
sy_status job_execute(Job *job, double *out_seconds);
// Fills `job->results` from the latest run.
sy_status job_join_results(Job *job);
void job_free(Job *job);

// Fills `job->inputs` from the files on the command line, then at random if that was asked for.
sy_status gather_inputs(Job *job, const Options *options);

// Heads the output of a case, if its file has several.
void announce_case(const Case *source);

// Holds the longest shape: 64 dimensions whose product fits in 64 bits.
typedef struct {
  char text[256];
} ShapeText;

ShapeText format_shape(sy_shape shape);

typedef struct {
  char text[32];
} TimeText;

TimeText format_time(double seconds);
