// What is behind the public builder: a stack of graph builders, and the first error.
#pragma once

#include "api/program.h"
#include "graph/builder.h"
#include "graph/sharding.h"
#include "systolic_builder.h"

struct sy_value {
  Node *node;
  sy_region *region;
};

typedef LIST(sy_value *) Values;

// The program's entry function is the outermost one.
struct sy_region {
  Builder graph;
  sy_builder *owner;
  sy_region *outer;
  bool is_open;
  Nodes parameters; // Those that the user declared.
  Values captures;  // The values from outside that it uses,
  Table stand_ins;  // and for each a further parameter.
};

typedef struct {
  const char *name;
  MeshAxis axis;
} NamedAxis;

struct sy_builder {
  Arena arena;
  sy_status error;
  sy_region *entry, *current;
  Source source;
  LIST(Port) parameters;
  LIST(NamedAxis) mesh;
  int replica_count, partition_count;
  CustomOps custom_ops;
};

static inline Builder *builder_graph(sy_builder *b) { return &b->current->graph; }
static inline Ints to_ints(sy_ints ints) { return (Ints){(int64_t *)ints.at, ints.count, 0}; }

// Does the work of a public call, and may fail (base/arena.h).
typedef Nodes Maker(sy_builder *b, Nodes operands, const void *context);

// Lists that are joined to make the operands.
typedef struct {
  sy_values parts[3];
} Operands;

// The error boundary. Unless the builder has failed already, runs `make` and returns its values.
sy_values builder_make(sy_builder *b, Operands operands, Maker *make, const void *context);
sy_value *builder_make_one(sy_builder *b, sy_value *operand, Maker *make, const void *context);

// The rest is for makers.

_Noreturn void refuse(const Builder *graph, const char *format, ...) PRINTF_LIKE(2);
// A checked copy.
Shape builder_shape(sy_builder *b, sy_shape shape);
// The node that stands for a value in the open region.
Node *builder_resolve(sy_builder *b, sy_value *value);
// The port of a parameter of the program, or NULL for any other node of the open region.
Port *builder_port(sy_builder *b, const Node *node);
// The functions of regions that may capture nothing.
Functions closed_regions(sy_builder *b, const char *user, sy_regions regions);
// Builds a draft whose one result has the dimensions that follow from it, and `dtype` unless none.
Node *build_typed(Builder *graph, Draft draft, Dtype dtype);
