// A forward pass prices recomputing each node. A backward pass then settles each node once all its
// users are: it is inline if that computes each element only once, or if it is cheaper to recompute
// than to store and load. Statements that still share work are merged later (plan/groups.h), so a
// value that is not inline here often stays in registers all the same.
#include "plan/fusion.h"

#include "base/table.h"
#include "plan/views.h"

enum {
  DEFAULT_SIZE_LIMIT = 600, // Where LLVM's time per instruction starts to grow.
  MOST_SIZE_LIMIT = 1000,   // Lowering recurses through a kernel's ops.
  GATHER_SIZE = 10,         // Added to the price of a gather or an unrolled reduction.
  CHEAP_SIZE = 8,           // About what a store and a load cost when they miss L1.
  CHEAP_REUSED_SIZE = 2,    // For a value that each use would recompute many times over.
  LONG_ROW = 64,            // Work that is hoisted out of a row this long is negligible.
  LEAST_GATHERED_ROW = 16,  // Lanes do not run along a shorter one.
  MOST_INLINE_PIECES = 4,   // Every piece of an inline concatenation is computed for every element.
                            // An unrolled reduction leaves the lanes to the other axes, which pays
                            // when it is short, or when those are the contiguous ones.
  SHORT_REDUCTION = 7,
  SHORT_OUTER_REDUCTION = 49,
};

typedef enum { NEED_NOTHING, NEED_STRIDES, NEED_DENSE } Need;

// The cost of computing one element from values that will be in memory anyway.
typedef struct {
  int size, bytes;
  bool windowed;          // It comes from a view of windows.
  bool reads_overwritten; // It reads an array that something updates in place.
} Price;

// How kernels reach a node.
typedef struct {
  uint64_t path; // Equal for users that ask for the same element at the same time. 0: no user.
  bool several_paths;
  bool repeated;    // One path asks for an element many times.
  bool leaves_rows; // The lanes need not run along the node's last axis.
  int64_t copies;   // Of its code, because of unrolling.
  int64_t *kernel_size;
} Use;

typedef struct {
  Arena *arena;
  const bool *writable;
  const CompileOptions *options;
  Home *homes;
  int *users;
  bool *overwritten;
  Price *prices;
  Use *uses;
  Need *needs;
} Chooser;

bool node_is_step(const Node *node) {
  switch (node->op) {
  case OP_PARAMETER:
  case OP_CONSTANT:
  case OP_IOTA:
  case OP_RESULT:
  case OP_MAP:
  case OP_REDUCE:
  case OP_SCAN:
  case OP_SCATTER: return false;
  default: return !op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_MOVES);
  }
}

const Node *node_handed_on(const Node *node, int result) {
  const Function *body = node->op == OP_WHILE ? node->regions.at[1] : NULL;
  bool unchanged =
      body ? body->results.at[result] == body->parameters.at[result] : node->op == OP_BARRIER;
  return unchanged ? node_operand(node, result) : NULL;
}

bool node_is_stored_by_piece(const Node *node) {
  return node->op == OP_CONCATENATE && node_elements(node) > TINY_ELEMENTS;
}

int statement_targets(StatementKind kind, const Node *node) {
  return kind == STATEMENT_UPDATE || kind == STATEMENT_SCATTER ? node->results.count : 0;
}

int node_size(const Node *node) {
  int64_t size = op_cost(node->op);
  EACH (region, node->regions)
    EACH (inner, (*region)->nodes) size += (*inner)->op == OP_PARAMETER ? 0 : node_size(*inner);
  if (dtype_is_complex(node->shape.dtype) && op_has(node->op, TRAIT_ELEMENTWISE)) size *= 4;
  return (int)min64(size, INT16_MAX);
}

int64_t node_fan_in(const Node *node) {
  if (node->op != OP_REDUCE) return 1;
  return node_elements(node_operand(node, 0)) / max64(node_elements(node->results.at[0]), 1);
}

int fusion_size_limit(const CompileOptions *options) {
  if (!pass_is_on(options, PASS_FUSION)) return 0;
  return options->fusion_limit ? (int)min64(options->fusion_limit, MOST_SIZE_LIMIT)
                               : DEFAULT_SIZE_LIMIT;
}

