// Collectives in memory: what the devices of a program do when they meet.
//
// An exchange moves pieces of equal size among the members of each group. It holds no pointers, so
// it can be kept in a plan. Devices are numbered replica * partitions + partition. Sums add the
// members in the order of their group, so they give the same bits on any number of threads or
// hosts.
#pragma once

#include "base/status.h"

typedef enum {
  EXCHANGE_GATHER,      // Every member gets the operands of all.
  EXCHANGE_ALL_TO_ALL,  // Member k gets piece k of every operand.
  EXCHANGE_SUM,         // Of f32. Every member gets the sum of the operands.
  EXCHANGE_SUM_SCATTER, // Of f32. Member k gets the sum of every piece k.
  EXCHANGE_PICK,        // A device gets the operand of its peer, or zeros.
  // An all-to-all of runs of rows. The operands are the rows, the array that they are written over,
  // and `slices` s64 each of: where a run starts, its length, and where it goes.
  EXCHANGE_RAGGED,
  // These two do not meet: a message waits for its receiver (pod/mailbox.h).
  EXCHANGE_SEND,
  EXCHANGE_RECEIVE,
} ExchangeKind;

enum { NO_PEER = -1, ANY_PEER = -2, MOST_EXCHANGE_OPERANDS = 5 };

// One for each device.
typedef struct {
  int32_t first, size; // Its group is the `member` of `size` seats, from `first` on.
  int32_t rank;        // Its position there.
  int32_t peer;
  int32_t member;
} Seat;

// Its seats follow, and then its name for messages: "all-gather at file:line:column".
typedef struct {
  ExchangeKind kind;
  int32_t device_count;
  int32_t width; // The size of the largest group. A smaller one is filled up with zeros.
  int32_t operand_count;
  int64_t operand_bytes[MOST_EXCHANGE_OPERANDS], result_bytes;
  int64_t piece_bytes; // For EXCHANGE_RAGGED, of a row.
  // An array of `width` pieces holds a run of this many bytes from each in turn.
  int64_t operand_run, result_run;
  int64_t slices;
  int64_t channel;
  Seat seats[];
} Exchange;

static inline const char *exchange_name(const Exchange *exchange) {
  return (const char *)(exchange->seats + exchange->device_count);
}

static inline int member_at_rank(const Exchange *exchange, int device, int rank) {
  return exchange->seats[exchange->seats[device].first + rank].member;
}

// Runs it, on all cores, for `devices`. A sum is complete once each member has been among them.
// `arrays[d]` holds the operands of device d and then its result, which is NULL if nobody here
// wants it.
MUST_USE sy_status exchange_run(const Exchange *exchange, const int *devices, int count,
                                void *const *const *arrays);

// In a sum or an all-to-all, the work of device `reader` takes only a part of each operand. These
// give its size, and copy it out of an array and into one.
int64_t exchange_part_bytes(const Exchange *exchange, int reader);
void exchange_pack(const Exchange *exchange, int reader, void *operand, void *packed);
void exchange_unpack(const Exchange *exchange, int reader, void *packed, void *operand);
