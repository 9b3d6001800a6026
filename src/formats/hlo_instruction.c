// Turns instructions into nodes. Most are a row of the op table; `special_ops` has the rest.
#include "formats/hlo_instruction.h"

#include "formats/hlo_attributes.h"
#include "formats/required.h"

#include <string.h>

typedef struct {
  Builder *b;
  Arena *arena;
  const HloScope *scope;
  const HloInstruction *instruction;
  const HloType *type; // Of the result. For the start of an asynchronous op, that of its end.
  Nodes operands;      // Flattened.
  Annotations annotations;
} Site;

// The attributes that name functions, in the order of a node's regions.
static const char *const region_attributes[] = {
    "to_apply",
    "calls",
    "condition",
    "body",
    "select",
    "scatter",
    "true_computation",
    "false_computation",
    "branch_computations",
    "called_computations",
};

// Those that do not bear on the values computed.
static const char *const ignored_attributes[] = {
    "metadata",
    "backend_config",
    "frontend_attributes",
    "sharding",
    "control-predecessors",
    "statistics",
    "origin",
    "kind",
    "algorithm",
    "result_accuracy",
    "is_composite",
    "constrain_layout",
    "device_ids",
    "outfeed_shape",
    "output_to_operand_aliasing",
    "schedule",
    "async_execution_thread",
    "execution_thread",
    "is_stable",
    "literal",
};

HloScope hlo_scope(Arena *arena) {
  HloScope scope = {0};
  for (Op op = 0; op < OP_COUNT; op++) {
    const char *name = hlo_opcode(arena, op);
    if (op != OP_RESULT && op != OP_PARAMETER && op != OP_CONSTANT)
      *table_slot(arena, &scope.ops, name, strlen(name)) = (void *)&op_table[op];
  }
  return scope;
}

HloScanner *hlo_find_attribute(HloAttributes attributes, const char *name) {
  EACH (attribute, attributes) {
    if (bytes_spell(attribute->name, name))
      return arena_copy(attribute->value.arena, &attribute->value, sizeof(HloScanner));
  }
  return NULL;
}

Annotations hlo_annotations(const HloScope *scope, const HloInstruction *instruction) {
  if (scope->partition_count == 1 || scope->is_optimized) return (Annotations){0};
  HloScanner *s = hlo_find_attribute(instruction->attributes, "sharding");
  return s ? read_annotations(s, scope->partition_count) : (Annotations){0};
}

static bool is_listed(Bytes name, const char *const *list, int count) {
  for (int i = 0; i < count; i++)
    if (bytes_spell(name, list[i])) return true;
  return false;
}

static HloScanner *required_attribute(const Site *site, const char *name) {
  HloScanner *s = hlo_find_attribute(site->instruction->attributes, name);
  if (!s)
    fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT, "expected the attribute '%s'", name);
  return s;
}

static const HloInstruction *operand(const Site *site, int index) {
  int count = site->instruction->operands.count;
  if (index >= count)
    fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT,
            "expected at least %d operand%s, found %d", index + 1, index ? "s" : "", count);
  return site->instruction->operands.at[index];
}

static const HloType *operand_tuple(const Site *site) {
  HloType *tuple = NEW(site->arena, HloType, 1);
  *tuple = HLO_EMPTY_TUPLE;
  EACH (each, site->instruction->operands) hlo_tuple_append(site->arena, tuple, (*each)->type);
  return tuple;
}

static const HloType *element_type(const Site *site, const HloType *tuple, int64_t index) {
  return hlo_tuple_element(site->arena, site->b->source, tuple, index);
}

static Nodes element_values(const Site *site, const HloInstruction *tuple, int64_t index) {
  const HloType *element = element_type(site, &tuple->type, index);
  return nodes_range(tuple->values, element->first_leaf,
                     element->first_leaf + element->leaves.count);
}

static Function *read_function(const Site *site, HloScanner *s) {
  HloScanner start = *s;
  Bytes name = hlo_word(s, "the name of a computation");
  Function *function = table_get(&site->scope->functions, name.at, name.size);
  if (!function) hlo_unexpected(&start, "a computation that is defined above");
  return function;
}

