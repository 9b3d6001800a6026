#include "api/report.h"

#include "systolic.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  Text text;
  void (*write)(Text *text, void *context);
  void *context;
} Report;

static void run_writer(void *context) {
  Report *report = context;
  report->write(&report->text, report->context);
}

sy_status text_for_caller(void (*write)(Text *text, void *context), void *context,
                          char **out_text) {
  Arena arena = {0};
  Report report = {{&arena}, write, context};
  sy_status status = arena_guard(&arena, run_writer, &report);
  char *text = status ? NULL : strdup(text_string(&report.text));
  arena_release(&arena);
  if (!text) return status ? status : status_out_of_memory();
  *out_text = text;
  return NULL;
}

void sy_text_release(char *text) { free(text); }
