// What the user can ask of the compiler.
#pragma once

#include "base/cpu.h"

// The optimisations that can be turned off. A program means the same without any of them.
#define PASSES(X)                                                                                  \
  X(INLINE, "inline")                                                                              \
  X(FOLD, "fold")                                                                                  \
  X(SIMPLIFY, "simplify")                                                                          \
  X(CSE, "cse")                                                                                    \
  X(DCE, "dce")                                                                                    \
  X(SCAN, "scans")                                                                                 \
  X(FUSION, "fusion")                                                                              \
  X(LAYOUT, "layout")                                                                              \
  X(REUSE, "buffer-reuse")                                                                         \
  X(IN_PLACE, "in-place")

typedef enum {
#define X(NAME, name) PASS_##NAME,
  PASSES(X)
#undef X
      PASS_COUNT
} Pass;

typedef enum { COMPRESS_NONE, COMPRESS_BF16, COMPRESS_INT8 } Compression;

typedef struct {
  unsigned disabled_passes; // A bit for each Pass.
  int fusion_limit;         // The most ops in one kernel, or 0 for the default.
  Isa isa;
  // Optional. Receives each stage as a file name and its text; may fail (base/arena.h).
  void (*dump)(void *context, const char *file_name, const char *text);
  void *dump_context;
  Compression gradient_compression;
  int64_t l2_bytes; // Of the cores that will run the program; 0 for this processor's.
} CompileOptions;

static inline bool pass_is_on(const CompileOptions *options, Pass pass) {
  return !(options->disabled_passes >> pass & 1);
}
