#include "generator.h"

Value make_reshape(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  Ints dims = {0};
  if (one_in(2) && node_elements(x.node)) {
    int64_t rest = node_elements(x.node);
    for (int64_t more = below(4); more > 0; more--) {
      int64_t size = max64(any_extent(m, m->style->most_elements / rest), 1);
      while (rest % size) size--;
      PUSH(arena, &dims, size);
      rest /= size;
    }
    PUSH(arena, &dims, rest);
    return moved(build_reshape(&m->b, x.node, dims), x);
  }
  EACH (dim, dims_of(x)) {
    if (one_in(4)) PUSH(arena, &dims, 1);
    if (dims.count && (*dim == 1 || one_in(3)))
      dims.at[dims.count - 1] *= *dim;
    else
      PUSH(arena, &dims, *dim);
  }
  return moved(build_reshape(&m->b, x.node, dims), x);
}

Value make_broadcast(Maker *m, Value x) {
  int rank = node_rank(x.node) + (int)below(2);
  Ints axes = shuffled(m->b.arena, rank), dims = ints_filled(m->b.arena, rank, 1);
  axes.count = node_rank(x.node);
  for (int i = 0; i < axes.count; i++) dims.at[axes.at[i]] = dims_of(x).at[i];
  EACH (dim, dims)
    if (*dim == 1) *dim = any_extent(m, ints_product(dims));
  return moved(build_broadcast(&m->b, x.node, dims, axes), x);
}

Value make_transpose(Maker *m, Value x) {
  return moved(build_transpose(&m->b, x.node, shuffled(m->b.arena, node_rank(x.node))), x);
}

Value make_reverse(Maker *m, Value x) {
  return moved(build_reverse(&m->b, x.node, some_axes(m->b.arena, node_rank(x.node))), x);
}

// The dimensions of a part of `x`: often whole, or 1.
static Ints any_part(const Maker *m, Value x) {
  Ints sizes = ints_copy(m->b.arena, dims_of(x));
  EACH (size, sizes)
    if (*size && one_in(2)) *size = one_in(3) ? 1 : between(!m->style->has_empty_arrays, *size);
  return sizes;
}

Value make_slice(Maker *m, Value x) {
  Ints limits = any_part(m, x), starts = ints_copy(m->b.arena, limits);
  for (int i = 0; i < limits.count; i++) {
    starts.at[i] = below(dims_of(x).at[i] - limits.at[i] + 1);
    limits.at[i] += starts.at[i];
  }
  Ints strides = ints_between(m->b.arena, limits.count, 1, 1 + below(3));
  return moved(build_slice(&m->b, x.node, starts, limits, strides), x);
}

Value make_pad(Maker *m, Value x) {
  int rank = node_rank(x.node);
  Ints low = ints_between(m->b.arena, rank, 0, 3), high = ints_between(m->b.arena, rank, 0, 2);
  Ints interior = ints_between(m->b.arena, rank, 0, one_in(3) ? 2 : 0);
  for (int i = 0; i < rank; i++) {
    if (dims_of(x).at[i] > 2 && one_in(4)) (one_in(2) ? low : high).at[i] = -between(1, 2);
    if (!one_in(2)) low.at[i] = high.at[i] = interior.at[i] = 0;
  }
  Value padding = value_of(m, (Shape){dtype_in(x)});
  return taken_from(build_pad(&m->b, x.node, padding.node, low, high, interior), x, padding);
}

Value make_concatenate(Maker *m, Value x) {
  if (!node_rank(x.node)) return x;
  int64_t axis = below(node_rank(x.node)), count = one_in(6) ? between(4, 12) : between(2, 3);
  int64_t place = below(count);
  Nodes pieces = {0};
  Value all = x;
  for (int i = 0; i < count; i++) {
    Ints dims = ints_copy(m->b.arena, dims_of(x));
    if (!one_in(3)) dims.at[axis] = min64(between(0, 4), dims.at[axis] + 1);
    Value piece = i == place ? x : value_of(m, (Shape){dtype_in(x), dims});
    PUSH(m->b.arena, &pieces, piece.node);
    all = taken_from(x.node, all, piece);
  }
  return moved(build_concatenate(&m->b, pieces, axis), all);
}

static Dtype any_index_dtype(void) {
  return one_in(5) ? ONE_OF(Dtype, DTYPE_S64, DTYPE_U32, DTYPE_S8, DTYPE_U8, DTYPE_U64) : DTYPE_S32;
}

// Mostly within `size`, but also a little or far outside it.
static Node *any_indices(Maker *m, Shape shape, int64_t size) {
  Node *indices = value_of(m, shape).node;
  if (one_in(2) || dtype_bits(shape.dtype) < 32) return indices;
  indices = apply_number(m, OP_AND, apply_number(m, OP_MULTIPLY, indices, 37), 0xffff);
  return apply_number(m, OP_REMAINDER, indices, (double)size + 1);
}

static Nodes with_starts(Maker *m, Nodes operands) {
  Shape index = {any_index_dtype()};
  EACH (dim, operands.at[0]->shape.dims)
    PUSH(m->b.arena, &operands,
         one_in(3)   ? any_indices(m, index, *dim)
         : one_in(2) ? value_of(m, index).node
                     : build_full_int(&m->b, index, below(2)));
  return operands;
}

Value make_dynamic_slice(Maker *m, Value x) {
  Attrs attrs = ATTRS({ATTR_SIZES, .ints = any_part(m, x)});
  return moved(build(&m->b, (Draft){OP_DYNAMIC_SLICE, with_starts(m, NODES(x.node)), attrs}), x);
}

