#include "cli/spelling.h"

#include <string.h>

enum { SHORTEST_GUESS = 3, LETTERS_PER_SLIP = 3, MOST_SLIPS = 2 };

// A slip adds, drops or changes a letter, or swaps two.
static bool is_within(const char *a, const char *b, int slips) {
  while (*a && *a == *b) a++, b++;
  if (!*a || !*b) return strlen(a) + strlen(b) <= (size_t)slips;
  if (!slips--) return false;
  return is_within(a + 1, b, slips) || is_within(a, b + 1, slips) ||
         is_within(a + 1, b + 1, slips) ||
         (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, slips));
}

bool resembles(const char *word, const char *name) {
  word += strspn(word, "-");
  name += strspn(name, "-");
  size_t length = strlen(word), slips = strlen(name) / LETTERS_PER_SLIP;
  if (length >= SHORTEST_GUESS && !strncmp(word, name, length)) return true;
  return is_within(word, name, slips < MOST_SLIPS ? (int)slips : MOST_SLIPS);
}
