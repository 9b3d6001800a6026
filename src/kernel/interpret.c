// Decodes a kernel into steps (lanes/step.h), and holds the steps that steer: loops, carries,
// calls.
#include "kernel/interpret.h"

#include "base/list.h"
#include "kernel/lanes/step.h"

#include <string.h>

// A dozen live f32 tiles stay within a 32 KiB L1, and dispatch is a small share of a step.
enum { TILE_LANES = 256 };
// Wide registers have 2^k bytes, for k below this.
enum { SIZE_CLASSES = 12 };

struct Interpreter {
  const Step *steps;
  size_t scratch_bytes;
  MathFunction *const *library;
};

static int64_t *integer_at(const Machine *machine, int32_t reg) {
  return (int64_t *)(machine->registers + reg);
}

static const Step *run_stop(const Step *step, Machine *machine) {
  (void)step;
  (void)machine;
  return NULL;
}

static const Step *run_constant(const Step *step, Machine *machine) {
  memcpy(machine->registers + step->out, &step->n, sizeof step->n);
  return step + 1;
}

static const Step *run_task_bound(const Step *step, Machine *machine) {
  *integer_at(machine, step->out) = machine->tasks[step->op == K_TASK_END];
  return step + 1;
}

static const Step *run_copy_one(const Step *step, Machine *machine) {
  memcpy(machine->registers + step->out, machine->registers + step->in[0], sizeof(int64_t));
  return step + 1;
}

// Copies exactly the step's lanes, from lane n on.
static const Step *run_copy_wide(const Step *step, Machine *machine) {
  size_t size = ktype_bytes(step->type);
  size_t total = size * step_lanes(step, machine);
  const char *from = machine->registers + step->in[0] + step->n * size;
  size_t piece = step->is_wide[0] ? total : size * CHUNK_LANES;
  for (size_t done = 0; done < total; done += piece)
    memcpy(machine->registers + step->out + done, from,
           piece < total - done ? piece : total - done);
  return step + 1;
}

static const Step *run_lane_numbers(const Step *step, Machine *machine) {
  int32_t *out = (int32_t *)(machine->registers + step->out);
  for (int first = 0, count = step_lanes(step, machine); first < count; first += CHUNK_LANES)
    for (int i = 0; i < CHUNK_LANES; i++) out[first + i] = first + i;
  return step + 1;
}

// In both steps of a loop, `out` is the index, in[1] the bound and n the increment.
static const Step *run_activate_lanes(const Step *step, Machine *machine) {
  int64_t left = *integer_at(machine, step->in[1]) - *integer_at(machine, step->out);
  machine->active_lanes = (int)max64(0, min64(left, step->n));
  return step + 1;
}

static const Step *run_end(const Step *step, Machine *machine) {
  int64_t *index = integer_at(machine, step->out);
  *index += step->n;
  return *index < *integer_at(machine, step->in[1]) ? step + step->jump : step + 1;
}

static const Step *run_if_any(const Step *step, Machine *machine) {
  return *integer_at(machine, step->out) < *integer_at(machine, step->in[1]) ? step + 1
                                                                             : step + step->jump;
}

static const Step *run_end_while(const Step *step, Machine *machine) {
  return machine->registers[step->in[2]] ? run_end(step, machine) : step + 1;
}

// The operands are already copied out to the full width. Excluded lanes are replaced afterwards.
static const Step *run_call(const Step *step, Machine *machine) {
  char *r = machine->registers;
  int count = step_lanes(step, machine);
  if (step->in[2] == NO_REGISTER || memchr(r + step->in[2], 1, step->is_wide[2] ? count : 1))
    machine->library[step->n](r + step->out, r + step->in[0], r + step->in[1], count);
  return step + 1;
}

// What the decoder knows of a value.
typedef struct {
  int32_t reg;
  int32_t depth;      // How many loops it lives in.
  KValue last_use;    // Its register is free after this instruction.
  KValue first_dying; // The values whose last use is this instruction, linked by `next_dying`.
  KValue next_dying;
  KValue end;       // Of a loop.
  int32_t body;     // Of a loop: the step that each trip starts at.
  int16_t capacity; // The lanes of a wide value, or those of one trip of a loop.
  bool fills_chunk; // It has one lane, and wide steps read it.
} Slot;

typedef LIST(int32_t) Registers;

typedef struct {
  Arena *arena;
  const KInstruction *code;
  int32_t count;
  Slot *slots;
  LIST(Step) steps;
  Registers free[SIZE_CLASSES];
  int32_t scratch_bytes;
  int32_t next_small; // Within a cache line that is shared out to one-lane values.
  KValue lane_loop;   // The open one.
} Decoder;

