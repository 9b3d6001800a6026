// Runs programs that check themselves, in every way that must not change their results.
//
// Each case runs in a process of its own, so a crash or a hang fails only that case.
#include "cli/cases.h"
#include "cli/memory.h"

#include <fts.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char USAGE[] =
    "Usage: conformance [--mode NAME]... [--device NAME] [--known FILE] [--jobs N] PATH...\n"
    "Runs the .mlir and .hlo files under each PATH. FILE lists the cases known to fail: a check, "
    "or\n"
    "on a plugin in any way.\n";

enum { CASE_SECONDS = 120, MOST_JOBS = 64 };

typedef enum { AS_READ, PRINTED, OPTIMIZED_AND_PRINTED } Route;

typedef struct {
  const char *name;
  Route route;
  sy_compile_options options;
} Mode;

// The inputs of these programs are constants, so only the modes that lift them, or turn folding
// off, exercise the kernels.
static const Mode modes[] = {
    {"default", AS_READ},
    {"O0", AS_READ, {.unoptimized = true}},
    {"interpreter", AS_READ, {.lift_constants = true, .executor = SY_EXECUTOR_INTERPRETER}},
    {"native", AS_READ, {.lift_constants = true, .executor = SY_EXECUTOR_NATIVE}},
    {"printed", PRINTED},
    {"printed-optimized", OPTIMIZED_AND_PRINTED, {.disabled_passes = "fold"}},
};

enum { MODE_COUNT = sizeof modes / sizeof *modes, ALL_MODES = (1 << MODE_COUNT) - 1 };

// A case with one of these words is skipped if it is refused as unimplemented.
static const struct {
  const char *word, *reason;
} exclusions[] = {
    {"--args=", "take arguments from another harness"},
    {"!quant.", "use quantized types"},
};

enum { EXCLUSION_COUNT = sizeof exclusions / sizeof *exclusions };

// A running case. It is in shared memory, where the child leaves its outcome.
typedef struct {
  pid_t process;
  char name[1024]; // "path", or "path#2" in a file of several cases.
  int line;
  int mode; // The one now running, or MODE_COUNT once they are done.
  unsigned failed_modes;
  bool has_error; // A failure other than that of a check.
  int exclusion;  // Or -1.
  char message[1024];
} Slot;

typedef struct {
  unsigned modes;
  int jobs;
  const char *device;
  bool is_plugin;
  Cases known;
  Slot *slots;
  int passed, failed, known_failures, excluded[EXCLUSION_COUNT], absent_paths;
} Runner;

// In the child

static bool contains(const Case *source, const char *word) {
  return memmem(source->text, source->size, word, strlen(word));
}

static sy_status replace_with_printed(sy_program **program) {
  char *text;
  TRY(sy_program_text(*program, &text));
  sy_program_release(*program);
  *program = NULL;
  sy_status status = sy_program_parse(text, strlen(text), "<printed>", NULL, program);
  sy_text_release(text);
  return status;
}

static sy_status read_by_route(const Case *source, const Mode *mode, sy_program **program) {
  TRY(case_parse(source, NULL, program));
  if (mode->route == OPTIMIZED_AND_PRINTED) {
    sy_program *optimized;
    TRY(sy_program_optimize(*program, &mode->options, &optimized));
    sy_program_release(*program);
    *program = optimized;
  }
  return mode->route == AS_READ ? NULL : replace_with_printed(program);
}

static sy_status execute(sy_executable *executable, const Case *source) {
  bool has_checks = contains(source, "check.expect");
  if (has_checks && !sy_executable_cost(executable)->host_call_count)
    return sy_status_make(SY_INTERNAL, "the program's checks were compiled away");
  if (sy_executable_signature(executable)->parameter_count)
    return sy_status_make(SY_UNIMPLEMENTED, "the program takes arguments");
  const sy_signature *signature = sy_executable_signature(executable);
  int count = signature->device_count * signature->result_count;
  sy_buffer **results = allocate((size_t)count, sizeof(sy_buffer *));
  sy_status status = sy_execute(executable, NULL, 0, NULL, results, count);
  for (int i = 0; i < count; i++) sy_buffer_release(results[i]);
  free((void *)results);
  return status;
}

static sy_status discard(void *state, void *context, const sy_call *call, void *const *data) {
  (void)state, (void)context, (void)call, (void)data;
  return NULL;
}

