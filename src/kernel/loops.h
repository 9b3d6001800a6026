// The loops of a nest: which there are, their order, and which is spread over lanes and tasks.
//
// The space starts as few axes as its roles allow, one for each run of like dimensions. A trial
// lowering shows which divisions and comparisons a finer grid would remove, and the axes are split
// until none is left. The last trial also shows how every access moves along every axis, and the
// schedule is chosen from that.
#pragma once

#include "kernel/lower_value.h"

typedef enum {
  ROLE_PARALLEL,  // Trips are independent.
  ROLE_REDUCED,   // Trips combine, in any order.
  ROLE_SERIAL,    // Trips run in order.
  ROLE_OVERLAPPED // Trips are independent only within one trip of the serial axes.
} Role;

// Adjacent dimensions of the space, flattened.
typedef struct {
  int first_dim;
  Ints dims;
} Run;

enum { NO_RUN = -1, NO_AXIS = -1 };

typedef struct {
  Role role;
  int64_t extent;
  int run;        // NO_RUN for the axis that counts the blocks of a blocked reduction.
  int64_t stride; // Within the run.
  int64_t block;  // If not 0, one trip of the counting axis covers only this much of this one.
  bool is_row;    // One of the leading axes that make up Nest.rows.
} Axis;

typedef struct {
  Ints dims;
  LIST(Run) runs;
  LIST(Axis) axes; // In row-major order. None has an extent of 1.
} Space;

Space space_of_nest(Arena *arena, const Nest *nest);
// Applies the splits that a trial lowering suggested. False if none could be.
bool space_refine(Arena *arena, Space *space, const Indexer *trial);

typedef struct {
  Ints task_axes; // Flattened into the task number.
  int64_t chunk;  // If not 0, a task covers only this much of `chunk_axis`.
  int chunk_axis;
  // If not 0, a scatter's tasks each own this much of its first indexed axis. A call goes through
  // all the updates once, and applies those that fall within its tasks.
  int64_t slab;
  int64_t tasks, grain;
  Ints loops;    // The other axes, outermost first; without slabs, parallel ones come first.
  Ints unrolled; // The axes that have no loop.
  int lane_axis; // Or NO_AXIS.
  int width;
  Ints cuts; // Ascending places where the lane loop, being innermost, is cut into separate loops.
  double native_nanoseconds, interpreted_nanoseconds;
  bool gathers;
} Schedule;

// One scalar loop for each axis.
Schedule schedule_for_trial(Arena *arena, const Space *space);
Schedule schedule_choose(Arena *arena, const Space *space, const Lowering *trial);
// For a nest with no loops.
Schedule schedule_unrolled(const Kernel *kernel);
