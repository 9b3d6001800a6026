// What the fuzzers call: one function for each parser, which takes any bytes as far as they go.
#pragma once

#include "base/text.h"

typedef struct {
  const char *name;
  void (*run)(Bytes input);
  bool is_text;
} FuzzTarget;

// NULL if there is none.
const FuzzTarget *find_target(const char *name);

// Compiles and estimates a program, and runs it if that is quick. `choices` picks the devices, the
// options and the inputs.
struct sy_program;
void exercise_program(struct sy_program *program, uint64_t choices);

// Changes one word of a text, or all that are like it, so that it is likelier to stay well formed
// than after a change of bytes. Returns the new size.
size_t mutate_words(char *text, size_t size, size_t most_size, unsigned seed);
