// Times matrix products through the public API, as a share of the f32 multiply-add peak that it
// measures on the same threads. With bf16 instructions, that share can exceed 100%.
//
//   bench_matmul [SIZE | MxKxN]...
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systolic.h>
#include <systolic_profile.h>
#include <time.h>

enum { REPEATS = 15 };

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void check(sy_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", sy_status_message(status));
  exit(1);
}

static sy_buffer *random_matrix(sy_device *device, sy_dtype dtype, long rows, long columns) {
  sy_shape shape = {dtype, 2, (int64_t[]){rows, columns}};
  char *data = malloc(sy_shape_bytes(shape));
  if (!data) exit(1);
  for (int64_t i = 0; i < rows * columns; i++)
    sy_element_set(dtype, data + i * sy_dtype_bytes(dtype), drand48() - 0.5);
  sy_buffer *buffer;
  check(sy_buffer_create(device, shape, data, &buffer));
  free(data);
  return buffer;
}

static sy_executable *compile_product(sy_client *client, sy_dtype dtype, long m, long k, long n) {
  const char *type = sy_dtype_name(dtype);
  char text[512];
  snprintf(
      text, sizeof text,
      "HloModule matmul\nENTRY main {\n  a = %s[%ld,%ld] parameter(0)\n  b = %s[%ld,%ld] "
      "parameter(1)\n"
      "  ROOT c = %s[%ld,%ld] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n}\n",
      type, m, k, type, k, n, type, m, n);
  sy_program *program;
  sy_executable *executable;
  check(sy_program_parse(text, strlen(text), "matmul", NULL, &program));
  check(sy_compile(client, program, NULL, &executable));
  sy_program_release(program);
  return executable;
}

// The best of REPEATS runs.
static double time_product(sy_client *client, sy_dtype dtype, long m, long k, long n) {
  sy_executable *executable = compile_product(client, dtype, m, k, n);
  sy_device *device = sy_client_device(client, 0);
  sy_buffer *inputs[] = {random_matrix(device, dtype, m, k), random_matrix(device, dtype, k, n)};
  double best = 0;
  for (int i = 0; i < REPEATS; i++) {
    sy_buffer *result;
    double start = seconds();
    check(sy_execute(executable, inputs, 2, NULL, &result, 1));
    double time = seconds() - start;
    if (i == 0 || time < best) best = time;
    sy_buffer_release(result);
  }
  sy_buffer_release(inputs[0]);
  sy_buffer_release(inputs[1]);
  sy_executable_release(executable);
  return best;
}

static void report(sy_client *client, sy_dtype dtype, double peak, const char *size) {
  char *end;
  long m = strtol(size, &end, 10);
  long k = *end == 'x' ? strtol(end + 1, &end, 10) : m;
  long n = *end == 'x' ? strtol(end + 1, &end, 10) : m;
  if (*end || m < 1 || k < 1 || n < 1) {
    fprintf(stderr, "'%s' is not a size, such as 1536 or 256x768x3072\n", size);
    exit(2);
  }
  double time = time_product(client, dtype, m, k, n);
  double flops = 2.0 * (double)m * (double)k * (double)n / time;
  printf("  %-16s %9.3f ms %8.1f GFLOP/s %5.1f%%\n", size, 1e3 * time, 1e-9 * flops,
         100 * flops / peak);
}

int main(int argc, const char **argv) {
  static const char *usual[] = {"1536", "1531x1549x1543", "1601x1409x1499", "256x768x3072", NULL};
  sy_client *client;
  check(sy_client_create("host", &client));
  const sy_device_info *info = sy_device_describe(sy_client_device(client, 0));
  sy_peak peak;
  check(sy_measure_peak(&peak));
  printf("On %d threads of %s, the f32 peak is %.1f GFLOP/s\n", info->threads, info->isa,
         1e-9 * peak.flops_per_second);
  const sy_dtype dtypes[] = {SY_F32, SY_BF16};
  for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
    printf("%s\n", sy_dtype_name(dtypes[i]));
    for (const char **size = argc > 1 ? argv + 1 : usual; *size; size++)
      report(client, dtypes[i], peak.flops_per_second, *size);
  }
  sy_client_release(client);
  return 0;
}
