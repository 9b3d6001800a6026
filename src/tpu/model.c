// Walks each function's schedule, adding up time and following which stores are alive.
#include "tpu/model.h"

#include "passes/pipeline.h"
#include "passes/trips.h"
#include "tpu/costs.h"
#include "tpu/lower.h"
#include "tpu/overlap.h"
#include "tpu/products.h"
#include "tpu/tiles.h"
#include "tpu/tuning.h"

#include <math.h>
#include <string.h>

// Past this, a loop or a call is listed as one op.
enum { MOST_LISTED_OPS = 100000 };

typedef struct Summary Summary;

// A function's cost. Its memory leaves out parameters and results, which belong to its caller.
struct Summary {
  Schedule schedule;
  Cost cost;
  OpCosts ops;
  int64_t peak, vmem_bytes, smem_bytes;
  int peak_step;
  const Summary *peak_callee; // The function that is running then, or NULL.
};

typedef struct {
  Costing costing;
  Table summaries;
} Walk;

static const Summary *summarise(Walk *walk, const Function *function, bool is_loop_body);

static int64_t plus(int64_t a, int64_t b) { return min64(a + b, (int64_t)MOST_HBM_BYTES); }

static bool is_temporary(const Store *store) {
  return store_is_real(store) && store->born != BEFORE_STEPS && !store->is_result;
}

// The compiler keeps small arrays in the memory that kernels leave over: in CMEM, if there is any.
static double spare_bytes(const Chip *chip) {
  return (double)(chip->cmem_bytes + chip->vmem_bytes - kernel_vmem_bytes(chip));
}

// The largest argument that a product reads is fetched as the previous run ends.
static double prefetch_argument(const Chip *chip, Schedule schedule) {
  Store *largest = NULL;
  EACH (step, schedule.steps) {
    if (step->kind != STEP_KERNEL || !op_is_product(step->node->op) ||
        !product_uses_matrix_unit(product_of(chip, step->node)))
      continue;
    EACH (read, step->reads)
      if (read->store->is_kept && (double)read->store->bytes <= spare_bytes(chip) * 2 / 3 &&
          (!largest || read->store->bytes > largest->bytes))
        largest = read->store;
  }
  if (largest) largest->is_on_chip = true;
  return largest ? (double)largest->bytes : 0;
}

typedef struct {
  double hbm, on_chip, scalars;
} Occupancy;

static void occupy(Occupancy *occupancy, const Store *store) {
  occupancy->hbm += (double)store->bytes;
  occupancy->on_chip += store->is_on_chip ? (double)store->bytes : 0;
  occupancy->scalars += node_rank(store->node) == 0;
}

// What is alive during each step. An array on the chip is charged to HBM as well, since the
// compiler may decide otherwise.
static Occupancy *place_stores(Arena *arena, const Chip *chip, Schedule schedule, double taken) {
  typedef LIST(Store *) Stores;
  int count = schedule.steps.count;
  Stores *births = NEW(arena, Stores, count);
  EACH (store, schedule.stores)
    if (is_temporary(*store)) PUSH(arena, &births[(*store)->born], *store);
  Occupancy *alive = NEW(arena, Occupancy, count), *freed = NEW(arena, Occupancy, count + 1);
  Occupancy now = {.on_chip = taken};
  for (int i = 0; i < count; i++) {
    EACH (store, births[i]) {
      (*store)->is_on_chip = now.on_chip + (double)(*store)->bytes <= spare_bytes(chip);
      occupy(&now, *store);
      occupy(&freed[store_last_step(*store)], *store);
    }
    alive[i] = now;
    now = (Occupancy){now.hbm - freed[i].hbm, now.on_chip - freed[i].on_chip,
                      now.scalars - freed[i].scalars};
  }
  return alive;
}

static double working_set(const Chip *chip, const Step *step) {
  double bytes = 0;
  EACH (read, step->reads) bytes += read->store->is_on_chip ? 0 : (double)read->store->bytes;
  EACH (write, step->writes) bytes += write->store->is_on_chip ? 0 : (double)write->store->bytes;
  return fmin(bytes, (double)kernel_vmem_bytes(chip));
}

typedef struct {
  const Summary *costliest, *fullest;
  double runs;
  Cost cost;
} Callees;

static double count_trips(Walk *walk, const Node *loop) {
  double trips = loop_trips(loop);
  if (isfinite(trips)) return trips;
  note_unknown(&walk->costing, loop, "a loop's trip count depends on data; one trip is counted");
  return 1;
}

