// The `systolic` command: its subcommands, its options and its help.
#include "cli/cli.h"
#include "cli/memory.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };
enum { RUN = 1, BENCH = 2, PRINT = 4, DEVICES = 8, ESTIMATE = 16, EXEC = 32, PLAN = 64 };
enum { COMPILE = 128, INSPECT = 256, COMPARE = 512 };
enum {
  EXECUTING = RUN | BENCH | COMPARE,
  BUILDING = EXECUTING | COMPILE,
  COMPILING = BUILDING | PRINT
};
enum { READING = COMPILING | ESTIMATE | PLAN, REPORTING = ESTIMATE | PLAN | DEVICES | INSPECT };
enum { TARGETING = ~(PRINT | INSPECT) };

typedef struct {
  const char *name;
  unsigned id;
  sy_status (*action)(const Options *options);
  const char *arguments, *summary, *details;
} Command;

#define PROGRAM_HELP "PROGRAM is HLO, StableHLO or a saved executable, or - for standard input.\n"
#define INPUT_HELP                                                                                 \
  "An INPUT is a .npy file, for the next parameter; or a .npz or .safetensors file, whose\n"       \
  "arrays go to the parameters of the same name or number, or else in order.\n"

static const Command commands[] = {
    {"run", RUN, run_command, "PROGRAM [INPUT...] ", "Run a program and summarise its results",
     PROGRAM_HELP INPUT_HELP},
    {"bench", BENCH, bench_command, "PROGRAM [INPUT...] ", "Time compiling and running a program",
     PROGRAM_HELP INPUT_HELP "Parameters that get no input are random.\n"},
    {"compare", COMPARE, compare_command, "PROGRAM [INPUT...] --device A,B ",
     "Run a program on two devices and compare the results",
     PROGRAM_HELP INPUT_HELP "Parameters that get no input are random.\n"},
    {"compile", COMPILE, compile_command, "PROGRAM ", "Compile a program, and save it",
     PROGRAM_HELP},
    {"inspect", INSPECT, inspect_command, "FILE ", "Describe a saved executable", ""},
    {"print", PRINT, print_command, "PROGRAM ", "Print a program as HLO text", PROGRAM_HELP},
    {"estimate", ESTIMATE, estimate_command, "PROGRAM ",
     "Model a program's HBM and time on a TPU slice",
     PROGRAM_HELP "--device takes a slice such as v5p-128, or several with commas to compare.\n"},
    {"plan", PLAN, plan_command, "PROGRAM ", "Search for the best shardings on a TPU slice",
     PROGRAM_HELP},
    {"devices", DEVICES, devices_command, "", "List the devices", ""},
    {"exec", EXEC, exec_command, "[OPTION...] COMMAND [ARGUMENT...]",
     "Run a command whose JAX uses the devices", ""},
    {0},
};

typedef enum { SWITCH, STRING, COUNT, NUMBER, PASS } FlagKind;

typedef struct {
  const char *name, *argument;
  unsigned commands;
  FlagKind kind;
  size_t field;
  const char *help;
} Flag;

#define FIELD(member) offsetof(Options, member)

