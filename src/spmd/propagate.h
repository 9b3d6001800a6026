// Choosing a split for every value of a function, from the shardings that the program states.
#pragma once

#include "spmd/rules.h"

typedef struct Link Link;
typedef struct Body Body;

// What is known of a node, or of a port.
typedef struct {
  Shape shape;
  Split split;
  int uses;
  bool is_generated; // Whether any shard of it can be made on the spot. It is then never split.
  DigitSet manual;   // The axes of the manual code that it is made for.
  Factors rule;
  Body *regions; // Of a loop or a case.

  // For propagation.
  const Sharding *given; // What the program says of it, or NULL.
  DigitSet barred;
  LIST(Link *) links;
} Value;

struct Body {
  const Function *function;
  Value *values; // By id.
};

typedef struct {
  Body body;
  Value *results; // The ports.
} Propagation;

// Takes a flattened function (flatten.h) and, for each of its ports, a sharding or NULL.
Propagation propagate(const Mesh *mesh, const Function *function, Shardings parameters,
                      Shardings results);

// All the axes that a boundary of manual code makes manual.
DigitSet manual_digits(const Mesh *mesh, const Node *boundary);
