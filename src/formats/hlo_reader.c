// The grammar of HLO text: a header, tables of source locations, and computations.
//
// A computation is parsed whole and then built, because its parameters may come in any order.
#include "formats/read.h"

#include "formats/hlo_instruction.h"
#include "formats/hlo_literal.h"

#include <inttypes.h>
#include <string.h>

typedef LIST(HloInstruction *) Instructions;

typedef struct {
  Bytes name;
  bool is_marked; // As the ENTRY.
  Function *function;
  Instructions parameters; // By number.
  const HloInstruction *root;
} Computation;

typedef struct {
  Arena *arena;
  HloScanner s;
  HloScope scope;
  // The module's debug tables. Entries are numbered from 1.
  LIST(const char *) files;
  LIST(Source) locations, frames;
} Reader;

// A name without the number that XLA adds to make it unique.
static const char *stem(Arena *arena, Bytes name) {
  size_t size = name.size;
  while (size && name.at[size - 1] >= '0' && name.at[size - 1] <= '9') size--;
  bool is_numbered = size > 1 && size < name.size && name.at[size - 1] == '.';
  return arena_string(arena, name.at, is_numbered ? size - 1 : name.size);
}

static HloAttribute read_attribute(HloScanner *s) {
  HloAttribute attribute = {.source = hlo_place(s)};
  attribute.name = hlo_word(s, "the name of an attribute");
  hlo_expect(s, "=");
  hlo_peek(s);
  attribute.value = *s;
  hlo_skip_value(s);
  attribute.end = s->at;
  return attribute;
}

// `, name=value` any number of times.
static HloAttributes read_attributes(HloScanner *s) {
  HloAttributes attributes = {0};
  while (hlo_accept(s, ",")) PUSH(s->arena, &attributes, read_attribute(s));
  return attributes;
}

// `{name=value name=value}`
static HloAttributes read_record(HloScanner *s) {
  HloAttributes fields = {0};
  hlo_expect(s, "{");
  while (!hlo_accept(s, "}")) PUSH(s->arena, &fields, read_attribute(s));
  return fields;
}

// The attribute as a count or a position, or 0 if it is absent or could be neither.
static int small_integer(HloAttributes attributes, const char *name) {
  HloScanner *s = hlo_find_attribute(attributes, name);
  int64_t value = s ? hlo_integer(s) : 0;
  return value > 0 && value <= INT32_MAX ? (int)value : 0;
}

// Source locations

static bool accept_row_number(HloScanner *s) {
  if (hlo_peek(s) < '0' || hlo_peek(s) > '9') return false;
  hlo_integer(s);
  return true;
}

static void read_debug_tables(Reader *r) {
  HloScanner *s = &r->s;
  if (hlo_accept_word(s, "FileNames"))
    while (accept_row_number(s)) PUSH(r->arena, &r->files, hlo_string(s).at);
  if (hlo_accept_word(s, "FunctionNames"))
    while (accept_row_number(s)) hlo_string(s);
  if (hlo_accept_word(s, "FileLocations"))
    while (accept_row_number(s)) {
      HloAttributes fields = read_record(s);
      int file = small_integer(fields, "file_name_id");
      PUSH(r->arena, &r->locations,
           (Source){file && file <= r->files.count ? r->files.at[file - 1] : NULL,
                    small_integer(fields, "line"), small_integer(fields, "column")});
    }
  if (hlo_accept_word(s, "StackFrames"))
    while (accept_row_number(s)) {
      int row = small_integer(read_record(s), "file_location_id");
      PUSH(r->arena, &r->frames,
           row && row <= r->locations.count ? r->locations.at[row - 1] : (Source){0});
    }
}

static HloAttributes read_metadata(const HloInstruction *instruction) {
  HloScanner *s = hlo_find_attribute(instruction->attributes, "metadata");
  return s ? read_record(s) : (HloAttributes){0};
}

