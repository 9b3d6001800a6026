#include "runtime/cache/write_back.h"

#include "base/futex.h"
#include "base/thread.h"
#include "runtime/cache/executable_cache.h"
#include "runtime/executable.h"

#include <time.h>

// Long enough for a first run to make its machine code, so that most programs are written once.
enum { DELAY_NANOSECONDS = 500000000 };

static struct {
  pthread_mutex_t writing; // Held through each write, and taken before `lock`.
  pthread_mutex_t lock;    // Guards the rest.
  pthread_cond_t closing;
  sy_executable *first, *last;
  pthread_t thread;
  bool is_working, is_joinable, is_closed;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static bool write_first(void) {
  pthread_mutex_lock(&queue.writing);
  pthread_mutex_lock(&queue.lock);
  sy_executable *executable = queue.first;
  if (executable) {
    queue.first = executable->record->next_to_write;
    executable->record->is_to_write = false;
  }
  pthread_mutex_unlock(&queue.lock);
  if (executable) {
    executable_cache_store(executable->client->cache, executable);
    executable_release(executable);
  }
  pthread_mutex_unlock(&queue.writing);
  return executable != NULL;
}

bool write_back_flush(void) {
  bool has_written = false;
  while (write_first()) has_written = true;
  return has_written;
}

static void *work(void *unused) {
  pthread_mutex_lock(&queue.lock);
  while (queue.first && !queue.is_closed) {
    struct timespec end = clock_timespec(clock_nanoseconds() + DELAY_NANOSECONDS);
    pthread_cond_clockwait(&queue.closing, &queue.lock, CLOCK_MONOTONIC, &end);
    pthread_mutex_unlock(&queue.lock);
    write_back_flush();
    pthread_mutex_lock(&queue.lock);
  }
  queue.is_working = false;
  pthread_mutex_unlock(&queue.lock);
  return unused;
}

static void lock_for_fork(void) {
  pthread_mutex_lock(&queue.writing);
  pthread_mutex_lock(&queue.lock);
}

static void unlock_after_fork(void) {
  pthread_mutex_unlock(&queue.lock);
  pthread_mutex_unlock(&queue.writing);
}

static void forget_thread(void) {
  queue.is_working = queue.is_joinable = false;
  pthread_cond_init(&queue.closing, NULL);
  unlock_after_fork();
}

static void watch_for_fork(void) {
  pthread_atfork(lock_for_fork, unlock_after_fork, forget_thread);
}

// If no thread can be made, the next call tries again, and a flush does the work in any case.
static void start_thread(void) {
  if (queue.is_joinable) pthread_join(queue.thread, NULL);
  queue.is_working = queue.is_joinable =
      thread_start(&queue.thread, "systolic cache", work, NULL) == 0;
}

void write_back_later(sy_executable *executable) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_fork);
  ExecutableRecord *record = executable->record;
  pthread_mutex_lock(&queue.lock);
  if (!record->is_to_write && !queue.is_closed) {
    references_add(&executable->references);
    record->is_to_write = true;
    record->next_to_write = NULL;
    *(queue.first ? &queue.last->record->next_to_write : &queue.first) = executable;
    queue.last = executable;
    if (!queue.is_working) start_thread();
  }
  pthread_mutex_unlock(&queue.lock);
}

// At exit, and when the library is unloaded.
__attribute__((destructor)) static void finish(void) {
  pthread_mutex_lock(&queue.lock);
  queue.is_closed = true;
  pthread_cond_signal(&queue.closing);
  pthread_mutex_unlock(&queue.lock);
  if (queue.is_joinable) pthread_join(queue.thread, NULL);
  queue.is_joinable = false;
  write_back_flush();
}
