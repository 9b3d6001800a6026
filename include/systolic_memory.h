// Where arrays lie and how: memory spaces, layouts, and each device's allocator. The conventions
// are those of systolic.h.
#ifndef SYSTOLIC_MEMORY_H
#define SYSTOLIC_MEMORY_H

#include "systolic.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Memory spaces ------------------------------------------------------------------------------

typedef enum sy_memory_space {
  SY_MEMORY_DEVICE, // Where programs put their results. A TPU's HBM.
  SY_MEMORY_HOST,
  SY_MEMORY_PINNED, // Host memory that is locked against paging.
  SY_MEMORY_VMEM,   // The vector memory of a virtual TPU,
  SY_MEMORY_SMEM,   // and its scalar memory.
} sy_memory_space;

// A device that stands for the same one, but keeps its buffers in `space`, with an allocator, a
// limit and statistics of its own. A program takes inputs from any space of its device. Fails with
// SY_NOT_FOUND if the device has no such memory.
SY_FALLIBLE sy_device_memory(sy_device *device, sy_memory_space space, sy_device **out_memory);
SY_API sy_memory_space sy_device_memory_space(const sy_device *device);

// ---- Allocators ---------------------------------------------------------------------------------

// Which free block serves a request of more than 16 KiB. Smaller ones come from size classes.
typedef enum sy_fit {
  SY_FIT_BEST,  // The smallest that is large enough.
  SY_FIT_FIRST, // The one at the lowest address.
  SY_FIT_WORST, // The largest.
  SY_FIT_BUDDY, // A power of two, made by halving and merged only with its other half.
} sy_fit;

typedef struct sy_allocator_options {
  size_t bytes_limit; // For sy_memory_stats.bytes_in_use. 0 means all that the memory has.
  sy_fit fit;
} sy_allocator_options;

// Buffers that exist stay where they are. Fails if they take more than the limit, or if a virtual
// TPU has less.
SY_FALLIBLE sy_device_set_allocator(sy_device *device, const sy_allocator_options *options);
// Returns to the system all that sy_memory_stats.bytes_cached counts.
SY_API void sy_device_trim_memory(sy_device *device);

// ---- Layouts ------------------------------------------------------------------------------------

enum { SY_MOST_TILES = 3, SY_MOST_TILE_RANK = 4 };

// The order of an array's elements in memory, with XLA's meaning. Zeroed, it is row-major.
// XLA's {0,1:T(8,128)(2,1)} is {(int64_t[]){0, 1}, {{8, 128}, {2, 1}}}.
typedef struct sy_layout {
  // Each dimension once, starting with the one along which elements are adjacent. NULL means the
  // last dimension first.
  const int64_t *minor_to_major;
  // A tile's sizes end at the first zero, and apply to the most minor dimensions, from major to
  // minor. The array is padded to whole tiles, and stored tile by tile. Each further tile cuts up
  // the one before, and must divide it.
  int tiles[SY_MOST_TILES][SY_MOST_TILE_RANK];
} sy_layout;

// For any rank.
SY_API sy_layout sy_layout_column_major(void);

typedef struct sy_buffer_options {
  sy_layout layout;
  bool read_only; // An execution that is asked to take it as a donation fails.
} sy_buffer_options;

// As sy_buffer_create: `data` is row-major, and is put into the layout. Padding is zero.
SY_FALLIBLE sy_buffer_create_as(sy_device *device, sy_shape shape, const void *data,
                                const sy_buffer_options *options, sy_buffer **out_buffer);
// As sy_buffer_borrow: `data` is in the layout already.
SY_FALLIBLE sy_buffer_borrow_as(sy_device *device, sy_shape shape, const void *data,
                                const sy_buffer_options *options, void (*release)(void *context),
                                void *context, sy_buffer **out_buffer);
// As sy_buffer_copy, which keeps the layout and makes a buffer that may be donated.
SY_FALLIBLE sy_buffer_copy_as(sy_buffer *buffer, sy_device *device,
                              const sy_buffer_options *options, sy_buffer **out_buffer);

// How sy_buffer_data is arranged. Everything else that reads a buffer sees the array, whatever its
// layout. Zeroed for a buffer that is row-major.
SY_API sy_layout sy_buffer_layout(const sy_buffer *buffer);
// The size of sy_buffer_data, with padding.
SY_API size_t sy_buffer_stored_bytes(const sy_buffer *buffer);
SY_API bool sy_buffer_is_read_only(const sy_buffer *buffer);

#ifdef __cplusplus
}
#endif
#endif
