// The backend that computes on this machine's CPU: host devices, and virtual TPUs.
#pragma once

#include "runtime/backend.h"

extern const Backend native_backend;

// Its parts that have files of their own.
MUST_USE sy_status native_compile(sy_executable *executable, const ExecutableRecipe *recipe);
void native_unload(sy_executable *executable);
Bytes native_save(const sy_executable *executable, Arena *arena);
MUST_USE sy_status native_restore(sy_executable *executable, const ExecutableRecipe *recipe);
MUST_USE sy_status native_run(sy_executable *executable, sy_buffer *const *inputs,
                              const sy_execute_options *options, sy_buffer **out_results);

typedef struct {
  Shape shape;
  const void *data;
} Literal;

typedef LIST(Literal) Literals;

// The last steps of both compiling and restoring, for an executable that has its program, its cost
// and its devices. `constants` are the program's last parameters. May fail (base/arena.h).
void native_complete(sy_executable *executable, Literals constants);