static bool is_unrolled_reduce(const Chooser *c, const Node *node) {
  if (node->op != OP_REDUCE || node_int(node, ATTR_BLOCK)) return false;
  const Node *operand = node_operand(node, 0);
  int64_t count = node_fan_in(node);
  if (count * node_size(node) > DEFAULT_SIZE_LIMIT) return false;
  if (count <= SHORT_REDUCTION || node_elements(operand) <= TINY_ELEMENTS) return true;
  if (c->prices[operand->id].windowed) return count <= SHORT_OUTER_REDUCTION;
  return count <= SHORT_OUTER_REDUCTION / 3 &&
         !ints_contain(node_ints(node, ATTR_AXES), last_long_axis(operand->shape.dims));
}

// Whether the node is in memory whatever its users are.
static bool is_always_stored(const Chooser *c, const Node *node) {
  if (node->op == OP_RESULT) return is_always_stored(c, node_operand(node, 0));
  if (node->op == OP_REDUCE) return !is_unrolled_reduce(c, node);
  return node_is_step(node) || node->op == OP_PARAMETER || node->op == OP_SCAN ||
         node->op == OP_SCATTER || (node->op == OP_CONSTANT && node_elements(node) != 1);
}

static bool only_indexes(const Node *node) {
  switch (node->op) {
  case OP_RESHAPE:
  case OP_BROADCAST:
  case OP_TRANSPOSE:
  case OP_REVERSE:
  case OP_SLICE:
  case OP_DYNAMIC_SLICE:
  case OP_WINDOWS: return true;
  default: return false;
  }
}

static bool is_cheap(const Chooser *c, const Node *node, int size) {
  Price price = c->prices[node->id];
  return price.size <= size && price.bytes <= dtype_bytes(node->shape.dtype);
}

static Price price_as_operand(const Chooser *c, const Node *node) {
  bool stored =
      is_always_stored(c, node) || node->op == OP_UPDATE_SLICE ||
      (c->users[node->id] > 1 && node->results.count == 1 && !is_cheap(c, node, CHEAP_SIZE));
  Price price = c->prices[node->id];
  if (stored)
    price =
        (Price){0, dtype_bytes(node->shape.dtype), .reads_overwritten = price.reads_overwritten};
  if (is_always_stored(c, node)) price.reads_overwritten = false;
  price.reads_overwritten |= c->overwritten[c->homes[node->id].base->id];
  return price;
}

static Price price_of(const Chooser *c, const Node *node) {
  Price price = {.windowed = node->op == OP_WINDOWS};
  if (!node->results.count) return price;
  int64_t size = 0, bytes = 0;
  EACH (operand, node->operands) {
    Price part = price_as_operand(c, *operand);
    price.windowed |= part.windowed && node->op != OP_REDUCE;
    price.reads_overwritten |= part.reads_overwritten;
    // A much smaller operand stays in the cache, and is judged for itself.
    if (node_elements((*operand)->results.at[0]) * 4 <= node_elements(node->results.at[0]) &&
        node->op != OP_CONCATENATE)
      continue;
    if (operand > node->operands.at && *operand == operand[-1]) continue;
    size += part.size;
    bytes = node->op == OP_CONCATENATE ? max64(bytes, part.bytes) : bytes + part.bytes;
  }
  if (!only_indexes(node) && node->op != OP_CONSTANT) size += node_size(node);
  if (node->op == OP_GATHER || node->op == OP_REDUCE) size += GATHER_SIZE;
  price.size = (int)min64(size, INT16_MAX);
  price.bytes = (int)min64(bytes, INT16_MAX);
  return price;
}

static bool broadcasts_along_long_rows(const Node *node) {
  Ints axes = node_ints(node, ATTR_AXES), from = node_operand(node, 0)->shape.dims;
  int64_t row = 1;
  for (int axis = node_rank(node) - 1; axis >= 0; axis--) {
    int source = ints_find(axes, axis);
    if (source >= 0 && from.at[source] > 1) break;
    row *= node->shape.dims.at[axis];
  }
  return row >= LONG_ROW;
}

