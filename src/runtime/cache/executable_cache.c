#include "runtime/cache/executable_cache.h"

#include "base/clock.h"
#include "runtime/cache/write_back.h"
#include "runtime/executable.h"

#include <search.h>
#include <stdlib.h>

enum { DEFAULT_BYTES = 256 << 20, DEFAULT_ENTRIES = 1024 };

typedef struct {
  Ring link; // First, so that a link is its entry.
  Bytes key;
  sy_executable *executable; // NULL while it is being made.
  unsigned generation;       // Of the process that began to make it.
  int64_t uses, nanoseconds;
  double worth; // The entry with the least goes first; among equals, the least recent.
} Entry;

static int compare(const void *left, const void *right) {
  Bytes a = ((const Entry *)left)->key, b = ((const Entry *)right)->key;
  return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.at, b.at, a.size);
}

// The costly policy is Cao and Irani's GreedyDual-Size.
static double worth_now(const ExecutableCache *cache, const Entry *entry) {
  switch (cache->eviction) {
  case SY_EVICT_LEAST_FREQUENT: return (double)entry->uses;
  case SY_EVICT_LEAST_COSTLY:
    return cache->age + (double)entry->nanoseconds / (double)entry->executable->bytes;
  default: return 0;
  }
}

static void use(ExecutableCache *cache, Entry *entry) {
  ring_push(&cache->entries, &entry->link);
  entry->uses++;
  entry->worth = worth_now(cache, entry);
  references_add(&entry->executable->references);
}

// Moves an entry to `removed`, for unlock_and_free.
static void take_out(ExecutableCache *cache, Entry *entry, Ring *removed) {
  tdelete(entry, &cache->tree, compare);
  ring_remove(&entry->link);
  ring_push(removed, &entry->link);
  cache->stats.entries--;
  cache->stats.bytes -= entry->executable->bytes;
}

static void unlock_and_free(ExecutableCache *cache, Ring *removed) {
  pthread_mutex_unlock(&cache->lock);
  for (Ring *link = removed->next, *next; link != removed; link = next) {
    next = link->next;
    executable_release(((Entry *)link)->executable);
    free(link);
  }
}

// The latest is spared while there is another, or a newcomer could never earn its place.
static Entry *choose_victim(const ExecutableCache *cache) {
  Entry *victim = (Entry *)cache->entries.previous;
  if (cache->eviction == SY_EVICT_LEAST_RECENT) return victim;
  for (Ring *link = &victim->link; link != cache->entries.next; link = link->previous)
    if (((Entry *)link)->worth < victim->worth) victim = (Entry *)link;
  return victim;
}

static void evict_to_fit(ExecutableCache *cache, Ring *removed) {
  while (cache->stats.entries > cache->most_entries || cache->stats.bytes > cache->most_bytes) {
    Entry *victim = choose_victim(cache);
    cache->age = victim->worth;
    cache->stats.evictions++;
    take_out(cache, victim, removed);
  }
}

// Called with the lock, which it gives up.
static void settle(ExecutableCache *cache, Entry *entry) {
  Ring removed;
  ring_init(&removed);
  pthread_cond_broadcast(&cache->made);
  if (!entry->executable) {
    tdelete(entry, &cache->tree, compare);
    free(entry);
  } else {
    use(cache, entry);
    cache->stats.entries++;
    cache->stats.bytes += entry->executable->bytes;
    if (cache->is_closed || !cache->most_entries || entry->executable->bytes > cache->most_bytes)
      take_out(cache, entry, &removed);
    evict_to_fit(cache, &removed);
  }
  unlock_and_free(cache, &removed);
}

static Entry *add_entry(ExecutableCache *cache, Bytes key) {
  Entry *entry = malloc(sizeof *entry + key.size);
  if (!entry) return NULL;
  *entry = (Entry){.key = {memcpy(entry + 1, key.at, key.size), key.size},
                   .generation = fork_generation()};
  if (tsearch(entry, &cache->tree, compare)) return entry;
  free(entry);
  return NULL;
}

// The child of a fork has neither the threads that were making entries nor those that waited.
static Entry *find_once_made(ExecutableCache *cache, Bytes key) {
  if (cache->generation != fork_generation())
    cache->made = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  cache->generation = fork_generation();
  for (;; pthread_cond_wait(&cache->made, &cache->lock)) {
    Entry **found = (Entry **)tfind(&(Entry){.key = key}, &cache->tree, compare);
    Entry *entry = found ? *found : NULL;
    if (!entry || entry->executable) return entry;
    if (entry->generation == cache->generation) continue;
    tdelete(entry, &cache->tree, compare);
    free(entry);
    return NULL;
  }
}

sy_status executable_cache_get(ExecutableCache *cache, Bytes key, ExecutableMaker *make,
                               void *context, sy_executable **out_executable) {
  pthread_mutex_lock(&cache->lock);
  Entry *entry = find_once_made(cache, key);
  if (entry) {
    cache->stats.hits++;
    ring_remove(&entry->link);
    use(cache, entry);
    *out_executable = entry->executable;
    pthread_mutex_unlock(&cache->lock);
    return NULL;
  }
  cache->stats.misses++;
  entry = add_entry(cache, key);
  pthread_mutex_unlock(&cache->lock);
  if (!entry) return status_out_of_memory();

  int64_t start = clock_nanoseconds();
  sy_status status = make(context, out_executable);
  pthread_mutex_lock(&cache->lock);
  entry->nanoseconds = clock_nanoseconds() - start;
  entry->executable = status ? NULL : *out_executable;
  settle(cache, entry);
  return status;
}

