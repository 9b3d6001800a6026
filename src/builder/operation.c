// The table of operations, and the public functions that apply them.
#include "builder/operation.h"

typedef struct {
  Recipe *recipe;
  int fewest, most; // Operands.
  int variant;
  const char *name; // Or NULL for that of the Op in `variant`.
} Row;

// clang-format off
#define UNARY(NAME) [SY_OP_##NAME] = {apply_elementwise, 1, 1, OP_##NAME}
#define BINARY(NAME) [SY_OP_##NAME] = {apply_elementwise, 2, 2, OP_##NAME}
#define TERNARY(NAME) [SY_OP_##NAME] = {apply_elementwise, 3, 3, OP_##NAME}

static const Row rows[SY_OPCODE_END] = {
  UNARY(ABS), UNARY(NEGATE), UNARY(SIGN), UNARY(NOT), UNARY(CLZ), UNARY(POPCNT), UNARY(CEIL),
  UNARY(FLOOR), UNARY(ROUND_AWAY), UNARY(ROUND_EVEN), UNARY(IS_FINITE), UNARY(REAL), UNARY(IMAG),
  UNARY(SQRT), UNARY(RSQRT), UNARY(CBRT), UNARY(EXP), UNARY(EXPM1), UNARY(LOG), UNARY(LOG1P),
  UNARY(SIN), UNARY(COS), UNARY(TAN), UNARY(ASIN), UNARY(ACOS), UNARY(ATAN), UNARY(SINH),
  UNARY(COSH), UNARY(TANH), UNARY(ASINH), UNARY(ACOSH), UNARY(ATANH), UNARY(ERF), UNARY(ERFC),
  UNARY(ERF_INV), UNARY(LGAMMA), UNARY(DIGAMMA), UNARY(BESSEL_I1E),
  BINARY(ADD), BINARY(SUBTRACT), BINARY(MULTIPLY), BINARY(DIVIDE), BINARY(REMAINDER), BINARY(POWER),
  BINARY(MAXIMUM), BINARY(MINIMUM), BINARY(AND), BINARY(OR), BINARY(XOR), BINARY(SHIFT_LEFT),
  BINARY(SHIFT_RIGHT), BINARY(SHIFT_SIGNED), BINARY(MULHI), BINARY(COMPLEX), BINARY(NEXT_AFTER),
  BINARY(ATAN2), BINARY(ZETA), BINARY(POLYGAMMA), TERNARY(SELECT), TERNARY(CLAMP), TERNARY(FMA),
  [SY_OP_EQUAL]         = {apply_compare,      2, 2, COMPARE_EQ,  "equal"},
  [SY_OP_NOT_EQUAL]     = {apply_compare,      2, 2, COMPARE_NE,  "not_equal"},
  [SY_OP_GREATER_EQUAL] = {apply_compare,      2, 2, COMPARE_GE,  "greater_equal"},
  [SY_OP_GREATER]       = {apply_compare,      2, 2, COMPARE_GT,  "greater"},
  [SY_OP_LESS_EQUAL]    = {apply_compare,      2, 2, COMPARE_LE,  "less_equal"},
  [SY_OP_LESS]          = {apply_compare,      2, 2, COMPARE_LT,  "less"},
  [SY_OP_CONVERT]       = {apply_convert,      1, 1, OP_CONVERT},
  [SY_OP_TRANSPOSE]     = {apply_transpose,    1, 1, OP_TRANSPOSE},
  [SY_OP_SUM]           = {apply_reduction,    1, 1, OP_ADD,      "sum"},
  [SY_OP_MAX]           = {apply_reduction,    1, 1, OP_MAXIMUM,  "max"},
  [SY_OP_MIN]           = {apply_reduction,    1, 1, OP_MINIMUM,  "min"},
  [SY_OP_PRODUCT]       = {apply_reduction,    1, 1, OP_MULTIPLY, "product"},
  [SY_OP_MEAN]          = {apply_mean,         1, 1, 0,           "mean"},
  [SY_OP_ARGMAX]        = {apply_position,     1, 1, OP_MAXIMUM,  "argmax"},
  [SY_OP_ARGMIN]        = {apply_position,     1, 1, OP_MINIMUM,  "argmin"},
  [SY_OP_MATMUL]        = {apply_matmul,       2, 2, 0,           "matmul"},
  [SY_OP_SIGMOID]       = {apply_elementwise,  1, 1, OP_LOGISTIC, "sigmoid"},
  [SY_OP_RELU]          = {apply_relu,         1, 1, 0,           "relu"},
  [SY_OP_GELU]          = {apply_gelu,         1, 1, 0,           "gelu"},
  [SY_OP_GELU_TANH]     = {apply_gelu_tanh,    1, 1, 0,           "gelu_tanh"},
  [SY_OP_SWISH]         = {apply_swish,        1, 1, 0,           "swish"},
  [SY_OP_SOFTMAX]       = {apply_softmax,      1, 1, 0,           "softmax"},
  [SY_OP_LOG_SOFTMAX]   = {apply_log_softmax,  1, 1, 0,           "log_softmax"},
  [SY_OP_LAYER_NORM]    = {apply_layer_norm,   1, 3, 0,           "layer_norm"},
  [SY_OP_RMS_NORM]      = {apply_rms_norm,     1, 3, 0,           "rms_norm"},
  [SY_OP_BATCH_NORM]    = {apply_batch_norm,   3, 5, 0,           "batch_norm"},
  [SY_OP_ATTENTION]     = {apply_attention,    3, 4, 0,           "attention"},
  [SY_OP_EMBEDDING]     = {apply_embedding,    2, 2, 0,           "embedding"},
  [SY_OP_CONVOLUTION]   = {apply_convolution,  2, 2, OP_CONVOLUTION},
  [SY_OP_MAX_POOL]      = {apply_max_pool,     1, 1, 0,           "max_pool"},
  [SY_OP_AVERAGE_POOL]  = {apply_average_pool, 1, 1, 0,           "average_pool"},
};
// clang-format on

