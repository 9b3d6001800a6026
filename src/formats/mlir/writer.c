#include "formats/mlir/writer.h"

#include "base/table.h"
#include "formats/mlir/mlir.h"
#include "formats/mlir/spellings.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  Arena *arena;
  Text *text;
  Table symbols;     // From a function to its name.
  Functions pending; // Those that have a name.
  bool is_for_compiler;
  char prefix; // Of the names of values, which a region may not share with its function.
} Writer;

static const char *symbol_of(Writer *w, Function *function) {
  void **slot = table_slot_by_address(w->arena, &w->symbols, function);
  if (*slot) return *slot;
  *slot = w->pending.count ? arena_format(w->arena, "@f%d", w->pending.count) : "@main";
  PUSH(w->arena, &w->pending, function);
  return *slot;
}

static const char *type_text(Writer *w, Shape shape) {
  return mlir_type_text(w->arena, &(MlirType){MLIR_TENSOR_TYPE, shape});
}

static const char *string_text(Writer *w, Bytes string) {
  return mlir_attr_text(w->arena, mlir_textual(w->arena, MLIR_STRING, string)).at;
}

typedef enum { NAMES = 1, TYPES = 2, DECLARATIONS = NAMES | TYPES } Listing;

static const char *list_text(Writer *w, Nodes values, Listing listing) {
  Text text = {w->arena};
  for (int i = 0; i < values.count; i++) {
    text_format(&text, "%s", i ? ", " : "");
    if (listing & NAMES) text_format(&text, "%%%c%d", w->prefix, values.at[i]->id);
    if (listing == DECLARATIONS) text_format(&text, ": ");
    if (listing & TYPES) text_format(&text, "%s", type_text(w, values.at[i]->shape));
  }
  return text_string(&text);
}

// Attributes

static void begin_field(Text *fields, const char *name) {
  text_format(fields, "%s%s = ", fields->size ? ", " : "", name);
}

// Rows of `width` integers.
static void write_matrix(Text *fields, const char *name, Ints ints, int width) {
  int rows = width ? ints.count / width : 0;
  begin_field(fields, name);
  text_format(fields, "dense<%s", rows ? "[" : "");
  for (int i = 0; i < rows; i++)
    text_format(fields, "%s[%s]", i ? ", " : "",
                ints_text(fields->arena, (Ints){ints.at + (ptrdiff_t)i * width, width}));
  text_format(fields, "%s> : tensor<%dx%dxi64>", rows ? "]" : "", rows, width);
}

static bool is_dimension_number(AttrKey key) {
  return (key >= ATTR_LHS_BATCH && key <= ATTR_RHS_GROUP) ||
         (key >= ATTR_WINDOW_AXES && key <= ATTR_INDEX_VECTOR_AXIS);
}

static bool is_flag(AttrKey key) {
  return key == ATTR_SORTED_INDICES || key == ATTR_UNIQUE_INDICES || key == ATTR_STABLE ||
         key == ATTR_LOWER || key == ATTR_LEFT_SIDE || key == ATTR_UNIT_DIAGONAL ||
         key == ATTR_SIDE_EFFECT || key == ATTR_HOST_TRANSFER;
}

static void write_integer(Text *fields, AttrKey key, const char *name, int64_t value) {
  if (MLIR_WORDS[key][0])
    text_format(fields, "#stablehlo<%s %s>", key == ATTR_TRANSPOSE ? "transpose" : name,
                MLIR_WORDS[key][value]);
  else if (is_flag(key))
    text_format(fields, "%s", value ? "true" : "false");
  else
    text_format(fields, "%" PRId64 "%s", value,
                key == ATTR_EXPONENT_BITS || key == ATTR_MANTISSA_BITS ? " : i32" : "");
}