static bool is_wide(const Decoder *d, KValue value) { return d->code[value].lanes > 1; }

static bool is_carry_of(const Decoder *d, KValue value, KValue loop) {
  return d->code[value].op == K_CARRY && d->code[value].operands[0] == loop;
}

// Whether a LANES loop may take more than `width` lanes at a time.
static bool can_widen(const Decoder *d, KValue loop) {
  if (d->code[loop].width == 1 || d->code[loop + 1].op == K_CARRY) return false;
  for (KValue v = loop + 1; v < d->slots[loop].end; v++)
    for (int i = 0; i < 4; i++) {
      KValue operand = d->code[v].operands[i];
      if (operand < loop && is_wide(d, operand)) return false;
    }
  return true;
}

static void note_uses(Decoder *d, KValue user, const KValue *open_loops, int depth) {
  const KInstruction *in = &d->code[user];
  bool is_access = in->op == K_LOAD || in->op == K_STORE;
  bool reads_chunks = is_wide(d, in->op == K_NEXT ? in->operands[0] : user) && !is_access;
  for (int i = 0; i < 4; i++) {
    KValue operand = in->operands[i];
    if (!operand || (i == 0 && (in->op == K_CARRY || in->op == K_LANE))) continue;
    Slot *slot = &d->slots[operand];
    // A value from outside a loop is needed again on the next trip.
    KValue until = slot->depth < depth ? d->slots[open_loops[slot->depth]].end : user;
    if (until > slot->last_use) slot->last_use = until;
    slot->fills_chunk |= reads_chunks && !is_wide(d, operand);
  }
}

static void find_lifetimes(Decoder *d) {
  for (KValue v = 1; v < d->count; v++)
    if (d->code[v].op == K_END) d->slots[d->code[v].operands[0]].end = v;
  KValue *open_loops = NEW(d->arena, KValue, d->count);
  int depth = 0;
  for (KValue v = 1; v < d->count; v++) {
    const KInstruction *in = &d->code[v];
    if (kop_is_loop(in->op)) open_loops[depth++] = v;
    note_uses(d, v, open_loops, depth);
    d->slots[v].depth = depth - (in->op == K_CARRY);
    d->slots[v].last_use = in->op == K_CARRY ? d->slots[in->operands[0]].end : v;
    depth -= in->op == K_END;
  }
  for (KValue v = 1; v < d->count; v++) {
    if (!is_wide(d, v) || d->code[v].op == K_STORE) continue;
    Slot *last = &d->slots[d->slots[v].last_use];
    d->slots[v].next_dying = last->first_dying;
    last->first_dying = v;
  }
}

static int size_class(KType type, int lanes) {
  int64_t bytes = max64(CACHE_LINE, round_up(lanes, CHUNK_LANES) * ktype_bytes(type));
  return 64 - __builtin_clzll(bytes - 1);
}

static int32_t grow_scratch(Decoder *d, int32_t bytes) {
  d->scratch_bytes += bytes;
  return d->scratch_bytes - bytes;
}

static int32_t take_register(Decoder *d, KType type, int lanes) {
  if (lanes == 1) {
    if (d->next_small % CACHE_LINE == 0) d->next_small = grow_scratch(d, CACHE_LINE);
    d->next_small += sizeof(int64_t);
    return d->next_small - (int32_t)sizeof(int64_t);
  }
  int size = size_class(type, lanes);
  Registers *free = &d->free[size];
  return free->count ? free->at[--free->count] : grow_scratch(d, 1 << size);
}

static void release_register(Decoder *d, KType type, int lanes, int32_t reg) {
  if (lanes > 1) PUSH(d->arena, &d->free[size_class(type, lanes)], reg);
}

static void assign_register(Decoder *d, KValue value) {
  const KInstruction *in = &d->code[value];
  Slot *slot = &d->slots[value];
  bool is_tile = d->lane_loop && is_wide(d, value);
  slot->capacity = (int16_t)(is_tile ? d->slots[d->lane_loop].capacity : in->lanes);
  slot->reg = slot->fills_chunk ? grow_scratch(d, 1 << size_class(in->type, CHUNK_LANES))
                                : take_register(d, in->type, slot->capacity);
}

