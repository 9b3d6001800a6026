// What several expansions use.
#include "passes/expand_families.h"

Nodes expand_to_zeros(Builder *b, const Node *draft) {
  Nodes values = {0};
  EACH (result, draft->results) PUSH(b->arena, &values, build_full(b, (*result)->shape, 0));
  return values;
}

Ints dims_with(Builder *b, Ints dims, int64_t axis, int64_t size) {
  Ints changed = ints_copy(b->arena, dims);
  changed.at[axis] = size;
  return changed;
}

Dtype working_dtype(Dtype dtype) {
  return dtype_is_float(dtype) && dtype_bits(dtype) < 32 ? DTYPE_F32 : dtype;
}

Nodes build_routine(Builder *b, RoutineId id, const void *job, size_t job_size, Nodes operands,
                    Shapes results) {
  Attrs attrs = ATTRS({ATTR_INDEX, .integer = id}, {ATTR_LITERAL, .bytes = {job, job_size}});
  return build_values(b, (Draft){OP_ROUTINE, operands, attrs, .shapes = results});
}
