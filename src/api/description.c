#include "api/description.h"

#include "api/options.h"
#include "formats/json.h"
#include "runtime/features.h"
#include "runtime/native/native.h"

#include <ctype.h>

static void put_ports(Json json, const char *key, const sy_port *ports, int count) {
  Json list = put_array(json, key);
  for (const sy_port *port = ports; port < ports + count; port++) {
    Shape whole = shape_from_public(port->whole_shape), shard = shape_from_public(port->shape);
    Json entry = put_object(list, NULL);
    if (port->name) put_string(entry, "name", port->name);
    put_string(entry, "shape", shape_text(json.arena, whole));
    if (!shape_equal(whole, shard)) put_string(entry, "shard", shape_text(json.arena, shard));
    if (port->donatable) put_bool(entry, "donatable", true);
  }
}

// The element types of its parameters and results.
static void put_features(Json json, const sy_signature *signature) {
  bool is_used[DTYPE_COUNT] = {0};
  for (int i = 0; i < signature->parameter_count; i++)
    is_used[signature->parameters[i].shape.dtype] = true;
  for (int i = 0; i < signature->result_count; i++)
    is_used[signature->results[i].shape.dtype] = true;
  Json list = put_array(json, "features");
  for (Dtype dtype = DTYPE_PRED; dtype < DTYPE_COUNT; dtype++)
    if (is_used[dtype]) put_string(list, NULL, dtype_name(dtype));
}

static void put_target(Json json, const sy_executable *executable) {
  const sy_signature *signature = &executable->signature;
  Json target = put_object(json, "target");
  put_string(target, "chip", signature->devices[0]->info.kind);
  if (executable->program) put_string(target, "isa", isa_name(executable->client->isa));
  put_number(target, "replicas", signature->replica_count);
  put_number(target, "partitions", signature->partition_count);
  put_features(target, signature);
}

// A host's temporaries include scratch for each of its threads.
static void put_memory(Json json, const sy_executable *executable) {
  const sy_cost *cost = &executable->cost;
  Json memory = put_object(json, "memory");
  put_number(memory, "needed",
             (double)(cost->parameter_bytes + cost->result_bytes - cost->aliased_bytes +
                      cost->temporary_bytes));
  put_number(memory, "parameters", (double)cost->parameter_bytes);
  put_number(memory, "results", (double)cost->result_bytes);
  put_number(memory, "aliased", (double)cost->aliased_bytes);
  put_number(memory, "temporaries", (double)cost->temporary_bytes);
  put_number(memory, "constants", (double)cost->constant_bytes);
}

static void put_description(Json json, const void *context) {
  const sy_executable *executable = context;
  const sy_signature *signature = &executable->signature;
  put_string(json, "name", signature->name);
  put_string(json, "release", sy_version());
  put_target(json, executable);
  put_ports(json, "parameters", signature->parameters, signature->parameter_count);
  put_ports(json, "results", signature->results, signature->result_count);
  put_memory(json, executable);
  put_number(json, "flops", executable->cost.flops);
  put_number(json, "bytes_moved", executable->cost.bytes_moved);
  put_bool(json, "has_loops", executable->cost.has_loops);
  if (executable->program)
    put_pass_names(json, "passes", ~disabled_passes(json.arena, &executable->asked));
  put_shaping_options(put_object(json, "options"), &executable->asked);
}

Bytes description_write(Arena *arena, const sy_executable *executable) {
  return write_json(arena, put_description, executable);
}

json_t *description_read(Arena *arena, const Container *container) {
  Bytes text = container->sections[SECTION_DESCRIPTION];
  if (!text.size) return NULL;
  json_error_t error = {.text = "it is no object"};
  json_t *description = text.at[0] == '{' ? json_loadb(text.at, text.size, 0, &error) : NULL;
  if (!description)
    fail(arena, SY_DATA_LOSS, "the saved executable's description is damaged: %s", error.text);
  return description;
}

static double number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

// A file may come from anyone, and its strings must not steer a terminal.
static const char *printable(Arena *arena, const json_t *string) {
  char *text = arena_format(arena, "%s", json_is_string(string) ? json_string_value(string) : "");
  for (char *c = text; *c; c++)
    if (iscntrl((unsigned char)*c)) *c = '?';
  return text;
}

static const char *string_at(Arena *arena, const json_t *object, const char *key) {
  return printable(arena, json_object_get(object, key));
}

static double device_count(const json_t *target) {
  return number_at(target, "replicas") * number_at(target, "partitions");
}

int description_device_count(const json_t *description) {
  double count = device_count(json_object_get(description, "target"));
  return count > 0 ? (int)count : 0;
}