// An update that is read from the same array is the hard case for doing it in place.
Value make_update(Maker *m, Value x) {
  Value update = one_in(2) ? ONE_OF(Make *, make_dynamic_slice, make_slice)(m, x)
                           : value_of(m, (Shape){dtype_in(x), any_part(m, x)});
  if (one_in(3) && dtype_in(x) != DTYPE_PRED) update = make_arithmetic(m, update);
  Nodes operands = with_starts(m, NODES(x.node, update.node));
  return taken_from(build(&m->b, (Draft){OP_UPDATE_SLICE, operands}), x, update);
}

// What a gather and a scatter have in common.
typedef struct {
  Attrs attrs;
  Node *indices;
  Ints sizes;       // Of a slice.
  Ints sliced_dims; // Of a gather's result, or a scatter's updates.
  int64_t slice_count;
} Indexing;

static Ints inserted(Arena *arena, Ints ints, int place, int64_t value) {
  Ints front = ints_join(arena, (Ints){ints.at, place, 0}, INTS(value));
  return place < ints.count
             ? ints_join(arena, front, (Ints){ints.at + place, ints.count - place, 0})
             : front;
}

static Indexing any_indexing(Maker *m, Value x) {
  Arena *arena = m->b.arena;
  Indexing s = {.sizes = any_part(m, x)};
  Ints batch = {0}, collapsed = {0}, map = {0}, window = {0};
  for (int axis = 0; axis < s.sizes.count; axis++) {
    Ints *role = one_in(5) ? &batch : one_in(2) ? &collapsed : &window;
    PUSH(arena, role, role == &window ? s.sizes.at[axis] : axis);
    if (role != &window) s.sizes.at[axis] = 1;
    if (role != &batch && !one_in(role == &window ? 2 : 8))
      map = inserted(arena, map, (int)below(map.count + 1), axis);
  }
  Ints outer = ints_pick(arena, dims_of(x), batch);
  for (int64_t more = below(3); more > 0; more--)
    PUSH(arena, &outer, any_extent(m, ints_product(outer) * ints_product(window)));
  s.slice_count = ints_product(outer);
  Ints order = shuffled(arena, outer.count), indices_batch = ints_inverse(arena, order);
  outer = ints_pick(arena, outer, order);
  int vector_axis = outer.count - (int)below(outer.count + 1);
  indices_batch.count = batch.count;
  EACH (axis, indices_batch) *axis += *axis >= vector_axis;
  bool is_implied = map.count == 1 && vector_axis == outer.count && one_in(2);
  Ints index_dims = is_implied ? outer : inserted(arena, outer, vector_axis, map.count);
  s.indices = any_indices(m, (Shape){any_index_dtype(), index_dims},
                          map.count ? dims_of(x).at[map.at[0]] : 1);
  int rank = outer.count + window.count;
  Ints outer_axes = shuffled(arena, rank);
  outer_axes.count = outer.count;
  Ints window_axes = ints_complement(arena, outer_axes, rank);
  s.sliced_dims = outer;
  for (int i = 0; i < window.count; i++)
    s.sliced_dims = inserted(arena, s.sliced_dims, (int)window_axes.at[i], window.at[i]);
  Attrs attrs = ATTRS({ATTR_WINDOW_AXES, .ints = window_axes}, {ATTR_INDEX_MAP, .ints = map},
                      {ATTR_COLLAPSED_AXES, .ints = collapsed}, {ATTR_OPERAND_BATCH, .ints = batch},
                      {ATTR_INDICES_BATCH, .ints = indices_batch},
                      {ATTR_INDEX_VECTOR_AXIS, .integer = vector_axis});
  EACH (attr, attrs) PUSH(arena, &s.attrs, *attr);
  return s;
}

Value make_gather(Maker *m, Value x) {
  if (!node_elements(x.node)) return x;
  Indexing s = any_indexing(m, x);
  PUSH(m->b.arena, &s.attrs, (Attr){ATTR_SIZES, .ints = s.sizes});
  return moved(build(&m->b, (Draft){OP_GATHER, NODES(x.node, s.indices), s.attrs}), x);
}

static Function *build_replacer(const Builder *outer, Dtype dtype) {
  Builder b = builder_begin_region(outer, "replace");
  build_parameter(&b, (Shape){dtype});
  Node *update = build_parameter(&b, (Shape){dtype});
  return builder_finish(&b, NODES(update));
}

// Which of two updates to one element comes last is not defined, so only a single slice replaces.
Value make_scatter(Maker *m, Value x) {
  if (!node_elements(x.node)) return x;
  Indexing s = any_indexing(m, x);
  int64_t terms = s.slice_count + 1;
  bool replaces = s.slice_count == 1 && one_in(2);
  Op op = replaces ? OP_COUNT : any_monoid(m, &x, terms);
  Value updates = value_of(m, (Shape){dtype_in(x), s.sliced_dims});
  if (op == OP_ADD) updates = summable(m, updates, dtype_in(x), terms, 1);
  if (op == OP_MULTIPLY) updates = whole(m, updates, 1);
  Function *combiner =
      replaces ? build_replacer(&m->b, dtype_in(x)) : build_combiner(&m->b, op, dtype_in(x));
  Node *node = build(&m->b, (Draft){OP_SCATTER, NODES(x.node, s.indices, updates.node), s.attrs,
                                    FUNCTIONS(combiner)});
  return combined(node, op, taken_from(node, x, updates), terms);
}
