// A chip and a topology of the user's own, from JSON. docs/virtual-tpus.md gives the format.
#include "base/ints.h"
#include "tpu/chip_fields.h"
#include "tpu/slice.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

typedef struct {
  Arena *arena;
  json_t *root;
  Slice *slice;
} Reading;

static _Noreturn void expected(const Reading *r, const char *key, const char *what) {
  fail(r->arena, SY_INVALID_ARGUMENT, "%s: expected \"%s\" to be %s", r->slice->name, key, what);
}

static _Noreturn void unknown_key(const Reading *r, const char *object, const char *key) {
  fail(r->arena, SY_INVALID_ARGUMENT, "%s: %s has no setting \"%s\"", r->slice->name, object, key);
}

// `keys` has a space on both sides of each.
static void check_keys(const Reading *r, json_t *object, const char *name, const char *keys) {
  if (!json_is_object(object)) expected(r, name, "an object");
  for (void *item = json_object_iter(object); item; item = json_object_iter_next(object, item))
    if (!strstr(keys, arena_format(r->arena, " %s ", json_object_iter_key(item))))
      unknown_key(r, name, json_object_iter_key(item));
}

static double read_number(const Reading *r, const json_t *value, const ChipField *field) {
  double number = json_is_number(value) ? json_number_value(value) : NAN;
  bool is_whole = field->kind != FIELD_REAL;
  if (!(number >= field->least && number <= field->most) || (is_whole && number != floor(number)))
    expected(r, field->name,
             arena_format(r->arena, "%s from %.15g to %.15g", is_whole ? "an integer" : "a number",
                          field->least, field->most));
  return number;
}

static int read_int(const Reading *r, const json_t *value, const char *key, int least, int most) {
  return (int)read_number(r, value, &(ChipField){key, 0, FIELD_COUNT, least, most});
}

static const char *read_string(const Reading *r, json_t *object, const char *key,
                               const char *otherwise) {
  const json_t *value = json_object_get(object, key);
  if (!value && otherwise) return otherwise;
  if (!json_is_string(value)) expected(r, key, "a string");
  return arena_format(r->arena, "%s", json_string_value(value));
}

static void read_chip(const Reading *r, json_t *object) {
  if (!json_is_object(object)) expected(r, "chip", "an object");
  const char *base_name = read_string(r, object, "base", "v5e");
  const Chip *base = chip_parse(&base_name);
  if (!base || *base_name) expected(r, "base", "v2, v3, v4, v5e, v5p, v6e or 7x");
  Chip *chip = &r->slice->chip;
  *chip = *base;
  chip->name = read_string(r, object, "name", base->name);
  chip->kind = read_string(r, object, "kind", base->kind);
  for (void *item = json_object_iter(object); item; item = json_object_iter_next(object, item)) {
    const char *key = json_object_iter_key(item);
    if (!strcmp(key, "base") || !strcmp(key, "name") || !strcmp(key, "kind")) continue;
    const ChipField *field = chip_fields;
    while (field->name && strcmp(field->name, key) != 0) field++;
    if (!field->name) unknown_key(r, "chip", key);
    chip_set(chip, field, read_number(r, json_object_iter_value(item), field));
  }
  if (json_object_get(object, "hbm_bytes") && !json_object_get(object, "usable_hbm_bytes"))
    chip->usable_hbm_bytes = chip->hbm_bytes;
  if (chip->usable_hbm_bytes > chip->hbm_bytes) expected(r, "usable_hbm_bytes", "within the HBM");
}

static void read_grid(const Reading *r, const json_t *dims, bool wraps) {
  size_t rank = json_array_size(dims);
  if (rank < 1 || rank > 3) expected(r, "dims", "a list of one to three lengths");
  for (size_t axis = 0; axis < rank; axis++) {
    r->slice->dims[axis] = read_int(r, json_array_get(dims, axis), "dims", 1, MOST_SLICE_DEVICES);
    r->slice->wraps[axis] = wraps;
  }
  r->slice->is_grid = true;
}

static int64_t find_root(Ints parents, int64_t chip) {
  while (parents.at[chip] != chip) chip = parents.at[chip] = parents.at[parents.at[chip]];
  return chip;
}