static Functions read_regions(const Site *site) {
  Functions regions = {0};
  for (int i = 0; i < COUNT_OF(region_attributes); i++) {
    HloScanner *s = hlo_find_attribute(site->instruction->attributes, region_attributes[i]);
    if (!s) continue;
    if (!hlo_accept(s, "{"))
      PUSH(site->arena, &regions, read_function(site, s));
    else
      for (int k = 0; hlo_more(s, "}", k); k++) PUSH(site->arena, &regions, read_function(site, s));
  }
  return regions;
}

// A dot's algorithm, such as dot_bf16_bf16_f32_x3, is kept as the precision that gives at least as
// many bits.
static void apply_algorithm(const Site *site, Attrs *attrs) {
  HloScanner *s = hlo_find_attribute(site->instruction->attributes, "algorithm");
  if (!s) return;
  Bytes word = hlo_word(s, "an algorithm");
  const char *name = arena_string(site->arena, word.at, word.size);
  bool is_narrow = strstr(name, "dot_bf16_") || strstr(name, "f8");
  if (!strcmp(name, "unset") || (is_narrow && !strstr(name, "_x"))) return;
  Precision precision = is_narrow && strstr(name, "_x3") ? PRECISION_HIGH : PRECISION_HIGHEST;
  Attr attr = {ATTR_PRECISION, .ints = ints_filled(site->arena, 2, precision)};
  EACH (stated, *attrs)
    if (stated->key == ATTR_PRECISION) {
      *stated = attr;
      return;
    }
  PUSH(site->arena, attrs, attr);
}

static void read_attribute(const HloAttribute *attribute, HloAttrs *into) {
  HloScanner s = attribute->value;
  Bytes name = attribute->name;
  if (hlo_read_attribute(&s, name, into)) {
    if (s.at < attribute->end) hlo_unexpected(&s, "the end of the value");
  } else if (!is_listed(name, ignored_attributes, COUNT_OF(ignored_attributes)) &&
             !is_listed(name, region_attributes, COUNT_OF(region_attributes))) {
    fail_at(s.arena, attribute->source, SY_INVALID_ARGUMENT,
            "expected an attribute of %s, found '%.*s'", op_name(into->op), (int)name.size,
            name.at);
  }
}

static Draft draft_of(const Site *site, Op op) {
  HloAttrs attrs = {op, site->type, op == OP_CUSTOM_CALL ? operand_tuple(site) : NULL};
  EACH (attribute, site->instruction->attributes) read_attribute(attribute, &attrs);
  // An all-to-all of a tuple has no dimension.
  const OpAttr *rows = op_table[op].attrs;
  for (int i = 0; i < OP_MOST_ATTRS && op != OP_ALL_TO_ALL; i++)
    if (rows[i].hlo_name && attr_is_required(op, rows[i].key))
      required_attribute(site, rows[i].hlo_name);
  if (op_is_product(op)) apply_algorithm(site, &attrs.attrs);
  return (Draft){op, site->operands, attrs.attrs, read_regions(site), site->type->leaves};
}

static Nodes build_draft(const Site *site, Draft draft) {
  if (!is_placed(draft.op, site->annotations)) return build_values(site->b, draft);
  Nodes operands = draft.operands;
  Builder placed = begin_placed(site->b, operands);
  draft.operands = placed.function->parameters;
  return finish_placed(site->b, &placed, operands, build_values(&placed, draft), site->annotations);
}

// A value for a leaf that only XLA's runtime looks at, such as the context of an asynchronous op.
static Node *placeholder(const Site *site, Shape shape) {
  if (shape.dtype == DTYPE_TOKEN) return build(site->b, (Draft){OP_AFTER_ALL});
  return build_full(site->b, shape, 0);
}

static Nodes build_placeholders(const Site *site) {
  Nodes values = {0};
  EACH (leaf, site->type->leaves) PUSH(site->arena, &values, placeholder(site, *leaf));
  return values;
}

// XLA's TPU compiler lets bf16 and f32 stand for each other. Such an op works in f32.

static bool mixes_precisions(const Site *site) {
  if (!site->scope->is_optimized || site->type->is_tuple) return false;
  uint64_t seen = UINT64_C(1) << site->type->leaves.at[0].dtype;
  EACH (value, site->operands) seen |= UINT64_C(1) << (*value)->shape.dtype;
  return seen >> DTYPE_BF16 & seen >> DTYPE_F32 & 1;
}

