#include "runtime/memory/hbm.h"

#include "runtime/memory/buffer.h"
#include "tpu/tiles.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_TEMPORARIES = 16 }; // No fewer than a report lists.

enum { SMEM_WORD_BYTES = 4 };

static size_t capacity(const Hbm *hbm) {
  if (hbm->space == SY_MEMORY_DEVICE) return (size_t)hbm->chip->usable_hbm_bytes;
  return (size_t)(hbm->space == SY_MEMORY_VMEM ? hbm->chip->vmem_bytes : hbm->chip->smem_bytes);
}

static const char *space_name(const Hbm *hbm) {
  if (hbm->space == SY_MEMORY_DEVICE) return "HBM";
  return hbm->space == SY_MEMORY_VMEM ? "VMEM" : "SMEM";
}

void hbm_init(Hbm *hbm, const Chip *chip, sy_memory_space space) {
  *hbm = (Hbm){chip, space, PTHREAD_MUTEX_INITIALIZER, .stats.is_modelled = true};
  hbm->stats.bytes_limit = capacity(hbm);
  ring_init(&hbm->buffers);
  fork_guard_add(&hbm->guard, &hbm->lock);
}

void hbm_finish(Hbm *hbm) {
  if (hbm) fork_guard_remove(&hbm->guard);
}

sy_status hbm_set_limit(Hbm *hbm, size_t limit) {
  if (limit > capacity(hbm))
    return sy_status_make(SY_INVALID_ARGUMENT, "cannot set a limit of %zu bytes: %s has %zu of %s",
                          limit, hbm->chip->kind, capacity(hbm), space_name(hbm));
  if (!limit) limit = capacity(hbm);
  pthread_mutex_lock(&hbm->lock);
  size_t in_use = hbm->stats.bytes_in_use;
  if (in_use <= limit) hbm->stats.bytes_limit = limit;
  pthread_mutex_unlock(&hbm->lock);
  return in_use <= limit ? NULL : limit_too_low(limit, in_use);
}

sy_memory_stats hbm_stats(Hbm *hbm) {
  pthread_mutex_lock(&hbm->lock);
  sy_memory_stats stats = hbm->stats;
  pthread_mutex_unlock(&hbm->lock);
  return stats;
}

static sy_status report(const Hbm *hbm, int64_t bytes, HbmBuffers wanted) {
  int count = wanted.count;
  for (const Ring *it = hbm->buffers.next; it != &hbm->buffers; it = it->next) count++;
  HbmBuffers all = {calloc((size_t)count + 1, sizeof *all.at)};
  if (!all.at) return status_out_of_memory();
  EACH (buffer, wanted) all.at[all.count++] = *buffer;
  for (const Ring *it = hbm->buffers.next; it != &hbm->buffers; it = it->next) {
    const sy_buffer *live = (const sy_buffer *)((const char *)it - offsetof(sy_buffer, in_hbm));
    all.at[all.count++] =
        (HbmBuffer){ROLE_ARGUMENT, "live array", live->shape, .bytes = live->hbm_bytes};
  }
  sy_status status = hbm_exhausted(hbm->chip, (int64_t)hbm->stats.bytes_in_use + bytes, all);
  free(all.at);
  return status;
}

// The caller holds the lock.
static sy_status charge(Hbm *hbm, int64_t bytes, HbmBuffers wanted) {
  sy_memory_stats *stats = &hbm->stats;
  if ((size_t)bytes <= stats->bytes_limit - stats->bytes_in_use) {
    stats_count_allocation(stats, (size_t)bytes);
    return NULL;
  }
  stats->failure_count++;
  if (hbm->space == SY_MEMORY_DEVICE && stats->bytes_limit == capacity(hbm))
    return report(hbm, bytes, wanted);
  return sy_status_make(SY_RESOURCE_EXHAUSTED,
                        "out of %s allocating %lld bytes, padding included, on a virtual %s: its "
                        "limit is %zu, and %zu are in use",
                        space_name(hbm), (long long)bytes, hbm->chip->kind, stats->bytes_limit,
                        stats->bytes_in_use);
}

// A layout with tiles is taken as it is. One without gets the chip's tiles, except in SMEM.
static int64_t modelled_bytes(const Hbm *hbm, const sy_buffer *buffer) {
  const sy_layout *layout = buffer->layout;
  if (hbm->space == SY_MEMORY_SMEM) return round_up((int64_t)buffer->stored_bytes, SMEM_WORD_BYTES);
  if (!layout) return padded_bytes(hbm->chip, buffer->shape);
  if (layout->tiles[0][0]) return (int64_t)buffer->stored_bytes;
  const int64_t *order = layout->minor_to_major;
  return tiled_bytes(buffer->shape,
                     tiling_along(hbm->chip, buffer->shape, (int)order[0], (int)order[1]));
}

sy_status hbm_add(Hbm *hbm, sy_buffer *buffer) {
  if (!tpu_has_dtype(buffer->shape.dtype))
    return sy_status_make(SY_UNIMPLEMENTED, "%s does not support the type %s", hbm->chip->kind,
                          dtype_name(buffer->shape.dtype));
  buffer->hbm_bytes = modelled_bytes(hbm, buffer);
  HbmBuffer wanted = {ROLE_OUTPUT, "new array", buffer->shape, .bytes = buffer->hbm_bytes};
  pthread_mutex_lock(&hbm->lock);
  sy_status status = charge(hbm, buffer->hbm_bytes, (HbmBuffers){&wanted, 1});
  if (!status) ring_push(&hbm->buffers, &buffer->in_hbm);
  pthread_mutex_unlock(&hbm->lock);
  return status;
}

void hbm_remove(Hbm *hbm, sy_buffer *buffer) {
  pthread_mutex_lock(&hbm->lock);
  ring_remove(&buffer->in_hbm);
  hbm->stats.bytes_in_use -= (size_t)buffer->hbm_bytes;
  pthread_mutex_unlock(&hbm->lock);
}

sy_status hbm_begin_run(Hbm *hbm, const HbmUse *use) {
  pthread_mutex_lock(&hbm->lock);
  sy_status status = charge(hbm, use->temporaries, use->buffers);
  pthread_mutex_unlock(&hbm->lock);
  return status;
}

void hbm_end_run(Hbm *hbm, const HbmUse *use) {
  pthread_mutex_lock(&hbm->lock);
  hbm->stats.bytes_in_use -= (size_t)use->temporaries;
  pthread_mutex_unlock(&hbm->lock);
}

HbmUse hbm_use_keep(Arena *arena, const HbmUse *use) {
  HbmUse kept = *use;
  kept.buffers = (HbmBuffers){0};
  EACH (buffer, use->buffers) {
    if (buffer->role != ROLE_TEMPORARY || kept.buffers.count == KEPT_TEMPORARIES) continue;
    HbmBuffer copy = *buffer;
    copy.name = arena_text(arena, copy.name);
    copy.source.file = arena_text(arena, copy.source.file);
    copy.shape.dims = ints_copy(arena, copy.shape.dims);
    PUSH(arena, &kept.buffers, copy);
  }
  return kept;
}
