// Arrays that a plugin holds. Copies to a device go on after the call that starts them, and the
// plugin makes whatever needs the array wait. Copies to the host are waited for.
#include "base/trace.h"
#include "pjrt/backend.h"
#include "pjrt/types.h"
#include "runtime/memory/copy.h"

#include <semaphore.h>
#include <stdlib.h>

// The caller's memory, while the plugin reads it.
typedef struct {
  void (*release)(void *context);
  void *context;
} Loan;

typedef struct {
  const PJRT_Api *api;
  PJRT_Buffer *handle;
  _Atomic(void *) mirror; // The elements, once someone has asked to see them.
  // Of an upload that went on in the background:
  PJRT_Event *uploaded;
  Loan loan;
  sem_t repaid;
} Remote;

static Remote *remote_of(const sy_buffer *buffer) { return buffer->release_context; }

PJRT_Buffer *pjrt_handle(const sy_buffer *buffer) { return remote_of(buffer)->handle; }

static void destroy_handle(const PJRT_Api *api, PJRT_Buffer *handle) {
  if (handle) sy_status_free(CALL_WITH(api, Buffer_Destroy, handle));
}

// Waiting here keeps the plugin's thread from dropping the last reference to its own client.
static void release_remote(void *context) {
  Remote *remote = context;
  destroy_handle(remote->api, remote->handle);
  if (remote->uploaded) {
    while (sem_wait(&remote->repaid)) continue;
    sem_destroy(&remote->repaid);
    sy_status_free(CALL_WITH(remote->api, Event_Destroy, remote->uploaded));
  }
  free(remote->mirror);
  free(remote);
}

sy_status pjrt_adopt(sy_device *device, Shape shape, PJRT_Buffer *handle, sy_buffer **out_buffer) {
  const PJRT_Api *api = device->client->connection->api;
  Remote *remote = malloc(sizeof *remote);
  if (!remote) {
    destroy_handle(api, handle);
    return status_out_of_memory();
  }
  *remote = (Remote){api, handle};
  sy_status status = buffer_borrow(device, shape, NULL, release_remote, remote, out_buffer);
  if (status) release_remote(remote);
  return status;
}

// To a device

static sy_status check_destination(const sy_device *device) {
  TRY(connection_check_devices(device->client->connection));
  if (device->info.is_local) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "device %d belongs to process %d, not to this one",
                        device->info.id, device->info.process);
}

// The event tells when the plugin has done with `data`.
static sy_status start_upload(sy_device *device, Shape shape, const void *data, int semantics,
                              sy_buffer **out_buffer, PJRT_Event **out_done) {
  TRY(check_destination(device));
  *out_done = NULL;
  if (shape.dtype == DTYPE_TOKEN) return pjrt_adopt(device, shape, NULL, out_buffer);
  const Connection *c = device->client->connection;
  PJRT_Client_BufferFromHostBuffer_Args args = {sizeof args,
                                                .client = c->client,
                                                .data = data ? data : "",
                                                .type = dtype_to_pjrt((sy_dtype)shape.dtype),
                                                .dims = shape.dims.at,
                                                .num_dims = (size_t)shape.dims.count,
                                                .host_buffer_semantics = semantics,
                                                .device = c->devices[device->info.id].handle};
  int64_t start = trace_begin();
  sy_status status = CALL(c->api, Client_BufferFromHostBuffer, &args);
  TRY(makes_room(device->client, status) ? CALL(c->api, Client_BufferFromHostBuffer, &args)
                                         : status);
  trace_span(start, TRACE_TRANSFER, "start to device", device->info.id, shape_bytes(shape));
  status = pjrt_adopt(device, shape, args.buffer, out_buffer);
  if (status)
    sy_status_free(library_await(c->api, args.done_with_host_buffer));
  else
    *out_done = args.done_with_host_buffer;
  return status;
}

// A failed upload also fails whatever uses the array, so it is reported there.
static void repay(PJRT_Error *error, void *context) {
  Remote *remote = context;
  sy_status_free(library_status(remote->api, error));
  if (remote->loan.release) remote->loan.release(remote->loan.context);
  sem_post(&remote->repaid);
}

sy_status pjrt_borrow(sy_device *device, Shape shape, const void *data,
                      void (*release)(void *context), void *context, sy_buffer **out_buffer) {
  PJRT_Event *done;
  TRY(start_upload(device, shape, data, PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
                   out_buffer, &done));
  Remote *remote = remote_of(*out_buffer);
  if (!done) {
    if (release) release(context);
    return NULL;
  }
  remote->uploaded = done;
  remote->loan = (Loan){release, context};
  sem_init(&remote->repaid, 0, 0);
  sy_status status = CALL_WITH(remote->api, Event_OnReady, done, repay, remote);
  if (status) {
    sy_status_free(CALL_WITH(remote->api, Event_Await, done));
    repay(NULL, remote);
  }
  sy_status_free(status);
  return NULL;
}

static void release_source(void *buffer) { buffer_release(buffer); }

