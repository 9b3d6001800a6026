#include "exec/image_format.h"

#include <string.h>

static Bytes part_of(const char *start, int index) {
  ImagePart part = ((const ImageHeader *)start)->parts[index];
  return (Bytes){start + part.offset, part.size};
}

static bool is_whole(Bytes bytes) {
  const ImageHeader *header = (const ImageHeader *)bytes.at;
  if (bytes.size < sizeof *header || memcmp(header->magic, IMAGE_MAGIC, sizeof IMAGE_MAGIC) != 0 ||
      header->header_bytes != sizeof *header || header->part_count < PART_FIRST_ATTACHMENT ||
      header->part_count > (bytes.size - sizeof *header) / sizeof(ImagePart))
    return false;
  for (const ImagePart *part = header->parts; part < header->parts + header->part_count; part++)
    if (part->offset % IMAGE_ALIGNMENT || part->offset > bytes.size ||
        part->size > bytes.size - part->offset)
      return false;
  const Plan *plan = &header->plan;
#define X(member, bytes) &&header->parts[PART_##member].size == (uint64_t)(bytes)
  return true PLAN_ARRAYS(X);
#undef X
}

sy_status image_open(Bytes bytes, Image *out_image) {
  if ((uintptr_t)bytes.at % IMAGE_ALIGNMENT)
    return sy_status_make(SY_INVALID_ARGUMENT, "a plan's image must be aligned to %d bytes",
                          IMAGE_ALIGNMENT);
  if (!is_whole(bytes))
    return sy_status_make(SY_DATA_LOSS, "a plan's image is damaged, or from another release");
  const ImageHeader *header = (const ImageHeader *)bytes.at;
  *out_image = (Image){header->plan, (int)header->part_count - PART_FIRST_ATTACHMENT, bytes.at};
#define X(member, size) out_image->plan.member = (const void *)part_of(bytes.at, PART_##member).at;
  PLAN_ARRAYS(X)
#undef X
  return NULL;
}

Bytes image_attachment(const Image *image, int index) {
  return part_of(image->start, PART_FIRST_ATTACHMENT + index);
}

static const void *take_field(const char **stream, int64_t size) {
  const char *field = *stream;
  *stream += round_up(size, FIELD_ALIGNMENT);
  return field;
}

static int64_t take_number(const char **stream) {
  return *(const int64_t *)take_field(stream, sizeof(int64_t));
}

static const char *take_string(const char **stream) {
  int64_t length = take_number(stream);
  return take_field(stream, length + 1);
}

void image_bind_host_calls(Arena *arena, Image *image) {
  const char *stream = part_of(image->start, PART_HOST_CALLS).at;
  HostCall *calls = NEW(arena, HostCall, image->plan.host_call_count);
  for (HostCall *call = calls; call < calls + image->plan.host_call_count; call++) {
    *call = *(const HostCall *)take_field(&stream, sizeof *call);
    call->target = take_string(&stream);
    call->place = take_string(&stream);
    call->config.at = take_string(&stream);
    int count = call->operand_count + call->result_count;
    HostArray *arrays = NEW(arena, HostArray, count);
    for (int k = 0; k < count; k++) {
      arrays[k].dtype = (int)take_number(&stream);
      Ints *dims = &arrays[k].dims;
      dims->count = (int)take_number(&stream);
      dims->at = (int64_t *)take_field(&stream, dims->count * (int64_t)sizeof *dims->at);
    }
    call->arrays = arrays;
  }
  image->plan.host_calls = calls;
}
