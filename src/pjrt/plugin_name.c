#include "pjrt/plugin_name.h"

#include "tpu/discovery.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char PREFIX[] = "pjrt:";

static bool names_libtpu(const char *name) {
  return strcspn(name, "?") == strlen("tpu") && !strncasecmp(name, "tpu", strlen("tpu"));
}

bool names_a_plugin(const char *name) {
  return names_libtpu(name) || !strncasecmp(name, PREFIX, strlen(PREFIX));
}

// Values

static PJRT_NamedValue text_value(Arena *arena, const char *text, size_t size) {
  return (PJRT_NamedValue){.type = PJRT_NamedValue_kString,
                           .string_value = arena_string(arena, text, size),
                           .value_size = size};
}

static PJRT_NamedValue list_value(Ints ints) {
  return (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64List,
                           .int64_array_value = ints.at,
                           .value_size = (size_t)ints.count};
}

// Returns false for JSON that PJRT has no type for.
static bool value_of_json(Arena *arena, const json_t *json, PJRT_NamedValue *value) {
  *value = (PJRT_NamedValue){.value_size = 1};
  if (json_is_string(json)) {
    *value = text_value(arena, json_string_value(json), json_string_length(json));
  } else if (json_is_boolean(json)) {
    value->type = PJRT_NamedValue_kBool;
    value->bool_value = json_is_true(json);
  } else if (json_is_integer(json)) {
    value->type = PJRT_NamedValue_kInt64;
    value->int64_value = json_integer_value(json);
  } else if (json_is_real(json)) {
    value->type = PJRT_NamedValue_kFloat;
    value->float_value = (float)json_real_value(json);
  } else {
    Ints ints = NO_INTS;
    for (size_t i = 0; json_is_integer(json_array_get(json, i)); i++)
      PUSH(arena, &ints, json_integer_value(json_array_get(json, i)));
    *value = list_value(ints);
    return json_is_array(json) && json_array_size(json) == (size_t)ints.count;
  }
  return true;
}

// A later value replaces an earlier one.
static void set_option(Arena *arena, PluginChoice *choice, const char *name,
                       PJRT_NamedValue value) {
  value.struct_size = sizeof value;
  value.name_size = strlen(name);
  value.name = arena_string(arena, name, value.name_size);
  EACH (option, choice->options)
    if (!strcmp(option->name, name)) {
      *option = value;
      return;
    }
  PUSH(arena, &choice->options, value);
}

// Reading JSON. Jansson's objects are not the arena's, so they are used under a guard.

typedef struct {
  Arena *arena;
  PluginChoice *choice;
  const char *name; // Of the option, or of the file.
  json_t *json;
} Reading;

static void read_and_release(void (*read)(void *reading), Reading reading) {
  sy_status status = arena_guard(reading.arena, read, &reading);
  json_decref(reading.json);
  arena_require(reading.arena, status);
}

static void read_option(void *context) {
  const Reading *r = context;
  PJRT_NamedValue value;
  if (!value_of_json(r->arena, r->json, &value))
    fail(r->arena, SY_INVALID_ARGUMENT,
         "the option %s must be a string, a number, true, false or a list of integers", r->name);
  set_option(r->arena, r->choice, r->name, value);
}

// The file that JAX takes in PJRT_NAMES_AND_LIBRARY_PATHS.
static void read_configuration(void *context) {
  const Reading *r = context;
  const char *path = json_string_value(json_object_get(r->json, "library_path")), *name;
  if (!path) fail(r->arena, SY_INVALID_ARGUMENT, "%s has no \"library_path\"", r->name);
  r->choice->path = arena_format(r->arena, "%s", path);
  json_t *options = json_object_get(r->json, "create_options"), *value;
  json_object_foreach(options, name, value) {
    read_option(&(Reading){r->arena, r->choice, name, value});
  }
}

static void read_file(Arena *arena, PluginChoice *choice, const char *path) {
  json_error_t error;
  json_t *json = json_load_file(path, 0, &error);
  if (!json) fail(arena, SY_INVALID_ARGUMENT, "%s: %s", path, error.text);
  read_and_release(read_configuration, (Reading){arena, choice, path, json});
}

// A value that is not JSON is a string.
static void read_query(Arena *arena, PluginChoice *choice, const char *query) {
  char *rest = arena_format(arena, "%s", query);
  for (char *name; (name = strsep(&rest, "&"));) {
    char *text = strchr(name, '=');
    if (!text || text == name)
      fail(arena, SY_INVALID_ARGUMENT, "expected an option as name=value, found \"%s\"", name);
    *text++ = '\0';
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json)
      read_and_release(read_option, (Reading){arena, choice, name, json});
    else
      set_option(arena, choice, name, text_value(arena, text, strlen(text)));
  }
}

// libtpu has its own spelling of a slice, and needs telling how its chips are grouped.
static void describe_topology(Arena *arena, PluginChoice *choice, const char *name) {
  choice->topology = name;
  if (!names_a_slice(name)) return;
  const Slice *slice = slice_from_name(arena, name);
  const Chip *chip = &slice->chip;
  const int *dims = slice->dims;
  const char *prefix = !strcmp(chip->name, "v5p")  ? "v5"
                       : !strcmp(chip->name, "7x") ? "tpu7x"
                                                   : chip->name;
  choice->topology = arena_format(arena, "%s:%dx%d%s", prefix, dims[0], dims[1],
                                  chip->pod_dims[2] ? arena_format(arena, "x%d", dims[2]) : "");
  const char *cores = chip->cores_per_chip > chip->devices_per_chip ? "megacore" : "default";
  set_option(arena, choice, "chip_config_name", text_value(arena, cores, strlen(cores)));
  Ints host = ints_copy(arena, INTS(min64(dims[0], 2), min64(dims[1], 2), 1));
  set_option(arena, choice, "chips_per_host_bounds", list_value(host));
  set_option(arena, choice, "num_slices",
             (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64,
                               .int64_value = slice->slice_count,
                               .value_size = 1});
}

PluginChoice choose_plugin(Arena *arena, const DeviceRequest *request) {
  const char *name = request->name, *query = strchr(name, '?');
  PluginChoice choice = {.topology = request->topology};
  if (names_libtpu(name)) {
    if (request->topology)
      describe_topology(arena, &choice, request->topology);
    else
      require_tpu_chips(arena);
    choice.path = require_libtpu(arena);
  } else {
    name += strlen(PREFIX);
    choice.path = arena_string(arena, name, strcspn(name, "?"));
    if (!*choice.path)
      fail(arena, SY_INVALID_ARGUMENT, "expected a plugin's path after %s", PREFIX);
    const char *suffix = strrchr(choice.path, '.');
    if (suffix && !strcasecmp(suffix, ".json")) read_file(arena, &choice, choice.path);
    if (!strchr(choice.path, '/')) choice.path = arena_format(arena, "./%s", choice.path);
  }
  if (query) read_query(arena, &choice, query + 1);
  return choice;
}