static int remove_entries(ExecutableCache *cache, bool only_idle) {
  Ring removed;
  ring_init(&removed);
  int count = 0;
  pthread_mutex_lock(&cache->lock);
  for (Ring *link = cache->entries.next, *next; link != &cache->entries; link = next) {
    next = link->next;
    if (only_idle && !references_are_one(&((Entry *)link)->executable->references)) continue;
    take_out(cache, (Entry *)link, &removed);
    count++;
  }
  if (only_idle) cache->stats.evictions += count;
  unlock_and_free(cache, &removed);
  return count;
}

void executable_cache_clear(ExecutableCache *cache) { remove_entries(cache, false); }

void executable_cache_close(ExecutableCache *cache) {
  pthread_mutex_lock(&cache->lock);
  cache->is_closed = true;
  pthread_mutex_unlock(&cache->lock);
  executable_cache_clear(cache);
  write_back_flush();
}

bool executable_cache_shed(ExecutableCache *cache) {
  bool has_written = write_back_flush(); // What waits to be written is held meanwhile.
  return remove_entries(cache, true) > 0 || has_written;
}

sy_status executable_cache_configure(ExecutableCache *cache, const sy_cache_options *options) {
  if ((unsigned)options->eviction > SY_EVICT_LEAST_COSTLY)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not an eviction policy",
                          (int)options->eviction);
  DiskCache disk;
  TRY(disk_cache_locate(options->directory, options->most_disk_bytes, &disk));
  Ring removed;
  ring_init(&removed);
  pthread_mutex_lock(&cache->lock);
  cache->disk = disk;
  cache->most_bytes = options->most_bytes ? options->most_bytes : DEFAULT_BYTES;
  cache->most_entries =
      options->most_entries ? (int)max64(options->most_entries, 0) : DEFAULT_ENTRIES;
  cache->eviction = options->eviction;
  cache->age = 0;
  for (Ring *link = cache->entries.next; link != &cache->entries; link = link->next)
    ((Entry *)link)->worth = worth_now(cache, (Entry *)link);
  evict_to_fit(cache, &removed);
  unlock_and_free(cache, &removed);
  return NULL;
}

ExecutableCache *executable_cache_new(Arena *arena, const Slice *slice) {
  ExecutableCache *cache = NEW(arena, ExecutableCache, 1);
  *cache = (ExecutableCache){PTHREAD_MUTEX_INITIALIZER, .made = PTHREAD_COND_INITIALIZER};
  ring_init(&cache->entries);
  if (slice) cache->slice_digest = digest_of_slice(arena, slice);
  arena_require(arena, executable_cache_configure(cache, &(sy_cache_options){0}));
  fork_guard_add(&cache->fork_guard, &cache->lock);
  return cache;
}

void executable_cache_finish(ExecutableCache *cache) {
  if (cache) fork_guard_remove(&cache->fork_guard);
}

static DiskCache current_disk(ExecutableCache *cache) {
  pthread_mutex_lock(&cache->lock);
  DiskCache disk = cache->disk;
  pthread_mutex_unlock(&cache->lock);
  return disk;
}

bool executable_cache_has_disk(ExecutableCache *cache) { return current_disk(cache).most_bytes; }

void executable_cache_copy_disk(ExecutableCache *to, ExecutableCache *from) {
  DiskCache disk = current_disk(from);
  pthread_mutex_lock(&to->lock);
  to->disk = disk;
  pthread_mutex_unlock(&to->lock);
}

// The disk's failures are counted, and go no further.
static void count_on_disk(ExecutableCache *cache, int64_t *counter, sy_status failure,
                          int evictions) {
  pthread_mutex_lock(&cache->lock);
  if (counter) ++*counter;
  cache->stats.disk_failures += failure != NULL;
  cache->stats.disk_evictions += evictions;
  pthread_mutex_unlock(&cache->lock);
  sy_status_free(failure);
}

Bytes executable_cache_load(ExecutableCache *cache, Arena *arena, const Digest *key) {
  DiskCache disk = current_disk(cache);
  Bytes image = {0};
  if (!disk.most_bytes) return image;
  sy_status failure = disk_cache_read(&disk, arena, key, &image);
  count_on_disk(cache, image.size ? &cache->stats.disk_hits : &cache->stats.disk_misses, failure,
                0);
  return image;
}

typedef struct {
  Arena arena;
  DiskCache disk;
  const sy_executable *executable;
  DiskWrite outcome;
} Storing;

static void store(void *context) {
  Storing *s = context;
  Bytes image = s->executable->client->backend->save(s->executable, &s->arena);
  s->outcome = disk_cache_write(&s->disk, &s->arena, &s->executable->key, image);
}

void executable_cache_store(ExecutableCache *cache, const sy_executable *executable) {
  Storing s = {.disk = current_disk(cache), .executable = executable};
  if (!disk_cache_admits(&s.disk, executable->cost.constant_bytes)) return;
  sy_status failure = arena_guard(&s.arena, store, &s);
  arena_release(&s.arena);
  count_on_disk(cache, s.outcome.is_written ? &cache->stats.disk_writes : NULL, failure,
                s.outcome.evictions);
}

void executable_cache_count_compilation(ExecutableCache *cache, int64_t nanoseconds,
                                        int64_t reading_nanoseconds) {
  pthread_mutex_lock(&cache->lock);
  cache->stats.compilations++;
  cache->stats.compile_seconds += (double)nanoseconds * 1e-9;
  cache->stats.read_seconds += (double)reading_nanoseconds * 1e-9;
  pthread_mutex_unlock(&cache->lock);
}

sy_cache_stats executable_cache_stats(ExecutableCache *cache) {
  pthread_mutex_lock(&cache->lock);
  sy_cache_stats stats = cache->stats;
  pthread_mutex_unlock(&cache->lock);
  return stats;
}
