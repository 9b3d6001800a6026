// A whole program: its style, its steps, and its results.
#include "api/program.h"
#include "generator.h"
#include "passes/sweep.h"

enum { MOST_VALUE_RANK = 5, MOST_RESULTS = 5 };
// Beyond this, comparing a value would say little.
static const double MOST_ERROR = 0.1;

// clang-format off
static const struct {
  Make *make;
  int weight;
} makers[] = {
  {make_arithmetic, 14}, {make_exact_op, 8}, {make_select, 5}, {make_convert, 5}, {make_bitcast, 1},
  {make_smooth, 5}, {make_quotient, 2}, {make_complex, 1}, {make_map, 1},
  {make_reshape, 6}, {make_broadcast, 4}, {make_transpose, 6}, {make_reverse, 2}, {make_slice, 5},
  {make_pad, 3}, {make_concatenate, 4}, {make_dynamic_slice, 2}, {make_update, 4}, {make_gather, 3},
  {make_scatter, 3}, {make_reduce, 7}, {make_double_reduce, 2}, {make_centred, 3}, {make_window, 2},
  {make_cumulative, 2}, {make_select_and_scatter, 1}, {make_sort, 2}, {make_top_k, 1},
  {make_dot, 8}, {make_ragged_dot, 1}, {make_convolution, 4}, {make_image_convolution, 2},
  {make_attention, 1}, {make_fft, 1}, {make_triangular, 1}, {make_batch_norm, 1},
  {make_random_bits, 1}, {make_loop, 5}, {make_branch, 3}, {make_barrier, 1},
};
// clang-format on

static Make *any_maker(void) {
  int total = 0, i = 0;
  for (int k = 0; k < COUNT_OF(makers); k++) total += makers[k].weight;
  for (int64_t rest = below(total); rest >= makers[i].weight; i++) rest -= makers[i].weight;
  return makers[i].make;
}

static bool is_usable(const Maker *m, Value x) {
  return (x.error <= MOST_ERROR || m->style->is_unruly) && node_rank(x.node) <= MOST_VALUE_RANK &&
         node_elements(x.node) <= 2 * m->style->most_elements &&
         (node_elements(x.node) || m->style->has_empty_arrays);
}

void make_values(Maker *m, int count) {
  Step all = step_begin();
  for (int i = 0; i < count; i++) {
    Step outer = step_begin();
    bool is_made = is_kept();
    Value operand = any_value(m), x = any_maker()(m, operand);
    if (m->style->is_unruly) x = opaque(x.node);
    if (!is_usable(m, x)) x = operand;
    if (m->style->has_one_dtype) x = converted(m, x, any_dtype(m));
    if (m->style->then) x = m->style->then(m, x);
    PUSH(m->b.arena, &m->values, is_made ? x : fresh(m, x.node->shape, x));
    step_end(outer);
  }
  step_end(all);
}

Style random_style(Arena *arena) {
  Style style = {one_in(25) ? 100000 : one_in(5) ? 5000 : 300};
  style.has_empty_arrays = one_in(10);
  style.is_unruly = one_in(6);
  for (int64_t count = between(1, 3); count > 0; count--) {
    Dtype dtype = ONE_OF(Dtype, DTYPE_F32, DTYPE_F32, DTYPE_F32, DTYPE_S32, DTYPE_BF16);
    if (one_in(3)) dtype = ONE_OF(Dtype, DTYPE_F64, DTYPE_F16, DTYPE_S8, DTYPE_S64, DTYPE_U32);
    if (one_in(5)) dtype = (Dtype)between(DTYPE_PRED, DTYPE_C128);
    PUSH(arena, &style.dtypes, dtype == DTYPE_F8E8M0FNU ? DTYPE_F32 : dtype);
  }
  return style;
}

