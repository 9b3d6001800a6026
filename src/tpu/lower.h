// Makes a program compute what a TPU would.
#pragma once

#include "graph/graph.h"
#include "tpu/chip.h"

// How many bf16 passes a product of real floats takes: from 1 to 6, by its precisions.
int matrix_passes(const Node *product);

// Fails if the chip's compiler would refuse one of the program's types.
void tpu_check(const Module *module, const Chip *chip);

// Runs tpu_check, then gives dots and convolutions the matrix unit's rounding. Comes after
// spmd_partition and before passes_run. May fail (base/arena.h), as it does for a Pallas kernel.
Module tpu_lower(const Module *module, const Chip *chip);
