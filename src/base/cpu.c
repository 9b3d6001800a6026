#include "base/cpu.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static const struct {
  const char *name;
  int vector_bytes;
} isa_table[] = {
#define X(NAME, name, vector_bytes) {name, vector_bytes},
    ISAS(X)
#undef X
};

const char *isa_name(Isa isa) { return isa_table[isa].name; }
int isa_vector_bytes(Isa isa) { return isa_table[isa].vector_bytes; }

#ifdef __x86_64__

static bool has_own_features(Isa isa) {
  __builtin_cpu_init(); // We may be called before the C compiler's own constructor.
  switch (isa) {
  case ISA_AVX2:
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("f16c");
  case ISA_AVX512:
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  case ISA_AVX512_VNNI: return __builtin_cpu_supports("avx512vnni");
  case ISA_AVX512_BF16: return __builtin_cpu_supports("avx512bf16");
  default: return false;
  }
}

#else

// Linux on AArch64 requires it.
static bool has_own_features(Isa isa) { return isa == ISA_NEON; }

#endif

bool isa_is_supported(Isa isa) {
  if (isa == ISA_GENERIC) return true;
  return has_own_features(isa) && (isa == ISA_NEON || isa_is_supported(isa - 1));
}

// The variable's value, or NULL if it is unset or empty.
static const char *setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

// ISA_COUNT for an unknown name.
static Isa parse_isa(const char *name) {
  Isa isa = ISA_GENERIC;
  while (isa < ISA_COUNT && strcasecmp(name, isa_name(isa)) != 0) isa++;
  return isa;
}

// 0 for anything but a positive number.
static int parse_threads(const char *text) {
  char *end;
  long count = strtol(text, &end, 10);
  return *end || count < 1 ? 0 : (int)min64(count, INT_MAX);
}

// Reads up to two numbers from a cgroup's file, and returns how many there were.
static int read_numbers(const char *folder, const char *name, long long numbers[2]) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]); // NOLINT(cert-err34-c)
  fclose(file);
  return count;
}

// The cores that one cgroup may use, under either version of the interface.
static int64_t quota_of_cgroup(const char *folder) {
  long long limit[2], period[2];
  if (read_numbers(folder, "cpu.max", limit) == 2 && limit[1] > 0)
    return ceil_div(limit[0], limit[1]);
  if (read_numbers(folder, "cpu.cfs_quota_us", limit) == 1 && limit[0] > 0 &&
      read_numbers(folder, "cpu.cfs_period_us", period) == 1 && period[0] > 0)
    return ceil_div(limit[0], period[0]);
  return INT_MAX;
}

// The tightest quota among this process's cgroups and their ancestors.
static int64_t cgroup_quota(void) {
  int64_t quota = INT_MAX;
  FILE *memberships = fopen("/proc/self/cgroup", "re");
  if (!memberships) return quota;
  char line[PATH_MAX / 2], folder[PATH_MAX];
  while (fgets(line, sizeof line, memberships)) {
    line[strcspn(line, "\n")] = '\0';
    char *path = line;
    strsep(&path, ":");
    const char *controllers = strsep(&path, ":");
    if (!path || (*controllers && !strstr(controllers, "cpu"))) continue;
    for (char *cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
      *cut = '\0';
      snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", controllers, path);
      quota = min64(quota, quota_of_cgroup(folder));
    }
  }
  fclose(memberships);
  return quota;
}

static int usable_threads(void) {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                 : CPU_COUNT(&allowed);
  const char *cap = setting("SYSTOLIC_THREADS");
  if (cap && parse_threads(cap)) count = min64(count, parse_threads(cap));
  return (int)max64(1, min64(count, cgroup_quota()));
}

// The C library cannot tell on every machine, and never on Arm.
static int64_t cache_bytes(int name, int64_t usual) {
  long bytes = sysconf(name);
  return bytes > 0 ? bytes : usual;
}

static Cpu host;

static void describe_host(void) {
  const char *cap = setting("SYSTOLIC_ISA");
  Isa isa = (Isa)min64(cap ? parse_isa(cap) : ISA_COUNT, ISA_COUNT - 1);
  while (!isa_is_supported(isa)) isa--;
  host = (Cpu){isa, usable_threads(), cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
               cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
}

const Cpu *cpu_host(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_host);
  return &host;
}

sy_status cpu_check_environment(void) {
#define X(NAME, name, vector_bytes) " " name
  const char *isa = setting("SYSTOLIC_ISA");
  if (isa && parse_isa(isa) == ISA_COUNT)
    return sy_status_make(SY_INVALID_ARGUMENT, "SYSTOLIC_ISA is '%s'; expected one of" ISAS(X),
                          isa);
#undef X
  const char *threads = setting("SYSTOLIC_THREADS");
  if (threads && !parse_threads(threads))
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "SYSTOLIC_THREADS is '%s'; expected a positive whole number", threads);
  return NULL;
}

#ifdef __x86_64__

// MXCSR: flush to zero, denormals are zero, every exception masked.
enum { FLOAT_MODE = 0x9fc0 };

uint64_t float_mode_enter(void) {
  uint64_t saved = _mm_getcsr();
  _mm_setcsr(FLOAT_MODE);
  return saved;
}

void float_mode_restore(uint64_t saved) { _mm_setcsr((unsigned)saved); }

#else

// FPCR: flush to zero.
enum { FLOAT_MODE = 1 << 24 };

uint64_t float_mode_enter(void) {
  uint64_t saved;
  __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
  float_mode_restore(FLOAT_MODE);
  return saved;
}

void float_mode_restore(uint64_t saved) { __asm__ volatile("msr fpcr, %0" : : "r"(saved)); }

#endif
