#include "runtime/memory/host_memory.h"

#include "base/macros.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A look takes about 0.1 ms, and touching this many fresh bytes a hundred times as long.
enum { BYTES_BETWEEN_LOOKS = 64 << 20, KIB = 1024, UNKNOWN = -1 };

// The files of a control group, in the kernel's two versions.
static const struct {
  const char *limit, *usage, *details, *active_files, *inactive_files;
} groups[] = {
    {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.current", "/sys/fs/cgroup/memory.stat",
     "active_file ", "inactive_file "},
    {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.usage_in_bytes",
     "/sys/fs/cgroup/memory/memory.stat", "total_active_file ", "total_inactive_file "},
};

static _Atomic int64_t capacity, recorded, credit = BYTES_BETWEEN_LOOKS;

// The number after `key` on the first line that starts with it.
static int64_t read_number(const char *path, const char *key) {
  FILE *file = fopen(path, "re");
  if (!file) return UNKNOWN;
  int64_t number = UNKNOWN;
  for (char line[128], *end; number == UNKNOWN && fgets(line, sizeof line, file);) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    number = strtoll(line + strlen(key), &end, 10);
    if (end == line + strlen(key)) number = UNKNOWN;
  }
  fclose(file);
  return number;
}

size_t host_capacity(void) {
  int64_t bytes = atomic_load_explicit(&capacity, memory_order_relaxed);
  if (bytes) return (size_t)bytes;
  bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (int i = 0; i < COUNT_OF(groups); i++) {
    int64_t limit = read_number(groups[i].limit, "");
    if (limit > 0) bytes = min64(bytes, limit);
  }
  capacity = bytes;
  return (size_t)bytes;
}

// The kernel would drop cached files to make room.
static int64_t available_bytes(void) {
  int64_t bytes = (int64_t)host_capacity();
  int64_t available = read_number("/proc/meminfo", "MemAvailable:");
  if (available != UNKNOWN)
    bytes = (available + max64(read_number("/proc/meminfo", "SwapFree:"), 0)) * KIB;
  for (int i = 0; i < COUNT_OF(groups); i++) {
    int64_t limit = read_number(groups[i].limit, "");
    if (limit != (int64_t)host_capacity()) continue;
    int64_t files = read_number(groups[i].details, groups[i].active_files) +
                    read_number(groups[i].details, groups[i].inactive_files);
    bytes = min64(bytes, limit - read_number(groups[i].usage, "") + files);
  }
  return bytes;
}

size_t host_room(void) {
  int64_t resident = read_number("/proc/self/status", "RssAnon:");
  int64_t untouched = resident == UNKNOWN ? 0 : max64(recorded - resident * KIB, 0);
  int64_t room = min64(available_bytes() - untouched, (int64_t)host_capacity() - recorded);
  return (size_t)max64(room, 0);
}

size_t host_credit(size_t wanted) {
  int64_t left = atomic_load_explicit(&credit, memory_order_relaxed);
  if (wanted && left < (int64_t)wanted)
    credit = left = min64((int64_t)host_room(), (int64_t)wanted + BYTES_BETWEEN_LOOKS);
  return (size_t)max64(left, 0);
}

void host_record(size_t before, size_t after) {
  if (after == before) return;
  recorded += (int64_t)after - (int64_t)before;
  if (after > before) credit -= (int64_t)(after - before);
}
