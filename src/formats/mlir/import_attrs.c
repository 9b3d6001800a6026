// From an op's MLIR attributes to those of its node.
#include "formats/mlir/importer.h"

#include "formats/mlir/spellings.h"
#include "formats/required.h"

#include <string.h>

void import_fail(const Import *im, sy_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(im->arena, format, arguments);
  va_end(arguments);
  fail_at(im->arena, im->op->source, code, "%s: %s", im->op->name, message);
}

static _Noreturn void fail_attr(const Import *im, const char *name, const char *expected,
                                const MlirAttr *found) {
  import_fail(im, SY_INVALID_ARGUMENT, "expected %s for %s, found %.80s", expected, name,
              found ? mlir_attr_text(im->arena, found).at : "nothing");
}

const MlirAttr *import_attr(const Import *im, const char *name) {
  const MlirAttr *attr = mlir_find(im->op->attrs, name);
  EACH (field, im->op->attrs)
    if (!attr && field->value->kind == MLIR_STRUCT) attr = mlir_field(field->value, name);
  return attr;
}

const MlirAttr *import_required(const Import *im, const char *name) {
  const MlirAttr *attr = import_attr(im, name);
  if (!attr) fail_attr(im, name, "a value", NULL);
  return attr;
}

const MlirAttr *import_kind(const Import *im, const char *name, const MlirAttr *attr,
                            MlirKind kind) {
  static const char *const nouns[MLIR_OPAQUE + 1] = {
      [MLIR_INTEGER] = "an integer",      [MLIR_FLOAT] = "a number",
      [MLIR_STRING] = "a string",         [MLIR_SYMBOL] = "a @name",
      [MLIR_ARRAY] = "an array",          [MLIR_DICTIONARY] = "a dictionary",
      [MLIR_STRUCT] = "named parameters", [MLIR_ELEMENTS] = "dense elements"};
  if (!attr || attr->kind != kind) fail_attr(im, name, nouns[kind], attr);
  return attr;
}

int64_t import_int(const Import *im, const char *name, int64_t otherwise) {
  const MlirAttr *attr = import_attr(im, name);
  if (!attr) return otherwise;
  return attr->kind == MLIR_UNIT ? 1 : import_kind(im, name, attr, MLIR_INTEGER)->integer;
}

double import_real(const Import *im, const char *name, double otherwise) {
  const MlirAttr *attr = import_attr(im, name);
  if (!attr) return otherwise;
  if (attr->kind == MLIR_INTEGER) return (double)attr->integer;
  return import_kind(im, name, attr, MLIR_FLOAT)->real;
}

Ints import_ints(const Import *im, const char *name, const MlirAttr *attr) {
  Ints ints = NO_INTS;
  if (attr && !mlir_to_ints(im->arena, attr, &ints)) fail_attr(im, name, "integers", attr);
  return ints;
}

static int64_t to_case(const Import *im, const char *name, const MlirAttr *attr, Words words) {
  for (int i = 0; attr && words[i]; i++)
    if (!strcmp(words[i], attr->text.at)) return i;
  Text choices = {.arena = im->arena};
  for (int i = 0; words[i]; i++) text_format(&choices, "%s%s", i ? ", " : "one of ", words[i]);
  fail_attr(im, name, text_string(&choices), attr);
}

static Ints to_precisions(const Import *im, const char *name, const MlirAttr *attr) {
  Ints precisions = NO_INTS;
  MlirAttrs items = import_kind(im, name, attr, MLIR_ARRAY)->items;
  EACH (item, items)
    PUSH(im->arena, &precisions, to_case(im, name, *item, MLIR_WORDS[ATTR_PRECISION]));
  return ints_all_equal(precisions, PRECISION_DEFAULT) ? NO_INTS : precisions;
}

static void add_spelled(const Import *im, Attrs *attrs, AttrKey key, const char *name) {
  bool is_required = attr_is_required(im->target, key) || key == ATTR_TRANSPOSE;
  const MlirAttr *value = is_required ? import_required(im, name) : import_attr(im, name);
  if (!value) return;
  Attr attr = {key};
  switch (attr_form(key)) {
  case FORM_INT:
    attr.integer =
        MLIR_WORDS[key][0] ? to_case(im, name, value, MLIR_WORDS[key]) : import_int(im, name, 0);
    if (!attr.integer) return;
    break;
  case FORM_INTS:
    attr.ints = (key == ATTR_PRECISION ? to_precisions : import_ints)(im, name, value);
    if (!attr.ints.count) return;
    break;
  case FORM_REAL: attr.real = import_real(im, name, 0); break;
  case FORM_BYTES:
    if (value->kind != MLIR_SYMBOL) import_kind(im, name, value, MLIR_STRING);
    attr.bytes = value->text;
    break;
  }
  PUSH(im->arena, attrs, attr);
}

static void add_padding(const Import *im, Attrs *attrs) {
  const MlirAttr *padding = import_attr(im, "padding");
  Ints pairs = import_ints(im, "padding", padding), low = NO_INTS, high = NO_INTS;
  if (pairs.count % 2) fail_attr(im, "padding", "pairs of integers", padding);
  for (int i = 0; i < pairs.count; i++) PUSH(im->arena, i % 2 ? &high : &low, pairs.at[i]);
  PUSH(im->arena, attrs, (Attr){ATTR_PAD_LOW, .ints = low});
  PUSH(im->arena, attrs, (Attr){ATTR_PAD_HIGH, .ints = high});
}

