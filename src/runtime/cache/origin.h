// What a program was read from, so that it can be named, saved and compiled again.
#pragma once

#include "formats/read.h"
#include "runtime/cache/container.h"
#include "systolic.h"

// It has bytes, a program, or both.
typedef struct {
  Bytes bytes; // `at` is NULL for a program that was built or derived.
  ReadOptions read;
  sy_program *program;
} Origin;

// These may fail (base/arena.h). `name` and `entry` are as for sy_program_parse.
Origin origin_in_container(Arena *arena, const Container *container, const char *name,
                           const char *entry);
// Bytes that are no container stand for one that holds only them.
Origin origin_of_bytes(Arena *arena, Bytes bytes, const char *name, const char *entry,
                       Container *out_container);
// A copy, without the program.
Origin origin_keep(Arena *arena, const Origin *origin);
// With the sections that origin_of_bytes reads.
Container origin_container(const Origin *origin);