static Nodes build_in_f32(const Site *site, Draft draft) {
  Shape declared = site->type->leaves.at[0];
  Shape wide = {declared.dtype == DTYPE_BF16 ? DTYPE_F32 : declared.dtype, declared.dims};
  draft.shapes = (Shapes){&wide, 1};
  draft.operands = nodes_copy(site->arena, draft.operands);
  EACH (value, draft.operands)
    if ((*value)->shape.dtype == DTYPE_BF16) *value = build_convert(site->b, *value, DTYPE_F32);
  return nodes_of_one(site->arena, build_convert(site->b, build(site->b, draft), declared.dtype));
}

static Nodes build_op(const Site *site, Op op) {
  Draft draft = draft_of(site, op);
  bool may_mix =
      op_has(op, TRAIT_ELEMENTWISE | TRAIT_MOVES) && op != OP_CONVERT && op != OP_BITCAST;
  return may_mix && mixes_precisions(site) ? build_in_f32(site, draft) : build_draft(site, draft);
}

// Ops that only arrange values

static Nodes build_tuple(const Site *site) { return site->operands; }

static Nodes build_first_operand(const Site *site) { return operand(site, 0)->values; }

static Nodes build_copy(const Site *site) {
  if (!mixes_precisions(site)) return build_first_operand(site);
  return nodes_of_one(site->arena,
                      build_convert(site->b, site->operands.at[0], site->type->leaves.at[0].dtype));
}

static Nodes build_element(const Site *site) {
  return element_values(site, operand(site, 0), hlo_integer(required_attribute(site, "index")));
}

static Nodes build_literals(const Site *site) {
  Nodes values = {0};
  for (int i = 0; i < site->instruction->literals.count; i++)
    PUSH(site->arena, &values,
         build_constant(site->b, site->type->leaves.at[i], site->instruction->literals.at[i]));
  return values;
}

static Nodes build_memory_view(const Site *site) {
  return nodes_of_one(site->arena,
                      hlo_build_bitcast(site->b, site->operands, operand_tuple(site), site->type));
}

static Nodes build_dimension_size(const Site *site) {
  const HloType *type = &operand(site, 0)->type;
  HloScanner *s = required_attribute(site, "dimensions"), start = *s;
  Ints axes = hlo_integers(s, "{", "}");
  Ints dims = type->is_tuple ? NO_INTS : type->leaves.at[0].dims;
  if (axes.count != 1 || axes.at[0] < 0 || axes.at[0] >= dims.count)
    hlo_unexpected(&start, "one dimension of the operand");
  return nodes_of_one(site->arena,
                      build_full_int(site->b, (Shape){DTYPE_S32}, dims.at[axes.at[0]]));
}

// Control flow

static Nodes build_call(const Site *site) { return build_op(site, OP_CALL); }

// A function of all `arguments` that calls `branch` on `count` of them, from `first`.
static Function *widen_branch(const Site *site, Function *branch, Nodes arguments, int first,
                              int count) {
  Builder b = builder_begin_region(site->b, branch->name);
  Nodes parameters = {0};
  EACH (argument, arguments)
    PUSH(site->arena, &parameters, build_parameter(&b, (*argument)->shape));
  Nodes own = nodes_range(parameters, first, first + count);
  return builder_finish(&b, build_values(&b, (Draft){OP_CALL, own, .regions = FUNCTIONS(branch)}));
}

// In HLO each branch has an operand of its own; in the graph they all take the same ones.
static Nodes build_conditional(const Site *site) {
  Draft draft = draft_of(site, OP_CASE);
  int count = draft.regions.count;
  if (operand(site, 0)->type.is_tuple || !count || site->instruction->operands.count != count + 1)
    fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT,
            "expected an index and an operand for each of %d branches, found %d operands", count,
            site->instruction->operands.count);
  bool is_shared = true;
  for (int i = 1; i < count; i++) is_shared &= operand(site, i + 1) == operand(site, 1);
  Nodes arguments = nodes_range(site->operands, 1, site->operands.count);
  if (is_shared) arguments = operand(site, 1)->values;
  for (int i = 0, first = 0; i < count && !is_shared; i++) {
    int own = operand(site, i + 1)->values.count;
    draft.regions.at[i] = widen_branch(site, draft.regions.at[i], arguments, first, own);
    first += own;
  }
  Node *index = site->operands.at[0];
  if (index->shape.dtype == DTYPE_PRED) // The true branch is the first.
    index = build_convert(site->b, build_unary(site->b, OP_NOT, index), DTYPE_S32);
  draft.operands = nodes_of_one(site->arena, index);
  nodes_append(site->arena, &draft.operands, arguments);
  return build_values(site->b, draft);
}

