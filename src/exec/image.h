// A plan's image: one run of bytes that holds no address, and is used where it lies. The disk cache
// maps one from a file, and an ahead-of-time object has one as read-only data.
//
// An image is a header, a table of parts, and the parts, each aligned to IMAGE_ALIGNMENT. The first
// parts are the plan's arrays, byte for byte. The rest are attachments, whose meaning is the
// writer's: machine code, kernel IR, a signature. So an image suits only the build that wrote it,
// and its parts are trusted as code is. Whoever stores one must see to both.
#pragma once

#include "exec/plan.h"

enum { IMAGE_ALIGNMENT = CACHE_LINE };

typedef LIST(Bytes) Pieces;

// The image, as pieces to write one after another. They refer to the arrays of the plan and to the
// attachments, which are not copied.
Pieces image_write(Arena *arena, const Plan *plan, Pieces attachments);
// The pieces as one block, aligned to IMAGE_ALIGNMENT.
Bytes pieces_join(Arena *arena, Pieces pieces);

// Points into the bytes that it was opened from.
typedef struct {
  Plan plan; // Without `host_calls`.
  int attachment_count;
  const char *start;
} Image;

// Allocates nothing, and checks only that every part lies within `bytes`, which must be aligned to
// IMAGE_ALIGNMENT.
MUST_USE sy_status image_open(Bytes bytes, Image *out_image);
Bytes image_attachment(const Image *image, int index);
// Sets `plan.host_calls`: the one array that holds addresses, and so must be built.
void image_bind_host_calls(Arena *arena, Image *image);
