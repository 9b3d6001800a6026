#include "formats/hlo_attributes.h"

#include "formats/hlo_literal.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const booleans[] = {"false", "true", NULL};

// The words that stand for the values 0, 1, ... of a key.
static const char *const *const key_words[ATTR_KEY_COUNT] = {
    [ATTR_DIRECTION] = WORDS("EQ", "NE", "GE", "GT", "LE", "LT"),
    [ATTR_PRECISION] = WORDS("default", "high", "highest"),
    [ATTR_FFT_TYPE] = WORDS("FFT", "IFFT", "RFFT", "IRFFT"),
    [ATTR_TRANSPOSE] = WORDS("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
    [ATTR_DISTRIBUTION] = WORDS("rng_uniform", "rng_normal"),
    [ATTR_ALGORITHM] = WORDS("rng_default", "rng_three_fry", "rng_philox"),
    [ATTR_API_VERSION] =
        WORDS("API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
              "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"),
    [ATTR_SORTED_INDICES] = booleans,
    [ATTR_UNIQUE_INDICES] = booleans,
    [ATTR_REVERSE] = booleans,
    [ATTR_STABLE] = booleans,
    [ATTR_LOWER] = booleans,
    [ATTR_LEFT_SIDE] = booleans,
    [ATTR_UNIT_DIAGONAL] = booleans,
    [ATTR_SIDE_EFFECT] = booleans,
    [ATTR_HOST_TRANSFER] = booleans,
    [ATTR_GLOBAL_IDS] = booleans,
};

// Keys with an HLO spelling that XLA does without when they are zero or empty. So are booleans.
static const bool is_optional[ATTR_KEY_COUNT] = {
    [ATTR_LHS_BATCH] = true,     [ATTR_RHS_BATCH] = true, [ATTR_OPERAND_BATCH] = true,
    [ATTR_INDICES_BATCH] = true, [ATTR_PRECISION] = true, [ATTR_CONFIG] = true,
    [ATTR_CHANNEL] = true,       [ATTR_RHS_GROUP] = true,
};

static const char *lower_case(Arena *arena, const char *prefix, const char *name) {
  char *lower = arena_format(arena, "%s%s", prefix, name);
  for (char *c = lower; *c; c++)
    if (*c >= 'A' && *c <= 'Z') *c += 'a' - 'A';
  return lower;
}

const char *hlo_opcode(Arena *arena, Op op) {
  const OpInfo *info = &op_table[op];
  return info->hlo_name ? info->hlo_name : lower_case(arena, "systolic.", info->name);
}

static const char *attribute_name(Arena *arena, const OpAttr *attr) {
  if (attr->key == ATTR_SHARDING) return "encoded_sharding"; // `sharding` is HLO's annotation.
  return attr->hlo_name ? attr->hlo_name : lower_case(arena, "", attr_name(attr->key));
}

static void add(HloScanner *s, HloAttrs *into, Attr attr) { PUSH(s->arena, &into->attrs, attr); }

static void add_ints(HloScanner *s, HloAttrs *into, AttrKey key, Ints ints) {
  add(s, into, (Attr){key, .ints = ints});
}

// A string, or a dictionary as it stands.
static Bytes read_bytes(HloScanner *s) {
  return hlo_peek(s) == '{' ? hlo_skip_group(s) : hlo_string(s);
}

// Attributes that hold one key

// HLO writes an axis as a list of one where it calls it `dimensions`.
static bool is_braced(const OpAttr *attr) {
  return attr_form(attr->key) == FORM_INTS ||
         (attr->hlo_name && !strcmp(attr->hlo_name, "dimensions"));
}

static int64_t read_number(HloScanner *s, AttrKey key) {
  return key_words[key] ? hlo_choice(s, key_words[key]) : hlo_integer(s);
}

static Attr read_plain(HloScanner *s, const OpAttr *spelling) {
  Attr attr = {spelling->key};
  if (attr_form(attr.key) == FORM_BYTES) {
    attr.bytes = read_bytes(s);
  } else if (attr_form(attr.key) == FORM_REAL) {
    memcpy(&attr.real, hlo_read_literal(s, (Shape){DTYPE_F64}), sizeof attr.real);
  } else if (attr_form(attr.key) == FORM_INTS) {
    attr.ints = NO_INTS;
    hlo_expect(s, "{");
    while (hlo_more(s, "}", attr.ints.count)) PUSH(s->arena, &attr.ints, read_number(s, attr.key));
  } else {
    if (is_braced(spelling)) hlo_expect(s, "{");
    attr.integer = read_number(s, attr.key);
    if (is_braced(spelling)) hlo_expect(s, "}");
  }
  return attr;
}

static void write_numbers(Text *text, AttrKey key, Ints numbers) {
  const char *const *words = key_words[key];
  int word_count = 0;
  while (words && words[word_count]) word_count++;
  EACH (number, numbers) {
    if (number != numbers.at) text_format(text, ",");
    if (words == booleans)
      text_format(text, "%s", booleans[*number != 0]);
    else if (*number >= 0 && *number < word_count)
      text_format(text, "%s", words[*number]);
    else
      text_format(text, "%" PRId64, *number);
  }
}

static bool is_unset(const Node *node, AttrKey key) {
  switch (attr_form(key)) {
  case FORM_INT: return !node_int(node, key);
  case FORM_INTS: return !node_ints(node, key).count;
  case FORM_BYTES: return !node_bytes(node, key).size;
  default: return false;
  }
}

static void write_plain(Text *text, const Node *node, const OpAttr *spelling) {
  AttrKey key = spelling->key;
  bool may_omit = !spelling->hlo_name || is_optional[key] || key_words[key] == booleans;
  bool is_absent = key == ATTR_PARTITION ? !node_attr(node, key) : is_unset(node, key); // 0 is one.
  if (may_omit && is_absent) return;
  text_format(text, ", %s=%s", attribute_name(text->arena, spelling),
              is_braced(spelling) ? "{" : "");
  switch (attr_form(key)) {
  case FORM_INT: write_numbers(text, key, INTS(node_int(node, key))); break;
  case FORM_INTS: write_numbers(text, key, node_ints(node, key)); break;
  case FORM_REAL:
    hlo_write_literal(text, (Shape){DTYPE_F64}, &(double){node_real(node, key)});
    break;
  case FORM_BYTES: hlo_write_string(text, node_bytes(node, key)); break;
  }
  if (is_braced(spelling)) text_format(text, "}");
}

// slice={[0:4], [1:9:2]}

static void read_slice(HloScanner *s, HloAttrs *into) {
  Ints starts = {0}, limits = {0}, strides = {0};
  hlo_expect(s, "{");
  while (hlo_more(s, "}", starts.count)) {
    hlo_expect(s, "[");
    PUSH(s->arena, &starts, hlo_integer(s));
    hlo_expect(s, ":");
    PUSH(s->arena, &limits, hlo_integer(s));
    PUSH(s->arena, &strides, hlo_accept(s, ":") ? hlo_integer(s) : 1);
    hlo_expect(s, "]");
  }
  add_ints(s, into, ATTR_STARTS, starts);
  add_ints(s, into, ATTR_LIMITS, limits);
  add_ints(s, into, ATTR_STRIDES, strides);
}

static void write_slice(Text *text, const Node *node) {
  text_format(text, ", slice={");
  for (int axis = 0; axis < node_rank(node); axis++) {
    text_format(text, "%s[%" PRId64 ":%" PRId64, axis ? ", " : "",
                node_ints(node, ATTR_STARTS).at[axis], node_ints(node, ATTR_LIMITS).at[axis]);
    int64_t stride = node_ints(node, ATTR_STRIDES).at[axis];
    if (stride != 1) text_format(text, ":%" PRId64, stride);
    text_format(text, "]");
  }
  text_format(text, "}");
}

// padding=1_2x0_0_3, and each field of window={size=3x3 pad=1_1x1_1}: an `x` separates the axes,
// and an `_` the keys. A third number may be left out.

typedef struct {
  const char *name;
  AttrKey keys[3];
  int64_t usual;
} Grid;

static const Grid padding_grid = {"padding", {ATTR_PAD_LOW, ATTR_PAD_HIGH, ATTR_PAD_INTERIOR}};
static const Grid window_grids[] = {
    {"size", {ATTR_SIZES}},
    {"stride", {ATTR_STRIDES}, 1},
    {"pad", {ATTR_PAD_LOW, ATTR_PAD_HIGH}},
    {"lhs_dilate", {ATTR_BASE_DILATIONS}, 1},
    {"rhs_dilate", {ATTR_WINDOW_DILATIONS}, 1},
    {"rhs_reversal", {ATTR_WINDOW_REVERSAL}},
};

// The next instruction may well begin with an `x`, so a separator must touch its number.
static bool accept_touching(HloScanner *s, const char *separator) {
  return s->at < s->end && *s->at == *separator && hlo_accept(s, separator);
}

static void read_grid(HloScanner *s, HloAttrs *into, const Grid *grid) {
  Ints lists[3] = {0};
  do {
    PUSH(s->arena, &lists[0], hlo_integer(s));
    if (!grid->keys[1]) continue;
    hlo_expect(s, "_");
    PUSH(s->arena, &lists[1], hlo_integer(s));
    if (grid->keys[2]) PUSH(s->arena, &lists[2], accept_touching(s, "_") ? hlo_integer(s) : 0);
  } while (accept_touching(s, "x"));
  for (int i = 0; i < 3 && grid->keys[i]; i++) add_ints(s, into, grid->keys[i], lists[i]);
}

static void write_grid(Text *text, const Node *node, const Grid *grid, Ints first) {
  bool has_third = grid->keys[2] && !ints_all_equal(node_ints(node, grid->keys[2]), 0);
  text_format(text, "%s=", grid->name);
  for (int axis = 0; axis < first.count; axis++) {
    text_format(text, "%s%" PRId64, axis ? "x" : "", first.at[axis]);
    if (grid->keys[1]) text_format(text, "_%" PRId64, node_ints(node, grid->keys[1]).at[axis]);
    if (has_third) text_format(text, "_%" PRId64, node_ints(node, grid->keys[2]).at[axis]);
  }
}

static void read_padding(HloScanner *s, HloAttrs *into) { read_grid(s, into, &padding_grid); }

static void write_padding(Text *text, const Node *node) {
  if (!node_rank(node)) return;
  text_format(text, ", ");
  write_grid(text, node, &padding_grid, node_ints(node, ATTR_PAD_LOW));
}

static void read_window(HloScanner *s, HloAttrs *into) {
  hlo_expect(s, "{");
  while (!hlo_accept(s, "}")) {
    const Grid *grid = window_grids, *end = window_grids + COUNT_OF(window_grids);
    while (grid < end && !hlo_accept_word(s, grid->name)) grid++;
    if (grid == end) hlo_unexpected(s, "a field of a window");
    hlo_expect(s, "=");
    read_grid(s, into, grid);
    // A convolution's window has the sizes of its kernel.
    if (into->op == OP_CONVOLUTION && grid->keys[0] == ATTR_SIZES) into->attrs.count--;
  }
}

static Ints window_sizes(Arena *arena, const Node *node) {
  if (node->op != OP_CONVOLUTION) return node_ints(node, ATTR_SIZES);
  Ints axes = node_ints(node, ATTR_KERNEL_AXES);
  return ints_pick(arena, node_operand(node, 1)->shape.dims, (Ints){axes.at + 2, axes.count - 2});
}

static void write_window(Text *text, const Node *node) {
  Ints sizes = window_sizes(text->arena, node);
  if (!sizes.count) return;
  text_format(text, ", window={");
  write_grid(text, node, window_grids, sizes);
  for (const Grid *grid = window_grids + 1; grid < window_grids + COUNT_OF(window_grids); grid++) {
    Ints first = node_ints(node, grid->keys[0]);
    if (ints_all_equal(first, grid->usual) &&
        (!grid->keys[1] || ints_all_equal(node_ints(node, grid->keys[1]), grid->usual)))
      continue;
    text_format(text, " ");
    write_grid(text, node, grid, first);
  }
  text_format(text, "}");
}

// dim_labels=b01f_01io->b01f

static const struct {
  const char *before, *labels;
  AttrKey key;
} labelled_arrays[] = {
    {"", "bf0123456789", ATTR_INPUT_AXES},
    {"_", "oi0123456789", ATTR_KERNEL_AXES},
    {"->", "bf0123456789", ATTR_OUTPUT_AXES},
};

static void read_labels(HloScanner *s, HloAttrs *into) {
  for (int array = 0; array < COUNT_OF(labelled_arrays); array++) {
    const char *labels = labelled_arrays[array].labels;
    if (array) hlo_expect(s, labelled_arrays[array].before);
    HloScanner start = *s;
    while (s->at < s->end && isalnum((unsigned char)*s->at)) s->at++;
    size_t count = (size_t)(s->at - start.at);
    Ints axes = {0};
    for (size_t i = 0; i < count || i < 2; i++) {
      const char *found = i < strlen(labels) ? memchr(start.at, labels[i], count) : NULL;
      if (!found)
        hlo_unexpected(&start, arena_format(s->arena, "the labels %c, %c, 0, 1, ... in some order",
                                            labels[0], labels[1]));
      PUSH(s->arena, &axes, found - start.at);
    }
    add_ints(s, into, labelled_arrays[array].key, axes);
  }
}

static void write_labels(Text *text, const Node *node) {
  text_format(text, ", dim_labels=");
  for (int array = 0; array < COUNT_OF(labelled_arrays); array++) {
    const char *labels = labelled_arrays[array].labels;
    Ints axes = node_ints(node, labelled_arrays[array].key);
    if ((size_t)axes.count > strlen(labels))
      fail_at(text->arena, node->source, SY_UNIMPLEMENTED,
              "HLO text has labels for only 10 spatial dimensions");
    text_format(text, "%s", labelled_arrays[array].before);
    for (int axis = 0; axis < axes.count; axis++)
      text_append(text, labels + ints_find(axes, axis), 1);
  }
}

// type=TOTALORDER, and largest=true

static void read_order(HloScanner *s, HloAttrs *into) {
  if (hlo_choice(s, WORDS("TOTALORDER", "FLOAT", "SIGNED", "UNSIGNED")) == 0)
    add(s, into, (Attr){ATTR_TOTAL_ORDER, .integer = 1});
}

static void write_order(Text *text, const Node *node) {
  if (node_int(node, ATTR_TOTAL_ORDER)) text_format(text, ", type=TOTALORDER");
}

static void read_largest(HloScanner *s, HloAttrs *into) {
  add(s, into, (Attr){ATTR_SMALLEST, .integer = !hlo_choice(s, booleans)});
}

static void write_largest(Text *text, const Node *node) {
  text_format(text, ", largest=%s", booleans[!node_int(node, ATTR_SMALLEST)]);
}

// replica_groups={{0,1},{2,3}}, and source_target_pairs likewise

static void read_groups(HloScanner *s, HloAttrs *into) {
  int64_t size;
  add_ints(s, into, ATTR_GROUPS, hlo_read_groups(s, &size));
  add(s, into, (Attr){ATTR_GROUP_SIZE, .integer = size});
}

static void write_groups(Text *text, const Node *node) {
  Ints devices = node_ints(node, ATTR_GROUPS);
  int size = (int)node_int(node, ATTR_GROUP_SIZE);
  bool is_message = node->op == OP_SEND || node->op == OP_RECV;
  if (is_message && !node_ints(node, ATTR_GROUPS).count) return;
  text_format(text, ", %s={",
              node->op == OP_PERMUTE || is_message ? "source_target_pairs" : "replica_groups");
  for (int i = 0; size > 0 && i + size <= devices.count; i += size) {
    Ints group = {devices.at + i, size};
    while (group.count > 1 && group.at[group.count - 1] == -1) group.count--;
    text_format(text, "%s{%s}", i ? "," : "", ints_text(text->arena, group));
  }
  text_format(text, "}");
}

// HLO's all-to-all joins along the axis that it splits; `concat_axis` is ours.

static void read_concat_axis(HloScanner *s, HloAttrs *into) {
  add(s, into, (Attr){ATTR_CONCAT_AXIS, .integer = hlo_integer(s)});
}

static void write_concat_axis(Text *text, const Node *node) {
  int64_t axis = node_int(node, ATTR_CONCAT_AXIS);
  if (axis != node_int(node, ATTR_AXIS)) text_format(text, ", concat_axis=%" PRId64, axis);
}

// output_to_operand_aliasing={{0}: (1, {})}

static void read_aliases(HloScanner *s, HloAttrs *into) {
  Ints pairs = {0};
  hlo_expect(s, "{");
  while (hlo_more(s, "}", pairs.count)) {
    PUSH(s->arena, &pairs, hlo_read_leaf(s, into->result));
    hlo_expect(s, ":");
    PUSH(s->arena, &pairs, hlo_read_numbered_leaf(s, into->operands));
    hlo_expect(s, ")");
  }
  add_ints(s, into, ATTR_ALIASES, pairs);
}

static void write_aliases(Text *text, const Node *node) {
  Ints pairs = node_ints(node, ATTR_ALIASES);
  for (int i = 0; i < pairs.count; i += 2)
    text_format(text, "%s{%s}: (%" PRId64 ", {})", i ? ", " : ", output_to_operand_aliasing={",
                node->results.count == 1 ? "" : ints_text(text->arena, INTS(pairs.at[i])),
                pairs.at[i + 1]);
  if (pairs.count) text_format(text, "}");
}

// operand_layout_constraints={f32[4,4]{0,1}}, with which the result's layout counts too

static void read_layouts(HloScanner *s, HloAttrs *into) {
  HloType all = HLO_EMPTY_TUPLE;
  hlo_expect(s, "{");
  while (hlo_more(s, "}", all.elements.count)) hlo_tuple_append(s->arena, &all, hlo_read_type(s));
  hlo_tuple_append(s->arena, &all, *into->result);
  Ints orders = {0};
  EACH (layout, all.layouts)
    EACH (axis, layout->minor_to_major) PUSH(s->arena, &orders, *axis);
  add_ints(s, into, ATTR_LAYOUTS, orders);
}

static void write_layouts(Text *text, const Node *node) {
  if (is_unset(node, ATTR_LAYOUTS)) return;
  text_format(text, ", operand_layout_constraints={");
  hlo_write_shapes(text, node->operands, node_ints(node, ATTR_LAYOUTS).at);
  text_format(text, "}");
}

// frontend_attributes={composite.name="a.b",composite.attributes={...}}

static void read_composite(HloScanner *s, HloAttrs *into) {
  hlo_expect(s, "{");
  for (int i = 0; hlo_more(s, "}", i); i++) {
    Bytes name = hlo_word(s, "the name of an attribute");
    hlo_expect(s, "=");
    Bytes value = read_bytes(s);
    if (bytes_spell(name, "composite.name")) add(s, into, (Attr){ATTR_NAME, .bytes = value});
    if (bytes_spell(name, "composite.attributes"))
      add(s, into, (Attr){ATTR_CONFIG, .bytes = value});
  }
}

static void write_composite(Text *text, const Node *node) {
  if (is_unset(node, ATTR_NAME)) return;
  text_format(text, ", is_composite=true, frontend_attributes={composite.name=");
  hlo_write_string(text, node_bytes(node, ATTR_NAME));
  if (!is_unset(node, ATTR_CONFIG)) {
    text_format(text, ",composite.attributes=");
    hlo_write_string(text, node_bytes(node, ATTR_CONFIG));
  }
  text_format(text, "}");
}

// The attributes that have a syntax of their own

typedef struct {
  const char *name;
  void (*read)(HloScanner *s, HloAttrs *into);
  void (*write)(Text *text, const Node *node);
  Op ops[7];       // Those that have it. The list ends at the first zero, OP_PARAMETER.
  AttrKey keys[7]; // What it holds.
} Syntax;

// clang-format off
static const Syntax syntaxes[] = {
  {"slice",      read_slice,   write_slice,   {OP_SLICE}, {ATTR_STARTS, ATTR_LIMITS, ATTR_STRIDES}},
  {"padding",    read_padding, write_padding, {OP_PAD},   {ATTR_PAD_LOW, ATTR_PAD_HIGH, ATTR_PAD_INTERIOR}},
  {"window",     read_window,  write_window,  {OP_CONVOLUTION, OP_REDUCE_WINDOW, OP_SELECT_AND_SCATTER},
   {ATTR_SIZES, ATTR_STRIDES, ATTR_PAD_LOW, ATTR_PAD_HIGH, ATTR_BASE_DILATIONS, ATTR_WINDOW_DILATIONS, ATTR_WINDOW_REVERSAL}},
  {"dim_labels", read_labels,  write_labels,  {OP_CONVOLUTION}, {ATTR_INPUT_AXES, ATTR_KERNEL_AXES, ATTR_OUTPUT_AXES}},
  {"type",       read_order,   write_order,   {OP_COMPARE},     {ATTR_TOTAL_ORDER}},
  {"largest",    read_largest, write_largest, {OP_TOP_K},       {ATTR_SMALLEST}},
  {"replica_groups", read_groups, write_groups,
   {OP_ALL_REDUCE, OP_ALL_GATHER, OP_REDUCE_SCATTER, OP_ALL_TO_ALL, OP_RAGGED_ALL_TO_ALL, OP_BROADCAST_FROM}, {ATTR_GROUPS, ATTR_GROUP_SIZE}},
  {"source_target_pairs",        read_groups,      write_groups,      {OP_PERMUTE, OP_SEND, OP_RECV}, {ATTR_GROUPS, ATTR_GROUP_SIZE}},
  {"concat_axis",                read_concat_axis, write_concat_axis, {OP_ALL_TO_ALL},  {ATTR_CONCAT_AXIS}},
  {"output_to_operand_aliasing", read_aliases,     write_aliases,     {OP_CUSTOM_CALL}, {ATTR_ALIASES}},
  {"operand_layout_constraints", read_layouts,     write_layouts,     {OP_CUSTOM_CALL}, {ATTR_LAYOUTS}},
  {"frontend_attributes",        read_composite,   write_composite,   {OP_CALL},        {ATTR_NAME, ATTR_CONFIG}},
};
// clang-format on

_Static_assert(OP_PARAMETER == 0, "a zero ends each list of ops");

static bool syntax_applies(const Syntax *syntax, Op op) {
  for (const Op *listed = syntax->ops; *listed; listed++)
    if (*listed == op) return true;
  return false;
}

bool hlo_read_attribute(HloScanner *s, Bytes name, HloAttrs *into) {
  for (const Syntax *syntax = syntaxes; syntax < syntaxes + COUNT_OF(syntaxes); syntax++) {
    if (!syntax_applies(syntax, into->op) || !bytes_spell(name, syntax->name)) continue;
    syntax->read(s, into);
    return true;
  }
  const OpAttr *attrs = op_table[into->op].attrs;
  for (int i = 0; i < OP_MOST_ATTRS && attrs[i].key; i++) {
    if (!bytes_spell(name, attribute_name(s->arena, &attrs[i]))) continue;
    add(s, into, read_plain(s, &attrs[i]));
    return true;
  }
  return false;
}

void hlo_write_attributes(Text *text, const Node *node) {
  bool is_written[ATTR_KEY_COUNT] = {[ATTR_LITERAL] = node->op == OP_CONSTANT};
  for (const Syntax *syntax = syntaxes; syntax < syntaxes + COUNT_OF(syntaxes); syntax++) {
    if (!syntax_applies(syntax, node->op)) continue;
    syntax->write(text, node);
    for (int i = 0; i < COUNT_OF(syntax->keys); i++) is_written[syntax->keys[i]] = true;
  }
  const OpAttr *attrs = op_table[node->op].attrs;
  for (int i = 0; i < OP_MOST_ATTRS && attrs[i].key; i++)
    if (!is_written[attrs[i].key]) write_plain(text, node, &attrs[i]);
}
