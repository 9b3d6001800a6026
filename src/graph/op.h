// The op table. Readers, writers, the builder and the passes all work from it.
#pragma once

#include "base/macros.h"

typedef enum {
#define OP(NAME, ...) OP_##NAME,
#include "graph/ops.def"
  OP_COUNT
} Op;

typedef enum {
  ATTR_NONE,
#define ATTR(NAME, FORM) ATTR_##NAME,
#include "graph/attrs.def"
  ATTR_KEY_COUNT
} AttrKey;

typedef enum { FORM_INT, FORM_INTS, FORM_REAL, FORM_BYTES } AttrForm;

typedef enum {
  TRAIT_ELEMENTWISE = 1 << 0,
  TRAIT_COSTLY = 1 << 1,     // Worth a trip through memory to avoid computing it twice.
  TRAIT_MONOID = 1 << 2,     // Associative and commutative (rounding aside), with an identity.
  TRAIT_MOVES = 1 << 3,      // Each element of the result is an element of an operand.
  TRAIT_COMPOUND = 1 << 4,   // Expansion replaces it with other ops.
  TRAIT_EFFECT = 1 << 5,     // Runs once each time that it is reached, in program order.
  TRAIT_COLLECTIVE = 1 << 6, // Involves the other devices.
  TRAIT_SIZED = 1 << 7,      // Its last operands give sizes, and must be constant.
} Trait;

typedef enum { COMPARE_EQ, COMPARE_NE, COMPARE_GE, COMPARE_GT, COMPARE_LE, COMPARE_LT } Direction;
typedef enum { PRECISION_DEFAULT, PRECISION_HIGH, PRECISION_HIGHEST } Precision;
typedef enum { FFT_FORWARD, FFT_INVERSE, FFT_REAL_FORWARD, FFT_REAL_INVERSE } FftType;
typedef enum { TRANSPOSE_NONE, TRANSPOSE_PLAIN, TRANSPOSE_ADJOINT } Transposition;
typedef enum { DISTRIBUTION_UNIFORM, DISTRIBUTION_NORMAL } Distribution;
typedef enum { RNG_DEFAULT, RNG_THREE_FRY, RNG_PHILOX } RngAlgorithm;

typedef struct {
  AttrKey key;
  const char *hlo_name, *stablehlo_name;
} OpAttr;

enum { OP_MANY = -1, OP_MOST_ATTRS = 14 };

typedef struct {
  const char *name; // As in the enum, for ops that no format spells.
  const char *hlo_name, *stablehlo_name;
  int operand_count;           // Or OP_MANY.
  unsigned kinds;              // A bit for each Kind that the first operand may have.
  unsigned traits;             // A set of Trait.
  OpAttr attrs[OP_MOST_ATTRS]; // Ends at the first ATTR_NONE.
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

static inline bool op_has(Op op, unsigned traits) { return op_table[op].traits & traits; }
static inline bool op_is_product(Op op) {
  return op == OP_DOT || op == OP_RAGGED_DOT || op == OP_CONVOLUTION;
}
// The rough work for one element, in additions.
static inline int op_cost(Op op) { return op_has(op, TRAIT_COSTLY) ? 10 : 1; }

// The best name for a message.
const char *op_name(Op op);
AttrForm attr_form(AttrKey key);
// As in the enum.
const char *attr_name(AttrKey key);
// NULL if the op does not take it.
const OpAttr *op_attr(Op op, AttrKey key);
