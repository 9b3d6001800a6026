// A part of a program, as a program of its own.
#pragma once

#include "api/program.h"

// A function with other results; or, without a function, the op that makes one value, on
// parameters.
typedef struct {
  const Function *function;
  Nodes values;
} ProgramPart;

MUST_USE sy_status program_of_part(const sy_program *whole, const ProgramPart *part,
                                   sy_program **out_program);
