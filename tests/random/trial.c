#include "trial.h"

#include "api/message.h"
#include "base/cpu.h"
#include "base/pool.h"
#include "peer.h"
#include "runtime/memory/buffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SEVERAL_THREADS = 3 };

Trial trial_begin(Arena *arena, uint64_t seed, Choices overrides) {
  choices_begin(arena, seed, overrides);
  Style style = random_style(arena);
  return (Trial){arena, seed, random_program(arena, &style), style.most_elements > 1000};
}

typedef struct {
  sy_compile_options options;
  Isa isa;
  bool has_threads, donates;
} Setup;

static void check(const Trial *t, sy_status status) {
  if (status) arena_raise(t->arena, status);
}

static Setup usual_setup(void) {
  Isa best = ISA_COUNT - 1;
  while (!isa_is_supported(best)) best--;
  return (Setup){{.executor = SY_EXECUTOR_INTERPRETER}, best};
}

// The environment is read only once, so the settled values are changed here. There are several
// threads even on one core.
static sy_client *enter_setup(const Trial *t, const Setup *setup) {
  static sy_client *clients[ISA_COUNT];
  Cpu *cpu = (Cpu *)cpu_host();
  cpu->isa = setup->isa;
  cpu->threads = SEVERAL_THREADS;
  pool_limit_threads(setup->has_threads ? 0 : 1);
  if (!clients[setup->isa]) check(t, sy_client_create("host", &clients[setup->isa]));
  return clients[setup->isa];
}

static Arrays run(Trial *t, Setup setup) {
  sy_executable *executable;
  check(t, compile_module(enter_setup(t, &setup), &t->program.module, setup.options, &executable));
  const sy_signature *s = sy_executable_signature(executable);
  sy_buffer **inputs = NEW(t->arena, sy_buffer *, s->parameter_count);
  sy_buffer **outputs = NEW(t->arena, sy_buffer *, s->result_count);
  bool *donate = NEW(t->arena, bool, s->parameter_count);
  for (int i = 0; i < s->parameter_count; i++) {
    donate[i] = setup.donates && s->parameters[i].donatable;
    check(t, sy_buffer_create(s->devices[0], s->parameters[i].shape, t->program.inputs.at[i],
                              &inputs[i]));
  }
  check(t, sy_execute(executable, inputs, s->parameter_count, &(sy_execute_options){donate},
                      outputs, s->result_count));
  for (int i = 0; i < s->parameter_count; i++) {
    size_t size = sy_shape_bytes(s->parameters[i].shape);
    if (donate[i]) continue;
    if (size && memcmp(sy_buffer_data(inputs[i]), t->program.inputs.at[i], size) != 0)
      fail(t->arena, SY_INTERNAL, "input %d was overwritten", i);
    sy_buffer_release(inputs[i]);
  }
  Arrays results = LIST_NEW(t->arena, Arrays, s->result_count);
  for (int i = 0; i < s->result_count; i++) {
    size_t size = sy_shape_bytes(s->results[i].shape);
    results.at[i] = arena_copy(t->arena, sy_buffer_data(outputs[i]), size);
    // The next run may get this memory, and must not find its answer there.
    if (size) memset(outputs[i]->data, 0x5a, size);
    sy_buffer_release(outputs[i]);
  }
  sy_executable_release(executable);
  return results;
}

static Arrays usual_results(Trial *t) {
  if (!t->usual.count) t->usual = run(t, usual_setup());
  return t->usual;
}

static bool elements_agree(Dtype dtype, const char *a, const char *b, double error, bool by_bits) {
  if (memcmp(a, b, (size_t)dtype_bytes(dtype)) == 0) return true;
  if (!dtype_is_float(dtype))
    return !by_bits && element_to_int(dtype, a) == element_to_int(dtype, b);
  double x = element_to_double(dtype, a), y = element_to_double(dtype, b);
  return (isnan(x) && isnan(y)) || (!by_bits && (x == y || fabs(x - y) <= 2 * error));
}

static Finding compare(Trial *t, Arrays expected, Arrays found, bool by_bits, const char *how) {
  Nodes results = t->program.module.entry->results;
  for (int i = 0; i < results.count; i++) {
    Dtype part = dtype_real(results.at[i]->shape.dtype);
    const char *a = expected.at[i], *b = found.at[i];
    int64_t size = shape_bytes(results.at[i]->shape), step = dtype_bytes(part);
    if (!size || memcmp(a, b, (size_t)size) == 0) continue;
    for (int64_t at = 0; at < size; at += step) {
      if (elements_agree(part, a + at, b + at, t->program.errors[i], by_bits)) continue;
      snprintf(
          t->fault, sizeof t->fault, "result %d, element %" PRId64 ": %s, but %s %s (error %g)", i,
          at / dtype_bytes(results.at[i]->shape.dtype), element_phrase((sy_dtype)part, a + at).text,
          element_phrase((sy_dtype)part, b + at).text, how, t->program.errors[i]);
      return FINDING_FAULT;
    }
  }
  return FINDING_AGREES;
}

