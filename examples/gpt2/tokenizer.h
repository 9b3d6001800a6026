// GPT-2's byte-pair encoding, from the vocabulary that export.py writes.
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct Tokenizer Tokenizer;

// NULL if the file cannot be read.
Tokenizer *tokenizer_load(const char *path);
void tokenizer_free(Tokenizer *tokenizer);

// Returns how many tokens it wrote; `tokens` needs room for one for each byte. The locale's
// LC_CTYPE must be UTF-8, and decides which characters are letters.
int tokenizer_encode(const Tokenizer *tokenizer, const char *text, int32_t *tokens);
void tokenizer_print(const Tokenizer *tokenizer, int32_t token, FILE *stream);
