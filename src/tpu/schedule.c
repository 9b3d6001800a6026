// One pass in program order. Elementwise ops and data movement stay pending, to be computed inside
// whatever uses them, unless that would read more than storing them does. A kernel whose newest
// input has just been computed, element for element, joins the kernel that computed it; so a
// product takes its bias, its activation and the reductions of its result with it.
#include "tpu/schedule.h"

#include "passes/expand.h"
#include "tpu/products.h"
#include "tpu/tiles.h"

#include <assert.h>
#include <math.h>
#include <string.h>

// These bound a pending value, and so the work for each node.
enum { MOST_SOURCES = 16, MOST_PENDING_OPS = 200 };

typedef struct {
  Store *store;     // NULL while it is pending.
  Accesses sources; // What computing it reads.
  int ready;        // The last step that it waits for.
  int pending_ops;  // Counting shared ones again.
  int user_count, last_user, visit;
} Value;

typedef struct {
  Arena *arena;
  const Chip *chip;
  Value *values;
  Schedule schedule;
  int visit;
} Fuser;

static double lanes_of(const Fuser *f, const Node *node) {
  return (double)padded_bytes(f->chip, (Shape){DTYPE_F32, node->shape.dims}) / 4;
}

// Two reads of one store overlap if they must.
static void add_access(Arena *arena, Accesses *list, Access access) {
  for (int i = list->count - 1; list->at && i >= 0 && i >= list->count - 2 * MOST_SOURCES; i--) {
    Access *known = &list->at[i];
    if (known->store != access.store) continue;
    known->share = fmin(known->share + access.share, fmax(1, fmax(known->share, access.share)));
    return;
  }
  PUSH(arena, list, access);
}

static double access_bytes(Access access) { return (double)access.store->bytes * access.share; }

static Store *new_store(Fuser *f, const Node *node, int born) {
  Store *store = NEW(f->arena, Store, 1);
  *store = (Store){node, padded_bytes(f->chip, node->shape), born, born};
  PUSH(f->arena, &f->schedule.stores, store);
  return store;
}

static void bind(Fuser *f, const Node *node, Store *store, int ready) {
  Value *value = &f->values[node->id];
  *value = (Value){store, {0}, ready, .user_count = value->user_count, value->last_user};
  PUSH(f->arena, &value->sources, (Access){store, 1});
  store->last_user = (int)max64(store->last_user, value->last_user);
}

// The vector work of the pending ops behind `node` that this visit has not yet counted.
static double pending_work(Fuser *f, const Node *node, double most_lanes) {
  Value *value = &f->values[node->id];
  if (value->store || value->visit == f->visit) return 0;
  value->visit = f->visit;
  double work = 0;
  if (op_has(node->op, TRAIT_ELEMENTWISE))
    work = fmin(lanes_of(f, node), most_lanes) * (op_has(node->op, TRAIT_COSTLY) ? COSTLY_OPS : 1);
  EACH (operand, node->operands) work += pending_work(f, *operand, most_lanes);
  return work;
}

// A step that is being put together.
typedef struct {
  Step step;
  int ready;
} Candidate;

static Candidate begin_step(Fuser *f, StepKind kind, const Node *node, int64_t elements) {
  f->visit++;
  return (Candidate){{kind, node, elements}, BEFORE_STEPS};
}

static void take_input(Fuser *f, Candidate *c, const Node *input, double share) {
  const Value *value = &f->values[input->id];
  EACH (source, value->sources)
    add_access(f->arena, &c->step.reads, (Access){source->store, source->share * share});
  c->ready = (int)max64(c->ready, value->ready);
  if (!value->store) c->step.vector_ops += pending_work(f, input, lanes_of(f, input));
}

static bool joins_producer(const Fuser *f, const Candidate *c) {
  if (c->ready == BEFORE_STEPS || !c->step.elements || op_is_product(c->step.node->op))
    return false;
  assert(f->schedule.steps.at);
  if (f->schedule.steps.at[c->ready].elements != c->step.elements) return false;
  EACH (read, c->step.reads)
    if (read->store->born == c->ready && node_elements(read->store->node) != c->step.elements)
      return false;
  return true;
}

// Returns the step that does the work.
static int finish_step(Fuser *f, const Candidate *c) {
  int index = joins_producer(f, c) ? c->ready : f->schedule.steps.count;
  if (index == f->schedule.steps.count)
    PUSH(f->arena, &f->schedule.steps, (Step){c->step.kind, c->step.node, c->step.elements});
  Step *step = &f->schedule.steps.at[index];
  step->vector_ops += c->step.vector_ops;
  EACH (read, c->step.reads) {
    if (read->store->born == index) continue;
    read->store->dies = (int)max64(read->store->dies, index);
    add_access(f->arena, &step->reads, *read);
  }
  return index;
}

