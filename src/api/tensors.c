#include "formats/tensor_file.h"
#include "runtime/memory/buffer.h"

#include <stdlib.h>
#include <string.h>

// An open file, held by every buffer that borrows from it.
typedef struct {
  References references;
  TensorFile file;
} SharedFile;

struct sy_tensors {
  SharedFile *shared;
  int count;
  sy_buffer *buffers[];
};

static void release_file(void *context) {
  SharedFile *shared = context;
  if (!references_drop(&shared->references)) return;
  tensor_file_close(&shared->file);
  free(shared);
}

// Copies only what the file holds misaligned, or what must be in locked pages.
static sy_status make_buffer(sy_device *device, SharedFile *shared, const Tensor *tensor,
                             sy_buffer **out_buffer) {
  if ((uintptr_t)tensor->data % (size_t)dtype_bytes(tensor->shape.dtype) ||
      device->space == SY_MEMORY_PINNED)
    return sy_buffer_create(device, shape_to_public(tensor->shape), tensor->data, out_buffer);
  references_add(&shared->references);
  sy_status status = device->backend->borrow(device, tensor->shape, tensor->data, release_file,
                                             shared, out_buffer);
  if (status) references_drop(&shared->references); // The caller holds another.
  return status;
}

static sy_status make_buffers(sy_device *device, sy_tensors *tensors) {
  EACH (tensor, tensors->shared->file.tensors) {
    sy_buffer *buffer;
    TRY(make_buffer(device, tensors->shared, tensor, &buffer));
    buffer->is_untyped = tensor->is_untyped;
    tensors->buffers[tensors->count++] = buffer;
  }
  return NULL;
}

sy_status sy_tensors_load(sy_device *device, const char *path, sy_tensors **out_tensors) {
  SharedFile *shared = malloc(sizeof *shared);
  if (!shared) return status_out_of_memory();
  sy_status status = tensor_file_open(path, &shared->file);
  if (status) {
    free(shared);
    return status;
  }
  atomic_init(&shared->references, 1);
  size_t count = (size_t)shared->file.tensors.count;
  sy_tensors *tensors = calloc(1, sizeof *tensors + count * sizeof(sy_buffer *));
  if (!tensors) {
    release_file(shared);
    return status_out_of_memory();
  }
  tensors->shared = shared;
  status = make_buffers(device, tensors);
  if (status)
    sy_tensors_release(tensors);
  else
    *out_tensors = tensors;
  return status;
}

void sy_tensors_release(sy_tensors *tensors) {
  if (!tensors) return;
  for (int i = 0; i < tensors->count; i++) buffer_release(tensors->buffers[i]);
  release_file(tensors->shared);
  free(tensors);
}

int sy_tensors_count(const sy_tensors *tensors) { return tensors->count; }

sy_buffer *sy_tensors_buffer(const sy_tensors *tensors, int index) {
  return index >= 0 && index < tensors->count ? tensors->buffers[index] : NULL;
}

const char *sy_tensors_name(const sy_tensors *tensors, int index) {
  if (!sy_tensors_buffer(tensors, index)) return NULL;
  const char *name = tensors->shared->file.tensors.at[index].name;
  return *name ? name : NULL;
}

sy_buffer *sy_tensors_find(const sy_tensors *tensors, const char *name) {
  for (int i = 0; i < tensors->count; i++)
    if (strcmp(tensors->shared->file.tensors.at[i].name, name) == 0) return tensors->buffers[i];
  return NULL;
}

bool sy_tensors_accepts(const sy_tensors *tensors, int index, sy_dtype dtype) {
  return sy_tensors_buffer(tensors, index) && sy_dtype_bytes(dtype) &&
         tensor_accepts(&tensors->shared->file.tensors.at[index], (Dtype)dtype);
}

sy_status sy_buffer_save(const sy_buffer *buffer, const char *path) {
  const void *data;
  TRY(buffer_view(buffer, &data));
  return tensor_write_npy(path, buffer->shape, data);
}
