// Searches that the model makes possible: for shardings, and for a batch size.
#include "api/held.h"
#include "api/program.h"
#include "api/slice.h"
#include "systolic_estimate.h"
#include "tpu/search.h"

static void find_plans(Arena *arena, void *object, const void *input) {
  const Question *question = input;
  const Slice *slice = named_slice(arena, question->device);
  Module module = module_in(arena, question->program);
  ShardingPlans found = search_shardings(&module, slice);
  sy_sharding_plan *plans = NEW(arena, sy_sharding_plan, found.count);
  for (int i = 0; i < found.count; i++) {
    const ShardingPlan *plan = &found.at[i];
    const char **activations = NEW(arena, const char *, plan->activations.count);
    for (int k = 0; k < plan->activations.count; k++) activations[k] = plan->activations.at[k].spec;
    plans[i] = (sy_sharding_plan){plan->mesh[MESH_DATA],   plan->mesh[MESH_FSDP],
                                  plan->mesh[MESH_TENSOR], plan->fits,
                                  plan->seconds,           plan->hbm_bytes,
                                  plan->parameter_specs,   plan->result_specs,
                                  plan->activations.count, activations};
  }
  *(sy_plans *)object = (sy_plans){plans_json(arena, found, slice), plans_text(arena, found, slice),
                                   found.count, plans};
}

sy_status sy_plan(const sy_program *program, const char *device, sy_plans **out_plans) {
  void *plans;
  TRY(held_make(sizeof(sy_plans), find_plans, &(Question){program, device}, &plans));
  *out_plans = plans;
  return NULL;
}

void sy_plans_release(sy_plans *plans) { held_release(plans); }

static Module apply_best(Arena *arena, void *context) {
  const Question *question = context;
  Module module = module_in(arena, question->program);
  return search_shardings(&module, named_slice(arena, question->device)).at[0].module;
}

sy_status sy_program_shard(sy_program *program, const char *device, sy_program **out_program) {
  TRY(program_make(apply_best, &(Question){program, device}, out_program));
  (*out_program)->source = program_retain(program);
  return NULL;
}

typedef struct {
  const sy_batch_search *asked;
  sy_batch_sizes best;
} BatchSearch;

// Sizes that fit are tried in rising order.
static sy_status try_batch(BatchSearch *search, int64_t batch, bool *out_fits) {
  sy_program *program;
  TRY(search->asked->build(search->asked->context, batch, &program));
  sy_report *report;
  sy_status status = sy_estimate(program, search->asked->device, &report);
  sy_program_release(program);
  TRY(status);
  sy_batch_sizes *best = &search->best;
  *out_fits = report->fits;
  if (report->fits) best->largest = batch;
  double rate = (double)batch / report->seconds;
  if (report->fits && rate > best->examples_per_second)
    *best = (sy_batch_sizes){batch, batch, rate};
  sy_report_release(report);
  return NULL;
}

// Doubles until a batch does not fit, then bisects.
sy_status sy_best_batch_size(const sy_batch_search *asked, sy_batch_sizes *out_sizes) {
  enum { DEFAULT_MOST = 1 << 24 };
  int64_t unit = asked->multiple_of ? asked->multiple_of : 1;
  int64_t most = asked->most ? min64(asked->most, MOST_ELEMENTS) : DEFAULT_MOST;
  if (unit < 1 || unit > most)
    return sy_status_make(SY_INVALID_ARGUMENT, "expected multiple_of from 1 to %lld, found %lld",
                          (long long)most, (long long)unit);
  BatchSearch search = {asked};
  for (int64_t low = 0, high = most / unit + 1; high - low > 1;) {
    int64_t next = min64(max64(2 * low, 1), (low + high) / 2);
    bool fits;
    TRY(try_batch(&search, next * unit, &fits));
    *(fits ? &low : &high) = next;
  }
  if (!search.best.largest)
    return sy_status_make(SY_RESOURCE_EXHAUSTED, "even a batch of %lld does not fit",
                          (long long)unit);
  *out_sizes = search.best;
  return NULL;
}
