// The graph has no tuples, so they are made here. Several results, or none, are a tuple. So are
// the operands of ops that take only one in HLO (while, conditional, opt-barrier, send, outfeed).
#include "formats/hlo_writer.h"

#include "formats/hlo_attributes.h"
#include "formats/hlo_literal.h"
#include "graph/sharding.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  Arena *arena;
  Text *text;
  const Module *module;
  Table functions; // From a FunctionKey to the name that it was written under.
  const char *opcodes[OP_COUNT];
} Writer;

typedef struct {
  const Function *function;
  uintptr_t takes_tuple;
} FunctionKey;

static const char *legal_name(Arena *arena, const char *name) {
  if (!name || !*name) return "unnamed";
  bool starts_well = *name == '_' || (hlo_is_word_character(*name) && *name >= 'A');
  char *legal = arena_format(arena, "%s%s", starts_well ? "" : "_", name);
  for (char *c = legal; *c; c++)
    if (!hlo_is_word_character(*c)) *c = '_';
  return legal;
}

static const char *opcode(Writer *w, Op op) {
  if (op == OP_RESULT) return "get-tuple-element";
  if (!w->opcodes[op]) w->opcodes[op] = hlo_opcode(w->arena, op);
  return w->opcodes[op];
}

static const char *value_name(Writer *w, const Node *node) {
  return arena_format(w->arena, "%%%s.%d", opcode(w, node->op), node->id);
}

static const char *value_names(Writer *w, Nodes values) {
  Text text = {.arena = w->arena};
  EACH (value, values)
    text_format(&text, "%s%s", value == values.at ? "" : ", ", value_name(w, *value));
  return text_string(&text);
}

static const char *type_text(Writer *w, Nodes values, const int64_t *layouts) {
  Text text = {.arena = w->arena};
  hlo_write_shapes(&text, values, layouts);
  return values.count == 1 ? text_string(&text)
                           : arena_format(w->arena, "(%s)", text_string(&text));
}

static const char *result_type(Writer *w, const Node *node) {
  Ints layouts = node_ints(node, ATTR_LAYOUTS);
  if (!layouts.count) return type_text(w, node->results, NULL);
  EACH (operand, node->operands) layouts.at += node_rank(*operand);
  return type_text(w, node->results, layouts.at);
}

static Nodes all_but_last(Nodes values) { return nodes_range(values, 0, values.count - 1); }

// The name of one HLO value that holds all of `values`, for the use of `node`.
static const char *pack(Writer *w, const Node *node, Nodes values) {
  if (values.count == 1) return value_name(w, values.at[0]);
  text_format(w->text, "  %%operands.%d = %s tuple(%s)\n", node->id, type_text(w, values, NULL),
              value_names(w, values));
  return arena_format(w->arena, "%%operands.%d", node->id);
}

static const char *operand_text(Writer *w, const Node *node) {
  Nodes operands = node->operands;
  switch (node->op) {
  case OP_WHILE:
  case OP_BARRIER: return pack(w, node, operands);
  case OP_SEND:
  case OP_OUTFEED:
    return arena_format(w->arena, "%s, %s", pack(w, node, all_but_last(operands)),
                        value_name(w, operands.at[operands.count - 1]));
  case OP_CASE: {
    const char *arguments = pack(w, node, nodes_range(operands, 1, operands.count));
    Text text = {.arena = w->arena};
    text_format(&text, "%s", value_name(w, operands.at[0]));
    for (int i = 0; i < node->regions.count; i++) text_format(&text, ", %s", arguments);
    return text_string(&text);
  }
  default: return value_names(w, operands);
  }
}

static FunctionKey region_key(const Node *node, const Function *region) {
  bool has_one_operand = node->op == OP_WHILE || node->op == OP_CASE;
  return (FunctionKey){region, has_one_operand && region->parameters.count != 1};
}

static const char *region_name(Writer *w, const Node *node, int index) {
  FunctionKey key = region_key(node, node->regions.at[index]);
  return table_get(&w->functions, &key, sizeof key);
}

