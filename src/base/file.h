// Whole files. Each function may fail (base/arena.h), and names the path if it does.
#pragma once

#include "base/text.h"

#include <sys/types.h>

// The file may be a pipe.
Bytes file_read(Arena *arena, const char *path);

typedef struct {
  mode_t mode;     // Before the umask; 0 stands for that of the file replaced, or 0666.
  bool is_durable; // It reaches the disk before it takes the name, so it survives a power cut.
} FileOptions;

// Writes the pieces under another name and then renames them, so that `path` is never seen, or
// left, half written. A link is followed, and a device or a pipe is written in place.
void file_write(Arena *arena, const char *path, const Bytes *pieces, int count,
                FileOptions options);

// Makes the directory, and those above it, where they are missing.
void make_directories(Arena *arena, const char *directory, mode_t mode);
