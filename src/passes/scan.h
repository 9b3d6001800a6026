// Rearranging the work of a loop that has a counter, as lax.scan and lax.fori_loop do.
//
// Each rearrangement takes a Scan and edits it: it writes a new body, which may have more carries,
// and builds what goes before the loop. Every old carry keeps its place.
#pragma once

#include "graph/builder.h"
#include "passes/trips.h"

typedef enum {
  SAME_EACH_TRIP,
  SET_BY_TRIP, // It follows from the counter, and can be computed and held for all trips at once.
  RECURRENT,
} Variation;

typedef struct {
  Builder *outer;
  Counter counter;
  Nodes initial;
  const Function *body;
  // By id in the body:
  int *users; // 0 for a dead node. Results of the body, and the loop's test, count.
  Variation *variations;
  const Function *test; // It takes the first carries.
  bool *is_tested;      // By carry.
} Scan;

// A body being written again.
typedef struct {
  Scan *scan;
  Builder b;
  Node **values; // By id in the old body: its node in the new one.
  Nodes next;    // By carry; NULL for one whose next value is as it was.
  Node **before; // By id in the old body: its value before the loop, for one trip or all.
} ScanEdit;

// Gives the new version of a node whose operands have theirs, or NULL to keep it as it is.
typedef Node *ScanRule(ScanEdit *edit, const Node *node, void *context);

ScanEdit scan_begin_edit(Scan *scan);
// Builds the live nodes. `rule`, which may be NULL, sees those with one result.
void scan_edit_nodes(ScanEdit *edit, ScanRule *rule, void *context);
// Makes the outcome the scan's body.
void scan_end_edit(ScanEdit *edit);
// Those three in turn.
void scan_edit(Scan *scan, ScanRule *rule, void *context);
// The same without a context, unless the rule applies to no node.
void scan_edit_if_any(Scan *scan, bool (*applies)(const Scan *, const Node *), ScanRule *rule);
// A value from before the loop, as the new body sees it.
Node *scan_pass_in(ScanEdit *edit, Node *value);
// Adds a carry that collects `value` from every trip along a first axis. Returns its place.
int scan_collect(ScanEdit *edit, Node *value);
// Builds a node of the old body before the loop; if it is SET_BY_TRIP, for all trips.
Node *scan_build_before(ScanEdit *edit, const Node *node);
// This trip's part of an array that has one for each.
Node *scan_take_trip(ScanEdit *edit, Node *all_trips);

// What a rearrangement may add to the memory of one loop, in one array. It stays in a last-level
// cache, and is small beside any program for which memory is a concern.
enum { MOST_SCAN_BYTES = 8 << 20 };
static inline bool scan_can_hold(const Scan *scan, const Node *node) {
  return shape_bytes(node->shape) <= MOST_SCAN_BYTES / scan->counter.trips;
}

// The rearrangements, in order.

// Makes one array of many scalar carries that go through the same ops.
typedef struct {
  int carry, array, lane;
} CarriedLane;
typedef LIST(CarriedLane) CarriedLanes;
CarriedLanes scan_pack_lanes(Scan *scan);
void scan_unpack_lanes(Builder *b, CarriedLanes lanes, Nodes last);
// Splits a dot of a concatenation, such as [x, h] @ w, if that frees a part from the recurrence.
void scan_split_dots(Scan *scan);
// A sum over the trips of dots, such as the gradient of a recurrent weight, is one dot after the
// loop. `sums` receives, for the carry of each, what to add to its last value.
typedef struct {
  int carry;
  const Node *term; // A dot of the old body, or a transposition of one.
  Node *factors[2]; // For all trips; or NULL if the loop collects it,
  int collected[2]; // in this carry.
} DeferredSum;
typedef LIST(DeferredSum) DeferredSums;
DeferredSums scan_defer_sums(Scan *scan);
void scan_add_sums(Builder *b, DeferredSums sums, Nodes last);
// Does work that only depends on the trip's number before the loop, for all trips at once.
void scan_work_ahead(Scan *scan);
// Transposes the matrices that every trip multiplies by, where that suits the dots.
void scan_orient_matrices(Scan *scan);

// A Rewrite that applies them to a loop.
bool scan_rewrite(Builder *b, const Node *draft, Nodes *values);
