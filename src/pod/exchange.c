// The work is cut by member, and then into spans of a piece.
#include "pod/exchange.h"

#include "base/pool.h"

#include <inttypes.h>
#include <string.h>

enum {
  TASK_BYTES = 128 << 10, // Read by one task: a few microseconds' worth.
  SUM_ELEMENTS = 1024,    // A partial sum stays in L1.
};

typedef struct {
  const Exchange *exchange;
  const int *devices;
  void *const *const *arrays;
  int64_t span, spans; // The bytes of a piece that one task takes, and the tasks for each member.
} Meeting;

// One piece of an array. Its bytes come in runs, `stride` apart.
typedef struct {
  char *start;
  int64_t run, stride;
} Piece;

static char *piece_at(Piece piece, int64_t offset) {
  return piece.start + offset / piece.run * piece.stride + offset % piece.run;
}

static int64_t left_in_run(Piece piece, int64_t offset) { return piece.run - offset % piece.run; }

static Piece whole(const Exchange *e, void *array) {
  return (Piece){array, e->piece_bytes, e->piece_bytes};
}

static Piece part(const Exchange *e, void *array, int64_t run, int rank) {
  return (Piece){(char *)array + rank * run, run, run * e->width};
}

static void *result_of(const Meeting *m, int device) {
  return m->arrays[device][m->exchange->operand_count];
}

// What member `rank` of the group of `device` has for it.
static Piece offered(const Meeting *m, int device, int rank) {
  const Exchange *e = m->exchange;
  void *operand = m->arrays[member_at_rank(e, device, rank)][0];
  if (e->kind == EXCHANGE_GATHER || e->kind == EXCHANGE_SUM) return whole(e, operand);
  return part(e, operand, e->operand_run, e->seats[device].rank);
}

// One run divides the other, so between the ends of the longer the two advance by fixed steps.
static void copy_piece(Piece to, Piece from, int64_t begin, int64_t end) {
  int64_t run = min64(to.run, from.run);
  int64_t to_step = to.run == run ? to.stride : run,
          from_step = from.run == run ? from.stride : run;
  while (begin < end) {
    char *target = piece_at(to, begin);
    const char *source = piece_at(from, begin);
    int64_t left = min64(end - begin, max64(left_in_run(to, begin), left_in_run(from, begin)));
    int64_t runs = begin % run ? 0 : left / run;
    for (int64_t i = 0; i < runs; i++)
      memcpy(target + i * to_step, source + i * from_step, (size_t)run);
    int64_t done = runs ? runs * run : min64(left, run - begin % run);
    if (!runs) memcpy(target, source, (size_t)done);
    begin += done;
  }
}

static void clear_piece(Piece piece, int64_t begin, int64_t end) {
  for (int64_t size; begin < end; begin += size) {
    size = min64(end - begin, left_in_run(piece, begin));
    memset(piece_at(piece, begin), 0, (size_t)size);
  }
}

static void collect(const Meeting *m, int device, int64_t begin, int64_t end) {
  const Exchange *e = m->exchange;
  for (int rank = 0; rank < e->width; rank++) {
    Piece to = part(e, result_of(m, device), e->result_run, rank);
    if (rank < e->seats[device].size)
      copy_piece(to, offered(m, device, rank), begin, end);
    else
      clear_piece(to, begin, end);
  }
}

static void pick(const Meeting *m, int device, int64_t begin, int64_t end) {
  int peer = m->exchange->seats[device].peer;
  char *to = (char *)result_of(m, device) + begin;
  if (peer == NO_PEER)
    memset(to, 0, (size_t)(end - begin));
  else
    memcpy(to, (const char *)m->arrays[peer][0] + begin, (size_t)(end - begin));
}

static void add_floats(float *sum, const float *a, const float *b, int64_t count) {
  typedef float Lanes __attribute__((vector_size(64), aligned(4), may_alias));
  enum { LANES = sizeof(Lanes) / sizeof(float) };
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    *(Lanes *)(sum + i) = *(const Lanes *)(a + i) + *(const Lanes *)(b + i);
  for (; i < count; i++) sum[i] = a[i] + b[i];
}

// Writes `size` bytes of the sum for `device`, from `begin` on, which lie in one run.
static void sum_run(const Meeting *m, int device, int64_t begin, int64_t size, float *sum) {
  const Exchange *e = m->exchange;
  int members = e->seats[device].size;
  const char *first = piece_at(offered(m, device, 0), begin);
  int64_t offset = first - (const char *)m->arrays[member_at_rank(e, device, 0)][0];
  if (members == 1) memcpy(sum, first, (size_t)size);
  for (int rank = 1; rank < members; rank++) {
    const char *next = (const char *)m->arrays[member_at_rank(e, device, rank)][0] + offset;
    add_floats(sum, rank == 1 ? (const float *)first : sum, (const float *)next,
               size / (int64_t)sizeof(float));
  }
}

static void sum_scatter(const Meeting *m, int device, int64_t begin, int64_t end) {
  for (int64_t size; begin < end; begin += size) {
    size = min64(min64(end - begin, SUM_ELEMENTS * sizeof(float)),
                 left_in_run(offered(m, device, 0), begin));
    sum_run(m, device, begin, size, (float *)((char *)result_of(m, device) + begin));
  }
}

// The bytes of a sum that one member adds up.
typedef struct {
  int64_t begin, end;
} Share;

static Share share_of(const Exchange *e, int device) {
  const Seat *seat = &e->seats[device];
  int64_t size = round_up(ceil_div(e->piece_bytes, seat->size), CACHE_LINE);
  return (Share){min64(seat->rank * size, e->piece_bytes),
                 min64((seat->rank + 1) * size, e->piece_bytes)};
}

