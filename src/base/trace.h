// Recording what happens, for a profile. One recording serves the whole process; while there is
// none, each inline function here costs one load and one branch.
//
//   int64_t start = trace_begin();
//   ...
//   trace_span(start, TRACE_TRANSFER, "to device", device, bytes);
//
// Any thread may record, and may hold locks meanwhile. Strings are copied.
#pragma once

#include "base/clock.h"
#include "base/list.h"

#include <stdatomic.h>

// clang-format off
#define TRACE_KINDS(X) \
  /* Spans. Those of one thread nest. */ \
  X(COMPILE, "compile") X(RUN, "run") X(STEP, "step") X(HOST_CALL, "host call") \
  X(COLLECTIVE, "collective") X(TRANSFER, "transfer") \
  X(WAIT, "wait")   /* A span that belongs to no thread, such as a task's time in a queue. */ \
  X(MARK, "mark")   /* A moment: a fault, a retry, a timeout. */ \
  X(LEVEL, "level") /* A quantity's new value: bytes in use, the length of a queue. */

typedef enum {
#define X(NAME, name) TRACE_##NAME,
  TRACE_KINDS(X)
#undef X
} TraceKind;
// clang-format on

enum { NO_DEVICE = -1 };

typedef struct {
  TraceKind kind;
  const char *name;
  int device;    // Its id, or NO_DEVICE.
  int64_t value; // The bytes that a span moved, or a level.
  int64_t start; // By clock_nanoseconds.
  // Of a step of a plan:
  const char *program, *place;
  int step;
  double flops;
  int64_t end; // 0 stands for now.
  int thread;  // Set by trace_record.
} TraceEvent;

extern atomic_bool trace_is_recording;

static inline bool trace_is_on(void) {
  return __builtin_expect(atomic_load_explicit(&trace_is_recording, memory_order_relaxed), false);
}

void trace_record(const TraceEvent *event);

// The time, or 0 if nothing is being recorded.
static inline int64_t trace_begin(void) { return trace_is_on() ? clock_nanoseconds() : 0; }

// `start` is from trace_begin, or any earlier clock_nanoseconds.
static inline void trace_span(int64_t start, TraceKind kind, const char *name, int device,
                              int64_t bytes) {
  if (start && trace_is_on()) trace_record(&(TraceEvent){kind, name, device, bytes, start});
}

static inline void trace_mark(const char *name, int device) {
  if (trace_is_on()) trace_record(&(TraceEvent){TRACE_MARK, name, device});
}

static inline void trace_level(const char *name, int device, int64_t value) {
  if (trace_is_on()) trace_record(&(TraceEvent){TRACE_LEVEL, name, device, value});
}

// A finished recording. Equal strings in it have one address.
typedef struct {
  Arena arena;
  LIST(TraceEvent) events; // In the order of their ends.
  int64_t start;
  int64_t dropped; // Events that came after the most that it could hold.
} Trace;

// Fails if there is a recording already.
MUST_USE sy_status trace_start(int most_events);
// The caller releases the trace's arena.
MUST_USE sy_status trace_stop(Trace *out_trace);
