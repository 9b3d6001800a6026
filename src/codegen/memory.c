// Loads and stores. Each takes the cheapest form that touches nothing beyond its own elements:
//
//   small stride         whole vectors and shuffles
//   other strides        an element at a time, unrolled; or the processor's gather
//   mask of one lane     a pointer to zeros, or a branch
//   mask of many lanes   masked instructions where they are fast; else one of the above if
//                        all lanes are on, and a loop over the lanes if only some are
#include "codegen/access.h"

#include <stdlib.h>

static bool has_lane_mask(const Generator *g, const Access *a) {
  return g->code[a->mask].lanes > 1;
}

static bool is_shuffled(const Access *a) {
  return !a->offsets && llabs(a->stride) <= LARGEST_SHUFFLED_STRIDE;
}

static Ref alignment(const Generator *g, const Access *a) {
  return integer_constant(g, K_I32, ktype_bytes(a->type));
}

static Ref first_lanes(Generator *g, const Access *a, int count) {
  LLVMTypeRef type = lanes_type(g, K_BOOL, a->shape.piece_lanes);
  return llvm_blend(g, LLVMConstAllOnes(type), LLVMConstNull(type), count);
}

// The lanes of a piece that are live and that the lane mask, if it is to be used, lets through.
static Ref lanes_on(Generator *g, const Access *a, int piece, bool is_masked) {
  int live = live_lanes_of_piece(g, a->in, a->shape, piece);
  if (!is_masked) return first_lanes(g, a, live);
  Ref mask = operand_piece(g, a->mask, a->shape, piece);
  return mask_to_condition(g, llvm_blend(g, mask, LLVMConstNull(LLVMTypeOf(mask)), live));
}

static Ref masked_load(Generator *g, const Access *a, Ref pointer, Ref on) {
  LLVMTypeRef type = piece_type(g, a->shape);
  return llvm_intrinsic(g, (Intrinsic){"llvm.masked.load",
                                       {type, LLVMTypeOf(pointer)},
                                       {pointer, alignment(g, a), on, LLVMConstNull(type)}});
}

static void masked_store(Generator *g, const Access *a, Ref value, Ref pointer, Ref on) {
  llvm_intrinsic(g, (Intrinsic){"llvm.masked.store",
                                {LLVMTypeOf(value), LLVMTypeOf(pointer)},
                                {value, pointer, alignment(g, a), on}});
}

static Ref insert_lane(Generator *g, Ref vector, Ref scalar, int lane) {
  return LLVMBuildInsertElement(g->builder, vector, scalar, integer_constant(g, K_I32, lane), "");
}

// A piece whose first `count` lanes are neighbours in memory.
static Ref load_run(Generator *g, const Access *a, Ref pointer, int count) {
  int lanes = a->shape.piece_lanes;
  if (count >= lanes) return llvm_load(g, a->type, lanes, pointer);
  if (g->features.has_mask_registers) return masked_load(g, a, pointer, first_lanes(g, a, count));
  Ref run = llvm_load(g, a->type, count, pointer);
  if (count == 1) return insert_lane(g, LLVMConstNull(piece_type(g, a->shape)), run, 0);
  int order[KERNEL_MOST_LANES];
  for (int i = 0; i < lanes; i++) order[i] = i < count ? i : count;
  return llvm_shuffle(g, run, LLVMConstNull(LLVMTypeOf(run)), order, lanes);
}

void store_run(Generator *g, const Access *a, Ref piece, Ref pointer, int count) {
  if (count >= a->shape.piece_lanes) {
    llvm_store(g, a->type, piece, pointer);
  } else if (g->features.has_mask_registers) {
    masked_store(g, a, piece, pointer, first_lanes(g, a, count));
  } else {
    int order[KERNEL_MOST_LANES];
    for (int i = 0; i < count; i++) order[i] = i;
    llvm_store(g, a->type, llvm_shuffle(g, piece, NULL, order, count), pointer);
  }
}

// The elements that one piece of an access with a small stride reaches over.
typedef struct {
  Ref lowest;
  int live;     // Lanes.
  int gap;      // Elements from one lane to the next higher in memory.
  int length;   // Elements.
  bool reverse; // Lane 0 is the highest.
} Span;

static Span span_of(Generator *g, const Access *a, int piece) {
  Span span = {.live = live_lanes_of_piece(g, a->in, a->shape, piece), .reverse = a->stride < 0};
  span.gap = (int)llabs(a->stride);
  span.length = (span.live - 1) * span.gap + 1;
  span.lowest =
      lane_pointer(g, a, piece * a->shape.piece_lanes + (span.reverse ? span.live - 1 : 0));
  return span;
}

