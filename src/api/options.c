#include "api/options.h"

#include "base/file.h"
#include "base/members.h"
#include "passes/bf16_products.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(SY_COMPRESS_BF16 == (int)COMPRESS_BF16 && SY_COMPRESS_INT8 == (int)COMPRESS_INT8,
               "the public compressions are the internal ones");

const char *sy_pass_name(int index) {
  static const char *const names[] = {
#define X(NAME, name) name,
      PASSES(X)
#undef X
  };
  return index >= 0 && index < PASS_COUNT ? names[index] : NULL;
}

static Pass find_pass(Arena *arena, const char *name) {
  Text known = {.arena = arena};
  for (int pass = 0; pass < PASS_COUNT; pass++) {
    if (strcmp(name, sy_pass_name(pass)) == 0) return (Pass)pass;
    text_format(&known, "%s%s", pass ? ", " : "", sy_pass_name(pass));
  }
  fail(arena, SY_INVALID_ARGUMENT, "unknown pass \"%s\"; the passes are %s", name,
       text_string(&known));
}

unsigned disabled_passes(Arena *arena, const sy_compile_options *asked) {
  unsigned passes = asked->unoptimized ? (1U << PASS_COUNT) - 1 : 0;
  for (const char *list = asked->disabled_passes; list && *list;) {
    size_t length = strcspn(list, ",");
    passes |= 1U << find_pass(arena, arena_string(arena, list, length));
    list += length + (list[length] == ',');
  }
  return passes;
}

static Executor choose_executor(Arena *arena, sy_executor asked) {
  switch (asked) {
  case SY_EXECUTOR_AUTO: return EXECUTOR_AUTO;
  case SY_EXECUTOR_INTERPRETER: return EXECUTOR_INTERPRETER;
  case SY_EXECUTOR_NATIVE: return EXECUTOR_NATIVE;
  case SY_EXECUTOR_DEFAULT: break;
  default: fail(arena, SY_INVALID_ARGUMENT, "%d is not an executor", (int)asked);
  }
  const char *name = getenv("SYSTOLIC_EXECUTOR");
  if (!name || !*name || strcmp(name, "auto") == 0) return EXECUTOR_AUTO;
  if (strcmp(name, "interpreter") == 0) return EXECUTOR_INTERPRETER;
  if (strcmp(name, "native") == 0) return EXECUTOR_NATIVE;
  fail(arena, SY_INVALID_ARGUMENT,
       "SYSTOLIC_EXECUTOR is \"%s\"; expected auto, interpreter or native", name);
}

static void dump(void *context, const char *file_name, const char *text) {
  const Settings *settings = context;
  Arena *arena = settings->arena;
  const char *path = arena_format(arena, "%s/%s", settings->asked.dump_directory, file_name);
  file_write(arena, path, &(Bytes){text, strlen(text)}, 1, (FileOptions){0});
}

void settings_resolve(Settings *settings, Isa isa) {
  const sy_compile_options *asked = &settings->asked;
  Arena *arena = settings->arena;
  if (asked->fusion_limit < 0)
    fail(arena, SY_INVALID_ARGUMENT, "the fusion limit is %d; expected a positive number",
         asked->fusion_limit);
  if ((unsigned)asked->gradient_compression > SY_COMPRESS_INT8)
    fail(arena, SY_INVALID_ARGUMENT, "%d is not a compression", (int)asked->gradient_compression);
  if (asked->devices && asked->device_count < 0)
    fail(arena, SY_INVALID_ARGUMENT, "%d is not a count of devices", asked->device_count);
  settings->compiler =
      (CompileOptions){.disabled_passes = disabled_passes(arena, asked),
                       .fusion_limit = asked->fusion_limit,
                       .isa = isa,
                       .gradient_compression = (Compression)asked->gradient_compression};
  settings->executor = choose_executor(arena, asked->executor);
  if (asked->dump_directory && *asked->dump_directory) {
    make_directories(arena, asked->dump_directory, 0777);
    settings->compiler.dump = dump;
    settings->compiler.dump_context = settings;
  }
}

