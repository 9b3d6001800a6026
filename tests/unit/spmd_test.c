// The collectives and the shardings that the partitioner gives small programs.
#include "formats/read.h"
#include "passes/sweep.h"
#include "spmd/spmd.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
  const char *program; // Type aliases, then functions; or HLO. `$0` and so on stand for `parts`.
  const char *parts[8];
  Compression compression;
  Arena arena;
  Text collectives, ports;
} Trial;

// Each collective with the size of its groups, and the bytes of its results.
static void list_collectives(Text *text, const Function *function) {
  EACH (item, function->nodes) {
    const Node *node = *item;
    if (op_has(node->op, TRAIT_COLLECTIVE) && node->operands.count) {
      Ints sizes = NO_INTS;
      EACH (result, node->results) PUSH(text->arena, &sizes, shape_bytes((*result)->shape));
      text_format(text, "%s/%d:%s ", op_name(node->op), (int)node_int(node, ATTR_GROUP_SIZE),
                  ints_text(text->arena, sizes));
    }
    if (node->op != OP_WHILE && node->op != OP_CASE) continue;
    text_format(text, "%s{ ", op_name(node->op));
    EACH (region, node->regions) list_collectives(text, *region);
    text_format(text, "} ");
  }
}

// The tiles of each port, and the order of its partitions unless that is the usual one.
static void list_ports(Text *text, const Port *ports, Nodes values) {
  for (int i = 0; i < values.count; i++) {
    TileGrid grid = sharding_to_grid(text->arena, ports[i].sharding, node_rank(values.at[i]), 8);
    text_format(text, "[%s]%s ", ints_text(text->arena, grid.dims),
                ints_are_identity(grid.partitions) ? "" : ints_text(text->arena, grid.partitions));
  }
}

static void run_trial(void *context) {
  Trial *t = context;
  Text text = {&t->arena};
  for (const char *at = t->program; *at; at++) {
    if (at == strstr(t->program, "func.func"))
      text_format(&text, "module attributes {mhlo.num_partitions = 8 : i32} {"
                         "sdy.mesh @m = <['d'=2, 't'=4]> sdy.mesh @one = <[], device_ids=[3]>");
    if (*at == '$')
      text_format(&text, "%s", t->parts[*++at - '0']);
    else
      text_append(&text, at, 1);
  }
  if (strstr(t->program, "func.func")) text_format(&text, "}");
  for (size_t i = 0; i < text.size; i++)
    if (text.at[i] == '\'') text.at[i] = '"';
  Module module = read_program(&t->arena, (Bytes){text.at, text.size}, &(ReadOptions){"t.mlir"});
  module = spmd_partition(&module, &(CompileOptions){.gradient_compression = t->compression});
  sweep(&t->arena, module.entry, true);
  t->collectives = t->ports = (Text){&t->arena};
  list_collectives(&t->collectives, module.entry);
  list_ports(&t->ports, module.parameters, module.entry->parameters);
  text_format(&t->ports, "-> ");
  list_ports(&t->ports, module.results, module.entry->results);
}

// `ports` may be NULL.
static void expect(Trial t, const char *collectives, const char *ports) {
  sy_status status = arena_guard(&t.arena, run_trial, &t);
  if (status) fail_msg("%s", sy_status_message(status));
  assert_string_equal(text_string(&t.collectives), collectives);
  if (ports) assert_string_equal(text_string(&t.ports), ports);
  arena_release(&t.arena);
}

static void expect_error(Trial t, const char *message) {
  sy_status status = arena_guard(&t.arena, run_trial, &t);
  assert_non_null(status);
  if (!strstr(sy_status_message(status), message)) fail_msg("%s", sy_status_message(status));
  sy_status_free(status);
  arena_release(&t.arena);
}

// clang-format off
// A step of training a two-layer perceptron. Its activations are $0, and its weights $1 and $2.
static const char STEP[] =
    "!x = tensor<$3x16xf32> !h = tensor<$3x64xf32> !u = tensor<16x64xf32> !v = tensor<64x16xf32>"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [$0]>},"
    "                %u: !u {sdy.sharding = #sdy.sharding<@m, [$1]>},"
    "                %v: !v {sdy.sharding = #sdy.sharding<@m, [$2]>}) -> (!u, !v) {"
    "  %a = stablehlo.dot_general %x, %u, contracting_dims = [1] x [0] : (!x, !u) -> !h"
    "  %h = stablehlo.tanh %a : !h"
    "  %y = stablehlo.dot_general %h, %v, contracting_dims = [1] x [0] : (!h, !v) -> !x"
    "  %dy = stablehlo.subtract %y, %x : !x"
    "  %dv = stablehlo.dot_general %h, %dy, contracting_dims = [0] x [0] : (!h, !x) -> !v"
    "  %dh = stablehlo.dot_general %dy, %v, contracting_dims = [1] x [1] : (!x, !v) -> !h"
    "  %da = stablehlo.multiply %dh, %h : !h"
    "  %du = stablehlo.dot_general %x, %da, contracting_dims = [0] x [0] : (!x, !h) -> !u"
    "  %u1 = stablehlo.subtract %u, %du : !u"
    "  %v1 = stablehlo.subtract %v, %dv : !v"
    "  return %u1, %v1 : !u, !v }";

