// Small real matrices are done a vector of them at a time. The others go to BLAS, tile by tile, so
// that one large matrix also spreads over the pool.
#include "routines/triangular.h"

#include "base/pool.h"
#include "routines/lapack_library.h"
#include "routines/routine.h"
#include "routines/vector/kernels.h"

#include <string.h>

enum {
  MOST_SMALL = 16,         // Up to this order, one lane keeps up with a call of LAPACK,
  MOST_SMALL_BATCHED = 48, // and up to this, a vector of matrices stays in L2.
  LEAST_BATCH = 4,         // The fewest matrices that fill lanes, or the pool, well enough.
  TILE = 128,              // Deep enough for gemm to near its peak.
  TASK_FLOPS = 1 << 16,
};

static bool is_small(const TriangularJob *job) {
  int64_t limit = job->batch >= LEAST_BATCH ? MOST_SMALL_BATCHED : MOST_SMALL;
  return !lapack_is_complex(job->precision) && max64(job->rows, job->columns) <= limit;
}

static Scratch triangular_scratch(const void *description) {
  const TriangularJob *job = description;
  size_t order = (size_t)max64(job->rows, job->columns);
  return (Scratch){.worker_bytes = is_small(job) ? 2 * order * order * MOST_VECTOR_BYTES : 0};
}

// Multiply-adds for one matrix, to within a small factor.
static int64_t matrix_work(const TriangularJob *job) {
  int64_t depth = job->side ? solve_order(job) : min64(job->rows, job->columns);
  return job->rows * job->columns * depth;
}

typedef struct {
  const RoutineCall *call;
  TriangularKernel *kernel;
  int lanes;
} SmallBatch;

static void run_groups(void *context, int64_t begin, int64_t end, int worker) {
  const SmallBatch *batch = context;
  const RoutineCall *call = batch->call;
  for (int64_t group = begin; group < end; group++)
    batch->kernel(call->job, call->arrays, group * batch->lanes,
                  call->workers + worker * call->worker_stride);
}

static const RealKernels *kernels_for(const TriangularJob *job) {
  return real_kernels(lapack_is_double(job->precision));
}

static sy_status run_small(const RoutineCall *call, TriangularKernel *kernel) {
  const TriangularJob *job = call->job;
  SmallBatch batch = {call, kernel, kernels_for(job)->lanes};
  pool_run(ceil_div(job->batch, batch.lanes),
           ceil_div(TASK_FLOPS, (matrix_work(job) + 64) * batch.lanes), run_groups, &batch);
  return NULL;
}

typedef struct Matrix Matrix;

// One matrix of the batch, in its place in the result, and what the work on it needs.
struct Matrix {
  const TriangularJob *job;
  void *const *arrays;
  int operand_count; // The last operand is what the first result starts as.
  void (*compute)(Matrix *matrix);
  LapackFunction *factor, *trsm, *trsv, *gemm, *update; // `update` is syrk, herk or laswp.
  int64_t index;
  char *at;
  int rows, columns;
  int done; // The first column of the panel that was factored last.
};

#define INT(value) (&(int){(int)(value)})
#define CALL(function, ...) lapack_call(function, (LapackArguments){{__VA_ARGS__}})

// 1 or -1, as a real or a complex number.
static const void *unit(const Matrix *m, int sign) {
  static const float floats[2][2] = {{1, 0}, {-1, 0}};
  static const double doubles[2][2] = {{1, 0}, {-1, 0}};
  return lapack_is_double(m->job->precision) ? (const void *)doubles[sign < 0] : floats[sign < 0];
}

static char *element(const Matrix *m, int64_t row, int64_t column) {
  return m->at + (row + column * m->rows) * lapack_element_bytes(m->job->precision);
}

static int tile_width(int64_t start, int64_t end) { return (int)min64(TILE, end - start); }

static void run_matrices(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  Matrix m = *(const Matrix *)context;
  int64_t bytes = (int64_t)m.rows * m.columns * lapack_element_bytes(m.job->precision);
  for (m.index = begin; m.index < end; m.index++) {
    m.at = (char *)m.arrays[m.operand_count] + m.index * bytes;
    memcpy(m.at, (char *)m.arrays[m.operand_count - 1] + m.index * bytes, (size_t)bytes);
    m.compute(&m);
  }
}