// Lanes in the order of memory: `vector`'s at the elements from `start` on, and zeros between.
static Ref spread_over_span(Generator *g, Span span, Ref vector, int start) {
  int lanes = ref_lanes(vector);
  int order[KERNEL_MOST_LANES];
  for (int i = 0; i < lanes; i++) {
    int rank = (start + i) / span.gap;
    bool is_lane = (start + i) % span.gap == 0 && rank < span.live;
    order[i] = !is_lane ? lanes : span.reverse ? span.live - 1 - rank : rank;
  }
  return llvm_shuffle(g, vector, LLVMConstNull(LLVMTypeOf(vector)), order, lanes);
}

// Which of a vector's worth of elements, from `start` on, belong to lanes that are on.
static Ref elements_on(Generator *g, const Access *a, int piece, Span span, int start) {
  Ref mask = operand_piece(g, a->mask, a->shape, piece);
  return mask_to_condition(g, spread_over_span(g, span, mask, start));
}

static Ref load_span(Generator *g, const Access *a, int piece, bool is_masked) {
  Span span = span_of(g, a, piece);
  int lanes = a->shape.piece_lanes;
  if (a->stride == 1)
    return is_masked ? masked_load(g, a, span.lowest, lanes_on(g, a, piece, true))
                     : load_run(g, a, span.lowest, span.live);
  // The last vector moves back to end where the span does.
  int count = (int)ceil_div(span.length, lanes);
  int last_start = (int)max64(0, span.length - lanes);
  Ref vectors[LARGEST_SHUFFLED_STRIDE];
  for (int i = 0; i < count; i++) {
    int start = (int)min64((int64_t)i * lanes, last_start);
    Ref pointer = llvm_offset_pointer(g, a->type, span.lowest, start);
    vectors[i] = is_masked ? masked_load(g, a, pointer, elements_on(g, a, piece, span, start))
                           : load_run(g, a, pointer, span.length);
  }
  int order[KERNEL_MOST_LANES];
  int last_lane = (count - 1) * lanes;
  for (int i = 0; i < lanes; i++) {
    int lane = (int)min64(i, span.live - 1);
    int element = (span.reverse ? span.live - 1 - lane : lane) * span.gap;
    order[i] = element < last_lane ? element : last_lane + element - last_start;
  }
  return llvm_shuffle(g, llvm_concatenation(g, vectors, count), NULL, order, lanes);
}

// For strides of 1 and -1.
static void store_span(Generator *g, const Access *a, int piece, Ref value, bool is_masked) {
  Span span = span_of(g, a, piece);
  if (span.reverse) value = spread_over_span(g, span, value, 0);
  if (is_masked)
    masked_store(g, a, value, span.lowest, elements_on(g, a, piece, span, 0));
  else
    store_run(g, a, value, span.lowest, span.live);
}

static Ref lane_pointers(Generator *g, const Access *a, int piece) {
  int lanes = a->shape.piece_lanes;
  Ref first = lane_pointer(g, a, (int64_t)piece * lanes);
  Ref index = a->offsets ? operand_piece(g, a->offsets, a->shape, piece) : NULL;
  if (a->stride || !index) {
    bool is_short = !index && llabs(a->stride) < INT32_MAX / lanes;
    Ref steps[KERNEL_MOST_LANES];
    for (int i = 0; i < lanes; i++)
      steps[i] = integer_constant(g, is_short ? K_I32 : K_I64, i * a->stride);
    Ref ramp = LLVMConstVector(steps, lanes);
    if (index) index = LLVMBuildIntCast2(g->builder, index, LLVMTypeOf(ramp), true, "");
    index = index ? LLVMBuildAdd(g->builder, index, ramp, "") : ramp;
  }
  return llvm_element_pointer(g, a->type, first, index);
}

static Ref gather(Generator *g, const Access *a, int piece, bool is_masked) {
  LLVMTypeRef type = piece_type(g, a->shape);
  Ref pointers = lane_pointers(g, a, piece);
  Ref on = lanes_on(g, a, piece, is_masked);
  return llvm_intrinsic(g, (Intrinsic){"llvm.masked.gather",
                                       {type, LLVMTypeOf(pointers)},
                                       {pointers, alignment(g, a), on, LLVMConstNull(type)}});
}

