// Arrays on a device.
#pragma once

#include "base/trace.h"
#include "graph/graph.h"
#include "runtime/client.h"

struct sy_buffer {
  References references;
  References block_holders; // One for all the references, and one for each buffer that shares it.
  sy_device *device;
  Shape shape;
  void *data;
  size_t stored_bytes;
  const sy_layout *layout;      // NULL for row-major.
  sy_buffer *_Atomic row_major; // With a layout: the copy that programs read, once one has.
  Block block;                  // What the device's allocator counts for it, if anything.
  Ring in_hbm;
  int64_t hbm_bytes;
  bool is_borrowed, is_read_only, was_uploaded;
  bool is_untyped; // As for a Tensor (formats/tensor_file.h).
  void (*release)(void *context);
  void *release_context;
  int64_t dims[];
};

static inline Shape shape_from_public(sy_shape shape) {
  return (Shape){(Dtype)shape.dtype, {(int64_t *)shape.dims, shape.rank, 0}};
}
static inline sy_shape shape_to_public(Shape shape) {
  return (sy_shape){(sy_dtype)shape.dtype, shape.dims.count, shape.dims.at};
}

// The elements of a buffer of any backend, in this process's memory.
static inline MUST_USE sy_status buffer_view(const sy_buffer *buffer, const void **out_data) {
  return buffer->device->backend->view(buffer, out_data);
}

// The rest is for native devices, but a backend that keeps arrays elsewhere makes their headers
// with buffer_borrow: no data, and its own record as the context.

// The elements are left for the caller to write. A layout is NULL if it is row-major.
MUST_USE sy_status buffer_allocate_as(sy_device *device, Shape shape, const sy_layout *layout,
                                      sy_buffer **out_buffer);
static inline MUST_USE sy_status buffer_allocate(sy_device *device, Shape shape,
                                                 sy_buffer **out_buffer) {
  return buffer_allocate_as(device, shape, NULL, out_buffer);
}
MUST_USE sy_status buffer_borrow_as(sy_device *device, Shape shape, const sy_layout *layout,
                                    const void *data, void (*release)(void *context), void *context,
                                    sy_buffer **out_buffer);
MUST_USE sy_status buffer_borrow(sy_device *device, Shape shape, const void *data,
                                 void (*release)(void *context), void *context,
                                 sy_buffer **out_buffer);
// These two let a large array's copies on different devices share their memory. The second notices
// when one host array is given to several devices in turn.
MUST_USE sy_status buffer_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer);
MUST_USE sy_status buffer_upload(sy_device *device, Shape shape, const void *data,
                                 sy_buffer **out_buffer);
// These two make a buffer in a layout: of a row-major array, or zeros for NULL; and of a buffer of
// any backend.
MUST_USE sy_status buffer_arrange(sy_device *device, Shape shape, const sy_layout *layout,
                                  const void *data, sy_buffer **out_buffer);
MUST_USE sy_status buffer_convert(const sy_buffer *buffer, sy_device *device,
                                  const sy_layout *layout, sy_buffer **out_buffer);
void buffer_release(sy_buffer *buffer);

// As the functions of a Backend.
MUST_USE sy_status buffer_read(const sy_buffer *buffer, void *data, const int64_t *strides);
MUST_USE sy_status buffer_view_copy(const sy_buffer *buffer, const void **out_data);
static inline MUST_USE sy_status buffer_view_native(const sy_buffer *buffer,
                                                    const void **out_data) {
  *out_data = buffer->data;
  return buffer->layout ? buffer_view_copy(buffer, out_data) : NULL;
}

static inline void buffer_trace(int64_t start, const char *name, const sy_buffer *buffer) {
  trace_span(start, TRACE_TRANSFER, name, buffer->device->info.id, (int64_t)buffer->stored_bytes);
}

// Makes the buffer the caller's to overwrite with an array of `shape`, which has the same size.
// Returns false, leaving the array as it is, if someone else could notice.
bool buffer_recycle(sy_buffer *buffer, Shape shape);
