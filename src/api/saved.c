// Saving an executable, and compiling bytes, which may be a saved one.
#include "api/compile.h"
#include "api/description.h"
#include "api/options.h"
#include "api/program.h"
#include "api/report.h"
#include "base/file.h"
#include "formats/hlo_writer.h"
#include "systolic_cache.h"

typedef struct {
  Arena arena;
  const sy_executable *executable;
  const char *path;
  sy_executable *from_text;
} Saving;

static sy_compile_options options_with_devices(Arena *arena, const sy_executable *executable) {
  sy_compile_options options = executable->asked;
  int *ids = NEW(arena, int, executable->device_ids.count);
  EACH (id, executable->device_ids) ids[options.device_count++] = (int)*id;
  options.devices = ids;
  return options;
}

static Origin as_text(Arena *arena, const sy_executable *built) {
  Module module = module_in(arena, built->origin.program);
  Text text = {arena};
  write_hlo_with_ports(&text, &module);
  return (Origin){{text.at, text.size}, {built->signature.name}};
}

typedef struct {
  Arena *arena;
  const sy_executable *executable;
  Bytes image;
} Imaging;

static void ask_backend(void *context) {
  Imaging *imaging = context;
  imaging->image = imaging->executable->client->backend->save(imaging->executable, imaging->arena);
}

// A file works without one, and some plugins can save nothing.
static Bytes image_of(Arena *arena, const sy_executable *executable) {
  Imaging imaging = {arena, executable};
  sy_status_free(arena_guard(arena, ask_backend, &imaging));
  return imaging.image;
}

// The code in a file must be that of the file's own program, so text is compiled again.
static void add_image(Saving *s, const Origin *origin, Container *container) {
  Arena *arena = &s->arena;
  const sy_executable *executable = s->executable;
  sy_client *client = executable->client;
  sy_compile_options options = options_with_devices(arena, executable);
  sy_status status = NULL;
  if (!executable->origin.bytes.at) {
    status = compile_unbound(client, origin, &options, &s->from_text);
    executable = s->from_text;
  }
  if (!status && executable->program) status = program_compile_kernels(executable->program);
  arena_require(arena, status);
  executable_write_back_news(executable);
  Digest key = compilation_key(arena, client, origin, &options);
  container->sections[SECTION_KEY] = (Bytes){arena_copy(arena, &key, sizeof key), sizeof key};
  container->sections[SECTION_IMAGE] = image_of(arena, executable);
}

static void save(void *context) {
  Saving *s = context;
  Arena *arena = &s->arena;
  const sy_executable *executable = s->executable;
  Origin origin = executable->origin.bytes.at ? executable->origin : as_text(arena, executable);
  Container container = origin_container(&origin);
  container.sections[SECTION_DESCRIPTION] = description_write(arena, executable);
  add_image(s, &origin, &container);
  Bytes bytes = container_bytes(arena, &container);
  file_write(arena, s->path, &bytes, 1, (FileOptions){.is_durable = true});
}

sy_status sy_executable_save(sy_executable *executable, const char *path) {
  Saving saving = {.executable = executable, .path = path};
  sy_status status = arena_guard(&saving.arena, save, &saving);
  sy_executable_release(saving.from_text);
  arena_release(&saving.arena);
  return status;
}

typedef struct {
  Arena arena;
  sy_client *client;
  Bytes bytes; // Or, if `at` is NULL, those of the file `name`.
  const char *name, *entry;
  sy_compile_options options;
  Container container;
  json_t *description;
  Origin origin;
} Loading;

// The search for shardings takes all the client's devices, unless it is told which.
static void keep_device_count(Loading *l) {
  int count = description_device_count(l->description);
  if (!count || count == l->client->device_count) return;
  int *ids = NEW(&l->arena, int, count);
  for (int i = 0; i < count; i++) ids[i] = i;
  l->options.devices = ids;
  l->options.device_count = count;
}

static void apply_description(void *context) {
  Loading *l = context;
  l->description = description_read(&l->arena, &l->container);
  if (!l->description) return;
  description_check_devices(&l->arena, l->description, l->client, &l->options);
  bool shards_anew = l->options.auto_shard;
  add_shaping_options(&l->arena, json_object_get(l->description, "options"), &l->options);
  if (l->options.auto_shard && !shards_anew && !l->options.devices) keep_device_count(l);
}

static void open_bytes(void *context) {
  Loading *l = context;
  Bytes bytes = l->bytes.at ? l->bytes : file_read(&l->arena, l->name);
  l->origin = origin_of_bytes(&l->arena, bytes, l->name, l->entry, &l->container);
  sy_status status = arena_guard(&l->arena, apply_description, l);
  if (status)
    arena_raise(&l->arena, status_prefix(status, "%s", l->name ? l->name : "saved executable"));
}

static sy_status load(Loading *l, const sy_compile_options *options,
                      sy_executable **out_executable) {
  if (options) l->options = *options;
  sy_status status = arena_guard(&l->arena, open_bytes, l);
  if (!status)
    status = compile_origin(l->client, &l->origin, &l->options,
                            l->options.trust_saved_code ? &l->container : NULL, out_executable);
  json_decref(l->description);
  arena_release(&l->arena);
  return status;
}

sy_status sy_compile_bytes(sy_client *client, const void *bytes, size_t size, const char *name,
                           const char *entry, const sy_compile_options *options,
                           sy_executable **out_executable) {
  Loading l = {.client = client, .bytes = {size ? bytes : "", size}, .name = name, .entry = entry};
  return load(&l, options, out_executable);
}

sy_status sy_compile_file(sy_client *client, const char *path, const sy_compile_options *options,
                          sy_executable **out_executable) {
  return load(&(Loading){.client = client, .name = path}, options, out_executable);
}

sy_status sy_executable_program(const sy_executable *executable, sy_program **out_program) {
  const Origin *origin = &executable->origin;
  if (origin->bytes.at)
    return sy_program_parse(origin->bytes.at, origin->bytes.size, origin->read.file,
                            origin->read.entry, out_program);
  *out_program = program_retain(origin->program);
  return NULL;
}

typedef struct {
  const char *path;
  bool as_json;
  json_t *description;
} Inspection;

static void inspect(Text *text, void *context) {
  Inspection *in = context;
  Container container;
  sy_status status = container_read(file_read(text->arena, in->path), &container);
  if (status) arena_raise(text->arena, status_prefix(status, "%s", in->path));
  in->description = description_read(text->arena, &container);
  json_int_t program = (json_int_t)container.sections[SECTION_PROGRAM].size;
  json_int_t code = (json_int_t)container.sections[SECTION_IMAGE].size;
  if (!in->as_json) {
    if (in->description) description_print(text, in->description);
    text_format(text, "file       version %d: %lld bytes of portable program, %lld compiled%s\n",
                CONTAINER_VERSION, program, code,
                in->description ? "" : "; it has no description, and loads on any device");
    return;
  }
  if (!in->description) in->description = json_object();
  if (json_object_set_new(in->description, "file",
                          json_pack("{sisIsI}", "version", CONTAINER_VERSION, "program_bytes",
                                    program, "compiled_bytes", code)))
    arena_raise(text->arena, status_out_of_memory());
  text_format(text, "%s\n", json_text(text->arena, in->description, JSON_INDENT(2)));
}

sy_status sy_inspect_file(const char *path, bool as_json, char **out_text) {
  Inspection inspection = {path, as_json};
  sy_status status = text_for_caller(inspect, &inspection, out_text);
  json_decref(inspection.description);
  return status;
}
