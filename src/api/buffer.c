#include "runtime/buffer.h"
#include "api/message.h"

static sy_status check_shape(sy_shape shape) {
  if (shape.dtype < SY_TOKEN || (int)shape.dtype >= DTYPE_COUNT)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not an element type", (int)shape.dtype);
  int most_rank = shape.dtype == SY_TOKEN ? 0 : MOST_RANK;
  if (shape.rank < 0 || shape.rank > most_rank)
    return sy_status_make(SY_INVALID_ARGUMENT, "a rank of %d is not between 0 and %d", shape.rank,
                          most_rank);
  int64_t bytes = (int64_t)sy_dtype_bytes(shape.dtype);
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0)
      return sy_status_make(SY_INVALID_ARGUMENT, "%s has a negative dimension",
                            shape_phrase(shape).text);
    if (__builtin_mul_overflow(bytes, max64(shape.dims[i], 1), &bytes))
      return sy_status_make(SY_INVALID_ARGUMENT, "%s is too large", shape_phrase(shape).text);
  }
  return NULL;
}

sy_status sy_buffer_create(sy_device *device, sy_shape shape, const void *data,
                           sy_buffer **out_buffer) {
  return sy_buffer_create_strided(device, shape, data, NULL, out_buffer);
}

sy_status sy_buffer_create_strided(sy_device *device, sy_shape shape, const void *data,
                                   const int64_t *byte_strides, sy_buffer **out_buffer) {
  TRY(check_shape(shape));
  return device->backend->create(device, shape_from_public(shape), data, byte_strides, out_buffer);
}

sy_status sy_buffer_borrow(sy_device *device, sy_shape shape, const void *data,
                           void (*release)(void *context), void *context, sy_buffer **out_buffer) {
  TRY(check_shape(shape));
  size_t alignment = (size_t)dtype_bytes(dtype_real((Dtype)shape.dtype));
  if (sy_shape_bytes(shape) && (!data || (uintptr_t)data % alignment))
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "cannot borrow %s at %p: it needs an address that is a multiple of %zu",
                          shape_phrase(shape).text, data, alignment);
  return device->backend->borrow(device, shape_from_public(shape), data, release, context,
                                 out_buffer);
}

sy_status sy_buffer_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  return device->backend->copy(buffer, device, out_buffer);
}

sy_buffer *sy_buffer_retain(sy_buffer *buffer) {
  references_add(&buffer->references);
  return buffer;
}

void sy_buffer_release(sy_buffer *buffer) {
  if (buffer) buffer_release(buffer);
}

sy_shape sy_buffer_shape(const sy_buffer *buffer) { return shape_to_public(buffer->shape); }
sy_device *sy_buffer_device(const sy_buffer *buffer) { return buffer->device; }
const void *sy_buffer_data(const sy_buffer *buffer) {
  const void *data = NULL;
  sy_status_free(buffer_view(buffer, &data));
  return data;
}

sy_status sy_buffer_read(const sy_buffer *buffer, void *data, size_t size) {
  sy_shape shape = sy_buffer_shape(buffer);
  if (size != sy_shape_bytes(shape))
    return sy_status_make(SY_INVALID_ARGUMENT, "%s takes %zu bytes, not %zu",
                          shape_phrase(shape).text, sy_shape_bytes(shape), size);
  return sy_buffer_read_strided(buffer, data, NULL);
}

sy_status sy_buffer_read_strided(const sy_buffer *buffer, void *data, const int64_t *byte_strides) {
  return buffer->device->backend->read(buffer, data, byte_strides);
}
