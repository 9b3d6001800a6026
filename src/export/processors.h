// The processors that models can be compiled for.
#pragma once

#include "base/arena.h"
#include "base/cpu.h"

typedef struct {
  Isa isa;
  int64_t l2_bytes; // Of one core.
  bool is_arm;
} Processor;

// NULL past the last.
const char *processor_name(int index);
// NULL means "host". Fails on an unknown name.
Processor processor_find(Arena *arena, const char *name);