static sy_status run_large(const RoutineCall *call, Matrix m) {
  const TriangularJob *job = call->job;
  m.job = job;
  m.arrays = call->arrays;
  m.rows = (int)job->rows;
  m.columns = (int)job->columns;
  TRY(lapack_find(job->precision, "trsm", &m.trsm));
  if (m.factor) TRY(lapack_find(job->precision, "gemm", &m.gemm));
  if (job->batch < LEAST_BATCH && max64(m.rows, m.columns) > TILE)
    run_matrices(&m, 0, job->batch, 0);
  else
    pool_run(job->batch, ceil_div(TASK_FLOPS, matrix_work(job)), run_matrices, &m);
  return NULL;
}

// Cholesky is described for the lower triangle; the upper is its mirror image.

static char *mirrored(const Matrix *m, int64_t row, int64_t column) {
  return m->job->uplo == 'L' ? element(m, row, column) : element(m, column, row);
}

static void cholesky_solve_panel(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Matrix *m = context;
  bool lower = m->job->uplo == 'L';
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t row = m->done + (tile + 1) * TILE;
    int height = tile_width(row, m->rows);
    CALL(m->trsm, lower ? "R" : "L", &m->job->uplo, "C", "N", INT(lower ? height : TILE),
         INT(lower ? TILE : height), unit(m, 1), element(m, m->done, m->done), &m->rows,
         mirrored(m, row, m->done), &m->rows);
  }
}

static void cholesky_update(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Matrix *m = context;
  bool lower = m->job->uplo == 'L';
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t column = m->done + (tile + 1) * TILE;
    int width = tile_width(column, m->rows), rest = m->rows - (int)column - width;
    const char *beside = mirrored(m, column, m->done);
    CALL(m->update, &m->job->uplo, lower ? "N" : "C", &width, INT(TILE), unit(m, -1), beside,
         &m->rows, unit(m, 1), element(m, column, column), &m->rows);
    if (rest == 0) continue;
    const char *below = mirrored(m, column + width, m->done);
    CALL(m->gemm, lower ? "N" : "C", lower ? "C" : "N", lower ? &rest : &width,
         lower ? &width : &rest, INT(TILE), unit(m, -1), lower ? below : beside, &m->rows,
         lower ? beside : below, &m->rows, unit(m, 1), mirrored(m, column + width, column),
         &m->rows);
  }
}

static void cholesky_matrix(Matrix *m) {
  int32_t *info = (int32_t *)m->arrays[2] + m->index;
  for (m->done = 0; m->done < m->rows; m->done += TILE) {
    CALL(m->factor, &m->job->uplo, INT(tile_width(m->done, m->rows)), element(m, m->done, m->done),
         &m->rows, info);
    if (*info) {
      *info += m->done;
      return;
    }
    int64_t tiles = ceil_div(m->rows - m->done, TILE) - 1;
    pool_run(tiles, 1, cholesky_solve_panel, m);
    pool_run(tiles, 1, cholesky_update, m);
  }
}

static sy_status cholesky_run(const RoutineCall *call) {
  const TriangularJob *job = call->job;
  if (is_small(job)) return run_small(call, kernels_for(job)->cholesky);
  Matrix m = {.operand_count = 1, .compute = cholesky_matrix};
  TRY(lapack_find(job->precision, "potrf", &m.factor));
  TRY(lapack_find(job->precision, lapack_is_complex(job->precision) ? "herk" : "syrk", &m.update));
  return run_large(call, m);
}

static int lu_steps(const Matrix *m) { return (int)min64(m->rows, m->columns); }
static int32_t *lu_pivots(const Matrix *m) {
  return (int32_t *)m->arrays[2] + m->index * lu_steps(m);
}

static void lu_factor_panel(const Matrix *m, int start) {
  int32_t *pivots = lu_pivots(m) + start, *info = (int32_t *)m->arrays[3] + m->index, singular = 0;
  CALL(m->factor, INT(m->rows - start), INT(tile_width(start, m->columns)),
       element(m, start, start), &m->rows, pivots, &singular);
  for (int i = 0; i < tile_width(start, lu_steps(m)); i++) pivots[i] += start;
  if (start == 0) *info = 0;
  if (singular && !*info) *info = start + singular;
}

static void lu_exchange_rows(const Matrix *m, int64_t column, int64_t from, int64_t to) {
  CALL(m->update, INT(tile_width(column, m->columns)), element(m, 0, column), &m->rows,
       INT(from + 1), INT(to), lu_pivots(m), INT(1));
}

