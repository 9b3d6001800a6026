// From Google's names to grids of chips.
#include "tpu/slice.h"

#include "tpu/discovery.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { CUBE_SIDE = 4, CUBE_CHIPS = 64 }; // Large 3-D slices are made of whole cubes.

// 0 if there is none, or if it is absurd.
static int take_number(const char **text) {
  int64_t number = 0;
  for (; isdigit((unsigned char)**text); ++*text)
    number = min64(number * 10 + (**text - '0'), MOST_SLICE_DEVICES + 1);
  return number > MOST_SLICE_DEVICES ? 0 : (int)number;
}

static bool take_times(const char **text) {
  if (tolower((unsigned char)**text) != 'x') return false;
  ++*text;
  return true;
}

// Takes "v5e", or "2xv5e".
static const Chip *take_chip(const char **text, int *slice_count) {
  *slice_count = 1;
  const char *rest = *text;
  int count = take_number(&rest);
  const Chip *chip = count && take_times(&rest) ? chip_parse(&rest) : NULL;
  if (!chip) return chip_parse(text);
  *slice_count = count;
  *text = rest;
  return chip;
}

static bool names_a_file(const char *name) {
  const char *suffix = strrchr(name, '.');
  return strncasecmp(name, "pjrt:", strlen("pjrt:")) != 0 && suffix && !strcasecmp(suffix, ".json");
}

static bool is_virtual(const char *name) { return !strcasecmp(name, "virtual"); }

bool names_a_slice(const char *name) {
  return is_virtual(name) || names_a_file(name) || take_chip(&name, &(int){0}) != NULL;
}

static int pod_rank(const Chip *chip) { return chip->pod_dims[2] ? 3 : 2; }

static int64_t grid_size(const int dims[3]) {
  return (int64_t)dims[0] * dims[1] * (dims[2] ? dims[2] : 1);
}

// The ascending factors of `count` that are nearest to each other.
static void nearest_factors(int count, int rank, int dims[3]) {
  int best = INT32_MAX;
  for (int a = 1; a * a * a <= count && (a == 1 || rank == 3); a++)
    for (int b = a; a * b * b <= count; b++) {
      int c = count / (a * b);
      if (a * b * c != count || a + b + c >= best) continue;
      best = a + b + c;
      memcpy(dims, rank == 3 ? (int[]){a, b, c} : (int[]){b, c, 1}, sizeof(int[3]));
    }
}

static void shape_from_count(Arena *arena, Slice *slice, int cores) {
  const Chip *chip = &slice->chip;
  int chips = cores / chip->cores_per_chip, most = (int)grid_size(chip->pod_dims);
  bool of_cubes = pod_rank(chip) == 3 && chips % CUBE_CHIPS == 0;
  if (cores % chip->cores_per_chip || chips > most || (!of_cubes && chips & (chips - 1)))
    fail(arena, SY_INVALID_ARGUMENT,
         "there is no slice %s: the number counts %s, and is a power of two%s from %d to %d",
         slice->name, chip->cores_per_chip > 1 ? "cores" : "chips",
         pod_rank(chip) == 3 ? " or a multiple of 128" : "", chip->cores_per_chip,
         most * chip->cores_per_chip);
  if (of_cubes) {
    nearest_factors(chips / CUBE_CHIPS, 3, slice->dims);
    for (int axis = 0; axis < 3; axis++) slice->dims[axis] *= CUBE_SIDE;
  } else {
    nearest_factors(chips, chips <= 4 ? 2 : pod_rank(chip), slice->dims); // A host's four lie flat.
  }
}

static bool take_shape(const char **text, Slice *slice) {
  int rank = 0;
  slice->dims[2] = 1;
  do {
    slice->dims[rank] = take_number(text);
    if (!slice->dims[rank++]) return false;
  } while (rank < 3 && take_times(text));
  return rank >= 2;
}

static void check_within_pod(Arena *arena, const Slice *slice) {
  const int *dims = slice->dims, *pod = slice->chip.pod_dims;
  if (pod[2] && grid_size(dims) > grid_size(pod))
    fail(arena, SY_INVALID_ARGUMENT, "there is no slice %s: a pod has %d chips", slice->name,
         (int)grid_size(pod));
  if (!pod[2] && (dims[0] > pod[0] || dims[1] > pod[1] || dims[2] > 1))
    fail(arena, SY_INVALID_ARGUMENT, "there is no slice %s: a pod is %dx%d", slice->name, pod[0],
         pod[1]);
}

static void choose_wraps(Slice *slice) {
  const int *dims = slice->dims;
  bool of_cubes = dims[0] % CUBE_SIDE == 0 && dims[1] % CUBE_SIDE == 0 && dims[2] % CUBE_SIDE == 0;
  for (int axis = 0; axis < 3; axis++)
    slice->wraps[axis] =
        slice->chip.wrapping == WRAP_CUBES ? of_cubes : dims[axis] == slice->chip.pod_dims[axis];
}

