// All of a client's counters as JSON. A figure that is neither measured nor modelled is left out.
#include "api/report.h"
#include "formats/json.h"
#include "runtime/executable.h"
#include "runtime/native/native.h"
#include "systolic_cache.h"
#include "systolic_profile.h"
#include "systolic_tasks.h"

static void put_count(Json json, const char *key, int64_t count) {
  put_number(json, key, (double)count);
}

static void put_caches(Json json, sy_cache_stats stats) {
  Json compilations = put_object(json, "compilations");
  put_count(compilations, "count", stats.compilations);
  put_number(compilations, "seconds", stats.compile_seconds);
  Json memory = put_object(json, "memory_cache");
  put_count(memory, "hits", stats.hits);
  put_count(memory, "misses", stats.misses);
  put_count(memory, "evictions", stats.evictions);
  put_count(memory, "entries", stats.entries);
  put_count(memory, "bytes", (int64_t)stats.bytes);
  Json disk = put_object(json, "disk_cache");
  put_count(disk, "hits", stats.disk_hits);
  put_count(disk, "misses", stats.disk_misses);
  put_count(disk, "evictions", stats.disk_evictions);
  put_count(disk, "writes", stats.disk_writes);
  put_count(disk, "failures", stats.disk_failures);
}

typedef struct {
  Json json;
  const Records *records;
  int64_t runs;
} Listing;

static void put_executable(Listing *listing, Json json, const ExecutableRecord *record) {
  const sy_executable *executable = record->executable;
  int64_t runs = record->runs;
  double seconds = record_seconds(record);
  Json entry = put_object(json, NULL);
  put_string(entry, "name", executable->signature.name);
  put_ints(entry, "devices", executable->device_ids);
  put_count(entry, "runs", runs);
  put_count(entry, "failures", record->failures);
  put_count(entry, "timed_runs", record->timed_runs);
  put_number(entry, "seconds", seconds);
  if (runs) put_number(entry, "mean_seconds", seconds / (double)runs);
  if (runs) put_number(entry, "longest_seconds", (double)record->longest_nanoseconds * 1e-9);
  listing->runs += runs;
}

static void list_executables(void *context) {
  Listing *listing = context;
  const Ring *live = &listing->records->live;
  Json list = put_array(listing->json, "executables");
  for (const Ring *link = live->previous; link != live; link = link->previous)
    put_executable(listing, list, (const ExecutableRecord *)link);
  put_count(listing->json, "runs", listing->runs);
}

static void put_executables(Json json, Records *records) {
  pthread_mutex_lock(&records->lock);
  Listing listing = {json, records, records->past_runs};
  sy_status status = arena_guard(json.arena, list_executables, &listing);
  pthread_mutex_unlock(&records->lock);
  arena_require(json.arena, status);
}

// The kinds that have a count.
static void put_by_code(Json json, const char *key, const int64_t counts[SY_CODE_COUNT]) {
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
  Json object = put_object(json, key);
  for (int code = 0; code < SY_CODE_COUNT; code++)
    if (counts[code]) put_count(object, names[code], counts[code]);
}

static void put_tasks(Json json, sy_task_stats stats) {
  Json tasks = put_object(json, "tasks");
  put_count(tasks, "waiting", stats.waiting);
  put_count(tasks, "most_waiting", stats.most_waiting);
  put_count(tasks, "running", stats.running);
  put_count(tasks, "accepted", stats.accepted);
  put_count(tasks, "refused", stats.refused);
  put_by_code(tasks, "finished", stats.finished);
  put_count(tasks, "timeouts", stats.finished[SY_DEADLINE_EXCEEDED]);
  put_number(tasks, "wait_seconds", stats.wait_seconds);
  put_number(tasks, "longest_wait_seconds", stats.longest_wait_seconds);
  put_number(tasks, "run_seconds", stats.run_seconds);
  put_count(tasks, "preemptions", stats.preemptions);
  put_count(tasks, "steals", stats.steals);
  put_count(tasks, "prefetches", stats.prefetches);
  Json recoveries = put_object(json, "recoveries");
  put_count(recoveries, "retry", stats.recoveries[SY_RECOVER_RETRY]);
  put_count(recoveries, "move", stats.recoveries[SY_RECOVER_MOVE]);
  put_count(recoveries, "reset", stats.recoveries[SY_RECOVER_RESET]);
  put_count(recoveries, "host", stats.recoveries[SY_RECOVER_HOST]);
  put_count(recoveries, "succeeded", stats.recovered);
}

static void put_errors(Json json, const sy_client *client) {
  int64_t counts[SY_CODE_COUNT] = {0};
  for (int code = 1; code < SY_CODE_COUNT; code++)
    counts[code] = sy_client_error_count(client, (sy_code)code);
  put_by_code(json, "errors", counts);
}

// A plugin's allocator, like a virtual TPU's, shows us no free blocks.
static void put_memory(Json json, sy_device *device) {
  sy_memory_stats stats = sy_device_memory_stats(device);
  Json memory = put_object(json, "memory");
  put_bool(memory, "is_modelled", stats.is_modelled);
  put_count(memory, "bytes_in_use", (int64_t)stats.bytes_in_use);
  put_count(memory, "peak_bytes_in_use", (int64_t)stats.peak_bytes_in_use);
  if (stats.bytes_limit) put_count(memory, "bytes_limit", (int64_t)stats.bytes_limit);
  put_count(memory, "allocations", stats.allocation_count);
  put_count(memory, "failures", stats.failure_count);
  if (!stats.is_modelled && device->backend == &native_backend) {
    put_count(memory, "bytes_cached", (int64_t)stats.bytes_cached);
    put_count(memory, "largest_free_block", (int64_t)stats.largest_free_block);
    put_number(memory, "fragmentation", stats.fragmentation);
  }
}

static void put_device(Json json, sy_device *device) {
  static const char *const states[] = {[SY_DEVICE_AVAILABLE] = "available",
                                       [SY_DEVICE_BUSY] = "busy",
                                       [SY_DEVICE_FAILED] = "failed",
                                       [SY_DEVICE_MAINTENANCE] = "maintenance"};
  sy_device_health health = sy_device_describe_health(device);
  Json entry = put_object(json, NULL);
  put_count(entry, "id", device->info.id);
  put_string(entry, "kind", device->info.kind);
  put_bool(entry, "is_virtual", device->info.is_virtual);
  put_string(entry, "state", states[health.state]);
  put_count(entry, "failures", health.failures);
  put_count(entry, "resets", health.resets);
  put_number(entry, "busy_seconds", health.busy_seconds);
  if (device->info.is_virtual)
    put_number(entry, "modelled_seconds", sy_device_modelled_clock(device));
  put_memory(entry, device);
}

static void put_counters(Json json, const void *context) {
  sy_client *client = (sy_client *)context;
  put_caches(json, sy_client_cache_stats(client));
  put_executables(json, client->records);
  put_tasks(json, sy_client_task_stats(client));
  put_errors(json, client);
  Json devices = put_array(json, "devices");
  for (int id = 0; id < client->device_count; id++)
    if (client->devices[id].info.is_local) put_device(devices, &client->devices[id]);
}

static void write_counters(Text *text, void *client) {
  Bytes json = write_json(text->arena, put_counters, client);
  text_append(text, json.at, json.size);
}

sy_status sy_client_counters(sy_client *client, char **out_json) {
  return text_for_caller(write_counters, client, out_json);
}
