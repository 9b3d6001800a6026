#include "kernel/lower_value.h"

#include <assert.h>
#include <string.h>

struct Region {
  int number;
  const Element *arguments;
};

Lowering *lowering_new(Arena *arena, const Nest *nest, const Table *inputs) {
  Lowering *l = NEW(arena, Lowering, 1);
  Emitter *e = emitter_new(arena);
  *l = (Lowering){arena, e, nest, inputs, {arena, e}};
  return l;
}

const Place *lowering_input(const Lowering *l, const Node *node) {
  return table_get_by_address(l->inputs, node);
}

Guard guard_narrow(Lowering *l, Guard guard, KValue condition, AxisSet axes) {
  int64_t holds;
  if (k_is_constant(l->e, condition, &holds) && holds) return guard;
  KValue mask = guard.mask ? k_binary(l->e, K_AND, guard.mask, condition) : condition;
  return (Guard){mask, guard.axes | axes};
}

// Fills in one address, or two for the parts of a complex number, and returns how many.
static int addresses_of(Lowering *l, Dtype dtype, Place place, Position at, Guard guard,
                        bool is_store, KAddress addresses[2]) {
  Indexer *x = &l->indexer;
  const Index *element = index_flatten(x, at, place.strides, place.offset);
  PUSH(l->arena, &l->accesses,
       (Access){place.buffer, element, dtype_bytes(dtype), is_store, guard.axes});
  int parts = dtype_is_complex(dtype) ? 2 : 1;
  for (int part = 0; part < parts; part++)
    addresses[part] =
        index_emit_address(x, index_affine(x, element, parts, part), place.buffer, guard.mask);
  return parts;
}

Element lower_load(Lowering *l, Dtype dtype, Place place, Position at, Guard guard, bool ordered) {
  KAddress addresses[2];
  KValue parts[2] = {0};
  int count = addresses_of(l, dtype, place, at, guard, false, addresses);
  for (int i = 0; i < count; i++) {
    KValue stored =
        (ordered ? k_load_ordered : k_load)(l->e, element_memory_type(dtype), addresses[i]);
    parts[i] = element_decode(l->e, dtype, stored);
  }
  return (Element){parts[0], parts[1]};
}

void lower_store(Lowering *l, Dtype dtype, Place place, Position at, Guard guard, Element value) {
  KAddress addresses[2];
  int count = addresses_of(l, dtype, place, at, guard, true, addresses);
  for (int i = 0; i < count; i++)
    k_store(l->e, addresses[i], element_encode(l->e, dtype, i ? value.imag : value.real));
}

const Index *lower_start(Lowering *l, const Node *node, Position at, Guard guard, int64_t high,
                         Guard *within) {
  Emitter *e = l->e;
  AxisSet axes = guard.axes;
  for (int i = 0; i < node_rank(node); i++) axes |= at[i]->axes;
  bool is_signed = dtype_kind(node->shape.dtype) == KIND_SIGNED;
  KType type = dtype_bits(node->shape.dtype) > 32 || high > INT32_MAX ? K_I64 : K_I32;
  KValue start = lower_element(l, node, at, guard).real;
  if (k_type(e, start) != type) start = k_cast(e, is_signed ? K_CONVERT : K_UCONVERT, type, start);
  KValue limit = k_bits(e, type, high);
  if (within) *within = guard_narrow(l, *within, k_binary(e, K_ULE, start, limit), axes);
  if (is_signed && !within) start = k_binary(e, K_MAX, start, k_bits(e, type, 0));
  return index_computed(&l->indexer, k_binary(e, K_UMIN, start, limit), high, axes);
}

void lower_region(Lowering *l, const Function *function, const Element *arguments,
                  Element *results) {
  Region *outer = l->region;
  size_t size = (size_t)function->parameters.count * sizeof *arguments;
  l->region = &(Region){++l->region_count, arena_copy(l->arena, arguments, size)};
  // In program order, so that a long function does not become a deep recursion.
  EACH (node, function->nodes)
    if (!node_rank(*node) && (*node)->results.count == 1) lower_element(l, *node, NULL, (Guard){0});
  for (int i = 0; i < function->results.count; i++)
    results[i] = lower_element(l, function->results.at[i], NULL, (Guard){0});
  l->region = outer;
}