// The world outside

// Without a dimension to split, there is an operand for each member of a group, and a result from
// each.
static Nodes build_all_to_all_of_pieces(const Site *site, Draft draft) {
  Builder *b = site->b;
  int64_t members = node_int(&(Node){.attrs = draft.attrs}, ATTR_GROUP_SIZE);
  if (!site->operands.count || (members && members != site->operands.count))
    fail_at(site->arena, b->source, SY_INVALID_ARGUMENT,
            "expected an array for each member of a group, found %d", site->operands.count);
  Node *pieces = build_stack(b, site->operands, 0);
  Node *received =
      build(b, (Draft){OP_ALL_TO_ALL, NODES(pieces), draft.attrs, .shapes = SHAPES(pieces->shape)});
  Nodes values = LIST_NEW(site->arena, Nodes, site->operands.count);
  for (int i = 0; i < values.count; i++) values.at[i] = build_pick(b, received, 0, i);
  return values;
}

static Nodes build_all_to_all(const Site *site) {
  Draft draft = draft_of(site, OP_ALL_TO_ALL);
  const Node stated = {.attrs = draft.attrs};
  if (!node_attr(&stated, ATTR_AXIS)) return build_all_to_all_of_pieces(site, draft);
  if (!node_attr(&stated, ATTR_CONCAT_AXIS))
    PUSH(site->arena, &draft.attrs,
         (Attr){ATTR_CONCAT_AXIS, .integer = node_int(&stated, ATTR_AXIS)});
  return build_values(site->b, draft);
}

// Both give (arrays, context, token).
static Nodes build_transfer(const Site *site, Op op) {
  Draft draft = draft_of(site, op);
  draft.shapes = (Shapes){0};
  if (op == OP_RECV)
    EACH (leaf, element_type(site, site->type, 0)->leaves) PUSH(site->arena, &draft.shapes, *leaf);
  PUSH(site->arena, &draft.shapes, (Shape){DTYPE_TOKEN});
  Nodes results = build_draft(site, draft), values = {0};
  nodes_append(site->arena, &values,
               op == OP_RECV ? nodes_range(results, 0, results.count - 1)
                             : operand(site, 0)->values);
  PUSH(site->arena, &values, placeholder(site, (Shape){DTYPE_U32}));
  PUSH(site->arena, &values, results.at[results.count - 1]);
  return values;
}

static Nodes build_send(const Site *site) { return build_transfer(site, OP_SEND); }
static Nodes build_recv(const Site *site) { return build_transfer(site, OP_RECV); }
static Nodes build_send_done(const Site *site) { return element_values(site, operand(site, 0), 2); }

static Nodes build_recv_done(const Site *site) {
  Nodes values = element_values(site, operand(site, 0), 0);
  nodes_append(site->arena, &values, build_send_done(site));
  return values;
}

// Custom calls that XLA's own passes leave in a program

static Nodes build_top_k(const Site *site) {
  Ints dims = site->type->leaves.count ? site->type->leaves.at[0].dims : NO_INTS;
  Attrs count = ATTRS({ATTR_COUNT, .integer = dims.count ? dims.at[dims.count - 1] : 0});
  return build_values(site->b, (Draft){OP_TOP_K, site->operands, count});
}

typedef struct {
  const char *name;
  Nodes (*build)(const Site *site);
} Special;

static const Special *find_special(const Special *list, Bytes name) {
  while (list->name && !bytes_spell(name, list->name)) list++;
  return list->name ? list : NULL;
}

static const Special special_targets[] = {
    {"TopK", build_top_k},
    {"AllocateBuffer", build_placeholders},
    {"AssumeGatherIndicesInBound", build_first_operand},
    {"ConcatBitcast", build_memory_view},
    {0},
};

static Nodes build_custom_call(const Site *site) {
  Bytes target = hlo_string(required_attribute(site, "custom_call_target"));
  HloScanner *s = hlo_find_attribute(site->instruction->attributes, "backend_config");
  Bytes config = s && hlo_peek(s) == '"' ? hlo_string(s) : (Bytes){""};
  Node *sharded = build_sharding_call(site->b, target.at, config, site->operands,
                                      site->type->leaves, site->annotations);
  if (sharded) return nodes_of_one(site->arena, sharded);
  const Special *special = find_special(special_targets, (Bytes){target.at, strlen(target.at)});
  return special ? special->build(site) : build_op(site, OP_CUSTOM_CALL);
}