static Finding vary(Trial *t, Setup setup, bool by_bits, const char *how) {
  if (t->program.is_unruly && !by_bits) return FINDING_SKIPPED;
  setup.donates = true;
  Arrays usual = usual_results(t);
  return compare(t, usual, run(t, setup), by_bits, how);
}

static Finding judge_unoptimised(Trial *t) {
  Setup setup = usual_setup();
  setup.options.unoptimized = true;
  return vary(t, setup, false, "with -O0");
}

static Finding judge_passes(Trial *t) {
  uint64_t state = t->seed;
  Text off = {.arena = t->arena};
  for (int i = 0; sy_pass_name(i); i++)
    if (next_bits(&state) % 4 == 0) text_format(&off, "%s%s", off.size ? "," : "", sy_pass_name(i));
  Setup setup = usual_setup();
  setup.options.disabled_passes = text_string(&off);
  setup.options.fusion_limit = next_bits(&state) % 3 ? 0 : 2 + (int)(next_bits(&state) % 10);
  return vary(t, setup, false,
              arena_format(t->arena, "without [%s] and with a fusion limit of %d",
                           text_string(&off), setup.options.fusion_limit));
}

static Finding judge_native(Trial *t) {
  Setup setup = usual_setup();
  setup.options.executor = SY_EXECUTOR_NATIVE;
  setup.has_threads = t->is_large;
  return vary(t, setup, true, "in machine code");
}

static Finding judge_threads(Trial *t) {
  Setup setup = usual_setup();
  setup.has_threads = true;
  return t->is_large ? vary(t, setup, true, "on several threads") : FINDING_SKIPPED;
}

// Each seed takes one of the other instruction sets that this processor has.
static bool choose_other_isa(const Trial *t, Setup *setup) {
  Isa others[ISA_COUNT];
  uint64_t count = 0, state = t->seed;
  for (Isa isa = 0; isa < setup->isa; isa++)
    if (isa_is_supported(isa)) others[count++] = isa;
  if (count) setup->isa = others[next_bits(&state) % count];
  return count;
}

static Finding judge_isa(Trial *t) {
  Setup setup = usual_setup();
  if (!choose_other_isa(t, &setup)) return FINDING_SKIPPED;
  return vary(t, setup, false, arena_format(t->arena, "with %s", isa_name(setup.isa)));
}

static Finding judge_native_isa(Trial *t) {
  Setup setup = usual_setup();
  if (!choose_other_isa(t, &setup)) return FINDING_SKIPPED;
  Arrays interpreted = run(t, setup);
  setup.options.executor = SY_EXECUTOR_NATIVE;
  return compare(t, interpreted, run(t, setup), true,
                 arena_format(t->arena, "in machine code for %s", isa_name(setup.isa)));
}

// NumPy has nothing like XLA's generators, so the reference leaves that op to XLA, which is slow.
static bool draws_bits(const Function *function) {
  EACH (node, function->nodes) {
    if ((*node)->op == OP_RNG_BITS) return true;
    EACH (region, (*node)->regions)
      if (draws_bits(*region)) return true;
  }
  return false;
}

static Finding compare_with_numpy(Trial *t) {
  Arrays usual = usual_results(t);
  return compare(t, usual, ask_numpy(t->arena, &t->program), false, "from NumPy");
}

static Finding judge_numpy(Trial *t) {
  if (t->program.is_unruly || draws_bits(t->program.module.entry)) return FINDING_SKIPPED;
  return compare_with_numpy(t);
}

static Finding judge_xla(Trial *t) {
  if (t->program.is_unruly) return FINDING_SKIPPED;
  Arrays usual = usual_results(t), theirs;
  if (!ask_xla(t->arena, &t->program, &theirs)) return FINDING_XLA_REFUSES;
  if (compare(t, usual, theirs, false, "from XLA") == FINDING_AGREES) return FINDING_AGREES;
  return compare_with_numpy(t) == FINDING_AGREES ? FINDING_XLA_IS_WRONG : FINDING_FAULT;
}

const Comparison comparisons[] = {
    {"O0", judge_unoptimised},    {"passes", judge_passes}, {"isa", judge_isa},
    {"threads", judge_threads},   {"native", judge_native}, {"native-isa", judge_native_isa},
    {"numpy", judge_numpy, true}, {"xla", judge_xla, true}, {0},
};