// A plugin does not say what its devices have, and a name that we do not know is a later release's.
static void check_features(Arena *arena, const json_t *names, const sy_device *device) {
  for (size_t i = 0; device->backend == &native_backend && i < json_array_size(names); i++) {
    sy_status status = device_check_features(device, printable(arena, json_array_get(names, i)));
    if (sy_status_code(status) == SY_FAILED_PRECONDITION) arena_raise(arena, status);
    sy_status_free(status);
  }
}

static void check_device(Arena *arena, const json_t *description, sy_device *device) {
  const json_t *target = json_object_get(description, "target");
  check_features(arena, json_object_get(target, "features"), device);
  const char *chip = string_at(arena, target, "chip");
  if (*chip && strcmp(chip, device->info.kind) != 0)
    fail(arena, SY_FAILED_PRECONDITION,
         "it was compiled for the chip \"%s\", but the device is \"%s\"; choose such a device, or "
         "compile the file again for this one",
         chip, device->info.kind);
  double needed = number_at(json_object_get(description, "memory"), "needed");
  size_t limit = device->info.is_local ? sy_device_memory_stats(device).bytes_limit : 0;
  if (limit && needed > (double)limit)
    fail(arena, SY_RESOURCE_EXHAUSTED, "it needs %.0f bytes of memory, but device %d has %zu",
         needed, device->info.id, limit);
}

void description_check_devices(Arena *arena, const json_t *description, sy_client *client,
                               const sy_compile_options *asked) {
  const json_t *target = json_object_get(description, "target");
  int available = asked->devices ? asked->device_count : client->device_count;
  for (int i = 0; i < available && i < device_count(target); i++) {
    sy_device *device = sy_client_device(client, asked->devices ? asked->devices[i] : i);
    if (device) check_device(arena, description, device);
  }
  if (device_count(target) > available)
    fail(arena, SY_FAILED_PRECONDITION, "it was compiled for %.0f devices, but has %d",
         device_count(target), available);
}

static void print_ports(Text *text, const char *heading, const json_t *ports) {
  for (size_t i = 0; i < json_array_size(ports); i++) {
    const json_t *port = json_array_get(ports, i);
    const char *name = string_at(text->arena, port, "name");
    const char *shard = string_at(text->arena, port, "shard");
    text_format(text, "%-11s%zu: %s%s%s%s%s%s\n", i ? "" : heading, i,
                string_at(text->arena, port, "shape"), *name ? " " : "", name,
                *shard ? ", in shards of " : "", shard,
                json_is_true(json_object_get(port, "donatable")) ? ", donatable" : "");
  }
}

static void print_options(Text *text, const json_t *description) {
  const json_t *passes = json_object_get(description, "passes");
  if (passes) text_format(text, "passes    %s", json_array_size(passes) ? "" : " none");
  for (size_t i = 0; i < json_array_size(passes); i++)
    text_format(text, " %s", printable(text->arena, json_array_get(passes, i)));
  if (passes) text_format(text, "\n");
  const json_t *options = json_object_get(description, "options");
  if (json_object_size(options))
    text_format(text, "options    %s\n", json_text(text->arena, options, JSON_ENSURE_ASCII));
}

void description_print(Text *text, const json_t *description) {
  Arena *arena = text->arena;
  const json_t *target = json_object_get(description, "target");
  const json_t *memory = json_object_get(description, "memory");
  const char *isa = string_at(arena, target, "isa");
  text_format(text, "name       %s\n", string_at(arena, description, "name"));
  text_format(text, "saved by   Systolic %s\n", string_at(arena, description, "release"));
  text_format(text, "target     %s, %.0f device%s%s%s\n", string_at(arena, target, "chip"),
              device_count(target), device_count(target) == 1 ? "" : "s", *isa ? ", code for " : "",
              isa);
  print_ports(text, "parameters", json_object_get(description, "parameters"));
  print_ports(text, "results", json_object_get(description, "results"));
  text_format(text,
              "memory     %.0f bytes a device (parameters %.0f, results %.0f, temporaries %.0f, "
              "less %.0f aliased), and %.0f of constants\n",
              number_at(memory, "needed"), number_at(memory, "parameters"),
              number_at(memory, "results"), number_at(memory, "temporaries"),
              number_at(memory, "aliased"), number_at(memory, "constants"));
  if (number_at(description, "flops") + number_at(description, "bytes_moved") > 0) // If counted.
    text_format(text, "work       %.0f FLOPs, %.0f bytes moved%s\n",
                number_at(description, "flops"), number_at(description, "bytes_moved"),
                json_is_true(json_object_get(description, "has_loops"))
                    ? " (counting the body of each loop once)"
                    : "");
  print_options(text, description);
}

const char *json_text(Arena *arena, const json_t *value, size_t flags) {
  size_t size = json_dumpb(value, NULL, 0, flags);
  char *text = NEW(arena, char, size + 1);
  json_dumpb(value, text, size, flags);
  return text;
}
