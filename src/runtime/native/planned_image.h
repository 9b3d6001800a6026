// All that the planner made, and the machine code of its kernels, as a plan's image (exec/image.h).
#pragma once

#include "plan/planner.h"

typedef struct {
  Planned planned;
  Bytes *code; // For each kernel; empty for one that has none.
  Bytes extra; // The owner's.
} PlannedImage;

// These two may fail (base/arena.h). The second copies the bytes into the arena.
Bytes planned_image_write(Arena *arena, const PlannedImage *image);
PlannedImage planned_image_read(Arena *arena, Bytes bytes);

// The memory of its steps and kernels.
size_t planned_bytes(const Planned *planned);
