// Comparing two sides, and finding the first op on which they diverge.
//
// Values can diverge and agree again, so halving the program could miss the first. Instead a probe
// (the same function, with other results) returns every value, a batch at a time, in order. If the
// first to diverge comes from a call, a branch or a loop, the search goes on inside it, from the
// operands that each side gave it.
#include "api/difference.h"
#include "api/part.h"
#include "runtime/memory/buffer.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SIDES = 2, MOST_PROBED_VALUES = 512, MOST_PROBED_BYTES = 256 << 20 };

typedef struct {
  sy_buffer **on[SIDES];
  int count;
} Arrays;

typedef struct {
  sy_executable *on[SIDES];
  int result_count;
} Probe;

typedef struct {
  sy_comparison comparison;
  Arena arena;
  const sy_program *program;
  sy_client *const *clients;
  sy_compare_options options;
  sy_compile_options compile[SIDES];
  Arrays inputs;
  Text within;
  // All that must be released, whether or not the search fails.
  LIST(Arrays) arrays;
  LIST(Probe *) probes;
  sy_program *part;
} Search;

static Arrays new_arrays(Search *s, int count) {
  Arrays arrays = {{NEW(&s->arena, sy_buffer *, count), NEW(&s->arena, sy_buffer *, count)}, count};
  PUSH(&s->arena, &s->arrays, arrays);
  return arrays;
}

static void drop_arrays(Arrays arrays) {
  for (int side = 0; side < SIDES; side++)
    for (int i = 0; i < arrays.count; i++) {
      sy_buffer_release(arrays.on[side][i]);
      arrays.on[side][i] = NULL;
    }
}

static void drop_probe(Probe *probe) {
  for (int side = 0; side < SIDES; side++) {
    sy_executable_release(probe->on[side]);
    probe->on[side] = NULL;
  }
}

static Probe *compile_program(Search *s, const sy_program *program) {
  Probe *probe = NEW(&s->arena, Probe, 1);
  PUSH(&s->arena, &s->probes, probe);
  probe->result_count = program->module.entry->results.count;
  for (int side = 0; side < SIDES; side++)
    arena_require(&s->arena,
                  sy_compile(s->clients[side], program, &s->compile[side], &probe->on[side]));
  return probe;
}

static Probe *compile_part(Search *s, ProgramPart part) {
  sy_program_release(s->part);
  s->part = NULL;
  arena_require(&s->arena, program_of_part(s->program, &part, &s->part));
  return compile_program(s, s->part);
}

static Probe *compile_probe(Search *s, const Function *function, Nodes results) {
  return compile_part(s, (ProgramPart){function, results});
}

static void run_into(Search *s, const Probe *probe, Arrays inputs, Arrays results) {
  drop_arrays(results);
  for (int side = 0; side < SIDES; side++)
    arena_require(&s->arena, sy_execute_whole(probe->on[side], inputs.on[side], inputs.count,
                                              results.on[side], results.count));
}

static Arrays run_once(Search *s, Probe *probe, Arrays inputs) {
  Arrays results = new_arrays(s, probe->result_count);
  run_into(s, probe, inputs, results);
  drop_probe(probe);
  return results;
}

static const void *elements(Search *s, Arrays arrays, int side, int index) {
  const void *data;
  arena_require(&s->arena, buffer_view(arrays.on[side][index], &data));
  return data;
}

static sy_difference measure(Search *s, Arrays arrays, int index) {
  return measure_difference(arrays.on[0][index]->shape, elements(s, arrays, 0, index),
                            elements(s, arrays, 1, index), &s->options);
}

// The same, in a form that outlives the arrays.
static sy_difference record(Search *s, Arrays arrays, int index) {
  sy_difference difference = measure(s, arrays, index);
  difference.shape.dims = ints_copy(&s->arena, arrays.on[0][index]->shape.dims).at;
  return difference;
}

// Or -1.
static int first_diverging(Search *s, Arrays arrays) {
  for (int i = 0; i < arrays.count; i++)
    if (measure(s, arrays, i).diverging_count) return i;
  return -1;
}

