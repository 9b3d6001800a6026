// All of a client's counters as JSON. A figure that is neither measured nor modelled is left out.
#include "api/report.h"
#include "runtime/executable.h"
#include "runtime/native.h"
#include "systolic_cache.h"
#include "systolic_profile.h"
#include "systolic_tasks.h"
#include "tpu/json.h"

static void put_count(Text *json, const char *key, int64_t count) {
  put_number(json, key, (double)count);
}

static void put_caches(Text *json, sy_cache_stats stats) {
  put_open(json, "compilations", '{');
  put_count(json, "count", stats.compilations);
  put_number(json, "seconds", stats.compile_seconds);
  put_close(json, '}');
  put_open(json, "memory_cache", '{');
  put_count(json, "hits", stats.hits);
  put_count(json, "misses", stats.misses);
  put_count(json, "evictions", stats.evictions);
  put_count(json, "entries", stats.entries);
  put_count(json, "bytes", (int64_t)stats.bytes);
  put_close(json, '}');
  put_open(json, "disk_cache", '{');
  put_count(json, "hits", stats.disk_hits);
  put_count(json, "misses", stats.disk_misses);
  put_count(json, "evictions", stats.disk_evictions);
  put_count(json, "writes", stats.disk_writes);
  put_count(json, "failures", stats.disk_failures);
  put_close(json, '}');
}

typedef struct {
  Text *json;
  const Records *records;
  int64_t runs;
} Listing;

static void put_executable(Listing *listing, const ExecutableRecord *record) {
  Text *json = listing->json;
  const sy_executable *executable = record->executable;
  int64_t runs = record->runs;
  double seconds = record_seconds(record);
  put_open(json, NULL, '{');
  put_string(json, "name", executable->signature.name);
  put_ints(json, "devices", executable->device_ids);
  put_count(json, "runs", runs);
  put_count(json, "failures", record->failures);
  put_count(json, "timed_runs", record->timed_runs);
  put_number(json, "seconds", seconds);
  if (runs) put_number(json, "mean_seconds", seconds / (double)runs);
  if (runs) put_number(json, "longest_seconds", (double)record->longest_nanoseconds * 1e-9);
  put_close(json, '}');
  listing->runs += runs;
}

static void list_executables(void *context) {
  Listing *listing = context;
  const Ring *live = &listing->records->live;
  put_open(listing->json, "executables", '[');
  for (const Ring *link = live->previous; link != live; link = link->previous)
    put_executable(listing, (const ExecutableRecord *)link);
  put_close(listing->json, ']');
  put_count(listing->json, "runs", listing->runs);
}

static void put_executables(Text *json, Records *records) {
  pthread_mutex_lock(&records->lock);
  Listing listing = {json, records, records->past_runs};
  sy_status status = arena_guard(json->arena, list_executables, &listing);
  pthread_mutex_unlock(&records->lock);
  if (status) arena_raise(json->arena, status);
}

// The kinds that have a count.
static void put_by_code(Text *json, const char *key, const int64_t counts[SY_CODE_COUNT]) {
  static const char *const names[SY_CODE_COUNT] = {"ok",
                                                   "cancelled",
                                                   "unknown",
                                                   "invalid_argument",
                                                   "deadline_exceeded",
                                                   "not_found",
                                                   "already_exists",
                                                   "permission_denied",
                                                   "resource_exhausted",
                                                   "failed_precondition",
                                                   "aborted",
                                                   "out_of_range",
                                                   "unimplemented",
                                                   "internal",
                                                   "unavailable",
                                                   "data_loss",
                                                   "unauthenticated"};
  put_open(json, key, '{');
  for (int code = 0; code < SY_CODE_COUNT; code++)
    if (counts[code]) put_count(json, names[code], counts[code]);
  put_close(json, '}');
}

