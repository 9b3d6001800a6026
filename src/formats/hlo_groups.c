// The three notations for groups of devices:
//   {{0,1},{2,3}}            each group in turn
//   [2,2]<=[4]               a count and a size, filled from a reshaped and transposed range
//   mesh['x'=2,'y'=2] {'y'}  the devices that differ only along some axes of a mesh
#include "formats/hlo_attributes.h"

enum { MOST_DEVICES = 1 << 20, MOST_LISTED = 4 * MOST_DEVICES };

// A short group is padded with -1.
static Ints read_listed(HloScanner *s, int64_t *out_group_size) {
  LIST(Ints) groups = {0};
  int64_t width = 0;
  Source place = hlo_place(s);
  hlo_expect(s, "{");
  while (hlo_more(s, "}", groups.count)) {
    Ints group = hlo_integers(s, "{", "}");
    PUSH(s->arena, &groups, group);
    width = max64(width, group.count);
  }
  if (groups.count * width > MOST_LISTED)
    fail_at(s->arena, place, SY_UNIMPLEMENTED, "%d groups of up to %d devices are too many",
            groups.count, (int)width);
  Ints devices = {0};
  EACH (group, groups)
    for (int i = 0; i < width; i++) PUSH(s->arena, &devices, i < group->count ? group->at[i] : -1);
  *out_group_size = width;
  return devices;
}

static int64_t count_devices(HloScanner *s, Ints dims) {
  int64_t count = 1;
  EACH (size, dims) {
    if (*size < 1 || *size > MOST_DEVICES / count || dims.count > MOST_RANK)
      fail_at(s->arena, hlo_place(s), SY_INVALID_ARGUMENT, "no set of devices has the sizes [%s]",
              ints_text(s->arena, dims));
    count *= *size;
  }
  return count;
}

// The numbers from 0, arranged as `dims` and then transposed.
static Ints transposed_range(HloScanner *s, Ints dims, Ints permutation) {
  Ints range = ints_filled(s->arena, (int)count_devices(s, dims), 0);
  if (permutation.count != dims.count || ints_complement(s->arena, permutation, dims.count).count)
    fail_at(s->arena, hlo_place(s), SY_INVALID_ARGUMENT,
            "expected a permutation of %d axes, found (%s)", dims.count,
            ints_text(s->arena, permutation));
  Ints strides = ints_strides(s->arena, dims);
  for (int i = 0; i < range.count; i++) {
    int64_t rest = i;
    for (int position = dims.count - 1; position >= 0; position--) {
      int64_t axis = permutation.at[position];
      range.at[i] += rest % dims.at[axis] * strides.at[axis];
      rest /= dims.at[axis];
    }
  }
  return range;
}

Ints hlo_read_device_range(HloScanner *s) {
  Ints dims = hlo_integers(s, "[", "]");
  bool is_transposed = hlo_accept(s, "T(");
  Ints permutation = is_transposed ? (Ints){0} : ints_range(s->arena, 0, dims.count);
  while (is_transposed && hlo_more(s, ")", permutation.count))
    PUSH(s->arena, &permutation, hlo_integer(s));
  return transposed_range(s, dims, permutation);
}

static void expect_devices(HloScanner *s, Ints devices, Ints dims) {
  if (devices.count != count_devices(s, dims))
    fail_at(s->arena, hlo_place(s), SY_INVALID_ARGUMENT, "expected devices to fill [%s], found %d",
            ints_text(s->arena, dims), devices.count);
}

static Ints read_reshaped(HloScanner *s, int64_t *out_group_size) {
  HloScanner start = *s;
  Ints dims = hlo_integers(s, "[", "]");
  if (dims.count != 2) hlo_unexpected(&start, "the count and the size of the groups");
  hlo_expect(s, "<=");
  Ints devices = hlo_read_device_range(s);
  expect_devices(s, devices, dims);
  *out_group_size = dims.at[1];
  return devices;
}

static Bytes read_axis_name(HloScanner *s) {
  hlo_expect(s, "'");
  Bytes name = hlo_word(s, "the name of a mesh axis");
  hlo_expect(s, "'");
  return name;
}

static Ints read_mesh_devices(HloScanner *s, Ints dims) {
  if (!hlo_accept(s, ", device_ids=(")) return ints_range(s->arena, 0, count_devices(s, dims));
  Ints devices = {0};
  if (hlo_peek(s) == '[') devices = hlo_read_device_range(s);
  while (hlo_more(s, ")", devices.count)) PUSH(s->arena, &devices, hlo_integer(s));
  expect_devices(s, devices, dims);
  return devices;
}

static Ints read_mesh(HloScanner *s, int64_t *out_group_size) {
  LIST(Bytes) names = {0};
  Ints dims = {0}, grouped = {0};
  while (hlo_more(s, "]", dims.count)) {
    PUSH(s->arena, &names, read_axis_name(s));
    hlo_expect(s, "=");
    PUSH(s->arena, &dims, hlo_integer(s));
  }
  Ints devices = read_mesh_devices(s, dims);
  hlo_expect(s, "{");
  while (hlo_more(s, "}", grouped.count)) {
    HloScanner start = *s;
    Bytes name = read_axis_name(s);
    const char *wanted = arena_string(s->arena, name.at, name.size);
    int axis = 0;
    while (axis < names.count && !bytes_spell(names.at[axis], wanted)) axis++;
    if (axis == names.count) hlo_unexpected(&start, "an axis of the mesh");
    PUSH(s->arena, &grouped, axis);
  }
  Ints order = ints_join(s->arena, ints_complement(s->arena, grouped, dims.count), grouped);
  Ints positions = transposed_range(s, dims, order);
  *out_group_size = ints_product(ints_pick(s->arena, dims, grouped));
  return ints_pick(s->arena, devices, positions);
}

Ints hlo_read_groups(HloScanner *s, int64_t *out_group_size) {
  if (hlo_accept(s, "mesh[")) return read_mesh(s, out_group_size);
  return hlo_peek(s) == '[' ? read_reshaped(s, out_group_size) : read_listed(s, out_group_size);
}
