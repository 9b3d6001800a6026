// A client's executables in memory. Every function may be called from any thread.
//
// An entry holds its executable, which holds the client; so the cache is closed, and keeps nothing
// more, once the user has released the client.
#pragma once

#include "base/fork.h"
#include "base/text.h"
#include "runtime/cache/disk_cache.h"
#include "systolic_cache.h"

#include <pthread.h>

typedef struct ExecutableCache {
  pthread_mutex_t lock; // Guards all the rest. Nothing is compiled or released under it.
  ForkGuard fork_guard;
  pthread_cond_t made;
  unsigned generation; // Of the process that last used `made` (base/fork.h).
  void *tree;
  Ring entries; // Those that are made, the latest used first.
  size_t most_bytes;
  int most_entries;
  sy_eviction eviction;
  double age; // The worth of the last entry evicted, which those used since have as a start.
  bool is_closed;
  DiskCache disk;
  sy_cache_stats stats;
  Digest slice_digest; // Of the client's slice, if it has one. It needs no lock.
} ExecutableCache;

// With the default settings. Fails (base/arena.h) for a bad value in the environment.
ExecutableCache *executable_cache_new(Arena *arena, const Slice *slice);
// Accepts NULL.
void executable_cache_finish(ExecutableCache *cache);
MUST_USE sy_status executable_cache_configure(ExecutableCache *cache,
                                              const sy_cache_options *options);

typedef sy_status ExecutableMaker(void *context, sy_executable **out_executable);

// A reference to the executable that `key` stands for. If there is none, calls `make`, while other
// threads with that key wait. Failures are not kept.
MUST_USE sy_status executable_cache_get(ExecutableCache *cache, Bytes key, ExecutableMaker *make,
                                        void *context, sy_executable **out_executable);

void executable_cache_clear(ExecutableCache *cache);
void executable_cache_close(ExecutableCache *cache);
// Gives up the executables that nobody else holds, and returns whether there were any. It frees
// buffers, so hold no allocator's lock.
bool executable_cache_shed(ExecutableCache *cache);

// These two use the disk cache, if there is one, and count what happens. The first returns nothing
// for a miss. Neither fails.
Bytes executable_cache_load(ExecutableCache *cache, Arena *arena, const Digest *key);
void executable_cache_store(ExecutableCache *cache, const sy_executable *executable);
bool executable_cache_has_disk(ExecutableCache *cache);
// For a client that stands in for another, and must keep programs only where that one may.
void executable_cache_copy_disk(ExecutableCache *to, ExecutableCache *from);

void executable_cache_count_compilation(ExecutableCache *cache, int64_t nanoseconds,
                                        int64_t reading_nanoseconds);
sy_cache_stats executable_cache_stats(ExecutableCache *cache);
