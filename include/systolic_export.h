// Compiling a program ahead of time, to an object file and a C header. See systolic.h for the
// conventions, and systolic_runtime.h for running the result.
#ifndef SYSTOLIC_EXPORT_H
#define SYSTOLIC_EXPORT_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sy_export_options {
  const char *name; // Starts every identifier in the header. By default it comes from the path.
  const char *cpu;  // One of sy_export_cpu; "host" by default.
  const sy_compile_options *compile;
} sy_export_options;

// The processors that can be compiled for; NULL past the last.
SY_API const char *sy_export_cpu(int index);

// Its strings are constants.
typedef struct sy_export_report {
  const char *isa;
  const char *libraries; // To link after the object file: "-lsystolic_runtime -lm".
  bool needs_openblas;
  size_t object_bytes;
  size_t workspace_bytes, thread_bytes; // A run needs the first, and the second for each thread.
} sy_export_report;

// Writes `path`.o and `path`.h; `path` may also be either of those. `out_report` is optional.
// A program that calls its host, or that needs several devices, is SY_UNIMPLEMENTED.
SY_FALLIBLE sy_program_export(const sy_program *program, const char *path,
                              const sy_export_options *options, sy_export_report *out_report);

#ifdef __cplusplus
}
#endif
#endif