// A step that computes `value` from its operands, lacking only its function.
static Step step_for(const Decoder *d, KValue value) {
  const KInstruction *in = &d->code[value];
  Step step = {.n = in->n, .out = d->slots[value].reg, .buffer = in->buffer};
  step.op = in->op;
  step.type = in->type;
  step.lanes = d->lane_loop && in->lanes > 1 ? 0 : in->lanes;
  for (int i = 0; i < 4; i++) {
    step.in[i] = d->slots[in->operands[i]].reg;
    step.is_wide[i] = is_wide(d, in->operands[i]);
  }
  step.has_long_offsets = d->code[in->operands[1]].type == K_I64;
  return step;
}

static void add_step(Decoder *d, StepFunction *run, Step step) {
  step.run = run;
  PUSH(d->arena, &d->steps, step);
}

// Follows each write to a value.
static void add_fill(Decoder *d, KValue value) {
  if (d->slots[value].fills_chunk)
    add_step(d, lane_functions(d->code[value].type)->fill_chunk, step_for(d, value));
}

// Copies to the register `to`, with the type and lanes of `like`.
static void add_copy(Decoder *d, Step like, int32_t to, int32_t from, bool from_is_wide) {
  Step copy = {.out = to, .in = {from}, .lanes = like.lanes, .type = like.type};
  copy.is_wide[0] = from_is_wide;
  add_step(d, like.lanes == 1 ? run_copy_one : run_copy_wide, copy);
}

// The type whose LaneFunctions do an op. Those of integers move the bits of floats too.
static KType function_type(KOp op, KType operand_type) {
  if (!ktype_is_float(operand_type) || (op != K_SELECT && op != K_BITCAST)) return operand_type;
  return operand_type == K_F32 ? K_I32 : K_I64;
}

static void add_arithmetic(Decoder *d, Step step, KType operand_type) {
  const LaneFunctions *functions = lane_functions(function_type(step.op, operand_type));
  add_step(d, step.lanes == 1 ? functions->compute_one : functions->compute_wide, step);
}

static void decode_call(Decoder *d, KValue value) {
  const KInstruction *in = &d->code[value];
  Step call = step_for(d, value);
  Step select = call;
  int lanes = d->slots[value].capacity;
  int32_t spare = take_register(d, in->type, lanes);
  if (in->operands[2]) call.out = take_register(d, in->type, lanes);
  for (int i = 0; i < 2; i++) {
    if (lanes == 1 || !in->operands[i] || call.is_wide[i]) continue;
    int32_t widened = i ? spare : call.out;
    add_copy(d, call, widened, call.in[i], false);
    call.in[i] = widened;
  }
  add_step(d, run_call, call);
  release_register(d, in->type, lanes, spare);
  if (!in->operands[2]) return;
  select.op = K_SELECT;
  memcpy(select.in, (int32_t[]){call.in[2], call.out, call.in[3], NO_REGISTER}, sizeof select.in);
  memcpy(select.is_wide, (bool[]){call.is_wide[2], true, call.is_wide[3], false}, 4);
  add_arithmetic(d, select, in->type);
  release_register(d, in->type, lanes, call.out);
}

static void decode_value(Decoder *d, KValue value) {
  const KInstruction *in = &d->code[value];
  if (in->op != K_STORE) assign_register(d, value);
  Step step = step_for(d, value);
  const LaneFunctions *functions = lane_functions(in->type);
  bool wide = is_wide(d, value);
  switch (in->op) {
  case K_CONST: add_step(d, run_constant, step); break;
  case K_TASK_BEGIN:
  case K_TASK_END: add_step(d, run_task_bound, step); break;
  case K_LANE: add_step(d, wide ? run_lane_numbers : run_constant, step); break;
  case K_HALF:
    step.n *= in->lanes;
    add_step(d, run_copy_wide, step);
    break;
  case K_LOAD: add_step(d, wide ? functions->load_wide : functions->load_one, step); break;
  case K_STORE: add_step(d, wide ? functions->store_wide : functions->store_one, step); break;
  case K_CALL: decode_call(d, value); break;
  default: add_arithmetic(d, step, d->code[in->operands[kop_operand_count(in->op) - 1]].type);
  }
  add_fill(d, value);
}

static Step loop_step(const Decoder *d, KValue loop) {
  Step step = step_for(d, loop);
  step.n = d->slots[loop].capacity;
  return step;
}

static bool is_conditional(const KInstruction *loop) { return loop->op == K_LOOP && loop->n; }

