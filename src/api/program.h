#pragma once

#include "base/references.h"
#include "graph/graph.h"
#include "runtime/cache/origin.h"

// A custom call whose handler comes with the program.
typedef struct {
  const char *target;
  sy_handler handler;
} CustomOp;

typedef LIST(CustomOp) CustomOps;

// NULL if there is none.
const sy_handler *custom_op_find(CustomOps ops, const char *target);

// Does not change once made: whoever works on the module does so in an arena of their own.
struct sy_program {
  References references;
  Arena arena;
  Module module;
  CustomOps custom_ops;
  Origin origin;      // Without the program itself.
  sy_program *source; // The program that this one shares nodes with, or NULL.
};

// Makes a program of what `make` returns. It runs under the arena's guard.
MUST_USE sy_status program_make(Module (*make)(Arena *arena, void *context), void *context,
                                sy_program **out_program);

static inline sy_program *program_retain(const sy_program *program) {
  references_add(&((sy_program *)program)->references);
  return (sy_program *)program;
}

// It holds no reference.
static inline Origin program_origin(const sy_program *program) {
  return (Origin){program->origin.bytes, program->origin.read, (sy_program *)program};
}

static inline Module module_in(Arena *arena, const sy_program *program) {
  Module module = program->module;
  module.arena = arena;
  return module;
}
