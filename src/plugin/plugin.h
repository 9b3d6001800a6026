// The PJRT plugin: what its parts share. It is a client of the public API.
#pragma once

#include "base/status.h"
#include "pjrt/extensions.h"
#include "systolic.h"

#include <string.h>

SY_API const PJRT_Api *GetPjrtApi(void);

// Each file fills in its own slots.
void add_error_functions(PJRT_Api *api);
void add_event_functions(PJRT_Api *api);
void add_client_functions(PJRT_Api *api);
void add_device_functions(PJRT_Api *api);
void add_buffer_functions(PJRT_Api *api);
void add_copy_functions(PJRT_Api *api);
void add_compile_functions(PJRT_Api *api);
void add_inspection_functions(PJRT_Api *api);
void add_listing_functions(PJRT_Api *api);
void add_launch_functions(PJRT_Api *api);
void add_stream_functions(PJRT_Api *api);
void add_layout_functions(PJRT_Api *api);
void add_ffi_functions(PJRT_Api *api);

static inline void add_extension(PJRT_Api *api, PJRT_Extension_Base *extension) {
  extension->next = api->extension_start;
  api->extension_start = extension;
}

// Each consumes its argument. Success stays success.
PJRT_Error *error_from_status(sy_status status);
MUST_USE sy_status error_to_status(PJRT_Error *error);

// Like TRY, in a function that returns a PJRT_Error.
#define PJRT_TRY(expression)                                                                       \
  do {                                                                                             \
    sy_status tried_ = (expression);                                                               \
    if (tried_) return error_from_status(tried_);                                                  \
  } while (0)

// Fills in a string and its length, and succeeds.
static inline PJRT_Error *answer_text(const char *text, const char **out_text, size_t *out_size) {
  *out_text = text;
  *out_size = strlen(text);
  return NULL;
}

// The deleter of an answer that points into the object that was asked.
static inline void delete_nothing(void *answer) { (void)answer; }
