// Two small classifiers with made-up weights, built with the builder.
#pragma once

#include <systolic_builder.h>

enum { BATCH = 8, CLASSES = 10 };

// f32[BATCH,32,32,3] images to f32[BATCH,CLASSES] probabilities: a convolutional network.
sy_status build_image_model(sy_program **out_program);
// s32[BATCH,64] tokens, below 1000, to the same: one transformer layer.
sy_status build_text_model(sy_program **out_program);
