// The module as a whole: its symbols, its entry function and what it says of that one's ports.
#include "formats/mlir/importer.h"

#include <stdlib.h>
#include <string.h>

typedef LIST(MlirFunction *) MlirFunctions;

// NULL for an empty string, or for anything that is not one.
static const char *string_or_null(const MlirAttr *attr) {
  return attr && attr->text.size ? attr->text.at : NULL;
}

static int64_t integer_or(const MlirAttr *attr, int64_t otherwise) {
  return attr && attr->kind == MLIR_INTEGER ? attr->integer : otherwise;
}

static bool is_module(const MlirOp *op) {
  return !strcmp(op->name, "builtin.module") && op->regions.count == 1;
}

static MlirFunctions declare_symbols(Importer *importer, MlirOps ops) {
  Arena *arena = importer->arena;
  MlirFunctions functions = {0};
  EACH (at, ops) {
    const MlirOp *op = *at;
    const char *name = string_or_null(mlir_find(op->attrs, "sym_name"));
    bool is_mesh = !strcmp(op->name, "sdy.mesh");
    if (!name || (!is_mesh && strcmp(op->name, "func.func") != 0))
      fail_at(arena, op->source, SY_INVALID_ARGUMENT,
              "expected a named function of the program's one module, found %s", op->name);
    Table *symbols = is_mesh ? &importer->meshes : &importer->functions;
    void **slot = table_slot(arena, symbols, name, strlen(name));
    if (*slot)
      fail_at(arena, op->source, SY_INVALID_ARGUMENT,
              "expected a new name, found @%s, which is already defined", name);
    if (is_mesh) {
      *slot = (void *)mlir_find(op->attrs, "mesh");
    } else {
      *slot = arena_copy(arena, &(MlirFunction){name, op}, sizeof(MlirFunction));
      PUSH(arena, &functions, *slot);
    }
  }
  return functions;
}

static void note_callees(Arena *arena, const MlirOp *op, Table *called) {
  static const char *const keys[] = {"callee", "decomposition", "called_computations"};
  for (int i = 0; i < COUNT_OF(keys); i++) {
    const MlirAttr *attr = mlir_find(op->attrs, keys[i]);
    if (!attr) continue;
    MlirAttrs names = attr->kind == MLIR_ARRAY ? attr->items : (MlirAttrs){&attr, 1};
    EACH (name, names) table_add(arena, called, (*name)->text.at, (*name)->text.size);
  }
  EACH (region, op->regions)
    EACH (inner, region->ops) note_callees(arena, *inner, called);
}

// The functions that nothing calls: the public ones, if there are any.
static MlirFunctions find_roots(Arena *arena, MlirFunctions functions) {
  Table called = {0};
  EACH (function, functions) note_callees(arena, (*function)->op, &called);
  MlirFunctions roots = {0}, public_roots = {0};
  EACH (function, functions) {
    if (table_get(&called, (*function)->name, strlen((*function)->name))) continue;
    const char *visibility = string_or_null(mlir_find((*function)->op->attrs, "sym_visibility"));
    PUSH(arena, &roots, *function);
    if (!visibility || !strcmp(visibility, "public")) PUSH(arena, &public_roots, *function);
  }
  return public_roots.count ? public_roots : roots;
}

static _Noreturn void fail_entry(Arena *arena, Source source, const char *expected,
                                 MlirFunctions found) {
  enum { MOST_NAMES = 8 };
  Text names = {.arena = arena};
  for (int i = 0; i < found.count && i < MOST_NAMES; i++)
    text_format(&names, "%s@%s", i ? ", " : "", found.at[i]->name);
  fail_at(arena, source, SY_INVALID_ARGUMENT, "expected %s, found %s%s", expected,
          found.count ? text_string(&names) : "no function to run",
          found.count > MOST_NAMES ? ", ..." : "");
}

// An entry for a file of tests, each a function that takes and returns nothing.
static Function *call_each(Importer *importer, MlirFunctions roots, Source source) {
  const char *expected = "a function @main, or the name of the one to run";
  if (!roots.count) fail_entry(importer->arena, source, expected, roots);
  Builder b = builder_begin(importer->arena, "main");
  EACH (root, roots) {
    b.source = (*root)->op->source;
    Function *test = import_function(importer, *root, b.source);
    if (test->parameters.count || test->results.count)
      fail_entry(importer->arena, source, expected, roots);
    build_values(&b, (Draft){OP_CALL, .regions = FUNCTIONS(test)});
  }
  return builder_finish(&b, (Nodes){0});
}

// The first leaf of the result that an argument's attributes give its memory to.
static int import_alias(Arena *arena, const MlirOp *function, const MlirAttr *attrs,
                        Ints first_leaves) {
  const MlirAttr *output = mlir_field(attrs, "tf.aliasing_output");
  if (!output) return integer_or(mlir_field(attrs, "jax.buffer_donor"), 0) ? ANY_ALIAS : NO_ALIAS;
  int64_t index = integer_or(output, -1);
  if (index < 0 || index >= first_leaves.count)
    fail_at(arena, function->source, SY_INVALID_ARGUMENT,
            "expected tf.aliasing_output to be below %d, found %.80s", first_leaves.count,
            mlir_attr_text(arena, output).at);
  return (int)first_leaves.at[index];
}

