// A model's object file. It defines one symbol, a Model (model/model.h), and names those parts of
// the runtime library that the plan uses; the library refers to them weakly, so no others are
// linked.
#include "export/elf.h"
#include "export/exported.h"
#include "model/model.h"

#include <string.h>

typedef struct {
  Arena *arena;
  ElfFile *elf;
  const Exported *exported;
} Writer;

static ElfPlace add_copy(const Writer *w, ElfSection section, const void *data, size_t size) {
  return elf_append(w->elf, section, (Bytes){arena_copy(w->arena, data, size), size},
                    sizeof(void *));
}

static void point_at_string(const Writer *w, ElfPlace holder, size_t offset, const char *text) {
  elf_point(w->elf, holder, offset,
            elf_append(w->elf, ELF_CONSTANTS, (Bytes){text, strlen(text) + 1}, 1));
}

static ElfPlace add_arrays(const Writer *w, ExportedArrays arrays) {
  sy_model_array *described = NEW(w->arena, sy_model_array, arrays.count);
  Bytes bytes = {(const char *)described, (size_t)arrays.count * sizeof *described};
  ElfPlace start = elf_append(w->elf, ELF_POINTERS, bytes, sizeof(void *));
  for (int i = 0; i < arrays.count; i++) {
    Shape shape = arrays.at[i].shape;
    described[i] = (sy_model_array){.rank = shape.dims.count,
                                    .alias = arrays.at[i].alias,
                                    .bytes = (size_t)shape_bytes(shape),
                                    .alignment = max64(1, dtype_bytes(dtype_real(shape.dtype)))};
    ElfPlace own = {ELF_POINTERS, start.offset + (size_t)i * sizeof *described};
    point_at_string(w, own, offsetof(sy_model_array, name), arrays.at[i].name);
    point_at_string(w, own, offsetof(sy_model_array, dtype), dtype_name(shape.dtype));
    elf_point(w->elf, own, offsetof(sy_model_array, dims),
              add_copy(w, ELF_CONSTANTS, shape.dims.at, shape.dims.count * sizeof(int64_t)));
  }
  return start;
}

// Returns the place of Kernels.entries. Each kernel has a symbol, for profilers.
static ElfPlace add_kernels(const Writer *w) {
  Pieces code = w->exported->code;
  size_t size = (size_t)code.count * sizeof(void *);
  Bytes nulls = {NEW(w->arena, char, size), size};
  ElfPlace functions = elf_append(w->elf, ELF_POINTERS, nulls, sizeof(void *));
  ElfPlace entries = elf_append(w->elf, ELF_POINTERS, nulls, sizeof(void *));
  for (int i = 0; i < code.count; i++) {
    size_t offset = (size_t)i * sizeof(void *);
    ElfPlace start = elf_append(w->elf, ELF_CODE, code.at[i], CACHE_LINE);
    elf_define(w->elf, arena_format(w->arena, "%s_kernel_%d", w->exported->name, i), start,
               code.at[i].size, false);
    elf_point(w->elf, functions, offset, start);
    elf_point(w->elf, entries, offset, (ElfPlace){ELF_POINTERS, functions.offset + offset});
  }
  return entries;
}

static ElfPlace add_image(const Writer *w, size_t *out_size) {
  ElfPlace start = elf_append(w->elf, ELF_CONSTANTS, (Bytes){0}, IMAGE_ALIGNMENT);
  Pieces pieces = image_write(w->arena, &w->exported->plan, (Pieces){0});
  *out_size = 0;
  EACH (piece, pieces) {
    elf_append(w->elf, ELF_CONSTANTS, *piece, 1);
    *out_size += piece->size;
  }
  return start;
}

// Every level of AVX-512 shares one set of microkernels and of math functions.
static const char *family_name(Isa isa) {
  return isa_name(isa_vector_bytes(isa) == isa_vector_bytes(ISA_AVX512) ? ISA_AVX512 : isa);
}

static const char *math_table_name(const Writer *w) {
  Isa isa = w->exported->processor.isa;
  const char *family = !w->exported->needs_sleef ? "scalar"
                       : isa == ISA_NEON         ? isa_name(ISA_GENERIC)
                                                 : family_name(isa);
  return arena_format(w->arena, RUNTIME_PREFIX "math_table_%s", family);
}

static void require_routines(const Writer *w) {
  static const char *const symbols[] = {
#define ROUTINE(NAME, name) RUNTIME_PREFIX #name "_routine",
#include "routines/routines.def"
  };
  const Plan *plan = &w->exported->plan;
  bool is_used[ROUTINE_COUNT] = {0};
  for (const Step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->kind == STEP_ROUTINE) is_used[step->index] = true;
  for (int id = 0; id < ROUTINE_COUNT; id++)
    if (is_used[id]) elf_require(w->elf, symbols[id]);
  if (!is_used[ROUTINE_CONTRACTION]) return;
  elf_require(w->elf, RUNTIME_PREFIX "contraction_rows");
  elf_require(w->elf, arena_format(w->arena, RUNTIME_PREFIX "%s_microkernels",
                                   family_name(w->exported->processor.isa)));
}

Pieces exported_object(Arena *arena, const Exported *exported) {
  ElfFile *elf = elf_new(arena, exported->processor.is_arm);
  const Writer w = {arena, elf, exported};
  Model *model = NEW(arena, Model, 1);
  model->described.input_count = exported->inputs.count;
  model->described.output_count = exported->outputs.count;
  model->isa = exported->processor.isa;
  model->workspace_bytes = exported->workspace_bytes;
  model->thread_bytes = exported->thread_bytes;
  ElfPlace at = elf_append(elf, ELF_POINTERS, (Bytes){(char *)model, sizeof *model}, CACHE_LINE);
  elf_define(elf, arena_format(arena, "%s_program", exported->name), at, sizeof *model, true);

  point_at_string(&w, at, offsetof(Model, described.runtime), runtime_stamp);
  point_at_string(&w, at, offsetof(Model, described.name), exported->name);
  point_at_string(&w, at, offsetof(Model, described.isa), isa_name(model->isa));
  elf_point(elf, at, offsetof(Model, described.inputs), add_arrays(&w, exported->inputs));
  elf_point(elf, at, offsetof(Model, described.outputs), add_arrays(&w, exported->outputs));
  elf_point(elf, at, offsetof(Model, kernels.entries), add_kernels(&w));
  elf_point(elf, at, offsetof(Model, image.at), add_image(&w, &model->image.size));
  elf_point_outside(elf, at, offsetof(Model, kernels.library), math_table_name(&w));
  require_routines(&w);
  return elf_finish(elf);
}
