// Digests that name what was compiled. They are BLAKE3, so nobody can craft a program that takes
// another's place in a cache.
#pragma once

#include "graph/graph.h"
#include "tpu/slice.h"

#include <llvm-c/blake3.h>

typedef struct {
  unsigned char bytes[LLVM_BLAKE3_OUT_LEN];
} Digest;

typedef llvm_blake3_hasher Digester;

void digest_begin(Digester *d);
void digest_int(Digester *d, int64_t value);
// These two add the length too, so that neighbours cannot run together. `text` may be NULL.
void digest_bytes(Digester *d, const void *bytes, size_t size);
void digest_string(Digester *d, const char *text);
// Everything in it, down to its source lines. May fail (base/arena.h).
void digest_module(Digester *d, const Module *module);
Digest digest_end(const Digester *d);

Digest digest_of_slice(const Slice *slice);

// What the linker named the file that holds this library; empty if it was told not to.
Bytes build_id(void);
