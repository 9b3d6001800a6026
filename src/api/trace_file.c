// Each thread has a track of nested spans. Waits overlap freely, so they are asynchronous events,
// and each level is a counter. There may be millions of events, so no tree is made of them.
#include "api/trace_file.h"

#include "base/table.h"
#include "formats/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  Text *json;
  const Trace *trace;
  int process;
  Table quoted; // From a string's address to its JSON.
} Writer;

static const char *quote(Writer *w, const char *string) {
  void **slot = table_slot(w->json->arena, &w->quoted, (const void *)&string, sizeof string);
  if (!*slot) *slot = (void *)write_json_string(w->json->arena, string);
  return *slot;
}

// The format counts microseconds. These are written from integers, so no locale affects them.
static void write_time(Text *json, const char *key, int64_t nanoseconds) {
  text_format(json, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void open_event(Writer *w, const TraceEvent *event, char phase, int64_t time) {
  static const char *const categories[] = {
#define X(NAME, name) name,
      TRACE_KINDS(X)
#undef X
  };
  text_format(w->json, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":%s,\"pid\":%d,\"tid\":%d", phase,
              categories[event->kind], quote(w, event->name), w->process, event->thread);
  write_time(w->json, "ts", time - w->trace->start);
}

// Starts a member of the object that is open, and returns the text for its value.
static Text *member(Text *json, const char *key) {
  text_format(json, "%s\"%s\":", json->at[json->size - 1] == '{' ? "" : ",", key);
  return json;
}

static void close_with_arguments(Writer *w, const TraceEvent *event) {
  Text *json = w->json;
  text_format(json, ",\"args\":{");
  if (event->device != NO_DEVICE) text_format(member(json, "device"), "%d", event->device);
  if (event->value) text_format(member(json, "bytes"), "%" PRId64, event->value);
  if (event->flops) text_format(member(json, "flops"), "%.0f", event->flops);
  if (event->place) text_format(member(json, "step"), "%d", event->step);
  if (event->place && *event->place)
    text_format(member(json, "source"), "%s", quote(w, event->place));
  if (event->program) text_format(member(json, "program"), "%s", quote(w, event->program));
  text_format(json, "}}");
}

// A counter's track is named after the event and the key of its argument.
static void write_level(Writer *w, const TraceEvent *event) {
  open_event(w, event, 'C', event->end);
  if (event->device == NO_DEVICE)
    text_format(w->json, ",\"args\":{\"in all\":%" PRId64 "}}", event->value);
  else
    text_format(w->json, ",\"args\":{\"on device %d\":%" PRId64 "}}", event->device, event->value);
}

static void write_event(Writer *w, const TraceEvent *event, int number) {
  switch (event->kind) {
  case TRACE_LEVEL: write_level(w, event); return;
  case TRACE_MARK:
    open_event(w, event, 'i', event->end);
    text_format(w->json, ",\"s\":\"t\"");
    break;
  case TRACE_WAIT:
    open_event(w, event, 'b', event->start);
    text_format(w->json, ",\"id2\":{\"local\":\"%#x\"}", number + 1);
    close_with_arguments(w, event);
    open_event(w, event, 'e', event->end);
    text_format(w->json, ",\"id2\":{\"local\":\"%#x\"}}", number + 1);
    return;
  default:
    open_event(w, event, 'X', event->start);
    write_time(w->json, "dur", event->end - event->start);
  }
  close_with_arguments(w, event);
}

// Of spans that start together, the outer must come first, and it was recorded last.
static int by_start(const void *left, const void *right) {
  const TraceEvent *a = *(const TraceEvent *const *)left, *b = *(const TraceEvent *const *)right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return a->start == a->end && b->start == b->end ? (a > b) - (a < b) : (a < b) - (a > b);
}

void write_trace(Text *json, const Trace *trace) {
  Writer w = {json, trace, getpid()};
  int count = trace->events.count;
  const TraceEvent **order = NEW(json->arena, const TraceEvent *, count);
  for (int i = 0; i < count; i++) order[i] = &trace->events.at[i];
  qsort((void *)order, (size_t)count, sizeof(TraceEvent *), by_start);
  text_format(json,
              "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"dropped_events\":%" PRId64 "},"
              "\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,"
              "\"args\":{\"name\":\"Systolic\"}}",
              trace->dropped, w.process);
  for (int i = 0; i < count; i++) write_event(&w, order[i], i);
  if (trace->dropped && count) {
    TraceEvent full = trace->events.at[count - 1];
    write_event(&w,
                &(TraceEvent){TRACE_MARK, "the profile is full", NO_DEVICE, .end = full.end,
                              .thread = full.thread},
                count);
  }
  text_format(json, "\n]}\n");
}
