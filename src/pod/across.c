#include "pod/across.h"

#include "base/list.h"
#include "base/table.h"
#include "pod/ranks.h"

#include <stdlib.h>

// A smaller operand travels whole: its time is nearly all latency, which a second round would
// double.
enum { LEAST_PARTED_BYTES = 16 << 10 };

typedef enum {
  CARGO_OPERANDS, // Whole.
  CARGO_PARTS,    // Of the operand: those that the other rank's members read, in their order.
  CARGO_SHARE,    // Of a sum: what the sender has added up.
} Cargo;

typedef LIST(int) Devices;

typedef struct {
  const Exchange *exchange;
  int64_t key;
  Ownership ownership;
  Devices devices; // Ascending, so that both sides post their messages in one order.
  void *const **arrays;
  Arena arena; // Holds the messages, and the operands of remote devices.
  Cargo cargo;
  LIST(Transfer) transfers;
  void **received; // By device: the packed message from it.
} Crossing;

static bool is_local(const Crossing *c, int device) {
  return c->ownership.owners[device] == c->ownership.rank;
}

// The members at `rank` that read from `source`.
static Devices readers_at(Crossing *c, int source, int rank) {
  const Exchange *e = c->exchange;
  Devices readers = {0};
  for (int i = 0; i < e->seats[source].size; i++) {
    int reader = member_at_rank(e, source, i);
    if (c->ownership.owners[reader] == rank &&
        (e->kind != EXCHANGE_PICK || e->seats[reader].peer == source))
      PUSH(&c->arena, &readers, reader);
  }
  return readers;
}

static void add_transfer(Crossing *c, int source, int rank, int operand, void *data, int64_t size) {
  const int64_t identity[] = {c->key, c->exchange->kind, c->cargo, source, operand, size};
  PUSH(&c->arena, &c->transfers,
       (Transfer){is_local(c, source), rank, hash_bytes(identity, sizeof identity, 0), data,
                  (size_t)size});
}

static void *result_of(const Crossing *c, int device) {
  return c->arrays[device][c->exchange->operand_count];
}

// Between `source` and the other `rank`, in whichever direction.
static void add_message(Crossing *c, int source, int rank, Devices readers) {
  const Exchange *e = c->exchange;
  if (c->cargo == CARGO_OPERANDS) {
    for (int i = 0; i < e->operand_count; i++)
      add_transfer(c, source, rank, i, c->arrays[source][i], e->operand_bytes[i]);
    return;
  }
  if (c->cargo == CARGO_SHARE) readers = (Devices){&source, 1};
  int64_t size = 0;
  EACH (reader, readers) size += exchange_part_bytes(e, *reader);
  char *packed = c->received[source] = NEW(&c->arena, char, size);
  add_transfer(c, source, rank, 0, packed, size);
  if (!is_local(c, source)) return;
  void *array = c->cargo == CARGO_SHARE ? result_of(c, source) : c->arrays[source][0];
  EACH (reader, readers) {
    exchange_pack(e, *reader, array, packed);
    packed += exchange_part_bytes(e, *reader);
  }
}

// `served[rank]` is one more than the last device whose message went there.
static void list_sends(Crossing *c, int source, int *served) {
  for (int i = 0; i < c->exchange->seats[source].size; i++) {
    int rank = c->ownership.owners[member_at_rank(c->exchange, source, i)];
    if (rank == c->ownership.rank || served[rank] == source + 1) continue;
    served[rank] = source + 1;
    Devices readers = readers_at(c, source, rank);
    if (readers.count) add_message(c, source, rank, readers);
  }
}

static void list_receive(Crossing *c, int source) {
  const Exchange *e = c->exchange;
  Devices readers = readers_at(c, source, c->ownership.rank);
  if (c->cargo != CARGO_SHARE) {
    void **arrays = NEW(&c->arena, void *, e->operand_count + 1);
    for (int i = 0; readers.count && i < e->operand_count; i++)
      arrays[i] = NEW(&c->arena, char, e->operand_bytes[i]);
    c->arrays[source] = arrays;
  }
  if (readers.count) add_message(c, source, c->ownership.owners[source], readers);
}

static void unpack_from(Crossing *c, int source) {
  const Exchange *e = c->exchange;
  char *packed = c->received[source];
  Devices readers = readers_at(c, source, c->ownership.rank);
  EACH (reader, readers) {
    if (c->cargo == CARGO_SHARE) {
      exchange_unpack(e, source, packed, result_of(c, *reader));
    } else {
      exchange_unpack(e, *reader, packed, c->arrays[source][0]);
      packed += exchange_part_bytes(e, *reader);
    }
  }
}

static void carry(Crossing *c, Cargo cargo) {
  c->cargo = cargo;
  c->transfers.count = 0;
  int *served = NEW(&c->arena, int, ranks_of_job().count);
  EACH (device, c->devices)
    if (is_local(c, *device))
      list_sends(c, *device, served);
    else
      list_receive(c, *device);
  arena_require(&c->arena,
                ranks_transfer(c->transfers.at, c->transfers.count, exchange_name(c->exchange)));
  EACH (device, c->devices)
    if (cargo != CARGO_OPERANDS && !is_local(c, *device)) unpack_from(c, *device);
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void cross(void *context) {
  Crossing *c = context;
  const Exchange *e = c->exchange;
  size_t count = (size_t)c->devices.count;
  c->devices.at = arena_copy(&c->arena, c->devices.at, count * sizeof(int));
  qsort(c->devices.at, count, sizeof(int), ascending);
  c->received = NEW(&c->arena, void *, e->device_count);
  bool is_parted = e->operand_bytes[0] >= LEAST_PARTED_BYTES &&
                   (e->kind == EXCHANGE_ALL_TO_ALL || e->kind == EXCHANGE_SUM_SCATTER ||
                    e->kind == EXCHANGE_SUM);
  carry(c, is_parted ? CARGO_PARTS : CARGO_OPERANDS);
  Devices working = {0};
  EACH (device, c->devices)
    if (!is_parted || is_local(c, *device)) PUSH(&c->arena, &working, *device);
  arena_require(&c->arena, exchange_run(e, working.at, working.count, c->arrays));
  if (is_parted && e->kind == EXCHANGE_SUM) carry(c, CARGO_SHARE);
}

sy_status exchange_across(const Exchange *exchange, int64_t key, Ownership ownership,
                          const int *devices, int count, void *const **arrays) {
  Crossing c = {exchange, key, ownership, {(int *)devices, count}, arrays};
  sy_status status = arena_guard(&c.arena, cross, &c);
  arena_release(&c.arena);
  return status;
}