// Where the instruction was written before it was HLO. The file is NULL if that is unknown.
static Source original_source(const Reader *r, const HloInstruction *instruction) {
  HloAttributes metadata = read_metadata(instruction);
  int frame = small_integer(metadata, "stack_frame_id");
  if (frame && frame <= r->frames.count) return r->frames.at[frame - 1];
  HloScanner *file = hlo_find_attribute(metadata, "source_file");
  return (Source){file ? hlo_string(file).at : NULL, small_integer(metadata, "source_line"),
                  small_integer(metadata, "source_column")};
}

// Computations

static void read_literals(HloScanner *s, const HloType *type, HloInstruction *constant) {
  if (!type->is_tuple) {
    PUSH(s->arena, &constant->literals, hlo_read_literal(s, type->leaves.at[0]));
    return;
  }
  hlo_expect(s, "(");
  EACH (element, type->elements) {
    if (element != type->elements.at) hlo_expect(s, ",");
    read_literals(s, element, constant);
  }
  hlo_expect(s, ")");
}

static HloInstruction *read_operand(HloScanner *s, const Table *defined) {
  if (hlo_type_is_next(s)) hlo_read_type(s);
  HloScanner start = *s;
  Bytes name = hlo_word(s, "an operand");
  HloInstruction *operand = table_get(defined, name.at, name.size);
  if (!operand) hlo_unexpected(&start, "a value that is defined above");
  return operand;
}

static HloInstruction *read_instruction(HloScanner *s, Table *defined) {
  HloInstruction *instruction = NEW(s->arena, HloInstruction, 1);
  HloScanner start = *s;
  Bytes name = instruction->name = hlo_word(s, "an instruction or '}'");
  if (table_get(defined, name.at, name.size))
    hlo_unexpected(&start, "a name that is not yet taken");
  hlo_expect(s, "=");
  instruction->type = hlo_read_type(s);
  instruction->source = hlo_place(s);
  instruction->opcode = hlo_word(s, "an operation");
  hlo_expect(s, "(");
  if (bytes_spell(instruction->opcode, "parameter")) {
    instruction->is_parameter = true;
    instruction->number = hlo_integer(s);
    hlo_expect(s, ")");
  } else if (bytes_spell(instruction->opcode, "constant")) {
    read_literals(s, &instruction->type, instruction);
    hlo_expect(s, ")");
  } else {
    while (hlo_more(s, ")", instruction->operands.count))
      PUSH(s->arena, &instruction->operands, read_operand(s, defined));
  }
  instruction->attributes = read_attributes(s);
  *table_slot(s->arena, defined, name.at, name.size) = instruction;
  return instruction;
}

static Instructions read_body(HloScanner *s, const HloInstruction **out_root) {
  Table defined = {0};
  Instructions body = {0};
  const HloInstruction *root = NULL;
  hlo_expect(s, "{");
  do {
    HloScanner start = *s;
    bool is_root = hlo_accept_word(s, "ROOT");
    if (is_root && root) hlo_unexpected(&start, "only one ROOT");
    PUSH(s->arena, &body, read_instruction(s, &defined));
    if (is_root) root = body.at[body.count - 1];
  } while (!hlo_accept(s, "}"));
  *out_root = root ? root : body.at[body.count - 1];
  return body;
}

static Instructions order_parameters(Arena *arena, Instructions body) {
  int count = 0;
  EACH (instruction, body) count += (*instruction)->is_parameter;
  Instructions parameters = LIST_NEW(arena, Instructions, count);
  EACH (instruction, body) {
    int64_t number = (*instruction)->number;
    if (!(*instruction)->is_parameter) continue;
    if (number < 0 || number >= count || parameters.at[number])
      fail_at(arena, (*instruction)->source, SY_INVALID_ARGUMENT,
              "expected each parameter number below %d once, found %" PRId64, count, number);
    parameters.at[number] = *instruction;
  }
  return parameters;
}

// An instruction's own errors name its place in this text; later ones name its original source.
static void build_instruction(Reader *r, Builder *b, HloInstruction *instruction) {
  int first = b->function->nodes.count;
  hlo_build_instruction(b, &r->scope, instruction);
  Source source = original_source(r, instruction);
  for (int i = first; source.file && i < b->function->nodes.count; i++)
    b->function->nodes.at[i]->source = source;
}

