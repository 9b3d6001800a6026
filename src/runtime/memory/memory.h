// A device's memory spaces, and taking blocks of them. Each space but the device's own is a twin:
// an sy_device with the same description and an allocator of its own.
#pragma once

#include "runtime/client.h"

// For a device whose description is complete. The second follows even if the first fails.
MUST_USE sy_status memory_open(sy_device *device);
void memory_close(sy_device *device);

// As sy_device_memory and sy_device_set_allocator.
MUST_USE sy_status memory_find(sy_device *device, sy_memory_space space, sy_device **out_memory);
MUST_USE sy_status memory_configure(sy_device *device, sy_allocator_options options);
sy_memory_stats memory_stats(sy_device *device);

// Before these two fail they free cached executables, so the caller must hold no lock of a cache.
// The second only counts bytes that lie elsewhere.
MUST_USE sy_status device_allocate(sy_device *device, size_t size, Block *out_block);
MUST_USE sy_status device_charge(sy_device *device, size_t size, Block *out_block);
void device_free(sy_device *device, Block block);

// One block for the temporaries of several devices, each of which is charged an equal part.
MUST_USE sy_status devices_allocate(sy_device *const *devices, int count, size_t size,
                                    Block *out_block);
void devices_free(sy_device *const *devices, int count, Block block);