// The values that could be the first to diverge. Those of manually sharded code differ from device
// to device, so such code counts as one op.
static Nodes find_candidates(Search *s, const Function *function) {
  Nodes candidates = {0};
  bool *is_local = NEW(&s->arena, bool, function->nodes.count);
  EACH (item, function->nodes) {
    Node *node = *item;
    bool local = node->op == OP_TO_LOCAL ||
                 (s->program->module.partition_count > 1 && op_has(node->op, TRAIT_COLLECTIVE));
    EACH (operand, node->operands) local |= is_local[(*operand)->id];
    is_local[node->id] = local && node->op != OP_TO_GLOBAL;
    bool computes = node->op != OP_PARAMETER && node->op != OP_CONSTANT &&
                    node->op != OP_BROADCAST && node->op != OP_RESHAPE && node->op != OP_CONSTRAIN;
    if (computes && !is_local[node->id] && shape_bytes(node->shape))
      PUSH(&s->arena, &candidates, node);
  }
  return candidates;
}

// The first value of the function to diverge, or NULL.
static Node *find_first(Search *s, const Function *function, Arrays inputs,
                        sy_difference *out_difference) {
  Nodes candidates = find_candidates(s, function);
  for (int begin = 0, end = 0; begin < candidates.count; begin = end) {
    for (int64_t bytes = 0;
         end < candidates.count && end - begin < MOST_PROBED_VALUES && bytes < MOST_PROBED_BYTES;)
      bytes += shape_bytes(candidates.at[end++]->shape);
    Nodes batch = nodes_range(candidates, begin, end);
    Arrays values = run_once(s, compile_probe(s, function, batch), inputs);
    int first = first_diverging(s, values);
    if (first >= 0) *out_difference = record(s, values, first);
    drop_arrays(values);
    if (first >= 0) return batch.at[first];
  }
  return NULL;
}

static const char *place_of(Search *s, const Node *node) {
  Source source = node->source;
  Text text = {.arena = &s->arena};
  if (source.file) text_format(&text, "%s", source.file);
  if (source.file && source.line) text_format(&text, ":%d", source.line);
  if (source.file && source.line && source.column) text_format(&text, ":%d", source.column);
  return text_string(&text);
}

static const sy_divergence *search(Search *s, const Function *function, Arrays inputs);

static const sy_divergence *search_within(Search *s, const char *part, const Node *node, int region,
                                          Arrays inputs) {
  size_t outer_size = s->within.size;
  const char *place = place_of(s, node);
  text_format(&s->within, "%s%s%s\n", part, *place ? " at " : "", place);
  const sy_divergence *found = search(s, node->regions.at[region], inputs);
  s->within.size = outer_size;
  return found;
}

static const sy_divergence *search_loop(Search *s, const Node *loop, Arrays state) {
  const Function *condition = loop->regions.at[0], *body = loop->regions.at[1];
  const Probe *test = compile_probe(s, condition, condition->results);
  const Probe *step = compile_probe(s, body, body->results);
  Arrays goes_on = new_arrays(s, 1), next = new_arrays(s, state.count);
  for (int64_t trip = 1;; trip++) {
    run_into(s, test, state, goes_on);
    bool tests_diverge = first_diverging(s, goes_on) >= 0;
    if (!tests_diverge && !*(const bool *)elements(s, goes_on, 0, 0)) return NULL;
    if (!tests_diverge) run_into(s, step, state, next);
    if (tests_diverge || first_diverging(s, next) >= 0) {
      const char *part = arena_format(&s->arena, "%strip %" PRId64 " of the loop",
                                      tests_diverge ? "the test before " : "", trip);
      return search_within(s, part, loop, !tests_diverge, state);
    }
    Arrays spare = state;
    state = next;
    next = spare;
  }
}

static const sy_divergence *search_branch(Search *s, const Node *node, Arrays operands) {
  int32_t index = *(const int32_t *)elements(s, operands, 0, 0);
  if (index < 0 || index >= node->regions.count) index = node->regions.count - 1;
  Arrays arguments = {{operands.on[0] + 1, operands.on[1] + 1}, operands.count - 1};
  return search_within(s, arena_format(&s->arena, "branch %d of the conditional", index), node,
                       index, arguments);
}

