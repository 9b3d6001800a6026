// What each op means. Most are a row of the op table; the rest have a rule here.
#include "formats/mlir/importer.h"

#include <string.h>

Node *import_operand(const Import *im, int index, int count) {
  if (im->operands.count != count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected %d operands, found %d", count,
                im->operands.count);
  return im->operands.at[index];
}

Shape import_result(const Import *im) {
  if (im->shapes.count != 1)
    import_fail(im, SY_INVALID_ARGUMENT, "expected one result, found %d", im->shapes.count);
  return im->shapes.at[0];
}

Nodes import_value(const Import *im, Node *node) { return nodes_of_one(im->arena, node); }

Nodes import_draft(Import *im, Attrs attrs) {
  return build_values(im->b,
                      (Draft){im->target, im->operands, attrs, import_regions(im), im->shapes});
}

Nodes import_plain(Import *im) { return import_draft(im, import_attrs(im)); }

Node *import_elements(const Import *im, const MlirAttr *elements) {
  const MlirType *type = import_kind(im, "value", elements, MLIR_ELEMENTS)->type;
  if (type->refusal) import_fail(im, SY_UNIMPLEMENTED, "%s", type->refusal);
  if (!elements->data.at)
    import_fail(im, SY_INVALID_ARGUMENT,
                "expected the elements of a %s, found dense_resource<%s>, whose data is not in the "
                "file: print the program with its large constants, or pass them as arguments",
                mlir_type_text(im->arena, type), elements->text.at);
  if (elements->is_splat) return build_splat(im->b, type->shape, elements->data.at);
  return build_constant(im->b, type->shape, elements->data.at);
}

static Nodes import_constant(Import *im) {
  return import_value(im, import_elements(im, import_required(im, "value")));
}

Nodes import_identity(Import *im) { return im->operands; }
static Nodes import_nothing(Import *im) { return nodes_range(im->operands, 0, 0); }

static Nodes import_tuple_element(Import *im) {
  MlirValues operands = im->op->operands;
  if (operands.count != 1 || operands.at[0]->type->kind != MLIR_TUPLE_TYPE)
    import_fail(im, SY_INVALID_ARGUMENT, "expected one tuple, found other operands");
  MlirTypes members = operands.at[0]->type->members;
  int64_t index = import_kind(im, "index", import_attr(im, "index"), MLIR_INTEGER)->integer;
  if (index < 0 || index >= members.count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected an index below %d, found %lld", members.count,
                (long long)index);
  int first = 0;
  for (int i = 0; i < index; i++) first += members.at[i]->leaves.count;
  return nodes_range(im->operands, first, first + members.at[index]->leaves.count);
}

// For an op whose last operand is its result's shape, which the type has already given.
static Nodes import_without_shape(Import *im) {
  int count = op_table[im->target].operand_count;
  import_operand(im, count, count + 1);
  im->operands.count = count;
  return import_plain(im);
}

static Nodes import_dimension_size(Import *im) {
  Ints dims = import_operand(im, 0, 1)->shape.dims;
  int64_t axis = import_int(im, "dimension", -1);
  if (axis < 0 || axis >= dims.count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected a dimension below %d, found %lld", dims.count,
                (long long)axis);
  return import_value(im, build_full_int(im->b, (Shape){DTYPE_S32}, dims.at[axis]));
}

static Nodes refuse_symbolic(Import *im) { import_fail(im, SY_UNIMPLEMENTED, "%s", MLIR_SYMBOLIC); }
static Nodes refuse_quantized(Import *im) {
  import_fail(im, SY_UNIMPLEMENTED, "%s", MLIR_QUANTIZED);
}

static Nodes refuse_return(Import *im) {
  import_fail(im, SY_INVALID_ARGUMENT, "expected the end of the region, found more ops");
}

typedef struct {
  const char *name;
  ImportRule *rule;
  Op target;
} Meaning;

