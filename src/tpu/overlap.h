// How much of a function's transfers the compiler hides behind its kernels.
#pragma once

#include "tpu/model.h"
#include "tpu/schedule.h"

// By id: whether a node either waits for no product, as a gather of weights does, or has none
// waiting for it, as a sum of gradients does.
bool *find_movable(Arena *arena, const Function *function, bool is_loop_body);

// How long two things take that run at once, if this share of the shorter is not hidden.
double side_by_side(double one, double other, double exposed_share);

// A function's time so far. A zeroed one is empty.
typedef struct {
  double kernels;
  double links, network, host; // Each of these runs behind the kernels, and beside the others.
  double blocking;
} Timeline;

void timeline_add(Timeline *timeline, const Step *step, Cost cost, bool is_movable);
double timeline_seconds(Timeline timeline);
