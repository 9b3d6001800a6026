// Fourier transforms of any length, from a routine that does many short ones.
//
// Several axes are transformed one after another. A transform that is long, or has too few
// companions to fill a vector, is split into a matrix of short ones (Bailey's four steps); if its
// length has a large prime factor, it first becomes a convolution.
#include "passes/expand_families.h"
#include "routines/fft.h"

#include <complex.h>
#include <math.h>

enum {
  MOST_DIRECT = 4096, // Beyond it, a vector of transforms no longer fits in L2.
  LEAST_SPLIT = 256,  // Below it, idle lanes cost less than a second call.
  LEAST_LANES = 4,    // Fewer transforms than this leave a vector mostly idle.
};

typedef struct {
  bool inverse;
  double scale;
} Way;

static Node *transform(Builder *b, Node *x, int64_t axis, Way way);

static bool is_double(const Node *x) { return dtype_real(x->shape.dtype) == DTYPE_F64; }
static Dtype complex_dtype(const Node *x) { return is_double(x) ? DTYPE_C128 : DTYPE_C64; }

static Node *call_routine(Builder *b, FftProblem problem, Nodes operands, Shape result) {
  problem.is_double = is_double(operands.at[0]);
  const FftJob *job = fft_job_new(b->arena, &problem);
  return build_routine(b, ROUTINE_FFT, job, fft_job_bytes(job), operands, SHAPES(result)).at[0];
}

// A constant of `like`'s complex type.
static Node *table(Builder *b, const Node *like, Ints dims, double complex *values) {
  int64_t count = ints_product(dims);
  if (is_double(like)) return build_constant(b, (Shape){DTYPE_C128, dims}, values);
  float complex *narrow = NEW(b->arena, float complex, count);
  for (int64_t i = 0; i < count; i++) narrow[i] = (float complex)values[i];
  return build_constant(b, (Shape){DTYPE_C64, dims}, narrow);
}

static Node *times_row(Builder *b, Node *x, Node *row) {
  return build_binary(b, OP_MULTIPLY, x, build_repeat(b, row, x->shape.dims));
}

static Node *conjugate(Builder *b, Node *z) {
  return build_binary(b, OP_COMPLEX, build_unary(b, OP_REAL, z),
                      build_unary(b, OP_NEGATE, build_unary(b, OP_IMAG, z)));
}

// The greatest factor up to the square root.
static int64_t balanced_factor(int64_t n) {
  int64_t factor = (int64_t)sqrt((double)n);
  while (n % factor) factor--;
  return factor;
}

static bool is_direct(int64_t length, int64_t count) {
  return length <= MOST_DIRECT && (count >= LEAST_LANES || length < LEAST_SPLIT);
}

// exp(-2 pi i j k / (rows columns)). Each is the product of two exact roots, which is much quicker
// than a sine and a cosine.
static Node *four_step_weights(Builder *b, const Node *like, int64_t rows, int64_t columns) {
  int64_t n = rows * columns;
  double complex *fine = NEW(b->arena, double complex, columns);
  double complex *weights = NEW(b->arena, double complex, n);
  double complex *coarse = NEW(b->arena, double complex, rows);
  for (int64_t k = 0; k < columns; k++) fine[k] = fft_root(k, n);
  for (int64_t j = 0; j < rows; j++) coarse[j] = fft_root(j, rows);
  for (int64_t j = 0; j < rows; j++)
    for (int64_t k = 0; k < columns; k++)
      weights[j * columns + k] = coarse[j * k / columns] * fine[j * k % columns];
  return table(b, like, INTS(rows, columns), weights);
}

// The routine does not mind whether a row of n terms has the type of n complex numbers or 2 n
// reals.
static Node *transform_split(Builder *b, Node *x, int64_t n, Way way, Shape result) {
  int64_t first = balanced_factor(n), second = n / first;
  int64_t slabs = node_elements(x) / node_dim(x, node_rank(x) - 1);
  FftProblem down = {slabs, second, first, 1, .inverse = way.inverse, .columns_in = true};
  FftProblem across = {slabs,
                       first,
                       second,
                       way.scale,
                       .inverse = way.inverse,
                       .columns_in = true,
                       .columns_out = true,
                       .weighted = true};
  Node *half_done = call_routine(b, down, NODES(x), x->shape);
  return call_routine(b, across, NODES(half_done, four_step_weights(b, x, second, first)), result);
}

static Node *transform_by_convolution(Builder *b, Node *x, int64_t n, Way way) {
  int last = node_rank(x) - 1;
  FftChirp tables = fft_chirp(b->arena, n);
  Node *chirp = table(b, x, INTS(n), tables.chirp);
  Ints none = ints_filled(b->arena, last + 1, 0);
  Node *y = times_row(b, way.inverse ? conjugate(b, x) : x, chirp);
  y = build_pad(b, y, build_full(b, (Shape){x->shape.dtype}, 0), none,
                dims_with(b, none, last, tables.size - n), NO_INTS);
  y = times_row(b, transform(b, y, last, (Way){false, 1}),
                table(b, x, INTS(tables.size), tables.response));
  y = times_row(b, build_slice_axis(b, transform(b, y, last, (Way){true, way.scale}), last, 0, n),
                chirp);
  return way.inverse ? conjugate(b, y) : y;
}