static void put_tasks(Text *json, sy_queue_stats stats) {
  put_open(json, "tasks", '{');
  put_count(json, "waiting", stats.waiting);
  put_count(json, "most_waiting", stats.most_waiting);
  put_count(json, "running", stats.running);
  put_count(json, "accepted", stats.accepted);
  put_count(json, "refused", stats.refused);
  put_by_code(json, "finished", stats.finished);
  put_count(json, "timeouts", stats.finished[SY_DEADLINE_EXCEEDED]);
  put_number(json, "wait_seconds", stats.wait_seconds);
  put_number(json, "longest_wait_seconds", stats.longest_wait_seconds);
  put_number(json, "run_seconds", stats.run_seconds);
  put_count(json, "preemptions", stats.preemptions);
  put_count(json, "steals", stats.steals);
  put_count(json, "prefetches", stats.prefetches);
  put_close(json, '}');
  put_open(json, "recoveries", '{');
  put_count(json, "retry", stats.recoveries[SY_RECOVER_RETRY]);
  put_count(json, "move", stats.recoveries[SY_RECOVER_MOVE]);
  put_count(json, "reset", stats.recoveries[SY_RECOVER_RESET]);
  put_count(json, "host", stats.recoveries[SY_RECOVER_HOST]);
  put_count(json, "succeeded", stats.recovered);
  put_close(json, '}');
}

static void put_errors(Text *json, const sy_client *client) {
  int64_t counts[SY_CODE_COUNT] = {0};
  for (int code = 1; code < SY_CODE_COUNT; code++)
    counts[code] = sy_client_error_count(client, (sy_code)code);
  put_by_code(json, "errors", counts);
}

// A plugin's allocator, like a virtual TPU's, shows us no free blocks.
static void put_memory(Text *json, sy_device *device) {
  sy_memory_stats stats = sy_device_memory_stats(device);
  put_open(json, "memory", '{');
  put_bool(json, "is_modelled", stats.is_modelled);
  put_count(json, "bytes_in_use", (int64_t)stats.bytes_in_use);
  put_count(json, "peak_bytes_in_use", (int64_t)stats.peak_bytes_in_use);
  if (stats.bytes_limit) put_count(json, "bytes_limit", (int64_t)stats.bytes_limit);
  put_count(json, "allocations", stats.allocation_count);
  put_count(json, "failures", stats.failure_count);
  if (!stats.is_modelled && device->backend == &native_backend) {
    put_count(json, "bytes_cached", (int64_t)stats.bytes_cached);
    put_count(json, "largest_free_block", (int64_t)stats.largest_free_block);
    put_number(json, "fragmentation", stats.fragmentation);
  }
  put_close(json, '}');
}

static void put_device(Text *json, sy_device *device) {
  static const char *const states[] = {[SY_DEVICE_AVAILABLE] = "available",
                                       [SY_DEVICE_BUSY] = "busy",
                                       [SY_DEVICE_FAILED] = "failed",
                                       [SY_DEVICE_MAINTENANCE] = "maintenance"};
  sy_device_health health = sy_device_check(device);
  put_open(json, NULL, '{');
  put_count(json, "id", device->info.id);
  put_string(json, "kind", device->info.kind);
  put_bool(json, "is_virtual", device->info.is_virtual);
  put_string(json, "state", states[health.state]);
  put_count(json, "failures", health.failures);
  put_count(json, "resets", health.resets);
  put_number(json, "busy_seconds", health.busy_seconds);
  if (device->info.is_virtual)
    put_number(json, "modelled_seconds", sy_device_modelled_clock(device));
  put_memory(json, device);
  put_close(json, '}');
}

static void put_counters(Text *json, void *context) {
  sy_client *client = context;
  put_open(json, NULL, '{');
  put_caches(json, sy_client_cache_stats(client));
  put_executables(json, client->records);
  put_tasks(json, sy_client_count_tasks(client));
  put_errors(json, client);
  put_open(json, "devices", '[');
  for (int id = 0; id < client->device_count; id++)
    if (client->devices[id].info.is_local) put_device(json, &client->devices[id]);
  put_close(json, ']');
  put_close(json, '}');
}

sy_status sy_client_counters(sy_client *client, char **out_json) {
  return text_for_caller(put_counters, client, out_json);
}
