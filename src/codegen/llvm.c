// Small pieces of LLVM IR: shuffles, memory accesses, intrinsics, branches and loops.
#include "codegen/generator.h"

#include <string.h>

// The operands of a library call: two values of the widest type.
enum { SPILL_BYTES = 2 * KERNEL_MOST_LANES * 8 };

int ref_lanes(Ref value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

Ref llvm_shuffle(Generator *g, Ref a, Ref b, const int *lanes, int count) {
  Ref second = b ? b : LLVMGetPoison(LLVMTypeOf(a));
  return LLVMBuildShuffleVector(g->builder, a, second, i32_vector(g, lanes, count), "");
}

Ref llvm_concatenation(Generator *g, Ref *vectors, int count) {
  for (; count > 1; count = (count + 1) / 2) {
    int lanes = 2 * ref_lanes(vectors[0]);
    int *order = NEW(g->arena, int, lanes);
    for (int i = 0; i < lanes; i++) order[i] = i;
    Ref zero = LLVMConstNull(LLVMTypeOf(vectors[0]));
    for (int i = 0; i < count; i += 2)
      vectors[i / 2] =
          llvm_shuffle(g, vectors[i], i + 1 < count ? vectors[i + 1] : zero, order, lanes);
  }
  return vectors[0];
}

Ref llvm_blend(Generator *g, Ref a, Ref b, int lanes) {
  int count = ref_lanes(a);
  if (lanes >= count) return a;
  int order[KERNEL_MOST_LANES];
  for (int i = 0; i < count; i++) order[i] = i < lanes ? i : count + i;
  return llvm_shuffle(g, a, b, order, count);
}

Ref llvm_extract(Generator *g, Ref vector, int lane) {
  return LLVMBuildExtractElement(g->builder, vector, integer_constant(g, K_I32, lane), "");
}

Ref llvm_splat(Generator *g, Ref scalar, int lanes) {
  LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(scalar), lanes);
  if (LLVMIsConstant(scalar)) return constant_like(type, scalar);
  Ref poison = LLVMGetPoison(type);
  Ref first = LLVMBuildInsertElement(g->builder, poison, scalar, integer_constant(g, K_I32, 0), "");
  Ref order = LLVMConstNull(lanes_type(g, K_I32, lanes));
  return LLVMBuildShuffleVector(g->builder, first, poison, order, "");
}

Ref llvm_element_pointer(Generator *g, KType type, Ref pointer, Ref index) {
  return LLVMBuildGEP2(g->builder, lanes_type(g, type, 1), pointer, &index, 1, "");
}

Ref llvm_offset_pointer(Generator *g, KType type, Ref pointer, int64_t index) {
  if (!index) return pointer;
  return llvm_element_pointer(g, type, pointer, integer_constant(g, K_I64, index));
}

Ref llvm_load(Generator *g, KType type, int lanes, Ref pointer) {
  Ref load = LLVMBuildLoad2(g->builder, lanes_type(g, type, lanes), pointer, "");
  LLVMSetAlignment(load, ktype_bytes(type));
  return load;
}

void llvm_store(Generator *g, KType type, Ref value, Ref pointer) {
  LLVMSetAlignment(LLVMBuildStore(g->builder, value, pointer), ktype_bytes(type));
}

Ref llvm_intrinsic(Generator *g, Intrinsic call) {
  unsigned id = LLVMLookupIntrinsicID(call.name, strlen(call.name));
  size_t overload_count = !!call.overloads[0] + !!call.overloads[1];
  Ref callee = LLVMGetIntrinsicDeclaration(g->module, id, call.overloads, overload_count);
  return LLVMBuildCall2(g->builder, LLVMGlobalGetValueType(callee), callee, call.arguments,
                        LLVMCountParams(callee), "");
}

Ref llvm_opaque(Generator *g, KType type, Ref value) {
  LLVMTypeRef floats = lanes_type(g, ktype_bytes(type) == 4 ? K_F32 : K_F64, ref_lanes(value));
  Ref operand = LLVMBuildBitCast(g->builder, value, floats, "");
  Ref fenced = llvm_intrinsic(g, (Intrinsic){"llvm.arithmetic.fence", {floats}, {operand}});
  return LLVMBuildBitCast(g->builder, fenced, LLVMTypeOf(value), "");
}

