// The reference interpreter's way to run a grid of processes, from its tests.
#include "formats/mlir/importer.h"

typedef struct {
  Import *im;
  MlirAttrs makers; // The functions that give the infeed's items still to come.
} World;

// The interpreter's infeeds take from its queue, nothing receives its outfeeds, and what one
// process sends to the host another receives.
static bool connect_world(Builder *b, const Node *draft, Nodes *values) {
  World *world = b->context;
  if (draft->op == OP_OUTFEED) {
    *values = nodes_of_one(b->arena, node_operand(draft, draft->operands.count - 1));
    return true;
  }
  if ((draft->op == OP_SEND || draft->op == OP_RECV) && node_int(draft, ATTR_HOST_TRANSFER)) {
    *values = build_variant(b, draft, draft->operands, ATTRS({ATTR_HOST_TRANSFER}),
                            nodes_shapes(b->arena, draft->results));
    return true;
  }
  if (draft->op != OP_INFEED || !world->makers.count) return false;
  Function *maker = import_callee(world->im, *world->makers.at++);
  world->makers.count--;
  Nodes arrays = build_values(b, (Draft){OP_CALL, .regions = FUNCTIONS(maker)});
  *values = (Nodes){arrays.at, arrays.count};
  PUSH(b->arena, values, node_operand(draft, 0));
  if (values->count != draft->results.count)
    import_fail(world->im, SY_INVALID_ARGUMENT, "expected %d arrays from @%s, found %d",
                draft->results.count - 1, maker->name, arrays.count);
  return true;
}

static Nodes run_program(World *world, const Builder *outer, Function *program, Nodes arguments) {
  Builder b = *outer;
  b.rewrite = connect_world;
  b.context = world;
  for (int i = 0; i < arguments.count; i++)
    if (!shape_equal(arguments.at[i]->shape, program->parameters.at[i]->shape))
      import_fail(world->im, SY_INVALID_ARGUMENT, "expected %s for @%s, found %s",
                  shape_text(b.arena, program->parameters.at[i]->shape), program->name,
                  shape_text(b.arena, arguments.at[i]->shape));
  return build_inline(&b, program, arguments);
}

static Node *build_blank(Builder *b, Shape shape) {
  return shape.dtype == DTYPE_TOKEN ? build(b, (Draft){OP_AFTER_ALL}) : build_full(b, shape, 0);
}

// Processes that run one function must run one copy of it, for their collectives to meet.
typedef struct {
  Function *program;
  int first_operand, first_result;
} Process;

typedef LIST(Process) Processes;

// The branch for those that run the program of process `first`. It takes the number of the process
// and all the operands, and gives all the results, of which only its own mean anything.
static Function *build_branch(World *world, Processes processes, int first) {
  Import *im = world->im;
  Function *program = processes.at[first].program;
  Builder b = builder_begin_region(im->b, program->name);
  Node *id = build_parameter(&b, (Shape){DTYPE_S32});
  Nodes operands = {0}, results = {0};
  EACH (operand, im->operands) PUSH(im->arena, &operands, build_parameter(&b, (*operand)->shape));
  int start = processes.at[first].first_operand;
  Nodes arguments =
      nodes_copy(im->arena, nodes_range(operands, start, start + program->parameters.count));
  for (int p = first + 1; p < processes.count; p++) {
    Node *is_this = build_compare_int(&b, COMPARE_EQ, id, p);
    for (int i = 0; processes.at[p].program == program && i < arguments.count; i++) {
      Node *own = operands.at[processes.at[p].first_operand + i];
      if (own->shape.dtype != DTYPE_TOKEN)
        arguments.at[i] =
            build_select(&b, build_repeat(&b, is_this, own->shape.dims), own, arguments.at[i]);
    }
  }
  Nodes own = run_program(world, &b, program, arguments);
  EACH (process, processes)
    for (int i = 0; i < process->program->results.count; i++)
      PUSH(im->arena, &results,
           process->program == program ? own.at[i]
                                       : build_blank(&b, process->program->results.at[i]->shape));
  return builder_finish(&b, results);
}

