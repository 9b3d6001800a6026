// The emitter's arithmetic: constant folding and identities.
//
// Each rule returns a simpler value, or 0 if it does not apply. Commutative ops keep a constant on
// the right. The rules for floats include those that LLVM applies unasked: they let a subnormal
// operand through unflushed, so both executors must see them applied.
#include "kernel/emit_internal.h"
#include "kernel/interpret.h"

#include <assert.h>
#include <string.h>

// Integers are sign-extended, and the bits of a float zero-extended.
static int64_t normalise(KType type, int64_t bits) {
  switch (type) {
  case K_BOOL: return bits != 0;
  case K_I8: return (int8_t)bits;
  case K_I16: return (int16_t)bits;
  case K_I32: return (int32_t)bits;
  case K_F32: return (uint32_t)bits;
  default: return bits;
  }
}

KValue k_bits(Emitter *e, KType type, int64_t bits) {
  return k_pure(e, (KInstruction){K_CONST, type, .n = normalise(type, bits)});
}

static int64_t float_bits(KType type, double value) {
  int64_t bits = 0;
  if (type == K_F32)
    memcpy(&bits, &(float){(float)value}, sizeof(float));
  else
    memcpy(&bits, &value, sizeof value);
  return bits;
}

KValue k_float(Emitter *e, KType type, double value) {
  assert(ktype_is_float(type));
  return k_bits(e, type, float_bits(type, value));
}

KValue k_nullary(Emitter *e, KOp op) { return k_pure(e, (KInstruction){op, K_I64}); }

static bool is_constant(const Emitter *e, KValue value) {
  return k_is_constant(e, value, &(int64_t){0});
}

static bool is_float(const Emitter *e, KValue value, double number) {
  int64_t bits;
  return k_is_constant(e, value, &bits) && bits == float_bits(k_type(e, value), number);
}

// Folds the instruction if its operands are constants, and otherwise emits it.
static KValue arithmetic(Emitter *e, KOp op, KType type, KValue a, KValue b, KValue c) {
  KInstruction in = {op, type, .operands = {a, b, c}};
  int count = kop_operand_count(op);
  int64_t bits[3] = {0};
  for (int i = 0; i < count; i++)
    if (!k_is_constant(e, in.operands[i], &bits[i])) return k_pure(e, in);
  return k_bits(e, type, interpret_constants(&in, k_type(e, in.operands[count - 1]), bits));
}

KValue k_unary(Emitter *e, KOp op, KValue a) {
  KInstruction inner = k_instruction(e, a);
  if (op == K_NEG && inner.op == K_NEG) return inner.operands[0];
  if (op == K_ABS && (inner.op == K_ABS || inner.op == K_NEG)) a = inner.operands[0];
  return arithmetic(e, op, inner.type, a, 0, 0);
}

static bool converts(KOp op) { return op == K_CONVERT || op == K_UCONVERT; }

static bool is_associative(KOp op) {
  return op == K_ADD || op == K_MUL || op == K_AND || op == K_OR || op == K_XOR || op == K_MIN ||
         op == K_MAX || op == K_UMIN || op == K_UMAX;
}

static bool commutes(KOp op, KType type) {
  if (op == K_MIN || op == K_MAX) return !ktype_is_float(type);
  return is_associative(op) || op == K_UMULHI || op == K_EQ || op == K_NE;
}

static KValue with_itself(Emitter *e, KOp op, KValue a) {
  switch (op) {
  case K_AND:
  case K_OR:
  case K_MIN:
  case K_MAX:
  case K_UMIN:
  case K_UMAX: return a;
  case K_SUB:
  case K_XOR: return k_bits(e, k_type(e, a), 0);
  case K_EQ ... K_ULE: return k_bits(e, K_BOOL, op == K_EQ || op == K_LE || op == K_ULE);
  default: return 0;
  }
}

// `b` is the integer or BOOL constant `n`.
static KValue with_constant(Emitter *e, KOp op, KValue a, KValue b, int64_t n) {
  KType type = k_type(e, a);
  int64_t all_ones = normalise(type, -1);
  KInstruction inner = k_instruction(e, a);
  if (inner.op == op && is_associative(op) && is_constant(e, inner.operands[1]))
    return k_binary(e, op, inner.operands[0], k_binary(e, op, inner.operands[1], b));
  KType source = k_type(e, inner.operands[0]);
  if (op == K_SHR && inner.op == K_UCONVERT && !ktype_is_float(source) &&
      n >= 8L * ktype_bytes(source))
    return k_bits(e, type, 0);
  switch (op) {
  case K_NE: return n == 0 && converts(inner.op) && source == K_BOOL ? inner.operands[0] : 0;
  case K_SUB: return k_binary(e, K_ADD, a, k_unary(e, K_NEG, b));
  case K_ADD:
  case K_XOR:
  case K_SHL:
  case K_SHR:
  case K_SAR: return n == 0 ? a : 0;
  case K_MUL: return n == 1 ? a : n == 0 ? b : 0;
  case K_DIV:
  case K_UDIV: return n == 1 ? a : 0;
  case K_REM:
  case K_UREM: return n == 1 ? k_bits(e, type, 0) : 0;
  case K_AND: return n == all_ones ? a : n == 0 ? b : 0;
  case K_OR: return n == 0 ? a : n == all_ones ? b : 0;
  default: return 0;
  }
}

