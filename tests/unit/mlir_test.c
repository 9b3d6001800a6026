// The StableHLO reader: its messages, what it says of ports and custom calls, and attributes as
// text. What programs compute is checked in tests/programs/stablehlo.
#include "formats/decimal.h"
#include "formats/mlir/mlir.h"
#include "formats/read.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static Bytes bytes_of(const char *string) { return (Bytes){string, strlen(string)}; }

typedef struct {
  Arena arena;
  Bytes text;
  Module module;
} Reading;

static void read_text(void *context) {
  Reading *r = context;
  r->module = read_program(&r->arena, r->text, &(ReadOptions){"p.mlir"});
}

static void read_valid(Reading *r, const char *text) {
  *r = (Reading){.text = bytes_of(text)};
  sy_status status = arena_guard(&r->arena, read_text, r);
  assert_string_equal(status ? sy_status_message(status) : "", "");
}

static void expect_refusal(Bytes text, const char *start) {
  Reading r = {.text = text};
  sy_status status = arena_guard(&r.arena, read_text, &r);
  assert_non_null(status);
  const char *message = sy_status_message(status);
  if (strncmp(message, start, strlen(start)) != 0) assert_string_equal(message, start);
  sy_status_free(status);
  arena_release(&r.arena);
}

#define MAIN(body) "func.func @main(%x: tensor<2xf32>) {\n" body "\nreturn }"

static void errors_name_the_place_and_the_cause(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"", "p.mlir: the program is empty"},
      {"// Nothing",
       "p.mlir: expected a function @main, or the name of the one to run, found no function"},
      {MAIN("%y = stablehlo.abs %z : tensor<2xf32>"),
       "p.mlir:2:20: expected a value that has been defined, found %z"},
      {MAIN("%x = stablehlo.abs %x : tensor<2xf32>"), "p.mlir:2:1: expected a new name, found %x"},
      {MAIN("%y = stablehlo.abs %x : tensor<3xf32>"),
       "p.mlir:2:25: expected operand 0 of stablehlo.abs to be tensor<3xf32>, as written here, "
       "found tensor<2xf32>"},
      {MAIN("%y = stablehlo.abs %x : tensor<2xf33>"), "p.mlir:2:34: expected a type, found 'f33'"},
      {MAIN("%y = stablehlo.reverse %x, axes = [0] : tensor<2xf32>"),
       "p.mlir:2:28: expected 'dims', found 'axes'"},
      {MAIN("%y = \"stablehlo.concatenate\"(%x) : (tensor<2xf32>) -> tensor<2xf32>"),
       "p.mlir:2:6: stablehlo.concatenate: expected a value for dimension, found nothing"},
      {MAIN("%y = stablehlo.frob %x, n = 1"), "p.mlir:2:6: expected a supported op"},
      {MAIN("%y = stablehlo.constant dense<[1, 2]> : tensor<3xi8>"),
       "p.mlir:2:31: expected 3 items along dimension 0 of s8[3], found 2"},
      {MAIN("%y = stablehlo.constant dense<-129> : tensor<i8>"),
       "p.mlir:2:31: expected a value that fits i8, found -129"},
      {MAIN("%y = stablehlo.constant dense<\"0x010203\"> : tensor<2xi16>"),
       "p.mlir:2:31: expected 4 bytes of data for tensor<2xi16>, found 3"},
      {MAIN("%y = stablehlo.constant dense_resource<__elided__> : tensor<9xi8>"),
       "p.mlir:2:6: stablehlo.constant: expected the elements of a tensor<9xi8>, found "
       "dense_resource<__elided__>"},
      {MAIN("call @main(%x) : (tensor<2xf32>) -> ()"), "p.mlir:2:1: @main calls itself"},
      {"func.func @main(%x: tensor<?xf32>) { return }", "p.mlir:1:1: symbolic shapes are not"},
      {"func.func @main(%x: tensor<!quant.uniform<i8:f32, 0.5:-3>>) { return }",
       "p.mlir:1:1: quantized types (!quant) are not"},
      {"\xEF\xBB\xBF// A comment\r\nfunc.func @main() -> tensor<i1> {\r\n  return\r\n}\r\n",
       "p.mlir:3:3: main: expected 1 results, as declared, found 0"},
      {"ML\xEFR\x0D", "p.mlir: damaged MLIR bytecode: expected the name of the producer at byte 5"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) expect_refusal(bytes_of(cases[i][0]), cases[i][1]);
}

static void deep_nesting_is_refused(void **state) {
  (void)state;
  static char text[1 << 20] = "#a = ";
  memset(text + 5, '[', sizeof text - 5);
  expect_refusal((Bytes){text, sizeof text}, "p.mlir:1:518: expected at most 512 levels");
}

