#include "models.h"

enum { SIDE = 32, LENGTH = 64, VOCABULARY = 1000, WIDTH = 64, HEADS = 4 };

// Stands in for trained weights. The compiler folds it to a constant.
static sy_value *weights(sy_builder *b, sy_shape shape, double size) {
  sy_value *count = sy_iota(b, SY_SHAPE(SY_F32, sy_shape_elements(shape)), 0);
  sy_value *wave = sy_unary(b, SY_OP_SIN, sy_multiply(b, count, sy_unary(b, SY_OP_SQRT, count)));
  return sy_reshape(b, sy_multiply(b, wave, sy_scalar(b, SY_F32, size)),
                    (sy_ints){shape.dims, shape.rank});
}

static sy_value *dense(sy_builder *b, sy_value *x, int inputs, int outputs, double size) {
  return sy_matmul(b, x, weights(b, SY_SHAPE(SY_F32, inputs, outputs), size), false, false);
}

static sy_status classify(sy_builder *b, sy_value *features, sy_ints axes,
                          sy_program **out_program) {
  sy_value *mean = sy_reduce(b, SY_OP_MEAN, features, axes, false);
  return sy_builder_finish(b, SY_VALUES(sy_softmax(b, dense(b, mean, WIDTH, CLASSES, 1), -1)),
                           out_program);
}

sy_status build_image_model(sy_program **out_program) {
  sy_builder *b = sy_builder_create("images");
  sy_value *x = sy_parameter(b, "pixels", SY_SHAPE(SY_F32, BATCH, SIDE, SIDE, 3));
  const int features[] = {3, WIDTH / 2, WIDTH, WIDTH};
  for (int layer = 0; layer < 3; layer++) {
    sy_value *kernel =
        weights(b, SY_SHAPE(SY_F32, 3, 3, features[layer], features[layer + 1]), 0.1);
    int stride = layer == 1 ? 2 : 1;
    x = sy_convolution(b, x, kernel,
                       &(sy_window){.strides = SY_INTS(stride, stride), .pad_same = true});
    x = sy_unary(b, SY_OP_RELU, x);
  }
  return classify(b, x, SY_INTS(1, 2), out_program);
}

static sy_value *heads(sy_builder *b, sy_value *x, double size) {
  sy_value *split =
      sy_reshape(b, dense(b, x, WIDTH, WIDTH, size), SY_INTS(BATCH, LENGTH, HEADS, -1));
  return sy_transpose(b, split, SY_INTS(0, 2, 1, 3));
}

sy_status build_text_model(sy_program **out_program) {
  sy_builder *b = sy_builder_create("text");
  sy_value *tokens = sy_parameter(b, "tokens", SY_SHAPE(SY_S32, BATCH, LENGTH));
  sy_value *x = sy_embedding(b, weights(b, SY_SHAPE(SY_F32, VOCABULARY, WIDTH), 1), tokens);
  sy_value *normal = sy_layer_norm(b, x, NULL, NULL, 1e-5);
  sy_value *attended = sy_attention(b, heads(b, normal, 0.1), heads(b, normal, 0.2),
                                    heads(b, normal, 0.3), NULL, true);
  attended = sy_transpose(b, attended, SY_INTS(0, 2, 1, 3));
  x = sy_add(b, x, sy_reshape(b, attended, SY_INTS(BATCH, LENGTH, WIDTH)));
  sy_value *hidden = sy_unary(b, SY_OP_GELU, dense(b, x, WIDTH, 4 * WIDTH, 0.1));
  return classify(b, sy_add(b, x, dense(b, hidden, 4 * WIDTH, WIDTH, 0.1)), SY_INTS(1),
                  out_program);
}
