// The emitter's structure: where instructions go, which are shared, and their final order.
//
// Each loop keeps a list of its instructions. A loop joins its parent's list only when it closes,
// so whatever was hoisted out of it meanwhile comes before it.
#include "kernel/emit_internal.h"

#include "base/list.h"

#include <assert.h>
#include <string.h>

typedef struct {
  KValue first, last;
} Sequence;

typedef struct {
  KInstruction in;
  KValue loop;       // The one it lives in; 0 is the kernel itself.
  KValue following;  // In its sequence.
  KValue next_value; // Of a carry; or of a loop, the condition of its END.
  // The rest is for loops, whose own values live inside them.
  KValue parent;
  Sequence carries, body;
  int32_t depth;
  bool is_open;
} Entry;

struct Emitter {
  Arena *arena;
  LIST(Entry) entries;
  KValue *shared; // An open-addressed set of the pure instructions, at most half full.
  uint32_t shared_count, shared_capacity;
  KValue innermost, lane_loop;
};

enum { FIRST_CAPACITY = 32 };

Emitter *emitter_new(Arena *arena) {
  Emitter *e = NEW(arena, Emitter, 1);
  e->arena = arena;
  e->entries.at = NEW(arena, Entry, FIRST_CAPACITY);
  e->entries.capacity = FIRST_CAPACITY;
  PUSH(arena, &e->entries, (Entry){.is_open = true});
  e->shared_capacity = 2 * FIRST_CAPACITY;
  e->shared = NEW(arena, KValue, e->shared_capacity);
  return e;
}

Arena *emitter_arena(const Emitter *e) { return e->arena; }

static Entry *entry(const Emitter *e, KValue value) { return &e->entries.at[value]; }

KInstruction k_instruction(const Emitter *e, KValue value) { return entry(e, value)->in; }
KType k_type(const Emitter *e, KValue value) { return entry(e, value)->in.type; }
int k_lanes(const Emitter *e, KValue value) { return entry(e, value)->in.lanes; }

int k_depth(const Emitter *e, KValue value) { return entry(e, entry(e, value)->loop)->depth; }

bool k_is_constant(const Emitter *e, KValue value, int64_t *out_bits) {
  const KInstruction *in = &entry(e, value)->in;
  if (in->op == K_CONST) *out_bits = in->n;
  return in->op == K_CONST;
}

bool k_is_visible(const Emitter *e, KValue value) {
  return entry(e, entry(e, value)->loop)->is_open;
}

static KValue add_entry(Emitter *e, KInstruction in, KValue loop) {
  PUSH(e->arena, &e->entries, (Entry){.in = in, .loop = loop});
  return e->entries.count - 1;
}

static void append(Emitter *e, Sequence *sequence, KValue value) {
  *(sequence->last ? &entry(e, sequence->last)->following : &sequence->first) = value;
  sequence->last = value;
}

static KValue place(Emitter *e, KInstruction in, KValue loop) {
  KValue value = add_entry(e, in, loop);
  append(e, &entry(e, loop)->body, value);
  return value;
}

// The innermost of `outermost` and the loops that the operands live in.
static KValue loop_needed(const Emitter *e, const KInstruction *in, KValue outermost) {
  KValue needed = outermost;
  for (int i = 0; i < 4; i++) {
    KValue loop = entry(e, in->operands[i])->loop;
    assert(entry(e, loop)->is_open);
    if (entry(e, loop)->depth > entry(e, needed)->depth) needed = loop;
  }
  return needed;
}

static KValue *shared_slot(const Emitter *e, const KInstruction *in) {
  uint64_t words[sizeof *in / sizeof(uint64_t)];
  memcpy(words, in, sizeof words);
  uint64_t hash = 0;
  for (int i = 0; i < COUNT_OF(words); i++) {
    hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  for (;; hash++) {
    KValue *slot = &e->shared[hash & (e->shared_capacity - 1)];
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): an instruction has no padding.
    if (!*slot || !memcmp(&entry(e, *slot)->in, in, sizeof *in)) return slot;
  }
}

static void grow_shared(Emitter *e) {
  const KValue *old = e->shared;
  uint32_t old_capacity = e->shared_capacity;
  e->shared_capacity *= 4;
  e->shared = NEW(e->arena, KValue, e->shared_capacity);
  for (uint32_t i = 0; i < old_capacity; i++)
    if (old[i]) *shared_slot(e, &entry(e, old[i])->in) = old[i];
}