// clang-format off
static const Flag flags[] = {
  {"--out",            "DIR",     RUN,       STRING,  FIELD(out_directory),           "Write the results as DIR/0.npy, DIR/1.npy, ..."},
  {"-o",               "FILE",    COMPILE,   STRING,  FIELD(output_path),             "Where to write"},
  {"--topology",       "NAME",    COMPILE,   STRING,  FIELD(topology),                "With --device tpu or pjrt:PATH: compile for chips not attached"},
  {"--emit",           "c",       COMPILE,   STRING,  FIELD(emit),                    "Write FILE.o and FILE.h, to link into a C or C++ program"},
  {"--cpu",            "NAME",    COMPILE,   STRING,  FIELD(cpu),                     "With --emit: host (the default), x86-64-v3, aarch64, ..."},
  {"--name",           "NAME",    COMPILE,   STRING,  FIELD(model_name),              "With --emit: the start of the header's identifiers"},
  {"--random",         "",        EXECUTING, SWITCH,  FIELD(random),                  "Fill parameters that get no input with random values"},
  {"--seed",           "N",       EXECUTING, COUNT,   FIELD(seed),                    "Choose other random values"},
  {"--time",           "SECONDS", BENCH,     NUMBER,  FIELD(seconds),                 "How long to keep running (default 1)"},
  {"--profile",        "FILE",    RUN|BENCH, STRING,  FIELD(profile_path),            "Write a trace that Perfetto opens"},
  {"--no-steps",       "",        BENCH,     SWITCH,  FIELD(no_steps),                "Leave out the costliest steps"},
  {"--trust-code",     "",        RUN|BENCH, SWITCH,  FIELD(compile.trust_saved_code),"Run the machine code in a saved executable"},
  {"--bisect",         "",        COMPARE,   SWITCH,  FIELD(bisect),                  "Find the first op that diverges"},
  {"--tolerance",      "ERROR",   COMPARE,   NUMBER,  FIELD(tolerance),               "The relative error to allow (default 1e-4 for f32)"},
  {"--exact",          "",        COMPARE,   SWITCH,  FIELD(exact),                   "Allow no error"},
  {"--optimized",      "",        PRINT,     SWITCH,  FIELD(optimized),               "Print the graph as the passes leave it"},
  {"--json",           "",        REPORTING, SWITCH,  FIELD(json),                    "Print JSON"},
  {"--html",           "FILE",    ESTIMATE,  STRING,  FIELD(html_path),               "Also write a page with plots"},
  {"--device",         "NAME",    TARGETING, STRING,  FIELD(device),                  "The device (default $SYSTOLIC_DEVICE, or host)"},
  {"--auto-shard",     "",        BUILDING,  SWITCH,  FIELD(compile.auto_shard),      "Shard over the devices as `systolic plan` advises"},
  {"--entry",          "NAME",    READING,   STRING,  FIELD(entry),                   "The function to start from"},
  {"--case",           "N",       READING,   COUNT,   FIELD(only_case),               "Take only the Nth of the cases between `// -----` lines"},
  {"-O0",              "",        COMPILING, SWITCH,  FIELD(compile.unoptimized),     "Turn every pass off, constant folding included"},
  {"--disable-pass",   "NAME",    COMPILING, PASS,    FIELD(compile.disabled_passes), "Turn one pass off; may be repeated"},
  {"--fusion-limit",   "N",       BUILDING,  COUNT,   FIELD(compile.fusion_limit),    "Put at most N ops in a kernel"},
  {"--bf16",           "",        COMPILING, SWITCH,  FIELD(compile.bf16_products),   "Multiply f32 dots and convolutions in bf16, summing in f32"},
  {"--lift-constants", "",        COMPILING, SWITCH,  FIELD(compile.lift_constants),  "Hide the values of constants from the optimiser"},
  {"--dump",           "DIR",     COMPILING, STRING,  FIELD(compile.dump_directory),  "Write each stage of compilation to DIR"},
  {0},
};
// clang-format on

static void print_overview(FILE *stream) {
  fputs("Systolic compiles and runs XLA programs.\n\nUsage: systolic COMMAND [ARGUMENT...]\n\n",
        stream);
  for (const Command *command = commands; command->name; command++)
    fprintf(stream, "  %-9s%s\n", command->name, command->summary);
  fputs("\n`systolic COMMAND --help` lists a command's options; `--version` gives the version.\n\n"
        "Environment:\n"
        "  SYSTOLIC_DEVICE    The default device\n"
        "  SYSTOLIC_THREADS   The most threads to use\n"
        "  SYSTOLIC_ISA       The highest instruction set to use\n"
        "  SYSTOLIC_EXECUTOR  auto, interpreter or native\n"
        "  SYSTOLIC_CACHE     The directory of the disk cache, or off\n"
        "  SYSTOLIC_CACHE_MB  The most that it may hold\n"
        "  SYSTOLIC_PROFILE   Where to write a trace\n",
        stream);
}

static void print_help(const Command *command) {
  enum { HELP_COLUMN = 24 };
  printf("Usage: systolic %s %s%s\n\n%s.\n%s\n", command->name, command->arguments,
         command->id == EXEC ? "" : "[OPTION...]", command->summary, command->details);
  for (const Flag *flag = flags; flag->name; flag++) {
    if (!(flag->commands & command->id)) continue;
    int width = printf("  %s %s", flag->name, flag->argument);
    printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
  }
  if (!(command->id & COMPILING)) return;
  printf("\nPasses:");
  for (int i = 0; sy_pass_name(i); i++) printf(" %s", sy_pass_name(i));
  putchar('\n');
}