static Computation read_computation(Reader *r) {
  HloScanner *s = &r->s;
  Computation c = {.is_marked = hlo_accept_word(s, "ENTRY")};
  HloScanner start = *s;
  c.name = hlo_word(s, "a computation");
  if (table_get(&r->scope.functions, c.name.at, c.name.size))
    hlo_unexpected(&start, "a name that is not yet taken");
  if (hlo_peek(s) == '(') { // A signature, which only repeats what the body says.
    hlo_skip_group(s);
    hlo_expect(s, "->");
    hlo_read_type(s);
  }
  Instructions body = read_body(s, &c.root);
  read_attributes(s);

  Builder b = builder_begin(r->arena, stem(r->arena, c.name));
  c.parameters = order_parameters(r->arena, body);
  EACH (parameter, c.parameters) {
    b.source = (*parameter)->source;
    EACH (leaf, (*parameter)->type.leaves)
      PUSH(r->arena, &(*parameter)->values, build_parameter(&b, *leaf));
  }
  EACH (instruction, body)
    if (!(*instruction)->is_parameter) build_instruction(r, &b, *instruction);
  c.function = builder_finish(&b, c.root->values);
  *table_slot(r->arena, &r->scope.functions, c.name.at, c.name.size) = c.function;
  return c;
}

// The module

static Computation read_computations(Reader *r, const char *entry) {
  Computation chosen = {0};
  bool is_settled = false;
  do {
    Computation c = read_computation(r);
    bool is_exact = entry ? bytes_spell(c.name, entry) : c.is_marked;
    if (!is_settled && (is_exact || !entry || !strcmp(c.function->name, entry))) chosen = c;
    is_settled |= is_exact;
    hlo_peek(&r->s);
  } while (r->s.at < r->s.end);
  if (!chosen.function)
    fail_at(r->arena, (Source){r->s.file}, SY_NOT_FOUND, "there is no computation named '%s'",
            entry);
  return chosen;
}

static const char *parameter_name(Arena *arena, const HloInstruction *parameter) {
  if (parameter->type.is_tuple) return NULL;
  HloScanner *given = hlo_find_attribute(read_metadata(parameter), "op_name");
  if (given) return hlo_string(given).at;
  const char *name = stem(arena, parameter->name);
  return strcmp(name, "parameter") != 0 ? name : NULL;
}

static Port *new_ports(Arena *arena, int count) {
  Port *ports = NEW(arena, Port, count);
  for (int i = 0; i < count; i++) ports[i].alias = NO_ALIAS;
  return ports;
}

static void read_ports(const Reader *r, const HloInstruction *instruction, Port *ports) {
  Annotations annotations = hlo_annotations(&r->scope, instruction);
  Nodes values = instruction->values;
  for (int i = 0; i < values.count; i++) {
    ports[i].sharding = annotated_sharding(r->arena, instruction->source, annotations, i,
                                           values.count, values.at[i]->shape);
    HloLayout layout = instruction->type.layouts.at[i];
    if (layout.is_written) ports[i].layout = layout.minor_to_major;
  }
}

static const Sharding *read_encoded_sharding(HloScanner *s, const Module *module, int rank) {
  Source place = hlo_place(s);
  Node holder = {.attrs = ATTRS({ATTR_SHARDING, .ints = hlo_integers(s, "{", "}")})};
  const Sharding *sharding = node_sharding(s->arena, &holder);
  const char *fault = sharding ? sharding_fault(s->arena, sharding, rank) : "it ends early";
  if (fault) fail_at(s->arena, place, SY_INVALID_ARGUMENT, "a port's sharding is bad: %s", fault);
  return module->partition_count > 1 ? sharding : NULL;
}

static Ints read_port_layout(HloScanner *s, int rank) {
  Source place = hlo_place(s);
  Ints layout = hlo_integers(s, "{", "}");
  bool is_permutation = layout.count == rank;
  for (int axis = 0; axis < rank; axis++) is_permutation &= ints_contain(layout, axis);
  if (!is_permutation)
    fail_at(s->arena, place, SY_INVALID_ARGUMENT, "expected an order of %d dimensions", rank);
  return layout;
}

