// The body of a kernel's function: its loops, their tails and their carries.
#include "codegen/generator.h"

// LLVM's time grows faster than the size of a block, so long ones are cut. On a Zen 3 this takes
// about a quarter off straight-line kernels of some hundred instructions; at 64 they ran up to 10%
// slower.
enum { BLOCK_PIECES = 192, WIDE_BLOCK_PIECES = 384 };

typedef struct {
  KValue loop;
  int carry_count;
  Value *carried; // What each carry holds at this point.
} Loop;

static void generate_range(Generator *g, KValue first, KValue end);

static Ref scalar_of(const Generator *g, KValue value) { return g->slots[value].value.pieces[0]; }

static void define(Generator *g, KValue position, Value value) {
  Slot *slot = &g->slots[position];
  slot->value = value;
  slot->block = LLVMGetInsertBlock(g->builder);
  slot->splat = NULL;
  g->block_pieces += LLVMIsConstant(value.pieces[0]) ? 0 : value.shape.piece_count;
}

static void define_scalar(Generator *g, KValue position, Ref scalar) {
  const KInstruction *in = &g->code[position];
  Value value = value_new(g, shape_for(g, in, in->type));
  value.pieces[0] = scalar;
  define(g, position, value);
}

static Value copy_of(const Generator *g, Value value) {
  value.pieces = arena_copy(g->arena, value.pieces, value.shape.piece_count * sizeof(Ref));
  return value;
}

static Value *carried_now(const Generator *g, const Loop *loop) {
  return arena_copy(g->arena, loop->carried, loop->carry_count * sizeof(Value));
}

static Shape carry_shape(const Generator *g, const KInstruction *carry) {
  return carry->type == K_BOOL ? mask_shape_for(g, carry, K_I32) : shape_for(g, carry, carry->type);
}

// In a loop of one trip, LLVM would drop the addition of -0, and with it the flush of a subnormal.
static Value initial_value(Generator *g, const KInstruction *carry) {
  Value value = operand_in_shape(g, carry->operands[1], carry_shape(g, carry));
  if (!ktype_is_float(carry->type) || g->code[carry->operands[1]].op != K_CONST) return value;
  Ref piece = llvm_opaque(g, carry->type, value.pieces[0]);
  for (int i = 0; i < value.shape.piece_count; i++) value.pieces[i] = piece;
  return value;
}

// Lanes that are not live keep what they carried.
static Value next_carried(Generator *g, const Loop *loop, const KInstruction *next, Value old) {
  const KInstruction *carry = &g->code[next->operands[0]];
  Value live = operand_in_shape(g, next->operands[1], carry_shape(g, carry));
  if (g->code[loop->loop].op != K_LANES) return live;
  Value result = copy_of(g, old);
  for (int i = 0; i < live.shape.piece_count; i++)
    result.pieces[i] =
        llvm_blend(g, live.pieces[i], old.pieces[i], live_lanes_of_piece(g, carry, live.shape, i));
  return result;
}

// One copy of the body. `lanes` are those that are live in a LANES loop.
static void generate_trip(Generator *g, Loop *loop, Ref index, int lanes) {
  int outer_lanes = g->active_lanes;
  if (g->code[loop->loop].op == K_LANES) g->active_lanes = lanes;
  KValue first_carry = loop->loop + 1;
  KValue end = g->slots[loop->loop].end;
  define_scalar(g, loop->loop, index);
  for (int i = 0; i < loop->carry_count; i++) define(g, first_carry + i, loop->carried[i]);
  generate_range(g, first_carry + loop->carry_count, end);
  for (KValue next = end - 1; g->code[next].op == K_NEXT; next--) {
    Value *carried = &loop->carried[g->code[next].operands[0] - first_carry];
    *carried = next_carried(g, loop, &g->code[next], *carried);
  }
  g->active_lanes = outer_lanes;
}

// A step of a LOOP is as many trips, unrolled.
static void generate_step(Generator *g, Loop *loop, Ref index, int step) {
  if (g->code[loop->loop].op == K_LANES || step == 1) {
    generate_trip(g, loop, index, step);
    return;
  }
  for (int i = 0; i < step; i++) {
    g->unrolled_trip = i + 1;
    generate_trip(g, loop, LLVMBuildAdd(g->builder, index, integer_constant(g, K_I64, i), ""), 1);
  }
  g->unrolled_trip = 0;
}

// Adds what the carries hold now as the values that `phis` take when coming from `block`.
static void feed_phis(const Loop *loop, const Value *phis, LLVMBasicBlockRef block) {
  for (int i = 0; i < loop->carry_count; i++)
    for (int k = 0; k < phis[i].shape.piece_count; k++)
      LLVMAddIncoming(phis[i].pieces[k], &loop->carried[i].pieces[k], &block, 1);
}

