#include "api/part.h"

#include "graph/builder.h"

typedef struct {
  const Module *whole;
  const ProgramPart *part;
} Cutting;

static Function *with_results(Arena *arena, const Function *function, Nodes results) {
  Function *copy = arena_copy(arena, function, sizeof *function);
  copy->results = nodes_copy(arena, results);
  return copy;
}

static Function *op_alone(Arena *arena, const Node *value) {
  const Node *node = value->op == OP_RESULT ? node_operand(value, 0) : value;
  int result = value == node ? 0 : (int)node_int(value, ATTR_INDEX);
  Builder b = builder_begin(arena, op_name(node->op));
  b.source = node->source;
  Nodes operands = {0};
  EACH (operand, node->operands) PUSH(arena, &operands, build_parameter(&b, (*operand)->shape));
  Nodes values = build_like(&b, node, operands, node->regions);
  return builder_finish(&b, nodes_range(values, result, result + 1));
}

static Port *plain_ports(Arena *arena, int count, const Port *shardings) {
  Port *ports = NEW(arena, Port, count);
  for (int i = 0; i < count; i++)
    ports[i] = (Port){.alias = NO_ALIAS, .sharding = shardings ? shardings[i].sharding : NULL};
  return ports;
}

static Module cut(Arena *arena, void *context) {
  const Cutting *cutting = context;
  const ProgramPart *part = cutting->part;
  Module module = *cutting->whole;
  const Port *shardings = part->function == module.entry ? module.parameters : NULL;
  module.arena = arena;
  module.entry = part->function ? with_results(arena, part->function, part->values)
                                : op_alone(arena, part->values.at[0]);
  module.parameters = plain_ports(arena, module.entry->parameters.count, shardings);
  module.results = plain_ports(arena, module.entry->results.count, NULL);
  return module;
}

sy_status program_of_part(const sy_program *whole, const ProgramPart *part,
                          sy_program **out_program) {
  TRY(program_make(cut, &(Cutting){&whole->module, part}, out_program));
  (*out_program)->source = program_retain(whole);
  return NULL;
}
