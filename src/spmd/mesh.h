// The one mesh in which a whole program is partitioned, and the ways to split an array over it.
//
// Its axes are the prime digits of a partition's number, chosen so that the axes which the program
// names are runs of them. Sub-axes and meshes of different shapes then need no further thought.
#pragma once

#include "graph/sharding.h"

enum { MOST_DIGITS = 20 };
_Static_assert(MOST_PARTITIONS == 1 << MOST_DIGITS, "no prime is below 2");

typedef uint32_t DigitSet;

// Major to minor.
typedef struct {
  uint8_t count, at[MOST_DIGITS];
} Digits;

typedef struct {
  Arena *arena;
  int partition_count, replica_count;
  uint8_t count;
  MeshAxis digits[MOST_DIGITS]; // By ascending stride.
  bool pads_ports; // Whether the compiler may cut a port unevenly, which JAX could not take.
  DigitSet cuts;   // The digits at which a named axis starts or ends.
} Mesh;

// The digits along which each dimension is cut, as for a Sharding.
typedef struct {
  Digits *dims;
  int rank;
  DigitSet unreduced;
} Split;

typedef LIST(const Sharding *) Shardings;

// Where shardings cannot share a mesh (2x3 and 3x2), the earlier ones fit it.
Mesh mesh_for(const Module *module, Shardings shardings);
// Whether the sharding's axes are runs of digits.
bool mesh_fits(const Mesh *mesh, const Sharding *sharding);
// Whether `set` holds either all or none of each named axis.
bool mesh_has_whole_axes(const Mesh *mesh, DigitSet set);

static inline DigitSet digit_bit(int digit) { return (DigitSet)1 << digit; }
static inline DigitSet mesh_digits(const Mesh *mesh) { return digit_bit(mesh->count) - 1; }
static inline bool digit_is_in(int digit, DigitSet set) { return set >> digit & 1; }
static inline int64_t digit_size(const Mesh *mesh, int digit) { return mesh->digits[digit].size; }
static inline void digits_push(Digits *digits, int digit) {
  digits->at[digits->count++] = (uint8_t)digit;
}

DigitSet digits_set(Digits digits);
Digits digits_of_set(DigitSet set);
// For axes that fit the mesh.
Digits digits_of_axes(const Mesh *mesh, MeshAxes axes);
MeshAxes digits_to_axes(const Mesh *mesh, Digits digits);
Digits digits_range(Digits digits, int begin, int end);
Digits digits_join(Digits major, Digits minor);
// The length of the longest common prefix.
int digits_in_common(Digits a, Digits b);
int64_t digits_size(const Mesh *mesh, Digits digits);
// The digits of `partition`, read as one number.
int64_t digits_index(const Mesh *mesh, Digits digits, int64_t partition);
// The partition whose digits read `index`, and which is otherwise like `partition`.
int64_t digits_replace(const Mesh *mesh, Digits digits, int64_t partition, int64_t index);
// Adds digits from `*spare` until there are `size` shards.
Digits digits_grow(const Mesh *mesh, Digits digits, int64_t size, DigitSet *spare);

// Replicated.
Split split_new(Arena *arena, int rank);
Split split_copy(Arena *arena, Split split);
// The sharding itself if it fits the mesh, its order of partitions aside; otherwise a split with
// the same shards on other partitions.
Split split_of_sharding(const Mesh *mesh, const Sharding *sharding, int rank);
const Sharding *split_to_sharding(const Mesh *mesh, Split split);
bool split_equal(Split a, Split b);
// The digits of its dimensions.
DigitSet split_digits(Split split);
Shape split_shape(const Mesh *mesh, Split split, Shape whole);
