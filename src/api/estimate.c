#include "api/held.h"
#include "api/program.h"
#include "api/slice.h"
#include "runtime/placement.h"
#include "systolic_estimate.h"
#include "tpu/describe.h"
#include "tpu/report.h"

#include <stdlib.h>
#include <string.h>

const Slice *named_slice(Arena *arena, const char *name) {
  if (!name) name = getenv("SYSTOLIC_DEVICE");
  if (!name || !*name)
    fail(arena, SY_NOT_FOUND, "no device is named; expected a TPU slice, such as v5e-8");
  return slice_from_name(arena, name);
}

static void list_places(Arena *arena, sy_slice_info *described, const Slice *slice) {
  sy_slice_device *devices = NEW(arena, sy_slice_device, slice->device_count);
  for (int id = 0; id < slice->device_count; id++) {
    Place place = slice_place(slice, id);
    devices[id] = (sy_slice_device){place.slice, place.chip, .core_on_chip = place.core_on_chip};
    memcpy(devices[id].coords, place.coords, sizeof place.coords);
  }
  int(*links)[2] = arena_alloc(arena, (size_t)slice->links.count, sizeof *links);
  for (int i = 0; i < slice->links.count; i++) {
    links[i][0] = slice->links.at[i].from;
    links[i][1] = slice->links.at[i].to;
  }
  described->devices = devices;
  described->links = (const int(*)[2])links;
}

static void describe(Arena *arena, void *object, const void *name) {
  const Slice *slice = named_slice(arena, name);
  const Chip *chip = &slice->chip;
  sy_slice_info *described = object;
  *described = (sy_slice_info){.kind = chip->kind,
                               .topology = slice->topology,
                               .slice_count = slice->slice_count,
                               .chip_count = slice->chip_count,
                               .core_count = slice->chip_count * chip->cores_per_chip,
                               .device_count = slice->device_count,
                               .link_count = slice->links.count,
                               .hbm_bytes = chip->hbm_bytes,
                               .usable_hbm_bytes = chip->usable_hbm_bytes,
                               .vmem_bytes = chip->vmem_bytes,
                               .smem_bytes = chip->smem_bytes,
                               .matrix_side = chip->matrix_side,
                               .matrix_units = chip->matrix_units,
                               .hbm_rate = chip->hbm_rate,
                               .link_rate = chip->link_rate,
                               .text = slice_text(arena, slice),
                               .json = slice_json(arena, slice)};
  list_places(arena, described, slice);
  for (int dtype = SY_TOKEN; dtype <= SY_C128; dtype++) {
    described->has_dtype[dtype] = tpu_has_dtype((Dtype)dtype);
    described->matrix_rate[dtype] = chip_matrix_rate(chip, (Dtype)dtype);
  }
}

sy_status sy_slice_describe(const char *name, sy_slice_info **out_slice) {
  void *slice;
  TRY(held_make(sizeof(sy_slice_info), describe, name, &slice));
  *out_slice = slice;
  return NULL;
}

void sy_slice_release(sy_slice_info *slice) { held_release(slice); }

static void estimate(Arena *arena, void *object, const void *input) {
  const Question *question = input;
  const Slice *slice = named_slice(arena, question->device);
  Module whole = module_in(arena, question->program);
  Module local = partition_module(&whole, &(sy_compile_options){0}, &(CompileOptions){0});
  Report report = report_make(&whole, &local, slice);
  const Estimate *figures = &report.estimate;
  *(sy_report *)object = (sy_report){.device_count = report.device_count,
                                     .fits = report.fits,
                                     .hbm_bytes = figures->hbm.peak,
                                     .hbm_limit = slice->chip.usable_hbm_bytes,
                                     .argument_bytes = report.unpadded[ROLE_ARGUMENT],
                                     .output_bytes = report.unpadded[ROLE_OUTPUT],
                                     .temporary_bytes = report.unpadded[ROLE_TEMPORARY],
                                     .padding_bytes = figures->hbm.padding,
                                     .vmem_bytes = figures->vmem_bytes,
                                     .smem_bytes = figures->smem_bytes,
                                     .seconds = figures->cost.seconds,
                                     .matrix_seconds = figures->cost.matrix,
                                     .vector_seconds = figures->cost.vector,
                                     .hbm_seconds = figures->cost.hbm,
                                     .interconnect_seconds = figures->cost.link,
                                     .flops = figures->cost.flops,
                                     .flop_utilization = report.flop_utilization,
                                     .joules = report.joules,
                                     .unknown_count = figures->unknowns.count,
                                     .unknowns = figures->unknowns.at,
                                     .text = report_text(&report),
                                     .json = report_json(&report)};
}

sy_status sy_estimate(const sy_program *program, const char *device, sy_report **out_report) {
  void *report;
  TRY(held_make(sizeof(sy_report), estimate, &(Question){program, device}, &report));
  *out_report = report;
  return NULL;
}

void sy_report_release(sy_report *report) { held_release(report); }
