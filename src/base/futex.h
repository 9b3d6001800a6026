// Waiting for a word of memory to change: first by spinning, then asleep in the kernel.
#pragma once

#include "base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

// A wake-up reaches the sleepers that share one of its 32 bands.
#define EVERY_BAND FUTEX_BITSET_MATCH_ANY

static inline struct timespec clock_timespec(int64_t nanoseconds) {
  return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

// Sleeps if `*word` is `value`, but not past `deadline` (by clock_nanoseconds; 0 is never). It may
// return for no reason.
static inline void futex_wait(atomic_uint *word, unsigned value, unsigned bands, int64_t deadline) {
  struct timespec until = clock_timespec(deadline);
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline ? &until : NULL, NULL, bands);
}

static inline void futex_wake(atomic_uint *word, unsigned bands) {
  syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, bands);
}

typedef struct {
  int64_t nanoseconds; // How long it may last.
  // Whether it offers its core to other threads now and then. That suits a thread with nothing to
  // do, but can cost one that is in a hurry a whole time slice.
  bool yields;
  int64_t deadline;
  unsigned rounds;
} Spin;

// Passes a moment, and returns whether there is time for another.
static inline bool spin_again(Spin *spin) {
  enum { ROUNDS_BETWEEN_LOOKS = 128 };
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
  if (++spin->rounds % ROUNDS_BETWEEN_LOOKS) return true;
  if (!spin->deadline) spin->deadline = clock_nanoseconds() + spin->nanoseconds;
  if (spin->yields) sched_yield();
  return clock_nanoseconds() < spin->deadline;
}