static void decode_loop(Decoder *d, KValue loop) {
  const KInstruction *in = &d->code[loop];
  assign_register(d, loop);
  add_step(d, run_copy_one, step_for(d, loop));
  for (KValue carry = loop + 1; is_carry_of(d, carry, loop); carry++) {
    assign_register(d, carry);
    Step step = step_for(d, carry);
    add_copy(d, step, step.out, step.in[1], step.is_wide[1]);
    add_fill(d, carry);
  }
  if (is_conditional(in)) add_step(d, run_if_any, step_for(d, loop));
  d->slots[loop].body = d->steps.count;
  add_fill(d, loop);
  if (in->op != K_LANES) return;
  int64_t tile = max64(in->width, min64(TILE_LANES, in->n));
  d->slots[loop].capacity = (int16_t)(can_widen(d, loop) ? tile : in->width);
  d->lane_loop = loop;
  add_step(d, run_activate_lanes, loop_step(d, loop));
}

// Does the NEXT instructions that precede `end`, and closes the loop.
static void decode_end(Decoder *d, KValue end) {
  KValue loop = d->code[end].operands[0];
  KValue first = end;
  while (d->code[first - 1].op == K_NEXT) first--;
  // A carry that is handed to another is set aside before any is overwritten.
  for (KValue next = first; next < end; next++) {
    KValue value = d->code[next].operands[1];
    const Slot *from = &d->slots[value];
    d->slots[next].reg = from->reg;
    if (!is_carry_of(d, value, loop)) continue;
    d->slots[next].reg = grow_scratch(d, 1 << size_class(d->code[value].type, from->capacity));
    Step like = step_for(d, value);
    if (from->fills_chunk) like.lanes = CHUNK_LANES;
    add_copy(d, like, d->slots[next].reg, from->reg, true);
  }
  for (KValue next = first; next < end; next++) {
    const KValue *operands = d->code[next].operands;
    Step carry = step_for(d, operands[0]);
    add_copy(d, carry, carry.out, d->slots[next].reg, is_wide(d, operands[1]));
    add_fill(d, operands[0]);
  }
  Step step = loop_step(d, loop);
  step.jump = d->slots[loop].body - d->steps.count;
  if (is_conditional(&d->code[loop])) d->steps.at[d->slots[loop].body - 1].jump = 2 - step.jump;
  KValue proceed = d->code[end].operands[1];
  step.in[2] = d->slots[proceed].reg;
  add_step(d, proceed ? run_end_while : run_end, step);
  if (loop == d->lane_loop) d->lane_loop = 0;
}

const Interpreter *interpreter_new(Arena *arena, const Kernel *kernel) {
  Decoder d = {.arena = arena, .code = kernel->code, .count = kernel->count};
  d.slots = NEW(arena, Slot, kernel->count);
  d.steps.capacity = kernel->count + kernel->count / 2 + 4;
  d.steps.at = NEW(arena, Step, d.steps.capacity);
  take_register(&d, K_I64, 1); // NO_REGISTER.
  find_lifetimes(&d);
  for (KValue v = 1; v < kernel->count; v++) {
    KOp op = d.code[v].op;
    if (kop_is_loop(op))
      decode_loop(&d, v);
    else if (op == K_END)
      decode_end(&d, v);
    else if (op != K_CARRY && op != K_NEXT)
      decode_value(&d, v);
    for (KValue dead = d.slots[v].first_dying; dead; dead = d.slots[dead].next_dying)
      release_register(&d, d.code[dead].type, d.slots[dead].capacity, d.slots[dead].reg);
  }
  add_step(&d, run_stop, (Step){0});
  Interpreter *interpreter = NEW(arena, Interpreter, 1);
  *interpreter = (Interpreter){d.steps.at, d.scratch_bytes, math_library(cpu_host()->isa)};
  return interpreter;
}

size_t interpreter_scratch_bytes(const Interpreter *interpreter) {
  return interpreter->scratch_bytes;
}

void interpreter_run(const Interpreter *interpreter, void *const *buffers, int64_t begin,
                     int64_t end, void *scratch) {
  Machine machine = {scratch, buffers, interpreter->library, {begin, end}};
  for (const Step *step = interpreter->steps; step;) step = step->run(step, &machine);
}

int64_t interpret_constants(const KInstruction *in, KType operand_type, const int64_t operands[3]) {
  int64_t registers[] = {0, operands[0], operands[1], operands[2]};
  Step step = {.in = {8, 16, 24}, .op = in->op, .type = in->type};
  Machine machine = {.registers = (char *)registers};
  bool uses_floats = ktype_is_float(operand_type) || ktype_is_float(in->type);
  uint64_t mode = uses_floats ? float_mode_enter() : 0;
  lane_functions(function_type(in->op, operand_type))->compute_one(&step, &machine);
  if (uses_floats) float_mode_restore(mode);
  return registers[0];
}
