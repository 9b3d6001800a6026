#include "pjrt/boundary.h"

#include "passes/expand_families.h"
#include "plan/host_calls.h"

#include <stdlib.h>

// Functions that hold calls are copied for each use, since a channel may appear only once.
enum { MOST_CROSSINGS = 1 << 16 };

typedef struct {
  Arena *arena;
  sy_executable *executable;
  Boundary *boundary;
  Nodes calls;
  Table visited;  // The functions searched for calls.
  Table bound;    // From a node to its BoundCall.
  Table reaching; // From a function to its Reach.
  Nodes extra_results;
  int next_channel;
  bool is_alone; // Whether the program has one device.
} Drawing;

// Finding calls

// Whether a list with commas has `target`, or the start of it followed by a star.
static bool is_listed(const char *list, const char *target) {
  for (size_t length; list && *list; list += length + (list[length] == ',')) {
    length = strcspn(list, ",");
    bool is_prefix = length && list[length - 1] == '*';
    if (!strncmp(list, target, length - is_prefix) && (is_prefix || !target[length])) return true;
  }
  return false;
}

// The custom calls that XLA or JAX give a meaning on some device.
static bool is_the_plugins(const char *target) {
  static const char known[] =
      "ApproxTopK,PartialReduce,Eigh,LuDecomposition,Qr,ProductOfElementaryHouseholderReflectors,"
      "tpu_custom_call,mosaic_gpu*,triton_kernel_call*,__*,mhlo.*,xla.*,lapack_*,blas_*,"
      "cu_*,cublas_*,cudnn*,cusolver_*,cusparse_*,hip_*,hipblas_*,hipsolver_*,hipsparse_*";
  return is_listed(known, target) || is_listed(getenv("SYSTOLIC_PLUGIN_CALLS"), target);
}

static bool calls_host(const Drawing *d, const Node *node) {
  if (node->op == OP_SEND || node->op == OP_RECV)
    return node_int(node, ATTR_HOST_TRANSFER) ||
           (d->is_alone && !node_ints(node, ATTR_GROUPS).count);
  if (node->op == OP_CUSTOM_CALL) return !is_the_plugins(node_bytes(node, ATTR_NAME).at);
  return node->op == OP_INFEED || node->op == OP_OUTFEED;
}

static void find_calls(Drawing *d, Function *function) {
  if (!table_add_address(d->arena, &d->visited, function)) return;
  EACH (node, function->nodes) {
    if (calls_host(d, *node))
      PUSH(d->arena, &d->calls, *node);
    else if ((*node)->op == OP_SEND || (*node)->op == OP_RECV)
      d->next_channel = (int)max64(d->next_channel, node_int(*node, ATTR_CHANNEL) + 1);
    EACH (region, (*node)->regions) find_calls(d, *region);
  }
}

static void list_calls(Drawing *d) {
  sy_executable *executable = d->executable;
  HostCall *calls = NEW(d->arena, HostCall, d->calls.count);
  for (int i = 0; i < d->calls.count; i++)
    calls[i] = describe_host_call(&executable->arena, d->calls.at[i]);
  executable_list_calls(executable, calls, d->calls.count);
  for (int i = 0; i < d->calls.count; i++)
    *table_slot_by_address(d->arena, &d->bound, d->calls.at[i]) = &executable->calls.at[i];
}

static const BoundCall *bound_call(const Drawing *d, const Node *node) {
  return table_get_by_address(&d->bound, node);
}

static bool has_bytes(const sy_shape *shapes, int count) {
  for (int i = 0; i < count; i++)
    if (sy_shape_bytes(shapes[i])) return true;
  return false;
}

bool call_needs_signal(const sy_call *call) {
  return !has_bytes(call->shapes, call->operand_count);
}

// The most that any call within a function needs.
typedef enum { NO_CALLS, CALLS_AFTERWARDS, CALLS_MEANWHILE } Reach;

static Reach reach_of(Drawing *d, const Function *function);

