// The backend that computes on this machine's CPU: host devices, and virtual TPUs.
#pragma once

#include "runtime/backend.h"

extern const Backend native_backend;

// Its parts that have files of their own.
MUST_USE sy_status native_compile(sy_executable *executable, const ExecutableRecipe *recipe);
void native_unload(sy_executable *executable);
MUST_USE sy_status native_run(sy_executable *executable, sy_buffer *const *inputs,
                              const sy_execute_options *options, sy_buffer **out_results);
