#include "api/program.h"

#include "api/report.h"
#include "base/file.h"
#include "formats/hlo_writer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  sy_program *program;
  Module (*make)(Arena *arena, void *context);
  void *context;
} Making;

static void run_maker(void *context) {
  Making *making = context;
  making->program->module = making->make(&making->program->arena, making->context);
}

sy_status program_make(Module (*make)(Arena *arena, void *context), void *context,
                       sy_program **out_program) {
  sy_program *program = calloc(1, sizeof *program);
  if (!program) return status_out_of_memory();
  atomic_init(&program->references, 1);
  sy_status status = arena_guard(&program->arena, run_maker, &(Making){program, make, context});
  if (status)
    sy_program_release(program);
  else
    *out_program = program;
  return status;
}

void sy_program_release(sy_program *program) {
  while (program && references_drop(&program->references)) {
    sy_program *source = program->source;
    arena_release(&program->arena);
    free(program);
    program = source;
  }
}

const sy_handler *custom_op_find(CustomOps ops, const char *target) {
  EACH (op, ops)
    if (strcmp(op->target, target) == 0) return &op->handler;
  return NULL;
}

typedef struct {
  Bytes bytes; // Or, if `at` is NULL, those of the file `name`.
  const char *name, *entry;
  Origin origin;
} Reading;

static Module read_module(Arena *arena, void *context) {
  Reading *r = context;
  Container container;
  Bytes bytes = r->bytes.at ? (Bytes){arena_copy(arena, r->bytes.at, r->bytes.size), r->bytes.size}
                            : file_read(arena, r->name);
  const char *name = arena_text(arena, r->name);
  const char *entry = arena_text(arena, r->entry);
  r->origin = origin_of_bytes(arena, bytes, name, entry, &container);
  return read_program(arena, r->origin.bytes, &r->origin.read);
}

static sy_status read_into_program(Reading reading, sy_program **out_program) {
  TRY(program_make(read_module, &reading, out_program));
  (*out_program)->origin = reading.origin;
  return NULL;
}

sy_status sy_program_parse(const void *bytes, size_t size, const char *name, const char *entry,
                           sy_program **out_program) {
  return read_into_program((Reading){{size ? bytes : "", size}, name, entry}, out_program);
}

sy_status sy_program_load(const char *path, const char *entry, sy_program **out_program) {
  return read_into_program((Reading){.name = path, .entry = entry}, out_program);
}

static bool any_is_sharded(const Port *ports, int count) {
  for (int i = 0; i < count; i++)
    if (ports[i].sharding) return true;
  return false;
}

// Plain HLO where that loses no sharding, so that XLA can read it.
static void write_module(Text *text, void *program) {
  Module module = module_in(text->arena, program);
  bool is_sharded = any_is_sharded(module.parameters, module.entry->parameters.count) ||
                    any_is_sharded(module.results, module.entry->results.count);
  (is_sharded ? write_hlo_with_ports : write_hlo)(text, &module);
}

sy_status sy_program_text(const sy_program *program, char **out_text) {
  return text_for_caller(write_module, (void *)program, out_text);
}
