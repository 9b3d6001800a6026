#include "spmd/compress.h"

#include "graph/builder.h"

#include <float.h>

// Elements that share a scale, which adds 1.6% to their bytes. Smaller arrays are left alone.
enum { BLOCK = 256 };

// A function, and its place in the program.
typedef struct Frame {
  const Function *function;
  struct Frame *outer;
  const Node *owner;
  struct Frame **regions; // By id, for a loop or a case.
  bool *is_multiplied;    // By id: whether a contraction depends on the node.
} Frame;

typedef struct {
  Frame *frame;
  const Node *node;
} Visit;

typedef struct {
  Arena *arena;
  Compression compression;
  int replica_count;
  LIST(Visit) pending;
} Compressor;

static void mark(Compressor *c, Frame *frame, const Node *node) {
  if (!frame->is_multiplied[node->id]) PUSH(c->arena, &c->pending, (Visit){frame, node});
  frame->is_multiplied[node->id] = true;
}

static void begin_frame(Compressor *c, Frame *frame) {
  Nodes nodes = frame->function->nodes;
  frame->regions = NEW(c->arena, Frame *, nodes.count);
  frame->is_multiplied = NEW(c->arena, bool, nodes.count);
  EACH (item, nodes) {
    const Node *node = *item;
    if (op_is_product(node->op) || node->op == OP_CALL)
      EACH (operand, node->operands) mark(c, frame, *operand);
    if (node->op != OP_WHILE && node->op != OP_CASE) continue;
    Frame *regions = frame->regions[node->id] = NEW(c->arena, Frame, node->regions.count);
    for (int i = 0; i < node->regions.count; i++) {
      regions[i] = (Frame){node->regions.at[i], frame, node};
      begin_frame(c, &regions[i]);
    }
  }
}

// Marks what flows into result `index` of a loop, a case or a barrier.
static void mark_flow(Compressor *c, Frame *frame, const Node *node, int index) {
  if (node->op != OP_CASE) mark(c, frame, node_operand(node, index));
  for (int i = node->op == OP_WHILE; i < node->regions.count; i++)
    mark(c, &frame->regions[node->id][i], node->regions.at[i]->results.at[index]);
}

static void mark_inputs(Compressor *c, Frame *frame, const Node *node) {
  int index = (int)node_int(node, ATTR_INDEX);
  const Node *maker = node->op == OP_RESULT ? node_operand(node, 0) : node;
  if (node->op == OP_PARAMETER && frame->owner && frame->owner->op == OP_WHILE)
    mark_flow(c, frame->outer, frame->owner, index);
  else if (node->op == OP_PARAMETER && frame->owner)
    mark(c, frame->outer, node_operand(frame->owner, index + 1));
  else if (maker->op == OP_WHILE || maker->op == OP_CASE || maker->op == OP_BARRIER)
    mark_flow(c, frame, maker, index);
  else
    EACH (operand, node->operands) mark(c, frame, *operand);
}

static bool is_gradient(const Frame *frame, const Node *node) {
  return (node->op == OP_ALL_REDUCE || node->op == OP_REDUCE_SCATTER) &&
         node->shape.dtype == DTYPE_F32 && node_elements(node_operand(node, 0)) >= BLOCK &&
         function_monoid(node->regions.at[0]) == OP_ADD && !frame->is_multiplied[node->id];
}

static Node *sum_in_bf16(Builder *b, const Node *sum, Node *x) {
  Draft draft = {sum->op, NODES(build_convert(b, x, DTYPE_BF16)), sum->attrs,
                 FUNCTIONS(build_combiner(b, OP_ADD, DTYPE_BF16)),
                 SHAPES({DTYPE_BF16, sum->shape.dims})};
  return build_convert(b, build(b, draft), DTYPE_F32);
}

// Sends f32[n, blocks, BLOCK] as int8 with scales, by an all-to-all or an all-gather along its
// first dimension, among the groups of `sum`.
static Node *send_quantized(Builder *b, Op op, const Node *sum, Node *x) {
  Node *largest = build_reduce(b, OP_MAXIMUM, build_unary(b, OP_ABS, x), INTS(2));
  Node *scales = build_binary(b, OP_DIVIDE, largest, build_full(b, largest->shape, INT8_MAX));
  scales = build_binary(b, OP_MAXIMUM, scales, build_full(b, scales->shape, FLT_MIN));
  x = build_binary(b, OP_DIVIDE, x, build_broadcast(b, scales, x->shape.dims, INTS(0, 1)));
  x = build_convert(b, build_unary(b, OP_ROUND_EVEN, x), DTYPE_S8);
  Attrs attrs = {0};
  EACH (attr, sum->attrs)
    if (attr->key != ATTR_AXIS && (attr->key != ATTR_GLOBAL_IDS || op == OP_ALL_GATHER))
      PUSH(b->arena, &attrs, *attr);
  x = build_convert(b, build(b, (Draft){op, NODES(x), attrs}), DTYPE_F32);
  scales = build(b, (Draft){op, NODES(scales), attrs});
  return build_binary(b, OP_MULTIPLY, x, build_broadcast(b, scales, x->shape.dims, INTS(0, 1)));
}