static void write_integers(Text *fields, const Node *node, AttrKey key) {
  Ints ints = node_ints(node, key);
  bool is_list = is_dimension_number(key) || key == ATTR_PRECISION;
  text_format(fields, "%s", is_list ? "[" : key == ATTR_WINDOW_REVERSAL ? "array<i1" : "array<i64");
  for (int i = 0; i < ints.count; i++) {
    text_format(fields, "%s", i ? ", " : is_list ? "" : ": ");
    if (key == ATTR_PRECISION)
      text_format(fields, "#%s<precision %s>", node->op == OP_RAGGED_DOT ? "chlo" : "stablehlo",
                  MLIR_WORDS[key][ints.at[i]]);
    else if (key == ATTR_WINDOW_REVERSAL)
      text_format(fields, "%s", ints.at[i] ? "true" : "false");
    else
      text_format(fields, "%" PRId64, ints.at[i]);
  }
  text_format(fields, "%s", is_list ? "]" : ">");
}

static void write_channel(Text *fields, const Node *node) {
  enum { BETWEEN_DEVICES = 1, TO_HOST = 2, FROM_HOST = 3 };
  int type = node->op == OP_SEND ? TO_HOST : FROM_HOST;
  begin_field(fields, "channel_handle");
  text_format(fields, "#stablehlo.channel_handle<handle = %" PRId64 ", type = %d>",
              node_int(node, ATTR_CHANNEL),
              node_int(node, ATTR_HOST_TRANSFER) ? type : BETWEEN_DEVICES);
}

static void write_spelled(Writer *w, Text *fields, const Node *node, AttrKey key,
                          const char *name) {
  if (key == ATTR_CHANNEL) {
    if (node_int(node, key) || op_has(node->op, TRAIT_EFFECT)) write_channel(fields, node);
    return;
  }
  if ((key == ATTR_OPERAND_BATCH || key == ATTR_INDICES_BATCH) && !node_ints(node, key).count)
    return;
  if ((key == ATTR_GLOBAL_IDS || key == ATTR_PRECISION) && !node_attr(node, key)) return;
  begin_field(fields, name);
  if (key == ATTR_GLOBAL_IDS) {
    text_format(fields, "unit");
    return;
  }
  switch (attr_form(key)) {
  case FORM_INT: write_integer(fields, key, name, node_int(node, key)); break;
  case FORM_INTS: write_integers(fields, node, key); break;
  case FORM_BYTES: text_format(fields, "%s", string_text(w, node_bytes(node, key))); break;
  case FORM_REAL: {
    MlirAttr real = {MLIR_FLOAT, DTYPE_F32, .real = node_real(node, key)};
    text_format(fields, "%s", mlir_attr_text(w->arena, &real).at);
  }
  }
}

static void write_convolution_axes(Text *fields, const Node *node) {
  text_format(fields, "raw ");
  for (int i = 0; i < COUNT_OF(CONVOLUTION_AXES); i++) {
    const ConvolutionAxes *names = &CONVOLUTION_AXES[i];
    Ints axes = node_ints(node, names->key);
    text_format(fields, "%s%s = %" PRId64 ", %s = %" PRId64 ", %s = [%s]", i ? ", " : "",
                names->fields[0], axes.at[0], names->fields[1], axes.at[1], names->spatial_field,
                ints_text(fields->arena, (Ints){axes.at + 2, axes.count - 2}));
  }
}

static void write_padding(Text *fields, const Node *node) {
  Ints low = node_ints(node, ATTR_PAD_LOW), high = node_ints(node, ATTR_PAD_HIGH), pairs = NO_INTS;
  for (int i = 0; i < 2 * low.count; i++)
    PUSH(fields->arena, &pairs, (i % 2 ? high : low).at[i / 2]);
  write_matrix(fields, "padding", pairs, 2);
}

static void write_layouts(Text *fields, const char *name, Nodes values, Ints *orders) {
  begin_field(fields, name);
  text_format(fields, "[");
  for (int i = 0; i < values.count; i++) {
    int rank = (int)min64(node_rank(values.at[i]), orders->count);
    text_format(fields, "%sdense<%s%s%s> : tensor<%dxindex>", i ? ", " : "", rank ? "[" : "",
                ints_text(fields->arena, (Ints){orders->at, rank}), rank ? "]" : "", rank);
    *orders = (Ints){orders->at + rank, orders->count - rank};
  }
  text_format(fields, "]");
}

