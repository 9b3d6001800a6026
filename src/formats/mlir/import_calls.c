// Ops that run something else: calls, composites, custom calls and checks.
#include "formats/decimal.h"
#include "formats/mlir/importer.h"

#include <math.h>
#include <string.h>

static Bytes string_bytes(const char *string) { return (Bytes){string, strlen(string)}; }

static MlirAttrs optional_items(const Import *im, const char *name) {
  const MlirAttr *array = import_attr(im, name);
  return array ? import_kind(im, name, array, MLIR_ARRAY)->items : (MlirAttrs){0};
}

static Nodes build_call(Import *im, Function *callee, Attrs attrs) {
  return build_values(im->b, (Draft){OP_CALL, im->operands, attrs, FUNCTIONS(callee), im->shapes});
}

Nodes import_call(Import *im) {
  return build_call(im, import_callee(im, import_required(im, "callee")), (Attrs){0});
}

// The op of ours that CHLO calls chlo.<name>, if it takes these operands; or OP_COUNT.
static Op chlo_op(const Import *im, const char *name) {
  for (Op op = 0; op < OP_COUNT; op++) {
    const OpInfo *info = &op_table[op];
    const char *spelling = op == OP_TAN   ? "chlo.tan"
                           : op == OP_FMA ? "chlo.fma"
                                          : info->stablehlo_name;
    if (!spelling || strncmp(spelling, "chlo.", 5) != 0 || strcmp(spelling + 5, name) != 0)
      continue;
    bool takes_operands = info->operand_count == im->operands.count &&
                          info->kinds >> dtype_kind(im->operands.at[0]->shape.dtype) & 1;
    return takes_operands ? op : OP_COUNT;
  }
  return OP_COUNT;
}

// A composite has no structs, so a ragged dot's lists of axes come in one array.
static void name_ragged_axes(const Import *im, MlirFields *fields) {
  static const char *const names[] = {"lhs_batching_dimensions",    "rhs_batching_dimensions",
                                      "lhs_contracting_dimensions", "rhs_contracting_dimensions",
                                      "lhs_ragged_dimensions",      "rhs_group_dimensions"};
  MlirAttrs lists = optional_items(im, "ragged_dot_dimension_numbers");
  for (int i = 0; i < lists.count && i < COUNT_OF(names); i++)
    mlir_put(im->arena, fields, names[i], lists.at[i]);
}

// Builds `target` in the place of a composite or a custom call that wraps it.
static Nodes import_wrapped(const Import *im, Op target, const MlirAttr *attrs) {
  MlirOp op = {op_name(target), .source = im->op->source};
  if (attrs) op.attrs = import_kind(im, "the attributes", attrs, MLIR_DICTIONARY)->fields;
  Import wrapped = *im;
  wrapped.op = &op;
  wrapped.target = target;
  op.attrs.capacity = 0; // Other ops may share the dictionary.
  if (target == OP_RAGGED_DOT) name_ragged_axes(&wrapped, &op.attrs);
  if (target != OP_TOP_K || import_int(&wrapped, "largest", 1)) return import_plain(&wrapped);
  Attrs smallest = import_attrs(&wrapped);
  PUSH(im->arena, &smallest, (Attr){ATTR_SMALLEST, .integer = 1});
  return import_draft(&wrapped, smallest);
}

Nodes import_composite(Import *im) {
  Bytes name = import_kind(im, "name", import_attr(im, "name"), MLIR_STRING)->text;
  const MlirAttr *config = import_attr(im, "composite_attributes");
  Op target = strncmp(name.at, "chlo.", 5) ? OP_COUNT : chlo_op(im, name.at + 5);
  if (target != OP_COUNT) return import_wrapped(im, target, config);
  Attrs attrs = ATTRS({ATTR_NAME, .bytes = name}, {ATTR_CONFIG});
  if (config && import_kind(im, "composite_attributes", config, MLIR_DICTIONARY)->fields.count)
    attrs.at[1].bytes = mlir_attr_text(im->arena, config);
  return build_call(im, import_callee(im, import_required(im, "decomposition")), attrs);
}