static void scatter(Generator *g, const Access *a, int piece, Ref value) {
  Ref pointers = lane_pointers(g, a, piece);
  llvm_intrinsic(g, (Intrinsic){"llvm.masked.scatter",
                                {LLVMTypeOf(value), LLVMTypeOf(pointers)},
                                {value, pointers, alignment(g, a), lanes_on(g, a, piece, true)}});
}

static Ref element_pointer(Generator *g, const Access *a, int lane) {
  Ref pointer = lane_pointer(g, a, lane);
  if (!a->offsets) return pointer;
  Ref offset = value_slice(g, g->slots[a->offsets].value, lane, 1);
  return llvm_element_pointer(g, a->type, pointer, offset);
}

static bool can_gather(const Generator *g, const Access *a) {
  return g->features.has_masked_loads && ktype_bytes(a->type) >= 4 && a->shape.piece_lanes >= 4;
}

static Ref load_piece(Generator *g, const Access *a, int piece, bool is_masked) {
  int lanes = a->shape.piece_lanes;
  if (lanes == 1) return llvm_load(g, a->type, 1, a->pointer);
  if (is_shuffled(a) && a->stride) return load_span(g, a, piece, is_masked);
  if (is_masked || (a->offsets && can_gather(g, a))) return gather(g, a, piece, is_masked);
  Ref result = LLVMConstNull(piece_type(g, a->shape));
  for (int i = 0; i < live_lanes_of_piece(g, a->in, a->shape, piece); i++) {
    Ref element = llvm_load(g, a->type, 1, element_pointer(g, a, piece * lanes + i));
    result = insert_lane(g, result, element, i);
  }
  return result;
}

static Value load_pieces(Generator *g, const Access *a, bool is_masked) {
  Value value = value_new(g, a->shape);
  for (int i = 0; i < a->shape.piece_count; i++) value.pieces[i] = load_piece(g, a, i, is_masked);
  return value;
}

static void store_pieces(Generator *g, const Access *a, bool is_masked) {
  int lanes = a->shape.piece_lanes;
  for (int piece = 0; piece < a->shape.piece_count; piece++) {
    Ref value = operand_piece(g, a->in->operands[3], a->shape, piece);
    if (lanes == 1)
      llvm_store(g, a->type, value, a->pointer);
    else if (!a->offsets && llabs(a->stride) == 1)
      store_span(g, a, piece, value, is_masked);
    else if (is_masked)
      scatter(g, a, piece, value);
    else
      for (int i = 0; i < live_lanes_of_piece(g, a->in, a->shape, piece); i++)
        llvm_store(g, a->type, llvm_extract(g, value, i), element_pointer(g, a, piece * lanes + i));
  }
}

static Ref zeros_pointer(Generator *g, int64_t bytes) {
  if (bytes <= g->zero_bytes) return g->zeros;
  LLVMTypeRef type = LLVMArrayType2(lanes_type(g, K_I8, 1), bytes);
  g->zeros = LLVMAddGlobal(g->module, type, "");
  LLVMSetInitializer(g->zeros, LLVMConstNull(type));
  LLVMSetGlobalConstant(g->zeros, true);
  LLVMSetLinkage(g->zeros, LLVMPrivateLinkage);
  LLVMSetAlignment(g->zeros, g->features.vector_bytes);
  g->zero_bytes = bytes;
  return g->zeros;
}

// Makes a shuffled access read zeros if its one-lane mask is false.
static void redirect_to_zeros(Generator *g, Access *a) {
  int64_t reach = (live_lanes(g, a->in) - 1) * llabs(a->stride);
  Ref zeros = zeros_pointer(g, (reach + 1) * ktype_bytes(a->type));
  if (a->stride < 0) zeros = llvm_offset_pointer(g, a->type, zeros, reach);
  a->pointer = LLVMBuildSelect(g->builder, any_lane(g, a->in, a->mask), a->pointer, zeros, "");
}

static Ref load_element(Generator *g, KType type, Ref array, Ref index) {
  return llvm_load(g, type, 1, llvm_element_pointer(g, type, array, index));
}