static void link_grid(Arena *arena, Slice *slice) {
  int chips = (int)grid_size(slice->dims);
  for (int axis = 0, stride = 1; axis < 3; stride *= slice->dims[axis++]) {
    int length = slice->dims[axis];
    if (length <= 2) slice->wraps[axis] = false;
    for (int chip = 0; chip < chips; chip++)
      if (chip / stride % length + 1 < length)
        PUSH(arena, &slice->links, (Link){chip, chip + stride});
      else if (slice->wraps[axis])
        PUSH(arena, &slice->links, (Link){chip, chip - (length - 1) * stride});
  }
}

static const char *grid_name(Arena *arena, const Slice *slice) {
  const int *dims = slice->dims;
  bool has_depth = dims[2] > 1 || pod_rank(&slice->chip) == 3, some = false, all = true;
  for (int axis = 0; axis < 3; axis++) {
    some |= slice->wraps[axis];
    all &= slice->wraps[axis] || dims[axis] <= 2;
  }
  const char *kind = !some ? "mesh" : all ? "torus" : "cylinder";
  if (has_depth) return arena_format(arena, "%dx%dx%d %s", dims[0], dims[1], dims[2], kind);
  return arena_format(arena, "%dx%d %s", dims[0], dims[1], kind);
}

void slice_complete(Arena *arena, Slice *slice) {
  double chips = (double)grid_size(slice->dims) * slice->slice_count;
  if (chips * slice->chip.devices_per_chip > MOST_SLICE_DEVICES)
    fail(arena, SY_INVALID_ARGUMENT, "%s has more than %d devices", slice->name,
         MOST_SLICE_DEVICES);
  slice->chip_count = (int)chips;
  slice->device_count = slice->chip_count * slice->chip.devices_per_chip;
  if (slice->is_grid) link_grid(arena, slice);
  if (!slice->topology) slice->topology = grid_name(arena, slice);
}

const Slice *slice_from_name(Arena *arena, const char *name) {
  if (is_virtual(name)) name = virtual_slice_name(arena);
  if (names_a_file(name)) return slice_from_file(arena, name);
  Slice *slice = NEW(arena, Slice, 1);
  *slice = (Slice){arena_format(arena, "%s", name), .is_grid = true};
  const char *rest = name;
  const Chip *chip = take_chip(&rest, &slice->slice_count);
  if (!chip)
    fail(arena, SY_NOT_FOUND,
         "\"%s\" names no TPU; expected v2, v3, v4, v5e, v5p, v6e or 7x with a size, as in v5e-8 "
         "or v5p:4x4x8, or a .json file",
         name);
  slice->chip = *chip;
  char separator = *rest;
  rest += separator != '\0';
  int cores = separator == '-' ? take_number(&rest) : 0;
  if (!(cores || (separator == ':' && take_shape(&rest, slice))) || *rest)
    fail(arena, SY_INVALID_ARGUMENT, "there is no slice %s: expected a size, as in %s-8 or %s:%s",
         name, chip->name, chip->name, pod_rank(chip) == 3 ? "2x2x4" : "2x4");
  if (cores) shape_from_count(arena, slice, cores);
  check_within_pod(arena, slice);
  choose_wraps(slice);
  slice_complete(arena, slice);
  return slice;
}

const Slice *slice_stand_in(Arena *arena, int device_count) {
  Slice *slice = NEW(arena, Slice, 1);
  *slice = (Slice){"this client",    .chip = *chip_parse(&(const char *){"v5p"}),
                   .slice_count = 1, .dims = {device_count, 1, 1},
                   .is_grid = true,  .wraps = {true}};
  slice->chip.hbm_bytes = slice->chip.usable_hbm_bytes = INT64_MAX;
  slice_complete(arena, slice);
  return slice;
}

static bool have_one_shape(const Slice *a, const Slice *b) {
  return memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

Slices slice_reorderings(Arena *arena, const Slice *slice) {
  static const int orders[][3] = {{1, 0, 2}, {2, 0, 1}, {0, 2, 1}, {1, 2, 0}, {2, 1, 0}};
  Slices others = {0};
  for (int i = 0; slice->is_grid && i < COUNT_OF(orders); i++) {
    Slice other = *slice;
    for (int axis = 0; axis < 3; axis++) {
      other.dims[axis] = slice->dims[orders[i][axis]];
      other.wraps[axis] = slice->wraps[orders[i][axis]];
    }
    bool is_new = !have_one_shape(&other, slice) && other.dims[0] > 1 &&
                  (other.dims[1] > 1 || other.dims[2] == 1);
    EACH (known, others) is_new = is_new && !have_one_shape(&other, known);
    if (is_new) PUSH(arena, &others, other);
  }
  return others;
}

Place slice_place(const Slice *slice, int device) {
  int chips = slice->chip_count / slice->slice_count, chip = device / slice->chip.devices_per_chip;
  Place place = {chip / chips, chip % chips, .core_on_chip = device % slice->chip.devices_per_chip};
  for (int axis = 0, rest = place.chip; axis < 3; rest /= slice->dims[axis++])
    place.coords[axis] = rest % slice->dims[axis];
  return place;
}

Ints *slice_neighbours(Arena *arena, const Slice *slice) {
  Ints *neighbours = NEW(arena, Ints, slice->chip_count / slice->slice_count);
  EACH (link, slice->links) {
    PUSH(arena, &neighbours[link->from], link->to);
    PUSH(arena, &neighbours[link->to], link->from);
  }
  return neighbours;
}
