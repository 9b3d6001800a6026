// The named dimensions of a program, as its author would think of them: the batch, the heads, the
// hidden units. Two dimensions have one name if a chain of ops' sharding rules joins them.
#pragma once

#include "graph/graph.h"

typedef struct {
  int64_t divisor;     // Of its every length.
  double flops;        // Of the products that run along it.
  double summed_bytes; // Of the results of those that sum over it.
  double port_bytes;   // Of the parameters that have it.
  bool is_repeated;    // Whether some array has it twice, as attention's scores have positions.

} Axis;

typedef LIST(Axis *) Axes;

typedef struct {
  Axes all, result;
} ProductAxes;

// Where an array may pass from one layer to the next: a parameter of a loop's body, or a sum.
typedef struct {
  const Node *node;
  Source source;
  Axes axes;
} Passage;

typedef struct {
  const Function *entry;      // Flattened. The passages are in it.
  Axes *parameters, *results; // For each port, those of its dimensions.
  // Of the parameters' axes that are not repeated, and of those that are: what the most work runs
  // along, or NULL.
  Axis *batch, *sequence;
  bool has_true_batch; // Rather than an axis that most of the weights have.
  Axes by_merit;       // Those that products use: most work for each summed byte first.
  LIST(ProductAxes) products;
  LIST(Passage) passages; // Those of loops come first.
} ProgramAxes;

ProgramAxes find_axes(const Module *module);
bool axes_contain(Axes axes, const Axis *axis);
