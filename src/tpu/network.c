// A gather's data enters each chip through the links that lead to the rest of its group, so the
// chip with the fewest sets the pace: one for a line, two for a ring, six for a 3-D torus. All the
// groups of a collective are taken to be like the largest.
#include "tpu/network.h"

#include "tpu/tiles.h"

#include <assert.h>
#include <math.h>

enum { CORE_LINK_FACTOR = 6 }; // The link between a chip's cores, in links between chips.

typedef struct {
  double links;      // Into a chip, after sharing with other groups.
  double hops;       // Between the farthest members.
  double relay_hops; // The mean that a message makes, between any two.
} Reach;

// By chip: the hops from `origin`.
static Ints distances_from(Arena *arena, const Slice *slice, int origin) {
  int chips = slice->chip_count / slice->slice_count;
  const Ints *neighbours = slice_neighbours(arena, slice);
  Ints distances = ints_filled(arena, chips, -1), queue = ints_filled(arena, 1, origin);
  distances.at[origin] = 0;
  for (int next = 0; next < queue.count; next++)
    EACH (chip, neighbours[queue.at[next]]) {
      if (distances.at[*chip] >= 0) continue;
      distances.at[*chip] = distances.at[queue.at[next]] + 1;
      PUSH(arena, &queue, *chip);
    }
  return distances;
}

static Reach graph_reach(Arena *arena, const Slice *slice, Ints devices) {
  assert(devices.at);
  int chips = slice->chip_count / slice->slice_count;
  bool *is_member = NEW(arena, bool, chips);
  int *degrees = NEW(arena, int, chips);
  EACH (device, devices) is_member[slice_place(slice, (int)*device).chip] = true;
  EACH (link, slice->links) {
    degrees[link->from] += is_member[link->to];
    degrees[link->to] += is_member[link->from];
  }
  int last = slice_place(slice, (int)devices.at[devices.count - 1]).chip;
  Ints distances = distances_from(arena, slice, last);
  Reach reach = {INFINITY};
  EACH (device, devices) {
    int chip = slice_place(slice, (int)*device).chip;
    reach.links = fmin(reach.links, degrees[chip]);
    reach.hops = fmax(reach.hops, (double)distances.at[chip]);
    reach.relay_hops += (double)distances.at[chip] / devices.count;
  }
  if (reach.links == 0 && reach.hops > 0) reach.links = 1 / reach.hops;
  return reach;
}

// Members that lie `stride` apart along an axis share its links with as many other groups.
static Reach grid_reach(Arena *arena, const Slice *slice, Ints devices) {
  Reach reach = {0};
  for (int axis = 0; axis < 3; axis++) {
    int length = slice->dims[axis], count = 0, low = length, high = 0;
    bool *is_taken = NEW(arena, bool, length);
    EACH (device, devices) {
      int at = slice_place(slice, (int)*device).coords[axis];
      count += !is_taken[at];
      is_taken[at] = true;
      low = (int)min64(low, at);
      high = (int)max64(high, at);
    }
    if (count == 1) continue;
    double span = high - low, stride = span / (count - 1);
    bool is_ring = slice->wraps[axis] && span + stride >= length;
    reach.links += (is_ring ? 2 : 1) / stride;
    reach.hops += is_ring ? fmin(span, length / 2.0) : span;
    reach.relay_hops += (span + stride) / 4;
  }
  return reach;
}

static Reach reach_of(Arena *arena, const Slice *slice, Ints devices) {
  return (slice->is_grid ? grid_reach : graph_reach)(arena, slice, devices);
}

// StableHLO's rules say what the numbers in a group stand for.
static Ints devices_of(const Module *module, const Node *node, Ints members) {
  bool has_channel = node_int(node, ATTR_CHANNEL) > 0;
  bool joins_partitions =
      node->op == OP_ALL_REDUCE || node->op == OP_ALL_GATHER || node->op == OP_REDUCE_SCATTER;
  bool is_direct = node_int(node, ATTR_GLOBAL_IDS) || (has_channel && !joins_partitions);
  int partitions = module->partition_count, total = partitions * module->replica_count;
  int count = !is_direct ? module->replica_count : joins_partitions ? total : partitions;
  if (!members.count) members = ints_range(module->arena, 0, count);
  Ints devices = {0};
  EACH (member, members) {
    if (*member < 0 || *member >= count)
      fail_node(module->arena, node, SY_INVALID_ARGUMENT, "expected members below %d, found %lld",
                count, (long long)*member);
    for (int i = 0; i < (has_channel && !is_direct ? partitions : 1); i++)
      PUSH(module->arena, &devices, is_direct ? *member : *member * partitions + i);
  }
  assert(devices.at);
  return devices;
}

