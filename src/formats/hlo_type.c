#include "formats/hlo_type.h"

#include <inttypes.h>

enum { MOST_TUPLE_DEPTH = 64 };

static Dtype read_dtype(HloScanner *s) {
  HloScanner start = *s;
  Bytes word = hlo_word(s, "a type");
  for (Dtype dtype = DTYPE_COUNT - 1; dtype > DTYPE_NONE; dtype--)
    if (bytes_spell(word, dtype_name(dtype))) return dtype;
  hlo_unexpected(&start, "a type");
}

static Shape read_shape(HloScanner *s) {
  Source place = hlo_place(s);
  Shape shape = {read_dtype(s)};
  hlo_expect(s, "[");
  while (hlo_more(s, "]", shape.dims.count)) {
    if (hlo_peek(s) == '<' || hlo_peek(s) == '?')
      fail_at(s->arena, hlo_place(s), SY_UNIMPLEMENTED,
              "dynamic dimensions are not supported: every size must be a number");
    PUSH(s->arena, &shape.dims, hlo_integer(s));
  }
  shape_check(s->arena, place, shape);
  return shape;
}

// After the colon: T(8,128)(2,1) gives tiles; S(1), E(4) and the like do not concern values.
static void read_layout_details(HloScanner *s, HloLayout *layout) {
  bool is_tile = false;
  while (!hlo_accept(s, "}")) {
    if (hlo_peek(s) != '(') {
      is_tile = !hlo_accept(s, "#") && !hlo_accept(s, "*") &&
                bytes_spell(hlo_word(s, "'}' to end the layout"), "T");
    } else if (is_tile) {
      PUSH(s->arena, &layout->tiles, hlo_integers(s, "(", ")"));
    } else {
      hlo_skip_group(s);
    }
  }
}

static HloLayout read_layout(HloScanner *s, int rank) {
  HloLayout layout = {0};
  // A layout touches its shape, which tells it from the brace that opens a computation.
  if (s->end - s->at < 2 || *s->at != '{' || s->at[1] == '\n' || s->at[1] == '\r') {
    for (int axis = rank - 1; axis >= 0; axis--) PUSH(s->arena, &layout.minor_to_major, axis);
    return layout;
  }
  hlo_expect(s, "{");
  layout.is_written = true;
  for (int i = 0; i < rank; i++) {
    if (i) hlo_expect(s, ",");
    HloScanner start = *s;
    int64_t axis = hlo_integer(s);
    if (axis < 0 || axis >= rank || ints_contain(layout.minor_to_major, axis))
      hlo_unexpected(&start, "a layout that names each dimension once");
    PUSH(s->arena, &layout.minor_to_major, axis);
  }
  if (hlo_accept(s, ":"))
    read_layout_details(s, &layout);
  else
    hlo_expect(s, "}");
  return layout;
}

static HloType read_type(HloScanner *s, int depth) {
  if (depth > MOST_TUPLE_DEPTH) hlo_unexpected(s, "tuples that nest less deeply");
  HloType type = {.is_tuple = hlo_accept(s, "(")};
  if (type.is_tuple) {
    while (hlo_more(s, ")", type.elements.count))
      hlo_tuple_append(s->arena, &type, read_type(s, depth + 1));
    return type;
  }
  Shape shape = read_shape(s);
  HloLayout layout = read_layout(s, shape.dims.count);
  type.leaves = (Shapes){arena_copy(s->arena, &shape, sizeof shape), 1};
  type.layouts.at = arena_copy(s->arena, &layout, sizeof layout);
  type.layouts.count = 1;
  return type;
}

HloType hlo_read_type(HloScanner *s) { return read_type(s, 0); }

bool hlo_type_is_next(const HloScanner *s) {
  HloScanner ahead = *s;
  if (hlo_peek(&ahead) == '(') return true;
  hlo_word(&ahead, "an operand");
  return hlo_peek(&ahead) == '[';
}

void hlo_tuple_append(Arena *arena, HloType *tuple, HloType element) {
  element.first_leaf = tuple->leaves.count;
  PUSH(arena, &tuple->elements, element);
  EACH (leaf, element.leaves) PUSH(arena, &tuple->leaves, *leaf);
  EACH (layout, element.layouts) PUSH(arena, &tuple->layouts, *layout);
}

const HloType *hlo_tuple_element(Arena *arena, Source place, const HloType *tuple, int64_t index) {
  if (!tuple->is_tuple)
    fail_at(arena, place, SY_INVALID_ARGUMENT, "expected a tuple, found %s",
            shape_text(arena, tuple->leaves.at[0]));
  if (index < 0 || index >= tuple->elements.count)
    fail_at(arena, place, SY_INVALID_ARGUMENT, "expected an index below %d, found %" PRId64,
            tuple->elements.count, index);
  return &tuple->elements.at[index];
}

int hlo_read_leaf(HloScanner *s, const HloType *type) {
  Source place = hlo_place(s);
  Ints path = hlo_integers(s, "{", "}");
  int leaf = 0;
  EACH (index, path) {
    type = hlo_tuple_element(s->arena, place, type, *index);
    leaf += type->first_leaf;
  }
  if (type->is_tuple)
    fail_at(s->arena, place, SY_INVALID_ARGUMENT,
            "expected the index of an array, found a tuple's");
  return leaf;
}

int hlo_read_numbered_leaf(HloScanner *s, const HloType *tuple) {
  hlo_expect(s, "(");
  Source place = hlo_place(s);
  const HloType *element = hlo_tuple_element(s->arena, place, tuple, hlo_integer(s));
  hlo_expect(s, ",");
  return element->first_leaf + hlo_read_leaf(s, element);
}

void hlo_write_shapes(Text *text, Nodes values, const int64_t *layouts) {
  EACH (value, values) {
    text_format(text, "%s%s", value == values.at ? "" : ", ",
                shape_text(text->arena, (*value)->shape));
    int rank = node_rank(*value);
    if (!layouts || !rank) continue;
    text_format(text, "{%s}", ints_text(text->arena, (Ints){(int64_t *)layouts, rank}));
    layouts += rank;
  }
}
