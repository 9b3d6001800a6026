#include "plan/host_calls.h"

static HostCallKind kind_of(Op op) {
  switch (op) {
  case OP_SEND: return HOST_SEND;
  case OP_RECV: return HOST_RECV;
  case OP_INFEED: return HOST_INFEED;
  case OP_OUTFEED: return HOST_OUTFEED;
  default: return HOST_CUSTOM_CALL;
  }
}

HostCall describe_host_call(Arena *arena, const Node *node) {
  int operands = node->operands.count, count = operands + node->results.count;
  HostArray *arrays = NEW(arena, HostArray, count);
  for (int i = 0; i < count; i++) {
    Shape shape = (i < operands ? node_operand(node, i) : node->results.at[i - operands])->shape;
    arrays[i] = (HostArray){shape.dtype, ints_copy(arena, shape.dims)};
  }
  Bytes name = node_bytes(node, ATTR_NAME), config = node_bytes(node, ATTR_CONFIG);
  Source at = node->source;
  return (HostCall){.kind = kind_of(node->op),
                    .target = arena_string(arena, name.at, name.size),
                    .config = {arena_string(arena, config.at, config.size), config.size},
                    .api_version = (int)node_int(node, ATTR_API_VERSION),
                    .channel = node_int(node, ATTR_CHANNEL),
                    .place =
                        at.file ? arena_format(arena, "%s:%d:%d", at.file, at.line, at.column) : "",
                    .operand_count = operands,
                    .result_count = node->results.count,
                    .arrays = arrays};
}
