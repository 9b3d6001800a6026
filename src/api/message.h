// Pieces of error messages, returned by value so that they can be written in place:
// sy_status_make(code, "found %s", shape_phrase(shape).text).
#pragma once

#include "systolic.h"

typedef struct {
  char text[160];
} Phrase;

static inline Phrase shape_phrase(sy_shape shape) {
  Phrase phrase;
  sy_shape_format(shape, phrase.text, sizeof phrase.text);
  return phrase;
}

static inline Phrase element_phrase(sy_dtype dtype, const void *element) {
  Phrase phrase;
  sy_element_format(dtype, element, phrase.text, sizeof phrase.text);
  return phrase;
}

static inline SY_MUST_USE sy_status check_index(const char *what, int index, int count) {
  if (index >= 0 && index < count) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "there is no %s %d among the %d here", what, index,
                        count);
}
