// Types and attributes as MLIR text.
#include "formats/mlir/lexer.h"

#include <inttypes.h>
#include <string.h>

// Bytecode shares attributes, so their text can be exponentially longer than the file.
enum { MOST_TEXT_BYTES = 1 << 26 };

static const char HEX_DIGITS[] = "0123456789ABCDEF";

static void put(Text *out, const char *string) { text_append(out, string, strlen(string)); }

static void put_hex(Text *out, uint8_t byte) {
  text_append(out, (char[]){HEX_DIGITS[byte >> 4], HEX_DIGITS[byte & 15]}, 2);
}

static void check_room(const Text *out, int depth) {
  if (depth > MLIR_MOST_DEPTH || out->size > MOST_TEXT_BYTES)
    fail(out->arena, SY_INVALID_ARGUMENT,
         "an attribute takes more than %d bytes as text, or nests more than %d deep",
         MOST_TEXT_BYTES, MLIR_MOST_DEPTH);
}

static void print_type(Text *out, const MlirType *type, int depth);

static void print_types(Text *out, const char *open, MlirTypes types, const char *close,
                        int depth) {
  put(out, open);
  for (int i = 0; i < types.count; i++) {
    put(out, i ? ", " : "");
    print_type(out, types.at[i], depth + 1);
  }
  put(out, close);
}

static void print_type(Text *out, const MlirType *type, int depth) {
  check_room(out, depth);
  const char *element = dtype_table[type->shape.dtype].mlir_name;
  if (type->kind == MLIR_TUPLE_TYPE) {
    print_types(out, "tuple<", type->members, ">", depth);
  } else if (type->kind == MLIR_FUNCTION_TYPE) {
    print_types(out, "(", type->members, ") -> ", depth);
    print_types(out, "(", type->results, ")", depth);
  } else if (type->kind == MLIR_TENSOR_TYPE && type->shape.dtype != DTYPE_TOKEN) {
    put(out, "tensor<");
    EACH (dim, type->shape.dims) text_format(out, "%" PRId64 "x", *dim);
    text_format(out, "%s>", element);
  } else {
    put(out, element);
  }
}

static void print_string(Text *out, Bytes string) {
  put(out, "\"");
  for (size_t i = 0; i < string.size; i++) {
    uint8_t c = (uint8_t)string.at[i];
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
      text_append(out, &c, 1);
    } else {
      put(out, "\\");
      put_hex(out, c);
    }
  }
  put(out, "\"");
}

static void print_name(Text *out, const char *name) {
  bool is_word = starts_mlir_word(name[0]);
  for (const char *c = name; *c; c++) is_word &= continues_mlir_word(*c);
  if (is_word)
    put(out, name);
  else
    print_string(out, (Bytes){name, strlen(name)});
}

// A float is written as its bits, which is exact and knows no locale.
static void print_element(Text *out, Dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, (size_t)min64(dtype_bytes(dtype), sizeof bits));
  if (dtype == DTYPE_PRED)
    put(out, bits ? "true" : "false");
  else if (dtype_kind(dtype) == KIND_SIGNED)
    text_format(out, "%" PRId64, element_to_int(dtype, &bits));
  else
    text_format(out, dtype_is_float(dtype) ? "0x%" PRIX64 : "%" PRIu64, bits);
}

static void print_number(Text *out, const MlirAttr *attr) {
  uint64_t element = 0;
  if (attr->kind == MLIR_FLOAT)
    element_from_double(attr->dtype, attr->real, &element);
  else
    element_from_int(attr->dtype, attr->integer, &element);
  print_element(out, attr->dtype, &element);
  if (attr->dtype != DTYPE_PRED) text_format(out, " : %s", dtype_table[attr->dtype].mlir_name);
}

static void print_dense_array(Text *out, const MlirAttr *attr) {
  Dtype dtype = attr->type->shape.dtype;
  text_format(out, "array<%s", dtype_table[dtype].mlir_name);
  for (size_t at = 0; at < attr->data.size; at += (size_t)dtype_bytes(dtype)) {
    put(out, at ? ", " : ": ");
    print_element(out, dtype, attr->data.at + at);
  }
  put(out, ">");
}

static void print_elements(Text *out, const MlirAttr *attr) {
  if (!attr->data.at) {
    put(out, "dense_resource<__elided__");
  } else if (attr->is_splat && attr->type->shape.dtype == DTYPE_PRED) {
    put(out, attr->data.at[0] ? "dense<true" : "dense<false");
  } else {
    put(out, "dense<\"0x");
    for (size_t i = 0; i < attr->data.size; i++) put_hex(out, (uint8_t)attr->data.at[i]);
    put(out, "\"");
  }
  put(out, "> : ");
  print_type(out, attr->type, 0);
}

static void print_attr(Text *out, const MlirAttr *attr, int depth);

static void print_fields(Text *out, const char *open, MlirFields fields, const char *close,
                         int depth) {
  put(out, open);
  for (int i = 0; i < fields.count; i++) {
    put(out, i ? ", " : "");
    print_name(out, fields.at[i].name);
    put(out, " = ");
    print_attr(out, fields.at[i].value, depth + 1);
  }
  put(out, close);
}

static void print_items(Text *out, MlirAttrs items, int depth) {
  put(out, "[");
  for (int i = 0; i < items.count; i++) {
    put(out, i ? ", " : "");
    print_attr(out, items.at[i], depth + 1);
  }
  put(out, "]");
}

static void print_attr(Text *out, const MlirAttr *attr, int depth) {
  check_room(out, depth);
  switch (attr->kind) {
  case MLIR_UNIT: put(out, "unit"); break;
  case MLIR_INTEGER:
  case MLIR_FLOAT: print_number(out, attr); break;
  case MLIR_STRING: print_string(out, attr->text); break;
  case MLIR_SYMBOL:
    put(out, "@");
    print_name(out, attr->text.at);
    break;
  case MLIR_WORD: put(out, attr->text.at); break;
  case MLIR_TYPE: print_type(out, attr->type, depth); break;
  case MLIR_ARRAY: print_items(out, attr->items, depth); break;
  case MLIR_DICTIONARY: print_fields(out, "{", attr->fields, "}", depth); break;
  case MLIR_STRUCT: print_fields(out, "<", attr->fields, ">", depth); break;
  case MLIR_ELEMENTS: print_elements(out, attr); break;
  case MLIR_DENSE_ARRAY: print_dense_array(out, attr); break;
  case MLIR_LOCATION: put(out, "loc(unknown)"); break;
  case MLIR_OPAQUE: text_format(out, "#%s<>", attr->text.at); break;
  }
}

Bytes mlir_attr_text(Arena *arena, const MlirAttr *attr) {
  Text out = {.arena = arena};
  print_attr(&out, attr, 0);
  return (Bytes){text_string(&out), out.size};
}

const char *mlir_type_text(Arena *arena, const MlirType *type) {
  Text out = {.arena = arena};
  print_type(&out, type, 0);
  return text_string(&out);
}