// How a custom call wants its arrays to lie in memory.
static void write_storage(Text *fields, const Node *node) {
  Ints orders = node_ints(node, ATTR_LAYOUTS), aliases = node_ints(node, ATTR_ALIASES);
  if (orders.count) {
    write_layouts(fields, "operand_layouts", node->operands, &orders);
    write_layouts(fields, "result_layouts", node->results, &orders);
  }
  for (int i = 0; i < aliases.count; i += 2)
    text_format(
        fields,
        "%s#stablehlo.output_operand_alias<output_tuple_indices = [%s], operand_index = %" PRId64
        ", operand_tuple_indices = []>%s",
        i ? ", " : ", output_operand_aliases = [",
        ints_text(fields->arena, (Ints){aliases.at + i, node->results.count > 1}),
        aliases.at[i + 1], i + 2 == aliases.count ? "]" : "");
}

static void write_config(Writer *w, Text *fields, const Node *node) {
  enum { TYPED_FFI_API = 4 };
  Bytes config = node_bytes(node, ATTR_CONFIG);
  int64_t version = max64(node_int(node, ATTR_API_VERSION), 1);
  text_format(fields, ", api_version = %" PRId64 " : i32", version);
  if (config.size)
    text_format(fields, ", backend_config = %s",
                version == TYPED_FFI_API ? config.at : string_text(w, config));
  text_format(fields, ", called_computations = [");
  for (int i = 0; i < node->regions.count; i++)
    text_format(fields, "%s%s", i ? ", " : "", symbol_of(w, node->regions.at[i]));
  text_format(fields, "]");
}

// The attributes that the op table does not spell.
static void write_unspelled(Writer *w, Text *fields, const Node *node) {
  Op op = node->op;
  int group_size = (int)node_int(node, ATTR_GROUP_SIZE);
  if (op == OP_PERMUTE || (group_size && op_has(op, TRAIT_EFFECT)))
    write_matrix(fields, "source_target_pairs", node_ints(node, ATTR_GROUPS), 2);
  else if (op_has(op, TRAIT_COLLECTIVE) && node->operands.count)
    write_matrix(fields, "replica_groups", node_ints(node, ATTR_GROUPS), group_size);
  if (op == OP_ALL_TO_ALL) text_format(fields, ", split_count = %d", group_size);
  if (op != OP_PAD && op_attr(op, ATTR_PAD_LOW)) write_padding(fields, node);
  if (node_int(node, ATTR_TOTAL_ORDER))
    text_format(fields, ", compare_type = #stablehlo<comparison_type TOTALORDER>");
  if (op == OP_CUSTOM_CALL) {
    write_config(w, fields, node);
    write_storage(fields, node);
  }
  if (node_int(node, ATTR_HOST_TRANSFER)) // How libtpu finds the callback.
    text_format(fields,
                ", mhlo.frontend_attributes = {_xla_host_transfer_handler_name = "
                "\"pjrt_rendezvous\", _xla_host_transfer_rendezvous = \"%" PRId64 "\"}",
                node_int(node, ATTR_CHANNEL));
  if (op == OP_CALL) text_format(fields, "callee = %s", symbol_of(w, node->regions.at[0]));
}

static const char *attrs_text(Writer *w, const Node *node) {
  static const char *const structs[OP_COUNT] = {
      [OP_DOT] = "dot_dimension_numbers = #stablehlo.dot",
      [OP_RAGGED_DOT] = "ragged_dot_dimension_numbers = #chlo.ragged_dot",
      [OP_CONVOLUTION] = "dimension_numbers = #stablehlo.conv",
      [OP_GATHER] = "dimension_numbers = #stablehlo.gather",
      [OP_SCATTER] = "scatter_dimension_numbers = #stablehlo.scatter"};
  Text fields = {w->arena}, numbers = {w->arena};
  const OpAttr *rows = op_table[node->op].attrs;
  for (int i = 0; i < OP_MOST_ATTRS && rows[i].key != ATTR_NONE; i++)
    if (rows[i].stablehlo_name)
      write_spelled(w, is_dimension_number(rows[i].key) ? &numbers : &fields, node, rows[i].key,
                    rows[i].stablehlo_name);
  write_unspelled(w, &fields, node);
  if (node->op == OP_CONVOLUTION) write_convolution_axes(&numbers, node);
  if (structs[node->op])
    text_format(&fields, "%s%s<%s>", fields.size ? ", " : "", structs[node->op],
                text_string(&numbers));
  return text_string(&fields);
}