// clang-format off
static const Meaning MEANINGS[] = {
    {"stablehlo.constant",                 import_constant},
    {"stablehlo.tuple",                    import_identity},
    {"stablehlo.get_tuple_element",        import_tuple_element},
    {"stablehlo.get_dimension_size",       import_dimension_size},
    {"stablehlo.dynamic_broadcast_in_dim", import_without_shape, OP_BROADCAST},
    {"stablehlo.dynamic_iota",             import_without_shape, OP_IOTA},
    {"stablehlo.dynamic_reshape",          import_without_shape, OP_RESHAPE},
    {"stablehlo.rng",                      import_without_shape, OP_RNG},
    {"stablehlo.exp2",                     import_exp2},
    {"stablehlo.log2",                     import_log2},
    {"stablehlo.set_dimension_size",       refuse_symbolic},
    {"stablehlo.uniform_dequantize",       refuse_quantized},
    {"stablehlo.uniform_quantize",         refuse_quantized},

    {"stablehlo.while",       import_while},
    {"stablehlo.case",        import_case},
    {"stablehlo.if",          import_if},
    {"stablehlo.async_start", import_in_place},
    {"stablehlo.async_done",  import_identity},
    {"stablehlo.composite",   import_composite},
    {"stablehlo.custom_call", import_custom_call, OP_CUSTOM_CALL},
    {"stablehlo.collective_broadcast", import_rooted, OP_BROADCAST_FROM},
    {"stablehlo.collective_reduce",    import_rooted, OP_BROADCAST_FROM},
    {"stablehlo.return",      refuse_return},
    {"func.return",           refuse_return},
    {"func.call",             import_call},
    {"builtin.unrealized_conversion_cast", import_identity},

    {"stablehlo.broadcast",          import_broadcast},
    {"stablehlo.create_token",       import_plain,       OP_AFTER_ALL},
    {"stablehlo.cross-replica-sum",  import_replica_sum, OP_ALL_REDUCE},
    {"stablehlo.dot",                import_dot,         OP_DOT},
    {"stablehlo.einsum",             import_einsum},
    {"stablehlo.unary_einsum",       import_einsum},
    {"stablehlo.torch_index_select", import_index_select},

    {"chlo.constant",      import_constant},
    {"chlo.constant_like", import_constant_like},
    {"chlo.conj",          import_conjugate},
    {"chlo.square",        import_square},
    {"chlo.is_inf",        import_is_inf},
    {"chlo.is_neg_inf",    import_is_negative_inf},
    {"chlo.is_pos_inf",    import_is_positive_inf},
    {"chlo.tan",           import_plain, OP_TAN},

    {"check.expect_eq",              import_check_equal},
    {"check.expect_eq_const",        import_check_equal},
    {"check.expect_almost_eq",       import_check_almost_equal},
    {"check.expect_almost_eq_const", import_check_almost_equal},
    {"check.expect_close",           import_check_close},
    {"interpreter.run_parallel",     import_run_parallel},

    {"sdy.constant",            import_constant},
    {"sdy.manual_computation",  import_manual_computation},
    {"sdy.named_computation",   import_named_computation},
    {"sdy.propagation_barrier", import_identity},
    {"sdy.reshard",             import_constraint},
    {"sdy.sharding_constraint", import_constraint},
    {"sdy.sharding_group",      import_nothing},
    {"sdy.all_gather",          import_constraint},
    {"sdy.all_reduce",          import_constraint},
    {"sdy.all_slice",           import_constraint},
    {"sdy.all_to_all",          import_constraint},
    {"sdy.collective_permute",  import_constraint},
    {"sdy.reduce_scatter",      import_constraint},
    {"sdy.replicated_to_unreduced", import_constraint},
    {"sdy.sharded_to_unreduced", import_constraint},
};
// clang-format on

// chlo.broadcast_add is stablehlo.add after broadcasting, and chlo.broadcast_zeta is chlo.zeta.
static bool is_broadcasting_form(const char *name, Op op) {
  static const char prefix[] = "chlo.broadcast_";
  return op_has(op, TRAIT_ELEMENTWISE) && op_table[op].operand_count > 1 &&
         !strncmp(name, prefix, strlen(prefix)) &&
         !strcmp(name + strlen(prefix), strchr(op_table[op].stablehlo_name, '.') + 1);
}

static Meaning look_up(Arena *arena, const MlirOp *op) {
  for (int i = 0; i < COUNT_OF(MEANINGS); i++)
    if (!strcmp(MEANINGS[i].name, op->name)) return MEANINGS[i];
  for (Op target = 0; target < OP_COUNT; target++) {
    const char *name = op_table[target].stablehlo_name;
    if (name && !strcmp(name, op->name)) return (Meaning){name, import_plain, target};
    if (name && is_broadcasting_form(op->name, target))
      return (Meaning){op->name, import_broadcasting, target};
  }
  fail_at(arena, op->source, SY_UNIMPLEMENTED,
          "expected a supported op of StableHLO, CHLO or Shardy, found '%s'", op->name);
}

void mlir_require_known_op(Arena *arena, const MlirOp *op) { look_up(arena, op); }

ImportRule *find_import_rule(Import *im) {
  const char *name = im->op->name;
  void **slot = table_slot(im->arena, &im->scope->importer->meanings, name, strlen(name));
  if (!*slot) {
    Meaning found = look_up(im->arena, im->op);
    *slot = arena_copy(im->arena, &found, sizeof found);
  }
  const Meaning *meaning = *slot;
  im->target = meaning->target;
  return meaning->rule;
}
