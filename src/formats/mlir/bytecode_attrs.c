// The attributes of the builtin, vhlo and sdy dialects. Each starts with a code that says which it
// is, and comes out as the text front end would give it.
#include "formats/mlir/bytecode.h"

#include <string.h>

typedef const MlirAttr *Reader(BytecodeStream *s);

static const MlirAttr *make(const BytecodeStream *s, MlirAttr attr) {
  return mlir_attr(s->file->arena, attr);
}

static const MlirAttr *opaque(const BytecodeStream *s) {
  return make(s, (MlirAttr){MLIR_OPAQUE, .text = {"unknown", strlen("unknown")}});
}

const MlirAttr *bc_attr_of_kind(BytecodeStream *s, MlirKind kind, const char *expected) {
  const MlirAttr *attr = bc_attr(s);
  if (attr->kind != kind) bc_fail(s, expected);
  return attr;
}

static Bytes string_attr(BytecodeStream *s) {
  return bc_attr_of_kind(s, MLIR_STRING, "a string")->text;
}

Ints bc_signed_list(BytecodeStream *s) {
  int count = bc_count(s);
  Ints ints = LIST_NEW(s->file->arena, Ints, count);
  EACH (item, ints) *item = bc_signed(s);
  return ints;
}

static const MlirAttr *read_array(BytecodeStream *s) {
  int count = bc_count(s);
  MlirAttrs items = LIST_NEW(s->file->arena, MlirAttrs, count);
  EACH (item, items) *item = bc_attr(s);
  return mlir_array(s->file->arena, items);
}

static const MlirAttr *read_dictionary(BytecodeStream *s) {
  int count = bc_count(s);
  MlirFields fields = LIST_NEW(s->file->arena, MlirFields, count);
  EACH (field, fields) {
    field->name = string_attr(s).at;
    field->value = bc_attr(s);
  }
  return make(s, (MlirAttr){MLIR_DICTIONARY, .fields = fields});
}

static const MlirAttr *read_string(BytecodeStream *s) {
  return mlir_textual(s->file->arena, MLIR_STRING, bc_string(s));
}

static const MlirAttr *read_symbol(BytecodeStream *s) {
  return make(s, (MlirAttr){MLIR_SYMBOL, .text = string_attr(s)});
}

static const MlirAttr *read_type(BytecodeStream *s) {
  return make(s, (MlirAttr){MLIR_TYPE, .type = bc_type(s)});
}

static const MlirAttr *read_unit(BytecodeStream *s) { return make(s, (MlirAttr){MLIR_UNIT}); }

static bool is_real_scalar(const MlirType *type) {
  return type->kind == MLIR_SCALAR_TYPE && !dtype_is_complex(type->shape.dtype);
}

static const MlirAttr *read_number(BytecodeStream *s) {
  const MlirType *type = bc_type(s);
  if (!is_real_scalar(type)) return opaque(s);
  Dtype dtype = type->shape.dtype;
  return mlir_number(s->file->arena, dtype,
                     dtype_bits(dtype) <= 8 ? bc_byte(s) : (uint64_t)bc_signed(s));
}

static const MlirAttr *read_unsigned(BytecodeStream *s) {
  return mlir_integer(s->file->arena, (int64_t)bc_varint(s));
}

static const MlirAttr *read_optional_unsigned(BytecodeStream *s) {
  bool is_present;
  int64_t value = (int64_t)bc_flagged(s, &is_present);
  return is_present ? mlir_integer(s->file->arena, value) : NULL;
}

static const MlirAttr *read_flag_and_attr(BytecodeStream *s) {
  return bc_varint(s) ? bc_attr(s) : NULL;
}

static const MlirAttr *read_signed(BytecodeStream *s) {
  return mlir_integer(s->file->arena, bc_signed(s));
}

static const MlirAttr *read_signed_list(BytecodeStream *s) {
  return mlir_int_array(s->file->arena, bc_signed_list(s));
}

static const MlirAttr *read_boolean(BytecodeStream *s) {
  return mlir_boolean(s->file->arena, bc_varint(s));
}

static const MlirAttr *read_boolean_byte(BytecodeStream *s) {
  return mlir_boolean(s->file->arena, bc_byte(s));
}

static MlirAttr *new_elements(BytecodeStream *s) {
  const MlirType *type = bc_type(s);
  bool is_array = type->kind == MLIR_TENSOR_TYPE && type->shape.dtype != DTYPE_TOKEN;
  if (!is_array && type->kind != MLIR_OTHER_TYPE) bc_fail(s, "a tensor type");
  return mlir_attr(s->file->arena, (MlirAttr){MLIR_ELEMENTS, .type = type, .data = {0}});
}

