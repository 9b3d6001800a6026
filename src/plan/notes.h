// What a profile says of each step of a plan.
#pragma once

#include "base/text.h"

typedef struct {
  double flops, bytes_moved; // Of one run of the step; 0 if that depends on the data.
  // Offsets into the strings. Control flow has an empty name.
  int32_t name, file;
  int32_t line, column;
} StepNote;

typedef struct {
  const StepNote *steps;
  Bytes strings; // Each is terminated, and the first is empty.
} StepNotes;
