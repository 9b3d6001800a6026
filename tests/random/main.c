// random_programs FIRST COUNT [--python PATH] COMPARISON[/EVERY]...
//
// Tries the programs of some seeds, and shrinks and prints those that show a fault. They run in a
// child, so a crash or a hang is one more fault. docs/testing.md lists the comparisons.
#include "formats/hlo_writer.h"
#include "peer.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_COMPARISONS = 16, MOST_FAULTS = 10, MOST_SECONDS = 60, MOST_SHRINKING_RUNS = 600 };

// Shared with the children, which leave here where they got to.
typedef struct {
  long seed, end;
  int comparison;
  long every[MOST_COMPARISONS]; // A comparison takes the seeds that are multiples of this.
  long counts[MOST_COMPARISONS][FINDING_COUNT];
  char fault[1024];
} Progress;

typedef struct {
  Arena arena;
  Progress *progress;
  Choices overrides;
  Trial trial;
  Finding finding;
} Attempt;

static const char *python;

static void generate(void *context) {
  Attempt *a = context;
  a->trial = trial_begin(&a->arena, (uint64_t)a->progress->seed, a->overrides);
}

static void judge(void *context) {
  Attempt *a = context;
  bool has_results = a->trial.program.module.entry->results.count;
  a->finding =
      has_results ? comparisons[a->progress->comparison].judge(&a->trial) : FINDING_SKIPPED;
}

// In a child, which a fault ends.
static void attempt(Attempt *a, void (*stage)(void *context)) {
  alarm(MOST_SECONDS);
  sy_status status = arena_guard(&a->arena, stage, a);
  if (!status && a->finding != FINDING_FAULT) return;
  snprintf(a->progress->fault, sizeof a->progress->fault, "%s",
           status ? sy_status_message(status) : a->trial.fault);
  _exit(EXIT_FAILURE);
}

static void try_seeds(Attempt *a) {
  Progress *p = a->progress;
  for (; p->seed < p->end; p->seed++, p->comparison = 0) {
    for (bool is_made = false; comparisons[p->comparison].name; p->comparison++) {
      if (!p->every[p->comparison] || p->seed % p->every[p->comparison]) continue;
      if (!is_made) attempt(a, generate);
      is_made = true;
      attempt(a, judge);
      p->counts[p->comparison][a->finding]++;
    }
    arena_release(&a->arena);
    if (p->seed % 100 == 0 && isatty(STDERR_FILENO)) fprintf(stderr, "seed %ld\r", p->seed);
  }
}

static void try_one(Attempt *a) { attempt(a, judge); }

static Finding in_child(void (*work)(Attempt *a), Attempt *a) {
  Progress *p = a->progress;
  snprintf(p->fault, sizeof p->fault, "the process failed, and may have said why above");
  fflush(NULL);
  pid_t child = fork();
  if (!child) {
    work(a);
    exit(EXIT_SUCCESS);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) abort();
  if (!status) return FINDING_AGREES;
  bool is_lost = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_PEER_LOST;
  if (WIFSIGNALED(status)) snprintf(p->fault, sizeof p->fault, "%s", strsignal(WTERMSIG(status)));
  if (is_lost || (python && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)) peer_start(python);
  return is_lost ? FINDING_XLA_REFUSES : FINDING_FAULT;
}

static double weight_of(const Function *function) {
  double weight = function->results.count;
  EACH (node, function->nodes) {
    weight += 8 + log2(1 + (double)node_elements(*node)) + node_rank(*node);
    EACH (region, (*node)->regions) weight += weight_of(*region);
  }
  return weight;
}

typedef struct {
  Attempt *best;
  Choices choices; // Those that made it.
  int runs;
  char fault[sizeof((Progress *)0)->fault];
} Shrinking;

static void attempt_free(Attempt *a) {
  arena_release(&a->arena);
  free(a);
}

static void generate_with_copy(void *context) {
  Attempt *a = context;
  a->overrides.at = arena_copy(&a->arena, a->overrides.at, a->overrides.count * sizeof(Choice));
  generate(a);
}

// Adopts the program of these overrides if it is the first, or simpler and still at fault.
static bool consider(Shrinking *s, Progress *progress, Choices overrides) {
  Attempt *a = calloc(1, sizeof *a);
  if (!a) abort();
  a->progress = progress;
  a->overrides = overrides;
  sy_status status = arena_guard(&a->arena, generate_with_copy, a);
  bool is_better = !status;
  if (is_better && s->best)
    is_better =
        weight_of(a->trial.program.module.entry) < weight_of(s->best->trial.program.module.entry) &&
        s->runs++ < MOST_SHRINKING_RUNS && in_child(try_one, a) == FINDING_FAULT;
  sy_status_free(status);
  if (!is_better) {
    attempt_free(a);
    return false;
  }
  if (s->best) attempt_free(s->best);
  s->best = a;
  s->choices = choices_made();
  memcpy(s->fault, progress->fault, sizeof s->fault);
  return true;
}

