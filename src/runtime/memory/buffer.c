#include "runtime/memory/buffer.h"

#include "runtime/memory/copy.h"
#include "runtime/memory/layout.h"
#include "runtime/memory/memory.h"

#include <stdlib.h>
#include <string.h>

// Sharing keeps both buffers from being donated in place, which for less is not worth it.
enum { LEAST_SHARED_BYTES = 64 << 10 };
// So that a donated buffer can take another shape.
enum { LEAST_ROOM_FOR_DIMS = 6 };

// Follows the dimensions of a buffer that is not row-major.
typedef struct {
  sy_layout layout;
  int64_t order[];
} KeptLayout;

static int room_for_dims(int rank) { return (int)max64(rank, LEAST_ROOM_FOR_DIMS); }

static void set_shape(sy_buffer *buffer, Shape shape) {
  for (int i = 0; i < shape.dims.count; i++) buffer->dims[i] = shape.dims.at[i];
  buffer->shape = (Shape){shape.dtype, {buffer->dims, shape.dims.count, 0}};
}

static const sy_layout *keep_layout(KeptLayout *kept, const sy_layout *layout, int rank) {
  kept->layout = *layout;
  kept->layout.minor_to_major = kept->order;
  for (int i = 0; i < rank; i++) kept->order[i] = layout_axis(layout, rank, i);
  return &kept->layout;
}

// A header with no elements yet, which takes its room on a virtual TPU.
static sy_status create(sy_device *device, Shape shape, const sy_layout *layout,
                        sy_buffer **out_buffer) {
  if (!device->info.is_local)
    return sy_status_make(SY_INVALID_ARGUMENT, "device %d belongs to rank %d, not to this one",
                          device->info.id, device->info.process);
  size_t stored_bytes = (size_t)shape_bytes(shape);
  if (layout) TRY(layout_bytes(shape, layout, &stored_bytes));
  int rank = shape.dims.count, room = room_for_dims(rank);
  size_t tail = layout ? sizeof(KeptLayout) + (size_t)rank * sizeof(int64_t) : 0;
  sy_buffer *buffer = malloc(sizeof *buffer + (size_t)room * sizeof(int64_t) + tail);
  if (!buffer) return status_out_of_memory();
  // Field by field: zeroing the whole takes 5% of a tiny program's run.
  atomic_init(&buffer->references, 1);
  atomic_init(&buffer->block_holders, 1);
  atomic_init(&buffer->row_major, NULL);
  buffer->device = device;
  buffer->stored_bytes = stored_bytes;
  buffer->block = (Block){0};
  buffer->layout = layout ? keep_layout((KeptLayout *)(buffer->dims + room), layout, rank) : NULL;
  buffer->is_borrowed = buffer->is_read_only = buffer->was_uploaded = buffer->is_untyped = false;
  buffer->release = NULL;
  set_shape(buffer, shape);
  sy_status status = device->hbm ? hbm_add(device->hbm, buffer) : NULL;
  if (status) {
    free(buffer);
    return status;
  }
  references_add(&device->client->references);
  *out_buffer = buffer;
  return NULL;
}

// Gives the buffer to the caller, or else releases it.
static sy_status finish(sy_buffer *buffer, sy_status status, sy_buffer **out_buffer) {
  if (status)
    buffer_release(buffer);
  else
    *out_buffer = buffer;
  return status;
}

sy_status buffer_allocate_as(sy_device *device, Shape shape, const sy_layout *layout,
                             sy_buffer **out_buffer) {
  sy_buffer *buffer = NULL;
  TRY(create(device, shape, layout, &buffer));
  sy_status status = device_allocate(device, buffer->stored_bytes, &buffer->block);
  buffer->data = buffer->block.data;
  return finish(buffer, status, out_buffer);
}

sy_status buffer_borrow_as(sy_device *device, Shape shape, const sy_layout *layout,
                           const void *data, void (*release)(void *context), void *context,
                           sy_buffer **out_buffer) {
  TRY(create(device, shape, layout, out_buffer));
  sy_buffer *buffer = *out_buffer;
  buffer->data = (void *)data;
  buffer->is_borrowed = true;
  buffer->release = release;
  buffer->release_context = context;
  return NULL;
}

