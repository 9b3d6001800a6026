#include "pod/ranks.h"

#include "base/clock.h"
#include "pod/transport.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  DEFAULT_TIMEOUT_SECONDS = 600, // One rank may compile, or save a checkpoint, while others wait.
  LEAST_START_SECONDS = 60,      // Ranks load their programs at different speeds.
  MOST_MESSAGE_BYTES = 1 << 30,  // MPI counts in ints.
  BUSY_NANOSECONDS = 2000000,    // After this long without progress, a rank naps between polls.
  NAP_MICROSECONDS = 50,
};

static struct {
  pthread_mutex_t lock;
  const Transport *transport;
  pid_t process; // That connected.
  double timeout_seconds;
  sy_status failure;
} job = {PTHREAD_MUTEX_INITIALIZER};

static long number_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtol(text, NULL, 10) : 0;
}

Ranks ranks_of_job(void) {
  long rank = number_in("OMPI_COMM_WORLD_RANK"), count = number_in("OMPI_COMM_WORLD_SIZE");
  return rank >= 0 && rank < count && count <= INT_MAX ? (Ranks){(int)rank, (int)count}
                                                       : (Ranks){0, 1};
}

static sy_status read_timeout(void) {
  const char *text = getenv("SYSTOLIC_TIMEOUT");
  char *end = "";
  job.timeout_seconds = text && *text ? strtod(text, &end) : DEFAULT_TIMEOUT_SECONDS;
  if (!*end && job.timeout_seconds > 0 && job.timeout_seconds < INT_MAX) return NULL;
  return sy_status_make(SY_INVALID_ARGUMENT, "SYSTOLIC_TIMEOUT is \"%s\"; expected seconds", text);
}

// The module lies beside the file that holds this code. Open MPI's own plugins need its symbols.
static sy_status load_transport(void) {
  static const char name[] = "libsystolic_mpi.so";
  char folder[PATH_MAX], path[PATH_MAX + sizeof name];
  Dl_info self;
  bool is_known = dladdr(name, &self) && realpath(self.dli_fname, folder);
  if (is_known) strrchr(folder, '/')[1] = '\0';
  snprintf(path, sizeof path, "%s%s", is_known ? folder : "", name);
  void *module = dlopen(access(path, F_OK) == 0 ? path : name, RTLD_NOW | RTLD_GLOBAL);
  job.transport = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
  if (job.transport) return NULL;
  return sy_status_make(
      SY_FAILED_PRECONDITION,
      "several ranks need %s, which is built where libopenmpi-dev is installed: %s", name,
      dlerror());
}

// A process that fails leaves without waiting for the others, and mpirun then ends them. A forked
// child is no rank, and must leave its parent's connection alone.
static void leave(int exit_status, void *unused) {
  (void)unused;
  if (exit_status || getpid() != job.process || pthread_mutex_trylock(&job.lock)) return;
  if (!job.failure) {
    job.transport->finish();
    job.failure = sy_status_make(SY_UNAVAILABLE, "the process is exiting");
  }
  pthread_mutex_unlock(&job.lock);
}

static void *start_transport(void *unused) {
  (void)unused;
  return (void *)job.transport->start();
}

// MPI's start has no timeout of its own, so it runs on a thread that can be left behind.
static sy_status connect_now(void) {
  TRY(read_timeout());
  TRY(load_transport());
  pthread_t thread;
  if (pthread_create(&thread, NULL, start_transport, NULL)) return status_out_of_memory();
  double seconds = fmax(job.timeout_seconds, LEAST_START_SECONDS);
  struct timespec deadline = {time(NULL) + (time_t)seconds};
  void *fault;
  if (pthread_timedjoin_np(thread, &fault, &deadline)) {
    pthread_detach(thread);
    return sy_status_make(SY_UNAVAILABLE,
                          "rank %d waited %g s (SYSTOLIC_TIMEOUT) for all %d ranks to start",
                          ranks_of_job().rank, seconds, ranks_of_job().count);
  }
  if (fault) return sy_status_make(SY_UNAVAILABLE, "cannot start MPI: %s", (char *)fault);
  job.process = getpid();
  on_exit(leave, NULL);
  return NULL;
}

