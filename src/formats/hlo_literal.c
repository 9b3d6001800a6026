#include "formats/hlo_literal.h"

#include "formats/decimal.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 400, MOST_EMPTY_LISTS = 1024 };

static uint64_t load_bits(Dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, (size_t)dtype_bytes(dtype));
  return bits;
}

static uint64_t mantissa_mask(Dtype dtype) {
  return (UINT64_C(1) << dtype_table[dtype].mantissa_bits) - 1;
}

// Reading

// Copies the next number, and returns its length. The scanner stays before it.
static size_t peek_number(HloScanner *s, char number[LONGEST_NUMBER]) {
  size_t length = 0;
  hlo_peek(s);
  for (const char *at = s->at; at < s->end && length < LONGEST_NUMBER - 1; at++) {
    if (!hlo_is_word_character(*at) && *at != '+') break;
    number[length++] = *at;
  }
  number[length] = '\0';
  return length;
}

static _Noreturn void bad_element(HloScanner *s, Dtype dtype) {
  hlo_unexpected(s, arena_format(s->arena, "a value of type %s", dtype_name(dtype)));
}

static void read_integer(HloScanner *s, Dtype dtype, void *element) {
  char number[LONGEST_NUMBER], *end;
  size_t length = peek_number(s, number);
  bool is_signed = dtype_kind(dtype) == KIND_SIGNED;
  errno = 0;
  int64_t value = is_signed ? strtoimax(number, &end, 10) : (int64_t)strtoumax(number, &end, 10);
  element_from_int(dtype, value, element);
  if (!length || *end || errno || (!is_signed && *number == '-') ||
      element_to_int(dtype, element) != value)
    bad_element(s, dtype);
  s->at += length;
}

// The part in brackets of `nan(0x7f)`.
static void read_payload(HloScanner *s, Dtype dtype, void *element) {
  char number[LONGEST_NUMBER], *end;
  size_t length = peek_number(s, number);
  uint64_t payload = strtoumax(number, &end, 16);
  if (*end || !payload || payload > mantissa_mask(dtype)) hlo_unexpected(s, "the payload of a NaN");
  s->at += length;
  hlo_expect(s, ")");
  uint64_t bits = (load_bits(dtype, element) & ~mantissa_mask(dtype)) | payload;
  if (dtype_table[dtype].specials == SPECIALS_IEEE)
    memcpy(element, &bits, (size_t)dtype_bytes(dtype));
}

static void read_float(HloScanner *s, Dtype dtype, void *element) {
  char number[LONGEST_NUMBER], *end;
  size_t length = peek_number(s, number);
  double value = decimal_parse(number, &end, dtype);
  if (!length || *end) bad_element(s, dtype);
  s->at += length;
  element_from_double(dtype, value, element);
  if (isnan(value) && hlo_accept(s, "(")) read_payload(s, dtype, element);
}

static void read_element(HloScanner *s, Dtype dtype, char *element) {
  if (dtype_is_float(dtype)) {
    read_float(s, dtype, element);
  } else if (dtype_is_complex(dtype)) {
    Dtype part = dtype_real(dtype);
    hlo_expect(s, "(");
    read_float(s, part, element);
    hlo_expect(s, ",");
    read_float(s, part, element + dtype_bytes(part));
    hlo_expect(s, ")");
  } else if (dtype == DTYPE_PRED) {
    *element = (char)(hlo_choice(s, (const char *[]){"false", "true", "0", "1", NULL}) % 2);
  } else {
    read_integer(s, dtype, element);
  }
}

// Returns the end of what it read.
static char *read_axis(HloScanner *s, Shape shape, int axis, char *elements) {
  if (axis == shape.dims.count) {
    read_element(s, shape.dtype, elements);
    return elements + dtype_bytes(shape.dtype);
  }
  int64_t size = shape.dims.at[axis], count = 0;
  hlo_expect(s, "{");
  for (; count < size && (!count || hlo_accept(s, ",")) && hlo_peek(s) != '}'; count++)
    elements = read_axis(s, shape, axis + 1, elements);
  if (count < size || !hlo_accept(s, "}"))
    hlo_unexpected(s,
                   arena_format(s->arena, "%s of the %" PRId64 " entries along dimension %d of %s",
                                count < size ? "more" : "the end", size, axis,
                                shape_text(s->arena, shape)));
  return elements;
}

