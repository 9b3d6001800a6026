// Telling a program's format from its content.
#include "formats/read.h"

#include "formats/jax_export.h"
#include "formats/mlir/lexer.h"
#include "graph/size.h"

#include <string.h>

// HLO text starts with its header, a /* comment */ or a computation. None of those can start MLIR,
// whose first word is `module` or has a dialect, and is not followed by '{' or a parameter list.
static bool is_hlo(Arena *arena, Bytes program, const char *file) {
  MlirParser p = lex_begin(arena, program, file);
  if (lex_next_is(&p, "/*")) return true;
  if (lex_next_is(&p, "module")) return false;
  bool has_sigil = lex_peek(&p) == '%';
  p.cursor.at += has_sigil;
  if (!starts_mlir_word(lex_peek(&p))) return false;
  Bytes word = lex_word(&p, "a word");
  if (bytes_spell(word, "HloModule") || bytes_spell(word, "ENTRY")) return true;
  return lex_peek(&p) == '{' || lex_peek(&p) == '(' || lex_peek(&p) == '-';
}

Module read_stablehlo(Arena *arena, Bytes program, const ReadOptions *options) {
  const char *file = options->file ? arena_format(arena, "%s", options->file) : NULL;
  MlirOps ops = mlir_is_bytecode(program) ? mlir_read_bytecode(arena, program, file)
                                          : mlir_parse_text(arena, program, file);
  return mlir_import(arena, ops, file, options->entry);
}

// A comment would run on past a lone CR, and silently take the following lines with it.
static void check_line_ends(Arena *arena, Bytes text, const char *file) {
  const char *last = text.at + text.size - 1;
  for (const char *at = text.at; (at = memchr(at, '\r', (size_t)(last - at))); at++) {
    if (at[1] == '\n' || at[1] == '\r') continue;
    Source source = {file, 1};
    for (const char *c = text.at; c < at; c++) source.line += *c == '\n';
    fail_at(arena, source, SY_INVALID_ARGUMENT,
            "a line ends in a carriage return alone; save the file with LF or CRLF line ends");
  }
}

static void check_text(Arena *arena, Bytes text, const char *file) {
  if (!text.size) fail_at(arena, (Source){file}, SY_INVALID_ARGUMENT, "the program is empty");
  if (text.size >= 2 && (!memcmp(text.at, "\xFF\xFE", 2) || !memcmp(text.at, "\xFE\xFF", 2)))
    fail_at(arena, (Source){file}, SY_INVALID_ARGUMENT, "the file is UTF-16; save it as UTF-8");
  bool is_binary = memchr(text.at, 0, text.size);
  if (!is_binary) check_line_ends(arena, text, file);
}

static Module read_any_format(Arena *arena, Bytes program, const ReadOptions *options) {
  if (is_jax_export(program)) return read_jax_export(arena, program, options);
  if (mlir_is_bytecode(program)) return read_stablehlo(arena, program, options);
  check_text(arena, program, options->file);
  if (is_hlo(arena, program, options->file)) return read_hlo(arena, program, options);
  return read_stablehlo(arena, program, options);
}

Module read_program(Arena *arena, Bytes program, const ReadOptions *options) {
  Module module = read_any_format(arena, program, options);
  check_expanded_size(arena, module.entry);
  return module;
}
