// Symbolic array indexes, and their translation to kernel IR.
//
// An index is a constant plus multiples of atoms. An atom is a loop's axis, a value that the kernel
// computed, or the floor of an index over a constant. There is no remainder: x mod d is
// x - d * (x / d), so taking a position apart and putting it together again cancels by plain
// addition. Indexes are interned, so equal ones are one pointer, and each knows bounds that hold
// on every trip, masked or not.
#pragma once

#include "base/ints.h"
#include "base/table.h"
#include "kernel/emit.h"

// A bit for each axis of a loop nest.
typedef uint64_t AxisSet;

typedef struct Atom Atom;

typedef struct {
  const Atom *atom;
  int64_t scale;
} Term;

typedef struct {
  int64_t constant;
  LIST(Term) terms;  // By the atoms' age.
  int64_t low, high; // Inclusive.
  AxisSet axes;      // All that it depends on.
} Index;

// One index for each dimension of an array.
typedef const Index *const *Position;

// A division or a comparison that would vanish if `axis` were two loops, the inner of this extent.
typedef struct {
  int axis;
  int64_t inner_extent;
} Split;

// A comparison whose answer changes only between `at - 1` and `at` along `axis`.
typedef struct {
  int axis;
  int64_t at;
} IndexEdge;

// Starts as `{arena, emitter}`.
typedef struct {
  Arena *arena;
  Emitter *e;
  Table indexes, atoms;
  int atom_count;
  // Noted whenever such an operation is emitted.
  LIST(Split) splits;
  LIST(IndexEdge) edges;
} Indexer;

const Index *index_constant(Indexer *x, int64_t value);
// An axis whose I64 `value` is below `extent`. For a LANES loop, `lane` is added to it; else 0.
const Index *index_axis(Indexer *x, int axis, int64_t extent, KValue value, KValue lane);
// An I32 or I64 from 0 to `high`, which depends on `axes`.
const Index *index_computed(Indexer *x, KValue value, int64_t high, AxisSet axes);
// a + scale * b
const Index *index_sum(Indexer *x, const Index *a, int64_t scale, const Index *b);
// scale * a + offset
const Index *index_affine(Indexer *x, const Index *a, int64_t scale, int64_t offset);
// Both round down; `divisor` is positive.
const Index *index_quotient(Indexer *x, const Index *a, int64_t divisor);
const Index *index_remainder(Indexer *x, const Index *a, int64_t divisor);

// offset + the sum of position[i] * strides[i]
const Index *index_flatten(Indexer *x, Position position, Ints strides, int64_t offset);
// The position of the row-major element `flat` in an array of `dims`.
const Index **index_unflatten(Indexer *x, const Index *flat, Ints dims);

static inline bool index_is_constant(const Index *a) { return !a->terms.count; }
static inline bool index_is_below(const Index *a, int64_t extent) {
  return a->low >= 0 && a->high < extent;
}
// How `a` moves with a step along `axis`. False if not by a constant.
bool index_stride(const Index *a, int axis, int64_t *out_stride);

// Whether `a` numbers rows that are too short for lanes, which should run across them.
bool index_counts_short_rows(const Index *a);

// An I64, or an I32 when it has several lanes and fits.
KValue index_emit(Indexer *x, const Index *a);
// The BOOL low <= a < end.
KValue index_emit_within(Indexer *x, const Index *a, int64_t low, int64_t end);
KAddress index_emit_address(Indexer *x, const Index *a, int buffer, KValue mask);