static bool is_fused_product(const Lowering *l, const Node *node) {
  return !l->region && l->nest->fused_products && l->nest->fused_products[node->id];
}

// addend + product, or addend - product, rounded once.
static Element add_product(Lowering *l, KValue addend, bool subtract, const Node *product,
                           Position at, Guard guard) {
  for (; product->op == OP_RESHAPE; product = node_operand(product, 0))
    at = lower_source_position(l, product, at, guard);
  KValue a = lower_element(l, node_operand(product, 0), at, guard).real;
  KValue b = lower_element(l, node_operand(product, 1), at, guard).real;
  return (Element){k_fma(l->e, subtract ? k_unary(l->e, K_NEG, a) : a, b, addend)};
}

static Element lower_elementwise(Lowering *l, const Node *node, Position at, Guard guard) {
  bool subtract = node->op == OP_SUBTRACT;
  if (node->op == OP_ADD || subtract) {
    const Node *left = node_operand(node, 0), *right = node_operand(node, 1);
    if (is_fused_product(l, right))
      return add_product(l, lower_element(l, left, at, guard).real, subtract, right, at, guard);
    if (is_fused_product(l, left)) {
      KValue addend = lower_element(l, right, at, guard).real;
      return add_product(l, subtract ? k_unary(l->e, K_NEG, addend) : addend, false, left, at,
                         guard);
    }
  }
  Element operands[3];
  for (int i = 0; i < node->operands.count; i++)
    operands[i] = lower_element(l, node_operand(node, i), at, guard);
  return element_apply(l->e, node, operands);
}

static Element lower_map(Lowering *l, const Node *node, Position at, Guard guard) {
  Element *elements = NEW(l->arena, Element, node->operands.count + 1);
  for (int i = 0; i < node->operands.count; i++)
    elements[i] = lower_element(l, node_operand(node, i), at, guard);
  lower_region(l, node->regions.at[0], elements, elements);
  return elements[0];
}

void lower_accumulate(Lowering *l, const Node *node, Position at, Guard guard,
                      Element *accumulators) {
  const Node *first = node_operand(node, 0);
  if (is_fused_product(l, first) && function_monoid(node->regions.at[0]) == OP_ADD) {
    accumulators[0] = add_product(l, accumulators[0].real, false, first, at, guard);
    return;
  }
  int count = node->results.count;
  Element *arguments = NEW(l->arena, Element, 2 * count);
  for (int i = 0; i < count; i++) {
    arguments[i] = accumulators[i];
    arguments[count + i] = lower_element(l, node_operand(node, i), at, guard);
  }
  lower_region(l, node->regions.at[0], arguments, accumulators);
}

static Element lower_unrolled_reduce(Lowering *l, const Node *node, int result, Position at,
                                     Guard guard) {
  Indexer *x = &l->indexer;
  int count = node->results.count;
  Element *accumulators = NEW(l->arena, Element, count);
  for (int i = 0; i < count; i++)
    accumulators[i] = lower_element(l, node_operand(node, count + i), NULL, guard);
  Ints dims = node_operand(node, 0)->shape.dims;
  Ints kept = ints_complement(l->arena, node_ints(node, ATTR_AXES), dims.count);
  Ints reduced = ints_complement(l->arena, kept, dims.count);
  Ints extents = ints_pick(l->arena, dims, reduced);
  const Index **from = NEW(l->arena, const Index *, dims.count);
  for (int i = 0; i < kept.count; i++) from[kept.at[i]] = at[i];
  for (int64_t step = 0; step < ints_product(extents); step++) {
    Position inner = index_unflatten(x, index_constant(x, step), extents);
    for (int i = 0; i < reduced.count; i++) from[reduced.at[i]] = inner[i];
    lower_accumulate(l, node, from, guard, accumulators);
  }
  return accumulators[result];
}

