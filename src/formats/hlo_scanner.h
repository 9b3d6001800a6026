// The tokens of HLO text. Each function first skips blanks and comments, and may fail with the
// place, what it expected and what it found.
#pragma once

#include "graph/graph.h"

// A copy of a scanner is a bookmark.
typedef struct {
  Arena *arena;
  const char *file;
  const char *at, *end, *line_start;
  int line;
} HloScanner;

HloScanner hlo_scanner(Arena *arena, Bytes text, const char *file);
// The next character, or 0 at the end.
char hlo_peek(HloScanner *s);
Source hlo_place(HloScanner *s);
_Noreturn void hlo_unexpected(HloScanner *s, const char *expected);

bool hlo_accept(HloScanner *s, const char *symbol);
void hlo_expect(HloScanner *s, const char *symbol);
// Accepts `word` unless it only begins a longer one.
bool hlo_accept_word(HloScanner *s, const char *word);
// Steps through a list: `for (int i = 0; hlo_more(s, "}", i); i++)`.
bool hlo_more(HloScanner *s, const char *closer, int64_t index);

// A name, a keyword or a number, without any leading '%'. `what` describes it for an error.
Bytes hlo_word(HloScanner *s, const char *what);
// The position of the next word in `words`, which ends with NULL.
int hlo_choice(HloScanner *s, const char *const *words);
int64_t hlo_integer(HloScanner *s);
Ints hlo_integers(HloScanner *s, const char *opener, const char *closer);
// Unescaped, and terminated.
Bytes hlo_string(HloScanner *s);
// Passes over a bracketed group, or over the value of an attribute, and returns its text.
Bytes hlo_skip_group(HloScanner *s);
Bytes hlo_skip_value(HloScanner *s);

bool hlo_is_word_character(char c);
// Appends what hlo_string reads.
void hlo_write_string(Text *text, Bytes string);
