// The program of one partition, from a function on whole arrays.
#pragma once

#include "spmd/flatten.h"
#include "spmd/mesh.h"

// Serves one program. The last two fields start zeroed.
typedef struct {
  const Mesh *mesh;
  Flattener flattener;
  Table callees; // From a function that is still called to its partitioned version.
} Partitioner;

// Each entry of `parameters` and `results` is a port's sharding or NULL, and is set to its final
// one.
Function *partition(Partitioner *p, const Function *function, Shardings parameters,
                    Shardings results);
