// How often and how long a client's executables have run. Any thread may call these.
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/fork.h"
#include "base/trace.h"
#include "systolic.h"

#include <pthread.h>

// Reading the clock twice takes 50 ns on a Zen 3, or 1% of a brief run. After one of those, only
// one run in so many is timed.
enum { BRIEF_NANOSECONDS = 5000, BRIEF_RUNS_PER_TIMING = 64 };

// The part of an executable that changes. Its bound copies share it.
typedef struct {
  Ring link;                 // First, so that a link is its record.
  sy_executable *executable; // The unbound one, once it has been added.
  _Atomic int64_t runs, failures;
  _Atomic int64_t timed_runs, timed_nanoseconds, longest_nanoseconds;
  _Atomic int64_t brief_runs, brief_nanoseconds; // Among the timed.
  atomic_bool is_brief;
  _Atomic int64_t task_nanoseconds; // What its next task is expected to take; 0 before the first.
  bool goes_to_disk;
  // write_back.c's, under its lock:
  bool is_to_write;
  sy_executable *next_to_write;
} ExecutableRecord;

typedef struct Records {
  pthread_mutex_t lock;
  ForkGuard fork_guard;
  Ring live;
  int64_t past_runs; // Of executables that have gone.
} Records;

// May fail (base/arena.h).
Records *records_new(Arena *arena);
// Accepts NULL.
void records_finish(Records *records);
void records_add(Records *records, sy_executable *executable);
void records_remove(Records *records, ExecutableRecord *record);

// Counts a run, and returns the time if it is to be timed, or else 0.
static inline int64_t record_begin_run(ExecutableRecord *record) {
  int64_t before = atomic_fetch_add_explicit(&record->runs, 1, memory_order_relaxed);
  bool is_brief = atomic_load_explicit(&record->is_brief, memory_order_relaxed);
  return is_brief && before % BRIEF_RUNS_PER_TIMING ? trace_begin() : clock_nanoseconds();
}

// Returns how long it took.
int64_t record_end_timed_run(ExecutableRecord *record, int64_t start);
// Of all runs so far. One that was not timed counts as the mean of the brief ones that were.
double record_seconds(const ExecutableRecord *record);
