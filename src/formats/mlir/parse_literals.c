// Numbers, and arrays of them, in MLIR text.
#include "formats/decimal.h"
#include "formats/mlir/parser.h"

#include <string.h>

static _Noreturn void fail_range(MlirParser *p, MlirNumber number, Dtype dtype) {
  fail_at(p->arena, number.source, SY_INVALID_ARGUMENT,
          "expected a value that fits %s, found %s%s%.*s", dtype_table[dtype].mlir_name,
          number.is_negative ? "-" : "", number.is_hex ? "0x" : "", (int)number.digits.size,
          number.digits.at);
}

// Stores a number as an element of a type that is not complex. Hex gives a float's bits.
static uint64_t to_element(MlirParser *p, MlirNumber number, Dtype dtype) {
  uint64_t element = 0;
  if (dtype_is_float(dtype) && !number.is_hex) {
    double magnitude = decimal_to_double(p->arena, number.digits, dtype);
    element_from_double(dtype, number.is_negative ? -magnitude : magnitude, &element);
    return element;
  }
  uint64_t magnitude = lex_magnitude(p, number), all_ones = UINT64_MAX >> (64 - dtype_bits(dtype));
  bool has_sign = dtype_kind(dtype) == KIND_SIGNED || dtype == DTYPE_PRED;
  uint64_t most = !number.is_negative ? all_ones : has_sign ? all_ones / 2 + 1 : 0;
  if (magnitude > most) fail_range(p, number, dtype);
  return (number.is_negative ? -magnitude : magnitude) & all_ones;
}

static Dtype parse_element_type(MlirParser *p) {
  MlirCursor start = p->cursor;
  const MlirType *type = parse_mlir_type(p);
  if (type->kind == MLIR_SCALAR_TYPE && !dtype_is_complex(type->shape.dtype))
    return type->shape.dtype;
  p->cursor = start;
  lex_fail(p, "an integer or float type");
}

const MlirAttr *parse_number_attr(MlirParser *p, bool may_have_type) {
  MlirNumber number = lex_number(p);
  Dtype dtype = number.is_real ? DTYPE_F64 : DTYPE_S64;
  if (may_have_type && lex_accept(p, ":")) dtype = parse_element_type(p);
  return mlir_number(p->arena, dtype, to_element(p, number, dtype));
}

static void parse_element(MlirParser *p, Dtype dtype, Text *data) {
  if (dtype_is_complex(dtype)) {
    lex_expect(p, "(");
    parse_element(p, dtype_real(dtype), data);
    lex_expect(p, ",");
    parse_element(p, dtype_real(dtype), data);
    lex_expect(p, ")");
    return;
  }
  uint64_t element;
  if (dtype == DTYPE_PRED && lex_accept(p, "true"))
    element = 1;
  else if (dtype == DTYPE_PRED && lex_accept(p, "false"))
    element = 0;
  else
    element = to_element(p, lex_number(p), dtype);
  text_append(data, &element, (size_t)dtype_bytes(dtype));
}

static void parse_rows(MlirParser *p, Shape shape, int axis, Text *data) {
  if (axis == shape.dims.count) {
    parse_element(p, shape.dtype, data);
    return;
  }
  Source source = lex_source(p);
  lex_expect(p, "[");
  int64_t count = 0;
  for (; lex_more(p, count > 0, "]"); count++) parse_rows(p, shape, axis + 1, data);
  if (count != shape.dims.at[axis])
    fail_at(p->arena, source, SY_INVALID_ARGUMENT,
            "expected %lld items along dimension %d of %s, found %lld",
            (long long)shape.dims.at[axis], axis, shape_text(p->arena, shape), (long long)count);
}

enum { HEX_BLOCK = 32 };

// Weights make this the longest loop of the parser. It has a fixed length and no branches, so that
// it vectorises. Returns whether all were hex digits.
static bool decode_hex_block(const char *restrict digits, char *restrict bytes) {
  uint8_t nibbles[2 * HEX_BLOCK], faults = 0;
  for (int i = 0; i < 2 * HEX_BLOCK; i++) {
    uint8_t c = (uint8_t)digits[i];
    faults |= ((uint8_t)(c - '0') >= 10) & ((uint8_t)((c | 0x20) - 'a') >= 6);
    nibbles[i] = (uint8_t)((c & 15) + (c > '9' ? 9 : 0));
  }
  for (size_t i = 0; i < HEX_BLOCK; i++)
    bytes[i] = (char)(nibbles[2 * i] << 4 | nibbles[2 * i + 1]);
  return !faults;
}

static Bytes parse_hex_string(MlirParser *p) {
  MlirCursor start = p->cursor;
  Bytes hex = lex_raw_string(p);
  bool is_valid = hex.size >= 2 && hex.size % 2 == 0 && !memcmp(hex.at, "0x", 2);
  size_t size = is_valid ? hex.size / 2 - 1 : 0, done = 0;
  char *bytes = NEW(p->arena, char, size + HEX_BLOCK);
  for (; done + HEX_BLOCK <= size; done += HEX_BLOCK)
    is_valid &= decode_hex_block(hex.at + 2 + 2 * done, bytes + done);
  char last[2 * HEX_BLOCK];
  memset(last, '0', sizeof last);
  if (done < size) memcpy(last, hex.at + 2 + 2 * done, 2 * (size - done));
  if (is_valid && decode_hex_block(last, bytes + done)) return (Bytes){bytes, size};
  p->cursor = start;
  lex_fail(p, "\"0x\" and pairs of hex digits");
}

