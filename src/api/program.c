#include "api/program.h"

#include "formats/hlo_writer.h"
#include "formats/read.h"
#include "runtime/container.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
  Bytes bytes;
  ReadOptions options;
} Reading;

static Module read_module(Arena *arena, void *context) {
  const Reading *reading = context;
  return read_program(arena, reading->bytes, &reading->options);
}

sy_status sy_program_parse(const void *bytes, size_t size, const char *name, const char *entry,
                           sy_program **out_program) {
  Reading reading = {{size ? bytes : "", size}, {name ? name : "<program>", entry}};
  if (is_container(reading.bytes)) {
    Container container;
    TRY(status_prefix(container_read(reading.bytes, &container), "%s", reading.options.file));
    reading.bytes = container.sections[SECTION_PROGRAM];
  }
  return program_make(read_module, &reading, out_program);
}

static sy_status unreadable(const char *path) {
  return sy_status_make(errno == ENOENT ? SY_NOT_FOUND : SY_FAILED_PRECONDITION,
                        "cannot read %s: %s", path, strerror(errno));
}

// The file may be a pipe, whose size is not known beforehand. The caller frees `*bytes`, always.
static sy_status read_all(FILE *file, const char *path, char **bytes, size_t *size) {
  struct stat about;
  size_t capacity = BUFSIZ + (fstat(fileno(file), &about) == 0 ? (size_t)about.st_size : 0);
  for (;; capacity *= 2) {
    char *grown = realloc(*bytes, capacity);
    if (!grown) return status_out_of_memory();
    *bytes = grown;
    *size += fread(grown + *size, 1, capacity - *size, file);
    if (ferror(file)) return unreadable(path);
    if (feof(file)) return NULL;
  }
}

sy_status sy_program_load(const char *path, const char *entry, sy_program **out_program) {
  FILE *file = fopen(path, "rbe");
  if (!file) return unreadable(path);
  char *bytes = NULL;
  size_t size = 0;
  sy_status status = read_all(file, path, &bytes, &size);
  fclose(file);
  if (!status) status = sy_program_parse(bytes, size, path, entry, out_program);
  free(bytes);
  return status;
}

typedef struct {
  Module module;
  Text text;
} Writing;

static void write_module(void *context) {
  Writing *writing = context;
  write_hlo(&writing->text, &writing->module);
}

sy_status sy_program_text(const sy_program *program, char **out_text) {
  Arena arena = {0};
  Writing writing = {module_in(&arena, program), {.arena = &arena}};
  sy_status status = arena_guard(&arena, write_module, &writing);
  char *text = status ? NULL : strdup(text_string(&writing.text));
  arena_release(&arena);
  if (!text) return status ? status : status_out_of_memory();
  *out_text = text;
  return NULL;
}

void sy_text_release(char *text) { free(text); }
