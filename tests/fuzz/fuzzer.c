// libFuzzer's side: fuzzer --target=NAME [libFuzzer's options and folders]
#include "targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most_size);

static const FuzzTarget *target;

// NOLINTNEXTLINE(readability-non-const-parameter)
int LLVMFuzzerInitialize(int *count, char ***arguments) {
  static const char option[] = "--target=";
  if (*count > 1 && !strncmp((*arguments)[1], option, sizeof option - 1))
    target = find_target((*arguments)[1] + sizeof option - 1);
  if (!target) {
    fputs("usage: fuzzer --target=NAME ...; tests/fuzz/targets.c has the names\n", stderr);
    exit(EXIT_FAILURE);
  }
  setenv("SYSTOLIC_CACHE", "off", 1);
  setenv("SYSTOLIC_THREADS", "1", 1);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  target->run((Bytes){(const char *)data, size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most_size, unsigned seed) {
  if (target->is_text && seed % 3) return mutate_words((char *)data, size, most_size, seed);
  return LLVMFuzzerMutate(data, size, most_size);
}
// NOLINTEND(readability-identifier-naming)
