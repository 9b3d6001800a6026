#include "plugin/promise.h"

#include "runtime/memory/copy.h"
#include "systolic_memory.h"

#include <stdlib.h>

// JAX asks for an array's address before it waits for the array, and looks for Ctrl-C only in that
// wait. So after this long, the interval at which it looks, we name an address and copy there
// later.
enum { PATIENCE_MILLISECONDS = 200 };

Promise *promise_create(PJRT_Event *ready) {
  Promise *promise = malloc(sizeof *promise);
  if (promise) *promise = (Promise){.references = 1, .ready = event_retain(ready)};
  return promise;
}

Promise *promise_retain(Promise *promise) {
  references_add(&promise->references);
  return promise;
}

void promise_release(Promise *promise) {
  if (!promise || !references_drop(&promise->references)) return;
  if (promise->array)
    sy_buffer_release(promise->array);
  else
    free(promise->address);
  event_release(promise->ready);
  free(promise);
}

// Proposes an address, and returns the first that was proposed.
static void *settle_address(Promise *promise, void *address) {
  void *earlier = NULL;
  return atomic_compare_exchange_strong(&promise->address, &earlier, address) ? address : earlier;
}

sy_status promise_fulfil(Promise *promise, sy_buffer *array) {
  void *data = (void *)sy_buffer_data(array), *address = settle_address(promise, data);
  if (address == data) {
    promise->array = array;
    return NULL;
  }
  copy_bytes(address, data, sy_buffer_stored_bytes(array));
  sy_buffer_options options = {sy_buffer_layout(array)};
  sy_status status = sy_buffer_borrow_as(sy_buffer_device(array), sy_buffer_shape(array), address,
                                         &options, free, address, &promise->array);
  sy_buffer_release(array);
  return status;
}

sy_status promise_address(Promise *promise, size_t size, void **out_address) {
  if (event_wait_briefly(promise->ready, PATIENCE_MILLISECONDS)) {
    TRY(event_wait(promise->ready));
    *out_address = promise->address;
    return NULL;
  }
  void *block = aligned_alloc(CACHE_LINE, (size_t)round_up((int64_t)size + 1, CACHE_LINE));
  if (!block) return status_out_of_memory();
  *out_address = settle_address(promise, block);
  if (*out_address != block) free(block);
  return NULL;
}

sy_buffer *promise_redeem(Promise *promise) {
  sy_buffer *array = sy_buffer_retain(promise->array);
  promise_release(promise);
  return array;
}
