// Compiled programs on disk, shared by the processes of one user.
//
// An entry is a container (runtime/cache/container.h) with a key and an image, in a directory that
// only the user can enter. Its code is run, so nothing that another user could have written is
// read. Readers take no lock, since an entry appears by a rename. Writers take turns at a ledger of
// the bytes in use, and whoever finds it full removes the entries that were used least recently.
#pragma once

#include "runtime/cache/digest.h"

#include <limits.h>

typedef struct {
  int64_t most_bytes; // 0 if the cache is off.
  char directory[PATH_MAX];
} DiskCache;

// Applies the environment and the defaults to what sy_cache_options gives. Makes nothing yet.
MUST_USE sy_status disk_cache_locate(const char *directory, size_t most_bytes, DiskCache *out_disk);

// Leaves `*out_image` alone if there is no entry. Fails for one that is damaged or not private.
MUST_USE sy_status disk_cache_read(const DiskCache *disk, Arena *arena, const Digest *key,
                                   Bytes *out_image);

bool disk_cache_admits(const DiskCache *disk, size_t bytes);

typedef struct {
  bool is_written;
  int evictions;
} DiskWrite;

// May fail (base/arena.h).
DiskWrite disk_cache_write(const DiskCache *disk, Arena *arena, const Digest *key, Bytes image);