sy_status ranks_connect(void) {
  pthread_mutex_lock(&job.lock);
  if (!job.transport && !job.failure) job.failure = connect_now();
  sy_status status = status_copy(job.failure);
  pthread_mutex_unlock(&job.lock);
  return status;
}

static sy_status lost(int rank, const char *what, const char *fault) {
  if (!fault) return NULL;
  return sy_status_make(SY_UNAVAILABLE, "rank %d lost rank %d in the %s: %s", ranks_of_job().rank,
                        rank, what, fault);
}

static sy_status await_any(const Pending *pending, int count, const char *what, int *out_index) {
  for (int64_t start = clock_nanoseconds();;) {
    for (*out_index = 0; *out_index < count; ++*out_index) {
      bool is_done;
      Pending one = pending[*out_index];
      TRY(lost(one.rank, what, job.transport->test(one.request, &is_done)));
      if (is_done) return NULL;
    }
    int64_t waited = clock_nanoseconds() - start;
    if ((double)waited * 1e-9 > job.timeout_seconds)
      return sy_status_make(SY_UNAVAILABLE,
                            "rank %d waited %g s (SYSTOLIC_TIMEOUT) for rank %d in the %s",
                            ranks_of_job().rank, job.timeout_seconds, pending->rank, what);
    if (waited > BUSY_NANOSECONDS)
      usleep(NAP_MICROSECONDS);
    else
      sched_yield();
  }
}

// Posts the part of a transfer that starts at `offset`.
static sy_status post(const Transfer *t, size_t offset, const char *what, Pending *out_pending) {
  int size = (int)min64((int64_t)(t->size - offset), MOST_MESSAGE_BYTES);
  out_pending->rank = t->rank;
  return lost(t->rank, what,
              job.transport->post(t->is_send, t->rank, (int)(t->key % MOST_TAG),
                                  (char *)t->data + offset, size, &out_pending->request));
}

static sy_status post_and_await(const Transfer *transfers, int count, const char *what,
                                Pending *pending) {
  int posted = 0;
  for (const Transfer *t = transfers; t < transfers + count; t++)
    for (size_t at = 0; at < t->size; at += MOST_MESSAGE_BYTES)
      TRY(post(t, at, what, &pending[posted++]));
  for (int i = 0; i < posted; i++) TRY(await_any(&pending[i], 1, what, &(int){0}));
  return NULL;
}

static sy_status unlock_job(void) {
  sy_status status = status_copy(job.failure);
  pthread_mutex_unlock(&job.lock);
  return status;
}

sy_status ranks_transfer(const Transfer *transfers, int count, const char *what) {
  size_t messages = 1;
  for (int i = 0; i < count; i++) messages += transfers[i].size / MOST_MESSAGE_BYTES + 1;
  Pending *pending = calloc(messages, sizeof *pending);
  if (!pending) return status_out_of_memory();
  pthread_mutex_lock(&job.lock);
  if (!job.failure) job.failure = post_and_await(transfers, count, what, pending);
  free(pending);
  return unlock_job();
}

sy_status ranks_post(Transfer transfer, const char *what, Pending *out_pending) {
  if (transfer.size > MOST_MESSAGE_BYTES)
    return sy_status_make(SY_UNIMPLEMENTED, "the %s has %zu bytes; at most %d can cross ranks",
                          what, transfer.size, MOST_MESSAGE_BYTES);
  pthread_mutex_lock(&job.lock);
  if (!job.failure) job.failure = post(&transfer, 0, what, out_pending);
  return unlock_job();
}

sy_status ranks_await_any(const Pending *pending, int count, const char *what, int *out_index) {
  pthread_mutex_lock(&job.lock);
  if (!job.failure) job.failure = await_any(pending, count, what, out_index);
  return unlock_job();
}

void ranks_abandon(void) {
  pthread_mutex_lock(&job.lock);
  if (!job.failure)
    job.failure = sy_status_make(SY_UNAVAILABLE, "rank %d left a run with messages on their way",
                                 ranks_of_job().rank);
  pthread_mutex_unlock(&job.lock);
}