// The task that updates the next panel also factors it, while the others are still updating.
static void lu_update(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Matrix *m = context;
  int depth = tile_width(m->done, lu_steps(m)), next = m->done + depth;
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t column = m->done + (tile + 1) * TILE;
    int width = tile_width(column, m->columns);
    lu_exchange_rows(m, column, m->done, next);
    CALL(m->trsm, "L", "L", "N", "U", &depth, &width, unit(m, 1), element(m, m->done, m->done),
         &m->rows, element(m, m->done, column), &m->rows);
    if (next == m->rows) continue;
    CALL(m->gemm, "N", "N", INT(m->rows - next), &width, &depth, unit(m, -1),
         element(m, next, m->done), &m->rows, element(m, m->done, column), &m->rows, unit(m, 1),
         element(m, next, column), &m->rows);
    if (tile == 0) lu_factor_panel(m, next);
  }
}

static void lu_exchange_earlier(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Matrix *m = context;
  for (int64_t tile = begin; tile < end; tile++)
    lu_exchange_rows(m, tile * TILE, (tile + 1) * TILE, lu_steps(m));
}

static void lu_matrix(Matrix *m) {
  lu_factor_panel(m, 0);
  for (m->done = 0; m->done < lu_steps(m); m->done += TILE)
    pool_run(ceil_div(m->columns - m->done, TILE) - 1, 1, lu_update, m);
  pool_run(ceil_div(lu_steps(m), TILE) - 1, 1, lu_exchange_earlier, m);
}

static sy_status lu_run(const RoutineCall *call) {
  const TriangularJob *job = call->job;
  if (is_small(job)) return run_small(call, kernels_for(job)->lu);
  Matrix m = {.operand_count = 1, .compute = lu_matrix};
  TRY(lapack_find(job->precision, "getrf", &m.factor));
  TRY(lapack_find(job->precision, "laswp", &m.update));
  return run_large(call, m);
}

static const char *coefficients(const Matrix *m) {
  int64_t order = solve_order(m->job);
  return (char *)m->arrays[0] + m->index * order * order * lapack_element_bytes(m->job->precision);
}

// The right-hand sides are independent, and are solved for a tile of them at a time.
static void solve_tiles(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Matrix *m = context;
  const TriangularJob *job = m->job;
  int64_t order = solve_order(job);
  bool left = job->side == 'L';
  for (int64_t start = begin * TILE; start < end * TILE; start += TILE)
    CALL(m->trsm, &job->side, &job->uplo, &job->transpose, &job->diagonal,
         INT(left ? order : tile_width(start, m->rows)),
         INT(left ? tile_width(start, m->columns) : order), unit(m, 1), coefficients(m), INT(order),
         left ? element(m, 0, start) : element(m, start, 0), &m->rows);
}

static void solve_matrix(Matrix *m) {
  int64_t order = solve_order(m->job), sides = (int64_t)m->rows * m->columns / order;
  pool_run(ceil_div(sides, TILE), ceil_div(TASK_FLOPS, order * order * TILE), solve_tiles, m);
}

// trsm would spend longer packing the matrix than solving. A row on the left is a column on the
// right of the transpose.
static void solve_vector(Matrix *m) {
  const TriangularJob *job = m->job;
  const char *transpose = job->side == 'L' ? &job->transpose : job->transpose == 'N' ? "T" : "N";
  CALL(m->trsv, &job->uplo, transpose, &job->diagonal, INT(solve_order(job)), coefficients(m),
       INT(solve_order(job)), m->at, INT(1));
}

static sy_status solve_run(const RoutineCall *call) {
  const TriangularJob *job = call->job;
  if (is_small(job)) return run_small(call, kernels_for(job)->solve);
  bool is_vector = job->side == 'L' ? job->columns == 1 : job->rows == 1 && job->transpose != 'C';
  Matrix m = {.operand_count = 2, .compute = is_vector ? solve_vector : solve_matrix};
  if (is_vector) TRY(lapack_find(job->precision, "trsv", &m.trsv));
  return run_large(call, m);
}

static double solve_flops(const void *description) {
  const TriangularJob *job = description;
  return (double)job->batch * (double)matrix_work(job);
}
static double cholesky_flops(const void *job) { return solve_flops(job) / 3; }
static double lu_flops(const void *job) { return solve_flops(job) * 2 / 3; }

static bool is_large(const void *job) { return !is_small(job); }

const Routine cholesky_routine = {"cholesky", triangular_scratch, cholesky_run, cholesky_flops,
                                  is_large};
const Routine lu_routine = {"lu", triangular_scratch, lu_run, lu_flops, is_large};
const Routine solve_routine = {"triangular_solve", triangular_scratch, solve_run, solve_flops,
                               is_large};
