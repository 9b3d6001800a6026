#include "kernel/index.h"

#include <string.h>

struct Atom {
  int age;
  int axis; // Or -1.
  AxisSet axes;
  int64_t low, high;
  KValue value, lane;
  bool varies; // Across lanes.
  const Index *dividend;
  int64_t divisor;
};

enum {
  MOST_COMPARED_PIECES = 4, // That an axis is split into for the sake of a comparison.
  MOST_SHORT_ROW = 12,      // Such as the components of a field, which would not fill the lanes.
};

// Bounds saturate, so that they stay true however loose they get.
static int64_t bound(int64_t base, int64_t scale, int64_t value) {
  const int64_t limit = INT64_C(1) << 62;
  __int128 exact = base + (__int128)scale * value;
  return exact > limit ? limit : exact < -limit ? -limit : (int64_t)exact;
}

static int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// `terms` has room for one more, to make the key.
static Index *intern(Indexer *x, int64_t constant, Term *terms, int count) {
  terms[count] = (Term){NULL, constant};
  void **slot = table_slot(x->arena, &x->indexes, terms, (size_t)(count + 1) * sizeof *terms);
  if (*slot) return *slot;
  Index *index = NEW(x->arena, Index, 1);
  Term *kept = arena_copy(x->arena, terms, (size_t)count * sizeof *terms);
  *index = (Index){constant, {kept, count, 0}, constant, constant, 0};
  EACH (term, index->terms) {
    const Atom *atom = term->atom;
    index->low = bound(index->low, term->scale, term->scale > 0 ? atom->low : atom->high);
    index->high = bound(index->high, term->scale, term->scale > 0 ? atom->high : atom->low);
    index->axes |= atom->axes;
  }
  return *slot = index;
}

static const Index *tighten(Index *index, int64_t low, int64_t high) {
  index->low = max64(index->low, low);
  index->high = min64(index->high, high);
  return index;
}

const Index *index_constant(Indexer *x, int64_t value) { return intern(x, value, (Term[1]){0}, 0); }

static const Index *index_of_atom(Indexer *x, Atom atom) {
  if (atom.low == atom.high) return index_constant(x, atom.low);
  const int64_t key[] = {atom.axis, atom.value, atom.high, (intptr_t)atom.dividend, atom.divisor};
  const Index *known = table_get(&x->atoms, key, sizeof key);
  if (known) return known;
  atom.age = x->atom_count++;
  Index *index = intern(x, 0, (Term[2]){{arena_copy(x->arena, &atom, sizeof atom), 1}}, 1);
  return *table_slot(x->arena, &x->atoms, key, sizeof key) = index;
}

const Index *index_axis(Indexer *x, int axis, int64_t extent, KValue value, KValue lane) {
  return index_of_atom(x, (Atom){.axis = axis,
                                 .axes = (AxisSet)1 << axis,
                                 .high = extent - 1,
                                 .value = value,
                                 .lane = lane,
                                 .varies = lane != 0});
}

const Index *index_computed(Indexer *x, KValue value, int64_t high, AxisSet axes) {
  int64_t constant;
  if (k_is_constant(x->e, value, &constant)) return index_constant(x, constant);
  bool varies = k_lanes(x->e, value) > 1;
  return index_of_atom(
      x, (Atom){.axis = -1, .axes = axes, .high = high, .value = value, .varies = varies});
}

static Index *sum(Indexer *x, const Index *a, int64_t scale, const Index *b) {
  Term terms[a->terms.count + b->terms.count + 1];
  int count = 0;
  for (int i = 0, j = 0; i < a->terms.count || j < b->terms.count;) {
    int order = j == b->terms.count   ? -1
                : i == a->terms.count ? 1
                                      : a->terms.at[i].atom->age - b->terms.at[j].atom->age;
    Term term = order <= 0 ? a->terms.at[i++] : (Term){b->terms.at[j].atom, 0};
    if (order >= 0) term.scale += scale * b->terms.at[j++].scale;
    if (term.scale) terms[count++] = term;
  }
  return intern(x, a->constant + scale * b->constant, terms, count);
}

const Index *index_sum(Indexer *x, const Index *a, int64_t scale, const Index *b) {
  if (!scale || (index_is_constant(b) && !b->constant)) return a;
  return tighten(sum(x, a, scale, b), bound(a->low, scale, scale > 0 ? b->low : b->high),
                 bound(a->high, scale, scale > 0 ? b->high : b->low));
}

