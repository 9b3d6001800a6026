// Element types, elements and shapes.
#include "formats/decimal.h"
#include "runtime/memory/buffer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SY_NONE 0
#define X(NAME, ...) _Static_assert(SY_##NAME == (int)DTYPE_##NAME, "sy_dtype is Dtype");
DTYPES(X)
#undef X
_Static_assert(SY_KIND_PRED == (int)KIND_PRED && SY_KIND_SIGNED == (int)KIND_SIGNED &&
                   SY_KIND_UNSIGNED == (int)KIND_UNSIGNED && SY_KIND_FLOAT == (int)KIND_FLOAT &&
                   SY_KIND_COMPLEX == (int)KIND_COMPLEX,
               "sy_kind is Kind");

static Dtype known(sy_dtype dtype) {
  return (unsigned)dtype < DTYPE_COUNT ? (Dtype)dtype : DTYPE_NONE;
}

const char *sy_dtype_name(sy_dtype dtype) { return dtype_name(known(dtype)); }
sy_kind sy_dtype_kind(sy_dtype dtype) { return (sy_kind)dtype_kind(known(dtype)); }
size_t sy_dtype_bytes(sy_dtype dtype) { return (size_t)dtype_bytes(known(dtype)); }

double sy_element_get(sy_dtype dtype, const void *element) {
  return sy_dtype_bytes(dtype) ? element_to_double((Dtype)dtype, element) : 0;
}

void sy_element_set(sy_dtype dtype, void *element, double value) {
  if (sy_dtype_bytes(dtype)) element_from_double((Dtype)dtype, value, element);
}

// The fewest digits that read back as the same element, but all those of a modest whole part.
static Decimal format_float(Dtype dtype, const void *element) {
  double value = element_to_double(dtype, element), size = fabs(value);
  return decimal_format(value, dtype, size >= 1 && size < 1e9 ? (int)log10(size) + 1 : 1);
}

size_t sy_element_format(sy_dtype type, const void *element, char *text, size_t size) {
  Dtype dtype = known(type), part = dtype_real(dtype);
  switch (dtype_kind(dtype)) {
  case KIND_PRED: return (size_t)snprintf(text, size, *(const char *)element ? "true" : "false");
  case KIND_SIGNED: return (size_t)snprintf(text, size, "%" PRId64, element_to_int(dtype, element));
  case KIND_UNSIGNED:
    return (size_t)snprintf(text, size, "%" PRIu64, (uint64_t)element_to_int(dtype, element));
  case KIND_FLOAT: return (size_t)snprintf(text, size, "%s", format_float(dtype, element).text);
  case KIND_COMPLEX:
    return (size_t)snprintf(text, size, "(%s, %s)", format_float(part, element).text,
                            format_float(part, (const char *)element + dtype_bytes(part)).text);
  default: return (size_t)snprintf(text, size, "%s", dtype_name(dtype));
  }
}

int64_t sy_shape_elements(sy_shape shape) { return shape_elements(shape_from_public(shape)); }

size_t sy_shape_bytes(sy_shape shape) {
  return (size_t)sy_shape_elements(shape) * sy_dtype_bytes(shape.dtype);
}

size_t sy_shape_format(sy_shape shape, char *text, size_t size) {
  size_t length =
      (size_t)snprintf(text, size, "%s[%s", sy_dtype_name(shape.dtype), shape.rank ? "" : "]");
  for (int i = 0; i < shape.rank; i++) {
    size_t room = length < size ? size - length : 0;
    length += (size_t)snprintf(room ? text + length : NULL, room, "%" PRId64 "%c", shape.dims[i],
                               i + 1 < shape.rank ? ',' : ']');
  }
  return length;
}