// Moves the lanes that the mask lets through between memory and SPILL_DATA, in a loop. The others
// use their place in SPILL_DATA as their memory, so that the loop does not branch on the mask.
static void move_lanes_singly(Generator *g, const Access *a) {
  LLVMBuilderRef b = g->builder;
  Value mask = value_new(g, shape_for(g, a->in, K_I32));
  for (int i = 0; i < mask.shape.piece_count; i++)
    mask.pieces[i] =
        LLVMBuildSExt(b, condition_piece(g, a->mask, mask.shape, i), piece_type(g, mask.shape), "");
  spill_value(g, mask, spill_pointer(g, SPILL_MASK));
  if (a->offsets) spill_value(g, g->slots[a->offsets].value, spill_pointer(g, SPILL_SECOND));

  Repeat repeat = repeat_begin(g, integer_constant(g, K_I64, 0));
  Ref lane = repeat.index;
  Ref step = LLVMBuildMul(b, lane, integer_constant(g, K_I64, a->stride), "");
  Ref memory = llvm_element_pointer(g, a->type, a->pointer, step);
  if (a->offsets) {
    Ref offset = load_element(g, g->code[a->offsets].type, g->spills[SPILL_SECOND], lane);
    memory = llvm_element_pointer(g, a->type, memory, offset);
  }
  Ref spilled = llvm_element_pointer(g, a->type, spill_pointer(g, SPILL_DATA), lane);
  Ref is_on = LLVMBuildIsNotNull(b, load_element(g, K_I32, g->spills[SPILL_MASK], lane), "");
  memory = LLVMBuildSelect(b, is_on, memory, spilled, "");
  bool is_store = a->in->op == K_STORE;
  Ref element = llvm_load(g, a->type, 1, is_store ? spilled : memory);
  llvm_store(g, a->type, element, is_store ? memory : spilled);
  repeat_end(g, &repeat, 1, integer_constant(g, K_I64, live_lanes(g, a->in)), NULL);
}

static Value zero_value(const Generator *g, Shape shape) {
  Value zero = value_new(g, shape);
  for (int i = 0; i < shape.piece_count; i++) zero.pieces[i] = LLVMConstNull(piece_type(g, shape));
  return zero;
}

static Branch begin_if_some_lanes(Generator *g, const Access *a, Ref all) {
  Ref not_all = LLVMBuildNot(g->builder, all, "");
  return branch_begin(g, LLVMBuildAnd(g->builder, not_all, any_lane(g, a->in, a->mask), ""));
}

static Value load_by_branches(Generator *g, const Access *a) {
  Value zero = zero_value(g, a->shape);
  Ref all = all_lanes(g, a->in, a->mask);
  Branch branch = branch_begin(g, all);
  Value whole = load_pieces(g, a, false);
  branch_end(g, &branch);
  whole = branch_merge(g, &branch, whole, zero);
  if (!has_lane_mask(g, a)) return whole;

  branch = begin_if_some_lanes(g, a, all);
  spill_value(g, zero, spill_pointer(g, SPILL_DATA));
  move_lanes_singly(g, a);
  Value some = reload_value(g, a->shape, spill_pointer(g, SPILL_DATA));
  branch_end(g, &branch);
  return branch_merge(g, &branch, some, whole);
}

Value generate_load(Generator *g, KValue load) {
  if (g->unrolled_trip && g->slots[load].tile) return load_from_tile(g, load);
  Access a = access_of(g, &g->code[load]);
  if (!a.mask) return load_pieces(g, &a, false);
  if (!has_lane_mask(g, &a) && is_shuffled(&a)) {
    redirect_to_zeros(g, &a);
    return load_pieces(g, &a, false);
  }
  bool is_span = is_shuffled(&a) && a.stride;
  bool can_mask = can_gather(g, &a) || (is_span && g->features.has_mask_registers);
  return has_lane_mask(g, &a) && can_mask ? load_pieces(g, &a, true) : load_by_branches(g, &a);
}

static void store_by_branches(Generator *g, const Access *a) {
  Ref all = all_lanes(g, a->in, a->mask);
  Branch branch = branch_begin(g, all);
  store_pieces(g, a, false);
  branch_end(g, &branch);
  if (!has_lane_mask(g, a)) return;

  branch = begin_if_some_lanes(g, a, all);
  spill_value(g, operand_in_shape(g, a->in->operands[3], a->shape), spill_pointer(g, SPILL_DATA));
  move_lanes_singly(g, a);
  branch_end(g, &branch);
}

void generate_store(Generator *g, KValue store) {
  if (g->unrolled_trip && g->slots[store].tile) {
    store_to_tile(g, store);
    return;
  }
  if (store_interleaved(g, store)) return;
  Access a = access_of(g, &g->code[store]);
  bool is_run = !a.offsets && llabs(a.stride) == 1;
  bool can_mask = g->features.has_mask_registers && (is_run || can_gather(g, &a));
  if (!a.mask || (has_lane_mask(g, &a) && can_mask))
    store_pieces(g, &a, a.mask != 0);
  else
    store_by_branches(g, &a);
}
