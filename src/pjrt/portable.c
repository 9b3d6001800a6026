#include "pjrt/portable.h"

#include "passes/expand.h"
#include "passes/expand_families.h"
#include "passes/pipeline.h"
#include "passes/rebuild.h"

#include <string.h>

// Devices

static Node *device_id(Builder *b, Op op) {
  DeviceGrid grid = builder_stage(b)->grid;
  Node *position = build_final(b, (Draft){OP_REPLICA_ID}).at[0];
  return build_with_int(b, op == OP_REPLICA_ID ? OP_DIVIDE : OP_REMAINDER, position,
                        grid.partitions);
}

// The op's attributes, with groups of replicas in place of its own.
static Attrs across_replicas(Builder *b, const Node *draft) {
  DeviceGroups groups = device_groups(b->arena, draft, builder_stage(b)->grid);
  Attrs attrs = {0};
  EACH (attr, draft->attrs)
    if (attr->key != ATTR_CHANNEL && attr->key != ATTR_GROUPS && attr->key != ATTR_GROUP_SIZE &&
        attr->key != ATTR_GLOBAL_IDS)
      PUSH(b->arena, &attrs, *attr);
  PUSH(b->arena, &attrs, (Attr){ATTR_GROUPS, .ints = groups.members});
  PUSH(b->arena, &attrs, (Attr){ATTR_GROUP_SIZE, .integer = groups.width});
  return attrs;
}

// Older compilers take one array at a time.
static Nodes lower_collective(Builder *b, const Node *draft) {
  if (!draft->operands.count) return nodes_of_one(b->arena, device_id(b, draft->op));
  Attrs attrs = across_replicas(b, draft);
  if (draft->op == OP_RAGGED_ALL_TO_ALL)
    return build_final(b, (Draft){draft->op, draft->operands, attrs});
  Nodes values = {0};
  for (int i = 0; i < draft->operands.count; i++) {
    Draft one = {draft->op, NODES(node_operand(draft, i)), attrs, draft->regions,
                 SHAPES(result_shape(draft, i))};
    PUSH(b->arena, &values, build_final(b, one).at[0]);
  }
  return values;
}

static bool joins_devices(const Node *draft) {
  return (draft->op == OP_SEND || draft->op == OP_RECV) && node_ints(draft, ATTR_GROUPS).count &&
         !node_int(draft, ATTR_HOST_TRANSFER);
}

static Nodes lower_message(Builder *b, const Node *draft) {
  Attrs attrs = across_replicas(b, draft);
  PUSH(b->arena, &attrs, (Attr){ATTR_CHANNEL, .integer = node_int(draft, ATTR_CHANNEL)});
  return build_final(b, (Draft){draft->op, draft->operands, attrs,
                                .shapes = nodes_shapes(b->arena, draft->results)});
}

// Ops that plugins lack or get wrong

// The product is exact in the wider type.
static Node *lower_fma(Builder *b, const Node *draft) {
  Dtype dtype = result_shape(draft, 0).dtype;
  Dtype wide = dtype_bits(dtype) < 32 ? DTYPE_F32 : DTYPE_F64;
  Node *x[3];
  for (int i = 0; i < 3; i++) x[i] = build_convert(b, node_operand(draft, i), wide);
  Node *sum = build_binary(b, OP_ADD, build_binary(b, OP_MULTIPLY, x[0], x[1]), x[2]);
  return build_convert(b, sum, dtype);
}

static Node *multiply_add(Builder *b, Node *x, Node *y, Node *z) {
  return build_binary(b, OP_ADD, build_binary(b, OP_MULTIPLY, x, y), z);
}

// Long multiplication by halves, of which the upper ones carry the sign.
static Node *lower_mulhi(Builder *b, const Node *draft) {
  Dtype dtype = node_operand(draft, 0)->shape.dtype;
  int half = dtype_bits(dtype) / 2;
  int64_t mask = (INT64_C(1) << half) - 1;
  Op shift = dtype_kind(dtype) == KIND_SIGNED ? OP_SHIFT_SIGNED : OP_SHIFT_RIGHT;
  Node *low[2], *high[2];
  for (int i = 0; i < 2; i++) {
    low[i] = build_with_int(b, OP_AND, node_operand(draft, i), mask);
    high[i] = build_with_int(b, shift, node_operand(draft, i), half);
  }
  Node *carry =
      build_with_int(b, OP_SHIFT_RIGHT, build_binary(b, OP_MULTIPLY, low[0], low[1]), half);
  Node *first = multiply_add(b, high[0], low[1], carry);
  Node *second = multiply_add(b, low[0], high[1], build_with_int(b, OP_AND, first, mask));
  Node *carries = build_binary(b, OP_ADD, build_with_int(b, shift, first, half),
                               build_with_int(b, shift, second, half));
  return multiply_add(b, high[0], high[1], carries);
}