sy_status buffer_borrow(sy_device *device, Shape shape, const void *data,
                        void (*release)(void *context), void *context, sy_buffer **out_buffer) {
  return buffer_borrow_as(device, shape, NULL, data, release, context, out_buffer);
}

static void release_block(void *context) {
  sy_buffer *buffer = context;
  if (!references_drop(&buffer->block_holders)) return;
  if (buffer->release) buffer->release(buffer->release_context);
  sy_device *device = buffer->device;
  if (buffer->block.data || buffer->block.size) device_free(device, buffer->block);
  free(buffer);
  client_release(device->client);
}

// ---- Copies -------------------------------------------------------------------------------------

// Memory that is locked, or that has a limit, holds just its own buffers.
static bool is_plain(sy_device *device) {
  return device->space != SY_MEMORY_PINNED && !allocator_counts(&device->allocator).bytes_limit;
}

// A lender who is not called back must take the buffer's release as the end of the loan.
static bool may_share(const sy_buffer *source, sy_device *device) {
  if (source->is_borrowed && !source->release) return false;
  return source->stored_bytes >= LEAST_SHARED_BYTES && source->device != device &&
         is_plain(source->device) && is_plain(device);
}

// Takes over a hold on the block of `owner`.
static sy_status share(sy_buffer *owner, sy_device *device, sy_buffer **out_buffer) {
  sy_buffer *buffer = NULL;
  sy_status status = buffer_borrow_as(device, owner->shape, owner->layout, owner->data,
                                      release_block, owner, &buffer);
  if (status) {
    release_block(owner);
    return status;
  }
  return finish(buffer, device_charge(device, owner->stored_bytes, &buffer->block), out_buffer);
}

static sy_status duplicate(sy_device *device, Shape shape, const sy_layout *layout,
                           const void *data, sy_buffer **out_buffer) {
  TRY(buffer_allocate_as(device, shape, layout, out_buffer));
  copy_bytes((*out_buffer)->data, data, (*out_buffer)->stored_bytes);
  return NULL;
}

sy_status buffer_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  if (!may_share(buffer, device))
    return duplicate(device, buffer->shape, buffer->layout, buffer->data, out_buffer);
  sy_buffer *owner = buffer->release == release_block ? buffer->release_context : buffer;
  references_add(&owner->block_holders);
  return share(owner, device, out_buffer);
}

// The client's latest upload, with a hold on its block, if it may be the same array on its way to
// another device.
static sy_buffer *hold_upload(sy_device *device, Shape shape, const void *data) {
  Upload *upload = &device->client->upload;
  pthread_mutex_lock(&upload->lock);
  sy_buffer *last = upload->source == data ? upload->buffer : NULL;
  if (last && (!may_share(last, device) || !shape_equal(last->shape, shape))) last = NULL;
  if (last) references_add(&last->block_holders);
  pthread_mutex_unlock(&upload->lock);
  return last;
}

static void forget_upload(sy_buffer *buffer) {
  if (!buffer->was_uploaded) return;
  Upload *upload = &buffer->device->client->upload;
  pthread_mutex_lock(&upload->lock);
  if (upload->buffer == buffer) upload->buffer = NULL;
  pthread_mutex_unlock(&upload->lock);
}

sy_status buffer_upload(sy_device *device, Shape shape, const void *data, sy_buffer **out_buffer) {
  size_t size = (size_t)shape_bytes(shape);
  if (size < LEAST_SHARED_BYTES || device->client->device_count == 1)
    return duplicate(device, shape, NULL, data, out_buffer);
  sy_buffer *last = hold_upload(device, shape, data);
  if (last && memcmp(last->data, data, size) == 0) return share(last, device, out_buffer);
  if (last) release_block(last);
  TRY(duplicate(device, shape, NULL, data, out_buffer));
  (*out_buffer)->was_uploaded = true;
  Upload *upload = &device->client->upload;
  pthread_mutex_lock(&upload->lock);
  upload->source = data;
  upload->buffer = *out_buffer;
  pthread_mutex_unlock(&upload->lock);
  return NULL;
}

