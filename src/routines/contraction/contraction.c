// The routine: it picks the method, and adds up the splits.
#include "routines/contraction/pack.h"
#include "routines/contraction/space.h"
#include "routines/contraction/tuning.h"
#include "routines/routine.h"

static const Microkernels of_other_architectures[ISA_COUNT] = {
    [ISA_AVX2] = {32, AVX2_TILE_VECTORS},
    [ISA_AVX512... ISA_AVX512_BF16] = {64, AVX512_TILE_VECTORS},
    [ISA_NEON] = {16, NEON_TILE_VECTORS},
};

const Microkernels *microkernels_for(Isa isa) {
  switch (isa) {
  case ISA_GENERIC: return &generic_microkernels;
#if defined(__x86_64__)
  case ISA_AVX2: return &avx2_microkernels;
  case ISA_AVX512:
  case ISA_AVX512_VNNI:
  case ISA_AVX512_BF16: return &avx512_microkernels;
#elif defined(__aarch64__)
  case ISA_NEON: return &neon_microkernels;
#endif
  default: return &of_other_architectures[isa];
  }
}

Product product_begin(const Contraction *job, const void *left, const void *right, void *result) {
  return (Product){.job = job,
                   .kernels = microkernels_for(job->isa),
                   .left = job->is_swapped ? right : left,
                   .right = (const char *)(job->is_swapped ? left : right) + job->right,
                   .output = {result, job->result_dtype, job->result_bytes},
                   .threads = 1};
}

Entry product_entry(const Product *product, int64_t index) {
  const Contraction *job = product->job;
  int64_t batch = job->split_count == 1 ? index : index / job->split_count;
  int64_t split = index - batch * job->split_count;
  const Axis *axis = job->batch.axes;
  Offsets offsets = job->batch.count == 1
                        ? (Offsets){batch * axis->left, batch * axis->right, batch * axis->result}
                        : space_offsets(&job->batch, batch);
  Entry entry = {product->left + offsets.left, product->right + offsets.right, product->output};
  entry.output.at += split * product->split_bytes + offsets.result * entry.output.bytes;
  entry.depth.begin = split * job->split_units;
  entry.depth.end = min64(entry.depth.begin + job->split_units, job->depth_units);
  return entry;
}

void product_spread(const Product *product, int64_t count, PoolTask *task, void *context) {
  if (product->threads == 1)
    task(context, 0, count, 0);
  else
    pool_run(count, max64(1, count / (4L * TASKS_PER_THREAD * product->threads)), task, context);
}

static int64_t split_bytes(const Contraction *job) {
  return round_up(job->result_elements * job_unit_bytes(job), CACHE_LINE);
}

typedef struct {
  const Product *product;
  Output result;
} Splits;

static void add_splits(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  const Splits *splits = context;
  const Product *product = splits->product;
  const Contraction *job = product->job;
  for (int64_t first = begin; first < end; first += SPLIT_SUM_ELEMENTS) {
    int64_t count = min64(SPLIT_SUM_ELEMENTS, end - first);
    char *sums = product->output.at + first * product->output.bytes;
    for (int64_t split = 1; split < job->split_count; split++)
      product->kernels->add(job->arithmetic, sums, sums + split * product->split_bytes,
                            count * product->output.bytes);
    unpack_sums(product->kernels, splits->result, first, NULL, 1, sums, count);
  }
}

static bool is_streamed(const Contraction *job) {
  return job->method == METHOD_ACROSS || job->method == METHOD_ALONG;
}

static const Contraction *fallback_of(const Contraction *job) {
  return job->fallback ? (const Contraction *)((const char *)job + job->fallback) : NULL;
}

// Returns false if the job's fallback must run.
static bool run_job(const Contraction *job, const RoutineCall *call) {
  Product product = product_begin(job, call->arrays[0], call->arrays[1], call->arrays[2]);
  product.workers = call->workers;
  product.worker_stride = call->worker_stride;
  if (job->is_parallel) product.threads = pool_size();
  Splits splits = {&product, product.output};
  if (job->split_count > 1) {
    product.output = (Output){call->shared, DTYPE_NONE, job_unit_bytes(job)};
    product.split_bytes = split_bytes(job);
  }
  if (is_streamed(job))
    streamed_run(&product);
  else if (!blocked_run(&product))
    return false;
  if (job->split_count == 1) return true;
  if (product.split_bytes * job->split_count < PARALLEL_BYTES)
    add_splits(&splits, 0, job->result_elements, 0);
  else
    pool_run(job->result_elements, SPLIT_SUM_ELEMENTS, add_splits, &splits);
  return true;
}

static sy_status run(const RoutineCall *call) {
  for (const Contraction *job = call->job; !run_job(job, call);) job = fallback_of(job);
  return NULL;
}

static Scratch scratch(const void *description) {
  int64_t shared = 0, worker = 0;
  for (const Contraction *job = description; job; job = fallback_of(job)) {
    if (job->split_count > 1) shared = max64(shared, job->split_count * split_bytes(job));
    size_t bytes = is_streamed(job) ? streamed_worker_bytes(job) : blocked_worker_bytes(job);
    worker = max64(worker, (int64_t)bytes);
  }
  return (Scratch){shared, worker};
}

static double flops(const void *job) { return ((const Contraction *)job)->flops; }

const Routine contraction_routine = {"contraction", scratch, run, flops};