static sy_status bind_outfeed(void *context, const sy_call *call, sy_handler *out_handler) {
  (void)context;
  if (call->kind == SY_CALL_OUTFEED) out_handler->run = discard;
  return NULL;
}

static sy_status run_mode(const char *device, const Case *source, const Mode *mode) {
  sy_client *client = NULL;
  sy_program *program = NULL;
  sy_executable *executable = NULL;
  sy_compile_options options = mode->options;
  options.bind = bind_outfeed;
  sy_status status = read_by_route(source, mode, &program);
  if (!status) status = sy_client_create(device, &client);
  if (!status) status = sy_compile(client, program, &options, &executable);
  if (!status) status = execute(executable, source);
  sy_executable_release(executable);
  sy_program_release(program);
  sy_client_release(client);
  return status;
}

static void run_modes(const Runner *runner, const Case *source, Slot *slot) {
  for (slot->mode = 0; slot->mode < MODE_COUNT; slot->mode++) {
    sy_status status = runner->modes >> slot->mode & 1
                           ? run_mode(runner->device, source, &modes[slot->mode])
                           : NULL;
    if (!status) continue;
    if (!slot->failed_modes)
      snprintf(slot->message, sizeof slot->message, "%s", sy_status_message(status));
    slot->failed_modes |= 1U << slot->mode;
    slot->has_error |= sy_status_code(status) != SY_ABORTED;
    for (int i = 0; i < EXCLUSION_COUNT && sy_status_code(status) == SY_UNIMPLEMENTED; i++)
      if (contains(source, exclusions[i].word)) slot->exclusion = i;
    sy_status_free(status);
  }
}

// In the parent

// A line of the file is the last folder and the name of a case, a colon, and the cause.
static bool is_known_failure(const Runner *runner, const char *name) {
  const char *tail = name + strlen(name);
  for (int slashes = 0; tail > name && (slashes += tail[-1] == '/') < 2;) tail--;
  char *key = allocate_format("\n%s:", tail);
  bool is_known = runner->known.count && contains(runner->known.at, key);
  free(key);
  return is_known;
}

static void report_failure(Runner *runner, const Slot *slot, const char *message) {
  runner->failed++;
  printf("FAIL %s (line %d) [", slot->name, slot->line);
  for (int i = 0, shown = 0; i < MODE_COUNT; i++)
    if (slot->failed_modes >> i & 1) printf("%s%s", shown++ ? " " : "", modes[i].name);
  printf("]: %s\n", message);
}

static void judge(Runner *runner, Slot *slot, int exit_status) {
  bool is_known = is_known_failure(runner, slot->name);
  bool differs = !exit_status && slot->exclusion < 0 && slot->failed_modes && !slot->has_error;
  if (is_known && (runner->is_plugin ? exit_status || slot->failed_modes : differs)) {
    runner->known_failures++;
  } else if (exit_status) {
    if (slot->mode < MODE_COUNT) slot->failed_modes = 1U << slot->mode;
    report_failure(runner, slot,
                   !WIFSIGNALED(exit_status)          ? "stopped by a sanitizer"
                   : WTERMSIG(exit_status) == SIGALRM ? "took too long"
                                                      : strsignal(WTERMSIG(exit_status)));
  } else if (slot->exclusion >= 0) {
    runner->excluded[slot->exclusion]++;

  } else if (slot->failed_modes) {
    report_failure(runner, slot, slot->message);
  } else if (is_known && runner->modes == ALL_MODES) {
    report_failure(runner, slot, "passes, but is listed as a known failure");
  } else {
    runner->passed++;
  }
}

static Slot *find_slot(const Runner *runner, pid_t process) {
  for (Slot *slot = runner->slots; slot < runner->slots + runner->jobs; slot++)
    if (slot->process == process) return slot;
  return NULL;
}

// Returns the slot that came free, or NULL if nothing was running.
static Slot *finish_a_case(Runner *runner) {
  int exit_status;
  pid_t process = wait(&exit_status);
  Slot *slot = process > 0 ? find_slot(runner, process) : NULL;
  if (!slot) return NULL;
  judge(runner, slot, exit_status);
  slot->process = 0;
  return slot;
}

static _Noreturn void give_up(const char *what) {
  perror(what);
  exit(EXIT_FAILURE);
}

