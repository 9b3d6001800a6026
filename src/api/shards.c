// Cutting whole arrays into the shards of a program's devices, and joining them.
#include "api/execute.h"
#include "api/message.h"
#include "runtime/executable.h"
#include "runtime/memory/copy.h"
#include "runtime/native/native.h"

#include <string.h>

static const char JOINING[] = "joining of a result";

// The part of a whole array that one shard holds.
typedef struct {
  int64_t dims[MOST_RANK], whole_strides[MOST_RANK], shard_strides[MOST_RANK];
  int64_t offset; // In the whole, in bytes.
  bool is_first_term, is_first_copy;
} Window;

static void find_window(const sy_port *port, int partition, Window *w) {
  const sy_sharding *sharding = &port->sharding;
  int64_t place = 0;
  while (sharding->partitions[place] != partition) place++;
  w->is_first_copy = place % sharding->replicated == 0;
  place /= sharding->replicated;
  w->is_first_term = place % sharding->unreduced == 0;
  place /= sharding->unreduced;
  w->offset = 0;
  int64_t whole_stride = (int64_t)sy_dtype_bytes(port->shape.dtype), shard_stride = whole_stride;
  for (int axis = port->shape.rank - 1; axis >= 0; place /= sharding->tiles[axis--]) {
    int64_t size = port->shape.dims[axis], whole = port->whole_shape.dims[axis];
    int64_t start = place % sharding->tiles[axis] * size;
    w->dims[axis] = max64(0, min64(size, whole - start));
    w->offset += start * whole_stride;
    w->whole_strides[axis] = whole_stride;
    w->shard_strides[axis] = shard_stride;
    whole_stride *= whole;
    shard_stride *= size;
  }
}

static Shape window_shape(const sy_port *port, Window *w) {
  return (Shape){(Dtype)port->shape.dtype, {w->dims, port->shape.rank}};
}

static sy_status check_shape(const sy_buffer *buffer, sy_shape expected) {
  if (buffer && input_fits(buffer, shape_from_public(expected))) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "expected %s, found %s", shape_phrase(expected).text,
                        buffer ? shape_phrase(sy_buffer_shape(buffer)).text : "NULL");
}

static sy_status cut_shard(const sy_port *port, int partition, const sy_buffer *whole,
                           sy_device *native, sy_buffer **out_shard) {
  const void *data;
  TRY(buffer_view(whole, &data));
  Window w;
  find_window(port, partition, &w);
  Shape part = window_shape(port, &w);
  TRY(buffer_allocate(native, shape_from_public(port->shape), out_shard));
  if (!w.is_first_term || (size_t)shape_bytes(part) < sy_shape_bytes(port->shape))
    memset((*out_shard)->data, 0, sy_shape_bytes(port->shape));
  if (w.is_first_term && shape_bytes(part))
    copy_strided(part, (*out_shard)->data, w.shard_strides, (const char *)data + w.offset,
                 w.whole_strides);
  return NULL;
}

sy_status sy_shard_input(const sy_executable *executable, int parameter, int device,
                         sy_buffer *whole, sy_buffer **out_shard) {
  const sy_signature *signature = &executable->signature;
  TRY(check_index("parameter", parameter, signature->parameter_count));
  TRY(check_index("device", device, signature->device_count));
  const sy_port *port = &signature->parameters[parameter];
  TRY(status_prefix(check_shape(whole, port->whole_shape), "parameter %d", parameter));
  sy_device *home = port_device(port, signature->devices[device]);
  if (port->sharding.replicated == signature->partition_count) {
    if (whole->device != home) return sy_buffer_copy(whole, home, out_shard);
    *out_shard = sy_buffer_retain(whole);
    return NULL;
  }

  int partition = signature->positions[device] % signature->partition_count;
  if (home->backend == &native_backend) return cut_shard(port, partition, whole, home, out_shard);
  sy_buffer *staged;
  TRY(cut_shard(port, partition, whole, home->host, &staged));
  sy_status status = sy_buffer_copy(staged, home, out_shard);
  buffer_release(staged);
  return status;
}

