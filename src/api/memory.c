#include "runtime/memory/memory.h"

sy_layout sy_layout_column_major(void) {
  static const int64_t ascending[] = {
      0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
      22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43,
      44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63};
  _Static_assert(COUNT_OF(ascending) == MOST_RANK, "every rank has its order");
  return (sy_layout){ascending};
}

sy_status sy_device_memory(sy_device *device, sy_memory_space space, sy_device **out_memory) {
  return memory_find(device, space, out_memory);
}

sy_memory_space sy_device_memory_space(const sy_device *device) { return device->space; }

sy_status sy_device_set_allocator(sy_device *device, const sy_allocator_options *options) {
  return memory_configure(device, options ? *options : (sy_allocator_options){0});
}

void sy_device_trim_memory(sy_device *device) { allocator_trim(&device->allocator); }
