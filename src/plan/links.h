// Which steps can be links of one chain (plan/chains.c).
//
// A chain is sound as long as every array that it writes is touched, by all its steps, only in the
// row being worked on. The exception is the result of a row sum (plan/row_sums.h), which nothing
// else in the chain may touch.
#pragma once

#include "plan/draft.h"

enum { LEAST_CHAINED_BYTES = 64 << 10 }; // Smaller arrays stay in the cache anyway.

// How the chain's steps touch one storage.
typedef struct {
  Storage *storage;
  int64_t row_bytes; // Or NOT_BY_ROW.
  bool written;
} Touch;

typedef LIST(Touch) Touches;

typedef struct {
  int first, last;
  int64_t rows;
  int64_t span; // The rows in an entry of its row sums, or 0.
  Touches touches;
} Chain;

bool action_is_dot(const Action *action);
// The rows that an action works in by nature, or 0.
int64_t action_rows(const Action *action);

// Adds the touches of the action at `position`, if it can be a link. `first` and `last` stay.
bool chain_try_link(PlanDraft *draft, Chain *chain, int position);
// Whether one of the two writes what the other touches.
bool chain_conflicts(const Chain *chain, const Action *action);
// The same, or whether both read the rows of a large array.
bool chain_shares_arrays(const Chain *chain, const Action *action);
// Whether the action touches one of the chain's widest arrays.
bool chain_gives_rows(const Chain *chain, const Action *action);
// In bytes.
int64_t chain_widest_row(const Chain *chain);
