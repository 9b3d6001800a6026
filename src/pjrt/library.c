#include "pjrt/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// Older plugins insist on arguments of exactly their own size.
enum { OLDEST_MINOR = 29 };

typedef struct Initialised {
  const PJRT_Api *api;
  struct Initialised *next;
} Initialised;

sy_status library_status(const PJRT_Api *api, PJRT_Error *error) {
  if (!error) return NULL;
  PJRT_Error_Message_Args text = {sizeof text, .error = error};
  api->PJRT_Error_Message(&text);
  PJRT_Error_GetCode_Args code = {sizeof code, .error = error};
  sy_status unreadable = library_status(api, api->PJRT_Error_GetCode(&code));
  sy_status status = sy_status_make(unreadable || !code.code ? SY_INTERNAL : (sy_code)code.code,
                                    "%.*s", (int)text.message_size, text.message);
  sy_status_free(unreadable);
  api->PJRT_Error_Destroy(&(PJRT_Error_Destroy_Args){sizeof(PJRT_Error_Destroy_Args), NULL, error});
  return status;
}

sy_status library_lacks(const PJRT_Api *api, const char *function) {
  return sy_status_make(SY_UNIMPLEMENTED, "the plugin (PJRT 0.%d) has no PJRT_%s",
                        api->pjrt_api_version.minor_version, function);
}

sy_status library_await(const PJRT_Api *api, PJRT_Event *event) {
  if (!event) return NULL;
  sy_status status = CALL_WITH(api, Event_Await, event);
  sy_status_free(CALL_WITH(api, Event_Destroy, event));
  return status;
}

static sy_status initialise(const PJRT_Api *api, Initialised **all) {
  for (const Initialised *entry = *all; entry; entry = entry->next)
    if (entry->api == api) return NULL;
  TRY(CALL_WITH(api, Plugin_Initialize, ));
  Initialised *entry = malloc(sizeof *entry);
  if (!entry) return status_out_of_memory();
  *entry = (Initialised){api, *all};
  *all = entry;
  return NULL;
}

static sy_status initialise_once(const PJRT_Api *api) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static Initialised *all;
  pthread_mutex_lock(&lock);
  sy_status status = initialise(api, &all);
  pthread_mutex_unlock(&lock);
  return status;
}

sy_status library_load(const char *path, const PJRT_Api **out_api) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) return sy_status_make(SY_NOT_FOUND, "cannot load the plugin %s", dlerror());
  const PJRT_Api *(*get_api)(void) = (const PJRT_Api *(*)(void))dlsym(library, "GetPjrtApi");
  const PJRT_Api *api = get_api ? get_api() : NULL;
  if (!api)
    return sy_status_make(SY_INVALID_ARGUMENT, "%s is not a PJRT plugin: %s", path,
                          get_api ? "its GetPjrtApi gives nothing" : "it has no GetPjrtApi");
  PJRT_Api_Version version = api->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < OLDEST_MINOR)
    return sy_status_make(SY_FAILED_PRECONDITION, "%s speaks PJRT %d.%d; expected %d.%d or later",
                          path, version.major_version, version.minor_version, PJRT_API_MAJOR,
                          OLDEST_MINOR);
  TRY(status_prefix(initialise_once(api), "%s", path));
  *out_api = api;
  return NULL;
}

const PJRT_NamedValue *named_value(NamedValues values, const char *name, int type) {
  const PJRT_NamedValue *value = values.at;
  for (size_t i = 0; i < values.count; i++, value++)
    if (value->type == type && value->name_size == strlen(name) &&
        memcmp(value->name, name, value->name_size) == 0)
      return value;
  return NULL;
}

Ints named_ints(NamedValues values, const char *name) {
  const PJRT_NamedValue *list = named_value(values, name, PJRT_NamedValue_kInt64List);
  if (list) return (Ints){(int64_t *)list->int64_array_value, (int)list->value_size};
  const PJRT_NamedValue *one = named_value(values, name, PJRT_NamedValue_kInt64);
  return one ? (Ints){(int64_t *)&one->int64_value, 1} : NO_INTS;
}
