// Keeping compiled programs: in memory, on disk, and in files of your own. The conventions are
// those of systolic.h.
#ifndef SYSTOLIC_CACHE_H
#define SYSTOLIC_CACHE_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Caches -------------------------------------------------------------------------------------

// sy_compile looks in its client's memory, then on disk, and only then compiles. Threads that ask
// for one program at once compile it once. Calls to the host are bound afresh every time.

typedef enum sy_eviction {
  SY_EVICT_LEAST_RECENT,
  SY_EVICT_LEAST_FREQUENT,
  SY_EVICT_LEAST_COSTLY, // By the time that it took to make, per byte, with credit for recent use.
} sy_eviction;

typedef struct sy_cache_options {
  size_t most_bytes; // In memory: 256 MiB by default,
  int most_entries;  // and 1024. If negative, nothing is kept there.
  sy_eviction eviction;
  // For the disk cache, or "off". By default $SYSTOLIC_CACHE, or else "systolic" in the user's
  // cache directory.
  const char *directory;
  size_t most_disk_bytes; // By default $SYSTOLIC_CACHE_MB mebibytes, or else 1 GiB.
} sy_cache_options;

// Replaces all the settings, and evicts what no longer fits in memory.
SY_FALLIBLE sy_cache_configure(sy_client *client, const sy_cache_options *options);
// Empties the cache in memory. Executables that someone holds stay valid.
SY_API void sy_cache_clear(sy_client *client);
// Writes now what is waiting to go to disk. That also happens within a second, at
// sy_client_release, and at exit.
SY_API void sy_cache_flush(void);

typedef struct sy_cache_stats {
  int64_t hits, misses, evictions; // In memory.
  int64_t entries;
  size_t bytes; // Counted from the sizes of plans, kernels, constants and sources.
  int64_t disk_hits, disk_misses, disk_writes, disk_evictions;
  int64_t disk_failures; // Damaged entries, and writes that failed.
  int64_t compilations;
  double compile_seconds; // Without machine code that is made later, while a program runs.
  double read_seconds;    // The part of that spent on parsing, for sy_compile_bytes and _file.
} sy_cache_stats;

SY_API sy_cache_stats sy_client_cache_stats(sy_client *client);

// ---- Saved executables --------------------------------------------------------------------------

// Writes the portable program, its options, a description, and the machine code of all its kernels,
// whole or not at all. sy_compile_file and sy_compile_bytes load the result, and refuse a device
// that is another chip, is too small or lacks a feature. Options given then are added to those
// saved. sy_program_load takes only the program, for any device.
SY_FALLIBLE sy_executable_save(sy_executable *executable, const char *path);

// Describes a saved executable, as JSON or for people. Release the text with sy_text_release.
SY_FALLIBLE sy_inspect_file(const char *path, bool as_json, char **out_text);

#ifdef __cplusplus
}
#endif
#endif
