// The time that collectives take on a slice's links. Device i of a program is device i of the
// slice, with its axes in the order that they are given.
#pragma once

#include "graph/graph.h"
#include "tpu/slice.h"

typedef struct {
  double seconds;
  double bytes;           // That each device sends.
  double network_seconds; // The part of `seconds` that is between slices.
} Transfer;

// What is assumed between slices whose network has no published rate: v5e's.
#define ASSUMED_NETWORK_RATE (25e9 / 8)

Transfer collective_transfer(const Module *module, const Slice *slice, const Node *node);
