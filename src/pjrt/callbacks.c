#include "pjrt/callbacks.h"

#include <stdlib.h>

// Room for the operands and results of a call.
static void **make_arrays(Arena *arena, const sy_call *call) {
  int count = call->operand_count + call->result_count;
  void **data = NEW(arena, void *, count);
  for (int i = 0; i < count; i++) data[i] = arena_alloc(arena, 1, sy_shape_bytes(call->shapes[i]));
  return data;
}

static sy_status run_handler(const sy_executable *executable, const Crossing *crossing, int device,
                             void *const *data, void *context) {
  const BoundCall *bound = &executable->calls.at[crossing->call];
  sy_call call = bound->call;
  call.device = device;
  for (int i = 0; i < crossing->aliases.count; i += 2) {
    int64_t result = call.operand_count + crossing->aliases.at[i];
    memcpy(data[result], data[crossing->aliases.at[i + 1]], sy_shape_bytes(call.shapes[result]));
  }
  return bound->handler.run(bound->handler.state, context, &call, data);
}

// After the program

typedef struct {
  Arena arena;
  const sy_executable *executable;
  int device;
  PJRT_Buffer *const *outputs;
  void *context;
} Aftermath;

static void run_each(void *context) {
  Aftermath *a = context;
  const sy_device *device = a->executable->signature.devices[a->device];
  EACH (crossing, a->executable->loaded->boundary.crossings) {
    ArenaMark mark = arena_mark(&a->arena);
    const sy_call *call = &a->executable->calls.at[crossing->call].call;
    void **data = make_arrays(&a->arena, call);
    for (int i = 0, slot = crossing->first; i < call->operand_count; i++)
      if (sy_shape_bytes(call->shapes[i]))
        arena_require(&a->arena, pjrt_download(device, a->outputs[slot++],
                                               shape_from_public(call->shapes[i]), data[i]));
    arena_require(&a->arena, run_handler(a->executable, crossing, a->device, data, a->context));
    arena_rewind(&a->arena, mark);
  }
}

sy_status run_deferred_calls(const sy_executable *executable, int device,
                             PJRT_Buffer *const *outputs, void *context) {
  Aftermath aftermath = {.executable = executable, device, outputs, context};
  sy_status status = arena_guard(&aftermath.arena, run_each, &aftermath);
  arena_release(&aftermath.arena);
  return status;
}

// During the program. The handler runs when its last operand has arrived. The plugin may ask for a
// result before that, and is then answered later.

typedef struct Visit Visit;

// One array of a visit, with a channel of its own.
typedef struct {
  Visit *visit;
  char *data;
  size_t size, received;
  bool is_ready;                   // Of a result that nobody has asked for yet.
  PJRT_CopyToDeviceStream *asking; // For one that is not ready.
} Channel;

// One crossing on one device.
struct Visit {
  Callbacks *callbacks;
  const Crossing *crossing;
  int device;
  void **data;
  int operand_count, arrived;
  LIST(Channel *) results;
};

struct Callbacks {
  Arena arena;
  const sy_executable *executable;
  const PJRT_Api *api;
  void *context;
  PJRT_ExecuteOptions *options;
  pthread_mutex_t lock; // Guards what changes. Handlers run under it, and so one at a time.
  sy_status failure;
};

static void note_failure(Callbacks *callbacks, sy_status status) {
  if (callbacks->failure)
    sy_status_free(status);
  else
    callbacks->failure = status;
}

static void free_chunk(void *data, void *context) {
  (void)context;
  free(data);
}

// The plugin keeps a chunk for as long as it likes, so it gets a copy.
static sy_status add_chunk(const PJRT_Api *api, const Channel *channel) {
  void *copy = aligned_alloc(CACHE_LINE, (size_t)round_up((int64_t)channel->size, CACHE_LINE));
  if (!copy) return status_out_of_memory();
  PJRT_Chunk chunk = {memcpy(copy, channel->data, channel->size), channel->size, free_chunk};
  PJRT_CopyToDeviceStream_AddChunk_Args args = {sizeof args, NULL, channel->asking, &chunk};
  TRY(CALL(api, CopyToDeviceStream_AddChunk, &args));
  if (args.transfer_complete) TRY(CALL_WITH(api, Event_Destroy, args.transfer_complete));
  return NULL;
}

static void answer_if_due(Channel *channel) {
  if (!channel->is_ready || !channel->asking) return;
  Callbacks *callbacks = channel->visit->callbacks;
  note_failure(callbacks, add_chunk(callbacks->api, channel));
  note_failure(callbacks, CALL_WITH(callbacks->api, CopyToDeviceStream_Destroy, channel->asking));
  channel->is_ready = false;
  channel->asking = NULL;
}

static void on_recv(PJRT_CopyToDeviceStream *stream, void *context) {
  Channel *channel = context;
  pthread_mutex_t *lock = &channel->visit->callbacks->lock;
  pthread_mutex_lock(lock);
  channel->asking = stream;
  answer_if_due(channel);
  pthread_mutex_unlock(lock);
}