static MlirAttr *parse_elements_type(MlirParser *p) {
  lex_expect(p, ":");
  MlirCursor start = p->cursor;
  const MlirType *type = parse_mlir_type(p);
  bool is_array = type->kind == MLIR_TENSOR_TYPE && type->shape.dtype != DTYPE_TOKEN;
  if (is_array || type->kind == MLIR_OTHER_TYPE)
    return mlir_attr(p->arena, (MlirAttr){MLIR_ELEMENTS, .type = type, .data = {0}});
  p->cursor = start;
  lex_fail(p, "a tensor type");
}

static void parse_contents(MlirParser *p, MlirAttr *elements) {
  Shape shape = elements->type->shape;
  if (lex_peek(p) == '"') {
    Source source = lex_source(p);
    mlir_set_raw_data(p->arena, source, elements, parse_hex_string(p));
    return;
  }
  Text data = {.arena = p->arena};
  elements->is_splat = lex_peek(p) != '[' && lex_peek(p) != '>';
  if (elements->is_splat)
    parse_element(p, shape.dtype, &data);
  else if (shape_elements(shape))
    parse_rows(p, shape, 0, &data);
  else
    while (lex_accept(p, "[") || lex_accept(p, "]") || lex_accept(p, ",")) continue;
  elements->data = (Bytes){text_string(&data), data.size};
}

// The type comes last but is needed first, so the contents are passed over and then read.
const MlirAttr *parse_dense_elements(MlirParser *p) {
  lex_expect(p, "<");
  MlirCursor contents = p->cursor;
  for (char c = lex_peek(p); c != '>'; c = lex_peek(p)) {
    if (!c || c == ':') lex_fail(p, "'>'");
    if (c == '"')
      lex_raw_string(p);
    else
      p->cursor.at++;
  }
  lex_expect(p, ">");
  MlirAttr *elements = parse_elements_type(p);
  if (elements->type->refusal) return elements;
  MlirCursor end = p->cursor;
  p->cursor = contents;
  parse_contents(p, elements);
  lex_expect(p, ">");
  p->cursor = end;
  return elements;
}

const MlirAttr *parse_dense_array(MlirParser *p) {
  lex_expect(p, "<");
  Dtype dtype = parse_element_type(p);
  Text data = {.arena = p->arena};
  if (lex_peek(p) != '>') lex_expect(p, ":");
  int64_t count = 0;
  for (; lex_more(p, count > 0, ">"); count++) parse_element(p, dtype, &data);
  const MlirType *type = mlir_tensor_type(p->arena, ints_filled(p->arena, 1, count),
                                          mlir_scalar_type(p->arena, dtype));
  return mlir_attr(p->arena, (MlirAttr){MLIR_DENSE_ARRAY, .type = type,
                                        .data = {text_string(&data), data.size}});
}

// The attributes whose data is to come at the end of the file, under one name.
typedef LIST(MlirAttr *) Waiting;

static Waiting *waiting_for(MlirParser *p, const char *name) {
  void **slot = table_slot(p->arena, &p->resources, name, strlen(name));
  if (!*slot) *slot = NEW(p->arena, Waiting, 1);
  return *slot;
}

const MlirAttr *parse_dense_resource(MlirParser *p) {
  lex_expect(p, "<");
  const char *name = lex_key(p, "the name of a resource");
  lex_expect(p, ">");
  MlirAttr *elements = parse_elements_type(p);
  elements->text = (Bytes){name, strlen(name)};
  Waiting *waiting = waiting_for(p, name);
  PUSH(p->arena, waiting, elements);
  return elements;
}

static void parse_resource(MlirParser *p, const char *name) {
  enum { ALIGNMENT_BYTES = 4 }; // A blob starts with the alignment that it asks for.
  const Waiting *waiting = waiting_for(p, name);
  if (!waiting->count) {
    parse_mlir_attr(p);
    return;
  }
  Source source = lex_source(p);
  Bytes blob = parse_hex_string(p);
  size_t header = (size_t)min64((int64_t)blob.size, ALIGNMENT_BYTES);
  EACH (elements, *waiting)
    mlir_set_raw_data(p->arena, source, *elements, (Bytes){blob.at + header, blob.size - header});
}

static void parse_metadata_entries(MlirParser *p, const char *close) {
  lex_descend(p);
  for (int i = 0; lex_more(p, i, close); i++) {
    const char *name = lex_key(p, "a name");
    lex_expect(p, ":");
    if (lex_accept(p, "{"))
      parse_metadata_entries(p, "}");
    else
      parse_resource(p, name);
  }
  lex_ascend(p);
}

void parse_file_metadata(MlirParser *p) { parse_metadata_entries(p, "#-}"); }
