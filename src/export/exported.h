// A compiled model, and the two files that are made of it.
#pragma once

#include "exec/image.h"
#include "export/processors.h"
#include "graph/graph.h"

typedef struct {
  const char *name; // As the program gives it, or "".
  Shape shape;
  int alias;
} ExportedArray;

typedef LIST(ExportedArray) ExportedArrays;

typedef struct {
  const char *name; // A C identifier.
  Processor processor;
  ExportedArrays inputs, outputs;
  Plan plan;
  Pieces code; // Of each kernel.
  size_t workspace_bytes, thread_bytes;
  bool needs_sleef, needs_openblas;
} Exported;

// `text` as the start of the header's identifiers.
const char *exported_name(Arena *arena, const char *text);
static inline const char *exported_libraries(const Exported *exported) {
  return exported->needs_sleef ? "-lsystolic_runtime -lsleef -lm" : "-lsystolic_runtime -lm";
}

Bytes exported_header(Arena *arena, const Exported *exported);
Pieces exported_object(Arena *arena, const Exported *exported);