void misuse(const Use *use, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(use->arena, format, arguments);
  va_end(arguments);
  refuse(use->b, "%s: %s", use->name, message);
}

static Nodes make_operation(sy_builder *b, Nodes operands, const void *context) {
  const sy_operation *asked = context;
  Builder *graph = builder_graph(b);
  if (asked->opcode < SY_OP_ABS || asked->opcode >= SY_OPCODE_END)
    refuse(graph, "%d is not an opcode", (int)asked->opcode);
  const Row *row = &rows[asked->opcode];
  const char *name = row->name ? row->name : op_name((Op)row->variant);
  Use use = {graph, &b->arena, asked, name, row->variant, operands};
  if (operands.count < row->fewest || operands.count > row->most)
    misuse(&use, "expected %s%d operand%s, found %d",
           row->fewest < row->most ? arena_format(&b->arena, "from %d to ", row->fewest) : "",
           row->most, row->most == 1 ? "" : "s", operands.count);
  EACH (node, operands)
    if ((*node)->shape.dtype == DTYPE_TOKEN) misuse(&use, "expected arrays, found a token");
  if (asked->dtype) builder_shape(b, (sy_shape){asked->dtype});
  return row->recipe(&use)->results;
}

sy_value *sy_apply(sy_builder *b, const sy_operation *operation, sy_values operands) {
  return sy_item(builder_make(b, (Operands){{operands}}, make_operation, operation), 0);
}

// Leaves out the optional operands that are NULL.
static sy_values given(sy_values operands, int required) {
  while (operands.count > required && !operands.at[operands.count - 1]) operands.count--;
  return operands;
}

sy_value *sy_unary(sy_builder *b, sy_opcode opcode, sy_value *x) {
  return sy_apply(b, &(sy_operation){opcode}, SY_VALUES(x));
}

sy_value *sy_binary(sy_builder *b, sy_opcode opcode, sy_value *x, sy_value *y) {
  return sy_apply(b, &(sy_operation){opcode}, SY_VALUES(x, y));
}

