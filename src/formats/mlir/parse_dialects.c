// Attributes with a syntax of their dialect's own: StableHLO's, CHLO's and Shardy's.
#include "formats/mlir/parser.h"
#include "formats/mlir/spellings.h"

#include <string.h>

typedef const MlirAttr *AttrReader(MlirParser *p);

static const MlirAttr *parse_list(MlirParser *p, const char *open, AttrReader *read,
                                  const char *close) {
  MlirAttrs items = {0};
  lex_expect(p, open);
  for (int i = 0; lex_more(p, i, close); i++) PUSH(p->arena, &items, read(p));
  return mlir_array(p->arena, items);
}

static const MlirAttr *parse_integer(MlirParser *p) {
  return mlir_integer(p->arena, lex_integer(p));
}

static const MlirAttr *parse_string(MlirParser *p) {
  return mlir_attr(p->arena, (MlirAttr){MLIR_STRING, .text = lex_string(p)});
}

static void parse_axes(MlirParser *p, const ConvolutionAxes *syntax, MlirFields *fields) {
  Source source = lex_source(p);
  MlirAttrs labels = parse_list(p, "[", parse_untyped_attr, "]")->items;
  // The position of each letter, then of each number.
  Ints positions = ints_filled(p->arena, (int)max64(labels.count, 2), -1);
  for (int i = 0; i < labels.count; i++) {
    const MlirAttr *label = labels.at[i];
    if (label->kind == MLIR_INTEGER && label->integer >= 0 && label->integer < labels.count - 2)
      positions.at[label->integer + 2] = i;
    for (int letter = 0; letter < 2; letter++)
      if (label->kind == MLIR_WORD && bytes_spell(label->text, syntax->letters[letter]))
        positions.at[letter] = i;
  }
  if (ints_contain(positions, -1))
    fail_at(p->arena, source, SY_INVALID_ARGUMENT,
            "expected %s, %s and the spatial dimensions from 0 up, once each, found %s",
            syntax->letters[0], syntax->letters[1],
            mlir_attr_text(p->arena, mlir_array(p->arena, labels)).at);
  for (int letter = 0; letter < 2; letter++)
    mlir_put(p->arena, fields, syntax->fields[letter],
             mlir_integer(p->arena, positions.at[letter]));
  Ints spatial = {positions.at + 2, positions.count - 2};
  mlir_put(p->arena, fields, syntax->spatial_field, mlir_int_array(p->arena, spatial));
}

const MlirAttr *parse_convolution_axes(MlirParser *p) {
  MlirFields fields = {0};
  parse_axes(p, &CONVOLUTION_AXES[0], &fields);
  lex_expect(p, "x");
  parse_axes(p, &CONVOLUTION_AXES[1], &fields);
  lex_expect(p, "->");
  parse_axes(p, &CONVOLUTION_AXES[2], &fields);
  return mlir_struct(p->arena, "stablehlo.conv", fields);
}

// "x"=4
static const MlirAttr *parse_mesh_axis(MlirParser *p) {
  MlirFields fields = {0};
  mlir_put(p->arena, &fields, "name", parse_string(p));
  lex_expect(p, "=");
  mlir_put(p->arena, &fields, "size", parse_integer(p));
  return mlir_struct(p->arena, "sdy.mesh_axis", fields);
}

const MlirAttr *parse_sdy_mesh(MlirParser *p) {
  MlirFields fields = {0};
  lex_expect(p, "<");
  mlir_put(p->arena, &fields, "axes", parse_list(p, "[", parse_mesh_axis, "]"));
  if (lex_accept(p, ",")) {
    lex_expect(p, "device_ids");
    lex_expect(p, "=");
    mlir_put(p->arena, &fields, "device_ids", parse_list(p, "[", parse_integer, "]"));
  }
  lex_expect(p, ">");
  return mlir_struct(p->arena, "sdy.mesh", fields);
}

// (2)4
static const MlirAttr *parse_sub_axis(MlirParser *p) {
  MlirFields fields = {0};
  lex_expect(p, "(");
  mlir_put(p->arena, &fields, "pre_size", parse_integer(p));
  lex_expect(p, ")");
  mlir_put(p->arena, &fields, "size", parse_integer(p));
  return mlir_struct(p->arena, "sdy.sub_axis_info", fields);
}

// "x", or the part of it "x":(2)4
static const MlirAttr *parse_axis_ref(MlirParser *p) {
  MlirFields fields = {0};
  mlir_put(p->arena, &fields, "name", parse_string(p));
  if (lex_accept(p, ":")) mlir_put(p->arena, &fields, "sub_axis_info", parse_sub_axis(p));
  return mlir_struct(p->arena, "sdy.axis_ref", fields);
}

static const MlirAttr *parse_sdy_axes(MlirParser *p) {
  return parse_list(p, "{", parse_axis_ref, "}");
}

const MlirAttr *parse_sdy_manual_axes(MlirParser *p) {
  return parse_list(p, "{", parse_string, "}");
}

