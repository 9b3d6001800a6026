// Measuring what the CPU can do at best, as a yardstick for steps.
#include "base/clock.h"
#include "base/cpu.h"
#include "base/pool.h"
#include "systolic_profile.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum {
  CHAINS = 12, // Independent sums: more than any core's multiply-add units times their latency.
  TRIPS = 1 << 16,
  TASKS_PER_THREAD = 8,
  REPEATS = 4,
  ARRAY_BYTES = 256 << 20,
  READ_GRAIN = 1 << 20,
};

typedef float Float4 __attribute__((vector_size(16)));

// Each spin does CHAINS * TRIPS multiply-adds of its widest vector. They are instructions rather
// than expressions, so that the C compiler can neither drop nor split them.
#if defined(__x86_64__)
typedef float Float8 __attribute__((vector_size(32)));
typedef float Float16 __attribute__((vector_size(64)));

static void spin_generic(void) {
  Float4 sums[CHAINS] = {0}, zero = {0};
  for (int trip = 0; trip < TRIPS; trip++)
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++)
      __asm__ volatile("mulps %1, %0\n addps %1, %0" : "+x"(sums[i]) : "x"(zero));
}

__attribute__((target("avx2,fma"))) static void spin_avx2(void) {
  Float8 sums[CHAINS] = {0}, zero = {0};
  for (int trip = 0; trip < TRIPS; trip++)
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++)
      __asm__ volatile("vfmadd231ps %1, %1, %0" : "+x"(sums[i]) : "x"(zero));
}

__attribute__((target("avx512f"))) static void spin_avx512(void) {
  Float16 sums[CHAINS] = {0}, zero = {0};
  for (int trip = 0; trip < TRIPS; trip++)
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++)
      __asm__ volatile("vfmadd231ps %1, %1, %0" : "+v"(sums[i]) : "v"(zero));
}

static void spin(int vector_bytes) {
  (vector_bytes == 64 ? spin_avx512 : vector_bytes == 32 ? spin_avx2 : spin_generic)();
}
#else
static void spin(int vector_bytes) {
  (void)vector_bytes;
  Float4 sums[2 * CHAINS] = {0}, zero = {0};
  for (int trip = 0; trip < TRIPS / 2; trip++)
#pragma GCC unroll 24
    for (int i = 0; i < 2 * CHAINS; i++)
      __asm__ volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sums[i]) : "w"(zero));
}
#endif

static void spin_task(void *vector_bytes, int64_t begin, int64_t end, int worker) {
  (void)worker;
  for (int64_t i = begin; i < end; i++) spin(*(const int *)vector_bytes);
}

static void fill_task(void *array, int64_t begin, int64_t end, int worker) {
  (void)worker;
  memset((char *)array + begin, 1, (size_t)(end - begin));
}

// One byte brings its whole line. Several streams at once keep more of them on their way.
static void read_task(void *array, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const volatile char *bytes = array;
  int64_t quarter = (end - begin) / 4;
  for (int64_t at = begin; at < begin + quarter; at += CACHE_LINE)
    for (int stream = 0; stream < 4; stream++) (void)bytes[at + stream * quarter];
}

static double least_seconds(int64_t count, int64_t grain, PoolTask *task, void *context) {
  double least = INFINITY;
  for (int i = 0; i < REPEATS; i++) {
    int64_t start = clock_nanoseconds();
    pool_run(count, grain, task, context);
    least = fmin(least, (double)(clock_nanoseconds() - start) * 1e-9);
  }
  return least;
}

sy_status sy_measure_peak(sy_peak *out_peak) {
  void *array = mmap(NULL, ARRAY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (array == MAP_FAILED) return status_out_of_memory();
  madvise(array, ARRAY_BYTES, MADV_HUGEPAGE);
  pool_run(ARRAY_BYTES, READ_GRAIN, fill_task, array);
  out_peak->bytes_per_second =
      ARRAY_BYTES / least_seconds(ARRAY_BYTES, READ_GRAIN, read_task, array);
  munmap(array, ARRAY_BYTES);

  int vector_bytes = isa_vector_bytes(cpu_host()->isa), tasks = pool_size() * TASKS_PER_THREAD;
  double flops = 2.0 * tasks * CHAINS * TRIPS * vector_bytes / sizeof(float);
  out_peak->flops_per_second = flops / least_seconds(tasks, 1, spin_task, &vector_bytes);
  return NULL;
}
