#include "base/status.h"

#include <stdio.h>
#include <stdlib.h>

struct sy_error {
  sy_code code;
  char *message;
  // Not told by its address: a program that has a model and the library has two of these files.
  bool is_static;
};

static struct sy_error out_of_memory = {SY_RESOURCE_EXHAUSTED, "out of host memory", true};

sy_status status_out_of_memory(void) { return &out_of_memory; }

sy_status status_from_list(sy_code code, const char *format, va_list arguments) {
  sy_status status = calloc(1, sizeof *status);
  if (!status || vasprintf(&status->message, format, arguments) < 0) {
    free(status);
    return &out_of_memory;
  }
  status->code = code;
  return status;
}

sy_status sy_status_make(sy_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sy_status status = status_from_list(code, format, arguments);
  va_end(arguments);
  return status;
}

sy_status status_prefix(sy_status status, const char *format, ...) {
  if (!status) return NULL;
  va_list arguments;
  va_start(arguments, format);
  sy_status prefix = status_from_list(status->code, format, arguments);
  va_end(arguments);
  if (prefix == &out_of_memory) return status;
  sy_status joined = sy_status_make(status->code, "%s: %s", prefix->message, status->message);
  sy_status_free(prefix);
  sy_status_free(status);
  return joined;
}

sy_status status_copy(sy_status status) {
  return status ? sy_status_make(status->code, "%s", status->message) : NULL;
}

sy_code sy_status_code(sy_status status) { return status ? status->code : SY_OK; }

const char *sy_status_message(sy_status status) { return status ? status->message : "ok"; }

void sy_status_free(sy_status status) {
  if (!status || status->is_static) return;
  free(status->message);
  free(status);
}
