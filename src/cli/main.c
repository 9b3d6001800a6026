// The `systolic` command: its subcommands, its options and its help.
#include "cli/cli.h"
#include "cli/memory.h"
#include "cli/progress.h"
#include "cli/spelling.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };
enum { RUN = 1, BENCH = 2, PRINT = 4, DEVICES = 8, ESTIMATE = 16, EXEC = 32, PLAN = 64 };
enum { COMPILE = 128, INSPECT = 256, COMPARE = 512 };
enum {
  EXECUTING = RUN | BENCH | COMPARE,
  BUILDING = EXECUTING | COMPILE,
  COMPILING = BUILDING | PRINT
};
enum { MODELLING = ESTIMATE | PLAN, OPENING = RUN | BENCH | COMPILE | DEVICES | EXEC };
enum { READING = COMPILING | MODELLING, REPORTING = MODELLING | DEVICES | INSPECT };

typedef struct {
  const char *name;
  unsigned id;
  sy_status (*action)(const Options *options);
  const char *arguments, *summary, *details, *example;
} Command;

#define PROGRAM_HELP "PROGRAM is HLO, StableHLO or a saved executable, or - for standard input.\n"
#define INPUT_HELP                                                                                 \
  "An INPUT is a .npy file, for the next parameter; or a .npz or .safetensors file, whose\n"       \
  "arrays go to the parameters of the same name or number, or else in order.\n"
#define RANDOM_HELP "Parameters that get no input are random.\n"

static const Command commands[] = {
    {"run", RUN, run_command, "PROGRAM [INPUT...] [OPTION...]",
     "Run a program and summarise its results", PROGRAM_HELP INPUT_HELP,
     "model.mlir x.npy weights.safetensors --out results"},
    {"bench", BENCH, bench_command, "PROGRAM [INPUT...] [OPTION...]",
     "Time compiling and running a program", PROGRAM_HELP INPUT_HELP RANDOM_HELP,
     "model.mlir --time 0.2"},
    {"compare", COMPARE, compare_command, "PROGRAM [INPUT...] --device A,B [OPTION...]",
     "Run a program on two devices and compare the results",
     PROGRAM_HELP INPUT_HELP RANDOM_HELP "The exit status is 1 if the results diverge.\n",
     "model.mlir --device host,v5e-1 --tolerance 0.05 --bisect"},
    {"compile", COMPILE, compile_command, "PROGRAM [-o FILE] [OPTION...]",
     "Compile a program to a saved executable, or to an object file",
     PROGRAM_HELP "Without -o, it only reports the memory that the program needs.\n",
     "model.mlir -o model.sy"},
    {"inspect", INSPECT, inspect_command, "FILE [OPTION...]", "Describe a saved executable",
     "FILE is what `systolic compile -o` wrote.\n", "model.sy"},
    {"print", PRINT, print_command, "PROGRAM [OPTION...]", "Print a program as HLO text",
     PROGRAM_HELP "The compiler's options matter only with --optimized.\n",
     "model.mlir --optimized"},
    {"estimate", ESTIMATE, estimate_command, "PROGRAM --device SLICE[,SLICE...] [OPTION...]",
     "Model a program's HBM and time on a TPU slice", PROGRAM_HELP,
     "model.mlir --device v5e-8,v5p-8"},
    {"plan", PLAN, plan_command, "PROGRAM --device SLICE [OPTION...]",
     "Search for the best shardings on a TPU slice", PROGRAM_HELP, "model.mlir --device v5p-128"},
    {"devices", DEVICES, devices_command, "[OPTION...]",
     "List the devices, or describe a TPU slice", "", "--device v5p:4x4x8"},
    {"exec", EXEC, exec_command, "[OPTION...] COMMAND [ARGUMENT...]",
     "Run a command whose JAX uses the devices", "", "--device v5e-8 -- python train.py"},
    {0},
};

typedef enum { SWITCH, STRING, WHOLE, COUNT, NUMBER, PASS } FlagKind;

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
  {"-o",               "FILE",    COMPILE,   STRING,  FIELD(output_path),             "Where to write the executable"},
  {"--topology",       "NAME",    COMPILE,   STRING,  FIELD(topology),                "With --device tpu or pjrt:PATH: compile for chips not attached"},
  {"--emit",           "c",       COMPILE,   STRING,  FIELD(emit),                    "Write FILE.o and FILE.h, to link into a C or C++ program"},
  {"--cpu",            "NAME",    COMPILE,   STRING,  FIELD(cpu),                     "With --emit: host (the default), x86-64-v3, aarch64, ..."},
  {"--name",           "NAME",    COMPILE,   STRING,  FIELD(model_name),              "With --emit: the start of the header's identifiers"},
  {"--random",         "",        EXECUTING, SWITCH,  FIELD(random),                  "Fill parameters that get no input with random values"},
  {"--seed",           "N",       EXECUTING, WHOLE,   FIELD(seed),                    "Choose other random values (default 0)"},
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
  {"--device",         "NAME",    OPENING,   STRING,  FIELD(device),                  "host (the default), host-8, a virtual TPU such as v5e-8, tpu or pjrt:PATH"},
  {"--device",         "SLICE",   MODELLING, STRING,  FIELD(device),                  "The TPU slice, such as v5e-8 or v5p:4x4x8"},
  {"--device",         "A,B",     COMPARE,   STRING,  FIELD(device),                  "The two devices, such as host,v5e-1"},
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
  fputs("Systolic compiles XLA programs, and runs them on this CPU, on virtual TPUs or through a\n"
        "PJRT plugin.\n\nUsage: systolic COMMAND [ARGUMENT...]\n\n",
        stream);
  for (const Command *command = commands; command->name; command++)
    fprintf(stream, "  %-9s%s\n", command->name, command->summary);
  fputs("\n`systolic COMMAND --help` lists a command's options; `--version` gives the version.\n\n"
        "Environment:\n"
        "  SYSTOLIC_DEVICE    The device to use without --device\n"
        "  SYSTOLIC_THREADS   The most threads to use\n"
        "  SYSTOLIC_ISA       The highest instruction set to use\n"
        "  SYSTOLIC_EXECUTOR  auto, interpreter or native\n"
        "  SYSTOLIC_CACHE     The directory of the disk cache, or off\n"
        "  SYSTOLIC_CACHE_MB  The most mebibytes that it may hold\n"
        "  SYSTOLIC_PROFILE   Where to write a trace\n"
        "  SYSTOLIC_TIMEOUT   The seconds that a rank of mpirun waits for another\n",
        stream);
}