static KValue share(Emitter *e, KInstruction in, KValue outermost) {
  if (2 * e->shared_count >= e->shared_capacity) grow_shared(e);
  KValue *slot = shared_slot(e, &in);
  if (*slot && k_is_visible(e, *slot)) return *slot;
  e->shared_count += !*slot;
  *slot = place(e, in, loop_needed(e, &in, outermost));
  return *slot;
}

static void take_operand_lanes(const Emitter *e, KInstruction *in) {
  in->lanes = in->lanes ? in->lanes : 1;
  for (int i = 0; i < 4; i++) {
    int lanes = k_lanes(e, in->operands[i]);
    assert(lanes <= 1 || in->lanes == 1 || in->lanes == lanes);
    if (lanes > 1) in->lanes = (uint16_t)lanes;
  }
}

KValue k_pure(Emitter *e, KInstruction in) {
  take_operand_lanes(e, &in);
  return share(e, in, 0);
}

static KValue open_loop(Emitter *e, KInstruction in) {
  assert(k_type(e, in.operands[0]) == K_I64 && k_type(e, in.operands[1]) == K_I64);
  KValue loop = add_entry(e, in, e->entries.count);
  entry(e, loop)->parent = e->innermost;
  entry(e, loop)->depth = entry(e, e->innermost)->depth + 1;
  entry(e, loop)->is_open = true;
  e->innermost = loop;
  return loop;
}

KValue k_loop(Emitter *e, KValue begin, KValue end) {
  return open_loop(e, (KInstruction){K_LOOP, K_I64, 1, .operands = {begin, end}});
}

KValue k_if(Emitter *e, KValue condition) {
  KValue zero = k_bits(e, K_I64, 0), trips = k_select(e, condition, k_bits(e, K_I64, 1), zero);
  return open_loop(e, (KInstruction){K_LOOP, K_I64, 1, .operands = {zero, trips}, .n = 1});
}

KValue k_lane_loop(Emitter *e, KValue begin, KValue end, int64_t extent, int width) {
  assert(!e->lane_loop && width >= 1 && width <= KERNEL_MOST_LANES);
  e->lane_loop = open_loop(e, (KInstruction){K_LANES, K_I64, 1, {width}, {begin, end}, extent});
  return e->lane_loop;
}

void k_end(Emitter *e) {
  KValue loop = e->innermost;
  assert(loop);
  Entry *closing = entry(e, loop);
  e->innermost = closing->parent;
  closing->is_open = false;
  append(e, &entry(e, e->innermost)->body, loop);
  for (KValue carry = closing->carries.first; carry; carry = entry(e, carry)->following)
    entry(e, carry)->loop = e->innermost;
  if (loop == e->lane_loop) e->lane_loop = 0;
}

void k_end_while(Emitter *e, KValue proceed) {
  entry(e, e->innermost)->next_value = proceed;
  k_end(e);
}

KValue k_lane(Emitter *e, KValue lane_loop) {
  assert(lane_loop == e->lane_loop);
  int width = entry(e, lane_loop)->in.width;
  if (width == 1) return k_bits(e, K_I32, 0);
  return k_pure(e, (KInstruction){K_LANE, K_I32, (uint16_t)width, .operands = {lane_loop}});
}

KValue k_carry(Emitter *e, KValue initial, int lanes) {
  return k_carry_of(e, e->innermost, initial, lanes);
}

KValue k_carry_of(Emitter *e, KValue loop, KValue initial, int lanes) {
  assert(loop && entry(e, initial)->loop != loop && k_is_visible(e, initial));
  KInstruction in = {K_CARRY, k_type(e, initial), (uint16_t)lanes, .operands = {loop, initial}};
  KValue carry = add_entry(e, in, loop);
  entry(e, carry)->next_value = carry;
  append(e, &entry(e, loop)->carries, carry);
  return carry;
}

void k_next(Emitter *e, KValue carry, KValue value) {
  assert(k_type(e, carry) == k_type(e, value) && k_is_visible(e, value));
  assert(k_lanes(e, value) == 1 || k_lanes(e, value) == k_lanes(e, carry));
  entry(e, carry)->next_value = value;
}

KValue k_half(Emitter *e, KValue value, bool upper) {
  int lanes = k_lanes(e, value);
  if (lanes == 1) return value;
  KInstruction in = {K_HALF, k_type(e, value), lanes / 2, .operands = {value}, .n = upper};
  return share(e, in, 0);
}

