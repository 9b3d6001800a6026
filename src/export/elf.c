#include "export/elf.h"

#include <elf.h>
#include <string.h>

// The file's sections, after the null one. The first symbols stand for the ElfSections.
enum { FIRST_CONTENT = 1, RELOCATIONS = FIRST_CONTENT + ELF_SECTION_COUNT, SYMBOLS, NAMES, STACK };

typedef struct {
  Pieces pieces;
  size_t size;
} Rope;

typedef struct {
  size_t offset;
  int global; // The symbol pointed at, or -1 for `target`.
  ElfPlace target;
} Pointer;

typedef LIST(Elf64_Sym) Symbols;

struct ElfFile {
  Arena *arena;
  bool is_arm;
  Rope contents[ELF_SECTION_COUNT];
  Symbols locals, globals;
  LIST(Pointer) pointers;
  Text names; // Of symbols and sections alike.
};

static size_t rope_append(Arena *arena, Rope *rope, Bytes bytes, size_t alignment) {
  static const char zeros[CACHE_LINE];
  size_t padding = -rope->size % alignment;
  if (padding) PUSH(arena, &rope->pieces, (Bytes){zeros, padding});
  PUSH(arena, &rope->pieces, bytes);
  rope->size += padding + bytes.size;
  return rope->size - bytes.size;
}

static Elf64_Word add_name(ElfFile *elf, const char *name) {
  size_t offset = elf->names.size;
  text_append(&elf->names, name, strlen(name) + 1);
  return (Elf64_Word)offset;
}

ElfFile *elf_new(Arena *arena, bool is_arm) {
  ElfFile *elf = NEW(arena, ElfFile, 1);
  *elf = (ElfFile){arena, is_arm, .names = {arena}};
  add_name(elf, "");
  PUSH(arena, &elf->locals, (Elf64_Sym){0});
  for (int i = 0; i < ELF_SECTION_COUNT; i++)
    PUSH(arena, &elf->locals,
         (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION),
                     .st_shndx = FIRST_CONTENT + i});
  return elf;
}

ElfPlace elf_append(ElfFile *elf, ElfSection section, Bytes bytes, size_t alignment) {
  return (ElfPlace){section, rope_append(elf->arena, &elf->contents[section], bytes, alignment)};
}

void elf_define(ElfFile *elf, const char *name, ElfPlace place, size_t size, bool is_global) {
  int type = place.section == ELF_CODE ? STT_FUNC : STT_OBJECT;
  PUSH(elf->arena, is_global ? &elf->globals : &elf->locals,
       (Elf64_Sym){.st_name = add_name(elf, name),
                   .st_info = ELF64_ST_INFO(is_global ? STB_GLOBAL : STB_LOCAL, type),
                   .st_shndx = FIRST_CONTENT + place.section,
                   .st_value = place.offset,
                   .st_size = size});
}

void elf_require(ElfFile *elf, const char *name) {
  PUSH(elf->arena, &elf->globals,
       (Elf64_Sym){add_name(elf, name), ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE)});
}

void elf_point(ElfFile *elf, ElfPlace holder, size_t offset, ElfPlace target) {
  PUSH(elf->arena, &elf->pointers, (Pointer){holder.offset + offset, -1, target});
}

void elf_point_outside(ElfFile *elf, ElfPlace holder, size_t offset, const char *name) {
  PUSH(elf->arena, &elf->pointers, (Pointer){holder.offset + offset, elf->globals.count});
  elf_require(elf, name);
}

static Bytes relocations(const ElfFile *elf) {
  Elf64_Rela *entries = NEW(elf->arena, Elf64_Rela, elf->pointers.count), *entry = entries;
  EACH (pointer, elf->pointers) {
    int symbol = pointer->global < 0 ? FIRST_CONTENT + (int)pointer->target.section
                                     : elf->locals.count + pointer->global;
    *entry++ = (Elf64_Rela){pointer->offset,
                            ELF64_R_INFO(symbol, elf->is_arm ? R_AARCH64_ABS64 : R_X86_64_64),
                            (Elf64_Sxword)pointer->target.offset};
  }
  return (Bytes){(const char *)entries, (size_t)elf->pointers.count * sizeof *entries};
}