static void start_case(Runner *runner, const Case *source) {
  Slot *slot = find_slot(runner, 0);
  if (!slot) slot = finish_a_case(runner);
  if (!slot) give_up("wait");
  *slot = (Slot){.line = source->line, .exclusion = -1};
  snprintf(slot->name, sizeof slot->name, source->count > 1 ? "%s#%d" : "%s", source->path,
           source->number);
  fflush(stdout);
  pid_t process = fork();
  if (process < 0) give_up("fork");
  if (!process) {
    alarm(CASE_SECONDS);
    run_modes(runner, source, slot);
    exit(EXIT_SUCCESS);
  }
  slot->process = process;
}

static void load_or_exit(const char *path, Cases *out_cases) {
  sy_status status = cases_load(path, out_cases);
  if (!status) return;
  fprintf(stderr, "%s\n", sy_status_message(status));
  exit(EXIT_FAILURE);
}

static bool is_program(const char *path) {
  const char *suffix = strrchr(path, '.');
  return suffix && (!strcmp(suffix, ".mlir") || !strcmp(suffix, ".hlo"));
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
  return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void run_paths(Runner *runner, char **paths) {
  FTS *walk = fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
  if (!walk) give_up("fts_open");
  for (FTSENT *entry; (entry = fts_read(walk));) {
    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR) {
      printf("skipped %s: %s\n", entry->fts_path, strerror(entry->fts_errno));
      runner->absent_paths++;
    } else if (entry->fts_info == FTS_F && is_program(entry->fts_path)) {
      Cases cases;
      load_or_exit(entry->fts_path, &cases);
      for (int i = 0; i < cases.count; i++) start_case(runner, &cases.at[i]);
      cases_free(&cases);
    }
  }
  fts_close(walk);
  while (finish_a_case(runner)) continue;
}

static void print_totals(const Runner *runner) {
  int skipped = runner->known_failures + runner->absent_paths;
  if (runner->known_failures) printf("skipped: %d known exceptions\n", runner->known_failures);
  for (int i = 0; i < EXCLUSION_COUNT; i++) {
    if (runner->excluded[i])
      printf("skipped: %d that %s\n", runner->excluded[i], exclusions[i].reason);
    skipped += runner->excluded[i];
  }
  printf("%d passed, %d failed, %d skipped\n", runner->passed, runner->failed, skipped);
}

static _Noreturn void exit_with_usage(void) {
  fprintf(stderr, "%sModes:", USAGE);
  for (int i = 0; i < MODE_COUNT; i++) fprintf(stderr, " %s", modes[i].name);
  fputc('\n', stderr);
  exit(2);
}

static unsigned mode_bit(const char *name) {
  for (int i = 0; i < MODE_COUNT; i++)
    if (!strcmp(modes[i].name, name)) return 1U << i;
  exit_with_usage();
}

int main(int count, char **words) {
  static const struct option flags[] = {
      {"mode", required_argument, NULL, 'm'},
      {"device", required_argument, NULL, 'd'},
      {"known", required_argument, NULL, 'k'},
      {"jobs", required_argument, NULL, 'j'},
      {0},
  };
  setenv("SYSTOLIC_CACHE", "off", false);
  static Runner runner = {.jobs = 1, .device = "host-8"};
  for (int flag; (flag = getopt_long(count, words, "j:", flags, NULL)) != -1;) {
    switch (flag) {
    case 'm': runner.modes |= mode_bit(optarg); break;
    case 'd': runner.device = optarg; break;
    case 'k': load_or_exit(optarg, &runner.known); break;
    case 'j': runner.jobs = (int)strtol(optarg, NULL, 10); break;
    default: exit_with_usage();
    }
  }
  if (optind == count || runner.jobs < 1) exit_with_usage();
  if (runner.jobs > MOST_JOBS) runner.jobs = MOST_JOBS;
  // A plugin has no use for our passes and executors: it gets the constants as parameters.
  runner.is_plugin =
      !strncmp(runner.device, "pjrt:", strlen("pjrt:")) || !strcmp(runner.device, "tpu");
  if (!runner.modes) runner.modes = runner.is_plugin ? mode_bit("native") : ALL_MODES;
  runner.slots = mmap(NULL, MOST_JOBS * sizeof(Slot), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (runner.slots == MAP_FAILED) give_up("mmap");
  run_paths(&runner, words + optind);
  print_totals(&runner);
  return runner.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