static void add_convolution_axes(const Import *im, Attrs *attrs) {
  for (int i = 0; i < COUNT_OF(CONVOLUTION_AXES); i++) {
    const ConvolutionAxes *names = &CONVOLUTION_AXES[i];
    Ints lettered = INTS(import_int(im, names->fields[0], 0), import_int(im, names->fields[1], 0));
    Ints spatial = import_ints(im, names->spatial_field, import_attr(im, names->spatial_field));
    PUSH(im->arena, attrs, (Attr){names->key, .ints = ints_join(im->arena, lettered, spatial)});
  }
}

// The members of every group, in order.
static Ints read_groups(const Import *im, const char *name, int64_t *out_group_size) {
  const MlirAttr *groups = import_required(im, name);
  if (groups->kind == MLIR_STRUCT) return import_mesh_groups(im, groups, out_group_size);
  Ints members = import_ints(im, name, groups);
  if (!members.count) return members;
  if (groups->kind == MLIR_ELEMENTS && groups->type->shape.dims.count == 2) {
    *out_group_size = groups->type->shape.dims.at[1];
    return members;
  }
  MlirAttrs rows = groups->kind == MLIR_ARRAY ? groups->items : (MlirAttrs){0};
  if (!rows.count) fail_attr(im, name, "a matrix", groups);
  *out_group_size = members.count / rows.count;
  EACH (row, rows)
    if (import_ints(im, name, *row).count != *out_group_size)
      fail_attr(im, name, "a matrix", groups);
  return members;
}

static void add_groups(const Import *im, Attrs *attrs) {
  bool is_message = im->target == OP_SEND || im->target == OP_RECV;
  const char *name =
      im->target == OP_PERMUTE || is_message ? "source_target_pairs" : "replica_groups";
  if (is_message && !import_attr(im, name)) return;
  int64_t group_size = 0;
  Ints members = read_groups(im, name, &group_size);
  if (!members.count) return;
  PUSH(im->arena, attrs, (Attr){ATTR_GROUPS, .ints = members});
  PUSH(im->arena, attrs, (Attr){ATTR_GROUP_SIZE, .integer = group_size});
}

static void add_total_order(const Import *im, Attrs *attrs) {
  static const Words types = {"TOTALORDER", "NOTYPE", "FLOAT", "SIGNED", "UNSIGNED"};
  const MlirAttr *type = import_attr(im, "compare_type");
  if (type && to_case(im, "compare_type", type, types) == 0)
    PUSH(im->arena, attrs, (Attr){ATTR_TOTAL_ORDER, .integer = 1});
}

// A sort's axis counts from the end if it is negative, and is the last by default.
static void add_sort_axis(const Import *im, Attrs *attrs, const char *name) {
  int64_t axis = import_int(im, name, -1);
  if (axis < 0 && im->operands.count) axis += node_rank(im->operands.at[0]);
  PUSH(im->arena, attrs, (Attr){ATTR_AXIS, .integer = axis});
}

// A dot's algorithm is kept as the precision that gives at least as many bits.
static void add_precision(const Import *im, Attrs *attrs, const char *name) {
  const MlirAttr *passes = import_attr(im, "num_primitive_operations");
  const MlirAttr *type = import_attr(im, "lhs_precision_type");
  int64_t count = passes && passes->kind == MLIR_INTEGER ? passes->integer : 0;
  bool is_narrow = type && type->kind == MLIR_TYPE && type->type->kind == MLIR_SCALAR_TYPE &&
                   dtype_table[type->type->shape.dtype].mantissa_bits <= 7;
  if (!count || (count == 1 && is_narrow)) {
    add_spelled(im, attrs, ATTR_PRECISION, name);
    return;
  }
  Precision precision = count == 3 && is_narrow ? PRECISION_HIGH : PRECISION_HIGHEST;
  PUSH(im->arena, attrs, (Attr){ATTR_PRECISION, .ints = ints_filled(im->arena, 2, precision)});
}

Attrs import_attrs(const Import *im) {
  Attrs attrs = {0};
  const OpAttr *rows = op_table[im->target].attrs;
  for (int i = 0; i < OP_MOST_ATTRS && rows[i].key != ATTR_NONE; i++) {
    AttrKey key = rows[i].key;
    if (im->target == OP_SORT && key == ATTR_AXIS)
      add_sort_axis(im, &attrs, rows[i].stablehlo_name);
    else if (key == ATTR_PRECISION)
      add_precision(im, &attrs, rows[i].stablehlo_name);
    else if (rows[i].stablehlo_name)
      add_spelled(im, &attrs, key, rows[i].stablehlo_name);
    else if (key == ATTR_PAD_LOW)
      add_padding(im, &attrs);
    else if (key == ATTR_INPUT_AXES)
      add_convolution_axes(im, &attrs);
    else if (key == ATTR_GROUPS)
      add_groups(im, &attrs);
    else if (key == ATTR_TOTAL_ORDER)
      add_total_order(im, &attrs);
  }
  return attrs;
}