static Ref llvm_min(Generator *g, Ref a, Ref b) {
  return LLVMBuildSelect(g->builder, LLVMBuildICmp(g->builder, LLVMIntSLT, a, b, ""), a, b, "");
}

// At least one trip, from `first` while below `limit`. If `last` is given, no trip starts past it.
static void generate_trips(Generator *g, Loop *loop, Ref first, Ref limit, int step, Ref last) {
  bool is_counted = LLVMIsAConstantInt(first) && LLVMIsAConstantInt(limit);
  if (is_counted && LLVMConstIntGetSExtValue(first) + step >= LLVMConstIntGetSExtValue(limit)) {
    generate_step(g, loop, last ? llvm_min(g, first, last) : first, step);
    return;
  }
  Repeat repeat = repeat_begin(g, first);
  __auto_type outer = g->repeat;
  g->repeat.loop = loop->loop;
  g->repeat.before = repeat.before;
  Value *phis = carried_now(g, loop);
  for (int i = 0; i < loop->carry_count; i++) {
    phis[i] = value_new(g, phis[i].shape);
    for (int k = 0; k < phis[i].shape.piece_count; k++)
      phis[i].pieces[k] = LLVMBuildPhi(g->builder, piece_type(g, phis[i].shape), "");
  }
  feed_phis(loop, phis, repeat.before);
  for (int i = 0; i < loop->carry_count; i++) loop->carried[i] = phis[i];
  generate_step(g, loop, last ? llvm_min(g, repeat.index, last) : repeat.index, step);
  feed_phis(loop, phis, LLVMGetInsertBlock(g->builder));
  KValue proceed = g->code[g->slots[loop->loop].end].operands[1];
  repeat_end(g, &repeat, step, limit, proceed ? scalar_of(g, proceed) : NULL);
  g->repeat = outer;
}

// Trips that may not happen at all: those of `step` lanes from `first`, while below `limit`.
static void generate_trips_if_any(Generator *g, Loop *loop, Ref first, Ref limit, int step,
                                  bool is_single) {
  Ref any = LLVMBuildICmp(g->builder, LLVMIntSLT, first, limit, "");
  if (LLVMIsNull(any)) return;
  bool is_certain = LLVMIsConstant(any);
  const Value *skipped = carried_now(g, loop);
  Branch branch = is_certain ? (Branch){0} : branch_begin(g, any);
  if (is_single)
    generate_trip(g, loop, first, step);
  else
    generate_trips(g, loop, first, limit, step, NULL);
  if (is_certain) return;
  branch_end(g, &branch);
  for (int i = 0; i < loop->carry_count; i++)
    loop->carried[i] = branch_merge(g, &branch, loop->carried[i], skipped[i]);
}

// Whether doing some lanes twice changes nothing.
static bool is_idempotent(const Generator *g, const Loop *loop) {
  if (loop->carry_count) return false;
  KValue end = g->slots[loop->loop].end;
  for (KValue store = loop->loop; store < end; store++) {
    if (g->code[store].op != K_STORE) continue;
    for (KValue load = loop->loop; load < end; load++)
      if (g->code[load].op == K_LOAD && g->code[load].buffer == g->code[store].buffer) return false;
  }
  return true;
}

// Whether the last step should move back over lanes already done, which saves compiling a tail.
static bool should_overlap(const Generator *g, const Loop *loop) {
  enum { WORK_PER_WASTE = 8 }; // Beyond an eighth more work, a tail of its own is the better buy.
  const KInstruction *in = &g->code[loop->loop];
  const KInstruction *begin = &g->code[in->operands[0]];
  int64_t least_lanes = begin->op == K_CONST ? in->n - begin->n : in->n % KERNEL_LANE_GRAIN;
  int64_t waste = in->width - in->n % in->width;
  return least_lanes >= in->width && waste * WORK_PER_WASTE <= in->n && is_idempotent(g, loop);
}

static void generate_lanes(Generator *g, Loop *loop, Ref begin, Ref end) {
  const KInstruction *in = &g->code[loop->loop];
  int tail = (int)(in->n % in->width);
  Ref whole = integer_constant(g, K_I64, in->n - tail);
  if (in->n <= in->width) {
    generate_trip(g, loop, integer_constant(g, K_I64, 0), (int)in->n);
  } else if (!tail) {
    generate_trips(g, loop, begin, end, in->width, NULL);
  } else if (should_overlap(g, loop)) {
    generate_trips(g, loop, begin, end, in->width, integer_constant(g, K_I64, in->n - in->width));
  } else {
    generate_trips_if_any(g, loop, begin, llvm_min(g, end, whole), in->width, false);
    generate_trips_if_any(g, loop, whole, end, tail, true);
  }
}

