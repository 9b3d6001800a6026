// Continues a text with GPT-2, choosing the likeliest token each time.
#include "model.h"
#include "tokenizer.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DEFAULT_TOKENS = 50 };

_Noreturn void stop(const char *problem, const char *detail) {
  fprintf(stderr, "gpt2: %s%s\n", problem, detail);
  exit(EXIT_FAILURE);
}

void check(sy_status status) {
  if (status) stop(sy_status_message(status), "");
}

void *allocate(size_t bytes) {
  void *memory = calloc(bytes, 1);
  if (!memory) stop("out of memory", "");
  return memory;
}

const char *join(char path[PATH_MAX], const char *folder, const char *name) {
  snprintf(path, PATH_MAX, "%s/%s", folder, name);
  return path;
}

int count_weights(int parameter_count) {
  if (parameter_count <= CACHE_ARRAYS + 2 || parameter_count > MOST_PARAMETERS)
    stop("this is not the program that export.py writes", "");
  return parameter_count - CACHE_ARRAYS - 2;
}

const char *tensor_name(char name[LONGEST_NAME + 1], const char *parameter) {
  if (!parameter || sscanf(parameter, "weights['%127[^']", name) != 1)
    stop("there is no tensor for the parameter ", parameter ? parameter : "without a name");
  return name;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void generate(Model *model, const Tokenizer *tokenizer, const char *prompt, int count) {
  int32_t *tokens = allocate((strlen(prompt) + (size_t)count) * sizeof *tokens);
  int first = tokenizer_encode(tokenizer, prompt, tokens);
  if (first + count - 1 > model_context(model))
    stop("the text would not fit in the cache; export with a larger --context", "");
  fputs(prompt, stdout);
  fflush(stdout);
  for (int i = 0; i < first - 1; i++) model_step(model, tokens[i], i);
  double start = now();
  for (int i = first; i < first + count; i++) {
    tokens[i] = model_step(model, tokens[i - 1], i - 1);
    tokenizer_print(tokenizer, tokens[i], stdout);
    fflush(stdout);
  }
  double seconds = now() - start;
  printf("\ntokens:");
  for (int i = first; i < first + count; i++) printf(" %d", tokens[i]);
  printf("\n%.1f tokens/s\n", count / seconds);
  free(tokens);
}

int main(int argc, char **argv) {
  long count = argc == 4 ? strtol(argv[3], NULL, 10) : DEFAULT_TOKENS;
  if (argc < 3 || argc > 4 || !*argv[2] || count < 1 || count > INT16_MAX) {
    fputs("Usage: gpt2 FOLDER PROMPT [TOKENS]\nexport.py --out fills the FOLDER.\n", stderr);
    return 2;
  }
  setlocale(LC_CTYPE, "C.UTF-8");
  char path[PATH_MAX];
  Tokenizer *tokenizer = tokenizer_load(join(path, argv[1], "vocabulary.bin"));
  if (!tokenizer) stop("cannot read GPT-2's vocabulary from ", path);
  Model *model = model_load(argv[1]);
  generate(model, tokenizer, argv[2], (int)count);
  model_free(model);
  tokenizer_free(tokenizer);
  return 0;
}
