#include "formats/hlo_scanner.h"

#include <string.h>

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_among(char c, const char *set) { return c && strchr(set, c); }
static bool is_printable(char c) { return c >= ' ' && c <= '~'; }

bool hlo_is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.' ||
         c == '-';
}

static bool is_next(const HloScanner *s, const char *symbol) {
  size_t length = strlen(symbol);
  return (size_t)(s->end - s->at) >= length && !memcmp(s->at, symbol, length);
}

HloScanner hlo_scanner(Arena *arena, Bytes text, const char *file) {
  HloScanner s = {arena, file, text.at, text.at + text.size, .line = 1};
  if (is_next(&s, BYTE_ORDER_MARK)) s.at += strlen(BYTE_ORDER_MARK);
  s.line_start = s.at;
  return s;
}

static bool comment_is_next(const HloScanner *s) { return is_next(s, "//") || is_next(s, "/*"); }

static void advance(HloScanner *s) {
  if (*s->at++ != '\n') return;
  s->line++;
  s->line_start = s->at;
}

static void skip_past(HloScanner *s, const char *closer) {
  while (s->at < s->end && !is_next(s, closer)) advance(s);
  for (; *closer && s->at < s->end; closer++) advance(s);
}

char hlo_peek(HloScanner *s) {
  while (s->at < s->end) {
    char c = *s->at;
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r')
      advance(s);
    else if (c == '/' && is_next(s, "//"))
      skip_past(s, "\n");
    else if (c == '/' && is_next(s, "/*"))
      skip_past(s, "*/");
    else
      return c;
  }
  return '\0';
}

Source hlo_place(HloScanner *s) {
  hlo_peek(s);
  return (Source){s->file, s->line, (int)min64(s->at - s->line_start + 1, INT32_MAX)};
}

static const char *word_end(const HloScanner *s, const char *at) {
  while (at < s->end && hlo_is_word_character(*at)) at++;
  return at;
}

static const char *describe_next(const HloScanner *s) {
  enum { LONGEST = 40 };
  if (s->at == s->end) return "the end of the file";
  if (!is_printable(*s->at)) return arena_format(s->arena, "the byte 0x%02x", (uint8_t)*s->at);
  const char *end = word_end(s, s->at + (*s->at == '%'));
  return arena_format(s->arena, "'%.*s'", (int)min64(max64(end - s->at, 1), LONGEST), s->at);
}

void hlo_unexpected(HloScanner *s, const char *expected) {
  Source place = hlo_place(s);
  fail_at(s->arena, place, SY_INVALID_ARGUMENT, "expected %s, found %s", expected,
          describe_next(s));
}

bool hlo_accept(HloScanner *s, const char *symbol) {
  if (hlo_peek(s) != *symbol || !is_next(s, symbol)) return false;
  s->at += strlen(symbol);
  return true;
}

void hlo_expect(HloScanner *s, const char *symbol) {
  if (!hlo_accept(s, symbol)) hlo_unexpected(s, arena_format(s->arena, "'%s'", symbol));
}

bool hlo_accept_word(HloScanner *s, const char *word) {
  hlo_peek(s);
  return (size_t)(word_end(s, s->at) - s->at) == strlen(word) && hlo_accept(s, word);
}

bool hlo_more(HloScanner *s, const char *closer, int64_t index) {
  if (hlo_accept(s, closer)) return false;
  if (index && !hlo_accept(s, ","))
    hlo_unexpected(s, arena_format(s->arena, "',' or '%s'", closer));
  return true;
}

Bytes hlo_word(HloScanner *s, const char *what) {
  bool has_sigil = hlo_peek(s) == '%';
  const char *start = s->at + has_sigil, *end = word_end(s, start);
  if (start == end) hlo_unexpected(s, what);
  s->at = end;
  return (Bytes){start, (size_t)(end - start)};
}