// The plugin's thread releases the source, which therefore must not be one of a plugin's own.
sy_status pjrt_upload(sy_buffer *buffer, Shape shape, sy_device *device, sy_buffer **out_buffer) {
  sy_buffer *source = buffer;
  if (buffer->device->backend == &pjrt_backend)
    TRY(device->host->backend->copy(buffer, device->host, &source));
  else
    references_add(&source->references);
  const void *data;
  sy_status status = buffer_view(source, &data);
  if (!status) status = pjrt_borrow(device, shape, data, release_source, source, out_buffer);
  if (status) buffer_release(source);
  return status;
}

// Plugins differ on which strides they take, so the host makes the array dense.
static sy_status create_staged(sy_device *device, Shape shape, const void *data,
                               const int64_t *strides, sy_buffer **out_buffer) {
  TRY(check_destination(device));
  sy_buffer *staged;
  TRY(device->host->backend->create(device->host, shape, data, strides, &staged));
  sy_status status = pjrt_upload(staged, shape, device, out_buffer);
  buffer_release(staged);
  return status;
}

sy_status pjrt_create(sy_device *device, Shape shape, const void *data, const int64_t *strides,
                      sy_buffer **out_buffer) {
  if (!data || strides) return create_staged(device, shape, data, strides, out_buffer);
  sy_buffer *buffer = NULL;
  PJRT_Event *done;
  TRY(start_upload(device, shape, data, PJRT_HostBufferSemantics_kImmutableOnlyDuringCall, &buffer,
                   &done));
  sy_status status = library_await(device->client->connection->api, done);
  if (status)
    buffer_release(buffer);
  else
    *out_buffer = buffer;
  return status;
}

static sy_status copy_within_plugin(const sy_buffer *buffer, const sy_device *device,
                                    PJRT_Buffer **out_copy) {
  const Connection *c = device->client->connection;
  PJRT_Device_DefaultMemory_Args memory = {sizeof memory, NULL, c->devices[device->info.id].handle};
  TRY(CALL(c->api, Device_DefaultMemory, &memory));
  PJRT_Buffer_CopyToMemory_Args args = {sizeof args, NULL, pjrt_handle(buffer), memory.memory};
  int64_t start = trace_begin();
  TRY(CALL(c->api, Buffer_CopyToMemory, &args));
  trace_span(start, TRACE_TRANSFER, "start between devices", device->info.id,
             shape_bytes(buffer->shape));
  *out_copy = args.dst_buffer;
  return NULL;
}

// A copy that the plugin refuses, as older ones do within one device, goes through the host.
sy_status pjrt_copy(sy_buffer *buffer, sy_device *device, sy_buffer **out_buffer) {
  TRY(check_destination(device));
  PJRT_Buffer *copy = NULL;
  if (buffer->device->backend == &pjrt_backend && buffer->device->client == device->client &&
      pjrt_handle(buffer))
    sy_status_free(copy_within_plugin(buffer, device, &copy));
  return copy ? pjrt_adopt(device, buffer->shape, copy, out_buffer)
              : pjrt_upload(buffer, buffer->shape, device, out_buffer);
}

// To the host

sy_status pjrt_download(const sy_device *device, PJRT_Buffer *handle, Shape shape, void *data) {
  if (!shape_bytes(shape)) return NULL;
  int64_t order[MOST_RANK];
  for (int i = 0; i < shape.dims.count; i++) order[i] = shape.dims.count - 1 - i;
  PJRT_Buffer_MemoryLayout row_major = {
      sizeof row_major, .tiled = {sizeof row_major.tiled, NULL, order, (size_t)shape.dims.count},
      .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
  PJRT_Buffer_ToHostBuffer_Args args = {sizeof args, NULL, handle,
                                        &row_major,  data, (size_t)shape_bytes(shape)};
  const PJRT_Api *api = device->client->connection->api;
  int64_t start = trace_begin();
  TRY(CALL(api, Buffer_ToHostBuffer, &args));
  TRY(library_await(api, args.event));
  trace_span(start, TRACE_TRANSFER, "to host", device->info.id, shape_bytes(shape));
  return NULL;
}

static sy_status download_anew(const sy_buffer *buffer, void **out_data) {
  void *data =
      aligned_alloc(CACHE_LINE, (size_t)round_up(shape_bytes(buffer->shape) + 1, CACHE_LINE));
  if (!data) return status_out_of_memory();
  sy_status status = pjrt_download(buffer->device, pjrt_handle(buffer), buffer->shape, data);
  if (status)
    free(data);
  else
    *out_data = data;
  return status;
}

sy_status pjrt_read(const sy_buffer *buffer, void *data, const int64_t *strides) {
  if (!strides) return pjrt_download(buffer->device, pjrt_handle(buffer), buffer->shape, data);
  void *dense = NULL;
  TRY(download_anew(buffer, &dense));
  copy_strided(buffer->shape, data, strides, dense, NULL);
  free(dense);
  return NULL;
}

sy_status pjrt_view(const sy_buffer *buffer, const void **out_data) {
  Remote *remote = remote_of(buffer);
  if (!remote->mirror) {
    void *data = NULL, *none = NULL;
    TRY(download_anew(buffer, &data));
    if (!atomic_compare_exchange_strong(&remote->mirror, &none, data)) free(data);
  }
  *out_data = remote->mirror;
  return NULL;
}
