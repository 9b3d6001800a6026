// Each caller takes a crew of workers for the length of its job. Crews have threads of their own,
// so one whose run is paused in the middle of a tile keeps no worker from anyone else.
//
// A job is open while the crew's `gate` says so. A worker enters by counting itself into the gate,
// takes ranges until none is left, and leaves. The caller takes ranges too, then closes the gate
// and waits only for the workers inside. So a worker that is asleep never delays a job.
#include "base/pool.h"

#include "base/cpu.h"
#include "base/futex.h"
#include "base/interrupt.h"
#include "base/thread.h"

enum {
  MOST_THREADS = 256,
  CREW_COUNT = 8, // Further callers work alone.
  // Long enough to bridge the gap between two calls from Python; waking costs about as much.
  SPIN_NANOSECONDS = 100000,
  // A worker takes this fraction of what is left of a share: few claims, and a fine-grained end.
  CLAIM_DIVISOR = 4,
  // Between two checkpoints. The limit on grains is for items that grow dearer along the job.
  SLICE_NANOSECONDS = 30000,
  MOST_SLICE_GRAINS = 64,
};

// The gate holds the job's number, whether it is open, whether its caller sleeps, and how many
// workers are inside.
enum { GATE_WORKERS = 0x1ff, GATE_AWAITED = 0x200, GATE_OPEN = 0x400, GATE_JOB = 0x800 };

typedef struct {
  PoolTask *task;
  void *context;
  int64_t count, grain;
  const Interrupt *interrupt;
  int threads;
} Job;

typedef struct {
  _Alignas(CACHE_LINE) _Atomic int64_t next; // In grains.
  int64_t end;
} Share;

typedef struct {
  _Alignas(CACHE_LINE) atomic_uint gate;
  Job job;
  _Alignas(CACHE_LINE) atomic_int sleepers;
  _Alignas(CACHE_LINE) atomic_bool is_taken;
  int hired; // Workers, numbered from 1.
  Share shares[MOST_THREADS];
} Crew;

static Crew crews[CREW_COUNT];
static _Alignas(CACHE_LINE) atomic_int callers;
static _Thread_local bool is_in_job;
static _Thread_local int thread_limit;

static int full_size(void) { return (int)min64(cpu_host()->threads, MOST_THREADS); }

int pool_size(void) { return thread_limit ? (int)min64(thread_limit, full_size()) : full_size(); }

int pool_limit_threads(int threads) {
  int earlier = thread_limit;
  thread_limit = threads;
  return earlier;
}

void pool_add_callers(int change) {
  atomic_fetch_add_explicit(&callers, change, memory_order_relaxed);
}

// Does up to `most` grains of the share, and returns false if there were none.
static bool claim(const Job *job, Share *share, int64_t most, int worker) {
  int64_t begin = atomic_load_explicit(&share->next, memory_order_relaxed), end;
  do {
    if (begin >= share->end) return false;
    end = begin + min64(ceil_div(share->end - begin, CLAIM_DIVISOR), most);
  } while (!atomic_compare_exchange_weak(&share->next, &begin, end));
  job->task(job->context, begin * job->grain, min64(end * job->grain, job->count), worker);
  return true;
}

// Times one grain, and returns how many fit between two checkpoints.
static int64_t gauge_slice(const Job *job, Share *share, int worker) {
  int64_t start = clock_nanoseconds();
  if (!interrupt_allows(job->interrupt) || !claim(job, share, 1, worker)) return 1;
  return min64(1 + SLICE_NANOSECONDS / (clock_nanoseconds() - start + 1), MOST_SLICE_GRAINS);
}

static void work(const Job *job, Share *shares, int worker) {
  int64_t most = job->interrupt ? gauge_slice(job, &shares[worker], worker) : INT64_MAX;
  for (int i = 0; i < job->threads; i++) {
    Share *share = &shares[(worker + i) % job->threads];
    while (interrupt_allows(job->interrupt) && claim(job, share, most, worker)) continue;
  }
}

// Sleepers are banded by number, so that a job for a few of them does not wake them all.
static unsigned band_of(int worker) { return 1U << worker * 32 / full_size(); }

// Returns the gate once it shows a later job than `done`.
static unsigned await_job(Crew *crew, int worker, unsigned done, bool spins) {
  for (Spin spin = {SPIN_NANOSECONDS, .yields = true};;) {
    unsigned gate = atomic_load(&crew->gate);
    if (gate / GATE_JOB != done) return gate;
    if (spins && (spins = spin_again(&spin))) continue;
    atomic_fetch_add(&crew->sleepers, 1);
    futex_wait(&crew->gate, gate, band_of(worker), 0);
    atomic_fetch_sub(&crew->sleepers, 1);
  }
}

