// How StableHLO spells what the op table does not, for the parser, the importer and the writer.
#pragma once

#include "graph/op.h"

// The words for the cases of the enumerations in graph/op.h.
typedef const char *const Words[7];
extern const Words MLIR_WORDS[ATTR_KEY_COUNT];

// One of a convolution's lists of axes: two that have a letter, and then the numbered ones.
typedef struct {
  AttrKey key;
  const char *letters[2], *fields[2], *spatial_field;
} ConvolutionAxes;

extern const ConvolutionAxes CONVOLUTION_AXES[3];
