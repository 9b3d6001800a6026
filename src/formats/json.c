#include "formats/json.h"

#include <jansson.h>
#include <math.h>

enum { DUMP_FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) };

typedef struct {
  Json root;
  void (*fill)(Json root, const void *context);
  const void *context;
  Bytes text;
} Document;

static void require_memory(Arena *arena, bool had_enough) {
  if (!had_enough) arena_raise(arena, status_out_of_memory());
}

static void fill_and_dump(void *context) {
  Document *d = context;
  if (d->fill) d->fill(d->root, d->context);
  size_t size = json_dumpb(d->root.value, NULL, 0, DUMP_FLAGS);
  char *text = NEW(d->root.arena, char, size + 1);
  require_memory(d->root.arena, size && json_dumpb(d->root.value, text, size, DUMP_FLAGS) == size);
  d->text = (Bytes){text, size};
}

// Takes over the root.
static Bytes write_document(Document d) {
  require_memory(d.root.arena, d.root.value);
  sy_status status = arena_guard(d.root.arena, fill_and_dump, &d);
  json_decref(d.root.value);
  arena_require(d.root.arena, status);
  return d.text;
}

static json_t *string_value(Arena *arena, const char *string) {
  json_t *value = json_string(string);
  if (value) return value;
  char *ascii = arena_format(arena, "%s", string);
  for (char *c = ascii; *c; c++)
    if (*c & 0x80) *c = '?';
  return json_string(ascii);
}

Bytes write_json(Arena *arena, void (*fill)(Json root, const void *context), const void *context) {
  return write_document((Document){{arena, json_object()}, fill, context});
}

const char *write_json_string(Arena *arena, const char *string) {
  return write_document((Document){{arena, string_value(arena, string)}}).at;
}

// Jansson refuses a NULL `value`, and frees one that it cannot add.
static Json put(Json parent, const char *key, json_t *value) {
  int fault = key ? json_object_set_new(parent.value, key, value)
                  : json_array_append_new(parent.value, value);
  require_memory(parent.arena, !fault);
  return (Json){parent.arena, value};
}

Json put_object(Json parent, const char *key) { return put(parent, key, json_object()); }

Json put_array(Json parent, const char *key) { return put(parent, key, json_array()); }

void put_number(Json parent, const char *key, double number) {
  if (!isfinite(number))
    put(parent, key, json_null());
  else if (number == floor(number) && fabs(number) < 0x1p63)
    put(parent, key, json_integer((json_int_t)number));
  else
    put(parent, key, json_real(number));
}

void put_bool(Json parent, const char *key, bool value) { put(parent, key, json_boolean(value)); }

void put_string(Json parent, const char *key, const char *string) {
  put(parent, key, string_value(parent.arena, string));
}

void put_ints(Json parent, const char *key, Ints ints) {
  Json array = put_array(parent, key);
  EACH (item, ints) put(array, NULL, json_integer(*item));
}
