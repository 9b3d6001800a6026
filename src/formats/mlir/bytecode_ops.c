// Ops, regions and values in bytecode.
//
// Values are numbered. A region says how many it defines, and takes that many numbers after those
// of the regions around it; one that is isolated from them starts again at zero.
#include "formats/mlir/bytecode.h"

// Which parts an op has.
enum {
  HAS_ATTRS = 1 << 0,
  HAS_RESULTS = 1 << 1,
  HAS_OPERANDS = 1 << 2,
  HAS_SUCCESSORS = 1 << 3,
  HAS_REGIONS = 1 << 4,
  HAS_USE_LISTS = 1 << 5,
  HAS_PROPERTIES = 1 << 6,
};

typedef struct {
  MlirValues *values; // Of all open regions; NULL until they are defined.
  size_t *allowance;  // How many more values a file of this size could define.
  int zero;           // Where in `values` the numbers start.
  int next;           // Where the next value to be defined goes.
} Numbering;

static MlirValue *define(const BytecodeStream *s, Numbering *numbering, const MlirType *type) {
  int index = bc_check_index(s, (uint64_t)numbering->next++, numbering->values->count);
  return numbering->values->at[index] = mlir_value(s->file->arena, type);
}

static MlirValue *read_operand(BytecodeStream *s, const Numbering *numbering) {
  int index = bc_check_index(s, bc_varint(s), numbering->values->count - numbering->zero);
  MlirValue *value = numbering->values->at[numbering->zero + index];
  if (!value) bc_fail(s, "a value that has been defined");
  return value;
}

static MlirValues new_values(BytecodeStream *s) {
  int count = bc_count(s);
  return LIST_NEW(s->file->arena, MlirValues, count);
}

// The order in which MLIR kept each value's uses means nothing to us.
static void skip_use_lists(BytecodeStream *s, int value_count) {
  for (int lists = value_count > 1 ? bc_count(s) : 1; lists; lists--) {
    if (value_count > 1) bc_varint(s);
    bool has_pairs;
    for (int count = bc_check_count(s, bc_flagged(s, &has_pairs)); count; count--) bc_varint(s);
  }
}

static const MlirAttr *read_location(BytecodeStream *s) {
  return bc_attr_of_kind(s, MLIR_LOCATION, "a location");
}

static MlirValues read_arguments(BytecodeStream *s, Numbering *numbering) {
  uint64_t version = s->file->version;
  MlirValues arguments = new_values(s);
  EACH (argument, arguments) {
    bool has_location = true;
    uint64_t type =
        version >= BYTECODE_OPTIONAL_LOCATIONS ? bc_flagged(s, &has_location) : bc_varint(s);
    *argument = define(s, numbering, bc_type_at(s, type));
    if (has_location) (*argument)->location = read_location(s);
  }
  if (version >= BYTECODE_USE_LISTS && bc_byte(s)) skip_use_lists(s, arguments.count);
  return arguments;
}

static void read_properties(BytecodeStream *user, const BytecodeOpName *name, MlirOp *op) {
  Bytecode *file = user->file;
  int index = bc_check_index(user, bc_varint(user), file->properties.count);
  BytecodeStream s = bc_stream(file, file->properties.at[index]);
  if (!name->is_registered) {
    MlirFields fields = bc_attr_of_kind(&s, MLIR_DICTIONARY, "a dictionary")->fields;
    EACH (field, fields) PUSH(file->arena, &op->attrs, *field);
    return;
  }
  if (!name->properties.count)
    fail_at(file->arena, op->source, SY_UNIMPLEMENTED,
            "expected an op of a portable artifact for StableHLO 1.25 or older, found %.*s.%.*s "
            "from %.60s",
            (int)name->dialect.size, name->dialect.at, (int)name->spelling.size, name->spelling.at,
            file->producer);
  EACH (property, name->properties)
    mlir_put(file->arena, &op->attrs, property->name,
             property->is_optional ? bc_optional_attr(&s) : bc_attr(&s));
}

