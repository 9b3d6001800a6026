#include "api/difference.h"

#include "runtime/memory/buffer.h"

#include <complex.h>
#include <math.h>
#include <string.h>

static double tolerance_of(Dtype dtype, const sy_compare_options *options) {
  Dtype real = dtype_real(dtype);
  if (options->exact || !dtype_is_float(real)) return 0;
  if (options->tolerance > 0) return options->tolerance;
  if (dtype_bits(real) < 32) return ldexp(2, -dtype_table[real].mantissa_bits);
  return real == DTYPE_F64 ? 1e-10 : 1e-4;
}

static double complex number_at(Dtype dtype, const char *element) {
  Dtype real = dtype_real(dtype);
  double imaginary = real == dtype ? 0 : element_to_double(real, element + dtype_bytes(real));
  return __builtin_complex(element_to_double(real, element), imaginary);
}

// Of the finite elements. It is scaled by the largest, so that no square overflows.
static double root_mean_square(Shape shape, const char *elements) {
  double largest = 0, sum = 0, count = 0;
  for (int64_t at = 0; at < shape_bytes(shape); at += dtype_bytes(shape.dtype)) {
    double size = cabs(number_at(shape.dtype, elements + at));
    if (!isfinite(size)) continue;
    count++;
    if (size > largest) {
      sum *= (largest / size) * (largest / size);
      largest = size;
    }
    if (size > 0) sum += (size / largest) * (size / largest);
  }
  return count > 0 ? largest * sqrt(sum / count) : 0;
}

static double part_distance(double a, double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isnan(a - b) ? INFINITY : fabs(a - b);
}

// Integers that a double cannot tell apart are still at least 1 apart.
static double distance(Dtype dtype, const char *a, const char *b) {
  double complex x = number_at(dtype, a), y = number_at(dtype, b);
  double apart = hypot(part_distance(creal(x), creal(y)), part_distance(cimag(x), cimag(y)));
  if (dtype_is_integer(dtype) && element_to_int(dtype, a) != element_to_int(dtype, b))
    return fmax(apart, 1);
  return apart;
}

sy_difference measure_difference(Shape shape, const void *first, const void *second,
                                 const sy_compare_options *options) {
  sy_difference d = {shape_to_public(shape), .tolerance = tolerance_of(shape.dtype, options)};
  if (!shape_bytes(shape) || memcmp(first, second, (size_t)shape_bytes(shape)) == 0) return d;
  const char *sides[] = {first, second};
  int64_t step = dtype_bytes(shape.dtype), count = shape_elements(shape);
  double typical = root_mean_square(shape, first);
  for (int64_t i = 0; i < count; i++) {
    double apart = distance(shape.dtype, sides[0] + i * step, sides[1] + i * step);
    if (apart == 0) continue;
    double error = apart / (cabs(number_at(shape.dtype, sides[0] + i * step)) + typical);
    if (isnan(error)) error = INFINITY;
    d.unequal_count++;
    d.diverging_count += error > d.tolerance || d.tolerance == 0;
    d.largest_distance = fmax(d.largest_distance, apart);
    if (error <= d.largest_error && d.unequal_count > 1) continue;
    d.largest_error = error;
    d.worst_index = i;
  }
  for (int side = 0; side < 2; side++)
    sy_element_format(d.shape.dtype, sides[side] + d.worst_index * step, d.worst_values[side],
                      sizeof d.worst_values[side]);
  return d;
}