// Each member adds up its own share of the elements, and gives that to all.
static void sum_share(const Meeting *m, int device, int64_t task) {
  const Exchange *e = m->exchange;
  const Seat *seat = &e->seats[device];
  Share share = share_of(e, device);
  int64_t span = round_up(ceil_div(share.end - share.begin, m->spans), CACHE_LINE);
  int64_t begin = share.begin + task * span, end = min64(begin + span, share.end);
  _Alignas(CACHE_LINE) float sum[SUM_ELEMENTS];
  for (; begin < end; begin += sizeof sum) {
    int64_t size = min64(end - begin, sizeof sum);
    sum_run(m, device, begin, size, sum);
    for (int rank = 0; rank < seat->size; rank++) {
      char *result = result_of(m, member_at_rank(e, device, rank));
      if (result) memcpy(result + begin, sum, (size_t)size);
    }
  }
}

typedef struct {
  int64_t from, count, to; // In rows.
} RaggedRun;

static RaggedRun ragged_run(void *const *arrays, int64_t slice) {
  return (RaggedRun){((const int64_t *)arrays[2])[slice], ((const int64_t *)arrays[3])[slice],
                     ((const int64_t *)arrays[4])[slice]};
}

static sy_status check_ragged(const Meeting *m, int device) {
  const Exchange *e = m->exchange;
  int64_t from_rows = e->operand_bytes[0] / e->piece_bytes, rows = e->result_bytes / e->piece_bytes;
  for (int64_t slice = 0; slice < e->slices; slice++) {
    RaggedRun run = ragged_run(m->arrays[device], slice);
    if (run.count && (run.count < 0 || run.from < 0 || run.to < 0 ||
                      run.from > from_rows - run.count || run.to > rows - run.count))
      return sy_status_make(SY_INVALID_ARGUMENT,
                            "%s: device %d sends %" PRId64 " rows from row %" PRId64 " of %" PRId64
                            " to row %" PRId64 " of %" PRId64,
                            exchange_name(e), device, run.count, run.from, from_rows, run.to, rows);
  }
  return NULL;
}

static void collect_ragged(const Meeting *m, int device) {
  const Exchange *e = m->exchange;
  const Seat *seat = &e->seats[device];
  int64_t each = e->slices / seat->size, row = e->piece_bytes;
  char *result = result_of(m, device);
  memcpy(result, m->arrays[device][1], (size_t)e->result_bytes);
  for (int rank = 0; rank < seat->size; rank++) {
    void *const *theirs = m->arrays[member_at_rank(e, device, rank)];
    for (int64_t i = 0; i < each; i++) {
      RaggedRun run = ragged_run(theirs, seat->rank * each + i);
      if (run.count)
        memcpy(result + run.to * row, (char *)theirs[0] + run.from * row,
               (size_t)(run.count * row));
    }
  }
}

static void exchange_task(void *context, int64_t first, int64_t last, int worker) {
  (void)worker;
  const Meeting *m = context;
  const Exchange *e = m->exchange;
  for (int64_t task = first; task < last; task++) {
    int device = m->devices[task / m->spans];
    int64_t begin = task % m->spans * m->span, end = min64(begin + m->span, e->piece_bytes);
    if (e->kind == EXCHANGE_SUM) sum_share(m, device, task % m->spans);
    if (!result_of(m, device)) continue;
    if (e->kind == EXCHANGE_GATHER || e->kind == EXCHANGE_ALL_TO_ALL)
      collect(m, device, begin, end);
    if (e->kind == EXCHANGE_SUM_SCATTER) sum_scatter(m, device, begin, end);
    if (e->kind == EXCHANGE_PICK) pick(m, device, begin, end);
    if (e->kind == EXCHANGE_RAGGED) collect_ragged(m, device);
  }
}

sy_status exchange_run(const Exchange *exchange, const int *devices, int count,
                       void *const *const *arrays) {
  Meeting m = {exchange, devices, arrays, .spans = 1};
  int64_t bytes = max64(exchange->operand_bytes[0], exchange->result_bytes);
  if (exchange->kind == EXCHANGE_RAGGED) {
    for (int i = 0; i < count; i++) TRY(check_ragged(&m, devices[i]));
  } else {
    m.span = round_up(ceil_div(exchange->piece_bytes, ceil_div(bytes, TASK_BYTES)), CACHE_LINE);
    m.spans = ceil_div(exchange->piece_bytes, m.span);
  }
  pool_run(count * m.spans, ceil_div(TASK_BYTES, bytes), exchange_task, &m);
  return NULL;
}

int64_t exchange_part_bytes(const Exchange *exchange, int reader) {
  Share share = share_of(exchange, reader);
  return exchange->kind == EXCHANGE_SUM ? share.end - share.begin : exchange->piece_bytes;
}

static Piece part_read_by(const Exchange *e, int reader, void *operand) {
  if (e->kind == EXCHANGE_SUM) return whole(e, (char *)operand + share_of(e, reader).begin);
  return part(e, operand, e->operand_run, e->seats[reader].rank);
}

void exchange_pack(const Exchange *exchange, int reader, void *operand, void *packed) {
  copy_piece(whole(exchange, packed), part_read_by(exchange, reader, operand), 0,
             exchange_part_bytes(exchange, reader));
}

void exchange_unpack(const Exchange *exchange, int reader, void *packed, void *operand) {
  copy_piece(part_read_by(exchange, reader, operand), whole(exchange, packed), 0,
             exchange_part_bytes(exchange, reader));
}
