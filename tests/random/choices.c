#include "choices.h"

static Arena *log_arena;
static Choices made, overridden;
static Step step;

uint64_t next_bits(uint64_t *state) {
  ++*state;
  return *state = hash_bytes(state, sizeof *state, 0);
}

void choices_begin(Arena *arena, uint64_t seed, Choices overrides) {
  log_arena = arena;
  made = (Choices){0};
  overridden = overrides;
  step = (Step){seed};
}

Choices choices_made(void) { return made; }

static uint64_t next_key(void) {
  step.count++;
  return hash_bytes(&step, sizeof step, 0);
}

Step step_begin(void) {
  uint64_t key = next_key();
  Step outer = step;
  step = (Step){key};
  return outer;
}

void step_end(Step outer) { step = outer; }

static int64_t settle(Choice choice, int64_t bound) {
  EACH (override, overridden)
    if (override->key == choice.key) choice.value = min64(override->value, bound - 1);
  PUSH(log_arena, &made, choice);
  return choice.value;
}

int64_t below(int64_t bound) {
  uint64_t key = next_key();
  return bound > 1 ? settle((Choice){key, (int64_t)(key % (uint64_t)bound)}, bound) : 0;
}

bool is_kept(void) { return settle((Choice){next_key(), 1}, 2); }

Ints shuffled(Arena *arena, int count) {
  Ints order = LIST_NEW(arena, Ints, count);
  for (int i = 0; i < count; i++) {
    int64_t j = i - below(i + 1);
    order.at[i] = order.at[j];
    order.at[j] = i;
  }
  return order;
}

Ints some_axes(Arena *arena, int rank) {
  Ints axes = shuffled(arena, rank);
  axes.count = (int)below(rank + 1);
  return axes;
}

Ints ints_between(Arena *arena, int count, int64_t low, int64_t high) {
  Ints ints = LIST_NEW(arena, Ints, count);
  EACH (value, ints) *value = between(low, high);
  return ints;
}
