// The process's one pool of worker threads.
//
// Workers start at first need, compute in the mode of float_mode_enter, spin briefly between jobs
// and then sleep. Any thread may submit; the caller works too, and never waits for a stranger's
// job. Callers that compute at the same time share the cores equally. A job that is submitted from
// inside another is done by its caller alone.
#pragma once

#include "base/macros.h"

// Does items [begin, end). `worker` is below pool_size(), and no two threads of one job have the
// same number at once, so it can pick scratch memory.
typedef void PoolTask(void *context, int64_t begin, int64_t end, int worker);

// How many threads can work on one job, the caller included.
int pool_size(void);
// Caps pool_size() on the calling thread, or lifts the cap with 0. Returns the earlier cap.
int pool_limit_threads(int threads);

// Calls `task` on ranges that together cover [0, count) once, and returns when all are done. Each
// range starts at a multiple of `grain`. Worker w starts on the w-th share of the items, so that
// successive jobs find their data in the same core's cache, and then helps the others.
//
// Under a current_interrupt (base/interrupt.h), ranges are short and each follows a checkpoint. So
// after a cancellation, this job and all later ones leave their items undone.
void pool_run(int64_t count, int64_t grain, PoolTask *task, void *context);

// A Supervisor says here how many of its runs compute; the pool counts other callers itself.
void pool_add_callers(int change);