static Callees visit_callees(Walk *walk, const Node *node) {
  bool is_loop = node->op == OP_WHILE;
  Callees callees = {.runs = is_loop ? count_trips(walk, node) : 1};
  if (node->op == OP_CASE && node->regions.count > 1)
    note_unknown(&walk->costing, node, "a branch depends on data; the costliest is counted");
  for (int i = 0; i < node->regions.count; i++) {
    const Summary *callee = summarise(walk, node->regions.at[i], is_loop && i == 1);
    if (!i || callee->cost.seconds >= callees.costliest->cost.seconds) callees.costliest = callee;
    if (!i || callee->peak > callees.fullest->peak) callees.fullest = callee;
    if (is_loop) cost_add(&callees.cost, callee->cost, callees.runs);
  }
  if (!is_loop && callees.costliest) callees.cost = callees.costliest->cost;
  return callees;
}

static void list_callee(Arena *arena, OpCosts *ops, OpCost whole, Callees callees) {
  if (ops->count + callees.costliest->ops.count > MOST_LISTED_OPS) {
    PUSH(arena, ops, whole);
    return;
  }
  EACH (inner, callees.costliest->ops) {
    OpCost op = {inner->name, inner->node, inner->runs * callees.runs,
                 .hbm_in_use = plus(whole.hbm_in_use, inner->hbm_in_use)};
    cost_add(&op.cost, inner->cost, callees.runs);
    PUSH(arena, ops, op);
  }
}

// Adds a step to the list of ops and to the peaks, and returns its cost.
static Cost account(Walk *walk, Summary *s, int index, Occupancy alive) {
  Arena *arena = walk->costing.module->arena;
  const Step *step = &s->schedule.steps.at[index];
  OpCost op = {step_name(step), step->node, 1,
               .hbm_in_use = (int64_t)fmin(alive.hbm, MOST_HBM_BYTES)};
  const Summary *callee = NULL;
  double vmem = alive.on_chip, smem = alive.scalars * sizeof(int32_t);
  if (step->kind == STEP_CONTROL) {
    Callees callees = visit_callees(walk, step->node);
    op.cost = callees.cost;
    list_callee(arena, &s->ops, op, callees);
    callee = callees.fullest;
    vmem = fmax(vmem, (double)callee->vmem_bytes);
    smem += (double)callee->smem_bytes;
  } else if (step->kind != STEP_FREE) {
    op.cost = step_cost(&walk->costing, step);
    PUSH(arena, &s->ops, op);
    vmem += working_set(&walk->costing.slice->chip, step);
  }
  s->vmem_bytes = max64(s->vmem_bytes, (int64_t)vmem);
  s->smem_bytes = max64(s->smem_bytes, (int64_t)smem);
  int64_t in_use = plus(op.hbm_in_use, callee ? callee->peak : 0);
  if (in_use > s->peak) {
    s->peak = in_use;
    s->peak_step = index;
    s->peak_callee = callee;
  }
  return op.cost;
}

static Summary *summarise_with(Walk *walk, const Function *function, const Port *ports,
                               bool is_loop_body) {
  Arena *arena = walk->costing.module->arena;
  const Chip *chip = &walk->costing.slice->chip;
  Summary *s = NEW(arena, Summary, 1);
  s->schedule = schedule_function(arena, chip, function, ports);
  const Occupancy *alive =
      place_stores(arena, chip, s->schedule, prefetch_argument(chip, s->schedule));
  const bool *movable = find_movable(arena, function, is_loop_body);
  Timeline timeline = {0};
  for (int i = 0; i < s->schedule.steps.count; i++) {
    const Step *step = &s->schedule.steps.at[i];
    Cost cost = account(walk, s, i, alive[i]);
    cost_add(&s->cost, cost, 1);
    timeline_add(&timeline, step, cost, movable[step->node->id]);
  }
  s->cost.seconds = timeline_seconds(timeline);
  return s;
}

static const Summary *summarise(Walk *walk, const Function *function, bool is_loop_body) {
  Summary *s = table_get_by_address(&walk->summaries, function);
  if (s) return s;
  s = summarise_with(walk, function, NULL, is_loop_body);
  *table_slot_by_address(walk->costing.module->arena, &walk->summaries, function) = s;
  return s;
}

static void add_buffer(Arena *arena, HbmUse *use, HbmBuffer buffer) {
  int64_t *totals[] = {&use->arguments, &use->outputs, &use->temporaries};
  *totals[buffer.role] = plus(*totals[buffer.role], buffer.bytes);
  use->peak = plus(use->peak, buffer.bytes);
  use->padding = plus(use->padding, buffer.bytes - unpadded_bytes(buffer.shape));
  if (buffer.bytes) PUSH(arena, &use->buffers, buffer);
}

static bool is_in_hbm(const Port *port) { return !names_host_memory(port->memory_kind); }

int *shape_counter(Arena *arena, Table *counts, Shape shape) {
  const char *key = shape_text(arena, shape);
  void **slot = table_slot(arena, counts, key, strlen(key));
  if (!*slot) *slot = NEW(arena, int, 1);
  return *slot;
}