static void write_to(Fuser *f, int step, const Node *node, Store *store, double share) {
  PUSH(f->arena, &f->schedule.steps.at[step].writes, (Access){store, share});
  store->dies = (int)max64(store->dies, step);
  bind(f, node, store, step);
}

static void write_results(Fuser *f, int step, const Node *node) {
  EACH (result, node->results) write_to(f, step, *result, new_store(f, *result, step), 1);
}

// Computes a value into a store of its own.
static Store *copy_value(Fuser *f, const Node *node) {
  Candidate c = begin_step(f, STEP_KERNEL, node, node_elements(node));
  take_input(f, &c, node, 1);
  if (f->values[node->id].store) c.step = (Step){STEP_COPY, node, .reads = c.step.reads};
  int step = finish_step(f, &c);
  Store *store = new_store(f, node, step);
  PUSH(f->arena, &f->schedule.steps.at[step].writes, (Access){store, 1});
  return store;
}

static Store *stored(Fuser *f, const Node *node) {
  if (!f->values[node->id].store) {
    Store *store = copy_value(f, node);
    bind(f, node, store, store->born);
  }
  return f->values[node->id].store;
}

// A store with the value of `operand`, which `user` may overwrite.
static Store *writable(Fuser *f, const Node *user, const Node *operand) {
  Store *store = stored(f, operand);
  if (store->is_kept || store->last_user > user->id) return copy_value(f, operand);
  store->last_user = user->id + 1; // No other operand of `user` may have it too.
  return store;
}

static double fraction(const Node *part, const Node *whole) {
  return fmin((double)node_elements(part) / (double)max64(node_elements(whole), 1), 1);
}

static bool is_cheap_to_repeat(const Fuser *f, const Node *node) {
  const double small_inputs = 0.25; // Room for a bias or a row's maximum.
  double bytes = 0;
  EACH (source, f->values[node->id].sources) bytes += access_bytes(*source);
  return bytes <= (double)padded_bytes(f->chip, node->shape) * (1 + small_inputs);
}

static void defer(Fuser *f, const Node *node) {
  Value *value = &f->values[node->id];
  value->ready = BEFORE_STEPS;
  value->pending_ops = 1;
  bool takes_part = node->op == OP_SLICE || node->op == OP_DYNAMIC_SLICE;
  EACH (operand, node->operands) {
    const Value *input = &f->values[(*operand)->id];
    double share = takes_part ? fraction(node, *operand) : 1;
    EACH (source, input->sources) {
      add_access(f->arena, &value->sources, (Access){source->store, source->share * share});
      source->store->last_user = (int)max64(source->store->last_user, node->id);
    }
    value->ready = (int)max64(value->ready, input->ready);
    value->pending_ops = (int)min64(value->pending_ops + input->pending_ops, INT16_MAX);
  }
  if (value->sources.count > MOST_SOURCES || value->pending_ops > MOST_PENDING_OPS ||
      (value->user_count > 1 && !is_cheap_to_repeat(f, node)))
    stored(f, node);
}

// A product reads its operands in blocks, so it takes in only a function of one large array.
static void prepare_factor(Fuser *f, const Node *operand) {
  int large = 0;
  EACH (source, f->values[operand->id].sources)
    large += 4 * access_bytes(*source) > (double)unpadded_bytes(operand->shape);
  if (large > 1) stored(f, operand);
}

static void fuse_product(Fuser *f, const Node *node) {
  Product product = product_of(f->chip, node);
  EACH (operand, node->operands) prepare_factor(f, *operand);
  Candidate c = begin_step(f, STEP_KERNEL, node, node_elements(node));
  for (int i = 0; i < node->operands.count; i++)
    take_input(f, &c, node_operand(node, i), product_rereads(f->chip, product, i));
  if (!product_uses_matrix_unit(product)) c.step.vector_ops += product_flops(product);
  write_results(f, finish_step(f, &c), node);
}

// Each index moves at least one whole register.
static double indexed_work(const Node *node, const Node *slices) {
  double window = 1;
  EACH (axis, node_ints(node, ATTR_WINDOW_AXES)) window *= (double)slices->shape.dims.at[*axis];
  return (double)node_elements(slices) / fmax(window, 1) * fmax(window, TILE_ROWS * TILE_LANES);
}

