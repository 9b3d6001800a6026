#include "runtime/records.h"

#include "runtime/executable.h"

Records *records_new(Arena *arena) {
  Records *records = NEW(arena, Records, 1);
  *records = (Records){PTHREAD_MUTEX_INITIALIZER};
  ring_init(&records->live);
  fork_guard_add(&records->fork_guard, &records->lock);
  return records;
}

void records_finish(Records *records) {
  if (records) fork_guard_remove(&records->fork_guard);
}

void records_add(Records *records, sy_executable *executable) {
  ExecutableRecord *record = executable->record;
  record->executable = executable;
  pthread_mutex_lock(&records->lock);
  ring_push(&records->live, &record->link);
  pthread_mutex_unlock(&records->lock);
}

void records_remove(Records *records, ExecutableRecord *record) {
  pthread_mutex_lock(&records->lock);
  ring_remove(&record->link);
  records->past_runs += record->runs;
  pthread_mutex_unlock(&records->lock);
}

int64_t record_end_timed_run(ExecutableRecord *record, int64_t start) {
  int64_t spent = clock_nanoseconds() - start, longest = record->longest_nanoseconds;
  record->timed_runs++;
  record->timed_nanoseconds += spent;
  if (spent < BRIEF_NANOSECONDS) {
    record->brief_runs++;
    record->brief_nanoseconds += spent;
  }
  atomic_store_explicit(&record->is_brief, spent < BRIEF_NANOSECONDS, memory_order_relaxed);
  while (spent > longest)
    if (atomic_compare_exchange_weak(&record->longest_nanoseconds, &longest, spent)) break;
  return spent;
}

double record_seconds(const ExecutableRecord *record) {
  double brief_mean = (double)record->brief_nanoseconds / (double)max64(record->brief_runs, 1);
  double untimed = (double)max64(record->runs - record->timed_runs, 0);
  return ((double)record->timed_nanoseconds + untimed * brief_mean) * 1e-9;
}