static const MlirAttr *read_elements(BytecodeStream *s) {
  MlirAttr *elements = new_elements(s);
  mlir_set_raw_data(s->file->arena, (Source){s->file->file}, elements, bc_blob(s));
  return elements;
}

// Portable artifacts keep no data in resources.
static const MlirAttr *read_resource(BytecodeStream *s) { return new_elements(s); }

static const MlirAttr *read_dense_array(BytecodeStream *s) {
  Arena *arena = s->file->arena;
  const MlirType *element = bc_type(s);
  if (!is_real_scalar(element)) return opaque(s);
  int count = bc_count(s);
  const MlirType *type = mlir_tensor_type(arena, ints_filled(arena, 1, count), element);
  Bytes data = bc_blob(s);
  if ((int64_t)data.size != shape_bytes(type->shape)) bc_fail(s, "the elements of an array");
  return make(s, (MlirAttr){MLIR_DENSE_ARRAY, .type = type, .data = data});
}

static const MlirAttr *read_unknown_location(BytecodeStream *s) {
  return make(s, (MlirAttr){MLIR_LOCATION, .source = {0}});
}

// A call site starts with the innermost frame, which is all that we keep.
static const MlirAttr *read_inner_location(BytecodeStream *s) {
  return bc_attr_of_kind(s, MLIR_LOCATION, "a location");
}

static const MlirAttr *read_named_location(BytecodeStream *s) {
  Bytes name = string_attr(s);
  return make(s, (MlirAttr){MLIR_LOCATION, .text = name, .source = read_inner_location(s)->source});
}

static const MlirAttr *read_fused_location(BytecodeStream *s) {
  for (int count = bc_count(s); count; count--) {
    const MlirAttr *part = read_inner_location(s);
    if (part->source.file) return part;
  }
  return read_unknown_location(s);
}

static const MlirAttr *read_position(BytecodeStream *s, const char *file, int number_count) {
  Source source = {file};
  if (number_count > 0) source.line = (int)(bc_varint(s) & INT32_MAX);
  if (number_count > 1) source.column = (int)(bc_varint(s) & INT32_MAX);
  return make(s, (MlirAttr){MLIR_LOCATION, .source = source});
}

static const MlirAttr *read_file_location(BytecodeStream *s) {
  return read_position(s, string_attr(s).at, 2);
}

static const MlirAttr *read_file_range(BytecodeStream *s) {
  const char *file = string_attr(s).at;
  return read_position(s, file, bc_count(s));
}

enum { MOST_FIELDS = 5, MOST_WORDS = 6, ATTR_CODE_COUNT = 26 };

// An attribute has a reader of its own, or is a struct, or is an enumeration.
typedef struct {
  Reader *read;
  const char *name;
  struct {
    const char *name;
    Reader *read;
  } fields[MOST_FIELDS];
  const char *words[MOST_WORDS];
} AttrCode;

#define SHARDING_FIELDS                                                                            \
  {"mesh_or_ref", bc_attr}, {"dim_shardings", read_array}, { "replicated_axes", read_array }

// clang-format off
static const AttrCode BUILTIN_CODES[ATTR_CODE_COUNT] = {
    [0] = {read_array}, [1] = {read_dictionary}, [2] = {read_string}, [3] = {read_string},
    [4] = {read_symbol}, [6] = {read_type}, [7] = {read_unit}, [8] = {read_number}, [9] = {read_number},
    [10] = {read_inner_location}, [11] = {read_file_location}, [12] = {read_fused_location},
    [13] = {read_fused_location}, [14] = {read_named_location}, [15] = {read_unknown_location},
    [16] = {read_resource}, [17] = {read_dense_array}, [18] = {read_elements}, [22] = {read_file_range},
};

