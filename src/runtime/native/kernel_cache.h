// The process's kernels, shared among programs by their IR, and their machine code once it exists.
#pragma once

#include "base/cpu.h"
#include "exec/run.h"
#include "kernel/interpret.h"

typedef struct CachedKernel CachedKernel;

struct CachedKernel {
  KernelEntry entry;
  const Interpreter *interpreter;
  _Atomic int64_t interpreted_nanoseconds; // So far.
  int64_t compile_nanoseconds;             // An estimate.

  // The cache's own.
  Kernel kernel;
  Isa isa;
  Arena arena;
  LoadedCode code;
  size_t code_bytes;
  atomic_bool claimed; // Some thread has set out to compile it.
  int references;
  CachedKernel *older, *newer; // Among the idle.
};

// All of these may be called from any thread.
MUST_USE sy_status kernel_cache_acquire(const Kernel *kernel, Isa isa, CachedKernel **out_cached);
void kernel_cache_release(CachedKernel *cached);
// Sets `entry`, unless another call has set out to.
MUST_USE sy_status kernel_cache_compile(CachedKernel *cached);
// The same, with code that was made for this kernel before.
MUST_USE sy_status kernel_cache_install(CachedKernel *cached, Bytes code);
// Its machine code so far, or nothing.
Bytes kernel_cache_code(const CachedKernel *cached);