static Processes list_processes(Import *im) {
  MlirAttrs replicas = import_kind(im, "programs", import_attr(im, "programs"), MLIR_ARRAY)->items;
  Processes processes = {0};
  int operands = 0, results = 0;
  EACH (replica, replicas) {
    MlirAttrs partitions = import_kind(im, "programs", *replica, MLIR_ARRAY)->items;
    if (!partitions.count || partitions.count != replicas.at[0]->items.count)
      import_fail(im, SY_INVALID_ARGUMENT, "expected a matrix of programs");
    EACH (symbol, partitions) {
      Function *program = import_callee(im, *symbol);
      PUSH(im->arena, &processes, (Process){program, operands, results});
      operands += program->parameters.count;
      results += program->results.count;
    }
  }
  if (!processes.count || operands != im->operands.count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected the %d operands of %d programs, found %d",
                operands, processes.count, im->operands.count);
  Importer *importer = im->scope->importer;
  if (importer->processes &&
      (importer->processes != processes.count || importer->process_replicas != replicas.count))
    import_fail(im, SY_UNIMPLEMENTED, "a program can run only one size of grid");
  importer->processes = processes.count;
  importer->process_replicas = replicas.count;
  return processes;
}

// Every device of the grid runs the code around this op, and learns the results of all.
Nodes import_run_parallel(Import *im) {
  Builder *b = im->b;
  const MlirAttr *infeed = import_attr(im, "infeed");
  World world = {im,
                 infeed ? import_kind(im, "infeed", infeed, MLIR_ARRAY)->items : (MlirAttrs){0}};
  Processes processes = list_processes(im);
  Shape number = {DTYPE_U32};
  int partitions = processes.count / im->scope->importer->process_replicas;
  Node *id = build_binary(b, OP_MULTIPLY, build(b, (Draft){OP_REPLICA_ID}),
                          build_full_int(b, number, partitions));
  id = build_convert(b, build_binary(b, OP_ADD, id, build(b, (Draft){OP_PARTITION_ID})), DTYPE_S32);

  Draft choice = {OP_CASE};
  Node *branch = build_full_int(b, id->shape, 0);
  for (int p = 0, *branches = NEW(im->arena, int, processes.count); p < processes.count; p++) {
    int first = 0;
    while (processes.at[first].program != processes.at[p].program) first++;
    branches[p] = first < p ? branches[first] : choice.regions.count;
    if (first == p) PUSH(im->arena, &choice.regions, build_branch(&world, processes, p));
    branch = build_select(b, build_compare_int(b, COMPARE_EQ, id, p),
                          build_full_int(b, id->shape, branches[p]), branch);
  }
  PUSH(im->arena, &choice.operands, branch);
  PUSH(im->arena, &choice.operands, id);
  EACH (operand, im->operands) PUSH(im->arena, &choice.operands, *operand);
  Nodes results = nodes_copy(im->arena, build_values(b, choice));

  Attrs among_all = ATTRS({ATTR_CHANNEL, .integer = 1}, {ATTR_GLOBAL_IDS, .integer = 1},
                          {ATTR_GROUPS, .ints = ints_range(im->arena, 0, processes.count)},
                          {ATTR_GROUP_SIZE, .integer = processes.count}, {ATTR_AXIS});
  for (int p = 0; p < processes.count; p++) {
    for (int i = 0; i < processes.at[p].program->results.count; i++) {
      Node **result = &results.at[processes.at[p].first_result + i];
      Ints dims = (*result)->shape.dims;
      if ((*result)->shape.dtype == DTYPE_TOKEN) continue;
      Node *slab = build_reshape(b, *result, ints_join(im->arena, INTS(1), dims));
      Node *all = build(b, (Draft){OP_ALL_GATHER, NODES(slab), among_all});
      *result = build_reshape(b, build_slice_axis(b, all, 0, p, p + 1), dims);
    }
  }
  return results;
}