static bool repeats_operand(const Node *node, int index) {
  const Node *operand = node_operand(node, index);
  if (node->op == OP_BROADCAST && broadcasts_along_long_rows(node)) return false;
  if (!op_has(node->op, TRAIT_MOVES) || (node->op == OP_GATHER && index == 1)) return false;
  // In a tiny kernel, repeats are shared; and one value is computed before all loops.
  if (node_elements(node) <= TINY_ELEMENTS || node_elements(operand) == 1) return false;
  return 2 * node_elements(node) > 3 * node_elements(operand);
}

static void add_use(Chooser *c, const Node *node, Use use) {
  Use *known = &c->uses[node->id];
  if (!known->path) {
    *known = use;
    return;
  }
  known->several_paths |= use.several_paths || known->path != use.path;
  known->repeated |= use.repeated;
  known->leaves_rows |= use.leaves_rows;
  known->copies = max64(known->copies, use.copies);
}

static uint64_t extend_path(uint64_t path, const Node *node, int64_t operand) {
  return hash_bytes((int64_t[]){node->id, operand}, 2 * sizeof(int64_t), path) | 1;
}

static Use begin_kernel(Chooser *c, const Node *node, int piece) {
  Use use = {extend_path(0, node, -1 - piece), .copies = 1,
             .kernel_size = NEW(c->arena, int64_t, 1)};
  *use.kernel_size = node_size(node);
  return use;
}

// Whether lanes along the node's last axis are so in its operands too. Those of a sum of products
// may run along any axis.
static bool keeps_rows(const Node *node) {
  switch (node->op) {
  case OP_BROADCAST: return ints_contain(node_ints(node, ATTR_AXES), node_rank(node) - 1);
  case OP_REDUCE:
    node = node_operand(node, 0);
    return node->op != OP_MULTIPLY && node->op != OP_RESHAPE;
  default: return node->op == OP_RESHAPE || op_has(node->op, TRAIT_ELEMENTWISE);
  }
}

// `node` is computed under `use`.
static void use_operands(Chooser *c, const Node *node, Use use, int first) {
  bool same_element = op_has(node->op, TRAIT_ELEMENTWISE) || node->op == OP_MAP ||
                      node->op == OP_RESHAPE || node->op == OP_RESULT;
  use.leaves_rows |= !keeps_rows(node);
  if (is_unrolled_reduce(c, node)) use.copies *= node_fan_in(node);
  for (int i = first; i < node->operands.count; i++) {
    Use passed = use;
    if (!same_element) {
      passed.path = extend_path(use.path, node, node->op == OP_REDUCE ? 0 : i);
      passed.repeated |=
          c->homes[node->id].statement != STATEMENT_UPDATE && repeats_operand(node, i);
    }
    add_use(c, node_operand(node, i), passed);
  }
}

static void need(Chooser *c, const Node *node, Need what) {
  if (what > c->needs[node->id]) c->needs[node->id] = what;
}

static bool is_read_only(const Chooser *c, const Node *node) {
  const Node *base = c->homes[node->id].base;
  return node->op == OP_BROADCAST || base->op == OP_CONSTANT ||
         (base->op == OP_PARAMETER && !c->writable[node_index(base)]);
}

static bool has_cheap_pieces(const Chooser *c, const Node *node) {
  EACH (piece, node->operands)
    if (price_as_operand(c, *piece).size > CHEAP_SIZE) return false;
  return node->operands.count <= MOST_INLINE_PIECES;
}

// A small part of an array is read before that is overwritten, rather than keep the whole alive.
static bool samples_overwritten(const Chooser *c, const Node *node) {
  if (node->op != OP_SLICE && node->op != OP_DYNAMIC_SLICE && node->op != OP_GATHER) return false;
  const Node *operand = node_operand(node, 0);
  return c->prices[node->id].reads_overwritten && 4 * node_elements(node) <= node_elements(operand);
}

