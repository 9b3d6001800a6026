// Another project's PJRT plugin: loading it, and calling it whatever its age.
#pragma once

#include "base/ints.h"
#include "pjrt/abi.h"

// Loads and initialises a plugin. It stays loaded, since its threads outlive its clients.
MUST_USE sy_status library_load(const char *path, const PJRT_Api **out_api);

// Takes over `error`, and returns its code and text.
MUST_USE sy_status library_status(const PJRT_Api *api, PJRT_Error *error);
MUST_USE sy_status library_lacks(const PJRT_Api *api, const char *function);

// Calls PJRT_<name>, and gives a status: SY_UNIMPLEMENTED if the plugin is too old to have it.
#define CALL(api, name, args)                                                                      \
  (HAS_FIELD(api, PJRT_##name) && (api)->PJRT_##name                                               \
       ? library_status(api, (api)->PJRT_##name(args))                                             \
       : library_lacks(api, #name))

// The same for a function whose outputs nobody reads, on the fields of its argument.
#define CALL_WITH(api, name, ...)                                                                  \
  CALL(api, name, (&(PJRT_##name##_Args){sizeof(PJRT_##name##_Args), NULL, __VA_ARGS__}))

// Waits for an event, which may be NULL, and destroys it.
MUST_USE sy_status library_await(const PJRT_Api *api, PJRT_Event *event);

typedef struct {
  const PJRT_NamedValue *at;
  size_t count;
} NamedValues;

// NULL unless there is one of this name and type.
const PJRT_NamedValue *named_value(NamedValues values, const char *name, int type);
// An integer or a list of them; no integers if there is neither.
Ints named_ints(NamedValues values, const char *name);