static void ports_carry_names_memories_and_aliases(void **state) {
  (void)state;
  Reading r;
  read_valid(&r, "module @m attributes {mhlo.num_partitions = 4 : i32} {"
                 "func.func @f(%a: tensor<f32> {tf.aliasing_output = 1 : i32} loc(#a),"
                 "  %b: tensor<f32> {jax.arg_info = \"b\", jax.buffer_donor = true},"
                 "  %c: tensor<f32> {mhlo.memory_kind = \"pinned_host\"} loc(\"f.py\":1:2))"
                 "  -> (tensor<f32>, tensor<f32> {jax.result_info = \"result[1]\"}) {"
                 "  return %b, %a : tensor<f32>, tensor<f32> } } #a = loc(\"p['w']\")");
  const Port *in = r.module.parameters, *out = r.module.results;
  assert_string_equal(r.module.name, "m");
  assert_int_equal(r.module.partition_count, 4);
  assert_string_equal(in[0].name, "p['w']");
  assert_string_equal(in[1].name, "b");
  assert_null(in[2].name);
  assert_true(in[0].alias == 1 && in[1].alias == ANY_ALIAS && in[2].alias == NO_ALIAS);
  assert_string_equal(in[2].memory_kind, "pinned_host");
  assert_null(out[0].name);
  assert_string_equal(out[1].name, "result[1]");
  arena_release(&r.arena);
}

static void custom_calls_keep_their_config(void **state) {
  (void)state;
  Reading r;
  read_valid(&r, "func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {"
                 "%y:2 = stablehlo.custom_call @f(%x) {mhlo.backend_config = {n = -3 : i8,"
                 "  u = 18446744073709551615 : ui64, \"a b\" = \"\\00\\\"\", r = 0.1 : f32,"
                 "  v = array<i32: 4, -5>, d = {t = true}},"
                 "  operand_layouts = [dense<[0, 1]> : tensor<2xindex>],"
                 "  result_layouts = [dense<0> : tensor<1xindex>, dense<[1, 0]> : tensor<2xindex>],"
                 "  output_operand_aliases = [#stablehlo.output_operand_alias<"
                 "    output_tuple_indices = [1], operand_index = 0, operand_tuple_indices = []>]}"
                 "  : (tensor<2x3xf32>) -> (tensor<2xi32>, tensor<2x3xf32>)"
                 "return %y#1 : tensor<2x3xf32> }");
  const Node *call = node_operand(r.module.entry->results.at[0], 0);
  assert_int_equal(node_int(call, ATTR_API_VERSION), 4);
  assert_true(ints_equal(node_ints(call, ATTR_LAYOUTS), INTS(0, 1, 0, 1, 0)));
  assert_true(ints_equal(node_ints(call, ATTR_ALIASES), INTS(1, 0)));
  const MlirAttr *config = mlir_parse_attr(&r.arena, node_bytes(call, ATTR_CONFIG));
  assert_true(mlir_field(config, "n")->integer == -3 && mlir_field(config, "n")->dtype == DTYPE_S8);
  assert_true((uint64_t)mlir_field(config, "u")->integer == UINT64_MAX);
  assert_true(mlir_field(config, "r")->real == (double)0.1F);
  assert_int_equal(mlir_field(config, "a b")->text.size, 2);
  assert_memory_equal(mlir_field(config, "a b")->text.at, "\0\"", 2);
  assert_int_equal(mlir_field(mlir_field(config, "d"), "t")->integer, 1);
  Ints v;
  assert_true(mlir_to_ints(&r.arena, mlir_field(config, "v"), &v) && ints_equal(v, INTS(4, -5)));
  arena_release(&r.arena);
}

static void decimals_round_once(void **state) {
  (void)state;
  // 1 + 2^-8 lies midway between two values of bf16.
  static const struct {
    const char *text;
    double nearest;
  } cases[] = {{"1.00390625", 1},
               {"1.003906250000000000000000001", 1.0078125},
               {"1.011718749999999999999999999", 1.0078125},
               {"1.01171875", 1.015625},
               {"2500.e-4", 0.25},
               {"1e-99999999999999999999999", 0}};
  Arena arena = {0};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    uint16_t element;
    element_from_double(DTYPE_BF16, decimal_to_double(&arena, bytes_of(cases[i].text), DTYPE_BF16),
                        &element);
    assert_true(element_to_double(DTYPE_BF16, &element) == cases[i].nearest);
  }
  assert_string_equal(decimal_format(1e-4, DTYPE_F64, 1).text, "0.0001");
  assert_string_equal(decimal_format(-(double)0.1F, DTYPE_F32, 1).text, "-0.1");
  arena_release(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_name_the_place_and_the_cause),
      cmocka_unit_test(deep_nesting_is_refused),
      cmocka_unit_test(ports_carry_names_memories_and_aliases),
      cmocka_unit_test(custom_calls_keep_their_config),
      cmocka_unit_test(decimals_round_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