static void read_regions(BytecodeStream *s, Numbering numbering, MlirOp *op);

static _Noreturn void refuse_blocks(const BytecodeStream *s, const MlirOp *op) {
  fail_at(s->file->arena, op->source, SY_UNIMPLEMENTED,
          "%s: expected regions of one block, found branches between blocks", op->name);
}

static MlirOp *read_op(BytecodeStream *s, Numbering *numbering) {
  Bytecode *file = s->file;
  BytecodeOpName *name = &file->op_names.at[bc_check_index(s, bc_varint(s), file->op_names.count)];
  if (!name->name) bc_resolve_op_name(file->arena, name);
  uint8_t parts = bc_byte(s);
  MlirOp *op = NEW(file->arena, MlirOp, 1);
  op->name = name->name;
  op->source = read_location(s)->source;
  if (!op->source.file) op->source = (Source){file->file};
  if (parts & HAS_ATTRS) op->attrs = bc_attr_of_kind(s, MLIR_DICTIONARY, "a dictionary")->fields;
  if (parts & HAS_PROPERTIES) read_properties(s, name, op);
  // vhlo spreads a struct's fields over the op, under their own names but for this one.
  mlir_put(file->arena, &op->attrs, "handle", mlir_find(op->attrs, "channel_id"));
  if (parts & HAS_RESULTS) op->results = new_values(s);
  EACH (result, op->results) *result = define(s, numbering, bc_type(s));
  if (parts & HAS_OPERANDS) op->operands = new_values(s);
  EACH (operand, op->operands) *operand = read_operand(s, numbering);
  if (parts & HAS_SUCCESSORS) refuse_blocks(s, op);
  if (parts & HAS_USE_LISTS) skip_use_lists(s, op->results.count);
  if (parts & HAS_REGIONS) read_regions(s, *numbering, op);
  return op;
}

static MlirRegion read_block(BytecodeStream *s, Numbering numbering) {
  bool has_arguments;
  int count = bc_check_count(s, bc_flagged(s, &has_arguments));
  MlirRegion region = {0};
  if (has_arguments) region.arguments = read_arguments(s, &numbering);
  while (count--) PUSH(s->file->arena, &region.ops, read_op(s, &numbering));
  return region;
}

static MlirRegion read_region(BytecodeStream *s, Numbering numbering, const MlirOp *op) {
  int block_count = bc_count(s);
  if (!block_count) return (MlirRegion){0};
  if (block_count > 1) refuse_blocks(s, op);
  int value_count = bc_count(s), outer_count = numbering.values->count;
  if ((size_t)value_count > *numbering.allowance) bc_fail(s, "fewer values");
  *numbering.allowance -= (size_t)value_count;
  while (value_count--) PUSH(s->file->arena, numbering.values, NULL);
  numbering.next = outer_count;
  MlirRegion region = read_block(s, numbering);
  numbering.values->count = outer_count;
  return region;
}

static void read_regions(BytecodeStream *s, Numbering numbering, MlirOp *op) {
  bool is_isolated;
  int count = bc_check_count(s, bc_flagged(s, &is_isolated)), id;
  BytecodeStream section;
  if (is_isolated) numbering.zero = numbering.values->count;
  if (is_isolated && s->file->version >= BYTECODE_REGION_SECTIONS) {
    section = bc_section(s, &id);
    s = &section;
  }
  bc_descend(s);
  while (count--) PUSH(s->file->arena, &op->regions, read_region(s, numbering, op));
  bc_ascend(s);
}

MlirOps mlir_read_bytecode(Arena *arena, Bytes bytecode, const char *file) {
  Bytecode tables = {arena, file};
  BytecodeStream ops = bc_open(&tables, bytecode);
  MlirValues values = {0};
  size_t allowance = bytecode.size;
  return read_block(&ops, (Numbering){&values, &allowance}).ops;
}