// As write_hlo_with_ports gives them: {{name="x" sharding={...}}, {}}
static void read_stated_ports(HloScanner *s, const Module *module, Port *ports, Nodes nodes) {
  if (s) hlo_expect(s, "{");
  for (int i = 0; s && hlo_more(s, "}", i); i++) {
    if (i == nodes.count) hlo_unexpected(s, "no more ports");
    HloAttributes fields = read_record(s);
    HloScanner *name = hlo_find_attribute(fields, "name");
    HloScanner *kind = hlo_find_attribute(fields, "memory_kind");
    HloScanner *layout = hlo_find_attribute(fields, "layout");
    HloScanner *sharding = hlo_find_attribute(fields, "sharding");
    int rank = node_rank(nodes.at[i]);
    ports[i] =
        (Port){name ? hlo_string(name).at : NULL, kind ? hlo_string(kind).at : NULL, ports[i].alias,
               sharding ? read_encoded_sharding(sharding, module, rank) : NULL,
               layout ? read_port_layout(layout, rank) : NO_INTS};
  }
}

// input_output_alias={ {1}: (0, {}, may-alias) }, and buffer_donor={ (0, {}) }
static void read_donations(HloAttributes header, const Computation *entry, Module *module) {
  HloType parameters = HLO_EMPTY_TUPLE;
  EACH (parameter, entry->parameters)
    hlo_tuple_append(module->arena, &parameters, (*parameter)->type);
  HloScanner *s = hlo_find_attribute(header, "buffer_donor");
  if (s) hlo_expect(s, "{");
  for (int i = 0; s && hlo_more(s, "}", i); i++) {
    module->parameters[hlo_read_numbered_leaf(s, &parameters)].alias = ANY_ALIAS;
    hlo_expect(s, ")");
  }
  s = hlo_find_attribute(header, "input_output_alias");
  if (s) hlo_expect(s, "{");
  for (int i = 0; s && hlo_more(s, "}", i); i++) {
    int result = hlo_read_leaf(s, &entry->root->type);
    hlo_expect(s, ":");
    module->parameters[hlo_read_numbered_leaf(s, &parameters)].alias = result;
    if (hlo_accept(s, ",")) hlo_choice(s, (const char *[]){"may-alias", "must-alias", NULL});
    hlo_expect(s, ")");
  }
}

Module read_hlo(Arena *arena, Bytes text, const ReadOptions *options) {
  const char *file = options->file ? arena_format(arena, "%s", options->file) : NULL;
  Reader r = {arena, hlo_scanner(arena, text, file), hlo_scope(arena)};
  Bytes name = {"module", strlen("module")};
  HloAttributes header = {0};
  if (hlo_accept_word(&r.s, "HloModule")) {
    name = hlo_word(&r.s, "the module's name");
    header = read_attributes(&r.s);
  }
  HloScanner *is_scheduled = hlo_find_attribute(header, "is_scheduled");
  r.scope.is_optimized = is_scheduled && !hlo_accept_word(is_scheduled, "false");
  r.scope.partition_count = (int)max64(small_integer(header, "num_partitions"), 1);
  read_debug_tables(&r);
  Computation entry = read_computations(&r, options->entry);

  Module module = {
      .arena = arena,
      .name = arena_string(arena, name.at, name.size),
      .entry = entry.function,
      .parameters = new_ports(arena, entry.function->parameters.count),
      .results = new_ports(arena, entry.function->results.count),
      .replica_count = (int)max64(small_integer(header, "replica_count"), 1),
      .partition_count = r.scope.partition_count,
  };
  Port *port = module.parameters;
  EACH (parameter, entry.parameters) {
    read_ports(&r, *parameter, port);
    for (int i = 0; i < (*parameter)->values.count; i++)
      (port++)->name = parameter_name(arena, *parameter);
  }
  read_ports(&r, entry.root, module.results);
  if (!entry.is_marked && options->entry) return module;
  read_donations(header, &entry, &module);
  read_stated_ports(hlo_find_attribute(header, "systolic.parameters"), &module, module.parameters,
                    entry.function->parameters);
  read_stated_ports(hlo_find_attribute(header, "systolic.results"), &module, module.results,
                    entry.function->results);
  return module;
}