// Ops

// MLIR's versions differ on how raw booleans are packed, so those are written as bytes.
static void write_constant(Writer *w, const Node *node) {
  bool is_pred = node->shape.dtype == DTYPE_PRED;
  MlirType type = {MLIR_TENSOR_TYPE, {is_pred ? DTYPE_S8 : node->shape.dtype, node->shape.dims}};
  MlirAttr elements = {MLIR_ELEMENTS, .type = &type, .data = node_bytes(node, ATTR_LITERAL)};
  const char *name = list_text(w, node->results, NAMES), *stored = type_text(w, type.shape);
  text_format(w->text, "  %s%s = stablehlo.constant %s%s\n", name, is_pred ? "_bytes" : "",
              elements.data.size ? mlir_attr_text(w->arena, &elements).at : "dense<> : ",
              elements.data.size ? "" : stored);
  if (is_pred)
    text_format(w->text, "  %s = stablehlo.convert %s_bytes : (%s) -> %s\n", name, name, stored,
                type_text(w, node->shape));
}

static void write_body(Writer *w, const Function *function, const char *terminator);

// A region is written in place if it is a function of scalars. Otherwise it calls its function,
// on `arguments` if those are not its own parameters.
static void write_region(Writer *w, const Node *node, Function *region) {
  bool has_parameters = node->op != OP_CASE;
  const char *arguments = list_text(w, nodes_range(node->operands, 1, node->operands.count), NAMES);
  char outer = w->prefix;
  w->prefix = 'r';
  text_format(w->text, "{\n");
  if (has_parameters) {
    text_format(w->text, "  ^bb0(%s):\n", list_text(w, region->parameters, DECLARATIONS));
    arguments = list_text(w, region->parameters, NAMES);
  }
  if (has_parameters && node->op != OP_WHILE && !region->depth) {
    write_body(w, region, "stablehlo.return");
  } else {
    Text names = {w->arena};
    for (int i = 0; i < region->results.count; i++)
      text_format(&names, "%s%%out%d", i ? ", " : "", i);
    const char *types = list_text(w, region->results, TYPES);
    text_format(w->text, "  %s%sfunc.call %s(%s) : (%s) -> (%s)\n", text_string(&names),
                names.size ? " = " : "", symbol_of(w, region), arguments,
                list_text(w, region->parameters, TYPES), types);
    text_format(w->text, "  \"stablehlo.return\"(%s) : (%s) -> ()\n", text_string(&names), types);
  }
  text_format(w->text, "  }");
  w->prefix = outer;
}

// StableHLO's rng takes its dimensions as a third operand. Its name is one that no node has.
static Nodes with_shape_operand(Writer *w, const Node *rng) {
  Ints dims = rng->shape.dims;
  Node *shape = NEW(w->arena, Node, 1);
  Bytes literal = {(const char *)dims.at, (size_t)dims.count * sizeof *dims.at};
  *shape = (Node){OP_CONSTANT,
                  -rng->id,
                  {DTYPE_S64, ints_filled(w->arena, 1, dims.count)},
                  .results = NODES(shape),
                  ATTRS({ATTR_LITERAL, .bytes = literal})};
  write_constant(w, shape);
  return nodes_copy(w->arena, NODES(node_operand(rng, 0), node_operand(rng, 1), shape));
}

