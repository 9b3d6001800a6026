// The parts of the importer, as they see each other.
#pragma once

#include "formats/annotation.h"
#include "formats/mlir/mlir.h"

typedef struct {
  const char *name;
  const MlirOp *op;
  Function *function; // Once it has been imported.
  bool is_started;
} MlirFunction;

typedef struct {
  Arena *arena;
  int partition_count;
  Table functions; // Name -> MlirFunction.
  Table meshes;    // Name -> the MlirAttr of an sdy.mesh.
  Table meanings;  // Name of an op -> how it is imported, once that has been looked up.
  int depth;
  int processes, process_replicas; // Of the grid that interpreter.run_parallel asks for, if any.
} Importer;

// A function being built.
typedef struct {
  Importer *importer;
  Builder builder;
  Table borrowed; // MlirValue of an outer function -> the Nodes that stand for it here.
} ImportScope;

// One op being imported.
typedef struct {
  ImportScope *scope;
  Arena *arena;
  Builder *b;
  const MlirOp *op;
  Op target;               // The graph op that its row of the table names.
  Nodes operands;          // These two are flattened.
  Shapes shapes;           // Of its results.
  Annotations annotations; // Of its results. A rule that applies them itself takes them away.
} Import;

// Builds an op, and returns its flattened results.
typedef Nodes ImportRule(Import *im);

// import.c
// `user` is where the name stands, for errors.
Function *import_function(Importer *importer, MlirFunction *function, Source user);
// The function that an attribute names.
Function *import_callee(Import *im, const MlirAttr *symbol);
// The op's regions, which may use only constants from outside.
Functions import_regions(Import *im);
// Builds the op's one region in its place.
ImportRule import_in_place;
ImportRule import_while, import_case, import_if;

// import_ops.c
// Looks up the op's rule, and sets `im->target`.
ImportRule *find_import_rule(Import *im);
// Builds `im->target` on `im->operands`, with the attributes that the op table spells.
ImportRule import_plain, import_identity;
Nodes import_draft(Import *im, Attrs attrs);
// The one operand or result that the op must have, or the operand at `index` of exactly `count`.
Node *import_operand(const Import *im, int index, int count);
Shape import_result(const Import *im);
Nodes import_value(const Import *im, Node *node);
Node *import_elements(const Import *im, const MlirAttr *elements);

// import_attrs.c
_Noreturn void import_fail(const Import *im, sy_code code, const char *format, ...) PRINTF_LIKE(3);
// An attribute of the op, or a field of one of its structs. NULL if there is none.
const MlirAttr *import_attr(const Import *im, const char *name);
const MlirAttr *import_required(const Import *im, const char *name);
// Fails unless `attr`, which `name` describes, is there and is of this kind.
const MlirAttr *import_kind(const Import *im, const char *name, const MlirAttr *attr,
                            MlirKind kind);
int64_t import_int(const Import *im, const char *name, int64_t otherwise);
double import_real(const Import *im, const char *name, double otherwise);
// Empty if `attr` is NULL.
Ints import_ints(const Import *im, const char *name, const MlirAttr *attr);
// The attributes of `im->target`.
Attrs import_attrs(const Import *im);

// import_calls.c
// The functions that a custom call names.
Functions import_called(Import *im);
ImportRule import_call, import_composite, import_custom_call;
ImportRule import_check_equal, import_check_almost_equal, import_check_close;

// import_async.c
ImportRule import_collective_start, import_call_start;

// import_parallel.c
ImportRule import_run_parallel;

// import_rooted.c

ImportRule import_rooted;

// import_shardings.c
// What the attributes of an op say of its results.
Annotations import_annotations(const Import *im, MlirFields attrs);
// What a function's `list` (arg_attrs or res_attrs) says of an argument or a result.
Annotations import_port_annotations(const Import *im, const char *list, int index);
// Groups of the devices that differ only along some axes of a mesh: all the members, in order.
Ints import_mesh_groups(const Import *im, const MlirAttr *groups, int64_t *out_group_size);
ImportRule import_constraint, import_named_computation, import_manual_computation;

// import_chlo.c
ImportRule import_broadcasting, import_constant_like, import_conjugate, import_square;
ImportRule import_exp2, import_log2, import_signed_digamma;
ImportRule import_is_inf, import_is_positive_inf, import_is_negative_inf;

// import_legacy.c
ImportRule import_broadcast, import_dot, import_einsum, import_index_select, import_replica_sum;