static const AttrCode VHLO_CODES[ATTR_CODE_COUNT] = {
    [1] = {read_array}, [2] = {read_boolean}, [5] = {read_unsigned}, [6] = {read_dictionary},
    [8] = {read_number}, [9] = {read_number}, [14] = {read_string}, [15] = {read_elements}, [17] = {read_type},
    [3] = {.words = {"EQ", "NE", "GE", "GT", "LE", "LT"}},
    [4] = {.words = {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}},
    [7] = {.words = {"FFT", "IFFT", "RFFT", "IRFFT"}},
    [11] = {.words = {"DEFAULT", "HIGH", "HIGHEST"}},
    [12] = {.words = {"DEFAULT", "THREE_FRY", "PHILOX"}},
    [13] = {.words = {NULL, "UNIFORM", "NORMAL"}},
    [16] = {.words = {NULL, "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}},
    [10] = {.name = "stablehlo.output_operand_alias",
            {{"output_tuple_indices", read_signed_list}, {"operand_index", read_signed},
             {"operand_tuple_indices", read_signed_list}}},
    [21] = {.name = "stablehlo.sub_axis_info", {{"pre_size", read_signed}, {"size", read_signed}}},
    [22] = {.name = "stablehlo.axis_ref", {{"name", bc_attr}, {"sub_axis_info", read_flag_and_attr}}},
    [23] = {.name = "stablehlo.replica_group_mesh_axes", {{"mesh", bc_attr}, {"axes", bc_attr}}},
    [24] = {.name = "stablehlo.mesh_axis", {{"name", bc_attr}, {"size", read_signed}}},
    [25] = {.name = "stablehlo.mesh", {{"axes", bc_attr}, {"device_ids", bc_optional_attr}}},
};

static const AttrCode SDY_CODES[ATTR_CODE_COUNT] = {
    [0] = {read_array}, [7] = {read_array}, [11] = {read_array}, [12] = {read_array}, [16] = {read_array},
    [1] = {.name = "sdy.mesh_axis", {{"name", read_string}, {"size", read_signed}}},
    [2] = {.name = "sdy.mesh", {{"axes", read_array}, {"device_ids", read_signed_list}}},
    [3] = {.name = "sdy.sub_axis_info", {{"pre_size", read_signed}, {"size", read_signed}}},
    [4] = {.name = "sdy.axis_ref", {{"name", read_string}, {"sub_axis_info", bc_optional_attr}}},
    [5] = {.name = "sdy.dimension_sharding",
           {{"axes", read_array}, {"is_closed", read_boolean_byte}, {"priority", read_optional_unsigned}}},
    [6] = {.name = "sdy.sharding", {SHARDING_FIELDS}},
    [15] = {.name = "sdy.sharding", {SHARDING_FIELDS, {"unreduced_axes", read_array}}},
    [17] = {.name = "sdy.sharding",
            {SHARDING_FIELDS, {"unreduced_axes", read_array}, {"reduction_op", read_signed}}},
};
// clang-format on

static const MlirAttr *read_struct(BytecodeStream *s, const AttrCode *code) {
  MlirFields fields = {0};
  for (int i = 0; i < MOST_FIELDS && code->fields[i].name; i++)
    mlir_put(s->file->arena, &fields, code->fields[i].name, code->fields[i].read(s));
  return mlir_struct(s->file->arena, code->name, fields);
}

static const MlirAttr *read_word(BytecodeStream *s, const AttrCode *code) {
  uint64_t index = bc_varint(s);
  const char *word = index < MOST_WORDS ? code->words[index] : NULL;
  return word ? make(s, (MlirAttr){MLIR_WORD, .text = {word, strlen(word)}}) : opaque(s);
}

const MlirAttr *bc_parse_entry(const BytecodeStream *s, const BytecodeEntry *entry) {
  Bytes text = entry->encoding;
  if (!text.size || text.at[text.size - 1]) bc_fail(s, "text that ends in a zero byte");
  return mlir_parse_attr(s->file->arena, (Bytes){text.at, text.size - 1});
}

// What we do not know is opaque: it is an error only if some op depends on it.
static const MlirAttr *decode(const BytecodeStream *user, const BytecodeEntry *entry) {
  static const AttrCode *const codes[] = {BUILTIN_CODES, VHLO_CODES, SDY_CODES};
  if (entry->is_text) return bc_parse_entry(user, entry);
  if ((int)entry->dialect >= COUNT_OF(codes)) return opaque(user);
  BytecodeStream s = bc_stream(user->file, entry->encoding);
  uint64_t number = bc_varint(&s);
  if (number >= ATTR_CODE_COUNT) return opaque(user);
  const AttrCode *code = &codes[entry->dialect][number];
  if (code->read) return code->read(&s);
  if (code->name) return read_struct(&s, code);
  return code->words[1] ? read_word(&s, code) : opaque(user);
}

static const MlirAttr *attr_at(const BytecodeStream *s, uint64_t index) {
  BytecodeEntry *entry = &s->file->attrs.at[bc_check_index(s, index, s->file->attrs.count)];
  if (!entry->decoded) {
    bc_descend(s);
    entry->decoded = decode(s, entry);
    bc_ascend(s);
  }
  return entry->decoded;
}

const MlirAttr *bc_attr(BytecodeStream *s) { return attr_at(s, bc_varint(s)); }

const MlirAttr *bc_optional_attr(BytecodeStream *s) {
  bool is_present;
  uint64_t index = bc_flagged(s, &is_present);
  return is_present ? attr_at(s, index) : NULL;
}
