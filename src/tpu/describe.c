#include "tpu/describe.h"

#include "formats/json.h"
#include "tpu/chip_fields.h"
#include "tpu/phrases.h"

static void write_types(Text *text, const Chip *chip) {
  text_format(text, "  Matrix units  %d of %dx%d:", chip->matrix_units, chip->matrix_side,
              chip->matrix_side);
  const char *separator = " ";
  for (Dtype dtype = DTYPE_COUNT - 1; dtype >= DTYPE_PRED; dtype--) {
    if (chip_matrix_rate(chip, dtype) == 0) continue;
    text_format(text, "%s%s %g", separator, dtype_name(dtype),
                chip_matrix_rate(chip, dtype) / 1e12);
    separator = ", ";
  }
  text_format(text, " TOP/s\n  Types         all but");
  for (Dtype dtype = DTYPE_PRED; dtype < DTYPE_COUNT; dtype++)
    if (!tpu_has_dtype(dtype)) text_format(text, " %s", dtype_name(dtype));
  text_format(text, "; 64-bit types are made of 32-bit parts\n");
}

static void write_devices(Text *text, const Slice *slice) {
  int chips = slice->chip_count / slice->slice_count;
  Ints *neighbours = slice_neighbours(text->arena, slice);
  for (int id = 0; id < slice->device_count; id++) {
    Place place = slice_place(slice, id);
    text_format(text, "%d: %s, ", id, slice->chip.kind);
    if (slice->slice_count > 1) text_format(text, "slice %d, ", place.slice);
    text_format(text, "chip %d at (%d,%d,%d), core %d", place.chip, place.coords[0],
                place.coords[1], place.coords[2], place.core_on_chip);
    if (chips > 1)
      text_format(text, ", linked to chips %s", ints_text(text->arena, neighbours[place.chip]));
    text_format(text, "\n");
  }
}

const char *slice_text(Arena *arena, const Slice *slice) {
  const Chip *chip = &slice->chip;
  Text text = {arena};
  text_format(&text, "%s: virtual %s; %s, %s, %s\n", slice->name, chip->kind,
              count_phrase(arena, slice->chip_count, "chip"),
              count_phrase(arena, slice->chip_count * chip->cores_per_chip, "core"),
              count_phrase(arena, slice->device_count, "device"));
  text_format(&text, "  Topology      ");
  if (slice->slice_count > 1) text_format(&text, "%d slices, each a ", slice->slice_count);
  text_format(&text, "%s, with %s of %g GB/s each way\nEach device:\n", slice->topology,
              count_phrase(arena, slice->links.count, "link"), chip->link_rate / 1e9);
  text_format(&text, "  HBM           %s, %s usable, at %g GB/s\n",
              bytes_phrase(arena, (double)chip->hbm_bytes),
              bytes_phrase(arena, (double)chip->usable_hbm_bytes), chip->hbm_rate / 1e9);
  text_format(&text, "  VMEM          %s\n", bytes_phrase(arena, (double)chip->vmem_bytes));
  text_format(&text, "  SMEM          %s\n", bytes_phrase(arena, (double)chip->smem_bytes));
  if (chip->cmem_bytes)
    text_format(&text, "  CMEM          %s\n", bytes_phrase(arena, (double)chip->cmem_bytes));
  write_types(&text, chip);
  write_devices(&text, slice);
  return text_string(&text);
}

static void put_chip(Json json, const Chip *chip) {
  Json fields = put_object(json, "chip");
  put_string(fields, "name", chip->name);
  put_string(fields, "kind", chip->kind);
  for (const ChipField *field = chip_fields; field->name; field++)
    put_number(fields, field->name, chip_get(chip, field));
  Json types = put_array(json, "types");
  for (Dtype dtype = DTYPE_PRED; dtype < DTYPE_COUNT; dtype++)
    if (tpu_has_dtype(dtype)) put_string(types, NULL, dtype_name(dtype));
}

static void put_devices(Json json, const Slice *slice) {
  Json devices = put_array(json, "devices");
  for (int id = 0; id < slice->device_count; id++) {
    Place place = slice_place(slice, id);
    Json device = put_object(devices, NULL);
    put_number(device, "slice", place.slice);
    put_number(device, "chip", place.chip);
    put_ints(device, "coords", INTS(place.coords[0], place.coords[1], place.coords[2]));
    put_number(device, "core_on_chip", place.core_on_chip);
  }
}

static void put_slice(Json json, const void *context) {
  const Slice *slice = context;
  put_string(json, "name", slice->name);
  put_bool(json, "virtual", true);
  put_string(json, "topology", slice->topology);
  put_ints(json, "dims", INTS(slice->dims[0], slice->dims[1], slice->dims[2]));
  put_ints(json, "wraps", INTS(slice->wraps[0], slice->wraps[1], slice->wraps[2]));
  put_number(json, "slices", slice->slice_count);
  put_number(json, "chips", slice->chip_count);
  put_number(json, "cores", slice->chip_count * slice->chip.cores_per_chip);
  put_chip(json, &slice->chip);
  put_devices(json, slice);
  Json links = put_array(json, "links");
  EACH (link, slice->links) put_ints(links, NULL, INTS(link->from, link->to));
}

const char *slice_json(Arena *arena, const Slice *slice) {
  return write_json(arena, put_slice, slice).at;
}