static Element lower_iota(Lowering *l, const Node *node, Position at) {
  const Index *index = at[node_int(node, ATTR_AXIS)];
  KValue value = index_emit(&l->indexer, index);
  Dtype dtype = k_type(l->e, value) == K_I32 ? DTYPE_S32 : DTYPE_S64;
  if (dtype == DTYPE_S32 && dtype_is_integer(node->shape.dtype))
    dtype = DTYPE_U32; // It is not negative.
  return element_convert(l->e, dtype, node->shape.dtype, (Element){value});
}

// Chooses among all the elements of a small node, each computed only once.
static Element choose_element(Lowering *l, const Node *node, const Index *flat) {
  Indexer *x = &l->indexer;
  Element chosen = {0};
  for (int64_t i = 0; i < node_elements(node); i++) {
    Position at = index_unflatten(x, index_constant(x, i), node->shape.dims);
    Element element = lower_element(l, node, at, (Guard){0});
    chosen =
        i ? element_select(l->e, index_emit_within(x, flat, i, i + 1), element, chosen) : element;
  }
  return chosen;
}

static const Index *flat_index(Lowering *l, const Node *node, Position at) {
  return index_flatten(&l->indexer, at, ints_strides(l->arena, node->shape.dims), 0);
}

static Element compute(Lowering *l, const Node *node, Position at, Guard guard) {
  Dtype dtype = node->shape.dtype;
  const Place *place = lowering_input(l, node);
  bool is_tiny = l->nest->unrolled && node_elements(node) <= TINY_ELEMENTS;
  if (node->op == OP_CONSTANT || (is_tiny && !place)) {
    const Index *flat = flat_index(l, node, at);
    if (node->op == OP_CONSTANT && index_is_constant(flat) && !guard.mask)
      return element_constant(
          l->e, dtype, node_bytes(node, ATTR_LITERAL).at + flat->constant * dtype_bytes(dtype));
    if (!place && (node->op == OP_CONSTANT || !index_is_constant(flat)))
      return choose_element(l, node, flat);
  }
  if (place) return lower_load(l, dtype, *place, at, guard, false);
  if (op_has(node->op, TRAIT_ELEMENTWISE)) return lower_elementwise(l, node, at, guard);
  if (op_has(node->op, TRAIT_MOVES)) return lower_movement(l, node, at, guard);
  switch (node->op) {
  case OP_IOTA: return lower_iota(l, node, at);
  case OP_MAP: return lower_map(l, node, at, guard);
  case OP_REDUCE: return lower_unrolled_reduce(l, node, 0, at, guard);
  case OP_RESULT:
    return lower_unrolled_reduce(l, node_operand(node, 0), node_index(node), at, guard);
  default:
    assert(node->op == OP_PARAMETER && l->region);
    return l->region->arguments[node_index(node)];
  }
}

Element lower_element(Lowering *l, const Node *node, Position at, Guard guard) {
  int rank = node_rank(node);
  struct {
    const Node *node;
    int region;
    KValue mask;
    const Index *at[];
  } *key = arena_alloc(l->arena, 1, sizeof *key + (size_t)rank * sizeof(Index *));
  bool inside = true;
  for (int i = 0; i < rank; i++) {
    int64_t extent = node->shape.dims.at[i];
    assert(at);
    key->at[i] = extent == 1 ? index_constant(&l->indexer, 0) : at[i];
    inside &= index_is_below(key->at[i], extent);
  }
  if (inside) guard = (Guard){0};
  key->node = node;
  key->region = l->region ? l->region->number : 0;
  key->mask = guard.mask;
  size_t size = sizeof *key + (size_t)rank * sizeof(Index *);
  const Element *known = table_get(&l->known, key, size);
  if (known && k_is_visible(l->e, known->real) && (!known->imag || k_is_visible(l->e, known->imag)))
    return *known;
  Element element = compute(l, node, key->at, guard);
  void *kept = arena_copy(l->arena, &element, sizeof element);
  *table_slot(l->arena, &l->known, key, size) = kept;
  return element;
}
