#include "plugin/buffer.h"

#include "pjrt/types.h"
#include "systolic_memory.h"

#include <stdlib.h>

PJRT_Buffer *handle_create(PJRT_Memory *memory, sy_shape shape, const int64_t *minor_to_major,
                           PJRT_Event *ready) {
  PJRT_Buffer *buffer = malloc(sizeof *buffer + 2 * (size_t)shape.rank * sizeof(int64_t));
  if (!buffer) return NULL;
  *buffer = (PJRT_Buffer){memory,
                          {shape.dtype, shape.rank, buffer->dims},
                          minor_to_major ? buffer->dims + shape.rank : NULL,
                          PTHREAD_MUTEX_INITIALIZER,
                          promise_create(ready)};
  for (int i = 0; i < shape.rank; i++) buffer->dims[i] = shape.dims[i];
  for (int i = 0; minor_to_major && i < shape.rank; i++)
    buffer->dims[shape.rank + i] = minor_to_major[i];
  if (buffer->promise) return buffer;
  handle_destroy(buffer);
  return NULL;
}

void handle_destroy(PJRT_Buffer *buffer) {
  if (!buffer) return;
  promise_release(buffer->promise);
  promise_release(buffer->exported);
  pthread_mutex_destroy(&buffer->lock);
  free(buffer);
}

Promise *handle_share(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  Promise *promise = buffer->promise ? promise_retain(buffer->promise) : NULL;
  pthread_mutex_unlock(&buffer->lock);
  return promise;
}

Promise *handle_take(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  Promise *promise = buffer->promise;
  buffer->promise = NULL;
  pthread_mutex_unlock(&buffer->lock);
  return promise;
}

// JAX's users and tests know this error by XLA's words for it.
sy_status handle_deleted_status(void) {
  return sy_status_make(SY_INVALID_ARGUMENT, "Buffer has been deleted or donated.");
}

sy_status reorder_array(sy_buffer **array, const int64_t *minor_to_major) {
  if (!minor_to_major) return NULL;
  sy_buffer *plain = *array;
  sy_buffer_options options = {{minor_to_major}};
  sy_status status = sy_buffer_copy_as(plain, sy_buffer_device(plain), &options, array);
  sy_buffer_release(plain);
  return status;
}

static PJRT_Error *destroy(PJRT_Buffer_Destroy_Args *args) {
  handle_destroy(args->buffer);
  return NULL;
}

static PJRT_Error *delete_array(PJRT_Buffer_Delete_Args *args) {
  promise_release(handle_take(args->buffer));
  return NULL;
}

static PJRT_Error *is_deleted(PJRT_Buffer_IsDeleted_Args *args) {
  pthread_mutex_lock(&args->buffer->lock);
  args->is_deleted = !args->buffer->promise;
  pthread_mutex_unlock(&args->buffer->lock);
  return NULL;
}

static PJRT_Error *get_type(PJRT_Buffer_ElementType_Args *args) {
  args->type = dtype_to_pjrt(args->buffer->shape.dtype);
  return NULL;
}

static PJRT_Error *get_dims(PJRT_Buffer_Dimensions_Args *args) {
  args->dims = args->buffer->dims;
  args->num_dims = (size_t)args->buffer->shape.rank;
  return NULL;
}

static PJRT_Error *get_unpadded_dims(PJRT_Buffer_UnpaddedDimensions_Args *args) {
  args->unpadded_dims = args->buffer->dims;
  args->num_dims = (size_t)args->buffer->shape.rank;
  return NULL;
}

static PJRT_Error *get_dynamic_dims(PJRT_Buffer_DynamicDimensionIndices_Args *args) {
  args->dynamic_dim_indices = NULL;
  args->num_dynamic_dims = 0;
  return NULL;
}

static PJRT_Error *get_size(PJRT_Buffer_OnDeviceSizeInBytes_Args *args) {
  args->on_device_size_in_bytes = sy_shape_bytes(args->buffer->shape);
  return NULL;
}