LLVMBasicBlockRef revisit_block(Generator *g, LLVMBasicBlockRef block) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(g->builder);
  LLVMPositionBuilder(g->builder, block, LLVMGetBasicBlockTerminator(block));
  return current;
}

void resume_block(Generator *g, LLVMBasicBlockRef block) { revisit_block(g, block); }

Ref spill_pointer(Generator *g, Spill spill) {
  if (g->spills[spill]) return g->spills[spill];
  LLVMBasicBlockRef current = revisit_block(g, LLVMGetEntryBasicBlock(g->function));
  LLVMTypeRef type = LLVMArrayType2(lanes_type(g, K_I8, 1), SPILL_BYTES);
  g->spills[spill] = LLVMBuildAlloca(g->builder, type, "");
  LLVMSetAlignment(g->spills[spill], g->features.vector_bytes);
  resume_block(g, current);
  return g->spills[spill];
}

void spill_value(Generator *g, Value value, Ref pointer) {
  Shape shape = value.shape;
  for (int64_t i = 0; i < shape.piece_count; i++)
    llvm_store(g, shape.type, value.pieces[i],
               llvm_offset_pointer(g, shape.type, pointer, i * shape.piece_lanes));
}

Value reload_value(Generator *g, Shape shape, Ref pointer) {
  Value value = value_new(g, shape);
  for (int64_t i = 0; i < shape.piece_count; i++) {
    Ref piece = llvm_offset_pointer(g, shape.type, pointer, i * shape.piece_lanes);
    value.pieces[i] = llvm_load(g, shape.type, shape.piece_lanes, piece);
  }
  return value;
}

static LLVMBasicBlockRef new_block(Generator *g) {
  g->block_pieces = 0;
  return LLVMAppendBasicBlockInContext(g->context, g->function, "");
}

void break_block(Generator *g) {
  LLVMBasicBlockRef next = new_block(g);
  LLVMBuildBr(g->builder, next);
  resume_block(g, next);
}

Branch branch_begin(Generator *g, Ref condition) {
  LLVMBasicBlockRef inside = new_block(g);
  Branch branch = {.before = LLVMGetInsertBlock(g->builder), .after = new_block(g)};
  LLVMBuildCondBr(g->builder, condition, inside, branch.after);
  resume_block(g, inside);
  return branch;
}

void branch_end(Generator *g, Branch *branch) {
  branch->last_inside = LLVMGetInsertBlock(g->builder);
  LLVMBuildBr(g->builder, branch->after);
  LLVMMoveBasicBlockAfter(branch->after, branch->last_inside);
  resume_block(g, branch->after);
}

Value branch_merge(Generator *g, const Branch *branch, Value taken, Value skipped) {
  Value merged = value_new(g, taken.shape);
  for (int i = 0; i < taken.shape.piece_count; i++) {
    merged.pieces[i] = LLVMBuildPhi(g->builder, LLVMTypeOf(taken.pieces[i]), "");
    LLVMAddIncoming(merged.pieces[i], (Ref[]){taken.pieces[i], skipped.pieces[i]},
                    (LLVMBasicBlockRef[]){branch->last_inside, branch->before}, 2);
  }
  return merged;
}

Repeat repeat_begin(Generator *g, Ref first) {
  Repeat repeat = {.before = LLVMGetInsertBlock(g->builder), .head = new_block(g)};
  LLVMBuildBr(g->builder, repeat.head);
  resume_block(g, repeat.head);
  repeat.index = LLVMBuildPhi(g->builder, LLVMTypeOf(first), "");
  LLVMAddIncoming(repeat.index, &first, &repeat.before, 1);
  return repeat;
}

void repeat_end(Generator *g, const Repeat *repeat, int64_t step, Ref limit, Ref proceed) {
  Ref next = LLVMBuildNSWAdd(g->builder, repeat->index, integer_constant(g, K_I64, step), "");
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(g->builder);
  LLVMBasicBlockRef after = new_block(g);
  LLVMAddIncoming(repeat->index, &next, &latch, 1);
  Ref again = LLVMBuildICmp(g->builder, LLVMIntSLT, next, limit, "");
  if (proceed) again = LLVMBuildAnd(g->builder, again, proceed, "");
  LLVMBuildCondBr(g->builder, again, repeat->head, after);
  resume_block(g, after);
}
