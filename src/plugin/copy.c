// Moving arrays from the host, to the host, and between memories.
#include "graph/graph.h"
#include "pjrt/types.h"
#include "plugin/buffer.h"
#include "runtime/memory/layout.h"

#include <stdlib.h>

typedef struct {
  int64_t bytes[MOST_RANK];
} Strides;

static Strides row_major_strides(sy_shape shape) {
  Strides strides = {0};
  uint64_t stride = sy_dtype_bytes(shape.dtype);
  for (int axis = shape.rank - 1; axis >= 0; stride *= (uint64_t)shape.dims[axis--])
    strides.bytes[axis] = (int64_t)stride;
  return strides;
}

static bool is_row_major(sy_shape shape, const int64_t *strides) {
  Strides dense = row_major_strides(shape);
  for (int axis = 0; strides && axis < shape.rank; axis++)
    if (shape.dims[axis] > 1 && strides[axis] != dense.bytes[axis]) return false;
  return true;
}

static sy_status layout_strides(sy_shape shape, const PJRT_Buffer_MemoryLayout *layout,
                                Strides *out_strides) {
  *out_strides = row_major_strides(shape);
  if (!layout) return NULL;
  const PJRT_Buffer_MemoryLayout_Tiled *order = &layout->tiled;
  if (layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || order->num_tiles ||
      order->minor_to_major_size != (size_t)shape.rank)
    return sy_status_make(SY_UNIMPLEMENTED, "a layout must be an order of the array's dimensions");
  uint64_t stride = sy_dtype_bytes(shape.dtype), seen = 0;
  for (int i = 0; i < shape.rank; i++) {
    int64_t axis = order->minor_to_major[i];
    if (axis < 0 || axis >= shape.rank || seen >> axis & 1)
      return sy_status_make(SY_INVALID_ARGUMENT, "a layout must name each dimension once");
    seen |= UINT64_C(1) << axis;
    out_strides->bytes[axis] = (int64_t)stride;
    stride *= (uint64_t)shape.dims[axis];
  }
  return NULL;
}

static sy_status read_shape(int type, const int64_t *dims, size_t rank,
                            const PJRT_Buffer_MemoryLayout *layout, sy_shape *out_shape) {
  *out_shape = (sy_shape){dtype_from_pjrt(type), (int)rank, dims};
  if (!out_shape->dtype)
    return sy_status_make(SY_UNIMPLEMENTED, "PJRT's element type %d is not supported", type);
  if (rank > MOST_RANK)
    return sy_status_make(SY_INVALID_ARGUMENT, "a rank of %zu is more than %d", rank, MOST_RANK);
  Strides strides;
  return layout_strides(*out_shape, layout, &strides);
}

// Of a layout that read_shape has checked; NULL for row-major.
static const int64_t *order_of(const PJRT_Buffer_MemoryLayout *layout, int rank) {
  if (!layout || layout_is_row_major(&(sy_layout){layout->tiled.minor_to_major}, rank)) return NULL;
  return layout->tiled.minor_to_major;
}

// Takes over `array`.
static sy_status wrap_array(PJRT_Memory *memory, sy_buffer *array, PJRT_Buffer **out_buffer) {
  *out_buffer = handle_create(memory, sy_buffer_shape(array),
                              sy_buffer_layout(array).minor_to_major, event_succeeded());
  if (*out_buffer) return promise_fulfil((*out_buffer)->promise, array);
  sy_buffer_release(array);
  return status_out_of_memory();
}

static void return_to_host(void *event) {
  event_set(event, NULL);
  event_release(event);
}

static sy_status borrow(PJRT_Memory *memory, sy_shape shape,
                        PJRT_Client_BufferFromHostBuffer_Args *args) {
  PJRT_Event *returned = event_create();
  if (!returned) return status_out_of_memory();
  sy_buffer *array;
  sy_status status =
      sy_buffer_borrow(memory->store, shape, args->data, return_to_host, returned, &array);
  if (!status) {
    args->done_with_host_buffer = event_retain(returned);
    status = wrap_array(memory, array, &args->buffer);
  }
  if (status) event_release(returned);
  return status;
}

// Any aligned array would serve, but programs that overwrite one after handing it over rely on the
// copy that XLA's CPU backend makes unless the array starts on a cache line.
static bool can_borrow(sy_shape shape, const PJRT_Client_BufferFromHostBuffer_Args *args,
                       const int64_t *strides) {
  return args->host_buffer_semantics >= PJRT_HostBufferSemantics_kImmutableZeroCopy && args->data &&
         (uintptr_t)args->data % CACHE_LINE == 0 && is_row_major(shape, strides);
}

static PJRT_Error *from_host(PJRT_Client_BufferFromHostBuffer_Args *args) {
  PJRT_Memory *memory = args->memory ? args->memory : args->device->memories;
  const int64_t *strides = args->num_byte_strides ? args->byte_strides : NULL;
  sy_shape shape;
  PJRT_TRY(read_shape(args->type, args->dims, args->num_dims, args->device_layout, &shape));
  if (is_row_major(shape, strides)) strides = NULL;
  bool is_virtual = memory->device->description.info->is_virtual;
  const int64_t *order = order_of(args->device_layout, shape.rank);
  if (!is_virtual && !order && can_borrow(shape, args, strides))
    return error_from_status(borrow(memory, shape, args));

  sy_buffer *array;
  PJRT_TRY(sy_buffer_create_strided(memory->store, shape, args->data, strides, &array));
  PJRT_TRY(reorder_array(&array, order));
  args->done_with_host_buffer = event_succeeded();
  return error_from_status(wrap_array(memory, array, &args->buffer));
}

