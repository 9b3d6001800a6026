// Exchanges among devices of several ranks.
//
// Each rank fetches what its own devices read of the remote members' operands, and then runs the
// exchange in memory. The members of a large sum add up a share each, and swap those. So the
// results have the same bits however the devices are shared out.
#pragma once

#include "pod/exchange.h"

typedef struct {
  int rank;          // Of this process.
  const int *owners; // The rank of each device.
} Ownership;

// As exchange_run, for whole groups, but `arrays` is filled in here for the remote ones. `key`
// tells the exchange from the program's others.
MUST_USE sy_status exchange_across(const Exchange *exchange, int64_t key, Ownership ownership,
                                   const int *devices, int count, void *const **arrays);
