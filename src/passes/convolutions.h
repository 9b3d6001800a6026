// Which convolutions the contraction engine gets, and in what form.
#pragma once

#include "graph/builder.h"

// A faster form of a convolution whose output features are too few to fill the lanes, or NULL.
// Its terms are summed in `sums`.
Node *convolution_widen(Builder *b, const Node *draft, Dtype sums);
// Whether products and sums in a fused kernel do better than the engine.
bool convolution_suits_kernel(const Node *draft);
// The form that the engine wants, or NULL if the convolution has it already.
Node *convolution_for_engine(Builder *b, const Node *draft);
