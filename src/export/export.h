// From a program to an object file and a header.
#pragma once

#include "export/exported.h"
#include "passes/options.h"

// Runs the passes, the planner and the code generator, for `processor` whatever `options` says.
// The result lives in `plan_arena` and in the module's, which must differ. May fail (base/arena.h).
Exported export_compile(Arena *plan_arena, const Module *module, const char *name,
                        Processor processor, CompileOptions options);
