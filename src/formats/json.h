// Writing JSON with Jansson, from code that may fail at any point (base/arena.h). Each value joins
// its parent as it is made, so the root holds all that there is to free.
#pragma once

#include "base/ints.h"
#include "base/text.h"

// An object or an array that is being filled.
typedef struct {
  Arena *arena;
  struct json_t *value;
} Json;

// The text of the object that `fill` fills.
Bytes write_json(Arena *arena, void (*fill)(Json root, const void *context), const void *context);
// A string with its quotes and escapes.
const char *write_json_string(Arena *arena, const char *string);

// These add a value to `parent`. `key` is NULL if that is an array.
Json put_object(Json parent, const char *key);
Json put_array(Json parent, const char *key);
// Null unless it is finite.
void put_number(Json parent, const char *key, double number);
void put_bool(Json parent, const char *key, bool value);
// In a string that is not UTF-8, bytes beyond ASCII become question marks.
void put_string(Json parent, const char *key, const char *string);
void put_ints(Json parent, const char *key, Ints ints);
