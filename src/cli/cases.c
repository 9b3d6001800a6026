#include "cli/cases.h"

#include "cli/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SEPARATOR[] = "// -----";
static const char BYTECODE_MAGIC[] = "ML\xefR", SAVED_MAGIC[] = "SYSTOLIC";

static char *read_stream(FILE *stream, size_t *out_size) {
  char *content = NULL;
  size_t size = 0;
  for (size_t capacity = 1 << 16;; capacity *= 2) {
    content = reallocate(content, capacity);
    size += fread(content + size, 1, capacity - size, stream);
    if (size < capacity) break;
  }
  *out_size = size;
  return content;
}

static bool is_separator(const char *line, const char *end) {
  while (end > line && isspace((unsigned char)end[-1])) end--;
  return (size_t)(end - line) == strlen(SEPARATOR) && !memcmp(line, SEPARATOR, strlen(SEPARATOR));
}

static void add_case(Cases *cases, Case source) {
  cases->at = reallocate(cases->at, (size_t)(cases->count + 1) * sizeof source);
  source.number = cases->count + 1;
  cases->at[cases->count++] = source;
}

static void split(Cases *cases, const char *path, size_t size) {
  const char *end = cases->content + size;
  bool is_text =
      !memmem(cases->content, size, BYTECODE_MAGIC, strlen(BYTECODE_MAGIC)) &&
      (size < strlen(SAVED_MAGIC) || memcmp(cases->content, SAVED_MAGIC, strlen(SAVED_MAGIC)) != 0);
  Case current = {.path = path, .text = cases->content, .line = 1};
  int line = 1;
  for (const char *at = cases->content, *next; is_text && at < end; at = next, line++) {
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    next = newline ? newline + 1 : end;
    if (!is_separator(at, next)) continue;
    current.size = (size_t)(at - current.text);
    add_case(cases, current);
    current = (Case){.path = path, .text = next, .line = line + 1};
  }
  current.size = (size_t)(end - current.text);
  add_case(cases, current);
  for (int i = 0; i < cases->count; i++) cases->at[i].count = cases->count;
}

sy_status cases_load(const char *path, Cases *out_cases) {
  *out_cases = (Cases){0};
  bool is_standard_input = !strcmp(path, "-");
  FILE *stream = is_standard_input ? stdin : fopen(path, "rb");
  if (!stream) return sy_status_make(SY_NOT_FOUND, "%s: %s", path, strerror(errno));
  size_t size;
  out_cases->content = read_stream(stream, &size);
  sy_status status = NULL;
  if (ferror(stream)) status = sy_status_make(SY_INVALID_ARGUMENT, "%s: %s", path, strerror(errno));
  if (!is_standard_input) fclose(stream);
  if (status)
    cases_free(out_cases);
  else
    split(out_cases, is_standard_input ? "<stdin>" : path, size);
  return status;
}

void cases_free(Cases *cases) {
  free(cases->content);
  free(cases->at);
  *cases = (Cases){0};
}

// A copy with as many lines before it as in its file; or NULL if there are none.
static char *pad_case(Case *source) {
  size_t blank_lines = (size_t)source->line - 1;
  if (!blank_lines) return NULL;
  char *text = allocate(blank_lines + source->size, 1);
  memset(text, '\n', blank_lines);
  memcpy(text + blank_lines, source->text, source->size);
  source->text = text;
  source->size += blank_lines;
  return text;
}

sy_status case_parse(const Case *source, const char *entry, sy_program **out_program) {
  Case padded = *source;
  char *copy = pad_case(&padded);
  sy_status status = sy_program_parse(padded.text, padded.size, padded.path, entry, out_program);
  free(copy);
  return status;
}

sy_status case_compile(const Case *source, const Options *options, sy_client *client,
                       sy_executable **out_executable) {
  Case padded = *source;
  char *copy = pad_case(&padded);
  sy_status status = sy_compile_bytes(client, padded.text, padded.size, padded.path, options->entry,
                                      &options->compile, out_executable);
  free(copy);
  return status;
}

sy_status for_each_case(const Options *options, CaseAction *action) {
  Cases cases;
  TRY(cases_load(options->program, &cases));
  sy_status status = NULL;
  if (options->only_case > cases.count)
    status = sy_status_make(SY_INVALID_ARGUMENT, "%s has no case %d: its last is %d",
                            options->program, options->only_case, cases.count);
  else if (options->only_case)
    status = action(options, &cases.at[options->only_case - 1]);
  else if (cases.count > 1 && (options->out_directory || options->output_path ||
                               options->profile_path || options->compile.dump_directory))
    status = sy_status_make(SY_INVALID_ARGUMENT,
                            "%s holds %d cases, whose files would replace each other; choose one "
                            "with --case",
                            options->program, cases.count);
  else
    for (int i = 0; i < cases.count && !status; i++) status = action(options, &cases.at[i]);
  cases_free(&cases);
  return status;
}
