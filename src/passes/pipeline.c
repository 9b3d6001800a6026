#include "passes/pipeline.h"

#include "formats/hlo_writer.h"
#include "graph/sharding.h"
#include "passes/contractions.h"
#include "passes/expand.h"
#include "passes/rebuild.h"
#include "passes/rules.h"
#include "passes/scan.h"
#include "passes/sweep.h"

// A rule builds nodes, which meet the rules in turn. This keeps a long chain off the stack.
enum { MOST_RULE_DEPTH = 32 };

static Node *simplify(Builder *b, const Node *draft) {
  if (!op_has(draft->op, TRAIT_ELEMENTWISE)) {
    Node *simpler = simplify_movement(b, draft);
    return simpler ? simpler : simplify_indexing(b, draft);
  }
  Node *simpler = simplify_arithmetic(b, draft);
  return simpler ? simpler : sink_broadcasts(b, draft);
}

static Node *optimise(Builder *b, const Node *draft) {
  Stage *stage = builder_stage(b);
  if (draft->results.count != 1 || stage->rule_depth == MOST_RULE_DEPTH) return NULL;
  stage->rule_depth++;
  Node *better = builder_runs(b, PASS_SIMPLIFY) ? simplify(b, draft) : NULL;
  if (!better && builder_runs(b, PASS_FOLD)) better = fold_constants(b, draft);
  stage->rule_depth--;
  return better;
}

// A program that was not partitioned runs on one device, where no sharding makes a difference.
static Node *ignore_sharding(Builder *b, const Node *draft) {
  if (draft->op != OP_CONSTRAIN && draft->op != OP_TO_LOCAL && draft->op != OP_TO_GLOBAL)
    return NULL;
  if (draft->op != OP_CONSTRAIN && node_sharding(b->arena, draft)->replicated.count)
    fail_at(b->arena, b->source, SY_UNIMPLEMENTED,
            "manually sharded code involves several devices, but this program runs on one");
  return node_operand(draft, 0);
}

static bool stage_rewrite(Builder *b, const Node *draft, Nodes *values) {
  Rewrite *lower = builder_stage(b)->lower;
  return replace_with(b, ignore_sharding(b, draft), values) ||
         replace_with(b, resolve_sizes(b, draft), values) || empty_rewrite(b, draft, values) ||
         replace_with(b, optimise(b, draft), values) || (lower && lower(b, draft, values));
}

static void run_stage(Module *module, Stage *stage, Rewrite *lower) {
  *stage = (Stage){stage->options, lower, .growth = stage->growth,
                   .grid = {module->replica_count, module->partition_count}};
  Builder b = {.arena = module->arena,
               .rewrite = stage_rewrite,
               .context = stage,
               .share = pass_is_on(stage->options, PASS_CSE)};
  module->entry = rebuild_function(&b, module->entry, false);
  sweep(module->arena, module->entry, pass_is_on(stage->options, PASS_DCE));
}

static void dump(const Module *module, const CompileOptions *options, const char *file_name) {
  if (!options->dump) return;
  Text text = {.arena = module->arena};
  write_hlo(&text, module);
  options->dump(options->dump_context, file_name, text_string(&text));
}

static bool expand_and_rearrange(Builder *b, const Node *draft, Nodes *values) {
  return expand_rewrite(b, draft, values) || scan_rewrite(b, draft, values);
}

// Every stage inlines, folds, simplifies, shares and drops dead code, as far as the options allow.
Module passes_run(const Module *module, const CompileOptions *options) {
  Module result = *module;
  Stage stage = {options};
  dump(&result, options, "0-input.hlo");
  run_stage(&result, &stage, NULL);
  dump(&result, options, "1-simplified.hlo");
  run_stage(&result, &stage, expand_and_rearrange);
  dump(&result, options, "2-expanded.hlo");
  run_stage(&result, &stage, contractions_rewrite);
  dump(&result, options, "3-contractions.hlo");
  check_scalar_regions(result.arena, result.entry);
  return result;
}

Module passes_rewrite(const Module *module, const CompileOptions *options, Rewrite *lower) {
  Module result = *module;
  run_stage(&result, &(Stage){options}, lower);
  return result;
}