static Bytes symbol_bytes(Symbols symbols) {
  return (Bytes){(const char *)symbols.at, (size_t)symbols.count * sizeof *symbols.at};
}

static Elf64_Shdr *section_headers(ElfFile *elf) {
  const Elf64_Shdr headers[] = {
      [FIRST_CONTENT + ELF_CODE] = {add_name(elf, ".text"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
                                    .sh_addralign = CACHE_LINE},
      [FIRST_CONTENT + ELF_CONSTANTS] = {add_name(elf, ".rodata"), SHT_PROGBITS, SHF_ALLOC,
                                         .sh_addralign = CACHE_LINE},
      [FIRST_CONTENT + ELF_POINTERS] = {add_name(elf, ".data.rel.ro"), SHT_PROGBITS,
                                        SHF_ALLOC | SHF_WRITE, .sh_addralign = CACHE_LINE},
      [RELOCATIONS] = {add_name(elf, ".rela.data.rel.ro"), SHT_RELA, SHF_INFO_LINK,
                       .sh_link = SYMBOLS, .sh_info = FIRST_CONTENT + ELF_POINTERS,
                       .sh_addralign = sizeof(Elf64_Addr), .sh_entsize = sizeof(Elf64_Rela)},
      [SYMBOLS] = {add_name(elf, ".symtab"), SHT_SYMTAB, .sh_link = NAMES,
                   .sh_info = elf->locals.count, .sh_addralign = sizeof(Elf64_Addr),
                   .sh_entsize = sizeof(Elf64_Sym)},
      [NAMES] = {add_name(elf, ".strtab"), SHT_STRTAB, .sh_addralign = 1},
      // Without this empty section, linkers make the program's stack executable.
      [STACK] = {add_name(elf, ".note.GNU-stack"), SHT_PROGBITS, .sh_addralign = 1},
  };
  return arena_copy(elf->arena, headers, sizeof headers);
}

static void write_section(Arena *arena, Rope *file, Elf64_Shdr *header, Pieces pieces) {
  header->sh_offset = rope_append(arena, file, (Bytes){0}, header->sh_addralign);
  EACH (piece, pieces) rope_append(arena, file, *piece, 1);
  header->sh_size = file->size - header->sh_offset;
}

Pieces elf_finish(ElfFile *elf) {
  enum { HEADER_COUNT = STACK + 1 };
  Arena *arena = elf->arena;
  Rope file = {0};
  Elf64_Ehdr *head = NEW(arena, Elf64_Ehdr, 1);
  rope_append(arena, &file, (Bytes){(const char *)head, sizeof *head}, 1);

  Elf64_Shdr *headers = section_headers(elf);
  for (int i = 0; i < ELF_SECTION_COUNT; i++)
    write_section(arena, &file, &headers[FIRST_CONTENT + i], elf->contents[i].pieces);
  write_section(arena, &file, &headers[RELOCATIONS], (Pieces){(Bytes[]){relocations(elf)}, 1});
  write_section(arena, &file, &headers[SYMBOLS],
                (Pieces){(Bytes[]){symbol_bytes(elf->locals), symbol_bytes(elf->globals)}, 2});
  write_section(arena, &file, &headers[NAMES],
                (Pieces){&(Bytes){elf->names.at, elf->names.size}, 1});
  write_section(arena, &file, &headers[STACK], (Pieces){0});

  Bytes table = {(const char *)headers, HEADER_COUNT * sizeof *headers};
  *head = (Elf64_Ehdr){
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = elf->is_arm ? EM_AARCH64 : EM_X86_64,
      .e_version = EV_CURRENT,
      .e_shoff = rope_append(arena, &file, table, sizeof(Elf64_Addr)),
      .e_ehsize = sizeof *head,
      .e_shentsize = sizeof *headers,
      .e_shnum = HEADER_COUNT,
      .e_shstrndx = NAMES};
  return file.pieces;
}
