// systolic run: executes a program, and summarises or saves its results.
#include "cli/memory.h"
#include "cli/profile.h"
#include "cli/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHOWN_ELEMENTS = 8 };

static void print_statistics(sy_dtype dtype, const char *data, int64_t count) {
  double least = INFINITY, most = -INFINITY, sum = 0;
  int64_t nans = 0;
  size_t step = sy_dtype_bytes(dtype);
  for (int64_t i = 0; i < count; i++) {
    double value = sy_element_get(dtype, data + i * step);
    if (isnan(value)) {
      nans++;
      continue;
    }
    least = fmin(least, value);
    most = fmax(most, value);
    sum += value;
  }
  if (nans < count) printf("  min %g  max %g  mean %g", least, most, sum / (double)(count - nans));
  if (nans) printf("  %" PRId64 " NaN", nans);
}

static void print_summary(int index, const sy_buffer *result) {
  sy_shape shape = sy_buffer_shape(result);
  const char *data = sy_buffer_data(result);
  int64_t count = shape.dtype == SY_TOKEN ? 0 : sy_shape_elements(shape);
  printf("%d: %s", index, format_shape(shape).text);
  for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    char text[64];
    sy_element_format(shape.dtype, data + i * sy_dtype_bytes(shape.dtype), text, sizeof text);
    printf(" %s", text);
  }
  if (count > SHOWN_ELEMENTS) {
    printf(" ...");
    if (sy_dtype_kind(shape.dtype) != SY_KIND_COMPLEX) print_statistics(shape.dtype, data, count);
  }
  putchar('\n');
}

static sy_status file_error(const char *path) {
  return sy_status_make(SY_FAILED_PRECONDITION, "%s: %s", path, strerror(errno));
}

static sy_status make_directories(const char *path) {
  char *prefix = allocate_format("%s/", path);
  sy_status status = NULL;
  for (char *slash = prefix; !status && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    if (mkdir(prefix, 0777) && errno != EEXIST) status = file_error(prefix);
    *slash = '/';
  }
  free(prefix);
  return status;
}

typedef struct {
  char *draft, *path; // NULL for a token, which has no file.
  bool is_published;
} Output;

// Every file is written under another name first, so that a failure leaves none of them.
static sy_status write_outputs(const Job *job, const char *directory, Output *outputs) {
  int count = job->signature->result_count;
  for (int i = 0; i < count; i++) {
    if (job->signature->results[i].shape.dtype == SY_TOKEN) continue;
    outputs[i].draft = allocate_format("%s/.%d.npy.%d", directory, i, getpid());
    outputs[i].path = allocate_format("%s/%d.npy", directory, i);
    TRY(sy_buffer_save(job->results[i], outputs[i].draft));
  }
  for (Output *output = outputs; output < outputs + count; output++) {
    if (!output->draft) continue;
    if (rename(output->draft, output->path)) return file_error(output->path);
    output->is_published = true;
  }
  return NULL;
}

static sy_status save_results(const Job *job, const char *directory) {
  TRY(make_directories(directory));
  int count = job->signature->result_count;
  Output *outputs = allocate((size_t)count, sizeof *outputs);
  progress_begin("writing the results");
  sy_status status = write_outputs(job, directory, outputs);
  progress_end();
  for (Output *output = outputs; output < outputs + count; output++) {
    if (status && output->draft) unlink(output->is_published ? output->path : output->draft);
    free(output->draft);
    free(output->path);
  }
  free(outputs);
  return status;
}

static sy_status run_job(Job *job, const Options *options) {
  double seconds;
  progress_begin("running");
  sy_status status = job_execute(job, &seconds);
  if (!status) status = job_join_results(job);
  progress_end();
  TRY(status);
  if (sy_client_process(job->client)) return NULL;
  if (options->out_directory) TRY(save_results(job, options->out_directory));
  for (int i = 0; i < job->signature->result_count; i++) print_summary(i, job->results[i]);
  return NULL;
}

static sy_status run_case(const Options *options, const Case *source) {
  announce_case(source);
  TRY(profile_begin(options));
  Job job;
  sy_status status = job_prepare(&job, options, source);
  if (!status) status = run_job(&job, options);
  status = profile_end(options, job.client, status);
  job_free(&job);
  return status;
}

sy_status run_command(const Options *options) { return for_each_case(options, run_case); }
