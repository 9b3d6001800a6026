#include "api/compile.h"

#include "api/checks.h"
#include "api/options.h"
#include "api/program.h"
#include "runtime/cache/executable_cache.h"
#include "runtime/cache/write_back.h"

#include <stdlib.h>

// A larger program is mostly constants, and hashing those would only delay its first result.
enum { MOST_CACHED_SOURCE_BYTES = 64 << 20 };

typedef struct {
  Arena arena;
  sy_client *client;
  const Origin *origin;
  const Container *vouched;
  Settings settings;
  bool is_cached;
  Digest key;       // Of all that the compiled program depends on.
  Bytes memory_key; // And of all that an executable does.
  Module module;
  sy_executable *made;
} Compilation;

static size_t asked_device_bytes(const sy_compile_options *asked) {
  return asked->devices ? (size_t)asked->device_count * sizeof *asked->devices : 0;
}

// The plan does not depend on the executor, the number of threads, or which devices run it.
Digest compilation_key(Arena *arena, const sy_client *client, const Origin *origin,
                       const sy_compile_options *asked) {
  Digester *d = digest_begin(arena);
  digest_bytes(d, build_id().at, build_id().size);
  digest_int(d, client->isa);
  digest_int(d, cpu_host()->l1_bytes);
  digest_int(d, cpu_host()->l2_bytes);
  digest_string(d, client->target);
  digest_bytes(d, &client->cache->slice_digest, sizeof(Digest));
  if (asked->auto_shard) digest_int(d, asked->devices ? asked->device_count : client->device_count);
  digest_string(d, write_json(arena, put_shaping_options, asked).at);
  digest_string(d, origin->read.file);
  digest_string(d, origin->read.entry);
  digest_bytes(d, origin->bytes.at, origin->bytes.size);
  if (!origin->bytes.at) {
    Module module = module_in(arena, origin->program);
    digest_module(d, &module);
  }
  if (!client->backend->restore) digest_string(d, getenv("SYSTOLIC_PLUGIN_CALLS"));
  // What a plugin saves has its devices in it.
  for (int i = 0; !client->backend->restore && asked->devices && i < asked->device_count; i++)
    if (asked->devices[i] != i) digest_bytes(d, (int[]){i, asked->devices[i]}, 2 * sizeof(int));
  return digest_end(d);
}

static Bytes name_executable(Compilation *c) {
  const sy_compile_options *asked = &c->settings.asked;
  Text key = {&c->arena};
  text_append(&key, &c->key, sizeof c->key);
  text_append(&key, (char[]){(char)c->settings.executor, asked->devices != NULL}, 2);
  text_append(&key, asked->devices, asked_device_bytes(asked));
  return (Bytes){key.at, key.size};
}

// What a file brings is for this one caller, who vouched for it, so it enters no cache.
static void prepare(void *context) {
  Compilation *c = context;
  c->settings.arena = &c->arena;
  settings_resolve(&c->settings, c->client->isa);
  c->is_cached = !c->settings.asked.uncached && !c->settings.compiler.dump &&
                 c->origin->bytes.size <= MOST_CACHED_SOURCE_BYTES;
  if (c->is_cached || c->vouched)
    c->key = compilation_key(&c->arena, c->client, c->origin, &c->settings.asked);
  if (c->vouched &&
      (c->settings.compiler.dump || !build_id().size || !container_has_key(c->vouched, &c->key)))
    c->vouched = NULL;
  if (c->vouched) c->is_cached = false;
  if (c->is_cached) c->memory_key = name_executable(c);
}

static void read_module(void *context) {
  Compilation *c = context;
  c->module = c->origin->program ? module_in(&c->arena, c->origin->program)
                                 : read_program(&c->arena, c->origin->bytes, &c->origin->read);
  c->module = module_as_asked(c->module, &c->settings.asked);
}

static sy_status compile(Compilation *c, ExecutableRecipe recipe) {
  int64_t start = clock_nanoseconds();
  TRY(arena_guard(&c->arena, read_module, c));
  int64_t reading = c->origin->program ? 0 : clock_nanoseconds() - start;
  recipe.module = &c->module;
  TRY(executable_create(c->client, &recipe, &c->made));
  if (!recipe.saved.size)
    executable_cache_count_compilation(c->client->cache, clock_nanoseconds() - start, reading);
  return NULL;
}

// Those that a builder gave the program, or the one that it was derived from.
static CustomOps custom_ops_of(const Origin *origin) {
  const sy_program *built = origin->program;
  while (built && built->source) built = built->source;
  return built ? built->custom_ops : (CustomOps){0};
}