static void data_parallelism_sums_each_gradient(void **state) {
  (void)state;
  expect((Trial){STEP, {"{'d','t'},{}", "{},{}", "{},{}", "256"}},
         "all-reduce/8:4096,4096 ", "[8,1] [1,1] [1,1] -> [1,1] [1,1] ");
}

static void fsdp_gathers_weights_and_scatters_gradients(void **state) {
  (void)state;
  expect((Trial){STEP, {"{'d','t'},{}", "{'d','t'},{}", "{},{'d','t'}", "256"}},
         "all-gather/8:4096 all-gather/8:4096 reduce-scatter/8:512 reduce-scatter/8:512 ",
         "[8,1] [8,1] [1,8] -> [8,1] [1,8] ");
}

static void tensor_parallelism_sums_one_activation(void **state) {
  (void)state;
  expect((Trial){STEP, {"{},{}", "{},{'t'}", "{'t'},{}", "256"}}, "all-reduce/4:16384 ", NULL);
}

static void fsdp_and_tensor_parallelism_keep_to_their_axes(void **state) {
  (void)state;
  expect((Trial){STEP, {"{'d'},{}", "{'d'},{'t'}", "{'t'},{'d'}", "256"}},
         "all-gather/2:1024 all-gather/2:1024 all-reduce/4:8192 "
         "reduce-scatter/2:512 reduce-scatter/2:512 ", NULL);
}

static void sequence_parallelism_gathers_and_scatters_activations(void **state) {
  (void)state;
  expect((Trial){STEP, {"{'t'},{}", "{},{'t'}", "{'t'},{}", "8"}},
         "all-gather/4:512 reduce-scatter/4:128 all-gather/4:512 ", NULL);
}

static void gradients_alone_are_compressed(void **state) {
  (void)state;
  Trial t = {STEP, {"{'d'},{}", "{},{'t'}", "{'t'},{}", "256"}};
  expect(t, "all-reduce/4:8192 all-reduce/2:1024,1024 ", NULL);
  t.compression = COMPRESS_BF16;
  expect(t, "all-reduce/4:8192 all-reduce/2:512 all-reduce/2:512 ", NULL);
  t = (Trial){STEP, {"{'d'},{}", "{},{}", "{},{'d'}", "256"}, COMPRESS_INT8};
  expect(t, "all-gather/2:4096 all-to-all/2:1024 all-to-all/2:16 all-to-all/2:1024 all-to-all/2:16 "
            "all-gather/2:1024 all-gather/2:16 ", NULL);
}

static void expert_parallelism_exchanges_tokens(void **state) {
  (void)state;
  expect((Trial){
    "!x = tensor<8x32x16xf32> !r = tensor<8x32x8x4xf32> !t = tensor<8x16x8x4xf32>"
    "!e = tensor<8x8x4x16xf32> !w = tensor<8x16x16xf32>"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [{'t'},{},{}]>},"
    "                %route: !r {sdy.sharding = #sdy.sharding<@m, [{'t'},{},{},{}]>},"
    "                %w: !w {sdy.sharding = #sdy.sharding<@m, [{'t'},{},{}]>}) -> !x {"
    "  %0 = stablehlo.dot_general %x, %route, batching_dims = [0] x [0],"
    "       contracting_dims = [1] x [1] : (!x, !r) -> !t"
    "  %1 = sdy.sharding_constraint %0 <@m, [{},{},{'t'},{}]> : !t"
    "  %2 = stablehlo.dot_general %1, %w, batching_dims = [2] x [0],"
    "       contracting_dims = [1] x [1] : (!t, !w) -> !e"
    "  %3 = stablehlo.dot_general %route, %2, batching_dims = [0] x [1],"
    "       contracting_dims = [2, 3] x [0, 2] : (!r, !e) -> !x"
    "  return %3 : !x }"}, "all-to-all/4:4096 all-to-all/4:4096 ", NULL);
}

static const char RESHARD[] =
    "!x = tensor<$2xf32>"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, $0>})"
    "    -> (!x {sdy.sharding = #sdy.sharding<@m, $1>}) { return %x : !x }";

static void expect_reshard(const char *from, const char *to, const char *collectives) {
  expect((Trial){RESHARD, {from, to, "8x8"}}, collectives, NULL);
}

