// Writing one kernel as an LLVM function: the state, and what the files of this folder share.
//
// No optimiser runs afterwards, so the function is written as it should execute. In particular a
// wide value is cut into pieces of one hardware vector each. Lanes of the last piece that lie past
// the value's own hold junk, and never reach memory.
#pragma once

#include "base/cpu.h"
#include "base/table.h"
#include "kernel/ir.h"

#include <llvm-c/Core.h>

typedef LLVMValueRef Ref;

// How a value is cut. A wide BOOL is cut like the type it was compared in. Without mask registers
// it is also held in integers of that size, as all ones or all zeros.
typedef struct {
  KType type;      // Never K_BOOL when wide.
  bool is_mask;    // A wide BOOL.
  int piece_lanes; // A power of two; 1 for a scalar.
  int piece_count;
} Shape;

typedef struct {
  Shape shape;
  Ref *pieces;
} Value;

// What is known of one instruction.
typedef struct {
  Value value;
  LLVMBasicBlockRef block; // Where the value became available.
  Ref splat;               // The last vector made of a one-lane value.
  int chain;               // Of integer instructions that LLVM can see through, ending in this one.
  KValue end;              // Of a loop.
  KValue first_of_group;   // Of a store that is written together with others.
  Value *tile;             // Of an access that is transposed: its values on successive trips.
} Slot;

// Stack space for operands that are handled in memory.
typedef enum { SPILL_DATA, SPILL_SECOND, SPILL_MASK, SPILL_COUNT } Spill;

typedef struct {
  int vector_bytes;
  bool has_mask_registers; // And with them, fast masked loads and stores of every size.
  bool has_masked_loads;   // Of 4 and 8 bytes, gathers included.
  bool has_dear_constants; // A vector constant takes several instructions to make.
  bool has_float_ops;      // FMA, rounding to integers, and half conversions.
} Features;

typedef struct {
  Arena *arena;
  const KInstruction *code;
  Slot *slots;
  Features features;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  Ref function;

  Table pointers; // Into buffers, by what they were made of.
  Ref spills[SPILL_COUNT];
  Ref zeros;
  int64_t zero_bytes;
  int active_lanes; // Of this copy of a LANES loop's body; 0 outside one.
  // The innermost loop that makes more than one trip, or 0, and the block that enters it.
  struct {
    KValue loop;
    LLVMBasicBlockRef before;
  } repeat;
  int unrolled_trip; // Which copy of an unrolled body this is, from 1; or 0.
  int block_pieces;  // Computed in the current block so far.
} Generator;

enum { PARAMETER_BUFFERS, PARAMETER_BEGIN, PARAMETER_END, PARAMETER_LIBRARY, PARAMETER_COUNT };

// function.c
void generate_function(Generator *g, const Kernel *kernel);

// arithmetic.c
Value generate_arithmetic(Generator *g, const KInstruction *in);
Value generate_call(Generator *g, const KInstruction *in);

// memory.c
Value generate_load(Generator *g, KValue load);
void generate_store(Generator *g, KValue store);

// transpose.c: looks in a LOOP within LANES for accesses in which each lane walks along its own
// row. Gives these a `tile`, and returns how many trips to unroll for them; 1 if there are none.
int plan_tiles(Generator *g, KValue loop);

// values.c: types and constants. With one lane, they are scalars.
LLVMTypeRef lanes_type(const Generator *g, KType type, int lanes);
LLVMTypeRef piece_type(const Generator *g, Shape shape);
Ref integer_constant(const Generator *g, KType type, int64_t value);
// `scalar` in every lane of `type`, which may be a scalar type itself.
Ref constant_like(LLVMTypeRef type, Ref scalar);
Ref i32_vector(const Generator *g, const int *numbers, int count);

