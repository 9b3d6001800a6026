// A loop nest: what one kernel computes, and its lowering to kernel IR.
//
// A nest stores the values of some nodes. Whatever they need is either an input, read from memory,
// or computed on the spot: data movement becomes index arithmetic, and a reduction that is not
// itself a statement is unrolled. Each trip does all its reading before any writing, so a
// statement may overwrite an input that the nest reads only at the element being written.
#pragma once

#include "base/cpu.h"
#include "graph/graph.h"
#include "kernel/ir.h"

// Where an array's elements are, in units of its dtype.
typedef struct {
  int buffer;
  int64_t offset;
  Ints strides;
} Place;

typedef struct {
  const Node *node;
  Place place;
} NestInput;

typedef enum {
  STATEMENT_STORE,   // Any node that can be computed on the spot, or an input.
  STATEMENT_UPDATE,  // An update-slice, whose place already holds its operand.
  STATEMENT_REDUCE,  // Those of one nest agree on dimensions, axes and block.
  STATEMENT_SCAN,    // Alone in its nest.
  STATEMENT_SCATTER, // Alone in its nest; its places already hold its operands.
} StatementKind;

typedef struct {
  StatementKind kind;
  const Node *node;
  const Place *places; // One for each result.
} Statement;

// The array whose elements a statement visits.
Ints statement_space(StatementKind kind, const Node *node);

typedef struct {
  LIST(NestInput) inputs;
  // Their spaces have equally many elements, and they share one set of loops. They read each other
  // only at the same row-major element.
  LIST(Statement) statements;
  int buffer_count;
  // Instead: no loops at all, for stores and updates of any tiny shapes, read in any way.
  bool unrolled;
  // Optional, by node id: the multiplies, and reshapes of them, that round together with the sum
  // that uses them.
  const bool *fused_products;
  // If not 0, asks for this many tasks, each an equal run of the space in row-major order.
  int64_t rows;
  Isa isa;
} Nest;

// The most elements in a node of an unrolled nest, beyond the operands of its reductions.
enum { TINY_ELEMENTS = 9 };

enum { NOT_BY_ROW = -1 };

typedef struct {
  Kernel kernel;
  int64_t tasks, grain;
  // Estimates for the whole kernel on one core.
  double native_nanoseconds, interpreted_nanoseconds;
  bool gathers; // Whether it moves some lanes one by one.
  // If the nest got the rows that it asked for, then for each buffer the n such that task t touches
  // only bytes [t * n, (t + 1) * n), or NOT_BY_ROW. Otherwise NULL.
  const int64_t *row_bytes;
} LoweredNest;

// May fail (base/arena.h). No space may be empty.
LoweredNest nest_lower(Arena *arena, const Nest *nest);

// Whether a reduction may combine its elements in any order and grouping.
bool reduce_is_reorderable(const Node *reduce);
