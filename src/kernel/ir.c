#include "kernel/ir.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const struct {
  const char *name;
  int operand_count;
} ops[] = {
#define X(NAME, operand_count) {#NAME, operand_count},
    KERNEL_OPS(X)
#undef X
};

static const char *const type_names[] = {"void", "bool", "i8", "i16", "i32", "i64", "f32", "f64"};

int kop_operand_count(KOp op) { return ops[op].operand_count; }

static void print_constant(Text *text, const KInstruction *constant) {
  if (constant->type == K_F32) {
    float value;
    memcpy(&value, &constant->n, sizeof value);
    text_format(text, "%.9gf", value);
  } else if (constant->type == K_F64) {
    double value;
    memcpy(&value, &constant->n, sizeof value);
    text_format(text, "%#.17g", value);
  } else {
    text_format(text, "%" PRId64, constant->n);
  }
}

static void print_value(Text *text, const Kernel *kernel, const char *prefix, KValue value) {
  if (!value) return;
  text_format(text, "%s", prefix);
  if (kernel->code[value].op == K_CONST)
    print_constant(text, &kernel->code[value]);
  else
    text_format(text, "%%%d", value);
}

static void print_access(Text *text, const Kernel *kernel, const KInstruction *access) {
  text_format(text, " buffer%d", access->buffer);
  print_value(text, kernel, "[", access->operands[0]);
  if (access->n) text_format(text, " + lane * %" PRId64, access->n);
  print_value(text, kernel, " + ", access->operands[1]);
  text_format(text, "]");
  print_value(text, kernel, " = ", access->operands[3]);
  print_value(text, kernel, " if ", access->operands[2]);
}

static void print_instruction(Text *text, const Kernel *kernel, KValue position) {
  const KInstruction *in = &kernel->code[position];
  if (in->type != K_VOID && in->op != K_STORE) text_format(text, "%%%d = ", position);
  for (const char *c = ops[in->op].name; *c; c++) text_format(text, "%c", tolower(*c));
  if (in->type != K_VOID) text_format(text, " %s", type_names[in->type]);
  if (in->lanes > 1) text_format(text, "x%d", in->lanes);
  if (in->op == K_LOAD || in->op == K_STORE) {
    print_access(text, kernel, in);
    return;
  }
  for (int i = 0; i < 4; i++) print_value(text, kernel, i ? ", " : " ", in->operands[i]);
  if (in->op == K_LANES) text_format(text, " width %d extent %" PRId64, in->width, in->n);
  if (in->op == K_LOOP && in->n) text_format(text, " if any");
  if (in->op == K_HALF) text_format(text, in->n ? " upper" : " lower");
  if (in->op == K_CALL) text_format(text, " function %" PRId64, in->n);
}

void kernel_print(Text *text, const Kernel *kernel) {
  int depth = 0;
  for (KValue position = 1; position < kernel->count; position++) {
    KOp op = kernel->code[position].op;
    if (op == K_CONST) continue; // Shown where it is used.
    depth -= op == K_END;
    text_format(text, "%*s", 2 * depth, "");
    print_instruction(text, kernel, position);
    text_format(text, "\n");
    depth += kop_is_loop(op);
  }
}