// values.c: shapes and pieces.
int live_lanes(const Generator *g, const KInstruction *in);
// The live lanes in one piece of a result of `in`.
int live_lanes_of_piece(const Generator *g, const KInstruction *in, Shape shape, int piece);
// For a value with the lanes of `in`, of type `type`; and for a BOOL that is cut like one.
Shape shape_for(const Generator *g, const KInstruction *in, KType type);
Shape mask_shape_for(const Generator *g, const KInstruction *in, KType type);
Value value_new(const Generator *g, Shape shape);
// `lanes` lanes of a wide value from `first` on: a power of two, and a multiple of it.
Ref value_slice(Generator *g, Value value, int first, int lanes);
// What an operand has in the lanes of one piece of `shape`. A BOOL comes as a mask of that shape.
Ref operand_piece(Generator *g, KValue operand, Shape shape, int piece);
Value operand_in_shape(Generator *g, KValue operand, Shape shape);
// A BOOL operand as LLVM's i1, in the lanes of one piece; and between such conditions and masks.
// Shuffle masks, never conditions: without mask registers, LLVM 19 can lose the zeros of those.
Ref condition_piece(Generator *g, KValue operand, Shape shape, int piece);
Ref condition_to_mask(Generator *g, Ref condition, Shape shape);
Ref mask_to_condition(Generator *g, Ref mask);
// Whether a BOOL operand of `in` holds in any live lane, or in all of them.
Ref any_lane(Generator *g, const KInstruction *in, KValue operand);
Ref all_lanes(Generator *g, const KInstruction *in, KValue operand);

// llvm.c: LLVM's builder, more briefly.
int ref_lanes(Ref value);
Ref llvm_shuffle(Generator *g, Ref a, Ref b, const int *lanes, int count);
// Joins vectors of one type, overwriting `vectors`. Their count is rounded up to a power of two.
Ref llvm_concatenation(Generator *g, Ref *vectors, int count);
// The first `lanes` lanes of `a` and the others of `b`.
Ref llvm_blend(Generator *g, Ref a, Ref b, int lanes);
Ref llvm_extract(Generator *g, Ref vector, int lane);
Ref llvm_splat(Generator *g, Ref scalar, int lanes);
Ref llvm_element_pointer(Generator *g, KType type, Ref pointer, Ref index);
Ref llvm_offset_pointer(Generator *g, KType type, Ref pointer, int64_t index);
// Both assume that `pointer` is aligned to an element and no further.
Ref llvm_load(Generator *g, KType type, int lanes, Ref pointer);
void llvm_store(Generator *g, KType type, Ref value, Ref pointer);

typedef struct {
  const char *name;
  LLVMTypeRef overloads[2];
  Ref arguments[4];
} Intrinsic;

Ref llvm_intrinsic(Generator *g, Intrinsic call);

// The same bits, of which LLVM knows nothing. For lanes of 4 or 8 bytes.
Ref llvm_opaque(Generator *g, KType type, Ref value);

// Goes on in a new block.
void break_block(Generator *g);
// Moves the builder to the end of an earlier block, and returns the block to resume in.
LLVMBasicBlockRef revisit_block(Generator *g, LLVMBasicBlockRef block);
void resume_block(Generator *g, LLVMBasicBlockRef block);
Ref spill_pointer(Generator *g, Spill spill);
// Whole pieces, so junk lanes too.
void spill_value(Generator *g, Value value, Ref pointer);
Value reload_value(Generator *g, Shape shape, Ref pointer);

// Code between branch_begin and branch_end runs only if the condition holds.
typedef struct {
  LLVMBasicBlockRef before, last_inside, after;
} Branch;

Branch branch_begin(Generator *g, Ref condition);
void branch_end(Generator *g, Branch *branch);
// Directly after branch_end. `skipped` was made before the branch, and has the same shape.
Value branch_merge(Generator *g, const Branch *branch, Value taken, Value skipped);

// Code between repeat_begin and repeat_end runs at least once, with `index` rising by `step` for as
// long as it stays below `limit`.
typedef struct {
  LLVMBasicBlockRef before, head;
  Ref index;
} Repeat;

Repeat repeat_begin(Generator *g, Ref first);
// It also stops once `proceed`, which may be NULL, is false.
void repeat_end(Generator *g, const Repeat *repeat, int64_t step, Ref limit, Ref proceed);