static void generate_plain_loop(Generator *g, Loop *loop, Ref begin, Ref end) {
  int unrolled = g->active_lanes ? plan_tiles(g, loop->loop) : 1;
  if (unrolled == 1) {
    generate_trips(g, loop, begin, end, 1, NULL);
    return;
  }
  Ref trips = LLVMBuildSub(g->builder, end, begin, "");
  Ref left_over = LLVMBuildAnd(g->builder, trips, integer_constant(g, K_I64, unrolled - 1), "");
  Ref whole = LLVMBuildSub(g->builder, end, left_over, "");
  generate_trips_if_any(g, loop, begin, whole, unrolled, false);
  generate_trips_if_any(g, loop, whole, end, 1, false);
}

static void generate_loop(Generator *g, KValue position) {
  const KInstruction *in = &g->code[position];
  Loop loop = {.loop = position};
  while (in[1 + loop.carry_count].op == K_CARRY) loop.carry_count++;
  loop.carried = NEW(g->arena, Value, loop.carry_count);
  for (int i = 0; i < loop.carry_count; i++) loop.carried[i] = initial_value(g, &in[1 + i]);
  Ref begin = scalar_of(g, in->operands[0]);
  Ref end = scalar_of(g, in->operands[1]);
  if (in->op == K_LANES)
    generate_lanes(g, &loop, begin, end);
  else if (in->n)
    generate_trips_if_any(g, &loop, begin, end, 1, true);
  else
    generate_plain_loop(g, &loop, begin, end);
  for (int i = 0; i < loop.carry_count; i++) define(g, position + 1 + i, loop.carried[i]);
}

static Ref constant(const Generator *g, const KInstruction *in) {
  if (!ktype_is_float(in->type)) return integer_constant(g, in->type, in->n);
  Ref bits = integer_constant(g, in->type == K_F32 ? K_I32 : K_I64, in->n);
  return LLVMConstBitCast(bits, lanes_type(g, in->type, 1));
}

static Value lane_numbers(Generator *g, const KInstruction *in) {
  Value value = value_new(g, shape_for(g, in, K_I32));
  int lanes = value.shape.piece_lanes;
  int numbers[KERNEL_MOST_LANES];
  for (int i = 0; i < value.shape.piece_count; i++) {
    for (int k = 0; k < lanes; k++) numbers[k] = i * lanes + k;
    value.pieces[i] = lanes == 1 ? integer_constant(g, K_I32, 0) : i32_vector(g, numbers, lanes);
  }
  return value;
}

static Value half(Generator *g, const KInstruction *in) {
  Value whole = g->slots[in->operands[0]].value;
  Shape shape =
      whole.shape.is_mask ? mask_shape_for(g, in, whole.shape.type) : shape_for(g, in, in->type);
  Value value = value_new(g, shape);
  for (int i = 0; i < shape.piece_count; i++) {
    int first = (int)in->n * in->lanes + i * shape.piece_lanes;
    value.pieces[i] = value_slice(g, whole, first, shape.piece_lanes);
  }
  if (shape.type == K_BOOL) value.pieces[0] = LLVMBuildIsNotNull(g->builder, value.pieces[0], "");
  return value;
}

// Recurses as deep as loops nest.
static void generate_range(Generator *g, KValue first, KValue end) {
  for (KValue v = first; v < end; v++) {
    const KInstruction *in = &g->code[v];
    if (g->block_pieces >= (g->active_lanes > 1 ? WIDE_BLOCK_PIECES : BLOCK_PIECES)) break_block(g);
    switch (in->op) {
    case K_NEXT: break;
    case K_CONST: define_scalar(g, v, constant(g, in)); break;
    case K_TASK_BEGIN: define_scalar(g, v, LLVMGetParam(g->function, PARAMETER_BEGIN)); break;
    case K_TASK_END: define_scalar(g, v, LLVMGetParam(g->function, PARAMETER_END)); break;
    case K_LOOP:
    case K_LANES:
      generate_loop(g, v);
      v = g->slots[v].end;
      break;
    case K_LANE: define(g, v, lane_numbers(g, in)); break;
    case K_HALF: define(g, v, half(g, in)); break;
    case K_LOAD: define(g, v, generate_load(g, v)); break;
    case K_STORE: generate_store(g, v); break;
    case K_CALL: define(g, v, generate_call(g, in)); break;
    default: define(g, v, generate_arithmetic(g, in));
    }
  }
}

void generate_function(Generator *g, const Kernel *kernel) {
  g->code = kernel->code;
  g->slots = NEW(g->arena, Slot, kernel->count);

  for (KValue v = 1; v < kernel->count; v++)
    if (g->code[v].op == K_END) g->slots[g->code[v].operands[0]].end = v;
  resume_block(g, LLVMAppendBasicBlockInContext(g->context, g->function, ""));
  generate_range(g, 1, kernel->count);
  LLVMBuildRetVoid(g->builder);
}