// ---- Layouts ------------------------------------------------------------------------------------

sy_status buffer_arrange(sy_device *device, Shape shape, const sy_layout *layout, const void *data,
                         sy_buffer **out_buffer) {
  int64_t start = trace_begin();
  sy_buffer *buffer = NULL;
  TRY(buffer_allocate_as(device, shape, layout, &buffer));
  if (!data) memset(buffer->data, 0, buffer->stored_bytes);
  TRY(finish(buffer, data ? layout_store(shape, layout, buffer->data, data) : NULL, out_buffer));
  buffer_trace(start, "change of layout", buffer);
  return NULL;
}

sy_status buffer_convert(const sy_buffer *buffer, sy_device *device, const sy_layout *layout,
                         sy_buffer **out_buffer) {
  const Backend *backend = buffer->device->backend;
  if (layout && backend == device->backend && !buffer->layout)
    return buffer_arrange(device, buffer->shape, layout, buffer->data, out_buffer);
  sy_buffer *plain = NULL;
  TRY(buffer_allocate(layout ? device->host : device, buffer->shape, &plain));
  sy_status status = backend->read(buffer, plain->data, NULL);
  if (!layout) return finish(plain, status, out_buffer);
  if (!status) status = buffer_arrange(device, plain->shape, layout, plain->data, out_buffer);
  buffer_release(plain);
  return status;
}

sy_status buffer_read(const sy_buffer *buffer, void *data, const int64_t *strides) {
  if (buffer->layout)
    return layout_load(buffer->shape, buffer->layout, buffer->data, data, strides);
  if (strides)
    copy_strided(buffer->shape, data, strides, buffer->data, NULL);
  else
    copy_bytes(data, buffer->data, buffer->stored_bytes);
  return NULL;
}

// It counts against the buffer's own limit, unless that memory is scarce or only modelled.
static sy_status make_row_major(const sy_buffer *buffer, sy_buffer **out_copy) {
  sy_device *device = buffer->device;
  if (device->hbm || device->space == SY_MEMORY_PINNED) device = device->host;
  return buffer_convert(buffer, device, NULL, out_copy);
}

sy_status buffer_view_copy(const sy_buffer *buffer, const void **out_data) {
  sy_buffer *kept = buffer->row_major, *made = NULL;
  if (!kept) {
    TRY(make_row_major(buffer, &made));
    if (atomic_compare_exchange_strong(&((sy_buffer *)buffer)->row_major, &kept, made))
      kept = made;
    else
      buffer_release(made);
  }
  *out_data = kept->data;
  return NULL;
}

// ---- The end of a buffer ------------------------------------------------------------------------

// A block that lives on for other devices' buffers is counted by those alone.
static void stop_counting(sy_buffer *buffer) {
  device_free(buffer->device, (Block){.size = buffer->block.size});
  buffer->block.size = 0;
}

void buffer_release(sy_buffer *buffer) {
  if (!references_drop(&buffer->references)) return;
  forget_upload(buffer);
  if (buffer->layout && buffer->row_major) buffer_release(buffer->row_major);
  if (buffer->device->hbm) hbm_remove(buffer->device->hbm, buffer);
  if (!references_are_one(&buffer->block_holders)) stop_counting(buffer);
  release_block(buffer);
}

bool buffer_recycle(sy_buffer *buffer, Shape shape) {
  forget_upload(buffer);
  if (buffer->is_borrowed || buffer->is_read_only || buffer->layout ||
      !references_are_one(&buffer->references) || !references_are_one(&buffer->block_holders))
    return false;
  buffer->is_untyped = false;
  if (shape_equal(buffer->shape, shape)) return true;
  // Another shape has other padding.
  if (buffer->device->hbm || shape.dims.count > room_for_dims(buffer->shape.dims.count))
    return false;
  set_shape(buffer, shape);
  return true;
}
