// A compiled program on the host: a plan, and the executors of its kernels.
#pragma once

#include "exec/run.h"
#include "graph/graph.h"
#include "passes/options.h"
#include "plan/notes.h"

typedef struct Program Program;

typedef enum { EXECUTOR_AUTO, EXECUTOR_INTERPRETER, EXECUTOR_NATIVE } Executor;

// Runs the passes and the planner. Call it outside any guard of the module's arena; the program
// keeps nothing of the module.
MUST_USE sy_status program_compile(const Module *module, const CompileOptions *options,
                                   Executor executor, Program **out_program);
void program_free(Program *program);

// An image (exec/image.h) with the kernels, the machine code that they have so far, and the
// caller's `extra`. May fail (base/arena.h).
Bytes program_save(const Program *program, Arena *arena, Bytes extra);
// Copies the image, which this build must have saved for `isa`. `out_extra` points into the copy.
MUST_USE sy_status program_restore(Bytes image, Isa isa, Executor executor, Program **out_program,
                                   Bytes *out_extra);
// Gives every kernel its machine code now, unless the program is only to be interpreted.
MUST_USE sy_status program_compile_kernels(Program *program);
// Whether it has made machine code since the last call.
bool program_take_news(Program *program);

typedef struct {
  size_t workspace_bytes; // Temporaries and scratch for one run of one device.
  size_t constant_bytes;
  size_t plan_bytes; // Of its steps and kernels.
  StepNotes notes;
  double flops, bytes_moved; // Of one run, counting each loop's body once.
  bool has_loops;
  // For each result: the parameter whose memory it must share, or NO_ALIAS.
  const int *result_aliases;
  const HostCall *host_calls;
  int host_call_count;
} ProgramInfo;

const ProgramInfo *program_info(const Program *program);
// For a run with this many of the program's devices in this process.
size_t program_workspace_bytes(const Program *program, int local_count);

// Any number of threads may run one program at once, each with its own workspace.
MUST_USE sy_status program_run(Program *program, const ProgramRun *run);
