// The library's own threads.
#pragma once

#include <pthread.h>
#include <signal.h>

// As pthread_create, for a thread that takes none of the program's signals.
static inline int thread_start(pthread_t *out_thread, const char *name, void *(*run)(void *),
                               void *context) {
  sigset_t all, callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  int error = pthread_create(out_thread, NULL, run, context);
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
  if (!error) pthread_setname_np(*out_thread, name);
  return error;
}
