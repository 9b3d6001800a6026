// The devices that a collective joins, whichever of StableHLO's four ways it names them in.
#pragma once

#include "graph/graph.h"

typedef struct {
  int replicas, partitions;
} DeviceGrid;

// Devices are numbered replica * partitions + partition.
typedef struct {
  Ints members; // Joined. A group that is too small ends in -1s.
  int64_t width;
} DeviceGroups;

// For a permute, a send or a recv, each group is a source and a target. Fails on an id that the
// grid lacks, on one that is repeated, and where a device that must take part is left out.
DeviceGroups device_groups(Arena *arena, const Node *node, DeviceGrid grid);

// Arrays up to this size share the exchange of an all-reduce. For 32 arrays on two cores of a
// Zen 3, that was 1.4x faster at 2 KiB, level at 4 and 1.2x slower at 8 among eight devices in one
// process, and 2.8x faster at 4 KiB between two ranks.
enum { MOST_PACKED_BYTES = 4 << 10 };
