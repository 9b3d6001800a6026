// Asynchronous work that JAX spells as a pair of custom calls. All of it is done at the start, so
// the second call only hands on its operand.
#include "formats/mlir/importer.h"

#include <string.h>

// The settings are in JSON, which for numbers and arrays is MLIR but for its colons.
static MlirFields read_settings(const Import *im) {
  const char *name = "async_collective_config";
  const MlirAttr *json = mlir_field(import_attr(im, "mhlo.frontend_attributes"), name);
  Bytes text = import_kind(im, name, json, MLIR_STRING)->text;
  char *copy = arena_string(im->arena, text.at, text.size);
  for (char *colon = copy; (colon = strchr(colon, ':'));) *colon = '=';
  const MlirAttr *settings = mlir_parse_attr(im->arena, (Bytes){copy, text.size});
  return import_kind(im, name, settings, MLIR_DICTIONARY)->fields;
}

Nodes import_collective_start(Import *im) {
  static const char *const spellings[][2] = {{"permutation", "source_target_pairs"},
                                             {"all_gather_dimension", "all_gather_dim"},
                                             {"channel_id", "handle"}};
  MlirOp op = {op_table[im->target].stablehlo_name, .attrs = read_settings(im),
               .source = im->op->source};
  for (int i = 0; i < COUNT_OF(spellings); i++)
    mlir_put(im->arena, &op.attrs, spellings[i][1], mlir_find(op.attrs, spellings[i][0]));
  Import collective = *im;
  collective.op = &op;
  return build_values(im->b, (Draft){im->target, im->operands, import_attrs(&collective),
                                     import_called(im), im->shapes});
}

Nodes import_call_start(Import *im) {
  return build_values(im->b,
                      (Draft){OP_CALL, im->operands, .regions = import_called(im), im->shapes});
}
