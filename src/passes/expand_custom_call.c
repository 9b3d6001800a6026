// Custom calls: those that XLA gives a meaning are expanded, and the rest lose their layouts.
#include "formats/mlir/mlir.h"
#include "passes/expand.h"
#include "passes/expand_families.h"

#include <string.h>

static const char ALLOCATION[] = "AllocateBuffer";

static _Noreturn void refuse_shapes(Builder *b, const Node *call, const char *expected) {
  fail_at(b->arena, b->source, SY_INVALID_ARGUMENT, "the custom call %s must %s",
          node_bytes(call, ATTR_NAME).at, expected);
}

static Nodes checked(Builder *b, const Node *call, Nodes values, const char *expected) {
  if (values.count != call->results.count) refuse_shapes(b, call, expected);
  for (int i = 0; i < values.count; i++)
    if (!shape_equal(values.at[i]->shape, result_shape(call, i))) refuse_shapes(b, call, expected);
  return values;
}

// An integer or boolean entry of the call's dictionary, or NULL.
static const MlirAttr *find_setting(Builder *b, const Node *call, const char *name) {
  Bytes config = node_bytes(call, ATTR_CONFIG);
  if (config.at[0] != '{') return NULL;
  const MlirAttr *setting = mlir_field(mlir_parse_attr(b->arena, config), name);
  return setting && setting->kind == MLIR_INTEGER ? setting : NULL;
}

int64_t call_setting(Builder *b, const Node *call, const char *name) {
  const MlirAttr *setting = find_setting(b, call, name);
  if (!setting)
    fail_at(b->arena, b->source, SY_INVALID_ARGUMENT,
            "the custom call %s needs the integer attribute %s", node_bytes(call, ATTR_NAME).at,
            name);
  return setting->integer;
}

static Nodes expand_annotation(Builder *b, const Node *call) {
  return checked(b, call, call->operands, "return its operands' shapes on one device");
}

// How many entries along `axis` a selection keeps.
static int64_t kept_count(Builder *b, const Node *call, int64_t axis, const char *expected) {
  const Node *x = node_operand(call, 0), *first = call->results.at[0];
  if (axis < 0 || axis >= node_rank(x) || node_rank(first) != node_rank(x) ||
      !ints_equal(first->shape.dims, dims_with(b, x->shape.dims, axis, node_dim(first, axis))) ||
      node_dim(first, axis) > node_dim(x, axis))
    refuse_shapes(b, call, expected);
  return node_dim(first, axis);
}

static Nodes expand_top_k_call(Builder *b, const Node *call) {
  const char *expected = "take an array, and return the top of each row and its s32 positions";
  if (call->operands.count != 1 || call->results.count != 2) refuse_shapes(b, call, expected);
  int64_t kept = kept_count(b, call, node_rank(node_operand(call, 0)) - 1, expected);
  const MlirAttr *largest = find_setting(b, call, "largest");
  Attrs attrs = ATTRS({ATTR_COUNT, .integer = kept},
                      {ATTR_SMALLEST, .integer = largest && !largest->integer});
  return checked(b, call, build_values(b, (Draft){OP_TOP_K, call->operands, attrs}), expected);
}

static bool can_compare(const Function *comparator, Nodes arrays) {
  if (comparator->parameters.count != 2 * arrays.count || comparator->results.count != 1 ||
      !shape_equal(comparator->results.at[0]->shape, (Shape){DTYPE_PRED}))
    return false;
  for (int i = 0; i < comparator->parameters.count; i++) {
    Shape shape = arrays.at[i / 2]->shape;
    if (!ints_equal(shape.dims, arrays.at[0]->shape.dims) ||
        !shape_equal(comparator->parameters.at[i]->shape, (Shape){shape.dtype}))
      return false;
  }
  return true;
}

// The exact answer meets any recall target.
static Nodes expand_approximate_top_k(Builder *b, const Node *call) {
  const char *expected = "take arrays, their initial values and a comparator, and shorten one axis";
  Nodes arrays = {call->operands.at, call->results.count};
  if (!arrays.count || call->operands.count != 2 * arrays.count || call->regions.count != 1 ||
      !can_compare(call->regions.at[0], arrays))
    refuse_shapes(b, call, expected);
  int64_t axis = call_setting(b, call, "reduction_dim");
  int64_t kept = kept_count(b, call, axis, expected);
  if (node_elements(call->results.at[0]) == 0) return expand_to_zeros(b, call);
  return checked(b, call, build_sorted(b, arrays, axis, call->regions.at[0], kept), expected);
}

