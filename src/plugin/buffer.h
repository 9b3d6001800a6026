// The caller's handle on an array. It outlives the array, which deletion or donation takes away.
#pragma once

#include "plugin/client.h"
#include "plugin/promise.h"

#include <pthread.h>

struct PJRT_Buffer {
  PJRT_Memory *memory;
  sy_shape shape;
  const int64_t *minor_to_major; // NULL for row-major.
  pthread_mutex_t lock;          // Of the next three.
  Promise *promise;              // NULL once deleted.
  Promise *exported;             // Held while the caller has external references.
  int export_count;
  int64_t dims[]; // Then their order.
};

// Makes a buffer for an array that is yet to be given to its promise. NULL if memory ran out.
PJRT_Buffer *handle_create(PJRT_Memory *memory, sy_shape shape, const int64_t *minor_to_major,
                           PJRT_Event *ready);
void handle_destroy(PJRT_Buffer *buffer);

// Each returns a reference, or NULL if the buffer is deleted. The second deletes it.
Promise *handle_share(PJRT_Buffer *buffer);
Promise *handle_take(PJRT_Buffer *buffer);

MUST_USE sy_status handle_deleted_status(void);

// Replaces a row-major array by one in this order, unless that is NULL. Releases it on failure.
MUST_USE sy_status reorder_array(sy_buffer **array, const int64_t *minor_to_major);
