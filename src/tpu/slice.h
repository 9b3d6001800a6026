// Chips and the links between them.
//
// Devices are numbered slice by slice, then by z, y and x, then by core.
#pragma once

#include "base/ints.h"
#include "tpu/chip.h"

enum { MOST_SLICE_DEVICES = 1 << 20 };

typedef struct {
  int from, to; // Chips of one slice. A link carries data both ways.
} Link;

typedef struct {
  const char *name;     // As it was given.
  const char *topology; // "4x4x8 torus"
  Chip chip;
  int slice_count;              // Copies of the topology, joined by the data centre's network.
  int chip_count, device_count; // Of all slices together.
  int dims[3];                  // Of one slice. Chips that form no grid lie along the first.
  bool is_grid, wraps[3];
  LIST(Link) links;
} Slice;

typedef struct {
  int slice, chip; // The chip counts within its slice.
  int coords[3], core_on_chip;
} Place;

// Whether `name` is meant as a slice, though it may be a faulty one.
bool names_a_slice(const char *name);
// Takes "v4-32", "v5litepod-16", "v5p:4x4x8", "2xv5e-256" (two slices), the path of a ".json"
// file, or "virtual" (discovery.h). May fail (base/arena.h): with SY_NOT_FOUND unless
// names_a_slice.
const Slice *slice_from_name(Arena *arena, const char *name);

// A ring of chips with unlimited HBM, to plan for devices that have no model of their own.
const Slice *slice_stand_in(Arena *arena, int device_count);

typedef LIST(Slice) Slices;
// A grid with its axes in each other order that differs. Their `links` are not renumbered.
Slices slice_reorderings(Arena *arena, const Slice *slice);

Place slice_place(const Slice *slice, int device);
// By chip of one slice: the chips that it is linked to.
Ints *slice_neighbours(Arena *arena, const Slice *slice);

// For slice_file.c. Fills in a slice from its `dims` and `wraps`, and its `links` unless it is a
// grid.
void slice_complete(Arena *arena, Slice *slice);
Slice *slice_from_file(Arena *arena, const char *path);