static void print_help(const Command *command) {
  enum { HELP_COLUMN = 24 };
  printf("Usage: systolic %s %s\n\n%s.\n%s\n", command->name, command->arguments, command->summary,
         command->details);
  for (const Flag *flag = flags; flag->name; flag++) {
    if (!(flag->commands & command->id)) continue;
    int width = printf("  %s %s", flag->name, flag->argument);
    printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
  }
  if (command->id & COMPILING) {
    printf("\nPasses:");
    for (int i = 0; sy_pass_name(i); i++) printf(" %s", sy_pass_name(i));
    putchar('\n');
  }
  printf("\nExample: systolic %s %s\n", command->name, command->example);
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
  static const char *const expected[] = {
      [WHOLE] = "whole number", [COUNT] = "positive integer", [NUMBER] = "positive number"};
  bool is_in_range = (flag->kind == WHOLE ? number >= 0 : number > 0) && number <= INT_MAX;
  if (*end || !is_in_range || (flag->kind != NUMBER && number != floor(number)))
    usage_error(command, "%s takes a %s, not '%s'", flag->name, expected[flag->kind], text);
  return number;
}

static void append_pass(const char **list, const char *name) {
  char *joined = *list ? allocate_format("%s,%s", *list, name) : allocate_format("%s", name);
  free((char *)*list);
  *list = joined;
}

static const Flag *find_flag(const Command *command, const char *name) {
  const Flag *similar = NULL;
  for (const Flag *flag = flags; flag->name; flag++) {
    if (!(flag->commands & command->id)) continue;
    if (!strcmp(flag->name, name)) return flag;
    if (!similar && resembles(name, flag->name)) similar = flag;
  }
  if (similar)
    usage_error(command, "%s has no option %s; did you mean %s?", command->name, name,
                similar->name);
  usage_error(command, "%s has no option %s", command->name, name);
}

// Applies the option at `*word`, as `--name value` or `--name=value`, and returns its last word.
static char **apply_flag(const Command *command, char **word, Options *options) {
  char *value = *word;
  const Flag *flag = find_flag(command, strsep(&value, "="));
  void *field = (char *)options + flag->field;
  if (flag->kind == SWITCH) {
    if (value) usage_error(command, "%s takes no value", flag->name);
    *(bool *)field = true;
    return word;
  }
  if (!value) value = *++word;
  if (!value || !*value) usage_error(command, "%s needs a value: %s", flag->name, flag->argument);
  if (flag->kind == STRING) *(const char **)field = value;
  if (flag->kind == WHOLE || flag->kind == COUNT)
    *(int *)field = (int)parse_number(command, flag, value);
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
    usage_error(command, "unexpected argument '%s'; the usage is: systolic %s %s", words[programs],
                command->name, command->arguments);
  if (command->id & MODELLING && !options.device && !getenv("SYSTOLIC_DEVICE"))
    usage_error(command, "%s needs a TPU slice, as in --device v5e-8", command->name);
  words[count] = NULL;
  options.program = programs ? words[0] : NULL;
  options.inputs = words + programs;
  options.input_count = count - programs;
  return options;
}

static const Command *find_command(const char *name) {
  const Command *similar = NULL;
  for (const Command *command = commands; command->name; command++) {
    if (!strcmp(command->name, name)) return command;
    if (!similar && resembles(name, command->name)) similar = command;
  }
  if (*name == '-') usage_error(NULL, "a command must come before the option %s", name);
  if (similar) usage_error(NULL, "there is no command '%s'; did you mean %s?", name, similar->name);
  if (!access(name, F_OK))
    usage_error(NULL, "there is no command '%s'; did you mean `systolic run %s`?", name, name);
  usage_error(NULL, "there is no command '%s'", name);
}

static sy_status dispatch(char **words) {
  const Command *command = find_command(*words);
  Options options = parse_options(command, words + 1);
  sy_status status = command->action(&options);
  progress_end(); // A failure may have cut a stage short.
  free((char *)options.compile.disabled_passes);
  return status;
}

int main(int count, char **words) {
  if (count < 2) {
    print_overview(stderr);
    return EXIT_USAGE;
  }
  sy_status status = NULL;
  bool is_help = asks_for_help(words[1]) || !strcmp(words[1], "help");
  if (is_help && count > 2)
    print_help(find_command(words[2]));
  else if (is_help)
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