static PJRT_Error *get_device(PJRT_Buffer_Device_Args *args) {
  args->device = args->buffer->memory->device;
  return NULL;
}

static PJRT_Error *get_memory(PJRT_Buffer_Memory_Args *args) {
  args->memory = args->buffer->memory;
  return NULL;
}

// This is what lets NumPy view an array without a copy. A view would hold on to a TPU's HBM.
static PJRT_Error *is_on_cpu(PJRT_Buffer_IsOnCpu_Args *args) {
  args->is_on_cpu = !args->buffer->memory->device->description.info->is_virtual;
  return NULL;
}

// JAX aborts if this fails, so it is the event that reports a deleted buffer.
static PJRT_Error *get_ready_event(PJRT_Buffer_ReadyEvent_Args *args) {
  Promise *promise = handle_share(args->buffer);
  args->event = promise ? event_retain(promise->ready) : event_create();
  if (!args->event) return error_from_status(status_out_of_memory());
  if (!promise) event_set(args->event, handle_deleted_status());
  promise_release(promise);
  return NULL;
}

static sy_status find_address(PJRT_Buffer *buffer, void **out_address) {
  Promise *promise = handle_share(buffer);
  if (!promise) return handle_deleted_status();
  sy_status status = promise_address(promise, sy_shape_bytes(buffer->shape), out_address);
  promise_release(promise);
  return status;
}

static PJRT_Error *get_address(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args *args) {
  return error_from_status(find_address(args->buffer, &args->device_memory_ptr));
}

static PJRT_Error *get_address_number(PJRT_Buffer_UnsafePointer_Args *args) {
  void *address = NULL;
  PJRT_TRY(find_address(args->buffer, &address));
  args->buffer_pointer = (uintptr_t)address;
  return NULL;
}

static PJRT_Error *add_export(PJRT_Buffer_IncreaseExternalReferenceCount_Args *args) {
  PJRT_Buffer *buffer = args->buffer;
  pthread_mutex_lock(&buffer->lock);
  bool is_live = buffer->promise;
  if (is_live && buffer->export_count++ == 0) buffer->exported = promise_retain(buffer->promise);
  pthread_mutex_unlock(&buffer->lock);
  return is_live ? NULL : error_from_status(handle_deleted_status());
}

static PJRT_Error *drop_export(PJRT_Buffer_DecreaseExternalReferenceCount_Args *args) {
  PJRT_Buffer *buffer = args->buffer;
  pthread_mutex_lock(&buffer->lock);
  Promise *exported = buffer->exported;
  bool was_last = exported && --buffer->export_count == 0;
  if (was_last) buffer->exported = NULL;
  pthread_mutex_unlock(&buffer->lock);
  if (was_last) promise_release(exported);
  if (exported) return NULL;
  return error_from_status(
      sy_status_make(SY_INVALID_ARGUMENT, "the buffer has no external reference to drop"));
}

void add_buffer_functions(PJRT_Api *api) {
  api->PJRT_Buffer_Destroy = destroy;
  api->PJRT_Buffer_Delete = delete_array;
  api->PJRT_Buffer_IsDeleted = is_deleted;
  api->PJRT_Buffer_ElementType = get_type;
  api->PJRT_Buffer_Dimensions = get_dims;
  api->PJRT_Buffer_UnpaddedDimensions = get_unpadded_dims;
  api->PJRT_Buffer_DynamicDimensionIndices = get_dynamic_dims;
  api->PJRT_Buffer_OnDeviceSizeInBytes = get_size;
  api->PJRT_Buffer_Device = get_device;
  api->PJRT_Buffer_Memory = get_memory;
  api->PJRT_Buffer_IsOnCpu = is_on_cpu;
  api->PJRT_Buffer_ReadyEvent = get_ready_event;
  api->PJRT_Buffer_OpaqueDeviceMemoryDataPointer = get_address;
  api->PJRT_Buffer_UnsafePointer = get_address_number;
  api->PJRT_Buffer_IncreaseExternalReferenceCount = add_export;
  api->PJRT_Buffer_DecreaseExternalReferenceCount = drop_export;
}
