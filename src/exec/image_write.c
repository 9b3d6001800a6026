#include "exec/image_format.h"

#include <string.h>

static const char zeros[IMAGE_ALIGNMENT];

static void put_field(Text *stream, const void *bytes, size_t size) {
  text_append(stream, bytes, size);
  text_append(stream, zeros, -size % FIELD_ALIGNMENT);
}

static void put_number(Text *stream, int64_t number) { put_field(stream, &number, sizeof number); }

static void put_string(Text *stream, const char *characters, size_t length) {
  put_number(stream, (int64_t)length);
  put_field(stream, arena_string(stream->arena, characters, length), length + 1);
}

static Bytes flatten_host_calls(Arena *arena, const Plan *plan) {
  Text stream = {arena};
  for (int i = 0; i < plan->host_call_count; i++) {
    const HostCall *call = &plan->host_calls[i];
    HostCall numbers = *call;
    numbers.target = numbers.place = numbers.config.at = NULL;
    numbers.arrays = NULL;
    put_field(&stream, &numbers, sizeof numbers);
    put_string(&stream, call->target, strlen(call->target));
    put_string(&stream, call->place, strlen(call->place));
    put_string(&stream, call->config.at, call->config.size);
    for (int k = 0; k < call->operand_count + call->result_count; k++) {
      Ints dims = call->arrays[k].dims;
      put_number(&stream, call->arrays[k].dtype);
      put_number(&stream, dims.count);
      put_field(&stream, dims.at, (size_t)dims.count * sizeof *dims.at);
    }
  }
  return (Bytes){stream.at, stream.size};
}

Pieces image_write(Arena *arena, const Plan *plan, Pieces attachments) {
  Pieces parts = {0};
#define X(member, bytes) PUSH(arena, &parts, (Bytes){(const char *)plan->member, (size_t)(bytes)});
  PLAN_ARRAYS(X)
#undef X
  PUSH(arena, &parts, flatten_host_calls(arena, plan));
  EACH (attachment, attachments) PUSH(arena, &parts, *attachment);

  size_t size = sizeof(ImageHeader) + (size_t)parts.count * sizeof(ImagePart);
  ImageHeader *header = arena_alloc(arena, 1, size);
  *header = (ImageHeader){IMAGE_MAGIC, sizeof *header, (uint32_t)parts.count, *plan};
#define X(member, bytes) header->plan.member = NULL;
  PLAN_ARRAYS(X)
#undef X
  header->plan.host_calls = NULL;

  Pieces pieces = {0};
  PUSH(arena, &pieces, (Bytes){(const char *)header, size});
  for (int i = 0; i < parts.count; i++) {
    size_t padding = -size % IMAGE_ALIGNMENT;
    if (padding) PUSH(arena, &pieces, (Bytes){zeros, padding});
    if (parts.at[i].size) PUSH(arena, &pieces, parts.at[i]);
    header->parts[i] = (ImagePart){size + padding, parts.at[i].size};
    size += padding + parts.at[i].size;
  }
  return pieces;
}

Bytes pieces_join(Arena *arena, Pieces pieces) {
  size_t size = 0;
  EACH (piece, pieces) size += piece->size;
  char *block = NEW(arena, char, size + IMAGE_ALIGNMENT);
  block += -(uintptr_t)block % IMAGE_ALIGNMENT;
  char *next = block;
  EACH (piece, pieces)
    if (piece->size) next = mempcpy(next, piece->at, piece->size);
  return (Bytes){block, size};
}
