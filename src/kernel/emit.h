// Writing kernel IR.
//
// The emitter does the classic clean-ups as it goes. It folds constants and identities (never in a
// way that changes specified bits), returns an earlier value for an equal instruction whose loop is
// still open, and places each pure instruction just inside the innermost open loop that it depends
// on. Lane counts follow from the operands. Every call may fail (base/arena.h).
#pragma once

#include "kernel/ir.h"

typedef struct Emitter Emitter;

Emitter *emitter_new(Arena *arena);
Arena *emitter_arena(const Emitter *e);
// Drops unused values and lays the rest out, in the emitter's arena.
Kernel emitter_finish(Emitter *e, int buffer_count);

KType k_type(const Emitter *e, KValue value);
int k_lanes(const Emitter *e, KValue value);
// Whether `value` is a constant; if so, gives its bits, sign-extended for an integer.
bool k_is_constant(const Emitter *e, KValue value, int64_t *out_bits);
// Whether every loop that `value` lives in is still open.
bool k_is_visible(const Emitter *e, KValue value);

KValue k_bits(Emitter *e, KType type, int64_t bits); // An integer, a BOOL, or a float by its bits.
KValue k_float(Emitter *e, KType type, double value);
KValue k_nullary(Emitter *e, KOp op); // TASK_BEGIN or TASK_END.
KValue k_unary(Emitter *e, KOp op, KValue a);
KValue k_binary(Emitter *e, KOp op, KValue a, KValue b);
KValue k_fma(Emitter *e, KValue a, KValue b, KValue c);
KValue k_select(Emitter *e, KValue condition, KValue if_true, KValue if_false);
// CONVERT, UCONVERT, BITCAST, FROM_HALF or TO_HALF.
KValue k_cast(Emitter *e, KOp op, KType type, KValue a);
// `b`, and `mask` together with `otherwise`, may be 0.
KValue k_call(Emitter *e, int function, KValue a, KValue b, KValue mask, KValue otherwise);

// Opens a loop inside the innermost open one, and returns its index.
KValue k_loop(Emitter *e, KValue begin, KValue end);
KValue k_lane_loop(Emitter *e, KValue begin, KValue end, int64_t extent, int width);
// Opens a loop that has one trip if the one-lane `condition` holds, and otherwise none.
KValue k_if(Emitter *e, KValue condition);
// Closes the innermost loop.
void k_end(Emitter *e);
// The same for a LOOP that makes another trip only if `proceed` holds.
void k_end_while(Emitter *e, KValue proceed);
KValue k_lane(Emitter *e, KValue lane_loop);
// A carry of the innermost loop; `initial` is from outside it. k_next gives it its next value,
// once, at any time before the loop closes.
KValue k_carry(Emitter *e, KValue initial, int lanes);
// The same for any open loop.
KValue k_carry_of(Emitter *e, KValue loop, KValue initial, int lanes);
void k_next(Emitter *e, KValue carry, KValue value);
KValue k_half(Emitter *e, KValue value, bool upper);

// The operands of LOAD and STORE. With a `lane_stride`, `offset` depends on the open LANES loop.
typedef struct {
  int buffer;
  KValue offset;
  int64_t lane_stride;
  KValue lane_offsets; // Optional.
  KValue mask;         // Optional.
} KAddress;

// A load of memory that does not change before it is read: it may be shared and hoisted.
KValue k_load(Emitter *e, KType type, KAddress address);
// These two stay in the innermost loop, in the order of the calls.
KValue k_load_ordered(Emitter *e, KType type, KAddress address);
void k_store(Emitter *e, KAddress address, KValue value);
