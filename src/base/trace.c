#include "base/trace.h"

#include "base/fork.h"
#include "base/table.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

atomic_bool trace_is_recording;

static struct {
  pthread_mutex_t lock;
  ForkGuard fork_guard;
  Trace trace;
  Table strings;
  int most_events;
} recorder = {PTHREAD_MUTEX_INITIALIZER};

static const char *intern(const char *text) {
  if (!text) return NULL;
  size_t length = strlen(text);
  void **slot = table_slot(&recorder.trace.arena, &recorder.strings, text, length);
  if (!*slot) *slot = arena_string(&recorder.trace.arena, text, length);
  return *slot;
}

static void append(void *context) {
  TraceEvent *event = context;
  event->name = intern(event->name);
  event->program = intern(event->program);
  event->place = intern(event->place);
  PUSH(&recorder.trace.arena, &recorder.trace.events, *event);
}

static bool try_append(TraceEvent *event) {
  if (recorder.trace.events.count == recorder.most_events) return false;
  sy_status status = arena_guard(&recorder.trace.arena, append, event);
  bool is_appended = !status;
  sy_status_free(status);
  return is_appended;
}

void trace_record(const TraceEvent *event) {
  static _Thread_local int thread;
  if (!thread) thread = gettid();
  TraceEvent stamped = *event;
  if (!stamped.end) stamped.end = clock_nanoseconds();
  stamped.thread = thread;
  pthread_mutex_lock(&recorder.lock);
  if (trace_is_recording && stamped.end >= recorder.trace.start) {
    stamped.start = event->start ? max64(event->start, recorder.trace.start) : stamped.end;
    if (!try_append(&stamped)) recorder.trace.dropped++;
  }
  pthread_mutex_unlock(&recorder.lock);
}

static void guard_against_fork(void) { fork_guard_add(&recorder.fork_guard, &recorder.lock); }

sy_status trace_start(int most_events) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_against_fork);
  pthread_mutex_lock(&recorder.lock);
  bool was_recording = atomic_exchange(&trace_is_recording, true);
  if (!was_recording) {
    recorder.trace = (Trace){.start = clock_nanoseconds()};
    recorder.strings = (Table){0};
    recorder.most_events = most_events;
  }
  pthread_mutex_unlock(&recorder.lock);
  if (!was_recording) return NULL;
  return sy_status_make(SY_FAILED_PRECONDITION, "a profile is being recorded already");
}

sy_status trace_stop(Trace *out_trace) {
  pthread_mutex_lock(&recorder.lock);
  bool was_recording = atomic_exchange(&trace_is_recording, false);
  if (was_recording) *out_trace = recorder.trace;
  recorder.trace = (Trace){0};
  pthread_mutex_unlock(&recorder.lock);
  if (was_recording) return NULL;
  return sy_status_make(SY_FAILED_PRECONDITION, "no profile is being recorded");
}
