// What a buffer costs: to take and give back under each policy, and to change its layout.
#include "base/clock.h"
#include "base/status.h"
#include "systolic_memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { SLOTS = 256, STEPS = 200000, ROUNDS = 10, SIDE = 4000 };

static long page_faults(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

// Replaces buffers of 16 to 64 KiB at random. The time includes filling them with zeros.
static sy_status churn(sy_device *device, const char *name, sy_fit fit) {
  TRY(sy_device_set_allocator(device, &(sy_allocator_options){20 << 20, fit}));
  sy_buffer *held[SLOTS] = {0};
  unsigned seed = 1;
  long faults = 0;
  int64_t start = 0;
  for (int step = -STEPS; step < STEPS; step++) {
    if (step == 0) {
      start = clock_nanoseconds();
      faults = page_faults();
    }
    sy_buffer **slot = &held[rand_r(&seed) % SLOTS];
    sy_buffer_release(*slot);
    int64_t size = (17 << 10) + rand_r(&seed) % (47 << 10);
    TRY(sy_buffer_create(device, (sy_shape){SY_U8, 1, &size}, NULL, slot));
  }
  printf("%-10s %6.2f us a buffer, %5ld page faults, fragmentation %.2f\n", name,
         (double)(clock_nanoseconds() - start) / STEPS / 1e3, page_faults() - faults,
         sy_device_memory_stats(device).fragmentation);
  for (int i = 0; i < SLOTS; i++) sy_buffer_release(held[i]);
  return sy_device_set_allocator(device, NULL);
}

static sy_status convert(sy_buffer *array, const char *name, sy_layout layout) {
  int64_t best = INT64_MAX;
  for (int round = 0; round < ROUNDS; round++) {
    int64_t start = clock_nanoseconds();
    sy_buffer *copy;
    TRY(sy_buffer_copy_as(array, sy_buffer_device(array), &(sy_buffer_options){layout}, &copy));
    best = min64(best, clock_nanoseconds() - start);
    sy_buffer_release(copy);
  }
  printf("f32[%d,%d] to %-14s %5.1f ms\n", SIDE, SIDE, name, (double)best / 1e6);
  return NULL;
}

static sy_status measure(sy_device *device) {
  static const char *const fits[] = {"best fit", "first fit", "worst fit", "buddy"};
  for (int fit = 0; fit < COUNT_OF(fits); fit++) TRY(churn(device, fits[fit], (sy_fit)fit));
  sy_buffer *array;
  TRY(sy_buffer_create(device, (sy_shape){SY_F32, 2, (int64_t[]){SIDE, SIDE}}, NULL, &array));
  TRY(convert(array, "row-major", (sy_layout){0}));
  TRY(convert(array, "column-major", sy_layout_column_major()));
  TRY(convert(array, "T(8,128)", (sy_layout){.tiles = {{8, 128}}}));
  return convert(array, "T(8,128)(2,1)", (sy_layout){.tiles = {{8, 128}, {2, 1}}});
}

int main(void) {
  sy_client *client;
  sy_status status = sy_client_create("host", &client);
  if (!status) status = measure(sy_client_device(client, 0));
  if (status) fprintf(stderr, "%s\n", sy_status_message(status));
  return status != NULL;
}
