// The graph: functions of statically shaped arrays, with HLO's semantics and no tuples.
//
// A graph lives in one arena and does not change once built. A pass makes a new function through
// the builder, which checks every node, so there is no way to hold an ill-formed one.
#pragma once

#include "base/ints.h"
#include "base/text.h"
#include "graph/dtype.h"
#include "graph/op.h"

// MOST_DEPTH bounds how deeply regions and calls nest, so that code may recurse on them.
enum { MOST_RANK = 64, MOST_DEPTH = 256 };
// Bounds a shape's elements, not counting empty axes, and every stride, dilation and padding.
#define MOST_ELEMENTS (INT64_C(1) << 56)

// A token has no dimensions and takes no bytes. The builder refuses sizes that would overflow.
typedef struct {
  Dtype dtype;
  Ints dims;
} Shape;

typedef LIST(Shape) Shapes;

static inline int64_t shape_elements(Shape shape) { return ints_product(shape.dims); }
static inline int64_t shape_bytes(Shape shape) {
  return shape_elements(shape) * dtype_bytes(shape.dtype);
}
static inline bool shape_equal(Shape a, Shape b) {
  return a.dtype == b.dtype && ints_equal(a.dims, b.dims);
}
// "f32[2,3]"
const char *shape_text(Arena *arena, Shape shape);

// Where a node came from. Any part may be missing: NULL or 0.
typedef struct {
  const char *file;
  int line, column;
} Source;

typedef struct {
  AttrKey key;
  union {
    int64_t integer;
    Ints ints;
    double real;
    Bytes bytes;
  };
} Attr;

typedef struct Node Node;
typedef struct Function Function;
typedef LIST(Attr) Attrs;
typedef LIST(Node *) Nodes;
typedef LIST(Function *) Functions;

#define NODES(...) LIST_OF(Nodes, Node *, __VA_ARGS__)
#define FUNCTIONS(...) LIST_OF(Functions, Function *, __VA_ARGS__)
#define SHAPES(...) LIST_OF(Shapes, Shape, __VA_ARGS__)
// ATTRS({ATTR_AXIS, .integer = 1}, {ATTR_SIZES, .ints = sizes})
#define ATTRS(...) LIST_OF(Attrs, Attr, __VA_ARGS__)

// A node with exactly one result is that value, and `results` holds the node itself. Any other has
// the dtype DTYPE_NONE, and its values are the OP_RESULT nodes that follow it directly.
struct Node {
  Op op;
  int id; // Its position in its function.
  Shape shape;
  Nodes operands;
  Nodes results;
  Attrs attrs;
  Functions regions; // Functions may be shared among nodes, but never call themselves.
  Source source;
};

struct Function {
  const char *name;
  Nodes nodes; // Operands come before their users, and effects are in program order.
  Nodes parameters;
  Nodes results;
  bool has_effects; // Whether any node does.
  unsigned traits;  // Of all its ops, and those of its regions.
  int depth;        // 0 without regions; otherwise one more than the deepest.
};

enum { NO_ALIAS = -1, ANY_ALIAS = -2 };

// What a program says of a parameter or a result of its entry function.
typedef struct {
  const char *name;        // Or NULL.
  const char *memory_kind; // Or NULL for the device's default.
  // For a parameter that the caller may donate: the result that should take over its memory, or
  // ANY_ALIAS. Otherwise NO_ALIAS.
  int alias;
  const struct Sharding *sharding; // Or NULL, to let the compiler choose.
  Ints layout;                     // In a TPU's memory, from minor to major; or none.
} Port;

typedef struct {
  Arena *arena;
  const char *name;
  Function *entry;
  Port *parameters, *results; // As many as the entry function has.
  int replica_count, partition_count;
} Module;

static inline int module_device_count(const Module *module) {
  return module->replica_count * module->partition_count;
}

static inline Node *node_operand(const Node *node, int index) { return node->operands.at[index]; }
static inline int node_rank(const Node *node) { return node->shape.dims.count; }
static inline int64_t node_elements(const Node *node) { return shape_elements(node->shape); }

// Items [begin, end) of a list, as a view.
static inline Nodes nodes_range(Nodes nodes, int begin, int end) {
  return (Nodes){begin ? nodes.at + begin : nodes.at, end - begin, 0};
}
Nodes nodes_copy(Arena *arena, Nodes nodes);
Nodes nodes_of_one(Arena *arena, Node *node);
void nodes_append(Arena *arena, Nodes *nodes, Nodes more);
Nodes nodes_join(Arena *arena, Nodes front, Nodes back);
// values[id] for the id of each node.
Nodes nodes_map(Arena *arena, Nodes nodes, Node *const *values);
Shapes nodes_shapes(Arena *arena, Nodes nodes);

// NULL if the node does not carry it.
const Attr *node_attr(const Node *node, AttrKey key);
int64_t node_int(const Node *node, AttrKey key);
Ints node_ints(const Node *node, AttrKey key);
double node_real(const Node *node, AttrKey key);
// On a built node a zero byte follows, so `at` is also a C string, and never NULL.
Bytes node_bytes(const Node *node, AttrKey key);

// The place of an OP_PARAMETER among its function's, or of an OP_RESULT among its node's.
static inline int node_index(const Node *node) { return (int)node_int(node, ATTR_INDEX); }

// Whether it must run even if nothing uses it: by its op, its SIDE_EFFECT or its regions.
bool node_has_effects(const Node *node);
// The one element of a constant that has one, seen through broadcasts and reshapes; or NULL.
const void *node_splat(const Node *node);
// The op of a function that only applies a TRAIT_MONOID op to its two parameters; or OP_COUNT.
Op function_monoid(const Function *function);

// By id: how often each node is an operand or one of the results.
int *function_users(Arena *arena, const Function *function);

// Like `fail`, with "file:line:column: " first, as far as `source` knows it.
_Noreturn void fail_at(Arena *arena, Source source, sy_code code, const char *format, ...)
    PRINTF_LIKE(4);
// Like fail_at, for a fault of `node`, which may be a draft: the message starts with its op.
_Noreturn void fail_node(Arena *arena, const Node *node, sy_code code, const char *format, ...)
    PRINTF_LIKE(4);
// Fails unless `shape` is that of a token, or of an array within the bounds above.
void shape_check(Arena *arena, Source source, Shape shape);
// The dimensions of `from` read as `to`: a change of width adds or takes away the last axis.
Ints bitcast_dims(Arena *arena, Shape from, Dtype to);
