// Copying arrays in the host's memory.
#pragma once

#include "graph/graph.h"

// Like memcpy, on the pool when large.
void copy_bytes(void *to, const void *from, size_t size);

// Strides are in bytes; NULL stands for dense and row-major.
void copy_strided(Shape shape, void *to, const int64_t *to_strides, const void *from,
                  const int64_t *from_strides);
