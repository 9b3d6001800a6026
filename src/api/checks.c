#include "api/checks.h"

#include "api/message.h"
#include "formats/decimal.h"
#include "runtime/memory/buffer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// How far apart two finite floats are.
typedef double Distance(Dtype dtype, const void *a, const void *b);

typedef struct {
  const char *target;
  Distance *distance;
  double default_bound; // Unless the call's configuration gives one.
  const char *unit;
} Check;

static double difference(Dtype dtype, const void *a, const void *b) {
  return fabs(element_to_double(dtype, a) - element_to_double(dtype, b));
}

// The number of floats between zero and the element.
static uint64_t magnitude(Dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, (size_t)dtype_bytes(dtype));
  int width = dtype_table[dtype].exponent_bits + dtype_table[dtype].mantissa_bits;
  return bits & ((UINT64_C(1) << width) - 1);
}

static double ulps(Dtype dtype, const void *a, const void *b) {
  uint64_t x = magnitude(dtype, a), y = magnitude(dtype, b);
  if ((element_to_double(dtype, a) < 0) != (element_to_double(dtype, b) < 0))
    return (double)(x + y);
  return (double)(x > y ? x - y : y - x);
}

static const Check checks[] = {
    {"check.expect_eq", ulps, 0, " ULP"},
    {"check.expect_close", ulps, 3, " ULP"},
    {"check.expect_almost_eq", difference, 0.001, ""},
};

// NaN if the configuration is not a number.
static double bound_of(const Check *check, const sy_call *call) {
  if (!call->config_size) return check->default_bound;
  char *end;
  double bound = decimal_parse(call->config, &end, DTYPE_F64);
  return end == call->config + call->config_size ? bound : NAN;
}

static bool agree(const Check *check, double bound, Dtype dtype, const void *a, const void *b) {
  if (!dtype_is_float(dtype)) return element_to_int(dtype, a) == element_to_int(dtype, b);
  double x = element_to_double(dtype, a), y = element_to_double(dtype, b);
  if (isfinite(x) && isfinite(y)) return check->distance(dtype, a, b) <= bound;
  return x == y || (isnan(x) && isnan(y));
}

// "[1,2]"
static Phrase index_phrase(sy_shape shape, int64_t element) {
  int64_t index[MOST_RANK];
  for (int i = shape.rank - 1; i >= 0; i--) {
    index[i] = element % shape.dims[i];
    element /= shape.dims[i];
  }
  Phrase phrase = shape_phrase((sy_shape){shape.dtype, shape.rank, index});
  const char *bracket = strchr(phrase.text, '[');
  memmove(phrase.text, bracket, strlen(bracket) + 1);
  return phrase;
}

static sy_status report(const Check *check, const sy_call *call, void *const *data,
                        int64_t element) {
  sy_shape shape = call->shapes[0];
  size_t offset = (size_t)element * sy_dtype_bytes(shape.dtype);
  double bound = bound_of(check, call);
  Phrase within = {""};
  if (bound > 0) snprintf(within.text, sizeof within.text, " within %g%s", bound, check->unit);
  return sy_status_make(SY_ABORTED, "%s%s%s failed: element %s of %s is %s, expected %s%s",
                        call->place, *call->place ? ": " : "", check->target,
                        index_phrase(shape, element).text, shape_phrase(shape).text,
                        element_phrase(shape.dtype, (char *)data[0] + offset).text,
                        element_phrase(shape.dtype, (char *)data[1] + offset).text, within.text);
}

static sy_status run_check(void *state, void *context, const sy_call *call, void *const *data) {
  (void)context;
  const Check *check = state;
  double bound = bound_of(check, call);
  Shape shape = shape_from_public(call->shapes[0]);
  Dtype part = dtype_real(shape.dtype);
  const char *actual = data[0], *expected = data[1];
  for (int64_t at = 0, end = shape_bytes(shape); at < end; at += dtype_bytes(part))
    if (!agree(check, bound, part, actual + at, expected + at))
      return report(check, call, data, at / dtype_bytes(shape.dtype));
  return NULL;
}

static sy_status validate(const Check *check, const sy_call *call) {
  if (call->operand_count != 2 || call->result_count != 0)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "%s takes 2 operands and has no result, but here has %d and %d",
                          check->target, call->operand_count, call->result_count);
  if (!shape_equal(shape_from_public(call->shapes[0]), shape_from_public(call->shapes[1])))
    return sy_status_make(SY_INVALID_ARGUMENT, "%s compares %s with %s", check->target,
                          shape_phrase(call->shapes[0]).text, shape_phrase(call->shapes[1]).text);
  if (!(bound_of(check, call) >= 0))
    return sy_status_make(SY_INVALID_ARGUMENT, "%s expects a tolerance, but found \"%s\"",
                          check->target, call->config);
  return NULL;
}

sy_status bind_check(const sy_call *call, sy_handler *out_handler) {
  for (const Check *check = checks; check < checks + COUNT_OF(checks); check++) {
    if (strcmp(call->target, check->target) != 0) continue;
    TRY(validate(check, call));
    *out_handler = (sy_handler){run_check, (void *)check};
  }
  return NULL;
}