// Makes a LOAD, or a STORE of `stored`. It has no lanes if its mask is known to be false.
static KInstruction access(Emitter *e, KType type, KAddress address, KValue stored) {
  assert(type != K_BOOL && k_type(e, address.offset) == K_I64 && k_lanes(e, address.offset) == 1);
  int64_t is_on = 1;
  if (k_is_constant(e, address.mask, &is_on)) address.mask = 0;
  if (!is_on) return (KInstruction){0};
  if (k_lanes(e, address.lane_offsets) == 1) {
    KValue common = k_cast(e, K_CONVERT, K_I64, address.lane_offsets);
    address.offset = k_binary(e, K_ADD, address.offset, common);
    address.lane_offsets = 0;
  }
  KInstruction in = {stored ? K_STORE : K_LOAD,
                     type,
                     1,
                     {address.buffer},
                     {address.offset, address.lane_offsets, address.mask, stored}};
  if (address.lane_stride && e->lane_loop) in.lanes = (uint16_t)entry(e, e->lane_loop)->in.width;
  take_operand_lanes(e, &in);
  in.n = in.lanes > 1 ? address.lane_stride : 0;
  return in;
}

KValue k_load(Emitter *e, KType type, KAddress address) {
  KInstruction in = access(e, type, address, 0);
  if (!in.lanes) return k_bits(e, type, 0);
  // Only its LANES loop knows which lanes of a wide load are active.
  return share(e, in, in.lanes > 1 ? e->lane_loop : 0);
}

KValue k_load_ordered(Emitter *e, KType type, KAddress address) {
  KInstruction in = access(e, type, address, 0);
  return in.lanes ? place(e, in, loop_needed(e, &in, e->innermost)) : k_bits(e, type, 0);
}

void k_store(Emitter *e, KAddress address, KValue value) {
  KInstruction in = access(e, k_type(e, value), address, value);
  if (in.lanes) place(e, in, loop_needed(e, &in, e->innermost));
}

typedef struct {
  const Emitter *e;
  KValue *positions; // Of each entry: nonzero once known to be used, and final once laid out.
  KValue *pending;
  int32_t pending_count;
  KInstruction *code;
  int32_t count;
} Layout;

static void mark_used(Layout *layout, KValue value) {
  if (!value || layout->positions[value]) return;
  layout->positions[value] = 1;
  layout->pending[layout->pending_count++] = value;
}

// Marks what the stores need, and returns how many instructions that makes.
static int32_t mark_all_used(Layout *layout) {
  const Emitter *e = layout->e;
  int32_t count = 1;
  for (KValue value = 1; value < e->entries.count; value++) {
    if (entry(e, value)->in.op == K_STORE) mark_used(layout, value);
  }
  while (layout->pending_count) {
    const Entry *used = entry(e, layout->pending[--layout->pending_count]);
    for (int i = 0; i < 4; i++) mark_used(layout, used->in.operands[i]);
    mark_used(layout, used->next_value);
    mark_used(layout, used->loop);
    mark_used(layout, used->parent);
    count += used->in.op == K_CARRY || kop_is_loop(used->in.op) ? 2 : 1;
  }
  return count;
}

static KValue lay_out(Layout *layout, KInstruction in) {
  for (int i = 0; i < 4; i++) in.operands[i] = layout->positions[in.operands[i]];
  layout->code[layout->count] = in;
  return layout->count++;
}

// Recurses as deep as loops nest.
static void lay_out_sequence(Layout *layout, Sequence sequence) {
  const Emitter *e = layout->e;
  for (KValue value = sequence.first; value; value = entry(e, value)->following) {
    if (!layout->positions[value]) continue;
    const Entry *item = entry(e, value);
    layout->positions[value] = lay_out(layout, item->in);
    if (!kop_is_loop(item->in.op)) continue;
    lay_out_sequence(layout, item->carries);
    lay_out_sequence(layout, item->body);
    for (KValue carry = item->carries.first; carry; carry = entry(e, carry)->following)
      if (layout->positions[carry])
        lay_out(layout, (KInstruction){K_NEXT, .operands = {carry, entry(e, carry)->next_value}});
    lay_out(layout, (KInstruction){K_END, .operands = {value, item->next_value}});
  }
}

Kernel emitter_finish(Emitter *e, int buffer_count) {
  assert(!e->innermost);
  Layout layout = {.e = e, .count = 1};
  layout.positions = NEW(e->arena, KValue, e->entries.count);
  layout.pending = NEW(e->arena, KValue, e->entries.count);
  layout.code = NEW(e->arena, KInstruction, mark_all_used(&layout));
  lay_out_sequence(&layout, entry(e, 0)->body);
  return (Kernel){layout.code, layout.count, buffer_count};
}
