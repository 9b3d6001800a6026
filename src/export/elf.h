// Writing a relocatable ELF file for x86-64 or AArch64, from finished code and data.
#pragma once

#include "exec/image.h"

typedef enum {
  ELF_CODE,
  ELF_CONSTANTS,
  ELF_POINTERS, // Constant too, once the loader has filled in its addresses.
  ELF_SECTION_COUNT
} ElfSection;

typedef struct {
  ElfSection section;
  size_t offset;
} ElfPlace;

typedef struct ElfFile ElfFile;

ElfFile *elf_new(Arena *arena, bool is_arm);

// The bytes are not copied. The alignment is at most CACHE_LINE.
ElfPlace elf_append(ElfFile *elf, ElfSection section, Bytes bytes, size_t alignment);
void elf_define(ElfFile *elf, const char *name, ElfPlace place, size_t size, bool is_global);
// Makes the linker bring in what defines `name`.
void elf_require(ElfFile *elf, const char *name);

// These make the pointer at `offset` from `holder`, in ELF_POINTERS, hold an address.
void elf_point(ElfFile *elf, ElfPlace holder, size_t offset, ElfPlace target);
void elf_point_outside(ElfFile *elf, ElfPlace holder, size_t offset, const char *name);

Pieces elf_finish(ElfFile *elf);