Module module_as_asked(Module module, const sy_compile_options *asked) {
  return asked->bf16_products ? round_products_to_bf16(&module) : module;
}

typedef struct {
  const char *name; // Saved files hold it, so it never changes.
  size_t offset;
  bool is_switch; // A bool; otherwise an int.
} ShapingOption;

// Every member of sy_compile_options, in order. One that shapes the compiled program goes into the
// keys of caches and into saved files; so does `disabled_passes`, by code of its own.
// clang-format off
#define OPTIONS(SHAPING, OTHER)                                                                    \
  SHAPING(unoptimized) OTHER(disabled_passes) SHAPING(fusion_limit) OTHER(executor)                \
  SHAPING(lift_constants) OTHER(dump_directory) OTHER(bind) OTHER(bind_context) OTHER(devices)     \
  OTHER(device_count) SHAPING(replicate_parameters) SHAPING(replicate_results)                     \
  SHAPING(gradient_compression) SHAPING(auto_shard) SHAPING(bf16_products) OTHER(uncached)         \
  OTHER(trust_saved_code)
// clang-format on

#define ROW(member)                                                                                \
  {#member, offsetof(sy_compile_options, member),                                                  \
   _Generic((sy_compile_options){0}.member, bool: true, int: false, unsigned: false)},
#define NO_ROW(member)
#define ASKED(member) asked->member,

static const ShapingOption shaping_options[] = {OPTIONS(ROW, NO_ROW){0}};

static int get_option(const sy_compile_options *options, const ShapingOption *option) {
  const void *member = (const char *)options + option->offset;
  return option->is_switch ? *(const bool *)member : *(const int *)member;
}

static void set_option(sy_compile_options *options, const ShapingOption *option, int value) {
  void *member = (char *)options + option->offset;
  if (option->is_switch)
    *(bool *)member = value;
  else
    *(int *)member = value;
}

void put_shaping_options(Json json, const void *options) {
  const sy_compile_options *asked = options;
  ASSERT_ALL_MEMBERS(sy_compile_options, OPTIONS(ASKED, ASKED));
  for (const ShapingOption *option = shaping_options; option->name; option++) {
    int value = get_option(asked, option);
    if (value && option->is_switch) put_bool(json, option->name, true);
    if (value && !option->is_switch) put_number(json, option->name, value);
  }
  unsigned disabled =
      disabled_passes(json.arena, &(sy_compile_options){.disabled_passes = asked->disabled_passes});
  if (disabled) put_pass_names(json, "disabled_passes", disabled);
}

void put_pass_names(Json json, const char *key, unsigned passes) {
  Json list = put_array(json, key);
  for (int pass = 0; pass < PASS_COUNT; pass++)
    if (passes >> pass & 1) put_string(list, NULL, sy_pass_name(pass));
}

void add_shaping_options(Arena *arena, const json_t *saved, sy_compile_options *asked) {
  for (const ShapingOption *option = shaping_options; option->name; option++) {
    const json_t *value = json_object_get(saved, option->name);
    if (!get_option(asked, option))
      set_option(asked, option, json_is_true(value) ? 1 : (int)json_integer_value(value));
  }
  Text list = {arena};
  text_format(&list, "%s", asked->disabled_passes ? asked->disabled_passes : "");
  const json_t *names = json_object_get(saved, "disabled_passes");
  for (size_t i = 0; i < json_array_size(names); i++) {
    const char *name = json_string_value(json_array_get(names, i));
    for (int pass = 0; name && pass < PASS_COUNT; pass++)
      if (strcmp(name, sy_pass_name(pass)) == 0)
        text_format(&list, "%s%s", list.size && list.at[list.size - 1] != ',' ? "," : "", name);
  }
  asked->disabled_passes = text_string(&list);
}

sy_compile_options keep_options(Arena *arena, const sy_compile_options *asked) {
  sy_compile_options kept = {.executor = asked->executor, .uncached = asked->uncached};
  for (const ShapingOption *option = shaping_options; option->name; option++)
    set_option(&kept, option, get_option(asked, option));
  kept.disabled_passes = arena_text(arena, asked->disabled_passes);
  return kept;
}