const void *hlo_read_literal(HloScanner *s, Shape shape) {
  Source place = hlo_place(s);
  if (hlo_accept(s, "{...}"))
    fail_at(s->arena, place, SY_INVALID_ARGUMENT,
            "expected the elements of this %s constant, found '{...}', so they were elided: print "
            "the program again with large constants included (XLA's print_large_constants)",
            shape_text(s->arena, shape));
  if (!dtype_bits(shape.dtype)) hlo_unexpected(s, "no constant of type token");
  // Each element takes a character, so a short text cannot fill a large array.
  int64_t most = min64(shape_elements(shape), s->end - s->at + 1);
  char *elements = arena_alloc(s->arena, (size_t)most, (size_t)dtype_bytes(shape.dtype));
  if (shape_elements(shape) || !hlo_accept(s, "{}")) read_axis(s, shape, 0, elements);
  return elements;
}

// Writing

static void write_nan(Text *text, Dtype dtype, uint64_t bits) {
  Specials specials = dtype_table[dtype].specials;
  bool has_sign = specials == SPECIALS_IEEE || specials == SPECIALS_NAN_ONLY;
  text_format(text, "%snan", has_sign && bits >> (dtype_bits(dtype) - 1) ? "-" : "");
  uint64_t payload = bits & mantissa_mask(dtype), usual = (mantissa_mask(dtype) + 1) / 2;
  if (specials == SPECIALS_IEEE && payload != usual) text_format(text, "(0x%" PRIx64 ")", payload);
}

// Six digits if they read back exactly, or else as many as the type can need.
static void write_float(Text *text, Dtype dtype, const void *element) {
  double value = element_to_double(dtype, element);
  if (isnan(value)) {
    write_nan(text, dtype, load_bits(dtype, element));
    return;
  }
  text_format(text, "%s",
              decimal_format(value, dtype, dtype == DTYPE_F64 ? DBL_DIG : FLT_DIG).text);
}

static void write_element(Text *text, Dtype dtype, const char *element) {
  switch (dtype_kind(dtype)) {
  case KIND_FLOAT: write_float(text, dtype, element); break;
  case KIND_SIGNED: text_format(text, "%" PRId64, element_to_int(dtype, element)); break;
  case KIND_UNSIGNED:
    text_format(text, "%" PRIu64, (uint64_t)element_to_int(dtype, element));
    break;
  case KIND_COMPLEX:
    text_format(text, "(");
    write_float(text, dtype_real(dtype), element);
    text_format(text, ", ");
    write_float(text, dtype_real(dtype), element + dtype_bytes(dtype_real(dtype)));
    text_format(text, ")");
    break;
  default: text_format(text, "%s", *element ? "true" : "false");
  }
}

static const char *write_axis(Text *text, Shape shape, int axis, const char *elements) {
  if (axis == shape.dims.count) {
    write_element(text, shape.dtype, elements);
    return elements + dtype_bytes(shape.dtype);
  }
  text_append(text, "{", 1);
  for (int64_t i = 0; i < shape.dims.at[axis]; i++) {
    if (i) text_append(text, ", ", 2);
    elements = write_axis(text, shape, axis + 1, elements);
  }
  text_append(text, "}", 1);
  return elements;
}

// XLA's form of an empty array has a list for each of its rows, which may be any number.
void hlo_write_literal(Text *text, Shape shape, const void *elements) {
  int zero = ints_find(shape.dims, 0);
  if (zero >= 0 && ints_product((Ints){shape.dims.at, zero}) > MOST_EMPTY_LISTS)
    text_format(text, "{}");
  else
    write_axis(text, shape, 0, elements);
}