static double network_rate(const Chip *chip) {
  return (chip->network_rate ? chip->network_rate : ASSUMED_NETWORK_RATE) / chip->devices_per_chip;
}

static double bytes_of(const Chip *chip, Nodes values) {
  double bytes = 0;
  EACH (value, values) bytes += (double)padded_bytes(chip, (*value)->shape);
  return bytes;
}

// The farthest of a sample of the pairs sets the time.
static Transfer permute_transfer(const Module *module, const Slice *slice, const Node *node) {
  enum { MOST_SAMPLED_PAIRS = 32 };
  const Chip *chip = &slice->chip;
  Ints pairs = node_ints(node, ATTR_GROUPS);
  Transfer transfer = {.bytes = pairs.count ? bytes_of(chip, node->operands) : 0};
  int step = 2 * (pairs.count / 2 / MOST_SAMPLED_PAIRS | 1);
  for (int i = pairs.count - 2; i >= 0; i -= step) {
    Ints ends = devices_of(module, node, (Ints){pairs.at + i, 2});
    Place from = slice_place(slice, (int)ends.at[0]), to = slice_place(slice, (int)ends.at[1]);
    double hops = 0;
    for (int axis = 0; axis < 3; axis++) {
      double apart = fabs((double)from.coords[axis] - to.coords[axis]);
      hops += slice->wraps[axis] ? fmin(apart, slice->dims[axis] - apart) : apart;
    }
    if (!slice->is_grid) hops = (double)distances_from(module->arena, slice, from.chip).at[to.chip];
    double rate = chip->link_rate * (hops ? 1 : CORE_LINK_FACTOR);
    if (from.slice != to.slice) rate = network_rate(chip);
    double seconds =
        transfer.bytes / (rate * chip->calibration.link_share) + hops * chip->hop_seconds;
    transfer.seconds = fmax(transfer.seconds, seconds);
    if (from.slice != to.slice) transfer.network_seconds = fmax(transfer.network_seconds, seconds);
  }
  return transfer;
}

// Without the padding of a short group. Empty if the op lists none.
static Ints largest_group(const Node *node) {
  Ints members = node_ints(node, ATTR_GROUPS), largest = NO_INTS;
  int width = (int)node_int(node, ATTR_GROUP_SIZE);
  for (int first = 0; first < members.count && largest.count < width; first += width) {
    Ints group = {members.at + first, width};
    while (group.count && group.at[group.count - 1] == -1) group.count--;
    if (group.count > largest.count) largest = group;
  }
  return largest;
}

// Within each slice first; what must cross between slices is by then spread over a slice's members.
static Transfer group_transfer(const Module *module, const Slice *slice, const Node *node) {
  const Chip *chip = &slice->chip;
  Ints devices = devices_of(module, node, largest_group(node)), local = {0};
  Place origin = slice_place(slice, (int)devices.at[0]);
  double on_chip = 0;
  EACH (device, devices) {
    Place place = slice_place(slice, (int)*device);
    if (place.slice == origin.slice) PUSH(module->arena, &local, *device);
    on_chip += place.slice == origin.slice && place.chip == origin.chip;
  }
  double whole = fmax(bytes_of(chip, node->operands), bytes_of(chip, node->results));
  double rounds = node->op == OP_ALL_REDUCE ? 2 : 1;
  double chips = local.count / on_chip, slices = (double)devices.count / local.count;
  Reach reach = reach_of(module->arena, slice, local);

  double over_links = whole * (1 - 1 / chips), over_network = whole * (1 - 1 / slices);
  if (node->op == OP_ALL_TO_ALL)
    over_links = whole * on_chip * reach.relay_hops;
  else
    over_network /= local.count;
  double seconds = whole * (1 - 1 / on_chip) / (chip->link_rate * CORE_LINK_FACTOR);
  if (reach.links > 0)
    seconds += over_links * (chip->devices_per_chip / on_chip) / (reach.links * chip->link_rate);
  seconds = seconds / chip->calibration.link_share + reach.hops * chip->hop_seconds;
  double between = over_network / (network_rate(chip) * chip->calibration.link_share);
  return (Transfer){rounds * (seconds + between), rounds * whole * (1 - 1.0 / devices.count),
                    rounds * between};
}

Transfer collective_transfer(const Module *module, const Slice *slice, const Node *node) {
  ArenaMark mark = arena_mark(module->arena);
  Transfer transfer =
      (node->op == OP_PERMUTE ? permute_transfer : group_transfer)(module, slice, node);
  arena_rewind(module->arena, mark);
  return transfer;
}