static Reach node_reach(Drawing *d, const Node *node) {
  const BoundCall *bound = bound_call(d, node);
  if (bound) {
    const sy_call *call = &bound->call;
    bool answers = has_bytes(call->shapes + call->operand_count, call->result_count);
    return answers ? CALLS_MEANWHILE : CALLS_AFTERWARDS;
  }
  if (node->op == OP_CALL) return reach_of(d, node->regions.at[0]);
  EACH (region, node->regions)
    if (reach_of(d, *region)) return CALLS_MEANWHILE;
  return NO_CALLS;
}

static Reach reach_of(Drawing *d, const Function *function) {
  const Reach *known = table_get_by_address(&d->reaching, function);
  if (known) return *known;
  Reach reach = NO_CALLS;
  EACH (node, function->nodes) reach = (Reach)max64(reach, node_reach(d, *node));
  *table_slot_by_address(d->arena, &d->reaching, function) =
      arena_copy(d->arena, &reach, sizeof reach);
  return reach;
}

// Rewriting calls

// One function that is being built; a builder's context.
typedef struct {
  Drawing *drawing;
  Node *token;            // Keeps its calls in order. NULL before the first.
  const BoundCall *bound; // That the node now being built stands for.
} Body;

static Node *after_all(Builder *b, Nodes tokens) { return build(b, (Draft){OP_AFTER_ALL, tokens}); }

static Nodes transfer(Builder *b, Op op, Nodes operands, Shapes shapes) {
  Body *body = b->context;
  Attrs attrs = ATTRS({ATTR_CHANNEL, .integer = body->drawing->next_channel++},
                      {ATTR_HOST_TRANSFER, .integer = 1});
  Nodes values = build_values(b, (Draft){op, operands, attrs, .shapes = shapes});
  body->token = values.at[values.count - 1];
  return values;
}

static void send_array(Builder *b, Node *array) {
  Body *body = b->context;
  Drawing *d = body->drawing;
  if (d->boundary->are_deferred)
    PUSH(d->arena, &d->extra_results, array);
  else
    transfer(b, OP_SEND, NODES(array, body->token), (Shapes){0});
}

static Node *receive_array(Builder *b, Shape shape) {
  Node *token = ((Body *)b->context)->token;
  if (!shape_bytes(shape)) return shape.dtype == DTYPE_TOKEN ? token : build_full(b, shape, 0);
  return transfer(b, OP_RECV, NODES(token), SHAPES(shape, token->shape)).at[0];
}

static Nodes cross(Builder *b, const Node *call, const BoundCall *bound) {
  Body *body = b->context;
  Drawing *d = body->drawing;
  Boundary *boundary = d->boundary;
  if (boundary->crossings.count == MOST_CROSSINGS)
    fail_node(d->arena, call, SY_UNIMPLEMENTED, "makes more than %d calls to the host",
              MOST_CROSSINGS);
  Arena *lasting = &d->executable->arena;
  int first =
      boundary->are_deferred ? boundary->results.count + d->extra_results.count : d->next_channel;
  PUSH(lasting, &boundary->crossings,
       (Crossing){(int)(bound - d->executable->calls.at),
                  ints_copy(lasting, node_ints(call, ATTR_ALIASES)), first});
  Nodes tokens = {0}, values = {0};
  if (body->token) PUSH(d->arena, &tokens, body->token);
  EACH (operand, call->operands)
    if ((*operand)->shape.dtype == DTYPE_TOKEN) PUSH(d->arena, &tokens, *operand);
  body->token = after_all(b, tokens);
  EACH (operand, call->operands)
    if (shape_bytes((*operand)->shape)) send_array(b, *operand);
  if (!boundary->are_deferred && call_needs_signal(&bound->call))
    send_array(b, build_full(b, (Shape){DTYPE_F32}, 0));
  EACH (result, call->results) PUSH(d->arena, &values, receive_array(b, (*result)->shape));
  return values;
}

// A call with layouts is first made plain, and comes here again.
static bool rewrite_call(Builder *b, const Node *draft, Nodes *values) {
  Body *body = b->context;
  const BoundCall *bound = body->bound;
  if (!bound || !calls_host(body->drawing, draft)) return false;
  if (node_ints(draft, ATTR_LAYOUTS).count) return expand_custom_call(b, draft, values);
  body->bound = NULL;
  *values = cross(b, draft, bound);
  return true;
}