// Pads or cuts the rows of a matrix.
static Node *with_row_length(Builder *b, Node *x, int64_t length) {
  return build_pad(b, x, build_full(b, (Shape){DTYPE_F32}, 0), NO_INTS,
                   INTS(0, length - x->shape.dims.at[1]), NO_INTS);
}

// A row for each device of a group: the part that it is to add up.
static Node *rows_to_sum(Builder *b, const Node *sum, Node *x, int64_t devices) {
  int64_t count = node_elements(x), length = ceil_div(count, devices);
  if (sum->op == OP_ALL_REDUCE) {
    x = with_row_length(b, build_reshape(b, x, INTS(1, count)), devices * length);
  } else {
    int64_t major = ints_product((Ints){x->shape.dims.at, (int)node_int(sum, ATTR_AXIS)});
    x = build_transpose(b, build_reshape(b, x, INTS(major, devices, length / major)),
                        INTS(1, 0, 2));
  }
  return build_reshape(b, x, INTS(devices, length));
}

// Eight bits cannot hold a sum, so each device adds its part up in f32.
static Node *sum_in_int8(Builder *b, const Node *sum, Node *x) {
  int64_t devices = node_int(sum, ATTR_GROUP_SIZE);
  x = rows_to_sum(b, sum, x, devices);
  int64_t length = x->shape.dims.at[1], blocks = ceil_div(length, BLOCK);
  x = build_reshape(b, with_row_length(b, x, blocks * BLOCK), INTS(devices, blocks, BLOCK));
  x = build_reduce(b, OP_ADD, send_quantized(b, OP_ALL_TO_ALL, sum, x), INTS(0));
  x = build_reshape(b, x, INTS(1, blocks, BLOCK));
  if (sum->op == OP_ALL_REDUCE) x = send_quantized(b, OP_ALL_GATHER, sum, x);
  x = with_row_length(b, build_reshape(b, x, INTS(x->shape.dims.at[0], blocks * BLOCK)), length);
  x = with_row_length(b, build_reshape(b, x, INTS(1, node_elements(x))), node_elements(sum));
  return build_reshape(b, x, sum->shape.dims);
}

// Whether an all-to-all can name the same groups. It cannot span both replicas and partitions.
static bool has_plain_groups(const Compressor *c, const Node *sum) {
  bool spans_partitions = node_int(sum, ATTR_CHANNEL) > 0;
  return node_int(sum, ATTR_GROUP_SIZE) > 0 && !ints_contain(node_ints(sum, ATTR_GROUPS), -1) &&
         (!spans_partitions || (node_int(sum, ATTR_GLOBAL_IDS) && c->replica_count == 1));
}

static Function *rebuild(const Compressor *c, const Frame *frame) {
  const Function *function = frame->function;
  Builder b = builder_begin(c->arena, function->name);
  Node **values = NEW(c->arena, Node *, function->nodes.count);
  EACH (item, function->nodes) {
    const Node *node = *item;
    if (node->op == OP_RESULT) continue;
    b.source = node->source;
    Nodes operands = nodes_map(c->arena, node->operands, values);
    if (is_gradient(frame, node)) {
      bool is_int8 = c->compression == COMPRESS_INT8 && has_plain_groups(c, node);
      values[node->id] = (is_int8 ? sum_in_int8 : sum_in_bf16)(&b, node, operands.at[0]);
      continue;
    }
    Functions regions = {0};
    const Frame *frames = frame->regions[node->id];
    for (int i = 0; i < node->regions.count; i++)
      PUSH(c->arena, &regions, frames ? rebuild(c, &frames[i]) : node->regions.at[i]);
    Nodes built = build_like(&b, node, operands, regions);
    for (int i = 0; i < built.count; i++) values[node->results.at[i]->id] = built.at[i];
  }
  return builder_finish(&b, nodes_map(c->arena, function->results, values));
}

Function *compress_gradients(const Module *module, Compression compression) {
  Compressor c = {module->arena, compression, module->replica_count};
  Frame entry = {module->entry};
  begin_frame(&c, &entry);
  while (c.pending.count) {
    Visit visit = c.pending.at[--c.pending.count];
    mark_inputs(&c, visit.frame, visit.node);
  }
  return rebuild(&c, &entry);
}
