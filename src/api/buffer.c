#include "runtime/memory/buffer.h"
#include "api/message.h"
#include "runtime/memory/layout.h"
#include "runtime/native/native.h"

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

static const sy_buffer_options DEFAULTS;

// Gives NULL for a layout that is row-major.
static sy_status choose_layout(const sy_device *device, int rank, const sy_buffer_options *options,
                               const sy_layout **out_layout) {
  *out_layout = layout_is_row_major(&options->layout, rank) ? NULL : &options->layout;
  if (!*out_layout || device->backend == &native_backend) return NULL;
  return sy_status_make(SY_UNIMPLEMENTED, "the PJRT plugin of %s:%d chooses its arrays' layouts",
                        device->info.kind, device->info.id);
}

sy_status sy_buffer_create_as(sy_device *device, sy_shape shape, const void *data,
                              const sy_buffer_options *options, sy_buffer **out_buffer) {
  if (!options) options = &DEFAULTS;
  const sy_layout *layout;
  TRY(check_shape(shape));
  TRY(choose_layout(device, shape.rank, options, &layout));
  TRY(layout ? buffer_arrange(device, shape_from_public(shape), layout, data, out_buffer)
             : sy_buffer_create(device, shape, data, out_buffer));
  (*out_buffer)->is_read_only = options->read_only;
  return NULL;
}

static sy_status check_loan(const sy_device *device, sy_shape shape, const void *data) {
  TRY(check_shape(shape));
  if (device->space == SY_MEMORY_PINNED && device->backend == &native_backend)
    return sy_status_make(SY_INVALID_ARGUMENT, "borrowed memory cannot be pinned; copy it instead");
  size_t alignment = (size_t)dtype_bytes(dtype_real((Dtype)shape.dtype));
  if (sy_shape_bytes(shape) && (!data || (uintptr_t)data % alignment))
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "cannot borrow %s at %p: it needs an address that is a multiple of %zu",
                          shape_phrase(shape).text, data, alignment);
  return NULL;
}

sy_status sy_buffer_borrow(sy_device *device, sy_shape shape, const void *data,
                           void (*release)(void *context), void *context, sy_buffer **out_buffer) {
  return sy_buffer_borrow_as(device, shape, data, NULL, release, context, out_buffer);
}

sy_status sy_buffer_borrow_as(sy_device *device, sy_shape shape, const void *data,
                              const sy_buffer_options *options, void (*release)(void *context),
                              void *context, sy_buffer **out_buffer) {
  if (!options) options = &DEFAULTS;
  const sy_layout *layout;
  TRY(check_loan(device, shape, data));
  TRY(choose_layout(device, shape.rank, options, &layout));
  Shape array = shape_from_public(shape);
  TRY(layout ? buffer_borrow_as(device, array, layout, data, release, context, out_buffer)
             : device->backend->borrow(device, array, data, release, context, out_buffer));
  (*out_buffer)->is_read_only = options->read_only;
  return NULL;
}

sy_status sy_buffer_copy_as(sy_buffer *buffer, sy_device *device, const sy_buffer_options *options,
                            sy_buffer **out_buffer) {
  if (!options) options = &DEFAULTS;
  const sy_layout *layout;
  TRY(choose_layout(device, buffer->shape.dims.count, options, &layout));
  bool converts = device->backend == &native_backend && (layout || buffer->layout);
  TRY(converts ? buffer_convert(buffer, device, layout, out_buffer)
               : sy_buffer_copy(buffer, device, out_buffer));
  (*out_buffer)->is_untyped = buffer->is_untyped;
  (*out_buffer)->is_read_only = options->read_only;
  return NULL;
}

sy_status sy_buffer_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  TRY(device->backend->copy(buffer, device, out_buffer));
  (*out_buffer)->is_untyped = buffer->is_untyped;
  return NULL;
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
bool sy_buffer_is_read_only(const sy_buffer *buffer) { return buffer->is_read_only; }
size_t sy_buffer_stored_bytes(const sy_buffer *buffer) { return buffer->stored_bytes; }

sy_layout sy_buffer_layout(const sy_buffer *buffer) {
  return buffer->layout ? *buffer->layout : (sy_layout){0};
}

const void *sy_buffer_data(const sy_buffer *buffer) {
  if (buffer->layout) return buffer->data;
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