// Gives a shard of this rank to the others that run the program.
static sy_status give_shard(const sy_executable *executable, Transfer transfer) {
  Ownership ownership = executable->ownership;
  int count = executable->signature.replica_count * executable->signature.partition_count;
  for (transfer.rank = 0; ownership.owners && transfer.rank < executable->client->ranks.count;
       transfer.rank++) {
    int position = 0;
    while (position < count && ownership.owners[position] != transfer.rank) position++;
    if (position < count && transfer.rank != ownership.rank)
      TRY(ranks_transfer(&transfer, 1, JOINING));
  }
  return NULL;
}

// Returns a reference to a result of the device at `position`, whichever rank has it.
static sy_status fetch_shard(const sy_executable *executable, int result, int position,
                             sy_buffer *const *results, sy_buffer **out_shard) {
  const sy_signature *signature = &executable->signature;
  sy_shape shape = signature->results[result].shape;
  Transfer transfer = {.key = (uint64_t)position, .size = sy_shape_bytes(shape)};
  for (int i = 0; i < signature->device_count; i++) {
    if (signature->positions[i] != position) continue;
    sy_buffer *shard = results[i * signature->result_count + result];
    TRY(status_prefix(check_shape(shard, shape), "result %d of device %d", result, i));
    transfer.is_send = true;
    if (executable->client->backend == &native_backend) {
      const void *data;
      TRY(buffer_view(shard, &data));
      transfer.data = (void *)data;
      TRY(give_shard(executable, transfer));
    }
    *out_shard = sy_buffer_retain(shard);
    return NULL;
  }
  if (executable->client->backend != &native_backend)
    return sy_status_make(SY_UNIMPLEMENTED, "part of result %d is on another host", result);
  sy_buffer *shard;
  TRY(buffer_allocate(signature->devices[0]->host, shape_from_public(shape), &shard));
  transfer.rank = executable->ownership.owners[position];
  transfer.data = shard->data;
  sy_status status = ranks_transfer(&transfer, 1, JOINING);
  if (status)
    buffer_release(shard);
  else
    *out_shard = shard;
  return status;
}

static sy_status join_shards(const sy_executable *executable, int result, int first,
                             sy_buffer *const *results, char *whole) {
  const sy_port *port = &executable->signature.results[result];
  for (int i = 0; i < executable->signature.partition_count; i++) {
    Window w;
    find_window(port, i, &w);
    if (!w.is_first_copy || !shape_bytes(window_shape(port, &w))) continue;
    sy_buffer *shard = NULL;
    TRY(fetch_shard(executable, result, first + i, results, &shard));
    const void *data;
    sy_status status = buffer_view(shard, &data);
    if (!status)
      copy_strided(window_shape(port, &w), whole + w.offset, w.whole_strides, data,
                   w.shard_strides);
    buffer_release(shard);
    TRY(status);
  }
  return NULL;
}

sy_status sy_join_result(const sy_executable *executable, int result, int replica,
                         sy_buffer *const *results, sy_buffer **out_whole) {
  const sy_signature *signature = &executable->signature;
  TRY(check_index("result", result, signature->result_count));
  TRY(check_index("replica", replica, signature->replica_count));
  const sy_port *port = &signature->results[result];
  if (port->sharding.unreduced > 1)
    return sy_status_make(SY_UNIMPLEMENTED, "result %d is the sum of its shards, not their join",
                          result);
  int first = replica * signature->partition_count;
  if (port->sharding.replicated == signature->partition_count)
    return fetch_shard(executable, result, first, results, out_whole);
  sy_buffer *whole;
  TRY(buffer_allocate(signature->devices[0]->host, shape_from_public(port->whole_shape), &whole));
  sy_status status = join_shards(executable, result, first, results, whole->data);
  if (status)
    buffer_release(whole);
  else
    *out_whole = whole;
  return status;
}