// By result: whether it takes the place of a donated argument.
static bool *match_donations(const Module *module) {
  const Function *entry = module->entry;
  bool *is_housed = NEW(module->arena, bool, entry->results.count);
  Table spare = {0}; // From a shape to how many donated arguments have it.
  for (int i = 0; i < entry->parameters.count; i++) {
    int alias = module->parameters[i].alias;
    if (alias >= 0 && alias < entry->results.count) is_housed[alias] = true;
    if (alias == ANY_ALIAS) ++*shape_counter(module->arena, &spare, entry->parameters.at[i]->shape);
  }
  for (int i = 0; spare.count && i < entry->results.count; i++) {
    int *count = shape_counter(module->arena, &spare, entry->results.at[i]->shape);
    if (is_housed[i] || !*count) continue;
    is_housed[i] = true;
    --*count;
  }
  return is_housed;
}

static HbmUse ports_use(const Module *module, const Chip *chip) {
  HbmUse use = {0};
  const Function *entry = module->entry;
  for (int i = 0; i < entry->parameters.count; i++) {
    const Node *node = entry->parameters.at[i];
    const Port *port = &module->parameters[i];
    const char *name = port->name ? port->name : arena_format(module->arena, "%d", i);
    if (is_in_hbm(port))
      add_buffer(module->arena, &use,
                 (HbmBuffer){ROLE_ARGUMENT, name, node->shape, node->source,
                             port_bytes(chip, port, node->shape)});
  }
  const bool *is_housed = match_donations(module);
  for (int i = 0; i < entry->results.count; i++) {
    const Node *node = entry->results.at[i];
    const Port *port = &module->results[i];
    if (is_in_hbm(port) && !is_housed[i])
      add_buffer(module->arena, &use,
                 (HbmBuffer){ROLE_OUTPUT, port->name ? port->name : node_name(node), node->shape,
                             node->source, port_bytes(chip, port, node->shape)});
  }
  return use;
}

static void add_temporaries(Arena *arena, HbmUse *use, const Summary *s) {
  for (; s && s->peak; s = s->peak_callee)
    EACH (item, s->schedule.stores) {
      const Store *store = *item;
      if (is_temporary(store) && store->born <= s->peak_step &&
          s->peak_step <= store_last_step(store))
        add_buffer(arena, use,
                   (HbmBuffer){ROLE_TEMPORARY, node_name(store->node), store->node->shape,
                               store->node->source, store->bytes});
    }
}

typedef struct {
  const Summary *summary;
  Notes unknowns;
} Outcome;

static Outcome walk_module(const Module *module, const Slice *slice) {
  Walk walk = {{module, slice}};
  const Summary *summary = summarise_with(&walk, module->entry, module->parameters, false);
  return (Outcome){summary, walk.costing.unknowns};
}

// A framework lays its mesh along the axes that suit it, so the best order of them is taken.
static Outcome walk_best_order(const Module *module, const Slice *slice) {
  Outcome best = walk_module(module, slice);
  Slices others =
      best.summary->cost.link > 0 ? slice_reorderings(module->arena, slice) : (Slices){0};
  EACH (other, others) {
    ArenaMark mark = arena_mark(module->arena);
    Outcome outcome = walk_module(module, other);
    if (outcome.summary->cost.seconds < best.summary->cost.seconds)
      best = outcome;
    else
      arena_rewind(module->arena, mark);
  }
  return best;
}

// Slices that exchange data wait for the slowest of them.
static Cost with_stragglers(Cost cost, const Slice *slice, int64_t devices) {
  double slices = ceil((double)devices * slice->slice_count / slice->device_count);
  double wait = cost.network > 0 ? cost.seconds * WAIT_PER_DOUBLING * log2(slices) : 0;
  cost_add(&cost, (Cost){wait, .link = wait, .network = wait}, 1);
  return cost;
}

Estimate tpu_estimate(const Module *module, const Slice *slice) {
  int64_t devices = (int64_t)module->partition_count * module->replica_count;
  if (devices > slice->device_count)
    fail(module->arena, SY_INVALID_ARGUMENT, "the program is for %lld devices, but %s has %d",
         (long long)devices, slice->name, slice->device_count);
  tpu_check(module, &slice->chip);
  Module simplified = passes_rewrite(module, &(CompileOptions){0}, NULL);
  Outcome outcome = walk_best_order(&simplified, slice);
  const Summary *s = outcome.summary;
  Estimate estimate = {with_stragglers(s->cost, slice, devices),
                       ports_use(&simplified, &slice->chip),
                       s->vmem_bytes,
                       s->smem_bytes,
                       s->ops,
                       outcome.unknowns};
  EACH (op, estimate.ops) op->hbm_in_use = plus(op->hbm_in_use, estimate.hbm.peak);
  add_temporaries(module->arena, &estimate.hbm, s);
  sort_buffers(estimate.hbm.buffers);
  return estimate;
}
