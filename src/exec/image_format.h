// The layout that the writer and the reader of images share.
#pragma once

#include "exec/image.h"

// X(member, bytes): the arrays of a `Plan *plan` that hold no addresses. Its other members, but for
// the host calls, are numbers, and travel in the header.
#define PLAN_ARRAYS(X)                                                                             \
  X(steps, plan->step_count * sizeof(Step))                                                        \
  X(arrays, plan->array_count * sizeof(Location))                                                  \
  X(jobs, plan->job_bytes)                                                                         \
  X(result_aliases, plan->result_count * sizeof(int))                                              \
  X(constants, plan->constant_bytes)

enum {
#define X(member, bytes) PART_##member,
  PLAN_ARRAYS(X)
#undef X
      PART_HOST_CALLS,
  PART_FIRST_ATTACHMENT
};

typedef struct {
  uint64_t offset, size;
} ImagePart;

#define IMAGE_MAGIC "SY_PLAN"

typedef struct {
  char magic[sizeof IMAGE_MAGIC];
  uint32_t header_bytes, part_count;
  Plan plan; // With null pointers.
  ImagePart parts[];
} ImageHeader;

// PART_HOST_CALLS is a stream of fields, each padded to this. A call is its HostCall with null
// pointers; its target, place and config, each a size, the bytes and a terminator; and for each
// array its dtype, rank and dimensions.
enum { FIELD_ALIGNMENT = sizeof(int64_t) };
