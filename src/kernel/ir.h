// The kernel IR: structured loops over typed lanes. Both executors give it the same bits.
//
// A kernel is a flat list of instructions in SSA form, which refer to each other by position. It
// holds no pointers or padding, so its bytes are its identity. A value has `lanes` lanes; where
// operands differ, one with a single lane stands for all. A value is visible from its definition to
// the END of the loop that holds it, except that a CARRY outlives its loop.
//
// Every instruction is defined for every operand, because work is hoisted and both sides of a
// select are computed: nothing traps, and only what is marked "unspecified" may differ between
// executors. Floats round to nearest even, with subnormals flushed. Also unspecified are which NaN
// results, and whether a subnormal in memory survives a step that leaves its value alone, as x * 1
// does.
#pragma once

#include "base/text.h"

typedef enum { K_VOID, K_BOOL, K_I8, K_I16, K_I32, K_I64, K_F32, K_F64 } KType;

static inline bool ktype_is_float(KType type) { return type >= K_F32; }
static inline int ktype_bytes(KType type) { return (const int[]){0, 1, 1, 2, 4, 8, 4, 8}[type]; }

// The position of an instruction. Position 0 holds a NOP, so 0 can mean "absent".
typedef int32_t KValue;

// clang-format off
// Name, operand count. Operands are a, b, c, d; the immediate is n.
#define KERNEL_OPS(X) \
  X(NOP, 0) \
  X(CONST, 0)      /* The bits n. */ \
  X(TASK_BEGIN, 0) /* The range of tasks that this call must do, as I64. */ \
  X(TASK_END, 0) \
  /* Runs up to its END with the I64 value a, a + 1, ... below b. It runs at least once, unless \
     n is 1: then it has no carries, and runs once if a is below b. */ \
  X(LOOP, 2) \
  /* The same in steps of `width` lanes, a field of this instruction; the value is the first lane's. \
     Lanes at or past b are inactive: they touch no memory and keep their carries. n is the constant \
     extent of the axis: a is a multiple of KERNEL_LANE_GRAIN, and b is one too or else is n. These \
     never nest in each other. Inside one, a value has 1 lane or `width`. Unless the loop has a \
     CARRY of its own, its lanes are independent, and an executor may take any number at a time. */ \
  X(LANES, 2) \
  X(END, 2)        /* Ends the loop a. Given a BOOL b that is no carry, a LOOP stops once that is false. */ \
  X(LANE, 1)       /* I32: 0, 1, 2, ... across the lanes of the LANES loop a. */ \
  /* Directly after its loop: b on the first trip, then what NEXT gave it. After the loop it holds \
     its last NEXT. It may have more lanes than b. A LANES loop's own carries have `width` lanes. */ \
  X(CARRY, 2)      /* Loop a, initial value b. */ \
  X(NEXT, 2)       /* Directly before END: carry a becomes b. All take effect together. */ \
  X(HALF, 1)       /* Outside LANES: the lower (n = 0) or upper (n = 1) half of the lanes of a. */ \
  /* Lane i is element a + i * n + b[i] of `buffer`, in units of the type. a is an I64 with one \
     lane. b (I32 or I64) and the mask c are optional. Masked-off lanes read 0 and touch nothing. \
     A BOOL is never loaded or stored. */ \
  X(LOAD, 3) \
  X(STORE, 4)      /* Writes d to where LOAD would read, lanes in order. Its type is that of d. */ \
  /* Integers and floats; integers wrap. */ \
  X(ADD, 2) X(SUB, 2) X(MUL, 2) X(NEG, 1) X(ABS, 1) \
  /* Floats, or signed integers. An integer division by 0 or of the least value by -1 is unspecified. */ \
  X(DIV, 2) X(REM, 2) /* REM is for integers only. */ \
  /* a < b ? a : b, and a > b ? a : b. So for floats, a NaN or a tie gives b. */ \
  X(MIN, 2) X(MAX, 2) \
  /* Unsigned integers. */ \
  X(UDIV, 2) X(UREM, 2) X(UMIN, 2) X(UMAX, 2) X(UMULHI, 2) \
  /* Integers; the first three also take BOOL. A shift by the width or more is unspecified. */ \
  X(AND, 2) X(OR, 2) X(XOR, 2) X(SHL, 2) X(SHR, 2) X(SAR, 2) X(CLZ, 1) X(POPCNT, 1) \
  /* Floats. FMA is a * b + c, rounded once. */ \
  X(FMA, 3) X(SQRT, 1) X(FLOOR, 1) X(CEIL, 1) X(TRUNC, 1) X(ROUND_EVEN, 1) \
  /* BOOL from floats (only NE holds for a NaN) or signed integers; then from unsigned ones. */ \
  X(EQ, 2) X(NE, 2) X(LT, 2) X(LE, 2) X(ULT, 2) X(ULE, 2) \
  X(SELECT, 3)     /* a ? b : c */ \
  /* To the instruction's type by value, taking integers as signed, or as unsigned. BOOL converts \
     to 0 or 1, and nothing converts to it. A float is truncated; out of range is unspecified. */ \
  X(CONVERT, 1) X(UCONVERT, 1) \
  X(BITCAST, 1)    /* Between an integer and a float of one size. */ \
  X(FROM_HALF, 1)  /* IEEE binary16 in an I16 to F32, subnormals included. */ \
  X(TO_HALF, 1)    /* And back, rounding. */ \
  /* Library function n (routines/math_library.h) of a and optionally b, all of one float type. With \
     a mask c, lanes that it excludes take d, and the call is skipped if that is all of them. */ \
  X(CALL, 4)

typedef enum {
#define X(NAME, operand_count) K_##NAME,
  KERNEL_OPS(X)
#undef X
  K_OP_COUNT
} KOp;
// clang-format on

enum { KERNEL_MOST_LANES = 128, KERNEL_LANE_GRAIN = 128 };

typedef struct {
  uint8_t op;   // A KOp.
  uint8_t type; // A KType.
  uint16_t lanes;
  union {
    int32_t buffer; // Of a LOAD or STORE.
    // Of LANES. A power of two, unless the loop is one step over the whole axis and has no carry.
    int32_t width;
  };
  KValue operands[4];
  int64_t n;
} KInstruction;

// Memory that a kernel stores to is reached through one of its buffers only. Buffers are aligned to
// their elements and no further, and nothing beyond the addressed elements may be touched.
typedef struct {
  const KInstruction *code;
  int32_t count;
  int32_t buffer_count;
} Kernel;

// How many of the operands the op has, optional ones included.
int kop_operand_count(KOp op);
static inline bool kop_is_loop(KOp op) { return op == K_LOOP || op == K_LANES; }
static inline bool kop_compares(KOp op) { return op >= K_EQ && op <= K_ULE; }

// A listing for people.
void kernel_print(Text *text, const Kernel *kernel);