static void write_regions(Writer *w, const Node *node) {
  int count = node->regions.count;
  if (node->op == OP_WHILE || node->op == OP_SELECT_AND_SCATTER) {
    text_format(w->text,
                node->op == OP_WHILE ? ", condition=%s, body=%s" : ", select=%s, scatter=%s",
                region_name(w, node, 0), region_name(w, node, 1));
  } else if (count == 1 && node->op != OP_CASE && node->op != OP_CUSTOM_CALL) {
    text_format(w->text, ", to_apply=%s", region_name(w, node, 0));
  } else if (count) {
    text_format(w->text, ", %s_computations={", node->op == OP_CASE ? "branch" : "called");
    for (int i = 0; i < count; i++)
      text_format(w->text, "%s%s", i ? ", " : "", region_name(w, node, i));
    text_format(w->text, "}");
  }
}

static void write_string(Writer *w, const char *string) {
  hlo_write_string(w->text, (Bytes){string, strlen(string)});
}

static void end_line(Writer *w, Source source) {
  if (source.file) {
    text_format(w->text, ", metadata={source_file=");
    write_string(w, source.file);
    text_format(w->text, " source_line=%d source_column=%d}", source.line, source.column);
  }
  text_format(w->text, "\n");
}

// Starts an instruction and leaves its bracket open. Of a node, that is the last one written.
static void begin_node(Writer *w, const Function *function, const Node *node, const char *type,
                       const char *op) {
  bool is_root = function->results.count == 1 && function->results.at[0] == node;
  text_format(w->text, "  %s%s = %s %s(", is_root ? "ROOT " : "", value_name(w, node), type, op);
}

// A send or a recv is two instructions in HLO; it and an infeed give their arrays as one element.
static void write_transfer(Writer *w, const Function *function, const Node *node) {
  const char *operands = operand_text(w, node), *op = opcode(w, node->op);
  Nodes arrays = all_but_last(node->op == OP_SEND ? node->operands : node->results);
  const char *arrays_type = type_text(w, arrays, NULL);
  const char *type =
      node->op == OP_SEND ? "token[]" : arena_format(w->arena, "(%s, token[])", arrays_type);
  if (node->op != OP_INFEED) {
    text_format(w->text, "  %%start.%d = (%s, u32[], token[]) %s(%s)", node->id, arrays_type, op,
                operands);
    hlo_write_attributes(w->text, node);
    end_line(w, node->source);
    operands = arena_format(w->arena, "%%start.%d", node->id);
    op = arena_format(w->arena, "%s-done", op);
  }
  if (node->results.count == 1 && node->op != OP_SEND) {
    text_format(w->text, "  %%done.%d = %s %s(%s)", node->id, type, op, operands);
    hlo_write_attributes(w->text, node);
    end_line(w, node->source);
    begin_node(w, function, node, "token[]", "get-tuple-element");
    text_format(w->text, "%%done.%d), index=1\n", node->id);
    return;
  }
  begin_node(w, function, node, type, op);
  text_format(w->text, "%s)", operands);
  hlo_write_attributes(w->text, node);
  end_line(w, node->source);
  if (node->op != OP_SEND && arrays.count > 1)
    text_format(w->text, "  %%arrays.%d = %s get-tuple-element(%s), index=0\n", node->id,
                arrays_type, value_name(w, node));
}

static void write_result(Writer *w, const Function *function, const Node *node) {
  const Node *tuple = node_operand(node, 0);
  const char *source = value_name(w, tuple);
  int64_t index = node_int(node, ATTR_INDEX);
  if ((tuple->op == OP_RECV || tuple->op == OP_INFEED) && tuple->results.count > 2) {
    if (index == tuple->results.count - 1)
      index = 1;
    else
      source = arena_format(w->arena, "%%arrays.%d", tuple->id);
  }
  begin_node(w, function, node, shape_text(w->arena, node->shape), opcode(w, OP_RESULT));
  text_format(w->text, "%s), index=%" PRId64 "\n", source, index);
}

static void write_parameter(Writer *w, FunctionKey key, const Node *node) {
  int64_t index = node_int(node, ATTR_INDEX);
  begin_node(w, key.function, node, shape_text(w->arena, node->shape),
             key.takes_tuple ? "get-tuple-element" : "parameter");
  text_format(w->text, key.takes_tuple ? "%%parameters), index=%" PRId64 : "%" PRId64 ")", index);
  if (key.function == w->module->entry && w->module->parameters[index].name) {
    text_format(w->text, ", metadata={op_name=");
    write_string(w, w->module->parameters[index].name);
    text_format(w->text, "}");
  }
  text_format(w->text, "\n");
}

