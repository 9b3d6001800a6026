// The library's side of sy_status.
#pragma once

#include "base/macros.h"
#include "systolic_status.h"

#include <stdarg.h>

// Returns from the calling function if `expression` failed.
#define TRY(expression)                                                                            \
  do {                                                                                             \
    sy_status tried_ = (expression);                                                               \
    if (tried_) return tried_;                                                                     \
  } while (0)

MUST_USE sy_status status_from_list(sy_code code, const char *format, va_list arguments);
// Never allocates.
MUST_USE sy_status status_out_of_memory(void) __attribute__((returns_nonnull));
// Consumes `status` and returns it with "<prefix>: " before its message. Success stays success.
MUST_USE sy_status status_prefix(sy_status status, const char *format, ...) PRINTF_LIKE(2);
MUST_USE sy_status status_copy(sy_status status);