// The latest value, those that nothing uses, and sometimes any other, or one like a parameter.
static Values choose_results(Maker *m) {
  bool *is_used = NEW(m->b.arena, bool, m->b.function->nodes.count);
  EACH (node, m->b.function->nodes)
    EACH (operand, (*node)->operands) is_used[(*operand)->id] = true;
  Values results = {0};
  for (int i = m->values.count - 1; i >= 0 && results.count < MOST_RESULTS; i--) {
    Value x = m->values.at[i];
    if (!is_used[x.node->id] || !results.count || one_in(12)) PUSH(m->b.arena, &results, x);
    is_used[x.node->id] = true;
  }
  Value first = m->values.at[0];
  if (one_in(2)) PUSH(m->b.arena, &results, value_of(m, first.node->shape));
  if (one_in(4)) PUSH(m->b.arena, &results, make_update(m, first));
  Values kept = {0};
  EACH (result, results) {
    Value x = m->style->has_one_dtype ? converted(m, *result, any_dtype(m)) : *result;
    if (is_kept() && is_usable(m, x)) PUSH(m->b.arena, &kept, x);
  }
  return kept;
}

// Without dead code, nor parameters that only it used.
static Function *without_waste(Arena *arena, Function *function, Arrays *inputs) {
  sweep(arena, function, true);
  bool *is_used = NEW(arena, bool, function->nodes.count);
  EACH (result, function->results) is_used[(*result)->id] = true;
  EACH (node, function->nodes)
    EACH (operand, (*node)->operands) is_used[(*operand)->id] = true;
  Builder b = builder_begin(arena, function->name);
  Nodes arguments = {0};
  Arrays used = {0};
  EACH (parameter, function->parameters) {
    Shape shape = (*parameter)->shape;
    if (is_used[(*parameter)->id]) PUSH(arena, &used, inputs->at[arguments.count]);
    PUSH(arena, &arguments,
         is_used[(*parameter)->id] ? build_parameter(&b, shape) : build_full(&b, shape, 0));
  }
  *inputs = used;
  function = builder_finish(&b, build_inline(&b, function, arguments));
  sweep(arena, function, true);
  return function;
}

static Port *choose_aliases(Arena *arena, const Function *entry) {
  Port *ports = NEW(arena, Port, entry->parameters.count);
  bool *is_taken = NEW(arena, bool, entry->results.count);
  for (int i = 0; i < entry->parameters.count; i++) {
    ports[i].alias = one_in(8) ? ANY_ALIAS : NO_ALIAS;
    for (int k = 0; k < entry->results.count && ports[i].alias < 0; k++) {
      if (is_taken[k] || !shape_equal(entry->results.at[k]->shape, entry->parameters.at[i]->shape))
        continue;
      is_taken[k] = one_in(2);
      if (is_taken[k]) ports[i].alias = k;
    }
  }
  return ports;
}

RandomProgram random_program(Arena *arena, Style *style) {
  Maker m = {builder_begin(arena, "main"), style};
  for (int i = 0; i < 2; i++) {
    Step outer = step_begin();
    Ints dims = any_dims(&m, ONE_OF(int, 1, 2, 2, 2, 3, 3, 4, 0));
    PUSH(arena, &m.values, any_fresh(&m, (Shape){any_dtype(&m), dims}));
    step_end(outer);
  }
  make_values(&m, (int)between(1, 16));
  Values results = choose_results(&m);
  RandomProgram program = {
      .inputs = style->inputs, NEW(arena, double, results.count), style->is_unruly};
  Nodes nodes = {0};
  EACH (result, results) {
    program.errors[nodes.count] = result->error;
    PUSH(arena, &nodes, result->node);
  }
  Function *entry = without_waste(arena, builder_finish(&m.b, nodes), &program.inputs);
  program.module = (Module){
      arena, "random", entry, choose_aliases(arena, entry), NEW(arena, Port, nodes.count), 1, 1};
  return program;
}

static Module same_module(Arena *arena, void *module) {
  (void)arena;
  return *(Module *)module;
}

sy_status compile_module(sy_client *client, const Module *module, sy_compile_options options,
                         sy_executable **out_executable) {
  sy_program *program;
  TRY(program_make(same_module, (void *)module, &program));
  options.uncached = true;
  sy_status status = sy_compile(client, program, &options, out_executable);
  sy_program_release(program);
  return status;
}
