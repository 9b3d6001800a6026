// Runs of bytes, and text built piece by piece in an arena.
#pragma once

#include "base/arena.h"

// Bytes that someone else owns.
typedef struct {
  const char *at;
  size_t size;
} Bytes;

bool bytes_spell(Bytes bytes, const char *string);

// Starts as `{.arena = arena}`.
typedef struct {
  Arena *arena;
  char *at;
  size_t size, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t size);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
// The text so far, terminated.
static inline const char *text_string(const Text *text) { return text->at ? text->at : ""; }