// The least are the greatest of an array whose order is reversed.
static Nodes lower_bottom_k(Builder *b, const Node *draft) {
  Node *x = node_operand(draft, 0);
  Op reverse = dtype_is_float(x->shape.dtype) ? OP_NEGATE : OP_NOT;
  Attrs attrs = ATTRS({ATTR_COUNT, .integer = node_int(draft, ATTR_COUNT)});
  Nodes top = build_values(b, (Draft){OP_TOP_K, NODES(build_unary(b, reverse, x)), attrs});
  return nodes_copy(b->arena, NODES(build_unary(b, reverse, top.at[0]), top.at[1]));
}

// XLA takes a pred for a byte, and aborts on complex numbers.
static bool is_unsafe_bitcast(const Node *draft) {
  if (draft->op != OP_BITCAST) return false;
  Dtype from = node_operand(draft, 0)->shape.dtype, to = result_shape(draft, 0).dtype;
  return from != to &&
         (from == DTYPE_PRED || to == DTYPE_PRED || dtype_is_complex(from) || dtype_is_complex(to));
}

// XLA aborts on random numbers of any type narrower than 32 bits, f16 and bf16 aside.
static bool is_unsafe_rng(const Node *draft) {
  if (draft->op != OP_RNG) return false;
  Dtype dtype = result_shape(draft, 0).dtype;
  return dtype_bits(dtype) < 32 && dtype != DTYPE_F16 && dtype != DTYPE_BF16;
}

static Node *widen_rng(Builder *b, const Node *draft) {
  Shape shape = result_shape(draft, 0);
  if (!dtype_is_integer(shape.dtype))
    fail_node(b->arena, draft, SY_UNIMPLEMENTED, "cannot make %s through a PJRT plugin",
              dtype_name(shape.dtype));
  Nodes bounds = NODES(build_convert(b, node_operand(draft, 0), DTYPE_S32),
                       build_convert(b, node_operand(draft, 1), DTYPE_S32));
  Node *wide =
      build(b, (Draft){OP_RNG, bounds, draft->attrs, .shapes = SHAPES({DTYPE_S32, shape.dims})});
  return build_convert(b, wide, shape.dtype);
}

// Annotations have done their work by now, and the others stand for ops.
static bool is_ours_to_expand(const Node *call) {
  const char *target = node_bytes(call, ATTR_NAME).at;
  return call_only_annotates(call) || call_only_allocates(call) ||
         !strcmp(target, "ragged_all_to_all") || !strcmp(target, "TopK") ||
         !strcmp(target, "mhlo.topk");
}

static bool lower(Builder *b, const Node *draft, Nodes *values) {
  if (draft->op == OP_CUSTOM_CALL)
    return is_ours_to_expand(draft) && expand_custom_call(b, draft, values);
  if (op_has(draft->op, TRAIT_COLLECTIVE))
    *values = lower_collective(b, draft);
  else if (joins_devices(draft))
    *values = lower_message(b, draft);
  else if (draft->op == OP_FMA && result_shape(draft, 0).dtype != DTYPE_F64)
    *values = nodes_of_one(b->arena, lower_fma(b, draft));
  else if (is_unsafe_bitcast(draft))
    *values = expand_bitcast_to_shifts(b, draft);
  else if (is_unsafe_rng(draft))
    *values = nodes_of_one(b->arena, widen_rng(b, draft));
  else if (draft->op == OP_MULHI)
    *values = nodes_of_one(b->arena, lower_mulhi(b, draft));
  else if (draft->op == OP_TOP_K && node_int(draft, ATTR_SMALLEST))
    *values = lower_bottom_k(b, draft);
  else
    return false;
  return true;
}

Module make_portable(const Module *module) {
  CompileOptions options = {.disabled_passes = ~(1U << PASS_DCE)};
  Module portable = passes_rewrite(module, &options, lower);
  portable.replica_count = module_device_count(module);
  portable.partition_count = 1;
  return portable;
}
