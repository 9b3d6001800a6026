// Runs the inputs that once crashed or hung a fuzzer: replay FOLDER/TARGET/FILE...
#include "targets.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool replay(char *path) {
  struct stat about;
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  size_t size = fstat(fileno(file), &about) ? 0 : (size_t)about.st_size;
  char *bytes = malloc(size);
  const FuzzTarget *target = find_target(basename(dirname(path)));
  bool is_ready = target && bytes && fread(bytes, 1, size, file) == size;
  if (is_ready) target->run((Bytes){bytes, size});
  free(bytes);
  fclose(file);
  return is_ready;
}

int main(int count, char **paths) {
  setenv("SYSTOLIC_CACHE", "off", 1);
  for (int i = 1; i < count; i++) {
    fprintf(stderr, "%s\n", paths[i]);
    if (!replay(paths[i])) return EXIT_FAILURE;
  }
  return count > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