static const struct {
  const char *target;
  Expansion *expansion;
} known_calls[] = {
    {"Sharding", expand_annotation},
    {"SPMDFullToShardShape", expand_annotation},
    {"SPMDShardToFullShape", expand_annotation},
    {"xla.sdy.FuncResultSharding", expand_annotation},
    {"xla.sdy.GlobalToLocalShape", expand_annotation},
    {"xla.sdy.LocalToGlobalShape", expand_annotation},
    {"xla.sdy.PropagationBarrier", expand_annotation},
    {"xla.sdy.ShardingGroup", expand_to_zeros},
    {"InspectSharding", expand_annotation},
    {"control_dep", expand_to_zeros},
    {"annotate_device_placement", expand_annotation},
    {"MoveToHost", expand_annotation},
    {"MoveToDevice", expand_annotation},
    {"LayoutConstraint", expand_annotation},
    {ALLOCATION, expand_to_zeros},
    {"CreateBuffer", expand_to_zeros},
    {"Pin", expand_annotation},
    {"Unpin", expand_annotation},
    {"ragged_all_to_all", expand_ragged_all_to_all_call},
    {"TopK", expand_top_k_call},
    {"mhlo.topk", expand_top_k_call},
    {"ApproxTopK", expand_approximate_top_k},
    {"Eigh", expand_eigh},
    {"LuDecomposition", expand_lu},
    {"Qr", expand_qr},
    {"ProductOfElementaryHouseholderReflectors", expand_householder_product},
};

static Expansion *known_expansion(const Node *node) {
  for (int i = 0; node->op == OP_CUSTOM_CALL && i < COUNT_OF(known_calls); i++)
    if (!strcmp(node_bytes(node, ATTR_NAME).at, known_calls[i].target))
      return known_calls[i].expansion;
  return NULL;
}

bool call_only_annotates(const Node *node) {
  return known_expansion(node) == expand_annotation && node->operands.count == node->results.count;
}

bool call_only_allocates(const Node *node) { return known_expansion(node) == expand_to_zeros; }

Node *build_allocation(Builder *b, Shape shape) {
  Attrs attrs = ATTRS({ATTR_NAME, .bytes = {ALLOCATION, sizeof ALLOCATION - 1}});
  return build(b, (Draft){OP_CUSTOM_CALL, .attrs = attrs, .shapes = SHAPES(shape)});
}

// Takes the next minor-to-major order from `layouts`, and returns it from major to minor.
static Ints take_layout(Builder *b, const Node *call, Ints *layouts, int rank) {
  Ints order = ints_filled(b->arena, rank, 0);
  for (int i = 0; i < min64(rank, layouts->count); i++) order.at[rank - 1 - i] = layouts->at[i];
  for (int axis = 0; axis < rank; axis++)
    if (layouts->count < rank || !ints_contain(order, axis))
      refuse_shapes(b, call, "have a layout for each operand and result that orders its axes");
  *layouts = (Ints){layouts->at + rank, layouts->count - rank};
  return order;
}

// The new call's arrays keep their logical dimensions, which is what a handler is told, while
// their elements lie in the order that the layouts ask for.
static Nodes without_layouts(Builder *b, const Node *call) {
  Ints layouts = node_ints(call, ATTR_LAYOUTS);
  Draft plain = {OP_CUSTOM_CALL, .regions = call->regions,
                 .shapes = nodes_shapes(b->arena, call->results)};
  EACH (attr, call->attrs)
    if (attr->key != ATTR_LAYOUTS) PUSH(b->arena, &plain.attrs, *attr);
  EACH (operand, call->operands) {
    Node *stored =
        build_transpose(b, *operand, take_layout(b, call, &layouts, node_rank(*operand)));
    PUSH(b->arena, &plain.operands, build_reshape(b, stored, (*operand)->shape.dims));
  }
  Nodes results = build_values(b, plain), values = {0};
  EACH (result, results) {
    Ints order = take_layout(b, call, &layouts, node_rank(*result));
    Node *stored = build_reshape(b, *result, ints_pick(b->arena, (*result)->shape.dims, order));
    PUSH(b->arena, &values, build_transpose(b, stored, ints_inverse(b->arena, order)));
  }
  return values;
}

bool expand_custom_call(Builder *b, const Node *draft, Nodes *values) {
  Expansion *expansion = known_expansion(draft);
  if (expansion) {
    *values = expansion(b, draft);
    return true;
  }
  if (!node_ints(draft, ATTR_LAYOUTS).count) return expand_lapack_call(b, draft, values);
  *values = without_layouts(b, draft);
  return true;
}
