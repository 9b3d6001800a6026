// The modelled clocks of a slice's devices, and the state of the links that they depend on.
#pragma once

#include "base/fork.h"
#include "tpu/slice.h"

#include <pthread.h>

// One run of a program, with every link up. It holds no pointers, so it can be saved as it is.
typedef struct {
  double seconds;
  double link_seconds; // How long its collectives keep the links busy.
} RunTime;

// Safe from any thread. Link `i` of slice `s` has the number s * slice->links.count + i.
typedef struct {
  const Slice *slice;
  pthread_mutex_t lock;
  double *seconds;     // By device.
  double *link_shares; // By link.
  int faulty_links;
  int *islands;    // By chip: the same for those that working links join.
  bool *is_in_run; // By chip. Scratch.
  ForkGuard guard;
} Clocks;

int slice_link_count(const Slice *slice);
// Its chips count through all the slices.
Link slice_link(const Slice *slice, int number);

// May fail (base/arena.h).
Clocks *clocks_new(Arena *arena, const Slice *slice);
// Accepts NULL.
void clocks_finish(Clocks *clocks);

double clocks_read(Clocks *clocks, int device);

// A link runs at `share` of its rate: 1 if it is up, 0 if it is down. The slowest link between two
// chips of a program sets the pace of all its collectives. One that is down is replaced by a detour
// of three hops.
void clocks_set_link(Clocks *clocks, int link, double share);
double clocks_link_share(Clocks *clocks, int link);

// Moves the devices' clocks on by one run, which starts when the last of them is free if it has
// collectives. `out_seconds`, which may be NULL, is the run's own time. Fails with SY_UNAVAILABLE,
// and charges nothing, if links that are down cut the devices apart.
MUST_USE sy_status clocks_charge(Clocks *clocks, RunTime time, Ints devices, double *out_seconds);