static void fuse_update(Fuser *f, const Node *node) {
  bool is_scatter = node->op == OP_SCATTER;
  int count = node->results.count;
  const Node *update = node_operand(node, is_scatter ? count + 1 : 1);
  Store **targets = NEW(f->arena, Store *, count);
  for (int i = 0; i < count; i++) targets[i] = writable(f, node, node_operand(node, i));
  Candidate c = begin_step(f, STEP_KERNEL, node, is_scatter ? 0 : node_elements(update));
  for (int i = count; i < node->operands.count; i++) take_input(f, &c, node_operand(node, i), 1);
  double share = fraction(update, node->results.at[0]);
  for (int i = 0; is_scatter && i < count; i++)
    add_access(f->arena, &c.step.reads, (Access){targets[i], share});
  if (is_scatter) c.step.vector_ops += indexed_work(node, update);
  int step = finish_step(f, &c);
  for (int i = 0; i < count; i++) {
    targets[i]->born = (int)min64(targets[i]->born, step);
    targets[i]->dies = (int)max64(targets[i]->dies, step + 1);
    int ready = (int)max64(step, f->values[node_operand(node, i)->id].ready);
    write_to(f, step, node->results.at[i], targets[i], share);
    f->values[node->results.at[i]->id].ready = ready;
  }
}

// The vector work of an op that fuses its inputs, or NaN for any other.
static double own_work(const Fuser *f, const Node *node) {
  enum { ROUNDS_OF_A_CIPHER = 60 }; // Operations for each random word.
  if (!node->operands.count) return NAN;
  const Node *input = node_operand(node, 0);
  double window = fmin((double)ints_product(node_ints(node, ATTR_SIZES)), TILE_LANES);
  switch (node->op) {
  case OP_MAP:
  case OP_REDUCE: return lanes_of(f, input) * node->results.count;
  case OP_GATHER: return indexed_work(node, node);
  case OP_REDUCE_WINDOW: return lanes_of(f, node->results.at[0]) * window;
  case OP_SELECT_AND_SCATTER: return 2 * lanes_of(f, node_operand(node, 1)) * window;
  case OP_RNG_BITS: return lanes_of(f, node->results.at[1]) * ROUNDS_OF_A_CIPHER;
  case OP_TOP_K:
  case OP_SORT: { // A bitonic network.
    int64_t axis = node->op == OP_SORT ? node_int(node, ATTR_AXIS) : node_rank(input) - 1;
    double depth = ceil(log2((double)max64(input->shape.dims.at[axis], 1)));
    return lanes_of(f, input) * node->results.count * depth * (depth + 1);
  }
  default: return NAN;
  }
}

static void fuse_kernel(Fuser *f, const Node *node, double work) {
  const Node *input = node_operand(node, 0);
  Candidate c = begin_step(f, STEP_KERNEL, node, node->op == OP_REDUCE ? node_elements(input) : 0);
  c.step.vector_ops = work;
  EACH (operand, node->operands)
    take_input(f, &c, *operand,
               node->op == OP_GATHER && *operand == input ? fraction(node, input) : 1);
  write_results(f, finish_step(f, &c), node);
}

static int add_unfused(Fuser *f, StepKind kind, const Node *node) {
  EACH (operand, node->operands) stored(f, *operand);
  Candidate c = begin_step(f, kind, node, 0);
  EACH (operand, node->operands) take_input(f, &c, *operand, 1);
  return finish_step(f, &c);
}

static bool moves_between_memories(const Node *node) {
  return call_only_annotates(node) && node->operands.count == 1 &&
         !strcmp(node_bytes(node, ATTR_NAME).at, "annotate_device_placement");
}

// An array that collects slices from the host's memory is there too.
static bool is_on_host(const Node *node) {
  for (;;) {
    if (moves_between_memories(node)) return names_host_memory(node_bytes(node, ATTR_CONFIG).at);
    if (node->op != OP_UPDATE_SLICE && node->op != OP_RESHAPE && node->op != OP_BROADCAST)
      return false;
    node = node_operand(node, node->op == OP_UPDATE_SLICE);
  }
}

static void add_offload(Fuser *f, const Node *node) {
  write_results(f, add_unfused(f, STEP_OFFLOAD, node), node);
  if (is_on_host(node)) f->values[node->id].store->bytes = 0;
}

// A loop works in the stores of its carries.
static void add_loop(Fuser *f, const Node *node) {
  const Function *body = node->regions.at[1];
  Store **carries = NEW(f->arena, Store *, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    const Node *operand = node_operand(node, i);
    bool changes = body->results.at[i] != body->parameters.at[i];
    carries[i] = changes ? writable(f, node, operand) : stored(f, operand);
    if (is_on_host(body->results.at[i])) carries[i]->bytes = 0;
  }
  int step = add_unfused(f, STEP_CONTROL, node);
  for (int i = 0; i < node->results.count; i++)
    write_to(f, step, node->results.at[i], carries[i], 1);
}

