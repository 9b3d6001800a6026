// Emitting one element of a node, at a symbolic position.
#pragma once

#include "kernel/element.h"
#include "kernel/index.h"
#include "kernel/nest.h"

// Where a position may lie outside its array: `mask` holds on the lanes where it does not. What the
// other lanes compute is thrown away. A zeroed Guard holds everywhere.
typedef struct {
  KValue mask;
  AxisSet axes;
} Guard;

// A load or a store, as the choice of loops sees it.
typedef struct {
  int buffer;
  const Index *element;
  int element_bytes;
  bool is_store;
  AxisSet mask_axes;
} Access;

typedef struct Region Region;

typedef struct {
  Arena *arena;
  Emitter *e;
  const Nest *nest;
  const Table *inputs; // From a node's address to its Place.
  Indexer indexer;
  Table known;    // Elements already emitted.
  Region *region; // The scalar function being applied, if any.
  int region_count;
  LIST(Access) accesses;
} Lowering;

Lowering *lowering_new(Arena *arena, const Nest *nest, const Table *inputs);

// Where `node` is if it is an input, else NULL.
const Place *lowering_input(const Lowering *l, const Node *node);

// The element of `node` at `at`: loaded if it is an input, else computed.
Element lower_element(Lowering *l, const Node *node, Position at, Guard guard);
// Applies a function of scalars. `results` may be `arguments`.
void lower_region(Lowering *l, const Function *function, const Element *arguments,
                  Element *results);
// Combines the operands of a reduce or a scan at `at` into `accumulators`.
void lower_accumulate(Lowering *l, const Node *node, Position at, Guard guard,
                      Element *accumulators);

// An ordered load sees the kernel's earlier stores.
Element lower_load(Lowering *l, Dtype dtype, Place place, Position at, Guard guard, bool ordered);
void lower_store(Lowering *l, Dtype dtype, Place place, Position at, Guard guard, Element value);

// Narrows `guard` to where `condition`, which depends on `axes`, holds too.
Guard guard_narrow(Lowering *l, Guard guard, KValue condition, AxisSet axes);
// The integer element of `node` at `at`, clamped from 0 to `high`. If `within` is given, it is
// narrowed to where the clamp changed nothing.
const Index *lower_start(Lowering *l, const Node *node, Position at, Guard guard, int64_t high,
                         Guard *within);

// lower_movement.c

// The element of a TRAIT_MOVES node.
Element lower_movement(Lowering *l, const Node *node, Position at, Guard guard);
// For the ops that take each element from one place in their first operand: that place.
Position lower_source_position(Lowering *l, const Node *node, Position at, Guard guard);
// Where the element `at` of an update-slice's update lands.
Position lower_update_position(Lowering *l, const Node *node, Position at, Guard guard);
// Where the element `at` of a gather's result or a scatter's updates is in the operand. A scatter
// passes `within`, to learn whether the whole slice is.
Position lower_indexed_position(Lowering *l, const Node *node, Position at, Guard guard,
                                Guard *within);
