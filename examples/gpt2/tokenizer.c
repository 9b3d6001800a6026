#include "tokenizer.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { VOCABULARY = 50257, MOST_SPELLING_BYTES = 1 << 19, NO_TOKEN = INT32_MAX };

typedef struct {
  const unsigned char *bytes;
  size_t size;
} Spelling;

// The file holds the tokens in the order of their spellings, and then each token's size and bytes.
struct Tokenizer {
  int32_t sorted[VOCABULARY];
  unsigned char text[MOST_SPELLING_BYTES];
  Spelling spellings[VOCABULARY];
};

static bool read_vocabulary(Tokenizer *tokenizer, FILE *file) {
  if (fread(tokenizer->sorted, sizeof tokenizer->sorted, 1, file) != 1) return false;
  size_t size = fread(tokenizer->text, 1, sizeof tokenizer->text, file), at = 0;
  for (int i = 0; i < VOCABULARY; i++) {
    if (at >= size || (uint32_t)tokenizer->sorted[i] >= VOCABULARY) return false;
    tokenizer->spellings[i] = (Spelling){tokenizer->text + at + 1, tokenizer->text[at]};
    at += 1 + tokenizer->spellings[i].size;
  }
  return at == size;
}

Tokenizer *tokenizer_load(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  Tokenizer *tokenizer = malloc(sizeof *tokenizer);
  bool is_read = tokenizer && read_vocabulary(tokenizer, file);
  fclose(file);
  if (is_read) return tokenizer;
  free(tokenizer);
  return NULL;
}

void tokenizer_free(Tokenizer *tokenizer) { free(tokenizer); }

void tokenizer_print(const Tokenizer *tokenizer, int32_t token, FILE *stream) {
  const Spelling *spelling = &tokenizer->spellings[token];
  fwrite(spelling->bytes, 1, spelling->size, stream);
}

// Splitting text into words, which no token spans

typedef enum { END, SPACE, LETTER, DIGIT, OTHER } Class;

// The class of the character at `text`, whose length it also gives.
static Class classify(const char *text, size_t *out_length) {
  *out_length = 1;
  if (!*text) return END;
  wchar_t c;
  size_t length = mbrtowc(&c, text, MB_CUR_MAX, &(mbstate_t){0});
  if (length > MB_CUR_MAX) return OTHER;
  *out_length = length;
  return iswspace(c) ? SPACE : iswalpha(c) ? LETTER : iswdigit(c) ? DIGIT : OTHER;
}

// A word is a contraction, or a run of one class. A run of spaces leaves its last to the next word.
static const char *end_of_word(const char *text) {
  static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d", NULL};
  for (const char *const *each = contractions; *each; each++)
    if (!strncmp(text, *each, strlen(*each))) return text + strlen(*each);
  size_t length;
  const char *end = text, *last = text;
  if (*text == ' ' && classify(text + 1, &length) > SPACE) end++;
  Class class = classify(end, &length), next = class;
  for (; next == class; next = classify(end, &length)) {
    last = end;
    end += length;
  }
  return class == SPACE && next != END && last > text ? last : end;
}

// Merging bytes into tokens

typedef struct {
  const Tokenizer *tokenizer;
  const char *bytes;
  size_t size;
} Sought;

static int compare(const void *key, const void *token) {
  const Sought *sought = key;
  Spelling other = sought->tokenizer->spellings[*(const int32_t *)token];
  int order =
      memcmp(sought->bytes, other.bytes, sought->size < other.size ? sought->size : other.size);
  return order ? order : (sought->size > other.size) - (sought->size < other.size);
}

static int32_t find(const Tokenizer *tokenizer, const char *bytes, size_t size) {
  const int32_t *token = bsearch(&(Sought){tokenizer, bytes, size}, tokenizer->sorted, VOCABULARY,
                                 sizeof *token, compare);
  return token ? *token : NO_TOKEN;
}

// Tokens are numbered in the order in which their merges were learned, so the lowest goes first.
static bool merge_best_pair(const Tokenizer *tokenizer, const char *word, int32_t *tokens,
                            int count) {
  int32_t best = NO_TOKEN;
  int position = 0;
  for (int i = 0; i + 1 < count; i++) {
    size_t size = tokenizer->spellings[tokens[i]].size;
    int32_t merged = find(tokenizer, word, size + tokenizer->spellings[tokens[i + 1]].size);
    if (merged < best) {
      best = merged;
      position = i;
    }
    word += size;
  }
  if (best == NO_TOKEN) return false;
  tokens[position] = best;
  for (int i = position + 1; i + 1 < count; i++) tokens[i] = tokens[i + 1];
  return true;
}

int tokenizer_encode(const Tokenizer *tokenizer, const char *text, int32_t *tokens) {
  int total = 0;
  for (const char *end; *text; text = end) {
    end = end_of_word(text);
    int count = (int)(end - text);
    for (int i = 0; i < count; i++) tokens[total + i] = find(tokenizer, text + i, 1);
    while (merge_best_pair(tokenizer, text, tokens + total, count)) count--;
    total += count;
  }
  return total;
}