static Builder begin_body(Drawing *d, const char *name) {
  Builder b = builder_begin(d->arena, name);
  b.rewrite = rewrite_call;
  b.context = arena_copy(d->arena, &(Body){d}, sizeof(Body));
  return b;
}

static Nodes copy_body(Builder *b, const Function *function, Nodes arguments);

static Function *copy_region(Drawing *d, Function *region) {
  if (!reach_of(d, region)) return region;
  Builder b = begin_body(d, region->name);
  EACH (parameter, region->parameters) build_parameter(&b, (*parameter)->shape);
  return builder_finish(&b, copy_body(&b, region, b.function->parameters));
}

static Nodes copy_node(Builder *b, const Node *node, Nodes operands) {
  Body *body = b->context;
  Drawing *d = body->drawing;
  if (node->op == OP_CALL && node_reach(d, node))
    return copy_body(b, node->regions.at[0], operands);
  Functions regions = {0};
  EACH (region, node->regions) PUSH(d->arena, &regions, copy_region(d, *region));
  body->bound = bound_call(d, node);
  b->source = node->source;
  return build_like(b, node, operands, regions);
}

static Nodes copy_body(Builder *b, const Function *function, Nodes arguments) {
  Node **values = NEW(b->arena, Node *, function->nodes.count);
  for (int i = 0; i < arguments.count; i++)
    values[function->parameters.at[i]->id] = arguments.at[i];
  EACH (each, function->nodes) {
    const Node *node = *each;
    if (node->op == OP_PARAMETER || node->op == OP_RESULT) continue;
    Nodes built = copy_node(b, node, nodes_map(b->arena, node->operands, values));
    for (int i = 0; i < built.count; i++) values[node->results.at[i]->id] = built.at[i];
  }
  return nodes_map(b->arena, function->results, values);
}

// The entry function

static Ints arrays_among(Arena *arena, Nodes nodes) {
  Ints positions = NO_INTS;
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->shape.dtype != DTYPE_TOKEN) PUSH(arena, &positions, i);
  return positions;
}

static Function *copy_entry(Drawing *d, const Function *entry) {
  Builder b = begin_body(d, entry->name);
  Nodes arguments = {0}, outputs = {0};
  EACH (parameter, entry->parameters) {
    Shape shape = (*parameter)->shape;
    PUSH(d->arena, &arguments,
         shape.dtype == DTYPE_TOKEN ? after_all(&b, (Nodes){0}) : build_parameter(&b, shape));
  }
  Nodes results = copy_body(&b, entry, arguments);
  EACH (index, d->boundary->results) PUSH(d->arena, &outputs, results.at[*index]);
  EACH (extra, d->extra_results) PUSH(d->arena, &outputs, *extra);
  return builder_finish(&b, outputs);
}

Module draw_boundary(sy_executable *executable, const Module *module, const int *aliases,
                     Boundary *out_boundary) {
  Drawing d = {module->arena, executable, out_boundary, .next_channel = 1,
               .is_alone = module_device_count(module) == 1};
  find_calls(&d, module->entry);
  list_calls(&d);
  Boundary *boundary = out_boundary;
  *boundary = (Boundary){arrays_among(&executable->arena, module->entry->parameters),
                         arrays_among(&executable->arena, module->entry->results),
                         .are_deferred = reach_of(&d, module->entry) != CALLS_MEANWHILE};
  Module drawn = *module;
  drawn.entry = copy_entry(&d, module->entry);
  boundary->output_count = drawn.entry->results.count;
  drawn.results = NEW(d.arena, Port, boundary->output_count);
  drawn.parameters = NEW(d.arena, Port, boundary->parameters.count);
  for (int i = 0; i < boundary->parameters.count; i++) drawn.parameters[i].alias = NO_ALIAS;
  for (int i = 0; i < boundary->results.count; i++) {
    int parameter = aliases[boundary->results.at[i]];
    if (parameter != NO_ALIAS)
      drawn.parameters[ints_find(boundary->parameters, parameter)].alias = i;
  }
  return drawn;
}