static PJRT_Error *create_blank(PJRT_Client_CreateUninitializedBuffer_Args *args) {
  PJRT_Memory *memory = args->memory ? args->memory : args->device->memories;
  sy_shape shape;
  PJRT_TRY(read_shape(args->shape_element_type, args->shape_dims, args->shape_num_dims,
                      args->shape_layout, &shape));
  sy_buffer *array;
  sy_buffer_options options = {{order_of(args->shape_layout, shape.rank)}};
  PJRT_TRY(sy_buffer_create_as(memory->store, shape, NULL, &options, &array));
  return error_from_status(wrap_array(memory, array, &args->buffer));
}

// A copy that waits for its source. It goes to `target` on `device`, or else to `host`.
typedef struct {
  Promise *source;
  PJRT_Event *done;
  Promise *target;
  sy_device *device;
  void *host;
  Strides strides;
} Transfer;

static sy_status transfer_now(const Transfer *transfer) {
  sy_buffer *source = transfer->source->array;
  if (!transfer->target)
    return sy_buffer_read_strided(source, transfer->host, transfer->strides.bytes);
  sy_buffer *copy;
  TRY(sy_buffer_copy(source, transfer->device, &copy));
  return promise_fulfil(transfer->target, copy);
}

static void free_transfer(Transfer *transfer) {
  promise_release(transfer->source);
  promise_release(transfer->target);
  event_release(transfer->done);
  free(transfer);
}

// Lets go of the source before anyone hears of the end, so that it can be donated at once.
static void finish_transfer(PJRT_Error *error, void *context) {
  Transfer *transfer = context;
  sy_status status = error ? error_to_status(error) : transfer_now(transfer);
  PJRT_Event *done = event_retain(transfer->done);
  free_transfer(transfer);
  event_set(done, status);
  event_release(done);
}

static sy_status start_transfer(PJRT_Buffer *source, const Transfer *plan) {
  Transfer *transfer = malloc(sizeof *transfer);
  if (!transfer) return status_out_of_memory();
  *transfer = *plan;
  event_retain(transfer->done);
  if (transfer->target) promise_retain(transfer->target);
  Promise *promise = transfer->source = handle_share(source);
  if (!promise) {
    free_transfer(transfer);
    return handle_deleted_status();
  }
  sy_status status = event_then(promise->ready, finish_transfer, transfer);
  if (status) free_transfer(transfer);
  return status;
}

static PJRT_Error *to_host(PJRT_Buffer_ToHostBuffer_Args *args) {
  size_t size = sy_shape_bytes(args->src->shape);
  if (!args->dst) {
    args->dst_size = size;
    args->event = event_succeeded();
    return NULL;
  }
  if (args->dst_size < size)
    return error_from_status(sy_status_make(
        SY_INVALID_ARGUMENT, "the array takes %zu bytes, not %zu", size, args->dst_size));
  Transfer transfer = {.host = args->dst};
  PJRT_TRY(layout_strides(args->src->shape, args->host_layout, &transfer.strides));
  args->event = transfer.done = event_create();
  sy_status status = transfer.done ? start_transfer(args->src, &transfer) : status_out_of_memory();
  if (status) event_release(transfer.done);
  return error_from_status(status);
}

static sy_status copy_buffer(PJRT_Buffer *source, PJRT_Memory *memory, PJRT_Buffer **out_copy) {
  PJRT_Event *done = event_create();
  PJRT_Buffer *copy =
      done ? handle_create(memory, source->shape, source->minor_to_major, done) : NULL;
  event_release(done);
  if (!copy) return status_out_of_memory();
  Promise *target = copy->promise;
  sy_status status = start_transfer(
      source, &(Transfer){.done = target->ready, .target = target, .device = memory->store});
  if (status)
    handle_destroy(copy);
  else
    *out_copy = copy;
  return status;
}

static PJRT_Error *to_memory(PJRT_Buffer_CopyToMemory_Args *args) {
  return error_from_status(copy_buffer(args->buffer, args->dst_memory, &args->dst_buffer));
}

static PJRT_Error *to_device(PJRT_Buffer_CopyToDevice_Args *args) {
  return error_from_status(
      copy_buffer(args->buffer, args->dst_device->memories, &args->dst_buffer));
}

void add_copy_functions(PJRT_Api *api) {
  api->PJRT_Client_BufferFromHostBuffer = from_host;
  api->PJRT_Client_CreateUninitializedBuffer = create_blank;
  api->PJRT_Buffer_ToHostBuffer = to_host;
  api->PJRT_Buffer_CopyToMemory = to_memory;
  api->PJRT_Buffer_CopyToDevice = to_device;
}
