// The file that stands for a compiled program. It holds the portable program, so any processor and
// any later release can load it by compiling again.
//
// All numbers are 64 bits and little-endian: the magic "SYSTOLIC", a version, an XXH3 checksum of
// all that follows, and then sections, each a tag, a size and that many bytes. Readers skip tags
// that they do not know; the version changes only when that is not enough.
#pragma once

#include "runtime/cache/digest.h"

enum { CONTAINER_VERSION = 1 };

// A tag's number and meaning never change.
typedef enum {
  SECTION_PROGRAM,      // In any format that read_program takes.
  SECTION_PJRT_OPTIONS, // XLA's CompileOptionsProto.
  SECTION_NAME,         // Of the file that the program was read from.
  SECTION_ENTRY,        // The function to run.
  SECTION_DESCRIPTION,  // JSON: the target, the options and the signature (api/description.h).
  // The checksum finds accidents, but anyone can write these two. They are used only if something
  // else vouches for the file.
  SECTION_KEY,   // A digest of the build, the target, the options and the program,
  SECTION_IMAGE, // and what the backend saved for those.
  SECTION_COUNT
} SectionTag;

// A section that is missing is empty.
typedef struct {
  Bytes sections[SECTION_COUNT];
} Container;

size_t container_size(const Container *container);
void container_write(const Container *container, char *out_bytes);
// The same, in an arena.
Bytes container_bytes(Arena *arena, const Container *container);

bool is_container(Bytes bytes);
// The sections point into `bytes`.
MUST_USE sy_status container_read(Bytes bytes, Container *out_container);
bool container_has_key(const Container *container, const Digest *key);