sy_value *sy_add(sy_builder *b, sy_value *x, sy_value *y) { return sy_binary(b, SY_OP_ADD, x, y); }

sy_value *sy_subtract(sy_builder *b, sy_value *x, sy_value *y) {
  return sy_binary(b, SY_OP_SUBTRACT, x, y);
}

sy_value *sy_multiply(sy_builder *b, sy_value *x, sy_value *y) {
  return sy_binary(b, SY_OP_MULTIPLY, x, y);
}

sy_value *sy_divide(sy_builder *b, sy_value *x, sy_value *y) {
  return sy_binary(b, SY_OP_DIVIDE, x, y);
}

sy_value *sy_select(sy_builder *b, sy_value *condition, sy_value *if_true, sy_value *if_false) {
  return sy_apply(b, &(sy_operation){SY_OP_SELECT}, SY_VALUES(condition, if_true, if_false));
}

sy_value *sy_convert(sy_builder *b, sy_value *x, sy_dtype dtype) {
  return sy_apply(b, &(sy_operation){SY_OP_CONVERT, dtype}, SY_VALUES(x));
}

sy_value *sy_transpose(sy_builder *b, sy_value *x, sy_ints permutation) {
  return sy_apply(b, &(sy_operation){SY_OP_TRANSPOSE, .axes = permutation}, SY_VALUES(x));
}

sy_value *sy_reduce(sy_builder *b, sy_opcode opcode, sy_value *x, sy_ints axes, bool keep_dims) {
  if (opcode < SY_OP_SUM || opcode > SY_OP_ARGMIN)
    sy_builder_fail(b, sy_status_make(SY_INVALID_ARGUMENT,
                                      "reduce: expected an opcode from SY_OP_SUM to SY_OP_ARGMIN"));
  return sy_apply(b, &(sy_operation){opcode, .axes = axes, .keep_dims = keep_dims}, SY_VALUES(x));
}

sy_value *sy_softmax(sy_builder *b, sy_value *x, int axis) {
  return sy_apply(b, &(sy_operation){SY_OP_SOFTMAX, .axes = SY_INTS(axis)}, SY_VALUES(x));
}

sy_value *sy_layer_norm(sy_builder *b, sy_value *x, sy_value *scale, sy_value *offset,
                        double epsilon) {
  if (offset && !scale) scale = sy_scalar(b, sy_value_shape(x).dtype, 1);
  return sy_apply(b, &(sy_operation){SY_OP_LAYER_NORM, .epsilon = epsilon},
                  given(SY_VALUES(x, scale, offset), 1));
}

sy_value *sy_batch_norm(sy_builder *b, sy_value *x, sy_value *scale, sy_value *offset,
                        sy_value *mean, sy_value *variance, int feature_axis, double epsilon) {
  sy_operation operation = {SY_OP_BATCH_NORM, .axes = SY_INTS(feature_axis), .epsilon = epsilon};
  return sy_apply(b, &operation, given(SY_VALUES(x, scale, offset, mean, variance), 3));
}

sy_value *sy_matmul(sy_builder *b, sy_value *x, sy_value *y, bool transpose_x, bool transpose_y) {
  sy_operation operation = {SY_OP_MATMUL, .transpose_x = transpose_x, .transpose_y = transpose_y};
  return sy_apply(b, &operation, SY_VALUES(x, y));
}

sy_value *sy_convolution(sy_builder *b, sy_value *x, sy_value *kernel, const sy_window *window) {
  sy_operation operation = {SY_OP_CONVOLUTION};
  if (window) operation.window = *window;
  return sy_apply(b, &operation, SY_VALUES(x, kernel));
}

sy_value *sy_attention(sy_builder *b, sy_value *query, sy_value *key, sy_value *value,
                       sy_value *mask, bool causal) {
  return sy_apply(b, &(sy_operation){SY_OP_ATTENTION, .causal = causal},
                  given(SY_VALUES(query, key, value, mask), 3));
}

sy_value *sy_embedding(sy_builder *b, sy_value *table, sy_value *ids) {
  return sy_binary(b, SY_OP_EMBEDDING, table, ids);
}
