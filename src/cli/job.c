#include "cli/job.h"

#include "cli/memory.h"
#include "cli/progress.h"
#include "systolic_cache.h"
#include "systolic_hardware.h"

#include <stdio.h>
#include <stdlib.h>

sy_status read_program(const Options *options, const Case *source, sy_program **out_program) {
  progress_begin("reading the program");
  sy_status status = case_parse(source, options->entry, out_program);
  progress_end();
  return status;
}

static sy_status compile(Job *job, const Options *options, const Case *source) {
  progress_begin("compiling");
  double start = now();
  TRY(case_compile(source, options, job->client, &job->executable));
  job->read_seconds = sy_client_cache_stats(job->client).read_seconds;
  job->compile_seconds = now() - start - job->read_seconds;
  return NULL;
}

static int input_count(const Job *job) {
  return job->signature->device_count * job->signature->parameter_count;
}

static int result_count(const Job *job) {
  return job->signature->device_count * job->signature->result_count;
}

static sy_status shard_inputs(Job *job) {
  for (int i = 0, count = job->signature->parameter_count; i < input_count(job); i++)
    TRY(sy_shard_input(job->executable, i % count, i / count, job->inputs[i % count],
                       &job->input_shards[i]));
  return NULL;
}

sy_status open_client(const char *name, sy_client **out_client) {
  TRY(sy_client_create(name, out_client));
  const sy_device_info *first = sy_device_describe(sy_client_device(*out_client, 0));
  if (first->is_virtual && first->is_local)
    fprintf(stderr, "systolic: the %s devices are virtual; this machine's CPU does their work\n",
            first->kind);
  return NULL;
}

sy_status job_prepare(Job *job, const Options *options, const Case *source) {
  *job = (Job){0};
  TRY(open_client(options->device, &job->client));
  TRY(compile(job, options, source));
  job->signature = sy_executable_signature(job->executable);
  job->device = sy_device_host_memory(job->signature->devices[0]);
  job->inputs = allocate((size_t)job->signature->parameter_count, sizeof(sy_buffer *));
  job->results = allocate((size_t)job->signature->result_count, sizeof(sy_buffer *));
  job->input_shards = allocate((size_t)input_count(job), sizeof(sy_buffer *));
  job->result_shards = allocate((size_t)result_count(job), sizeof(sy_buffer *));
  progress_begin("preparing the inputs");
  sy_status status = gather_inputs(job, options);
  if (!status) status = shard_inputs(job);
  progress_end();
  return status;
}

static void release_all(sy_buffer **buffers, int count) {
  for (int i = 0; i < count; i++) {
    sy_buffer_release(buffers[i]);
    buffers[i] = NULL;
  }
}

// A parameter that a result takes over gets a copy, so that the run is timed as it would be with a
// donated input, and every run sees the same values.
static sy_status make_argument(const Job *job, int index, sy_buffer **out_argument) {
  sy_buffer *input = job->input_shards[index];
  if (job->signature->parameters[index % job->signature->parameter_count].alias >= 0)
    return sy_buffer_copy(input, sy_buffer_device(input), out_argument);
  *out_argument = sy_buffer_retain(input);
  return NULL;
}

sy_status job_execute(Job *job, double *out_seconds) {
  int count = input_count(job);
  release_all(job->result_shards, result_count(job));
  sy_buffer **arguments = allocate((size_t)count, sizeof(sy_buffer *));
  bool *donate = allocate((size_t)count, sizeof(bool));
  sy_status status = NULL;
  for (int i = 0; i < count && !status; i++) {
    status = make_argument(job, i, &arguments[i]);
    donate[i] = true;
  }
  if (status) {
    release_all(arguments, count);
  } else {
    double start = now();
    status = sy_execute(job->executable, arguments, count, &(sy_execute_options){.donate = donate},
                        job->result_shards, result_count(job));
    *out_seconds = now() - start;
  }
  free(donate);
  free((void *)arguments);
  return status;
}

sy_status job_join_results(Job *job) {
  for (int i = 0; i < job->signature->result_count; i++) {
    TRY(sy_join_result(job->executable, i, 0, job->result_shards, &job->results[i]));
    if (sy_client_plugin(job->client) && !sy_buffer_data(job->results[i]))
      return sy_status_make(SY_UNAVAILABLE, "result %d cannot be copied from its device", i);
  }
  return NULL;
}

void job_free(Job *job) {
  if (job->signature) {
    release_all(job->input_shards, input_count(job));
    release_all(job->result_shards, result_count(job));
    release_all(job->inputs, job->signature->parameter_count);
    release_all(job->results, job->signature->result_count);
  }
  free((void *)job->input_shards);
  free((void *)job->result_shards);
  free((void *)job->inputs);
  free((void *)job->results);
  sy_executable_release(job->executable);
  sy_client_release(job->client);
}

void announce_case(const Case *source) {
  if (source->count > 1)
    printf("case %d of %d (line %d)\n", source->number, source->count, source->line);
}

ShapeText format_shape(sy_shape shape) {
  ShapeText result;
  sy_shape_format(shape, result.text, sizeof result.text);
  return result;
}

TimeText format_time(double seconds) {
  TimeText result;
  if (seconds >= 1)
    snprintf(result.text, sizeof result.text, "%.3f s", seconds);
  else if (seconds >= 1e-3)
    snprintf(result.text, sizeof result.text, "%.3f ms", seconds * 1e3);
  else
    snprintf(result.text, sizeof result.text, "%.3f us", seconds * 1e6);
  return result;
}