static void add_aliases(Fuser *f, const Node *node) {
  int step = add_unfused(f, STEP_FREE, node);
  for (int i = 0; i < node->results.count; i++)
    write_to(f, step, node->results.at[i], f->values[node_operand(node, i)->id].store, 1);
}

// A reshape that leaves the tiles as they are is only a new name.
static bool renames(const Fuser *f, const Node *node) {
  const Store *store = node->op == OP_RESHAPE ? f->values[node_operand(node, 0)->id].store : NULL;
  return store && store->bytes == padded_bytes(f->chip, node->shape);
}

static StepKind unfused_kind(const Node *node) {
  if (node->op == OP_CALL || node->op == OP_CASE) return STEP_CONTROL;
  if (op_has(node->op, TRAIT_COLLECTIVE)) return STEP_COLLECTIVE;
  bool is_free = node->op == OP_CONSTANT || node->op == OP_AFTER_ALL || call_only_allocates(node);
  return is_free ? STEP_FREE : STEP_OPAQUE;
}

static bool can_defer(const Node *node) {
  return op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_MOVES) || node->op == OP_IOTA ||
         node->op == OP_REPLICA_ID || node->op == OP_PARTITION_ID ||
         (node->op == OP_CONSTANT && node_elements(node) <= 1);
}

static void add_node(Fuser *f, const Node *node) {
  double work = own_work(f, node);
  if (renames(f, node)) {
    const Value *input = &f->values[node_operand(node, 0)->id];
    bind(f, node, input->store, input->ready);
  } else if (op_is_product(node->op)) {
    fuse_product(f, node);
  } else if (node->op == OP_UPDATE_SLICE || node->op == OP_SCATTER) {
    fuse_update(f, node);
  } else if (!isnan(work)) {
    fuse_kernel(f, node, work);
  } else if (can_defer(node)) {
    defer(f, node);
  } else if (node->op == OP_WHILE) {
    add_loop(f, node);
  } else if (moves_between_memories(node)) {
    add_offload(f, node);
  } else if (node->op == OP_BARRIER || call_only_annotates(node)) {
    add_aliases(f, node);
  } else {
    write_results(f, add_unfused(f, unfused_kind(node), node), node);
  }
}

bool names_host_memory(const char *memory_kind) {
  return memory_kind && strstr(memory_kind, "host");
}

int64_t port_bytes(const Chip *chip, const Port *port, Shape shape) {
  if (port->layout.count < 2) return padded_bytes(chip, shape);
  return tiled_bytes(shape,
                     tiling_along(chip, shape, (int)port->layout.at[0], (int)port->layout.at[1]));
}

static void count_users(Fuser *f, const Function *function) {
  EACH (node, function->nodes)
    EACH (operand, (*node)->operands) {
      Value *value = &f->values[(*operand)->id];
      value->user_count += value->last_user != (*node)->id;
      value->last_user = (*node)->id;
    }
  EACH (result, function->results) {
    f->values[(*result)->id].user_count++;
    f->values[(*result)->id].last_user = function->nodes.count;
  }
}

// A loop over elements may write a result over an operand of its size that it is the last to read.
static void overwrite_operands(Step *step, int index) {
  if (step->kind != STEP_KERNEL || !step->elements || op_is_product(step->node->op)) return;
  EACH (write, step->writes) {
    if (write->store->born != index || !store_is_real(write->store) || write->store->is_result)
      continue;
    EACH (read, step->reads) {
      Store *old = read->store;
      if (old->dies != index || old->is_result || old->is_overwritten || read->share != 1 ||
          old->born == BEFORE_STEPS || old->bytes != write->store->bytes)
        continue;
      old->is_overwritten = true;
      break;
    }
  }
}

Schedule schedule_function(Arena *arena, const Chip *chip, const Function *function,
                           const Port *ports) {
  Fuser f = {arena, chip, NEW(arena, Value, function->nodes.count)};
  count_users(&f, function);
  for (int i = 0; i < function->parameters.count; i++) {
    const Node *parameter = function->parameters.at[i];
    Store *store = new_store(&f, parameter, BEFORE_STEPS);
    if (ports) store->bytes = port_bytes(chip, &ports[i], parameter->shape);
    store->is_kept = ports && ports[i].alias == NO_ALIAS;
    bind(&f, parameter, store, BEFORE_STEPS);
  }
  EACH (node, function->nodes)
    if ((*node)->op != OP_PARAMETER && (*node)->op != OP_RESULT) add_node(&f, *node);
  EACH (result, function->results) {
    Store *store = stored(&f, *result);
    (store->is_kept ? copy_value(&f, *result) : store)->is_result = true;
  }
  for (int i = 0; i < f.schedule.steps.count; i++) overwrite_operands(&f.schedule.steps.at[i], i);
  return f.schedule;
}