const Index *index_affine(Indexer *x, const Index *a, int64_t scale, int64_t offset) {
  return scale == 1 && !offset ? a : index_sum(x, index_constant(x, offset), scale, a);
}

static bool varies(const Index *a) {
  EACH (term, a->terms)
    if (term->atom->varies) return true;
  return false;
}

// The terms of `a` whose scales are multiples of `factor`, divided by it.
static const Index *multiples(Indexer *x, const Index *a, int64_t factor) {
  Term terms[a->terms.count + 1];
  int count = 0;
  EACH (term, a->terms)
    if (term->scale % factor == 0) terms[count++] = (Term){term->atom, term->scale / factor};
  return intern(x, 0, terms, count);
}

// For an `a` that is not negative, and has no term that `divisor` divides.
static const Index *irreducible_quotient(Indexer *x, const Index *a, int64_t divisor) {
  if (a->high < divisor) return index_constant(x, 0);
  // (f * p + q) / (f * d) = p / d when 0 <= q < f.
  EACH (term, a->terms) {
    int64_t factor = term->scale;
    if (factor < 2 || divisor % factor) continue;
    const Index *coarse = multiples(x, a, factor);
    const Index *fine = index_sum(x, a, -factor, coarse);
    int64_t carry = floor_div(fine->low, factor);
    if (carry == floor_div(fine->high, factor))
      return index_quotient(x, index_affine(x, coarse, 1, carry), divisor / factor);
  }
  // (p / c + q) / d = (p + c * q) / (c * d)
  const Atom *inner = a->terms.at[0].atom;
  if (a->terms.count == 1 && a->terms.at[0].scale == 1 && inner->dividend)
    return index_quotient(x, index_affine(x, inner->dividend, 1, inner->divisor * a->constant),
                          inner->divisor * divisor);
  return index_of_atom(x, (Atom){.axis = -1,
                                 .axes = a->axes,
                                 .high = a->high / divisor,
                                 .varies = varies(a),
                                 .dividend = a,
                                 .divisor = divisor});
}

const Index *index_quotient(Indexer *x, const Index *a, int64_t divisor) {
  if (divisor == 1) return a;
  int64_t low = floor_div(a->low, divisor), high = floor_div(a->high, divisor);
  if (low == high) return index_constant(x, low);
  const Index *whole = multiples(x, a, divisor);
  whole = index_affine(x, whole, 1, floor_div(index_sum(x, a, -divisor, whole)->low, divisor));
  const Index *rest = index_sum(x, a, -divisor, whole);
  return tighten(sum(x, whole, 1, irreducible_quotient(x, rest, divisor)), low, high);
}

const Index *index_remainder(Indexer *x, const Index *a, int64_t divisor) {
  return tighten(sum(x, a, -divisor, index_quotient(x, a, divisor)), 0, divisor - 1);
}

const Index *index_flatten(Indexer *x, Position position, Ints strides, int64_t offset) {
  const Index *flat = index_constant(x, offset);
  for (int i = 0; i < strides.count; i++) flat = index_sum(x, flat, strides.at[i], position[i]);
  return flat;
}

const Index **index_unflatten(Indexer *x, const Index *flat, Ints dims) {
  const Index **position = NEW(x->arena, const Index *, dims.count);
  for (int i = dims.count - 1; i > 0; i--) {
    position[i] = index_remainder(x, flat, dims.at[i]);
    flat = index_quotient(x, flat, dims.at[i]);
  }
  if (dims.count) position[0] = flat;
  return position;
}

bool index_stride(const Index *a, int axis, int64_t *out_stride) {
  *out_stride = 0;
  EACH (term, a->terms) {
    if (term->atom->axis == axis)
      *out_stride = term->scale;
    else if (term->atom->axes >> axis & 1)
      return false;
  }
  return true;
}

// Notes the splits that would put a boundary between loops wherever `a` crosses a multiple of
// `period`.
static void suggest_splits(Indexer *x, const Index *a, int64_t period, int64_t most_pieces) {
  EACH (term, a->terms) {
    int64_t scale = max64(term->scale, -term->scale), extent = term->atom->high + 1;
    if (term->atom->axis < 0 || period % scale) continue;
    int64_t inner = period / scale;
    if (inner > 1 && inner < extent && extent % inner == 0 && extent / inner <= most_pieces)
      PUSH(x->arena, &x->splits, (Split){term->atom->axis, inner});
  }
}

static KValue as_type(Indexer *x, KValue value, KType type) {
  return k_type(x->e, value) == type ? value : k_cast(x->e, K_CONVERT, type, value);
}