// Where the part of `values` that `path` leads to starts, once they are flattened.
static int64_t flat_index(const Import *im, MlirValues values, Ints path) {
  MlirTypes members = {0};
  EACH (value, values) PUSH(im->arena, &members, (*value)->type);
  int64_t flat = 0;
  EACH (step, path) {
    if (*step < 0 || *step >= members.count)
      import_fail(im, SY_INVALID_ARGUMENT, "expected an index below %d in an alias, found %lld",
                  members.count, (long long)*step);
    for (int i = 0; i < *step; i++) flat += members.at[i]->leaves.count;
    members = members.at[*step]->members;
  }
  return flat;
}

static Ints import_aliases(const Import *im) {
  Ints pairs = NO_INTS;
  MlirAttrs aliases = optional_items(im, "output_operand_aliases");
  EACH (alias, aliases) {
    Ints output = import_ints(im, "an alias", mlir_field(*alias, "output_tuple_indices"));
    Ints input = import_ints(im, "an alias", mlir_field(*alias, "operand_tuple_indices"));
    const MlirAttr *operand =
        import_kind(im, "operand_index", mlir_field(*alias, "operand_index"), MLIR_INTEGER);
    // Several results are indexed as one tuple would be.
    if (im->op->results.count == 1) output = ints_join(im->arena, INTS(0), output);
    input = ints_join(im->arena, INTS(operand->integer), input);
    PUSH(im->arena, &pairs, flat_index(im, im->op->results, output));
    PUSH(im->arena, &pairs, flat_index(im, im->op->operands, input));
  }
  return pairs;
}

static Ints import_layouts(const Import *im) {
  static const char *const names[] = {"operand_layouts", "result_layouts"};
  Ints joined = NO_INTS;
  for (int side = 0; side < COUNT_OF(names); side++) {
    MlirAttrs layouts = optional_items(im, names[side]);
    Shapes shapes = side ? im->shapes : nodes_shapes(im->arena, im->operands);
    for (int i = 0; i < layouts.count; i++) {
      Ints order = import_ints(im, names[side], layouts.at[i]);
      EACH (axis, order) PUSH(im->arena, &joined, *axis);
      // A future states no layout, and its array is row-major.
      for (int axis = !order.count && i < shapes.count ? shapes.at[i].dims.count : 0; axis--;)
        PUSH(im->arena, &joined, axis);
    }
  }
  return joined;
}

static void add_config(const Import *im, Attrs *attrs) {
  enum { ORIGINAL_API = 1, TYPED_FFI_API = 4 };
  int64_t version = import_int(im, "api_version", ORIGINAL_API);
  const MlirAttr *config = import_attr(im, "mhlo.backend_config");
  if (config)
    version = TYPED_FFI_API;
  else
    config = import_attr(im, "backend_config");
  const MlirAttr *memory_kind = // All that annotate_device_placement says.
      mlir_field(import_attr(im, "mhlo.frontend_attributes"), "_xla_buffer_placement");
  if (memory_kind) config = memory_kind;
  Bytes text = {0};
  if (config && config->kind == MLIR_DICTIONARY)
    text = config->fields.count ? mlir_attr_text(im->arena, config) : text;
  else if (config)
    text = import_kind(im, "backend_config", config, MLIR_STRING)->text;
  PUSH(im->arena, attrs, (Attr){ATTR_CONFIG, .bytes = text});
  PUSH(im->arena, attrs, (Attr){ATTR_API_VERSION, .integer = version});
}

Functions import_called(Import *im) {
  Functions callees = {0};
  MlirAttrs symbols = optional_items(im, "called_computations");
  EACH (symbol, symbols) PUSH(im->arena, &callees, import_callee(im, *symbol));
  return callees;
}

