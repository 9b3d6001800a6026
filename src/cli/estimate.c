// systolic estimate: what a program would need on one TPU slice, or on each of several.
#include "cli/job.h"
#include "cli/memory.h"
#include "cli/page.h"
#include "cli/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char *names_text;
  const char **names;
  sy_report **reports;
  int count;
} Comparison;

static Comparison split_names(const char *list) {
  if (!list) list = getenv("SYSTOLIC_DEVICE");
  if (!list) list = "";
  size_t most = strlen(list) + 1;
  Comparison c = {allocate_format("%s", list), (const char **)allocate(most, sizeof(char *)),
                  (sy_report **)allocate(most, sizeof(sy_report *))};
  for (char *rest = c.names_text; rest;) c.names[c.count++] = strsep(&rest, ",");
  return c;
}

static void print_table(const Comparison *c) {
  int width = (int)strlen("Slice");
  for (int i = 0; i < c->count; i++)
    if ((int)strlen(c->names[i]) > width) width = (int)strlen(c->names[i]);
  printf("Every figure is modelled, not measured.\n\n%-*s  Devices     Step, ms  FLOP use"
         "    HBM, GiB  Usable  Fits\n",
         width, "Slice");
  for (int i = 0; i < c->count; i++) {
    const sy_report *r = c->reports[i];
    printf("%-*s  %7d  %11.4f  %7.1f%%  %10.2f  %6.2f  %s\n", width, c->names[i], r->device_count,
           r->seconds * 1e3, r->flop_utilization * 100, (double)r->hbm_bytes / (1 << 30),
           (double)r->hbm_limit / (1 << 30), r->fits ? "yes" : "no");
  }
  for (int i = 0; i < c->count; i++)
    for (int j = 0; j < c->reports[i]->unknown_count; j++)
      printf("Unknown on %s: %s\n", c->names[i], c->reports[i]->unknowns[j]);
}

static void print_reports(const Options *options, const Comparison *c) {
  if (options->json) {
    if (c->count > 1) putchar('[');
    for (int i = 0; i < c->count; i++) printf("%s%s", i ? ",\n " : "", c->reports[i]->json);
    puts(c->count > 1 ? "]" : "");
  } else if (c->count > 1) {
    print_table(c);
  } else {
    fputs(c->reports[0]->text, stdout);
  }
}

static sy_status estimate_case(const Options *options, const Case *source) {
  sy_program *program;
  TRY(read_program(options, source, &program));
  Comparison c = split_names(options->device);
  sy_status status = NULL;
  for (int i = 0; i < c.count && !status; i++) {
    progress_begin("estimating slice %d of %d", i + 1, c.count);
    status = sy_estimate(program, c.names[i], &c.reports[i]);
  }
  progress_end();
  if (!status) print_reports(options, &c);
  if (!status && options->html_path) status = write_page(options->html_path, c.reports, c.count);
  for (int i = 0; i < c.count; i++) sy_report_release(c.reports[i]);
  free((void *)c.reports);
  free((void *)c.names);
  free(c.names_text);
  sy_program_release(program);
  return status;
}

sy_status estimate_command(const Options *options) { return for_each_case(options, estimate_case); }