static void read_links(const Reading *r, const json_t *links, int chips) {
  Ints parents = ints_range(r->arena, 0, chips);
  for (size_t i = 0; i < json_array_size(links); i++) {
    const json_t *pair = json_array_get(links, i);
    if (json_array_size(pair) != 2) expected(r, "links", "a list of pairs of chips");
    Link link = {read_int(r, json_array_get(pair, 0), "links", 0, chips - 1),
                 read_int(r, json_array_get(pair, 1), "links", 0, chips - 1)};
    if (link.from == link.to) expected(r, "links", "between different chips");
    PUSH(r->arena, &r->slice->links, link);
    int64_t root = find_root(parents, link.from);
    parents.at[root] = find_root(parents, link.to);
  }
  for (int chip = 1; chip < chips; chip++)
    if (find_root(parents, chip) != find_root(parents, 0))
      fail(r->arena, SY_INVALID_ARGUMENT, "%s: no links lead from chip 0 to chip %d",
           r->slice->name, chip);
}

static void link_hypercube(const Reading *r, int chips) {
  if (chips & (chips - 1)) expected(r, "chips", "a power of two, for a hypercube");
  for (int chip = 0; chip < chips; chip++)
    for (int bit = 1; bit < chips; bit *= 2)
      if (!(chip & bit)) PUSH(r->arena, &r->slice->links, (Link){chip, chip | bit});
}

static void link_tree(const Reading *r, const json_t *arity, int chips) {
  int children = arity ? read_int(r, arity, "arity", 1, MOST_SLICE_DEVICES) : 2;
  for (int chip = 1; chip < chips; chip++)
    PUSH(r->arena, &r->slice->links, (Link){(chip - 1) / children, chip});
}

static void read_topology(const Reading *r, json_t *object) {
  check_keys(r, object, "topology", " kind dims chips arity links ");
  Slice *slice = r->slice;
  const char *kind = read_string(r, object, "kind", NULL);
  if (!strcmp(kind, "mesh") || !strcmp(kind, "torus")) {
    read_grid(r, json_object_get(object, "dims"), !strcmp(kind, "torus"));
    return;
  }
  int chips = read_int(r, json_object_get(object, "chips"), "chips", 1, MOST_SLICE_DEVICES);
  slice->dims[0] = chips;
  slice->topology = arena_format(r->arena, "%s of %d", kind, chips);
  slice->wraps[0] = !strcmp(kind, "ring");
  if (slice->wraps[0] || !strcmp(kind, "line"))
    slice->is_grid = true;
  else if (!strcmp(kind, "hypercube"))
    link_hypercube(r, chips);
  else if (!strcmp(kind, "tree"))
    link_tree(r, json_object_get(object, "arity"), chips);
  else if (!strcmp(kind, "graph"))
    read_links(r, json_object_get(object, "links"), chips);
  else
    expected(r, "kind", "line, ring, mesh, torus, tree, hypercube or graph");
}

static void read_slice(void *context) {
  const Reading *r = context;
  check_keys(r, r->root, "the file", " chip topology slices ");
  read_chip(r, json_object_get(r->root, "chip"));
  read_topology(r, json_object_get(r->root, "topology"));
  const json_t *count = json_object_get(r->root, "slices");
  if (count) r->slice->slice_count = read_int(r, count, "slices", 1, MOST_SLICE_DEVICES);
  slice_complete(r->arena, r->slice);
}

Slice *slice_from_file(Arena *arena, const char *path) {
  Slice *slice = NEW(arena, Slice, 1);
  *slice = (Slice){arena_format(arena, "%s", path), .slice_count = 1, .dims = {1, 1, 1}};
  json_error_t error;
  json_t *root = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
  if (!root && error.line < 1) fail(arena, SY_INVALID_ARGUMENT, "%s", error.text);
  if (!root)
    fail(arena, SY_INVALID_ARGUMENT, "%s:%d:%d: %s", path, error.line, error.column, error.text);
  sy_status status = arena_guard(arena, read_slice, &(Reading){arena, root, slice});
  json_decref(root);
  arena_require(arena, status);
  return slice;
}