static void *serve(void *share) {
  Crew *crew = &crews[((char *)share - (char *)crews) / (ptrdiff_t)sizeof(Crew)];
  int worker = (int)((Share *)share - crew->shares);
  float_mode_enter();
  is_in_job = true;
  bool is_wanted = true;
  for (unsigned done = 0;;) {
    unsigned gate = await_job(crew, worker, done, is_wanted);
    while (gate & GATE_OPEN && !atomic_compare_exchange_weak(&crew->gate, &gate, gate + 1))
      continue;
    done = gate / GATE_JOB;
    if (!(gate & GATE_OPEN)) continue;
    is_wanted = worker < crew->job.threads;
    current_interrupt = crew->job.interrupt;
    if (is_wanted) work(&crew->job, crew->shares, worker);
    if (atomic_fetch_sub(&crew->gate, 1) & GATE_AWAITED) futex_wake(&crew->gate, band_of(0));
  }
  return NULL;
}

// The child of a fork has none of the workers, and starts its own.
static void forget_workers(void) {
  for (Crew *crew = crews; crew < crews + CREW_COUNT; crew++) {
    crew->hired = 0;
    crew->gate = 0;
    crew->sleepers = 0;
    crew->is_taken = false;
  }
  callers = 0;
}

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

// If a thread cannot be made, the others take its share.
static void hire(Crew *crew, int workers) {
  while (crew->hired < workers) {
    pthread_t thread;
    if (!thread_start(&thread, "systolic", serve, &crew->shares[++crew->hired]))
      pthread_detach(thread);
  }
}

static void open_job(Crew *crew, const Job *job) {
  hire(crew, job->threads - 1);
  crew->job = *job;
  int64_t grains = ceil_div(job->count, job->grain);
  for (int worker = 0; worker < job->threads; worker++) {
    Share *share = &crew->shares[worker];
    atomic_store_explicit(&share->next, ceil_div(grains * worker, job->threads),
                          memory_order_relaxed);
    share->end = ceil_div(grains * (worker + 1), job->threads);
  }
  atomic_fetch_add(&crew->gate, GATE_JOB + GATE_OPEN);
  if (atomic_load(&crew->sleepers)) futex_wake(&crew->gate, 2 * band_of(job->threads - 1) - 1);
}

// A worker that stays long is paused or has lost its core, and the caller gives up its own.
static void close_job(Crew *crew) {
  atomic_fetch_sub(&crew->gate, GATE_OPEN);
  Spin spin = {SPIN_NANOSECONDS};
  do {
    if (!(atomic_load(&crew->gate) & GATE_WORKERS)) return;
  } while (spin_again(&spin));
  atomic_fetch_add(&crew->gate, GATE_AWAITED);
  for (unsigned gate; (gate = atomic_load(&crew->gate)) & GATE_WORKERS;)
    futex_wait(&crew->gate, gate, band_of(0), 0);
  atomic_fetch_sub(&crew->gate, GATE_AWAITED);
}

static Crew *take_crew(void) {
  for (Crew *crew = crews; crew < crews + CREW_COUNT; crew++)
    if (!atomic_exchange(&crew->is_taken, true)) return crew;
  return NULL;
}

static void work_alone(Job *job) {
  job->threads = 1;
  if (job->interrupt)
    work(job, &(Share){0, ceil_div(job->count, job->grain)}, 0);
  else
    job->task(job->context, 0, job->count, 0);
}

static void work_with_crew(Job *job) {
  bool counts_itself = !job->interrupt || !job->interrupt->supervisor;
  if (counts_itself) pool_add_callers(1);
  int sharers = atomic_load_explicit(&callers, memory_order_relaxed);
  job->threads =
      sharers > 1 ? (int)min64(ceil_div(full_size(), sharers), pool_size()) : pool_size();
  Crew *crew = job->threads > 1 ? take_crew() : NULL;
  is_in_job = true;
  if (crew) {
    open_job(crew, job);
    work(job, crew->shares, 0);
    close_job(crew);
    atomic_store_explicit(&crew->is_taken, false, memory_order_release);
  } else {
    work_alone(job);
  }
  is_in_job = false;
  if (counts_itself) pool_add_callers(-1);
}

void pool_run(int64_t count, int64_t grain, PoolTask *task, void *context) {
  Job job = {task, context, count, grain, current_interrupt};
  if (count <= grain) {
    if (count > 0 && interrupt_allows(job.interrupt)) task(context, 0, count, 0);
  } else if (is_in_job || pool_size() == 1) {
    work_alone(&job);
  } else {
    work_with_crew(&job);
  }
}
