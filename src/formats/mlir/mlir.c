// Making and reading types and attributes.
#include "formats/mlir/mlir.h"

#include <string.h>

// Bounds on what a few bytes of input may expand to. Real programs stay far below both.
enum { MOST_LEAVES = 1 << 16, MOST_INTS = 1 << 22 };

const char MLIR_QUANTIZED[] =
    "quantized types (!quant) are not supported: use integer tensors and explicit scales";
const char MLIR_SYMBOLIC[] =
    "symbolic shapes are not supported: export the program with every dimension known";

static MlirType *new_type(Arena *arena, MlirType type) {
  return arena_copy(arena, &type, sizeof type);
}

static const MlirType *array_type(Arena *arena, MlirTypeKind kind, Shape shape) {
  MlirType *type = new_type(arena, (MlirType){kind, shape});
  type->leaves = (Shapes){&type->shape, 1};
  return type;
}

const MlirType *mlir_scalar_type(Arena *arena, Dtype dtype) {
  if (dtype == DTYPE_TOKEN) return array_type(arena, MLIR_TENSOR_TYPE, (Shape){dtype});
  return new_type(arena, (MlirType){MLIR_SCALAR_TYPE,
                                    {dtype},
                                    .refusal = "expected a tensor type, found an element type"});
}

const MlirType *mlir_tensor_type(Arena *arena, Ints dims, const MlirType *element) {
  if (element->kind == MLIR_OTHER_TYPE) return element;
  if (element->kind != MLIR_SCALAR_TYPE)
    return mlir_refused_type(arena, "the elements of a tensor must be numbers");
  if (dims.count > MOST_RANK) return mlir_refused_type(arena, "a tensor has too many dimensions");
  int64_t bytes = dtype_bytes(element->shape.dtype);
  EACH (dim, dims) {
    if (*dim < 0) return mlir_refused_type(arena, MLIR_SYMBOLIC);
    if (__builtin_mul_overflow(bytes, max64(*dim, 1), &bytes))
      return mlir_refused_type(arena, "a tensor is too large: its size overflows 64 bits");
  }
  return array_type(arena, MLIR_TENSOR_TYPE, (Shape){element->shape.dtype, dims});
}

const MlirType *mlir_tuple_type(Arena *arena, MlirTypes members) {
  MlirType *tuple = new_type(arena, (MlirType){MLIR_TUPLE_TYPE, .members = members});
  EACH (member, members) {
    if ((*member)->refusal) return mlir_refused_type(arena, (*member)->refusal);
    if (tuple->leaves.count + (*member)->leaves.count > MOST_LEAVES)
      return mlir_refused_type(arena, "a tuple has too many elements");
    EACH (leaf, (*member)->leaves) PUSH(arena, &tuple->leaves, *leaf);
  }
  return tuple;
}

const MlirType *mlir_function_type(Arena *arena, MlirTypes inputs, MlirTypes results) {
  return new_type(arena, (MlirType){MLIR_FUNCTION_TYPE, .members = inputs, .results = results,
                                    .refusal = "expected a tensor type, found a function type"});
}

const MlirType *mlir_refused_type(Arena *arena, const char *refusal) {
  return new_type(arena, (MlirType){MLIR_OTHER_TYPE, .refusal = refusal});
}

const MlirType *mlir_unknown_type(Arena *arena, const char *spelling) {
  return mlir_refused_type(arena, arena_format(arena, "the type %s is not supported", spelling));
}

bool mlir_types_agree(const MlirType *a, const MlirType *b) {
  if (a->refusal || b->refusal) return true; // The importer has the better message.
  if (a->kind != b->kind || a->leaves.count != b->leaves.count) return false;
  for (int i = 0; i < a->leaves.count; i++)
    if (!shape_equal(a->leaves.at[i], b->leaves.at[i])) return false;
  return true;
}

MlirValue *mlir_value(Arena *arena, const MlirType *type) {
  return arena_copy(arena, &(MlirValue){type}, sizeof(MlirValue));
}

MlirAttr *mlir_attr(Arena *arena, MlirAttr attr) {
  if (!attr.text.at) attr.text.at = "";
  return arena_copy(arena, &attr, sizeof attr);
}

const MlirAttr *mlir_integer(Arena *arena, int64_t value) {
  return mlir_attr(arena, (MlirAttr){MLIR_INTEGER, DTYPE_S64, .integer = value});
}

const MlirAttr *mlir_boolean(Arena *arena, bool value) {
  return mlir_attr(arena, (MlirAttr){MLIR_INTEGER, DTYPE_PRED, .integer = value});
}

const MlirAttr *mlir_number(Arena *arena, Dtype dtype, uint64_t bits) {
  if (dtype_is_float(dtype))
    return mlir_attr(arena, (MlirAttr){MLIR_FLOAT, dtype, .real = element_to_double(dtype, &bits)});
  return mlir_attr(arena, (MlirAttr){MLIR_INTEGER, dtype, .integer = element_to_int(dtype, &bits)});
}

MlirAttr *mlir_textual(Arena *arena, MlirKind kind, Bytes text) {
  text.at = arena_string(arena, text.at, text.size);
  return mlir_attr(arena, (MlirAttr){kind, .text = text});
}