static Node *transform(Builder *b, Node *x, int64_t axis, Way way) {
  int last = node_rank(x) - 1;
  int64_t n = node_dim(x, axis), count = node_elements(x) / n;
  int64_t inner = ints_strides(b->arena, x->shape.dims).at[axis];
  bool columns = inner >= LEAST_LANES;
  if (is_direct(n, count) && (columns || inner == 1)) {
    FftProblem problem = {
        columns ? count / inner : 1, columns ? inner : count, n, way.scale, .inverse = way.inverse,
        .columns_in = columns,       .columns_out = columns};
    return call_routine(b, problem, NODES(x), x->shape);
  }
  if (axis != last)
    return build_move_axis(b, transform(b, build_move_axis(b, x, axis, last), last, way), last,
                           axis);
  return fft_length_is_smooth(n) ? transform_split(b, x, n, way, x->shape)
                                 : transform_by_convolution(b, x, n, way);
}

// The step between the real transforms of rows and the complex ones of `half` their length.
static Node *mix_mirrored(Builder *b, Node *x, int64_t half, bool inverse) {
  _Static_assert((int)LEAST_SPLIT >= FFT_LEAST_MIRRORED, "only long rows are mirrored");
  int last = node_rank(x) - 1;
  double complex *twiddles = NEW(b->arena, double complex, half / 2 + 1);
  for (int64_t k = 0; 2 * k <= half; k++) twiddles[k] = fft_root(k, 2 * half);
  FftProblem job = {1, node_elements(x) / node_dim(x, last), half, 1, is_double(x), inverse, true};
  Shape result = {complex_dtype(x), dims_with(b, x->shape.dims, last, half + !inverse)};
  Nodes operands = NODES(x, table(b, x, INTS(half / 2 + 1), twiddles));
  return build_routine(b, ROUTINE_FFT_MIRROR, &job, sizeof job, operands, SHAPES(result)).at[0];
}

// Zeroes the imaginary parts of the terms that are their own mirror images.
static Node *with_real_ends(Builder *b, Node *y, int64_t n) {
  Node *imaginary = build_unary(b, OP_IMAG, y);
  Node *k = build_iota(b, shape_as(y, DTYPE_S32), node_rank(y) - 1);
  Node *end = build_binary(b, OP_OR, build_compare_int(b, COMPARE_EQ, k, 0),
                           build_compare_int(b, COMPARE_EQ, k, n % 2 ? 0 : n / 2));
  return build_binary(b, OP_COMPLEX, build_unary(b, OP_REAL, y),
                      build_select(b, end, build_full(b, imaginary->shape, 0), imaginary));
}

static FftProblem real_problem(int64_t count, int64_t n, Way way) {
  return (FftProblem){
      1, count, n % 2 ? n : n / 2, way.scale, .inverse = way.inverse, .real = true, .odd = n % 2};
}

static Node *transform_from_real(Builder *b, Node *x) {
  int last = node_rank(x) - 1;
  int64_t n = node_dim(x, last), half = n / 2, count = node_elements(x) / n;
  Way way = {false, 1};
  FftProblem problem = real_problem(count, n, way);
  if (is_direct(problem.length, count))
    return call_routine(b, problem, NODES(x),
                        (Shape){complex_dtype(x), dims_with(b, x->shape.dims, last, half + 1)});
  if (n % 2 == 0 && fft_length_is_smooth(half))
    return mix_mirrored(b, transform_split(b, x, half, way, x->shape), half, false);
  Node *y = transform(b, build_convert(b, x, complex_dtype(x)), last, way);
  return with_real_ends(b, build_slice_axis(b, y, last, 0, half + 1), n);
}

static Node *transform_to_real(Builder *b, Node *y, Shape result) {
  int last = node_rank(y) - 1;
  int64_t n = result.dims.at[last], half = n / 2, count = shape_elements(result) / n;
  double scale = 1 / (double)n;
  FftProblem problem = real_problem(count, n, (Way){true, scale});
  if (is_direct(problem.length, count)) return call_routine(b, problem, NODES(y), result);
  if (n % 2 == 0 && fft_length_is_smooth(half))
    return transform_split(b, mix_mirrored(b, y, half, true), half, (Way){true, 2 * scale}, result);
  y = with_real_ends(b, y, n);
  Node *mirror = build_reverse(b, build_slice_axis(b, y, last, 1, n - half), INTS(last));
  Node *whole = build_concatenate(b, NODES(y, conjugate(b, mirror)), last);
  return build_unary(b, OP_REAL, transform(b, whole, last, (Way){true, scale}));
}

Nodes expand_fft(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  Shape result = result_shape(draft, 0);
  if (node_elements(x) == 0) return expand_to_zeros(b, draft);
  FftType type = (FftType)node_int(draft, ATTR_FFT_TYPE);
  bool inverse = type == FFT_INVERSE || type == FFT_REAL_INVERSE;
  bool real = type == FFT_REAL_FORWARD || type == FFT_REAL_INVERSE;
  int rank = node_rank(x), first = rank - node_ints(draft, ATTR_SIZES).count;
  for (int axis = first; axis < rank; axis++)
    if (max64(node_dim(x, axis), result.dims.at[axis]) > INT32_MAX / 4)
      fail_at(b->arena, b->source, SY_UNIMPLEMENTED,
              "cannot transform %s: a length must be below 2^29", shape_text(b->arena, x->shape));

  if (type == FFT_REAL_FORWARD) x = transform_from_real(b, x);
  for (int axis = rank - 1 - real; axis >= first; axis--)
    x = transform(b, x, axis, (Way){inverse, inverse ? 1 / (double)node_dim(x, axis) : 1});
  return nodes_of_one(b->arena, type == FFT_REAL_INVERSE ? transform_to_real(b, x, result) : x);
}
