// The HBM of a virtual TPU, or its VMEM or SMEM. It is only an account: the data is in host memory,
// without padding.
#pragma once

#include "base/fork.h"
#include "systolic_memory.h"
#include "tpu/model.h"

#include <pthread.h>

// Safe from any thread.
typedef struct {
  const Chip *chip;
  sy_memory_space space;
  pthread_mutex_t lock;
  ForkGuard guard;
  Ring buffers;
  sy_memory_stats stats;
} Hbm;

void hbm_init(Hbm *hbm, const Chip *chip, sy_memory_space space);
// Accepts NULL.
void hbm_finish(Hbm *hbm);
// 0 means all that the chip has.
MUST_USE sy_status hbm_set_limit(Hbm *hbm, size_t limit);
sy_memory_stats hbm_stats(Hbm *hbm);

// Charges for a buffer, at its padded size, until hbm_remove. Fails too for a type that the chip
// lacks.
MUST_USE sy_status hbm_add(Hbm *hbm, sy_buffer *buffer);
void hbm_remove(Hbm *hbm, sy_buffer *buffer);

// Charges for the temporaries of one run, until hbm_end_run.
MUST_USE sy_status hbm_begin_run(Hbm *hbm, const HbmUse *use);
void hbm_end_run(Hbm *hbm, const HbmUse *use);

// A copy that lists only the largest temporaries.
HbmUse hbm_use_keep(Arena *arena, const HbmUse *use);