// Whether lanes along the rows of a transposition would be gathered again for each use.
static bool gathers_repeatedly(const Chooser *c, const Node *node, Use use) {
  int axis = last_long_axis(node->shape.dims);
  return node->op == OP_TRANSPOSE && use.repeated && !use.leaves_rows && axis >= 0 &&
         node->shape.dims.at[axis] >= LEAST_GATHERED_ROW && c->homes[node->id].strides.at[axis] > 1;
}

static bool should_inline(const Chooser *c, const Node *node, Use use) {
  if (node->results.count > 1) return true;
  if (!use.path || samples_overwritten(c, node)) return false;
  if (*use.kernel_size + use.copies * node_size(node) * node_fan_in(node) >
      fusion_size_limit(c->options))
    return false;
  if (only_indexes(node)) return !gathers_repeatedly(c, node, use);
  bool once = !use.several_paths && !use.repeated;
  if (node_elements(node) > TINY_ELEMENTS) {
    if (node->op == OP_UPDATE_SLICE) return once && is_read_only(c, node_operand(node, 0));
    if (node->op == OP_CONCATENATE && !has_cheap_pieces(c, node)) return false;
  }
  return once || is_cheap(c, node, use.repeated ? CHEAP_REUSED_SIZE : CHEAP_SIZE);
}

// A view makes its base exist, which is a waste if only a part of a computed base is wanted.
static bool should_be_view(const Chooser *c, const Node *node) {
  const Home *home = &c->homes[node->id];
  if (home->base == node || !pass_is_on(c->options, PASS_LAYOUT)) return false;
  if (c->needs[node->id] == NEED_DENSE)
    return !home->slide && strides_are_dense(node->shape.dims, home->strides) &&
           node_elements(node) == node_elements(home->base);
  if (home->slide && c->overwritten[home->base->id]) return false;
  return is_always_stored(c, home->base) || node_elements(node) >= node_elements(home->base);
}

// A stencil's update covers most of the array that it reads. In place it would need a second pass.
static bool is_rewritten_whole(const Chooser *c, const Node *update_slice) {
  const Node *update = node_operand(update_slice, 1);
  return node_elements(update_slice) <= TINY_ELEMENTS ||
         (c->prices[update->id].reads_overwritten && !is_always_stored(c, update) &&
          4 * node_elements(update) > 3 * node_elements(update_slice));
}

static StatementKind statement_kind(const Chooser *c, const Node *node) {
  switch (node->op) {
  case OP_UPDATE_SLICE: return is_rewritten_whole(c, node) ? STATEMENT_STORE : STATEMENT_UPDATE;
  case OP_REDUCE: return is_unrolled_reduce(c, node) ? STATEMENT_STORE : STATEMENT_REDUCE;
  case OP_SCAN: return STATEMENT_SCAN;
  case OP_SCATTER: return STATEMENT_SCATTER;
  default: return STATEMENT_STORE;
  }
}

static void settle_statement(Chooser *c, const Node *node) {
  StatementKind kind = statement_kind(c, node);
  c->homes[node->id] =
      (Home){HOME_COMPUTED, node, 0, ints_strides(c->arena, node->shape.dims), .statement = kind};
  if (node_is_stored_by_piece(node)) {
    for (int i = 0; i < node->operands.count; i++)
      add_use(c, node_operand(node, i), begin_kernel(c, node, i));
    return;
  }
  int targets = statement_targets(kind, node);
  for (int i = 0; i < node->operands.count && targets; i++) {
    const Node *operand = node_operand(node, i);
    // What is written must not be computed from the array that it is being written into.
    bool hazard = c->prices[operand->id].reads_overwritten && !is_always_stored(c, operand);
    if (i < targets || hazard) need(c, operand, NEED_DENSE);
  }
  use_operands(c, node, begin_kernel(c, node, 0), targets);
}

// A convolution's operand is transposed for the sake of its last axis, which a view would undo.
static bool takes_strides(const Chooser *c, const Node *node, const Node *operand) {
  if (node->op != OP_CONVOLUTION) return node->op == OP_DOT;
  Ints strides = c->homes[operand->id].strides;
  return operand->op != OP_TRANSPOSE || strides.at[strides.count - 1] == 1;
}

