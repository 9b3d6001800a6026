// The thread pool covers every item once, whoever calls it and however.
#include "base/interrupt.h"
#include "base/pool.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST_ITEMS = 1000, CALLERS = 4 };

typedef struct {
  int64_t grain;
  bool nests;
  atomic_int visits[MOST_ITEMS];
  atomic_bool broke_contract;
} Job;

static bool covers(int64_t count, int64_t grain, bool nests);

static void visit(void *context, int64_t begin, int64_t end, int worker) {
  Job *job = context;
  if (begin % job->grain || begin >= end || worker >= pool_size()) job->broke_contract = true;
  if (job->nests && !covers(50, 1, false)) job->broke_contract = true;
  for (int64_t i = begin; i < end; i++) job->visits[i]++;
}

static bool covers(int64_t count, int64_t grain, bool nests) {
  Job job = {grain, nests};
  pool_run(count, grain, visit, &job);
  for (int64_t i = 0; i < MOST_ITEMS; i++)
    if (job.visits[i] != (i < count)) return false;
  return !job.broke_contract;
}

static void *cover_many(void *failures) {
  for (int64_t count = 0; count <= MOST_ITEMS; count += 1 + count / 8)
    for (int64_t grain = 1; grain < 100; grain *= 3)
      *(atomic_int *)failures += !covers(count, grain, grain == 9);
  return NULL;
}

static void serves_several_callers(void **state) {
  (void)state;
  atomic_int failures = 0;
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    assert_int_equal(pthread_create(&callers[i], NULL, cover_many, &failures), 0);
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
  assert_int_equal(failures, 0);
}

typedef struct {
  atomic_bool cancelled;
  atomic_int done;
} Progress;

static void cancel_at_once(void *context, int64_t begin, int64_t end, int worker) {
  (void)worker;
  Progress *progress = context;
  progress->done += (int)(end - begin);
  progress->cancelled = true;
}

static void stops_between_ranges(void **state) {
  (void)state;
  Progress progress = {0};
  current_interrupt = &(Interrupt){&progress.cancelled};
  pool_run(1000000, 1, cancel_at_once, &progress);
  int done = progress.done;
  pool_run(1, 1, cancel_at_once, &progress);
  current_interrupt = NULL;
  assert_in_range(done, 1, pool_size());
  assert_int_equal(progress.done, done);
}

static void survives_fork(void **state) {
  (void)state;
  assert_true(covers(MOST_ITEMS, 1, false));
  pid_t child = fork();
  if (!child) _exit(!covers(MOST_ITEMS, 1, false));
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(serves_several_callers),
                                     cmocka_unit_test(stops_between_ranges),
                                     cmocka_unit_test(survives_fork)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
