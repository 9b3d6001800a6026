// The parts are emitted again inside one loop. A buffer that they only touch an element at a time,
// at constant places, becomes that loop's carries; its memory is read before the loop and written
// after it.
#include "kernel/repeat.h"

#include "base/table.h"
#include "kernel/emit.h"

typedef struct {
  bool is_written;
  bool needs_memory;
  KType type; // Of its accesses, if they agree.
} BufferUse;

// An element of a buffer that lives in registers.
typedef struct {
  int buffer;
  int64_t offset;
  KValue carry, value;
} Variable;

typedef struct {
  Arena *arena;
  Emitter *e;
  const KernelLoop *loop;
  BufferUse *uses;
  Table by_place;
  LIST(Variable *) variables;
} Repeater;

static void note_access(BufferUse *use, const Kernel *kernel, const KInstruction *in, int depth) {
  bool is_store = in->op == K_STORE;
  bool is_fixed = in->lanes == 1 && kernel->code[in->operands[0]].op == K_CONST && !in->operands[2];
  use->is_written |= is_store;
  use->needs_memory |= !is_fixed || (is_store && depth) || (use->type && use->type != in->type);
  use->type = in->type;
}

static void find_uses(Repeater *r) {
  r->uses[r->loop->proceed_buffer].type = K_I8;
  EACH (part, r->loop->parts) {
    const Kernel *kernel = &part->kernel;
    int depth = 0;
    for (const KInstruction *in = kernel->code; in < kernel->code + kernel->count; in++) {
      depth += kop_is_loop(in->op) - (in->op == K_END);
      if (in->op == K_LOAD || in->op == K_STORE)
        note_access(&r->uses[part->buffers[in->buffer]], kernel, in, depth);
    }
  }
}

static KAddress address_of(Repeater *r, const Variable *variable) {
  return (KAddress){variable->buffer, k_bits(r->e, K_I64, variable->offset)};
}

// NULL if the element is in memory.
static Variable *variable_at(Repeater *r, KAddress address) {
  const BufferUse *use = &r->uses[address.buffer];
  int64_t place[] = {address.buffer, 0};
  if (!use->is_written || use->needs_memory || !k_is_constant(r->e, address.offset, &place[1]))
    return NULL;
  Variable **known = (Variable **)table_slot(r->arena, &r->by_place, place, sizeof place);
  if (*known) return *known;
  Variable *variable = *known = NEW(r->arena, Variable, 1);
  *variable = (Variable){address.buffer, place[1]};
  PUSH(r->arena, &r->variables, variable);
  return variable;
}

static KValue load(Repeater *r, KType type, KAddress address, KValue trip) {
  Variable *variable = variable_at(r, address);
  if (!variable)
    return (r->uses[address.buffer].is_written ? k_load_ordered : k_load)(r->e, type, address);
  if (!variable->value)
    variable->value = variable->carry = k_carry_of(r->e, trip, k_load(r->e, type, address), 1);
  return variable->value;
}

static void store(Repeater *r, KAddress address, KValue value) {
  Variable *variable = variable_at(r, address);
  if (variable)
    variable->value = value;
  else
    k_store(r->e, address, value);
}

static KValue compute(Emitter *e, const KInstruction *in, const KValue *x) {
  switch (in->op) {
  case K_CONST: return k_bits(e, in->type, in->n);
  case K_LANE: return k_lane(e, x[0]);
  case K_HALF: return k_half(e, x[0], in->n);
  case K_FMA: return k_fma(e, x[0], x[1], x[2]);
  case K_SELECT: return k_select(e, x[0], x[1], x[2]);
  case K_CONVERT ... K_TO_HALF: return k_cast(e, in->op, in->type, x[0]);
  case K_CALL: return k_call(e, (int)in->n, x[0], x[1], x[2], x[3]);
  default: return x[1] ? k_binary(e, in->op, x[0], x[1]) : k_unary(e, in->op, x[0]);
  }
}

static void emit_part(Repeater *r, const LoopPart *part, KValue trip) {
  Emitter *e = r->e;
  KValue *values = NEW(r->arena, KValue, part->kernel.count);
  for (KValue v = 1; v < part->kernel.count; v++) {
    const KInstruction *in = &part->kernel.code[v];
    KValue x[4];
    for (int i = 0; i < 4; i++) x[i] = values[in->operands[i]];
    bool is_access = in->op == K_LOAD || in->op == K_STORE;
    KAddress address = {is_access ? part->buffers[in->buffer] : 0, x[0], in->n, x[1], x[2]};
    switch (in->op) {
    case K_TASK_BEGIN: values[v] = k_bits(e, K_I64, 0); break;
    case K_TASK_END: values[v] = k_bits(e, K_I64, part->tasks); break;
    case K_LOOP:
      values[v] = in->n ? k_if(e, k_binary(e, K_LT, x[0], x[1])) : k_loop(e, x[0], x[1]);
      break;
    case K_LANES: values[v] = k_lane_loop(e, x[0], x[1], in->n, in->width); break;
    case K_END: k_end(e); break;
    case K_CARRY: values[v] = k_carry(e, x[1], in->lanes); break;
    case K_NEXT: k_next(e, x[0], x[1]); break;
    case K_LOAD: values[v] = load(r, in->type, address, trip); break;
    case K_STORE: store(r, address, x[3]); break;
    default: values[v] = compute(e, in, x);
    }
  }
}

Kernel kernel_repeat(Arena *arena, const KernelLoop *loop) {
  Emitter *e = emitter_new(arena);
  Repeater r = {arena, e, loop, NEW(arena, BufferUse, loop->buffer_count)};
  find_uses(&r);
  KValue trip = k_loop(e, k_bits(e, K_I64, 0), k_bits(e, K_I64, loop->most_trips));
  EACH (part, loop->parts) emit_part(&r, part, trip);
  KAddress pred = {loop->proceed_buffer, k_bits(e, K_I64, loop->proceed_offset)};
  KValue proceed = k_binary(e, K_NE, load(&r, K_I8, pred, trip), k_bits(e, K_I8, 0));
  EACH (it, r.variables) {
    Variable *variable = *it;
    if (!variable->carry) variable->carry = k_carry(e, k_bits(e, k_type(e, variable->value), 0), 1);
    k_next(e, variable->carry, variable->value);
  }
  k_end_while(e, proceed);
  EACH (variable, r.variables)
    if (!loop->is_temporary[(*variable)->buffer])
      k_store(e, address_of(&r, *variable), (*variable)->carry);
  return emitter_finish(e, loop->buffer_count);
}