// The order in a mode like "{0,1}" or "{1,0:T(8,128)}". "auto" and "default" have none.
static Ints import_layout(const Import *im, const char *mode, int rank) {
  if (!mode || *mode != '{') return NO_INTS;
  Ints order = NO_INTS;
  for (char *next = (char *)mode; order.count < rank;) {
    const char *start = next + 1;
    bool is_due = *next == (order.count ? ',' : '{');
    int64_t axis = is_due ? strtoll(start, &next, 10) : -1;
    if (next == start || axis < 0 || axis >= rank || ints_contain(order, axis))
      fail_at(im->arena, im->op->source, SY_INVALID_ARGUMENT,
              "expected mhlo.layout_mode to name each of %d dimensions once, found \"%.80s\"", rank,
              mode);
    PUSH(im->arena, &order, axis);
  }
  return order;
}

// Each leaf of a tuple has the tuple's memory and its own sharding, and nothing else.
static Port *fill_ports(const Import *im, Port *ports, const MlirType *type, Port port,
                        const MlirAttr *attrs, Annotations annotations) {
  if (type->kind == MLIR_TUPLE_TYPE) port = (Port){.alias = NO_ALIAS};
  if (type->kind != MLIR_TUPLE_TYPE && type->leaves.count == 1)
    port.layout = import_layout(im, string_or_null(mlir_field(attrs, "mhlo.layout_mode")),
                                type->leaves.at[0].dims.count);
  port.memory_kind = string_or_null(mlir_field(attrs, "mhlo.memory_kind"));
  for (int i = 0; i < type->leaves.count; i++) {
    ports[i] = port;
    ports[i].sharding = annotated_sharding(im->arena, im->op->source, annotations, i,
                                           type->leaves.count, type->leaves.at[i]);
  }
  return ports + type->leaves.count;
}

// For a function that has been imported, and so has a valid signature.
static void import_ports(Importer *importer, Module *module, const MlirOp *function) {
  Arena *arena = module->arena;
  Import im = {&(ImportScope){importer}, arena, .op = function};
  MlirTypes results = mlir_find(function->attrs, "function_type")->type->results;
  Ints first_leaves = NO_INTS;
  Port *next = module->results = NEW(arena, Port, module->entry->results.count);
  for (int i = 0; i < results.count; i++) {
    const MlirAttr *attrs = mlir_item(mlir_find(function->attrs, "res_attrs"), i);
    Port port = {string_or_null(mlir_field(attrs, "jax.result_info")), .alias = NO_ALIAS};
    PUSH(arena, &first_leaves, results.at[i]->leaves.count ? next - module->results : NO_ALIAS);
    next = fill_ports(&im, next, results.at[i], port, attrs,
                      import_port_annotations(&im, "res_attrs", i));
  }
  MlirValues arguments = function->regions.at[0].arguments;
  next = module->parameters = NEW(arena, Port, module->entry->parameters.count);
  for (int i = 0; i < arguments.count; i++) {
    const MlirAttr *attrs = mlir_item(mlir_find(function->attrs, "arg_attrs"), i);
    const MlirAttr *name = mlir_field(attrs, "jax.arg_info");
    Port port = {string_or_null(name ? name : arguments.at[i]->location),
                 .alias = import_alias(arena, function, attrs, first_leaves)};
    next = fill_ports(&im, next, arguments.at[i]->type, port, attrs,
                      import_port_annotations(&im, "arg_attrs", i));
  }
}

static int device_count(Arena *arena, const MlirOp *module, const char *key) {
  int64_t count = integer_or(mlir_find(module->attrs, key), 1);
  if (count < 1 || count > INT32_MAX)
    fail_at(arena, module->source, SY_INVALID_ARGUMENT,
            "expected a positive count for %s, found %lld", key, (long long)count);
  return (int)count;
}

Module mlir_import(Arena *arena, MlirOps ops, const char *file, const char *entry) {
  const MlirOp *top = &(MlirOp){.source = {file}};
  while (ops.count == 1 && is_module(ops.at[0])) {
    top = ops.at[0];
    ops = top->regions.at[0].ops;
  }
  Module module = {arena, string_or_null(mlir_find(top->attrs, "sym_name")),
                   .replica_count = device_count(arena, top, "mhlo.num_replicas"),
                   .partition_count = device_count(arena, top, "mhlo.num_partitions")};
  Importer importer = {arena, module.partition_count};
  MlirFunctions functions = declare_symbols(&importer, ops);
  const char *name = entry ? entry : "main";
  MlirFunction *chosen = table_get(&importer.functions, name, strlen(name));
  if (!chosen && entry)
    fail_entry(arena, top->source, arena_format(arena, "a function @%s", entry), functions);
  MlirFunctions roots = chosen ? (MlirFunctions){&chosen, 1} : find_roots(arena, functions);
  if (roots.count == 1) {
    module.entry = import_function(&importer, roots.at[0], roots.at[0]->op->source);
    import_ports(&importer, &module, roots.at[0]->op);
  } else {
    module.entry = call_each(&importer, roots, top->source);
    module.parameters = module.results = NEW(arena, Port, 0);
  }
  if (importer.processes) {
    module.replica_count = importer.process_replicas;
    module.partition_count = importer.processes / importer.process_replicas;
  }
  if (!module.name) module.name = module.entry->name;
  return module;
}
