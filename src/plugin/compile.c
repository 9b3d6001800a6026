// Making, saving and destroying executables.
#include "api/compile.h"
#include "api/description.h"
#include "pjrt/wire.h"
#include "plugin/executable.h"
#include "plugin/ffi.h"
#include "plugin/options.h"
#include "plugin/stream.h"

#include <stdlib.h>

PJRT_Executable *compiled_retain(PJRT_Executable *executable) {
  references_add(&executable->references);
  return executable;
}

void compiled_release(PJRT_Executable *executable) {
  if (!executable || !references_drop(&executable->references)) return;
  sy_executable_release(executable->compiled);
  arena_release(&executable->arena);
  free(executable);
}

// `lax.dce_sink` asks only that its operand be computed.
static sy_status ignore_operands(void *state, void *launch, const sy_call *call,
                                 void *const *data) {
  (void)state, (void)launch, (void)call, (void)data;
  return NULL;
}

static sy_status bind_call(void *context, const sy_call *call, sy_handler *out_handler) {
  PJRT_Executable *executable = context;
  if (call->kind == SY_CALL_CUSTOM && !call->result_count && !strcmp(call->target, "dce_sink")) {
    *out_handler = (sy_handler){ignore_operands};
    return NULL;
  }
  if (call->kind == SY_CALL_CUSTOM) return bind_ffi_call(call, out_handler);
  if (call->kind != SY_CALL_SEND && call->kind != SY_CALL_RECV) return NULL;
  executable->calls_back = true;
  *out_handler = (sy_handler){call->kind == SY_CALL_SEND ? send_to_caller : receive_from_caller};
  return NULL;
}

// The caches hold what an earlier process compiled, so nothing else of a saved executable is used.
static void compile_source(PJRT_Executable *executable, sy_compile_options options) {
  Arena *arena = &executable->arena;
  options.bind = bind_call;
  options.bind_context = executable;
  Origin origin = origin_in_container(arena, &executable->source, NULL, NULL);
  arena_require(arena, compile_origin(executable->client->client, &origin, &options, NULL,
                                      &executable->compiled));
  executable->source = origin_container(&executable->compiled->origin);
}

static void build_executable(void *context) {
  PJRT_Executable *executable = context;
  Arena *arena = &executable->arena;
  Bytes asked = executable->source.sections[SECTION_PJRT_OPTIONS];
  asked.at = arena_copy(arena, asked.at, asked.size);
  sy_compile_options options = read_plugin_options(arena, asked);
  compile_source(executable, options);
  executable->source.sections[SECTION_PJRT_OPTIONS] = asked;
  const sy_signature *signature = sy_executable_signature(executable->compiled);
  executable->device_assignment = write_assignment(arena, signature->replica_count,
                                                   signature->partition_count, options.devices);
  compiled_describe(executable);
}

static sy_status load(PJRT_Client *client, Container source, PJRT_LoadedExecutable **out_loaded) {
  PJRT_Executable *executable = malloc(sizeof *executable);
  if (!executable) return status_out_of_memory();
  *executable = (PJRT_Executable){.references = 1, .client = client, .source = source};
  sy_status status = arena_guard(&executable->arena, build_executable, executable);
  PJRT_LoadedExecutable *loaded = status ? NULL : malloc(sizeof *loaded);
  if (!loaded) {
    compiled_release(executable);
    return status ? status : status_out_of_memory();
  }
  *loaded = (PJRT_LoadedExecutable){executable};
  *out_loaded = loaded;
  return NULL;
}

static void unload(PJRT_LoadedExecutable *loaded) {
  if (loaded) compiled_release(loaded->executable);
  free(loaded);
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  const PJRT_Program *program = args->program;
  if (program->format_size != strlen("mlir") ||
      memcmp(program->format, "mlir", strlen("mlir")) != 0)
    return error_from_status(sy_status_make(SY_UNIMPLEMENTED,
                                            "the program's format is \"%.*s\"; expected \"mlir\"",
                                            (int)program->format_size, program->format));
  Container source = {{
      [SECTION_PROGRAM] = {program->code, program->code_size},
      [SECTION_PJRT_OPTIONS] = {args->compile_options, args->compile_options_size},
  }};
  PJRT_LoadedExecutable *loaded = NULL;
  PJRT_TRY(load(args->client, source, &loaded));
  sy_status status = report_shardings(loaded->executable);
  if (status)
    unload(loaded);
  else
    args->executable = loaded;
  return error_from_status(status);
}

typedef struct {
  Arena arena;
  PJRT_Executable_Serialize_Args *args;
} Serializing;

static void write_container(void *context) {
  Serializing *s = context;
  Container container = s->args->executable->source;
  container.sections[SECTION_DESCRIPTION] =
      description_write(&s->arena, s->args->executable->compiled);
  size_t size = container_size(&container);
  char *bytes = malloc(size);
  if (!bytes) arena_raise(&s->arena, status_out_of_memory());
  container_write(&container, bytes);
  s->args->serialized_bytes = bytes;
  s->args->serialized_bytes_size = size;
  s->args->serialized_executable = bytes;
  s->args->serialized_executable_deleter = free;
}

static PJRT_Error *serialize(PJRT_Executable_Serialize_Args *args) {
  Serializing serializing = {.args = args};
  sy_status status = arena_guard(&serializing.arena, write_container, &serializing);
  arena_release(&serializing.arena);
  return error_from_status(status);
}

static PJRT_Error *deserialize(PJRT_Executable_DeserializeAndLoad_Args *args) {
  Container source;
  PJRT_TRY(container_read((Bytes){args->serialized_executable, args->serialized_executable_size},
                          &source));
  if (HAS_FIELD(args, overridden_serialized_compile_options_size) &&
      args->overridden_serialized_compile_options_size)
    source.sections[SECTION_PJRT_OPTIONS] =
        (Bytes){args->overridden_serialized_compile_options,
                args->overridden_serialized_compile_options_size};
  return error_from_status(load(args->client, source, &args->loaded_executable));
}

static PJRT_Error *get_executable(PJRT_LoadedExecutable_GetExecutable_Args *args) {
  args->executable = compiled_retain(args->loaded_executable->executable);
  return NULL;
}

static PJRT_Error *destroy(PJRT_Executable_Destroy_Args *args) {
  compiled_release(args->executable);
  return NULL;
}

static PJRT_Error *destroy_loaded(PJRT_LoadedExecutable_Destroy_Args *args) {
  unload(args->executable);
  return NULL;
}

static PJRT_Error *delete_loaded(PJRT_LoadedExecutable_Delete_Args *args) {
  args->executable->is_deleted = true;
  return NULL;
}

static PJRT_Error *is_deleted(PJRT_LoadedExecutable_IsDeleted_Args *args) {
  args->is_deleted = args->executable->is_deleted;
  return NULL;
}

void add_compile_functions(PJRT_Api *api) {
  api->PJRT_Client_Compile = compile;
  api->PJRT_Executable_Serialize = serialize;
  api->PJRT_Executable_DeserializeAndLoad = deserialize;
  api->PJRT_Executable_Destroy = destroy;
  api->PJRT_LoadedExecutable_GetExecutable = get_executable;
  api->PJRT_LoadedExecutable_Destroy = destroy_loaded;
  api->PJRT_LoadedExecutable_Delete = delete_loaded;
  api->PJRT_LoadedExecutable_IsDeleted = is_deleted;
}