const MlirAttr *mlir_array(Arena *arena, MlirAttrs items) {
  return mlir_attr(arena, (MlirAttr){MLIR_ARRAY, .items = items});
}

const MlirAttr *mlir_int_array(Arena *arena, Ints ints) {
  MlirAttrs items = LIST_NEW(arena, MlirAttrs, ints.count);
  for (int i = 0; i < ints.count; i++) items.at[i] = mlir_integer(arena, ints.at[i]);
  return mlir_array(arena, items);
}

const MlirAttr *mlir_struct(Arena *arena, const char *name, MlirFields fields) {
  return mlir_attr(arena, (MlirAttr){MLIR_STRUCT, .text = {name, strlen(name)}, .fields = fields});
}

void mlir_put(Arena *arena, MlirFields *fields, const char *name, const MlirAttr *value) {
  if (value) PUSH(arena, fields, (MlirField){name, value});
}

static Bytes unpack_bits(Arena *arena, Bytes raw, size_t count) {
  char *bytes = NEW(arena, char, count);
  for (size_t i = 0; i < count; i++) bytes[i] = (char)((uint8_t)raw.at[i / 8] >> i % 8 & 1);
  return (Bytes){bytes, count};
}

static Bytes clear_spare_bits(Arena *arena, Bytes raw, int bits) {
  char *bytes = NEW(arena, char, raw.size);
  for (size_t i = 0; i < raw.size; i++)
    bytes[i] = (char)(bits == 1 ? raw.at[i] != 0 : raw.at[i] & ((1 << bits) - 1));
  return (Bytes){bytes, raw.size};
}

void mlir_set_raw_data(Arena *arena, Source source, MlirAttr *elements, Bytes raw) {
  if (elements->type->refusal) return;
  Shape shape = elements->type->shape;
  size_t count = (size_t)shape_elements(shape), size = (size_t)shape_bytes(shape);
  // Booleans come eight to a byte or one to a byte. A packed splat is a byte of ones or zeros,
  // which unpacks to the right thing if that is all the bytes there would be anyway.
  if (shape.dtype == DTYPE_PRED && count > 1 && raw.size == (count + 7) / 8) {
    elements->is_splat = raw.size == 1 && (raw.at[0] == 0 || (uint8_t)raw.at[0] == 0xff);
    elements->data = unpack_bits(arena, raw, elements->is_splat ? 1 : count);
    return;
  }
  elements->is_splat = raw.size == (size_t)dtype_bytes(shape.dtype);
  if (!elements->is_splat && raw.size != size)
    fail_at(arena, source, SY_INVALID_ARGUMENT, "expected %zu bytes of data for %s, found %zu",
            size, mlir_type_text(arena, elements->type), raw.size);
  int bits = dtype_bits(shape.dtype);
  elements->data = bits < 8 ? clear_spare_bits(arena, raw, bits) : raw;
}

const MlirAttr *mlir_find(MlirFields fields, const char *name) {
  EACH (field, fields)
    if (!strcmp(field->name, name)) return field->value;
  return NULL;
}

const MlirAttr *mlir_item(const MlirAttr *attr, int index) {
  bool has_item = attr && attr->kind == MLIR_ARRAY && index < attr->items.count;
  return has_item ? attr->items.at[index] : NULL;
}

const MlirAttr *mlir_field(const MlirAttr *attr, const char *name) {
  bool has_fields = attr && (attr->kind == MLIR_DICTIONARY || attr->kind == MLIR_STRUCT);
  return has_fields ? mlir_find(attr->fields, name) : NULL;
}

static bool elements_to_ints(Arena *arena, const MlirAttr *attr, Ints *ints) {
  Shape shape = attr->type->shape;
  if (!attr->data.at || shape_elements(shape) > MOST_INTS) return false;
  if (!dtype_is_integer(shape.dtype) && shape.dtype != DTYPE_PRED) return false;
  size_t size = (size_t)dtype_bytes(shape.dtype);
  *ints = LIST_NEW(arena, Ints, (int)shape_elements(shape));
  for (int i = 0; i < ints->count; i++) {
    int64_t aligned = 0;
    memcpy(&aligned, attr->data.at + (attr->is_splat ? 0 : i * size), size);
    ints->at[i] = element_to_int(shape.dtype, &aligned);
  }
  return true;
}

bool mlir_to_ints(Arena *arena, const MlirAttr *attr, Ints *ints) {
  *ints = NO_INTS;
  if (attr->kind == MLIR_ELEMENTS || attr->kind == MLIR_DENSE_ARRAY)
    return elements_to_ints(arena, attr, ints);
  if (attr->kind != MLIR_ARRAY) return false;
  EACH (item, attr->items) {
    MlirAttrs row = (*item)->kind == MLIR_ARRAY ? (*item)->items : (MlirAttrs){item, 1};
    EACH (number, row) {
      if ((*number)->kind != MLIR_INTEGER || ints->count == MOST_INTS) return false;
      PUSH(arena, ints, (*number)->integer);
    }
  }
  return true;
}
