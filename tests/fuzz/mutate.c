// A change of bytes nearly always stops at the parser. A change of every 4 to a 0, or of every f32
// to an s8, often leaves the shapes consistent, and so reaches the compiler.
#include "targets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static const char *const numbers[] = {
    "0", "0", "1", "1", "2", "3", "4", "5", "7", "8", "9", "16", "17", "33", "64", "65", "129", "1000",
    "4097", "-1", "-2", "-7", "65536", "1000003", "2147483647", "2147483648", "4294967296",
    "4294967297", "-2147483648", "1099511627776", "72057594037927936", "-72057594037927936",
    "4611686018427387904", "9223372036854775807", "-9223372036854775808"};
// As HLO and StableHLO spell them. Where both have a name, it stands for a type of either.
static const char *const types[] = {
    "f32", "f16", "bf16", "f64", "pred", "s4", "s8", "s32", "s64", "u8", "u32", "u64", "c64",
    "f8e4m3fn", "i1", "i4", "i8", "i32", "i64", "ui8", "ui32", "ui64", "complex<f32>", "f8E5M2"};
// clang-format on

typedef enum { OTHER, NUMBER, TYPE, NAME } Kind;

typedef struct {
  size_t at, size;
  Kind kind;
} Word;

static bool is_type(const char *text, size_t size) {
  for (int i = 0; i < COUNT_OF(types); i++)
    if (strlen(types[i]) == size && !memcmp(types[i], text, size)) return true;
  return false;
}

// The x of tensor<2x3xf32> is no part of a word.
static Word word_at(Bytes text, size_t at) {
  const unsigned char *c = (const unsigned char *)text.at;
  size_t end = at + 1;
  if (isdigit(c[at])) {
    while (end < text.size && isdigit(c[end])) end++;
    return (Word){at, end - at, NUMBER};
  }
  bool is_times = c[at] == 'x' && at && isdigit(c[at - 1]);
  if (is_times || (!isalpha(c[at]) && c[at] != '%')) return (Word){at, 1, OTHER};
  while (end < text.size && (isalnum(c[end]) || (c[end] && strchr("_.-", c[end])))) end++;
  return (Word){at, end - at, is_type(text.at + at, end - at) ? TYPE : NAME};
}

// Of the kind, and starting with `initial` unless that is 0. Its size is 0 if there is none.
static Word pick_word(Bytes text, Kind kind, char initial, unsigned *seed) {
  Word chosen = {0};
  int seen = 0;
  for (Word word = {0}; word.at + word.size < text.size;) {
    word = word_at(text, word.at + word.size);
    if (word.kind != kind || (initial && text.at[word.at] != initial)) continue;
    if (rand_r(seed) % ++seen == 0) chosen = word;
  }
  return chosen;
}

static Bytes pick_replacement(Bytes text, Word old, unsigned *seed) {
  if (old.kind == NAME) {
    Word other = pick_word(text, NAME, rand_r(seed) % 2 ? text.at[old.at] : 0, seed);
    return (Bytes){text.at + other.at, other.size};
  }
  const char *word = old.kind == NUMBER ? numbers[rand_r(seed) % COUNT_OF(numbers)]
                                        : types[rand_r(seed) % COUNT_OF(types)];
  return (Bytes){word, strlen(word)};
}

size_t mutate_words(char *text, size_t size, size_t most_size, unsigned seed) {
  static const Kind kinds[] = {NUMBER, NUMBER, NUMBER, TYPE, NAME};
  Bytes before = {memcpy(malloc(size + 1), text, size), size};
  Word old = pick_word(before, kinds[rand_r(&seed) % COUNT_OF(kinds)], 0, &seed);
  Bytes replacement = pick_replacement(before, old, &seed);
  bool changes_all = old.kind != NAME && rand_r(&seed) % 3;
  size = 0;
  for (Word word = {0}; word.at + word.size < before.size;) {
    word = word_at(before, word.at + word.size);
    Bytes piece = {before.at + word.at, word.size};
    bool is_alike = word.size == old.size && !memcmp(piece.at, before.at + old.at, old.size);
    if (is_alike && (changes_all || word.at == old.at)) piece = replacement;
    if (piece.size > most_size - size) break;
    memcpy(text + size, piece.at, piece.size);
    size += piece.size;
  }
  free((void *)before.at);
  return size;
}