static void reshards_move_no_more_than_they_must(void **state) {
  (void)state;
  expect_reshard("[{},{}]", "[{'d'},{'t'}]", "");
  expect_reshard("[{'d','t'},{}]", "[{'d'},{}]", "all-gather/4:128 ");
  expect_reshard("[{'d','t'},{}]", "[{'d'},{'t'}]", "all-to-all/4:32 ");
  expect_reshard("[{'d','t'},{}]", "[{'t','d'},{}]", "collective-permute/2:32 ");
  expect_reshard("[{'d'},{}]", "[{'t'},{}]", "collective-permute/2:64 ");
  expect_reshard("[{'t'},{}]", "[{'t':(1)2},{'t':(2)2}]", "all-to-all/2:64 ");
  expect_reshard("[{},{}], unreduced={'d','t'}", "[{'t'},{}]", "reduce-scatter/4:64 all-reduce/2:64 ");
  expect_reshard("[{'d'},{}]", "[{},{}], unreduced={'d'}", "");
  expect((Trial){RESHARD, {"[{'t'},{}]", "[{},{'t'}]", "7x5"}}, "all-to-all/4:64 ", NULL);
}

static void priorities_settle_conflicts(void **state) {
  (void)state;
  static const char sum[] =
      "!x = tensor<8x8xf32>"
      "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [{'t'}$0,{}]>},"
      "                %y: !x {sdy.sharding = #sdy.sharding<@m, [{},{'t'}$1]>},"
      "                %z: !x {sdy.sharding = #sdy.sharding<@m, [{?},{?}]$2>}) -> !x {"
      "  %0 = stablehlo.add %x, %y : !x %1 = stablehlo.add %0, %z : !x return %1 : !x }";
#define ROWS "[4,1]0,4,1,5,2,6,3,7 "
#define COLUMNS "[1,4]0,4,1,5,2,6,3,7 "
  expect((Trial){sum, {"p0", "p1", ""}}, "all-to-all/4:64 ", ROWS COLUMNS ROWS "-> " ROWS);
  expect((Trial){sum, {"p1", "p0", ""}}, "all-to-all/4:64 ", ROWS COLUMNS COLUMNS "-> " COLUMNS);
  expect((Trial){sum, {"p0", "p1", ", replicated={'t'}"}}, "all-to-all/4:64 ",
         ROWS COLUMNS "[1,1] -> " ROWS);
}

static void a_loop_sums_its_terms_once(void **state) {
  (void)state;
  expect((Trial){
    "!x = tensor<64x16xf32> !g = tensor<16x16xf32> !i = tensor<i32>"
    "func.func @square(%x: !x) -> !g {"
    "  %0 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : (!x, !x) -> !g"
    "  return %0 : !g }"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [{'d'},{}]>}, %g: !g, %n: !i) -> !g {"
    "  %r:3 = stablehlo.while(%y = %x, %total = %g, %i = %n) : !x, !g, !i"
    "  cond { %more = stablehlo.compare LT, %i, %n : (!i, !i) -> tensor<i1>"
    "         stablehlo.return %more : tensor<i1> }"
    "  do { %term = func.call @square(%y) : (!x) -> !g %sum = stablehlo.add %total, %term : !g"
    "       %z = stablehlo.tanh %y : !x %j = stablehlo.negate %i : !i"
    "       stablehlo.return %z, %sum, %j : !x, !g, !i }"
    "  return %r#1 : !g }"}, "while{ } all-reduce/2:1024 ", NULL);
}

static void windows_borrow_only_edges(void **state) {
  (void)state;
  expect((Trial){
    "!x = tensor<1x64x4xf32> !k = tensor<3x4x4xf32>"
    "func.func @main(%x: !x {mhlo.sharding = '{devices=[1,8,1]<=[8]}'}, %k: !k) -> !x {"
    "  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b,0,f]x[0,i,o]->[b,0,f],"
    "       window = {pad = [[1, 1]]} : (!x, !k) -> !x"
    "  return %0 : !x }"},
    "collective-permute/2:16 collective-permute/2:16 ", "[1,8,1] [1,1,1] -> [1,8,1] ");
}

static void manual_code_leaves_the_other_axes_to_the_compiler(void **state) {
  (void)state;
  expect((Trial){
    "!x = tensor<8x8xf32> !l = tensor<4x8xf32>"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [{'d'},{'t'}]>}) -> !x {"
    "  %0 = sdy.manual_computation(%x) in_shardings=[<@m, [{'d',?},{?}]>]"
    "       out_shardings=[<@m, [{'d',?},{?}]>] manual_axes={'d'} (%l: !l) {"
    "    %1 = 'stablehlo.collective_permute'(%l) {source_target_pairs = dense<[[0, 4]]> :"
    "         tensor<1x2xi64>, channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>}"
    "         : (!l) -> !l"
    "    sdy.return %1 : !l } : (!x) -> !x"
    "  return %0 : !x }"}, "collective-permute/2:32 ", "[2,4] -> [2,4] ");
}

