#include "formats/mlir/spellings.h"

const Words MLIR_WORDS[ATTR_KEY_COUNT] = {
    [ATTR_DIRECTION] = {"EQ", "NE", "GE", "GT", "LE", "LT"},
    [ATTR_PRECISION] = {"DEFAULT", "HIGH", "HIGHEST"},
    [ATTR_FFT_TYPE] = {"FFT", "IFFT", "RFFT", "IRFFT"},
    [ATTR_TRANSPOSE] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"},
    [ATTR_DISTRIBUTION] = {"UNIFORM", "NORMAL"},
    [ATTR_ALGORITHM] = {"DEFAULT", "THREE_FRY", "PHILOX"},
};

const ConvolutionAxes CONVOLUTION_AXES[3] = {
    {ATTR_INPUT_AXES,
     {"b", "f"},
     {"input_batch_dimension", "input_feature_dimension"},
     "input_spatial_dimensions"},
    {ATTR_KERNEL_AXES,
     {"o", "i"},
     {"kernel_output_feature_dimension", "kernel_input_feature_dimension"},
     "kernel_spatial_dimensions"},
    {ATTR_OUTPUT_AXES,
     {"b", "f"},
     {"output_batch_dimension", "output_feature_dimension"},
     "output_spatial_dimensions"},
};
