// The attributes that a program's text must state.
#pragma once

#include "graph/op.h"

// Whether leaving it out is a mistake that would otherwise pass for a zero.
static inline bool attr_is_required(Op op, AttrKey key) {
  switch (key) {
  case ATTR_AXES: return op == OP_REDUCE || op == OP_REVERSE;
  case ATTR_ALGORITHM:
  case ATTR_AXIS:
  case ATTR_CONCAT_AXIS:
  case ATTR_COUNT:
  case ATTR_DIRECTION:
  case ATTR_DISTRIBUTION:
  case ATTR_EPSILON:
  case ATTR_EXPONENT_BITS:
  case ATTR_FFT_TYPE:
  case ATTR_MANTISSA_BITS:
  case ATTR_NAME: return true;
  default: return false;
  }
}