static KValue float_identity(Emitter *e, KOp op, KValue a, KValue b) {
  switch (op) {
  case K_ADD: return is_float(e, b, -0.0) ? a : 0;
  case K_SUB: return is_float(e, b, 0.0) ? a : is_float(e, a, -0.0) ? k_unary(e, K_NEG, b) : 0;
  case K_MUL:
  case K_DIV: return is_float(e, b, 1) ? a : is_float(e, b, -1) ? k_unary(e, K_NEG, a) : 0;
  case K_MIN:
  case K_MAX: return a == b ? a : 0;
  case K_LT: return a == b ? k_bits(e, K_BOOL, false) : 0;
  default: return 0;
  }
}

// (wide op x) op y becomes wide op (x op y) when that hoists one of the two instructions.
static KValue group_outer_operands(Emitter *e, KOp op, KValue a, KValue y) {
  KInstruction inner = k_instruction(e, a);
  int depth = k_depth(e, a);
  if (inner.op != op || !is_associative(op) || inner.lanes == 1 || k_depth(e, y) >= depth) return 0;
  for (int i = 0; i < 2; i++)
    if (k_depth(e, inner.operands[i]) < depth)
      return k_binary(e, op, inner.operands[!i], k_binary(e, op, inner.operands[i], y));
  return 0;
}

static KValue binary_identity(Emitter *e, KOp op, KValue a, KValue b) {
  if (ktype_is_float(k_type(e, a))) return float_identity(e, op, a, b);
  if (a == b) return with_itself(e, op, a);
  int64_t n;
  KValue simpler = k_is_constant(e, b, &n) ? with_constant(e, op, a, b, n) : 0;
  if (!simpler) simpler = group_outer_operands(e, op, a, b);
  return simpler ? simpler : group_outer_operands(e, op, b, a);
}

KValue k_binary(Emitter *e, KOp op, KValue a, KValue b) {
  KType type = k_type(e, a);
  assert(type == k_type(e, b));
  if (commutes(op, type) && !is_constant(e, b) && (is_constant(e, a) || a > b))
    return k_binary(e, op, b, a);
  KValue simpler = is_constant(e, a) && is_constant(e, b) ? 0 : binary_identity(e, op, a, b);
  return simpler ? simpler : arithmetic(e, op, kop_compares(op) ? K_BOOL : type, a, b, 0);
}

KValue k_fma(Emitter *e, KValue a, KValue b, KValue c) {
  assert(k_type(e, a) == k_type(e, b) && k_type(e, a) == k_type(e, c));
  if (is_float(e, a, 1)) return k_binary(e, K_ADD, b, c);
  if (is_float(e, b, 1)) return k_binary(e, K_ADD, a, c);
  return arithmetic(e, K_FMA, k_type(e, a), a, b, c);
}

// Whether `value` is a load under `mask`, or a widening of one, so that it is 0 where that is
// false.
static bool is_zero_unless(const Emitter *e, KValue value, KValue mask) {
  for (;;) {
    KInstruction in = k_instruction(e, value);
    if (in.op == K_LOAD) return in.operands[2] == mask;
    if (in.op != K_BITCAST && in.op != K_SHL && in.op != K_FROM_HALF && !converts(in.op))
      return false;
    value = in.operands[0];
  }
}

KValue k_select(Emitter *e, KValue condition, KValue if_true, KValue if_false) {
  KType type = k_type(e, if_true);
  assert(k_type(e, condition) == K_BOOL && type == k_type(e, if_false));
  int64_t n;
  if (k_is_constant(e, condition, &n)) return n ? if_true : if_false;
  if (if_true == if_false) return if_true;
  KInstruction test = k_instruction(e, condition);
  KValue x = test.operands[0];
  KValue y = test.operands[1];
  if (test.op == K_XOR && is_constant(e, y)) return k_select(e, x, if_false, if_true);
  if (test.op == K_LT && x == if_true && y == if_false) return k_binary(e, K_MIN, x, y);
  if (test.op == K_LT && y == if_true && x == if_false) return k_binary(e, K_MAX, y, x);
  bool else_zero = k_is_constant(e, if_false, &n) && !n;
  if (else_zero && is_zero_unless(e, if_true, condition)) return if_true;
  if (else_zero && type == K_BOOL) return k_binary(e, K_AND, condition, if_true);
  if (type == K_BOOL && k_is_constant(e, if_true, &n) && n)
    return k_binary(e, K_OR, condition, if_false);
  return arithmetic(e, K_SELECT, type, condition, if_true, if_false);
}

KValue k_cast(Emitter *e, KOp op, KType type, KValue a) {
  KInstruction inner = k_instruction(e, a);
  if (inner.type == type) return a;
  assert(type != K_BOOL && (op != K_BITCAST || ktype_bytes(type) == ktype_bytes(inner.type)));
  KType source = k_type(e, inner.operands[0]);
  if (op == K_BITCAST && inner.op == K_BITCAST) return inner.operands[0];
  if (op == K_TO_HALF && inner.op == K_FROM_HALF) return inner.operands[0];
  // Widening and narrowing back changes nothing.
  bool is_same_kind = ktype_is_float(type) == ktype_is_float(inner.type);
  if (converts(op) && converts(inner.op) && source == type && is_same_kind && type < inner.type)
    return inner.operands[0];
  return arithmetic(e, op, type, a, 0, 0);
}

KValue k_call(Emitter *e, int function, KValue a, KValue b, KValue mask, KValue otherwise) {
  int64_t is_on;
  if (k_is_constant(e, mask, &is_on)) return is_on ? k_call(e, function, a, b, 0, 0) : otherwise;
  return k_pure(
      e, (KInstruction){K_CALL, k_type(e, a), .operands = {a, b, mask, otherwise}, .n = function});
}
