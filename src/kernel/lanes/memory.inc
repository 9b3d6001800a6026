// Loads and stores of elements of one size. A template: see lanes.c.

// A word that holds a c64 is aligned only to its parts.
typedef Lane __attribute__((aligned(1))) TYPED(Stored);

// Lane 0's element, before lane offsets. It may lie outside the buffer if that lane is masked off.
INLINE TYPED(Stored) *TYPED(first_element)(const Step *step, const Machine *machine) {
  uint64_t offset = *(const uint64_t *)(machine->registers + step->in[0]);
  uintptr_t address = (uintptr_t)machine->buffers[step->buffer] + offset * sizeof(Lane);
  return (TYPED(Stored) *)address;
}

INLINE bool TYPED(is_all_masked)(const Step *step, const Machine *machine) {
  return step->in[2] != NO_REGISTER && !step->is_wide[2] && !machine->registers[step->in[2]];
}

// Moves lanes to or from `lanes`, which for a store has a `lane_step` of 0 or 1.
INLINE void TYPED(move_any)(bool is_store, const Step *step, const Machine *machine, Lane *lanes,
                            int lane_step) {
  TYPED(Stored) *memory = TYPED(first_element)(step, machine);
  const void *offsets = step->in[1] != NO_REGISTER ? machine->registers + step->in[1] : NULL;
  const char *mask = step->is_wide[2] ? machine->registers + step->in[2] : NULL;
  int64_t count = step_lanes(step, machine);
  int64_t stride = step->n;
  bool is_long = step->has_long_offsets;
  for (int64_t i = 0; i < count; i++) {
    int64_t at = i * stride;
    if (mask && !mask[i]) {
      if (!is_store) lanes[i] = 0;
      continue;
    }
    if (offsets) at += is_long ? ((const int64_t *)offsets)[i] : ((const int32_t *)offsets)[i];
    if (is_store)
      memory[at] = lanes[i * lane_step];
    else
      lanes[i] = memory[at];
  }
}

INLINE void TYPED(copy_strided)(TYPED(Stored) *restrict to, int64_t to_stride,
                                const TYPED(Stored) *restrict from, int64_t from_stride,
                                int64_t count) {
  for (int64_t i = 0; i < count; i++) to[i * to_stride] = from[i * from_stride];
}

static const Step *TYPED(load_one)(const Step *step, Machine *machine) {
  *(Lane *)(machine->registers + step->out) =
      (Lane)(TYPED(is_all_masked)(step, machine) ? 0 : *TYPED(first_element)(step, machine));
  return step + 1;
}

static const Step *TYPED(store_one)(const Step *step, Machine *machine) {
  if (!TYPED(is_all_masked)(step, machine))
    *TYPED(first_element)(step, machine) = *(const Lane *)(machine->registers + step->in[3]);
  return step + 1;
}

static const Step *TYPED(load_wide)(const Step *step, Machine *machine) {
  Lane *out = (Lane *)(machine->registers + step->out);
  const TYPED(Stored) *memory = TYPED(first_element)(step, machine);
  int count = step_lanes(step, machine);
  if (TYPED(is_all_masked)(step, machine))
    memset(out, 0, count * sizeof(Lane));
  else if (step->is_wide[1] || step->is_wide[2])
    TYPED(move_any)(false, step, machine, out, 1);
  else if (step->n == 1)
    memcpy(out, memory, count * sizeof(Lane));
  else if (step->n == 2)
    TYPED(copy_strided)(out, 1, memory, 2, count);
  else
    TYPED(copy_strided)(out, 1, memory, step->n, count);
  return step + 1;
}

static const Step *TYPED(store_wide)(const Step *step, Machine *machine) {
  if (TYPED(is_all_masked)(step, machine)) return step + 1;
  Lane *lanes = (Lane *)(machine->registers + step->in[3]);
  TYPED(Stored) *memory = TYPED(first_element)(step, machine);
  int count = step_lanes(step, machine);
  if (step->is_wide[1] || step->is_wide[2])
    TYPED(move_any)(true, step, machine, lanes, step->is_wide[3]);
  else if (step->n == 1 && step->is_wide[3])
    memcpy(memory, lanes, count * sizeof(Lane));
  else if (step->n == 1)
    TYPED(copy_strided)(memory, 1, lanes, 0, count);
  else
    TYPED(copy_strided)(memory, step->n, lanes, step->is_wide[3], count);
  return step + 1;
}

static const Step *TYPED(fill_chunk)(const Step *step, Machine *machine) {
  Lane *lanes = (Lane *)(machine->registers + step->out);
  Lane first = lanes[0];
  for (int i = 0; i < CHUNK_LANES; i++) lanes[i] = first;
  return step + 1;
}