static void write_op(Writer *w, const Node *node) {
  const char *name = op_table[node->op].stablehlo_name, *attrs = attrs_text(w, node);
  if (node->op == OP_RAGGED_ALL_TO_ALL) {
    attrs = arena_format(
        w->arena, "call_target_name = \"ragged_all_to_all\", mhlo.backend_config = {%s}", attrs);
    name = "stablehlo.custom_call";
  } else if (!name || op_has(node->op, TRAIT_SIZED) || node_int(node, ATTR_BLOCK)) {
    fail_node(w->arena, node, SY_UNIMPLEMENTED, "cannot be written as StableHLO");
  } else if (!w->is_for_compiler && node->op == OP_TOP_K) { // As exported programs carry it.
    attrs = arena_format(w->arena, "call_target_name = \"mhlo.topk\", mhlo.attributes = {%s%s}",
                         attrs, node_int(node, ATTR_SMALLEST) ? ", largest = false" : "");
    name = "stablehlo.custom_call";
  } else if (!w->is_for_compiler && !strncmp(name, "chlo.", strlen("chlo."))) {
    attrs = arena_format(w->arena, "call_target_name = \"%s\"", name); // HLO lacks most of them.
    name = "stablehlo.custom_call";
  }
  Nodes operands = node->op == OP_CASE ? nodes_range(node->operands, 0, 1) : node->operands;
  if (node->op == OP_RNG) operands = with_shape_operand(w, node);
  text_format(w->text, "  %s%s\"%s\"(%s)", list_text(w, node->results, NAMES),
              node->results.count ? " = " : "", name, list_text(w, operands, NAMES));
  if (node->regions.count && node->op != OP_CALL && node->op != OP_CUSTOM_CALL) {
    for (int i = 0; i < node->regions.count; i++) {
      text_format(w->text, "%s", i ? ", " : " (");
      write_region(w, node, node->regions.at[i]);
    }
    text_format(w->text, ")");
  }
  text_format(w->text, " {%s} : (%s) -> (%s)", attrs, list_text(w, operands, TYPES),
              list_text(w, node->results, TYPES));
  Source source = node->source;
  if (source.file)
    text_format(w->text, " loc(%s:%d:%d)",
                string_text(w, (Bytes){source.file, strlen(source.file)}), source.line,
                source.column);
  text_format(w->text, "\n");
}

static void write_body(Writer *w, const Function *function, const char *terminator) {
  EACH (node, function->nodes) {
    if ((*node)->op == OP_CONSTANT)
      write_constant(w, *node);
    else if ((*node)->op != OP_PARAMETER && (*node)->op != OP_RESULT)
      write_op(w, *node);
  }
  text_format(w->text, "  \"%s\"(%s) : (%s) -> ()\n", terminator,
              list_text(w, function->results, NAMES), list_text(w, function->results, TYPES));
}

static const char *entry_parameters_text(Writer *w, const Module *module) {
  Text text = {w->arena};
  Nodes parameters = module->entry->parameters;
  for (int i = 0; i < parameters.count; i++) {
    text_format(&text, "%s%s", i ? ", " : "", list_text(w, NODES(parameters.at[i]), DECLARATIONS));
    if (w->is_for_compiler && module->parameters[i].alias >= 0)
      text_format(&text, " {tf.aliasing_output = %d : i32}", module->parameters[i].alias);
  }
  return text_string(&text);
}

static void write_module(Text *text, const Module *module, bool is_for_compiler) {
  Writer w = {text->arena, text, .is_for_compiler = is_for_compiler, .prefix = 'v'};
  text_format(
      text,
      "module @%s attributes {mhlo.num_partitions = %d : i32, mhlo.num_replicas = %d : i32} {\n",
      string_text(&w, (Bytes){module->name, strlen(module->name)}), module->partition_count,
      module->replica_count);
  symbol_of(&w, module->entry);
  for (int i = 0; i < w.pending.count; i++) {
    Function *function = w.pending.at[i];
    text_format(
        text, "func.func %s %s(%s) -> (%s) {\n", i ? "private" : "public", symbol_of(&w, function),
        i ? list_text(&w, function->parameters, DECLARATIONS) : entry_parameters_text(&w, module),
        list_text(&w, function->results, TYPES));
    write_body(&w, function, "func.return");
    text_format(text, "}\n");
  }
  text_format(text, "}\n");
}

void write_stablehlo(Text *text, const Module *module) { write_module(text, module, false); }

void write_stablehlo_to_compile(Text *text, const Module *module) {
  write_module(text, module, true);
}