static const Special special_ops[] = {
    {"constant", build_literals},
    {"tuple", build_tuple},
    {"get-tuple-element", build_element},
    {"copy", build_copy},
    {"domain", build_first_operand},
    {"add-dependency", build_first_operand},
    {"bitcast", build_memory_view},
    {"get-dimension-size", build_dimension_size},
    {"fusion", build_call},
    {"conditional", build_conditional},
    {"custom-call", build_custom_call},
    {"all-to-all", build_all_to_all},
    {"send", build_send},
    {"send-done", build_send_done},
    {"recv", build_recv},
    {"recv-done", build_recv_done},
    {0},
};

static Nodes build_synchronous(const Site *site, Bytes opcode) {
  const Special *special = find_special(special_ops, opcode);
  if (special) return special->build(site);
  const OpInfo *info = table_get(&site->scope->ops, opcode.at, opcode.size);
  if (!info)
    fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT,
            "expected a supported operation, found '%.*s'", (int)opcode.size, opcode.at);
  return build_op(site, (Op)(info - op_table));
}

// Asynchronous pairs. The start does the work, and gives (operands, result, context...); a copy's
// has the first two the other way round, and an all-reduce's gives only the result.

static int result_position(Bytes base) { return bytes_spell(base, "copy") ? 0 : 1; }

static Nodes build_start(const Site *site, Bytes base) {
  if (bytes_spell(base, "all-reduce")) return build_synchronous(site, base);
  int position = result_position(base);
  Site inner = *site;
  inner.type = element_type(site, site->type, position);
  Nodes results = bytes_spell(base, "async") ? build_call(&inner) : build_synchronous(&inner, base);
  Nodes values = {0};
  nodes_append(site->arena, &values, position ? site->operands : results);
  nodes_append(site->arena, &values, position ? results : site->operands);
  while (values.count < site->type->leaves.count)
    PUSH(site->arena, &values, placeholder(site, site->type->leaves.at[values.count]));
  return values;
}

static bool remove_suffix(Bytes *word, const char *suffix) {
  size_t length = strlen(suffix);
  if (word->size <= length || memcmp(word->at + word->size - length, suffix, length) != 0)
    return false;
  word->size -= length;
  return true;
}

static Nodes build_any(const Site *site) {
  Bytes opcode = site->instruction->opcode;
  const Special *special = find_special(special_ops, opcode);
  if (special) return special->build(site);
  if (remove_suffix(&opcode, "-start")) return build_start(site, opcode);
  if (remove_suffix(&opcode, "-update")) return build_first_operand(site);
  if (!remove_suffix(&opcode, "-done")) return build_synchronous(site, opcode);
  if (bytes_spell(opcode, "all-reduce")) return build_first_operand(site);
  return element_values(site, operand(site, 0), result_position(opcode));
}

static void check_declared_type(const Site *site, Nodes values) {
  Shapes declared = site->type->leaves;
  if (values.count != declared.count)
    fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT,
            "expected a type with %d array%s, found one with %d", values.count,
            values.count == 1 ? "" : "s", declared.count);
  for (int i = 0; i < values.count; i++)
    if (!shape_equal(values.at[i]->shape, declared.at[i]))
      fail_at(site->arena, site->b->source, SY_INVALID_ARGUMENT, "expected the type %s, found %s",
              shape_text(site->arena, values.at[i]->shape),
              shape_text(site->arena, declared.at[i]));
}

void hlo_build_instruction(Builder *b, const HloScope *scope, HloInstruction *instruction) {
  Site site = {b, b->arena, scope, instruction, &instruction->type};
  b->source = instruction->source;
  // One operand is shared, not copied, so that taking a large tuple apart is linear in its size.
  if (instruction->operands.count == 1)
    site.operands = operand(&site, 0)->values;
  else
    EACH (each, instruction->operands) nodes_append(b->arena, &site.operands, (*each)->values);
  site.annotations = hlo_annotations(scope, instruction);
  Nodes values = build_any(&site);
  check_declared_type(&site, values);
  bool is_constrained = bytes_spell(instruction->opcode, "custom-call") && values.count == 1 &&
                        values.at[0]->op == OP_CONSTRAIN;
  if (!is_constrained) values = build_annotated(b, values, site.annotations);
  instruction->values = nodes_range(values, 0, values.count);
}
