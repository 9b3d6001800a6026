// MLIR in memory: just enough structure to stand between the two front ends (text and bytecode)
// and the importer. Everything lives in an arena, and every function here may fail (base/arena.h).
//
// Both front ends speak StableHLO: a vhlo op arrives under the name that it has there.
#pragma once

#include "graph/graph.h"

// Bounds the recursion over regions, types and attributes.
enum { MLIR_MOST_DEPTH = 2 * MOST_DEPTH };

typedef struct MlirType MlirType;
typedef struct MlirAttr MlirAttr;
typedef struct MlirOp MlirOp;
typedef LIST(const MlirType *) MlirTypes;
typedef LIST(const MlirAttr *) MlirAttrs;

typedef enum {
  MLIR_SCALAR_TYPE,
  MLIR_TENSOR_TYPE, // Or a token.
  MLIR_TUPLE_TYPE,  // Or a future.
  MLIR_FUNCTION_TYPE,
  MLIR_OTHER_TYPE,
} MlirTypeKind;

struct MlirType {
  MlirTypeKind kind;
  Shape shape;         // Of a scalar or a tensor.
  MlirTypes members;   // Of a tuple; a function's inputs.
  MlirTypes results;   // Of a function.
  Shapes leaves;       // The arrays that make up a value of this type.
  const char *refusal; // Why no value may have this type, or NULL.
};

extern const char MLIR_QUANTIZED[], MLIR_SYMBOLIC[];

const MlirType *mlir_scalar_type(Arena *arena, Dtype dtype);
// A negative dimension is a symbolic one.
const MlirType *mlir_tensor_type(Arena *arena, Ints dims, const MlirType *element);
const MlirType *mlir_tuple_type(Arena *arena, MlirTypes members);
const MlirType *mlir_function_type(Arena *arena, MlirTypes inputs, MlirTypes results);
const MlirType *mlir_refused_type(Arena *arena, const char *refusal);
// A refused type with the general reason.
const MlirType *mlir_unknown_type(Arena *arena, const char *spelling);
bool mlir_types_agree(const MlirType *a, const MlirType *b);

typedef struct {
  const char *name;
  const MlirAttr *value;
} MlirField;

typedef LIST(MlirField) MlirFields;

typedef enum {
  MLIR_UNIT,
  MLIR_INTEGER,     // `integer` and `dtype`. A boolean is a pred.
  MLIR_FLOAT,       // `real` and `dtype`.
  MLIR_STRING,      // `text`.
  MLIR_SYMBOL,      // `text`, without the @.
  MLIR_WORD,        // `text`: a case of an enumeration.
  MLIR_TYPE,        // `type`.
  MLIR_ARRAY,       // `items`.
  MLIR_DICTIONARY,  // `fields`.
  MLIR_STRUCT,      // `fields` of a dialect's attribute, which `text` names.
  MLIR_ELEMENTS,    // dense<...>: `type`, `data` and `is_splat`.
  MLIR_DENSE_ARRAY, // array<...>: `type` and `data`.
  MLIR_LOCATION,    // `source`, and a name in `text`.
  MLIR_OPAQUE,      // Something that we do not look into, which `text` names.
} MlirKind;

struct MlirAttr {
  MlirKind kind;
  Dtype dtype;
  bool is_splat; // Whether `data` holds one element that stands for all.
  Bytes text;    // A zero byte follows.
  const MlirType *type;
  union {
    int64_t integer;
    double real;
    MlirAttrs items;
    MlirFields fields;
    Bytes data; // As graph/dtype.h lays elements out, but unaligned. NULL if they were elided.
    Source source;
  };
};

MlirAttr *mlir_attr(Arena *arena, MlirAttr attr);
const MlirAttr *mlir_integer(Arena *arena, int64_t value);
const MlirAttr *mlir_boolean(Arena *arena, bool value);
// An integer or a float of that type, from its bits.
const MlirAttr *mlir_number(Arena *arena, Dtype dtype, uint64_t bits);
// A string, symbol, word or opaque attribute, with a copy of `text`.
MlirAttr *mlir_textual(Arena *arena, MlirKind kind, Bytes text);
const MlirAttr *mlir_array(Arena *arena, MlirAttrs items);
const MlirAttr *mlir_int_array(Arena *arena, Ints ints);
const MlirAttr *mlir_struct(Arena *arena, const char *name, MlirFields fields);
// Adds a field, unless `value` is NULL.
void mlir_put(Arena *arena, MlirFields *fields, const char *name, const MlirAttr *value);
// Gives `elements`, whose type is set, the contents of one of MLIR's raw buffers. It may keep a
// pointer into `raw`.
void mlir_set_raw_data(Arena *arena, Source source, MlirAttr *elements, Bytes raw);

// These three give NULL for what is absent. `attr` may be NULL, or of any kind.
const MlirAttr *mlir_find(MlirFields fields, const char *name);
const MlirAttr *mlir_field(const MlirAttr *attr, const char *name);
const MlirAttr *mlir_item(const MlirAttr *attr, int index);
// The integers in an array, an array of arrays or dense elements. False if it holds anything else.
bool mlir_to_ints(Arena *arena, const MlirAttr *attr, Ints *ints);

// Reads one attribute from text, such as the CONFIG of a custom call. For example:
//   const MlirAttr *k = mlir_field(mlir_parse_attr(arena, config), "top_k");
const MlirAttr *mlir_parse_attr(Arena *arena, Bytes text);
// Text that mlir_parse_attr reads back.
Bytes mlir_attr_text(Arena *arena, const MlirAttr *attr);
const char *mlir_type_text(Arena *arena, const MlirType *type);

typedef struct {
  const MlirType *type;
  const MlirAttr *location; // Of a block's argument, or NULL.
  // The importer's: what the value became, and in which function.
  Nodes nodes;
  const Function *owner;
} MlirValue;

typedef LIST(MlirValue *) MlirValues;
typedef LIST(MlirOp *) MlirOps;

// StableHLO's regions have one block.
typedef struct {
  MlirValues arguments;
  MlirOps ops;
} MlirRegion;

struct MlirOp {
  const char *name;
  MlirValues operands, results;
  MlirFields attrs; // Properties too.
  LIST(MlirRegion) regions;
  Source source;
};

MlirValue *mlir_value(Arena *arena, const MlirType *type);

// The front ends give the ops at the top of a file, which may point into it.
MlirOps mlir_parse_text(Arena *arena, Bytes text, const char *file);
bool mlir_is_bytecode(Bytes program);
MlirOps mlir_read_bytecode(Arena *arena, Bytes bytecode, const char *file);

// Fails unless the importer knows the op.
void mlir_require_known_op(Arena *arena, const MlirOp *op);
// `entry` is the function to run, or NULL for the program's own choice. Uses up the ops.
Module mlir_import(Arena *arena, MlirOps ops, const char *file, const char *entry);
