// The steps of a run, as events of a profile.
#pragma once

#include "runtime/executable.h"

typedef struct {
  StepObserver observer; // First, so that it stands for the whole.
  const sy_executable *executable;
  Ints device_ids;
} StepTracer;

// For a native executable.
StepTracer step_tracer(const sy_executable *executable, Ints device_ids);
