#include "tpu/clock.h"

#include <math.h>

enum { DETOUR_HOPS = 3 }; // Around one square of a grid.

int slice_link_count(const Slice *slice) { return slice->links.count * slice->slice_count; }

Link slice_link(const Slice *slice, int number) {
  int first_chip = number / slice->links.count * (slice->chip_count / slice->slice_count);
  Link link = slice->links.at[number % slice->links.count];
  return (Link){first_chip + link.from, first_chip + link.to};
}

Clocks *clocks_new(Arena *arena, const Slice *slice) {
  Clocks *clocks = NEW(arena, Clocks, 1);
  *clocks = (Clocks){slice,
                     PTHREAD_MUTEX_INITIALIZER,
                     NEW(arena, double, slice->device_count),
                     NEW(arena, double, slice_link_count(slice)),
                     .islands = NEW(arena, int, slice->chip_count),
                     .is_in_run = NEW(arena, bool, slice->chip_count)};
  for (int i = 0; i < slice_link_count(slice); i++) clocks->link_shares[i] = 1;
  fork_guard_add(&clocks->guard, &clocks->lock);
  return clocks;
}

void clocks_finish(Clocks *clocks) {
  if (clocks) fork_guard_remove(&clocks->guard);
}

double clocks_read(Clocks *clocks, int device) {
  pthread_mutex_lock(&clocks->lock);
  double seconds = clocks->seconds[device];
  pthread_mutex_unlock(&clocks->lock);
  return seconds;
}

double clocks_link_share(Clocks *clocks, int link) {
  pthread_mutex_lock(&clocks->lock);
  double share = clocks->link_shares[link];
  pthread_mutex_unlock(&clocks->lock);
  return share;
}

// `islands` is a union-find forest.
static int island_of(const Clocks *clocks, int chip) {
  int *parents = clocks->islands;
  for (; parents[chip] != chip; chip = parents[chip]) parents[chip] = parents[parents[chip]];
  return chip;
}

void clocks_set_link(Clocks *clocks, int link, double share) {
  const Slice *slice = clocks->slice;
  pthread_mutex_lock(&clocks->lock);
  clocks->faulty_links += (share < 1) - (clocks->link_shares[link] < 1);
  clocks->link_shares[link] = share;
  for (int chip = 0; chip < slice->chip_count; chip++) clocks->islands[chip] = chip;
  for (int i = 0; i < slice_link_count(slice); i++) {
    if (clocks->link_shares[i] == 0) continue;
    int island = island_of(clocks, slice_link(slice, i).from);
    clocks->islands[island] = island_of(clocks, slice_link(slice, i).to);
  }
  pthread_mutex_unlock(&clocks->lock);
}

static sy_status check_joined(const Clocks *clocks, Ints devices) {
  const Slice *slice = clocks->slice;
  int each = slice->chip.devices_per_chip;
  for (int i = 1; i < devices.count; i++) {
    int one = (int)devices.at[i - 1], other = (int)devices.at[i];
    if (slice_place(slice, one).slice == slice_place(slice, other).slice &&
        island_of(clocks, one / each) != island_of(clocks, other / each))
      return sy_status_make(SY_UNAVAILABLE, "links that are down cut device %d off from device %d",
                            one, other);
  }
  return NULL;
}

static void mark_chips(Clocks *clocks, Ints devices, bool is_in_run) {
  EACH (device, devices)
    clocks->is_in_run[*device / clocks->slice->chip.devices_per_chip] = is_in_run;
}

static double slowest_share(Clocks *clocks, Ints devices) {
  double slowest = 1;
  mark_chips(clocks, devices, true);
  for (int i = 0; i < slice_link_count(clocks->slice); i++) {
    Link link = slice_link(clocks->slice, i);
    double share = clocks->link_shares[i];
    if (clocks->is_in_run[link.from] && clocks->is_in_run[link.to])
      slowest = fmin(slowest, share > 0 ? share : 1.0 / DETOUR_HOPS);
  }
  mark_chips(clocks, devices, false);
  return slowest;
}

static sy_status charge(Clocks *clocks, RunTime time, Ints devices, double *out_seconds) {
  double seconds = time.seconds, start = 0;
  if (time.link_seconds > 0 && clocks->faulty_links) {
    TRY(check_joined(clocks, devices));
    seconds += time.link_seconds * (1 / slowest_share(clocks, devices) - 1);
  }
  if (time.link_seconds > 0)
    EACH (device, devices) start = fmax(start, clocks->seconds[*device]);
  EACH (device, devices) clocks->seconds[*device] = fmax(start, clocks->seconds[*device]) + seconds;
  if (out_seconds) *out_seconds = seconds;
  return NULL;
}

sy_status clocks_charge(Clocks *clocks, RunTime time, Ints devices, double *out_seconds) {
  pthread_mutex_lock(&clocks->lock);
  sy_status status = charge(clocks, time, devices, out_seconds);
  pthread_mutex_unlock(&clocks->lock);
  return status;
}