static bool try_lower(Shrinking *s, int index, int64_t value) {
  Choices old = s->best->overrides;
  Choice *overrides = calloc((size_t)old.count + 1, sizeof(Choice));
  if (!overrides) abort();
  memcpy(overrides, old.at, (size_t)old.count * sizeof(Choice));
  overrides[old.count] = (Choice){s->choices.at[index].key, value};
  bool is_better = consider(s, s->best->progress, (Choices){overrides, old.count + 1, 0});
  free(overrides);
  return is_better;
}

static void shrink(Shrinking *s) {
  for (bool improves = true; improves && s->runs < MOST_SHRINKING_RUNS;) {
    improves = false;
    for (int i = s->choices.count - 1; i >= 0 && s->runs < MOST_SHRINKING_RUNS; i--) {
      int64_t value = i < s->choices.count ? s->choices.at[i].value : 0;
      improves |= value && (try_lower(s, i, 0) || (value > 1 && try_lower(s, i, value / 2)) ||
                            (value > 2 && try_lower(s, i, value - 1)));
    }
  }
}

static void print_program(void *context) {
  Attempt *a = context;
  Text text = {.arena = &a->arena};
  write_hlo(&text, &a->trial.program.module);
  puts(text_string(&text));
}

static void report_fault(Progress *p) {
  printf("FAULT seed %ld, %s: %s\n", p->seed, comparisons[p->comparison].name, p->fault);
  Shrinking s = {0};
  if (p->seed == p->end || !consider(&s, p, (Choices){0})) return;
  shrink(&s);
  printf("shrunk: %s\n", s.fault);
  sy_status_free(arena_guard(&s.best->arena, print_program, s.best));
  attempt_free(s.best);
}

static bool read_comparison(Progress *p, const char *word) {
  size_t length = strcspn(word, "/");
  for (int i = 0; comparisons[i].name; i++) {
    if (strlen(comparisons[i].name) != length || strncmp(word, comparisons[i].name, length) != 0)
      continue;
    p->every[i] = word[length] ? strtol(word + length + 1, NULL, 10) : 1;
    return p->every[i] > 0 && (python || !comparisons[i].needs_peer);
  }
  return false;
}

static bool read_arguments(Progress *p, int count, char **words) {
  if (count < 4) return false;
  p->seed = strtol(words[1], NULL, 10);
  p->end = p->seed + strtol(words[2], NULL, 10);
  for (char **word = words + 3; *word; word++) {
    if (strcmp(*word, "--python") == 0 && word[1])
      python = *++word;
    else if (!read_comparison(p, *word))
      return false;
  }
  return true;
}

static void print_counts(const Progress *p) {
  for (int i = 0; comparisons[i].name; i++) {
    const long *counts = p->counts[i];
    if (!p->every[i]) continue;
    printf("%-10s %7ld agree, %ld faults", comparisons[i].name, counts[FINDING_AGREES],
           counts[FINDING_FAULT]);
    if (counts[FINDING_XLA_REFUSES] || counts[FINDING_XLA_IS_WRONG])
      printf("; XLA failed on %ld, and NumPy took our side on %ld", counts[FINDING_XLA_REFUSES],
             counts[FINDING_XLA_IS_WRONG]);
    putchar('\n');
  }
}

int main(int count, char **words) {
  Progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (p == MAP_FAILED || !read_arguments(p, count, words)) {
    fputs("usage: random_programs FIRST COUNT [--python PATH] COMPARISON[/EVERY]...\n", stderr);
    for (const Comparison *c = comparisons; c->name; c++)
      fprintf(stderr, "  %s%s\n", c->name, c->needs_peer ? " (after --python)" : "");
    return 2;
  }
  if (python) peer_start(python);
  int faults = 0;
  while (p->seed < p->end && faults < MOST_FAULTS) {
    Attempt a = {.progress = p};
    Finding finding = in_child(try_seeds, &a);
    if (finding == FINDING_AGREES) break;
    p->counts[p->comparison][finding]++;
    faults += finding == FINDING_FAULT;
    if (finding == FINDING_FAULT) report_fault(p);
    p->seed++;
    p->comparison = 0;
  }
  peer_stop();
  print_counts(p);
  return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
