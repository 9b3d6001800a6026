// The other processes of a job that mpirun started, and moving bytes to and from them.
//
// A process has one connection, which lasts until it exits. After one failure it fails for good.
#pragma once

#include "base/status.h"

typedef struct {
  int rank, count;
} Ranks;

// From mpirun's environment. Without one, the process is rank 0 of 1.
Ranks ranks_of_job(void);

// Waits for the others to do the same, the first time.
MUST_USE sy_status ranks_connect(void);

typedef struct {
  bool is_send;
  int rank;
  uint64_t key; // The same on both sides. Transfers with one key stay in order.
  void *data;
  size_t size;
} Transfer;

// Returns when all are done. If none advances for $SYSTOLIC_TIMEOUT seconds, fails with the rank
// that it waits for, and `what` for.
MUST_USE sy_status ranks_transfer(const Transfer *transfers, int count, const char *what);

// A transfer that has begun. Its data must last until it is done, or until ranks_abandon.
typedef struct {
  void *request;
  int rank;
} Pending;

// Begins a transfer of at most 1 GiB.
MUST_USE sy_status ranks_post(Transfer transfer, const char *what, Pending *out_pending);
// Returns when one of them is done, or fails as ranks_transfer does.
MUST_USE sy_status ranks_await_any(const Pending *pending, int count, const char *what,
                                   int *out_index);
// Gives up the connection, for a process that leaves transfers unfinished.
void ranks_abandon(void);
