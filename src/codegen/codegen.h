// Kernel IR to machine code.
#pragma once

#include "base/cpu.h"
#include "kernel/ir.h"

// Compiles `kernel` for `isa` into one position-independent run of bytes, constants included, whose
// first byte is the entry of a KernelFunction (exec/code.h). It holds no address and needs no
// relocation, and runs at any multiple of CACHE_LINE. The caller frees `out_code->at`. Any number
// of threads may compile at once.
MUST_USE sy_status codegen_compile(const Kernel *kernel, Isa isa, Bytes *out_code);

// About how long that takes.
int64_t codegen_nanoseconds(const Kernel *kernel, Isa isa);
