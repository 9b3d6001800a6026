// Program files, in which lines of `// -----` may separate several programs.
#pragma once

#include "cli/cli.h"

typedef struct {
  const char *path;
  const char *text; // Not terminated.
  size_t size;
  int line;          // Where the case starts in its file.
  int number, count; // Its position from 1, and how many the file holds.
} Case;

typedef struct {
  char *content;
  Case *at;
  int count;
} Cases;

// The path "-" stands for standard input. There is always at least one case.
sy_status cases_load(const char *path, Cases *out_cases);
void cases_free(Cases *cases);

// Messages give the lines of the whole file.
sy_status case_parse(const Case *source, const char *entry, sy_program **out_program);
sy_status case_compile(const Case *source, const Options *options, sy_client *client,
                       sy_executable **out_executable);

typedef sy_status CaseAction(const Options *options, const Case *source);

// Acts on each case that the options select, until one fails.
sy_status for_each_case(const Options *options, CaseAction *action);