static HomeKind choose_home(const Chooser *c, const Node *node) {
  Use use = c->uses[node->id];
  bool is_needed = c->needs[node->id] != NEED_NOTHING;
  const Node *maker = node->op == OP_RESULT ? node_operand(node, 0) : node;
  if (node->op == OP_CONSTANT)
    return is_needed || node_elements(node) != 1 ? HOME_GIVEN : HOME_INLINE;
  if (node_is_step(maker) || node->op == OP_PARAMETER) return HOME_GIVEN;
  if (is_always_stored(c, node)) return HOME_COMPUTED;
  if (is_needed) return should_be_view(c, node) ? HOME_VIEW : HOME_COMPUTED;
  bool is_dead = !use.path && (c->users[node->id] || pass_is_on(c->options, PASS_DCE));
  return is_dead || should_inline(c, node, use) ? HOME_INLINE : HOME_COMPUTED;
}

static void settle(Chooser *c, const Node *node) {
  Home *home = &c->homes[node->id];
  Use use = c->uses[node->id];
  home->kind = choose_home(c, node);
  if (node->op == OP_RESULT && is_always_stored(c, node)) return;
  switch (home->kind) {
  case HOME_GIVEN:
    EACH (operand, node->operands)
      need(c, *operand, takes_strides(c, node, *operand) ? NEED_STRIDES : NEED_DENSE);
    return;
  case HOME_COMPUTED: settle_statement(c, node); return;
  case HOME_VIEW:
    need(c, home->base, NEED_DENSE);
    if (home->slide) need(c, slide_start(home->slide), NEED_DENSE);
    break;
  case HOME_INLINE: break;
  }
  if (!use.path) return;
  *use.kernel_size += use.copies * node_size(node) * node_fan_in(node);
  use_operands(c, node, use, 0);
}

static void find_owners(const Function *function, Home *homes) {
  EACH (it, function->nodes) {
    const Node *node = *it;
    Home *home = &homes[node->id];
    const Node *from = node->op == OP_RESULT
                           ? node_handed_on(node_operand(node, 0), node_index(node))
                       : node->results.count == 1 ? node_handed_on(node, 0)
                                                  : NULL;
    if (home->kind == HOME_VIEW) from = home->base;
    home->owner = from ? homes[from->id].owner : node;
  }
}

// A product with other uses must round, or they could disagree with the sum about its value.
static bool *find_fused_products(const Chooser *c, const Function *function) {
  bool *fused = NEW(c->arena, bool, function->nodes.count);
  EACH (it, function->nodes) {
    const Node *node = *it;
    bool is_product =
        node->op == OP_MULTIPLY || (node->op == OP_RESHAPE && fused[node_operand(node, 0)->id]);
    fused[node->id] = is_product && c->users[node->id] == 1 &&
                      c->homes[node->id].kind == HOME_INLINE &&
                      (node->shape.dtype == DTYPE_F32 || node->shape.dtype == DTYPE_F64);
  }
  return fused;
}

static void mark_overwritten(Chooser *c, const Node *node) {
  for (int i = 0; i < statement_targets(statement_kind(c, node), node); i++)
    if (!is_read_only(c, node_operand(node, i)))
      c->overwritten[c->homes[node_operand(node, i)->id].base->id] = true;
}

Fusion fusion_choose(Arena *arena, const Function *function, const bool *writable,
                     const CompileOptions *options) {
  int count = function->nodes.count;
  Chooser c = {arena,
               writable,
               options,
               NEW(arena, Home, count),
               function_users(arena, function),
               NEW(arena, bool, count),
               NEW(arena, Price, count),
               NEW(arena, Use, count),
               NEW(arena, Need, count)};
  EACH (result, function->results) need(&c, *result, NEED_DENSE);
  views_find(arena, function, c.users, pass_is_on(options, PASS_LAYOUT), c.homes);
  EACH (node, function->nodes) mark_overwritten(&c, *node);
  EACH (node, function->nodes) c.prices[(*node)->id] = price_of(&c, *node);
  for (int id = count - 1; id >= 0; id--) settle(&c, function->nodes.at[id]);
  find_owners(function, c.homes);
  return (Fusion){c.homes, find_fused_products(&c, function)};
}
