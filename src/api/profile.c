#include "api/profile.h"

#include "api/trace_file.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/table.h"
#include "pod/ranks.h"
#include "systolic_profile.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// About 150 MB of JSON, which Perfetto still opens in a browser.
enum { DEFAULT_EVENTS = 1000000 };

struct sy_profile {
  Trace trace;
  LIST(sy_step) steps;
};

sy_status sy_profile_start(int most_events) {
  if (most_events < 0)
    return sy_status_make(SY_INVALID_ARGUMENT, "%d is not a count of events", most_events);
  return trace_start(most_events ? most_events : DEFAULT_EVENTS);
}

static int by_time_descending(const void *left, const void *right) {
  double a = ((const sy_step *)left)->seconds, b = ((const sy_step *)right)->seconds;
  return (a < b) - (a > b);
}

static void total_steps(void *context) {
  sy_profile *profile = context;
  Arena *arena = &profile->trace.arena;
  Table positions = {0};
  EACH (event, profile->trace.events) {
    if (!event->place) continue;
    uintptr_t key[] = {(uintptr_t)event->program, (uintptr_t)event->name, (uintptr_t)event->place,
                       (uintptr_t)event->step};
    int **position = (int **)table_slot(arena, &positions, key, sizeof key);
    if (!*position) {
      *position = arena_copy(arena, &profile->steps.count, sizeof(int));
      PUSH(arena, &profile->steps,
           (sy_step){event->program, event->step, event->name, event->place});
    }
    sy_step *step = &profile->steps.at[**position];
    step->runs++;
    step->seconds += (double)(event->end - event->start) * 1e-9;
    step->flops += event->flops;
    step->bytes_moved += (double)event->value;
  }
  if (profile->steps.count)
    qsort(profile->steps.at, (size_t)profile->steps.count, sizeof(sy_step), by_time_descending);
}

sy_status sy_profile_stop(sy_profile **out_profile) {
  sy_profile *profile = calloc(1, sizeof *profile);
  if (!profile) return status_out_of_memory();
  sy_status status = trace_stop(&profile->trace);
  if (!status) status = arena_guard(&profile->trace.arena, total_steps, profile);
  if (status)
    sy_profile_release(profile);
  else
    *out_profile = profile;
  return status;
}

void sy_profile_release(sy_profile *profile) {
  if (profile) arena_release(&profile->trace.arena);
  free(profile);
}

int64_t sy_profile_dropped_events(const sy_profile *profile) { return profile->trace.dropped; }

const sy_step *sy_profile_steps(const sy_profile *profile, int *out_count) {
  *out_count = profile->steps.count;
  return profile->steps.at;
}

typedef struct {
  Arena arena;
  const Trace *trace;
  const char *path;
} Saving;

static void save(void *context) {
  Saving *s = context;
  Text json = {&s->arena};
  write_trace(&json, s->trace);
  file_write(&s->arena, s->path, &(Bytes){json.at, json.size}, 1, (FileOptions){0});
}

static sy_status save_trace(const Trace *trace, const char *path) {
  Saving saving = {.trace = trace, .path = path};
  sy_status status = arena_guard(&saving.arena, save, &saving);
  arena_release(&saving.arena);
  return status;
}

sy_status sy_profile_save(const sy_profile *profile, const char *path) {
  return save_trace(&profile->trace, path);
}

static struct {
  pthread_mutex_t lock;
  Arena arena;
  const char *path; // Set once it is being recorded.
  unsigned generation;
} automatic = {PTHREAD_MUTEX_INITIALIZER};

// The path is made absolute, since the process may change its directory. %p stands for the
// process's id, and each rank of mpirun but the first adds its number.
static const char *expand_path(Arena *arena, const char *pattern) {
  char here[PATH_MAX];
  Text path = {arena};
  if (*pattern != '/' && getcwd(here, sizeof here)) text_format(&path, "%s/", here);
  for (const char *mark; (mark = strstr(pattern, "%p")); pattern = mark + 2)
    text_format(&path, "%.*s%d", (int)(mark - pattern), pattern, getpid());
  text_format(&path, "%s", pattern);
  if (ranks_of_job().rank) text_format(&path, ".%d", ranks_of_job().rank);
  return text_string(&path);
}

static void start_automatic(void *pattern) {
  const char *path = expand_path(&automatic.arena, pattern);
  sy_status status = save_trace(&(Trace){0}, path);
  if (!status) status = sy_profile_start(0);
  arena_require(&automatic.arena, status);
  automatic.path = path;
  automatic.generation = fork_generation();
}

sy_status profile_from_environment(void) {
  char *pattern = secure_getenv("SYSTOLIC_PROFILE");
  if (!pattern || !*pattern) return NULL;
  pthread_mutex_lock(&automatic.lock);
  sy_status status =
      automatic.path ? NULL : arena_guard(&automatic.arena, start_automatic, pattern);
  pthread_mutex_unlock(&automatic.lock);
  return status_prefix(status, "SYSTOLIC_PROFILE");
}

// The child of a fork leaves the file to its parent.
__attribute__((destructor)) static void save_automatic(void) {
  if (!automatic.path || automatic.generation != fork_generation()) return;
  Trace trace = {0};
  sy_status status = trace_stop(&trace);
  sy_status_free(status ? status : save_trace(&trace, automatic.path));
  arena_release(&trace.arena);
}