// A pattern for bound copies does not hold a program, whose handlers are one caller's.
static void keep_origin(void *context) {
  const Compilation *c = context;
  sy_executable *made = c->made;
  made->origin = origin_keep(&made->arena, c->origin);
  if (!made->origin.bytes.at && !made->calls.count && !custom_ops_of(c->origin).count)
    made->origin.program = program_retain(c->origin->program);
  made->asked = keep_options(&made->arena, &c->settings.asked);
  made->key = c->key;
  made->bytes += made->origin.bytes.at ? made->origin.bytes.size : made->bytes;
}

static void store(const Compilation *c, bool is_from_disk) {
  sy_executable *made = c->made;
  if (!c->is_cached || !executable_cache_has_disk(c->client->cache)) return;
  made->record->goes_to_disk = true;
  bool has_new_code = made->program && program_take_news(made->program);
  if (is_from_disk && !has_new_code) return;
  // A plugin must not be called while the process exits.
  if (made->program)
    write_back_later(made);
  else
    executable_cache_store(c->client->cache, made);
}

static sy_status make(void *context, sy_executable **out_executable) {
  Compilation *c = context;
  int64_t start = trace_begin();
  const Backend *backend = c->client->backend;
  ExecutableRecipe recipe = {.asked = &c->settings.asked,
                             .options = &c->settings.compiler,
                             .executor = c->settings.executor};
  if (c->vouched) recipe.saved = c->vouched->sections[SECTION_IMAGE];
  if (c->is_cached) recipe.saved = executable_cache_load(c->client->cache, &c->arena, &c->key);
  TRY(recipe.saved.size && backend->restore ? executable_create(c->client, &recipe, &c->made)
                                            : compile(c, recipe));
  sy_status status = arena_guard(&c->made->arena, keep_origin, c);
  if (status) {
    executable_release(c->made);
    return status;
  }
  store(c, recipe.saved.size);
  if (start)
    trace_record(&(TraceEvent){TRACE_COMPILE, recipe.saved.size ? "load" : "compile", NO_DEVICE,
                               .start = start, .program = c->made->signature.name});
  *out_executable = c->made;
  return NULL;
}

static sy_status obtain(Compilation *c, const sy_compile_options *options, bool uses_memory,
                        sy_executable **out_executable) {
  if (options) c->settings.asked = *options;
  sy_status status = arena_guard(&c->arena, prepare, c);
  if (!status)
    status = c->is_cached && uses_memory
                 ? executable_cache_get(c->client->cache, c->memory_key, make, c, out_executable)
                 : make(c, out_executable);
  arena_release(&c->arena);
  return status;
}

sy_status compile_unbound(sy_client *client, const Origin *origin,
                          const sy_compile_options *options, sy_executable **out_executable) {
  return obtain(&(Compilation){.client = client, .origin = origin}, options, true, out_executable);
}

sy_status compile_for_cache(sy_client *client, const sy_program *program,
                            const sy_compile_options *options, sy_executable **out_executable) {
  Origin origin = program_origin(program);
  return obtain(&(Compilation){.client = client, .origin = &origin}, options, false,
                out_executable);
}

static sy_status bind_call(void *context, const sy_call *call, sy_handler *out_handler) {
  const Compilation *c = context;
  const sy_compile_options *asked = &c->settings.asked;
  const sy_handler *own = custom_op_find(custom_ops_of(c->origin), call->target);
  if (own) {
    *out_handler = *own;
    return NULL;
  }
  if (asked->bind) TRY(asked->bind(asked->bind_context, call, out_handler));
  return out_handler->run ? NULL : bind_check(call, out_handler);
}

sy_status compile_origin(sy_client *client, const Origin *origin, const sy_compile_options *options,
                         const Container *vouched, sy_executable **out_executable) {
  Compilation c = {.client = client, .origin = origin, .vouched = vouched};
  sy_executable *unbound;
  TRY(obtain(&c, options, true, &unbound));
  if (!unbound->calls.count && (unbound->origin.bytes.at || unbound->origin.program)) {
    *out_executable = unbound;
    return NULL;
  }
  sy_status status = executable_bind(unbound, bind_call, &c, out_executable);
  if (!status && !origin->bytes.at)
    (*out_executable)->origin.program = program_retain(origin->program);
  executable_release(unbound);
  return status;
}

sy_status sy_compile(sy_client *client, const sy_program *program,
                     const sy_compile_options *options, sy_executable **out_executable) {
  Origin origin = program_origin(program);
  return compile_origin(client, &origin, options, NULL, out_executable);
}