static KValue add_scaled(Indexer *x, KValue total, KValue value, int64_t scale) {
  KType type = k_type(x->e, total);
  KValue scaled = k_binary(x->e, K_MUL, as_type(x, value, type), k_bits(x->e, type, scale));
  return k_binary(x->e, K_ADD, total, scaled);
}

// For the axis of a LANES loop, the first lane's value.
static KValue emit_atom(Indexer *x, const Atom *atom) {
  if (!atom->dividend) return atom->value;
  suggest_splits(x, atom->dividend, atom->divisor, INT64_MAX);
  KValue dividend = index_emit(x, atom->dividend);
  return k_binary(x->e, K_UDIV, dividend, k_bits(x->e, k_type(x->e, dividend), atom->divisor));
}

// The part of `a` that all lanes share. The constant comes last, where it can join an addressing
// mode and leave the rest in common with neighbouring elements.
static KValue emit_shared_part(Indexer *x, const Index *a) {
  KValue total = k_bits(x->e, K_I64, 0);
  EACH (term, a->terms)
    if (!term->atom->varies || term->atom->lane)
      total = add_scaled(x, total, emit_atom(x, term->atom), term->scale);
  return k_binary(x->e, K_ADD, total, k_bits(x->e, K_I64, a->constant));
}

static KType lane_type(const Index *a) {
  return a->low > INT32_MIN / 2 && a->high < INT32_MAX / 2 ? K_I32 : K_I64;
}

KValue index_emit(Indexer *x, const Index *a) {
  KValue total = emit_shared_part(x, a);
  if (!varies(a)) return total;
  total = as_type(x, total, lane_type(a));
  EACH (term, a->terms) {
    const Atom *atom = term->atom;
    if (atom->varies)
      total = add_scaled(x, total, atom->lane ? atom->lane : emit_atom(x, atom), term->scale);
  }
  return total;
}

static void note_comparison(Indexer *x, const Index *a, int64_t limit) {
  suggest_splits(x, a, limit - a->low, MOST_COMPARED_PIECES);
  const Term *term = a->terms.at;
  if (a->terms.count != 1 || term->atom->axis < 0) return;
  int64_t at = term->scale > 0 ? ceil_div(limit - a->constant, term->scale)
                               : (a->constant - limit) / -term->scale + 1;
  PUSH(x->arena, &x->edges, (IndexEdge){term->atom->axis, at});
}

// The quotient by which `a` counts short rows, or NULL.
static const Atom *short_row_number(const Index *a) {
  EACH (term, a->terms)
    if (term->scale == 1 && term->atom->dividend && term->atom->divisor <= MOST_SHORT_ROW)
      return term->atom;
  return NULL;
}

bool index_counts_short_rows(const Index *a) { return short_row_number(a); }

KValue index_emit_within(Indexer *x, const Index *a, int64_t low, int64_t end) {
  Emitter *e = x->e;
  if (a->high < low || a->low >= end) return k_bits(e, K_BOOL, false);
  const Atom *row =
      index_is_below(index_affine(x, a, 1, -low), end - low) ? NULL : short_row_number(a);
  if (row) {
    // Comparing elements instead needs no division, so lanes can run across the ends of rows.
    int64_t length = row->divisor;
    const Index *within_row = index_remainder(x, row->dividend, length);
    return index_emit_within(x, index_sum(x, within_row, length, a), max64(low, a->low) * length,
                             min64(end, a->high + 1) * length);
  }
  KValue within = k_bits(e, K_BOOL, true);
  if (a->low < low) {
    note_comparison(x, a, low);
    KValue value = index_emit(x, a);
    within = k_binary(e, K_LT, k_bits(e, k_type(e, value), low - 1), value);
  }
  if (a->high >= end) {
    note_comparison(x, a, end);
    KValue value = index_emit(x, a);
    within = k_binary(e, K_AND, within, k_binary(e, K_LT, value, k_bits(e, k_type(e, value), end)));
  }
  return within;
}

KAddress index_emit_address(Indexer *x, const Index *a, int buffer, KValue mask) {
  KAddress address = {.buffer = buffer, .offset = emit_shared_part(x, a), .mask = mask};
  Term scattered[a->terms.count + 1];
  int count = 0;
  EACH (term, a->terms) {
    if (term->atom->lane)
      address.lane_stride = term->scale;
    else if (term->atom->varies)
      scattered[count++] = *term;
  }
  if (count) address.lane_offsets = index_emit(x, intern(x, 0, scattered, count));
  return address;
}