int hlo_choice(HloScanner *s, const char *const *words) {
  for (int i = 0; words[i]; i++)
    if (hlo_accept_word(s, words[i])) return i;
  Text expected = {.arena = s->arena};
  for (int i = 0; words[i]; i++)
    text_format(&expected, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
  hlo_unexpected(s, text_string(&expected));
}

int64_t hlo_integer(HloScanner *s) {
  bool is_negative = hlo_peek(s) == '-';
  const char *at = s->at + is_negative;
  if (at == s->end || !is_digit(*at)) hlo_unexpected(s, "an integer");
  int64_t value = 0;
  for (; at < s->end && is_digit(*at); at++)
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, is_negative ? '0' - *at : *at - '0', &value))
      hlo_unexpected(s, "an integer that fits in 64 bits");
  s->at = at;
  return value;
}

Ints hlo_integers(HloScanner *s, const char *opener, const char *closer) {
  Ints ints = {0};
  hlo_expect(s, opener);
  while (hlo_more(s, closer, ints.count)) PUSH(s->arena, &ints, hlo_integer(s));
  return ints;
}

// The text between the quotes, still escaped.
static Bytes skip_string(HloScanner *s) {
  if (hlo_peek(s) != '"') hlo_unexpected(s, "a string");
  Source place = hlo_place(s);
  const char *start = ++s->at;
  for (; s->at < s->end && *s->at != '"'; advance(s))
    if (*s->at == '\\' && s->at + 1 < s->end) advance(s);
  if (s->at == s->end)
    fail_at(s->arena, place, SY_INVALID_ARGUMENT,
            "expected '\"' to close this string, found the end of the file");
  return (Bytes){start, (size_t)(s->at++ - start)};
}

static int digit_value(char c) {
  char letter = (char)(c | ('a' - 'A'));
  return is_digit(c) ? c - '0' : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : INT32_MAX;
}

// Reads what follows a backslash, as C does.
static char unescape(const char **at, const char *end) {
  static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
  char first = *(*at)++;
  if (is_among(first, letters)) return meanings[strchr(letters, first) - letters];
  int base = first == 'x' ? 16 : 8, value = first == 'x' ? 0 : digit_value(first);
  if (value >= base) return first;
  for (int i = 0; i < 2 && *at < end && digit_value(**at) < base; i++)
    value = value * base + digit_value(*(*at)++);
  return (char)value;
}

Bytes hlo_string(HloScanner *s) {
  Bytes escaped = skip_string(s);
  char *string = NEW(s->arena, char, escaped.size + 1);
  size_t size = 0;
  for (const char *at = escaped.at, *end = at + escaped.size; at < end; size++) {
    string[size] = *at++;
    if (string[size] == '\\') string[size] = unescape(&at, end);
  }
  return (Bytes){string, size};
}

void hlo_write_string(Text *text, Bytes string) {
  text_append(text, "\"", 1);
  for (const char *at = string.at; at < string.at + string.size; at++) {
    if (*at == '"' || *at == '\\') text_append(text, "\\", 1);
    if (is_printable(*at))
      text_append(text, at, 1);
    else
      text_format(text, "\\%03o", (uint8_t)*at);
  }
  text_append(text, "\"", 1);
}

Bytes hlo_skip_group(HloScanner *s) {
  Source place = hlo_place(s);
  const char *start = s->at;
  int64_t depth = 0;
  do {
    hlo_peek(s);
    if (s->at == s->end)
      fail_at(s->arena, place, SY_INVALID_ARGUMENT,
              "expected this bracket to be closed, found the end of the file");
    if (*s->at == '"') {
      skip_string(s);
      continue;
    }
    depth += is_among(*s->at, "([{") - is_among(*s->at, ")]}");
    advance(s);
  } while (depth > 0);
  return (Bytes){start, (size_t)(s->at - start)};
}

// A comment or a blank ends a value, except the one in `mesh[...] {...}`.
Bytes hlo_skip_value(HloScanner *s) {
  hlo_peek(s);
  const char *start = s->at;
  while (s->at < s->end && !comment_is_next(s)) {
    if (is_among(*s->at, "([{\""))
      hlo_skip_group(s);
    else if (!is_among(*s->at, ",)]} \t\r\n") || is_next(s, " {"))
      s->at++;
    else
      break;
  }
  if (s->at == start) hlo_unexpected(s, "a value");
  return (Bytes){start, (size_t)(s->at - start)};
}