static void a_placed_call_runs_once(void **state) {
  (void)state;
  expect((Trial){
    "!x = tensor<8xf32>"
    "func.func @main(%x: !x {sdy.sharding = #sdy.sharding<@m, [{'d'}]>}) -> !x {"
    "  %0 = stablehlo.custom_call @host(%x) {$0} : (!x) -> !x return %0 : !x }",
    {"sdy.sharding = #sdy.sharding_per_value<[<@one, []>]>"}},
    "all-gather/2:32 conditional{ } collective-broadcast/8:32 ", "[2] -> [1] ");
}

static const char TILED[] =
    "!x = tensor<8x8xf32> func.func @main(%x: !x {mhlo.sharding = '{$0}'}) -> !x { return %x : !x }";

static void tile_assignments_come_back_as_they_came(void **state) {
  (void)state;
  expect((Trial){TILED, {"devices=[4,2]<=[2,4]T(1,0)"}}, "",
         "[4,2]0,4,1,5,2,6,3,7 -> [4,2]0,4,1,5,2,6,3,7 ");
  expect((Trial){TILED, {"devices=[1,2,4]6,4,2,0,1,3,7,5 last_tile_dim_replicate"}}, "",
         "[1,2]0,2,4,6,1,3,5,7 -> [1,2]0,2,4,6,1,3,5,7 ");
  expect((Trial){TILED, {"devices=[8,1]0,1,2,3,7,6,5,4"}}, "collective-permute/2:32 ",
         "[8,1]0,1,2,3,7,6,5,4 -> [8,1] ");
}

static void hlo_has_constraints_and_manual_code(void **state) {
  (void)state;
  expect((Trial){
    "HloModule m, num_partitions=8 ENTRY e {"
    "  x = f32[8,8] parameter(0), sharding={devices=[8,1]<=[8]}"
    "  y = f32[8,8] custom-call(x), custom_call_target='Sharding', sharding={devices=[1,8]<=[8]}"
    "  l = f32[8,1] custom-call(y), custom_call_target='SPMDFullToShardShape', sharding={manual}"
    "  m = f32[8,1] custom-call(l), custom_call_target='Sharding', sharding={manual}"
    "  g = f32[64,1] custom-call(m), custom_call_target='SPMDShardToFullShape',"
    "      sharding={devices=[8,1]<=[8]}"
    "  ROOT t = (f32[64,1], f32[8,8]) tuple(g, x), sharding={{devices=[8,1]<=[8]}, {replicated}} }"},
    "all-to-all/8:32 all-gather/8:256 ", "[8,1] -> [8,1] [1,1] ");
}

static void bad_shardings_are_named(void **state) {
  (void)state;
  expect_error((Trial){RESHARD, {"[{'x'}]", "[{}]", "8"}}, "an axis of the mesh, found \"x\"");
  expect_error((Trial){RESHARD, {"[{'t'}]", "[{},{}]", "8x8"}}, "2 dimensions, found one of 1");
  expect_error((Trial){RESHARD, {"[{'t','t':(2)2}]", "[{}]", "8"}}, "at most once");
  expect_error((Trial){RESHARD, {"[{'t':(2)4}]", "[{}]", "8"}}, "a part of \"t\"");
  expect_error((Trial){TILED, {"devices=[2,2]0,1,2,3"}}, "each of 8 partitions once");
  expect_error((Trial){TILED, {"devices=[8,1]0,1,2,3,4,5,6,6"}}, "each of 8 partitions once");
  expect_error((Trial){TILED, {"scattered"}}, "expected a sharding");
}
// clang-format on

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(data_parallelism_sums_each_gradient),
      cmocka_unit_test(fsdp_gathers_weights_and_scatters_gradients),
      cmocka_unit_test(tensor_parallelism_sums_one_activation),
      cmocka_unit_test(fsdp_and_tensor_parallelism_keep_to_their_axes),
      cmocka_unit_test(sequence_parallelism_gathers_and_scatters_activations),
      cmocka_unit_test(gradients_alone_are_compressed),
      cmocka_unit_test(expert_parallelism_exchanges_tokens),
      cmocka_unit_test(reshards_move_no_more_than_they_must),
      cmocka_unit_test(priorities_settle_conflicts),
      cmocka_unit_test(a_loop_sums_its_terms_once),
      cmocka_unit_test(windows_borrow_only_edges),
      cmocka_unit_test(manual_code_leaves_the_other_axes_to_the_compiler),
      cmocka_unit_test(a_placed_call_runs_once),
      cmocka_unit_test(tile_assignments_come_back_as_they_came),
      cmocka_unit_test(hlo_has_constraints_and_manual_code),
      cmocka_unit_test(bad_shardings_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