// After a failure the results are still sent, lest a plugin that ignores the error wait for ever.
static void operand_arrived(Visit *visit) {
  if (++visit->arrived < visit->operand_count) return;
  visit->arrived = 0;
  Callbacks *callbacks = visit->callbacks;
  if (!callbacks->failure)
    callbacks->failure = run_handler(callbacks->executable, visit->crossing, visit->device,
                                     visit->data, callbacks->context);
  EACH (result, visit->results) {
    (*result)->is_ready = true;
    answer_if_due(*result);
  }
}

static PJRT_Error *on_send(PJRT_Chunk *chunk, PJRT_CallbackError *make_error, size_t total,
                           bool is_last, void *context) {
  Channel *channel = context;
  Callbacks *callbacks = channel->visit->callbacks;
  pthread_mutex_lock(&callbacks->lock);
  if (total == channel->size && chunk->size <= channel->size - channel->received)
    memcpy(channel->data + channel->received, chunk->data, chunk->size);
  else
    note_failure(callbacks,
                 sy_status_make(SY_UNIMPLEMENTED, "the plugin sent %zu bytes for an array of %zu",
                                total, channel->size));
  channel->received =
      is_last ? 0
              : (size_t)min64((int64_t)(channel->received + chunk->size), (int64_t)channel->size);
  if (is_last) operand_arrived(channel->visit);
  sy_status failure = callbacks->failure;
  pthread_mutex_unlock(&callbacks->lock);
  if (chunk->deleter) chunk->deleter(chunk->data, chunk->deleter_arg);
  if (!failure) return NULL;
  const char *message = sy_status_message(failure);
  return (*make_error)((int)sy_status_code(failure), message, strlen(message));
}

typedef struct {
  LIST(PJRT_SendCallbackInfo) sends;
  LIST(PJRT_RecvCallbackInfo) recvs;
} Listing;

static Channel *make_channel(Visit *visit, void *data, size_t size) {
  return arena_copy(&visit->callbacks->arena, &(Channel){visit, data, size}, sizeof(Channel));
}

static void list_visit(Callbacks *callbacks, const Crossing *crossing, int device,
                       Listing *listing) {
  Arena *arena = &callbacks->arena;
  const sy_call *call = &callbacks->executable->calls.at[crossing->call].call;
  Visit *visit = NEW(arena, Visit, 1);
  *visit = (Visit){callbacks, crossing, device, make_arrays(arena, call)};
  int id = crossing->first, sent_before = listing->sends.count;
  if (call_needs_signal(call))
    PUSH(arena, &listing->sends,
         (PJRT_SendCallbackInfo){id++, make_channel(visit, NEW(arena, float, 1), sizeof(float)),
                                 on_send});
  for (int i = 0; i < call->operand_count + call->result_count; i++) {
    size_t size = sy_shape_bytes(call->shapes[i]);
    if (!size) continue;
    Channel *channel = make_channel(visit, visit->data[i], size);
    if (i < call->operand_count) {
      PUSH(arena, &listing->sends, (PJRT_SendCallbackInfo){id++, channel, on_send});
    } else {
      PUSH(arena, &listing->recvs, (PJRT_RecvCallbackInfo){id++, channel, on_recv});
      PUSH(arena, &visit->results, channel);
    }
  }
  visit->operand_count = listing->sends.count - sent_before;
}

static void list_callbacks(void *context) {
  Callbacks *callbacks = context;
  const Loaded *loaded = callbacks->executable->loaded;
  PJRT_ExecuteOptions *options = callbacks->options;
  int count = callbacks->executable->signature.device_count;
  options->send_callbacks = NEW(&callbacks->arena, PJRT_SendCallbackInfo *, count);
  options->recv_callbacks = NEW(&callbacks->arena, PJRT_RecvCallbackInfo *, count);
  options->use_major_to_minor_data_layout_for_callbacks = true;
  for (int i = 0; i < count; i++) {
    Listing listing = {0};
    EACH (crossing, loaded->boundary.crossings)
      list_visit(callbacks, crossing, loaded->order[i], &listing);
    options->send_callbacks[i] = listing.sends.at;
    options->recv_callbacks[i] = listing.recvs.at;
    options->num_send_ops = (size_t)listing.sends.count;
    options->num_recv_ops = (size_t)listing.recvs.count;
  }
}

sy_status callbacks_open(const sy_executable *executable, void *context,
                         PJRT_ExecuteOptions *options, Callbacks **out_callbacks) {
  Callbacks *callbacks = malloc(sizeof *callbacks);
  if (!callbacks) return status_out_of_memory();
  *callbacks = (Callbacks){.executable = executable,
                           executable->client->connection->api,
                           context,
                           options,
                           PTHREAD_MUTEX_INITIALIZER};
  callbacks->failure = arena_guard(&callbacks->arena, list_callbacks, callbacks);
  if (callbacks->failure) return callbacks_close(callbacks);
  *out_callbacks = callbacks;
  return NULL;
}

sy_status callbacks_close(Callbacks *callbacks) {
  pthread_mutex_lock(&callbacks->lock); // The last callback may still be on its way out.
  sy_status failure = callbacks->failure;
  pthread_mutex_unlock(&callbacks->lock);
  arena_release(&callbacks->arena);
  free(callbacks);
  return failure;
}
