#include "base/text.h"

#include <stdio.h>
#include <string.h>

bool bytes_spell(Bytes bytes, const char *string) {
  return strlen(string) == bytes.size && (!bytes.size || !memcmp(bytes.at, string, bytes.size));
}

// Makes room for `size` more bytes and a terminator.
static void reserve(Text *text, size_t size) {
  if (text->capacity - text->size > size) return;
  text->capacity = 2 * (text->size + size) + 32;
  char *grown = NEW(text->arena, char, text->capacity);
  text->at = text->size ? memcpy(grown, text->at, text->size) : grown;
}

void text_append(Text *text, const void *bytes, size_t size) {
  reserve(text, size);
  if (size) memcpy(text->at + text->size, bytes, size);
  text->size += size;
  text->at[text->size] = '\0';
}

void text_format(Text *text, const char *format, ...) {
  for (size_t size = 0;;) {
    reserve(text, size);
    size_t room = text->capacity - text->size;
    va_list arguments;
    va_start(arguments, format);
    size = (size_t)vsnprintf(text->at + text->size, room, format, arguments);
    va_end(arguments);
    if (size < room) {
      text->size += size;
      return;
    }
  }
}