// NULL if the node has no such regions, or nothing in them diverges once it is probed.
static const sy_divergence *search_regions(Search *s, const Node *node, Arrays operands) {
  if (node->op == OP_WHILE) return search_loop(s, node, operands);
  if (node->op == OP_CASE) return search_branch(s, node, operands);
  if (node->op != OP_CALL) return NULL;
  return search_within(s, arena_format(&s->arena, "the call of %s", node->regions.at[0]->name),
                       node, 0, operands);
}

static const sy_difference *run_alone(Search *s, Node *value, Arrays operands) {
  Arrays same = {{operands.on[0], operands.on[0]}, operands.count};
  Probe *probe = compile_part(s, (ProgramPart){.values = NODES(value)});
  sy_difference alone = record(s, run_once(s, probe, same), 0);
  return arena_copy(&s->arena, &alone, sizeof alone);
}

static const char *describe_op(Search *s, const Node *node) {
  Text text = {.arena = &s->arena};
  text_format(&text, "%s(", node->op == OP_TO_GLOBAL ? "shard_map" : op_name(node->op));
  for (int i = 0; i < node->operands.count; i++)
    text_format(&text, "%s%s", i ? ", " : "", shape_text(&s->arena, node_operand(node, i)->shape));
  text_format(&text, ")");
  return text_string(&text);
}

static const sy_divergence *search(Search *s, const Function *function, Arrays inputs) {
  sy_divergence found = {0};
  Node *value = find_first(s, function, inputs, &found.difference);
  if (!value) return NULL;
  const Node *node = value->op == OP_RESULT ? node_operand(value, 0) : value;
  found.op = describe_op(s, node);
  found.place = place_of(s, node);
  found.within = arena_string(&s->arena, s->within.at, s->within.size);
  // Only the first replica's operands could be had.
  if (node->op != OP_TO_GLOBAL && s->program->module.replica_count == 1) {
    Arrays operands = run_once(s, compile_probe(s, function, node->operands), inputs);
    if (!op_has(node->op, TRAIT_SIZED)) found.alone = run_alone(s, value, operands);
    const sy_divergence *inner = search_regions(s, node, operands);
    if (inner) return inner;
  }
  return arena_copy(&s->arena, &found, sizeof found);
}

static void compare(void *context) {
  Search *s = context;
  const Module *module = &s->program->module;
  Arrays results = run_once(s, compile_program(s, s->program), s->inputs);
  sy_difference *differences = NEW(&s->arena, sy_difference, results.count);
  s->comparison = (sy_comparison){true, results.count, differences};
  for (int i = 0; i < results.count; i++) {
    differences[i] = record(s, results, i);
    if (differences[i].diverging_count) s->comparison.agrees = false;
  }
  drop_arrays(results);
  if (s->options.bisect && !s->comparison.agrees)
    s->comparison.divergence = search(s, module->entry, s->inputs);
}

sy_status sy_compare(const sy_program *program, sy_client *const clients[2],
                     sy_buffer *const *inputs, int input_count, const sy_compare_options *options,
                     sy_comparison **out_comparison) {
  if (options && !(options->tolerance >= 0))
    return sy_status_make(SY_INVALID_ARGUMENT, "expected a tolerance of 0 or more, found %g",
                          options->tolerance);
  Search *s = calloc(1, sizeof *s);
  if (!s) return status_out_of_memory();
  s->program = program;
  s->clients = clients;
  s->inputs = (Arrays){{(sy_buffer **)inputs, (sy_buffer **)inputs}, input_count};
  s->within.arena = &s->arena;
  if (options) s->options = *options;
  for (int side = 0; side < SIDES; side++) {
    if (s->options.compile[side]) s->compile[side] = *s->options.compile[side];
    s->compile[side].uncached = true; // Probes would only crowd the caches.
  }
  sy_status status = arena_guard(&s->arena, compare, s);
  EACH (arrays, s->arrays) drop_arrays(*arrays);
  EACH (probe, s->probes) drop_probe(*probe);
  sy_program_release(s->part);
  if (status)
    sy_comparison_release(&s->comparison);
  else
    *out_comparison = &s->comparison;
  return status;
}

void sy_comparison_release(sy_comparison *comparison) {
  Search *s = (Search *)comparison;
  if (s) arena_release(&s->arena);
  free(s);
}