// {"x", "y", ?}p1
static const MlirAttr *parse_dimension_sharding(MlirParser *p) {
  MlirAttrs axes = {0};
  bool is_open = false;
  lex_expect(p, "{");
  for (int i = 0; lex_more(p, i, "}"); i++) {
    is_open = lex_accept(p, "?");
    if (!is_open) PUSH(p->arena, &axes, parse_axis_ref(p));
  }
  MlirFields fields = {0};
  mlir_put(p->arena, &fields, "axes", mlir_array(p->arena, axes));
  mlir_put(p->arena, &fields, "is_closed", mlir_boolean(p->arena, !is_open));
  if (lex_peek(p) == 'p') {
    p->cursor.at++;
    mlir_put(p->arena, &fields, "priority", parse_integer(p));
  }
  return mlir_struct(p->arena, "sdy.dimension_sharding", fields);
}

const MlirAttr *parse_sdy_sharding(MlirParser *p) {
  MlirFields fields = {0};
  lex_expect(p, "<");
  const MlirAttr *mesh = lex_accept(p, "mesh") ? parse_sdy_mesh(p) : parse_mlir_symbol(p);
  mlir_put(p->arena, &fields, "mesh_or_ref", mesh);
  lex_expect(p, ",");
  mlir_put(p->arena, &fields, "dim_shardings", parse_list(p, "[", parse_dimension_sharding, "]"));
  while (lex_more(p, 1, ">")) {
    bool is_replicated = lex_accept(p, "replicated");
    if (!is_replicated) lex_expect(p, "unreduced");
    lex_expect(p, "=");
    if (lex_peek(p) != '{') mlir_put(p->arena, &fields, "reduction_op", parse_untyped_attr(p));
    mlir_put(p->arena, &fields, is_replicated ? "replicated_axes" : "unreduced_axes",
             parse_sdy_axes(p));
  }
  return mlir_struct(p->arena, "sdy.sharding", fields);
}

const MlirAttr *parse_sdy_shardings(MlirParser *p) {
  return parse_list(p, "[", parse_sdy_sharding, "]");
}

static const MlirAttr *parse_listed_axis(MlirParser *p) {
  lex_accept(p, "#stablehlo.mesh_axis");
  lex_expect(p, "<");
  MlirFields fields = {0};
  parse_mlir_fields(p, &fields, ">");
  return mlir_struct(p->arena, "stablehlo.mesh_axis", fields);
}

// StableHLO's own spelling of a mesh, or of a reference to an axis, after its "<".
static const MlirAttr *parse_mesh_part(MlirParser *p, const char *name) {
  MlirFields fields = {0};
  for (int i = 0; lex_more(p, i, ">"); i++) {
    const char *field = lex_key(p, "the name of a field");
    lex_expect(p, "=");
    const MlirAttr *value = !strcmp(field, "sub_axis_info") ? parse_sub_axis(p)
                            : !strcmp(field, "axes") ? parse_list(p, "[", parse_listed_axis, "]")
                                                     : parse_mlir_attr(p);
    mlir_put(p->arena, &fields, field, value);
  }
  return mlir_struct(p->arena, name, fields);
}

// The attributes that are `name = value` pairs, and that the importer reads.
static bool is_struct(const char *name) {
  static const char *const names[] = {
      "stablehlo.channel_handle", "stablehlo.conv",   "stablehlo.dot",
      "stablehlo.dot_algorithm",  "stablehlo.gather", "stablehlo.output_operand_alias",
      "stablehlo.scatter",        "chlo.ragged_dot",  "stablehlo.replica_group_mesh_axes"};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!strcmp(name, names[i])) return true;
  return false;
}

// What stands between the angle brackets, or NULL if we have no use for it.
static const MlirAttr *parse_enclosed(MlirParser *p, const char *name) {
  if (!strcmp(name, "sdy.sharding_per_value")) return parse_sdy_shardings(p);
  if (!strcmp(name, "sdy")) return lex_accept(p, "manual_axes") ? parse_sdy_manual_axes(p) : NULL;
  if (!strcmp(name, "stablehlo.conv") && lex_peek(p) == '[') return parse_convolution_axes(p);
  bool is_enumeration = !strcmp(name, "stablehlo") || !strcmp(name, "chlo");
  if (!is_enumeration) return NULL;
  lex_word(p, "the name of an enumeration");
  return starts_mlir_word(lex_peek(p)) ? parse_untyped_attr(p) : NULL;
}

const MlirAttr *parse_dialect_attr(MlirParser *p, const char *name) {
  if (!strcmp(name, "sdy.mesh")) return parse_sdy_mesh(p);
  if (!strcmp(name, "sdy.sharding")) return parse_sdy_sharding(p);
  lex_expect(p, "<");
  if (!strcmp(name, "stablehlo.mesh") || !strcmp(name, "stablehlo.axis_ref"))
    return parse_mesh_part(p, name);
  const MlirAttr *attr = parse_enclosed(p, name);
  if (attr) {
    lex_expect(p, ">");
    return attr;
  }
  if (!strcmp(name, "stablehlo.conv")) lex_accept(p, "raw");
  if (is_struct(name)) {
    MlirFields fields = {0};
    parse_mlir_fields(p, &fields, ">");
    return mlir_struct(p->arena, name, fields);
  }
  lex_skip_brackets(p);
  return mlir_textual(p->arena, MLIR_OPAQUE, (Bytes){name, strlen(name)});
}
