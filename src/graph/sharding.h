// How an array is spread over the partitions of a program.
//
// An axis of a mesh is a digit of the partition's number: in a 2x4 mesh, the first axis is
// (partition / 4) % 2. A part of an axis is a digit too, and so is a dimension of one of XLA's tile
// assignments, so shardings that were written for different meshes can be compared directly.
#pragma once

#include "graph/graph.h"

enum { MOST_PARTITIONS = 1 << 20 };

typedef struct {
  int64_t stride, size; // The digit is (position / stride) % size.
} MeshAxis;

typedef LIST(MeshAxis) MeshAxes;

typedef struct {
  MeshAxes axes; // Major to minor.
  bool is_open;  // Whether the compiler may add more.
  int priority;  // Propagation starts from the dimensions with the lowest.
} DimSharding;

// A dimension is cut into equal shards. If that leaves a remainder, the last ones end in padding
// whose values mean nothing. A zeroed Sharding is replicated, at any rank.
typedef struct Sharding {
  LIST(DimSharding) dims; // One for each dimension, or none.
  MeshAxes replicated;    // Axes that no open dimension may take.
  MeshAxes unreduced;     // The array is the sum of the shards along these.
  Ints partitions;        // The partition at each position of the mesh, unless that is 0, 1, 2...
} Sharding;

int64_t mesh_axes_size(MeshAxes axes);
// The digits of `position`, read as one number.
int64_t mesh_axes_index(MeshAxes axes, int64_t position);

// What is wrong with it as the sharding of an array of this rank, or NULL.
const char *sharding_fault(Arena *arena, const Sharding *sharding, int rank);

// XLA's form of a sharding: a grid of partitions, with the array's dimensions first.
typedef struct {
  Ints dims;
  int64_t unreduced, replicated; // The sizes of the grid's last two dimensions, in this order.
  Ints partitions;               // Row-major.
} TileGrid;

TileGrid sharding_to_grid(Arena *arena, const Sharding *sharding, int rank, int partition_count);
// Takes a grid whose `partitions` are a permutation, and gives the axes of each of its dimensions.
// The order along `loose` (a dimension, or -1) means nothing. Sets `*order` as for a Sharding.
MeshAxes *axes_of_grid(Arena *arena, Ints dims, Ints partitions, int loose, Ints *order);

// A sharding as a node's attribute.
Ints sharding_encode(Arena *arena, const Sharding *sharding);
// NULL if the node's attribute is not a sharding; the builder refuses such a node.
const Sharding *node_sharding(Arena *arena, const Node *node);
