#include "export/export.h"

#include "api/options.h"
#include "api/program.h"
#include "base/file.h"
#include "systolic_export.h"

#include <stdio.h>
#include <string.h>

typedef struct {
  Arena arena, plan_arena;
  const sy_program *program;
  const char *path;
  sy_export_options asked;
  sy_export_report report;
} Request;

const char *sy_export_cpu(int index) { return processor_name(index); }

static const char *without_extension(Arena *arena, const char *path) {
  const char *dot = strrchr(path, '.');
  bool has_ours = dot && (strcmp(dot, ".o") == 0 || strcmp(dot, ".h") == 0);
  return has_ours ? arena_string(arena, path, (size_t)(dot - path)) : path;
}

// A new object file never stands beside an old header, which would give it the wrong arrays.
static void write_files(Arena *arena, const char *stem, Bytes header, Pieces object) {
  const char *header_path = arena_format(arena, "%s.h", stem);
  file_write(arena, arena_format(arena, "%s.o", stem), object.at, object.count, (FileOptions){0});
  remove(header_path);
  file_write(arena, header_path, &header, 1, (FileOptions){0});
}

static void export_program(void *context) {
  Request *request = context;
  Arena *arena = &request->arena;
  const sy_export_options *asked = &request->asked;
  const char *stem = without_extension(arena, request->path), *slash = strrchr(stem, '/');
  const char *file_name = slash ? slash + 1 : stem;
  if (!*file_name)
    fail(arena, SY_INVALID_ARGUMENT, "\"%s\" names no file; try %smodel", request->path, stem);
  Settings settings = {arena, asked->compile ? *asked->compile : (sy_compile_options){0}};
  if (settings.asked.lift_constants)
    fail(arena, SY_INVALID_ARGUMENT, "an exported model cannot have its constants lifted");

  Processor processor = processor_find(arena, asked->cpu);
  settings_resolve(&settings, processor.isa);
  request->plan_arena.guard = arena->guard;
  Module module = module_as_asked(module_in(arena, request->program), &settings.asked);
  Exported exported =
      export_compile(&request->plan_arena, &module, asked->name ? asked->name : file_name,
                     processor, settings.compiler);
  Pieces object = exported_object(arena, &exported);
  write_files(arena, stem, exported_header(arena, &exported), object);

  request->report = (sy_export_report){.isa = isa_name(processor.isa),
                                       .libraries = exported_libraries(&exported),
                                       .needs_openblas = exported.needs_openblas,
                                       .workspace_bytes = exported.workspace_bytes,
                                       .thread_bytes = exported.thread_bytes};
  EACH (piece, object) request->report.object_bytes += piece->size;
}

sy_status sy_program_export(const sy_program *program, const char *path,
                            const sy_export_options *options, sy_export_report *out_report) {
  TRY(cpu_check_environment());
  Request request = {.program = program, .path = path};
  if (options) request.asked = *options;
  sy_status status = arena_guard(&request.arena, export_program, &request);
  arena_release(&request.arena);
  arena_release(&request.plan_arena);
  if (!status && out_report) *out_report = request.report;
  return status;
}
