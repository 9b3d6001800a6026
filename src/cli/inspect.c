// systolic inspect: describes a saved executable.
#include "cli/cli.h"
#include "systolic_cache.h"

#include <stdio.h>

sy_status inspect_command(const Options *options) {
  char *text;
  TRY(sy_inspect_file(options->program, options->json, &text));
  fputs(text, stdout);
  sy_text_release(text);
  return NULL;
}