__attribute__((format(printf, 2, 3))) static _Noreturn void usage_error(const Command *command,
                                                                        const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("systolic: ", stderr);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fprintf(stderr, "\nTry `systolic %s%s--help`.\n", command ? command->name : "",
          command ? " " : "");
  exit(EXIT_USAGE);
}

static double parse_number(const Command *command, const Flag *flag, const char *text) {
  char *end;
  double number = strtod(text, &end);
  bool is_whole = flag->kind == COUNT;
  if (*end || !(number > 0 && number <= INT_MAX) || (is_whole && number != floor(number)))
    usage_error(command, "%s takes a positive %s, not '%s'", flag->name,
                is_whole ? "integer" : "number", text);
  return number;
}

static void append_pass(const char **list, const char *name) {
  char *joined = *list ? allocate_format("%s,%s", *list, name) : allocate_format("%s", name);
  free((char *)*list);
  *list = joined;
}

// Applies the option at `*word`, as `--name value` or `--name=value`, and returns its last word.
static char **apply_flag(const Command *command, char **word, Options *options) {
  size_t length = strcspn(*word, "=");
  const Flag *flag = flags;
  while (flag->name && (strlen(flag->name) != length || strncmp(flag->name, *word, length) != 0))
    flag++;
  if (!flag->name || !(flag->commands & command->id))
    usage_error(command, "%s has no option %.*s", command->name, (int)length, *word);

  void *field = (char *)options + flag->field;
  const char *value = (*word)[length] ? *word + length + 1 : NULL;
  if (flag->kind == SWITCH) {
    if (value) usage_error(command, "%s takes no value", flag->name);
    *(bool *)field = true;
    return word;
  }
  if (!value) value = *++word;
  if (!value || !*value) usage_error(command, "%s needs a value: %s", flag->name, flag->argument);
  if (flag->kind == STRING) *(const char **)field = value;
  if (flag->kind == COUNT) *(int *)field = (int)parse_number(command, flag, value);
  if (flag->kind == NUMBER) *(double *)field = parse_number(command, flag, value);
  if (flag->kind == PASS) append_pass((const char **)field, value);
  return word;
}

static bool asks_for_help(const char *word) {
  return !strcmp(word, "--help") || !strcmp(word, "-h");
}

// Moves the words that are not options to the front of `words`.
static Options parse_options(const Command *command, char **words) {
  Options options = {.seconds = 1};
  int count = 0;
  bool options_ended = false;
  for (char **word = words; *word; word++) {
    if (options_ended || **word != '-' || !strcmp(*word, "-")) {
      words[count++] = *word;
      options_ended |= command->id == EXEC;
    } else if (!strcmp(*word, "--")) {
      options_ended = true;
    } else if (asks_for_help(*word)) {
      print_help(command);
      exit(EXIT_SUCCESS);
    } else {
      word = apply_flag(command, word, &options);
    }
  }
  int programs = command->id & (READING | INSPECT) ? 1 : 0;
  if (count < programs)
    usage_error(command, "%s needs a %s", command->name,
                command->id == INSPECT ? "FILE" : "PROGRAM");
  if (!count && command->id == EXEC) usage_error(command, "exec needs a COMMAND");
  if (count > programs && !(command->id & (EXECUTING | EXEC)))
    usage_error(command, "unexpected argument '%s'", words[programs]);
  words[count] = NULL;
  options.program = programs ? words[0] : NULL;
  options.inputs = words + programs;
  options.input_count = count - programs;
  return options;
}

static sy_status dispatch(char **words) {
  const Command *command = commands;
  while (command->name && strcmp(command->name, *words) != 0) command++;
  if (!command->name) usage_error(NULL, "there is no command '%s'", *words);
  Options options = parse_options(command, words + 1);
  sy_status status = command->action(&options);
  free((char *)options.compile.disabled_passes);
  return status;
}

int main(int count, char **words) {
  if (count < 2) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  sy_status status = NULL;
  if (asks_for_help(words[1]) || !strcmp(words[1], "help"))
    print_overview(stdout);
  else if (!strcmp(words[1], "--version"))
    printf("systolic %s\n", sy_version());
  else
    status = dispatch(words + 1);
  if ((fflush(stdout) || ferror(stdout)) && !status)
    status = sy_status_make(SY_DATA_LOSS, "cannot write the output: %s", strerror(errno));
  if (!status) return EXIT_SUCCESS;
  fprintf(stderr, "systolic: %s\n", sy_status_message(status));
  sy_status_free(status);
  return EXIT_FAILURE;
}
