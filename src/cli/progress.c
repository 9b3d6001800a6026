#include "cli/progress.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { QUIET_MICROSECONDS = 500000, REDRAW_MICROSECONDS = 200000 };

// The cursor waits at the start of the line, so whatever else is written takes its place.
#define ERASE "\r\033[K"

static struct {
  pthread_mutex_t lock;
  char stage[56]; // Empty between stages. The whole line must fit in 80 columns.
  double start;
  _Atomic double share; // Negative if it is not known.
  bool is_drawn;
} line = {PTHREAD_MUTEX_INITIALIZER};

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool is_in_background(void) {
  pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

static void draw(void) {
  char percent[16] = "";
  double share = line.share;
  if (share >= 0) snprintf(percent, sizeof percent, ", %.0f%%", share < 1 ? 100 * share : 100);
  fprintf(stderr, ERASE "%s: %.1f s%s\r", line.stage, now() - line.start, percent);
  line.is_drawn = true;
}

static void *keep_drawing(void *unused) {
  for (usleep(QUIET_MICROSECONDS);; usleep(REDRAW_MICROSECONDS)) {
    pthread_mutex_lock(&line.lock);
    if (*line.stage && !is_in_background()) draw();
    pthread_mutex_unlock(&line.lock);
  }
  return unused;
}

// The other end of a pipe may be drawing on the same terminal.
static bool has_terminal(void) {
  const char *terminal = getenv("TERM");
  struct stat output;
  return isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0 &&
         !fstat(STDOUT_FILENO, &output) && !S_ISFIFO(output.st_mode) && !S_ISSOCK(output.st_mode);
}

static void start_drawing(void) {
  pthread_t thread;
  if (has_terminal() && !pthread_create(&thread, NULL, keep_drawing, NULL)) pthread_detach(thread);
}

void progress_begin(const char *format, ...) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_drawing);
  va_list arguments;
  va_start(arguments, format);
  pthread_mutex_lock(&line.lock);
  vsnprintf(line.stage, sizeof line.stage, format, arguments);
  line.start = now();
  line.share = -1;
  pthread_mutex_unlock(&line.lock);
  va_end(arguments);
}

void progress_share(double share) {
  atomic_store_explicit(&line.share, share, memory_order_relaxed);
}

void progress_end(void) {
  pthread_mutex_lock(&line.lock);
  if (line.is_drawn) fputs(ERASE, stderr);
  line.is_drawn = false;
  *line.stage = '\0';
  pthread_mutex_unlock(&line.lock);
}