// Custom calls that stand for an op. They become one here, so that they can be sharded.
// clang-format off
static const struct {
  const char *name;
  ImportRule *rule;
  Op target;
} DISGUISED_OPS[] = {
    {"all-gather-start",         import_collective_start, OP_ALL_GATHER},
    {"all-reduce-start",         import_collective_start, OP_ALL_REDUCE},
    {"all-to-all-start",         import_collective_start, OP_ALL_TO_ALL},
    {"collective-permute-start", import_collective_start, OP_PERMUTE},
    {"reduce-scatter-start",     import_collective_start, OP_REDUCE_SCATTER},
    {"compute-on-start",         import_call_start},
    {"all-gather-done",          import_identity},
    {"all-reduce-done",          import_identity},
    {"all-to-all-done",          import_identity},
    {"collective-permute-done",  import_identity},
    {"reduce-scatter-done",      import_identity},
    {"compute-on-done",          import_identity},
    {"cpu_digamma_ffi",          import_signed_digamma},
    {"cpu_lgamma_ffi",           import_plain, OP_LGAMMA},
    {"xla.async_dynamic_update_slice_start", import_plain, OP_UPDATE_SLICE},
    {"xla.async_dynamic_update_slice_done",  import_identity},
};
// clang-format on

Nodes import_custom_call(Import *im) {
  const char *name = import_required(im, "call_target_name")->text.at;
  for (int i = 0; i < COUNT_OF(DISGUISED_OPS); i++) {
    if (strcmp(name, DISGUISED_OPS[i].name) != 0) continue;
    im->target = DISGUISED_OPS[i].target;
    return DISGUISED_OPS[i].rule(im);
  }
  // Before there were composites, these ops were exported as custom calls.
  if (!strncmp(name, "mhlo.", 5)) {
    Op target = chlo_op(im, strcmp(name, "mhlo.topk") ? name + 5 : "top_k");
    if (target != OP_COUNT) return import_wrapped(im, target, import_attr(im, "mhlo.attributes"));
  }
  Attrs attrs = import_attrs(im);
  add_config(im, &attrs);
  Bytes config = node_bytes(&(Node){.attrs = attrs}, ATTR_CONFIG);
  Node *sharded =
      build_sharding_call(im->b, name, config, im->operands, im->shapes, im->annotations);
  if (sharded) {
    im->annotations.count = 0;
    return import_value(im, sharded);
  }
  PUSH(im->arena, &attrs, (Attr){ATTR_ALIASES, .ints = import_aliases(im)});
  PUSH(im->arena, &attrs, (Attr){ATTR_LAYOUTS, .ints = import_layouts(im)});
  return build_values(im->b,
                      (Draft){OP_CUSTOM_CALL, im->operands, attrs, import_called(im), im->shapes});
}

static Nodes import_check(Import *im, const char *target, const char *bound) {
  const MlirAttr *constant = import_attr(im, "value");
  Node *actual = import_operand(im, 0, constant ? 1 : 2);
  Node *expected = constant ? import_elements(im, constant) : im->operands.at[1];
  if (!shape_equal(actual->shape, expected->shape))
    import_fail(im, SY_INVALID_ARGUMENT, "expected two arrays of one shape, found %s and %s",
                shape_text(im->arena, actual->shape), shape_text(im->arena, expected->shape));
  Attrs attrs =
      ATTRS({ATTR_NAME, .bytes = string_bytes(target)}, {ATTR_CONFIG, .bytes = string_bytes(bound)},
            {ATTR_SIDE_EFFECT, .integer = 1});
  return build_values(im->b, (Draft){OP_CUSTOM_CALL, NODES(actual, expected), attrs});
}

Nodes import_check_equal(Import *im) { return import_check(im, "check.expect_eq", ""); }

Nodes import_check_almost_equal(Import *im) {
  double tolerance = import_real(im, "tolerance", 1e-4);
  if (!isfinite(tolerance))
    import_fail(im, SY_INVALID_ARGUMENT, "expected a finite tolerance, found %g", tolerance);
  return import_check(im, "check.expect_almost_eq", decimal_format(tolerance, DTYPE_F64, 1).text);
}

Nodes import_check_close(Import *im) {
  if (import_int(im, "min_ulp_difference", 0))
    import_fail(im, SY_UNIMPLEMENTED, "min_ulp_difference is not supported");
  unsigned long long most = (uint64_t)import_int(im, "max_ulp_difference", 1);
  return import_check(im, "check.expect_close", arena_format(im->arena, "%llu", most));
}
