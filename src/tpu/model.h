// What a program would cost on a slice. Nothing here runs or allocates the program's data.
#pragma once

#include "base/table.h"
#include "graph/graph.h"
#include "tpu/slice.h"

typedef enum { ROLE_ARGUMENT, ROLE_OUTPUT, ROLE_TEMPORARY } Role;

typedef struct {
  Role role;
  const char *name; // Of the port or the op.
  Shape shape;
  Source source;
  int64_t bytes; // With padding.
} HbmBuffer;

typedef LIST(HbmBuffer) HbmBuffers;

// One device's HBM when it is fullest. An output in a donated argument's place counts once, as the
// argument. All sizes include padding.
typedef struct {
  int64_t peak, arguments, outputs, temporaries, padding;
  HbmBuffers buffers; // Those alive then, largest first.
} HbmUse;

// Each unit's time is how long it is busy. They overlap, so `seconds` is less than their sum.
typedef struct {
  double seconds, matrix, vector, hbm, link, launch;
  double network;             // The part of `link` that is between slices.
  double host;                // Copies to or from the host.
  double flops, padded_flops; // Of products; the second with the matrix unit's padding and passes.
  double hbm_bytes, link_bytes;
} Cost;

// A kernel or a collective, with the cost of all its runs.
typedef struct {
  const char *name;
  const Node *node;
  double runs;
  Cost cost;
  int64_t hbm_in_use;
} OpCost;

typedef LIST(OpCost) OpCosts;
typedef LIST(const char *) Notes;

// For one run on one device.
typedef struct {
  Cost cost;
  HbmUse hbm;
  int64_t vmem_bytes, smem_bytes;
  OpCosts ops;    // In order; those of a loop appear once.
  Notes unknowns; // What the program does not say, and what was assumed instead.
} Estimate;

// Takes the program of one device: after spmd_partition, and before tpu_lower and passes_run.
// May fail (base/arena.h).
Estimate tpu_estimate(const Module *module, const Slice *slice);

// SY_RESOURCE_EXHAUSTED, for a device that needs `needed` bytes; lists the largest of `buffers`,
// which may come in any order. Needs no arena.
MUST_USE sy_status hbm_exhausted(const Chip *chip, int64_t needed, HbmBuffers buffers);

const char *role_name(Role role);
// Largest first.
void sort_buffers(HbmBuffers buffers);
// A line for each of the first few, with a line break before it.
void write_largest_buffers(Text *text, HbmBuffers buffers);
// A count kept in `counts` for each shape, which starts at 0.
int *shape_counter(Arena *arena, Table *counts, Shape shape);
