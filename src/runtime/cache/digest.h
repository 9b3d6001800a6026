// Digests that name what was compiled. They are BLAKE3, so nobody can craft a program that takes
// another's place in a cache.
#pragma once

#include "graph/graph.h"
#include "tpu/slice.h"

typedef struct {
  unsigned char bytes[32];
} Digest;

typedef struct Digester Digester;

// Those that take an arena or a module may fail (base/arena.h).
Digester *digest_begin(Arena *arena);
void digest_int(Digester *d, int64_t value);
// These two add the length too, so that neighbours cannot run together. `text` may be NULL.
void digest_bytes(Digester *d, const void *bytes, size_t size);
void digest_string(Digester *d, const char *text);
// Everything in it, down to its source lines.
void digest_module(Digester *d, const Module *module);
Digest digest_end(const Digester *d);

Digest digest_of_slice(Arena *arena, const Slice *slice);

// What the linker named the file that holds this library; empty if it was told not to.
Bytes build_id(void);