static void write_instruction(Writer *w, const Function *function, const Node *node) {
  const char *operands = operand_text(w, node);
  begin_node(w, function, node, result_type(w, node), opcode(w, node->op));
  if (node->op == OP_CONSTANT)
    hlo_write_literal(w->text, node->shape, node_bytes(node, ATTR_LITERAL).at);
  text_format(w->text, "%s)", operands);
  if (node->op == OP_OUTFEED)
    text_format(w->text, ", outfeed_shape=%s", type_text(w, all_but_last(node->operands), NULL));
  hlo_write_attributes(w->text, node);
  write_regions(w, node);
  end_line(w, node->source);
}

static void write_body(Writer *w, FunctionKey key) {
  const Function *function = key.function;
  if (key.takes_tuple)
    text_format(w->text, "  %%parameters = %s parameter(0)\n",
                type_text(w, function->parameters, NULL));
  EACH (node, function->nodes) {
    switch ((*node)->op) {
    case OP_PARAMETER: write_parameter(w, key, *node); break;
    case OP_RESULT: write_result(w, function, *node); break;
    case OP_SEND:
    case OP_RECV:
    case OP_INFEED: write_transfer(w, function, *node); break;
    default: write_instruction(w, function, *node);
    }
  }
  if (function->results.count != 1)
    text_format(w->text, "  ROOT %%results = %s tuple(%s)\n", type_text(w, function->results, NULL),
                value_names(w, function->results));
}

// HLO wants a function written before its users.
static void write_function(Writer *w, FunctionKey key) {
  if (table_get(&w->functions, &key, sizeof key)) return;
  EACH (node, key.function->nodes)
    EACH (region, (*node)->regions) write_function(w, region_key(*node, *region));
  char *name = arena_format(w->arena, "%%%s.%zu", legal_name(w->arena, key.function->name),
                            w->functions.count);
  *table_slot(w->arena, &w->functions, &key, sizeof key) = name;
  text_format(w->text, "\n%s%s {\n", key.function == w->module->entry ? "ENTRY " : "", name);
  write_body(w, key);
  text_format(w->text, "}\n");
}

static void write_donations(Writer *w) {
  const Function *entry = w->module->entry;
  Text aliases = {.arena = w->arena}, donors = {.arena = w->arena};
  for (int i = 0; i < entry->parameters.count; i++) {
    int alias = w->module->parameters[i].alias;
    if (alias == ANY_ALIAS) text_format(&donors, "%s(%d, {})", donors.size ? ", " : "", i);
    if (alias >= 0)
      text_format(&aliases, "%s{%s}: (%d, {}, may-alias)", aliases.size ? ", " : "",
                  entry->results.count == 1 ? "" : ints_text(w->arena, INTS(alias)), i);
  }
  if (aliases.size) text_format(w->text, ", input_output_alias={ %s }", text_string(&aliases));
  if (donors.size) text_format(w->text, ", buffer_donor={ %s }", text_string(&donors));
}

static void write_named_string(Writer *w, const char *name, const char *string) {
  if (!string) return;
  text_format(w->text, " %s=", name);
  write_string(w, string);
}

static void write_ports(Writer *w, const char *key, const Port *ports, int count) {
  text_format(w->text, ", %s={", key);
  for (const Port *port = ports; port < ports + count; port++) {
    text_format(w->text, "%s{", port == ports ? "" : ", ");
    write_named_string(w, "name", port->name);
    write_named_string(w, "memory_kind", port->memory_kind);
    if (port->layout.count) text_format(w->text, " layout={%s}", ints_text(w->arena, port->layout));
    if (port->sharding)
      text_format(w->text, " sharding={%s}",
                  ints_text(w->arena, sharding_encode(w->arena, port->sharding)));
    text_format(w->text, "}");
  }
  text_format(w->text, "}");
}

static void write_module(Text *text, const Module *module, bool with_ports) {
  Writer w = {text->arena, text, module};
  text_format(text, "HloModule %s", legal_name(w.arena, module->name));
  write_donations(&w);
  if (module->replica_count > 1) text_format(text, ", replica_count=%d", module->replica_count);
  if (module->partition_count > 1)
    text_format(text, ", num_partitions=%d", module->partition_count);
  if (with_ports) {
    write_ports(&w, "systolic.parameters", module->parameters, module->entry->parameters.count);
    write_ports(&w, "systolic.results", module->results, module->entry->results.count);
  }
  text_format(text, "\n");
  write_function(&w, (FunctionKey){module->entry});
}

void write_hlo(Text *text, const Module *module) { write_module(text, module, false); }

void write_hlo_with_ports(Text *text, const Module *module) { write_module(text, module, true); }
