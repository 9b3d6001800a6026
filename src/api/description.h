// What a saved executable says of itself, in JSON. Every later release reads it, so a member keeps
// its name and meaning, and a reader takes any to be missing. All may fail (base/arena.h).
#pragma once

#include "runtime/executable.h"

#include <jansson.h>

Bytes description_write(Arena *arena, const sy_executable *executable);
// NULL if the container has none. The caller passes the result to json_decref.
json_t *description_read(Arena *arena, const Container *container);

// Fails, with the reason, unless the devices can stand in for those that it was compiled for.
void description_check_devices(Arena *arena, const json_t *description, sy_client *client,
                               const sy_compile_options *asked);
// Of a description that has passed that check; 0 if it does not say.
int description_device_count(const json_t *description);
// For people.
void description_print(Text *text, const json_t *description);
const char *json_text(Arena *arena, const json_t *value, size_t flags);
