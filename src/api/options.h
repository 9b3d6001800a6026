// From the public options to the compiler's, and to and from the JSON that is saved of them.
// All may fail (base/arena.h).
#pragma once

#include "formats/json.h"
#include "runtime/native/program.h"
#include "systolic.h"

#include <jansson.h>

typedef struct {
  Arena *arena;
  sy_compile_options asked;
  // What settings_resolve makes of that. It must not move afterwards.
  CompileOptions compiler;
  Executor executor;
} Settings;

void settings_resolve(Settings *settings, Isa isa);
// The program, with the changes of meaning that the options ask for.
Module module_as_asked(Module module, const sy_compile_options *asked);
// A bit for each Pass.
unsigned disabled_passes(Arena *arena, const sy_compile_options *asked);
void put_pass_names(Json json, const char *key, unsigned passes);

// Fills an object with those of the sy_compile_options that shape the compiled program, and are not
// at their defaults. The rest say only how it is made or where it runs.
void put_shaping_options(Json json, const void *options);
// Adds such options to `asked`. Those that this release does not know are left out.
void add_shaping_options(Arena *arena, const json_t *saved, sy_compile_options *asked);
// A copy of those, the executor and `uncached`. It points nowhere but into the arena.
sy_compile_options keep_options(Arena *arena, const sy_compile_options *asked);
